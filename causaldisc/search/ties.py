"""Variables that hold for the same targets, and for about the same time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causaldisc.cohort.risk import AtRisk
from causaldisc.config.terms import variable_id
from causaldisc.search.contenders import form, width
from causaldisc.search.exact_time import ExactModel
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.exposure import Intervals

TIE_GAIN = 1.0  # log-likelihoods that are this close favour neither


def _lead(risk: AtRisk, intervals: Intervals) -> float:
    """For how long a variable has held when its targets come, summed over them, in microseconds."""
    last = intervals.first + (intervals.steps - 1) * risk.grain
    held = replace(risk.spans.take(intervals.span), first=intervals.first, last=last)
    interval = held.locate(risk.targets.instance, risk.targets.time, len(risk.keys))
    return float((risk.targets.time - intervals.first[interval])[interval >= 0].sum(dtype=np.float64))


def _overall(evaluator: TermEvaluator, risk: AtRisk, variables: Sequence[Variable]) -> list[float]:
    """The time for which each holds, with what comes after a first target: up to the end of all spans."""
    spans = risk.spans
    is_last = np.append(spans.instance[1:] != spans.instance[:-1], True)
    beyond = replace(spans, last=np.where(is_last, spans.last.max(), spans.last))
    return list(evaluator.exposure(beyond, risk.grain, variables))


def _ranked(variables: list[Variable], *keys: Callable[[list[Variable]], Iterable[Any]]) -> list[Variable]:
    """Sorted by the first key, and so on. A key is computed only for those that the keys before it leave level."""
    if len(variables) < 2 or not keys:
        return variables
    levels: dict[Any, list[Variable]] = {}
    for terms, value in zip(variables, keys[0](variables), strict=True):
        levels.setdefault(value, []).append(terms)
    return [terms for value in sorted(levels) for terms in _ranked(levels[value], *keys[1:])]


def settle_tie(exact: ExactModel, equals: Sequence[Variable], wider: Sequence[Variable]) -> list[Variable]:
    """Those that tie, the one to keep first.

    That has the narrowest windows, then comes closest before the targets, and then holds least also where no target
    can follow. Only between variables whose events are the same do the names decide.
    equals: variables with the same targets and about the same likelihood.
    wider: the same in wider windows. They tie if these add next to no time, and the widest stands for all.
    """
    evaluator, risk = exact.evaluator, exact.time.risk
    best, *others = _ranked(
        list(equals),
        lambda level: map(width, level),
        lambda level: [_lead(risk, intervals) for intervals in evaluator.intervals(risk.spans, risk.grain, level)],
        lambda level: _overall(evaluator, risk, level),
        lambda level: map(variable_id, level),
    )
    wider = [terms for terms in wider if form(terms) == form(best)]
    mine, *theirs = exact.exposures([best, *wider])
    longest = mine.time * math.exp(TIE_GAIN / len(mine.targets))
    tied = [terms for terms, exposure in zip(wider, theirs, strict=True) if exposure.time <= longest]
    return [best, *others, *sorted(tied, key=width)[-1:]]
