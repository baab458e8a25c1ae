"""Plans and data, as spaces of candidate terms."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.base import plain
from causaldisc.config.spaces import COUNT_THRESHOLDS
from causaldisc.config.terms import Term
from causaldisc.config.windows import Window, WindowGrid
from causaldisc.data.reading import END
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import Stream
from causaldisc.variables import thresholds
from causaldisc.variables.aggregations import MOST_BITS, WindowAggregation, bitmaps_at
from causaldisc.variables.cells import Cells, CodeDictionary, code_map
from causaldisc.variables.plans import Plan
from causaldisc.variables.static import YEAR, number_aggregation, numbers_of, state_aggregation

MOST_CANDIDATES = 100_000_000
_SAMPLED_ROWS = 2000  # of targets, and of non-targets, whose aggregates give the default thresholds


@dataclass(frozen=True)
class Space:
    number: int  # its place in the order that settles ties
    aggregation: WindowAggregation
    windows: Sequence[Window | None]
    subject: Callable[[int], Term]
    cells: Array  # each cell's number in the whole space
    negations: bool = False
    prunable: bool = True
    given: frozenset[float] = frozenset()  # the thresholds that the config wrote
    variant: int = 0  # how many boundaries the near edge has moved back; past those, it numbers a finer variant

    @property
    def size(self) -> int:
        table = self.aggregation.thresholds
        terms = int((~np.isnan(table)).sum()) * (len(self.cells) if len(table) == 1 else 1) * len(self.windows)
        return terms * (1 + self.negations)

    def term(self, cell: int, bit: int) -> Term:
        subject, table = self.subject(int(self.cells[cell])), self.aggregation.thresholds
        threshold, window = divmod(bit, len(self.windows))
        if subject.aggregation == "VALUE" and subject.states:
            return subject
        value = plain(table[cell if len(table) > 1 else 0, threshold])
        return subject.but(window=self.windows[window], **{"below" if self.aggregation.below else "at_least": value})

    def restricted(self, cells: Array) -> "Space":
        return replace(self, aggregation=self.aggregation.restricted(cells), cells=self.cells[cells])

    def narrowed(self, store: Store) -> "Space":
        """On a stream of just its own events, which makes further passes quick."""
        aggregation = self.aggregation
        stream = (
            store.narrowed(aggregation.stream, aggregation.column, aggregation.used_codes)
            if aggregation.column
            else aggregation.stream
        )
        return replace(self, aggregation=replace(aggregation, stream=stream))

    def delayed(self, grid: WindowGrid) -> Iterator["Space"]:
        """The same cells, with the near edge moved back to each boundary in turn."""
        windows = [window for window in self.windows if window]
        for steps in range(1, len(windows)):
            moved: list[Window] = [(far, windows[steps - 1][0] or 0) for far, _ in windows[steps:]]
            yield replace(
                self, aggregation=replace(self.aggregation, ages=tuple(grid.ages(moved))), windows=moved, variant=steps
            )

    def refined(self, grid: WindowGrid, cell: int, bit: int, number: int) -> Iterator["Space"]:
        """One term of the whole space, with finer thresholds between its neighbours, if those are quantiles."""
        space = self.restricted(np.searchsorted(self.cells, [cell]))
        cuts, window = space.aggregation.thresholds[0], self.windows[bit % len(self.windows)]
        own, cuts = cuts[bit // len(self.windows)], cuts[~np.isnan(cuts)]
        if len(cuts) > 1 and not self.aggregation.operation.startswith("COUNT") and not self.given >= set(cuts):
            low, high = cuts[cuts < own].max(initial=cuts.min()), cuts[cuts > own].min(initial=cuts.max())
            finer = thresholds.rounded(np.linspace(low, high, MOST_BITS)[None], np.ptp(cuts))
            ages = tuple(grid.ages([window])) if window else None
            aggregation = replace(space.aggregation, thresholds=finer[~np.isnan(finer)][None], ages=ages)
            yield replace(space, aggregation=aggregation, windows=[window], variant=number)


def event_aggregation(
    dictionary: CodeDictionary, plan: Plan, pairs: tuple[Array, Array, int], ages: Sequence[int] | None
) -> WindowAggregation:
    """`pairs` are codes, their cells and the number of cells. The thresholds are still to be set."""
    codes, cells, count = pairs
    mapping = code_map(codes, cells, len(dictionary.vocabulary(plan)))
    aggregation = WindowAggregation(
        plan.object, plan.column, *mapping, count, np.ones((1, 1)), tuple(ages) if ages else None
    )
    aggregation = replace(aggregation, floor=dictionary.store.floor(plan.object), below=plan.below)
    if plan.under_way:
        return replace(aggregation, operation="UNDERWAY", value=END)
    aggregation = replace(
        aggregation, operation=plan.aggregation, value=plan.value_name, parameter=plan.quantile or 0.0
    )
    if plan.value_name and plan.aggregation.startswith("COUNT"):
        states = dictionary.store.stats[plan.object].vocabularies[(plan.value_name,)].to_series()
        numbers = np.where(states.is_null().to_numpy(), np.nan, np.arange(len(states)))
        return replace(aggregation, value=(plan.value_name,), value_of_code=numbers)
    return aggregation


class _Builder:
    def __init__(self, dictionary: CodeDictionary, rows: IndexRows) -> None:
        self.dictionary, self.design = dictionary, dictionary.design
        self.grid = self.design.grid
        self.spaces: list[Space] = []
        self.warnings: list[str] = []
        self.size = 0
        draws = rows.draw(dictionary.store.records.keys, self.design.config.seed, Stream.THRESHOLDS)
        shares = _SAMPLED_ROWS / np.bincount(rows.is_target, minlength=2).clip(1)
        self.rows, self.sample = rows, rows.take(np.flatnonzero(draws < shares[rows.is_target.astype(int)]))

    def add(
        self,
        plan: Plan,
        aggregation: WindowAggregation,
        windows: Sequence[Window | None],
        subject: Callable[[int], Term],
    ) -> None:
        step = MOST_BITS // len(windows)
        for first in range(0, aggregation.thresholds.shape[1] if aggregation.cells else 0, step):
            part = replace(aggregation, thresholds=aggregation.thresholds[:, first : first + step].copy())
            space = Space(
                len(self.spaces), part, windows, subject, np.arange(aggregation.cells), plan.negations, plan.prunable
            )
            self.spaces.append(replace(space, given=frozenset(plan.thresholds + plan.default_thresholds)))
            self.size += part.cells * part.shape.bits
        if self.size > MOST_CANDIDATES:
            raise InputError(
                f"{plan.place}: takes the search space past the limit of {MOST_CANDIDATES:,} candidates. Use fewer "
                "thresholds, windows or combinations, or set maxNumberVariablesPerAttribute."
            )

    def cells(self, plan: Plan) -> Cells:
        cells = self.dictionary.cells(plan)
        if cells.dropped:
            self.warnings.append(
                f"maxNumberVariablesPerAttribute left {cells.dropped:,} rarer states of {plan.object}."
                f"{' × '.join(plan.column)} out of the search."
            )
        return cells

    def events(self, plan: Plan) -> None:
        cells, grid = self.cells(plan), self.grid
        is_timed = self.design.is_timed and self.design.database.time_of(plan.object)
        windows: list[Window] = [(None, -grid.margin)] if plan.under_way else grid.windows_of(plan.window_levels)
        pairs = cells.codes, cells.cells, len(cells.table)
        aggregation = event_aggregation(self.dictionary, plan, pairs, grid.ages(windows) if is_timed else None)
        aggregation = replace(aggregation, thresholds=self._thresholds(plan, aggregation))
        self.add(plan, aggregation, windows if is_timed else [None], partial(self.dictionary.subject, plan, cells))

    def _thresholds(self, plan: Plan, aggregation: WindowAggregation) -> Array:
        if plan.aggregation.startswith("COUNT"):
            counts = [least for least in plan.thresholds or plan.default_thresholds or COUNT_THRESHOLDS if least > 0]
            if not counts:
                raise InputError(f"{plan.place}: every count is at least 0. Give thresholds above it.")
            return np.array([counts], np.float64)
        if plan.thresholds or not aggregation.cells:
            return np.array([plan.thresholds or [0]], np.float64)
        [bitmap] = bitmaps_at(
            self.dictionary.store, [aggregation], self.sample.instance, self.sample.index_time, with_results=True
        )
        values = np.empty((0, 1)) if bitmap.results is None else bitmap.results
        is_new = ~np.isnan(values)
        is_new[:, 1:] &= values[:, 1:] != values[:, :-1]
        if thresholds.splits(plan.default_thresholds, values[is_new]):
            return np.array([plan.default_thresholds], np.float64)
        return thresholds.of_cells(bitmap.cells[np.nonzero(is_new)[0]], values[is_new], aggregation.cells)

    def states(self, plans: list[Plan]) -> None:
        cells = [self.cells(plan) for plan in plans]
        ends = np.cumsum([0, *(len(own.table) for own in cells)]).tolist()

        def subject(cell: int) -> Term:
            k = bisect.bisect_right(ends, cell) - 1
            return self.dictionary.subject(plans[k], cells[k], cell - ends[k])

        parts = [(plan, own.codes, own.cells, len(own.table)) for plan, own in zip(plans, cells, strict=True)]
        self.add(plans[0], state_aggregation(self.dictionary, parts), [None], subject)

    def numbers(self, plans: list[Plan]) -> None:
        columns, is_age = [numbers_of(self.dictionary, plan) for plan in plans], plans[0].aggregation == "AGE"
        rows = self.rows if len(self.rows) <= 10 * _SAMPLED_ROWS else self.sample
        seen = (
            (rows.index_time - column[rows.instance]) / YEAR if is_age else column[rows.instance] for column in columns
        )
        cuts = [
            np.array(plan.thresholds, np.float64)
            if plan.thresholds
            else thresholds.of_column(values, plan.default_thresholds)
            for plan, values in zip(plans, seen, strict=True)
        ]

        def subject(cell: int) -> Term:
            plan = plans[cell]
            return Term.model_construct(object=plan.object, aggregation=plan.aggregation, dimension=plan.value_name)

        aggregation = number_aggregation(self.dictionary, columns, cuts, is_age)
        given = tuple(cut for plan in plans for cut in plan.thresholds + plan.default_thresholds)
        for below in (False, True):
            self.add(replace(plans[0], thresholds=given), replace(aggregation, below=below), [None], subject)


def build_spaces(dictionary: CodeDictionary, plans: Sequence[Plan], rows: IndexRows) -> tuple[list[Space], list[str]]:
    """The spaces, and warnings about them. Plain columns with the same options share one."""
    builder = _Builder(dictionary, rows)
    plain_plans: dict[tuple[bool, str, bool, bool], list[Plan]] = {}
    for plan in plans:
        if not plan.is_static:
            builder.events(plan)
        elif not plan.below:
            plain_plans.setdefault((bool(plan.value), plan.aggregation, plan.negations, plan.prunable), []).append(plan)
    for (is_number, *_), group in sorted(plain_plans.items()):
        (builder.numbers if is_number else builder.states)(group)
    return builder.spaces, list(dict.fromkeys(dictionary.warnings + builder.warnings))
