"""Built-in `param` steps: the treatment effect in one group of rows, with its interval."""

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from causaldisc.runtime.arrays import Codes, Floats, Mask
from causaldisc.subgrouping.propensity import arm_weights
from causaldisc.subgrouping.survival import fit_cox, restricted_mean

Estimate = dict[str, float]
UNKNOWN: Estimate = dict.fromkeys(("est", "SE", "LCL", "UCL", "pval"), np.nan)


def _with_interval(est: float, variance: float, alpha: float, freedom: float = np.inf) -> Estimate:
    se = np.sqrt(variance)
    if not se > 1e-12 * abs(est):  # no spread in either arm says nothing about the error
        return UNKNOWN | {"est": est}
    reach = se * stdtrit(freedom, 1 - alpha / 2)
    return {"est": est, "SE": se, "LCL": est - reach, "UCL": est + reach, "pval": 2 * stdtr(freedom, -abs(est) / se)}


def _augmented(y: Floats, a: Codes, mu: tuple[Floats, Floats], weight: Floats, alpha: float, fitted: int) -> Estimate:
    """The mean predicted effect, corrected by each arm's weighted mean residual. An arm spent `fitted` parameters."""
    effect = mu[1] - mu[0]
    est, influence = effect.mean(), (effect - effect.mean()) / len(y)
    variances, freedoms = np.zeros(2), np.zeros(2)
    for arm, sign in ((0, -1), (1, 1)):
        rows = a == arm
        if rows.sum() <= fitted:
            return UNKNOWN
        share, residual = weight[rows] / weight[rows].sum(), (y - mu[arm])[rows]
        est += sign * (share @ residual)
        parts = influence[rows] + sign * share * (residual - share @ residual)
        variances[arm] = parts @ parts * rows.sum() / (rows.sum() - fitted)
        freedoms[arm] = max(1 / (share @ share) - fitted, 1)
    if np.ptp(y[a == 0]) == np.ptp(y[a == 1]) == 0:
        return UNKNOWN | {"est": float(y[a == 1][0] - y[a == 0][0])}
    total = variances.sum()
    welch = 1 / ((variances / total) ** 2 / freedoms).sum() if total else np.inf
    return _with_interval(float(est), total, alpha, welch)


def doubly_robust(
    y: Floats, a: Codes, x: pl.DataFrame, *, mu0: Floats, mu1: Floats, propensity: Floats, alpha: float
) -> Estimate:
    """Augmented inverse-probability weighting: right if the propensity or the outcome model is."""
    return _augmented(y, a, (mu0, mu1), arm_weights(a, propensity), alpha, fitted=1)


def linear(y: Floats, a: Codes, x: pl.DataFrame, *, propensity: Floats, alpha: float) -> Estimate:
    """Regression of the outcome on the arm alone, with errors that allow unequal variances (HC2)."""
    nothing = np.zeros(len(y))
    return doubly_robust(y, a, x, mu0=nothing, mu1=nothing, propensity=propensity, alpha=alpha)


def g_computation(
    y: Floats, a: Codes, x: pl.DataFrame, *, mu0: Floats, mu1: Floats, propensity: Floats, alpha: float
) -> Estimate:
    """The mean difference of the predicted outcomes.

    Each arm's predictions are first regressed on its outcomes here: as they come, they are shrunk towards the
    overall effect, and no interval about their mean would hold.
    """
    weight = arm_weights(a, propensity)

    def calibrated(mu: Floats, rows: Mask) -> Floats:
        terms, root = np.column_stack([np.ones(len(y)), mu - mu.mean()]), np.sqrt(weight[rows])
        return np.asarray(terms @ np.linalg.lstsq(terms[rows] * root[:, None], y[rows] * root, rcond=1e-10)[0])

    return _augmented(y, a, (calibrated(mu0, a == 0), calibrated(mu1, a == 1)), weight, alpha, fitted=2)


def cox(
    y: Floats, a: Codes, x: pl.DataFrame, *, time: Floats, event: Mask, propensity: Floats, alpha: float
) -> Estimate:
    """The log hazard ratio; with propensity scores, weighted and with sandwich errors."""
    if not (event[a == 0].any() and event[a == 1].any()):
        return UNKNOWN
    weighted = np.ptp(propensity) > 0
    fit = fit_cox(time, event, a[:, None].astype(float), arm_weights(a, propensity) if weighted else np.ones(len(a)))
    if not fit.converged:
        return UNKNOWN
    variance = 1 / fit.information[0, 0]
    return _with_interval(fit.beta[0], variance**2 * (fit.scores @ fit.scores) if weighted else variance, alpha)


def rmst(
    y: Floats, a: Codes, x: pl.DataFrame, *, time: Floats, event: Mask, propensity: Floats, horizon: float, alpha: float
) -> Estimate:
    """The difference in mean event-free time up to the horizon, from each arm's Kaplan-Meier curve."""
    weight = arm_weights(a, propensity)
    (mean0, influence0), (mean1, influence1) = (
        restricted_mean(time[rows], event[rows], weight[rows], horizon) for rows in (a == 0, a == 1)
    )
    return _with_interval(mean1 - mean0, float(influence0 @ influence0 + influence1 @ influence1), alpha)
