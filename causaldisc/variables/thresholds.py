"""Default thresholds for numbers: quantiles, rounded so that they hold still from night to night."""

from collections.abc import Sequence

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices

OF_COLUMNS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
OF_AGGREGATES = (0.1, 0.25, 0.5, 0.7, 0.8, 0.9, 0.97)
_LEAST_VALUES = 20  # of a cell, for quantiles of its own to be steadier than those of all cells
_STEPS_IN_RANGE = 4  # rounding leaves at least this many steps between the lowest quantile and the highest


def rounded(quantiles: Floats, width: float | None = None) -> Floats:
    """(n_cells, n_quantiles) rounded to two significant digits, or more where they lie close. Repeats become NaN.

    width: the range that closeness is judged by; by default, that of each row.
    """
    with np.errstate(all="ignore"):
        range_digit = np.floor(np.log10((width or np.ptp(quantiles, axis=1, keepdims=True)) / _STEPS_IN_RANGE))
        second_digit = np.floor(np.log10(np.abs(quantiles))) - 1
        digit = np.nan_to_num(
            np.minimum(second_digit, np.where(np.isfinite(range_digit), range_digit, second_digit)), neginf=0
        )
        step = 10.0 ** np.abs(digit)
        values: Floats = np.where(digit < 0, np.round(quantiles * step) / step, np.round(quantiles / step) * step)
    values[:, 1:][values[:, 1:] == values[:, :-1]] = np.nan
    return values


def splits(thresholds: Sequence[float], values: Floats) -> bool:
    """Whether any threshold has values on both sides."""
    return bool(len(values)) and any(values.min() < threshold <= values.max() for threshold in thresholds)


def of_column(values: Floats, defaults: Sequence[float]) -> Floats:
    """Rising thresholds for a column: its quantiles or, if it has few distinct values, all but the lowest.

    The config's `defaults` are meant for counts as well, so they are used only if they tell some values apart.
    """
    values = values[~np.isnan(values)]
    if splits(defaults, values):
        return np.array(defaults, np.float64)
    values = np.sort(values)
    distinct: Floats = values[1:][values[1:] != values[:-1]]
    if len(distinct) < len(OF_COLUMNS):
        return distinct
    cuts = rounded(values[None, (np.array(OF_COLUMNS) * len(values)).astype(int)])[0]
    # Where most values are the lowest, no quantile tells the others from it.
    cuts = np.append(cuts, distinct[0]) if np.nanmin(cuts) <= values[0] else cuts
    return np.unique(cuts[cuts > values[0]])


def of_cells(cells: Indices, values: Floats, n_cells: int, least: int = _LEAST_VALUES) -> Floats:
    """(n_cells, n_quantiles) each cell's thresholds. One with fewer than `least` values takes those of all.

    cells, values: (n_values,) aggregates, and the cell of each.
    """
    levels = np.array(OF_AGGREGATES)
    if not len(values):
        return np.full((1, 1), np.nan)
    order = np.argsort(values)
    overall = values[order[(levels * len(values)).astype(int)]]
    values = values[order[np.argsort(cells[order], kind="stable")]]
    sizes = np.bincount(cells, minlength=n_cells)
    cuts, rich = np.tile(rounded(overall[None]), (n_cells, 1)), np.flatnonzero(sizes >= least)
    cuts[rich] = rounded(values[(np.cumsum(sizes) - sizes)[rich, None] + (levels * sizes[rich, None]).astype(int)])
    return cuts
