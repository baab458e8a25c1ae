"""How well probabilities match outcomes."""

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Array

_ROC_POINTS = 200


def _counts(probability: Array, target: Array) -> tuple[Array, Array, Array]:
    """The distinct probabilities, falling, and how many non-targets and targets reach each."""
    others, targets = np.sort(probability[~target]), np.sort(probability[target])
    levels = np.union1d(*(own[np.diff(own, prepend=-1) > 0] for own in (others, targets)))
    above = (len(own) - np.searchsorted(own, levels) for own in (others, targets))
    return levels[::-1], next(above)[::-1], next(above)[::-1]


def auc(probability: Array, target: Array) -> float:
    _, others, targets = _counts(probability, target)
    return float(np.trapezoid(np.append(0, targets / targets[-1]), np.append(0, others / others[-1])))


def roc(probability: Array, target: Array) -> pl.DataFrame:
    """Thinned to points that lie evenly along the curve."""
    levels, others, targets = _counts(probability, target)
    x, y = others / others[-1], targets / targets[-1]
    kept = np.unique(np.searchsorted(x + y, np.linspace(0, 2, _ROC_POINTS)).clip(max=len(x) - 1))
    columns = {"threshold": (1, levels), "falsePositiveRate": (0, x), "truePositiveRate": (0, y)}
    return pl.DataFrame({name: np.append(first, values[kept]).round(6) for name, (first, values) in columns.items()})


def calibration(probability: Array, target: Array, weight: Array, bins: int = 10) -> pl.DataFrame:
    """Predicted against observed shares, in groups that each expect about as many targets."""
    frame = pl.DataFrame({"p": probability, "y": target, "w": weight}).sort("p")
    p, y, w = pl.col("p"), pl.col("y"), pl.col("w")
    grouped = frame.with_columns(share=(p * w).cum_sum() / (p * w).sum()).with_columns(
        group=(pl.col("share").min().over("p") * bins).floor().clip(0, bins - 1)
    )
    figures = {"predicted": (p * w).sum() / w.sum(), "observed": (y * w).sum() / w.sum()}
    return grouped.group_by("group").agg(rows=pl.len(), targets=y.sum(), **figures).sort("group").drop("group")


def calibration_slope(probability: Array, target: Array, weight: Array) -> float | None:
    """The slope of a logistic regression on the predicted log odds: 1 is ideal, and less is overconfident."""
    clipped = probability.clip(1e-6, 1 - 1e-6)
    design = np.column_stack([np.ones(len(target)), np.log(clipped / (1 - clipped))])
    if np.ptp(design[:, 1]) < 1e-6:
        return None
    line = np.zeros(2)
    for _ in range(100):
        fitted = (1 + np.tanh(design @ line / 2)) / 2
        information = design.T @ (design * (weight * fitted * (1 - fitted))[:, None]) + 1e-6 * np.eye(2)
        step = np.linalg.solve(information, design.T @ (weight * (target - fitted)))
        line += step
        if np.abs(step).max() < 1e-7:
            return float(line[1])
    return None  # the outcomes are separated, and the slope has no finite value


def is_small(least: int, *counts: float) -> bool:
    """Whether minCellCount hides any of these counts."""
    return any(0 < count < least for count in counts)


def without_small_groups(groups: pl.DataFrame, least: int) -> pl.DataFrame:
    """The groups of a calibration whose counts may be shown."""
    counts = groups.select("targets", pl.col("rows") - pl.col("targets")).rows()
    return groups.filter(pl.Series([not is_small(least, *pair) for pair in counts], dtype=pl.Boolean))


def without_small_steps(curve: pl.DataFrame, targets: int, others: int, least: int) -> pl.DataFrame:
    """The points of a ROC curve between which no small count can be read off."""
    counts = (curve.select("truePositiveRate", "falsePositiveRate").to_numpy() * (targets, others)).round()
    kept = [0]
    for k in range(1, len(counts) - 1):
        if not is_small(least, *(counts[k] - counts[kept[-1]]), *(counts[-1] - counts[k])):
            kept.append(k)
    return curve[[*kept, len(counts) - 1]]
