"""Default thresholds for numbers: quantiles, rounded so that they hold still from night to night."""

from collections.abc import Sequence

import numpy as np

from causaldisc.runtime.arrays import Array

OF_COLUMNS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
OF_AGGREGATES = (0.1, 0.25, 0.5, 0.7, 0.8, 0.9, 0.97)


def rounded(quantiles: Array, width: float | None = None) -> Array:
    """(cells, quantiles) to two digits, or more where the values lie close together. Repeats become NaN."""
    with np.errstate(all="ignore"):
        spread = np.floor(np.log10((width or np.ptp(quantiles, axis=1, keepdims=True)) / 4))
        own = np.floor(np.log10(np.abs(quantiles))) - 1
        digit = np.nan_to_num(np.minimum(own, np.where(np.isfinite(spread), spread, own)), neginf=0)
        step = 10.0 ** np.abs(digit)
        values: Array = np.where(digit < 0, np.round(quantiles * step) / step, np.round(quantiles / step) * step)
    values[:, 1:][values[:, 1:] == values[:, :-1]] = np.nan
    return values


def splits(thresholds: Sequence[float], values: Array) -> bool:
    return bool(len(values)) and any(values.min() < threshold <= values.max() for threshold in thresholds)


def of_column(values: Array, defaults: Sequence[float]) -> Array:
    """`defaults` are meant for counts as well, so they are used only if they tell some values apart."""
    values = values[~np.isnan(values)]
    if splits(defaults, values):
        return np.array(defaults, np.float64)
    values = np.sort(values)
    distinct: Array = values[1:][values[1:] != values[:-1]]
    if len(distinct) < len(OF_COLUMNS):
        return distinct
    found = rounded(values[None, (np.array(OF_COLUMNS) * len(values)).astype(int)])[0]
    # Where most values are the lowest, no quantile tells the others from it.
    found = np.append(found, distinct[0]) if np.nanmin(found) <= values[0] else found
    return np.unique(found[found > values[0]])


def of_cells(cells: Array, values: Array, count: int, least: int = 20) -> Array:
    """(count, quantiles). A cell with few values takes the quantiles of all."""
    levels = np.array(OF_AGGREGATES)
    if not len(values):
        return np.full((1, 1), np.nan)
    order = np.argsort(values)
    overall = values[order[(levels * len(values)).astype(int)]]
    values = values[order[np.argsort(cells[order], kind="stable")]]
    sizes = np.bincount(cells, minlength=count)
    found, rich = np.tile(rounded(overall[None]), (count, 1)), np.flatnonzero(sizes >= least)
    found[rich] = rounded(values[(np.cumsum(sizes) - sizes)[rich, None] + (levels * sizes[rich, None]).astype(int)])
    return found
