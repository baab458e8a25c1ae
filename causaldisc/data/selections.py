"""Selections as tests of a column's values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from causaldisc.config.selections import Moment, Reference, Selection
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.database import Database
from causaldisc.data.hierarchies import Hierarchy
from causaldisc.data.times import Clock
from causaldisc.data.values import as_number, as_text, nameless, parse_number
from causaldisc.runtime.arrays import Mask
from causaldisc.runtime.errors import InputError, suggest

Periods = list[tuple[int, int]]  # sorted, apart, and with both ends included
_SAMPLE = 2000


def intersect(first: Periods, second: Periods) -> Periods:
    return [(max(a, c), min(b, d)) for a, b in first for c, d in second if max(a, c) <= min(b, d)]


def _merged(periods: Periods) -> Periods:
    merged: Periods = []
    for start, end in sorted(periods):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _complement(periods: Periods) -> Periods:
    ends, starts = [ALWAYS - 1, *(end for _, end in periods)], [*(start for start, _ in periods), NEVER + 1]
    return [(end + 1, start - 1) for end, start in zip(ends, starts, strict=True) if end + 1 < start]


@dataclass(frozen=True)
class Matcher:
    """A selection, ready to test values: as times in `periods`, as numbers within `bounds`, or else as states."""

    selection: Selection
    place: str  # in the config, for errors
    hierarchy: Hierarchy
    level: str | None = None
    clock: Clock | None = None  # with `periods`, on a time dimension
    periods: Periods | None = None
    bounds: tuple[float, float] | None = None
    separator: str = ","  # of the file, which tells how it writes numbers

    @property
    def ref(self) -> Reference:
        return self.selection.attribute

    @property
    def is_on_states(self) -> bool:
        return self.periods is None and self.bounds is None

    def __call__(self, values: pl.Series) -> Mask:
        """(n_values,) which of the column's raw values are selected."""
        values = values if values.dtype.is_nested() else nameless(values)  # an error about a nested one names it
        if self.clock and self.periods is not None:
            times = self.clock.ticks(values, NEVER + 1)
            edges = np.array([edge for start, end in self.periods for edge in (start, end + 1)], np.int64)
            return np.asarray(np.searchsorted(edges, times, side="right") % 2 == 1)
        if self.bounds:
            hits = as_number(values, str(self.ref), self.separator)[0].is_between(*self.bounds).fill_null(False)
        else:
            hits = self.hierarchy.members(as_text(values), self._is_chosen(), self.level)
        return (hits != self.selection.negate).to_numpy()

    def _is_chosen(self) -> pl.Expr:
        state, states = pl.col("state"), self.selection.selected_states
        if self.selection.pattern is not None:
            return state.str.contains(self.selection.pattern)
        if not states:
            return state.is_not_null()
        # A whole number is also met as a spreadsheet writes it, and a truth value in any case.
        spellings = [*states, *(f"{s}.0" for s in states if s in ("0", "1"))]
        spellings += [f(s) for s in states if s.lower() in ("true", "false") for f in (str.lower, str.upper, str.title)]
        return state.is_in(spellings)

    def absent(self, codes: pl.Series, is_saved: bool = False, is_private: bool = False) -> str | None:
        """What to tell the user if a selected state occurs nowhere among these codes.

        A message that is saved suggests no cell of the data and, where the states are private, gives only a position.
        """
        if not self.is_on_states or not self.selection.selected_states:
            return None
        occurring = self.hierarchy.expand(as_text(codes))
        occurring = occurring if self.level is None else occurring.filter(pl.col("level") == self.level)
        met = occurring.filter(self._is_chosen())["state"].unique()
        spelt = {*met, *met.str.to_lowercase(), *met.str.strip_suffix(".0")}
        for state in self.selection.selected_states:
            if state not in spelt and not (state.lower() in ("true", "false") and state.lower() in spelt):
                if is_saved and is_private:
                    position = self.selection.selected_states.index(state)
                    return f"{self.place}.selectedStates[{position}]: occurs nowhere in {self.ref}."
                if is_saved:
                    return f'{self.place}.selectedStates: "{state}" occurs nowhere in {self.ref}.'
                known = occurring["state"].unique().sort()
                alike = known.filter(known.str.to_lowercase().str.starts_with(state[:1].lower()))
                nearest = suggest(state, (alike if len(known) > 5000 and len(alike) else known).head(50_000))
                return f'{self.place}.selectedStates: "{state}" occurs nowhere in {self.ref}.{nearest}'
        return None


def _holds_times(database: Database, ref: Reference) -> bool:
    """Years of birth count as times elsewhere, but are selected as numbers."""
    if ref == database.birth and not database.unit:
        sample = as_text(nameless(database.source(ref.object).read([ref.dimension], _SAMPLE).to_series()))
        return not sample.str.contains(r"^\d{4}(\.0)?$").any()
    return database.kind(ref) == "time"


def matcher(database: Database, selection: Selection, place: str) -> Matcher:
    ref = database.require(selection.attribute, f"{place}.attribute")
    hierarchy = database.hierarchy(ref)
    source = database.source(ref.object)
    is_text = source.schema[ref.dimension] == pl.String and not source.is_text
    if selection.pattern is None and (selection.is_range or not is_text or ref in database.named_times()):
        if _holds_times(database, ref) and (selection.is_range or selection.selected_states):
            ranges: list[tuple[Moment | None, Moment | None]] = [(s, s) for s in selection.selected_states]
            ranges = ranges or [(selection.start, selection.to)]
            periods = _merged([database.limits(start, end, place) for start, end in ranges])
            periods = _complement(periods) if selection.negate else periods
            return Matcher(selection, place, hierarchy, clock=database.clock(ref), periods=periods)
        if selection.is_range:
            edges = [
                -np.inf if selection.start is None else selection.start,
                np.inf if selection.to is None else selection.to,
            ]
            low, high = pl.select(parse_number(pl.lit(pl.Series([str(edge) for edge in edges])))).to_series()
            if low is None or high is None or low > high:
                raise InputError(f'{place}: "from" and "to" should be rising numbers, as {ref} holds no times.')
            return Matcher(selection, place, hierarchy, bounds=(low, high), separator=source.separator)
    level = None if ref.attribute is None else hierarchy.level(ref.attribute, ref.dimension, f"{place}.attribute")
    return Matcher(selection, place, hierarchy, level)


def matchers(database: Database, selections: Sequence[Selection], key: str) -> tuple[Matcher, ...]:
    return tuple(matcher(database, selection, f"{key}[{k}]") for k, selection in enumerate(selections))
