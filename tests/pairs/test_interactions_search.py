"""Pair searches against brute force and against their stated probabilities."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.interactions import as_table, simulate
from causaldisc.pairs import exact, xyz
from causaldisc.pairs.pipeline import find_interactions
from causaldisc.pairs.settings import InteractionSettings
from causaldisc.runtime.errors import InputError
from causaldisc.tabular import encoding


def run(table, seed=0, **options):
    return find_interactions(table, InteractionSettings(**{"target": "y", "event": "1"} | options), seed)


def listed(result):
    return result.interactions.select("id1", "id2", "strength").to_numpy()


def brute_force(x, strength):
    every = [(i, j, strength(x[i] * x[j])) for i, j in combinations(range(len(x)), 2)]
    return np.array(sorted(every, key=lambda pair: (-pair[2], pair[:2]))[:100])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(exact, "_WIDEST_BLOCK", 16)
    monkeypatch.setattr(encoding, "_BLOCK_CELLS", 1000)
    monkeypatch.setattr(xyz, "_BATCH", 7)


# Enough shallow projections meet every pair that could be listed.
METHODS = [{}, {"num_projections": 400, "strength": 0.55}, {"num_projections": 60, "strength": 0.55, "max_distance": 1}]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("both_signs", [False, True])
def test_classification_equals_brute_force(method, both_signs):
    x, y, _ = simulate(77, 40, 0)
    expected = brute_force(x, lambda product: max((product == y).mean(), both_signs * (product != y).mean()))
    assert listed(run(as_table((x + 1) // 2, y), both_signs=both_signs, **method)) == pytest.approx(expected)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("method", METHODS[:2], ids=str)
@pytest.mark.parametrize("binary", [20, 40])
def test_regression_equals_brute_force(method, binary):
    rng = np.random.default_rng(1)
    x = stats.zscore(rng.normal(size=(40, 90)), axis=1)
    x[:binary] = np.sign(x[:binary])
    y = 5 - 3 * x[3] * x[30] + rng.normal(size=90)
    result = run(as_table(2 * x + 7, y), event=None, **method)
    assert listed(result) == pytest.approx(brute_force(x, lambda product: abs(np.mean((y - y.mean()) * product))))
    assert result.interactions.select("id1", "id2", "sign").row(0) == (3, 30, -1)


def test_projections_find_a_pair_as_often_as_stated():
    x, y, pair = simulate(200, 300, 2)
    table, strength = as_table(x, y), (x[pair].prod(axis=0) == y).mean()
    results = [run(table, seed, num_projections=2, strength=strength, max_num_interactions=10) for seed in range(150)]
    found = sum(listed(result)[0, :2].tolist() == pair for result in results)
    stated = np.mean([result.info["findProbability"][0] for result in results])
    assert stated < 0.8 and stats.binomtest(found, 150, stated).pvalue > 0.001
    assert "too few" in results[0].warnings[0]


def test_a_wide_table_is_projected_by_default():
    x, y, pair = simulate(1000, 25_000, 3)
    result = run(as_table(x, y))
    assert result.info["method"][0] == "xyz" and result.info["findProbability"][0] >= 0.99
    assert listed(result)[0, :2].tolist() == pair and "may be missing" in result.coverage
    assert (result.interactions["pval"] < 0.05).sum() == 1


def test_pval_is_at_least_fishers_for_all_pairs():
    x, y, pair = simulate(200, 30, 4, strength=0.7)
    fisher = stats.fisher_exact(stats.contingency.crosstab(x[pair].prod(axis=0), y).count, "greater").pvalue
    assert 435 * fisher * 0.999 <= run(as_table(x, y)).interactions["pval"][0] < min(0.05, 435 * fisher * 5)


@pytest.mark.parametrize("event", ["1", None])
def test_a_main_effect_beside_lopsided_columns_is_no_finding(event):
    rng = np.random.default_rng(5)
    x = 1 * (rng.random((60, 1000)) < np.linspace(0.5, 0.97, 60)[:, None])
    found = run(as_table(x, 1 * (rng.random(1000) < 0.1 + 0.8 * x[0])), event=event).interactions
    assert found["id1"][0] == 0 and found["pval"].min() > 0.05


def test_an_opposing_pair_is_pointed_out():
    x, y, pair = simulate(300, 10, 6)
    assert f"x{pair[0]} and x{pair[1]} opposes" in run(as_table(x, -y)).warnings[0]


def test_missing_and_stray_rows_are_counted_and_constants_keep_their_ids():
    x, y, _ = simulate(100, 4, 7)
    x[0] = 1
    table = as_table(x, y).with_columns(y=pl.col("y").replace_strict({1: "yes", -1: "no"}), note=pl.lit("text"))
    table[0, "x1"], table[1, "x2"], table[2, "y"] = None, 9, None
    result = run(table, event="yes", min_interaction_probability=0)
    assert result.info.select("rowsRead", "rowsUsed").row(0) == (100, 97)
    expected = brute_force(x[1:, 3:], lambda product: (product == y[3:]).mean()) + np.array([1, 1, 0])
    assert listed(result) == pytest.approx(expected)


def test_columns_that_are_not_binary_are_cut():
    x = np.random.default_rng(8).normal(size=(2, 101))
    table = as_table(np.array([x[0], np.exp(x[1])]), np.sign(x[0] * (x[1] - np.median(x[1]) - 1e-9)))
    assert listed(run(table)).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("method", METHODS[:2], ids=str)
@pytest.mark.parametrize("start", [0, 1])
def test_nominal_inputs_pair_by_level(method, start):
    codes = np.random.default_rng(9).integers([[2], [3], [3]], size=(3, 200))
    y = np.where((codes[1] == 2) == (codes[2] == 0), 1, -1)
    table = as_table(codes + start, y)
    table[0, "x2"] = 7
    result = run(table, inputs=["x0,x1,x2"], sparse_inputs=True, input_levels=[2, 3], **method)
    assert result.interactions.row(0)[:5] == (f"x1={2 + start}", 4, f"x2={start}", 5, 1)
    assert result.info.select("rowsUsed", "pairs").row(0) == (199, 21) and len(result.interactions) == 21
    text = run(table[1:].cast(pl.String), inputs=["x0", "x1", "x2"], **method)
    assert text.interactions.select("variable1", "variable2", "strength").row(0) == (
        f"x1={2 + start}",
        f"x2={start}",
        1,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": "2"}, '"2" occurs nowhere'),
        ({"target": "label", "event": None}, "--event"),
        ({"inputs": ["x0", "x0"]}, "twice"),
        ({"inputs": ["x0", "y"]}, "is the target"),
        ({"inputs": ["x0"]}, "two input columns"),
        ({"inputs": ["x0", "label"]}, "fewer than two"),
        ({"inputs": ["x0", "empty"]}, '"empty" has the most'),
        ({"sparse_inputs": True}, "--input-levels"),
        ({"num_projections": 0}, "from 1 to 100,000"),
    ],
)
def test_bad_input_is_explained(options, message):
    table = as_table(*simulate(20, 3, 0)[:2]).with_columns(label=pl.lit("a"), empty=pl.lit(None, pl.String))
    with pytest.raises(InputError, match=message):
        run(table, **options)
