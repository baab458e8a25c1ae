import html
import re
from datetime import date
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pygraphviz
import pytest

import causaldisc
from causaldisc.graphs.result import Graph, Node
from causaldisc.output.graph import graph_files, localgraph_text
from causaldisc.output.report.analyses import analysis_sections
from causaldisc.output.report.neighbours import neighbours

SCHEMA = {"cause": pl.String, "effect": pl.String, "directed": pl.Boolean, "strength": pl.Float64}


def edges(*rows):
    return pl.DataFrame(rows, SCHEMA, orient="row")


def texts(svg):
    return [element.text.strip() for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def graph_of(frame, target=None, **more):
    return Graph(tuple(sorted({*frame["cause"], *frame["effect"]})), frame, target, **more)


def graph_svg(graph):
    return graph_files(graph)["graph.svg"]


def cards(files):
    """The words of each node's card in graph.html."""
    found = re.findall(r"<article.*?</article>", files["graph.html"].decode(), re.DOTALL)
    return [html.unescape(" ".join(re.sub("<.*?>", " ", card).split())) for card in found]


def test_localgraph_counts_from_one_in_file_order_past_the_target():
    graph = Graph(tuple("ztba"), edges(("a", "t", True, 1), ("z", "t", True, 1), ("a", "b", False, 1)), "t")
    assert localgraph_text(graph) == "0: 1 3\n2: 3\n3: 2\n"


def test_names_stay_text():
    names = [
        "<script>a()</script>",
        "<b>x</b>",
        "a > b",
        'a"]; b -> c',
        "back\\",
        r"\N \G",
        "&lt; &amp",
        "=1+1",
        "肺がん",
        "node",
    ]
    rows = [(name, "two\nlines\x00", True, 0.5) for name in names]
    files = graph_files(Graph((*names, "two\nlines\x00"), edges(*rows), names[0]))
    assert set(names) <= set(texts(files["graph.svg"]))
    assert pygraphviz.AGraph(string=files["graph.dot"].decode()).number_of_edges() == len(names)
    assert b"<script" not in files["graph.html"]
    assert all(any(card.startswith(name) for card in cards(files)) for name in names)
    assert b"'=1+1" in files["edges.csv"]


def test_edges_from_events_may_loop_and_carry_a_window():
    frame = edges(("a", "b", True, 0.2), ("b", "a", True, 0.4)).with_columns(window=pl.Series(["0 to 5 min", None]))
    graph = Graph(("a", "b"), frame, "a")
    assert "0 to 5 min" in " ".join(texts(graph_svg(graph)))
    assert graph_files(graph)["edges.csv"].startswith(b"cause,effect,directed,strength,window\n")


def test_a_graph_without_edges_says_so_and_prints_nothing(capfd):
    assert {"t", "No edge was found."} <= set(texts(graph_svg(Graph(("t", "a"), edges(), "t"))))
    assert capfd.readouterr() == ("", "")


def test_a_large_graph_opens_on_its_strongest_edges_and_its_page_has_the_rest():
    rows = [*((f"a{n}", f"b{n}", True, n / 500) for n in range(450)), ("faint", "t", True, 0.01)]
    files = graph_files(graph_of(edges(*rows), "t"))
    shown = texts(files["graph.svg"])
    assert {text for text in shown if re.fullmatch(r"a\d+|faint", text)} == {
        "faint",
        *(f"a{n}" for n in range(421, 450)),
    }
    assert any("30 of 451" in text and "other 421" in text for text in shown)
    assert files["graph.dot"].count(b"->") == 451
    assert len(cards(files)) == 902
    assert cards(files)[0] == "t (the target) Causes faint (0.01)"
    assert "a7 Effects b7 (0.014)" in cards(files)


def test_a_local_graph_opens_in_one_piece_and_is_also_drawn_whole():
    rows = [(f"a{n}", "t", True, 0.5) for n in range(5)] + [(f"b{n}", f"a{n % 4}", True, 0.4) for n in range(40)]
    rows += [("weak", "a4", True, 0.1), ("far", "weak", True, 0.9)]
    files = graph_files(graph_of(edges(*rows), "t", whole=False))
    assert not {"weak", "far"} & set(texts(files["graph.svg"]))
    assert {"weak", "far"} <= set(texts(files["graph-all.svg"]))
    assert "graph-all.svg" not in graph_files(graph_of(edges(*rows[:9]), "t"))


def test_a_drawing_too_wide_for_a_page_gives_up_edges():
    name = "a rather long name {:02}".format
    rows = [(name(n), name(n + 1), True, 0.9 - n / 100) for n in range(15)]
    rows += [(name(n), name(0), True, 0.5) for n in range(20, 35)]
    assert any("20 of 30" in text for text in texts(graph_svg(graph_of(edges(*rows)))))


@pytest.mark.parametrize(("other", "column"), [("log", "resource"), ("staff", "log.resource")])
def test_nodes_carry_their_column_and_label(other, column):
    about = {"541": Node("541", "log", "resource"), "P": Node("Payment (P)", other, "<i>step")}
    about["rare"] = Node("rare", "log", "resource")
    files = graph_files(Graph(tuple(about), edges(("541", "P", True, 0.5)), about=about))
    assert {column, "541", "Payment (P)"} <= set(texts(files["graph.svg"]))
    assert any(text.endswith("<i>step") for text in texts(files["graph.svg"]))
    assert f"{column}: 541 Effects" in " ".join(cards(files))
    assert b"541,541,log,resource,state" in files["nodes.csv"]
    assert not any(b"rare" in content for content in files.values())


def test_long_names_that_differ_at_their_ends_stay_apart():
    one, other = ("many words " * 20 + end for end in ("left_side", "right_side"))
    shown = " ".join(texts(graph_svg(graph_of(edges((one, other, True, 0.5))))))
    assert "left_" in shown
    assert "right_" in shown


def test_hidden_nodes_and_ands_are_drawn_with_a_legend():
    about = {name: Node(name, "log", "code") for name in "abct"} | {"hidden 1": Node("hidden 1", kind="hidden")}
    frame = edges(("a", "t", True, 0.5), ("b", "t", True, 0.5)).with_columns(pl.Series("and", ["b", "a"]))
    hidden = pl.DataFrame({"cause": "hidden 1", "effect": ["c", "t"]})
    files = graph_files(Graph(tuple("abct"), frame, "t", about=about, hidden=hidden))
    shown = " | ".join(texts(files["graph.svg"]))
    assert all(words in shown for words in ("hidden 1", "not in the data", "and code: b", "only together"))
    assert files["graph.svg"].count(b"<ellipse") == 1
    assert "hidden 1 Not in the data. It lies behind code: c code: t" in cards(files)
    assert "not in the data" not in " ".join(texts(graph_svg(Graph(tuple("abct"), frame, "t"))))


def test_a_table_made_from_events_is_drawn_and_reported_with_columns_and_labels(tmp_path):
    chance = np.random.default_rng(0)
    is_exposed = chance.random(600) < 0.5
    is_ill = chance.random(600) < 0.1 + 0.6 * is_exposed
    people = pl.DataFrame({"id": np.arange(600), "ill": np.where(is_ill, "yes", "no")})
    events = pl.DataFrame({"id": np.arange(600), "code": np.where(is_exposed, "541", ""), "day": date(2020, 1, 1)})
    catalogue = {
        "dimension": "code",
        "key": "code",
        "label": "label",
        "source": pl.DataFrame({"code": ["541"], "label": ["<b>Smoke"]}),
    }
    log = {"name": "log", "source": events, "parent": "people", "foreignKey": "id", "timeDimension": "day"}
    config = {
        "objects": [{"name": "people", "source": people, "key": "id"}, log | {"catalogues": [catalogue]}],
        "targetSelections": [{"attribute": {"object": "people", "dimension": "ill"}, "selectedStates": ["yes"]}],
    }
    causaldisc.graph(config, out=tmp_path)
    assert {"log.code", "<b>Smoke (541)", "people.ill", "yes"} <= set(texts((tmp_path / "graph.svg").read_bytes()))
    [section] = analysis_sections(neighbours(tmp_path, {})[0], 0)
    assert "The network around people.ill: yes." in section
    assert "<h3>log.code: &lt;b&gt;Smoke (541)</h3>" in section


def test_a_large_graph_keeps_the_hidden_node_behind_its_target():
    links = [("hidden 1", f"m{n}") for n in range(20)] + [("hidden 2", "marker"), ("hidden 2", "t")]
    about = {name: Node(name, kind="hidden") for name in ("hidden 1", "hidden 2")}
    hidden = pl.DataFrame(links, ["cause", "effect"], orient="row")
    files = graph_files(
        graph_of(edges(*((f"a{n}", "t", True, 0.5) for n in range(35))), "t", about=about, hidden=hidden)
    )
    shown = texts(files["graph.svg"])
    assert {"hidden 2", "marker"} <= set(shown)
    assert any("the other 5, and 7 more arrows from hidden nodes" in text for text in shown)
    assert {state for _, state in links} <= set(texts(files["graph-all.svg"]))
