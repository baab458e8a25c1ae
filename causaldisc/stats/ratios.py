"""Rate ratios from one Poisson regression on the baseline's curves and some yes-or-no columns.

Each log ratio β has the log-F(1, 1) prior of Greenland and Mansournia, β/2 - log(1 + exp(β)). It weighs as much as
half a target, and keeps the estimate finite where all targets are exposed, or none is.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causaldisc.data.events import grouping
from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.runtime.compiled import kernel
from causaldisc.runtime.engine import Mapper
from causaldisc.stats.baseline import close_stratum, log_scale
from causaldisc.stats.blocks import summed_in_blocks
from causaldisc.stats.noisy_or import DROP_95
from causaldisc.stats.targets import Columns

_CONVERGED = 1e-3  # the squared Newton decrement: every estimate is within a thirtieth of its standard error
_LONGEST_STEP = 4.0  # in any one parameter
_MOST_STEPS = 100
_DAMPING = 1e-8  # on the information's diagonal, for the intercept where the strata leave it nothing to do
_FARTHEST, _BISECTIONS = 30.0, 30  # how far from its estimate an end of an interval is sought, and how finely


@kernel
def _add_derivatives(
    positions: Floats,
    firsts: Indices,
    starts: Indices,
    columns: Indices,
    mean: Floats,
    is_target: Mask,
    is_last: Mask,
    space: tuple[Indices, Floats, Floats],
    gradient: Floats,
    information: Floats,
) -> None:
    """Adds to the (size,) gradient, and to the (size, size) information with each pair on one side of its diagonal.

    starts, columns: row after row, the columns that are true.
    mean: (n_rows,) the expected targets.
    is_last: (n_rows,) true at the end of each stratum; empty without strata.
    space: (size + 1,) twice, for a row's covariates that are not 0; and (size,) zeros, for their sums in a stratum.
    """
    places, values, in_stratum = space
    one = np.uint64(1)
    for row in range(np.uint64(len(mean))):
        places[0], values[0], n = len(gradient) - 1, 1.0, one
        for curve in range(np.uint64(positions.shape[1])):
            left = np.int32(positions[row, curve])
            fraction = np.float64(positions[row, curve] - np.float32(left))
            places[n], values[n] = left, 1 - fraction
            n += np.uint64(left != firsts[curve])
            places[n], values[n] = left + 1, fraction
            n += np.uint64(fraction != 0)
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + one])):
            places[n], values[n], n = firsts[-1] + columns[k], 1.0, n + one
        residual = is_target[row] - mean[row]
        for a in range(n):
            weighted, place = mean[row] * values[a], places[a]
            gradient[place] += residual * values[a]
            in_stratum[place] += weighted
            for b in range(a + one):
                information[place, places[b]] += weighted * values[b]
        if len(is_last) and is_last[row]:
            close_stratum(information, in_stratum, in_stratum[-1])


class Curves(NamedTuple):
    """Piecewise-linear curves, laid out as in `stats.baseline`."""

    positions: Floats  # (n_rows, n_curves)
    firsts: Indices  # (n_curves + 1,) where each curve's coefficients begin
    ridge: Floats  # (n_curves,) the precision of a normal prior on each coefficient, around the curve's mean
    start: Floats  # (n_coefficients,)


class Ratio(NamedTuple):
    """Logarithms: of a rate ratio, and of the ends of its 95% interval."""

    estimate: float
    low: float
    high: float
    error: float  # the estimate's standard error


def _log_prior(log_ratio: Floats | float) -> Floats:
    prior: Floats = log_ratio / 2 - np.logaddexp(0, log_ratio)
    return prior


def _reach(fall: Callable[[float], float], farthest: float) -> float:
    """The step from an estimate, towards `farthest`, over which the log-likelihood falls to the end of an interval."""
    inside, outside = 0.0, farthest
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if fall(middle) < DROP_95 else (inside, middle)
    return inside


@dataclass(frozen=True)
class RatioProblem:
    """The parameters are the curves' coefficients, with the first of each at 0; the log ratios; and an intercept."""

    is_target: Mask  # (n_rows,)
    person_time: Floats  # (n_rows,)
    curves: Curves
    columns: Sequence[Indices]  # each as the rows that it is true for
    is_binary: bool = False  # whether a row is one trial and no stretch of time. The ratios are then those of risks
    is_sampled: bool = False  # whether the non-targets are a sample, weighted to give each column its exact time
    cluster: Indices | None = None  # (n_rows,) where an instance can have several targets: each row's
    stratum: Indices | None = None  # (n_rows,) rising, where the fit is conditional on each stratum's targets
    mapper: Mapper | None = None

    @cached_property
    def _ratios(self) -> slice:
        return slice(self.curves.firsts[-1], -1)

    @cached_property
    def _target_rows(self) -> Indices:
        return np.flatnonzero(self.is_target)

    @cached_property
    def _by_column(self) -> Columns:
        return Columns.of(self.columns)

    @cached_property
    def _by_row(self) -> tuple[Indices, Indices]:
        starts, order = grouping(self._by_column.rows, None, len(self.is_target))
        numbers = np.repeat(np.arange(len(self.columns), dtype=np.int32), list(map(len, self.columns)))
        return starts, numbers if order is None else numbers[order]

    @cached_property
    def _curve_precision(self) -> Floats:
        """(n_parameters, n_parameters) of the prior on the curves."""
        firsts = self.curves.firsts
        precision = np.zeros((firsts[-1] + len(self.columns) + 1,) * 2)
        for first, end, ridge in zip(firsts, firsts[1:], self.curves.ridge, strict=False):
            precision[first + 1 : end, first + 1 : end] = ridge * (np.eye(end - first - 1) - 1 / (end - first))
            precision[first, first] = 1
        return precision

    def _linear(self, parameters: Floats) -> Floats:
        """(n_rows,) the design times these parameters."""
        of_columns = self._by_column.times(parameters[self._ratios], len(self.is_target))
        linear: Floats = log_scale(self.curves.positions, parameters) + of_columns + parameters[-1]
        return linear

    def _fitted(self, parameters: Floats) -> tuple[float, Floats]:
        """The penalised log-likelihood and each row's expected targets, at the best intercept or levels."""
        linear = self._linear(parameters)
        rate = np.exp(linear - linear.max())
        if self.stratum is None:
            rate *= len(self._target_rows) / (rate @ self.person_time)
        else:
            seen, expected = (np.bincount(self.stratum, values) for values in (self.is_target, rate * self.person_time))
            rate *= (seen / np.maximum(expected, 1e-300))[self.stratum]
        prior = _log_prior(parameters[self._ratios]).sum() - parameters @ self._curve_precision @ parameters / 2
        return float(np.log(rate.take(self._target_rows) + 1e-300).sum() + prior), rate * self.person_time

    def _prior_derivatives(self, parameters: Floats) -> tuple[Floats, Floats]:
        slope, curvature = -self._curve_precision @ parameters, np.zeros(len(parameters))
        share = (1 + np.tanh(parameters[self._ratios] / 2)) / 2
        slope[self._ratios], curvature[self._ratios] = 0.5 - share, share * (1 - share)
        return slope, self._curve_precision + np.diag(curvature + _DAMPING)

    def _start(self) -> Floats:
        """The curves as given, and each log ratio in turn as observed over expected."""
        firsts, given = self.curves.firsts, self.curves.start
        parameters = np.append(given - np.repeat(given[firsts[:-1]], np.diff(firsts)), np.zeros(len(self.columns) + 1))
        mean = self._fitted(parameters)[1]
        total = n_targets = float(self.is_target.sum())
        for place, rows in enumerate(self.columns, firsts[-1]):
            seen, expected = np.count_nonzero(self.is_target.take(rows)), float(mean.take(rows).sum())
            factor = (seen + 0.5) / (expected * n_targets / total + 0.5)
            parameters[place], total = math.log(factor), total + (factor - 1) * expected
            mean[rows] *= factor
        return parameters

    def _derivatives(self, mean: Floats, size: int) -> tuple[Floats, Floats]:
        """The gradient (size,) and the information (size, size) of the data, where each row expects `mean` targets."""
        (starts, columns), strata = self._by_row, self.stratum
        is_last = np.empty(0, bool) if strata is None else np.append(strata[1:] != strata[:-1], True)

        def of_rows(first: int, end: int) -> tuple[Floats, Floats]:
            rows, sums = slice(first, end), (np.zeros(size), np.zeros((size, size)))
            design = self.curves.positions[rows], self.curves.firsts, starts[first : end + 1], columns
            space = np.zeros(size + 1, np.uint32), np.zeros(size + 1), np.zeros(size)
            _add_derivatives(*design, mean[rows], self.is_target[rows], is_last[rows], space, *sums)
            return sums

        gradient, half = summed_in_blocks(of_rows, len(mean), strata, self.mapper)
        return gradient, half + half.T - np.diag(np.diag(half))

    def _solve(self) -> tuple[Floats, Floats, Floats]:
        """The parameters, each row's expected targets, and the information with the prior's. By Newton's method."""
        parameters = self._start()
        likelihood, mean = self._fitted(parameters)
        for _ in range(_MOST_STEPS):
            gradient, information = self._derivatives(mean, len(parameters))
            slope, curvature = self._prior_derivatives(parameters)
            information += curvature
            step = np.linalg.solve(information, gradient + slope)
            if (gradient + slope) @ step < _CONVERGED:
                break
            step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
            while (reached := self._fitted(parameters + step))[0] < likelihood and np.abs(step).max() > _DAMPING:
                step /= 2
            parameters, (likelihood, mean) = parameters + step, reached
        return parameters, mean, information

    def _sampling_shares(self, mean: Floats) -> Floats:
        """(n_columns,) what sampling the non-targets adds to the variance of each plain comparison, as a share of it.

        The time on each side is exact, so only the spread of the rate within a side counts.
        """
        weights = self.person_time * ~self.is_target
        of_rows = weights * mean / np.maximum(self.person_time, 1e-300)
        moments = np.array([weights, of_rows, of_rows * of_rows, of_rows * weights, weights * weights])
        exposed = np.array([self._by_column.sums(moment[:, None])[:, 0] for moment in moments])
        sides = np.stack([exposed, moments.sum(axis=1)[:, None] - exposed], axis=1)
        time, expected, squares, products, time_squares = sides  # each (2, n_columns)
        usual, expected = expected / np.maximum(time, 1e-300), np.maximum(expected, 0.5)
        spread = np.maximum(squares - 2 * usual * products + usual**2 * time_squares, 0)
        shares: Floats = (spread / expected**2).sum(axis=0) / (1 / expected).sum(axis=0)
        return shares

    def _variance(self, column: int, mean: Floats, covariance: Floats, prior: Floats, sampling_share: float) -> float:
        """Of one log ratio, by the sandwich formula. covariance: (n_parameters,) the model's, of it with each."""
        variance = float(covariance[self._ratios][column])
        of_sampling = variance * sampling_share
        if not self.is_binary and self.cluster is None:
            return variance + of_sampling
        influence = self._linear(covariance)  # (n_rows,) how far one more target in each row would move the estimate
        if self.stratum is not None:
            total = np.maximum(np.bincount(self.stratum, mean), 1e-300)
            influence -= (np.bincount(self.stratum, mean * influence) / total)[self.stratum]
        of_prior = float(covariance @ prior @ covariance)
        if self.is_binary:  # a row can have one target at most
            variance = float((mean * (1 - np.minimum(mean / self.person_time, 1))) @ influence**2) + of_prior
        if self.cluster is None:
            return variance + of_sampling
        scores = np.bincount(self.cluster, (self.is_target - mean) * influence)
        # With few instances the robust variance can come out too small.
        return max(variance + of_sampling, float(scores @ scores) + of_prior)

    def _interval(self, column: int, estimate: float, mean: Floats, variance: float) -> Ratio:
        """That of the likelihood with all else held, which follows its skew, stretched to the joint fit's variance."""
        rows, n_targets = self.columns[column], len(self._target_rows)
        seen, share = np.count_nonzero(self.is_target.take(rows)), min(float(mean.take(rows).sum()) / n_targets, 1)
        of_prior = _log_prior(estimate)

        def fall(step: float) -> float:
            of_data = seen * step - n_targets * math.log(1 - share + share * math.exp(step))
            return float(of_prior - _log_prior(estimate + step)) - of_data

        stretch = math.sqrt(variance * (n_targets * share * (1 - share) + 0.25 / math.cosh(estimate / 2) ** 2))
        low, high = (estimate + stretch * _reach(fall, side * _FARTHEST) for side in (-1, 1))
        return Ratio(estimate, low, high, math.sqrt(variance))

    def ratios(self, wanted: Sequence[int]) -> list[Ratio]:
        """Those of the `wanted` columns, each adjusted for all others and for the curves."""
        parameters, mean, information = self._solve()
        covariances, prior = np.linalg.inv(information)[self._ratios], self._prior_derivatives(parameters)[1]
        estimates = parameters[self._ratios].tolist()
        shares = self._sampling_shares(mean) if self.is_sampled else np.zeros(len(estimates))
        variances = (self._variance(k, mean, covariances[k], prior, float(shares[k])) for k in wanted)
        return [self._interval(k, estimates[k], mean, variance) for k, variance in zip(wanted, variances, strict=True)]
