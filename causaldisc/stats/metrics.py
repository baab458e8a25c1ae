"""How well probabilities match outcomes. Each argument is (n_rows,)."""

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Floats, Mask, Numbers

_ROC_POINTS = 200
_LEAST_PROBABILITY = 1e-6  # keeps the log odds finite
_MOST_STEPS, _CONVERGED = 100, 1e-8
_LEAST_SPREAD = 1e-6  # of the log odds; less is rounding error, and has no slope


def auc(score: Floats, target: Mask) -> float:
    """The chance that a target scores above a non-target. A tie counts half."""
    others, of_targets = np.sort(score[~target]), np.sort(score[target])
    twice_below = sum(int(np.searchsorted(others, of_targets, side).sum()) for side in ("left", "right"))
    return twice_below / (2 * len(others) * len(of_targets))


def roc(probability: Floats, target: Mask) -> pl.DataFrame:
    """The ROC curve from (0, 0) to (1, 1), thinned to points that lie evenly along it."""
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
    design = np.column_stack([np.ones(len(log_odds)), (log_odds - log_odds.mean()) / spread])

    def deviance(coefficients: Floats) -> float:
        return float(weight @ np.logaddexp(0, np.where(target, -1, 1) * (design @ coefficients)))

    coefficients = np.array([np.log(weight[target].sum() / weight[~target].sum()), 0])
    reached = deviance(coefficients)
    for _ in range(_MOST_STEPS):  # of Newton's method, each halved until it gains
        fitted = (1 + np.tanh(design @ coefficients / 2)) / 2
        information = design.T * (weight * fitted * (1 - fitted)) @ design
        step = np.linalg.lstsq(information, weight * (target - fitted) @ design)[0]
        while np.abs(step).max() > _CONVERGED and (tried := deviance(coefficients + step)) > reached:
            step /= 2
        if np.abs(step).max() <= _CONVERGED:
            break
        coefficients, reached = coefficients + step, tried
    return float(coefficients[1] / spread)
