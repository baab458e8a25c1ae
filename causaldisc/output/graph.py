"""A graph's files: tables, the LOCANET format, drawings and a page."""

from causaldisc.graphs.result import Graph
from causaldisc.output.graph_drawing import drawings
from causaldisc.output.graph_nodes import nodes_frame
from causaldisc.output.report.network import graph_page
from causaldisc.output.tables import csv_bytes


def graph_files(graph: Graph) -> dict[str, bytes]:
    """Every file of the `graph` command, by name."""
    tables = {"edges.csv": graph.edges, "relatives.csv": graph.relatives}
    if graph.about:
        tables["nodes.csv"] = nodes_frame(graph)
    if graph.hidden is not None and len(graph.hidden):
        tables["hidden.csv"] = graph.hidden
    files = {name: csv_bytes(table) for name, table in tables.items()} | drawings(graph)
    texts = {"graph.localgraph": localgraph_text(graph), "graph.html": graph_page(graph, files)}
    return files | {name: text.encode() for name, text in texts.items()}


def localgraph_text(graph: Graph) -> str:
    """A line for each node that has parents. The format has no undirected edge, so each end lists the other."""
    numbers = graph.numbers()
    parents: dict[int, set[int]] = {}
    for cause, effect, directed in graph.edges.select("cause", "effect", "directed").iter_rows():
        parents.setdefault(numbers[effect], set()).add(numbers[cause])
        if not directed:
            parents.setdefault(numbers[cause], set()).add(numbers[effect])
    return "".join(f"{node}: {' '.join(map(str, sorted(parents[node])))}\n" for node in sorted(parents))
