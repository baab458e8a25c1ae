"""Tests of conditional independence, on the rows where every column involved was observed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, xlogy

from causaldisc.runtime.arrays import Counts, Floats, Indices
from causaldisc.tabular.mixed import Column, normal_scores

# A chi-squared statistic and its degrees of freedom.
Test = tuple[float, int]

_STRATA_TO_POOL = 8  # from this many, the Cochran–Mantel–Haenszel test is tried too
_MOST_POOLED_CELLS = 64  # that test's covariance grows with the square of a stratum's cells
_ROWS_PER_TERM = 10  # the usual rule for how many terms a regression can carry
_MOST_STRATA = 64  # that get a term each in a regression, which bounds its time
_KNOTS = np.array([[-0.7], [0.0], [0.7]])  # near the quartiles of a standard normal


@dataclass(frozen=True)
class Dependence:
    """`strength` is the partial correlation's size, or for categories that of a Gaussian pair as informative."""

    strength: float
    pval: float


def dependence(one: Column, other: Column, given: Sequence[Column]) -> Dependence:
    """A test of tables if all the columns are categorical, else of regressions."""
    columns = [one, other, *given]
    complete = np.ones(len(one.values), bool)
    for column in columns:
        complete[column.missing] = False
    rows = np.flatnonzero(complete)
    if not len(rows):
        return Dependence(0.0, 1.0)
    if all(column.levels for column in columns):
        tests = _table_tests(one, other, given, rows)
    else:
        tests = [_regression_test(one, other, given, rows)]
    results = [
        (float(chdtrc(freedom, statistic)), max(statistic - freedom, 0) / len(rows))
        for statistic, freedom in tests
        if freedom > 0 and statistic > 0
    ]
    pval, information = min(results, default=(1.0, 0.0), key=lambda result: (result[0], -result[1]))
    return Dependence(float(np.sqrt(-np.expm1(-information))), min(1.0, pval * len(tests)))


def _strata(columns: Sequence[Column], rows: Indices) -> Indices:
    """For each of `rows`, its combination of the columns' codes, numbered from 0 without gaps."""
    strata: Indices = np.zeros(len(rows), np.int64)
    for column in columns:
        strata = strata * column.levels + column.values.take(rows).astype(np.int64)
        if strata.max() >= len(rows):  # sooner would be needless, and later could overflow
            strata = _without_gaps(strata)
    return _without_gaps(strata)


def _without_gaps(numbers: Indices) -> Indices:
    return (np.cumsum(np.bincount(numbers) > 0) - 1).take(numbers)


def _table_tests(one: Column, other: Column, given: Sequence[Column], rows: Indices) -> list[Test]:
    """The G-test within the strata of `given`, and where they are many a pooled test too."""
    strata = _strata(given, rows)
    shape = (int(strata.max()) + 1, one.levels, other.levels)
    cells = (strata * one.levels + one.values.take(rows)) * other.levels + other.values.take(rows)
    counts = np.bincount(cells.astype(np.int64), minlength=np.prod(shape)).reshape(shape)
    across, down = counts.sum(axis=2), counts.sum(axis=1)
    joint, first, second, total = (xlogy(part, part).sum() for part in (counts, across, down, down.sum(axis=1)))
    freedom = ((across > 0).sum(axis=1) - 1) @ ((down > 0).sum(axis=1) - 1)
    tests = [(2 * (joint - first - second + total), int(freedom))]
    # Spread over many strata the G-test has little power against an effect that they all share.
    if len(counts) >= _STRATA_TO_POOL and one.levels * other.levels <= _MOST_POOLED_CELLS:
        tests.append(_pooled_test(counts[down.sum(axis=1) > 1]))
    return tests


def _pooled_test(counts: Counts) -> Test:
    """The Cochran–Mantel–Haenszel test of general association, for counts of shape (strata, levels, levels)."""
    totals, margins = counts.sum(axis=(1, 2))[:, None, None], (counts.sum(axis=2), counts.sum(axis=1))
    excess = (counts - margins[0][:, :, None] * margins[1][:, None] / totals).sum(axis=0).ravel()
    first, second = (each[:, None] * (np.eye(each.shape[1]) - each[:, :, None] / totals) for each in margins)
    covariance = np.einsum("sac,sbd->abcd", first / (totals - 1), second).reshape(len(excess), -1)
    scales, axes = np.linalg.eigh(covariance)
    kept = scales > 1e-6
    return float(((excess @ axes[:, kept]) ** 2 / scales[kept]).sum()), int(kept.sum())


def _regression_test(one: Column, other: Column, given: Sequence[Column], rows: Indices) -> Test:
    """Wilks's lambda between the residuals, with Bartlett's effective number of rows."""
    terms = [np.ones((1, len(rows))), *(column.design(rows) for column in given)]
    # A curved or joint effect of a common cause would otherwise pass for an edge.
    curves = [_curves(column.design(rows)) for column in given if not column.levels]
    strata = _strata([column for column in given if column.levels], rows)
    if sum(map(len, terms + curves)) * _ROWS_PER_TERM <= len(rows):
        terms += curves
    if 0 < strata.max() < min(_MOST_STRATA, len(rows) / _ROWS_PER_TERM):
        terms.append(np.asarray(strata == np.arange(strata.max())[:, None], np.float64))
    base = np.concatenate(terms)
    whitening = _whitening(base)
    inverse = whitening.T @ whitening
    first, second = (_residuals(column, rows, lambda x: x - x @ base.T @ inverse @ base) for column in (one, other))
    correlations = np.linalg.svd(first @ second.T, compute_uv=False)
    size = len(rows) - len(whitening) - (len(first) + len(second) + 1) / 2
    return -size * np.log(np.maximum(1 - correlations**2, 1e-12)).sum(), len(first) * len(second)


def _residuals(column: Column, rows: Indices, adjust: Callable[[Floats], Floats]) -> Floats:
    """Orthonormal rows that span what `adjust` leaves of the column."""
    left = adjust(column.design(rows))
    left = _whitening(left) @ left
    if column.levels or not len(left):
        return left
    # By rank, two outliers that share a row cannot make an edge. Rounding keeps ties tied.
    scores = adjust(normal_scores(np.round(left[0] * np.sqrt(len(rows)), 7))[None])
    return _whitening(scores) @ scores


def _curves(numbers: Floats) -> Floats:
    """Cubic spline terms of standardised numbers, of shape (terms, rows)."""
    hinges = np.maximum(numbers - _KNOTS, 0)
    return np.concatenate([numbers * numbers, numbers * numbers * numbers, hinges * hinges * hinges])


def _whitening(terms: Floats) -> Floats:
    """The matrix that turns `terms` into orthonormal rows with the same span."""
    scales, axes = np.linalg.eigh(terms @ terms.T)
    kept = scales > 1e-9 * terms.shape[1]
    return np.asarray((axes[:, kept] / np.sqrt(scales[kept])).T)
