"""How much of a group of markers a row has seen: the covariate of that group's curve."""

from collections.abc import Iterable

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.model.curves import GROUP, Groups
from causaldisc.runtime.arrays import Floats, Numbers
from causaldisc.stats.splines import Covariate
from causaldisc.variables.evaluator import COUNT_STEPS, RowCounts, TermEvaluator


def stepped(events: Numbers) -> RowCounts:
    """Exact counts, (n_rows,), rounded down as the evaluator rounds them."""
    rows = np.flatnonzero(events >= 1)
    return RowCounts(rows, np.array(COUNT_STEPS)[np.searchsorted(COUNT_STEPS, events[rows], "right") - 1])


def marker_score(counts: Iterable[RowCounts], n_rows: int) -> Floats:
    """(n_rows,) 1 for each state that was seen once, and 1 more each time its count about doubles."""
    score = np.zeros(n_rows, np.float32)
    for rows, events in counts:
        score[rows] += np.log2(1 + events, dtype=np.float32)
    return score


def group_scores(evaluator: TermEvaluator, groups: Groups, rows: IndexRows) -> dict[str, Covariate]:
    """Each group's covariate, by the name of its curve."""
    terms = [term for markers in groups.values() for term in markers]
    counts = dict(zip(terms, evaluator.counts(terms, rows.instance, rows.index_time), strict=True))
    return {
        f"{GROUP}{number}": Covariate(marker_score((counts[term] for term in markers), len(rows)))
        for number, markers in groups.items()
    }
