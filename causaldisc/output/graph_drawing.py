"""A graph's drawings, laid out by the Graphviz that comes inside pygraphviz."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pygraphviz

from causaldisc.graphs.result import Graph
from causaldisc.output.graph_dot import DotWriter
from causaldisc.output.graph_excerpt import by_priority, hidden_links

# Edges in the first drawing: about as many as can be followed on a page, or fewer if its text would get too small.
_AT_FIRST = (30, 20, 12)
_EDGES_A_LINK = 2  # there is room for half as many arrows from hidden nodes
_PAGE_POINTS = 720  # the width of a page's text
_MOST_POINTS = 1150  # shrunk to the page, a wider drawing has names under 10 pixels high
_MOST_DRAWN = 400  # edges; with more, none can be followed, and the layout takes longer than the search


def drawings(graph: Graph) -> dict[str, bytes]:
    """By file name: the graph as DOT, its strongest edges as SVG, and all as SVG if those are not all."""
    writer, edges = DotWriter(graph), by_priority(graph)
    links = hidden_links(graph, edges)
    files = {"graph.dot": writer.text(graph.edges.to_dicts(), links).encode()}
    for most in _AT_FIRST:
        shown = edges[:most], hidden_links(graph, edges[:most], most // _EDGES_A_LINK)
        note = _note(graph, len(shown[0]), len(links) - len(shown[1]))
        drawing = _svg(writer.text(*shown, note))
        # A page scrolls down but shrinks what is too wide, so causes go to the left if that is narrower.
        if _width(drawing) > _PAGE_POINTS:
            drawing = min(drawing, _svg(writer.text(*shown, note, "LR")), key=_width)
        if _width(drawing) <= _MOST_POINTS:
            break
    files["graph.svg"] = drawing
    if note and len(edges) + len(links) <= _MOST_DRAWN:
        files["graph-all.svg"] = _svg(writer.text(edges, links, direction="LR"))
    return files


def _note(graph: Graph, n_shown: int, n_links_left: int) -> str:
    """What a drawing leaves out, if anything."""
    n_left = len(graph.edges) - n_shown
    links = f"{n_links_left:,} more {'arrow' if n_links_left == 1 else 'arrows'} from hidden nodes"
    if not n_left:
        return f"graph.html has {links}." if n_links_left else ""
    which = "the strongest" if graph.target is None else "the target's, then the strongest"
    rest = f"the other {n_left:,}" + f", and {links}" * bool(n_links_left)
    return f"Showing {n_shown} of {len(graph.edges):,} edges: {which}. graph.html has {rest}."


def _svg(dot: str) -> bytes:
    with _muted():
        drawing: bytes = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot")
    # Without its prologue the drawing can also sit inside a page, and names no version of Graphviz. Its titles are only
    # the ids of DOT, which a browser would show as tooltips.
    return re.sub(rb"<title>.*?</title>\n", b"", drawing[drawing.index(b"<svg") :])


def _width(svg: bytes) -> int:
    return int(re.findall(rb'^<svg width="(\d+)', svg)[0])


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
