"""The period that a table covers, as the days of its events show it."""

from dataclasses import dataclass

import numpy as np

from causaldisc.config.units import DAY, NEVER
from causaldisc.data.events import Shard
from causaldisc.runtime.arrays import Counts, Grains
from causaldisc.runtime.compiled import kernel

_LEAST_EVENTS = 100  # with fewer, a silence says nothing
# A silence outlasts a holiday, so many of the usual steps between days with events, and so many usual events.
_LEAST_DAYS, _USUAL_STEPS, _MISSED_EVENTS = 21, 10, 50
_ABRUPT = _MISSED_EVENTS // 2  # events in as long a time beside a silence; with fewer, the table only thins out
_STEADY_DAYS = 3  # on which those events fall; fewer are a batch, and no running feed
_STRAY_SHARE, _MOST_STRAYS = 0.01, 20  # of a table's events, between two silences
_LEAST_LEAP, _LEAP = 365, 10  # days, and silences: a step after the last busy stretch that leads to stray dates
_FEED_EVENTS = 5  # an instance, on average; fewer may be a schedule, such as that of a vaccine
_COMMON_START = 0.5  # of the instances: where so many begin on one day, time counts from each one's entry
_MOST_DAYS = 4_000_000  # for which a count is kept one by one: all dates, but not every number
_MOST_GAPS = 3  # more are the table's rhythm, such as its seasons


@dataclass(frozen=True)
class Coverage:
    """All times are days from 1970, and each range includes both ends."""

    start: int | None = None  # None unless the events set in abruptly
    stop: int | None = None  # None unless they end abruptly
    gaps: tuple[tuple[int, int], ...] = ()
    strays: tuple[int, ...] = ()  # days before the start or after the stop that have a few events
    patience: int = 0  # the longest time without events that is no silence
    extent: tuple[int, int] = (0, 0)  # the first and the last day with events that are not stray


@kernel
def _count_days(times: Grains, grain: int, first_day: int, counts: Counts) -> None:
    for time in times:
        counts[np.uint64((time if grain == DAY else time * grain // DAY) - first_day)] += 1


def events_by_day(shard: Shard, streams: list[str]) -> tuple[Counts, Counts]:
    """Days, which may repeat, and the events of these streams on each."""
    days, counts = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for events in (shard[name] for name in streams if name in shard and shard[name].times.size):
        times = events.times[:]
        first, last = (int(time) * events.grain // DAY for time in (times.min(), times.max()))
        if last - first > _MOST_DAYS:
            sparse = np.unique_counts(events.ticks() // DAY)
            days.append(sparse.values.astype(np.int64))
            counts.append(sparse.counts)
            continue
        count = np.zeros(last - first + 1, np.int64)
        _count_days(times, events.grain, first, count)
        days.append(np.flatnonzero(count) + first)
        counts.append(count[count > 0])
    return np.concatenate(days), np.concatenate(counts)


def first_days(shard: Shard, streams: list[str]) -> Counts:
    """The day of the first event in these streams, for each instance that has one."""
    firsts = []
    for events in (shard[name] for name in streams if name in shard):
        starts = events.starts[:]
        has_events, times = np.diff(starts) > 0, np.full(len(starts) - 1, NEVER)
        times[has_events] = events.ticks(starts[:-1][has_events])
        firsts.append(times)
    first = np.minimum.reduce(firsts) if firsts else np.empty(0, np.int64)
    days: Counts = first[first < NEVER] // DAY
    return days


def is_feed(firsts: Counts, n_events: int) -> bool:
    """Whether events with numeric times look like a running record on a shared calendar.

    Numbers are often ages, cycles or days since entry, in which a time without events is no fault of the table.
    firsts: the day of each instance's first event.
    """
    has_common_start = np.unique_counts(firsts).counts.max(initial=0) >= _COMMON_START * len(firsts)
    return bool(n_events >= _FEED_EVENTS * len(firsts) and not has_common_start)


def coverage(days: Counts, counts: Counts) -> Coverage:
    """From days in any order, and the number of events on each."""
    days, position = np.unique(days, return_inverse=True)
    counts = np.bincount(position, counts).astype(np.int64)
    if (total := counts.sum()) < _LEAST_EVENTS or len(days) < 2:
        return Coverage()
    steps = np.diff(days)
    # The mean wait for an event, without the longest steps, which may be the silences themselves.
    wait = np.sort(steps)[: max(1, int(0.95 * len(steps)))].mean() * len(days) / total
    patience = int(max(_LEAST_DAYS, _USUAL_STEPS * np.median(steps), _MISSED_EVENTS * wait))
    stretches = np.split(np.arange(len(days)), np.flatnonzero(steps > patience) + 1)
    busy = [rows for rows in stretches if counts[rows].sum() > min(_STRAY_SHARE * total, _MOST_STRAYS)]
    if not busy:
        return Coverage()

    def is_abrupt(day: int) -> bool:
        beside = counts[np.abs(days - day) < patience]
        return bool(beside.sum() >= _ABRUPT and len(beside) >= _STEADY_DAYS)

    firsts, lasts = ([int(days[rows[end]]) for rows in busy] for end in (0, -1))
    gaps = [(a + 1, b - 1) for a, b in zip(lasts, firsts[1:], strict=False) if is_abrupt(a) and is_abrupt(b)]
    start = firsts[0] if is_abrupt(firsts[0]) else None
    stop = lasts[-1] if is_abrupt(lasts[-1]) else None
    is_stray = (days < (days[0] if start is None else start)) | (days > (days[-1] if stop is None else stop))
    # A table that thins out has a tail, but no step in it is that long.
    leaps = days[1:][(days[1:] > lasts[-1]) & (steps > max(_LEAST_LEAP, _LEAP * patience))]
    is_stray |= days >= leaps.min(initial=days[-1] + 1)
    extent = int(days[~is_stray][0]), int(days[~is_stray][-1])
    outages = tuple(gaps) if len(gaps) <= _MOST_GAPS else ()
    return Coverage(start, stop, outages, tuple(days[is_stray].tolist()), patience, extent)
