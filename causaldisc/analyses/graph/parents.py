"""The best parents of one column among those that come before it."""

from collections.abc import Iterable

import numpy as np

from causaldisc.analyses.graph.score import Family, FamilyScore

# Smaller differences in score are rounding, which must not choose between graphs.
TIE = 1e-6


class ParentChooser:
    """Grows a parent set greedily and then shrinks it. Every step is remembered, since orders share most steps."""

    def __init__(self, score: FamilyScore, child: int, required: Iterable[int]) -> None:
        self.required: Family = tuple(sorted(required))
        self._score, self._child = score, child
        self._candidates: set[int] = set()
        self._steps: dict[Family, list[tuple[int, Family]]] = {}
        self._best: dict[int, tuple[float, Family]] = {}
        self._shrunk: dict[Family, tuple[float, Family]] = {}

    def offer(self, candidates: set[int]) -> None:
        """Set the columns that may be parents."""
        if candidates != self._candidates:
            self._candidates = candidates
            self._steps.clear()
            self._best.clear()

    def best(self, earlier: int) -> tuple[float, Family]:
        """The score and the parents, given a bit mask of the columns that come earlier."""
        found = self._best.get(earlier)
        if found is None:
            found = self._best[earlier] = self._shrink(self._grow(earlier))
        return found

    def _grow(self, earlier: int) -> Family:
        parents = self.required
        while True:
            for extra, grown in self._improvements(parents):
                if earlier >> extra & 1:
                    parents = grown
                    break
            else:
                return parents

    def _improvements(self, parents: Family) -> list[tuple[int, Family]]:
        if parents not in self._steps:
            extras = sorted(self._candidates.difference(parents))
            gains = self._score.gains(self._child, parents, np.array(extras, np.int64)).tolist() if extras else []
            ranked = sorted((-round(gain / TIE), extra) for gain, extra in zip(gains, extras, strict=True) if gain > TIE)
            self._steps[parents] = [(extra, tuple(sorted((*parents, extra)))) for _, extra in ranked]
        return self._steps[parents]

    def _shrink(self, parents: Family) -> tuple[float, Family]:
        if parents not in self._shrunk:
            best, kept = self._score.of(self._child, parents), parents
            for index, parent in enumerate(parents):
                fewer = parents[:index] + parents[index + 1 :]
                if parent not in self.required and (score := self._score.of(self._child, fewer)) > best + TIE:
                    best, kept = score, fewer
            self._shrunk[parents] = (best, kept) if kept is parents else self._shrink(kept)
        return self._shrunk[parents]
