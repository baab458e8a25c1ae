"""Absolute risks. Beta shifts with the sampling, so the chosen variables are refitted over all time at risk.

The rate is m · (g · λ_default + Σ s · λ x), where m is the product of the protective multipliers. A variable's shape s
is g to its own power, scaled to a mean of 1 over the time for which it holds. So λ is what it adds on average.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from causaldisc.config.base import plain
from causaldisc.config.units import BOUNDARIES, DAY, MICROSECONDS
from causaldisc.config.windows import WindowGrid
from causaldisc.model.rounding import chance, digits
from causaldisc.model.saved import Interval
from causaldisc.runtime.arrays import Floats
from causaldisc.runtime.caching import cached
from causaldisc.search.exact_time import ExactModel, longest_followed
from causaldisc.stats.noisy_or import Problem, Solution
from causaldisc.stats.targets import Columns, Targets
from causaldisc.variables.evaluator import Variable

_USUAL_CYCLES = 100  # stand in for a year: a round number within most machines' lives
_NEARLY_ALL = 0.95  # of a period: those who were followed for so much of it count as followed for all
_MOST_HAZARD = 3.0  # over a period, which is a risk of 95%. A longer one would only give "100%"


class Risk(NamedTuple):
    """Fields of a saved variable."""

    risk: float
    risk_interval: Interval
    risk_period: float | None  # None where rows are not sampled from time
    attributable_targets: float | None


class Rate(NamedTuple):
    """Fields of a saved variable."""

    rate: float
    exposed_share: float


def usual_period(grid: WindowGrid) -> float:
    """What a risk is given for where no window ends the exposure: a year, or on a finer scale the longest boundary."""
    unit = grid.config.unit
    if unit == "CYCLE":
        return _USUAL_CYCLES
    if MICROSECONDS[unit] < DAY:
        return BOUNDARIES[unit][-1]
    return 365 if unit == "DAY" else round(MICROSECONDS["YEAR"] / grid.size)


def risk_period(terms: Variable, grid: WindowGrid, longest: float) -> float:
    """A variable's shortest window or, if that is over `longest`, a round length below, which holds still over time."""
    windows = [term.window for term in terms if term.window and not term.negated]
    period = min((near - far for far, near in windows if far is not None), default=usual_period(grid))
    if period * _NEARLY_ALL <= longest:
        return period
    decade = 10.0 ** math.floor(math.log10(longest))
    lengths = (*BOUNDARIES[grid.config.unit], 2 * decade, 5 * decade)
    return plain(digits(max((length for length in lengths if decade <= length <= longest), default=decade)))


class _Time(NamedTuple):
    """For which one variable holds, in grains."""

    plain: float
    multiplied: float  # weighted by m
    followed: float  # as in `Exposure`
    power: float  # of g, in the variable's term
    level: float  # what g to that power is divided by


@dataclass(frozen=True)
class RateFit:
    """The rates λ of a model's additive variables."""

    exact: ExactModel

    @cached
    def _g(self) -> Floats:
        """(n_rows,)."""
        return self.exact.model.design.carried_over(self.exact.model.baseline).scale

    @cached
    def _times(self) -> list[_Time]:
        """In the order of the additive variables."""
        model, time, spans = self.exact.model, self.exact.time, self.exact.time.risk.spans
        weights = model.rows.person_time * time.step
        multiplied = weights.copy()
        for protective, log_ratio in zip(model.having("protective"), model.baseline.log_ratios, strict=True):
            multiplied[protective.rows] *= np.exp(log_ratio)
        followed = longest_followed((spans.last - spans.first) / time.risk.grain + 1)
        times = [
            _Time(
                float(weights[default.rows].sum()),
                float(multiplied[default.rows] @ self._g[default.rows]),
                followed,
                1,
                1,
            )
            for default in model.having("default")
        ]
        others = model.additive[len(times) :]
        for variable, exposure in zip(others, time.exposures([other.terms for other in others]), strict=True):
            rows, power, mean_m, level = variable.rows, model.powers.get(variable.terms, 1), 1.0, 1.0
            if len(rows):
                mean_m = float(multiplied[rows].sum() / weights[rows].sum())
                level = float(np.average(self._g[rows] ** power, weights=multiplied[rows]))
            assert exposure.followed is not None
            times.append(_Time(exposure.time, exposure.time * mean_m, exposure.followed, power, level))
        return times

    @cached
    def _mean_wait(self) -> float:
        """For a target, in grains. It is the fit's unit of time, which keeps the rates near 1."""
        return self.exact.time.risk.steps / self.exact.model.design.n_targets

    @cached
    def _problem(self) -> Problem:
        model, (_, multiplied, _, powers, levels) = self.exact.model, np.array(self._times).T
        columns = Columns.of([model.fitter.candidate(variable.rows).targets for variable in model.additive])
        targets = Targets(self._g[model.fitter.target_rows], is_rate=True)
        problem = targets.problem(columns, np.maximum(multiplied, 1) / self._mean_wait)
        _, variable, g = problem.design
        return replace(problem, design=problem.design._replace(value=g ** powers[variable] / levels[variable]))

    @cached
    def _best(self) -> Solution:
        return self._problem.solve()

    @cached
    def _intervals(self) -> list[Interval]:
        """Of each θ."""
        return self.exact.model.for_each(partial(self._problem.interval, self._best), range(len(self._best.theta)))

    @cached
    def rates(self) -> dict[Variable, Rate]:
        """In targets for each unit of the config's."""
        risk, grid = self.exact.time.risk, self.exact.evaluator.grid
        rates, shares = (
            self._best.theta / self._mean_wait * grid.size / risk.grain,
            [time.plain / risk.steps for time in self._times],
        )
        return {v.terms: Rate(digits(rates[k]), digits(shares[k])) for k, v in enumerate(self.exact.model.additive)}

    def risk(self, terms: Variable) -> Risk:
        """For no longer than the exposed were followed."""
        place = [variable.terms for variable in self.exact.model.additive].index(terms)
        grid, theta = self.exact.evaluator.grid, float(self._best.theta[place])
        grain, attributable = self.exact.time.risk.grain / grid.size, theta * float(self._problem.totals[place])
        # An instance has at most one target in a grain, so a rate is the chance for each. No data shows it to be 1.
        centre = min(theta / self._mean_wait, (attributable + 0.5) / (attributable + 1))
        low, high = (end / self._mean_wait for end in self._intervals[place])
        hazards = [-math.log1p(-each) if each < 1 else math.inf for each in (centre, min(low, centre), high)]
        longest = max(min(self._times[place].followed, _MOST_HAZARD / (hazards[0] or 1e-300)), 1)
        period = risk_period(terms, grid, longest * grain)
        risk, lowest, highest = (chance(hazard * max(period / grain, 1)) for hazard in hazards)
        return Risk(risk, (lowest, highest), period, round(attributable, 1))
