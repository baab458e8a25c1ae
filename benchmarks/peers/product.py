"""The strongest pair of signs by brute force."""

import numpy as np

from benchmarks.simulators.database import Ints


def matrix_product(x: Ints, y: Ints, width: int = 2000) -> float:
    """The best agreement of a pair of `x` (columns, rows) with `y` (rows,), by a blocked float32 product."""
    best = 0.0
    for top in range(0, len(x), width):
        weighted = (x[top : top + width] * y).astype(np.float32)
        for left in range(top, len(x), width):
            sums = weighted @ x[left : left + width].astype(np.float32).T
            best = max(best, float((np.triu(sums, 1) if left == top else sums).max()))
    return (1 + best / len(y)) / 2
