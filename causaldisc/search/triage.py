"""Tells causes from the markers of something hidden.

A variable's companions, and the earlier events of its own state, are its negative controls. If they do not foretell
the target, the variable is a cause. If they do, something lies behind them all, and the variable must show that it
raises the rate while it holds, against the earlier events of its state and among the rows that have a companion.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Term, any_event
from causaldisc.config.windows import Window
from causaldisc.model.curves import GROUP
from causaldisc.model.groups import marker_score
from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.search.companions import Companion, CompanionFinder, event_terms, holding_window
from causaldisc.search.contenders import FEW_CONTROLS
from causaldisc.search.options import ALONE, Action, Log, Manner
from causaldisc.search.results import says_only_tested
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.regression import Effect, Regression
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import Latest, RowCounts, TermEvaluator, Variable

CLEAR_GAIN = 4.5  # three standard errors
_HINTING_GAIN = 1.35  # a one-sided test at 5%
_LEAST_FORETELLING = math.log(1.1)  # for each negative control: with rows enough, any misfit is significant
# The companions are imperfect records, so a marker keeps a part of its effect beside them. A cause must keep a third,
# or else this ratio.
_KEPT_SHARE, _KEPT_RATIO = 1 / 3, math.log(1.6)
_NEARER_THE_WHOLE = 0.6  # above a half, since a variable that was chosen has had some luck
_NEARLY_ALL = 0.75  # of the history of the rows that have had a state, and of those rows
_ABSENT_SHARE = 0.25  # of the rows where a variable is false
_LEAST_EARLIER = 5  # rows
_TESTED_ROWS = 12_000  # of each kind, which gives standard errors of about 0.03
_TESTED_MATCHED_ROWS = 48_000  # the self-controlled design has about four times the rows for each target


class Fault(StrEnum):
    """Why a variable is no cause. With all but the last, it is a marker."""

    LASTING = "it lasts, so it cannot be told from what it goes with"
    NOT_RECENT = "its recent events say no more than its earlier ones"
    ADDS_NOTHING = "it adds nothing where its companions hold"
    ONLY_TESTED = "its values say no more than that they were taken"


@dataclass(frozen=True)
class Verdict:
    terms: Variable
    gain: float  # in the model that it was chosen for
    companions: Sequence[Companion]
    is_confounded: bool  # whether its companions foretell the target
    marks_instances: bool  # whether the earlier events of its own state clearly do
    fault: Fault | None  # None for a cause
    passed: Sequence[Variable] = ()  # with ONLY_TESTED: the variables beside it that did not fail so

    @property
    def shows_something_hidden(self) -> bool:
        return self.action == "marker" or self.is_confounded or self.marks_instances

    @property
    def action(self) -> Action | None:
        """What the search's log calls it."""
        return "drop" if self.fault == Fault.ONLY_TESTED else "marker" if self.fault else None


@dataclass(frozen=True)
class _Trial:
    """The rows on which one variable is tested. Each array is (n_tested,)."""

    regression: Regression
    covariates: list[Floats]  # what every test is adjusted for
    holds: Mask
    own: Sequence[Floats]  # for each of its states, the score of that state's events over all history
    companions: Floats  # the score of the companions that hold

    def effect(self, column: Floats | Mask, beside: Sequence[Floats] = (), among: Mask | None = None) -> Effect:
        part = slice(None) if among is None else among
        regression = self.regression if among is None else self.regression.take(among)
        return regression.effect(column[part], [values[part] for values in (*self.covariates, *beside)])


def _foretells(trial: _Trial, score: Floats, effect: Effect, overall: float, doubt: float = _HINTING_GAIN) -> bool:
    """Whether a negative control clearly raises the rate, or seems to by a good part of the variable's own effect.

    It seems to if it gains more than `doubt`.
    """
    gap = score[trial.holds].mean() - score[~trial.holds].mean() if 0 < trial.holds.sum() < len(score) else 0
    is_large = effect.gain > doubt and effect.log_ratio * max(gap, 1) >= _KEPT_SHARE * overall
    return bool(is_large or (effect.gain >= CLEAR_GAIN and effect.log_ratio >= _LEAST_FORETELLING))


def _keeps(effect: Effect, overall: float) -> bool:
    """Whether an effect clearly remains or, where the rows are too few to be sure, is nearer its whole than none."""
    is_clear = effect.gain >= CLEAR_GAIN and effect.log_ratio >= min(_KEPT_SHARE * overall, _KEPT_RATIO)
    return is_clear or effect.log_ratio >= _NEARER_THE_WHOLE * overall


def _fault(trial: _Trial, overall: float, is_confounded: bool) -> Fault | None:
    """Why a variable with a short window is a marker, if it is one, given that something hidden lies behind it."""
    holds, is_inside = trial.holds.astype(np.float64), trial.companions > 0
    # Where the target nearly always follows, hardly a row outlives the window, and earlier events can show nothing.
    earlier = [score for score in trial.own if (score[~trial.holds] > 0).sum() >= _LEAST_EARLIER]
    history = [*earlier, *((score > 0).astype(np.float64) for score in earlier), trial.companions]
    recent = trial.effect(holds, history)
    if recent.gain < _HINTING_GAIN or not _keeps(recent, overall):
        return Fault.NOT_RECENT
    if is_confounded and trial.holds[is_inside].any() and not _keeps(trial.effect(holds, history, is_inside), overall):
        return Fault.ADDS_NOTHING
    return None


def _examine(trial: _Trial, terms: Variable, is_lasting: bool) -> tuple[bool, bool, Fault | None]:
    """A verdict's `is_confounded`, `marks_instances` and `fault`."""
    holds = trial.holds.astype(np.float64)
    is_absent = ~(trial.holds | np.all(np.greater(trial.own, 0), axis=0)) if trial.own else ~trial.holds
    # A state that nearly every row has had leaves too few rows without it.
    is_absent = is_absent if is_absent.sum() >= _ABSENT_SHARE * (~trial.holds).sum() else ~trial.holds
    overall = trial.effect(holds).log_ratio
    is_confounded = _foretells(trial, trial.companions, trial.effect(trial.companions, among=is_absent), overall)
    # To have had a state often is what marks a busy instance, so such a variable must show a step at its threshold.
    is_often = is_lasting and any((term.at_least or 0) > 1 for term in event_terms(terms))
    repeats = [(score, trial.effect(score, [holds])) for score in trial.own]
    hinted = [
        effect for score, effect in repeats if _foretells(trial, score, effect, overall, _HINTING_GAIN * (not is_often))
    ]
    if not (is_confounded or hinted):
        return False, False, None
    fault = Fault.LASTING if is_lasting else _fault(trial, overall, is_confounded)
    return is_confounded, any(effect.gain >= CLEAR_GAIN for effect in hinted), fault


def own_states(terms: Variable, longest: Window) -> list[Term]:
    """The states whose events a variable needs, each as any event in the longest window."""
    return list(dict.fromkeys(any_event(term, longest) for term in event_terms(terms) if term.states))


def beside_wider(verdict: Verdict, others: Iterable[Verdict], windows: Sequence[Window]) -> Verdict:
    """A state's earlier events are no negative control where a wider window of that state has stood its test."""
    subjects, window = [term.subject for term in verdict.terms], holding_window(verdict.terms, windows)
    has_wider = any(
        not other.fault
        and [term.subject for term in other.terms] == subjects
        and holding_window(other.terms, windows) > window
        for other in others
    )
    return replace(verdict, fault=None) if has_wider and verdict.fault == Fault.NOT_RECENT else verdict


def note_faults(log: Log, verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        if verdict.action:
            log.note(verdict.action, verdict.terms, verdict.gain, verdict.fault)


def _independent_runs(
    causes: Sequence[ModelVariable], companions: Sequence[Sequence[Companion]], longest: Window
) -> list[list[int]]:
    """The causes' places, in runs that can be judged at once: none has a companion that an earlier one is about."""
    runs, states = [list[int]()], set[Term]()
    for place, cause in enumerate(causes):
        if any(companion.state in states for companion in companions[place]):
            runs, states = [*runs, []], set()
        runs[-1].append(place)
        states.update(own_states(cause.terms, longest))
    return runs


class Triage:
    """Judges each variable once, and remembers the rows of the states that it has met."""

    def __init__(self, study: Study, finder: CompanionFinder, required: float, manner: Manner = ALONE) -> None:
        self._study, self._finder, self._windows = study, finder, study.grid.windows
        self._required, self._manner = required, manner
        self.verdicts: dict[Variable, Verdict] = {}
        self.latest: dict[Term, Latest] = {}  # by state, as `any_event` gives it over the longest window

    @property
    def markers(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts.values() if verdict.fault]

    def is_marker(self, terms: Variable) -> bool:
        return terms in self.verdicts and self.verdicts[terms].fault is not None

    def _is_lasting(self, terms: Variable, rows: IndexRows) -> bool:
        """Whether a variable's windows reach over nearly all history, which leaves no earlier time to compare with."""
        longest = self._windows[-1]
        for term in event_terms(terms):
            if term.aggregation != "COUNT" or term.under_way:
                return False
            if term.window and term.window != longest:
                if not term.states or term.window[0] is None:
                    return False
                having, window = self.latest[any_event(term, longest)]
                history, reach = rows.index_time[having] - rows.start[having], self._study.grid.ticks(-term.window[0])
                is_inside = window <= holding_window((term,), self._windows)
                if min((reach / np.maximum(history, reach)).mean(), is_inside.mean()) <= _NEARLY_ALL:
                    return False
        return True

    def _trial(
        self,
        model: WorkingModel,
        variable: ModelVariable,
        companions: Sequence[Companion],
        counts: Mapping[Term, RowCounts],
    ) -> _Trial:
        rows, draws, longest = model.rows, model.design.draws, self._windows[-1]
        states = own_states(variable.terms, longest)
        n_companions, holds = np.zeros(len(rows), np.uint8), np.zeros(len(rows), bool)
        for companion in companions:
            n_companions[self.latest[companion.state].within(self._windows.index(companion.window))] += 1
        holds[variable.rows] = True
        # Rows are picked by their covariates alone, so the regressions need no weights.
        most = _TESTED_MATCHED_ROWS if model.design.is_matched else _TESTED_ROWS
        is_tested = draws < most / len(rows)
        kinds: list[Indices] = [variable.rows, np.flatnonzero(n_companions), *(counts[state].rows for state in states)]
        for kind in kinds:
            is_tested[kind[draws[kind] * len(kind) < most]] = True
        tested = np.flatnonzero(is_tested)
        near = {*states, *(companion.state for companion in companions)}
        # What is about the same states leaves the offset, but for another state's that has stood its own test.
        without = [
            other
            for other in model.having("cause")
            if (shared := near.intersection(own_states(other.terms, longest)))
            and (shared.intersection(states) or other.terms not in self.verdicts or self.is_marker(other.terms))
        ]
        curves = [f"{GROUP}{k}" for k, group in model.groups.items() if near & {any_event(t, longest) for t in group}]
        regression, log_g = model.regression(tested, [variable, *without], curves)
        history = np.log1p((rows.index_time[tested] - rows.start[tested]) / self._study.grid.size)
        own = [marker_score([counts[state]], len(rows))[tested].astype(np.float64) for state in states]
        # The parts of an AND may act alone. If they last, that a state was seen is then no negative control.
        is_lasting_and = len(variable.terms) > 1 and self._is_lasting(variable.terms, rows)
        covariates = [log_g, history, *((score > 0).astype(np.float64) for score in own if is_lasting_and)]
        return _Trial(regression, covariates, holds[tested], own, np.log2(1.0 + n_companions[tested], dtype=np.float64))

    def _verdict(
        self,
        model: WorkingModel,
        cause: ModelVariable,
        gain: float,
        companions: Sequence[Companion],
        counts: Mapping[Term, RowCounts],
    ) -> Verdict:
        """In a network, a state's causes and effects travel with it too, and are no negative controls."""
        terms, is_timely, is_in_order = cause.terms, self._manner.is_timely, self._manner.is_in_order
        if is_timely and (~model.rows.is_target[cause.rows]).sum() < FEW_CONTROLS and is_timely(terms):
            return Verdict(terms, gain, companions, False, False, None)  # the rows are too few to test it on
        is_lasting = self._is_lasting(terms, model.rows)
        outcome = _examine(self._trial(model, cause, companions, counts), terms, is_lasting)
        if is_in_order and outcome[2] and not is_lasting:
            controls = [companion for companion in companions if not is_in_order(terms, companion.state)]
            if len(controls) < len(companions):
                companions, outcome = controls, _examine(self._trial(model, cause, controls, counts), terms, False)
        return Verdict(terms, gain, companions, *outcome)

    def judge(self, model: WorkingModel) -> list[Verdict]:
        """The verdicts on those of a model's causes that have none yet."""
        study, rows, longest = self._study, model.rows, self._windows[-1]
        new = [
            cause for cause in model.having("cause") if cause.terms not in self.verdicts and event_terms(cause.terms)
        ]
        new = [cause for cause in new if not any(map(study.testing.is_done, cause.terms))]
        if idle := [cause for cause in new if says_only_tested(study, model, cause, self._required)]:
            # The others are judged once the counts of those tests have had their turn.
            passed = [cause.terms for cause in model.having("cause") if cause not in idle]
            for cause in idle:
                self.verdicts[cause.terms] = Verdict(
                    cause.terms, model.gain(cause), (), False, False, Fault.ONLY_TESTED, passed
                )
            return [self.verdicts[cause.terms] for cause in idle]
        if not new:
            return []
        # Short windows go first, so that a harmful drug is allowed for when the disease that it treats is judged.
        new.sort(key=lambda cause: (holding_window(cause.terms, self._windows), -len(cause.rows)))
        companions = self._finder.of(new)
        states = list(dict.fromkeys(state for cause in new for state in own_states(cause.terms, longest)))
        met = dict.fromkeys([*states, *(companion.state for each in companions for companion in each)])
        unknown = [state for state in met if state not in self.latest]
        evaluator = TermEvaluator(study.dictionary, [(state,) for state in {*states, *unknown}])
        self.latest |= zip(
            unknown, evaluator.latest(unknown, self._windows, rows.instance, rows.index_time), strict=True
        )
        counts = dict(zip(states, evaluator.counts(states, rows.instance, rows.index_time), strict=True))
        gains = model.fit.wald_gains()[[*map(model.additive.index, new)]]
        # A network's own tests make passes over the events, and so need the threads themselves.
        mapper = map if self._manner.is_timely or self._manner.is_in_order else study.engine.map_local
        for run in _independent_runs(new, companions, longest):
            verdicts = mapper(lambda k: self._verdict(model, new[k], float(gains[k]), companions[k], counts), run)
            self.verdicts |= {verdict.terms: verdict for verdict in verdicts}
        for cause in new:
            self.verdicts[cause.terms] = beside_wider(self.verdicts[cause.terms], self.verdicts.values(), self._windows)
        return [self.verdicts[cause.terms] for cause in new]
