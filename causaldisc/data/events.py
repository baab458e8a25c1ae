"""The events of a shard of instances, sorted by instance and time.

A shard is a range of instances, which it numbers from 0. A stream is one named set of events: those of an object, or
some of them, such as the targets. A run is a stretch of consecutive rows that belong to one instance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.grains import microseconds
from causaldisc.runtime.arrays import Codes, Counts, Grains, Indices, Mask, Microseconds
from causaldisc.runtime.compiled import kernel, trailing_zeros, typed
from causaldisc.runtime.spill import Kept, SpillStore

Times = TypeVar("Times", Microseconds, Grains)
Column = str | tuple[str, ...]  # a number's name, or the dimensions whose states a code stands for
_EVENTS_AN_EDGE = 16  # in a stream with fewer, edges are quick to find and not worth their memory
_EVENTS_A_STEP = 4  # from one row to the next; past more, a binary search is quicker than a walk
_ROWS_A_GAP = 40  # Shell sort starts with a gap of about an instance's events over this; fewer take an insertion sort


@kernel
def _edges(
    starts: Indices,
    times: Grains,
    grain: int,
    instances: Indices,
    index_times: Microseconds,
    ages: Microseconds,
    low: Indices,
    out: Indices,
) -> None:
    """The binary searches for all ages go in step and without branches, which the processor overlaps.

    low: (n_ages,) working space.
    """
    one = np.uint64(1)
    has_many_rows = len(times) < _EVENTS_A_STEP * len(instances)
    for row in range(len(instances)):
        first, index_time = np.uint64(starts[instances[row]]), index_times[row]
        left = np.uint64(starts[instances[row] + 1]) - first
        if has_many_rows and row and instances[row] == instances[row - 1] and index_time >= index_times[row - 1]:
            for k in range(len(ages)):  # each edge moves on from where the last row left it
                while low[k] < first + left and times[low[k]] * grain <= index_time - ages[k]:
                    low[k] += one
                out[row, k] = low[k]
            continue
        for k in range(len(ages)):
            low[k] = first
        while left:
            half = (left + one) >> one
            for k in range(len(ages)):
                low[k] += half * np.uint64(times[low[k] + half - one] * grain <= index_time - ages[k])
            left -= half
        for k in range(len(ages)):
            out[row, k] = low[k]


@kernel
def _where(starts: Indices, codes: Codes, is_wanted: Mask, new_starts: Indices, rows: Indices) -> int:
    """Fills `rows` with the wanted events, and `new_starts` with where each instance's begin. Gives their number."""
    size = 0
    for first in range(0, len(codes), 64):  # the events' answers as the bits of one number, which takes no branch
        wanted = np.uint64(0)
        for k in range(np.uint64(min(64, len(codes) - first))):
            wanted |= np.uint64(is_wanted[np.uint32(codes[np.uint64(first) + k])]) << k
        while wanted:
            rows[size] = first + np.int64(trailing_zeros(wanted))
            size, wanted = size + 1, wanted & (wanted - np.uint64(1))
    passed = 0
    for instance in range(1, len(starts)):
        while passed < size and rows[passed] < starts[instance]:
            passed += 1
        new_starts[instance] = passed
    return size


@kernel
def _group(groups: Indices, lengths: Counts, starts: Indices, order: Indices) -> bool:
    """The counting sort behind `grouping`. Says whether the rows are in order already, and else fills `order`.

    lengths: empty for None.
    starts: (count + 2,) at first 0. `starts[group + 1]` moves from the group's start to its end.
    """
    is_sorted, previous = True, 0
    for run in range(len(groups)):
        starts[np.uint32(groups[run] + 2)] += lengths[run] if len(lengths) else 1
        is_sorted, previous = is_sorted & (groups[run] >= previous), groups[run]
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    row = 0
    for run in range(0 if is_sorted else len(groups)):
        after, length = np.uint32(groups[run] + 1), lengths[run] if len(lengths) else 1
        at = starts[after]
        order[np.uint32(at)], starts[after] = row, at + length
        for k in range(1, length):
            order[at + k] = row + k
        row += length
    return is_sorted


@kernel
def _sort_within(starts: Indices, times: Grains, order: Indices) -> None:
    """Shell sort of each instance's `times` in place. `order` is moved alike."""
    for instance in range(len(starts) - 1):
        first, end = starts[instance], starts[instance + 1]
        gap = 1
        while _ROWS_A_GAP * gap < end - first:
            gap = 3 * gap + 1
        while gap:
            for i in range(first + gap, end):
                time, row, j = times[i], order[i], i
                while j >= first + gap and times[j - gap] > time:
                    times[j], order[j] = times[j - gap], order[j - gap]
                    j -= gap
                times[j], order[j] = time, row
            gap //= 3


def grouping(groups: Indices, lengths: Counts | None, count: int) -> tuple[Indices, Indices | None]:
    """A stable sort of rows by their group, of which there are `count`.

    groups, lengths: (n_runs,) each run's group and number of rows. Without `lengths`, each run is one row.
    Gives (count + 1,) where each group starts, and (n_rows,) the rows in sorted order; None if they are in it already.
    """
    starts = np.zeros(count + 2, np.int32)
    order = np.empty(len(groups) if lengths is None else int(lengths.sum()), np.int32)
    lengths = np.empty(0, np.int32) if lengths is None else typed(lengths, np.int32)
    is_sorted = _group(typed(groups, np.int32), lengths, starts, order)
    return (starts[1:], None) if is_sorted else (starts[:-1], order)


def arrange(
    instances: Indices, lengths: Counts | None, times: Times, count: int
) -> tuple[Indices, Times, Indices | None]:
    """Sorts the events of `count` instances by instance and time. Ties come in no set order.

    instances, lengths: (n_runs,) as `grouping` takes them.
    times: (n_events,)
    Gives `Events.starts`, `Events.times`, and (n_events,) the rows in sorted order; None if they are in it already.
    """
    starts, order = grouping(instances, lengths, count)
    times = times if order is None else times.take(order)
    is_back = np.zeros(len(times) + 1, bool)
    np.less(times[1:], times[:-1], out=is_back[1:-1])
    is_back[starts] = False
    if is_back.any():
        times, order = (times.copy(), np.arange(len(times), dtype=np.int32)) if order is None else (times, order)
        _sort_within(starts, times, order)
    return starts, times, order


class _Search(NamedTuple):
    asked: tuple[Indices, Microseconds, Microseconds]  # the arguments of `Events.edges`
    edges: Indices


@dataclass(frozen=True)
class Events:
    """One stream of one shard. `[:]` reads an array that may be on disk."""

    starts: Kept  # (n_instances + 1,) where each instance's events begin
    times: Kept  # (n_events,) in multiples of the grain, in the narrowest type that holds them
    grain: int = 1
    columns: dict[Column, Kept] = field(default_factory=dict)  # (n_events,) numbers or codes
    _searched: list[_Search] = field(default_factory=list, init=False, repr=False, compare=False)

    @staticmethod
    def of(instances: Indices, times: Microseconds, count: int) -> "Events":
        """From (n_events,) instances and times in any order. `count` is the number of instances."""
        starts, in_order, _ = arrange(instances, None, times, count)
        return Events(starts, in_order)

    def kept(self, spill: SpillStore) -> "Events":
        columns = {key: spill.keep(values[:]) for key, values in self.columns.items()}
        return Events(spill.keep(self.starts[:]), spill.keep(self.times[:]), self.grain, columns)

    def edges(self, instances: Indices, index_times: Microseconds, ages: Sequence[int] | Microseconds) -> Indices:
        """(n_rows, n_ages): the position after the last of a row's events that are at least each age old.

        instances, index_times: (n_rows,)
        ages: (n_ages,) rising, so the events from age k up to age k + 1 are `edges[row, k + 1] : edges[row, k]`.
        """
        out = np.empty((len(instances), len(ages)), np.int32)
        rows = typed(instances, np.int32), typed(index_times, np.int64)
        _edges(
            self.starts[:],
            self.times[:],
            self.grain,
            *rows,
            np.array(ages, np.int64),
            np.empty(len(ages), np.uint64),
            out,
        )
        return out

    def window_edges(self, instances: Indices, index_times: Microseconds, ages: Sequence[int]) -> Indices:
        """`edges`, not to be changed. The largest answer is remembered: a search asks about its rows many times."""
        asked = instances, index_times, np.array(ages)
        for known in self._searched[:]:
            if all(map(np.array_equal, asked, known.asked)):
                return known.edges
        edges = self.edges(instances, index_times, ages)
        is_largest = all(known.edges.size < edges.size for known in self._searched[:])
        if is_largest and _EVENTS_AN_EDGE * edges.size <= self.times.size:
            self._searched[:] = [_Search(asked, edges)]
        return edges

    def ticks(self, positions: Indices | slice = slice(None)) -> Microseconds:
        return microseconds(self.times[:][positions], self.grain)

    def owners(self) -> Indices:
        """(n_events,) each event's instance."""
        starts = self.starts[:]
        return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))

    def nearest(self, instances: Indices, index_times: Microseconds, forward: bool) -> Microseconds:
        """(n_rows,) the first event's time from each index time on (or NEVER), or the last up to it (or ALWAYS)."""
        at = self.edges(instances, index_times, [int(forward)])[:, 0]
        exists = at < self.starts[:][instances + 1] if forward else at > self.starts[:][instances]
        times = np.full(len(instances), NEVER if forward else ALWAYS)
        times[exists] = self.ticks(at[exists] - (not forward))
        return times

    def where(self, column: Column, is_wanted: Mask) -> "Events":
        """The events whose code in `column` is wanted. `is_wanted` is (n_codes,)."""
        codes, starts = self.columns[column][:], np.zeros(self.starts.size, np.int32)
        rows = np.empty(len(codes), np.int32)
        rows = rows[: _where(self.starts[:], codes, typed(is_wanted, bool), starts, rows)]
        return self._picked(starts, rows)

    def among(self, is_kept: Mask) -> "Events":
        """The events in a mask, (n_events,)."""
        rows = np.flatnonzero(is_kept)
        return self._picked(np.searchsorted(rows, self.starts[:]).astype(np.int32), rows)

    def of_instances(self, instances: Indices) -> "Events":
        """The events of these rising, distinct instances, which are numbered anew from 0."""
        starts = self.starts[:]
        if len(instances) == len(starts) - 1:
            return self
        sizes = starts[instances + 1] - starts[instances]
        firsts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
        return self._picked(firsts, np.repeat(starts[instances] - firsts[:-1], sizes) + np.arange(firsts[-1]))

    def merged(self, other: "Events") -> "Events":
        """These events and the other's, of the same instances, with the columns that these have."""
        owners, times = np.concatenate([self.owners(), other.owners()]), np.concatenate([self.ticks(), other.ticks()])
        starts, times, order = arrange(owners, None, times, self.starts.size - 1)
        joined = {key: np.concatenate([values[:], other.columns[key][:]]) for key, values in self.columns.items()}
        return Events(starts, times, 1, {key: v if order is None else v.take(order) for key, v in joined.items()})

    def _picked(self, starts: Indices, rows: Indices) -> "Events":
        columns: dict[Column, Kept] = {key: values[:].take(rows) for key, values in self.columns.items()}
        return Events(starts, self.times[:].take(rows), self.grain, columns)


Shard = dict[str, Events]  # by stream
