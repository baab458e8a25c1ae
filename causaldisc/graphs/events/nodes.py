"""The nodes of an event graph, the spaces of terms about them, and their events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from causaldisc.cohort.design import TARGET
from causaldisc.cohort.rows import IndexRows
from causaldisc.cohort.timeline import spread
from causaldisc.config.selections import Reference
from causaldisc.config.units import NEVER
from causaldisc.data.events import Shard
from causaldisc.data.hierarchies import LEAF
from causaldisc.data.reading import END
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Indices, Mask, Microseconds, Numbers
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import Study
from causaldisc.variables.aggregations import WindowAggregation
from causaldisc.variables.plans import Plan
from causaldisc.variables.spaces import Space, build_spaces

NO_ROWS = IndexRows.binary(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, bool), np.empty(0, np.int64))


@dataclass(frozen=True)
class Listed:
    """Events, sorted by instance and time."""

    instance: Indices
    time: Microseconds
    end: Microseconds  # NEVER where there is none
    cell: Indices


def _listed(shard: Shard, _: Indices, instances: Indices, aggregation: WindowAggregation) -> Numbers:
    """(n_events, 4) the columns of `Listed`."""
    events = aggregation.events_in_cells(shard)
    codes = aggregation.codes(events)
    ends = events.columns[END][:] if END in events.columns else np.full(len(codes), np.inf)
    ends = np.where(ends < NEVER, ends, NEVER).astype(np.int64)
    event, step = spread(np.diff(aggregation.cell_starts)[codes])
    cells = aggregation.cell_ids[aggregation.cell_starts[codes[event]] + step]
    return np.column_stack([instances[events.owners()[event]], events.ticks(event), ends[event], cells])


def listed(store: Store, aggregation: WindowAggregation) -> Listed:
    """The events in an aggregation's cells."""
    everyone = np.arange(len(store.records), dtype=np.int32)
    instance, time, end, cell = store.gather(_listed, everyone, [everyone], aggregation).T
    return Listed(instance.astype(np.int32), time.copy(), end.copy(), cell.astype(np.int32))


@dataclass(frozen=True)
class Family:
    """The states of one dimension. They are the nodes from `first` on, in the order of the spaces' cells."""

    object: str
    dimension: str
    first: int
    states: list[str]
    counts: Numbers
    spaces: list[Space]  # the counts of the instance's own events come first

    def cells_of(self, nodes: Sequence[int]) -> Indices:
        """The cells of those of the nodes that are of this family."""
        cells = np.array(nodes, np.int64) - self.first
        return cells[(cells >= 0) & (cells < len(self.states))]


def _is_node_plan(study: Study, plan: Plan) -> bool:
    is_count = plan.aggregation == "COUNT" and not plan.value and len(plan.axes) == 1
    return is_count and study.database.time_of(plan.object) is not None


class Nodes:
    def __init__(self, study: Study, has_target: bool) -> None:
        self.study = study
        self.families: list[Family] = []
        self.target: int | None = None
        self.warnings: list[str] = []
        self._family_of: list[Family] = []  # by the number of a space
        for plan in self._plans():
            self._add_states(plan, has_target)
        if has_target and self.target is None:
            self._add_target()
        if not self.families:
            raise InputError(
                "independentVariableSets: searches no dimension of timed events, so the graph has no nodes. Name one."
            )
        self.counts = np.concatenate([family.counts for family in self.families])
        self.names = self._names()

    def __len__(self) -> int:
        return sum(len(family.states) for family in self.families)

    def _plans(self) -> Iterator[Plan]:
        """One plan a dimension, at the finest level searched: a class would be the twin of its members."""
        seen = set[tuple[str, tuple[str, ...]]]()
        for plan in self.study.plans:
            if _is_node_plan(self.study, plan) and (plan.object, plan.column) not in seen:
                seen.add((plan.object, plan.column))
                [axis] = plan.axes
                yield replace(plan, axes=(replace(axis, levels=(axis.levels or (LEAF,))[-1:]),), negations=False)
        if any(not plan.is_static and not _is_node_plan(self.study, plan) for plan in self.study.plans):
            self.warnings.append(
                "A graph links the states of timed events. The aggregates, crossed dimensions and untimed tables in "
                "independentVariableSets take no part."
            )

    def _add_states(self, plan: Plan, has_target: bool) -> None:
        study, [axis] = self.study, plan.axes
        cells = study.dictionary.cells(plan)
        states = cells.table["state0"]
        seen = study.store.stats[plan.object].counts[plan.column]
        counts = np.bincount(cells.cells, seen[cells.codes], len(states))
        is_member = self._members(axis.ref, states) if has_target else np.zeros(len(states), bool)
        is_target = is_member.sum() == 1 and counts[is_member].sum() == study.store.sizes[TARGET]
        # The states that make up a wider or narrower target give way to it.
        kept = np.flatnonzero((counts > 0) & (is_target | ~is_member))
        if is_target:
            self.target = len(self) + int(is_member[kept].argmax())
        has_ends = study.store.requests[plan.object].with_end
        plans = [plan, *([replace(plan, under_way=True, thresholds=(1,))] if has_ends else [])]
        spaces, warnings = build_spaces(study.dictionary, plans, NO_ROWS)
        self.warnings += warnings
        if len(kept):
            spaces = [space.restricted(kept) for space in spaces]
            self._add(plan.object, axis.ref.dimension, states.gather(kept).to_list(), counts[kept], spaces)

    def _members(self, ref: Reference, states: pl.Series) -> Mask:
        tests = [
            test(states)
            for test in self.study.design.target
            if (test.ref.object, test.ref.dimension) == (ref.object, ref.dimension)
        ]
        is_member: Mask = np.logical_and.reduce(tests) if tests else np.zeros(len(states), bool)
        return is_member

    def _add_target(self) -> None:
        study, name = self.study, self.study.design.object
        spaces = build_spaces(study.dictionary, [Plan(name)], NO_ROWS)[0]
        spaces = [replace(space, aggregation=replace(space.aggregation, stream=TARGET)) for space in spaces]
        label = " and ".join(
            s.attribute.dimension if s.is_whole else s.describe() for s in study.config.target_selections
        )
        dimension, self.target = study.config.target_selections[0].attribute.dimension, len(self)
        self._add(name, dimension, [label], np.array([study.store.sizes[TARGET]]), spaces)

    def _add(self, name: str, dimension: str, states: list[str], counts: Numbers, spaces: list[Space]) -> None:
        self.families.append(family := Family(name, dimension, len(self), states, counts, []))
        for space in spaces:
            self.add_space(family, space)

    def add_space(self, family: Family, space: Space) -> None:
        family.spaces.append(replace(space, number=len(self._family_of)))
        self._family_of.append(family)

    def _names(self) -> list[str]:
        """Bare states, with as much before them as sets them apart."""
        parts = [(family, state) for family in self.families for state in family.states]
        bare, named = Counter(state for _, state in parts), Counter((f.dimension, state) for f, state in parts)
        return [
            state if bare[state] == 1 else f"{f'{f.object}.' * (named[f.dimension, state] > 1)}{f.dimension}={state}"
            for f, state in parts
        ]

    def family(self, node: int) -> Family:
        return next(family for family in reversed(self.families) if family.first <= node)

    def of_source(self, space: int, cell: int) -> int:
        """The node that a cell of a space is about."""
        family = self._family_of[space]
        return family.first + int(np.searchsorted(family.spaces[0].cells, cell))

    def is_linked(self, space: Space) -> bool:
        """Whether a space's terms are about the events of linked instances."""
        return space.aggregation.stream != self._family_of[space.number].spaces[0].aggregation.stream

    def spaces(self, nodes: Sequence[int]) -> list[Space]:
        """Every space, cut down to these nodes, which are in order."""
        return [space.restricted(cells) for f in self.families if len(cells := f.cells_of(nodes)) for space in f.spaces]

    def aggregation(self, node: int) -> WindowAggregation:
        """The counts of one node's events."""
        family = self.family(node)
        return family.spaces[0].aggregation.restricted(family.cells_of([node]))
