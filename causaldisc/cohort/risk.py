"""Time at risk of a target event, and evenly spaced moments in it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import ALL_TIME, EARLIER, TARGET, Design
from causaldisc.cohort.observation import Spans
from causaldisc.cohort.rows import IndexRows, Scope, merged
from causaldisc.config.units import ALWAYS, DAY, NEVER
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import Stream, mix, salted, uniform

MOMENTS_A_TARGET = 14  # a spacing that is a power of two then gives 10 to 20
_AMPLE_MOMENTS, _FEWEST_A_TARGET = 150_000, 3.5  # with very many targets, more moments add little but time
_RECURRING_MOMENTS = 200_000  # a few machines have short windows in long lives, which sparse moments would miss
MOST_MOMENTS = 200_000_000
Times = tuple[Array, Array, Array]  # instance, time, start of observation


@kernel
def _moments(first: Array, last: Array, offsets: Array, grain: int, step: int) -> tuple[Array, Array]:
    """The times in each stretch that lie `step` grains apart from its offset, and the stretch of each."""
    nearest, size = np.empty(len(first), np.int64), 0
    for k in range(len(first)):
        nearest[k] = first[k] + (offsets[k] - first[k] // grain) % step * grain
        if nearest[k] <= last[k]:
            size += (last[k] - nearest[k]) // (step * grain) + 1
    owners, times, size = np.empty(size, np.int64), np.empty(size, np.int64), 0
    for k in range(len(first)):
        for time in range(nearest[k], last[k] + 1, step * grain):
            owners[size], times[size] = k, time
            size += 1
    return owners, times


def drop_earlier_targets(design: Design, store: Store, scope: Scope) -> None:
    if design.period != ALL_TIME and design.config.constrain_model_scope_prior_to_target:
        scope.require(timeline.extent(store, [EARLIER])[0] >= design.period[0][0], "had the target before its period")


def target_span(design: Design, store: Store) -> tuple[int, int]:
    """Outside the span of its table, no target could have been recorded."""
    facts = store.stats[design.object]
    return facts.first, facts.last + store.floor(design.object) - 1


@dataclass(frozen=True)
class AtRisk:
    design: Design
    store: Store
    spans: Spans  # up to and with a first target; both ends are multiples of the grain
    targets: Times
    grain: int  # what the targets' times are multiples of

    @property
    def keys(self) -> Array:
        return self.store.records.keys

    @cached_property
    def steps(self) -> float:
        """All time at risk, in grains."""
        return float(round((self.spans.last - self.spans.first).sum(dtype=np.float64) / self.grain) + len(self.spans))

    def spacing(self, most: float = math.inf) -> int:
        """Ticks between moments, for about `most` of them or fewer, but two a target.

        It is rounded, so that tomorrow's moments are nearly today's.
        """
        targets = len(self.targets[0])
        wanted: float = min(MOMENTS_A_TARGET * targets, max(_AMPLE_MOMENTS, _FEWEST_A_TARGET * targets))
        if self.design.config.target_occurrences == "every":
            wanted = max(wanted, _RECURRING_MOMENTS)
        wanted = max(min(wanted, most), 2 * targets)
        return self.grain << max(0, round(math.log2(self.steps / wanted)))

    @cached_property
    def coinciding(self) -> float:
        """The share of targets, to a tenth, that are recorded together with another event."""
        instance, time, _ = self.targets
        design, end = self.design, time + (self.grain - 1 if self.store.floor(self.design.object) > 1 else 0)
        # The row that a target takes its time from, such as its visit, is no other event.
        database, clock = design.database, design.database.time_of(design.object)
        own = {name for name in database.lineage(design.object)[1:] if database.time_of(name) == clock}
        others = [name for name in design.reference_objects if name not in own] or design.reference_objects
        events = timeline.between(self.store, design.streams(others), instance, time, end)
        if design.object in design.reference_objects:
            events -= timeline.between(self.store, [TARGET], instance, time, end)
        return round(float((events > 0).mean()), 1)

    def next_events(self, instance: Array, time: Array) -> Array:
        found = timeline.nearest(self.store, self.design.streams(self.design.reference_objects), instance, time)
        floor = self.store.floor(self.design.object)
        return np.where(found < NEVER, found // floor * floor, NEVER)

    @cached_property
    def _offsets(self) -> Array:
        return mix(salted(self.keys.take(self.spans.instance), self.design.config.seed, Stream.CONTROL_TIMES))

    def rows(self, spacing: int, moved: float) -> IndexRows:
        """The targets, and a moment every `spacing` ticks, of which the share `moved` go to the next event."""
        spans, step = self.spans, max(spacing // self.grain, 1)
        if self.steps / step > MOST_MOMENTS:
            raise InputError(
                f"targetSelections: gives more than the limit of {MOST_MOMENTS:,} index rows. Narrow the scope."
            )
        owner, time = _moments(spans.first, spans.last, self._offsets, self.grain, step)
        keys, instance = self._offsets, spans.instance.take(owner)
        if moved:
            chosen = np.flatnonzero(uniform(keys[owner] + time, 0, Stream.MOVED_CONTROLS) < moved)
            time[chosen] = self.next_events(instance[chosen], time[chosen])
        kept = np.flatnonzero(time <= spans.last[owner])
        rows = merged(self.targets, (instance[kept], time[kept], spans.start[owner[kept]]), len(self.keys))
        # A moment that falls on a target is that target.
        is_new = np.concatenate(
            [[True], (rows.instance[1:] != rows.instance[:-1]) | (rows.index_time[1:] != rows.index_time[:-1])]
        )
        same = np.cumsum(is_new)
        is_taken = np.zeros(len(rows) + 1, bool)
        is_taken[same[rows.is_target]] = True
        return rows.take(np.flatnonzero(rows.is_target | ~is_taken[same]))


def at_risk(design: Design, store: Store, observed: Spans, scope: Scope) -> AtRisk:
    config, grid = design.config, design.grid
    drop_earlier_targets(design, store, scope)
    history = max(grid.nearest_age(-grid.margin), grid.ticks(config.min_history))
    opens, closes = target_span(design, store)
    # Stretches that end up empty are dropped once, at the end: each drop copies them all.
    last = np.minimum(observed.last, closes)
    spans = replace(observed, first=np.maximum(observed.first, observed.start + history).clip(min=opens), last=last)
    if config.target_occurrences == "first":
        begun = np.full(len(scope.kept), NEVER)
        begun[observed.instance[::-1]] = observed.first[::-1]
        first = timeline.nearest(store, [TARGET], np.arange(len(begun), dtype=np.int32), begun)
        seen = observed.holding(first)
        is_unseen = scope.kept & (first < NEVER) & ~scope.among(seen.instance)
        scope.note("targets outside observation", int(is_unseen.sum()), "rows")
        is_early = scope.among(seen.instance[first[seen.instance] < seen.start + history])
        scope.require(~is_early, "had the target with no history before it, or less than the margin or minHistory")
        np.minimum(last, first.take(spans.instance), out=last)
    last[~scope.kept.take(spans.instance)] = ALWAYS
    if config.constrain_surrogate_targets_to_target_time_frame and design.period != ALL_TIME:
        spans = spans.within(design.period)
    if config.target_occurrences == "first":
        ill = spans.holding(first)
        targets = ill.instance, first[ill.instance], ill.start
    else:
        places, times = timeline.all_times(store, [TARGET], spans.instance, spans.first, spans.last)
        targets = spans.instance[places], times, spans.start[places]
        scope.note("targets repeated, out of scope or without history", store.sizes[TARGET] - len(times), "rows")
    grain = math.gcd(DAY, int(np.gcd.reduce(targets[1])))
    spans = replace(spans, first=-(-spans.first // grain) * grain, last=spans.last // grain * grain).clip()
    scope.require(scope.among(spans.instance), "no time at risk", always=bool(config.min_history))
    return AtRisk(design, store, spans, targets, grain)
