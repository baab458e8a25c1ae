"""The evidence for a two-valued column under a logistic model of its categorical parents.

A table doubles in size with each parent. Alone, it would show most causes of an outcome with many as its effects.
The fit is compiled here because a search makes thousands and needs the curvature of each.
"""

import math
from functools import lru_cache, partial

import numpy as np

from causaldisc.graphs.categories import Categories, tally
from causaldisc.graphs.linear import extend_factor
from causaldisc.runtime.arrays import Codes, Counts, Floats, Indices
from causaldisc.runtime.compiled import allocating_kernel, kernel

_MOST_CONFIGURATIONS = 2**16  # of the parents, so that a row's configuration fits in 16 bits
_PRIOR_PRECISION = 0.25  # a standard deviation of 2 on each log odds ratio
_NEWTON_STEPS = 30
_LONGEST_STEP = 3.0  # in log odds; a full Newton step from far away can overshoot
_CONVERGED = 1e-4  # the log posterior that a further step would gain


class AdditiveScore:
    """Log marginal likelihoods by Laplace's method, with a normal prior on each log odds ratio."""

    def __init__(self, categories: Categories) -> None:
        self._codes, self._levels = categories.codes, categories.levels
        self._fitted = lru_cache(1)(
            partial(_fitted, categories)
        )  # a scan of a family's extras mostly follows its own score

    def extended(self, child: int, parents: Indices, extras: Indices) -> Floats | float:
        """As `TableScore.extended`, or minus infinity where the model does not apply.

        What an extra adds is estimated from the parents' residuals; the search refits the families that it keeps.
        """
        size = math.prod(self._levels[parents].tolist())
        if self._levels[child] != 2 or len(parents) < 2 or size > _MOST_CONFIGURATIONS:
            return -math.inf
        cells, evidence, risks = self._fitted(child, *parents.tolist())
        if len(extras) == 1 and extras[0] == child:
            return float(evidence)
        return np.asarray(evidence + _gains(self._codes, self._levels, child, extras, np.asarray(risks.take(cells))))


def _fitted(categories: Categories, child: int, *parents: int) -> tuple[Codes, float, Floats]:
    """Each row's configuration, and what `_fit` gives."""
    given = np.array(parents, np.int64)
    cells, counts = tally(categories.codes, categories.levels, child, given)
    return cells, *_fit(categories.levels[given], counts)


@allocating_kernel
def _halves(radices: Counts) -> tuple[Floats, int, int]:
    """The design matrix in two parts, for the first and the second half of parents with these numbers of levels.

    A configuration's row is the sum of one row of each part. The first part holds the intercept.
    Gives the parts stacked, (n_first + n_second, n_terms), then n_first and the first term of the second part.
    """
    first, second = radices[: len(radices) // 2], radices[len(radices) // 2 :]
    n_first, split = first.prod(), 1 + first.sum() - len(first)
    design = np.zeros((n_first + second.prod(), split + second.sum() - len(second)))
    for row in range(n_first):
        design[row, 0] = 1
    _mark_levels(design[:n_first, 1:], first)
    _mark_levels(design[n_first:, split:], second)
    return design, int(n_first), int(split)


@kernel
def _mark_levels(design: Floats, radices: Counts) -> None:
    """Fill in a row for each configuration of the parents, the last changing fastest. Level 0 has no column."""
    term, run = 0, len(design)
    for radix in radices:
        run //= radix
        for block in range(len(design) // run):
            level = block % radix
            if level:
                for row in range(block * run, (block + 1) * run):
                    design[row, term + level - 1] = 1
        term += radix - 1


@allocating_kernel
def _occupied(counts: Counts, n_first: int) -> Counts:
    """(n_occupied, 3) each configuration that has rows, and its two rows in the design of `_halves`."""
    cells, size, n_second = np.empty((len(counts) + 1, 3), np.int64), 0, len(counts) // n_first
    for first in range(n_first):
        for second in range(n_second):
            cell = first * n_second + second
            cells[size, 0], cells[size, 1], cells[size, 2] = cell, first, n_first + second
            size += counts[cell, 0] + counts[cell, 1] > 0
    return cells[:size]


@allocating_kernel
def _derivatives(
    design: Floats, split: int, cells: Counts, counts: Counts, weights: Floats, risks: Floats
) -> tuple[Floats, Floats]:
    """The log posterior's gradient, and the upper triangle of its curvature. Fills `risks`, (n_configurations,).

    Sums are taken for each row of the two halves first, and these are far fewer than the configurations.
    """
    n_rows, n_terms = design.shape
    against = np.empty(n_rows)  # the odds against the child, as a factor from each half
    for row in range(n_rows):
        log_odds = 0.0
        for term in range(n_terms):
            log_odds += design[row, term] * weights[term]
        against[row] = math.exp(-log_odds)
    residuals, variances, crossed = np.zeros(n_rows), np.zeros(n_rows), np.zeros((n_rows, n_terms))
    for index in range(len(cells)):
        cell, first, second = cells[index, 0], cells[index, 1], cells[index, 2]
        risk = risks[cell] = 1 / (1 + against[first] * against[second])
        expected = (counts[cell, 0] + counts[cell, 1]) * risk
        residual, variance = counts[cell, 1] - expected, expected * (1 - risk)
        residuals[first] += residual
        residuals[second] += residual
        variances[first] += variance
        variances[second] += variance
        for term in range(np.uint64(split), np.uint64(n_terms)):  # unsigned, which spares a check of each index
            crossed[first, term] += variance * design[second, term]
    gradient, curvature = np.empty(n_terms), np.zeros((n_terms, n_terms))
    for term in range(n_terms):
        gradient[term], curvature[term, term] = -_PRIOR_PRECISION * weights[term], _PRIOR_PRECISION
    for row in range(n_rows):
        for term in range(n_terms):
            if design[row, term]:
                gradient[term] += residuals[row]
                for other in range(term, n_terms):
                    curvature[term, other] += variances[row] * design[row, other] + crossed[row, other]
    return gradient, curvature


@allocating_kernel
def _fit(radices: Counts, counts: Counts) -> tuple[float, Floats]:
    """The log evidence and (n_configurations,) fitted risks, from the parents' numbers of levels and their tally."""
    design, n_first, split = _halves(radices)
    cells, size = _occupied(counts, n_first), design.shape[1]
    weights, risks = np.zeros(size), np.zeros(len(counts))
    factor, members = np.empty((size, size)), np.empty(size, np.int64)
    for steps_left in range(_NEWTON_STEPS - 1, -1, -1):
        step, curvature = _derivatives(design, split, cells, counts, weights, risks)
        extend_factor(curvature, factor, members, 0, 0, size)
        decrement = longest = 0.0
        for term in range(size):
            for other in range(term):
                step[term] -= factor[term, other] * step[other]
            step[term] /= factor[term, term]
            decrement += step[term] * step[term] / 2
        if decrement < _CONVERGED or not steps_left:
            break
        for term in range(size - 1, -1, -1):
            for other in range(term + 1, size):
                step[term] -= factor[other, term] * step[other]
            step[term] /= factor[term, term]
            longest = max(longest, abs(step[term]))
        for term in range(size):
            weights[term] += step[term] * min(1.0, _LONGEST_STEP / longest)
    evidence = 0.0
    for term in range(size):
        evidence += (math.log(_PRIOR_PRECISION) - _PRIOR_PRECISION * weights[term] ** 2) / 2
        evidence -= math.log(factor[term, term])
    for cell in cells[:, 0]:
        if counts[cell, 0]:
            evidence += counts[cell, 0] * math.log(1 - risks[cell])
        if counts[cell, 1]:
            evidence += counts[cell, 1] * math.log(risks[cell])
    return evidence, risks


@allocating_kernel
def _gains(codes: Codes, levels: Counts, child: int, extras: Indices, risks: Floats) -> Floats:
    """(n_extras,) what each would add to the evidence of a model with these fitted `risks`, (n_rows,).

    These are score tests that overlook each extra's overlap with the parents, and so err on the low side.
    """
    # In fixed point, as fine as cannot overflow: the compiler vectorises sums of integers, but not of floats.
    scale = 2.0**62 / len(risks)
    residuals, variances = np.empty(len(risks), np.int64), np.empty(len(risks), np.int64)
    gains, total_variance = np.zeros(len(extras)), 0
    for row in range(len(risks)):
        residuals[row] = (codes[child, row] - risks[row]) * scale
        variances[row] = risks[row] * (1 - risks[row]) * scale
        total_variance += variances[row]
    for index in range(len(extras)):
        extra, rest_excess, rest_variance = extras[index], 0, total_variance
        if extra == child or not levels[extra]:
            continue
        for level in range(levels[extra] - 1, -1, -1):
            excess, variance = rest_excess, rest_variance
            if level:
                excess = variance = 0
                for row in range(len(risks)):
                    is_member = codes[extra, row] == level
                    excess += is_member * residuals[row]
                    variance += is_member * variances[row]
                rest_excess, rest_variance = rest_excess - excess, rest_variance - variance
            statistic = (excess / scale) ** 2 / (variance / scale + _PRIOR_PRECISION)
            gains[index] += (statistic - _occam_penalty(variance / scale)) / 2
        gains[index] += _occam_penalty(total_variance / scale) / 2
    return gains


@kernel
def _occam_penalty(variance: float) -> float:
    return math.log1p(variance / _PRIOR_PRECISION)
