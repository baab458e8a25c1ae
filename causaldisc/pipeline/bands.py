"""Adjusted rate ratios in bands of one quantity, such as the time since an event or the value of a number.

The bands come from nested terms, each of which holds wherever the one before it does. A *slice* is where one of them
holds and the one before does not; the last slice is where none does. A band is a run of slices.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import Role, Term
from causaldisc.model.groups import group_scores
from causaldisc.model.masking import is_small
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Interval, Model, Saved
from causaldisc.pipeline.ratios import Comparison
from causaldisc.runtime.arrays import Counts, Floats
from causaldisc.search.baseline import BaselineFit, baseline_design
from causaldisc.search.exact_time import ExactModel, ExactTime
from causaldisc.search.working_model import WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

ENOUGH_TARGETS = 20  # in a band: its interval then reaches about 1.5 times its ratio
_TIME_DIGITS = 6


class Band(Saved):
    """The reference band has no ratio. Where minCellCount hides a count, the time goes with it."""

    low: float | None = Field(default=None, serialization_alias="from")
    high: float | None = Field(default=None, serialization_alias="to")  # None where there is no end
    targets: int | None
    time: float | None = None  # in the model's time scale, or rows where there is no time
    rate_ratio: float | None = None
    rate_ratio_interval: Interval | None = None


class Tally(NamedTuple):
    """Each array is (n_slices,)."""

    targets: Counts
    expected: Floats  # the targets that each slice's time would have at the overall rate

    def is_enough(self, run: range, least: int) -> bool:
        """Whether a band has enough targets, or would have but for a low rate; and none that minCellCount hides."""
        seen = int(self.targets[run].sum())
        return max(seen, self.expected[run].sum()) >= ENOUGH_TARGETS and not is_small(least, seen)

    def is_empty(self, run: range) -> bool:
        return not (self.targets[run].any() or self.expected[run].any())


def pooled(tally: Tally, slices: range, breaks: Collection[int], least: int) -> list[range]:
    """Joins neighbouring slices until each band has enough targets. A band always begins at each of the `breaks`."""
    bands: list[range] = []
    first = slices.start
    for stop in range(first + 1, slices.stop + 1):
        if tally.is_enough(range(first, stop), least):
            bands.append(range(first, stop))
        elif stop not in breaks and stop < slices.stop:
            continue
        elif bands and first not in breaks:
            bands[-1] = range(bands[-1].start, stop)
        elif not tally.is_empty(range(first, stop)):
            bands.append(range(first, stop))
        first = stop
    return bands


def masked(bands: Sequence[Band], least: int, has_time: bool) -> list[Band]:
    """Without small counts. The bands add up to known totals, so the last two are hidden with any small one."""

    def is_hidden(band: Band) -> bool:
        targets, rows = band.targets or 0, 0 if has_time else band.time or 0
        return is_small(least, targets, rows and rows - targets)

    hidden = {k for k, band in enumerate(bands) if is_hidden(band)}
    hidden |= {len(bands) - 2, len(bands) - 1} if hidden else set()
    return [
        band.model_copy(update={"targets": None, "time": None}) if k in hidden else band for k, band in enumerate(bands)
    ]


def _between(nested: Sequence[Term], run: range) -> Variable:
    """What holds in a run of slices."""
    inside = nested[run.stop - 1 : run.stop]
    return (*inside, *([nested[run.start - 1].but(negated=True)] if run.start else ()))


class BandFitter:
    """Fits bands beside a saved model, on the cohort of a study that was opened with the terms of both.

    Where targets are events, it uses exact time at risk; in the self-controlled design, and elsewhere, the index rows.
    """

    def __init__(self, study: Study, cohort: Cohort, model: Model) -> None:
        self.study, self.cohort, self.model = study, cohort, model
        self._time = ExactTime(study, cohort.risk) if cohort.risk else None
        self._is_exact = bool(self._time) and not study.config.is_self_controlled

    def tally(self, nested: Sequence[Term], where: Variable) -> Tally:
        """Of the len(nested) + 1 slices, within `where`."""
        variables = [(term, *where) for term in nested] + [where] * bool(where)
        evaluator, rows, risk = TermEvaluator(self.study.dictionary, variables), self.cohort.rows, self.cohort.risk
        if risk:
            seen = list(map(len, evaluator.rows(risk.targets.instance, risk.targets.time)))
            shares = list(evaluator.exposure(risk.spans, risk.grain, variables) / risk.steps)
        else:
            columns = evaluator.rows(rows.instance, rows.index_time)
            seen = [int(rows.is_target[column].sum()) for column in columns]
            shares = [len(column) / len(rows) for column in columns]
        n_targets = int(rows.is_target.sum())
        if not where:
            seen, shares = [*seen, n_targets], [*shares, 1.0]
        return Tally(np.diff(seen, prepend=0), n_targets * np.diff(shares, prepend=0))

    def _comparison(self, added: Sequence[Variable], is_about: Callable[[Term], bool]) -> Comparison:
        """Its model has the `added` variables first, and then what they are adjusted for."""
        study, model = self.study, self.model
        others = [
            variable
            for variable in model.having("default", "adjustment", "cause", "marker", "protective")
            if variable.terms and not variable.is_pooled and not any(map(is_about, variable.terms))
        ]
        roles: dict[Variable, Role] = dict.fromkeys(added, "reported")
        roles |= {variable.terms: variable.role for variable in others if variable.terms not in roles}
        groups = {number: tuple(t for t in terms if not is_about(t)) for number, terms in model.groups.items()}
        evaluator, rows = TermEvaluator(study.dictionary, [*roles, *groups.values()]), self.cohort.rows
        if self._time and self._is_exact:
            rows = self._time.rows([terms for terms, role in roles.items() if role != "default"])
        curves = (model.rates.adjustment if model.rates and self._is_exact else model.adjustment).curves
        design = baseline_design(study, rows, study.covariates.at(rows) | group_scores(evaluator, groups, rows), curves)
        start = BaselineFit(np.ones(len(rows)), {curve: np.array(curve.log_ratios) for curve in curves})
        working = WorkingModel(design, tuple(variables_at(evaluator, rows, list(roles.items()))), start)
        if not (self._time and self._is_exact):
            return Comparison(study, working, self._time, None)
        columns = {variable.terms: variable.rows for variable in working.variables}
        exact = ExactModel(self._time, working, evaluator, frozenset(roles), frozenset(), columns)
        return Comparison(study, working, self._time, exact)

    def bands(
        self, nested: Sequence[Term], runs: Sequence[range], where: Variable, is_about: Callable[[Term], bool]
    ) -> list[Band]:
        """A band for each run of slices, and then the reference: all else within `where`. They have no edges yet.

        is_about: picks the model's terms that the bands take the place of.
        """
        wanted = [(*_between(nested, run), *where) for run in runs]
        comparison = self._comparison([*wanted, *[where] * bool(where)], is_about)
        variables = comparison.sampled.variables
        with threadpool_limits(1, "blas"):  # so that the sums come out the same on every run
            ratios = comparison.ratios(variables[: len(wanted)], variables[len(wanted) :])
        counts = comparison.counts(variables[: len(wanted) + bool(where)])
        inside = [counts[terms].exposed for terms in wanted]
        whole = [counts[where].exposed] if where else counts[wanted[0]]
        targets = sum(part.targets or 0 for part in whole) - sum(part.targets or 0 for part in inside)
        time = sum(part.time or 0 for part in whole) - sum(part.time or 0 for part in inside)
        bands = [
            Band(
                targets=part.targets, time=part.time, rate_ratio=ratios[terms][0], rate_ratio_interval=ratios[terms][1]
            )
            for terms, part in zip(wanted, inside, strict=True)
        ]
        bands.append(Band(targets=targets, time=digits(max(time, 0), _TIME_DIGITS)))
        return masked(bands, self.study.config.min_cell_count, self.model.has_time_at_risk or bool(self._time))
