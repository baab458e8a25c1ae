"""All terms of one space, computed shard by shard. Search, scoring and exposure all come here.

Throughout, `instances` and `index_times` are (n_rows,), sorted by instance and time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from causaldisc.data.events import Column, Events, Shard
from causaldisc.data.grains import round_down
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Bits, Codes, Floats, Indices, Mask, Microseconds
from causaldisc.runtime.compiled import typed
from causaldisc.variables import kernels
from causaldisc.variables.bitmaps import Shape, TermBitmap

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
    thresholds: Floats  # (n_cells, n_thresholds), padded with NaN, or one row for all cells
    ages: tuple[int, ...] | None = None  # the windows' shared near edge, then their far edges; None for all events
    floor: int = 1  # the grain that index times are rounded down to first
    operation: str = "COUNT"  # one of kernels.OPERATIONS
    value: Column | None = None  # what is aggregated; None for the events themselves
    value_of_code: Floats | None = None  # where `value` holds codes: the number that each stands for
    parameter: float = 0.0  # the quantile for QUANTILE, and the length of a year for AGE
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
        return events.edges(instances, round_down(index_times, self.floor), self.ages)

    def chunks(
        self, events: Events, edges: Indices, index_times: Microseconds, with_results: bool = False
    ) -> Iterator[Chunk]:
        """The rows' bitmap, a part at a time. `with_results` keeps the aggregates themselves too."""
        codes = self.codes(events)
        n_events = (edges[:, 0] - edges[:, -1]).astype(np.int64)  # in each row's longest window
        # At most this many entries come before each row.
        room = np.concatenate([[0], np.cumsum(np.minimum(n_events * self._most_cells_per_code, self.cells))])
        cuts = np.searchsorted(room, np.arange(0, room[-1], _CHUNK_ENTRIES))
        count_bits = None if with_results else self._count_bits
        if count_bits is None:
            values = self._values(events)
            event_times = events.ticks() if self.operation == "LAST" else np.empty(0, np.int64)
            index_times = typed(round_down(index_times, self.floor), np.int64)
        else:
            is_long = n_events.sum() > _SKIP_FROM_VISITS * (len(codes) + len(edges))
            skip_to = np.arange(len(codes) + 1 if is_long else 0, dtype=np.int32)
        for first, end in pairwise(np.unique(np.concatenate([[0, len(edges)], cuts]))):
            size = room[end] - room[first]
            last_entry, starts = np.full(self.cells, -1, np.int32), np.zeros(end - first + 1, np.int32)
            cells, masks = np.empty(size, np.int32), np.empty(size, np.int64)
            results = np.full((size, self.shape.windows * with_results), np.nan)
            inputs = edges[first:end], codes, self.cell_starts, self.cell_ids
            outputs = last_entry, starts, cells, masks
            if count_bits is None:
                test = kernels.OPERATIONS.index(self.operation), self.parameter, self.thresholds, self.below
                kernels.aggregate_masks(*inputs, values, event_times, index_times[first:end], *test, *outputs, results)
            else:
                kernels.count_masks(*inputs, count_bits, skip_to, *outputs)
            size = starts[-1]
            yield first, TermBitmap(starts, cells[:size], masks[:size], results[:size] if with_results else None)

    @cached_property
    def _most_cells_per_code(self) -> int:
        return int(np.diff(self.cell_starts).max(initial=1))

    @cached_property
    def _count_bits(self) -> Bits | None:
        """The table that `kernels.count_masks` takes; None where only the general loop will do."""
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
            return np.ones(events.times.size)
        values = events.columns[self.value][:]
        return values.astype(np.float64, copy=False) if self.value_of_code is None else self.value_of_code[values]


def each_chunk(
    shard: Shard,
    instances: Indices,
    index_times: Microseconds,
    aggregations: Sequence[WindowAggregation],
    with_results: bool = False,
) -> Iterator[Iterator[Chunk]]:
    """Each aggregation's chunks. Consecutive ones with the same stream and windows share the search for the edges."""
    searched = None
    for aggregation in aggregations:
        events = shard[aggregation.stream]
        if searched != (aggregation.stream, aggregation.ages):
            searched = aggregation.stream, aggregation.ages
            edges = aggregation.edges(events, instances, index_times)
        yield aggregation.chunks(events, edges, index_times, with_results)


def shard_bitmaps(
    shard: Shard,
    instances: Indices,
    index_times: Microseconds,
    aggregations: Sequence[WindowAggregation],
    with_results: bool = False,
) -> list[TermBitmap]:
    """Each aggregation's bitmap for rows of one shard."""
    chunked = each_chunk(shard, instances, index_times, aggregations, with_results)
    return [TermBitmap.joined([bitmap for _, bitmap in chunks]) for chunks in chunked]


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
    channels, counted = np.column_stack([weights, np.ones(len(weights))]), []
    for aggregation, chunks in zip(aggregations, each_chunk(shard, instances, index_times, aggregations), strict=True):
        changes, on_targets = aggregation.shape.zeros(2), []
        for first, bitmap in chunks:
            rows = slice(first, first + bitmap.n_rows)
            bitmap.add_changes(np.arange(bitmap.n_rows), channels[rows], aggregation.shape, changes)
            on_targets.append(bitmap.take(np.flatnonzero(is_target[rows])))
        counted.append((changes, TermBitmap.joined(on_targets)))
    return counted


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
