from xml.etree import ElementTree

import polars as pl
import pygraphviz

from causaldisc.graphs.result import Graph
from causaldisc.output.graph import graph_files, localgraph_text
from causaldisc.output.graph_drawing import dot_text, graph_svg

SCHEMA = {"cause": pl.String, "effect": pl.String, "directed": pl.Boolean, "strength": pl.Float64}


def edges(*rows):
    return pl.DataFrame(rows, SCHEMA, orient="row")


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_localgraph_counts_from_one_in_file_order_past_the_target():
    graph = Graph(tuple("ztba"), edges(("a", "t", True, 1), ("z", "t", True, 1), ("a", "b", False, 1)), "t")
    assert localgraph_text(graph) == "0: 1 3\n2: 3\n3: 2\n"


def test_names_stay_text():
    names = ["<script>alert(1)</script>", 'a"]; b -> c', "back\\", r"\N \G", "&lt; &amp", "=1+1", "肺がん", "node"]
    rows = [(name, "two\nlines\x00", True, 0.5) for name in names]
    files = graph_files(Graph((*names, "two\nlines\x00"), edges(*rows), names[0]))
    assert set(names) <= set(texts(files["graph.svg"]))
    assert pygraphviz.AGraph(string=files["graph.dot"].decode()).number_of_edges() == len(names)
    assert b"'=1+1" in files["edges.csv"]


def test_edges_from_events_may_loop_and_carry_a_window():
    frame = edges(("a", "b", True, 0.2), ("b", "a", True, 0.4)).with_columns(window=pl.Series(["0 to 5 min", None]))
    graph = Graph(("a", "b"), frame, "a")
    assert "0 to 5 min" in " ".join(texts(graph_svg(graph)))
    assert graph_files(graph)["edges.csv"].startswith(b"cause,effect,directed,strength,window\n")


def test_a_graph_without_edges_says_so_and_prints_nothing(capfd):
    assert {"t", "No edge was found."} <= set(texts(graph_svg(Graph(("t", "a"), edges(), "t"))))
    assert capfd.readouterr() == ("", "")


def test_a_large_drawing_keeps_the_edges_at_the_target():
    rows = [*((f"a{n}", f"b{n}", True, 0.9) for n in range(450)), ("faint", "t", True, 0.01)]
    graph = Graph((), edges(*rows), "t")
    shown = texts(graph_svg(graph))
    assert "faint" in shown
    assert any("400 of 451" in text for text in shown)
    assert dot_text(graph).count("->") == 451
