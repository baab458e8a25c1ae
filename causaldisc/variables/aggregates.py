"""The aggregate of each window of a series, in a time that hardly grows with the window's length.

The loops share these arguments, and give `results`: (n_entries, n_windows), NaN where a window has too few values.

bounds: (n_entries, n_windows + 1) as in `Ranges`.
values: (n_values,) as in `Series`.
times:  (n_values,) from each series' first value on.
"""

from functools import cached_property

import numpy as np

from causaldisc.data.events import Events
from causaldisc.runtime.arrays import Floats, Indices, Microseconds
from causaldisc.runtime.compiled import inlined, kernel, typed
from causaldisc.variables.series import Ranges, Series

# These are made from the summaries of a window's parts. The order matters: from VAR on, a summary holds moments.
_MERGED = ("MIN", "MAX", "VAR", "STDEV", "SLOPE")
MIN, MAX, VAR, STDEV, SLOPE = range(len(_MERGED))
_BLOCK = 16  # values, whose summary is a leaf of the tree
_ROUNDING = 1e-12  # of a mean. A trend that moves the values by less than this is rounding error

# The number of values; their extreme or mean; the sum of their squares about the mean. For SLOPE also the mean
# time, the squares of the times about it, and the products of both deviations.
Summary = tuple[float, float, float, float, float, float]


@inlined
def _summary(operation: int, values: Floats, times: Floats, first: int, end: int) -> Summary:
    """Of a few values, one by one."""
    n, centre, squares, when, time_squares, products = float(end - first), 0.0, 0.0, 0.0, 0.0, 0.0
    if first == end:
        return n, centre, squares, when, time_squares, products
    places, centre = range(np.uint32(first + 1), np.uint32(end)), values[first]
    if operation == MIN:
        for k in places:
            centre = min(centre, values[k])
    elif operation == MAX:
        for k in places:
            centre = max(centre, values[k])
    else:
        # Sums about the first value are exactly 0 where all are alike.
        when, value_sum, time_sum = times[first] if operation == SLOPE else 0.0, 0.0, 0.0
        for k in places:
            value, time = values[k] - centre, times[k] - when if operation == SLOPE else 0.0
            value_sum, squares = value_sum + value, squares + value * value
            time_sum, time_squares, products = time_sum + time, time_squares + time * time, products + time * value
        squares, centre = squares - value_sum * value_sum / n, centre + value_sum / n
        time_squares, when = time_squares - time_sum * time_sum / n, when + time_sum / n
        products -= time_sum * value_sum / n
    return n, centre, squares, when, time_squares, products


@inlined
def _merged(operation: int, a: Summary, b: Summary) -> Summary:
    """The summary of two sets of values together. Moments follow Chan, Golub and LeVeque."""
    if not (a[0] and b[0]):
        return a if a[0] else b
    n = a[0] + b[0]
    if operation < VAR:
        return n, min(a[1], b[1]) if operation == MIN else max(a[1], b[1]), 0.0, 0.0, 0.0, 0.0
    share, gap, lapse = b[0] / n, b[1] - a[1], b[3] - a[3]
    weight = a[0] * share
    return (
        n,
        a[1] + gap * share,
        a[2] + b[2] + gap * gap * weight,
        a[3] + lapse * share,
        a[4] + b[4] + lapse * lapse * weight,
        a[5] + b[5] + gap * lapse * weight,
    )


@inlined
def _node(tree: Floats, k: int) -> Summary:
    return tree[k, 0], tree[k, 1], tree[k, 2], tree[k, 3], tree[k, 4], tree[k, 5]


@kernel
def _fill_tree(operation: int, values: Floats, times: Floats, tree: Floats) -> None:
    """A segment tree, (2 * n_blocks, 6): the second half summarises the blocks, and node k the nodes 2k and 2k + 1."""
    n_blocks = len(tree) // 2
    for k in range(len(tree) - 1, 0, -1):
        if k >= n_blocks:
            summary = _summary(operation, values, times, (k - n_blocks) * _BLOCK, (k - n_blocks + 1) * _BLOCK)
        else:
            summary = _merged(operation, _node(tree, 2 * k), _node(tree, 2 * k + 1))
        for field in range(len(summary)):
            tree[k, field] = summary[field]


@inlined
def _of_range(operation: int, values: Floats, times: Floats, tree: Floats, first: int, end: int) -> Summary:
    """Whole blocks come from the tree, and the values at both ends one by one."""
    if end - first <= 2 * _BLOCK:
        return _summary(operation, values, times, first, end)
    low, high = (first + _BLOCK - 1) // _BLOCK, end // _BLOCK
    summary = _summary(operation, values, times, first, low * _BLOCK)
    summary = _merged(operation, summary, _summary(operation, values, times, high * _BLOCK, end))
    low, high = low + len(tree) // 2, high + len(tree) // 2
    while low < high:
        if low % 2:
            summary = _merged(operation, summary, _node(tree, low))
        if high % 2:
            summary = _merged(operation, summary, _node(tree, high - 1))
        low, high = (low + 1) // 2, high // 2
    return summary


@kernel
def _from_summaries(operation: int, bounds: Indices, values: Floats, times: Floats, tree: Floats) -> Floats:
    """Each window's summary is that of the shorter one, merged with what it adds."""
    results = np.empty((len(bounds), bounds.shape[1] - 1))
    for entry in range(len(bounds)):
        summary, result = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0), np.nan
        for window in range(results.shape[1]):
            first, end = int(bounds[entry, window + 1]), int(bounds[entry, window])
            if first < end:
                summary = _merged(operation, summary, _of_range(operation, values, times, tree, first, end))
                n, result, squares, _, time_squares, products = summary
                if operation == SLOPE:
                    is_flat = abs(products) <= _ROUNDING * abs(result) * np.sqrt(n * time_squares)
                    result = (0.0 if is_flat else products) / time_squares
                elif operation >= VAR:
                    result = squares / (n - 1) if operation == VAR else np.sqrt(squares / (n - 1))
            results[entry, window] = result
    return results


@kernel
def _running_sums(starts: Indices, values: Floats) -> Floats:
    """(n_values, 2) each series' sum up to each value, and what rounding has taken from it (Knuth's two-sum)."""
    sums = np.empty((len(values), 2))
    for series in range(len(starts) - 1):
        total, lost = 0.0, 0.0
        for k in range(np.uint32(starts[series]), np.uint32(starts[series + 1])):
            before, total = total, total + values[k]
            added = total - before
            lost += (before - (total - added)) + (values[k] - added)
            sums[k, 0], sums[k, 1] = total, lost
    return sums


@kernel
def _from_sums(is_mean: bool, bounds: Indices, values: Floats, sums: Floats) -> Floats:
    """The sum or the mean. With the rounding made up for, a long history before a window does not blur it."""
    results = np.empty((len(bounds), bounds.shape[1] - 1))
    for entry in range(len(bounds)):
        last = np.uint32(bounds[entry, 0] - 1)
        for window in range(results.shape[1]):
            n = bounds[entry, 0] - bounds[entry, window + 1]
            first = min(np.uint32(bounds[entry, window + 1]), last)
            total = (sums[last, 0] - sums[first, 0]) + (sums[last, 1] - sums[first, 1]) + values[first]
            results[entry, window] = (total / n if is_mean else total) if n else np.nan
    return results


@inlined
def _at_time_of(values: Floats, times: Floats, place: int, step: int, beyond: int) -> float:
    """The value at one end of a window. Of several at that time the largest, so that their order cannot matter."""
    value, other = values[place], place + step
    while other != beyond and times[other] == times[place]:
        value, other = max(value, values[other]), other + step
    return float(value)


@kernel
def _from_ends(is_change: bool, bounds: Indices, values: Floats, times: Floats) -> Floats:
    """The last value or, with `is_change`, the last less the first. A change needs two times."""
    results = np.empty((len(bounds), bounds.shape[1] - 1))
    for entry in range(len(bounds)):
        end, result = int(bounds[entry, 0]), np.nan
        last = _at_time_of(values, times, end - 1, -1, int(bounds[entry, -1]) - 1)
        for window in range(results.shape[1]):
            first = int(bounds[entry, window + 1])
            if first < bounds[entry, window]:
                if not is_change:
                    result = last
                elif times[first] < times[end - 1]:
                    result = last - _at_time_of(values, times, first, 1, end)
            results[entry, window] = result
    return results


@kernel
def _from_order(is_quantile: bool, quantile: float, bounds: Indices, values: Floats) -> Floats:
    """A quantile, which interpolates linearly, or else the number of distinct values."""
    results = np.empty((len(bounds), bounds.shape[1] - 1))
    for entry in range(len(bounds)):
        result = np.nan
        for window in range(results.shape[1]):
            if bounds[entry, window + 1] < bounds[entry, window]:
                ordered = np.sort(values[bounds[entry, window + 1] : bounds[entry, 0]])
                if is_quantile:
                    rank = quantile * (len(ordered) - 1)
                    below, above = ordered[int(rank)], ordered[min(int(rank) + 1, len(ordered) - 1)]
                    result = below + (rank - int(rank)) * (above - below)
                else:
                    result = 1.0
                    for k in range(1, len(ordered)):
                        result += ordered[k] != ordered[k - 1]
            results[entry, window] = result
    return results


@kernel
def _under_way(bounds: Indices, ends: Floats, index_times: Microseconds) -> Floats:
    """The number of events that have not ended by each entry's index time."""
    results = np.empty((len(bounds), bounds.shape[1] - 1))
    for entry in range(len(bounds)):
        count = 0
        for window in range(results.shape[1]):
            for k in range(bounds[entry, window + 1], bounds[entry, window]):
                count += ends[k] >= index_times[entry]
            results[entry, window] = count if count else np.nan
    return results


class Aggregator:
    """Aggregates the windows of one `Series`, and keeps what the parts of its rows share."""

    def __init__(self, series: Series, events: Events, index_times: Microseconds) -> None:
        """index_times: (n_rows,) of all rows, of which the series has some."""
        self._series, self._events, self._index_times = series, events, index_times
        self._trees: dict[int, Floats] = {}

    @cached_property
    def _times(self) -> Floats:
        """In the events' grain, which keeps them whole numbers."""
        series = self._series
        times = self._events.times[:].take(series.events).astype(np.int64)
        return (times - np.repeat(times[series.starts[:-1]], np.diff(series.starts))).astype(np.float64)

    @cached_property
    def _sums(self) -> Floats:
        return _running_sums(self._series.starts, self._series.values)

    def _merging(self, operation: int, bounds: Indices) -> Floats:
        series = self._series
        times = self._times if operation == SLOPE else series.values
        if operation not in self._trees:
            is_needed = np.diff(series.starts).max(initial=0) > 2 * _BLOCK
            self._trees[operation] = np.empty((2 * (len(series.values) // _BLOCK) * is_needed, 6))
            _fill_tree(operation, series.values, times, self._trees[operation])
        return _from_summaries(operation, bounds, series.values, times, self._trees[operation])

    def _entry_times(self, ranges: Ranges) -> Microseconds:
        times = self._index_times[ranges.first_row : ranges.first_row + len(ranges.starts) - 1]
        return typed(np.repeat(times, np.diff(ranges.starts)), np.int64)

    def results(self, operation: str, parameter: float, ranges: Ranges) -> Floats:
        """(n_entries, n_windows). `operation` and `parameter` are as in `WindowAggregation`."""
        bounds, values = ranges.bounds, self._series.values
        match operation:
            case "COUNT":
                counts = bounds[:, :1] - bounds[:, 1:]
                return np.where(counts > 0, counts, np.nan)
            case "SUM" | "AVG":
                return _from_sums(operation == "AVG", bounds, values, self._sums)
            case "LAST" | "CHANGE":
                return _from_ends(operation == "CHANGE", bounds, values, self._times)
            case "QUANTILE" | "COUNTDISTINCT":
                return _from_order(operation == "QUANTILE", float(parameter), bounds, values)
            case "UNDERWAY":
                return _under_way(bounds, values, self._entry_times(ranges))
            case "SLOPE":
                return self._merging(SLOPE, bounds) * (parameter / self._events.grain)
        return self._merging(_MERGED.index(operation), bounds)
