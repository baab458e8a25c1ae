"""How the terms of one space are computed on a shard. Search, scoring and exposure all come here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from causaldisc.data.events import Column, Events, Shard
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Array
from causaldisc.variables import kernels
from causaldisc.variables.bitmaps import Shape, TermBitmap

MOST_BITS = 63
_CHUNK = 250_000  # entries at a time, which stay in the processor's cache
_MOST_COUNTED = 1000


@dataclass(frozen=True)
class WindowAggregation:
    stream: str
    column: tuple[str, ...]  # whose codes lead to cells; () puts all events in one
    cell_starts: Array  # (codes + 1,) into cell_ids
    cell_ids: Array
    cells: int
    thresholds: Array  # (cells or 1, thresholds); NaN where a cell has fewer
    ages: tuple[int, ...] | None = None  # the windows' edges; None where time does not matter
    floor: int = 1
    operation: str = "COUNT"
    value: Column | None = None
    value_of_code: Array | None = None  # where the value is a state
    parameter: float = 0.0
    below: bool = False

    @property
    def shape(self) -> Shape:
        return Shape(self.cells, self.thresholds.shape[1], len(self.ages) - 1 if self.ages else 1)

    @property
    def used_codes(self) -> Array:
        return np.diff(self.cell_starts) > 0

    def restricted(self, cells: Array) -> "WindowAggregation":
        """The same for just these cells, numbered anew."""
        numbers = np.full(self.cells, -1, np.int32)
        numbers[cells] = np.arange(len(cells))
        ids = numbers[self.cell_ids]
        starts = np.concatenate([[0], np.cumsum(ids >= 0)])[self.cell_starts].astype(np.int32)
        thresholds = self.thresholds[cells] if len(self.thresholds) > 1 else self.thresholds
        return replace(self, cell_starts=starts, cell_ids=ids[ids >= 0], cells=len(cells), thresholds=thresholds)

    @cached_property
    def _fan(self) -> int:
        return int(np.diff(self.cell_starts).max(initial=1))

    @cached_property
    def _count_bits(self) -> Array | None:
        """What the k-th newest event in each window makes true; None where that shortcut does not apply."""
        if self.operation != "COUNT" or self.value is not None or self.thresholds.max() > _MOST_COUNTED:
            return None
        windows = self.shape.windows
        bits = np.zeros((int(np.ceil(self.thresholds.max())) + 2, windows), np.int64)
        for k, least in enumerate(np.ceil(self.thresholds[0]).astype(int)):
            bits[least] |= [((1 << windows) - (1 << window)) << k * windows for window in range(windows)]
        return bits

    def edges(self, events: Events, instances: Array, moments: Array) -> Array:
        if self.ages is None:
            starts = events.starts[:]
            return np.column_stack([starts[instances + 1], starts[instances]])
        return events.edges(instances, moments // self.floor * self.floor if self.floor > 1 else moments, self.ages)

    def chunks(
        self, events: Events, edges: Array, moments: Array, with_results: bool = False
    ) -> Iterator[tuple[int, TermBitmap]]:
        """Each run of rows, as its first row and its entries. Rows are sorted by instance and time."""
        codes = events.columns[self.column][:] if self.column else np.zeros(events.times.size, np.uint16)
        spans = (edges[:, 0] - edges[:, -1]).astype(np.int64)
        room = np.concatenate([[0], np.cumsum(np.minimum(spans * self._fan, self.cells))])
        cuts = np.unique(np.concatenate([[0, len(edges)], np.searchsorted(room, np.arange(0, room[-1], _CHUNK))]))
        bits = None if with_results else self._count_bits
        if bits is None:
            values, times = self._values(events), events.ticks() if self.operation == "LAST" else np.empty(0, np.int64)
            moments = moments // self.floor * self.floor
        else:
            alive = np.arange(len(codes) + 1 if spans.sum() > 30 * (len(codes) + len(edges)) else 0, dtype=np.int32)
        for first, end in pairwise(cuts):
            size = room[end] - room[first]
            slots, starts = np.full(self.cells, -1, np.int32), np.zeros(end - first + 1, np.int32)
            cells, masks = np.empty(size, np.int32), np.empty(size, np.int64)
            results = np.full((size, self.shape.windows * with_results), np.nan)
            given = edges[first:end], codes, self.cell_starts, self.cell_ids
            if bits is None:
                how = kernels.OPERATIONS.index(self.operation), self.parameter, self.thresholds, self.below
                kernels.aggregate_masks(
                    *given, values, times, moments[first:end], *how, slots, starts, cells, masks, results
                )
            else:
                kernels.count_masks(*given, bits, alive, slots, starts, cells, masks)
            size = starts[-1]
            yield first, TermBitmap(starts, cells[:size], masks[:size], results[:size] if with_results else None)

    def _values(self, events: Events) -> Array:
        if self.value is None:
            return np.ones(events.times.size)
        values = events.columns[self.value][:]
        return values.astype(np.float64, copy=False) if self.value_of_code is None else self.value_of_code[values]


def each_chunk(
    shard: Shard,
    instances: Array,
    moments: Array,
    aggregations: Sequence[WindowAggregation],
    with_results: bool = False,
) -> Iterator[Iterator[tuple[int, TermBitmap]]]:
    """For each recipe, its chunks. Neighbours with the same windows share the search for their edges."""
    known, edges = None, np.empty(0)
    for aggregation in aggregations:
        if known != (aggregation.stream, aggregation.ages):
            known, edges = (
                (aggregation.stream, aggregation.ages),
                aggregation.edges(shard[aggregation.stream], instances, moments),
            )
        yield aggregation.chunks(shard[aggregation.stream], edges, moments, with_results)


def shard_bitmaps(
    shard: Shard,
    instances: Array,
    moments: Array,
    aggregations: Sequence[WindowAggregation],
    with_results: bool = False,
) -> list[TermBitmap]:
    chunks = each_chunk(shard, instances, moments, aggregations, with_results)
    return [TermBitmap.joined([bitmap for _, bitmap in own]) for own in chunks]


def bitmaps_at(
    store: Store,
    aggregations: Sequence[WindowAggregation],
    instances: Array,
    moments: Array,
    with_results: bool = False,
) -> list[TermBitmap]:
    """Each recipe's entries for these rows, which are sorted by instance and time."""
    if not aggregations:
        return []
    shards = list(store.over(shard_bitmaps, instances, [moments], aggregations, with_results))
    return [TermBitmap.joined(parts) for parts in zip(*shards, strict=True)]


def _shard_counts(
    shard: Shard,
    instances: Array,
    moments: Array,
    weights: Array,
    is_target: Array,
    aggregations: Sequence[WindowAggregation],
) -> list[tuple[Array, TermBitmap]]:
    channels, found = np.column_stack([weights, np.ones(len(weights))]), []
    for aggregation, chunks in zip(aggregations, each_chunk(shard, instances, moments, aggregations), strict=True):
        changes, parts = aggregation.shape.zeros(2), []
        for first, bitmap in chunks:
            own = slice(first, first + len(bitmap.starts) - 1)
            bitmap.add_changes(np.arange(own.stop - first), channels[own], aggregation.shape, changes)
            parts.append(bitmap.take(np.flatnonzero(is_target[own])))
        found.append((changes, TermBitmap.joined(parts)))
    return found


def count(
    store: Store,
    aggregations: Sequence[WindowAggregation],
    instances: Array,
    moments: Array,
    weights: Array,
    is_target: Array,
) -> list[tuple[Array, TermBitmap]]:
    """For each recipe: every term's total weight and number of rows, and the targets' entries.

    The weights are multiples of a power of two, so their sums are exact in any order.
    """
    sums = [aggregation.shape.zeros(2) for aggregation in aggregations]
    parts: list[list[TermBitmap]] = [[] for _ in aggregations]
    for found in store.over(_shard_counts, instances, [moments, weights, is_target], aggregations):
        for total, own, (changes, bitmap) in zip(sums, parts, found, strict=True):
            total += changes
            own.append(bitmap)
    return [
        (r.shape.summed(total), TermBitmap.joined(own)) for r, total, own in zip(aggregations, sums, parts, strict=True)
    ]
