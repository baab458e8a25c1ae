"""Measures of accuracy, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve

from causaldisc.stats import metrics


@pytest.fixture(params=[1, 3, 8], ids="{} decimals".format)
def outcomes(request):
    rng = np.random.default_rng(request.param)
    probability = rng.beta(2, 5, 4000).round(request.param).clip(0.01, 0.99)
    target = rng.random(4000) < probability**1.3
    return probability, target, np.where(target, 1, 2.5)


def test_auc_and_roc(outcomes):
    probability, target, _ = outcomes
    assert metrics.auc(probability, target) == pytest.approx(roc_auc_score(target, probability))
    x, y, _ = roc_curve(target, probability, drop_intermediate=False)
    points = metrics.roc(probability, target).drop("threshold").rows()
    assert set(points) <= set(zip(x.round(6), y.round(6), strict=True))
    assert (points[0], points[-1]) == ((0, 0), (1, 1))


def test_calibration(outcomes):
    probability, target, weight = outcomes
    fitted = LogisticRegression(C=1e9, tol=1e-9).fit(np.log(probability / (1 - probability))[:, None], target, weight)
    assert metrics.calibration_slope(*outcomes) == pytest.approx(fitted.coef_.item(), rel=1e-4)
    groups = metrics.calibration(probability, target, np.ones(len(target)))
    assert groups["predicted"].is_sorted()
    assert groups["rows"].dot(groups["predicted"]) == pytest.approx(probability.sum())
    assert groups["rows"].dot(groups["observed"]) == pytest.approx(target.sum())


def test_one_probability_for_all():
    probability, target = np.full(10, 0.3), np.arange(10) < 3
    assert metrics.auc(probability, target) == 0.5
    assert metrics.calibration_slope(probability, target, np.ones(10)) is None


def test_no_small_count_can_be_read_off_a_roc_curve(outcomes):
    probability, target, _ = outcomes
    sizes = (~target).sum(), target.sum()
    curve = metrics.without_small_steps(metrics.roc(probability, target), *sizes[::-1], 20)
    steps = np.diff((curve.drop("threshold").to_numpy() * sizes).round(), axis=0)
    assert len(steps) > 3
    assert ((steps == 0) | (steps >= 20)).all()
    assert tuple(steps.sum(axis=0)) == sizes
