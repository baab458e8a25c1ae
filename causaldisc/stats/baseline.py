"""The joint fit of the baseline multiplier g and the variables' θ, in η = m · Σ θ g^p x.

p is a variable's power: 1 if it multiplies the baseline, and 0 if it adds to it. log g is a sum of piecewise-linear
curves, one for each covariate, and so is log m, which multiplies all. All curves' coefficients stand in one vector.
A row's position on a curve is the index of the coefficient at its left, plus the fraction of the way to the next.

The log-likelihood is Σ log(1 - exp(-η)) over the targets (for a rate, Σ log η), less Σ weight · η over all rows.

Where rows are matched, each stratum's η has a free factor, its level. At its best value the stratum expects as many
targets as it has, and what is left is the conditional Poisson likelihood.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.runtime.compiled import inlined, kernel, signed
from causaldisc.runtime.engine import Mapper
from causaldisc.stats.blocks import summed_in_blocks

_MOST_ETA = 1e9  # keeps the sums finite after a step that went too far
_DAMPING = 1e-3  # added to the information's diagonal, so that a parameter without rows takes no step
# The longest step in any one parameter. They are logs, so 3 is a factor of 20.
_LEAST_RADIUS, _FIRST_RADIUS, _MOST_RADIUS = 1e-4, 1.0, 3.0
_WIDENING, _NARROWING = 1.5, 4  # factors on the radius, after a good and a bad step
_MORE_DAMPING = 4
_NEAR = 0.7  # while no parameter has moved by so much, the information is right within a factor of about 2
_LAST_STEPS = 100  # times the tolerance: from such a Newton decrement, a step or two reach the end
_LEAST_BEND = 0.2  # of the curvature that was expected along a step: Powell's limit, which keeps a BFGS update definite
_HELD = 1e6  # the precision that keeps a step from shifting a whole curve
_MOST_STEPS = 100


@kernel
def _log_scale(positions: Floats, coefficients: Floats, out: Floats) -> None:
    for row in range(len(positions)):
        total = 0.0
        for curve in range(positions.shape[1]):
            left = np.uint32(np.int32(positions[row, curve]))
            total += coefficients[left] + (positions[row, curve] - left) * (coefficients[left + 1] - coefficients[left])
        out[row] = total


def log_scale(positions: Floats, coefficients: Floats) -> Floats:
    """(n_rows,) log g, from (n_rows, n_curves) positions."""
    out = np.empty(len(positions))
    _log_scale(positions, coefficients, out)
    return out


@inlined
def close_stratum(information: Floats, derivatives: Floats, expected: float) -> None:
    """Takes from `information` what a stratum's own level uses up, and sets `derivatives` to 0 for the next stratum.

    expected, derivatives: the stratum's expected targets, and their (n_parameters,) derivatives.
    """
    for a in range(len(derivatives) - 1, -1, -1):
        if derivatives[a]:
            share = derivatives[a] / expected
            for b in range(a + 1):
                information[a, b] -= share * derivatives[b]
            derivatives[a] = 0.0


@kernel
def _accumulate(
    positions: Floats,
    starts: Indices,
    variables: Indices,
    is_target: Mask,
    weight: Floats,
    is_last: Mask,
    parameters: Floats,
    theta: Floats,
    powers: Floats,
    firsts: Indices,
    n_baseline: int,
    intercept: float,
    is_rate: bool,
    space: tuple[Indices, Floats, Floats, Floats],
    gradient: Floats,
    information: Floats,
    rates: Floats,
) -> float:
    """The log-likelihood of some rows of a `ScaleProblem`.

    Adds to `gradient`, and to `information` unless that is empty. Each pair of parameters goes to one side of its
    diagonal only. Most rows sit on the first knot of most curves, so those coefficients are skipped. One further
    place, the last, takes the derivative by a constant added to log g, from which theirs follow.

    is_last: (n_rows,) true at the end of each stratum; empty unless rows are matched.
    space: from `ScaleProblem._space`.
    rates: (n_rows,) takes each row's η, and then nothing else is computed; or empty.
    """
    # The derivatives of a row's log η that are not 0: by which parameters, and their values. Each variable's part of
    # its η. The derivatives of the stratum's `expected` targets so far.
    places, values, terms, derivatives = space
    n_curves, first_theta, n_variables = positions.shape[1], firsts[-1], len(theta)
    likelihood, expected, one = 0.0, 0.0, np.uint64(1)
    for row in range(np.uint64(len(positions))):
        log_g, log_m, size, of_baseline = intercept, 0.0, np.uint64(0), np.uint64(0)
        for curve in range(np.uint64(n_curves)):
            whole = np.int32(positions[row, curve])
            left, fraction = np.uint64(whole), np.float64(positions[row, curve] - np.float32(whole))
            value = parameters[left] + fraction * (parameters[left + one] - parameters[left])
            places[size], values[size] = left, 1 - fraction
            size += np.uint64(whole != firsts[curve])
            places[size], values[size] = left + one, fraction
            size += np.uint64(fraction != 0)
            if signed(curve) < n_baseline:
                log_g, of_baseline = log_g + value, size
            else:
                log_m += value
        total, mean_power, first, end = 1e-300, 0.0, np.uint64(starts[row]), np.uint64(starts[row + one])
        for k in range(first, end):
            variable = np.uint32(variables[k])
            term = terms[k - first] = theta[variable] * np.exp(powers[variable] * log_g + log_m)
            total, mean_power = total + term, mean_power + term * powers[variable]
        eta, mean_power = min(total, _MOST_ETA), mean_power / total
        if len(rates):
            rates[row] = eta
            continue
        # The first derivative of the row's log-likelihood by log η, and minus the second.
        curvature = weight[row] * eta
        slope = -curvature
        likelihood -= curvature
        if is_target[row] and is_rate:
            likelihood += np.log(eta)
            slope += 1
        elif is_target[row]:
            chance = -np.expm1(-eta)
            likelihood += np.log(chance)
            slope = eta * (1 - chance) / chance
            curvature = slope * (slope + eta - 1)
        for a in range(of_baseline):
            values[a] *= mean_power
        for k in range(first, end):
            share = terms[k - first] / total
            places[size], values[size] = first_theta + variables[k], share
            places[size + one], values[size + one] = first_theta + n_variables + variables[k], share * log_g
            size += one + one
        places[size], values[size], size = len(parameters), mean_power, size + one
        for a in range(size):
            gradient[places[a]] += slope * values[a]
        if not len(information):
            continue
        for a in range(size):
            weighted, line = curvature * values[a], places[a]
            for b in range(a + one):
                information[line, places[b]] += weighted * values[b]
        if len(is_last):
            expected += curvature
            for a in range(size):
                derivatives[places[a]] += curvature * values[a]
            if is_last[row]:
                close_stratum(information, derivatives, expected)
                expected = 0.0
    return likelihood


def stratum_levels(stratum: Indices, is_target: Mask, expected: Floats, n_strata: int = 0) -> Floats:
    """(n_strata,) the factor that makes each stratum expect as many targets as it has. The arrays are (n_rows,)."""
    return np.bincount(stratum, is_target, n_strata) / np.maximum(np.bincount(stratum, expected, n_strata), 1e-300)


def _bounded_step(information: Floats, gradient: Floats, radius: float) -> Floats:
    """Newton's step, damped until no parameter moves too far. That holds back first what the data says least about."""
    damping, identity = _DAMPING, np.eye(len(gradient))
    while np.abs(step := np.linalg.solve(information + damping * identity, gradient)).max() > radius:
        damping *= _MORE_DAMPING
    return step


def _updated(curvature: Floats, step: Floats, fall: Floats) -> Floats:
    """The damped BFGS update of an information matrix, given by how much the gradient fell along a step."""
    expected = curvature @ step
    bend, expected_bend = fall @ step, expected @ step
    if bend < _LEAST_BEND * expected_bend:
        fall = expected + (1 - _LEAST_BEND) * expected_bend / (expected_bend - bend) * (fall - expected)
    return curvature + np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / expected_bend


@dataclass(frozen=True)
class ScaleFit:
    parameters: Floats  # (n_parameters,) the curves' coefficients, each variable's log θ, and each one's p - 1
    likelihood: float  # less the ridge penalty
    information: Floats  # (n_parameters, n_parameters)


class Evaluation(NamedTuple):
    """The penalised log-likelihood at some parameters, and its derivatives."""

    likelihood: float
    gradient: Floats  # (n_parameters,)
    information: Floats  # (n_parameters, n_parameters); empty unless it was asked for


@dataclass(frozen=True)
class ScaleProblem:
    positions: Floats  # (n_rows, n_curves) the curves of g, and then those of m
    firsts: Indices  # (n_curves + 1,) where each curve's coefficients begin
    n_baseline: int  # the number of curves of g. The first coefficient of each of the others stays at its start
    intercept: float  # is added to log g
    starts: Indices  # (n_rows + 1,) where each row's part of `variables` begins
    variables: Indices  # the variables that are true, row after row
    is_target: Mask  # (n_rows,)
    weight: Floats  # (n_rows,) the row's weight in the expected count; 0 for a target of a noisy-OR
    ridge: Floats  # (n_parameters,) the precision of a normal prior at 0 on each
    is_rate: bool
    stratum: Indices | None = None  # (n_rows,) rising, where the rows of a rate are matched

    @cached_property
    def _expansion(self) -> Floats:
        """(n_parameters, n_parameters + 1) gives all derivatives from those of `_accumulate`: a curve's sum to 1."""
        expansion = np.eye(len(self.ridge), len(self.ridge) + 1)
        for first, end in zip(self.firsts[: self.n_baseline], self.firsts[1:], strict=False):
            expansion[first, first + 1 : end], expansion[first, -1] = -1, 1
        return expansion

    def _space(self) -> tuple[Indices, Floats, Floats, Floats]:
        """Working space for `_accumulate`."""
        room = 2 * self.positions.shape[1] + len(self.ridge) + 1
        return np.empty(room, np.uint32), np.empty(room), np.empty(room), np.zeros(len(self.ridge) + 1)

    def evaluate(self, parameters: Floats, with_information: bool, mapper: Mapper) -> Evaluation:
        size = len(parameters) + 1
        log_theta, excess = np.split(parameters[self.firsts[-1] :], 2)
        effects = parameters, np.exp(log_theta), 1 + excess

        def block(first: int, end: int) -> Evaluation:
            sums = np.zeros(size), np.zeros((size * with_information, size))
            rows = self.positions[first:end], self.starts[first : end + 1], self.variables, self.is_target[first:end]
            weight, is_last, of_levels = self.weight[first:end], np.empty(0, bool), 0.0
            model = *effects, self.firsts, self.n_baseline, float(self.intercept), self.is_rate, self._space()
            if self.stratum is not None and end > first:
                stratum, is_target, rates = self.stratum[first:end], self.is_target[first:end], np.empty(end - first)
                arguments = (*rows, weight, is_last, *model, *sums, rates)
                _accumulate(*arguments)
                levels = stratum_levels(stratum, is_target, weight * rates)[stratum]
                weight, of_levels = weight * levels, np.log(levels[is_target]).sum()
                is_last = np.append(stratum[1:] != stratum[:-1], True)
            arguments = (*rows, weight, is_last, *model, *sums, np.empty(0))
            return Evaluation(_accumulate(*arguments) + of_levels, *sums)

        likelihood, gradient, half = summed_in_blocks(block, len(self.is_target), self.stratum, mapper)
        ridge, expansion, information = self.ridge, self._expansion, half
        if with_information:
            information = expansion @ (half + half.T - np.diag(np.diag(half))) @ expansion.T + np.diag(ridge)
        penalty = ridge @ parameters**2 / 2
        return Evaluation(float(likelihood - penalty), expansion @ gradient - ridge * parameters, information)

    def _levels_held(self, information: Floats) -> Floats:
        """(n_parameters, n_parameters) a precision on the sum of each curve of g, over the knots that have rows.

        The θ can make up for any shift of a curve, so only the ridge bears on that sum, and wants it at 0. An
        information matrix that is a little out of date would send long steps that way.
        """
        held, has_rows = np.zeros_like(information), np.diag(information) > self.ridge * (1 + 1e-6)
        for first, end in zip(self.firsts[: self.n_baseline], self.firsts[1:], strict=False):
            held[first:end, first:end] = _HELD * np.outer(has_rows[first:end], has_rows[first:end])
        return held

    def solve(self, start: Floats, mapper: Mapper, tolerance: float, precise: bool = False) -> ScaleFit:
        """Newton's method in a trust region, until twice the gain still to be had is below `tolerance`.

        The information is costly. Unless `precise`, it is updated from the gradients, and computed anew only after a
        step that fails, or for the last steps if those lie far from where it was computed. Each curve of g then keeps
        the level that it has in `start`.
        """
        parameters, informed_at, radius, has_failed = start, start, _FIRST_RADIUS, False
        likelihood, gradient, information = self.evaluate(parameters, True, mapper)
        curvature, held = information, 0.0 if precise else self._levels_held(information)
        for _ in range(_MOST_STEPS):
            decrement = gradient @ _bounded_step(information + held, gradient, max(radius, _FIRST_RADIUS))
            moved = np.abs(parameters - informed_at).max()
            if (moved and has_failed) or (moved > _NEAR and decrement < _LAST_STEPS * tolerance):
                curvature = information = self.evaluate(parameters, True, mapper).information
                informed_at = parameters
                continue
            if decrement < tolerance or radius < _LEAST_RADIUS:
                break
            # For a log rate, (O - E) / E overshoots log(O / E), and (O - E) / ((O + E) / 2) hardly does.
            step = _bounded_step(curvature + held + np.diag(np.abs(gradient)) / 2, gradient, radius)
            reached = self.evaluate(parameters + step, precise, mapper)
            if has_failed := not reached.likelihood > likelihood:
                radius = radius if moved else np.abs(step).max() / _NARROWING
                continue
            parameters, radius = parameters + step, min(_WIDENING * radius, _MOST_RADIUS)
            if precise:
                curvature, information, informed_at = reached.information, reached.information, parameters
            else:
                curvature = _updated(curvature, step, gradient - reached.gradient)
            likelihood, gradient = reached.likelihood, reached.gradient
        return ScaleFit(parameters, likelihood, information)
