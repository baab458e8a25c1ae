"""The nodes of an event graph, and the spaces of terms about them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from causaldisc.cohort.design import TARGET, Design
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Term
from causaldisc.config.windows import Window
from causaldisc.data.hierarchies import LEAF
from causaldisc.data.reading import LINKED
from causaldisc.graphs.result import Node
from causaldisc.runtime.arrays import Codes, Indices
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import Study
from causaldisc.variables.cells import CodeCells
from causaldisc.variables.event_terms import event_aggregation
from causaldisc.variables.plans import Plan, plan_of, reference
from causaldisc.variables.spaces import Space, build_spaces

_NO_ROWS = IndexRows.binary(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, bool), np.empty(0, np.int64))
_NO_NODE = -1
_THRESHOLDS = (1, 3)  # once, or repeatedly: an edge names a state, and needs no finer count
_MOST_RESULTS = 50  # states of one signal; more are a counter's or a program's lines, and not a machine's modes


@dataclass(frozen=True)
class State:
    """What one node stands for."""

    term: Term  # without window or threshold
    codes: Codes  # of its events, in the column of the term's plan
    n_events: int
    text: str  # the state, or the target in words


def _is_result(design: Design, plan: Plan) -> bool:
    """Whether a plan crosses a long table's names with their results."""
    long = design.database.measurements(plan.object)
    return bool(long and len(plan.column) == 2 and long.name in plan.column and set(long.value) & set(plan.column))


def node_plans(design: Design, plans: Sequence[Plan]) -> list[Plan]:
    """The counts of timed states, each column at the finest level searched: a class would be its members' twin."""
    kept: dict[tuple[object, ...], Plan] = {}
    for plan in plans:
        is_count = plan.aggregation == "COUNT" and not plan.value and design.has_windows(plan.object)
        if is_count and (len(plan.axes) == 1 or _is_result(design, plan)):
            axes = tuple(replace(axis, levels=(axis.levels or (LEAF,))[-1:]) for axis in plan.axes)
            plain = replace(plan, axes=axes, negations=False, prunable=True)
            plain = replace(plain, default_thresholds=plan.default_thresholds or _THRESHOLDS)
            kept.setdefault((plan.stream, plan.column, plan.under_way), plain)
    return list(kept.values())


def target_term(design: Design) -> Term:
    """The target's events as a cause: those that pass its first selection on states or numbers, or else all."""
    tests = (t for t in design.target if t.ref.object == design.object and (t.is_on_states or t.bounds is not None))
    if not (test := next(tests, None)):
        return Term.model_construct(object=design.object)
    states = {test.ref.dimension: test.selection.describe()}
    return Term.model_construct(object=design.object, states=states, selection=test.selection)


def _key(term: Term) -> tuple[object, ...]:
    """What a term is about, whether under way, on a linked instance or neither."""
    return term.object, term.selection is None, *sorted(term.states.items())


class Nodes:
    """Nodes are numbered in the order of their columns and states. A target that is no one state comes last."""

    def __init__(self, study: Study, has_target: bool) -> None:
        self.study = study
        plans = node_plans(study.design, study.plans)
        self.states = [state for plan in plans if not (plan.linked or plan.under_way) for state in self._states(plan)]
        self.target = self._place_target() if has_target else None
        if not self.states:
            raise InputError(
                "independentVariableSets: searches no dimension of timed events, so the graph has no nodes. Name one."
            )
        self._numbers = {_key(state.term): number for number, state in enumerate(self.states)}
        self.names = self._names()
        spaces, self.warnings = build_spaces(study.dictionary, plans, _NO_ROWS)
        self.readings = self._readings()
        if self.target is not None and (state := self.states[self.target]).term.subject == self._own_subject:
            spaces.append(self._space_of(state, len(spaces), study.grid.windows))
        # Each space, and (n_cells,) the node that each of its cells is about.
        self._spaces = [(space, self._nodes_of_cells(space)) for space in spaces]

    def __len__(self) -> int:
        return len(self.states)

    @property
    def _own_subject(self) -> str:
        return target_term(self.study.design).subject

    def _states(self, plan: Plan) -> list[State]:
        """Those that occur. That a test was done, or a number read, is no state."""
        study, states = self.study, []
        cells, counts = study.dictionary.cells(plan), study.store.stats[plan.object].counts[plan.column]
        order = np.argsort(cells.cells, kind="stable")
        by_cell = np.split(cells.codes[order], np.cumsum(np.bincount(cells.cells, minlength=len(cells.table))))
        for cell, codes in enumerate(by_cell[:-1]):
            term = study.dictionary.subject(plan, cells, cell)
            if (n_events := int(counts[codes].sum())) and not study.testing.is_done(term):
                states.append(State(term, codes, n_events, "=".join(self._in_order(term).values())))
        return states

    def _readings(self) -> set[int]:
        """The states of signals that have too many for each to be explained. They may still explain others."""
        results = {
            n: next(iter(self._in_order(s.term).values())) for n, s in enumerate(self.states) if len(s.term.states) > 1
        }
        many = {name for name, size in Counter(results.values()).items() if size > _MOST_RESULTS}
        if many:
            self.warnings.append(
                f"No causes are sought for the states of {', '.join(sorted(many))}, as each has over {_MOST_RESULTS}. "
                "To explain one of them, name it as the target."
            )
        return {node for node, name in results.items() if name in many and node != self.target}

    def _in_order(self, term: Term) -> dict[str, str]:
        """A term's states by column, with a test's name before its result."""
        long = self.study.database.measurements(term.object)
        return dict(sorted(term.states.items(), key=lambda item: bool(long and item[0] != long.name)))

    def _members(self) -> list[int]:
        """The states that the target selects, of the first column or pair of columns that it tests."""
        study, design = self.study, self.study.design
        tests = [test for test in design.target if test.ref.object == design.object]
        tested = [test.ref.dimension for test in tests]
        candidates = {tuple(sorted(s.term.states)): s.term for s in self.states if s.term.object == design.object}
        columns = [column for column in candidates if set(column) & set(tested)]
        if not columns:
            return []
        column = min(columns, key=lambda column: (min(tested.index(c) for c in column if c in tested), -len(column)))
        vocabulary = study.store.stats[design.object].vocabularies[column]
        passes = np.logical_and.reduce([t(vocabulary[t.ref.dimension]) for t in tests if t.ref.dimension in column])
        return [
            number
            for number, state in enumerate(self.states)
            if state.term.object == design.object
            and tuple(sorted(state.term.states)) == column
            and passes[state.codes].any()
        ]

    def _place_target(self) -> int:
        """Gives the target's number. The states that make up a wider target give way to it."""
        study, members = self.study, self._members()
        n_events, selections = study.store.sizes[TARGET], study.config.target_selections
        text = " and ".join(s.attribute.dimension if s.is_whole else s.describe() for s in selections)
        if len(members) == 1:
            if (state := self.states[members[0]]).n_events != n_events:
                self.states[members[0]] = replace(state, text=text)
            return members[0]
        term, gone = target_term(study.design), set(members)
        codes = study.dictionary.codes_of(plan_of(study.database, term), term)
        self.states = [state for number, state in enumerate(self.states) if number not in gone]
        self.states.append(State(term, codes, n_events, text))
        return len(self.states) - 1

    def _space_of(self, state: State, number: int, windows: Sequence[Window]) -> Space:
        """Any event of a node, in each window."""
        study, cell = self.study, CodeCells(state.codes, np.zeros(len(state.codes), np.int32), 1)
        ages = study.grid.ages(list(windows))
        aggregation = event_aggregation(study.dictionary, plan_of(study.database, state.term), cell, ages)
        return Space(number, aggregation, windows, lambda _: state.term, np.arange(1))

    def _nodes_of_cells(self, space: Space) -> Indices:
        return np.array([self._numbers.get(_key(space.subject(int(cell))), _NO_NODE) for cell in space.cells])

    def column(self, node: int) -> str:
        term = self.states[node].term
        return next(iter(self._in_order(term)), None) or self.study.config.target_selections[0].attribute.dimension

    def _names(self) -> list[str]:
        """Bare states, with as much before them as sets them apart."""
        parts = [(state.term.object, self.column(node), state.text) for node, state in enumerate(self.states)]
        bare, named = Counter(text for *_, text in parts), Counter(part[1:] for part in parts)
        return [
            text if bare[text] == 1 else f"{f'{name}.' * (named[column, text] > 1)}{column}={text}"
            for name, column, text in parts
        ]

    def about(self, node: int) -> Node:
        state, database = self.states[node], self.study.database
        label = state.text
        if list(state.term.states.values()) == [label]:
            label = database.hierarchy(reference(database, state.term.object, self.column(node), "graph")).label(label)
        return Node(label, state.term.object, self.column(node))

    def of_term(self, term: Term) -> int:
        """The node that a term is about."""
        return self._numbers[_key(term)]

    def spaces(self, effect: int, barred: Collection[int]) -> list[Space]:
        """The candidates for one node's causes: the terms about other nodes, and about itself on linked instances."""
        spaces = []
        for space, nodes in self._spaces:
            left_out = [_NO_NODE, *barred, *[effect] * (not space.aggregation.stream.endswith(LINKED))]
            if len(cells := np.flatnonzero(~np.isin(nodes, left_out))):
                spaces.append(space.restricted(cells))
        return spaces

    def own_past(self, node: int, windows: Sequence[Window]) -> Space:
        """Any earlier event of a node in each window, as terms that its model must have."""
        return replace(self._space_of(self.states[node], len(self._spaces), windows), prunable=False)

    def counting(self) -> list[tuple[Space, Indices]]:
        """One space for each stream and column, which counts its events; and (n_cells,) the node of each cell."""
        spaces: dict[tuple[object, ...], tuple[Space, Indices]] = {}
        for space, nodes in self._spaces:
            if space.aggregation.operation == "COUNT" and len(cells := np.flatnonzero(nodes != _NO_NODE)):
                key = space.aggregation.stream, *nodes.tolist()
                spaces.setdefault(key, (space.restricted(cells), nodes[cells]))
        return list(spaces.values())
