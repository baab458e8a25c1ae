"""Thresholds for numbers: round ones near quantiles to begin with, and then finer ones around one that was chosen.

In every quantile the targets weigh as much as the other rows. A narrow tail that holds many of them is so divided too.
"""

from collections.abc import Sequence

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.stats.rounding import multiples, roundest
from causaldisc.variables.aggregations import Aggregates
from causaldisc.variables.bitmaps import Shape

_OF_COLUMNS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_OF_AGGREGATES = np.array([0.25, 0.5, 0.75, 0.88, 0.95, 0.98, 0.994])  # for "at least"; "below" takes their mirror
# For the sake of a round number, a quantile's level may move by so much, or by this share of the tail beyond it.
_LEEWAY, _LEEWAY_IN_TAIL = 0.05, 0.3
_LEAST_OF_CELL = 5  # values; a cell with fewer takes the thresholds of all cells
_LEAST_OF_WINDOW = 100  # values; a window with fewer takes those of the next longer one
_ROUND_SHARE = 2 / 3  # of the finer thresholds are evenly spaced. The others lie just beside targets


def splits(thresholds: Sequence[float], values: Floats) -> bool:
    """Whether any threshold has values on both sides."""
    return bool(len(values)) and any(values.min() < threshold <= values.max() for threshold in thresholds)


def balanced(is_target: Mask) -> Floats:
    """(n_rows,) whole-numbered weights, whose sum is the same for the targets and the other rows."""
    n_targets = int(is_target.sum())
    return np.where(is_target, max(len(is_target) - n_targets, 1), max(n_targets, 1)).astype(np.float64)


def _near_quantiles(groups: Indices, values: Floats, weights: Floats, levels: Floats) -> tuple[Indices, Floats]:
    """The groups that occur, and (n_those, n_levels) a round threshold near each quantile.

    groups, values, weights: (n_values,), with at least one value.
    A quantile among equal values moves to the nearer end of their run, so a threshold divides whatever can be divided.
    """
    order = np.argsort(values)
    order = order[np.argsort(groups[order], kind="stable")]
    groups, values, passed = groups[order], values[order], np.append(0, np.cumsum(weights[order]))
    is_first = np.diff(groups, prepend=-1) != 0
    runs = np.append(np.flatnonzero(is_first | (np.diff(values, prepend=0) != 0)), len(values))
    values, passed, firsts = values[runs[:-1]], passed[runs], np.flatnonzero(is_first[runs[:-1]])[:, None]
    ends = np.append(firsts[1:], [[len(values)]], axis=0)

    def weight_up_to(level: Floats) -> Floats:
        return np.asarray(passed[firsts] + level * (passed[ends] - passed[firsts]))

    def run_at(level: Floats) -> Indices:
        return np.asarray(np.searchsorted(passed, weight_up_to(level), "right")) - 1

    leeway = np.minimum(_LEEWAY, _LEEWAY_IN_TAIL * np.minimum(levels, 1 - levels))
    low, high = run_at(levels - leeway), run_at(levels + leeway)
    goes_up = ((2 * weight_up_to(levels) > passed[low] + passed[low + 1]) | (low == firsts)) & (high + 1 < ends)
    low, high = low - ((low == high) & ~goes_up & (low > firsts)), high + ((low == high) & goes_up)
    return groups[is_first], roundest(values[low], values[high])


def of_column(values: Floats, is_target: Mask, defaults: Sequence[float]) -> Floats:
    """Rising thresholds for a column: near its quantiles or, if it has few distinct values, all but the lowest.

    The config's `defaults` are meant for counts as well, so they are used only if they tell some values apart.
    """
    values, is_target = values[np.isfinite(values)], is_target[np.isfinite(values)]
    if splits(defaults, values):
        return np.array(defaults, np.float64)
    if len(distinct := np.unique(values)) <= len(_OF_COLUMNS):
        return distinct[1:]
    return np.unique(_near_quantiles(np.zeros(len(values), np.int8), values, balanced(is_target), _OF_COLUMNS)[1])


def of_cells(sampled: Aggregates, weights: Floats, shape: Shape) -> tuple[Floats, Floats]:
    """The thresholds for "at least" and for "below". Each is (n_cells, n_thresholds, n_windows), with NaN for repeats.

    sampled: the aggregates of some rows. weights: (n_rows,)
    """
    levels = np.append(_OF_AGGREGATES, 1 - _OF_AGGREGATES[::-1])
    table, is_finite = np.full((shape.cells, len(levels), shape.windows), np.nan), np.isfinite(sampled.values)

    def near_quantiles(groups: Indices, among: Indices) -> tuple[Indices, Floats]:
        return _near_quantiles(groups, sampled.values.take(among), weights.take(sampled.rows.take(among)), levels)

    for window in reversed(range(shape.windows)):
        known = np.flatnonzero((sampled.windows == window) & is_finite)
        cells = sampled.cells.take(known).astype(np.min_scalar_type(-shape.cells))  # which NumPy sorts fastest
        is_longest, sizes = window == shape.windows - 1, np.bincount(cells, minlength=shape.cells)
        if not is_longest:
            table[:, :, window] = table[:, :, window + 1]
        elif len(known) and sizes.min() < _LEAST_OF_CELL:
            table[:, :, -1] = near_quantiles(np.zeros(len(known), np.int8), known)[1]
        if (is_rich := (sizes >= (_LEAST_OF_CELL if is_longest else _LEAST_OF_WINDOW)).take(cells)).any():
            rich, cuts = near_quantiles(cells[is_rich], known[is_rich])
            table[rich, :, window] = cuts
    at_least, below = np.split(table, 2, axis=1)
    for half in (at_least, below):
        half[:, 1:][half[:, 1:] == half[:, :-1]] = np.nan
    return at_least, below


def finer(values: Floats, is_target: Mask, reach: tuple[float, float], below: bool, most: int) -> Floats:
    """Up to `most` rising thresholds within a reach, whose ends may be infinite.

    values, is_target: (n_rows,). The best threshold lies just beside a target, anywhere in the gap to the next value.
    """
    distinct, of_targets = np.unique(values[np.isfinite(values)]), np.unique(values[is_target])
    gaps = np.searchsorted(distinct, of_targets[(of_targets >= reach[0]) & (of_targets <= reach[1])]) + below
    if not len(gaps := gaps[(gaps > 0) & (gaps < len(distinct))]):
        return np.empty(0)
    beside = roundest(distinct[gaps - 1], distinct[gaps])
    even = multiples(beside[0], beside[-1], int(_ROUND_SHARE * most))
    picked = beside[np.linspace(0, len(beside) - 1, min(most - len(even), len(beside))).round().astype(int)]
    return np.union1d(even, picked)
