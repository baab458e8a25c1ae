"""Cox regression and restricted means with case weights, each with every row's influence."""

from dataclasses import dataclass

import numpy as np

from causaldisc.runtime.arrays import Floats, Mask

_MAX_STEPS = 30
_LONGEST_STEP = 2  # in any row's log hazard; a full step from far away can overshoot
_CONVERGED = 1e-9  # likewise in log hazard
_LEAST_INFORMATION = 1e-6  # with less, the likelihood is flat and the estimate infinite


@dataclass(frozen=True)
class CoxFit:
    beta: Floats  # (n_columns,)
    information: Floats  # (n_columns, n_columns)
    scores: Floats  # (n_rows,): each row's part of the score of the first column
    converged: bool


def fit_cox(time: Floats, event: Mask, x: Floats, weight: Floats, ridge: float = 0.0) -> CoxFit:
    """Newton's method on Efron's partial likelihood. `ridge` spares the first column of `x`.

    `x` is (n_rows, n_columns), and the other arrays are (n_rows,).
    statsmodels' PHReg takes no case weights, which propensity scores need.
    """
    order = np.argsort(time, kind="stable")
    event, x, weight = event[order], x[order] - x.mean(axis=0), weight[order]
    _, starts, moment = np.unique(time[order], return_index=True, return_inverse=True)
    at = moment[event]
    tied = np.bincount(at, minlength=len(starts))
    # Efron's method takes this share of the tied events out of the risk set of each of them.
    gone = (np.arange(len(at)) - np.searchsorted(at, at)) / tied[at]
    event_weight = np.bincount(at, weight[event])[at] / tied[at]
    penalty = np.diag([0.0] + [ridge] * (x.shape[1] - 1))

    def over_risk_sets(values: Floats) -> Floats:
        at_risk = np.add.reduceat(values, starts)[::-1].cumsum(axis=0)[::-1]
        sums: Floats = at_risk[at] - gone[:, None] * np.add.reduceat(values * event[:, None], starts)[at]
        return sums

    def while_at_risk(steps: Floats) -> Floats:
        whole, part = (np.bincount(at, each, len(starts)) for each in (steps, steps * gone))
        sums: Floats = whole.cumsum()[moment] - event * part[moment]
        return sums

    beta = np.zeros(x.shape[1])
    for _ in range(_MAX_STEPS):
        risk = weight * np.exp(x @ beta)
        total = over_risk_sets(risk[:, None])
        means = over_risk_sets(risk[:, None] * x) / total
        hazard = event_weight / total[:, 0]
        expected = risk * while_at_risk(hazard)
        information = (x.T * expected) @ x - (means.T * event_weight) @ means + penalty
        step = np.linalg.lstsq(information, x.T @ (weight * event - expected) - penalty @ beta)[0]
        reach = float(np.abs(x @ step).max())
        if reach < _CONVERGED:
            break
        beta = beta + step * min(1.0, _LONGEST_STEP / reach)
    scores = risk * while_at_risk(hazard * means[:, 0]) - expected * x[:, 0]
    scores[event] += weight[event] * (x[event, 0] - np.bincount(at, means[:, 0])[at] / tied[at])
    converged = reach < _CONVERGED and information[0, 0] > _LEAST_INFORMATION
    return CoxFit(beta, information, scores[np.argsort(order)], converged)


def restricted_mean(time: Floats, event: Mask, weight: Floats, horizon: float) -> tuple[float, Floats]:
    """The area under the Kaplan-Meier curve up to `horizon`, and influences whose squares sum to its variance."""
    from statsmodels.duration.survfunc import SurvfuncRight

    event = event & (time < horizon)
    if not event.any():
        return horizon, np.zeros(len(time))
    with np.errstate(all="ignore"):  # the curve's own standard errors, unused here, can divide by zero
        curve = SurvfuncRight(time, event.astype(np.float64), freq_weights=weight)
    area_after = (curve.surv_prob * np.diff(curve.surv_times, append=horizon))[::-1].cumsum()[::-1]
    survivors = curve.n_risk - curve.n_events
    loss = np.divide(area_after, survivors, out=np.zeros(len(survivors)), where=survivors > 1e-9)
    passed = np.searchsorted(curve.surv_times, time, side="right")
    expected = np.append(0.0, (loss * curve.n_events / curve.n_risk).cumsum())[passed]
    return float(curve.surv_times[0] + area_after[0]), weight * (expected - event * loss[passed - 1])


def pseudo_values(time: Floats, event: Mask, treated: Mask, horizon: float) -> Floats:
    """A number for each row, censored or not, whose mean in any group is that group's restricted mean."""
    values = np.empty(len(time))
    for arm in (treated, ~treated):
        mean, influence = restricted_mean(time[arm], event[arm], np.ones(arm.sum()), horizon)
        values[arm] = mean + arm.sum() * influence
    return values
