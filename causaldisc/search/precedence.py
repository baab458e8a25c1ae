"""The self-controlled design's check that a variable comes before the target, and not after it.

The design takes the time after a target for a fair control. It is none where the target changes later events: a drug
that is stopped because of the target, or the absence of a consequence, then looks like a cause. So each variable must
also foretell when the target comes, among the rows that still have one ahead. Given the targets that an instance has
left, each such row's chance of being one follows from the curves over time alone. Nothing that happens after a target
enters that target's test, so it holds however the target changes later events.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Term
from causaldisc.model.curves import GROUP
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.search.companions import reach
from causaldisc.search.fitting import without_each
from causaldisc.search.options import Log
from causaldisc.search.protective import protective_gain
from causaldisc.search.stage import Stage
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.regression import Regression
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

# Of its gain over all time, or else the required gain. The test has fewer rows, so a true cause loses a part.
_KEPT_SHARE = 0.5
_CERTAIN = 0.999  # a row with such a chance says nothing
_NAMED = 3  # variables, in the warning
_FAULT = "shows only against the time after the target"


def _sum_ahead(values: Floats, instance: Indices) -> Floats:
    """(n_rows,) the sum over each row and the later ones of its instance."""
    sums = np.append(np.cumsum(values[::-1])[::-1], 0)
    return np.asarray(sums[:-1] - sums[np.searchsorted(instance, instance, "right")])


def _earlier_targets(rows: IndexRows, ages: Sequence[int]) -> list[Floats]:
    """Columns (n_rows,) of the time since the instance's last target: its logarithm, and if it is under each age."""
    last = np.maximum.accumulate(np.append(-1, np.where(rows.is_target, np.arange(len(rows)), -1)[:-1]))
    has_one = (last >= 0) & (rows.instance[last] == rows.instance)
    age = np.where(has_one, rows.index_time - rows.index_time[last], 1)
    return [np.log(age), *((has_one & (age < limit)).astype(np.float64) for limit in ages)]


@dataclass(frozen=True)
class _Failure:
    terms: Variable
    weakest: Term

    def bars(self, terms: Variable) -> bool:
        """Whether a variable would fail alike: it has the weakest term, or one that reaches further back."""
        weakest = self.weakest
        alike = (term for term in terms if (term.subject, term.negated) == (weakest.subject, weakest.negated))
        return len(terms) >= len(self.terms) and any(term.negated or reach(term) >= reach(weakest) for term in alike)


class Precedence:
    """Checks variables, and remembers those that failed. In any other design, all pass."""

    def __init__(self, study: Study, start: WorkingModel, required: float, log: Log) -> None:
        """`start` has a baseline that was fitted without causes, and so is shaped by no later event."""
        self._study, self._start, self._required, self._log = study, start, required, log
        self._failures: list[_Failure] = []

    @cached_property
    def _waiting(self) -> tuple[Indices, Regression, list[Floats]]:
        """The rows that have a target ahead, the regression on them, and what each test is adjusted for."""
        rows, grid = self._start.rows, self._study.grid
        weights = self._start.fitter.weights
        n_left = _sum_ahead(rows.is_target.astype(np.float64), rows.instance)
        chance = n_left * weights / _sum_ahead(weights, rows.instance)
        waiting = np.flatnonzero((n_left > 0) & (chance < _CERTAIN))
        columns = []
        if (n_left > 1).any():
            # Where targets come in bursts, what follows one comes before the next. Bursts also blur the curves.
            log_curves = self._start.design.log_g(replace(self._start.baseline, log_levels=None))
            columns = [*_earlier_targets(rows, grid.ages(grid.windows)[1:]), np.log1p(n_left), log_curves]
        regression = Regression(rows.is_target[waiting], np.log(chance[waiting] / (1 - chance[waiting])))
        return waiting, regression, [column[waiting] for column in columns]

    def _column(self, rows: Indices) -> Floats:
        column = np.zeros(len(self._start.rows))
        column[rows] = 1
        return column

    def _gain(self, column: Floats, beside: Sequence[Indices]) -> float:
        """What a column, (n_rows,), foretells beside the variables with these rows. Below 0 if it lowers the rate."""
        waiting, regression, adjusted = self._waiting
        return regression.effect(column[waiting], [*adjusted, *(self._column(rows)[waiting] for rows in beside)]).gain

    def _fail(self, terms: Variable, weakest: Term, gain: float) -> None:
        self._failures.append(_Failure(terms, weakest))
        self._log.note("drop", terms, gain, _FAULT)

    def _needed(self, gain_over_all_time: float) -> float:
        if self._study.config.target_occurrences == "every":  # bursts inflate the gain over all time
            return self._required
        return float(np.clip(_KEPT_SHARE * gain_over_all_time, _KEPT_SHARE * self._required, self._required))

    def _weakest(self, stage: Stage, place: int) -> tuple[float, Term]:
        """The least that a chosen variable, or a term of it, adds to the others, and that term."""
        counts, variable = stage.selector.counts, stage.chosen[place]
        others, column = (
            [counts.rows(other) for other in stage.chosen if other != variable],
            self._column(counts.rows(variable)),
        )
        gains = [
            (self._gain(column, [*others, counts.rows(rest)] if rest else others), counts.term(term))
            for term, rest in zip(variable, without_each(variable), strict=True)
        ]
        return min(gains, key=lambda pair: round(pair[0], 4))

    def narrowing(self, admits: Callable[[Variable], bool]) -> Callable[[Variable], bool]:
        """What may enter a model: that which `admits` lets in, and is not like a variable that failed."""
        return lambda terms: admits(terms) and not any(failure.bars(terms) for failure in self._failures)

    def keeping_earlier(self, stage: Stage) -> Stage:
        """The stage without the chosen variables that fail. The weakest goes first, since it may hide a twin."""
        while stage.model.design.is_matched and stage.chosen:
            tests = [self._weakest(stage, place) for place in range(len(stage.chosen))]
            causes = stage.model.having("cause")
            for (gain, weakest), cause in sorted(
                zip(tests, causes, strict=True), key=lambda pair: round(pair[0][0], 4)
            ):
                if gain < self._required and gain < self._needed(stage.model.gain(cause)):
                    self._fail(cause.terms, weakest, gain)
                    stage = stage.choosing([v for v, c in zip(stage.chosen, causes, strict=True) if c is not cause])
                    break
            else:
                break
        return stage

    def bears_out(self, entering: ModelVariable, leaving: Sequence[Variable], model: WorkingModel) -> bool:
        """Whether a variable foretells the target no worse than each of the model's causes that it is to replace."""
        if not model.design.is_matched:
            return True
        causes = model.having("cause")
        others = [cause.rows for cause in causes if cause.terms not in leaving]
        before = max(self._gain(self._column(cause.rows), others) for cause in causes if cause.terms in leaving)
        return self._gain(self._column(entering.rows), others) >= before

    def without_later(self, model: WorkingModel, evaluator: TermEvaluator) -> WorkingModel:
        """The model without the protective variables and the groups that fail, refitted."""
        if not model.design.is_matched:
            return model
        causes, names = [cause.rows for cause in model.having("cause")], [curve.name for curve in model.design.curves]
        failed: list[ModelVariable] = []
        for variable in model.having("protective"):
            gain = -self._gain(self._column(variable.rows), causes)
            if gain < self._needed(protective_gain(model.without(variable).refitted(), variable)):
                self._fail(variable.terms, variable.terms[0], gain)
                failed.append(variable)
        groups = dict(model.groups)
        for number, group in model.groups.items():
            score = model.design.positions[:, names.index(f"{GROUP}{number}")].astype(np.float64)
            if (gain := self._gain(score - score.min(), causes)) < _KEPT_SHARE * self._required:
                for term in group:
                    self._fail((term,), term, gain)
                del groups[number]
        if not failed and len(groups) == len(model.groups):
            return model
        return model.without(*failed).with_groups(groups, evaluator).refitted()

    @property
    def warnings(self) -> list[str]:
        """On the first variable of each state that failed."""
        firsts = {failure.weakest.subject: failure.terms for failure in reversed(self._failures)}
        labels = sorted(f'"{self._study.label(terms)}"' for terms in firsts.values())
        if not labels:
            return []
        more = f" and {len(labels) - _NAMED} more (see search.csv)" if len(labels) > _NAMED else ""
        return [
            f"Left out, as the time up to the target does not bear it out: {', '.join(labels[:_NAMED])}{more}. If the "
            "target stops or starts such events, their rate ratios are biased in the self-controlled design."
        ]
