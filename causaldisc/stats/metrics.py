"""How well probabilities match outcomes. Each argument is (n_rows,).

scikit-learn takes longer to import than most commands take to work, so it serves only to test these.
"""

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Floats, Mask, Numbers

_ROC_POINTS = 200
_LEAST_PROBABILITY = 1e-6  # keeps the log odds finite
_LEAST_SPREAD = 1e-6  # of the log odds; less is rounding error, and has no slope
_CONVERGED, _MOST_STEPS = 1e-7, 200  # the squared Newton decrement, after which one more step gives all digits


def auc(score: Floats, target: Mask) -> float:
    """The chance that a target scores above a non-target, with ties counted half (Mann and Whitney)."""
    of_targets, of_others = np.sort(score[target]), np.sort(score[~target])
    below, not_above = (np.searchsorted(of_others, of_targets, side).sum() for side in ("left", "right"))
    return float((below + not_above) / (2 * len(of_targets) * len(of_others)))


def roc(probability: Floats, target: Mask) -> pl.DataFrame:
    """The ROC curve from (0, 0) to (1, 1), thinned to points that lie evenly along it."""
    probability = probability.round(8)  # as in predictions.csv; the last bits vary with the CPU, and would part ties
    classes = np.sort(probability[~target]), np.sort(probability[target])
    levels = np.union1d(*(rising[np.diff(rising, prepend=-1) > 0] for rising in classes))
    x, y = ((len(rising) - np.searchsorted(rising, levels))[::-1] / len(rising) for rising in classes)
    kept = np.unique(np.searchsorted(x + y, np.linspace(0, 2, _ROC_POINTS)).clip(max=len(x) - 1))
    columns = {"threshold": (1, levels[::-1]), "falsePositiveRate": (0, x), "truePositiveRate": (0, y)}
    return pl.DataFrame({name: np.append(first, values[kept]).round(6) for name, (first, values) in columns.items()})


def calibration(probability: Floats, target: Mask, weight: Numbers, bins: int = 10) -> pl.DataFrame:
    """Predicted against observed shares, in groups that each expect about as many targets."""
    frame = pl.DataFrame({"p": probability, "y": target, "w": weight}).sort("p")
    p, y, w = pl.col("p"), pl.col("y"), pl.col("w")
    grouped = frame.with_columns(share=(p * w).cum_sum() / (p * w).sum()).with_columns(
        group=(pl.col("share").min().over("p") * bins).floor().clip(0, bins - 1)
    )
    figures = {"predicted": (p * w).sum() / w.sum(), "observed": (y * w).sum() / w.sum()}
    return grouped.group_by("group").agg(rows=pl.len(), targets=y.sum(), **figures).sort("group").drop("group")


def _logistic_slope(x: Floats, target: Mask, weight: Numbers) -> float:
    """By weighted maximum likelihood, with an intercept and no prior. Newton's method, halving a step that loses."""
    design, share = np.array([np.ones(len(x)), x]), np.average(target, weights=weight)
    coefficients, step, best = np.array([np.log(share / (1 - share)), 0]), np.zeros(2), -np.inf
    for _ in range(_MOST_STEPS):
        linear = (coefficients + step) @ design
        log_sum = np.logaddexp(0, linear)
        if (likelihood := weight @ (target * linear - log_sum)) < best:
            step /= 2
            continue
        coefficients, best, mean = coefficients + step, likelihood, np.exp(linear - log_sum)
        gradient = design @ (weight * (target - mean))
        step = np.linalg.lstsq((design * (weight * mean * (1 - mean))) @ design.T, gradient)[0]
        if gradient @ step < _CONVERGED:
            break
    return float(coefficients[1] + step[1])


def calibration_slope(probability: Floats, target: Mask, weight: Numbers) -> float | None:
    """The slope of a logistic regression on the predicted log odds: 1 is ideal, and less is overconfident.

    None where it has no finite value: the predictions are all alike, or they separate the outcomes.
    """
    clipped = probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    log_odds = np.log(clipped / (1 - clipped))
    of_targets, of_others = log_odds[target], log_odds[~target]
    if np.ptp(log_odds) < _LEAST_SPREAD or not len(of_targets) or not len(of_others):
        return None
    if of_targets.min() >= of_others.max() or of_others.min() >= of_targets.max():
        return None
    spread = log_odds.std()
    return _logistic_slope((log_odds - log_odds.mean()) / spread, target, weight) / float(spread)
