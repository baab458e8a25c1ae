"""Advice on a finished model: which of its variables look like the target under another name."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.assemble import Cohort
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Term
from causaldisc.model.saved import Variable
from causaldisc.search.exact_time import ExactTime
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator

_LEAST_TARGETS = 10  # fewer can all follow at once by chance
_MOST_TARGETS, _HARDLY_ANY_OTHER = 0.95, 0.01  # of the instances with the target, and of those with a copy of it
_FOLLOWED = 0.8  # of a state's events: so many must be followed by the target
_INSTANT = 0.01  # of the mean time between an instance's events: a shorter lag is no step of the process


def _follows_at_once(time: ExactTime, term: Term, n_targets: int, n_events: Callable[[], int]) -> bool:
    """Whether the target follows nearly every event of a term, within one tick of its clock or an instant.

    Both show in the exact time for which the term holds. An event that no target follows adds a whole window to it.
    Sampled rows cannot tell: they miss a true cause's short lag as well.
    """
    assert term.window
    grid, risk, (far, near) = time.study.grid, time.risk, term.window
    [exposure] = time.exposures([(term,)])
    wait, delay = exposure.time * risk.grain / n_targets, grid.ticks(-near)
    if wait + delay <= risk.grain / _FOLLOWED:
        return True
    is_followed = far is None or wait <= (1 - _FOLLOWED) * grid.ticks(near - far)
    return bool(is_followed and wait + delay <= _INSTANT * risk.steps * risk.grain / n_events())


def _picks_out_targets(study: Study, rows: IndexRows, term: Term) -> bool:
    """Whether a term holds for nearly all instances with the target, and for hardly any of the others."""
    [holding] = TermEvaluator(study.dictionary, [(term,)]).rows(rows.instance, rows.index_time)
    has_target, has_term, has_row = (
        np.bincount(rows.instance[chosen], minlength=len(study.records)) > 0
        for chosen in (rows.is_target, holding, slice(None))
    )
    n_others = (has_row & ~has_target).sum()
    is_exclusive = (has_term & ~has_target).sum() < _HARDLY_ANY_OTHER * min(has_term.sum(), n_others)
    return bool(is_exclusive and has_term[has_target].mean() >= _MOST_TARGETS)


def _leak(
    study: Study, cohort: Cohort, time: ExactTime | None, variable: Variable, n_events: Callable[[], int]
) -> str | None:
    """What makes a variable of one term look like a record of the target, if anything does."""
    [term], n_targets = variable.terms, variable.targets or 0
    if time and term.window:
        is_suspect = not term.negated and n_targets >= max(_LEAST_TARGETS, (variable.support or 0) / 2)
        if is_suspect and _follows_at_once(time, term, n_targets, n_events):
            return "is nearly always followed by the target at once"
    elif n_targets >= _MOST_TARGETS * cohort.rows.is_target.sum() and _picks_out_targets(study, cohort.rows, term):
        return "holds for nearly all who have the target and for hardly anyone else"
    return None


def leaks(study: Study, cohort: Cohort, time: ExactTime | None, variables: Sequence[Variable]) -> list[str]:
    """A warning for each variable that may be a record of the target. An AND is a rule, and no record.

    time: where targets are events.
    """

    @cache
    def n_events() -> int:
        assert cohort.risk
        streams, spans = study.design.streams(study.design.timed_objects), cohort.risk.spans
        return int(timeline.between(study.store, streams, spans.instance, spans.start, spans.last).sum())

    return [
        f'"{variable.label}" {symptom}, which suggests leakage. If it is a record of the target, hide it with --ignore'
        f"{' or set a margin' if variable.terms[0].window else ''}."
        for variable in variables
        if variable.role in ("cause", "marker", "sign")
        and len(variable.terms) == 1
        and (symptom := _leak(study, cohort, time, variable, n_events))
    ]
