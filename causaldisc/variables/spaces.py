"""Spaces of candidate terms: plans, with the cells and thresholds that the data gives them."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.base import plain
from causaldisc.config.spaces import COUNT_THRESHOLDS
from causaldisc.config.terms import Term
from causaldisc.config.units import YEAR
from causaldisc.config.windows import Window, WindowGrid
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Floats, Indices, Keys
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import Stream
from causaldisc.stats.rounding import last_digit
from causaldisc.variables import thresholds
from causaldisc.variables.aggregations import MOST_BITS, Aggregates, WindowAggregation, aggregates_at
from causaldisc.variables.cells import Cells, CodeDictionary
from causaldisc.variables.event_terms import event_aggregation
from causaldisc.variables.plans import Plan
from causaldisc.variables.static import number_aggregation, numbers_of, state_aggregation

MOST_CANDIDATES = 100_000_000
_SAMPLED_ROWS = 3000  # of targets, and of non-targets, whose aggregates give the default thresholds
_MOST_UNSAMPLED_ROWS = 20_000  # up to which the thresholds of a column of the instances come from all rows


@dataclass(frozen=True)
class Space:
    """The terms of one aggregation. Each is named by a cell and a bit, and becomes a `Term` only when asked for."""

    number: int  # its place in the order that settles ties
    aggregation: WindowAggregation
    windows: Sequence[Window | None]  # from the shortest; [None] where time does not matter
    subject: Callable[[int], Term]  # from a cell of the unrestricted space to its term, without window or threshold
    cells: Indices  # (n_cells,) each cell's number in the unrestricted space
    negations: bool = False  # whether the negation of each term is a candidate too
    prunable: bool = True  # the config's allowedToPrune
    given: frozenset[float] = frozenset()  # the thresholds that the config wrote
    variant: int = 0  # 0 as configured; `delayed` and `refined` give other numbers
    usual_digit: float | None = None  # of a refined space: the `last_digit` of the thresholds that it was made from

    @property
    def size(self) -> int:
        """The number of candidates."""
        table = self.aggregation.by_window
        terms = int((~np.isnan(table)).sum()) * (len(self.cells) if len(table) == 1 else 1)
        return terms * (1 + self.negations)

    @property
    def can_be_refined(self) -> bool:
        """Whether its thresholds may have others between them."""
        return self.aggregation.operation not in ("COUNT", "COUNTDISTINCT", "UNDERWAY")

    def term(self, cell: int, bit: int) -> Term:
        """`cell` is a position in `cells`."""
        subject, window = self.subject(int(self.cells[cell])), bit % len(self.windows)
        if subject.aggregation == "VALUE" and subject.states:
            return subject
        value = plain(self.aggregation.threshold(cell, bit))
        return subject.but(window=self.windows[window], **{"below" if self.aggregation.below else "at_least": value})

    def restricted(self, cells: Indices) -> "Space":
        """With just the cells at these positions."""
        return replace(self, aggregation=self.aggregation.restricted(cells), cells=self.cells[cells])

    def narrowed(self, store: Store) -> "Space":
        """The same on a new stream of just the events in its cells, which makes further passes quick."""
        aggregation = self.aggregation
        if not aggregation.column:
            return self
        stream = store.narrowed(aggregation.stream, aggregation.column, aggregation.used_codes)
        return replace(self, aggregation=replace(aggregation, stream=stream))

    def delayed(self, grid: WindowGrid) -> Iterator["Space"]:
        """The same cells, with the near edge moved back to each boundary in turn. `variant` counts the steps."""
        windows, table = [window for window in self.windows if window], self.aggregation.thresholds
        for steps in range(1, len(windows)):
            moved: list[Window] = [(far, windows[steps - 1][0] or 0) for far, _ in windows[steps:]]
            cuts = table[:, :, steps:] if table.ndim == 3 else table
            aggregation = replace(self.aggregation, ages=tuple(grid.ages(moved)), thresholds=cuts)
            yield replace(self, aggregation=aggregation, windows=moved, variant=steps)

    def refined(self, store: Store, grid: WindowGrid, rows: IndexRows, cell: int, bit: int) -> Iterator["Space"]:
        """A space of one term's cell and window, with finer thresholds from the one below the term's to the one above.

        Beyond the outermost, they reach as far as the values do. It yields nothing for counts, or where the config
        wrote the thresholds.
        cell: its number in the unrestricted space.
        """
        space = self.restricted(np.searchsorted(self.cells, [cell]))
        aggregation, window = space.aggregation, self.windows[bit % len(self.windows)]
        cuts, current = aggregation.by_window[0, bit % len(self.windows)], aggregation.threshold(0, bit)
        if not self.can_be_refined or self.given >= set(cuts[~np.isnan(cuts)]):
            return
        ages = tuple(grid.ages([window])) if window else None
        aggregation = space.narrowed(store).aggregation if window and self.usual_digit is None else aggregation
        aggregation = replace(aggregation, thresholds=np.ones((1, 1)), ages=ages)
        [known] = aggregates_at(store, [aggregation], rows.instance, rows.index_time)
        reach = cuts[cuts < current].max(initial=-np.inf), cuts[cuts > current].min(initial=np.inf)
        finer = thresholds.finer(known.values, rows.is_target[known.rows], reach, aggregation.below, MOST_BITS)
        if len(finer):
            digits = [last_digit(cut) for cut in cuts if cut and not np.isnan(cut)]
            usual = float(np.median(digits or [0])) if self.usual_digit is None else self.usual_digit
            yield replace(
                space, aggregation=replace(aggregation, thresholds=finer[None]), windows=[window], usual_digit=usual
            )

    def extra_digits(self, bit: int) -> float:
        """How many more digits a refined threshold has than those that it lies between."""
        if self.usual_digit is None:
            return 0
        return max(self.usual_digit - last_digit(self.aggregation.threshold(0, bit)), 0)


def _threshold_sample(rows: IndexRows, keys: Keys, seed: int) -> IndexRows:
    """About as many targets as non-targets, so that the thresholds suit both."""
    shares = _SAMPLED_ROWS / np.bincount(rows.is_target, minlength=2).clip(1)
    return rows.take(np.flatnonzero(rows.draw(keys, seed, Stream.THRESHOLDS) < shares[rows.is_target.astype(int)]))


def _listed(plan: Plan) -> Floats | None:
    """(1, n_thresholds) those of a count or of the config; None where the data has to give them."""
    if not plan.aggregation.startswith("COUNT"):
        return np.array([plan.thresholds], np.float64) if plan.thresholds else None
    if not (counts := [n for n in plan.thresholds or plan.default_thresholds or COUNT_THRESHOLDS if n > 0]):
        raise InputError(f"{plan.place}: every count is at least 0. Give thresholds above it.")
    return np.array([counts], np.float64)


def _series_of(plan: Plan) -> tuple[object, ...]:
    """What plans agree in if they aggregate the same values in the same cells and windows."""
    return plan.object, plan.axes, plan.value, plan.counts_states, plan.under_way, plan.most, plan.window_levels


class _Builder:
    """Collects the spaces of one plan after another, and the warnings about them."""

    def __init__(self, dictionary: CodeDictionary, rows: IndexRows) -> None:
        design, store = dictionary.design, dictionary.store
        self.dictionary, self.grid, self.has_windows = dictionary, design.grid, design.has_windows
        self.rows, self.sample = rows, _threshold_sample(rows, store.records.keys, design.config.seed)
        self.spaces: list[Space] = []
        self.warnings: list[str] = []
        self.size = 0

    def add(
        self,
        plan: Plan,
        aggregation: WindowAggregation,
        windows: Sequence[Window | None],
        subject: Callable[[int], Term],
    ) -> None:
        """Adds one space, or several if the thresholds in all windows need more bits than a mask has."""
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

    def add_events(self, plans: Sequence[Plan]) -> None:
        """Adds the spaces of plans that differ only in their aggregate and thresholds."""
        first, grid = plans[0], self.grid
        cells, is_timed = self.cells(first), self.has_windows(first.object)
        windows: list[Window] = [(None, -grid.margin)] if first.under_way else grid.windows_of(first.window_levels)
        ages = grid.ages(windows) if is_timed else None
        aggregations = {plan: event_aggregation(self.dictionary, plan, cells.pairs, ages) for plan in plans}
        unset = {replace(plan, below=False): each for plan, each in aggregations.items() if _listed(plan) is None}
        sampled = dict(zip(unset, self._from_sample(unset), strict=True))
        for plan, aggregation in aggregations.items():
            table = sampled[replace(plan, below=False)][plan.below] if (listed := _listed(plan)) is None else listed
            subject = partial(self.dictionary.subject, plan, cells)
            self.add(plan, replace(aggregation, thresholds=table), windows if is_timed else [None], subject)

    def _from_sample(self, aggregations: Mapping[Plan, WindowAggregation]) -> list[tuple[Floats, Floats]]:
        """For each plan, its thresholds for "at least" and for "below", as in `WindowAggregation`."""
        sample, store = self.sample, self.dictionary.store

        def of_plan(plan: Plan, known: Aggregates) -> tuple[Floats, Floats]:
            if thresholds.splits(plan.default_thresholds, known.values):
                return (np.array([plan.default_thresholds], np.float64),) * 2
            return thresholds.of_cells(known, thresholds.balanced(sample.is_target), aggregations[plan].shape)

        sampled = aggregates_at(store, list(aggregations.values()), sample.instance, sample.index_time)
        return store.engine.map_local(lambda pair: of_plan(*pair), zip(aggregations, sampled, strict=True))

    def add_states(self, plans: list[Plan]) -> None:
        """Adds one space with the states of all these columns of the instances."""
        cells = [self.cells(plan) for plan in plans]
        ends = np.cumsum([0, *(len(of_plan.table) for of_plan in cells)]).tolist()

        dictionary = self.dictionary  # a space that held the builder would keep the rows until a garbage collection

        def subject(cell: int) -> Term:
            k = bisect.bisect_right(ends, cell) - 1
            return dictionary.subject(plans[k], cells[k], cell - ends[k])

        parts = [(plan, *of_plan.pairs) for plan, of_plan in zip(plans, cells, strict=True)]
        self.add(plans[0], state_aggregation(self.dictionary, parts), [None], subject)

    def add_numbers(self, plans: list[Plan]) -> None:
        """Adds the spaces "at least" and "below", in which each of these columns of the instances is one cell."""
        columns, is_age = [numbers_of(self.dictionary, plan) for plan in plans], plans[0].aggregation == "AGE"
        rows = self.rows if len(self.rows) <= _MOST_UNSAMPLED_ROWS else self.sample
        seen = (
            (rows.index_time - column[rows.instance]) / YEAR if is_age else column[rows.instance] for column in columns
        )
        cuts = [
            np.array(plan.thresholds, np.float64)
            if plan.thresholds
            else thresholds.of_column(values, rows.is_target, plan.default_thresholds)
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
    """The spaces, and warnings about them. Columns of the instances with the same options share a space."""
    builder = _Builder(dictionary, rows)
    static_plans: dict[tuple[bool, str, bool, bool], list[Plan]] = {}
    for _, alike in groupby((plan for plan in plans if not plan.is_static), _series_of):
        builder.add_events(list(alike))
    for plan in (plan for plan in plans if plan.is_static and not plan.below):
        static_plans.setdefault((bool(plan.value), plan.aggregation, plan.negations, plan.prunable), []).append(plan)
    for (is_number, *_), group in sorted(static_plans.items()):
        (builder.add_numbers if is_number else builder.add_states)(group)
    return builder.spaces, list(dict.fromkeys(dictionary.warnings + builder.warnings))
