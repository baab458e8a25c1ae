"""Signals: columns whose state lasts until the next reading, so that the event is a change of state.

Changes show only once an instance's readings are together and in order. So a table with signals is first read as one
stream, in which each row notes the streams that it is meant for, and each shard then splits it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.data.events import Column, Events, Shard
from causaldisc.runtime.arrays import Array, Codes, Counts, Indices, Mask
from causaldisc.runtime.spill import SpillStore

ROLES = "\0roles"  # a column of bits: the lowest for a row that terms may see, and one more for each mark
Key = tuple[str, ...]  # of a coded column: in a long table (name, value) in sorted order, in a wide one (column,)

_NEARLY_ALL, _MOST = 0.8, 0.5  # shares of a table's readings
_LEAST_READINGS = 10  # of a sampled signal in an instance, on average
_JITTER = 1.5  # at a steady pace, a step is within this factor of the one before; of random steps, a fifth are


class Signal(NamedTuple):
    """What the codes of one column mean. Each array is (n_codes,)."""

    key: Key
    series: Codes  # the signal that a code is a reading of, or -1 if it gives no state
    states: Codes


def signal_of(vocabulary: pl.DataFrame, column: str) -> Signal:
    """From the states of a key, of which `column` holds the value and any other the signal's name."""
    values = vocabulary[column].alias("value")
    values = values if vocabulary.width > 1 else values.str.to_lowercase()
    names = [each.alias("name").rank("dense") for each in vocabulary if each.name != column]
    series = names[0].fill_null(0).to_numpy().astype(np.int32) - 1 if names else np.zeros(len(values), np.int32)
    series[values.is_null().to_numpy()] = -1
    return Signal(tuple(vocabulary.columns), series, values.rank("dense").fill_null(0).to_numpy().astype(np.int32))


def _is_new(*columns: Array) -> Mask:
    """(n_rows,) which rows differ from the one before in any of these columns. The first does."""
    is_new = np.ones(len(columns[0]), bool)
    is_new[1:] = np.logical_or.reduce([values[1:] != values[:-1] for values in columns])
    return is_new


class _Readings(NamedTuple):
    """A shard's readings of one column, by signal, instance, time and state. Each array is (n_readings,)."""

    rows: Indices  # among the shard's events
    is_first: Mask  # at the first time of its signal in its instance
    is_new_time: Mask  # the first reading at its time
    is_change: Mask


def _readings(events: Events, signal: Signal) -> _Readings:
    """A reading is a change unless it is the first, or the one state of the time before. Copies count once."""
    codes = events.columns[signal.key][:]
    rows = np.flatnonzero(signal.series[codes] >= 0)
    rows = rows[np.argsort(signal.series[codes[rows]], kind="stable")]
    is_new_series = _is_new(signal.series[codes[rows]], events.owners()[rows])
    is_new_time = is_new_series | _is_new(events.times[:][rows])
    moment = np.cumsum(is_new_time) - 1
    if not is_new_time.all():
        rows = rows[np.lexsort((*_tie_breakers(events, rows), signal.states[codes[rows]], moment))]
    states = signal.states[codes[rows]]
    lowest, highest = states[is_new_time], states[np.roll(is_new_time, -1)]
    is_first = is_new_series[is_new_time][moment]
    is_repeat = (lowest[moment - 1] == states) & (highest[moment - 1] == states)
    return _Readings(rows, is_first, is_new_time, ~is_first & ~is_repeat & _is_new(moment, states))


def _tie_breakers(events: Events, rows: Indices) -> list[Array]:
    """All columns, so that the order of the rows does not decide which of two copies of a reading counts."""
    return [events.columns[key][:][rows] for key in sorted(events.columns, key=str)]


@dataclass(frozen=True)
class Logging:
    """Counts that show how a table logs its states. They add up over shards."""

    series: int = 0  # pairs of an instance and a signal
    opening: int = 0  # of those, the ones that are read before any signal of the instance is read again
    steps: int = 0  # from one reading of a series to its next
    repeats: int = 0  # steps to the same state
    steady: int = 0  # steps about as long as the one before, and short enough for a machine's
    later_rows: int = 0  # rows with a reading that is not the first of its series
    single_changes: int = 0  # of those, the ones in which just one signal changes

    def __add__(self, other: "Logging") -> "Logging":
        return Logging(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    def shows_signals(self, names_signals: bool | None) -> bool:
        """Whether states are sampled at a steady pace, or logged once at the start and then whenever they change.

        names_signals: whether the table calls its rows signals (True), tests (False) or neither.
        """
        is_sampled = self.steps >= _LEAST_READINGS * self.series and min(self.steady, self.repeats) > _MOST * self.steps
        is_sampled &= self.repeats < self.steps  # rows that always say the same are each an event
        has_opening = self.opening > _MOST * self.series
        is_on_change = self.single_changes > _NEARLY_ALL * self.later_rows and self.later_rows >= _LEAST_READINGS
        return is_sampled or (has_opening and (is_on_change if names_signals is None else names_signals))


def logging_of(shard: Shard, stream: str, signals: list[Signal], longest_step: int) -> Logging:
    """longest_step: in microseconds, of a pace that is a machine's."""
    events, total = shard[stream], Logging()
    owners, ticks = events.owners(), events.ticks()
    changes, is_later = np.zeros(len(owners), np.int32), np.zeros(len(owners), bool)
    for signal in signals:
        readings = _readings(events, signal)
        changes[readings.rows[readings.is_change]] += 1
        is_later[readings.rows[~readings.is_first]] = True
        rows, is_first = readings.rows[readings.is_new_time], readings.is_first[readings.is_new_time]
        steps = np.where(is_first, np.nan, np.diff(ticks[rows], prepend=0))
        is_steady = (
            (steps[1:] < _JITTER * steps[:-1]) & (steps[:-1] < _JITTER * steps[1:]) & (steps[1:] <= longest_step)
        )
        read_again = np.full(events.starts.size - 1, np.iinfo(np.int64).max)
        np.minimum.at(read_again, owners[rows[~is_first]], ticks[rows[~is_first]])
        total += Logging(
            series=int(is_first.sum()),
            opening=int((ticks[rows[is_first]] < read_again[owners[rows[is_first]]]).sum()),
            steps=int((~is_first).sum()),
            repeats=int((~is_first & ~readings.is_change[readings.is_new_time]).sum()),
            steady=int(is_steady.sum()),
        )
    return total + Logging(later_rows=int(is_later.sum()), single_changes=int((changes == 1).sum()))


@dataclass(frozen=True)
class Split:
    """How to make an object's streams of the one that holds all its rows."""

    name: str
    hidden: str  # the name of the stream of its hidden events
    marks: dict[str, list[Key]]  # in the order of their bits; a mark needs a change in one of its keys, if it has any
    mark_codes: dict[str, Key]  # by mark: a column that it keeps
    signals: list[Signal]  # none, if every row turned out to be an event
    blanks: dict[Key, int]  # for each column to keep as codes, its code for no state
    shown: dict[Key, list[Key]]  # for each of those, the signals whose states it holds
    numbers: list[str]  # the columns to keep as numbers
    values: list[str] | None  # a row without a change goes, unless it has one of these numbers; None if all rows stay
    keeps_end: bool  # whether the last readings must still show how long an instance is observed


def _bounding_rows(events: Events, is_kept: Mask, keeps_end: bool) -> Indices:
    """A row at each instance's first time and, with `keeps_end`, at its last two, unless a kept row is there."""
    owners = events.owners()
    firsts = np.flatnonzero(_is_new(owners, events.times[:]))
    if not len(firsts):
        return firsts
    is_bound = _is_new(owners[firsts])
    if keeps_end:
        is_bound = is_bound | np.roll(is_bound, -1) | np.roll(is_bound, -2)
    return np.asarray(firsts[is_bound & ~np.logical_or.reduceat(is_kept, firsts)])


def split(shard: Shard, how: Split, spill: SpillStore) -> Shard:
    """The object's stream, its hidden events and its marks, in which a signal's state is left only where it changes."""
    events = shard[how.name]
    roles, size = events.columns[ROLES][:].astype(np.uint8), events.times.size
    is_idle, has_changed = {}, {}  # by key: (n_events,) readings that are no change, and those that are one
    for signal in how.signals:
        readings = _readings(events, signal)
        is_idle[signal.key], has_changed[signal.key] = np.zeros(size, bool), np.zeros(size, bool)
        is_idle[signal.key][readings.rows] = ~readings.is_change
        has_changed[signal.key][readings.rows] = readings.is_change

    def is_event(keys: list[Key]) -> Mask:
        if not (keys := [key for key in keys if key in is_idle]):
            return np.ones(size, bool)
        idle, changed = (np.logical_or.reduce([masks[key] for key in keys]) for masks in (is_idle, has_changed))
        return np.asarray(changed | ~idle)

    is_kept = is_event(list(is_idle) if how.values is not None else [])
    for name in how.values or ():
        is_kept |= ~np.isnan(events.columns[name][:])
    is_bound = np.zeros(size, bool)
    is_bound[_bounding_rows(events, is_kept, how.keeps_end)] = True
    codes: dict[Column, Array] = {}
    for key, blank in how.blanks.items():
        is_blank = is_bound | ~is_event(how.shown[key])
        codes[key] = events.columns[key][:].astype(np.result_type(events.columns[key].dtype, np.min_scalar_type(blank)))
        codes[key][is_blank] = blank
    is_visible = roles & 1 > 0
    streams = {
        how.name: (is_kept & is_visible, codes | {name: events.columns[name][:] for name in how.numbers}),
        how.hidden: ((is_kept & ~is_visible) | is_bound, codes),
    }
    for k, (mark, keys) in enumerate(how.marks.items()):
        coded = how.mark_codes.get(mark)
        is_marked = (roles >> (k + 1) & 1 > 0) & is_event(keys)
        streams[mark] = is_marked, {coded: events.columns[coded][:]} if coded else {}
    made = {
        stream: Events(events.starts, events.times, events.grain, dict(columns)).among(is_in)
        for stream, (is_in, columns) in streams.items()
    }
    return {stream: each.kept(spill) for stream, each in (shard | made).items()}


def tally(shard: Shard, streams: list[str], sizes: dict[Key, int]) -> tuple[dict[str, int], dict[Key, Counts]]:
    """The number of events of each stream, and by column (n_codes,) those of each code in `streams`."""
    counts = {
        key: np.sum([np.bincount(shard[stream].columns[key][:], minlength=size) for stream in streams], axis=0)
        for key, size in sizes.items()
    }
    return {stream: events.times.size for stream, events in shard.items()}, counts
