"""A causal graph, wherever its edges came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import polars as pl

from causaldisc.config.graph import DEPTH
from causaldisc.graphs.relatives import relations, relatives_frame


@dataclass(frozen=True)
class Node:
    """What a node of events stands for: a state of a column, or something hidden that its effects mark."""

    label: str  # the state, with its name if a catalogue has one
    object: str | None = None
    column: str | None = None
    kind: Literal["state", "hidden"] = "state"


@dataclass(frozen=True)
class Graph:
    """Edges between named nodes. They may form cycles.

    `nodes` holds every node that could have had an edge, in the order of the input. `edges` has the columns `cause`,
    `effect`, `directed` and `strength`, and any others. An undirected edge is one row, in a direction that fits.
    Relatives lie up to `depth` edges from the `target`; a graph that is not `whole` holds no other edges.

    A graph of events says more `about` each node, by its name. Its edges also have a `window`, and name in `and` the
    other nodes without which the cause does not act. `hidden` has edges like these, each from a hidden node to a state
    that it lies behind. No relation or score takes them into account.
    """

    nodes: tuple[str, ...]
    edges: pl.DataFrame
    target: str | None = None
    depth: int = DEPTH
    whole: bool = True
    warnings: tuple[str, ...] = ()
    about: Mapping[str, Node] = field(default_factory=dict)
    hidden: pl.DataFrame | None = None

    @property
    def relatives(self) -> pl.DataFrame:
        """`variable`, `relation`, its `kind`, whether its path is `directed`, and the relations that it is `also`."""
        return relatives_frame(self.edges, self.target, self.depth)

    def local(self) -> Self:
        """The edges among the target and its relatives."""
        if self.target is None:
            return self
        near = [self.target, *relations(self.edges, self.target, self.depth)]
        inside = pl.col("cause").is_in(near) & pl.col("effect").is_in(near)
        return replace(self, edges=self.edges.filter(inside), whole=False)

    def numbers(self) -> dict[str, int]:
        """The numbers of the `.localgraph` format: 0 for the target, and from 1 for the other nodes in order."""
        numbers = {node: number for number, node in enumerate((n for n in self.nodes if n != self.target), 1)}
        return numbers if self.target is None else {self.target: 0} | numbers
