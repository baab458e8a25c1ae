"""All terms of one space, computed shard by shard. Search, scoring and exposure all come here.

Throughout, `instances` and `index_times` are (n_rows,), sorted by instance and time.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causaldisc.config.spaces import TRENDS
from causaldisc.data.events import Column, Events, Shard
from causaldisc.data.grains import round_down
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Bits, Codes, Floats, Indices, Mask, Microseconds
from causaldisc.runtime.compiled import typed
from causaldisc.variables import kernels
from causaldisc.variables.aggregates import Aggregator
from causaldisc.variables.bins import Bins
from causaldisc.variables.bitmaps import Shape, TermBitmap
from causaldisc.variables.series import Ranges, Series, each_series

MOST_BITS = 63  # of a mask, which is a signed 64-bit integer
_CHUNK_ENTRIES = 250_000  # as many as stay in the processor's cache
_MOST_TABULATED_COUNT = 1000  # the fast loop for counts needs a table with a row for each count
_SKIP_FROM_VISITS = 30  # to each event, above which it pays to link past those that cannot matter

Chunk = tuple[int, TermBitmap]  # the first of some consecutive rows, and their bitmap


class Aggregates(NamedTuple):
    """The aggregates of the windows that have one, by row, cell and window. Each array is (n_aggregates,)."""

    rows: Indices
    cells: Indices
    windows: Indices
    values: Floats


class _Family(NamedTuple):
    """The numbers of aggregations that have the same series. Those of a group have the same aggregates too."""

    groups: list[list[int]]
    is_count: bool  # whether it is one plain count, which needs no series


@dataclass(frozen=True)
class WindowAggregation:
    """One aggregate of a stream's events, for every cell and window, compared with every threshold."""

    stream: str
    column: tuple[str, ...]  # the dimensions that the events' codes stand for; with none, every code is 0
    cell_starts: Indices  # (n_codes + 1,) where each code's cells begin in `cell_ids`
    cell_ids: Indices
    cells: int  # how many there are
    thresholds: Floats  # (n_cells or 1, n_thresholds), padded with NaN. With a third axis, each window has its own
    ages: tuple[int, ...] | None = None  # the windows' shared near edge, then their far edges; None for all events
    floor: int = 1  # the grain that index times are rounded down to first
    operation: str = "COUNT"  # an aggregation's type; UNDERWAY of the events' ends; or an instance's VALUE or AGE
    value: Column | None = None  # what is aggregated; None for the events themselves
    value_of_code: Floats | None = None  # where `value` holds codes: the number that each stands for
    parameter: float = 0.0  # the quantile for QUANTILE; the microseconds in the unit of time for AGE and SLOPE
    below: bool = False  # whether a term holds below its threshold, and not from it on

    @property
    def shape(self) -> Shape:
        return Shape(self.cells, self.thresholds.shape[1], len(self.ages) - 1 if self.ages else 1)

    @property
    def used_codes(self) -> Mask:
        """(n_codes,) whether a code lies in any cell."""
        return np.diff(self.cell_starts) > 0

    def restricted(self, cells: Indices) -> "WindowAggregation":
        """The same for just these cells, which are numbered anew from 0."""
        renumbered = np.full(self.cells, -1, np.int32)
        renumbered[cells] = np.arange(len(cells))
        ids = renumbered[self.cell_ids]
        starts = np.concatenate([[0], np.cumsum(ids >= 0)])[self.cell_starts].astype(np.int32)
        thresholds = self.thresholds[cells] if len(self.thresholds) > 1 else self.thresholds
        return replace(self, cell_starts=starts, cell_ids=ids[ids >= 0], cells=len(cells), thresholds=thresholds)

    def own_columns(self, shard: Shard) -> Shard:
        """Just its stream, with just the columns that it reads."""
        events = shard[self.stream]
        return {self.stream: replace(events, columns={k: events.columns[k] for k in (self.column, self.value) if k})}

    def events_in_cells(self, shard: Shard) -> Events:
        events = shard[self.stream]
        return events.where(self.column, self.used_codes) if self.column else events

    def codes(self, events: Events) -> Codes:
        return events.columns[self.column][:] if self.column else np.zeros(events.times.size, np.uint16)

    def edges(self, events: Events, instances: Indices, index_times: Microseconds) -> Indices:
        """(n_rows, n_windows + 1) the windows' edges as positions among the events, newest first."""
        if self.ages is None:
            starts = events.starts[:]
            return np.column_stack([starts[instances + 1], starts[instances]])
        return events.window_edges(instances, round_down(index_times, self.floor), self.ages)

    @cached_property
    def by_window(self) -> Floats:
        """(n_cells or 1, n_windows, n_thresholds) the thresholds of each window."""
        table = self.thresholds if self.thresholds.ndim == 3 else self.thresholds[:, :, None]
        return typed(np.broadcast_to(table, (*table.shape[:2], self.shape.windows)).transpose(0, 2, 1), np.float64)

    def threshold(self, cell: int, bit: int) -> float:
        """NaN where a cell has no such term."""
        threshold, window = divmod(bit, self.shape.windows)
        return float(self.by_window[cell % len(self.thresholds), window, threshold])

    @property
    def windows_key(self) -> Hashable:
        """What aggregations agree in if they have the same `edges`."""
        return self.stream, self.ages, self.floor

    @cached_property
    def series_key(self) -> Hashable:
        """What aggregations agree in if they look at the same values, in the same cells and windows."""
        arrays = self.cell_starts, self.cell_ids, self.value_of_code
        return self.windows_key, self.column, self.value, self.cells, *(a is None or a.tobytes() for a in arrays)

    def count_chunks(self, events: Events, edges: Indices, count_bits: Bits) -> Iterator[Chunk]:
        """The rows' bitmap for a plain count, a part at a time."""
        codes = self.codes(events)
        n_events = (edges[:, 0] - edges[:, -1]).astype(np.int64)  # in each row's longest window
        # At most this many entries come before each row.
        room = np.concatenate([[0], np.cumsum(np.minimum(n_events * self._most_cells_per_code, self.cells))])
        cuts = np.searchsorted(room, np.arange(0, room[-1], _CHUNK_ENTRIES))
        is_long = n_events.sum() > _SKIP_FROM_VISITS * (len(codes) + len(edges))
        skip_to = np.arange(len(codes) + 1 if is_long else 0, dtype=np.int32)
        for first, end in pairwise(np.unique(np.concatenate([[0, len(edges)], cuts]))):
            size = room[end] - room[first]
            last_entry, starts = np.full(self.cells, -1, np.int32), np.zeros(end - first + 1, np.int32)
            cells, masks = np.empty(size, np.int32), np.empty(size, np.int64)
            inputs = edges[first:end], codes, self.cell_starts, self.cell_ids
            kernels.count_masks(*inputs, count_bits, skip_to, last_entry, np.empty_like(cells), starts, cells, masks)
            yield first, TermBitmap(starts, cells[: starts[-1]], masks[: starts[-1]])

    def numbers(self, events: Events, instances: Indices, index_times: Microseconds) -> Iterator[tuple[Ranges, Floats]]:
        """Numbers of the instances, or their ages, for a part of the rows at a time. They need no series.

        Each instance has one event for each column, which is a cell with one window.
        """
        table = self._values(events).reshape(events.starts.size - 1, -1)
        codes = self.codes(events)[: table.shape[1]]
        used = np.flatnonzero(self.used_codes[codes])
        cells, at_once = self.cell_ids[self.cell_starts[codes[used]]], _CHUNK_ENTRIES // (len(used) + 1) + 1
        for first in range(0, len(instances), at_once):
            numbers = table.take(instances[first : first + at_once], axis=0).take(used, axis=1).astype(np.float64)
            if self.operation == "AGE":
                numbers = (index_times[first : first + at_once, None] - numbers) / self.parameter
            starts = np.arange(len(numbers) + 1, dtype=np.uint32) * np.uint32(len(used))
            places = np.tile(cells.astype(np.uint32), len(numbers)), np.zeros(numbers.size, np.uint32)
            yield Ranges(first, starts, *places, firsts=starts[:0], ends=starts[:0]), numbers.ravel()

    def series(self, events: Events, instances: Indices, edges: Indices) -> Iterator[Series]:
        most_values = int(np.diff(events.starts[:]).max(initial=0)) * self._most_cells_per_code
        cells = (self.cell_starts, self.cell_ids), self.cells, most_values
        return each_series(typed(instances, np.int32), edges, self.codes(events), self._values(events), *cells)

    @property
    def tolerance(self) -> float:
        return kernels.TOLERANCE_OF_DIFFERENCES if self.operation in TRENDS else kernels.TOLERANCE

    def compared(self, ranges: Ranges, results: Floats, rows: Indices) -> TermBitmap:
        """The bitmap of some of the ranges' rows. results: (n_ranges,) their aggregates."""
        room, places = min(len(results), len(rows) * self.cells), (ranges.starts, ranges.cells, ranges.windows)
        starts, cells, masks = out = np.zeros(len(rows) + 1, np.int32), np.empty(room, np.int32), np.empty(room, int)
        kernels.threshold_masks(rows, places, results, self.by_window, self.tolerance, self.below, out)
        return TermBitmap(starts, cells[: starts[-1]].copy(), masks[: starts[-1]].copy())

    @cached_property
    def _most_cells_per_code(self) -> int:
        return int(np.diff(self.cell_starts).max(initial=1))

    @cached_property
    def count_bits(self) -> Bits | None:
        """The table that `kernels.count_masks` takes; None for all but plain counts."""
        if self.operation != "COUNT" or self.value is not None or self.thresholds.max() > _MOST_TABULATED_COUNT:
            return None
        n_windows = self.shape.windows
        this_and_longer = [(1 << n_windows) - (1 << window) for window in range(n_windows)]
        bits = np.zeros((int(np.ceil(self.thresholds.max())) + 2, n_windows), np.int64)
        for threshold, least in enumerate(np.ceil(self.thresholds[0]).astype(int)):
            bits[least] |= [windows << threshold * n_windows for windows in this_and_longer]
        return bits

    def _values(self, events: Events) -> Floats:
        if self.value is None:
            return np.ones(events.times.size, np.float32)
        values = events.columns[self.value][:]
        if self.value_of_code is not None:
            return self.value_of_code[values]
        return typed(values, np.float32 if values.dtype == np.float32 else np.float64)


def _families(aggregations: Sequence[WindowAggregation], needs_values: bool = False) -> list[_Family]:
    """The aggregations by what they can share. Families that have the same windows follow each other."""
    by_windows: dict[Hashable, dict[Hashable, dict[Hashable, list[int]]]] = {}
    for k, each in enumerate(aggregations):
        is_count = not needs_values and each.count_bits is not None
        family = by_windows.setdefault(each.windows_key, {}).setdefault(k if is_count else each.series_key, {})
        family.setdefault((each.operation, each.parameter), []).append(k)
    families = (pair for by_series in by_windows.values() for pair in by_series.items())
    return [_Family(list(groups.values()), is_count=isinstance(key, int)) for key, groups in families]


class _ShardPass:
    """Goes through the windows of one shard's rows, one family after another."""

    def __init__(
        self, shard: Shard, instances: Indices, index_times: Microseconds, aggregations: Sequence[WindowAggregation]
    ) -> None:
        self._shard, self._instances, self._index_times = shard, instances, index_times
        self._aggregations = aggregations
        self._searched: dict[Hashable, Indices] = {}  # the latest windows' edges

    def _edges(self, aggregation: WindowAggregation) -> Indices:
        if (key := aggregation.windows_key) not in self._searched:
            events = self._shard[aggregation.stream]
            self._searched = {key: aggregation.edges(events, self._instances, self._index_times)}
        return self._searched[key]

    def count_chunks(self, k: int) -> Iterator[Chunk]:
        aggregation = self._aggregations[k]
        assert aggregation.count_bits is not None
        events = self._shard[aggregation.stream]
        return aggregation.count_chunks(events, self._edges(aggregation), aggregation.count_bits)

    def aggregates(self, family: _Family) -> Iterator[tuple[list[int], Ranges, Floats]]:
        """For a part of the rows at a time: each group of the family, the ranges, and (n_ranges,) its aggregates."""
        first = self._aggregations[family.groups[0][0]]
        events, index_times = self._shard[first.stream], round_down(self._index_times, first.floor)
        if first.operation in ("VALUE", "AGE"):
            [group] = family.groups
            yield from ((group, *part) for part in first.numbers(events, self._instances, self._index_times))
            return
        times = events.times[:]
        for series in first.series(events, self._instances, self._edges(first)):
            aggregator = Aggregator(series, times, events.grain, index_times)
            for ranges in series.ranges():
                for group in family.groups:
                    how = self._aggregations[group[0]]
                    yield group, ranges, aggregator.results(how.operation, how.parameter, ranges)


def shard_bitmaps(
    shard: Shard, instances: Indices, index_times: Microseconds, aggregations: Sequence[WindowAggregation]
) -> list[TermBitmap]:
    """Each aggregation's bitmap for rows of one shard."""
    parts: list[list[TermBitmap]] = [[] for _ in aggregations]
    shard_pass = _ShardPass(shard, instances, index_times, aggregations)
    for family in _families(aggregations):
        if family.is_count:
            [[k]] = family.groups
            parts[k] = [bitmap for _, bitmap in shard_pass.count_chunks(k)]
            continue
        for group, ranges, results in shard_pass.aggregates(family):
            rows = np.arange(len(ranges.starts) - 1)
            for k in group:
                parts[k].append(aggregations[k].compared(ranges, results, rows))
    return [TermBitmap.joined(parts.pop(0)) for _ in aggregations]


def bitmaps_at(
    store: Store, aggregations: Sequence[WindowAggregation], instances: Indices, index_times: Microseconds
) -> list[TermBitmap]:
    """Each aggregation's bitmap for these rows."""
    if not aggregations:
        return []
    shards = list(store.over(shard_bitmaps, instances, [index_times], aggregations))
    return [TermBitmap.joined(parts) for parts in zip(*shards, strict=True)]


def shard_table(
    shard: Shard, instances: Indices, index_times: Microseconds, aggregation: WindowAggregation, empty: float
) -> Floats:
    """(n_rows, n_windows) the aggregates of one cell, with `empty` where a window has none."""
    table = np.full((len(instances), aggregation.shape.windows), empty)
    [family] = _families([aggregation], needs_values=True)
    for _, ranges, results in _ShardPass(shard, instances, index_times, [aggregation]).aggregates(family):
        table[ranges.owners(), ranges.windows] = np.where(np.isnan(results), empty, results)
    return table


def _joined(parts: Sequence[Aggregates]) -> Aggregates:
    none = Aggregates(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int8), np.empty(0))
    fields = zip(none, *parts, strict=True)
    return Aggregates._make(np.concatenate(each, dtype=each[0].dtype) for each in fields)


def shard_aggregates(
    shard: Shard,
    instances: Indices,
    index_times: Microseconds,
    rows: Indices,
    aggregations: Sequence[WindowAggregation],
) -> list[Aggregates]:
    """As `aggregates_at`, for one shard. rows: (n_rows,) the rows' numbers in the result."""
    parts: list[list[Aggregates]] = [[] for _ in aggregations]
    shard_pass = _ShardPass(shard, instances, index_times, aggregations)
    for family in _families(aggregations, needs_values=True):
        for group, ranges, results in shard_pass.aggregates(family):
            part = Aggregates(rows.take(ranges.owners()), ranges.cells, ranges.windows, results)
            if len(known := np.flatnonzero(~np.isnan(results))) < len(results):
                part = Aggregates._make(field.take(known) for field in part)
            for k in group:
                parts[k].append(part)
    return [_joined(parts.pop(0)) for _ in aggregations]


def aggregates_at(
    store: Store, aggregations: Sequence[WindowAggregation], instances: Indices, index_times: Microseconds
) -> list[Aggregates]:
    """What each aggregation compares with its thresholds in these rows."""
    if not aggregations:
        return []
    aligned = index_times, np.arange(len(instances), dtype=np.int32)
    return list(map(_joined, zip(*store.over(shard_aggregates, instances, aligned, aggregations), strict=True)))


def _empty_tallies(
    aggregations: Sequence[WindowAggregation], families: Sequence[_Family], bins: Mapping[int, Bins]
) -> dict[int, Floats]:
    """By the first of each group: a histogram or, for a plain count, the differences of `TermBitmap.add_changes`."""
    firsts = (group[0] for family in families for group in family.groups)
    return {k: bins[k].zeros() if k in bins else aggregations[k].shape.zeros(2) for k in firsts}


def _shard_counts(
    shard: Shard,
    instances: Indices,
    index_times: Microseconds,
    weights: Floats,
    is_target: Mask,
    aggregations: Sequence[WindowAggregation],
    families: Sequence[_Family],
    bins: Mapping[int, Bins],
) -> tuple[dict[int, Floats], list[TermBitmap]]:
    """For one shard: the `_empty_tallies` filled in, and each aggregation's bitmap of the targets."""
    channels, weights = np.column_stack([weights, np.ones(len(weights))]), typed(weights, np.float64)
    tallies = _empty_tallies(aggregations, families, bins)
    on_targets: list[list[TermBitmap]] = [[] for _ in aggregations]
    shard_pass = _ShardPass(shard, instances, index_times, aggregations)
    for family in families:
        if family.is_count:
            [[k]] = family.groups
            for first, bitmap in shard_pass.count_chunks(k):
                rows = slice(first, first + bitmap.n_rows)
                bitmap.add_changes(np.arange(bitmap.n_rows), channels[rows], aggregations[k].shape, tallies[k])
                on_targets[k].append(bitmap.take(np.flatnonzero(is_target[rows])))
            continue
        for group, ranges, results in shard_pass.aggregates(family):
            bins[group[0]].add(ranges, results, weights[ranges.rows], tallies[group[0]])
            targets = np.flatnonzero(is_target[ranges.rows])
            for k in group:
                on_targets[k].append(aggregations[k].compared(ranges, results, targets))
    return tallies, list(map(TermBitmap.joined, on_targets))


def count(
    store: Store,
    aggregations: Sequence[WindowAggregation],
    instances: Indices,
    index_times: Microseconds,
    weights: Floats,
    is_target: Mask,
) -> list[tuple[Floats, TermBitmap]]:
    """For each aggregation, its terms' sums and the bitmap of the targets. That of all rows is never held at once.

    The sums are (n_cells, n_bits, 2): the total weight, and the number, of the rows for which a term holds.
    weights: (n_rows,) multiples of one power of two, so that their sums are exact in any order.
    """
    families = _families(aggregations)
    groups = {group[0]: group for family in families if not family.is_count for group in family.groups}
    bins = {
        first: Bins.between([aggregations[k].by_window for k in group], how.cells, how.tolerance)
        for first, group in groups.items()
        for how in [aggregations[first]]
    }
    totals, aligned = _empty_tallies(aggregations, families, bins), [index_times, weights, is_target]
    on_targets: list[list[TermBitmap]] = [[] for _ in aggregations]
    for tallies, bitmaps in store.over(_shard_counts, instances, aligned, aggregations, families, bins):
        for k, tally in tallies.items():
            totals[k] += tally
        for parts, bitmap in zip(on_targets, bitmaps, strict=True):
            parts.append(bitmap)
    sums = {k: aggregations[k].shape.summed(total) for k, total in totals.items() if k not in groups}
    for first, group in groups.items():
        histogram = totals.pop(first)
        sums |= {k: bins[first].sums(histogram, aggregations[k].by_window, aggregations[k].below) for k in group}
    return [(sums[k], TermBitmap.joined(on_targets.pop(0))) for k in range(len(aggregations))]
