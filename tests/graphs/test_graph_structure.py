"""Orientation, relatives and scoring, on graphs that are given."""

import itertools
import random

import polars as pl
import pytest

from causaldisc.config.graph import GraphSettings
from causaldisc.graphs.knowledge import resolve_knowledge
from causaldisc.graphs.orient import settled_arcs
from causaldisc.graphs.relatives import KINDS
from causaldisc.graphs.result import Graph
from causaldisc.graphs.truth import accuracy, read_truth
from causaldisc.runtime.errors import InputError


def graph_of(text, nodes="tabcde", **options):
    """Edges written as `a>b` or, undirected, as `a-b`."""
    rows = [(cause, effect, mark == ">", 0.5) for cause, mark, effect in text.split()]
    return Graph(
        tuple(nodes), pl.DataFrame(rows, ["cause", "effect", "directed", "strength"], orient="row"), "t", **options
    )


def colliders(arcs):
    pairs = itertools.permutations(arcs, 2)
    return {(a, b, c) for (a, c), (b, d) in pairs if c == d and (a, b) not in arcs and (b, a) not in arcs}


def test_settled_arcs_are_those_of_every_equivalent_graph():
    chance = random.Random(0)
    for _ in range(150):
        arcs = {pair for pair in itertools.combinations(range(5), 2) if chance.random() < 0.65}
        known = {arc for arc in sorted(arcs) if chance.random() < 0.2}
        orders = itertools.permutations(range(5))
        rivals = ({(a, b) if order[a] < order[b] else (b, a) for a, b in arcs} for order in orders)
        equivalent = [rival for rival in rivals if known <= rival and colliders(rival) == colliders(arcs)]
        assert settled_arcs(arcs, known, ()) == set.intersection(*equivalent)


def test_a_doubtful_collider_orients_nothing():
    assert settled_arcs({(0, 2), (1, 2), (2, 3)}, (), {(0, 2)}) == set()


def test_the_fourteen_relatives():
    paths = ["".join(steps) for length in (1, 2, 3, 4) for steps in itertools.product("ud", repeat=length)]
    rows = [(path, path[:-1] or "t")[:: 1 if path[-1] == "u" else -1] for path in paths]
    edges = pl.DataFrame(rows, ["cause", "effect"], orient="row").with_columns(directed=True)
    graph = Graph(("t", *paths), edges, "t")
    assert {row[:3] for row in graph.relatives.rows()} == {(path, path, kind) for path, kind in KINDS.items()}
    assert len(graph.local().edges) == 14


def test_shortest_paths_win_and_an_undirected_edge_names_no_cause():
    relatives = graph_of("a>t a>b t>c c>b d-t a>c t>a").relatives
    assert relatives.select("variable", "relation", "directed", "also").rows() == [
        ("a", "u", True, "d"),
        ("c", "d", True, None),
        ("d", "d", False, None),
        ("b", "ud", True, "dd"),
    ]


def test_accuracy_worked_by_hand():
    truth = graph_of("a>t b>a t>c d>c").edges
    found = accuracy(graph_of("t>a b>a t-c t>e"), truth)
    assert (found.precision, found.recall, found.f1) == (0.375, 0.375, 0.375)
    # a: d for u, b: du for uu, c: right, d: missed, e: a stranger.
    assert found.locanet == pytest.approx((1 + 1 + 0 + 4 + 4) / 5)


def test_a_local_graph_is_scored_against_the_same_part_of_the_truth():
    found = accuracy(graph_of("a>t", depth=1, whole=False), graph_of("a>t b>a c>d").edges)
    assert (found.f1, found.locanet) == (1, 0)


def test_truth_in_the_localgraph_format(tmp_path):
    (path := tmp_path / "true.localgraph").write_text("0: 1 3\n\n2: 0\n")
    assert read_truth(path, graph_of("a>t", nodes="abtc")).rows() == [("a", "t"), ("c", "t"), ("t", "b")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.localgraph", "0: 1\n2: 9", 'line 2: "9"'),
        ("t.csv", "from,to\na,b", '"cause" and "effect"'),
        ("t.csv", "cause,effect\nA,b", 'Did you mean "a"'),
        ("t.csv", "", "cannot be read"),
    ],
)
def test_a_bad_truth_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_truth(tmp_path / name, graph_of("a>t"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"forbiddenEdges": [["a", "B"]]}, r'forbiddenEdges\[0\]: "B".*Did you mean "b"'),
        ({"tiers": [["a"], ["b", "a"]]}, "one tier"),
        ({"tiers": [["a"], ["b"]], "requiredEdges": [["b", "a"]]}, "graph.tiers"),
        ({"forbiddenEdges": [["a", "b"]], "requiredEdges": [["a", "b"]]}, "graph.forbiddenEdges"),
        ({"requiredEdges": [["a", "b"], ["b", "c"], ["c", "a"]]}, "cycle"),
        ({"requiredEdges": [["a", "a"]]}, "cycle"),
    ],
)
def test_contradictory_knowledge_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        resolve_knowledge(GraphSettings.model_validate(settings), "abc")
