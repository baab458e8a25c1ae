"""The joint fit of the baseline multiplier g and the variables' θ, in η = g · Σ θ x.

log g is a sum of piecewise-linear curves, one for each covariate. The coefficients of all curves stand in one vector.
A row's position on a curve is the index of the coefficient at its left, plus the fraction of the way to the next.

The log-likelihood is Σ log(1 - exp(-η)) over the targets (for a rate, Σ log η), less Σ weight · η over all rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.runtime.compiled import kernel
from causaldisc.runtime.engine import Mapper

_BLOCKS = 4  # fixed, so that the order of the sums does not depend on the threads
_THREADED_ROWS = 20_000  # with fewer, handing work to threads costs more than it saves
_MOST_ETA = 1e9  # keeps the sums finite after a step that went too far
_DAMPING = 1e-3  # added to the information's diagonal, so that a parameter without rows takes no step
_LONGEST_STEP = 3  # in any one parameter; they are logs, so this is a factor of 20
_FAST_FALL = 8  # while the Newton decrement falls by this factor a step, an old information matrix will do
_MOST_STEPS, _MOST_HALVINGS = 50, 20


@kernel
def log_scale(positions: Floats, coefficients: Floats) -> Floats:
    """(n_rows,) log g, from (n_rows, n_curves) positions."""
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
    positions: Floats,
    starts: Indices,
    variables: Indices,
    target: Mask,
    weight: Floats,
    parameters: Floats,
    first_theta: int,
    is_rate: bool,
    gradient: Floats,
    information: Floats,
) -> float:
    """The log-likelihood of some rows of a `ScaleProblem`. The log θ start at `parameters[first_theta]`.

    Adds to `gradient`, and to `information` unless that is empty. Each pair of parameters goes to one side of its
    diagonal only.
    """
    curves, theta = positions.shape[1], np.exp(parameters[first_theta:])
    logs = log_scale(positions, parameters)
    # The derivatives of a row's log η that are not 0: by which parameters, and their values.
    places, values = np.empty(2 * curves + len(theta), np.uint32), np.empty(2 * curves + len(theta))
    likelihood = 0.0
    for row in range(len(positions)):
        total = 1e-300
        for k in range(starts[row], starts[row + 1]):
            total += theta[variables[k]]
        eta = min(np.exp(logs[row]) * total, _MOST_ETA)
        # The first derivative of the row's log-likelihood by log η, and minus the second.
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
                weighted, line = curvature * values[a], information[places[a]]
                for b in range(a + 1):
                    line[places[b]] += weighted * values[b]
    return likelihood


@dataclass(frozen=True)
class ScaleFit:
    parameters: Floats  # (n_parameters,) the curves' coefficients, then each variable's log θ
    likelihood: float  # less the ridge penalty
    information: Floats  # (n_parameters, n_parameters)


class Evaluation(NamedTuple):
    """The penalised log-likelihood at some parameters, and its derivatives."""

    likelihood: float
    gradient: Floats  # (n_parameters,)
    information: Floats  # (n_parameters, n_parameters); empty unless it was asked for


@dataclass(frozen=True)
class ScaleProblem:
    positions: Floats  # (n_rows, n_curves)
    starts: Indices  # (n_rows + 1,) where each row's part of `variables` begins
    variables: Indices  # the variables that are true, row after row
    target: Mask  # (n_rows,)
    weight: Floats  # (n_rows,) the row's weight in the expected count; 0 for a target of a noisy-OR
    ridge: Floats  # (n_coefficients,) the precision of a normal prior at 0 on each coefficient of the curves
    is_rate: bool

    def evaluate(self, parameters: Floats, with_information: bool, mapper: Mapper) -> Evaluation:
        size, cuts = len(parameters), np.linspace(0, len(self.target), _BLOCKS + 1).astype(int)

        def block(k: int) -> Evaluation:
            first, end = cuts[k : k + 2]
            sums = np.zeros(size), np.zeros((size * with_information, size))
            rows = self.positions[first:end], self.starts[first : end + 1], self.variables, self.target[first:end]
            likelihood = _accumulate(*rows, self.weight[first:end], parameters, len(self.ridge), self.is_rate, *sums)
            return Evaluation(likelihood, *sums)

        parts = mapper(block, range(_BLOCKS)) if len(self.target) > _THREADED_ROWS else map(block, range(_BLOCKS))
        likelihood, gradient, half = (sum(values[1:], values[0]) for values in zip(*parts, strict=True))
        ridge = np.concatenate([self.ridge, np.zeros(size - len(self.ridge))])
        information = half + half.T + np.diag(ridge - np.diag(half)) if with_information else half
        return Evaluation(float(likelihood - ridge @ parameters**2 / 2), gradient - ridge * parameters, information)

    def solve(self, start: Floats, mapper: Mapper, tolerance: float, precise: bool = False) -> ScaleFit:
        """Newton's method, until the squared Newton decrement (twice the gain still to be had) is below `tolerance`.

        The information is costly. Unless `precise`, it is computed anew only after a step that made slow progress.
        """
        parameters, last_decrement = start, np.inf
        likelihood, gradient, information = self.evaluate(parameters, True, mapper)
        for _ in range(_MOST_STEPS):
            step = np.linalg.solve(information + _DAMPING * np.eye(len(start)), gradient)
            if (decrement := float(gradient @ step)) < tolerance:
                break
            is_slow, last_decrement = decrement > last_decrement / _FAST_FALL, decrement
            clipped = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
            step = clipped if gradient @ clipped > 0 else step * _LONGEST_STEP / np.abs(step).max()
            for halvings in range(_MOST_HALVINGS):
                trial = parameters + step / 2**halvings
                reached = self.evaluate(trial, bool(precise or is_slow or halvings), mapper)
                if reached.likelihood > likelihood:
                    break
            else:
                break
            parameters, likelihood, gradient = trial, reached.likelihood, reached.gradient
            information = reached.information if len(reached.information) else information
        return ScaleFit(parameters, likelihood, information)
