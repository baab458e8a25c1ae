"""Given variables: the rows that they hold for, the numbers behind them, and the time for which they hold."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.observation import Spans
from causaldisc.config.terms import Term
from causaldisc.config.windows import Window
from causaldisc.runtime.arrays import Codes, Counts, Floats, Indices, Mask, Microseconds
from causaldisc.variables.aggregations import MOST_BITS, WindowAggregation, bitmaps_at, shard_table
from causaldisc.variables.any_windows import shard_holding
from causaldisc.variables.batches import TermAddress, TermBatch, mask_sized, threshold_of
from causaldisc.variables.cells import CodeCells, CodeDictionary
from causaldisc.variables.event_terms import event_aggregation
from causaldisc.variables.exposure import Intervals, shard_exposure, shard_intervals
from causaldisc.variables.plans import Plan, plan_of
from causaldisc.variables.static import number_aggregation, numbers_of, state_aggregation

Variable = tuple[Term, ...]  # holds where all of its terms do
_Column = tuple[str, tuple[str, ...]]  # a stream, and the dimensions that its codes stand for


# Counts are rounded down to these, which lets one pass of bits give them.
COUNT_STEPS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 65, 80, 100, 130, 160, 200, 300, 400, 600, 1000)


class RowCounts(NamedTuple):
    """The rows that have events of a state in a window, and how many each has."""

    rows: Indices
    events: Counts  # rounded down to one of COUNT_STEPS


class Latest(NamedTuple):
    """The rows that have events of a state in any of some nested windows, and the shortest such window of each."""

    rows: Indices
    window: Indices

    def within(self, window: int) -> Indices:
        return self.rows[self.window <= window]


class _Cell(NamedTuple):
    plan: Plan
    codes: Codes


class _Family(NamedTuple):
    """What terms must agree in to share an aggregation."""

    plan: Plan
    near_edge: float | None
    below: bool
    at_index: bool


class TermEvaluator:
    """Evaluates these variables, and any others whose terms are about the same cells.

    In each method, `instances` and `index_times` are (n_rows,), sorted by instance and time.
    """

    def __init__(self, dictionary: CodeDictionary, variables: Sequence[Variable]) -> None:
        design = dictionary.design
        self.dictionary, self.store, self.grid = dictionary, dictionary.store, design.grid
        self.variables = list(variables)
        self._is_timed, self._index_offset = design.is_timed, self.grid.ticks(design.config.index_offset)
        self._cells: dict[str, _Cell] = {}  # by the term's subject
        self._static: dict[tuple[str, ...], WindowAggregation] = {}  # by the subjects of their cells
        # The few events that matter are picked out once, so that each question is quick.
        self._streams = {column: self.store.narrowed(*column, mask) for column, mask in self._used_codes().items()}

    def rows(
        self, instances: Indices, index_times: Microseconds, variables: Sequence[Variable] | None = None
    ) -> list[Indices]:
        """For each variable, by default the evaluator's, the rows for which it holds."""
        batch = self._batch(self.variables if variables is None else variables)
        return batch.rows(bitmaps_at(self.store, batch.aggregations, instances, index_times), len(instances))

    def values(self, term: Term, instances: Indices, index_times: Microseconds) -> Floats:
        """(n_rows,) the aggregate that a term compares with its threshold. Without events a count is 0, others NaN."""
        [aggregation] = self._batch([(term,)]).aggregations
        is_count = term.aggregation.startswith("COUNT") or (term.aggregation == "VALUE" and bool(term.states))
        return self.store.gather(shard_table, instances, [index_times], aggregation, 0.0 if is_count else np.nan)[:, 0]

    def nested_counts(
        self, term: Term, windows: Sequence[Window], instances: Indices, index_times: Microseconds
    ) -> Counts:
        """(n_windows, n_rows) the events that a COUNT term counts, in nested windows, the shortest first."""
        family = _Family(self._cell(term).plan, None, False, False)
        aggregation = self._of_events(family, [term.subject], list(windows))
        parts = self.store.over(shard_table, instances, [index_times], aggregation, 0.0)
        return np.concatenate([part.T.astype(np.int32, order="C") for part in parts], axis=1)

    def in_windows(self, term: Term, windows: Sequence[Window], instances: Indices, index_times: Microseconds) -> Mask:
        """(n_windows, n_rows) whether a term holds with each of any windows in the place of its own."""
        [aggregation], ages = self._batch([(term,)]).aggregations, np.array([self.grid.ages([w]) for w in windows])
        holding = self.store.gather(shard_holding, instances, [index_times], aggregation, ages)
        return np.not_equal(holding.T, term.negated, order="C")

    def _terms_true(
        self,
        states: Sequence[Term],
        windows: Sequence[Window],
        thresholds: Sequence[int],
        rows: tuple[Indices, Microseconds],
    ) -> list[tuple[Indices, Counts]]:
        """For each state: the rows with events of it, and how many pairs of a window and a count each meets."""
        subjects: dict[Plan, dict[str, None]] = {}
        for state in states:
            subjects.setdefault(self._cell(state).plan, {})[state.subject] = None
        aggregations = [
            replace(
                self._of_events(_Family(plan, None, False, False), list(cells), list(windows)),
                thresholds=np.array([thresholds], np.float64),
            )
            for plan, cells in subjects.items()
        ]
        entries = {
            subject: bitmap.of_cell(cell)
            for bitmap, cells in zip(bitmaps_at(self.store, aggregations, *rows), subjects.values(), strict=True)
            for cell, subject in enumerate(cells)
        }
        return [(having, np.bitwise_count(masks)) for having, masks in (entries[state.subject] for state in states)]

    def counts(self, terms: Sequence[Term], instances: Indices, index_times: Microseconds) -> list[RowCounts]:
        """For each COUNT term, the events of its state in its window."""
        counts, steps = dict[Term, RowCounts](), np.array([0, *COUNT_STEPS], np.int16)
        for window in {term.window for term in terms if term.window}:
            alike = [term for term in terms if term.window == window]
            reached = self._terms_true(alike, [window], COUNT_STEPS, (instances, index_times))
            counts |= {
                term: RowCounts(rows, steps[n_steps]) for term, (rows, n_steps) in zip(alike, reached, strict=True)
            }
        return [counts[term] for term in terms]

    def latest(
        self, states: Sequence[Term], windows: Sequence[Window], instances: Indices, index_times: Microseconds
    ) -> list[Latest]:
        """For the state of each COUNT term, how recent its latest event is. `windows` are nested, shortest first."""
        reached = self._terms_true(states, windows, [1], (instances, index_times))
        return [Latest(rows, len(windows) - n_windows) for rows, n_windows in reached]

    def exposure(self, spans: Spans, grain: int, variables: Sequence[Variable], each: bool = False) -> Floats:
        """The time within the spans for which each variable holds, in grains.

        The result is (n_variables,) or, with `each`, (n_spans, n_variables).
        """
        batches, places = self._by_feature(variables)
        exposure = self.store.gather(shard_exposure, spans.instance, [spans.first, spans.last], batches, grain, each)
        return exposure.take(places, axis=1) if each else exposure.sum(axis=0).take(places)

    def intervals(self, spans: Spans, grain: int, variables: Sequence[Variable]) -> list[Intervals]:
        """For each variable, the parts of the spans in which it holds."""
        batches, places = self._by_feature(variables)
        aligned = spans.first, spans.last, np.arange(len(spans), dtype=np.int32)
        shards = self.store.over(shard_intervals, spans.instance, aligned, batches, grain)
        parts = list(zip(*shards, strict=True))
        return self.store.engine.map_local(
            lambda place: Intervals._make(map(np.concatenate, zip(*parts[place], strict=True))), places
        )

    def occurs(self, term: Term) -> bool:
        """Whether the data has any code that stands for the states of a term."""
        return len(self._cell(term).codes) > 0

    def _cell(self, term: Term) -> _Cell:
        if term.subject not in self._cells:
            plan = plan_of(self.dictionary.database, term)
            self._cells[term.subject] = _Cell(replace(plan, below=False), self.dictionary.codes_of(plan, term))
        return self._cells[term.subject]

    def _used_codes(self) -> dict[_Column, Mask]:
        """For each column of events, (n_codes,) whether any of the variables reads a code."""
        used: dict[_Column, Mask] = {}
        for plan, codes in (self._cell(term) for terms in self.variables for term in terms):
            if plan.axes and not plan.is_static:
                n_codes = len(self.dictionary.vocabulary(plan))
                used.setdefault((plan.stream, plan.column), np.zeros(n_codes, bool))[codes] = True
        return used

    def _batch(self, variables: Sequence[Variable]) -> TermBatch:
        families: dict[_Family, list[Term]] = {}
        for term in dict.fromkeys(term for terms in variables for term in terms):
            near_edge = term.window[1] if term.window else None
            family = _Family(self._cell(term).plan, near_edge, term.below is not None, term.at_index)
            families.setdefault(family, []).append(term)
        aggregations: list[WindowAggregation] = []
        addresses: dict[Term, TermAddress] = {}
        for family, members in families.items():
            for terms in mask_sized(members):
                subjects = tuple(dict.fromkeys(term.subject for term in terms))
                thresholds = sorted({threshold_of(term) for term in terms})
                windows = sorted({t.window for t in terms if t.window}, key=lambda w: self.grid.expiry_age(w[0]))
                aggregation = (
                    self._of_instances(family.plan, subjects)
                    if family.plan.is_static
                    else self._of_events(family, subjects, windows)
                )
                aggregation = replace(aggregation, thresholds=np.array([thresholds], np.float64), below=family.below)
                for term in terms:
                    window = windows.index(term.window) if term.window and aggregation.ages else 0
                    bit = thresholds.index(threshold_of(term)) * aggregation.shape.windows + window
                    addresses[term] = TermAddress(len(aggregations), subjects.index(term.subject), bit, term.negated)
                aggregations.append(aggregation)
        return TermBatch(aggregations, [[addresses[term] for term in terms] for terms in variables])

    def _by_feature(self, variables: Sequence[Variable]) -> tuple[list[TermBatch], Indices]:
        """Batches in which thresholds on one number share its evaluation, and each variable's place among theirs."""
        alike: dict[object, list[Variable]] = {}
        for terms in dict.fromkeys(variables):
            key = (terms[0].feature, terms[0].window, terms[0].below is None) if len(terms) == 1 else terms
            alike.setdefault(key, []).append(terms)
        groups = [group[k : k + MOST_BITS] for group in alike.values() for k in range(0, len(group), MOST_BITS)]
        places = {terms: place for place, terms in enumerate(itertools.chain(*groups))}
        return list(map(self._batch, groups)), np.array([places[terms] for terms in variables], np.intp)

    def _code_cells(self, subjects: Sequence[str]) -> CodeCells:
        """One cell for each subject."""
        codes = [self._cells[subject].codes for subject in subjects]
        return CodeCells(np.concatenate(codes), np.repeat(np.arange(len(codes)), list(map(len, codes))), len(codes))

    def _of_instances(self, plan: Plan, subjects: tuple[str, ...]) -> WindowAggregation:
        """For terms on columns of the instances. It is kept, as making it adds a stream to the store."""
        if subjects not in self._static:
            if plan.value:
                column, is_age = numbers_of(self.dictionary, plan), plan.aggregation == "AGE"
                self._static[subjects] = number_aggregation(self.dictionary, [column], [np.ones(1)], is_age)
            else:
                self._static[subjects] = state_aggregation(self.dictionary, [(plan, *self._code_cells(subjects))])
        return self._static[subjects]

    def _of_events(self, family: _Family, subjects: Sequence[str], windows: list[Window]) -> WindowAggregation:
        plan = family.plan
        ages = self.grid.ages(windows) if windows and self._is_timed else None
        if family.at_index:  # a window of the one instant of the index event
            ages = [self._index_offset, self._index_offset + 1]
        aggregation = event_aggregation(self.dictionary, plan, self._code_cells(subjects), ages)
        stream = self._streams.get((plan.stream, plan.column), plan.stream)
        return replace(aggregation, stream=stream, floor=1 if family.at_index else aggregation.floor)
