"""Adjusted rate ratios in bands of one quantity, from one regression beside a saved model."""

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from causaldisc.cohort.assemble import Cohort
from causaldisc.cohort.rows import IndexRows, Times
from causaldisc.config.terms import Term
from causaldisc.model.curves import GROUP, Curve, Groups, positions
from causaldisc.model.groups import group_scores
from causaldisc.model.masking import coarse, coarse_interval, is_small
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Adjustment, Exposure, Interval, Model, Saved
from causaldisc.model.scoring import Scorer, scale_at
from causaldisc.pipeline.ratios import TIME_DIGITS, Comparison, RateRatio
from causaldisc.pipeline.slices import Slices
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.search.baseline import BaselineFit, baseline_design
from causaldisc.search.exact_time import ExactModel, ExactTime, exact_time
from causaldisc.search.working_model import WorkingModel, variables_at
from causaldisc.stats.ratios import Curves, RatioProblem
from causaldisc.stats.splines import Covariate
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

_SCORE = "risk score"
_SCORE_RIDGE, _GROUP_RIDGE = 0.01, 0.5  # precisions of the priors: the score's slope is all but free
_LEAST_PART = 1 / 8  # neighbouring bands share their control times while each has this much of their joint time
_AMPLE_TIMES = 2000  # a band with so many of the evenly spaced control times needs no closer ones


class Band(Saved):
    """The reference band has no ratio. Where minCellCount hides a count, the time goes with it."""

    low: float | None = Field(default=None, serialization_alias="from")
    high: float | None = Field(default=None, serialization_alias="to")  # None where there is no end
    targets: int | None
    time: float | None = None  # in the model's time scale, or rows where there is no time
    rate_ratio: float | None = None
    rate_ratio_interval: Interval | None = None


class _Adjusters(NamedTuple):
    """What bands are adjusted for: the model, less all that is about their own quantity."""

    variables: list[Variable]
    groups: Groups  # those that have lost a marker, without it
    curves: list[Curve]  # of the baseline, these groups' among them


class _Placed:
    """Rows, and what a saved model makes of them. What several fits need of the same rows is worked out once."""

    def __init__(self, scorer: Scorer, curves: Sequence[Curve], rows: IndexRows) -> None:
        self._scorer, self._curves, self.rows = scorer, curves, rows
        self.covariates = scorer.covariates(rows)  # by the names of the model's curves
        self._columns: dict[Variable, Indices] = {}

    def columns(self, variables: Sequence[Variable]) -> list[Indices]:
        """The rows for which each variable holds."""
        if new := [terms for terms in variables if terms not in self._columns]:
            evaluated = self._scorer.evaluator.rows(self.rows.instance, self.rows.index_time, new)
            self._columns.update(zip(new, evaluated, strict=True))
        return [self._columns[terms] for terms in variables]

    def _log_scale(self, curves: Sequence[Curve]) -> Floats:
        adjustment = Adjustment(intercept=0, curves=tuple(curves))
        return np.log(scale_at(self._scorer.study, adjustment, self.covariates, len(self.rows)))

    @cached_property
    def _whole_score(self) -> Floats:
        return self._log_scale(self._curves)

    def score(self, left_out: Sequence[Curve]) -> Floats:
        """(n_rows,) the sum of the curves' log ratios, but for a few."""
        return self._whole_score - self._log_scale(left_out) if left_out else self._whole_score


def masked(bands: Sequence[Band], least: int, has_time: bool, is_coarse: bool = False) -> list[Band]:
    """Without small counts. The bands add up to known totals, so the last two are hidden with any small one.

    A hidden band has no interval, and all ratios are then coarse, as they are beside a model that `is_coarse`.
    """

    def is_hidden(band: Band) -> bool:
        targets, rows = band.targets or 0, 0 if has_time else band.time or 0
        return is_small(least, targets, rows and rows - targets)

    hidden = {k for k, band in enumerate(bands) if is_hidden(band)}
    hidden |= {len(bands) - 2, len(bands) - 1} if hidden else set()
    if not (least and (hidden or is_coarse)):
        return list(bands)

    def shown(place: int, band: Band) -> Band:
        targets = min(band.targets or 0, bands[-1].targets or 0)
        has_interval = place not in hidden and not is_hidden(bands[-1])
        figures = {
            "rate_ratio": band.rate_ratio and coarse(band.rate_ratio, targets, least),
            "rate_ratio_interval": coarse_interval(band.rate_ratio_interval, targets, least) if has_interval else None,
        }
        return band.model_copy(update=figures | ({"targets": None, "time": None} if place in hidden else {}))

    return [shown(place, band) for place, band in enumerate(bands)]


def _close_times(time: ExactTime, slices: Slices, parts: Sequence[range]) -> tuple[IndexRows | None, list[int]]:
    """Control times in the parts that the evenly spaced ones would cover thinly, and the slices that they are for."""
    spans: list[list[range]] = []
    for part in parts:
        if 0 < slices.shares[part].sum() * time.risk.steps / time.step < _AMPLE_TIMES:
            shares = [slices.shares[each].sum() for each in (*spans[-1], part)] if spans else []
            if spans and spans[-1][-1].stop == part.start and min(shares) >= _LEAST_PART * sum(shares):
                spans[-1].append(part)
            else:
                spans.append([part])
    runs = [range(span[0].start, span[-1].stop) for span in spans]
    if slices.reached and all(run.stop < len(slices) for run in runs):
        time = time.within(slices.reached)
    exposures = time.exposures([slices.variable(run) for run in runs], slices.evaluator)
    drawn = [(run, each.control_times) for run, each in zip(runs, exposures, strict=True) if each.control_times]
    if not drawn:
        return None, []
    times = Times._make(map(np.concatenate, zip(*(times for _, times in drawn), strict=True)))
    rows = IndexRows.binary(times.instance.astype(np.int32), times.time, np.zeros(len(times.time), bool), times.start)
    return rows.take(np.lexsort((times.time, times.instance))), [k for run, _ in drawn for k in run]


class BandFitter:
    """Fits bands on the cohort of a study that was opened with their terms and the model's.

    In the self-controlled design, and where targets are no events, the fit is on the index rows, with all curves.
    Elsewhere it is on exact time at risk, and the curves enter as one risk score, which makes it several times quicker.
    """

    def __init__(self, study: Study, cohort: Cohort, model: Model) -> None:
        self.study, self.cohort, self.model = study, cohort, model
        self._scorer, self._time = Scorer(study, model), exact_time(study, cohort.risk)
        self._curves = (model.rates.adjustment if model.rates and self._time else model.adjustment).curves
        self._threads = ThreadpoolController()

    def _placed(self, rows: IndexRows) -> _Placed:
        return _Placed(self._scorer, self._curves, rows)

    @cached_property
    def _shared(self) -> _Placed:
        """The rows that all fits use."""
        rows = self.cohort.rows
        if self._time:
            variables = self.model.having("adjustment", "cause", "marker", "protective")
            roles = [(variable.terms, variable.role) for variable in variables if not variable.is_pooled]
            rows = self._time.rows([terms for terms, _ in roles])
            rows = self._time.calibrated(rows, variables_at(self._scorer.evaluator, rows, roles))
        return self._placed(rows)

    def _adjusters(self, is_about: Callable[[Term], bool], without_curves: Collection[str]) -> _Adjusters:
        """Of an AND, the terms about other things stay."""
        model = self.model
        variables = model.having("default", "adjustment", "cause", "marker", "protective")
        rests = (tuple(term for term in v.terms if not is_about(term)) for v in variables if not v.is_pooled)
        kept = {number: tuple(term for term in terms if not is_about(term)) for number, terms in model.groups.items()}
        return _Adjusters(
            variables=list(filter(None, dict.fromkeys(rests))),
            groups={number: kept[number] for number, terms in model.groups.items() if kept[number] != terms},
            curves=[curve for curve in self._curves if curve.name not in without_curves],
        )

    def comparison(
        self, added: Sequence[Variable], is_about: Callable[[Term], bool], without_curves: Collection[str] = ()
    ) -> Comparison:
        """With all curves, on exact time if there is any. Its model has the `added` variables first."""
        study, time, beside = self.study, self._time, self._adjusters(is_about, without_curves)
        listed = list(dict.fromkeys([*added, *beside.variables]))
        evaluator = TermEvaluator(study.dictionary, [*listed, *beside.groups.values()])
        placed = self._placed(time.rows(listed)) if time else self._shared
        rows, covariates = placed.rows, placed.covariates
        design = baseline_design(study, rows, covariates | group_scores(evaluator, beside.groups, rows), beside.curves)
        start = BaselineFit(np.ones(len(rows)), {curve: np.array(curve.log_ratios) for curve in beside.curves})
        model = WorkingModel(design, tuple(variables_at(evaluator, rows, [(v, "reported") for v in listed])), start)
        exact = ExactModel(time, model, evaluator, frozenset(listed), frozenset()) if time else None
        return Comparison.of(study, self.cohort.risk, model, exact)

    def _on_rows(
        self, slices: Slices, runs: Sequence[range], is_about: Callable[[Term], bool], without_curves: Collection[str]
    ) -> tuple[list[RateRatio], list[Exposure]]:
        """The ratio of each run; and its counts, followed by those of all slices together."""
        wanted, n_runs = [*map(slices.variable, runs), *[slices.where] * bool(slices.where)], len(runs)
        comparison = self.comparison(wanted, is_about, without_curves)
        variables = comparison.sampled.variables
        ratios = comparison.ratios(variables[:n_runs], variables[n_runs:])
        counts = list(comparison.counts(variables[: len(wanted)]).values())
        sides = counts[-1][: 1 if slices.where else 2]
        whole = Exposure(targets=int(slices.targets.sum()), time=sum(side.time or 0 for side in sides))
        return list(ratios.values()), [*(each.exposed for each in counts[:n_runs]), whole]

    def _regressors(self, placed: Sequence[_Placed], beside: _Adjusters) -> tuple[Curves, list[Indices]]:
        """For these rows, end to end: the curves of the risk score and of the changed groups, and the variables."""
        study, evaluator = self.study, self._scorer.evaluator
        changed = [curve for curve in beside.curves if curve.name in {f"{GROUP}{number}" for number in beside.groups}]
        left_out = [curve for curve in self._curves if curve in changed or curve not in beside.curves]
        scores = [each.score(left_out) for each in placed]
        ends = float(np.concatenate(scores).min()), float(np.concatenate(scores).max()) + 1
        curves = [Curve(name=_SCORE, knots=ends, log_ratios=(*ends, sum(ends) / 2)), *changed]
        places, columns, first = [], [], 0
        for each, score in zip(placed, scores, strict=True):
            rows = each.rows
            covariates = {_SCORE: Covariate(score)} | group_scores(evaluator, beside.groups, rows)
            places.append(positions(curves, covariates, len(rows), study.engine.map_local))
            columns.append([first + held for held in each.columns(beside.variables)])
            first += len(rows)
        return Curves(
            positions=np.concatenate(places),
            firsts=np.cumsum([0, *(curve.size for curve in curves)]),
            ridge=np.array([_SCORE_RIDGE, *[_GROUP_RIDGE] * len(changed)]),
            start=np.concatenate([curve.log_ratios for curve in curves]),
        ), list(map(np.concatenate, zip(*columns, strict=True)))

    def _on_exact_time(
        self, time: ExactTime, slices: Slices, runs: Sequence[range], beside: _Adjusters
    ) -> tuple[list[RateRatio], list[Exposure]]:
        """As `_on_rows`. The control times of each band are weighted to add up to its exact time."""
        cuts = sorted({0, len(slices), *(end for run in runs for end in (run.start, run.stop))})
        parts = list(itertools.starmap(range, itertools.pairwise(cuts)))
        close, replaced = _close_times(time, slices, parts)
        placed = [self._shared, *([self._placed(close)] if close else [])]
        in_slice = np.concatenate([slices.of_rows(each.rows) for each in placed])
        instance, is_target, weights = (
            np.concatenate([getattr(each.rows, name) for each in placed])
            for name in ("instance", "is_target", "person_time")
        )
        n_shared, steps = len(self._shared.rows), slices.shares * time.risk.steps
        weights[:n_shared][np.isin(in_slice[:n_shared], replaced) & ~is_target[:n_shared]] = 0
        members = {part: np.flatnonzero((part.start <= in_slice) & (in_slice < part.stop)) for part in parts}
        for part, rows in members.items():
            controls, spare = rows[~is_target[rows]], max((steps[part] - slices.targets[part]).sum(), 0) / time.step
            weights[controls] *= spare / (weights[controls].sum() or 1)
        curves, columns = self._regressors(placed, beside)
        if slices.where and slices.where not in beside.variables:
            columns.append(np.flatnonzero(in_slice < len(slices)))
        of_targets = instance[is_target]
        problem = RatioProblem(
            is_target=is_target,
            person_time=weights,
            curves=curves,
            columns=[column.astype(np.int32) for column in (*(members[run] for run in runs), *columns)],
            is_sampled=time.step > 1,
            cluster=instance if (of_targets[1:] == of_targets[:-1]).any() else None,
            mapper=self.study.engine.map_local,
        )
        unit = time.risk.grain / self.study.grid.size
        counts = [
            Exposure(targets=int(slices.targets[run].sum()), time=max(steps[run].sum() * unit, 0))
            for run in (*runs, range(len(slices)))
        ]
        ratios = zip(problem.ratios(range(len(runs))), counts, strict=False)
        return [
            RateRatio.of(ratio) if each.targets else RateRatio.of(ratio).at_zero() for ratio, each in ratios
        ], counts

    def bands(
        self,
        slices: Slices,
        runs: Sequence[range],
        is_about: Callable[[Term], bool],
        without_curves: Collection[str] = (),
    ) -> list[Band]:
        """A band for each run of slices, and then the reference: all other slices. They have no edges yet.

        is_about: picks the model's terms that the bands take the place of.
        without_curves: the names of such curves of the baseline.
        """
        with self._threads.limit(limits=1, user_api="blas"):  # so that the sums come out the same on every run
            ratios, (*counts, whole) = (
                self._on_exact_time(self._time, slices, runs, self._adjusters(is_about, without_curves))
                if self._time
                else self._on_rows(slices, runs, is_about, without_curves)
            )
        bands = [
            Band(
                targets=each.targets,
                time=digits(each.time or 0, TIME_DIGITS),
                rate_ratio=ratio,
                rate_ratio_interval=ends,
            )
            for (ratio, ends, _), each in zip(ratios, counts, strict=True)
        ]
        other_targets = (whole.targets or 0) - sum(each.targets or 0 for each in counts)
        other_time = max((whole.time or 0) - sum(each.time or 0 for each in counts), 0)
        bands.append(Band(targets=other_targets, time=digits(other_time, TIME_DIGITS)))
        has_time = self.model.has_time_at_risk or bool(self.cohort.risk)
        return masked(bands, self.study.config.min_cell_count, has_time, bool(self.model.is_coarse))
