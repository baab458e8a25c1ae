"""Other libraries' searches for the whole graph of a discrete table, with their defaults. Each library is optional."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import permutations

import polars as pl

Edge = tuple[str, str, bool]  # cause, effect, directed


@dataclass(frozen=True)
class GraphPeer:
    package: str  # as pip knows it
    module: str
    search: Callable[[pl.DataFrame], list[Edge]]

    @property
    def is_installed(self) -> bool:
        return find_spec(self.module) is not None

    def edges(self, table: pl.DataFrame) -> pl.DataFrame:
        varying = table.select(column for column in table if column.n_unique() > 1)
        schema = {"cause": pl.String, "effect": pl.String, "directed": pl.Boolean}
        return pl.DataFrame(self.search(varying), schema, orient="row")


def _miic(table: pl.DataFrame) -> list[Edge]:
    import pyagrum

    learner = pyagrum.BNLearner(table.to_pandas().astype(str).radd("s"))  # The prefix makes numbers into labels.
    learner.useMIIC()
    graph, name = learner.learnPDAG(), learner.nameFromId
    kinds = ((True, graph.arcs()), (False, graph.edges()))
    return [(name(a), name(b), directed) for directed, links in kinds for a, b in links]


def _pc(table: pl.DataFrame) -> list[Edge]:
    from causallearn.search.ConstraintBased.PC import pc

    # marks[a, b] is the mark at a's end of its edge with b: -1 for a tail, 1 for a head, and 0 for no edge.
    marks, names = pc(table.cast(pl.Int64).to_numpy(), 0.05, "chisq", show_progress=False).G.graph, table.columns
    linked = [(a, b) for a, b in permutations(range(len(names)), 2) if marks[a, b]]
    arrows = [(names[a], names[b], True) for a, b in linked if marks[a, b] < marks[b, a]]
    return arrows + [(names[a], names[b], False) for a, b in linked if a < b and marks[a, b] == marks[b, a]]


PEERS = {"miic": GraphPeer("pyagrum", "pyagrum", _miic), "pc": GraphPeer("causal-learn", "causallearn", _pc)}
