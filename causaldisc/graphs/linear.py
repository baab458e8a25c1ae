"""Linear Gaussian likelihoods, read off one covariance matrix."""

import math
from collections.abc import Sequence

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.runtime.compiled import allocating_kernel, kernel
from causaldisc.runtime.errors import InputError
from causaldisc.tabular.mixed import Column

_MOST_PREDICTORS = 20_000  # their covariance matrix takes 3.2 GB
_CHUNK = 2048  # rows at a time
_COLLINEAR = 1e-8  # the least residual variance, so that a perfect fit has a finite score


class LinearScore:
    """Regressions of any column on any others, with categories as indicators."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._rows = len(columns[0].values)
        self._starts = np.cumsum([0] + [column.width for column in columns])
        size = self._starts[-1]
        if size > _MOST_PREDICTORS:
            raise InputError(
                f"graph: the table has {size:,} numeric columns and categories; with numeric columns the limit is "
                f"{_MOST_PREDICTORS:,}. Leave some out with --ignore."
            )
        means = np.concatenate([column.design(slice(None)).mean(axis=1) for column in columns])
        self._covariance = np.zeros((size, size))
        for start in range(0, self._rows, _CHUNK):
            chunk = np.concatenate([column.design(slice(start, start + _CHUNK)) for column in columns])
            chunk -= means[:, None]
            self._covariance += chunk @ chunk.T
        self._covariance /= self._rows

    def extended(self, child: int, parents: Indices, extras: Indices) -> Floats:
        """(n_extras,) the log-likelihood, up to a constant, of `parents` plus each extra. The child adds nothing."""
        return np.asarray(_log_residuals(self._covariance, self._starts, child, parents, extras) * (-self._rows / 2))


@kernel
def extend_factor(covariance: Floats, factor: Floats, members: Indices, size: int, first: int, end: int) -> int:
    """Add predictors `first` to `end` to a Cholesky factor of `size` rows, and give its new size."""
    for predictor in range(first, end):
        members[size] = predictor
        for column in range(size + 1):
            rest = covariance[members[column], predictor]
            for earlier in range(column):
                rest -= factor[size, earlier] * factor[column, earlier]
            factor[size, column] = rest / factor[column, column] if column < size else math.sqrt(max(rest, _COLLINEAR))
        size += 1
    return size


@allocating_kernel
def _log_residuals(covariance: Floats, starts: Indices, child: int, parents: Indices, extras: Indices) -> Floats:
    """(n_extras,) the log determinant of the child's residual covariance, given the parents and each extra.

    A column's predictors are the rows of `covariance` from `starts[column]` to `starts[column + 1]`.
    """
    room = 0
    for extra in extras:
        room = max(room, starts[extra + 1] - starts[extra])
    for parent in parents:
        room += starts[parent + 1] - starts[parent]
    room += starts[child + 1] - starts[child]
    factor, members = np.empty((room, room)), np.empty(room, np.int64)
    shared = 0
    for parent in parents:
        shared = extend_factor(covariance, factor, members, shared, starts[parent], starts[parent + 1])
    result = np.zeros(len(extras))
    for index in range(len(extras)):
        size, extra = shared, extras[index]
        if extra != child:
            size = extend_factor(covariance, factor, members, size, starts[extra], starts[extra + 1])
        for row in range(size, extend_factor(covariance, factor, members, size, starts[child], starts[child + 1])):
            result[index] += 2 * math.log(factor[row, row])
    return result
