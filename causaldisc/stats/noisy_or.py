"""The joint fit of a noisy-OR, or of its limit in continuous time, the additive rate model.

With θ = -log(1 - β) and η = design · θ for the targets, both log-likelihoods are concave:

    noisy-OR   Σ log(1 - exp(-η)) - totals · θ
    rate       Σ log(η)           - totals · θ

so all else enters as one total a variable: its weight among the non-targets, or its time exposed.
"""

import math
from dataclasses import dataclass

import numpy as np

from causaldisc.runtime.arrays import Array

MOST_THETA = -math.log(1e-6)  # a beta of 0.999999: no data shows that a cause is certain
_DROP_95 = 1.920729  # half the 95% point of chi-squared with one degree of freedom


@dataclass(frozen=True)
class Solution:
    theta: Array
    likelihood: float
    information: Array


@dataclass(frozen=True)
class Problem:
    design: Array  # (groups of alike targets, variables), at least 0
    counts: Array  # (groups,)
    totals: Array  # (variables,)
    is_rate: bool = False

    @property
    def ceiling(self) -> float:
        return 1e12 if self.is_rate else MOST_THETA

    def likelihood(self, theta: Array) -> float:
        eta = self.design @ theta
        if eta.min() <= 0:
            return -math.inf
        return float(self.counts @ np.log(eta if self.is_rate else -np.expm1(-eta)) - self.totals @ theta)

    def derivatives(self, theta: Array) -> tuple[Array, Array]:
        """The gradient, and the information: minus the Hessian."""
        eta = self.design @ theta
        slope = 1 / (eta if self.is_rate else np.expm1(np.minimum(eta, 600)))
        curvature = self.counts * slope * (slope if self.is_rate else 1 + slope)
        return (self.counts * slope) @ self.design - self.totals, self.design.T @ (self.design * curvature[:, None])

    def first_guess(self) -> Array:
        """Every target shared evenly among its variables."""
        shares = (self.counts / np.maximum(self.design.sum(axis=1), 1e-300)) @ self.design
        ratio = shares / np.maximum(self.totals, 1e-12)
        guess: Array = np.minimum(ratio if self.is_rate else np.log1p(ratio), self.ceiling)
        return guess

    def solve(self, start: Array | None = None, pinned: int | None = None) -> Solution:
        """Newton's method on the variables that are off their bounds. `pinned` keeps its value from `start`."""
        theta = self.first_guess() if start is None else start.copy()
        is_movable = np.arange(len(theta)) != pinned
        theta[is_movable & (self.totals <= 0) & self.design.any(axis=0)] = self.ceiling
        value = self.likelihood(theta)
        if value == -math.inf:
            theta = np.where(is_movable, np.maximum(theta, self.first_guess()), theta)
            if (value := self.likelihood(theta)) == -math.inf:
                return Solution(theta, value, np.eye(len(theta)))
        for _ in range(100 + 4 * len(theta)):
            gradient, information = self.derivatives(theta)
            step = self._direction(theta, gradient, information, is_movable)
            # The step is 0 just where the optimality conditions hold, on the boundary too.
            if (promise := float(gradient @ step)) < 1e-7:
                break
            with np.errstate(all="ignore"):
                room = np.where(step < 0, -theta / step, np.where(step > 0, (self.ceiling - theta) / step, np.inf))
            # The whole step, cut off at the bounds, mostly does. The one that stops at the first bound always rises.
            reach = min(1.0, float(room.min()))
            for size in [1.0] * (reach < 1) + [reach / 2**k for k in range(60)]:
                trial = np.where(room <= size, np.where(step < 0, 0, self.ceiling), theta + size * step)
                if (gained := self.likelihood(trial)) >= value + 1e-4 * size * promise - 1e-12 * abs(value):
                    break
            else:
                break
            theta, value = trial, gained
        return Solution(theta, value, information)

    def _direction(self, theta: Array, gradient: Array, information: Array, is_movable: Array) -> Array:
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
        width = math.sqrt(2 * _DROP_95 * variances(best)[variable])
        return self._limit(best, variable, -min(width, centre), 0.0), self._limit(best, variable, width, self.ceiling)

    def _limit(self, best: Solution, variable: int, first_step: float, bound: float) -> float:
        """Newton's method on the profile, whose slope is the pinned variable's gradient, within a bracket."""
        inside, outside, theta = float(best.theta[variable]), None, best.theta
        if inside == bound:
            return bound
        value = min(inside + first_step, self.ceiling) if first_step > 0 else max(inside + first_step, inside / 2)
        for _ in range(80):
            theta = theta.copy()
            theta[variable] = value
            fit = self.solve(theta, pinned=variable)
            excess = best.likelihood - fit.likelihood - _DROP_95
            if abs(excess) < 1e-4 or (excess < 0 and value == bound):
                break
            inside, outside = (value, outside) if excess < 0 else (inside, value)
            slope = 0.0
            if math.isfinite(excess):
                theta, slope = fit.theta, float(self.derivatives(fit.theta)[0][variable])
            value += excess / slope if slope else math.inf
            far = bound if outside is None else outside
            if not min(inside, far) < value < max(inside, far):
                value = bound if outside is None else (inside + outside) / 2
        return value


def variances(solution: Solution) -> Array:
    """Wald's variances, with the variables at 0 held there."""
    information = solution.information
    diagonal = np.maximum(np.diag(information), 1e-100)
    found, inner = 1 / diagonal, np.flatnonzero(solution.theta > 0)
    scale = np.sqrt(diagonal[inner])
    scaled = information[inner[:, None], inner] / scale / scale[:, None] + 1e-9 * np.eye(len(inner))
    found[inner] = np.diag(np.linalg.inv(scaled)) / diagonal[inner]
    result: Array = found
    return result
