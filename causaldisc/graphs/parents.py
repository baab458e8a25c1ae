"""The best parents of one column among those that come before it."""

from collections.abc import Iterable

import numpy as np

from causaldisc.graphs.score import FamilyScore, Parents

# Smaller differences in score are rounding, which must not choose between graphs.
TIE = 1e-6
_MOST_PARENTS = 16  # beyond the required ones; it bounds the time of a greedy search


class ParentChooser:
    """Grows a parent set greedily and then shrinks it. Every step is remembered, since orders share most steps."""

    def __init__(self, score: FamilyScore, child: int, required: Iterable[int]) -> None:
        self.required: Parents = tuple(sorted(required))
        self._score, self._child = score, child
        self._candidates: list[int] = []
        # Each linked column's bit in a mask. They are the child's own, so that masks are short in a wide table.
        self.bits: dict[int, int] = {}
        # For each parent set: how many of the candidates it has met, and those that improve it, best first.
        self._steps: dict[Parents, tuple[int, list[tuple[int, int]]]] = {}
        self._best: dict[int, tuple[float, Parents]] = {}
        self._shrunk: dict[Parents, tuple[float, Parents]] = {}

    def meet(self, other: int, may_be_parent: bool) -> None:
        """Give a column its bit, and if it `may_be_parent` consider it whenever it comes earlier."""
        if other not in self.bits:
            self.bits[other] = 1 << len(self.bits)
            if may_be_parent:
                self._candidates.append(other)

    def forget(self) -> None:
        """Start afresh, since the child's score has changed."""
        for memory in (self._steps, self._best, self._shrunk):
            memory.clear()

    def best(self, earlier: int) -> tuple[float, Parents]:
        """The score and the parents, given the sum of the `bits` of the columns that come earlier."""
        scored = self._best.get(earlier)
        if scored is None:
            scored = self._best[earlier] = self._shrink(self._grow(earlier))
        return scored

    def _grow(self, earlier: int) -> Parents:
        parents, bits = self.required, self.bits
        for _ in range(_MOST_PARENTS):
            met, ranked = self._steps.get(parents) or (0, [])
            if met < len(self._candidates):
                self._rank(parents, self._candidates[met:], ranked)
                self._steps[parents] = len(self._candidates), ranked
            for _, extra in ranked:
                if earlier & bits[extra]:
                    parents = tuple(sorted((*parents, extra)))
                    break
            else:
                break
        return parents

    def _rank(self, parents: Parents, candidates: list[int], ranked: list[tuple[int, int]]) -> None:
        """Add to `ranked` those of the `candidates` that improve on the `parents`."""
        if extras := [extra for extra in candidates if extra not in parents]:
            gains = self._score.gains(self._child, parents, np.array(extras)).tolist()
            ranked += [(-round(gain / TIE), extra) for gain, extra in zip(gains, extras, strict=True) if gain > TIE]
            ranked.sort()

    def _shrink(self, parents: Parents) -> tuple[float, Parents]:
        if parents not in self._shrunk:
            best, kept = self._score.of(self._child, parents), parents
            for index, parent in enumerate(parents):
                fewer = parents[:index] + parents[index + 1 :]
                if parent not in self.required and (score := self._score.of(self._child, fewer)) > best + TIE:
                    best, kept = score, fewer
            self._shrunk[parents] = (best, kept) if kept is parents else self._shrink(kept)
        return self._shrunk[parents]
