"""A graph's nodes and edges in words. To a reader, a state such as "541" says nothing without its column."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from causaldisc.graphs.result import Graph, Node
from causaldisc.output.graph_excerpt import Edge

# The columns in which an edge names further nodes. Each has what parts the names, and the word that stands for it.
_COMPANIONS = {"and": (" AND ", "and"), "tied": (" OR ", "or")}


class Title(NamedTuple):
    column: str | None  # None where the label is the whole name
    label: str

    def __str__(self) -> str:
        return f"{self.column}: {self.label}" if self.column else self.label


class Titles:
    """Each node's title, by its name. A column comes with its object, if the nodes are of several."""

    def __init__(self, about: Mapping[str, Node]) -> None:
        has_several = len({node.object for node in about.values() if node.object}) > 1

        def column(node: Node) -> str | None:
            parts = [node.object if has_several else None, node.column if node.column != node.label else None]
            return ".".join(filter(None, parts)) or None

        self._titles = {name: Title(column(node), node.label) for name, node in about.items()}

    def __getitem__(self, name: str) -> Title:
        return self._titles.get(name) or Title(None, name)

    def put_in(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A graph's edges or relatives with titles in place of the nodes' names."""
        texts = {name: str(title) for name, title in self._titles.items()}
        return frame.with_columns(pl.col(end).replace(texts) for end in ("cause", "effect", "variable") if end in frame)

    def conditions(self, edge: Edge, most: int | None = None) -> list[str]:
        """When, where and with what an edge's cause acts. Of further nodes, the first `most` of each kind are named."""
        phrases = [edge.get("window"), "on a linked instance" if edge.get("linked") else None]
        for column, (separator, word) in _COMPANIONS.items():
            if joined := edge.get(column):
                names = [joined] if joined in self._titles else joined.split(separator)
                phrases += [f"{word} {self[name]}" for name in names[:most]]
                phrases.append(f"{word} {len(names) - most} more" if most and len(names) > most else None)
        return [phrase for phrase in phrases if phrase]


def nodes_frame(graph: Graph) -> pl.DataFrame:
    """The rows of nodes.csv: the target and the nodes that have an edge. No other state of the data is given away."""
    tables = [graph.edges] if graph.hidden is None else [graph.edges, graph.hidden]
    named = {graph.target}.union(*(table[end] for table in tables for end in ("cause", "effect")))
    rows = [(name, n.label, n.object, n.column, n.kind) for name, n in graph.about.items() if name in named]
    return pl.DataFrame(rows, dict.fromkeys(("node", "label", "object", "column", "kind"), pl.String), orient="row")


def nodes_of(frame: pl.DataFrame) -> dict[str, Node]:
    """The reverse of `nodes_frame`."""
    return {row.pop("node"): Node(**row) for row in frame.to_dicts()}
