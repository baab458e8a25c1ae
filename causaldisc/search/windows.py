"""Moves the edges of the causes' windows from the listed boundaries to where the data puts them.

Only what has passed every check in a listed window is moved, so the many windows give chance no further way in. An edge
leaves its boundary only for a clear gain, which also keeps it still from one night to the next.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.settings import Config
from causaldisc.config.terms import Term, variable_id
from causaldisc.config.windows import Window, overlap
from causaldisc.runtime.arrays import Floats
from causaldisc.search.checks import within_limits, without_weak
from causaldisc.search.counts import CandidateCounts
from causaldisc.search.diagnostics import Diagnostics, related
from causaldisc.search.edges import EdgeScan, with_window
from causaldisc.search.exact_time import ExactModel
from causaldisc.search.options import Log
from causaldisc.search.precedence import Precedence
from causaldisc.search.working_model import ModelVariable, WorkingModel, variables_at
from causaldisc.stats.robust import design_effect
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

# What each moved edge must gain. Away from a true edge the likelihood ratio is a martingale, so however many other
# edges are tried, chance reaches this on either side with a probability of at most exp(-4), or 2%.
EDGE_GAIN = 4.0
_JUDGED = 5  # of a term's windows that score best on the rows are fitted in the model
_SLIGHT = 0.7  # with this overlap of old and new window, the old control times and baseline still serve
_MOST_PASSES = 3  # each under a baseline that was fitted beside the windows of the last


@dataclass(frozen=True)
class Windowed:
    """A model whose windows may have moved."""

    model: WorkingModel  # on the index rows
    exact: ExactModel | None  # the same on exact time, where gains are measured there
    origins: Mapping[Variable, Sequence[Variable]] = field(default_factory=dict)  # what each moved variable was

    def listed(self, terms: Variable) -> Sequence[Variable]:
        """A variable as the selection chose it: several, if it joins their windows."""
        return self.origins.get(terms, [terms])

    def cause(self, terms: Variable) -> ModelVariable | None:
        return next((cause for cause in self.model.having("cause") if cause.terms == terms), None)

    def ties(self, ties: Mapping[Variable, Sequence[Variable]]) -> dict[Variable, Sequence[Variable]]:
        """With those of each moved variable: its listed forms', less the other windows of itself, which it beats."""
        carried = {
            terms: [tie for origin in listed for tie in ties.get(origin, ()) if _windowless(tie) != _windowless(terms)]
            for terms, listed in self.origins.items()
        }
        return {**ties, **carried}

    def diagnostics(
        self, diagnostics: Mapping[Variable, Diagnostics], counts: CandidateCounts, config: Config
    ) -> dict[Variable, Diagnostics]:
        """With those of each moved variable: its listed form's, but for what correlates with it."""
        carried = dict(diagnostics)
        for variable in (variable for variable in self.model.variables if variable.terms in self.origins):
            before = diagnostics[self.origins[variable.terms][0]]
            beside = None if before.related is None else related(counts, variable.terms, variable.rows, config)
            carried[variable.terms] = replace(before, related=beside)
        return carried

    def has_moved_far(self, terms: Variable) -> bool:
        """Whether a variable holds for much other time than each of its listed forms."""
        return not any(
            all(overlap(*_windows([terms, origin], k)) >= _SLIGHT for k, term in enumerate(terms) if term.window)
            for origin in self.listed(terms)
        )

    def covering(self, variables: Sequence[Variable]) -> "Windowed":
        """With the exact model's control times taken as enough for these variables too."""
        return replace(self, exact=self.exact and replace(self.exact, covered=self.exact.covered | {*variables}))

    def refitted(self) -> "Windowed":
        if not self.exact:
            return replace(self, model=self.model.refitted())
        followed = self.exact.following(self.model)
        return replace(self, exact=followed.refitted() if followed.covered == self.exact.covered else followed)


def _windowless(terms: Variable) -> list[Term]:
    return [term.but(window=None) for term in terms]


def _can_move(term: Term) -> bool:
    return term.window is not None and not (term.under_way or term.at_index)


def _windows(variables: Sequence[Variable], place: int) -> list[Window]:
    return [window for terms in variables if (window := terms[place].window)]


def _hull(windows: Sequence[Window]) -> Window:
    """The shortest window that takes in all of these."""
    fars = [far for far, _ in windows if far is not None]
    return min(fars) if len(fars) == len(windows) else None, max(near for _, near in windows)


def _moved_edges(terms: Variable, listed: Sequence[Variable]) -> int:
    """The number of a variable's edges that none of its listed forms has."""
    return sum(
        all(term.window[side] != window[side] for window in _windows(listed, place))
        for place, term in enumerate(terms)
        if term.window
        for side in (0, 1)
    )


def _differing_window(first: Variable, second: Variable) -> int | None:
    """The place of the one term whose window is all that two variables differ in, if it is so."""
    if _windowless(first) != _windowless(second):
        return None
    place, *more = (k for k, (mine, theirs) in enumerate(zip(first, second, strict=True)) if mine != theirs)
    return None if more or not _can_move(first[place]) else place


def _without(model: WorkingModel, leaving: Sequence[Variable]) -> WorkingModel:
    return model.without(*(cause for cause in model.having("cause") if cause.terms in leaving))


def _with_power(model: WorkingModel, entering: ModelVariable, leaving: Variable) -> WorkingModel:
    """Until the baseline is refitted, a variable takes g to the power of the one that it replaces."""
    return replace(model, powers={**model.powers, entering.terms: model.powers.get(leaving, 1)})


def _changes_on_exact_time(exact: ExactModel, leaving: Sequence[Variable], options: Sequence[Variable]) -> Floats:
    """(n_options,) what the log-likelihood changes by where one option takes the place of the variables that leave."""
    fitter = exact.model.fitter
    rest = [fitter.candidate(variable.rows) for variable in _without(exact.model, leaving).additive]
    before = fitter.fit([*rest, *exact.candidates(leaving)]).likelihood
    return np.array([fitter.fit([*rest, candidate]).likelihood - before for candidate in exact.candidates(options)])


def _changes_on_rows(model: WorkingModel, leaving: Sequence[Variable], options: Sequence[ModelVariable]) -> Floats:
    """The same on a model's own rows."""
    rest = _without(model, leaving).variables
    return np.array([model.holding([*rest, option]).likelihood - model.likelihood for option in options])


@dataclass(frozen=True)
class WindowFinder:
    study: Study
    cohort: Cohort
    evaluator: TermEvaluator  # of the model's terms
    precedence: Precedence
    required: float
    log: Log
    is_timely: Callable[[Variable], bool] | None = None  # as in `Manner`

    @property
    def _controls_are_on_events(self) -> bool:
        """Targets are then recorded at visits, and on time alone a window would follow the gaps between those."""
        return bool(self.cohort.sampling and self.cohort.sampling.moved)

    def _edge_price(self, model: WorkingModel, leaving: Sequence[Variable]) -> float:
        """Targets that come in bursts say less about an edge than their number suggests."""
        if not model.recurs:
            return EDGE_GAIN
        rows = np.unique(np.concatenate([cause.rows for cause in model.having("cause") if cause.terms in leaving]))
        return EDGE_GAIN * design_effect((model.rows.is_target - model.expected)[rows], model.rows.instance[rows])

    def _better(self, current: Windowed, leaving: Sequence[Variable], place: int) -> tuple[ModelVariable, float] | None:
        """What should replace one variable, or two, by another window for the term at this place; and its gain."""
        listed = [origin for terms in leaving for origin in current.listed(terms)]
        scanned = current.exact.model if current.exact and not self._controls_are_on_events else current.model
        window, widest = _hull(_windows(leaving, place)), _hull(_windows(listed, place))
        price, start = self._edge_price(scanned, leaving), with_window(leaving[0], place, window)
        scan = EdgeScan(self.study, self.evaluator, _without(scanned, leaving), start, place, widest)
        # The scan is rough, so it charges half.
        scores = scan.scores(lambda other: price / 2 * sum(other[side] != widest[side] for side in (0, 1)))
        to_beat = scores[window] if len(leaving) == 1 else -np.inf
        ranked = sorted((other for other in scores if scores[other] > to_beat), key=lambda other: -scores[other])
        if not (variants := [with_window(start, place, other) for other in ranked[:_JUDGED]]):
            return None
        options = variables_at(self.evaluator, current.model.rows, [(terms, "cause") for terms in variants])
        paid = price * sum(_moved_edges(terms, current.listed(terms)) for terms in leaving)
        saved = paid + self.required * (len(leaving) - 1)
        needed = price * np.array([_moved_edges(terms, listed) for terms in variants]) - saved
        if current.exact:
            gains = _changes_on_exact_time(current.exact, leaving, variants)
        else:
            gains = _changes_on_rows(current.model, leaving, options)
        is_clear = gains > needed
        if current.exact and self._controls_are_on_events and is_clear.any():
            is_clear &= _changes_on_rows(current.model, leaving, options) > needed - price / 2
        for k in np.argsort(np.round(needed - gains, 4), kind="stable"):
            if is_clear[k] and self.precedence.bears_out(options[k], leaving, current.model):
                return options[k], float(gains[k])
        return None

    def _moved(self, current: Windowed, leaving: Sequence[Variable], place: int) -> Windowed:
        """With that better variable, if there is one and it passes the checks, and less the causes that it explains."""
        if not all(map(current.cause, leaving)) or not (better := self._better(current, leaving, place)):
            return current
        (entering, gain), drops = better, Log()
        model = _with_power(current.model, entering, leaving[0])
        model = model.holding([*_without(model, leaving).variables, entering])
        exact = current.exact and replace(current.exact, model=_with_power(current.exact.model, entering, leaving[0]))
        exact = exact and exact.holding(model.variables)
        model = without_weak(
            model,
            exact.model if exact else None,
            self.study.config,
            self.required,
            bool(self.cohort.risk),
            drops,
            self.is_timely,
        )
        if entering not in within_limits(model, self.study.config, Log()).variables:
            return current
        self.log.note("swap", entering.terms, gain, "a found window")
        for terms in leaving:
            self.log.note("drop", terms, gain)
        for step in drops.steps:
            self.log.note(step.action, step.terms, step.gain, step.check)
        origins = {**current.origins, entering.terms: [origin for terms in leaving for origin in current.listed(terms)]}
        return Windowed(model, exact and exact.holding(model.variables), origins)

    def _pass(self, current: Windowed, variables: Sequence[Variable]) -> Windowed:
        """Moves each term of these variables in turn, and then joins two windows where one fits as well."""
        for variable in variables:
            terms = variable
            for place in (place for place, term in enumerate(variable) if _can_move(term)):
                if (moved := self._moved(current, [terms], place)) is not current:
                    current, terms = moved, moved.model.variables[-1].terms
        for pair in itertools.combinations([cause.terms for cause in current.model.having("cause")], 2):
            if (differing := _differing_window(*pair)) is not None:
                current = self._moved(current, pair, differing)
        return current

    def of_causes(self, model: WorkingModel, exact: ExactModel | None) -> Windowed:
        """The model with its causes' windows found, unless the config fixes them. exact: as in `Windowed`."""
        current, judged = Windowed(model, exact), exact.model if exact else model
        if not (self.study.grid.is_free and self.study.design.is_timed and self.study.config.leave_one_out_search):
            return current
        # The strongest go first. A weak variable may only make up for what a strong one's window misses.
        strengths = dict(zip(judged.additive, judged.fit.wald_gains().round(4), strict=True))
        ranked = sorted(judged.having("cause"), key=lambda cause: (-strengths[cause], variable_id(cause.terms)))
        unsettled = [cause.terms for cause in ranked]
        for _ in range(_MOST_PASSES):
            moved = self._pass(current, unsettled)
            new = [cause.terms for cause in moved.model.having("cause") if not current.cause(cause.terms)]
            if not (unsettled := list(filter(moved.has_moved_far, new))):
                return moved.covering(new)
            current = moved.refitted()
        return current

    def of_signs(self, model: WorkingModel, exact: ExactModel | None, signs: Sequence[ModelVariable]) -> Windowed:
        """The same for those of the causes that are signs, which get that role. The others stay as they are."""
        causes = {cause.terms for cause in model.having("cause") if cause not in signs}
        # While the signs are moved, the causes stand by in a role that no check drops.
        model = model.holding([replace(v, role="marker") if v.terms in causes else v for v in model.variables])
        moved = self.of_causes(model, exact and exact.holding(model.variables))
        variables = [
            replace(v, role="cause") if v.terms in causes else replace(v, role="sign") if v.role == "cause" else v
            for v in moved.model.variables
        ]
        return replace(moved, model=moved.model.holding(variables))
