"""The xyz search (Thanei, Meinshausen and Shah), which looks only at pairs that are right on a few random rows.

A projection draws `depth` rows, in proportion to |y|, and reads each column's signs there as one key. A pair whose
product has the sign of y on all of them has keys that differ by the signs of y, so sorting the keys finds it. For a
pair that agrees on a share s of the rows, that happens with probability s ** depth.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import ceil, comb, log, log1p

import numpy as np
import numpy.typing as npt

from causaldisc.pairs.leaders import Leaders
from causaldisc.pairs.problem import PairProblem
from causaldisc.pairs.settings import MOST_PROJECTIONS, InteractionSettings
from causaldisc.runtime.arrays import Floats, Indices, Keys

POWER = 0.99  # the chance of finding a pair of the stated strength
_DEPTHS = range(4, 25)  # rows to a projection; its table has 2 ** depth entries
_SAMPLED_PAIRS = 5000  # to estimate how many pairs pass a projection by chance
_BATCH = 2**20  # candidate pairs held at once


@dataclass(frozen=True)
class ProjectionPlan:
    depth: int
    distance: int  # the drawn rows on which a candidate may be wrong
    projections: int = 1
    cost: float = 0  # roughly, in nanoseconds

    def chance(self, share: Floats) -> Floats:
        """That one projection turns up a pair that agrees on this share of the rows."""
        wrongs = range(self.distance + 1)
        terms = [comb(self.depth, wrong) * (1 - share) ** wrong * share ** (self.depth - wrong) for wrong in wrongs]
        return np.asarray(np.minimum(np.sum(terms, axis=0), 1))

    def power(self, share: float) -> float:
        """That any projection does."""
        return float(1 - (1 - self.chance(np.array(share))) ** self.projections)

    def slips(self) -> list[int]:
        """Each set of drawn rows on which a candidate may be wrong, as bits."""
        sets = (combinations(range(self.depth), wrong) for wrong in range(self.distance + 1))
        return [sum(1 << row for row in rows) for each in sets for rows in each]


def plan_search(
    problem: PairProblem, settings: InteractionSettings, either_sign: bool, rng: np.random.Generator
) -> ProjectionPlan:
    """The cheapest depth at which a pair of the stated strength is found with probability `POWER`.

    Few rows let through many chance pairs, as a sample of pairs shows; many rows need many projections.
    """
    columns, rows = len(problem.source), len(problem.y)
    first = rng.integers(columns, size=settings.num_pairs or _SAMPLED_PAIRS)
    second = (first + rng.integers(1, columns, size=len(first))) % columns
    shares = np.clip((1 + problem.sign_moments(first, second) / np.abs(problem.y).mean()) / 2, 0, 1)
    # The costs here and below are rough nanoseconds, as in `exact_cost`.
    per_candidate = 20 + rows * (0.025 if problem.classification else 0.5 if problem.values is None else 1)
    plans = []
    for depth in _DEPTHS:
        plan = ProjectionPlan(depth, int(settings.max_distance))
        hit = float(plan.chance(np.array(settings.strength)))
        needed = 1 if hit >= POWER else ceil(log(1 - POWER) / log1p(-hit))
        candidates = problem.pairs * (plan.chance(shares) + either_sign * plan.chance(1 - shares)).mean()
        lookups = len(plan.slips()) * (1 + either_sign)
        each = 2 * 2**depth + lookups * (1e5 + 6 * columns) + 8 * columns + candidates * per_candidate
        plans.append(replace(plan, projections=needed, cost=needed * each))
    best = min(plans, key=lambda plan: (plan.projections > MOST_PROJECTIONS, plan.cost))
    count = settings.num_projections or best.projections
    return replace(best, projections=count, cost=best.cost * count / best.projections)


def search_by_projection(problem: PairProblem, plan: ProjectionPlan, board: Leaders, rng: np.random.Generator) -> None:
    """Offer to the `board` every pair that one of the plan's projections turns up."""
    by_row = np.ascontiguousarray(problem.signs.view(np.uint8).T)
    weight = np.abs(problem.y)
    flips = {1: [0], 0: [0, 2**plan.depth - 1]}[board.sign]
    slips = [flip ^ slip for flip in flips for slip in plan.slips()]
    has_levels = len(np.unique(problem.source)) < len(problem.source)
    for rows in rng.choice(len(weight), (plan.projections, plan.depth), p=weight / weight.sum()).tolist():
        # One sort of key and position together is much quicker than an argsort.
        both = np.sort(_keys(by_row, rows).astype(np.int64) << 32 | np.arange(by_row.shape[1]))
        keys, order = both >> 32, both & 0xFFFFFFFF
        starts = np.bincount(keys + 1, minlength=2**plan.depth + 1).cumsum()
        negative = sum(1 << bit for bit, row in enumerate(rows) if problem.y[row] < 0)
        for slip in slips:
            for here, there in _matches(keys, starts, negative ^ slip):
                first, second = order[here], order[there]
                moments = problem.moments(first, second)
                if has_levels:
                    moments[problem.source[first] == problem.source[second]] = np.nan
                at, scores = board.contenders(moments)
                board.admit(first[at], second[at], scores)


def _keys(by_row: npt.NDArray[np.uint8], rows: list[int]) -> npt.NDArray[np.uint32]:
    """Each column's signs on `rows`, as the bits of one number."""
    keys = np.zeros((by_row.shape[1], 4), dtype=np.uint8)
    for byte in range(0, len(rows), 8):
        plane = np.zeros(by_row.shape[1], dtype=np.uint8)
        for bit, row in enumerate(rows[byte : byte + 8]):
            plane |= (by_row[row >> 3] & 1 << (row & 7) != 0).view(np.uint8) * np.uint8(1 << bit)
        keys[:, byte // 8] = plane
    return keys.view("<u4")[:, 0]


def _matches(keys: Keys, starts: Indices, difference: int) -> Iterator[tuple[Indices, Indices]]:
    """Each pair of positions in the sorted `keys` that differ by `difference`, once, in batches of bounded size."""
    partner = keys ^ difference
    here = np.flatnonzero(partner >= keys)
    partner = partner[here]
    low = np.maximum(starts[partner], here + 1)
    counts = starts[partner + 1] - low
    ends = counts.cumsum()
    cuts = np.searchsorted(ends, np.arange(_BATCH, ends[-1] if len(ends) else 0, _BATCH))
    for part in map(slice, [0, *cuts], [*cuts, len(ends)]):
        owner = np.repeat(np.arange(part.start, part.stop), counts[part])
        if len(owner):
            done = ends[part.start] - counts[part.start]
            yield here[owner], (low - ends + counts)[owner] + np.arange(done, done + len(owner))
