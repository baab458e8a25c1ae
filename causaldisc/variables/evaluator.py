"""Given variables: the rows that they are true for, and for how long."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from causaldisc.cohort.observation import Spans
from causaldisc.config.terms import Term
from causaldisc.config.windows import Window, WindowGrid
from causaldisc.data.events import Events, Shard, arrange
from causaldisc.runtime.arrays import Array
from causaldisc.variables.aggregations import MOST_BITS, WindowAggregation, bitmaps_at, shard_bitmaps
from causaldisc.variables.bitmaps import TermBitmap, common
from causaldisc.variables.cells import CodeDictionary
from causaldisc.variables.plans import Plan, plan_of
from causaldisc.variables.spaces import event_aggregation
from causaldisc.variables.static import number_aggregation, numbers_of, state_aggregation

Variable = tuple[Term, ...]


@dataclass(frozen=True)
class _Batch:
    """Variables as few recipes. Each term is a (recipe, cell, bit, negated)."""

    aggregations: list[WindowAggregation]
    variables: list[list[tuple[int, int, int, bool]]]

    def rows(self, bitmap: Sequence[TermBitmap], count: int) -> list[Array]:
        return [
            common([(bitmap[k].rows_of(cell, bit), negated) for k, cell, bit, negated in terms], count)
            for terms in self.variables
        ]


def _threshold(term: Term) -> float:
    return next(value for value in (term.at_least, term.below, 1) if value is not None)


def _fitting(terms: list[Term]) -> Iterator[list[Term]]:
    """The terms in runs whose thresholds and windows fit one mask."""
    run: list[Term] = []
    for term in terms:
        if len({_threshold(t) for t in (*run, term)}) * len({t.window for t in (*run, term)}) > MOST_BITS:
            yield run
            run = []
        run.append(term)
    yield run


class TermEvaluator:
    """Answers for these variables, and for any other terms on the same cells."""

    def __init__(self, dictionary: CodeDictionary, variables: Sequence[Variable]) -> None:
        self.dictionary, self.store, self.variables = dictionary, dictionary.store, list(variables)
        self.grid = WindowGrid(dictionary.design.config)
        self._cells: dict[str, tuple[Plan, Array]] = {}
        self._plain: dict[str, WindowAggregation] = {}
        self._streams: dict[tuple[str, tuple[str, ...]], str] = {}
        wanted: dict[tuple[str, tuple[str, ...]], Array] = {}
        for plan, codes in (self._cell(term) for terms in variables for term in terms):
            if plan.axes and not plan.is_static:
                size = len(dictionary.vocabulary(plan))
                wanted.setdefault((plan.object, plan.column), np.zeros(size, bool))[codes] = True
        # The few events that matter are picked out once, so that each question is quick.
        self._streams = {key: self.store.narrowed(*key, mask) for key, mask in wanted.items()}

    def _cell(self, term: Term) -> tuple[Plan, Array]:
        if term.subject not in self._cells:
            plan = plan_of(self.dictionary.database, term)
            self._cells[term.subject] = replace(plan, below=False), self.dictionary.codes_of(plan, term)
        return self._cells[term.subject]

    def _aggregation(
        self, plan: Plan, terms: list[Term], subjects: list[str], windows: list[Window]
    ) -> WindowAggregation:
        codes = [self._cells[subject][1] for subject in subjects]
        pairs = np.concatenate(codes), np.repeat(np.arange(len(codes)), list(map(len, codes))), len(codes)
        if plan.is_static:
            if (key := "\0".join(subjects)) not in self._plain and plan.value:
                column, is_age = numbers_of(self.dictionary, plan), plan.aggregation == "AGE"
                self._plain[key] = number_aggregation(self.dictionary, [column], [np.ones(1)], is_age)
            elif key not in self._plain:
                self._plain[key] = state_aggregation(self.dictionary, [(plan, *pairs)])
            return self._plain[key]
        ages = self.grid.ages(windows) if windows and self.dictionary.design.is_timed else None
        if terms[0].at_index:
            offset = self.grid.ticks(self.grid.config.index_offset)
            ages = [offset, offset + 1]
        aggregation = event_aggregation(self.dictionary, plan, pairs, ages)
        stream = self._streams.get((plan.object, plan.column), plan.object)
        return replace(aggregation, stream=stream, floor=1 if terms[0].at_index else aggregation.floor)

    def _batch(self, variables: Sequence[Variable]) -> _Batch:
        families: dict[tuple[Plan, float | None, bool, bool], list[Term]] = {}
        for term in dict.fromkeys(term for terms in variables for term in terms):
            near = term.window[1] if term.window else None
            families.setdefault((self._cell(term)[0], near, term.below is not None, term.at_index), []).append(term)
        aggregations: list[WindowAggregation] = []
        places: dict[Term, tuple[int, int, int, bool]] = {}
        for (plan, _, below, _), family in families.items():
            for terms in _fitting(family):
                subjects = list(dict.fromkeys(term.subject for term in terms))
                cuts = sorted({_threshold(term) for term in terms})
                windows = sorted({t.window for t in terms if t.window}, key=lambda w: self.grid.expiry_age(w[0]))
                aggregation = self._aggregation(plan, terms, subjects, windows)
                for term in terms:
                    window = windows.index(term.window) if term.window and aggregation.ages else 0
                    bit = cuts.index(_threshold(term)) * aggregation.shape.windows + window
                    places[term] = len(aggregations), subjects.index(term.subject), bit, term.negated
                aggregations.append(replace(aggregation, thresholds=np.array([cuts], np.float64), below=below))
        return _Batch(aggregations, [[places[term] for term in terms] for terms in variables])

    def rows(self, instances: Array, moments: Array, variables: Sequence[Variable] | None = None) -> list[Array]:
        """For each variable, the rows that it is true for. Rows are sorted by instance and time."""
        batch = self._batch(self.variables if variables is None else variables)
        return batch.rows(bitmaps_at(self.store, batch.aggregations, instances, moments), len(instances))

    def values(self, term: Term, instances: Array, moments: Array) -> Array:
        """The number that a term compares with its threshold: 0 for no events to count, and else NaN."""
        [bitmap] = bitmaps_at(self.store, self._batch([(term,)]).aggregations, instances, moments, with_results=True)
        is_count = term.aggregation.startswith("COUNT") or (term.aggregation == "VALUE" and bool(term.states))
        values = np.full(len(instances), 0.0 if is_count else np.nan)
        if bitmap.results is not None:
            values[bitmap.owners()] = bitmap.results[:, 0]
        return values

    def exposure(self, spans: Spans, grain: int, variables: Sequence[Variable], each: bool = False) -> Array:
        """How many moments of the stretches, `grain` apart, each variable is true for.

        The result is (variables,) or, with `each`, (stretches, variables).
        """
        batches = [self._batch([terms]) for terms in variables]
        found = self.store.gather(_exposure, spans.instance, [spans.first, spans.last], batches, grain, each)
        return found if each else found.sum(axis=0)


def _turning_points(events: Events, aggregation: WindowAggregation) -> Iterator[tuple[Array, Array]]:
    """Instances and times at which a recipe's terms may change."""
    floor = aggregation.floor
    for age in aggregation.ages or ():
        if age < 2**61:
            yield events.owners(), -(-(events.ticks() + age) // floor) * floor
    if aggregation.operation in ("AGE", "UNDERWAY") and aggregation.value:
        values = events.columns[aggregation.value][:].astype(np.float64)
        for shift in aggregation.thresholds[0] * aggregation.parameter if aggregation.operation == "AGE" else [1]:
            is_known = values < 2**60
            yield events.owners()[is_known], -(-np.ceil(values[is_known] + shift).astype(np.int64) // floor) * floor


def _pieces(points: list[tuple[Array, Array]], spans: Spans, grain: int, count: int) -> tuple[Array, Array, Array]:
    """Cuts stretches at these (instances, times). Gives each piece's stretch, first moment and number of moments."""
    owners, times = (np.concatenate(parts) for parts in zip((spans.instance, spans.first), *points, strict=True))
    span, times = np.arange(len(spans)), -(-times // grain) * grain
    if points:
        _, times, order = arrange(owners, None, times, count)
        owners = owners if order is None else owners.take(order)
        span = Events.of(spans.instance, spans.first, count).edges(owners, times, [0])[:, 0].astype(np.intp) - 1
    own = spans.take(span)
    inside = np.flatnonzero((own.instance == owners) & (own.first <= times) & (times <= own.last))
    span, times, ends = span[inside], times[inside], own.last[inside] + 1
    np.copyto(ends[:-1], times[1:], where=span[1:] == span[:-1])
    return span, times, -((times - ends) // grain)


def _exposure(
    shard: Shard, instances: Array, first: Array, last: Array, batches: list[_Batch], grain: int, each: bool
) -> Array:
    """A variable is constant between turning points, so its value at each gives the intervals in which it holds."""
    found = np.zeros((len(instances) if each else 1, len(batches)))
    for number, batch in enumerate(batches):
        own = [
            shard[r.stream].where(r.column, r.used_codes) if r.column else shard[r.stream] for r in batch.aggregations
        ]
        # Only instances with events for every term that needs some can be exposed. They are numbered anew.
        matters = np.ones(own[0].starts.size - 1, bool)
        for k in {k for k, _, _, negated in batch.variables[0] if not negated}:
            starts = own[k].starts[:]
            matters &= starts[1:] > starts[:-1]
        kept, places = np.flatnonzero(matters), np.flatnonzero(matters.take(instances))
        if not len(places):
            continue
        own = [events.of_instances(kept) for events in own]
        spans = Spans(np.searchsorted(kept, instances[places]).astype(np.int32), first[places], last[places], places)
        points = [pair for both in zip(own, batch.aggregations, strict=True) for pair in _turning_points(*both)]
        span, times, lengths = _pieces(points, spans, grain, len(kept))
        aggregations = [replace(aggregation, stream=str(k)) for k, aggregation in enumerate(batch.aggregations)]
        bitmap = shard_bitmaps(
            {str(k): events for k, events in enumerate(own)}, spans.instance[span], times, aggregations
        )
        [true] = batch.rows(bitmap, len(times))
        found[:, number] = np.bincount(places[span[true]] * each, lengths[true], len(found))
    return found
