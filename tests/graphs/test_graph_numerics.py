"""Scores and tests against answers worked out another way."""

import itertools
from contextlib import closing
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.contingency_tables import StratifiedTable

from causaldisc.graphs.additive import AdditiveScore
from causaldisc.graphs.categories import Categories
from causaldisc.graphs.contingency import TableScore
from causaldisc.graphs.independence import dependence
from causaldisc.graphs.linear import LinearScore
from causaldisc.graphs.score import FamilyScore
from causaldisc.runtime.engine import Engine
from causaldisc.tabular.mixed import mixed_column, mixed_columns


def encoded(*arrays):
    return [mixed_column(pl.Series(array)) for array in arrays]


def urn_evidence(child, parents):
    """Predict each row from the rows before it, under each prior."""
    shares = np.bincount(child) / len(child)
    priors = np.array(
        [*(np.full(len(shares), a / len(shares)) for a in (0.25, 1, 4)), *(shares * a for a in (1, 4, 16))]
    )
    urns, total = {}, np.zeros(len(priors))
    for value, *key in zip(child, *parents, strict=True):
        urn = urns.setdefault(tuple(key), priors.copy())
        total += np.log(urn[:, value] / urn.sum(axis=1))
        urn[:, value] += 1
    return logsumexp(total) - np.log(len(priors))


@pytest.mark.parametrize("rows", [70, 3001])
@pytest.mark.parametrize("parents", [[], [1], [1, 2]])
def test_table_score_matches_sequential_prediction(rows, parents):
    chance = np.random.default_rng(0)
    data = [chance.integers(levels, size=rows) for levels in (2, 3, 2, 4)]
    data[2] *= data[1] > 0  # Leaves a configuration empty.
    data[0] += data[1] == 1
    found = TableScore(Categories.of(encoded(*data))).extended(0, np.array(parents, np.int64), np.array([0, 3]))
    expected = [urn_evidence(data[0], [data[parent] for parent in family]) for family in (parents, [*parents, 3])]
    assert found == pytest.approx(expected, abs=2e-3)


def test_a_large_table_matches_sequential_prediction_with_any_kind_of_extra():
    chance = np.random.default_rng(7)
    data = [chance.integers(levels, size=1501) for levels in (2, 5, 4, 3, 3)]
    data[0] += data[4] == 1
    data += [chance.random(1501) < 0.9, chance.normal(size=1501)]
    found = TableScore(Categories.of(encoded(*data))).extended(0, np.array([1, 2, 3]), np.array([0, 4, 5, 6]))
    expected = [urn_evidence(data[0], [*data[1:4], *extra]) for extra in ([], [data[4]], [data[5]], [])]
    assert found == pytest.approx(expected, abs=1e-6)


def test_threads_share_a_long_scan_and_change_no_score():
    codes = np.random.default_rng(8).integers(2, size=(1500, 12_000), dtype=np.uint8)
    categories, scan = Categories(codes, np.full(1500, 2)), (0, np.array([1]), np.arange(2, 1500))
    with closing(Engine(3)) as engine, patch.object(engine, "map_local", wraps=engine.map_local) as shared:
        assert (TableScore(categories, engine).extended(*scan) == TableScore(categories).extended(*scan)).all()
    assert len(shared.call_args.args[1]) == 3


@pytest.mark.parametrize("given", [(), (1, 3), (1, 2, 3)])
def test_a_family_scores_the_same_after_a_scan_has_met_it(given):
    """With all four parents it has too many configurations, though a scan can still add the last."""
    columns = encoded(*np.random.default_rng(9).integers(5, size=(5, 400)))
    fresh, scanned = FamilyScore(columns, 0.01), FamilyScore(columns, 0.01)
    scanned.gains(0, given, np.array([4]))
    assert scanned.of(0, (*given, 4)) == pytest.approx(fresh.of(0, (*given, 4)))


def test_linear_score_matches_least_squares():
    chance = np.random.default_rng(1)
    group, x = chance.integers(3, size=3000), chance.normal(size=3000)
    y = x + 0.5 * (group == 1) + chance.normal(size=3000)
    without, with_x = LinearScore(encoded(y, group, x)).extended(0, np.array([1]), np.array([0, 2]))
    squares = [np.linalg.lstsq(design, y)[1][0] for design in (np.eye(3)[group], np.c_[np.eye(3)[group], x])]
    assert with_x - without == pytest.approx(1500 * np.log(squares[0] / squares[1]))


def test_a_number_and_a_category_score_alike_in_both_directions():
    chance = np.random.default_rng(2)
    group = chance.integers(3, size=500)
    score = FamilyScore(encoded(group, group + chance.normal(size=500)), 0.01)
    assert score.of(0, (1,)) + score.of(1, ()) == pytest.approx(score.of(1, (0,)) + score.of(0, ()))


def test_table_test_sums_g_tests_over_strata_of_complete_rows():
    chance = np.random.default_rng(3)
    a, b, z = (chance.integers(levels, size=900) for levels in (2, 3, 2))
    seen = chance.random(900) > 0.2
    tables = [stats.contingency.crosstab(a[seen & (z == k)], b[seen & (z == k)]).count for k in (0, 1)]
    g = sum(stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic for table in tables)
    one, other, given = encoded(a, b, np.where(seen, z, np.nan))
    assert dependence(one, other, [given]).pval == pytest.approx(stats.chi2.sf(g, 4))


def test_strength_of_numbers_is_their_partial_correlation():
    z, e, f = np.random.default_rng(4).normal(size=(3, 20_000))
    one, other, given = encoded(z + e, z + 0.6 * e + 0.8 * f, z)
    assert dependence(one, other, [given]).strength == pytest.approx(0.6, abs=0.015)


def test_heavy_tails_and_a_curved_common_cause_leave_p_values_uniform():
    pvals = []
    for seed, spread in itertools.product(range(60), ("normal", "standard_cauchy")):
        chance = np.random.default_rng(seed)
        z, noise = chance.normal(size=400), getattr(chance, spread)(size=(2, 400))
        one, other, given = encoded(z**2 + noise[0], z**2 + noise[1], z)
        pvals.append(dependence(one, other, [given]).pval)
    assert stats.kstest(pvals, "uniform").pvalue > 0.01


def test_additive_score_matches_a_laplace_approximation():
    chance = np.random.default_rng(5)
    a, b, c = (chance.integers(levels, size=2000) for levels in (3, 2, 2))
    y = chance.random(2000) < expit((a == 1) - b + 0.3 * c)
    design = np.c_[np.ones(2000), a == 1, a == 2, b, c]

    def evidence(x):
        weights = LogisticRegression(C=4, fit_intercept=False, tol=1e-9).fit(x, y).coef_[0]
        risk = expit(x @ weights)
        curvature = np.eye(len(weights)) + 4 * (x.T * risk * (1 - risk)) @ x
        return stats.bernoulli.logpmf(y, risk).sum() - weights @ weights / 8 - np.linalg.slogdet(curvature)[1] / 2

    without, with_c = AdditiveScore(Categories.of(encoded(y, a, b, c))).extended(0, np.array([1, 2]), np.array([0, 3]))
    assert without == pytest.approx(evidence(design[:, :4]), abs=0.01)
    assert with_c == pytest.approx(evidence(design), abs=0.3)
    more = [chance.integers(levels, size=2000) for levels in (4, 2, 3, 2)]
    design = np.c_[design, *(column == level for column in more for level in np.unique(column)[1:])]
    score = AdditiveScore(Categories.of(encoded(y, a, b, c, *more)))
    assert score.extended(0, np.arange(1, 8), np.array([0])) == pytest.approx(evidence(design), abs=0.02)


def test_many_strata_are_pooled_as_by_mantel_and_haenszel():
    chance = np.random.default_rng(6)
    z, a = chance.integers(12, size=600), chance.random(600) < 0.5
    b = chance.random(600) < 0.2 + 0.15 * a + z / 30
    pooled = StratifiedTable([stats.contingency.crosstab(a[z == k], b[z == k]).count for k in range(12)])
    one, other, given = encoded(a, b, z)
    assert dependence(one, other, [given]).pval == pytest.approx(2 * pooled.test_null_odds().pvalue)


def test_columns_are_encoded_in_blocks_as_one_by_one():
    flags = np.arange(60) % 3 == 0
    values = [flags, flags * 7 - 9, np.ones(60), np.arange(60) % 3, np.where(flags, "a", "b"), flags / 2]
    values += [np.where(flags, odd, np.arange(60) % kinds) for odd in (np.nan, np.inf) for kinds in (1, 2)]
    columns = [pl.Series(f"x{number}", each) for number, each in enumerate([*values, [0, 1, None] * 20])]
    for block in (columns, *([each] for each in columns)):
        for found, expected in zip(mixed_columns(block), map(mixed_column, block), strict=True):
            np.testing.assert_equal(found and vars(found), expected and vars(expected))
