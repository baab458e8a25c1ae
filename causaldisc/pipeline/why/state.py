"""Why a state is, or is not, in a saved model. Only that state's terms are counted: there is no new search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import can_be_pooled
from causaldisc.config.windows import Window
from causaldisc.data.reading import column_name
from causaldisc.model.masked_model import without_counts
from causaldisc.model.masking import Totals, cell_of, coarse, coarse_interval
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Exposure, Interval, Model
from causaldisc.model.saved import Variable as SavedVariable
from causaldisc.model.scoring import Scorer
from causaldisc.pipeline.bands import BandFitter
from causaldisc.pipeline.lags import LagCurve, by_lag, is_about_same
from causaldisc.pipeline.values import ValueCurve, by_value, is_number
from causaldisc.pipeline.weighing import PASSED_OVER, Verdict, Weigher, Weight, saved_ids
from causaldisc.pipeline.why.figures import crude_ratio, fitted, stays_raised, variance_inflation
from causaldisc.pipeline.why.question import Question, narrowed_plans, why_not_searched
from causaldisc.pipeline.why.restored import restored
from causaldisc.search.checks import within_limits, without_weak
from causaldisc.search.counts import detailed
from causaldisc.search.options import Log
from causaldisc.search.premiums import PREMIUM, aggregate_premiums
from causaldisc.search.results import ADJUSTED_FOR, says_only_tested
from causaldisc.search.runners_up import stands_out
from causaldisc.search.timing import check_timing
from causaldisc.search.triage import CLEAR_GAIN, Fault
from causaldisc.search.working_model import ModelVariable, WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.spaces import build_spaces

_MOST_TERMS = 500  # of a state that is crossed with other columns: those with the most rows are weighed
_ROUGH_DIGITS = 3
STANDING: tuple[Verdict, ...] = ("cause", "sign", "marker", "protective")  # of several, the first is the answer


class InWindow(NamedTuple):
    """Any event of the state in one of the windows that were searched."""

    window: Window
    targets: int | None
    likelihood_gain: float | None
    detectable_rate_ratio: float | None


@dataclass(frozen=True)
class Answer:
    """The figures are those of one variable: the model's, or the term that `_telling` picks."""

    state: str  # in words
    verdict: Verdict
    explained_by: Sequence[str] = ()
    check: str | None = None  # that dropped it
    reason: str | None = None  # why it was not searched
    part_of: Sequence[str] = ()  # the ids of the model's variables on classes that it belongs to
    id: str | None = None
    label: str | None = None
    crude_rate_ratio: float | None = None
    rate_ratio: float | None = None
    rate_ratio_interval: Interval | None = None
    exposed: Exposure | None = None
    unexposed: Exposure | None = None
    likelihood_gain: float | None = None
    required_gain: float | None = None
    detectable_rate_ratio: float | None = None
    by_window: Sequence[InWindow] = ()
    by_lag: LagCurve | None = None
    by_value: ValueCurve | None = None


class _Ruling(NamedTuple):
    verdict: Verdict
    variable: ModelVariable
    explained_by: Sequence[str] = ()
    check: str | None = None
    saved: SavedVariable | None = None  # where the model has it
    replaces: Variable = ()  # the model's variable that it ties with


def _telling(weights: Sequence[Weight], required: float, n_rows: int) -> Weight:
    """The term that is most clearly linked with the target, beside the model or else without it.

    Where none is, the best would be the luckiest. It is then the plainest term that splits the rows most evenly, whose
    interval can be taken as it stands, and in which the weakest effect would have been found.
    """

    def net(weight: Weight, gain: float) -> float:
        return round(gain - PREMIUM * aggregate_premiums(weight.variable.terms[0]), 4)

    beside, alone = max(weights, key=lambda w: net(w, w.gain)), max(weights, key=lambda w: net(w, w.gain_alone))
    if stands_out(net(beside, beside.gain), net(alone, alone.gain_alone), required):
        return beside
    if net(alone, alone.gain_alone) >= CLEAR_GAIN:
        return alone
    return min(weights, key=lambda w: (not can_be_pooled(w.variable.terms), abs(2 * len(w.variable.rows) - n_rows)))


@dataclass(frozen=True)
class _Inquiry:
    study: Study
    cohort: Cohort
    model: Model
    asked: Question
    candidates: pl.DataFrame | None

    @cached_property
    def _working(self) -> WorkingModel:
        return restored(Scorer(self.study, self.model), self.cohort.rows)

    def _weigher(self, without: Variable) -> Weigher:
        model = self._working
        model = model.without(*(v for v in model.having("cause", "marker", "sign") if v.terms == without))
        return Weigher(model, self.cohort, self.study.config, self.model.search.required_gain)

    @cached_property
    def _terms(self) -> list[ModelVariable]:
        """Those of the search space that are about the state, and hold for some rows but not all."""
        rows, variables = self.cohort.rows, list[ModelVariable]()
        spaces = build_spaces(self.study.dictionary, narrowed_plans(self.study, self.asked), rows)[0]
        for block in detailed(self.study.store, spaces, self._working.fitter):
            support = block.sums[:, :, 1]
            places = np.flatnonzero((support > 0) & (support < len(rows)))
            for place in np.sort(places[np.argsort(-support.ravel()[places], kind="stable")[:_MOST_TERMS]]):
                cell, bit = divmod(int(place), support.shape[1])
                if self.asked.is_about(term := block.space.term(cell, bit)):
                    variables.append(ModelVariable((term,), "cause", block.all_rows.rows_of(cell, bit)))
        return variables

    def _on_rows(self, terms: Variable) -> ModelVariable:
        return variables_at(TermEvaluator(self.study.dictionary, [terms]), self.cohort.rows, [(terms, "cause")])[0]

    def _standing(self) -> _Ruling | None:
        """If the model names the state. One whose absence is part of a cause goes with a lower rate."""
        rulings: list[tuple[Verdict, SavedVariable]] = [
            ("protective" if term.negated else verdict, variable)
            for verdict in STANDING
            for variable in self.model.final_variable_set
            for term in variable.terms
            if variable.role == verdict and self.asked.is_about(term)
        ]
        if not rulings:
            tests = (v for v in self.model.having("adjustment") if any(map(self.asked.is_about, v.terms)))
            is_done = replace(self.study, plans=self.asked.plans).testing.is_done
            done = next((variable.terms for variable in tests if any(map(is_done, variable.terms))), None)
            return _Ruling("dropped", self._on_rows(done), check=ADJUSTED_FOR, replaces=done) if done else None
        verdict, saved = min(rulings, key=lambda pair: (STANDING.index(pair[0]), -(pair[1].likelihood_gain or 0)))
        return _Ruling(verdict, self._on_rows(saved.terms), saved=saved, replaces=saved.terms)

    def _tied(self) -> _Ruling | None:
        for cause in self.model.final_variable_set:
            for other in cause.tied or ():
                if any(map(self.asked.is_about, other.terms)):
                    return _Ruling("tied", self._on_rows(other.terms), [cause.id], replaces=cause.terms)
        return None

    def _on_record(self, weights: Sequence[Weight]) -> _Ruling | None:
        """If the build's candidates say that a check dropped the state."""
        if self.candidates is None:
            return None
        # An id goes on from its subject with a window or a threshold, or ends there.
        subjects = {weight.variable.terms[0].subject for weight in weights}
        starts = tuple(subject + mark for subject in subjects for mark in "[<>")
        for name, check in self.candidates.filter(verdict="dropped").select("id", "check").rows():
            parts = [part.removeprefix("not ") for part in name.split(" & ")]
            if any(part in subjects or part.startswith(starts) for part in parts):
                weight = max(weights, key=lambda w: (w.variable.terms[0].id in parts, round(w.gain, 4)))
                return _Ruling("dropped", weight.variable, check=check)
        return None

    def _failed_check(self, variable: ModelVariable) -> str:
        """Puts a variable that gains enough through the checks that follow the selection."""
        study, log, model = self.study, Log(), self._working.holding([*self._working.variables, variable])
        if says_only_tested(replace(study, plans=self.asked.plans), model, variable, self.model.search.required_gain):
            return Fault.ONLY_TESTED
        evaluator = TermEvaluator(study.dictionary, [*(v.terms for v in model.variables), *model.groups.values()])
        model = check_timing(study, self.cohort, model, None, evaluator, log)
        config, required = self.model.settings, self.model.search.required_gain
        within_limits(without_weak(model, None, config, required, bool(self.cohort.risk), log), config, log)
        return next((step.check for step in log.steps if step.terms == variable.terms and step.check), PASSED_OVER)

    def _weighed(self, weigher: Weigher, weights: Sequence[Weight]) -> _Ruling:
        weight = _telling(weights, weigher.required, len(self.cohort.rows))
        verdict, explanations = weigher.verdict(weight)
        if not explanations and (on_record := self._on_record(weights)):
            return on_record
        twin = explanations[0] if verdict == "tied" else None
        return _Ruling(
            verdict=verdict,
            variable=weight.variable,
            explained_by=saved_ids(self.model, explanations),
            check=self._failed_check(weight.variable) if verdict == "dropped" else None,
            replaces=twin.terms if isinstance(twin, ModelVariable) else (),
        )

    def _classes(self) -> list[str]:
        """The ids of the findings on a class that holds all of the state's codes."""
        asked, codes = self.asked, pl.Series(sorted(self.asked.codes), dtype=pl.String)
        above = self.study.database.hierarchy(asked.ref).expand(codes).group_by("state").agg(pl.col("code").n_unique())
        classes = set(above.filter(code=len(codes))["state"]) - {asked.state}
        return [
            variable.id
            for variable in self.model.having("cause", "marker", "sign")
            if any(
                t.level and not t.negated and t.states.get(column_name(t.object, asked.ref)) in classes
                for t in variable.terms
            )
        ]

    def _with_figures(self, answer: Answer, ruling: _Ruling, weights: Sequence[Weight]) -> Answer:
        """weights: of all the state's terms."""
        totals, is_target = Totals.of(self.cohort, self.study.config.min_cell_count), self.cohort.rows.is_target
        weigher, fitter = self._weigher(ruling.replaces), BandFitter(self.study, self.cohort, self.model)
        [weight], has_time = weigher.weigh([ruling.variable]), bool(self.cohort.risk or self.model.follow_up)
        figures = (
            ruling.saved if ruling.saved and ruling.saved.exposed else fitted(fitter, ruling.variable, ruling.replaces)
        )
        inflation, is_saved = variance_inflation(figures, has_time), figures is ruling.saved

        def is_hidden(weight: Weight) -> bool:
            return totals.hides(cell_of(weight.variable.rows, is_target))

        def rough(value: float | None) -> float | None:
            """What is fitted beside a hidden count is coarse."""
            return coarse(value, totals.targets, totals.least) if value and self.model.is_coarse else value

        shown = figures
        if figures.targets is not None and is_hidden(weight):
            shown = without_counts(figures, totals)
        elif self.model.is_coarse and not is_saved:
            ends = coarse_interval(figures.rate_ratio_interval, totals.targets, totals.least)
            shown = figures.model_copy(update={"rate_ratio": rough(figures.rate_ratio), "rate_ratio_interval": ends})
        gain = ruling.saved.likelihood_gain if ruling.saved else rough(round(weight.gain, 1))

        def detectable(weight: Weight) -> float | None:
            is_given = self.model.search.candidates and not is_hidden(weight)
            ratio = weigher.detectable(weight, inflation) if is_given else None
            return rough(ratio and digits(ratio, _ROUGH_DIGITS))

        def in_window(weight: Weight, window: Window) -> InWindow:
            if is_hidden(weight):
                return InWindow(window, None, None, None)
            return InWindow(window, weight.targets, rough(round(weight.gain, 1)), detectable(weight))

        term = next(filter(self.asked.is_about, ruling.variable.terms))
        others = tuple(other for other in ruling.variable.terms if not is_about_same(term, other))
        # A tie takes its cause's place. A marker's curve is not adjusted for its group, as in the report.
        left_out = self.model.groups.get(ruling.saved.group or 0, ()) if ruling.saved else ruling.replaces
        is_of_numbers = self.asked.state is None
        any_events = [w for w in weights if can_be_pooled(w.variable.terms) and len(w.variable.terms[0].states) == 1]
        any_events = [w for w in any_events if w.variable.terms[0].linked == term.linked]
        if answer.verdict in ("no_effect", "explained") and stays_raised(figures):
            answer = replace(answer, verdict="too_few", explained_by=[])
        return replace(
            answer,
            id=ruling.saved.id if ruling.saved else figures.id,
            label=figures.label,
            crude_rate_ratio=crude_ratio(shown),
            rate_ratio=shown.rate_ratio,
            rate_ratio_interval=shown.rate_ratio_interval,
            exposed=shown.exposed,
            unexposed=shown.unexposed,
            likelihood_gain=None if shown.targets is None else gain,
            required_gain=digits(weigher.needed(ruling.variable), _ROUGH_DIGITS),
            detectable_rate_ratio=detectable(weight),
            by_window=[in_window(w, window) for w in any_events if (window := w.variable.terms[0].window)],
            by_lag=by_lag(fitter, term, others, left_out) if term.window and not is_of_numbers else None,
            by_value=by_value(fitter, term, others) if is_of_numbers and is_number(term) else None,
        )

    def answer(self) -> Answer:
        state, part_of = self.asked.words(self.study), self._classes()
        ruling, reason = self._standing() or self._tied(), why_not_searched(self.study, self.model, self.asked)
        if reason and not ruling:
            return Answer(state, "not_searched", reason=reason, part_of=part_of)
        weigher = self._weigher(ruling.replaces if ruling else ())
        weights = [] if reason else weigher.weigh(self._terms)
        if not (ruling or weights):
            return Answer(state, "too_few", reason="It holds for no index row, or for all.", part_of=part_of)
        ruling = ruling or self._weighed(weigher, weights)
        answer = Answer(state, ruling.verdict, list(ruling.explained_by), ruling.check, part_of=part_of)
        return self._with_figures(answer, ruling, weights)


def why_state(study: Study, cohort: Cohort, model: Model, asked: Question, candidates: pl.DataFrame | None) -> Answer:
    """candidates: those of the model's build, where they are at hand. Without them, some checks are run again."""
    with threadpool_limits(1, "blas"):  # so that the sums come out the same on every run
        return _Inquiry(study, cohort, model, asked, candidates).answer()
