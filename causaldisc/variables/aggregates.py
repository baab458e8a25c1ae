"""The aggregate of each window of a series, in a time that hardly grows with the window's length.

The loops share these arguments. Where a range only lengthens the one before it, they go on from that one's result.

firsts, ends: (n_ranges,) as in `Ranges`.
values:       (n_values,) as in `Series`.
times:        (n_values,) of those values.
results:      (n_ranges,) to be filled; NaN where a range has too few values.
"""

from functools import cached_property

import numpy as np

from causaldisc.runtime.arrays import Floats, Grains, Indices, Microseconds
from causaldisc.runtime.compiled import allocating_kernel, inlined, kernel, leading_zeros, signed, trailing_zeros
from causaldisc.variables.series import Ranges, Series

_BLOCK = 16  # values that are summarised together, for long ranges to skip
_ROUNDING = 1e-12  # of a mean. A trend that moves the values by less than this is rounding error

# Of some points (x, y): their number, the last point, and the sums of x, y, x² and xy when that point is the origin.
# Those sums are exactly 0 where all points are alike, and lose no digits to what lies outside the range.
Moments = tuple[float, float, float, float, float, float, float]


@inlined
def _log2(number: int) -> int:
    """Rounded down."""
    return 63 - leading_zeros(signed(number))


@kernel
def _largest(firsts: Indices, ends: Indices, values: Floats, table: Floats, results: Floats) -> None:
    """table: (n_levels, n_blocks) the largest value in 2 ** level blocks from each on. Such stretches may overlap."""
    end, reached, largest = 0, 0, -np.inf
    for k in range(len(firsts)):
        first = signed(firsts[k])
        if ends[k] != end or first > reached:
            end, reached, largest = signed(ends[k]), signed(ends[k]), -np.inf
        for place in range(np.uint32(max(first, end - _BLOCK)), np.uint32(reached)):
            largest = max(largest, values[place])
        if first < end - _BLOCK:
            for step in range(_BLOCK):
                largest = max(largest, values[np.uint64(first + step)])
            low, high = (first + _BLOCK - 1) // _BLOCK, end // _BLOCK
            if low < high:
                level = np.uint32(_log2(high - low))
                largest = max(largest, max(table[level, np.uint32(low)], table[level, np.uint32(high - (1 << level))]))
        results[k], reached = largest, first


def _sparse_table(values: Floats, longest: int) -> Floats:
    """The `table` of `_largest`, for ranges of up to `longest` values."""
    table = np.empty(((longest // _BLOCK).bit_length(), len(values) // _BLOCK))
    if len(table):
        firsts = np.arange(table.shape[1], dtype=np.uint32) * np.uint32(_BLOCK)
        _largest(firsts, firsts + np.uint32(_BLOCK), values, table, table[0])
    for level in range(1, len(table)):
        half, size = 1 << level - 1, table.shape[1] - (1 << level) + 1
        np.maximum(table[level - 1, :size], table[level - 1, half : half + size], out=table[level, :size])
    return table


@inlined
def _with_points(moments: Moments, x: Floats, y: Floats, first: int, end: int) -> Moments:
    """With some earlier points, one by one."""
    n, x0, y0, sx, sy, sxx, sxy = moments
    for back in range(end - first):
        place = np.uint64(end - 1 - back)
        dx, dy = x[place] - x0, y[place] - y0
        sx, sy, sxx, sxy = sx + dx, sy + dy, sxx + dx * dx, sxy + dx * dy
    return n + (end - first), x0, y0, sx, sy, sxx, sxy


@inlined
def _with_node(moments: Moments, tree: Floats, node: int) -> Moments:
    """With the earlier points that a node of the tree stands for."""
    (n, x0, y0, sx, sy, sxx, sxy), k = moments, np.uint64(node)
    dx, dy = tree[k, 1] - x0, tree[k, 2] - y0
    its_x, its_y = tree[k, 3] + tree[k, 0] * dx, tree[k, 4] + tree[k, 0] * dy
    its_xx, its_xy = tree[k, 5] + dx * (tree[k, 3] + its_x), tree[k, 6] + dx * tree[k, 4] + dy * its_x
    return n + tree[k, 0], x0, y0, sx + its_x, sy + its_y, sxx + its_xx, sxy + its_xy


@kernel
def _fill_tree(x: Floats, y: Floats, tree: Floats) -> None:
    """A segment tree of `Moments`, (2 * n_blocks, 7): its second half has the blocks; node k joins 2k and 2k + 1."""
    n_blocks = len(tree) // 2
    for k in range(len(tree) - 1, 0, -1):
        if k >= n_blocks:
            end = (k - n_blocks + 1) * _BLOCK
            moments = _with_points((0.0, x[end - 1], y[end - 1], 0.0, 0.0, 0.0, 0.0), x, y, end - _BLOCK, end)
        else:
            empty = 0.0, tree[2 * k + 1, 1], tree[2 * k + 1, 2], 0.0, 0.0, 0.0, 0.0
            moments = _with_node(_with_node(empty, tree, 2 * k + 1), tree, 2 * k)
        tree[k, 0], tree[k, 1], tree[k, 2], tree[k, 3], tree[k, 4], tree[k, 5], tree[k, 6] = moments


@kernel
def _from_moments(
    is_slope: bool, firsts: Indices, ends: Indices, x: Floats, y: Floats, tree: Floats, results: Floats
) -> None:
    """The least-squares slope of y on x, or else the variance of x."""
    end, reached, n_blocks = 0, 0, len(tree) // 2
    moments = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0  # of the points from `reached` to `end`
    for k in range(len(firsts)):
        first = signed(firsts[k])
        if ends[k] != end or first > reached:
            end = reached = signed(ends[k])
            moments = 0.0, x[np.uint64(end - 1)], y[np.uint64(end - 1)], 0.0, 0.0, 0.0, 0.0
        if end - first > 2 * _BLOCK and first <= reached // _BLOCK * _BLOCK:
            low, high = (first + _BLOCK - 1) // _BLOCK + n_blocks, reached // _BLOCK + n_blocks
            moments = _with_points(moments, x, y, (high - n_blocks) * _BLOCK, reached)
            while low < high:
                level = min(trailing_zeros(high), _log2(high - low))  # of the largest node that ends here, and fits
                moments, high = _with_node(moments, tree, (high >> level) - 1), high - (1 << level)
            reached = (low - n_blocks) * _BLOCK
        n, _, y0, sx, sy, sxx, sxy = _with_points(moments, x, y, first, reached)
        share = 1 / n
        squares, products = sxx - sx * sx * share, sxy - sx * sy * share
        if is_slope:
            is_flat = products * products <= (_ROUNDING * (y0 + sy * share)) ** 2 * n * squares
            results[k] = (0.0 if is_flat else products) / squares
        else:
            results[k] = squares / (n - 1)


@kernel
def _running_sums(starts: Indices, values: Floats, sums: Floats) -> None:
    """sums: (n_values, 2) takes each series' sum up to each value, and what rounding has taken from it (two-sum)."""
    for series in range(len(starts) - 1):
        total, lost = 0.0, 0.0
        for k in range(starts[series], starts[series + 1]):
            before, total = total, total + values[k]
            added = total - before
            lost += (before - (total - added)) + (values[k] - added)
            sums[k, 0], sums[k, 1] = total, lost


@inlined
def _at_time_of(values: Floats, times: Floats, place: int, step: int, beyond: int) -> float:
    """The value at one end of a window. Of several at that time the largest, so that their order cannot matter."""
    value, other = values[np.uint64(place)], place + step
    while other != beyond and times[np.uint64(other)] == times[np.uint64(place)]:
        value, other = max(value, values[np.uint64(other)]), other + step
    return float(value)


@kernel
def _from_ends(is_change: bool, firsts: Indices, ends: Indices, values: Floats, times: Floats, results: Floats) -> None:
    """The last value or, with `is_change`, the last less the first. A change needs two times."""
    end, last = 0, np.nan
    for k in range(len(firsts)):
        first = signed(firsts[k])
        if ends[k] != end:  # a window holds all the values of one time, or none
            end = signed(ends[k])
            last = _at_time_of(values, times, end - 1, -1, first - 1)
        if not is_change:
            results[k] = last
        elif times[firsts[k]] < times[np.uint64(end - 1)]:
            results[k] = last - _at_time_of(values, times, first, 1, end)
        else:
            results[k] = np.nan


@allocating_kernel
def _from_order(
    is_quantile: bool, quantile: float, firsts: Indices, ends: Indices, values: Floats, results: Floats
) -> None:
    """A quantile, which interpolates linearly, or else the number of distinct values."""
    for k in range(len(firsts)):
        if k and firsts[k] == firsts[k - 1] and ends[k] == ends[k - 1]:
            results[k] = results[k - 1]
            continue
        ordered = np.sort(values[firsts[k] : ends[k]])
        if is_quantile:
            rank = quantile * (len(ordered) - 1)
            below, above = ordered[int(rank)], ordered[min(int(rank) + 1, len(ordered) - 1)]
            results[k] = below + (rank - int(rank)) * (above - below)
        else:
            results[k] = 1.0
            for place in range(1, len(ordered)):
                results[k] += ordered[place] != ordered[place - 1]


@kernel
def _under_way(firsts: Indices, ends: Indices, values: Floats, index_times: Microseconds, results: Floats) -> None:
    """The number of events that have not ended by each range's index time. Their ends are the `values`."""
    for k in range(len(firsts)):
        count = 0
        for place in range(firsts[k], ends[k]):
            count += values[place] >= index_times[k]
        results[k] = count if count else np.nan


class Aggregator:
    """Aggregates the windows of one `Series`, and keeps what the parts of its rows share."""

    def __init__(self, series: Series, event_times: Grains, grain: int, index_times: Microseconds) -> None:
        """event_times, grain: of the series' stream. index_times: (n_rows,) of all rows, of which it has some."""
        self._series, self._event_times, self._grain, self._index_times = series, event_times, grain, index_times
        self._tables: dict[bool, tuple[Floats, Floats]] = {}
        self._trees: dict[bool, Floats] = {}

    @cached_property
    def _times(self) -> Floats:
        """In the events' grain, which keeps them whole numbers."""
        return self._event_times.take(self._series.events).astype(np.float64)

    @cached_property
    def _longest(self) -> int:
        return int(np.diff(self._series.starts).max(initial=0))

    @cached_property
    def _running_sums(self) -> Floats:
        sums = np.empty((len(self._series.values), 2))
        _running_sums(self._series.starts, self._series.values, sums)
        return sums

    def _sums(self, ranges: Ranges) -> Floats:
        """With the rounding made up for, a long history before a window does not blur its sum."""
        after_first = self._running_sums.take(ranges.ends - 1, axis=0) - self._running_sums.take(ranges.firsts, axis=0)
        sums: Floats = after_first[:, 0] + after_first[:, 1] + self._series.values.take(ranges.firsts)
        return sums

    def _extremes(self, is_lowest: bool, ranges: Ranges) -> Floats:
        if is_lowest not in self._tables:
            values = -self._series.values if is_lowest else self._series.values
            self._tables[is_lowest] = values, _sparse_table(values, self._longest)
        results = np.empty(len(ranges.firsts))
        _largest(ranges.firsts, ranges.ends, *self._tables[is_lowest], results)
        return np.negative(results, out=results) if is_lowest else results

    def _moments(self, is_slope: bool, ranges: Ranges) -> Floats:
        values, results = self._series.values, np.empty(len(ranges.firsts))
        points = self._times if is_slope else values, values
        if is_slope not in self._trees:
            self._trees[is_slope] = np.empty((2 * (len(values) // _BLOCK) * (self._longest > 2 * _BLOCK), 7))
            if len(self._trees[is_slope]):  # or the loop would be compiled for nothing
                _fill_tree(*points, self._trees[is_slope])
        _from_moments(is_slope, ranges.firsts, ranges.ends, *points, self._trees[is_slope], results)
        return results

    def results(self, operation: str, parameter: float, ranges: Ranges) -> Floats:
        """(n_ranges,). `operation` and `parameter` are as in `WindowAggregation`."""
        bounds, values = (ranges.firsts, ranges.ends), self._series.values
        match operation:
            case "COUNT":
                return (ranges.ends - ranges.firsts).astype(np.float64)
            case "SUM":
                return self._sums(ranges)
            case "AVG":
                return self._sums(ranges) / (ranges.ends - ranges.firsts)
            case "MIN" | "MAX":
                return self._extremes(operation == "MIN", ranges)
            case "VAR":
                return self._moments(False, ranges)
            case "STDEV":
                return np.sqrt(self._moments(False, ranges))
            case "SLOPE":
                return self._moments(True, ranges) * (parameter / self._grain)
        results = np.empty(len(ranges.firsts))
        if operation in ("LAST", "CHANGE"):
            _from_ends(operation == "CHANGE", *bounds, values, self._times, results)
        elif operation == "UNDERWAY":
            _under_way(*bounds, values, self._index_times.take(ranges.owners()), results)
        else:
            _from_order(operation == "QUANTILE", float(parameter), *bounds, values, results)
        return results
