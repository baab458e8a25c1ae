"""For how long variables hold, exactly, without a row for every point in time.

Each term gives the stretches of time in which it holds, from the events of its own cell. A variable's time is what its
terms, one after another, leave of the spans. A count's or an age's stretches follow from the events' times. Any other
term can change only where an event enters or leaves its window, or ends, and is evaluated once between such points.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.events import Events, Shard, arrange
from causaldisc.data.grains import microseconds, round_up
from causaldisc.runtime.arrays import Counts, Floats, Indices, Microseconds
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.variables.aggregations import WindowAggregation, shard_bitmaps
from causaldisc.variables.batches import TermAddress, TermBatch

_LEAP = 8  # spans that are passed over at once, where none has a stretch


class Intervals(NamedTuple):
    """The stretches of time in which a variable holds, in order. Each array is (n_intervals,)."""

    span: Indices  # that it lies in
    first: Microseconds
    steps: Counts  # its length in grains


class _Stretches(NamedTuple):
    """Stretches of time that may overlap or be empty. Within an instance, neither end of a term's ever falls."""

    instance: Indices  # rising
    opens: Microseconds
    closes: Microseconds  # the first time that is no longer inside


class _CellEvents(NamedTuple):
    """The events of one cell, in order. Each array is (n_events,)."""

    instance: Indices
    time: Microseconds
    position: Indices  # in their stream


@kernel
def _intersect(
    spans: tuple[Indices, Microseconds, Microseconds],
    stretches: tuple[Indices, Microseconds, Microseconds],
    is_outside: bool,
    out: tuple[Indices, Microseconds, Microseconds],
) -> int:
    """The parts of the spans that lie in any of the stretches or, with `is_outside`, in none. Gives their number.

    out: takes each part's span and its two ends. It has room for as many as there are spans and stretches.
    """
    (instances, firsts, ends), (owners, opens, closes), (out_spans, out_opens, out_closes) = spans, stretches, out
    size, k, span = 0, 0, -1
    while (span := span + 1) < len(instances):
        instance = instances[span]
        while k < len(owners) and owners[k] < instance:
            k += 1
        if not (is_outside or (k < len(owners) and owners[k] == instance) or (k and owners[k - 1] == instance)):
            if k == len(owners):
                break
            while span + _LEAP < len(instances) and instances[span + _LEAP] < owners[k]:
                span += _LEAP
            continue
        reached, end = firsts[span], ends[span]  # all before `reached` is settled
        while k and owners[k - 1] == instance and closes[k - 1] > reached:  # they reach on from an earlier span
            k -= 1
        while k < len(owners) and owners[k] == instance and opens[k] < end and reached < end:
            low, high = max(opens[k], reached), min(closes[k], end)
            if low < high:
                if not is_outside and size and out_spans[size - 1] == span and low == reached:
                    out_closes[size - 1] = high
                elif not is_outside or reached < low:
                    out_spans[size] = span
                    out_opens[size], out_closes[size] = (reached, low) if is_outside else (low, high)
                    size += 1
                reached = high
            k += 1
        if is_outside and reached < end:
            out_spans[size], out_opens[size], out_closes[size] = span, reached, end
            size += 1
    return size


def _intersection(spans: _Stretches, stretches: _Stretches, is_outside: bool) -> tuple[Indices, _Stretches]:
    """As `_intersect`: the span of each part, and the parts."""
    room = len(spans.instance) + len(stretches.instance)
    span, opens, closes = out = np.empty(room, np.int32), np.empty(room, np.int64), np.empty(room, np.int64)
    size = _intersect(spans[:], stretches[:], is_outside, out)
    return span[:size], _Stretches(spans.instance.take(span[:size]), opens[:size], closes[:size])


def _is_plain_count(aggregation: WindowAggregation) -> bool:
    """Whether its terms only ask for so many events in a window, as most do."""
    return aggregation.operation == "COUNT" and not (aggregation.value or aggregation.below)


def _is_dear(aggregation: WindowAggregation) -> bool:
    """Whether its terms must be evaluated piece by piece."""
    return aggregation.operation == "UNDERWAY" or bool(aggregation.ages and not _is_plain_count(aggregation))


def _change_points(events: Events, aggregation: WindowAggregation) -> Iterator[tuple[Indices, Microseconds]]:
    owners, times = events.owners(), events.ticks()
    yield from ((owners, times + age) for age in aggregation.ages or () if age < NEVER)
    if aggregation.operation == "UNDERWAY" and aggregation.value:
        ends = events.columns[aggregation.value][:].astype(np.float64)
        yield owners[ends < NEVER], np.ceil(ends[ends < NEVER] + 1).astype(np.int64)


@dataclass(frozen=True)
class _Timer:
    """Finds when terms hold in one shard. All times that it gives are multiples of the grain."""

    shard: Shard
    grain: int
    _owners: dict[str, Indices] = field(default_factory=dict)  # by stream, as `Events.owners`
    _latest: dict[Hashable, _CellEvents] = field(default_factory=dict)

    def _on_grain(self, times: Microseconds, aggregation: WindowAggregation) -> Microseconds:
        """The first index times that see what happens at these times."""
        times = round_up(times, aggregation.floor)
        return times if aggregation.floor == self.grain else round_up(times, self.grain)

    def _in_cell(self, aggregation: WindowAggregation, cell: int) -> _CellEvents:
        """The latest are kept, as the next term is often about the same cell."""
        events = self.shard[aggregation.stream]
        wanted = np.searchsorted(aggregation.cell_starts, np.flatnonzero(aggregation.cell_ids == cell), "right") - 1
        if (key := (aggregation.stream, aggregation.column, wanted.tobytes())) not in self._latest:
            if aggregation.stream not in self._owners:
                self._owners[aggregation.stream] = events.owners()
            codes = aggregation.codes(events)
            positions = np.flatnonzero(codes == int(wanted[0]) if len(wanted) == 1 else np.isin(codes, wanted))
            times = microseconds(events.times[:].take(positions), events.grain)
            self._latest.clear()
            self._latest[key] = _CellEvents(self._owners[aggregation.stream].take(positions), times, positions)
        return self._latest[key]

    def _of_count(self, aggregation: WindowAggregation, term: TermAddress) -> _Stretches:
        """A window holds n events from the entry of each until the one n - 1 before it leaves."""
        assert aggregation.ages
        owners, times, _ = self._in_cell(aggregation, term.cell)
        newest = oldest = times
        if before := max(math.ceil(aggregation.threshold(term.cell, term.bit)) - 1, 0):
            enough = np.flatnonzero(owners[before:] == owners[:-before])
            owners, newest, oldest = owners.take(enough), times.take(enough + before), times.take(enough)
        opens, closes = (
            newest + aggregation.ages[0],
            oldest + aggregation.ages[1 + term.bit % aggregation.shape.windows],
        )
        return _Stretches(owners, self._on_grain(opens, aggregation), self._on_grain(closes, aggregation))

    def _of_age(self, aggregation: WindowAggregation, term: TermAddress) -> _Stretches:
        """From the time at which the age is reached, or up to it."""
        assert aggregation.value
        owners, _, positions = self._in_cell(aggregation, term.cell)
        births = self.shard[aggregation.stream].columns[aggregation.value][:].take(positions)
        if not (is_known := births < NEVER).all():
            owners, births = owners[is_known], births[is_known]
        reached = np.ceil(births + aggregation.threshold(term.cell, term.bit) * aggregation.parameter)
        times = self._on_grain(reached.clip(ALWAYS, NEVER).astype(np.int64), aggregation)
        if aggregation.below:
            return _Stretches(owners, np.full(len(owners), ALWAYS), times)
        return _Stretches(owners, times, np.full(len(owners), NEVER))

    def _for_life(
        self, aggregation: WindowAggregation, terms: Sequence[TermAddress], spans: _Stretches
    ) -> list[_Stretches]:
        """Of terms without a window, which hold always or never."""
        instances = spans.instance[np.diff(spans.instance, prepend=-1) > 0]
        [bitmap] = shard_bitmaps(self.shard, instances, np.zeros(len(instances), np.int64), [aggregation])
        holding = (instances.take(bitmap.rows_of(term.cell, term.bit)) for term in terms)
        return [_Stretches(owners, np.full(len(owners), ALWAYS), np.full(len(owners), NEVER)) for owners in holding]

    def _by_pieces(
        self, aggregation: WindowAggregation, terms: Sequence[TermAddress], spans: _Stretches
    ) -> list[_Stretches]:
        """Of any terms of one aggregation, from the start of each instance's spans to their end."""
        events = aggregation.events_in_cells(aggregation.own_columns(self.shard))
        firsts = np.flatnonzero(np.diff(spans.instance, prepend=-1))
        # No term holds without events. The other instances are numbered anew.
        if not len(kept := np.flatnonzero(np.diff(events.starts[:]).take(spans.instance[firsts]))):
            return [_Stretches._make(values[:0] for values in spans)] * len(terms)
        instances = spans.instance[firsts[kept]]
        opens, closes = np.minimum.reduceat(spans.opens, firsts)[kept], np.maximum.reduceat(spans.closes, firsts)[kept]
        events = events.of_instances(instances)
        points: list[tuple[Indices, Microseconds]] = [(np.arange(len(kept), dtype=np.int32), opens)]
        for owners, changes in _change_points(events, aggregation):
            times = self._on_grain(changes, aggregation)
            is_inside = (opens.take(owners) < times) & (times < closes.take(owners))
            points.append((owners[is_inside], times[is_inside]))
        owners, times = map(np.concatenate, zip(*points, strict=True))
        starts, times, _ = arrange(owners, None, times, len(kept))
        owners, ends = Events(starts, times).owners(), np.roll(times, -1)
        ends[starts[1:] - 1] = closes
        [bitmap] = shard_bitmaps({aggregation.stream: events}, owners, times, [aggregation])
        holding = (bitmap.rows_of(term.cell, term.bit) for term in terms)
        return [_Stretches(instances.take(owners.take(rows)), times.take(rows), ends.take(rows)) for rows in holding]

    def _stretches(
        self, aggregation: WindowAggregation, terms: Sequence[TermAddress], spans: _Stretches
    ) -> list[_Stretches]:
        """In which each term holds, were it not negated. They need be right only within the spans."""
        if _is_dear(aggregation):
            return self._by_pieces(aggregation, terms, spans)
        if aggregation.operation == "AGE":
            return [self._of_age(aggregation, term) for term in terms]
        if aggregation.ages:
            return [self._of_count(aggregation, term) for term in terms]
        return self._for_life(aggregation, terms, spans)

    def intervals(self, batch: TermBatch, spans: _Stretches) -> Iterator[Intervals]:
        """Of a batch's variables: one, or several that are each a term of the same aggregation."""

        def cost(term: TermAddress) -> tuple[bool, bool]:
            """The terms that are cheap, and leave little time, go first."""
            return _is_dear(batch.aggregations[term.aggregation]), term.negated

        *earlier, last = zip(*(sorted(terms, key=cost) for terms in batch.variables), strict=True)
        origins = None  # of what is left of the spans
        for [term] in earlier:
            [stretches] = self._stretches(batch.aggregations[term.aggregation], [term], spans)
            span, spans = _intersection(spans, stretches, term.negated)
            origins = span if origins is None else origins.take(span)
        for term, each in zip(last, self._stretches(batch.aggregations[last[0].aggregation], last, spans), strict=True):
            span, (_, opens, closes) = _intersection(spans, each, term.negated)
            yield Intervals(span if origins is None else origins.take(span), opens, (closes - opens) // self.grain)


def _each_intervals(
    shard: Shard, instances: Indices, first: Microseconds, last: Microseconds, batches: list[TermBatch], grain: int
) -> Iterator[Intervals]:
    ends = (typed(round_up(times, grain), np.int64) for times in (first, last + 1))
    timer, spans = _Timer(shard, grain), _Stretches(typed(instances, np.int32), *ends)
    return (intervals for batch in batches for intervals in timer.intervals(batch, spans))


def shard_intervals(
    shard: Shard,
    instances: Indices,
    first: Microseconds,
    last: Microseconds,
    numbers: Indices,
    batches: list[TermBatch],
    grain: int,
) -> list[Intervals]:
    """When each variable holds. The arguments are those of `shard_exposure`.

    numbers: (n_spans,) the spans' names in the result.
    """
    # The copy lets go of the room that was not needed.
    return [
        Intervals(numbers.take(span), times.copy(), steps)
        for span, times, steps in _each_intervals(shard, instances, first, last, batches, grain)
    ]


def shard_exposure(
    shard: Shard,
    instances: Indices,
    first: Microseconds,
    last: Microseconds,
    batches: list[TermBatch],
    grain: int,
    each: bool,
) -> Floats:
    """At how many multiples of the grain each variable holds: (1, n_variables) or, with `each`, (n_spans, n_variables).

    instances, first, last: (n_spans,) as in `Spans`.
    batches: each has one variable, or several that differ only in the threshold of their one term.
    """
    exposure = np.zeros((len(instances) if each else 1, sum(len(batch.variables) for batch in batches)))
    for variable, (span, _, steps) in enumerate(_each_intervals(shard, instances, first, last, batches, grain)):
        exposure[:, variable] = np.bincount(span, steps, len(exposure)) if each else steps.sum(dtype=np.float64)
    return exposure
