"""Built-in `submod` steps. Each splits a node only where a test finds that the effect varies in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Codes, Floats, Indices, Mask
from causaldisc.subgrouping.propensity import arm_weights
from causaldisc.subgrouping.rules import Split
from causaldisc.subgrouping.splits import Cuts, find_cuts, likeliest_cut, log_pvalue, z_statistics
from causaldisc.subgrouping.survival import fit_cox
from causaldisc.tabular.features import standardised

Gain = Callable[[Cuts, Indices], Floats]  # for each cut of these rows, what it is worth
_SMALLEST_SUBGROUP = 50  # rows, so that some are left among the held-out ones to measure it
_EVENTS_PER_COLUMN = 10  # the usual rule for how many covariates a Cox model can carry
_RIDGE = 1.0  # on the standardised covariates of a node's Cox model, which may be collinear


@dataclass(frozen=True)
class EffectScores:
    """What the test of a node needs beside the outcome, the arm and the covariates."""

    mu0: Floats
    mu1: Floats
    propensity: Floats
    alpha_shares: Mapping[str, float]
    survival: tuple[Floats, Mask] | None  # time and event, where the effect is a hazard ratio

    def scores(self, y: Floats, a: Codes, x: pl.DataFrame, rows: Indices) -> Floats:
        """For each of `rows`, its doubly robust effect, or its score residual for the arm in a Cox model of them."""
        a, mu0, mu1 = a[rows], self.mu0[rows], self.mu1[rows]
        weight = arm_weights(a, self.propensity[rows])
        if self.survival is None:
            return mu1 - mu0 + weight * np.where(a == 1, y[rows] - mu1, mu0 - y[rows])
        time, event = self.survival[0][rows], self.survival[1][rows]
        if not (event[a == 0].any() and event[a == 1].any()):
            return np.zeros(len(rows))
        # Left out of the model, a covariate that only raises the risk would seem to change the hazard ratio.
        strongest = sorted(x.columns, key=lambda name: -self.alpha_shares[name])[: event.sum() // _EVENTS_PER_COLUMN]
        prognosis = pl.DataFrame([mu0 + mu1, *(x[name].to_numpy()[rows] for name in strongest)], orient="col")
        return fit_cox(time, event, np.column_stack([a, standardised(prognosis)]), weight, ridge=_RIDGE).scores


def model_tree(
    y: Floats,
    a: Codes,
    x: pl.DataFrame,
    *,
    evidence: EffectScores,
    alpha: float = 0.05,
    max_depth: int = 3,
    min_share: float = 0.05,
) -> Split | None:
    """Split where the treatment effect of the node's model is least stable."""
    return _grow(y, a, x, evidence, None, alpha, max_depth, min_share)


def ple_tree(
    y: Floats,
    a: Codes,
    x: pl.DataFrame,
    *,
    evidence: EffectScores,
    alpha: float = 0.05,
    max_depth: int = 3,
    min_share: float = 0.05,
) -> Split | None:
    """A regression tree on the patient-level estimates."""
    ple = evidence.mu1 - evidence.mu0

    def squares_explained(cuts: Cuts, rows: Indices) -> Floats:
        if np.ptp(ple[rows]) == 0:
            return np.zeros(len(cuts.sizes))
        return cuts.below(ple[rows] - ple[rows].mean()) ** 2 / (cuts.sizes * (len(rows) - cuts.sizes))

    return _grow(y, a, x, evidence, squares_explained, alpha, max_depth, min_share)


def optimal_treatment(
    y: Floats,
    a: Codes,
    x: pl.DataFrame,
    *,
    evidence: EffectScores,
    threshold: float = 0.0,
    alpha: float = 0.05,
    max_depth: int = 3,
    min_share: float = 0.05,
) -> Split | None:
    """Part patients whose estimated effect is above `threshold` from those whose effect is below it."""
    margin = evidence.mu1 - evidence.mu0 - threshold

    def value_gained(cuts: Cuts, rows: Indices) -> Floats:
        below = cuts.below(margin[rows])
        above = margin[rows].sum() - below
        return np.where(below * above < 0, np.minimum(np.abs(below), np.abs(above)), 0.0)

    return _grow(y, a, x, evidence, value_gained, alpha, max_depth, min_share)


def _grow(
    y: Floats,
    a: Codes,
    x: pl.DataFrame,
    evidence: EffectScores,
    gain: Gain | None,
    alpha: float,
    max_depth: int,
    min_share: float,
) -> Split | None:
    """A tree whose nodes split while their test passes: at the cut of highest `gain`, or else where the test points."""
    if not (0 < alpha <= 1 and 0 <= min_share <= 0.5 and max_depth >= 0):
        raise ValueError("alpha has to be above 0 and at most 1, min_share from 0 to 0.5, and max_depth 0 or more")
    smallest = max(_SMALLEST_SUBGROUP, round(min_share * len(y)))
    values = {each.name: each.to_numpy() for each in x}

    def split(rows: Indices, depth: int) -> Split | None:
        if depth >= max_depth:
            return None
        every = {name: find_cuts(each[rows], a[rows], smallest) for name, each in values.items()}
        cuts = {name: each for name, each in every.items() if len(each.sizes)}
        if not cuts:
            return None
        scores = evidence.scores(y, a, x, rows)
        if np.ptp(scores) <= 1e-9 * np.abs(scores).max():
            return None
        z = {name: z_statistics(each, scores) for name, each in cuts.items()}
        log_p = {name: log_pvalue(cuts[name], z[name]) - np.log(evidence.alpha_shares[name]) for name in cuts}
        best = min(log_p, key=log_p.__getitem__)
        # The nodes of one depth share alpha by their size, so a true split does not multiply the false ones.
        if alpha < 1 and log_p[best] > np.log(alpha * len(rows) / len(y)):
            return None
        if gain is None:
            cut = likeliest_cut(cuts[best], z[best])
        else:
            gains = {name: gain(each, rows) for name, each in cuts.items()}
            best = max(gains, key=lambda name: gains[name].max())
            cut = int(gains[best].argmax())
            if gains[best][cut] <= 0:
                return None
        threshold = cuts[best].threshold(cut)
        high = values[best][rows] > threshold
        return Split(best, threshold, split(rows[~high], depth + 1), split(rows[high], depth + 1))

    return split(np.arange(len(y)), 0)
