"""Every pair, by a blocked matrix product."""

from collections.abc import Sequence

import numpy as np

from causaldisc.pairs.leaders import Leaders
from causaldisc.pairs.problem import PairProblem

_BLOCK_CELLS, _WIDEST_BLOCK = 2**24, 1024


def exact_cost(problem: PairProblem) -> float:
    """Roughly, in nanoseconds."""
    return problem.pairs * (1.5 + len(problem.y) / 60)


def search_exactly(problem: PairProblem, boards: Sequence[Leaders]) -> None:
    """Offer every pair of inputs to each of the `boards`."""
    rows, source = len(problem.y), problem.source
    width = int(np.clip(_BLOCK_CELLS // rows, 16, _WIDEST_BLOCK))
    # Scaled so that no response overflows single precision; ±1 stays as it is, and its sums are exact.
    y = (problem.y / np.abs(problem.y).max()).astype(np.float32)
    for top in range(0, len(source), width):
        down = slice(top, top + width)
        weighted = problem.dense(down) * y
        for left in range(top, len(source), width):
            across = slice(left, left + width)
            sums = weighted @ problem.dense(across).T
            if source[down][-1] >= source[left]:
                sums[source[down, None] >= source[across]] = np.nan
            for board in boards:
                at, scores = board.contenders(sums)
                board.admit(top + at // sums.shape[1], left + at % sums.shape[1], scores)
