"""How surprising a pair is, given how many pairs there were to choose from."""

import numpy as np
from scipy.special import gammaln, ndtr

from causaldisc.pairs.problem import PairProblem
from causaldisc.runtime.arrays import Counts, Floats, Indices, Mask


def pvalues(problem: PairProblem, pairs: Indices, either_sign: bool) -> Floats:
    """(n_pairs,) for `pairs`, (n_pairs, 2): Bonferroni's bound over all pairs, searched or not."""
    total = problem.pairs
    return np.array([min(1.0, total * _pvalue(problem, pair, either_sign)) for pair in pairs])


def _pvalue(problem: PairProblem, pair: Indices, either_sign: bool) -> float:
    first, second = problem.dense(pair).astype(np.float64)
    product, y = first * second, problem.y / np.abs(problem.y).max()
    sign = np.sign(y @ product) if either_sign else 1
    tail = ndtr(-sign * _z_beyond_main_effects(y, product, np.column_stack([np.ones(len(y)), first, second])))
    if problem.classification:
        # The normal tail is too thin where events or levels are rare.
        tail = max(tail, _fisher(y > 0, sign * product > 0))
    return float(tail) * (1 + either_sign)


def _z_beyond_main_effects(y: Floats, product: Floats, mains: Floats) -> float:
    """A score test. Without it, one strong column would make a finding of its pair with each lopsided column."""
    both = np.column_stack([y, product])
    y_left, product_left = (both - mains @ np.linalg.lstsq(mains, both)[0]).T
    if y_left.std() < 1e-6 * y.std() or product_left.std() < 1e-6:
        return 0.0
    terms = y_left * product_left
    # The larger of the sandwich and the pooled variance: the first allows for outliers, the second for small cells.
    return float(terms.sum() / np.sqrt(max(terms @ terms, (y_left @ y_left) * (product_left @ product_left) / len(y))))


def _fisher(event: Mask, positive: Mask) -> float:
    """The chance of this many events among the positive rows, or more, with both totals fixed."""

    def log_ways(total: int, chosen: Counts | int) -> Floats:
        ways: Floats = gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)
        return ways

    rows, events, positives = len(event), int(event.sum()), int(positive.sum())
    overlap = np.arange((event & positive).sum(), min(events, positives) + 1)
    log_chance = log_ways(events, overlap) + log_ways(rows - events, positives - overlap) - log_ways(rows, positives)
    return float(np.exp(log_chance).sum())
