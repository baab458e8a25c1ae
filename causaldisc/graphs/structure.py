"""Grow a directed acyclic graph outwards from a target, scanning the table only for the columns that it reaches."""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial

from causaldisc.graphs.confirm import Confirmer
from causaldisc.graphs.independence import Dependence
from causaldisc.graphs.ordering import OrderSearch
from causaldisc.graphs.orient import Arc
from causaldisc.graphs.parents import ParentChooser
from causaldisc.graphs.relatives import within
from causaldisc.graphs.score import FamilyScore, Parents
from causaldisc.graphs.screening import associates, masked_children, missed_parents, shortlist
from causaldisc.runtime.arrays import Indices
from causaldisc.runtime.engine import Engine
from causaldisc.tabular.mixed import Column

_SHORTLIST = 500  # the columns kept for a node after its one scan of the whole table
_ROUNDS = 6  # of shakes, at most
_TRIALS = 300  # a small graph repeats its shakes up to about this many a round
_MOST_REPEATS = 10  # of one shake in a round
_TRIALS_PER_TRIANGLE = 8  # further shakes of a node whose parents share an edge
_HUB = 3  # the fewest neighbours with which a logistic model may beat a table
_REPAIRS = 3  # times that the order settles again without the edges that tests refuted
# An arrow must be likelier than its reverse by this much, in log odds.
_CLOSE_CALL = 1.0
# Budgets, in the units of `FamilyScore.work`.
_WORK = 50_000
_WORK_PER_COLUMN = 20
_HUB_WORK = 5000
_DENSE = 3000  # for each opened column; a graph that has taken more is left as it is
_STEPS_PER_CALL = 10  # steps of the order search that count as one unit


@dataclass(frozen=True)
class GraphProblem:
    """What to search, with columns by number: all of them, unless there is a `target` and a `depth`.

    `level` is the chance allowed for an edge between two unrelated columns.
    """

    columns: Sequence[Column]
    level: float
    required: Collection[Arc]
    allows: Callable[[int, int], bool]
    target: int | None
    depth: int | None


class Structure:
    """The best-scoring graph found on `filled`, the problem's columns with a value in every row."""

    def __init__(self, problem: GraphProblem, filled: Sequence[Column], engine: Engine | None) -> None:
        self._problem = problem
        self._score = FamilyScore(filled, problem.level, engine)
        choosers = [
            ParentChooser(self._score, node, (cause for cause, effect in problem.required if effect == node))
            for node in range(len(filled))
        ]
        self._search = OrderSearch(choosers, problem.allows)
        # The columns that have been set against the whole table, each with the others that may matter to it.
        self._opened: dict[int, Indices] = {}
        self._shortlist = cache(partial(shortlist, self._score, n_columns=len(filled), count=_SHORTLIST))
        self._scanned: set[tuple[int, Parents]] = set()
        if problem.target is not None and problem.depth is not None:
            for child, spouse in masked_children(self._score, problem.target, len(filled), self._shortlist):
                self._search.link(child, problem.target)
                self._search.link(child, spouse)
        self._spread()

    def improve(self, rng: random.Random) -> None:
        """Shake the graph out of local optima, until a round finds nothing or the budget runs out."""
        limit = self._work() + _WORK + _WORK_PER_COLUMN * len(self._opened)
        for _ in range(0 if self._is_dense() else _ROUNDS):
            nodes = sorted(self._distances())
            self._widen(nodes)
            # A wrong order shows as extra parents and triangles, so that is where the trials go.
            trials = [node for node in nodes for _ in self._search.parents(node)]
            trials += [node for node in nodes if self._in_triangle(node)] * _TRIALS_PER_TRIANGLE
            trials *= max(1, min(_MOST_REPEATS, _TRIALS // max(len(trials), 1)))
            rng.shuffle(trials)
            wins = sum(self._search.shake(node, rng) for node in trials if self._work() < limit)
            self._spread()
            if not wins or self._work() >= limit:
                break

    def refit_hubs(self, rng: random.Random) -> None:
        """Offer logistic models to two-valued columns with many edges, once tables have put the graph in order."""
        target, neighbours = self._problem.target, self._search.neighbours
        nodes = [node for node, distance in sorted(self._distances().items()) if distance <= 1]
        if self._is_dense():
            nodes = [] if target is None else [target]
        hubs = [node for node in nodes if self._problem.columns[node].levels == 2 and len(neighbours(node)) >= _HUB]
        for hub in hubs:
            self._score.allow_logistic(hub)
            self._search.rescore(hub)
        self._spread()
        self._scanned.clear()
        self._rescan(hubs)
        limit = self._work() + _HUB_WORK
        for hub in sorted(hubs, key=lambda hub: hub != target):
            for node in neighbours(hub):
                if self._work() < limit:
                    self._search.shake(node, rng)
        self._spread()

    def confirm(self) -> dict[Arc, Dependence]:
        """Drop the edges that a test on the observed values does not bear out; give the rest with their tests."""
        confirmer = Confirmer(self._problem.columns, self._problem.level, self._problem.required)
        for repairs_left in reversed(range(_REPAIRS + 1)):
            families = {child: self._search.parents(child) for child in self._opened}
            kept = confirmer.confirmed(families)
            refuted = [
                (parent, child) for child in families for parent in families[child] if (parent, child) not in kept
            ]
            if not refuted or not repairs_left or self._is_dense():
                break
            for arc in refuted:
                self._search.unlink(*arc)
            self._search.settle()
        return kept

    def is_close_call(self, arc: Arc) -> bool:
        """Whether the graph scores nearly as well with this edge turned round."""
        return self._search.reversal_cost(*arc) < _CLOSE_CALL

    def _in_triangle(self, node: int) -> bool:
        parents = self._search.parents(node)
        return any(other in parents for parent in parents for other in self._search.parents(parent))

    def _is_dense(self) -> bool:
        """Families are so large that every further move costs far more than it is likely to mend."""
        return self._work() > _WORK + _DENSE * len(self._opened)

    def _work(self) -> float:
        return self._score.work + self._search.steps / _STEPS_PER_CALL

    def _distances(self) -> dict[int, int]:
        """The columns within reach, by their distance from the target; in a whole search all count as equally near."""
        target, depth = self._problem.target, self._problem.depth
        if target is None or depth is None:
            return dict.fromkeys(range(len(self._problem.columns)), 0)
        return within(target, depth, self._search.neighbours)

    def _spread(self) -> None:
        """Open the columns that have come within reach, nearest first, since opening one can push others away."""
        self._search.settle()
        while frontier := self._frontier():
            for node in frontier:
                self._opened[node] = self._shortlist(node).columns
                for other in associates(self._score, node, self._shortlist(node)):
                    self._search.link(node, other)
            self._search.settle()
            self._rescan(frontier)

    def _frontier(self) -> list[int]:
        closed = {node: distance for node, distance in self._distances().items() if node not in self._opened}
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
                for other in missed_parents(self._score, node, parents, self._opened[node]):
                    self._search.link(node, other)
        self._search.settle()
