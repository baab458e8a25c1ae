"""A graph in Graphviz's DOT language, with a legend. Users' text appears only inside escaped labels."""

import html
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from causaldisc.graphs.result import Graph
from causaldisc.output.graph_excerpt import Edge, Link, ends
from causaldisc.output.graph_nodes import Titles

# A line of a label has up to 24 characters, and ends at a space or at a joint of a name if it can.
_LINE = re.compile(r"\S.{0,23}(?:(?<=[_=/-])|(?= )|$)|\S.{0,23}")
_MOST_LINES = 4
_MOST_NAMED = 2  # further nodes beside an edge
_MOST_CURVED = 100  # edges; routing more around the nodes can take a minute
_GREY, _VIOLET = "#4b5563", "#7c3aed"
_STYLE = f"""\
  graph [fontname="Helvetica", fontsize=11, ranksep=0.3, nodesep=0.15, nslimit=2, mclimit=0.5, labelloc=t, labeljust=l];
  node [shape=box, style="rounded,filled", color="#6b7280", fontname="Helvetica", fontsize=12, height=0.3, width=0.4];
  edge [color="{_GREY}", arrowsize=0.7, fontname="Helvetica", fontsize=10];"""


class _Look(NamedTuple):
    fill: str
    meaning: str | None  # in the legend
    outline: str = ""


_TARGET = _Look("#fde68a", "the target", ", penwidth=2")
_HIDDEN = _Look(
    "#ede9fe",
    "not in the data: something hidden behind the states that it points to",
    f', shape=ellipse, style="dashed,filled", color="{_VIOLET}", fontcolor="{_VIOLET}"',
)
_DIRECT = {"u": _Look("#fdba74", "its causes"), "d": _Look("#93c5fd", "its effects")}
_INDIRECT = {"u": _Look("#ffedd5", "indirect causes"), "d": _Look("#dbeafe", "indirect effects")}
_OTHER = _Look("#f3f4f6", None)
_LEGEND = (_TARGET, _DIRECT["u"], _INDIRECT["u"], _DIRECT["d"], _INDIRECT["d"])
_CONDITIONS = {
    "window": "Beside an edge: how long before the effect the cause comes.",
    "and": "“and …”: the cause acts only together with that one.",
    "tied": "“or …”: the data cannot tell the cause from that one.",
}


class DotWriter:
    """Writes a graph with any choice of its edges."""

    def __init__(self, graph: Graph) -> None:
        self._target, self._titles = graph.target, Titles(graph.about)
        self._looks = {
            node: (_DIRECT if len(relation) == 1 else _INDIRECT)[relation[0]]
            for node, relation, directed in graph.relatives.select("variable", "relation", "directed").iter_rows()
            if directed and len(set(relation)) == 1
        }
        self._looks |= {name: _HIDDEN for name, node in graph.about.items() if node.kind == "hidden"}
        self._looks |= {} if graph.target is None else {graph.target: _TARGET}

    def text(self, edges: Sequence[Edge], hidden: Sequence[Link], note: str = "", direction: str = "TB") -> str:
        """`note` heads the drawing, and `direction` is DOT's rankdir."""
        shown = {node for edge in edges for node in ends(edge)} | ({self._target} - {None})
        nodes = sorted(map(str, shown.union(*hidden)))
        ids = {node: f"n{number}" for number, node in enumerate(nodes)}
        looks = {self._looks.get(node, _OTHER) for node in nodes}
        legend = _legend(note or ("" if edges else "No edge was found."), looks, edges)
        lines = ["digraph causes {", _STYLE, f"  rankdir={direction};", f"  label=<{legend}>;"]
        lines += ["  splines=line;"] * (len(edges) > _MOST_CURVED and any(map(self._titles.conditions, edges)))
        lines += [f"  {ids[node]} [{self._node(node)}];" for node in nodes]
        lines += [f"  {ids[edge['cause']]} -> {ids[edge['effect']]} [{self._edge(edge)}];" for edge in edges]
        lines += [f'  {ids[one]} -> {ids[state]} [style=dotted, color="{_VIOLET}"];' for one, state in hidden]
        return "\n".join([*lines, "}\n"])

    def _node(self, node: str) -> str:
        (column, label), look = self._titles[node], self._looks.get(node, _OTHER)
        above = f'<font point-size="9" color="{_GREY}">{_wrapped(column)}</font><br/>' if column else ""
        return f'label=<{above}{_wrapped(label)}>, fillcolor="{look.fill}"{look.outline}'

    def _edge(self, edge: Edge) -> str:
        style = f"penwidth={0.7 + 2.5 * min(1.0, abs(edge['strength'] or 0)):.1f}"
        if not edge["directed"]:
            style += ", dir=none, style=dashed"
        label = "<br/>".join(_wrapped(phrase, " ") for phrase in self._titles.conditions(edge, _MOST_NAMED))
        return f"{style}, label=<{label}>" if label else style


def _legend(note: str, looks: Collection[_Look], edges: Sequence[Edge]) -> str:
    """A table that explains whatever the drawing has, and nothing else."""

    def swatches(*entries: _Look) -> str:
        cells = [f'<td bgcolor="{look.fill}">{look.meaning}</td>' for look in entries if look in looks]
        return f'<table border="0" cellpadding="3" align="left"><tr>{"".join(cells)}</tr></table>' if cells else ""

    rows = [
        f"<b>{html.escape(note)}</b>" if note else "",
        swatches(*_LEGEND),
        swatches(_HIDDEN),
        "An arrow runs from cause to effect; the thicker, the stronger." if edges else "",
        "" if all(edge["directed"] for edge in edges) else "Dashed: the data cannot settle the direction.",
        *(meaning for column, meaning in _CONDITIONS.items() if any(edge.get(column) for edge in edges)),
    ]
    cells = "".join(f'<tr><td align="left">{row}</td></tr>' for row in [*filter(None, rows), " "])
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


def _wrapped(text: str, margin: str = "") -> str:
    """A long text loses its middle, since names often differ only at their ends. XML bars control characters."""
    lines = _LINE.findall(re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", text)) or ["(blank)"]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = ["… " + lines[-1]]
    # In Graphviz's HTML a backslash is an escape too.
    return "<br/>".join(margin + html.escape(line.rstrip()).replace("\\", "\\\\") + margin for line in lines)
