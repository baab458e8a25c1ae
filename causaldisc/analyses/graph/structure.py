"""Grow a directed acyclic graph outwards from a target, scanning the table only for the columns that it reaches."""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from causaldisc.analyses.graph.columns import Column, Indices
from causaldisc.analyses.graph.independence import Dependence, dependence
from causaldisc.analyses.graph.ordering import OrderSearch
from causaldisc.analyses.graph.orient import Arc
from causaldisc.analyses.graph.parents import ParentChooser
from causaldisc.analyses.graph.relatives import within
from causaldisc.analyses.graph.score import FamilyScore
from causaldisc.analyses.graph.screening import associates, masked_children, missed_parents

_ROUNDS = 6
_TRIALS = 300
_WORK_PER_ROUND = 20_000
_STEPS_PER_CALL = 10


@dataclass(frozen=True)
class Problem:
    """What to search, with columns by number. `level` is the chance allowed for an edge between unrelated columns."""

    columns: Sequence[Column]
    level: float
    required: Collection[Arc]
    allows: Callable[[int, int], bool]
    centre: int | None
    depth: int


class Structure:
    """The best-scoring graph found on `filled`, the problem's columns with a value in every row."""

    def __init__(self, problem: Problem, filled: Sequence[Column]) -> None:
        self._problem = problem
        self._score = FamilyScore(filled, problem.level)
        choosers = [
            ParentChooser(self._score, node, (cause for cause, effect in problem.required if effect == node))
            for node in range(len(filled))
        ]
        self._search = OrderSearch(choosers, problem.allows)
        self._opened: set[int] = set()
        self._scanned: set[tuple[int, tuple[int, ...]]] = set()
        if problem.centre is not None:
            for child, spouse in masked_children(self._score, problem.centre, self._others(problem.centre)):
                self._search.link(child, problem.centre)
                self._search.link(child, spouse)
        self._spread()

    def improve(self, chance: random.Random) -> None:
        """Shake the graph out of local optima, until a round finds nothing or the rounds run out."""
        for _ in range(_ROUNDS):
            nodes = self._region()
            self._widen(nodes)
            # A wrong order shows as extra parents, so the trials go where the parents are many.
            trials = [node for node in nodes for _ in self._search.parents(node)]
            trials *= max(1, _TRIALS // max(len(trials), 30))
            chance.shuffle(trials)
            limit = self._work() + _WORK_PER_ROUND
            wins = sum(self._search.shake(node, chance) for node in trials if self._work() < limit)
            self._spread()
            if not wins:
                break

    def confirm(self) -> dict[Arc, Dependence]:
        """Drop the edges that a test on the observed values does not bear out; give the rest with their tests."""
        tests: dict[tuple[Arc, tuple[int, ...]], Dependence] = {}

        def weakest(arc: Arc) -> Dependence:
            columns = self._problem.columns
            for given in (conditions := self._conditions(*arc)):
                if (arc, given) not in tests:
                    tests[arc, given] = dependence(columns[arc[0]], columns[arc[1]], [columns[node] for node in given])
            return Dependence(tests[arc, conditions[0]].strength, max(tests[arc, given].pval for given in conditions))

        while True:
            families = [
                {(parent, child): weakest((parent, child)) for parent in self._search.parents(child)}
                for child in sorted(self._opened)
            ]
            # Two parents can each explain the other away, so a family loses one at a time.
            doubtful = [
                max(failed)[1]
                for family in families
                if (failed := [(test.pval, arc) for arc, test in family.items() if self._fails(arc, test)])
            ]
            if not doubtful:
                return {arc: test for family in families for arc, test in family.items()}
            for arc in doubtful:
                self._search.unlink(*arc)
            self._search.settle()

    def _work(self) -> float:
        return self._score.work + self._search.steps / _STEPS_PER_CALL

    def _fails(self, arc: Arc, test: Dependence) -> bool:
        return test.pval > self._problem.level and arc not in self._problem.required

    def _conditions(self, parent: int, child: int) -> list[tuple[int, ...]]:
        """The other parents; then with each shared neighbour that the score sees only in part, as a line or filled."""
        others = tuple(node for node in self._search.parents(child) if node != parent)
        shared = set(self._search.neighbours(parent)).intersection(self._search.neighbours(child)).difference(others)
        columns = self._problem.columns
        blurred = [node for node in sorted(shared) if len(columns[node].missing) or not columns[node].levels]
        return [others, *((*others, node) for node in blurred)]

    def _region(self) -> list[int]:
        if self._problem.centre is None:
            return list(range(len(self._problem.columns)))
        return sorted(within(self._problem.centre, self._problem.depth, self._search.neighbours))

    def _spread(self) -> None:
        """Open the columns that have come within reach, nearest first, since opening one can push others away."""
        self._search.settle()
        while frontier := self._frontier():
            self._opened.update(frontier)
            for node in frontier:
                for other in associates(self._score, node, self._others(node)):
                    self._search.link(node, other)
            self._search.settle()
            self._rescan(frontier)

    def _frontier(self) -> list[int]:
        if self._problem.centre is None:
            return [node for node in self._region() if node not in self._opened]
        distances = within(self._problem.centre, self._problem.depth, self._search.neighbours)
        closed = {node: distance for node, distance in distances.items() if node not in self._opened}
        nearest = min(closed.values(), default=0)
        return sorted(node for node, distance in closed.items() if distance == nearest)

    def _widen(self, nodes: Sequence[int]) -> None:
        """Link the parents of a common child: reversing their edges passes through graphs that join them."""
        for parents in [self._search.parents(node) for node in nodes]:
            for index, parent in enumerate(parents):
                for other in parents[:index]:
                    self._search.link(parent, other)
        self._search.settle()
        self._rescan(nodes)

    def _rescan(self, nodes: Sequence[int]) -> None:
        for node, parents in [(node, self._search.parents(node)) for node in nodes]:
            if (node, parents) not in self._scanned:
                self._scanned.add((node, parents))
                for other in missed_parents(self._score, node, parents, self._others(node)):
                    self._search.link(node, other)
        self._search.settle()

    def _others(self, node: int) -> Indices:
        return np.delete(np.arange(len(self._problem.columns)), node)
