"""The small regressions against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from causaldisc.stats.regression import Effect, Regression


def glm(y, columns, offset, time):
    family = sm.families.Binomial() if time is None else sm.families.Poisson()
    design = np.column_stack([np.ones(len(y)), *columns])
    return sm.GLM(y.astype(float), design, family, offset=offset if time is None else offset + np.log(time))


@pytest.mark.parametrize("has_time", [False, True])
@pytest.mark.parametrize("log_ratio", [0.7, -0.7])
def test_an_effect_is_the_likelihood_ratio_test(has_time, log_ratio):
    rng = np.random.default_rng(0)
    z, offset, time = rng.normal(size=3000), rng.normal(0, 0.3, 3000), rng.uniform(0.2, 1, 3000) if has_time else None
    x = 1.0 * (rng.normal(size=3000) < z)
    y = rng.random(3000) < 0.1 * np.exp(offset + 0.4 * z + log_ratio * x)
    whole, without = glm(y, [z, x], offset, time).fit(), glm(y, [z], offset, time).fit()
    ours = Regression(y, offset, time).effect(x, [z])
    assert ours == pytest.approx((whole.params[-1], np.sign(log_ratio) * (whole.llf - without.llf)), rel=0.01)


def test_clusters_shrink_the_gain_as_they_widen_the_robust_error():
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(300), 30)
    x, offset = 1.0 * (rng.random(300) < 0.5)[cluster], np.zeros(9000)
    y = rng.random(9000) < 0.1 * np.exp(0.4 * x) * rng.gamma(2, 0.5, 300)[cluster]
    plain, robust = (
        glm(y, [x], offset, None).fit(**how) for how in ({}, {"cov_type": "cluster", "cov_kwds": {"groups": cluster}})
    )
    independent, clustered = (Regression(y, offset, None, each).effect(x, []).gain for each in (None, cluster))
    assert independent / clustered == pytest.approx((robust.bse[1] / plain.bse[1]) ** 2, rel=0.02)


def test_separated_outcomes_stay_finite_and_a_constant_adds_nothing():
    y = np.arange(100) < 10
    assert 3 < Regression(y, np.zeros(100)).effect(y, []).log_ratio < 15
    assert Regression(y, np.zeros(100)).effect(np.ones(100), []) == Effect(0, 0)
