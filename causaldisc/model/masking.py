"""minCellCount: what to leave out, so that no count from 1 to `least` - 1 is shown or can be worked out."""

import polars as pl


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
