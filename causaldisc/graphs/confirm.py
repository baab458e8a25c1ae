"""Hold each edge that the score chose to a significance test, which assumes less than the score does."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from causaldisc.graphs.independence import Dependence, dependence
from causaldisc.graphs.orient import Arc
from causaldisc.graphs.score import Parents
from causaldisc.tabular.mixed import Column

_MOST_RIVALS = 2  # shared neighbours to condition on; each further test can also refute a true edge


class Confirmer:
    """Tests edges at `level`, and remembers the tests for the next graph."""

    def __init__(self, columns: Sequence[Column], level: float, required: Collection[Arc]) -> None:
        self._columns, self._level, self._required = columns, level, required
        self._tests: dict[tuple[Arc, Parents], Dependence] = {}
        self._adjacent: dict[int, set[int]] = {}

    def confirmed(self, families: Mapping[int, Parents]) -> dict[Arc, Dependence]:
        """The edges that pass, each with its test given the other parents that pass."""
        self._adjacent = defaultdict(set)
        for child, parents in families.items():
            self._adjacent[child].update(parents)
            for parent in parents:
                self._adjacent[parent].add(child)
        kept: dict[Arc, Dependence] = {}
        for child, parents in families.items():
            while failed := [parent for parent in parents if self._fails(parent, child, parents)]:
                # Two parents can each explain the other away, so they go one at a time, the weakest first.
                for _, parent in sorted((self._test(each, child, parents).strength, each) for each in failed):
                    if self._fails(parent, child, parents):
                        parents = tuple(other for other in parents if other != parent)
            kept |= {(parent, child): self._test(parent, child, parents) for parent in parents}
        return kept

    def _fails(self, parent: int, child: int, parents: Parents) -> bool:
        """Whether the other parents explain the edge away, alone or with a neighbour that both ends share."""
        if (parent, child) in self._required:
            return False
        # The score sees a number only as a straight line and a gap only as a guess, so it may have overlooked these.
        shared = sorted((self._adjacent[parent] & self._adjacent[child]).difference(parents))
        rivals = [node for node in shared if len(self._columns[node].missing) or not self._columns[node].levels]
        conditions = [parents, *((*parents, rival) for rival in rivals[:_MOST_RIVALS])]
        return any(self._test(parent, child, given).pval > self._level for given in conditions)

    def _test(self, parent: int, child: int, given: Parents) -> Dependence:
        key = ((parent, child), given)
        if key not in self._tests:
            others = [self._columns[node] for node in given if node != parent]
            self._tests[key] = dependence(self._columns[parent], self._columns[child], others)
        return self._tests[key]
