"""Questions about when an instance's events happen, answered shard by shard."""

from collections.abc import Sequence

import numpy as np

from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.events import Events, Shard
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Array


def _present(shard: Shard, streams: Sequence[str]) -> list[Events]:
    return [shard[name] for name in streams if name in shard]


def _nearest(shard: Shard, instances: Array, moments: Array, streams: Sequence[str], forward: bool) -> Array:
    times = np.full(len(instances), NEVER if forward else ALWAYS)
    for events in _present(shard, streams):
        (np.minimum if forward else np.maximum)(times, events.nearest(instances, moments, forward), out=times)
    return times


def nearest(store: Store, streams: Sequence[str], instances: Array, moments: Array, forward: bool = True) -> Array:
    """The first event from each moment on (or NEVER); or the last up to it (or ALWAYS)."""
    return store.gather(_nearest, instances, [moments], streams, forward)


def _extent(shard: Shard, instances: Array, streams: Sequence[str]) -> Array:
    extent = np.full((len(instances), 2), (NEVER, ALWAYS))
    for events in _present(shard, streams):
        if events.times.size:
            starts = events.starts[:]
            exists = starts[1:] > starts[:-1]
            first = events.ticks(np.minimum(starts[:-1], events.times.size - 1))
            np.minimum(extent[:, 0], first, out=extent[:, 0], where=exists)
            np.maximum(extent[:, 1], events.ticks(starts[1:] - 1), out=extent[:, 1], where=exists)
    return extent


def extent(store: Store, streams: Sequence[str]) -> tuple[Array, Array]:
    """Each instance's first and last event; NEVER and ALWAYS where it has none."""
    first, last = store.gather(_extent, np.arange(len(store.records), dtype=np.int32), [], streams).T
    return first.copy(), last.copy()


def _between(shard: Shard, instances: Array, first: Array, last: Array, streams: Sequence[str]) -> Array:
    counts = np.zeros(len(instances), np.int64)
    for events in _present(shard, streams):
        counts += events.edges(instances, last, [0])[:, 0] - events.edges(instances, first, [1])[:, 0]
    return counts


def between(store: Store, streams: Sequence[str], instances: Array, first: Array, last: Array) -> Array:
    """How many events lie from `first` to `last`, both included."""
    return store.gather(_between, instances, [first, last], streams)


def _all_times(
    shard: Shard, instances: Array, first: Array, last: Array, places: Array, streams: Sequence[str]
) -> Array:
    found = [np.empty((0, 2), np.int64)]
    for events in _present(shard, streams):
        low, high = events.edges(instances, first, [1])[:, 0], events.edges(instances, last, [0])[:, 0]
        owner, step = spread(np.maximum(high - low, 0))
        found.append(np.column_stack([places[owner], events.ticks(low[owner] + step)]))
    pairs = np.concatenate(found)
    pairs = pairs[np.lexsort((pairs[:, 1], pairs[:, 0]))]
    is_new = np.concatenate([np.ones(min(len(pairs), 1), bool), (pairs[1:] != pairs[:-1]).any(axis=1)])
    return pairs.compress(is_new, axis=0)


def all_times(store: Store, streams: Sequence[str], instances: Array, first: Array, last: Array) -> tuple[Array, Array]:
    """The distinct times of events in each range, as (the range's number, time)."""
    places, times = store.gather(_all_times, instances, [first, last, np.arange(len(first))], streams).T
    return places.copy(), times.copy()


def _drawn(shard: Shard, instances: Array, first: Array, last: Array, draws: Array, streams: Sequence[str]) -> Array:
    places, times = _all_times(shard, instances, first, last, np.arange(len(first)), streams).T
    counts = np.bincount(places, minlength=len(first))
    picks = np.cumsum(counts) - counts + (draws * counts).astype(np.int64)
    return np.where(counts > 0, np.append(times, NEVER)[picks], NEVER)


def drawn(store: Store, streams: Sequence[str], instances: Array, first: Array, last: Array, draws: Array) -> Array:
    """One event time in each range, picked by a number in [0, 1); NEVER where there is none."""
    return store.gather(_drawn, instances, [first, last, draws], streams)


def spread(counts: Array) -> tuple[Array, Array]:
    """For counts (2, 0, 3): the owners (0, 0, 2, 2, 2) and the steps (0, 1, 0, 1, 2)."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
