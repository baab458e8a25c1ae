"""Measures of accuracy, against scikit-learn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_curve

from causaldisc.stats import metrics


@pytest.fixture(params=[1, 3, 8], ids="{} decimals".format)
def outcomes(request):
    rng = np.random.default_rng(request.param)
    probability = rng.beta(2, 5, 4000).round(request.param).clip(0.01, 0.99)
    target = rng.random(4000) < probability**1.3
    return probability, target, np.where(target, 1, 2.5)


def test_auc_and_roc(outcomes):
    probability, target, _ = outcomes
    x, y, _ = roc_curve(target, probability, drop_intermediate=False)
    assert metrics.auc(probability, target) == pytest.approx(np.trapezoid(y, x))
    points = metrics.roc(probability, target).drop("threshold").rows()
    assert set(points) <= set(zip(x.round(6), y.round(6), strict=True))
    assert (points[0], points[-1]) == ((0, 0), (1, 1))


def test_calibration(outcomes):
    probability, target, weight = outcomes
    design = sm.add_constant(np.log(probability / (1 - probability)))
    fitted = sm.GLM(target.astype(float), design, sm.families.Binomial(), freq_weights=weight).fit()
    assert metrics.calibration_slope(*outcomes) == pytest.approx(fitted.params[1], rel=1e-6)
    groups = metrics.calibration(probability, target, np.ones(len(target)))
    assert groups["predicted"].is_sorted()
    assert groups["rows"].dot(groups["predicted"]) == pytest.approx(probability.sum())
    assert groups["rows"].dot(groups["observed"]) == pytest.approx(target.sum())


def test_the_slope_of_rare_targets_with_a_few_high_risks():
    """A full Newton step from a flat start overshoots here."""
    rng = np.random.default_rng(0)
    probability = np.append(np.full(20_000, 1e-4), rng.uniform(0.3, 0.9, 30))
    target = rng.random(len(probability)) < probability
    fitted = sm.Logit(target, sm.add_constant(np.log(probability / (1 - probability)))).fit([0, 1], disp=False)
    assert metrics.calibration_slope(probability, target, np.ones(len(target))) == pytest.approx(fitted.params[1])


def test_one_probability_for_all():
    probability, target = np.full(10, 0.3), np.arange(10) < 3
    assert metrics.auc(probability, target) == 0.5
    assert metrics.calibration_slope(probability, target, np.ones(10)) is None


@pytest.mark.parametrize("probability", [[0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 0.2, 0.4], [0.4, 0.3, 0.2, 0.1]], ids=str)
def test_separated_outcomes_have_no_slope(probability):
    assert metrics.calibration_slope(np.array(probability), np.arange(4) > 1, np.ones(4)) is None
