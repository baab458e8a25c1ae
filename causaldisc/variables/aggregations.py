"""All terms of one space, computed shard by shard. Search, scoring and exposure all come here.

Throughout, `instances` and `index_times` are (n_rows,), sorted by instance and time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise, takewhile

import numpy as np

from causaldisc.config.spaces import TRENDS
from causaldisc.data.events import Column, Events, Shard
from causaldisc.data.grains import round_down
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Bits, Codes, Floats, Indices, Mask, Microseconds
from causaldisc.runtime.compiled import typed
from causaldisc.variables import kernels
from causaldisc.variables.aggregates import Aggregator
from causaldisc.variables.bitmaps import Shape, TermBitmap
from causaldisc.variables.series import Ranges, Series, each_series

MOST_BITS = 63  # of a mask, which is a signed 64-bit integer
_CHUNK_ENTRIES = 250_000  # as many as stay in the processor's cache
_MOST_TABULATED_COUNT = 1000  # the fast loop for counts needs a table with a row for each count
_SKIP_FROM_VISITS = 30  # to each event, above which it pays to link past those that cannot matter

Chunk = tuple[int, TermBitmap]  # the first of some consecutive rows, and their bitmap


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

    def has_series_of(self, other: "WindowAggregation") -> bool:
        """Whether both look at the same values, in the same cells and windows."""
        names, arrays = ("stream", "column", "ages", "floor", "value"), ("cell_starts", "cell_ids", "value_of_code")
        return all(getattr(self, name) == getattr(other, name) for name in names) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in arrays
        )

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

    def number_chunks(
        self, events: Events, instances: Indices, index_times: Microseconds, with_results: bool
    ) -> Iterator[Chunk]:
        """The same for numbers of the instances, or their ages. Each instance has one event for each column."""
        table = self._values(events).reshape(events.starts.size - 1, -1)
        codes = self.codes(events)[: table.shape[1]]
        used = np.flatnonzero(self.used_codes[codes])
        cells, at_once = self.cell_ids[self.cell_starts[codes[used]]], _CHUNK_ENTRIES // (len(used) + 1) + 1
        for first in range(0, len(instances), at_once):
            numbers = table.take(instances[first : first + at_once], axis=0).take(used, axis=1).astype(np.float64)
            if self.operation == "AGE":
                numbers = (index_times[first : first + at_once, None] - numbers) / self.parameter
            starts = np.arange(len(numbers) + 1, dtype=np.int32) * len(used)
            ranges = Ranges(first, starts, np.tile(cells, len(numbers)), bounds=starts[:0])
            yield first, self.compared(ranges, numbers.reshape(-1, 1), with_results)

    def series(self, events: Events, instances: Indices, edges: Indices) -> Iterator[Series]:
        cells = self.cell_starts, self.cell_ids, self.cells
        return each_series(instances, edges, self.codes(events), self._values(events), *cells)

    def compared(self, ranges: Ranges, results: Floats, with_results: bool) -> TermBitmap:
        """The bitmap of some aggregates, (n_entries, n_windows). `with_results` keeps them, and every entry."""
        starts, cells, masks = np.zeros_like(ranges.starts), np.empty_like(ranges.cells), np.empty(len(results), int)
        tolerance = kernels.TOLERANCE_OF_DIFFERENCES if self.operation in TRENDS else kernels.TOLERANCE
        test = self.by_window, self.below, tolerance, with_results
        kernels.threshold_masks(ranges.starts, ranges.cells, results, *test, starts, cells, masks)
        return TermBitmap(starts, cells[: starts[-1]], masks[: starts[-1]], results if with_results else None)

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


def _aggregate_chunks(
    events: Events,
    instances: Indices,
    index_times: Microseconds,
    edges: Indices,
    family: Mapping[int, WindowAggregation],
    with_results: bool,
) -> Iterator[tuple[int, Chunk]]:
    """As `each_chunk`, for aggregations of the same series. "At least" and "below" share their aggregates."""
    first = next(iter(family.values()))
    index_times = round_down(index_times, first.floor)
    for series in first.series(events, instances, edges):
        aggregator = Aggregator(series, events, index_times)
        for ranges in series.ranges():
            for how, alike in groupby(family, lambda k: (family[k].operation, family[k].parameter)):
                results = aggregator.results(*how, ranges)
                yield from ((k, (ranges.first_row, family[k].compared(ranges, results, with_results))) for k in alike)


def each_chunk(
    shard: Shard,
    instances: Indices,
    index_times: Microseconds,
    aggregations: Sequence[WindowAggregation],
    with_results: bool = False,
) -> Iterator[tuple[int, Chunk]]:
    """Each aggregation's number with its chunks, which come in order of rows.

    Consecutive aggregations share what they can: the search for the windows' edges, and their series.
    """
    searched, done = None, 0
    for k, aggregation in enumerate(aggregations):
        if k < done:
            continue
        events = shard[aggregation.stream]
        if aggregation.operation in ("VALUE", "AGE"):
            yield from ((k, chunk) for chunk in aggregation.number_chunks(events, instances, index_times, with_results))
            continue
        if searched != (aggregation.stream, aggregation.ages, aggregation.floor):
            searched = aggregation.stream, aggregation.ages, aggregation.floor
            edges = aggregation.edges(events, instances, index_times)
        if not with_results and aggregation.count_bits is not None:
            yield from ((k, chunk) for chunk in aggregation.count_chunks(events, edges, aggregation.count_bits))
        else:
            family = dict(enumerate([aggregation, *takewhile(aggregation.has_series_of, aggregations[k + 1 :])], k))
            yield from _aggregate_chunks(events, instances, index_times, edges, family, with_results)
            done = k + len(family)


def shard_bitmaps(
    shard: Shard,
    instances: Indices,
    index_times: Microseconds,
    aggregations: Sequence[WindowAggregation],
    with_results: bool = False,
) -> list[TermBitmap]:
    """Each aggregation's bitmap for rows of one shard."""
    parts: list[list[TermBitmap]] = [[] for _ in aggregations]
    for k, (_, bitmap) in each_chunk(shard, instances, index_times, aggregations, with_results):
        parts[k].append(bitmap)
    return [TermBitmap.joined(parts.pop(0)) for _ in aggregations]


def bitmaps_at(
    store: Store,
    aggregations: Sequence[WindowAggregation],
    instances: Indices,
    index_times: Microseconds,
    with_results: bool = False,
) -> list[TermBitmap]:
    """Each aggregation's bitmap for these rows."""
    if not aggregations:
        return []
    shards = list(store.over(shard_bitmaps, instances, [index_times], aggregations, with_results))
    return [TermBitmap.joined(parts) for parts in zip(*shards, strict=True)]


def _shard_counts(
    shard: Shard,
    instances: Indices,
    index_times: Microseconds,
    weights: Floats,
    is_target: Mask,
    aggregations: Sequence[WindowAggregation],
) -> list[tuple[Floats, TermBitmap]]:
    """As `count`, for one shard, and with the sums still as the differences of `TermBitmap.add_changes`."""
    channels = np.column_stack([weights, np.ones(len(weights))])
    changes = [aggregation.shape.zeros(2) for aggregation in aggregations]
    on_targets: list[list[TermBitmap]] = [[] for _ in aggregations]
    for k, (first, bitmap) in each_chunk(shard, instances, index_times, aggregations):
        rows = slice(first, first + bitmap.n_rows)
        bitmap.add_changes(np.arange(bitmap.n_rows), channels[rows], aggregations[k].shape, changes[k])
        on_targets[k].append(bitmap.take(np.flatnonzero(is_target[rows])))
    return list(zip(changes, map(TermBitmap.joined, on_targets), strict=True))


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
    totals = [aggregation.shape.zeros(2) for aggregation in aggregations]
    on_targets: list[list[TermBitmap]] = [[] for _ in aggregations]
    for of_shard in store.over(_shard_counts, instances, [index_times, weights, is_target], aggregations):
        for total, parts, (changes, bitmap) in zip(totals, on_targets, of_shard, strict=True):
            total += changes
            parts.append(bitmap)
    return [
        (aggregation.shape.summed(total), TermBitmap.joined(parts))
        for aggregation, total, parts in zip(aggregations, totals, on_targets, strict=True)
    ]
