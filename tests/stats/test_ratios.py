"""Rate ratios against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.discrete.conditional_models import ConditionalPoisson

from causaldisc.stats.ratios import Curves, RatioProblem

N, KNOTS = 12_000, 4
INSTANCE = np.arange(N) // 20


def simulated(frailty=0.0, level=-3.0):
    """Rows with a number on a curve, two columns that go with it, and the same as a dense design."""
    rng = np.random.default_rng(0)
    position = rng.uniform(0, KNOTS - 1, N).astype(np.float32)
    holds = np.array([rng.random(N) < position / 6, (rng.random(N // 20) < 0.4)[INSTANCE]])
    time, hidden = rng.uniform(0.5, 1.5, N), rng.normal(0, frailty, N // 20)[INSTANCE]
    is_target = rng.random(N) < time * np.exp(level + 0.3 * position + [0.7, -0.4] @ holds + hidden)
    curves = Curves(position[:, None], np.array([0, KNOTS + 1]), np.array([1e-3]), np.zeros(KNOTS + 1))
    basis = np.maximum(1 - np.abs(position[:, None] - np.arange(KNOTS)), 0)
    return is_target, time, curves, [np.flatnonzero(row) for row in holds], np.c_[holds.T, basis]


def assert_same(problem, fit, error=0.02):
    for k, ratio in enumerate(problem.ratios([0, 1])):
        assert ratio.estimate == pytest.approx(fit.params[k], abs=0.005)
        assert ratio.error == pytest.approx(fit.bse[k], rel=error)
        assert (ratio.low, ratio.high) == pytest.approx(tuple(fit.conf_int()[k]), abs=0.01)


def test_a_poisson_regression():
    is_target, time, curves, columns, design = simulated()
    fit = sm.GLM(is_target * 1.0, design, sm.families.Poisson(), exposure=time).fit()
    assert_same(RatioProblem(is_target, time, curves, columns), fit)


def test_instances_that_differ_widen_the_interval_of_what_never_changes():
    is_target, time, curves, columns, design = simulated(frailty=0.8)
    model = sm.GLM(is_target * 1.0, design, sm.families.Poisson(), exposure=time)
    robust = model.fit(cov_type="cluster", cov_kwds={"groups": INSTANCE})
    [ratio] = RatioProblem(is_target, time, curves, columns, cluster=INSTANCE).ratios([1])
    assert ratio.error == pytest.approx(robust.bse[1], rel=0.02)
    assert ratio.error > 1.3 * model.fit().bse[1]


def test_rows_without_time_give_ratios_of_risks():
    is_target, _, curves, columns, design = simulated(level=-2)
    fit = sm.GLM(is_target * 1.0, design, sm.families.Poisson()).fit(cov_type="HC0")
    assert_same(RatioProblem(is_target, np.ones(N), curves, columns, is_binary=True), fit)


def test_strata_make_the_fit_conditional():
    is_target, _, curves, columns, design = simulated(frailty=0.8)
    with pytest.warns(UserWarning, match="Dropped"):
        fit = ConditionalPoisson(is_target * 1.0, design[:, [0, 3, 4, 5]], groups=INSTANCE).fit()
    [ratio] = RatioProblem(is_target, np.ones(N), curves, columns[:1], stratum=INSTANCE).ratios([0])
    assert (ratio.estimate, ratio.error) == pytest.approx((fit.params[0], fit.bse[0]), rel=0.01)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_without_an_unexposed_target_the_lower_end_is_still_of_use(n_columns):
    """All 20 targets lie in 1% of the time. Clopper and Pearson's bound gives a ratio of 489."""
    no_curves = Curves(np.empty((2000, 0), np.float32), np.array([0]), np.empty(0), np.empty(0))
    problem = RatioProblem(np.arange(2000) < 20, np.ones(2000), no_curves, np.split(np.arange(20), n_columns))
    [ratio] = problem.ratios([0])
    assert 489 / 2.5 < np.exp(ratio.low) < 489 * 2
    assert ratio.low < ratio.estimate < ratio.high < np.log(1e7)
