"""The evidence for a two-valued column under a logistic model of its categorical parents.

A table doubles in size with each parent. Alone, it would show most causes of an outcome with many as its effects.
The fit is compiled here because a search makes thousands and needs the curvature of each.
"""

import math
from collections.abc import Sequence

import numpy as np

from causaldisc.graphs.linear import extend_factor
from causaldisc.runtime.arrays import Codes, Counts, Floats, Indices
from causaldisc.runtime.compiled import kernel
from causaldisc.tabular.mixed import Column

_MOST_CONFIGURATIONS = 2**16  # of the parents, so that a row's configuration fits in 16 bits
_PRIOR_PRECISION = 0.25  # a standard deviation of 2 on each log odds ratio
_NEWTON_STEPS = 30
_LONGEST_STEP = 3.0  # in log odds; a full Newton step from far away can overshoot
_CONVERGED = 1e-4  # the log posterior that a further step would gain


class AdditiveScore:
    """Log marginal likelihoods by Laplace's method, with a normal prior on each log odds ratio."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._levels = np.array([column.levels for column in columns])
        self._codes = np.zeros((len(columns), len(columns[0].values)), np.uint8)
        for codes, column in zip(self._codes, columns, strict=True):
            if column.levels:
                codes[:] = column.values

    def extended(self, child: int, parents: Indices, extras: Indices) -> Floats | float:
        """As `TableScore.extended`, or minus infinity where the model does not apply.

        What an extra adds is estimated from the parents' residuals; the search refits the families that it keeps.
        """
        size = math.prod(self._levels[parents].tolist())
        if self._levels[child] != 2 or len(parents) < 2 or size > _MOST_CONFIGURATIONS:
            return -math.inf
        cells, counts = _tally(self._codes, self._levels, child, parents, size)
        evidence, risks = _fit(self._levels[parents], counts)
        if len(extras) == 1 and extras[0] == child:
            return float(evidence)
        return np.asarray(evidence + _gains(self._codes, self._levels, child, extras, np.asarray(risks.take(cells))))


@kernel
def _tally(codes: Codes, levels: Counts, child: int, parents: Indices, size: int) -> tuple[Codes, Counts]:
    """(n_rows,) each row's configuration of the parents, and (size, 2) the counts of the child's values in each."""
    cells, counts = np.zeros(codes.shape[1], np.uint16), np.zeros((size, 2), np.int64)
    for parent in parents:
        radix = levels[parent]
        for row in range(len(cells)):
            cells[row] = cells[row] * radix + codes[parent, row]
    for row in range(len(cells)):
        counts[cells[row], codes[child, row]] += 1
    return cells, counts


@kernel
def _fit(radices: Counts, counts: Counts) -> tuple[float, Floats]:
    """The log evidence and (n_configurations,) fitted risks, from the parents' numbers of levels and their tally."""
    # For each occupied configuration, the coefficients that apply to it, in falling order down to the intercept's 0.
    terms = np.empty((len(counts), len(radices) + 1), np.int64)
    used, size = np.zeros(len(counts), np.int64), np.int64(1)
    for radix in radices:
        size += radix - 1
    for cell in range(len(counts)):
        if counts[cell, 0] + counts[cell, 1]:
            rest, first = cell, size
            for parent in range(len(radices) - 1, -1, -1):
                first -= radices[parent] - 1
                terms[cell, used[cell]] = first + rest % radices[parent] - 1
                used[cell] += rest % radices[parent] > 0
                rest //= radices[parent]
            terms[cell, used[cell]] = 0
            used[cell] += 1
    weights, risks, evidence = np.zeros(size), np.zeros(len(counts)), 0.0
    factor, members = np.empty((size, size)), np.empty(size, np.int64)
    for _ in range(_NEWTON_STEPS):
        step, curvature, evidence = np.empty(size), np.zeros((size, size)), 0.0
        for term in range(size):
            step[term], curvature[term, term] = -_PRIOR_PRECISION * weights[term], _PRIOR_PRECISION
            evidence += (math.log(_PRIOR_PRECISION) + step[term] * weights[term]) / 2
        for cell in range(len(counts)):
            if used[cell]:
                total, odds = counts[cell, 0] + counts[cell, 1], 0.0
                for one in range(used[cell]):
                    odds += weights[terms[cell, one]]
                risk = risks[cell] = 1 / (1 + math.exp(-odds))
                evidence += total * math.log(risk) - counts[cell, 0] * odds
                for one in range(used[cell]):
                    step[terms[cell, one]] += counts[cell, 1] - total * risk
                    for other in range(one + 1):
                        curvature[terms[cell, one], terms[cell, other]] += total * risk * (1 - risk)
        extend_factor(curvature, factor, members, np.int64(0), np.int64(0), size)
        decrement = longest = 0.0
        for term in range(size):
            for other in range(term):
                step[term] -= factor[term, other] * step[other]
            step[term] /= factor[term, term]
            decrement += step[term] * step[term] / 2
            evidence -= math.log(factor[term, term])
        if decrement < _CONVERGED:
            break
        for term in range(size - 1, -1, -1):
            for other in range(term + 1, size):
                step[term] -= factor[other, term] * step[other]
            step[term] /= factor[term, term]
            longest = max(longest, abs(step[term]))
        for term in range(size):
            weights[term] += step[term] * min(1.0, _LONGEST_STEP / longest)
    return evidence, risks


@kernel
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
