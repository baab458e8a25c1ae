"""Absolute risks. Beta shifts with the sampling, so the chosen variables are refitted over all time at risk."""

from typing import Any

import numpy as np

from causaldisc.cohort.risk import AtRisk
from causaldisc.config.units import BOUNDARIES, DAY, MICROSECONDS
from causaldisc.config.windows import WindowGrid
from causaldisc.model.rounding import chance, digits
from causaldisc.search.working_model import WorkingModel
from causaldisc.stats.targets import Columns, Targets
from causaldisc.variables.evaluator import TermEvaluator, Variable


def usual_period(grid: WindowGrid) -> float:
    """What a risk is given for where no window ends the exposure: a year, or on a finer scale the longest boundary."""
    unit = grid.config.unit
    if MICROSECONDS[unit] < DAY:
        return BOUNDARIES[unit][-1]
    return 365 if unit == "DAY" else round(MICROSECONDS["YEAR"] / grid.size)


def risk_period(terms: Variable, grid: WindowGrid) -> float:
    windows = [term.window for term in terms if term.window and not term.negated]
    return min((near - far for far, near in windows if far is not None), default=usual_period(grid))


def refit_rates(state: WorkingModel, risk: AtRisk, evaluator: TermEvaluator) -> dict[Variable, dict[str, Any]]:
    """The rate is m · (g · λ_default + Σ λ x), with m the protective multipliers.

    `state` is on moments drawn evenly, which give the mean of g and m. Time exposed is exact.
    """
    rows, fitter, members, grid = state.rows, state.fitter, state.additive, evaluator.grid
    scale = state.design.carried_over(state.baseline).scale
    multiplier, defaults = np.ones(len(rows)), len(state.having("default"))
    for member, ratio in zip(state.having("protective"), state.baseline.log_ratios, strict=True):
        multiplier[member.rows] *= np.exp(ratio)
    steps = evaluator.exposure(risk.spans, risk.grain, [member.terms for member in members[defaults:]])
    shares = np.array([0.0] * defaults + list(steps / risk.steps))
    totals = shares.copy()
    for k, member in enumerate(members):
        moments = member.rows[~rows.is_target[member.rows]]
        if k < defaults:
            shares[k], totals[k] = (
                np.array([len(moments), scale[moments] @ multiplier[moments]]) / (~rows.is_target).sum()
            )
        elif len(moments):
            totals[k] *= multiplier[moments].mean()
    targets = Targets(scale[fitter.target_rows], is_rate=True)
    columns = Columns.of([fitter.candidate(member.rows).targets for member in members])
    # Time is counted in mean waits for a target, which keeps the rates near 1.
    totals = np.maximum(totals, 1 / risk.steps) * len(targets)
    problem = targets.problem(columns, totals, scaled=defaults)
    best, per_unit = problem.solve(), len(targets) * grid.size / (risk.steps * risk.grain)
    figures = {}
    for k, member in enumerate(members):
        period, rate = risk_period(member.terms, grid), best.theta[k] * per_unit
        figures[member.terms] = {
            "risk": chance(rate * period),
            "risk_interval": tuple(chance(end * per_unit * period) for end in problem.interval(best, k)),
            "risk_period": period,
            "attributable_targets": round(float(best.theta[k] * totals[k]), 1),
            "rate": digits(rate),
            "exposed_share": digits(shares[k]),
        }
    return figures
