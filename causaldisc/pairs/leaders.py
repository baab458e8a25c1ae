"""The best pairs so far."""

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices


class Leaders:
    """The `size` best pairs, best first. A score is a moment times `sign`, or its absolute value if `sign` is 0."""

    def __init__(self, size: int, sign: int) -> None:
        self.size, self.sign = size, sign
        self.pairs: Indices = np.empty((0, 2), dtype=np.int64)
        self.scores: Floats = np.empty(0)

    def contenders(self, moments: Floats) -> tuple[Indices, Floats]:
        """The flat positions and scores of those moments that could enter. NaN stands for no pair."""
        scores = (moments if self.sign > 0 else -moments if self.sign else np.abs(moments)).ravel()
        floor = float(self.scores[-1]) if len(self.scores) == self.size else -np.inf
        at = np.flatnonzero(scores >= floor)
        if len(at) > self.size:
            at = at[scores[at] >= np.partition(scores[at], -self.size)[-self.size]]
        return at, scores[at]

    def admit(self, first: Indices, second: Indices, scores: Floats) -> None:
        """Merge in the pairs of inputs `first` and `second`, and keep the best. Each array is (n_pairs,)."""
        if not len(scores):
            return
        pairs = np.vstack([self.pairs, np.sort(np.column_stack([first, second]), axis=1)])
        # Sorted by id here, so that equal scores keep a fixed order.
        _, once = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_index=True)
        every = np.append(self.scores, scores)
        best = once[np.argsort(-every[once], kind="stable")[: self.size]]
        self.pairs, self.scores = pairs[best], every[best]
