"""The search, on simulated and public networks."""

import os
from graphlib import TopologicalSorter

import numpy as np
import polars as pl
import pytest

from benchmarks.graph import false_edges, read_network, simulate
from causaldisc.config.graph import GraphSettings
from causaldisc.graphs.orient import settled_arcs
from causaldisc.graphs.table import table_graph
from causaldisc.graphs.truth import accuracy
from causaldisc.runtime.errors import InputError

public = pytest.mark.skipif("CAUSALDISC_DATASETS" not in os.environ, reason="needs the public data")


def find(table, target=None, **options):
    return table_graph(table, target, GraphSettings(), significance=0.9, whole=target is None, **options)


def drawn(graph):
    rows = graph.edges.select("cause", "effect", "directed").rows()
    return {f"{cause}>{effect}" if directed else "-".join(sorted((cause, effect))) for cause, effect, directed in rows}


def best_f1(truth):
    return (1 + len(settled_arcs(set(truth.rows()), (), ())) / len(truth)) / 2


def with_knowledge(table, **settings):
    return table_graph(table, None, GraphSettings.model_validate(settings), significance=0.9, whole=True)


@pytest.fixture
def chain():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
    return pl.DataFrame({"a": a, "b": a + b, "c": a + b + c, "d": d})


def test_a_chain_has_no_direction_but_a_collider_has(chain):
    assert drawn(find(chain)) == {"a-b", "b-c"}
    assert drawn(find(chain.with_columns(pl.col("b", "c") + pl.col("d")))) == {"a>b", "d>b", "b>c"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"tiers": [["a"], ["b"]]}, {"a>b", "b>c"}),
        ({"requiredEdges": [["c", "b"]]}, {"c>b", "b>a"}),
        ({"requiredEdges": [["d", "a"]]}, {"d>a", "a-b", "b-c"}),
        ({"forbiddenEdges": [["a", "b"]]}, {"b>a", "b-c"}),
    ],
)
def test_knowledge_orients_edges(chain, settings, expected):
    assert drawn(with_knowledge(chain, **settings)) == expected


def test_knowledge_holds_against_the_data():
    table, truth = simulate("mixed", 16, 1000, 0)
    backwards, barred = [edge[::-1] for edge in truth.rows()[:5]], truth.rows()[5:9]
    graph = with_knowledge(table, requiredEdges=backwards, forbiddenEdges=barred + [edge[::-1] for edge in barred])
    arcs = set(graph.edges.select("cause", "effect").rows())
    assert {f"{cause}>{effect}" for cause, effect in backwards} <= drawn(graph)
    assert not {frozenset(arc) for arc in arcs} & {frozenset(edge) for edge in barred}
    TopologicalSorter({node: [a for a, b in arcs if b == node] for node in table.columns}).prepare()


@pytest.mark.parametrize(
    ("kind", "missing"),
    [("gaussian", 0), ("lognormal", 0), ("categorical", 0), ("mixed", 0), ("gaussian", 0.2), ("mixed", 0.15)],
)
def test_random_networks_are_recovered(kind, missing):
    results = [(find(table), truth) for table, truth in (simulate(kind, 15, 2000, seed, missing) for seed in range(3))]
    # The true graph itself earns only a half for each edge that no data could orient.
    assert sum(accuracy(*result).f1 for result in results) >= 0.85 * sum(best_f1(truth) for _, truth in results)
    assert sum(false_edges(*result) for result in results) <= 0.06 * sum(len(truth) for _, truth in results)


def test_an_outcome_with_many_causes_has_them_all_as_parents():
    chance = np.random.default_rng(0)
    exposed = chance.random((5000, 10)) < 0.3
    table = pl.DataFrame(exposed).with_columns(y=chance.logistic(size=5000) < exposed.sum(axis=1) - 4)
    assert find(table, "y").relatives["relation"].to_list() == ["u"] * 10


def test_gaps_in_a_mediator_make_no_shortcut():
    chance = np.random.default_rng(0)
    a, b, c = np.logical_xor.accumulate(chance.random((3, 5000)) < [[0.5], [0.1], [0.1]])
    table = pl.DataFrame({"a": a, "b": np.where(chance.random(5000) < 0.4, np.nan, b), "c": np.where(c, "yes", "no")})
    assert drawn(find(table)) == {"a-b", "b-c"}


@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_order_of_columns_and_rows_does_not_matter(missing):
    table, _ = simulate("mixed", 12, 600, 1, missing)
    table = table.with_columns(twin=table.columns[1])
    shuffled = table.select(table.columns[::-1]).sample(fraction=1, shuffle=True, seed=0)
    assert find(shuffled).edges.equals(find(table).edges)


def test_a_wide_table_is_searched_locally():
    table, truth = simulate("binary", 800, 3000, 0)
    graph = find(table, table.columns[200], depth=2)
    assert graph.relatives["relation"].str.len_chars().max() == 2
    assert accuracy(graph, truth).f1 >= 0.8


def test_a_child_that_shows_only_beside_its_main_cause_is_found():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(500, 300)), [f"x{n}" for n in range(300)])
    table = table.with_columns(child=pl.col("x0") + 7 * pl.col("x1") + pl.col("x2")).drop("x2")
    assert find(table, "x0").relatives["variable"].to_list() == ["child", "x1"]


@pytest.mark.parametrize("kind", ["normal", "heavy", "rare", "levels"])
def test_noise_rarely_gives_the_target_an_edge(kind):
    chance, shape = np.random.default_rng(0), (400, 30)
    draw = {
        "normal": lambda: chance.normal(size=shape),
        "heavy": lambda: chance.standard_cauchy(size=shape),
        "rare": lambda: chance.random(shape) < 0.04,
        "levels": lambda: chance.integers(6, size=shape),
    }[kind]
    assert sum(find(pl.DataFrame(draw()), "column_0").edges.is_empty() for _ in range(30)) >= 26


def test_columns_that_say_nothing_are_left_out_with_a_warning(chain):
    graph = find(chain.with_columns(same=1, empty=None, key=pl.int_range(2000).cast(pl.String)))
    assert drawn(graph) == {"a-b", "b-c"}
    assert '"empty", "key", "same"' in graph.warnings[0]


def test_a_constant_target_and_too_few_rows_are_refused(chain):
    with pytest.raises(InputError, match='"d" is constant'):
        find(chain.with_columns(d=1), "d")
    with pytest.raises(InputError, match="has 3 rows"):
        find(chain.head(3), "a")


@public
def test_lucas_has_the_true_skeleton_and_no_wrong_arrow():
    table, truth = read_network("lucas")
    expected = {f"{cause}>{effect}" for cause, effect in truth.rows()} - {"Genetics>Attention_Disorder"}
    assert drawn(find(table, "Lung_cancer")) == expected | {"Attention_Disorder-Genetics"}


@public
def test_no_probe_is_a_parent_in_lucap():
    relatives = find(read_network("lucap")[0], "target").relatives
    assert set(relatives.filter(relation="u")["variable"]) == {"V143", "V26"}


@public
def test_reged_neighbours():
    table, truth = read_network("reged")
    found = set(find(table, "target", depth=1).relatives["variable"])
    true = {*truth.filter(effect="target")["cause"], *truth.filter(cause="target")["effect"]}
    assert len(found & true) >= max(0.9 * len(found), 0.8 * len(true))


@public
def test_standard_networks_beat_the_peers():
    peers = {"alarm": 0.9, "insurance": 0.67, "hepar2": 0.605, "andes": 0.809}
    scores = {name: accuracy(find(table), truth).f1 for name in peers for table, truth in [read_network(name)]}
    assert all(scores[name] >= peers[name] for name in peers), scores
    assert np.mean(list(scores.values())) >= 0.82
