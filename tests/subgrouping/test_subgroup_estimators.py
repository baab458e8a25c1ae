"""Effects and errors against statsmodels, SciPy and hand formulas."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

from causaldisc.subgrouping import estimators
from causaldisc.subgrouping.survival import fit_cox, pseudo_values, restricted_mean

ROWS = 300
NO_X = pl.DataFrame()
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 2))
A = (rng.random(ROWS) < 0.35).astype(np.int64)
Y = X[:, 0] + A * (1 + rng.normal(size=ROWS)) + rng.normal(size=ROWS)
TIME = np.ceil(10 * rng.exponential(np.exp(0.5 * A - 0.5 * X[:, 0])))  # many ties
EVENT = rng.random(ROWS) < 0.7
EVEN, ONES = np.full(ROWS, A.mean()), np.ones(ROWS)


def test_linear_is_least_squares_with_welchs_interval():
    got = estimators.linear(Y, A, NO_X, propensity=EVEN, alpha=0.1)
    fit = sm.OLS(Y, sm.add_constant(A)).fit(cov_type="HC2")
    welch = stats.ttest_ind(Y[A == 1], Y[A == 0], equal_var=False)
    assert list(got.values()) == pytest.approx(
        [fit.params[1], fit.bse[1], *welch.confidence_interval(0.9), welch.pvalue]
    )


def test_weighted_linear_is_weighted_least_squares():
    chance = stats.norm.cdf(X[:, 0] / 3)
    got = estimators.linear(Y, A, NO_X, propensity=chance, alpha=0.05)
    fit = sm.WLS(Y, sm.add_constant(A), A / chance + (1 - A) / (1 - chance)).fit(cov_type="HC0")
    assert got["est"] == pytest.approx(fit.params[1])
    assert got["SE"] == pytest.approx(fit.bse[1], rel=0.01)


def test_doubly_robust_is_the_mean_of_the_textbook_scores():
    mu0, mu1 = X[:, 0], 0.8 * X[:, 0] + 1
    scores = mu1 - mu0 + A * (Y - mu1) / EVEN - (1 - A) * (Y - mu0) / (1 - EVEN)
    got = estimators.doubly_robust(Y, A, NO_X, mu0=mu0, mu1=mu1, propensity=EVEN, alpha=0.05)
    assert got["est"] == pytest.approx(scores.mean())
    assert got["SE"] == pytest.approx(stats.sem(scores), rel=0.02)


def test_g_computation_undoes_shrinkage_like_an_interacted_regression():
    centred = X[:, 0] - X[:, 0].mean()
    fit = sm.OLS(Y, np.column_stack([ONES, A, centred, A * centred])).fit(cov_type="HC2")
    got = estimators.g_computation(Y, A, NO_X, mu0=0.3 * X[:, 0], mu1=0.2 * X[:, 0], propensity=EVEN, alpha=0.05)
    assert got["est"] == pytest.approx(fit.params[1])
    assert got["SE"] == pytest.approx(fit.bse[1], rel=0.03)


def test_cox_matches_statsmodels_with_ties():
    x = np.column_stack([A, X])
    fit, expected = fit_cox(TIME, EVENT, x, ONES), PHReg(TIME, x, EVENT, ties="efron").fit()
    assert fit.beta == pytest.approx(expected.params)
    assert np.linalg.inv(fit.information) == pytest.approx(expected.cov_params())


def test_weighted_cox_counts_rows_and_its_scores_are_derivatives_by_weight():
    time, x = TIME + np.linspace(0, 0.5, ROWS), A[:, None].astype(float)
    copies = 1 + np.arange(ROWS) % 3
    fit = fit_cox(time, EVENT, x, copies.astype(float))
    repeated = PHReg(time.repeat(copies), A.repeat(copies), EVENT.repeat(copies), ties="breslow").fit()
    assert fit.beta == pytest.approx(repeated.params)
    for row in range(5):
        nudged = fit_cox(time, EVENT, x, copies * (1 + 1e-4 * (np.arange(ROWS) == row)))
        assert (nudged.beta - fit.beta)[0] / 1e-4 == pytest.approx(fit.scores[row] / fit.information[0, 0], abs=1e-4)


def test_restricted_mean_is_the_kaplan_meier_area_with_greenwoods_variance():
    horizon = 15
    curve = stats.ecdf(stats.CensoredData.right_censored(TIME, ~EVENT)).sf.evaluate(np.arange(horizon))
    variance = 0
    for day in range(1, horizon):
        at_risk, events = (day <= TIME).sum(), (EVENT & (day == TIME)).sum()
        variance += curve[day:].sum() ** 2 * events / (at_risk * (at_risk - events))
    mean, influence = restricted_mean(TIME, EVENT, ONES, horizon)
    assert (mean, influence @ influence) == pytest.approx((curve.sum(), variance))


def test_pseudo_values_without_censoring_are_the_capped_times():
    assert pseudo_values(TIME, ONES > 0, A == 1, 12) == pytest.approx(np.minimum(TIME, 12))


def test_no_interval_where_the_data_give_none():
    survival = {"propensity": EVEN, "alpha": 0.05}
    assert np.isnan(estimators.cox(Y, A, NO_X, time=TIME, event=A == 0, **survival)["est"])
    # Every event of one arm comes before any of the other, so the likelihood has no top.
    assert np.isnan(estimators.cox(Y, A, NO_X, time=TIME + 1000 * A, event=ONES > 0, **survival)["est"])
    flat = estimators.linear(A.astype(float), A, NO_X, **survival)
    assert flat["est"] == 1 and np.isnan(flat["LCL"])
