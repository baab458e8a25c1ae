"""Variables that hold for the same targets, and for about the same time."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causaldisc.cohort.risk import AtRisk
from causaldisc.config.terms import variable_id
from causaldisc.search.contenders import form, width
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.exposure import Intervals

TIE_GAIN = 1.0  # log-likelihoods that are this close favour neither


def _lead(risk: AtRisk, intervals: Intervals) -> float:
    """For how long a variable has held when its targets come, summed over them, in microseconds."""
    last = intervals.first + (intervals.steps - 1) * risk.grain
    held = replace(risk.spans.take(intervals.span), first=intervals.first, last=last)
    interval = held.locate(risk.targets.instance, risk.targets.time, len(risk.keys))
    return float((risk.targets.time - intervals.first[interval])[interval >= 0].sum(dtype=np.float64))


def settle_tie(
    evaluator: TermEvaluator, risk: AtRisk, n_targets: int, equals: Sequence[Variable], wider: Sequence[Variable]
) -> list[Variable]:
    """Those that tie, the one to keep first.

    That has the narrowest windows, then comes closest before the targets, and then holds least also where no target
    can follow. Only between variables whose events are the same do the names decide.
    equals: variables with the same `n_targets` targets and about the same likelihood.
    wider: the same in wider windows. They tie if these add next to no time, and the widest stands for all.
    """
    variables, spans = [*equals, *wider], risk.spans
    intervals = dict(zip(variables, evaluator.intervals(spans, risk.grain, variables), strict=True))
    # Each instance's last span is followed to the end of all, which takes in what comes after a first target.
    is_last = np.append(spans.instance[1:] != spans.instance[:-1], True)
    beyond = replace(spans, last=np.where(is_last, spans.last.max(), spans.last))
    overall = dict(zip(equals, evaluator.exposure(beyond, risk.grain, equals), strict=True))
    best, *others = sorted(equals, key=lambda v: (width(v), _lead(risk, intervals[v]), overall[v], variable_id(v)))
    longest = intervals[best].steps.sum(dtype=np.float64) * math.exp(TIE_GAIN / n_targets)
    tied = [v for v in wider if form(v) == form(best) and intervals[v].steps.sum(dtype=np.float64) <= longest]
    return [best, *others, *sorted(tied, key=width)[-1:]]
