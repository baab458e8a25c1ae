"""Whether the rows' scores change along a covariate, and where."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal

import numpy as np
import polars as pl
from scipy.special import log_ndtr, owens_t

from causaldisc.runtime.arrays import Codes, Counts, Floats, Indices
from causaldisc.subgrouping.filters import within_arms
from causaldisc.tabular.features import standardised

# The test tries only these shares: more cuts raise its bar by more than they add to its signal.
_TESTED = np.array([0.05, *np.arange(1, 10) / 10, 0.95])
_SMALLEST_ARM = 10  # on each side of a cut, for its z statistic to be roughly normal
_PLAUSIBLE = 4  # a cut further than this below the best log likelihood is not chosen


@dataclass(frozen=True)
class Cuts:
    """The places at which one covariate may divide a node."""

    order: Indices  # the node's rows, by rising value
    values: Floats  # in that order
    sizes: Counts  # for each cut, the rows below it

    def below(self, per_row: Floats) -> Floats:
        """For each cut, the sum over the rows below it."""
        return per_row[self.order].cumsum()[self.sizes - 1]

    def threshold(self, cut: int) -> float:
        """The shortest number that makes this cut."""
        low, high = (float(value) for value in self.values[self.sizes[cut] - 1 :][:2])
        exact = Decimal(repr(low))
        for place in range(Decimal(max(abs(low), abs(high))).adjusted() + 1, int(exact.as_tuple().exponent), -1):
            if (rounded := float(exact.quantize(Decimal(1).scaleb(place), ROUND_CEILING))) < high:
                return rounded + 0.0
        return low


def find_cuts(values: Floats, a: Codes, smallest: int) -> Cuts:
    """Cuts that leave `smallest` rows, and enough of each arm, on both sides."""
    order = np.argsort(values, kind="stable")
    sizes = np.flatnonzero(np.diff(values[order]) > 0) + 1
    treated = a[order].cumsum()[sizes - 1]
    cells = [treated, sizes - treated, a.sum() - treated, len(a) - sizes - a.sum() + treated]
    allowed = (np.minimum(sizes, len(a) - sizes) >= smallest) & (np.min(cells, axis=0) >= _SMALLEST_ARM)
    return Cuts(order, values[order], sizes[allowed])


def z_statistics(cuts: Cuts, scores: Floats) -> Floats:
    """For each cut, the difference in mean score between its sides, in standard errors."""
    centred, share = scores - scores.mean(), cuts.sizes / len(scores)
    squares, total = cuts.below(centred**2), centred @ centred
    # The first is right under unequal variances; the second guards a side that has too few events to show its own.
    variance = np.maximum((1 - share) ** 2 * squares + share**2 * (total - squares), share * (1 - share) * total)
    z: Floats = cuts.below(centred) / np.sqrt(np.maximum(variance, np.finfo(float).tiny))
    return z


def log_pvalue(cuts: Cuts, z: Floats) -> float:
    """Of the largest of the tested statistics, by the Hunter-Worsley bound on a chain of correlated normals."""
    share = cuts.sizes / len(cuts.order)
    tested = np.unique(np.abs(share[:, None] - _TESTED).argmin(axis=0))
    top = float(np.abs(z[tested]).max())
    odds = share[tested] / (1 - share[tested])
    correlation = np.sqrt(odds[:-1] / odds[1:])
    # Far in the tail both terms underflow, and their ratio has settled.
    capped = min(top, 30.0)
    crossings = 2 * owens_t(capped, np.sqrt((1 - correlation) / (1 + correlation))).sum()
    return float(np.log(2) + log_ndtr(-top) + np.log1p(crossings / np.exp(log_ndtr(-capped))))


def likeliest_cut(cuts: Cuts, z: Floats) -> int:
    """The mean cut by likelihood and balance, which strays less from a true step than the best-scoring cut does."""
    log_likelihood = (z**2 - (z**2).max()) / 2
    mean = np.average(cuts.sizes, weights=np.exp(log_likelihood) * cuts.sizes * (len(cuts.order) - cuts.sizes))
    # Between two steps the mean can fall on a poor cut.
    return int(np.where(log_likelihood > -_PLAUSIBLE, np.abs(cuts.sizes - mean), np.inf).argmin())


def alpha_shares(y: Floats, a: Codes, x: pl.DataFrame) -> dict[str, float]:
    """How the error rate is divided among all covariates, filtered out or not, since a filter has seen the outcome.

    Half is spread evenly and half goes by main effect, as prognostic covariates more often change the effect.
    Weighted by each arm's precision, main effects are uncorrelated with the interactions under test.
    """
    residual = within_arms(y, a)
    variance = np.array([residual[a == arm].var() for arm in (0, 1)])
    main = ((residual / np.where(variance > 0, variance, np.inf)[a]) @ standardised(x)) ** 2
    shares = (1 / x.width + main / main.sum()) / 2 if main.any() else np.full(x.width, 1 / x.width)
    return dict(zip(x.columns, shares.tolist(), strict=True))
