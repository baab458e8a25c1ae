"""A graph as DOT, and as SVG laid out by the Graphviz that comes inside pygraphviz."""

import os
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pygraphviz

from causaldisc.graphs.result import Graph

# Beyond this many edges a drawing cannot be read, and its layout takes longer than the search.
_MOST_DRAWN = 400
_LABEL_WIDTH, _LABEL_LINES = 28, 4
_FILLS = {"": "#fde68a", "u": "#fdba74", "d": "#93c5fd"}
_FAINT_FILLS = {"u": "#ffedd5", "d": "#dbeafe"}
_STYLE = """\
  graph [fontname="Helvetica", fontsize=11, ranksep=0.45, nodesep=0.2, nslimit=2, mclimit=0.5];
  node [shape=box, style="rounded,filled", fillcolor="#f3f4f6", color="#6b7280", fontname="Helvetica", fontsize=11];
  edge [color="#4b5563", arrowsize=0.7, fontname="Helvetica", fontsize=9];"""


def dot_text(graph: Graph) -> str:
    """The whole graph. An edge's `window`, where there is such a column, is its label."""
    return _dot(graph, graph.edges, "")


def graph_svg(graph: Graph) -> bytes:
    """A drawing with causes above their effects. A large graph shows its strongest edges nearest the target."""
    edges, note = graph.edges, ""
    if len(edges) > _MOST_DRAWN:
        distances = {node: len(relation) for node, relation in _relations(graph).items()}
        ends = [
            pl.col(end).replace_strict(distances, default=graph.depth + 1, return_dtype=pl.Int64)
            for end in ("cause", "effect")
        ]
        edges = edges.sort(ends[0] + ends[1], -pl.col("strength").abs(), "cause", "effect").head(_MOST_DRAWN)
        note = f"Showing {len(edges):,} of {len(graph.edges):,} edges; edges.csv and graph.dot hold them all."
    with _muted():
        drawing: bytes = pygraphviz.AGraph(string=_dot(graph, edges, note)).draw(format="svg", prog="dot")
    # Without its prologue the drawing can also sit inside a page, and names no version of Graphviz.
    return drawing[drawing.index(b"<svg") :]


@contextmanager
def _muted() -> Iterator[None]:
    """The bundled Fontconfig complains of newer system settings straight to standard error, which cron would mail."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _dot(graph: Graph, edges: pl.DataFrame, note: str) -> str:
    relations = _relations(graph)
    # Names appear only as quoted labels, so no name can be taken for DOT's own syntax.
    nodes = sorted({*edges["cause"], *edges["effect"], *([] if graph.target is None else [graph.target])})
    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    notes = [
        "Yellow: the target. Orange: its causes. Blue: its effects." if graph.target is not None else "",
        "" if edges["directed"].all() else "Dashed: the data cannot settle the direction.",
        note if len(edges) else "No edge was found.",
    ]
    lines = ["digraph causes {", _STYLE, f"  label={_quoted(*filter(None, notes))};"]
    lines += [f"  {ids[node]} [{_node_style(node, relations.get(node))}];" for node in nodes]
    lines += [f"  {ids[row['cause']]} -> {ids[row['effect']]} [{_edge_style(row)}];" for row in edges.to_dicts()]
    return "\n".join([*lines, "}\n"])


def _relations(graph: Graph) -> dict[str, str]:
    """Each relative's string, with question marks where its path has an undirected edge."""
    rows = graph.relatives.select("variable", "relation", "directed").iter_rows()
    relations = {node: relation if directed else "?" * len(relation) for node, relation, directed in rows}
    return relations if graph.target is None else relations | {graph.target: ""}


def _node_style(node: str, relation: str | None) -> str:
    lines = textwrap.wrap(node, _LABEL_WIDTH, max_lines=_LABEL_LINES, placeholder="…")
    style = f"label={_quoted(*lines)}"
    if relation is None or len(set(relation)) > 1:
        return style
    fill = _FILLS.get(relation) or _FAINT_FILLS.get(relation[0])
    return f'{style}, fillcolor="{fill}"' if fill else style


def _edge_style(edge: dict[str, Any]) -> str:
    style = f"penwidth={0.7 + 2 * min(1.0, abs(edge['strength'] or 0)):.1f}"
    if not edge["directed"]:
        style += ", dir=none, style=dashed"
    if edge.get("window") is not None:
        style += f", label={_quoted(' ' + str(edge['window']))}"
    return style


def _quoted(*lines: str) -> str:
    """A DOT string that shows `lines` literally: Graphviz expands entities and escapes, and XML bars controls."""
    plain = (re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", line) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in plain)
    return '"' + "\\n".join(escaped) + '"'
