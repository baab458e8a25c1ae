"""For how long variables hold, exactly, without a row for every point in time.

A variable can change only where an event enters or leaves a window, an event ends, or an age is reached. Time is cut
at those change points, and the variable is evaluated once for each piece. A plain count needs no such cuts.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.observation import Spans
from causaldisc.config.units import NEVER
from causaldisc.data.events import Events, Shard, arrange
from causaldisc.data.grains import round_up
from causaldisc.runtime.arrays import Counts, Floats, Indices, Microseconds
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.variables.aggregations import WindowAggregation, shard_bitmaps
from causaldisc.variables.batches import TermBatch

_Points = tuple[Indices, Microseconds]  # instances and times


class Intervals(NamedTuple):
    """The stretches of time in which a variable holds, in order. Each array is (n_intervals,)."""

    span: Indices  # that it lies in
    first: Microseconds
    steps: Counts  # its length in grains


def _change_points(events: Events, aggregation: WindowAggregation) -> Iterator[_Points]:
    for age in aggregation.ages or ():
        if age < NEVER:
            yield events.owners(), round_up(events.ticks() + age, aggregation.floor)
    if aggregation.operation in ("AGE", "UNDERWAY") and aggregation.value:
        births_or_ends = events.columns[aggregation.value][:].astype(np.float64)
        is_known = births_or_ends < NEVER
        for shift in aggregation.thresholds[0] * aggregation.parameter if aggregation.operation == "AGE" else [1]:
            times = np.ceil(births_or_ends[is_known] + shift).astype(np.int64)
            yield events.owners()[is_known], round_up(times, aggregation.floor)


def _pieces(points: list[_Points], spans: Spans, grain: int, n_instances: int) -> tuple[Indices, Microseconds, Counts]:
    """Cuts spans at these points. Gives each piece's span, its first time, and its length in grains."""
    instances, times = (np.concatenate(parts) for parts in zip((spans.instance, spans.first), *points, strict=True))
    times = round_up(times, grain)
    if points:
        _, times, order = arrange(instances, None, times, n_instances)
        span = spans.locate(instances if order is None else instances.take(order), times, n_instances)
    else:
        span = np.where(times <= spans.last, np.arange(len(spans)), -1)
    inside = np.flatnonzero(span >= 0)
    span, times = span[inside], times[inside]
    ends = spans.last[span] + 1
    np.copyto(ends[:-1], times[1:], where=span[1:] == span[:-1])
    return span, times, round_up(ends - times, grain) // grain


@kernel
def _count_intervals(
    starts: Indices,
    times: Microseconds,
    spans: tuple[Indices, Microseconds, Microseconds],
    least: int,
    ages: tuple[int, int],
    floor: int,
    grain: int,
    out: Microseconds,
) -> int:
    """When a window holds `least` events: from the entry of each until the one `least` - 1 before it leaves.

    starts, times: as in `Events`.
    spans: the instance, the first and the last time of each.
    ages: at which an event enters the window, and leaves it.
    out: (3, at least n_events + n_spans) takes the fields of `Intervals`. The result is their number.
    """
    size = 0
    for span in range(len(spans[0])):
        instance, reached, end = spans[0][span], spans[1][span], spans[2][span] + 1
        for event in range(starts[instance] + least - 1, starts[instance + 1]):
            opens = max(-(-(times[event] + ages[0]) // floor) * floor, reached)
            closes = min(-(-(times[event - least + 1] + ages[1]) // floor) * floor, end)
            first_step, end_step = -(-opens // grain), -(-closes // grain)
            if first_step < end_step:
                out[0, size], out[1, size], out[2, size] = span, first_step * grain, end_step - first_step
                size, reached = size + 1, closes
            if closes == end:
                break
    return size


def _is_plain_count(batch: TermBatch) -> bool:
    """Whether a batch's one variable only asks for so many events in a window, as most do."""
    (term, *others), aggregation = batch.variables[0], batch.aggregations[0]
    is_count = aggregation.operation == "COUNT" and not (aggregation.value or aggregation.below)
    return is_count and not (others or term.negated) and aggregation.shape.cells * aggregation.shape.bits == 1


def _exposed_pieces(
    shard: Shard, instances: Indices, first: Microseconds, last: Microseconds, batch: TermBatch, grain: int
) -> Intervals:
    """The pieces in which a batch's one variable holds."""
    streams = [each.events_in_cells(each.own_columns(shard)) for each in batch.aggregations]
    if (ages := batch.aggregations[0].ages) and _is_plain_count(batch):
        events, aggregation = streams[0], batch.aggregations[0]
        out = np.empty((3, events.times.size + len(instances)), np.int64)
        all_spans = typed(instances, np.int32), typed(first, np.int64), typed(last, np.int64)
        rule = math.ceil(aggregation.thresholds[0, 0]), (ages[0], ages[1]), aggregation.floor
        size = _count_intervals(events.starts[:], typed(events.ticks(), np.int64), all_spans, *rule, grain, out)
        return Intervals(*out[:, :size])
    # Only instances with events for every term that is not negated can be exposed. They are numbered anew.
    can_hold = np.ones(streams[0].starts.size - 1, bool)
    for k in {term.aggregation for term in batch.variables[0] if not term.negated}:
        starts = streams[k].starts[:]
        can_hold &= starts[1:] > starts[:-1]
    kept_instances, kept_spans = np.flatnonzero(can_hold), np.flatnonzero(can_hold.take(instances))
    if not len(kept_spans):
        return Intervals(kept_spans, first[:0], kept_spans)
    streams = [events.of_instances(kept_instances) for events in streams]
    renumbered, first = np.searchsorted(kept_instances, instances[kept_spans]).astype(np.int32), first[kept_spans]
    points = [point for pair in zip(streams, batch.aggregations, strict=True) for point in _change_points(*pair)]
    spans = Spans(renumbered, first, last[kept_spans], first)
    span, times, lengths = _pieces(points, spans, grain, len(kept_instances))
    small_shard = {str(k): events for k, events in enumerate(streams)}
    aggregations = [replace(aggregation, stream=str(k)) for k, aggregation in enumerate(batch.aggregations)]
    [holding] = batch.rows(shard_bitmaps(small_shard, renumbered[span], times, aggregations), len(times))
    return Intervals(kept_spans[span[holding]], times[holding], lengths[holding])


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
    intervals = []
    for batch in batches:
        span, times, steps = _exposed_pieces(shard, instances, first, last, batch, grain)
        is_new = np.ones(len(span), bool)
        is_new[1:] = (span[1:] != span[:-1]) | (times[1:] != times[:-1] + steps[:-1] * grain)
        firsts = np.flatnonzero(is_new)
        joined = Intervals(numbers[span[firsts]], times[firsts], np.add.reduceat(steps, firsts))
        intervals.append(Intervals._make(values[joined.steps > 0] for values in joined))
    return intervals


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
    batches: one for each variable.
    """
    exposure = np.zeros((len(instances) if each else 1, len(batches)))
    for variable, batch in enumerate(batches):
        span, _, lengths = _exposed_pieces(shard, instances, first, last, batch, grain)
        exposure[:, variable] = np.bincount(span * each, lengths, len(exposure))
    return exposure
