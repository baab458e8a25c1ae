import numpy as np
import pytest
import statsmodels.api as sm

from causaldisc.stats.baseline import ScaleProblem


@pytest.mark.parametrize("is_rate", [False, True])
def test_a_straight_curve_is_a_generalised_linear_model(is_rate):
    rng = np.random.default_rng(0)
    z, time = rng.random(4000).astype(np.float32), rng.uniform(0.2, 1, 4000) if is_rate else np.ones(4000)
    y = rng.random(4000) < 1 - np.exp(-0.1 * time * np.exp(1.2 * z))
    family = sm.families.Poisson() if is_rate else sm.families.Binomial(sm.families.links.CLogLog())
    theirs = sm.GLM(y.astype(float), sm.add_constant(z.astype(float)), family, offset=np.log(time)).fit()
    rows = np.arange(4001, dtype=np.int32), np.zeros(4000, np.int32), y, time if is_rate else 1.0 * ~y
    ours = ScaleProblem(z[:, None], *rows, np.array([1e9, 0, 1]), is_rate).solve(np.zeros(4), map, 1e-9, precise=True)
    assert ours.parameters[[3, 1]] == pytest.approx(theirs.params, abs=1e-4)
    assert np.sqrt(np.diag(np.linalg.inv(ours.information)))[[3, 1]] == pytest.approx(theirs.bse, rel=0.05)
