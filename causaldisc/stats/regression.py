"""Small regressions of the target on a few columns, with the rest of a model as their offset."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.stats.robust import design_effect

RIDGE = 0.02  # the precision of a prior at 0 on each coefficient, which keeps it finite where outcomes are separated
_LONGEST_STEP = 2.0
_CONVERGED = 1e-3  # the Newton decrement
_MOST_STEPS = 40
_MOST_LINEAR, _FACTORS = 50, 8  # the product of so many factors of up to exp(50) is still finite


def _sum_of_logs(values: Floats) -> float:
    """Several values share a logarithm, which costs far more than a product."""
    n_left = len(values) % _FACTORS
    return float(np.log(values[:n_left]).sum() + np.log(values[n_left:].reshape(_FACTORS, -1).prod(axis=0)).sum())


class Effect(NamedTuple):
    """What one column adds to a regression."""

    log_ratio: float
    gain: float  # in log-likelihood, allowing for clusters; below 0 where the column lowers the rate


@dataclass(frozen=True)
class Regression:
    """Logistic or, where the rows have person-time, Poisson. Each array is (n_rows,)."""

    is_target: Mask
    offset: Floats
    person_time: Floats | None = None
    cluster: Indices | None = None  # rows that are not independent share a number

    def take(self, rows: Indices | Mask) -> "Regression":
        person_time, cluster = (None if values is None else values[rows] for values in (self.person_time, self.cluster))
        return Regression(self.is_target[rows], self.offset[rows], person_time, cluster)  # type: ignore[arg-type]

    def _fitted(self, linear: Floats) -> tuple[float, Floats, Floats]:
        """What the log-likelihood falls short of the targets' sum of `linear`, and each row's mean and variance."""
        ratio = np.exp(np.minimum(linear, _MOST_LINEAR))
        if self.person_time is not None:
            mean = ratio * self.person_time
            return float(mean.sum()), mean, mean
        whole = 1 + ratio
        mean = ratio / whole
        return _sum_of_logs(whole), mean, mean / whole

    def fit(self, design: Floats, start: Floats | None = None) -> tuple[Floats, float, Floats]:
        """The coefficients, their log-likelihood and the rows' means, by Newton's method.

        The likelihood is without the ridge, or the copy of a strong column would gain by sharing its coefficient.
        design: (n_columns, n_rows). The first column is the intercept.
        """
        ridge = np.append(RIDGE**2, np.full(len(design) - 1, RIDGE))
        coefficients = np.zeros(len(design)) if start is None else start
        best, step, outcome = -np.inf, np.zeros(len(design)), self.is_target.astype(np.float64)
        of_targets, of_offset = design @ outcome, self.offset @ outcome
        for _ in range(_MOST_STEPS):
            trial = coefficients + step
            shortfall, trial_mean, variance = self._fitted(trial @ design + self.offset)
            if (likelihood := of_targets @ trial + of_offset - shortfall - ridge @ trial**2 / 2) < best:
                step = step / 2
                continue
            coefficients, best, mean = trial, likelihood, trial_mean
            gradient = of_targets - design @ mean - ridge * coefficients
            step = np.linalg.solve((design * variance) @ design.T + np.diag(ridge), gradient)
            if gradient @ step < _CONVERGED:
                break
            step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
        return coefficients, best + ridge @ coefficients**2 / 2, mean

    def effect(self, column: Floats | Mask, beside: list[Floats]) -> Effect:
        """The likelihood-ratio test of one column, adjusted for an intercept and the others."""
        if not self.is_target.any() or column.min() == column.max():
            return Effect(0.0, 0.0)
        design = np.array([np.ones(len(column)), *(values - values.mean() for values in beside), column])
        start, without, _ = self.fit(design[:-1])
        coefficients, likelihood, mean = self.fit(design, np.append(start, 0))
        gain = max(likelihood - without, 0.0)
        if self.cluster is not None:
            weighted = design[:-1] * mean
            explained = np.linalg.lstsq(weighted @ design[:-1].T, weighted @ design[-1])[0] @ design[:-1]
            gain /= design_effect((self.is_target - mean) * (design[-1] - explained), self.cluster)
        return Effect(float(coefficients[-1]), gain * float(np.sign(coefficients[-1])))
