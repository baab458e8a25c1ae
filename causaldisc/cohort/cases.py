"""The self-controlled design: the data that calls for it, and its rows.

Each case is compared with its own other time, before and after its targets. The control times lie at whole multiples
of one spacing from a target. Given that lattice, the target could have fallen on any of its points, so the conditional
likelihood of the rows is exact however wide the spacing is (as in a time-stratified case-crossover study).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import TARGET, Design
from causaldisc.cohort.observation import observe
from causaldisc.cohort.risk import AtRisk
from causaldisc.cohort.rows import IndexRows, Scope, Times, merged
from causaldisc.config.derived import Ending
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Indices, Microseconds
from causaldisc.runtime.randomness import Stream

# With m controls a target, a rate ratio r keeps m / (m + r) of its precision. Many targets can spare some.
_CONTROLS_A_TARGET, _AMPLE_CONTROLS, _FEWEST_A_TARGET = 50, 150_000, 6
_LEAST_A_TARGET = 2  # however few rows a caller asks for

_NEARLY_ALL = 0.95  # of the instances have the target
_LEAST_CASES = 30  # fewer may all have it by chance
# Targets for each case. A fleet that was not picked for its targets, and has this mean among the instances with any,
# has a quarter with none (Poisson). With more, the rate alone can explain why all have one.
_MOST_TARGETS_A_CASE = 1.85
_MOSTLY_FOLLOWED = 0.8  # of the cases are observed after their first target
_LEAST_TIME_AFTER = 0.1  # of a case's observation, on average; a last entry on closing a record takes less
# The target ends the record, whatever the config says, where cases have so many events before it and this share after.
_DENSE_RECORD, _HARDLY_ANY = 5, 0.02


def is_sample_of_cases(design: Design, store: Store, scope: Scope) -> bool:
    """Whether the instances in scope were picked for having the target, and are observed beyond it."""
    if store.sizes[TARGET] < max(_NEARLY_ALL * scope.kept.sum(), _LEAST_CASES):
        return False
    design = replace(design, ending=Ending(until="last_event"))  # only a stated end or an event shows observation
    spans = (
        observe(design, store, scope)
        .of_instances(scope.kept)
        .clip(last=timeline.recorded_span(store, design.object)[1])
    )
    span, times = timeline.all_times(store, [TARGET], spans.instance, spans.first, spans.last)
    cases, firsts = np.unique(spans.instance[span], return_index=True)
    if len(cases) < max(_NEARLY_ALL * scope.kept.sum(), _LEAST_CASES) or len(times) > _MOST_TARGETS_A_CASE * len(cases):
        return False
    first_target = np.full(len(scope.kept), NEVER)
    first_target[cases] = times[firsts]
    observed, after = (
        np.bincount(part.instance, part.last - part.first, len(scope.kept))[cases]
        for part in (spans, spans.clip(first=first_target[spans.instance]))
    )
    if (after > 0).mean() < _MOSTLY_FOLLOWED or (after / np.maximum(observed, 1)).mean() < _LEAST_TIME_AFTER:
        return False
    streams, at_target = design.streams(design.timed_objects), times[firsts]
    n_before = timeline.between(store, streams, cases, np.full(len(cases), ALWAYS), at_target - 1).sum()
    n_after = timeline.between(store, streams, cases, at_target + 1, np.full(len(cases), NEVER)).sum()
    return bool(n_before < _DENSE_RECORD * len(cases) or n_after > _HARDLY_ANY * n_before)


@dataclass(frozen=True)
class CaseTime(AtRisk):
    """The targets, and all the observed time of the instances that have one."""

    def spacing(self, most: float = math.inf) -> int:
        """The microseconds between the points of a target's lattice: the grain times a power of two."""
        spans, n_targets = self.spans, len(self.targets.time)
        steps = np.bincount(spans.instance, (spans.last - spans.first) / self.grain + 1)[self.targets.instance].sum()
        wanted = min(_CONTROLS_A_TARGET * n_targets, max(_AMPLE_CONTROLS, _FEWEST_A_TARGET * n_targets))
        wanted = _AMPLE_CONTROLS if self.is_recurring and wanted < _AMPLE_CONTROLS else wanted
        return self.grain << max(0, round(math.log2(steps / max(min(wanted, most), _LEAST_A_TARGET * n_targets))))

    def _lattices(self, step: int) -> tuple[Indices, Indices, Microseconds]:
        """The instance of each distinct lattice through a target, and then each point's span and time."""
        spans, spacing = self.spans, step * self.grain
        instance, phase = np.unique([self.targets.instance, self.targets.time % spacing], axis=1)
        first_span, end_span = (np.searchsorted(spans.instance, instance, side) for side in ("left", "right"))
        lattice, nth_span = timeline.spread(end_span - first_span)
        span = first_span[lattice] + nth_span
        earliest = spans.first[span] + (phase[lattice] - spans.first[span]) % spacing
        stretch, nth_point = timeline.spread((spans.last[span] - earliest) // spacing + 1)
        return instance, span[stretch], earliest[stretch] + nth_point * spacing

    def rows(self, spacing: int, moved: float) -> IndexRows:
        """The points of the targets' lattices. The share `moved` go on to the next event.

        A row's person-time is the time that it stands for, in spacings. A target's is that of the points on it.
        """
        spans, n_instances = self.spans, len(self.keys)
        owners, span, time = self._lattices(max(spacing // self.grain, 1))
        instance = spans.instance[span]
        if moved:
            points = IndexRows.binary(instance, time, np.zeros(len(time), bool), time)
            chosen = np.flatnonzero(points.draw(self.keys, self.seed, Stream.MOVED_CONTROLS) < moved)
            time[chosen] = self.next_events(instance[chosen], time[chosen])
        kept = np.flatnonzero(time <= spans.last[span])
        rows = merged(self.targets, Times(instance[kept], time[kept], spans.start[span[kept]]), n_instances)
        is_new = (rows.instance[1:] != rows.instance[:-1]) | (rows.index_time[1:] != rows.index_time[:-1])
        moment = np.cumsum(np.append(0, is_new))
        n_rows, has_target = np.bincount(moment)[moment], np.bincount(moment, rows.is_target)[moment] > 0
        n_points = np.where(rows.is_target, np.maximum(n_rows - 1, 1), 1)
        person_time = n_points / np.bincount(owners, minlength=n_instances)[rows.instance]
        rows = IndexRows(rows.instance, rows.index_time, rows.is_target, rows.start, person_time, "rate")
        return rows.take(np.flatnonzero(rows.is_target | ~has_target))


def case_time(design: Design, risk: AtRisk, scope: Scope) -> CaseTime:
    """The cases' part of a time at risk that runs on after the targets. All other instances leave the `scope`."""
    scope.require(scope.among(risk.targets.instance), "no target, which the self-controlled design needs", always=False)
    # Time in which a target would not have counted is no control for one.
    spans = risk.spans.of_instances(scope.kept).within(design.period).on_grain(risk.grain)
    return CaseTime(**vars(replace(risk, spans=spans)))


def ends_at_target(design: Design, cases: CaseTime) -> list[str]:
    """A warning where the end of observation comes from the events, and the target is often the last of them."""
    last_event = timeline.extent(cases.store, design.streams(design.timed_objects))[1]
    is_followed = last_event[cases.targets.instance] > cases.targets.time
    if not design.infers_end or is_followed.mean() >= _MOSTLY_FOLLOWED:
        return []
    return [
        "The target is often the last event of its record, but the self-controlled design needs observation that does "
        "not depend on the target. State the end with endOfLifeDimension or observationPeriods."
    ]
