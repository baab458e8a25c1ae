"""The designs in which each instance has one index time, given by the config, or none."""

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import ALL_TIME, INDEX, SPACE, TARGET, Design
from causaldisc.cohort.first_targets import drop_earlier_targets, first_targets
from causaldisc.cohort.observation import Spans, first_selected, observe
from causaldisc.cohort.rows import IndexRows, Scope
from causaldisc.cohort.silences import is_silent, next_gap, silence_warnings, silences_at
from causaldisc.config.units import DAY, NEVER
from causaldisc.data.grains import last_instant, round_down
from causaldisc.data.store import Store
from causaldisc.data.values import as_text
from causaldisc.runtime.arrays import Floats, Mask, Microseconds


def index_times(design: Design, store: Store, scope: Scope) -> Microseconds:
    """(n_instances,) each index time. An instance with none gets NEVER, and leaves the scope."""
    config, records = design.config, store.records
    if design.space:
        times = timeline.extent(store, [SPACE])[0]
        scope.require(times < NEVER, "no event in targetAndSurrogateTargetEventSpace")
    elif ref := config.index_time_dimension:
        times = records.times(design.database.require(ref, "indexTimeDimension", plain=True))
        scope.require(times < NEVER, "no indexTimeDimension")
    else:
        times = first_selected(design, store, INDEX)
        scope.require(times < NEVER, "no event in indexSelections")
    return (times + design.grid.ticks(config.index_offset)).clip(max=NEVER)


def _observed_at(design: Design, store: Store, scope: Scope, times: Microseconds, is_followed: bool) -> Spans:
    """The period of observation that holds each instance's index time."""
    config = design.config
    # An index time shows that its instance is observed, so no event need come before it.
    spans = observe(design, store, Scope(scope.kept), open_ended=not is_followed, seen=times).holding(times)
    scope.require(scope.among(spans.instance), "not under observation at the index time")
    if config.min_history:
        is_long = times[spans.instance] - spans.start >= design.grid.ticks(config.min_history)
        scope.require(scope.among(spans.instance[is_long]), "less history than minHistory")
    return spans


def _hazard_shares(entry: Microseconds, leaving: Microseconds, is_target: Mask) -> Floats:
    """(n_rows,) the share of the cumulative hazard (Nelson-Aalen) that falls within each row's follow-up.

    With that as person-time, a constant rate fits however the hazard changes with time since the index.
    entry, leaving: (n_rows,) when follow-up begins and ends, counted from the index time.
    """
    times, events = np.unique(leaving[is_target], return_counts=True)
    present = np.searchsorted(np.sort(entry), times, "right") - np.searchsorted(np.sort(leaving), times)
    hazard = np.concatenate([[0], np.cumsum(events / present)])
    shares: Floats = hazard[np.searchsorted(times, leaving, "right")] - hazard[np.searchsorted(times, entry)]
    return shares / (hazard[-1] or 1)


def _risk_opens(design: Design, store: Store, times: Microseconds) -> Microseconds:
    """(n_instances,) when the time at risk begins, after these index times."""
    floor, time_at_risk = store.floor(design.object), design.config.time_at_risk
    return round_down(times, floor) + (design.grid.ticks(time_at_risk[0]) if time_at_risk else floor)


def _followed(design: Design, store: Store, scope: Scope, times: Microseconds, spans: Spans) -> IndexRows:
    """One row an instance, followed through timeAtRisk until its target or the end of its observation."""
    grid = design.grid
    end = design.config.time_at_risk[1] if design.config.time_at_risk else None
    zero, opens = round_down(times, store.floor(design.object)), _risk_opens(design, store, times)
    closes = np.full(len(times), NEVER) if end is None else zero + grid.ticks(end)
    if end is not None and not design.database.unit and grid.size >= DAY and not (times[scope.kept] % DAY).any():
        closes = last_instant(closes, DAY)  # from a date, the last day counts whole
    spans = spans.clip(opens[spans.instance], closes[spans.instance]).clip(
        *timeline.recorded_span(store, design.object)
    )
    spans = spans.clip(design.period[0][0], design.period[-1][1])
    spans = spans.clip(last=next_gap(design, store, spans.first) - 1)  # a target in the gap would go unseen
    scope.require(scope.among(spans.instance), "no follow-up in the time at risk")
    spans = spans.of_instances(scope.kept)
    target_time, zero = first_targets(design, store)[spans.instance], zero[spans.instance]
    target, duration = target_time <= spans.last, np.minimum(target_time, spans.last) - zero
    shares = _hazard_shares(spans.first - zero, duration, target)
    return IndexRows(spans.instance, times[spans.instance], target, spans.start, shares, "rate", duration)


def _outcomes(design: Design, store: Store, scope: Scope) -> Mask:
    """(n_instances,) who has a target that is a fact about the instance, with no time."""
    records = store.records
    if not design.database.is_static(design.object):
        return timeline.extent(store, [TARGET])[0] < NEVER
    for test in design.target:
        scope.require(
            as_text(records.values(test.ref)).is_not_null().to_numpy(), f"no value of {test.ref}", always=False
        )
    return records.matching(design.target)


def indexed_rows(design: Design, store: Store, scope: Scope, with_targets: bool = True) -> IndexRows:
    """One row for each instance that stays in scope. Without targets, they are the rows that could be scored."""
    count = len(scope.kept)
    target = _outcomes(design, store, scope) if design.mode == "fixed" and with_targets else np.zeros(count, bool)
    if not design.is_timed:
        kept = np.flatnonzero(scope.kept).astype(np.int32)
        return IndexRows.binary(kept, np.zeros(len(kept), np.int64), target[kept], np.zeros(len(kept), np.int64))
    times = index_times(design, store, scope)
    if design.space:
        if design.period != ALL_TIME:
            drop_earlier_targets(design, store, scope)
            inside = np.logical_or.reduce([(start <= times) & (times <= end) for start, end in design.period])
            scope.require(inside, "first event in the space lies outside the target's period")
        target = timeline.extent(store, [TARGET])[0] == times
    if with_targets:
        # There a missing event says nothing, and whatever travels with a cause would take its place.
        silent = silences_at(design, store, times[scope.kept])
        scope.require(~is_silent(silent, times), "index time that a table does not cover", always=False)
        scope.warnings += silence_warnings(design, silent, "the instances with an index time then")
    is_followed = design.mode == "followed" and with_targets
    spans = _observed_at(design, store, scope, times, is_followed)
    if design.mode == "followed":
        drop_earlier_targets(design, store, scope)
        is_free = first_targets(design, store) >= _risk_opens(design, store, times)
        scope.require(is_free, "had the target before the time at risk")
    if is_followed:
        return _followed(design, store, scope, times, spans)
    spans = spans.of_instances(scope.kept)
    return IndexRows.binary(spans.instance, times[spans.instance], target[spans.instance], spans.start)
