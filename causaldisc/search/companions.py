"""The states that travel with a variable. They are its negative controls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causaldisc.config.terms import Term, any_event
from causaldisc.config.windows import Window
from causaldisc.model.curves import GROUP
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.runtime.caching import cached
from causaldisc.search.baseline import BaselineDesign
from causaldisc.search.working_model import ModelVariable
from causaldisc.stats.poisson import signed_gain
from causaldisc.stats.regression import Regression
from causaldisc.study.study import Study
from causaldisc.variables.aggregations import bitmaps_at
from causaldisc.variables.bitmaps import TermBitmap
from causaldisc.variables.evaluator import Variable
from causaldisc.variables.plans import plan_of
from causaldisc.variables.spaces import Space

LEAST_LIFT = 1.6  # times the odds that activity, age and time explain
# Between states that are too common to count as activity, a little will do: being busy may be all that joins them.
_LEAST_MAJOR_LIFT = 1.2
_LEAST_GAIN = 10.0  # which chance reaches for one state in 250,000
_LEAST_SEEN = 5  # rows
_MOST_COMPANIONS = 40
_REFERENCE_ROWS = 12_000  # controls that stand for all
_MOST_EXPOSED = 1500  # rows of a variable that are looked at
# With fewer controls than this, a variable's targets join them. Other risk factors then look a little like companions.
_ENOUGH_EXPOSED = 200
# A state that is so many times as common among those targets as among the controls heralds the target, and is none.
_MOST_AMONG_TARGETS = 5
_PROPENSITY_ROWS = 3000  # of the reference, on which each variable's propensity is fitted


@dataclass(frozen=True)
class Companion:
    state: Term  # as `any_event` gives it
    window: Window  # in which it travels with the variable most: mostly the variable's own, or the longest
    lift: float


def event_terms(terms: Variable) -> list[Term]:
    """Those of a variable's terms that need earlier events."""
    return [term for term in terms if term.window and not term.negated and not term.at_index]


def reach(term: Term) -> float:
    """How far back a term's window goes; without a far edge, infinitely."""
    return np.inf if not term.window or term.window[0] is None else -term.window[0]


def holding_window(terms: Variable, windows: Sequence[Window]) -> int:
    """The place of the shortest of some nested windows that holds those of a variable."""
    fars = [term.window[0] for term in event_terms(terms) if term.window]
    holds = (far is None or all(its is not None and its >= far for its in fars) for far, _ in windows)
    return next((k for k, is_so in enumerate(holds) if is_so), len(windows) - 1)


def _presence(spaces: Sequence[Space], study: Study) -> list[Space]:
    """For each searched column of timed events: whether a state has any event, in each of the grid's windows."""
    windows, by_column = study.grid.windows, dict[tuple[str, tuple[str, ...]], Space]()
    for space in spaces:
        aggregation = space.aggregation
        if (
            aggregation.ages
            and len(aggregation.column) == 1
            and aggregation.operation == "COUNT"
            and not aggregation.value
        ):
            once = replace(aggregation, thresholds=np.ones((1, 1)), ages=tuple(study.grid.ages(windows)))
            by_column.setdefault((aggregation.stream, aggregation.column), replace(space, aggregation=once))
    return list(by_column.values())


class CompanionFinder:
    """Sets the states in a variable's rows against those in a reference sample of controls that are weighted alike."""

    def __init__(self, study: Study, design: BaselineDesign, spaces: Sequence[Space]) -> None:
        self._study, self._design, self._rows = study, design, design.rows
        self._spaces, self._windows = _presence(spaces, study), study.grid.windows
        n_controls = len(self._rows) - design.n_targets
        self._reference = np.flatnonzero((design.draws < _REFERENCE_ROWS / n_controls) & ~self._rows.is_target)

    def _bitmaps(self, rows: Indices) -> list[TermBitmap]:
        aggregations = [space.aggregation for space in self._spaces]
        return bitmaps_at(self._study.store, aggregations, self._rows.instance[rows], self._rows.index_time[rows])

    @cached
    def _on_reference(self) -> list[TermBitmap]:
        return self._bitmaps(self._reference)

    def _exposed(self, variable: ModelVariable, window: int) -> Indices:
        """Some of a variable's rows, so far apart that no two share the events of a window."""
        rows, far = variable.rows, self._windows[window][0]
        controls = rows[~self._rows.is_target[rows]]
        rows = controls if len(controls) >= _ENOUGH_EXPOSED else rows
        is_new = np.diff(self._rows.instance[rows], prepend=-1) != 0
        if far is not None:
            is_new |= np.diff(self._rows.index_time[rows] // self._study.grid.ticks(-2 * far), prepend=0) != 0
        # Of each run of rows, one at random: the first would have less history than the reference.
        order = np.lexsort((self._design.draws[rows], np.cumsum(is_new)))
        rows = rows[order[np.flatnonzero(is_new)]]
        return rows[:: 1 + len(rows) // _MOST_EXPOSED]

    def _weights(self, exposed: Indices, others: Indices) -> Floats:
        """For each of the `others`, its odds of being exposed given the covariates. They sum to the exposed rows."""
        curves = self._design.curves
        columns = [k for k, curve in enumerate(curves) if curve.knots and not curve.name.startswith(GROUP)]

        def covariates(rows: Indices) -> Floats:
            return self._design.positions.take(rows, axis=0)[:, columns].T.astype(np.float64)

        fitted = np.concatenate([exposed, others[:: 1 + len(others) // _PROPENSITY_ROWS]])
        centre = covariates(fitted).mean(axis=1, keepdims=True)
        design = np.vstack([np.ones(len(fitted)), covariates(fitted) - centre])
        slopes = Regression(np.arange(len(fitted)) < len(exposed), np.zeros(len(fitted))).fit(design)[0][1:]
        odds = np.exp(slopes @ (covariates(others) - centre))
        return np.asarray(odds * len(exposed) / odds.sum())

    def _is_major(self, term: Term) -> bool:
        activity = (each for each in self._study.major_states if each.object == term.object and each.left_out)
        return any(term.states.get(each.columns[0]) in each.left_out for each in activity)

    def _is_own(self, terms: Variable, state: Term) -> bool:
        """Whether a state shares events with one that the variable is about."""
        database, dictionary = self._study.database, self._study.dictionary
        for term in (term for term in terms if term.object == state.object and set(state.states) <= set(term.states)):
            [name] = state.states
            mine = term.but(states={name: term.states[name]}, level=term.level_of(name))
            if not (mine.level or state.level):
                if mine.states == state.states:
                    return True
                continue
            plan = plan_of(database, state)
            if np.isin(dictionary.codes_of(plan, state), dictionary.codes_of(plan, mine)).any():
                return True
        return False

    def _companions(
        self, variable: ModelVariable, window: int, exposed: Indices, places: Indices, bitmaps: list[TermBitmap]
    ) -> list[Companion]:
        """`places` are those of the `exposed` rows in the `bitmaps`."""
        others = np.flatnonzero(~np.isin(self._reference, variable.rows, kind="table"))
        if len(exposed) < _LEAST_SEEN or len(others) < _LEAST_SEEN:
            return []
        weights, is_major = self._weights(exposed, self._reference[others]), any(map(self._is_major, variable.terms))
        # Nearly every row has had a major state at some time, so only a shorter window may tell rows apart.
        bits = np.arange(len(self._windows)) if is_major else np.array([window, len(self._windows) - 1])
        noise = float(weights @ weights) / len(exposed)  # the reference's variance, over that of the exposed rows
        # In a longer window, an instance's rows repeat the same states.
        repeats = np.where(bits > window, len(exposed) / len(np.unique(self._rows.instance[exposed])), 1)
        is_target = self._rows.is_target[exposed]
        ranked, least = [], _LEAST_MAJOR_LIFT if is_major else LEAST_LIFT
        for space, on_exposed, on_reference in zip(self._spaces, bitmaps, self._on_reference, strict=True):
            shape = space.aggregation.shape
            cells = np.flatnonzero(np.bincount(on_exposed.take(places).cells) >= _LEAST_SEEN)
            seen = on_exposed.tally_of(cells, places, np.ones((len(places), 1)), shape)[:, bits, 0]
            expected = on_reference.tally_of(cells, others, weights[:, None], shape)[:, bits, 0] + noise
            unseen, unexpected = len(exposed) - seen + 0.5, np.maximum(len(exposed) - expected, 0) + 0.5
            gain = (signed_gain(seen, expected) - signed_gain(unseen, unexpected)) / (1 + noise) / repeats
            lift = seen / expected * unexpected / unseen * ((gain >= _LEAST_GAIN) & (seen >= _LEAST_SEEN))
            if is_target.any():
                of_targets = on_exposed.tally_of(cells, places, 1.0 * is_target[:, None], shape)[:, bits, 0]
                lift *= (
                    of_targets * (~is_target).sum() <= _MOST_AMONG_TARGETS * (seen - of_targets + 1) * is_target.sum()
                )
            for k in np.flatnonzero(lift.max(axis=1, initial=0) >= least):
                best = lift[k].argmax()
                ranked.append((-gain[k].max(), space.number, int(space.cells[cells[k]]), bits[best], lift[k, best]))
        spaces, companions = {space.number: space for space in self._spaces}, list[Companion]()
        for _, number, cell, bit, ratio in sorted(ranked)[: 4 * _MOST_COMPANIONS]:
            state = any_event(spaces[number].subject(cell), self._windows[-1])
            # A class would count its members' events again, and may span several hidden things.
            if (
                not state.level
                and (ratio >= LEAST_LIFT or self._is_major(state))
                and not self._is_own(variable.terms, state)
            ):
                companions.append(Companion(state, self._windows[bit], float(ratio)))
        return companions[:_MOST_COMPANIONS]

    def of(self, variables: Sequence[ModelVariable]) -> list[list[Companion]]:
        """Each variable's companions, those with the most evidence first."""
        if not self._spaces:
            return [[] for _ in variables]
        windows = [holding_window(variable.terms, self._windows) for variable in variables]
        exposed = list(map(self._exposed, variables, windows))
        together = np.unique(np.concatenate(exposed))
        bitmaps, _ = self._bitmaps(together), self._on_reference
        return self._study.engine.map_local(
            lambda k: self._companions(
                variables[k], windows[k], exposed[k], np.searchsorted(together, exposed[k]), bitmaps
            ),
            range(len(variables)),
        )
