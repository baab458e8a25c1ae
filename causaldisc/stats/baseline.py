"""The fit of each row's scale g in η = g · Σ θ x, where log g is a sum of piecewise-linear curves.

A row's position on a curve is the number of the coefficient at its left, plus the fraction of the way to the next.
"""

from dataclasses import dataclass

import numpy as np

from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel
from causaldisc.runtime.engine import Mapper

_BLOCKS = 4  # fixed, so that the order of the sums does not depend on the threads


@kernel
def log_scale(positions: Array, coefficients: Array) -> Array:
    out = np.zeros(len(positions))
    for row in range(len(positions)):
        total = 0.0
        for curve in range(positions.shape[1]):
            left = np.uint32(positions[row, curve])
            total += coefficients[left] + (positions[row, curve] - left) * (coefficients[left + 1] - coefficients[left])
        out[row] = total
    return out


@kernel
def _accumulate(
    positions: Array,
    starts: Array,
    variables: Array,
    target: Array,
    weight: Array,
    parameters: Array,
    first_theta: int,
    is_rate: bool,
    gradient: Array,
    information: Array,
) -> float:
    """The log-likelihood of some rows. Adds to the gradient, and to a triangle of `information` unless it is empty."""
    curves, theta = positions.shape[1], np.exp(parameters[first_theta:])
    logs = log_scale(positions, parameters)
    places, values = np.empty(2 * curves + len(theta), np.uint32), np.empty(2 * curves + len(theta))
    likelihood = 0.0
    for row in range(len(positions)):
        total = 1e-300
        for k in range(starts[row], starts[row + 1]):
            total += theta[variables[k]]
        eta = min(np.exp(logs[row]) * total, 1e9)
        curvature = weight[row] * eta
        slope = -curvature
        likelihood -= curvature
        if target[row] and is_rate:
            likelihood += np.log(eta)
            slope += 1
        elif target[row]:
            chance = -np.expm1(-eta)
            likelihood += np.log(chance)
            slope = eta * (1 - chance) / chance
            curvature = slope * (slope + eta - 1)
        size = 2 * curves
        for curve in range(curves):
            left = np.uint32(positions[row, curve])
            places[2 * curve], places[2 * curve + 1] = left, left + 1
            values[2 * curve + 1] = positions[row, curve] - left
            values[2 * curve] = 1 - values[2 * curve + 1]
        for k in range(starts[row], starts[row + 1]):
            places[size], values[size] = first_theta + variables[k], theta[variables[k]] / total
            size += 1
        for a in range(size):
            gradient[places[a]] += slope * values[a]
        for a in range(size if len(information) else 0):
            if values[a]:
                own, line = curvature * values[a], information[places[a]]
                for b in range(a + 1):
                    line[places[b]] += own * values[b]
    return likelihood


@dataclass(frozen=True)
class ScaleFit:
    parameters: Array  # the curves' coefficients, then each variable's log θ
    likelihood: float
    information: Array


@dataclass(frozen=True)
class ScaleProblem:
    positions: Array  # (rows, curves)
    starts: Array  # (rows + 1,) into `variables`, which lists those true for each row
    variables: Array
    target: Array
    weight: Array  # of the row's η against the likelihood
    ridge: Array  # the precision of a prior at 0 on each coefficient
    is_rate: bool

    def evaluate(self, parameters: Array, with_information: bool, mapper: Mapper) -> tuple[float, Array, Array]:
        size, cuts = len(parameters), np.linspace(0, len(self.target), _BLOCKS + 1).astype(int)

        def block(k: int) -> tuple[float, Array, Array]:
            own = slice(cuts[k], cuts[k + 1])
            sums = np.zeros(size), np.zeros((size * with_information, size))
            rows = self.positions[own], self.starts[own.start : own.stop + 1], self.variables, self.target[own]
            return _accumulate(*rows, self.weight[own], parameters, len(self.ridge), self.is_rate, *sums), *sums

        parts = mapper(block, range(_BLOCKS)) if len(self.target) > 20_000 else list(map(block, range(_BLOCKS)))
        likelihood, gradient, lower = (sum(values[1:], values[0]) for values in zip(*parts, strict=True))
        ridge = np.concatenate([self.ridge, np.zeros(size - len(self.ridge))])
        information = lower + lower.T + np.diag(ridge - np.diag(lower)) if with_information else lower
        return likelihood - ridge @ parameters**2 / 2, gradient - ridge * parameters, information

    def solve(self, start: Array, mapper: Mapper, tolerance: float, precise: bool = False) -> ScaleFit:
        """Newton's method. The information is costly, so unless `precise` it is kept for as long as it serves."""
        parameters, promised = start, np.inf
        value, gradient, information = self.evaluate(parameters, True, mapper)
        for _ in range(50):
            step = np.linalg.solve(information + 1e-3 * np.eye(len(start)), gradient)
            if (promise := gradient @ step) < tolerance:
                break
            is_slow, promised = promise > promised / 8, promise
            step = np.clip(step, -3, 3) if gradient @ np.clip(step, -3, 3) > 0 else step * 3 / np.abs(step).max()
            for halvings in range(20):
                trial = parameters + step / 2**halvings
                found = self.evaluate(trial, bool(precise or is_slow or halvings), mapper)
                if found[0] > value:
                    break
            else:
                break
            parameters, value, gradient = trial, found[0], found[1]
            information = found[2] if len(found[2]) else information
        return ScaleFit(parameters, value, information)
