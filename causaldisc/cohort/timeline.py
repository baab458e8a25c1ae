"""Questions about when an instance's events happen, answered shard by shard.

`instances` is sorted, and each array that goes with it has its length. A range includes its `first` and `last` time.
"""

from collections.abc import Sequence

import numpy as np

from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.events import Events, Shard
from causaldisc.data.grains import last_instant
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Counts, Floats, Indices, Microseconds


def _present(shard: Shard, streams: Sequence[str]) -> list[Events]:
    return [shard[name] for name in streams if name in shard]


def _nearest(
    shard: Shard, instances: Indices, times: Microseconds, streams: Sequence[str], forward: bool
) -> Microseconds:
    closest = np.full(len(instances), NEVER if forward else ALWAYS)
    for events in _present(shard, streams):
        (np.minimum if forward else np.maximum)(closest, events.nearest(instances, times, forward), out=closest)
    return closest


def nearest(
    store: Store, streams: Sequence[str], instances: Indices, times: Microseconds, forward: bool = True
) -> Microseconds:
    """The first event from each time on (or NEVER); or the last up to it (or ALWAYS)."""
    return store.gather(_nearest, instances, [times], streams, forward)


def _extent(shard: Shard, instances: Indices, streams: Sequence[str]) -> Microseconds:
    """(2, n_instances) the first and the last time."""
    first, last = extent = np.repeat([[NEVER], [ALWAYS]], len(instances), axis=1)
    for events in _present(shard, streams):
        starts = events.starts[:]
        having = np.flatnonzero(starts[1:] > starts[:-1])
        ends = events.ticks(np.column_stack([starts.take(having), starts[1:].take(having) - 1]))
        first[having], last[having] = np.minimum(first[having], ends[:, 0]), np.maximum(last[having], ends[:, 1])
    return extent


def _extents(store: Store, streams: Sequence[str]) -> Microseconds:
    return np.hstack(list(store.over(_extent, np.arange(len(store.records), dtype=np.int32), [], streams)))


def extent(store: Store, streams: Sequence[str]) -> tuple[Microseconds, Microseconds]:
    """Each instance's first and last event; NEVER and ALWAYS where it has none."""
    first, last = _extents(store, streams)
    return first, last


def observed_extent(store: Store, streams: Sequence[str]) -> tuple[Microseconds, Microseconds]:
    """As `extent`, of the streams of whole objects, which no target changes."""
    first, last = store.shared(("extent", *streams), lambda: _extents(store, streams))
    return first, last


def recorded_span(store: Store, name: str) -> tuple[int, int]:
    """The first and last instant of an object's whole table, outside which no event could have been recorded."""
    stats = store.stats[name]
    return stats.first, last_instant(stats.last, store.floor(name))


def _between(
    shard: Shard, instances: Indices, first: Microseconds, last: Microseconds, streams: Sequence[str]
) -> Counts:
    counts = np.zeros(len(instances), np.int64)
    for events in _present(shard, streams):
        counts += events.edges(instances, last, [0])[:, 0] - events.edges(instances, first, [1])[:, 0]
    return counts


def between(
    store: Store, streams: Sequence[str], instances: Indices, first: Microseconds, last: Microseconds
) -> Counts:
    """How many events lie from `first` to `last`, both included."""
    return store.gather(_between, instances, [first, last], streams)


def _all_times(
    shard: Shard, instances: Indices, first: Microseconds, last: Microseconds, ranges: Indices, streams: Sequence[str]
) -> Microseconds:
    """(n_times, 2) the number of a range, taken from `ranges`, and a time in it."""
    parts = [np.empty((0, 2), np.int64)]
    for events in _present(shard, streams):
        low, high = events.edges(instances, first, [1])[:, 0], events.edges(instances, last, [0])[:, 0]
        owner, step = spread(np.maximum(high - low, 0))
        parts.append(np.column_stack([ranges[owner], events.ticks(low[owner] + step)]))
    pairs = np.concatenate(parts)
    pairs = pairs[np.lexsort((pairs[:, 1], pairs[:, 0]))]
    is_new = np.concatenate([np.ones(min(len(pairs), 1), bool), (pairs[1:] != pairs[:-1]).any(axis=1)])
    return pairs.compress(is_new, axis=0)


def all_times(
    store: Store, streams: Sequence[str], instances: Indices, first: Microseconds, last: Microseconds
) -> tuple[Indices, Microseconds]:
    """The distinct times of events in each range, as (the range's number, time)."""
    ranges, times = store.gather(_all_times, instances, [first, last, np.arange(len(first))], streams).T
    return ranges.copy(), times.copy()


def _drawn(
    shard: Shard, instances: Indices, first: Microseconds, last: Microseconds, draws: Floats, streams: Sequence[str]
) -> Microseconds:
    ranges, times = _all_times(shard, instances, first, last, np.arange(len(first)), streams).T
    counts = np.bincount(ranges, minlength=len(first))
    picks = np.cumsum(counts) - counts + (draws * counts).astype(np.int64)
    return np.where(counts > 0, np.append(times, NEVER)[picks], NEVER)


def drawn(
    store: Store, streams: Sequence[str], instances: Indices, first: Microseconds, last: Microseconds, draws: Floats
) -> Microseconds:
    """One event time in each range, picked by a number in [0, 1); NEVER where there is none."""
    return store.gather(_drawn, instances, [first, last, draws], streams)


def spread(counts: Counts) -> tuple[Indices, Indices]:
    """For counts (2, 0, 3): the owners (0, 0, 2, 2, 2) and the steps (0, 1, 0, 1, 2)."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
