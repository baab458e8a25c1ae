"""When each instance is under observation."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from causaldisc.cohort import timeline
from causaldisc.cohort.design import BIRTH, END_OF_LIFE, EPISODE, TARGET, Design
from causaldisc.cohort.ending import inferred_ends
from causaldisc.cohort.rows import Scope
from causaldisc.config.selections import Limits, Reference
from causaldisc.config.settings import PeriodTable
from causaldisc.config.units import ALWAYS, DAY, NEVER
from causaldisc.data.events import Events
from causaldisc.data.grains import last_instant, on_grain, round_down, round_up
from causaldisc.data.lives import births, require_possible_births, require_same_zero
from causaldisc.data.records import Records
from causaldisc.data.selections import Periods
from causaldisc.data.store import Store
from causaldisc.data.times import span_ticks
from causaldisc.runtime.arrays import Floats, Indices, Mask, Microseconds


@dataclass(frozen=True)
class Spans:
    """Spans of time, both ends included, sorted by instance and time. Each array is (n_spans,)."""

    instance: Indices
    first: Microseconds
    last: Microseconds
    start: Microseconds  # of the period of observation that the span is part of

    def __len__(self) -> int:
        return len(self.instance)

    def take(self, chosen: Indices) -> "Spans":
        return Spans(
            self.instance.take(chosen), self.first.take(chosen), self.last.take(chosen), self.start.take(chosen)
        )

    def clip(self, first: Microseconds | int = ALWAYS, last: Microseconds | int = NEVER) -> "Spans":
        """Cut to these limits, each one time or (n_spans,). Spans that become empty are dropped."""
        first = self.first if first is ALWAYS else np.maximum(self.first, first)
        clipped = replace(self, first=first, last=self.last if last is NEVER else np.minimum(self.last, last))
        is_left = clipped.first <= clipped.last
        return clipped if is_left.all() else clipped.take(np.flatnonzero(is_left))

    def of_instances(self, is_kept: Mask) -> "Spans":
        """The spans of the instances in a mask, (n_instances,)."""
        return self.take(np.flatnonzero(is_kept[self.instance]))

    def on_grain(self, grain: int) -> "Spans":
        """With both ends moved inwards to multiples of the grain."""
        return replace(self, first=round_up(self.first, grain), last=round_down(self.last, grain)).clip()

    def locate(self, instances: Indices, times: Microseconds, n_instances: int) -> Indices:
        """For each pair of an instance and a time, the span that holds it, or -1."""
        span = Events.of(self.instance, self.first, n_instances).edges(instances, times, [0])[:, 0] - 1
        if not len(self):
            return span
        is_inside = (span >= 0) & (self.instance.take(span) == instances) & (times <= self.last.take(span))
        return np.where(is_inside, span, -1)

    def within(self, periods: Periods) -> "Spans":
        if len(periods) == 1:
            return self.clip(*periods[0])
        repeated = self.take(np.repeat(np.arange(len(self)), len(periods)))
        return repeated.clip(*np.tile(np.array(periods, np.int64).reshape(-1, 2), (len(self), 1)).T)

    def holding(self, times: Microseconds) -> "Spans":
        """The span of each instance that holds its time, if one does. times: (n_instances,)."""
        time = times.take(self.instance)
        return self.take(np.flatnonzero((self.first <= time) & (time <= self.last)))


def _ends(records: Records, ref: Reference, of: str | None = None) -> Microseconds:
    """A column of ends, as their last instants: a missing one is NEVER, and a date lasts its whole day."""
    require_same_zero(records, ref, of)
    ends = records.database.clock(ref).ticks(values := records.values(ref, of), NEVER)
    is_date = not records.database.unit and (values.dtype == pl.Date or on_grain(ends[ends < NEVER], DAY))
    return last_instant(ends, DAY if is_date else 1).clip(max=NEVER)


def _listed(records: Records, table: PeriodTable) -> Spans:
    """The periods that a table of observationPeriods lists."""
    database = records.database
    start, end = (Reference(object=table.object, dimension=column) for column in (table.start, table.end))
    for ref in (start, end):
        database.require(ref, "observationPeriods")
    of = database.model if database.is_static(table.object) else table.object
    owners = records.above(of, database.model)
    periods = pl.DataFrame(
        {
            "instance": np.arange(len(records), dtype=np.int32) if owners is None else owners,
            "first": database.clock(start).ticks(records.values(start, of)),
            "last": _ends(records, end, of),
        }
    )
    # Periods that overlap or touch are one.
    is_new = (pl.col("first") > pl.col("last").cum_max().shift().over("instance") + 1).fill_null(True)
    joined = (
        periods.filter(pl.col("first") < NEVER, pl.col("first") <= pl.col("last"))
        .sort("instance", "first", "last")
        .group_by("instance", is_new.cum_sum().alias("period"), maintain_order=True)
        .agg(pl.col("first").min(), pl.col("last").max())
    )
    instance, first, last = (joined[name].to_numpy(writable=True) for name in ("instance", "first", "last"))
    return Spans(instance, first, last, first)


def first_selected(design: Design, store: Store, mark: str) -> Microseconds:
    """Each instance's first event that passes the selections of one of the design's marks; NEVER for none."""
    if mark in store.sizes:
        return timeline.extent(store, [mark])[0]
    tests, records = design.marks[mark], store.records
    time = design.database.time_of(design.database.deepest([test.ref for test in tests], tests[0].place))
    assert time
    return np.where(records.matching(tests), records.times(time), NEVER)


def birth_times(design: Design, store: Store) -> Floats | None:
    """(n_instances,) in microseconds, or NaN; None if the config gives no births."""
    if design.birth:
        times = first_selected(design, store, BIRTH)
        return np.where(times < NEVER, times, np.nan)
    ref = design.config.birth_dimension
    return births(store.records, ref) if ref else None


def _within_lives(design: Design, store: Store, spans: Spans) -> Spans:
    """Cut at the events of endOfLifeSelections. A target there, just after observation, draws observation on to it."""
    config, died = design.config, first_selected(design, store, END_OF_LIFE)
    is_date = (died < NEVER) & (died % DAY == 0) & (not design.database.unit)
    ends = np.where(is_date, last_instant(died, DAY), died)
    spans = spans.clip(last=ends[spans.instance])
    if grace := span_ticks(config.end_of_life_grace, config.unit):
        end = ends[spans.instance]
        is_final = np.diff(spans.instance, append=-1) != 0
        is_target = timeline.between(store, [TARGET], spans.instance, died[spans.instance], end) > 0
        spans = replace(spans, last=np.where(is_final & is_target & (end - grace <= spans.last), end, spans.last))
    return spans


def observe(
    design: Design, store: Store, scope: Scope, open_ended: bool = False, seen: Microseconds | None = None
) -> Spans:
    """The periods of observation of all instances. Those with none leave the `scope`.

    open_ended: an instance's silence does not end its observation; only the config or a final state can.
    seen: (n_instances,) a time by which each is known to have come under observation, events or not.
    """
    config, database, records = design.config, design.database, store.records
    everyone = np.arange(len(records), dtype=np.int32)
    periods = config.observation_periods
    if isinstance(periods, PeriodTable):
        spans = _listed(records, periods)
    else:
        first, last = timeline.observed_extent(store, design.streams(design.timed_objects))
        if design.reference_objects != design.timed_objects:
            first = timeline.observed_extent(store, design.streams(design.reference_objects))[0]
        first = first if seen is None else np.minimum(first, seen)
        last = inferred_ends(design, store, last, open_ended) if design.infers_end else np.full(len(records), NEVER)
        if isinstance(periods, Limits):
            limits = database.limits(periods.start, periods.to, "observationPeriods")
            first = first if periods.start is None else np.full(len(records), limits[0])
            last = last if periods.to is None else np.full(len(records), limits[1])
        if ref := config.start_of_life_dimension:
            first = records.times(database.require(ref, "startOfLifeDimension", plain=True))
            require_same_zero(records, ref)
        if ref := config.end_of_life_dimension:
            last = _ends(records, database.require(ref, "endOfLifeDimension", plain=True))
        spans = Spans(everyone, first, last, first)
    if ref := config.birth_dimension:
        end = None if isinstance(periods, PeriodTable) else config.end_of_life_dimension
        require_possible_births(records, database.require(ref, "birthDimension", plain=True), end)
    if design.episode:
        begun = first_selected(design, store, EPISODE)[spans.instance]
        begun = np.maximum(begun, spans.first) if periods else begun
        spans = replace(spans, first=begun, start=begun)
    if design.end_of_life:
        spans = _within_lives(design, store, spans)
    spans = spans.clip(last=min(database.horizon, NEVER - 1))
    scope.require(scope.among(spans.instance), "never under observation", always=False)
    return spans
