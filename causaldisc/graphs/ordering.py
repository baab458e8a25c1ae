"""Search over causal orders, in which each column takes its best parents from the linked columns before it."""

import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from graphlib import TopologicalSorter

import numpy as np

from causaldisc.graphs.parents import TIE, ParentChooser
from causaldisc.graphs.score import Parents
from causaldisc.runtime.arrays import Indices
from causaldisc.runtime.compiled import kernel

Snapshot = dict[int, tuple[float, Parents]]

_REVERSALS = (1, 2, 4)  # how many edges one shake may turn round; some optima give way only to several


class OrderSearch:
    """An order of the columns and the graph that it implies. Only linked columns can share an edge."""

    def __init__(self, choosers: Sequence[ParentChooser], allows: Callable[[int, int], bool]) -> None:
        self._choosers, self._allows = choosers, allows
        self.links: list[set[int]] = [set() for _ in choosers]
        self.steps = 0
        required = {child: chooser.required for child, chooser in enumerate(choosers)}
        self._places = np.argsort(list(TopologicalSorter(required).static_order())).astype(np.int32)
        # The same memory, which gives plain ints several times faster.
        self._place = self._places.data
        # For each column, its chooser's mask of the linked columns that come before it.
        self._earlier = [0] * len(choosers)
        self._journal: list[tuple[int, int]] = []
        self._relinked: set[int] = set()
        for child, parents in required.items():
            for parent in parents:
                self.link(parent, child)

    def parents(self, node: int) -> Parents:
        """The node's parents in the present order."""
        return self._choosers[node].best(self._earlier[node])[1]

    def neighbours(self, node: int) -> list[int]:
        """The node's parents and children."""
        return sorted([*self.parents(node), *(other for other in self.links[node] if node in self.parents(other))])

    def link(self, one: int, other: int) -> None:
        """Let two columns share an edge."""
        if other not in self.links[one]:
            for cause, effect in ((one, other), (other, one)):
                self._choosers[effect].meet(cause, self._allows(cause, effect))
            self._toggle(one, other)

    def unlink(self, one: int, other: int) -> None:
        """Keep two columns apart."""
        if other in self.links[one]:
            self._toggle(one, other)

    def rescore(self, node: int) -> None:
        """Take note that the node's score has changed."""
        self._choosers[node].forget()
        self._relinked |= {node, *self.links[node]}

    def settle(self) -> None:
        """After a change of links, move columns until no single move helps."""
        self._climb(sorted(self._relinked))
        self._relinked.clear()
        self._journal.clear()

    def shake(self, child: int, rng: random.Random) -> bool:
        """Try to escape a local optimum: reverse edges at `child`, climb again, and undo it all if that is worse."""
        before: Snapshot = {}
        for _ in range(rng.choice(_REVERSALS)):
            if parents := self.parents(child):
                before = self._reverse(rng.choice(parents), child, rng.random() < 0.5) | before
            child = rng.choice([child, *self.neighbours(child)])
        # The moved columns go last, or the climb would only put them back.
        moved = {node for node, _ in self._journal}
        change = self._change(before) + self._climb(sorted(self._affected(before), key=moved.__contains__))
        if change < -TIE:
            self._undo()
        self._journal.clear()
        return change > TIE

    def reversal_cost(self, parent: int, child: int) -> float:
        """The score lost by turning an edge round, all else being left as it is."""
        costs = []
        for upwards in (True, False):
            before = self._reverse(parent, child, upwards)
            costs.append(-self._change(before) if child in self.parents(parent) else math.inf)
            self._undo()
        return min(costs)

    def _reverse(self, parent: int, child: int, upwards: bool) -> Snapshot:
        """Take one end of an edge past the other, along with the relatives that must stay on its far side."""
        low, high = self._place[parent], self._place[child]
        moved, fixed = ([child], parent) if upwards else ([parent], child)
        for node in moved:
            if self._has_required_edge(node, fixed):
                return {}
            first, last = (low, self._place[node]) if upwards else (self._place[node], high)
            for other in self.links[node]:
                if first < self._place[other] < last and other not in moved and self._are_adjacent(node, other):
                    moved.append(other)
        moved.sort(key=self._place.__getitem__, reverse=not upwards)
        before = self._snapshot(moved)
        for node in moved:
            self._move(node, self._place[fixed])
        return before

    def _snapshot(self, moving: list[int]) -> Snapshot:
        """The families that may change when these columns move."""
        nodes = set(moving).union(*(self.links[node] for node in moving))
        return {node: self._family(node) for node in sorted(nodes)}

    def _family(self, node: int) -> tuple[float, Parents]:
        return self._choosers[node].best(self._earlier[node])

    def _change(self, before: Snapshot) -> float:
        return sum(self._family(node)[0] - score for node, (score, _) in before.items())

    def _affected(self, before: Snapshot) -> list[int]:
        """The members, past and present, of the families that have changed."""
        changed = [(node, *past, *now) for node, (_, past) in before.items() if (now := self.parents(node)) != past]
        return sorted({member for family in changed for member in family})

    def _undo(self) -> None:
        for node, place in self._journal[::-1]:
            self._move(node, place)
        self._journal.clear()

    def _are_adjacent(self, one: int, other: int) -> bool:
        return other in self.parents(one) or one in self.parents(other)

    def _has_required_edge(self, one: int, other: int) -> bool:
        return one in self._choosers[other].required or other in self._choosers[one].required

    def _climb(self, nodes: Iterable[int]) -> float:
        """Move each node to its best place, then those whose families that changed. Gives the score gained."""
        queue, total = deque(dict.fromkeys(nodes)), 0.0
        while queue:
            node = queue.popleft()
            gain, place = self._best_place(node)
            if gain > 0:
                total += gain
                before = self._snapshot([node])
                self._move(node, place)
                queue.extend(other for other in self._affected(before) if other not in queue)
        return total

    def _best_place(self, node: int) -> tuple[float, int]:
        """Slide the node past its links in each direction; passing one changes only the two families."""
        place, earlier, choosers = self._place, self._earlier, self._choosers
        linked = sorted(self.links[node], key=place.__getitem__)
        self.steps += len(linked)
        split, bits, best_of_node = earlier[node].bit_count(), choosers[node].bits, choosers[node].best
        best_gain, best_place, start = 0.0, place[node], best_of_node(earlier[node])[0]
        for side in (linked[:split][::-1], linked[split:]):
            mask, others = earlier[node], 0.0
            for other in side:
                if self._has_required_edge(node, other):
                    break
                mask ^= bits[other]
                best_of_other, bit = choosers[other].best, choosers[other].bits[node]
                others += best_of_other(earlier[other] ^ bit)[0] - best_of_other(earlier[other])[0]
                gain = best_of_node(mask)[0] - start + others
                if gain > best_gain + TIE:
                    best_gain, best_place = gain, place[other]
        return best_gain, best_place

    def _move(self, node: int, place: int) -> None:
        low, high = sorted((self._place[node], place))
        places, bits = self._place, self._choosers[node].bits
        for other in self.links[node]:
            if low <= places[other] <= high:
                self._earlier[node] ^= bits[other]
                self._earlier[other] ^= self._choosers[other].bits[node]
        self._journal.append((node, self._place[node]))
        _shift(self._places, low, high, 1 if place == low else -1)
        self._place[node] = place

    def _toggle(self, one: int, other: int) -> None:
        first, last = sorted((one, other), key=self._place.__getitem__)
        self.links[first] ^= {last}
        self.links[last] ^= {first}
        self._earlier[last] ^= self._choosers[last].bits[first]
        self._relinked |= {first, last}


@kernel
def _shift(places: Indices, low: int, high: int, step: int) -> None:
    """Add `step` to the places from `low` to `high`."""
    first, last, change = np.int32(low), np.int32(high), np.int32(step)  # as narrow as the places, for speed
    for node in range(len(places)):
        places[node] += change * ((first <= places[node]) & (places[node] <= last))
