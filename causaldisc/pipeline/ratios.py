"""Adjusted rate ratios, and the plain counts beside them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.risk import AtRisk
from causaldisc.config.terms import Term
from causaldisc.model.curves import GROUP
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Exposure, Interval
from causaldisc.runtime.arrays import Floats
from causaldisc.search.exact_time import ExactModel, ExactTime
from causaldisc.search.working_model import ModelVariable, WorkingModel, variables_at
from causaldisc.stats.ratios import Ratio, RatioProblem
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

_MOST_RATIO = 1e15  # within what a saved model may hold
TIME_DIGITS = 6
Z_95 = 1.959964


class RateRatio(NamedTuple):
    """Fields of a saved variable."""

    rate_ratio: float
    rate_ratio_interval: Interval
    likelihood_gain: float  # Wald's approximation

    @staticmethod
    def of(ratio: Ratio) -> "RateRatio":
        centre, low, high = (digits(math.exp(min(value, math.log(_MOST_RATIO)))) for value in ratio[:3])
        return RateRatio(centre, (low, high), round((ratio.estimate / ratio.error) ** 2 / 2, 1))

    def at_zero(self) -> "RateRatio":
        """For what no target has. Only the prior would keep its estimate from 0."""
        return self._replace(rate_ratio=0.0, rate_ratio_interval=(0.0, self.rate_ratio_interval[1]))


_UNKNOWN = RateRatio(1.0, (0.0, 1e6), 0.0)  # of what always holds, or never


class PlainCounts(NamedTuple):
    """Fields of a saved variable."""

    exposed: Exposure
    unexposed: Exposure


def multiplier_ratio(model: WorkingModel, variable: ModelVariable) -> RateRatio:
    """The factor on a model's rate where a variable holds, as for a protective one. The model is fitted without it."""
    if len(variable.rows) in (0, len(model.rows)):
        return _UNKNOWN
    estimate, error = model.log_ratio(variable.rows, [variable])
    return RateRatio.of(Ratio(estimate, estimate - Z_95 * error, estimate + Z_95 * error, error))


@dataclass(frozen=True)
class Comparison:
    """Sets the exposed against the unexposed: on exact time where targets are events, and else on the index rows."""

    study: Study
    sampled: WorkingModel
    time: ExactTime | None
    exact: ExactModel | None

    @staticmethod
    def of(study: Study, risk: AtRisk | None, sampled: WorkingModel, exact: ExactModel | None) -> "Comparison":
        return Comparison(study, sampled, exact.time if exact else ExactTime(study, risk) if risk else None, exact)

    @property
    def _model(self) -> WorkingModel:
        return self.exact.model if self.exact else self.sampled

    def _weights(self) -> Floats:
        """(n_rows,) how many index rows each stands for."""
        return np.where(self.sampled.rows.is_target, 1, 1 / self.study.config.sub_sample_peer_group)

    def ratios(
        self, wanted: Sequence[ModelVariable], beside: Sequence[ModelVariable], without_groups: Collection[int] = ()
    ) -> dict[Variable, RateRatio]:
        """From one fit of all these variables of the index rows, and of the curves but for those of some groups."""
        if not wanted:
            return {}
        model, config = self._model, self.study.config
        variables, rows = [*wanted, *(variable for variable in beside if variable.terms)], model.rows
        if self.exact:
            variables = self.exact.variables(variables)
            person_time = self.exact.time.calibrated(rows, variables).person_time
        else:
            person_time = self._weights() * (rows.person_time if rows.link == "rate" else 1)
        problem = RatioProblem(
            is_target=rows.is_target,
            person_time=person_time,
            curves=model.design.as_curves(model.baseline, [f"{GROUP}{number}" for number in without_groups]),
            columns=[variable.rows for variable in variables],
            is_binary=rows.link == "noisy_or",
            is_sampled=self.exact.time.step > 1 if self.exact else config.sub_sample_peer_group < 1,
            cluster=rows.instance if model.recurs else None,
            stratum=rows.instance if config.is_self_controlled else None,
            mapper=self.study.engine.map_local,
        )
        ratios = {}
        for variable, ratio in zip(variables, problem.ratios(range(len(wanted))), strict=False):
            figures = _UNKNOWN if len(variable.rows) in (0, len(rows)) else RateRatio.of(ratio)
            if len(variable.rows) and not rows.is_target[variable.rows].any():
                figures = figures.at_zero()
            ratios[variable.terms] = figures
        return ratios

    def _row_times(self) -> Floats:
        """(n_rows,) each index row's follow-up in the config's unit or, without any, its weight."""
        rows, grid = self.sampled.rows, self.study.grid
        if rows.duration is None:
            return self._weights()
        # The time at risk includes its first day.
        start, floor = (self.study.config.time_at_risk or (None,))[0], self.study.store.floor(self.study.design.object)
        return self._weights() * (rows.duration - (0 if start is None else grid.ticks(start) - floor)) / grid.size

    def counts(self, variables: Sequence[ModelVariable]) -> dict[Variable, PlainCounts]:
        """For variables of the index rows."""
        is_target = self.sampled.rows.is_target
        if self.time:
            unit = self.time.risk.grain / self.study.grid.size
            times = [each.time * unit for each in self.time.exposures([variable.terms for variable in variables])]
            whole = self.time.risk.steps * unit
        else:
            of_rows = self._row_times()
            times, whole = [float(of_rows[variable.rows].sum()) for variable in variables], float(of_rows.sum())
        is_rows = not self.time and self.sampled.rows.duration is None

        def exposure(n_targets: int, time: float) -> Exposure:
            return Exposure(targets=n_targets, time=round(time) if is_rows else digits(max(time, 0), TIME_DIGITS))

        n_targets, exposed = int(is_target.sum()), [int(is_target[variable.rows].sum()) for variable in variables]
        return {
            variable.terms: PlainCounts(exposure(seen, time), exposure(n_targets - seen, whole - time))
            for variable, seen, time in zip(variables, exposed, times, strict=True)
        }


def shares_subject(variable: ModelVariable, terms: Collection[Term]) -> bool:
    """Whether a variable is about what any of these terms is, whatever the windows and thresholds."""
    return not {term.subject for term in variable.terms}.isdisjoint(term.subject for term in terms)


def pooled_markers(model: WorkingModel, evaluator: TermEvaluator) -> dict[int, list[ModelVariable]]:
    """By group, the markers in its curve."""
    terms = [term for group in model.groups.values() for term in group]
    markers = dict(
        zip(terms, variables_at(evaluator, model.rows, [((term,), "marker") for term in terms]), strict=True)
    )
    return {number: [markers[term] for term in group] for number, group in model.groups.items()}


def finding_ratios(
    comparison: Comparison, signs: Sequence[ModelVariable], pooled: Mapping[int, Sequence[ModelVariable]]
) -> dict[Variable, RateRatio]:
    """Of each cause, marker and sign. Only the signs are adjusted for the signs.

    pooled: by group, the markers in its curve. Their ratios are adjusted for each other, in the place of the curves.
    """
    model, markers = comparison.sampled, [marker for group in pooled.values() for marker in group]
    findings, fixed = model.having("cause", "marker", "adjustment"), model.having("default", "protective")
    # Where a cause's state also marks something hidden, its recent use is compared with its earlier use.
    earlier_use = [marker for marker in markers if any(shares_subject(v, marker.terms) for v in findings)]
    earlier_use = [marker for marker in earlier_use if all(marker.terms != v.terms for v in findings)]
    return (
        comparison.ratios(markers, [*findings, *fixed], without_groups=pooled)
        | comparison.ratios(signs, [*findings, *fixed, *earlier_use])
        | comparison.ratios(findings, [*fixed, *earlier_use])
    )
