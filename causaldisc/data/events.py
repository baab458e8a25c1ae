"""The events of a shard of instances, sorted by instance and time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.runtime.spill import Kept, SpillStore

Column = str | tuple[str, ...]  # a number's name, or the dimensions whose states a code stands for


@kernel
def _edges(starts: Array, times: Array, grain: int, instances: Array, moments: Array, ages: Array, out: Array) -> None:
    # The searches for all ages go in step and without branches, which the processor overlaps.
    low, one = np.empty(len(ages), np.uint64), np.uint64(1)
    for row in range(len(instances)):
        first, moment = np.uint64(starts[instances[row]]), moments[row]
        left = np.uint64(starts[instances[row] + 1]) - first
        for k in range(len(ages)):
            low[k] = first
        while left:
            half = (left + one) >> one
            for k in range(len(ages)):
                low[k] += half * np.uint64(times[low[k] + half - one] * grain <= moment - ages[k])
            left -= half
        for k in range(len(ages)):
            out[row, k] = low[k]


@kernel
def _where(starts: Array, codes: Array, is_wanted: Array, new_starts: Array, rows: Array) -> int:
    size = 0
    for i in range(len(codes)):
        if is_wanted[np.uint32(codes[i])]:
            rows[size] = i
            size += 1
    passed = 0
    for instance in range(1, len(starts)):
        while passed < size and rows[passed] < starts[instance]:
            passed += 1
        new_starts[instance] = passed
    return size


@kernel
def _group(groups: Array, lengths: Array, starts: Array) -> Array:
    """Fills `starts`. Gives the order, or nothing if the rows are in it. Without `lengths`, each run is one row."""
    is_sorted = True
    for run in range(len(groups)):
        starts[np.uint32(groups[run] + 1)] += lengths[run] if len(lengths) else 1
        is_sorted &= groups[run] >= groups[max(run - 1, 0)]
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    order, cursor, row = np.empty(0 if is_sorted else starts[-1], np.int32), starts.copy(), 0
    for run in range(0 if is_sorted else len(groups)):
        own, length = np.uint32(groups[run]), lengths[run] if len(lengths) else 1
        at = cursor[own]
        order[np.uint32(at)], cursor[own] = row, at + length
        for k in range(1, length):
            order[at + k] = row + k
        row += length
    return order


@kernel
def _sort_within(starts: Array, times: Array, order: Array) -> None:
    """Shell sort of each instance's times, carrying `order` along."""
    for instance in range(len(starts) - 1):
        first, end = starts[instance], starts[instance + 1]
        gap = 1
        while 40 * gap < end - first:
            gap = 3 * gap + 1
        while gap:
            for i in range(first + gap, end):
                time, row, j = times[i], order[i], i
                while j >= first + gap and times[j - gap] > time:
                    times[j], order[j] = times[j - gap], order[j - gap]
                    j -= gap
                times[j], order[j] = time, row
            gap //= 3


def grouping(groups: Array, lengths: Array | None, count: int) -> tuple[Array, Array | None]:
    """Where each group starts, and the stable order that puts runs of rows together; None if they are."""
    starts, lengths = np.zeros(count + 1, np.int32), np.empty(0, np.int32) if lengths is None else lengths
    order = _group(typed(groups, np.int32), typed(lengths, np.int32), starts)
    return starts, order if len(order) else None


def arrange(instances: Array, lengths: Array | None, times: Array, count: int) -> tuple[Array, Array, Array | None]:
    """Sorts runs of events by instance and time. Gives the starts, the times and the order taken, if any."""
    starts, order = grouping(instances, lengths, count)
    times = times if order is None else times.take(order)
    is_back = np.zeros(len(times) + 1, bool)
    np.less(times[1:], times[:-1], out=is_back[1:-1])
    is_back[starts] = False
    if is_back.any():
        times, order = (times.copy(), np.arange(len(times), dtype=np.int32)) if order is None else (times, order)
        _sort_within(starts, times, order)
    return starts, times, order


@dataclass(frozen=True)
class Events:
    starts: Kept  # (instances + 1,) where each instance's events begin
    times: Kept  # in multiples of the grain, in the narrowest type that holds them
    grain: int = 1
    columns: dict[Column, Kept] = field(default_factory=dict)

    @staticmethod
    def of(instances: Array, times: Array, count: int) -> "Events":
        return Events(*arrange(instances, None, times, count)[:2])

    def kept(self, spill: SpillStore) -> "Events":
        columns = {key: spill.keep(values[:]) for key, values in self.columns.items()}
        return Events(spill.keep(self.starts[:]), spill.keep(self.times[:]), self.grain, columns)

    def edges(self, instances: Array, moments: Array, ages: Sequence[int] | Array) -> Array:
        """(rows, ages): the end of the events that are at least each age old at the row's moment. Ages rise."""
        out = np.empty((len(instances), len(ages)), np.int32)
        rows = typed(instances, np.int32), typed(moments, np.int64)
        _edges(self.starts[:], self.times[:], self.grain, *rows, np.array(ages, np.int64), out)
        return out

    def ticks(self, positions: Array | slice = slice(None)) -> Array:
        return self.times[:][positions].astype(np.int64) * self.grain

    def owners(self) -> Array:
        starts = self.starts[:]
        return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))

    def nearest(self, instances: Array, moments: Array, forward: bool) -> Array:
        """The time of the first event from each moment on, or of the last up to it; NEVER or ALWAYS for none."""
        at = self.edges(instances, moments, [int(forward)])[:, 0]
        exists = at < self.starts[:][instances + 1] if forward else at > self.starts[:][instances]
        times = np.full(len(instances), NEVER if forward else ALWAYS)
        times[exists] = self.ticks(at[exists] - (not forward))
        return times

    def where(self, column: Column, is_wanted: Array) -> "Events":
        """The events whose code in `column` is wanted."""
        codes, starts = self.columns[column][:], np.zeros(self.starts.size, np.int32)
        rows = np.empty(len(codes), np.int32)
        rows = rows[: _where(self.starts[:], codes, typed(is_wanted, bool), starts, rows)]
        return self._picked(starts, rows)

    def of_instances(self, instances: Array) -> "Events":
        """The events of these instances, which are numbered anew."""
        starts = self.starts[:]
        if len(instances) == len(starts) - 1:
            return self
        sizes = starts[instances + 1] - starts[instances]
        firsts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
        return self._picked(firsts, np.repeat(starts[instances] - firsts[:-1], sizes) + np.arange(firsts[-1]))

    def _picked(self, starts: Array, rows: Array) -> "Events":
        columns: dict[Column, Kept] = {key: values[:].take(rows) for key, values in self.columns.items()}
        return Events(starts, self.times[:].take(rows), self.grain, columns)


Shard = dict[str, Events]
