"""A graph's files: tables, the LOCANET format, DOT and SVG."""

from causaldisc.graphs.result import Graph
from causaldisc.output.graph_drawing import dot_text, graph_svg
from causaldisc.output.tables import csv_bytes


def graph_files(graph: Graph) -> dict[str, bytes]:
    """Every file of the `graph` command, by name."""
    return {
        "edges.csv": csv_bytes(graph.edges),
        "relatives.csv": csv_bytes(graph.relatives),
        "graph.localgraph": localgraph_text(graph).encode(),
        "graph.dot": dot_text(graph).encode(),
        "graph.svg": graph_svg(graph),
    }


def localgraph_text(graph: Graph) -> str:
    """A line for each node that has parents. The format has no undirected edge, so each end lists the other."""
    numbers = graph.numbers()
    parents: dict[int, set[int]] = {}
    for cause, effect, directed in graph.edges.select("cause", "effect", "directed").iter_rows():
        parents.setdefault(numbers[effect], set()).add(numbers[cause])
        if not directed:
            parents.setdefault(numbers[cause], set()).add(numbers[effect])
    return "".join(f"{node}: {' '.join(map(str, sorted(parents[node])))}\n" for node in sorted(parents))
