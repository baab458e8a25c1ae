"""Time at risk of a target event, and evenly spaced control times in it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import ALL_TIME, TARGET, Design
from causaldisc.cohort.first_targets import drop_earlier_targets, first_targets
from causaldisc.cohort.observation import Spans
from causaldisc.cohort.rows import IndexRows, Scope, Times, merged
from causaldisc.cohort.silences import covered_periods, silences
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.grains import common_grain, last_instant, round_down
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Indices, Keys, Mask, Microseconds
from causaldisc.runtime.caching import cached
from causaldisc.runtime.compiled import kernel
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import Stream, mix, salted, uniform

CONTROLS_PER_TARGET = 14  # a spacing that is a power of two then gives 10 to 20
_AMPLE_CONTROLS, _FEWEST_PER_TARGET = 150_000, 3.5  # with very many targets, more controls add little but time
_LEAST_PER_TARGET = 2  # however few rows a caller asks for
_RECURRING_CONTROLS = 200_000  # a few machines have short windows in long lives, which sparse controls would miss
MOST_CONTROLS = 200_000_000


@kernel
def _list_times(
    first: Microseconds, last: Microseconds, offsets: Keys, grain: int, step: int, owners: Indices, times: Microseconds
) -> int:
    size = 0
    for k in range(len(first)):
        time = first[k] + (offsets[k] - first[k] // grain) % step * grain
        while time <= last[k]:
            owners[size], times[size] = k, time
            time, size = time + step * grain, size + 1
    return size


def _control_times(
    first: Microseconds, last: Microseconds, offsets: Keys, grain: int, step: int
) -> tuple[Indices, Microseconds]:
    """Every `step`-th grain of each span, as (the span's number, time).

    first, last, offsets: (n_spans,). A grain is taken where its number equals the span's offset, modulo `step`.
    """
    room = len(first) + int((np.maximum(last - first, 0) // (step * grain)).sum())
    owners, times = np.empty(room, np.int64), np.empty(room, np.int64)
    size = _list_times(first, last, offsets, grain, step, owners, times)
    return owners[:size], times[:size]


@dataclass(frozen=True)
class AtRisk:
    """The targets, and the time at risk from which control times are drawn."""

    store: Store
    spans: Spans  # up to and with a first target; both ends are multiples of the grain
    targets: Times
    grain: int  # what the targets' times are multiples of
    floor: int  # what an event's time is rounded down to when it serves as an index time
    keys: Keys  # (n_instances,) the instances' ids
    seed: int
    is_recurring: bool  # whether every target of an instance counts, or only its first
    reference_streams: list[str]  # the events that a control time may be moved to
    companion_streams: list[str]  # those of them that count as recorded together with a target
    targets_are_companions: bool  # whether those streams hold the targets themselves
    most_controls: float = math.inf  # about so many are drawn at most, whatever for

    def of_instances(self, is_kept: Mask) -> "AtRisk":
        """The targets and time at risk of the instances in a mask, (n_instances,)."""
        is_left = is_kept[self.targets.instance]
        targets = Times._make(values[is_left] for values in self.targets)
        return replace(self, spans=self.spans.of_instances(is_kept), targets=targets)

    @cached
    def steps(self) -> float:
        """All time at risk, in grains."""
        spans = self.spans
        return float(round((spans.last - spans.first).sum(dtype=np.float64) / self.grain) + len(spans))

    def spacing(self, most: float = math.inf) -> int:
        """The microseconds between control times that give about `most` of them or fewer, but two for each target.

        It is the grain times a power of two, so that with a day's more data the control times are nearly the same.
        """
        n_targets = len(self.targets.time)
        wanted: float = min(CONTROLS_PER_TARGET * n_targets, max(_AMPLE_CONTROLS, _FEWEST_PER_TARGET * n_targets))
        if self.is_recurring:
            wanted = max(wanted, _RECURRING_CONTROLS)
        wanted = max(min(wanted, most, self.most_controls), _LEAST_PER_TARGET * n_targets)
        return self.grain << max(0, round(math.log2(self.steps / wanted)))

    @cached
    def coinciding(self) -> float:
        """The share of targets, to a tenth, that are recorded together with another event."""
        instance, time, _ = self.targets
        end = last_instant(time, self.grain if self.floor > 1 else 1)
        events = timeline.between(self.store, self.companion_streams, instance, time, end)
        if self.targets_are_companions:
            events -= timeline.between(self.store, [TARGET], instance, time, end)
        return round(float((events > 0).mean()), 1)

    def next_events(self, instance: Indices, time: Microseconds) -> Microseconds:
        """The index time of the first reference event from each time on, or NEVER."""
        event_times = timeline.nearest(self.store, self.reference_streams, instance, time)
        return np.where(event_times < NEVER, round_down(event_times, self.floor), NEVER)

    @cached
    def _offsets(self) -> Keys:
        """(n_spans,) a random integer for each span's instance."""
        return mix(salted(self.keys.take(self.spans.instance), self.seed, Stream.CONTROL_TIMES))

    def times_in(self, span: Indices, first: Microseconds, last: Microseconds, step: int) -> Times:
        """The control times, `step` grains apart, in some parts of the spans. Each array is (n_parts,)."""
        part, time = _control_times(first, last, self._offsets.take(span), self.grain, step)
        return Times(self.spans.instance[span[part]], time, self.spans.start[span[part]])

    def rows(self, spacing: int, moved: float) -> IndexRows:
        """The targets, and a control time every `spacing` microseconds. The share `moved` go on to the next event."""
        spans, step = self.spans, max(spacing // self.grain, 1)
        if self.steps / step > MOST_CONTROLS:
            raise InputError(
                f"targetSelections: gives more than the limit of {MOST_CONTROLS:,} index rows. Narrow the scope."
            )
        span, time = _control_times(spans.first, spans.last, self._offsets, self.grain, step)
        instance = spans.instance.take(span)
        if moved:
            # The offsets already depend on the seed.
            chosen = np.flatnonzero(uniform(self._offsets[span] + time, 0, Stream.MOVED_CONTROLS) < moved)
            time[chosen] = self.next_events(instance[chosen], time[chosen])
        kept = np.flatnonzero(time <= spans.last[span])
        rows = merged(self.targets, Times(instance[kept], time[kept], spans.start[span[kept]]), len(self.keys))
        return _without_controls_on_targets(rows)


def _without_controls_on_targets(rows: IndexRows) -> IndexRows:
    """A control time that falls on a target of its instance is that target."""
    is_new = (rows.instance[1:] != rows.instance[:-1]) | (rows.index_time[1:] != rows.index_time[:-1])
    group = np.cumsum(np.concatenate([[True], is_new]))
    has_target = np.zeros(len(rows) + 1, bool)
    has_target[group[rows.is_target]] = True
    return rows.take(np.flatnonzero(rows.is_target | ~has_target[group]))


def _companion_objects(design: Design) -> list[str]:
    """The reference objects, but for any that a target takes its time from, such as its visit, if others are left."""
    database, clock = design.database, design.database.time_of(design.object)
    same_clock = {name for name in database.lineage(design.object)[1:] if database.time_of(name) == clock}
    return [name for name in design.reference_objects if name not in same_clock] or design.reference_objects


def at_risk(design: Design, store: Store, observed: Spans, scope: Scope) -> AtRisk:
    """The part of the `observed` time in which a target could have been recorded, after enough history."""
    config, records, history = design.config, store.records, design.least_history
    drop_earlier_targets(design, store, scope)
    opens, closes = timeline.recorded_span(store, design.object)
    # Spans that end up empty are dropped once, at the end: each drop copies them all.
    last = np.minimum(observed.last, closes)
    spans = replace(observed, first=np.maximum(observed.first, observed.start + history).clip(min=opens), last=last)
    if config.target_occurrences == "first":
        begun = np.full(len(scope.kept), NEVER)
        begun[observed.instance[::-1]] = observed.first[::-1]
        first = first_targets(design, store)
        scope.require(first >= begun, "had the target before observation began", always=False)
        seen = observed.holding(first)
        is_unseen = scope.kept & (first < NEVER) & ~scope.among(seen.instance)
        scope.note("targets outside observation", int(is_unseen.sum()), "rows")
        is_early = scope.among(seen.instance[first[seen.instance] < seen.start + history])
        scope.require(~is_early, "had the target with no history before it, or less than the margin or minHistory")
        if not config.is_self_controlled:
            np.minimum(last, first.take(spans.instance), out=last)
    last[~scope.kept.take(spans.instance)] = ALWAYS
    if silent := silences(design, store):
        spans = spans.within(covered_periods(silent))
    if config.constrain_surrogate_targets_to_target_time_frame and design.period != ALL_TIME:
        spans = spans.within(design.period)
    if config.target_occurrences == "first":
        with_target = spans.holding(first)
        targets = Times(with_target.instance, first[with_target.instance], with_target.start)
    else:
        places, times = timeline.all_times(store, [TARGET], spans.instance, spans.first, spans.last)
        targets = Times(spans.instance[places], times, spans.start[places])
        scope.note("targets repeated, out of scope or without history", store.sizes[TARGET] - len(times), "rows")
    grain = common_grain(targets.time)
    spans = spans.on_grain(grain)
    scope.require(scope.among(spans.instance), "no time at risk", always=bool(config.min_history))
    return AtRisk(
        store=store,
        spans=spans,
        targets=targets,
        grain=grain,
        floor=store.floor(design.object),
        keys=records.keys,
        seed=config.seed,
        is_recurring=config.target_occurrences == "every",
        reference_streams=design.streams(design.reference_objects),
        companion_streams=design.streams(_companion_objects(design)),
        targets_are_companions=design.object in design.reference_objects,
    )
