"""Which of all the columns are worth considering as a node's neighbours."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causaldisc.graphs.parents import TIE
from causaldisc.graphs.score import FamilyScore, Parents
from causaldisc.runtime.arrays import Floats, Indices

_MOST_ASSOCIATES = 30  # of one node; each costs a scan of its shortlist
_RUNNERS_UP = 4  # the best of a scan are all linked, since the very best may be a proxy for another
_UNMASKED = 2  # a child counts as masked if its gain is this many times higher beside its main cause
_PAIRS = 1_500_000  # the budget of the scans for masked children, in pairs of columns


class Shortlist(NamedTuple):
    """Columns in order, and what each gains as a node's only parent."""

    columns: Indices
    gains: Floats


def shortlist(score: FamilyScore, node: int, n_columns: int, count: int) -> Shortlist:
    """The `count` columns most associated with the node, however faintly."""
    others = np.delete(np.arange(n_columns), node)
    gains = score.gains(node, (), others)
    kept = np.sort(_top(gains, count))
    return Shortlist(others[kept], gains[kept])


def associates(score: FamilyScore, node: int, listed: Shortlist) -> list[int]:
    """The strongest associates, and then those that no single stronger one explains away."""
    others, gains = listed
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


def masked_children(
    score: FamilyScore, node: int, n_columns: int, shortlist_of: Callable[[int], Shortlist]
) -> list[tuple[int, int]]:
    """Children that show only beside their main cause, each with that cause.

    Each suspect costs a scan of the table, so in a wide one only the node's closer associates are tried.
    """
    masked = []
    for child in shortlist(score, node, n_columns, _PAIRS // (n_columns - 1)).columns.tolist():
        others, gains = shortlist_of(child)
        for spouse in _strongest(others[others != node], gains[others != node], 1):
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
