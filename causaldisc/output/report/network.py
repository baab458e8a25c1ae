"""A graph in HTML: its drawings, and each node with all its causes and effects. The report and graph.html share it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import polars as pl

from causaldisc.graphs.result import Graph
from causaldisc.output.graph_excerpt import Edge
from causaldisc.output.graph_nodes import Titles
from causaldisc.output.report.markup import Html, note, picture, tag, whole_page
from causaldisc.output.wording import number

_CAUSES, _EFFECTS, _EITHER = "Causes", "Effects", "Direction unknown"
_HIDDEN, _MARKERS = "Hidden behind it", "Not in the data. It lies behind"


def graph_page(graph: Graph, drawings: Mapping[str, bytes]) -> str:
    """graph.html."""
    parts = graph_parts(graph, drawings, is_open=True)
    return whole_page("Causal graph", tag("header", tag("h1", "Causal graph")), tag("main", *parts))


def graph_parts(graph: Graph, drawings: Mapping[str, bytes], *, is_open: bool) -> Iterator[Html]:
    """`drawings` are by file name. `is_open` says whether the list of nodes starts unfolded."""
    titles, every_edge = Titles(graph.about), f"All {len(graph.edges):,} edges"
    yield tag("p", f"The network {'of the data' if graph.target is None else f'around {titles[graph.target]}'}.")
    if first := drawings.get("graph.svg"):
        yield picture(first, "The causal graph")
    if whole := drawings.get("graph-all.svg"):
        drawing = tag("div", picture(whole, "The causal graph with all its edges"), class_="unscaled")
        yield tag("details", tag("summary", f"{every_edge} in one drawing"), drawing)
    if cards := list(_cards(graph, titles)):
        summary = tag("summary", f"{every_edge}, node by node" if len(graph.edges) > 1 else "Node by node")
        how = note("Strongest first, each with its strength from 0 to 1. A name leads to that node.")
        yield tag("details", summary, how, *cards, **({"open": ""} if is_open else {}))


def _cards(graph: Graph, titles: Titles) -> Iterator[Html]:
    """The target's first, and then by title."""
    sides: dict[str, dict[str, list[tuple[str, Edge]]]] = defaultdict(lambda: defaultdict(list))
    edges = graph.edges.sort(pl.col("strength").abs(), descending=True, nulls_last=True, maintain_order=True)
    listed = [(edge, (_CAUSES, _EFFECTS) if edge["directed"] else (_EITHER, _EITHER)) for edge in edges.to_dicts()]
    listed += [(edge, (_HIDDEN, _MARKERS)) for edge in ([] if graph.hidden is None else graph.hidden.to_dicts())]
    for edge, (above, below) in listed:
        sides[edge["effect"]][above].append((edge["cause"], edge))
        sides[edge["cause"]][below].append((edge["effect"], edge))
    target = graph.target
    nodes = sorted(sides, key=lambda node: (node != target, str(titles[node])))
    anchors = {node: f"node-{place}" for place, node in enumerate(nodes)}

    def item(other: str, edge: Edge) -> Html:
        words = "; ".join(filter(None, [number(edge.get("strength")), *titles.conditions(edge)]))
        return tag(
            "li", tag("a", str(titles[other]), href=f"#{anchors[other]}"), " ", tag("small", words and f"({words})")
        )

    for node in nodes:
        lists = (
            tag("div", tag("h4", side), tag("ul", *(item(*each) for each in sides[node][side])))
            for side in (_CAUSES, _EFFECTS, _EITHER, _HIDDEN, _MARKERS)
            if side in sides[node]
        )
        heading = tag("h3", str(titles[node]), " (the target)" * (node == target))
        yield tag("article", heading, tag("div", *lists, class_="columns"), id=anchors[node])
