"""Which of all the columns are worth considering as a node's neighbours."""

import numpy as np

from causaldisc.graphs.parents import TIE
from causaldisc.graphs.score import FamilyScore, Parents
from causaldisc.runtime.arrays import Floats, Indices

_MOST_ASSOCIATES = 30  # of one node; each costs a scan of its shortlist
_RUNNERS_UP = 4  # the best of a scan are all linked, since the very best may be a proxy for another
_UNMASKED = 2  # a child counts as masked if its gain is this many times higher beside its main cause
_PAIRS = 1_500_000  # the budget of the scans for masked children, in pairs of columns


def shortlist(score: FamilyScore, node: int, others: Indices, count: int) -> Indices:
    """The `count` columns most associated with the node, however faintly."""
    return others if len(others) <= count else np.sort(others[_top(score.gains(node, (), others), count)])


def associates(score: FamilyScore, node: int, others: Indices) -> list[int]:
    """The strongest associates, and then those that no single stronger one explains away."""
    gains = score.gains(node, (), others)
    chosen = _strongest(others, gains, _RUNNERS_UP)
    for _ in range(_MOST_ASSOCIATES):
        if not (best := _strongest(others, gains, 1)):
            break
        chosen += best
        alive = (gains > TIE) & (others != best[0])
        others = others[alive]
        gains = np.minimum(gains[alive], score.gains(node, (best[0],), others))
    return chosen


def missed_parents(score: FamilyScore, node: int, parents: Parents, others: Indices) -> list[int]:
    """The columns that add most to the node's present parents, whatever their place in the order."""
    others = others[~np.isin(others, parents)]
    return _strongest(others, score.gains(node, parents, others), _RUNNERS_UP)


def masked_children(score: FamilyScore, node: int, others: Indices) -> list[tuple[int, int]]:
    """Children that show only beside their main cause, each with that cause.

    Each suspect costs a scan of the table, so in a wide one only the node's closer associates are tried.
    """
    masked = []
    for child in shortlist(score, node, others, _PAIRS // len(others)).tolist():
        rest = others[others != child]
        for spouse in _strongest(rest, score.gains(child, (), rest), 1):
            alone, beside = (score.gains(child, given, np.array([node]))[0] for given in ((), (spouse,)))
            if beside > max(_UNMASKED * alone, TIE):
                masked.append((child, spouse))
    return masked


def _strongest(nodes: Indices, gains: Floats, count: int) -> list[int]:
    useful = gains > TIE
    return [int(node) for node in nodes[useful][_top(gains[useful], count)]]


def _top(gains: Floats, count: int) -> Indices:
    """The positions of the `count` highest gains, best first, and of equal ones the earliest."""
    losses = -np.round(gains / TIE)
    if count == 1 and len(losses):
        return np.array([losses.argmin()])
    last = np.partition(losses, count - 1)[count - 1] if len(losses) > count else np.inf
    near = np.flatnonzero(losses <= last)
    return near[np.argsort(losses[near], kind="stable")[:count]]
