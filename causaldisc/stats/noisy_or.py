"""The joint fit of a noisy-OR, or of its limit in continuous time, the additive rate model.

With θ = -log(1 - β) and η = design · θ for the targets, both log-likelihoods are concave:

    noisy-OR   Σ log(1 - exp(-η)) - totals · θ
    rate       Σ log(η)           - totals · θ

so all else enters as one total a variable: its weight among the non-targets, or its time exposed.
"""

import math
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.runtime.compiled import kernel

MOST_THETA = -math.log(1e-6)  # a beta of 0.999999: no data shows that a cause is certain
DROP_95 = 1.920729  # half the 95% point of chi-squared with one degree of freedom
_MOST_RATE = 1e12  # the rate model's θ where no time is exposed, and the likelihood rises for ever
MOST_ETA = 600  # exp of much more overflows
_CONVERGED = 1e-7  # a squared Newton decrement, which is about twice the log-likelihood that is left to gain
_SUFFICIENT_RISE = 1e-4  # Armijo's rule: the share of the rise that the gradient predicts, which a step must reach
_ROUNDING = 1e-12  # the relative error of a log-likelihood
_PROFILE_TOLERANCE = 1e-4  # in log-likelihood, at the end of an interval


@dataclass(frozen=True)
class Solution:
    theta: Floats  # (n_variables,)
    likelihood: float
    gradient: Floats  # (n_variables,)
    information: Floats  # (n_variables, n_variables)


class Design(NamedTuple):
    """A sparse (n_groups, n_variables) matrix, as its entries above 0 in order of group. Each array is (n_entries,)."""

    group: Indices
    variable: Indices
    value: Floats

    def without(self, place: int) -> "Design":
        """Less the variable at this place."""
        group, variable, value = (each.compress(self.variable != place) for each in self)
        return Design(group, variable - (variable > place), value)


@kernel
def _evaluate(
    groups: Indices,
    variables: Indices,
    values: Floats,
    counts: Floats,
    theta: Floats,
    is_rate: bool,
    gradient: Floats,
    half: Floats,
) -> float:
    """The targets' part of the log-likelihood. Adds to its `gradient`, and to one `half` of its information."""
    likelihood, end, one = 0.0, np.uint64(0), np.uint64(1)
    for group in range(len(counts)):
        first, eta = end, 0.0
        while end < np.uint64(len(groups)) and groups[end] == group:
            eta, end = eta + values[end] * theta[np.uint32(variables[end])], end + one
        if eta <= 0:
            return -math.inf
        slope = 1 / (eta if is_rate else math.expm1(min(eta, MOST_ETA)))
        likelihood -= counts[group] * math.log(slope if is_rate else 1 + slope)
        curvature = counts[group] * slope * (slope if is_rate else 1 + slope)
        for a in range(first, end):
            line = np.uint32(variables[a])
            gradient[line] += counts[group] * slope * values[a]
            for b in range(first, a + one):
                half[line, np.uint32(variables[b])] += curvature * values[a] * values[b]
    return likelihood


class Point(NamedTuple):
    """A log-likelihood at some θ, with its gradient and its information: minus the Hessian."""

    likelihood: float
    gradient: Floats
    information: Floats


@dataclass(frozen=True)
class Problem:
    """A likelihood to maximise over 0 <= θ <= `ceiling`. Targets with the same row of the design form one group."""

    design: Design
    counts: Floats  # (n_groups,) targets
    totals: Floats  # (n_variables,)
    is_rate: bool = False
    groups: Indices = field(default_factory=lambda: np.empty(0, np.int32))  # (n_targets,) the group of each

    @property
    def ceiling(self) -> float:
        return _MOST_RATE if self.is_rate else MOST_THETA

    def eta(self, theta: Floats) -> Floats:
        """(n_groups,) the design times θ."""
        group, variable, value = self.design
        return np.asarray(np.bincount(group, value * theta.take(variable), len(self.counts)), np.float64)

    def at(self, theta: Floats) -> Point:
        """The derivatives mean nothing where the likelihood is -inf."""
        gradient, half = -self.totals, np.zeros((len(theta), len(theta)))
        of_targets = _evaluate(*self.design, self.counts, theta, self.is_rate, gradient, half)
        information = half + half.T
        np.fill_diagonal(information, half.diagonal())
        return Point(of_targets - float(self.totals @ theta), gradient, information)

    def _shares(self) -> Floats:
        """(n_variables,) each one's targets, were every target shared evenly among its variables."""
        group, variable, value = self.design
        of_groups = self.counts / np.maximum(self.eta(np.ones(len(self.totals))), 1e-300)
        return np.asarray(np.bincount(variable, value * of_groups.take(group), len(self.totals)), np.float64)

    def first_guess(self) -> Floats:
        ratio = self._shares() / np.maximum(self.totals, 1e-12)
        guess: Floats = np.minimum(ratio if self.is_rate else np.log1p(ratio), self.ceiling)
        return guess

    def solve(self, start: Floats | None = None, pinned: int | None = None) -> Solution:
        """Newton's method on the variables that are off their bounds. `pinned` keeps its value from `start`."""
        theta = self.first_guess() if start is None else start.copy()
        is_movable = np.arange(len(theta)) != pinned
        if self.totals.min() <= 0:
            theta[is_movable & (self.totals <= 0) & (self._shares() > 0)] = self.ceiling
        if (point := self.at(theta)).likelihood == -math.inf:
            theta = np.where(is_movable, np.maximum(theta, self.first_guess()), theta)
            if (point := self.at(theta)).likelihood == -math.inf:
                return Solution(theta, -math.inf, np.zeros(len(theta)), np.eye(len(theta)))
        for _ in range(100 + 4 * len(theta)):
            value, step = point.likelihood, self._direction(theta, point.gradient, point.information, is_movable)
            # The step is 0 just where the optimality conditions hold, on the boundary too.
            if (decrement := float(point.gradient @ step)) < _CONVERGED:
                break
            with np.errstate(all="ignore"):
                room = np.where(step < 0, -theta / step, np.where(step > 0, (self.ceiling - theta) / step, np.inf))
            # First the whole step, clipped to the bounds; then the step to the nearest bound, halved until it rises.
            reach = min(1.0, float(room.min()))
            for size in chain([1.0] * (reach < 1), (reach / 2**k for k in range(60))):
                trial = np.where(room <= size, np.where(step < 0, 0, self.ceiling), theta + size * step)
                reached = self.at(trial)
                if reached.likelihood >= value + _SUFFICIENT_RISE * size * decrement - _ROUNDING * abs(value):
                    break
            else:
                break
            theta, point = trial, reached
        return Solution(theta, *point)

    def _direction(self, theta: Floats, gradient: Floats, information: Floats, is_movable: Mask) -> Floats:
        """(n_variables,) Newton's step, which is 0 for each variable that it would push past a bound."""
        at_floor, at_ceiling = theta <= 0, theta >= self.ceiling
        is_free = is_movable & ~(at_floor & (gradient <= 0)) & ~(at_ceiling & (gradient >= 0))
        # The damping gives a direction where variables are twins, or hold no target.
        damped = information + np.diag(1e-9 * np.diag(information) + 1e-6 * np.abs(gradient) / (theta + 1) + 1e-100)
        while True:
            free, step = np.flatnonzero(is_free), np.zeros(len(theta))
            step[free] = np.linalg.solve(damped[free[:, None], free], gradient[free])
            is_blocked = (at_floor & (step < 0)) | (at_ceiling & (step > 0))
            if not is_blocked.any():
                return step
            is_free &= ~is_blocked

    def interval(self, best: Solution, variable: int) -> tuple[float, float]:
        """The 95% profile-likelihood interval of one θ. Unlike Wald's, it holds on the boundary."""
        centre = float(best.theta[variable])
        width = math.sqrt(2 * DROP_95 * variances(best)[variable])
        return self._limit(best, variable, -min(width, centre), 0.0), self._limit(best, variable, width, self.ceiling)

    def _moved(self, solution: Solution, variable: int, value: float) -> Floats:
        """(n_variables,) with one θ at this value, and the others about where they will then be best."""
        theta, information = solution.theta, solution.information
        gradient = solution.gradient - information[variable] * (value - theta[variable])
        step = self._direction(theta, gradient, information, np.arange(len(theta)) != variable)
        moved: Floats = np.clip(theta + step, theta / 2, self.ceiling)
        moved[variable] = value
        return moved

    def _limit(self, best: Solution, variable: int, first_step: float, bound: float) -> float:
        """One end of an interval, on the side of `bound`.

        Newton's method on the root of the profile likelihood's fall, which is nearly straight. The profile's slope is
        the pinned variable's gradient. A step that leaves the bracket of `inside` and `outside` gives way to bisection.
        """
        inside, outside, latest = float(best.theta[variable]), None, best
        if inside == bound:
            return bound
        value = min(inside + first_step, self.ceiling) if first_step > 0 else max(inside + first_step, inside / 2)
        for _ in range(80):
            fit = self.solve(self._moved(latest, variable, value), pinned=variable)
            excess = best.likelihood - fit.likelihood - DROP_95
            if abs(excess) < _PROFILE_TOLERANCE or (excess < 0 and value == bound):
                break
            inside, outside = (value, outside) if excess < 0 else (inside, value)
            latest, root = fit if math.isfinite(excess) else latest, math.sqrt(max(excess + DROP_95, 0))
            slope = float(fit.gradient[variable])
            value += 2 * root * (root - math.sqrt(DROP_95)) / slope if slope else math.inf
            far = bound if outside is None else outside
            if not min(inside, far) < value < max(inside, far):
                value = bound if outside is None else (inside + outside) / 2
        return value


def variances(solution: Solution) -> Floats:
    """(n_variables,) Wald's variances, with the variables at 0 held there."""
    information = solution.information
    diagonal = np.maximum(np.diag(information), 1e-100)
    variance: Floats = 1 / diagonal
    inner = np.flatnonzero(solution.theta > 0)
    scale = np.sqrt(diagonal[inner])
    scaled = information[inner[:, None], inner] / scale / scale[:, None] + 1e-9 * np.eye(len(inner))
    variance[inner] = np.diag(np.linalg.inv(scaled)) / diagonal[inner]
    return variance
