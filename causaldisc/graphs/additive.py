"""The evidence for a two-valued column under a logistic model of its categorical parents.

A table doubles in size with each parent. Alone, it would show most causes of an outcome with many as its effects.
"""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from causaldisc.graphs.linear import extend_factor
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.tabular.mixed import Column

_MOST_CONFIGURATIONS = 2**16
_PRIOR_PRECISION = 0.25
_NEWTON_STEPS = 30
_LONGEST_STEP = 3.0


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
        return np.asarray(evidence + _gains(self._codes, self._levels, child, extras, risks.take(cells)))


@njit(cache=True)  # type: ignore[untyped-decorator]
def _tally(
    codes: NDArray[np.uint8], levels: Indices, child: int, parents: Indices, size: int
) -> tuple[NDArray[np.uint16], Indices]:
    """Each row's configuration, and the counts of shape (configurations, 2)."""
    cells, counts = np.zeros(codes.shape[1], np.uint16), np.zeros((size, 2), np.int64)
    for parent in parents:
        radix = levels[parent]
        for row in range(len(cells)):
            cells[row] = cells[row] * radix + codes[parent, row]
    for row in range(len(cells)):
        counts[cells[row], codes[child, row]] += 1
    return cells, counts


@njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _fit(radices: Indices, counts: Indices) -> tuple[float, Floats]:
    """The evidence, and the fitted risk of each configuration that occurs."""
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
        if decrement < 1e-4:
            break
        for term in range(size - 1, -1, -1):
            for other in range(term + 1, size):
                step[term] -= factor[other, term] * step[other]
            step[term] /= factor[term, term]
            longest = max(longest, abs(step[term]))
        for term in range(size):
            weights[term] += step[term] * min(1.0, _LONGEST_STEP / longest)
    return evidence, risks


@njit(cache=True, fastmath={"reassoc", "nsz"}, error_model="numpy")  # type: ignore[untyped-decorator]
def _gains(codes: NDArray[np.uint8], levels: Indices, child: int, extras: Indices, risks: Floats) -> Floats:
    """Score tests that overlook each extra's overlap with the parents, and so err on the low side."""
    gains, spread = np.zeros(len(extras)), 0.0
    for row in range(len(risks)):
        spread += risks[row] * (1 - risks[row])
    for index in range(len(extras)):
        extra, rest_excess, rest_variance = extras[index], 0.0, spread
        if extra == child or not levels[extra]:
            continue
        for level in range(levels[extra] - 1, -1, -1):
            excess, variance = rest_excess, rest_variance
            if level:
                excess = variance = 0.0
                for row in range(len(risks)):
                    member = np.float64(codes[extra, row] == level)
                    excess += member * (codes[child, row] - risks[row])
                    variance += member * risks[row] * (1 - risks[row])
                rest_excess, rest_variance = rest_excess - excess, rest_variance - variance
            gains[index] += (excess * excess / (variance + _PRIOR_PRECISION) - _price(variance)) / 2
        gains[index] += _price(spread) / 2
    return gains


@njit(inline="always")  # type: ignore[untyped-decorator]
def _price(variance: float) -> float:
    return math.log1p(variance / _PRIOR_PRECISION)
