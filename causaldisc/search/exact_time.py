"""A model on all time at risk, under the rate link, however seldom its variables hold.

The time for which a variable holds is counted exactly. Only the mean of the baseline over that time is sampled: from
evenly spaced control times, which lie closer together wherever a rare variable holds. Each is weighted by the time that
it stands for. The spacings are powers of two on one grid, so the times of a wider one are among those of a closer one.
"""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causaldisc.cohort.risk import AtRisk
from causaldisc.cohort.rows import IndexRows, Times
from causaldisc.config.terms import variable_id
from causaldisc.data.events import arrange
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.search.fitting import Candidate
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.exposure import Intervals

# The control times that are asked for; up to twice as many come.
_TIMES_A_TARGET = 30  # with so many, the sampled mean adds little to the variance of a rate, however g varies
_EVEN_TIMES = (8000, 50_000)  # the fewest and the most over all time at risk
_LEAST_A_TARGET = 1.5  # where the targets are so many that this is more
_EXPOSED_TIMES = (200, 2000)  # the same where one variable holds. They give its mean baseline to about 7% and 2%
_STILL_FOLLOWED = 0.1  # of the exposed. Survival curves are cut off where fewer are left (Pocock's rule)
# The intervals of several variables are held in memory together: of at least so many, or for so many spans in all.
_AT_ONCE, _SPANS_AT_ONCE = 16, 8_000_000
_RAKINGS, _MOST_RAKED = 4, 4.0  # rounds of calibration, and the largest factor on a weight in one of them


@dataclass(frozen=True)
class Exposure:
    """When one variable holds. Lengths of time are in grains."""

    targets: Indices  # that it holds for, numbered among the targets
    time: float
    followed: float | None  # for so long after it first holds, a tenth of the exposed are still at risk. Only for risks
    step: int  # between its control times
    control_times: Times | None  # None where the evenly spaced ones are enough


def longest_followed(times: Floats) -> float:
    """`Exposure.followed`, from (n_exposed,) the time of each."""
    return float(np.quantile(times, 1 - _STILL_FOLLOWED, method="higher")) if len(times) else 0.0


def _step(time: float, n_targets: int, limits: tuple[float, float]) -> int:
    """The largest power of two that leaves enough control times in this much time."""
    wanted = np.clip(_TIMES_A_TARGET * n_targets, *limits)
    return 1 << int(math.log2(max(time / wanted, 1)))


class ExactTime:
    """Measures variables over the time at risk. It reads the events of each only once."""

    def __init__(self, study: Study, risk: AtRisk) -> None:
        self.study, self.risk = study, risk
        n_targets, (fewest, most) = len(risk.targets.time), _EVEN_TIMES
        most = int(min(most, risk.most_controls / 2))
        self.step = _step(risk.steps, n_targets, (fewest, max(most, _LEAST_A_TARGET * n_targets)))  # in grains
        self._known: dict[Variable, Exposure] = {}

    def of(self, study: Study) -> "ExactTime":
        """For a study that only adjusts otherwise. What has been measured is kept."""
        time = copy.copy(self)
        time.study = study
        return time

    def within(self, risk: AtRisk) -> "ExactTime":
        """For variables that hold only in a part of the time at risk. It gives the same times, for less work."""
        time = copy.copy(self)
        time.risk, time._known = risk, {}
        return time

    def _exposure(self, targets: Indices, intervals: Intervals) -> Exposure:
        (span, first, steps), risk = intervals, self.risk
        time = float(steps.sum(dtype=np.float64))
        step, followed, times = min(_step(time, len(targets), _EXPOSED_TIMES), self.step), None, None
        if self.study.config.estimate_risk:
            firsts = np.flatnonzero(np.diff(span, prepend=-1))
            followed = longest_followed((risk.spans.last.take(span.take(firsts)) - first.take(firsts)) / risk.grain + 1)
        if step < self.step:
            times = risk.times_in(span, first, first + (steps - 1) * risk.grain, step)
        return Exposure(targets, time, followed, step, times)

    def _measured(self, variables: list[Variable], evaluator: TermEvaluator) -> Iterator[tuple[Variable, Exposure]]:
        # Those about the same events stay together, as they can share work.
        risk, variables = self.risk, sorted(variables, key=variable_id)
        targets = evaluator.rows(risk.targets.instance, risk.targets.time, variables)
        at_once = max(_SPANS_AT_ONCE // max(len(risk.spans), 1), _AT_ONCE)
        for part in (slice(first, first + at_once) for first in range(0, len(variables), at_once)):
            measures = zip(targets[part], evaluator.intervals(risk.spans, risk.grain, variables[part]), strict=True)
            exposures = self.study.engine.map_local(lambda pair: self._exposure(*pair), measures)
            yield from zip(variables[part], exposures, strict=True)

    def exposures(self, variables: Sequence[Variable], evaluator: TermEvaluator | None = None) -> list[Exposure]:
        """evaluator: one for these variables, where the caller has it."""
        if new := [terms for terms in dict.fromkeys(variables) if terms not in self._known]:
            self._known |= self._measured(new, evaluator or TermEvaluator(self.study.dictionary, new))
        return [self._known[terms] for terms in variables]

    def rows(self, variables: Sequence[Variable]) -> IndexRows:
        """The targets, and weighted control times with enough for each variable. Their person-time is in `step`s."""
        risk, spans = self.risk, self.risk.spans
        draws = [
            (risk.targets, 1),
            (risk.times_in(np.arange(len(spans)), spans.first, spans.last, self.step), self.step),
        ]
        draws += [(each.control_times, each.step) for each in self.exposures(variables) if each.control_times]
        instance, time, start = map(np.concatenate, zip(*(times for times, _ in draws), strict=True))
        steps = np.repeat([step for _, step in draws], [len(times.time) for times, _ in draws])
        starts, time, order = arrange(instance, None, time, len(risk.keys))
        order, is_new = np.arange(len(time)) if order is None else order, np.append(np.diff(time, prepend=0) != 0, True)
        is_new[starts] = True
        # A time that was drawn twice keeps its closest spacing, which gave its chance. A target is always drawn.
        firsts = np.flatnonzero(is_new[:-1])
        drawn, step = np.minimum.reduceat(order, firsts), np.minimum.reduceat(steps.take(order), firsts)
        instance, is_target = instance.take(drawn).astype(np.int32), drawn < len(risk.targets.time)
        return IndexRows(instance, time.take(firsts), is_target, start.take(drawn), step / self.step, "rate")

    def calibrated(self, rows: IndexRows, variables: Sequence[ModelVariable]) -> IndexRows:
        """With the controls' weights raked, so that the rows of each variable add up to its exact time."""
        is_control, variables = ~rows.is_target, [v for v in variables if v.role != "default"]
        weights, whole = rows.person_time * is_control, (self.risk.steps - len(self.risk.targets.time)) / self.step
        times = [(each.time - len(each.targets)) / self.step for each in self.exposures([v.terms for v in variables])]
        total = float(weights.sum())
        for variable, wanted in list(zip(variables, times, strict=True)) * _RAKINGS:
            if 0 < (inside := float(weights.take(variable.rows).sum())) < total * (1 - 1e-9) and 0 < wanted < whole:
                odds_ratio = wanted / (whole - wanted) * (total - inside) / inside
                weights[variable.rows] *= (factor := float(np.clip(odds_ratio, 1 / _MOST_RAKED, _MOST_RAKED)))
                total += (factor - 1) * inside
        return replace(rows, person_time=np.where(is_control, weights * whole / (total or 1), rows.person_time))


def exact_time(study: Study, risk: AtRisk | None) -> ExactTime | None:
    """For models to be fitted on. The self-controlled design has none: it needs its own many rows in every case."""
    return ExactTime(study, risk) if risk and not study.config.is_self_controlled else None


@dataclass(frozen=True)
class ExactModel:
    """A model on the rows of an `ExactTime`."""

    time: ExactTime
    model: WorkingModel
    evaluator: TermEvaluator
    covered: frozenset[Variable]  # what the rows have enough control times for
    calibrated: frozenset[Variable]  # those of them whose rows add up to their exact time
    _columns: dict[Variable, Indices] = field(default_factory=dict)

    def _rows_of(self, variables: Sequence[Variable]) -> list[Indices]:
        rows, new = self.model.rows, [terms for terms in dict.fromkeys(variables) if terms not in self._columns]
        if new:
            self._columns.update(zip(new, self.evaluator.rows(rows.instance, rows.index_time, new), strict=True))
        return [self._columns[terms] for terms in variables]

    def exposures(self, variables: Sequence[Variable]) -> list[Exposure]:
        """Of variables about the same cells as those that are covered."""
        return self.time.exposures(variables, self.evaluator)

    def variables(self, variables: Sequence[ModelVariable]) -> list[ModelVariable]:
        """Covered variables of any other rows, on these."""
        columns = self._rows_of([variable.terms for variable in variables])
        return [replace(variable, rows=rows) for variable, rows in zip(variables, columns, strict=True)]

    def candidates(self, variables: Sequence[Variable]) -> list[Candidate]:
        """For each covered variable: its targets, and its exact time times the mean of the baseline over that time."""
        rows, scale, candidates = self.model.rows, self.model.baseline.scale, []
        for exposure, column in zip(self.exposures(variables), self._rows_of(variables), strict=True):
            mean = np.average(scale[column], weights=rows.person_time[column]) if len(column) else 1.0
            candidates.append(Candidate((), exposure.targets, float(exposure.time / self.time.step * mean)))
        return candidates

    def holding(self, variables: Sequence[ModelVariable]) -> "ExactModel":
        """Other covered variables, of any rows, under the same baseline."""
        model = self.model.holding(self.variables(variables))
        if (terms := frozenset(variable.terms for variable in variables)) <= self.calibrated:
            return replace(self, model=model)
        design = replace(model.design, rows=self.time.calibrated(model.rows, model.variables))
        return replace(self, model=replace(model, design=design), calibrated=terms)

    def refitted(self) -> "ExactModel":
        return replace(self, model=self.model.refitted())

    def with_steady_calendar(self) -> "ExactModel":
        """As a forecast needs it."""
        return replace(self, model=replace(self.model, baseline=self.model.design.shrink_calendar(self.model.baseline)))

    def following(self, sampled: WorkingModel) -> "ExactModel":
        """With the variables that the model on the sampled rows has come to have. The baseline is kept if it can be."""
        ours, theirs = ([v.terms for v in model.having("protective")] for model in (self.model, sampled))
        if ours == theirs and all(v.role == "default" or v.terms in self.covered for v in sampled.variables):
            return self.holding(sampled.variables)
        return exact_model(self.time, sampled, self.covered)


def exact_model(time: ExactTime, sampled: WorkingModel, others: Iterable[Variable] = ()) -> ExactModel:
    """A model of the sampled rows, refitted on exact time. The rows also cover its pooled markers and the `others`."""
    study, pooled = time.study, [(term,) for group in sampled.groups.values() for term in group]
    covered = [*(v.terms for v in sampled.variables if v.role != "default"), *pooled, *sorted(others, key=variable_id)]
    evaluator = TermEvaluator(study.dictionary, [*(variable.terms for variable in sampled.variables), *covered])
    time.exposures(covered, evaluator)
    model = sampled.on_rows(study, time.rows(covered), evaluator)
    columns = {variable.terms: variable.rows for variable in model.variables}
    exact = ExactModel(time, model, evaluator, frozenset(covered), frozenset(), columns)
    return exact.holding(model.variables).refitted()
