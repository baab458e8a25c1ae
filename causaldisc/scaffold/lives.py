"""Which columns of the instances hold their birth, and the start and end of their observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causaldisc.runtime.arrays import Floats, Keys
from causaldisc.scaffold import names, samples, timing
from causaldisc.scaffold.questions import STRONG, WEAK, Answers, Reading, contenders
from causaldisc.scaffold.samples import Key, PerInstance, is_date, known, numbers
from causaldisc.scaffold.tables import Table, is_named, words

_HOLDS = 0.95  # the share of events that a limit must hold; the rest may be late entries or slips
_MOSTLY_HOLDS = 0.5  # with fewer, not even a name makes a column a limit
_NEAR = 0.05  # of the span of all times: some events come so close to a true limit
_FILLED = 0.95  # instances without a start are left out, so hardly any may lack it
_FLAG_STATES = 12  # a column with so few small numbers, such as 0 and 1, holds states
_OF_OBSERVATION = r"^(obs|observ.*|study|trial|fu|follow|up|last|seen|contact|life|record|of|at|on|t)$"
_YEAR = 365.25  # days


@dataclass(frozen=True)
class Events:
    """The sampled rows of one table of events that have a time. Dates are days since 1970."""

    ids: Keys
    times: Floats
    column: str
    are_dates: bool

    @staticmethod
    def of(table: Table, owner: Key, column: str) -> "Events":
        times = numbers(table, column)
        assert times is not None
        is_known = ~np.isnan(times)
        return Events(samples.keys(table, owner)[is_known], times[is_known], column, is_date(table, column))

    @cached_property
    def last(self) -> PerInstance:
        return PerInstance.highest(self.ids, self.times)


@dataclass(frozen=True)
class Life:
    """Columns of the instances."""

    birth: str | None = None
    start: str | None = None
    end: str | None = None


class Limits:
    """Judges the columns of a table with one row an instance against the times of its events."""

    def __init__(self, table: Table, key: Key, events: Sequence[Events]) -> None:
        self.table, self.key, self.events = table, key, events
        self.on_calendar = events[0].are_dates
        self.times = np.concatenate([each.times for each in events])
        self.first, self.last = np.quantile(self.times, [0.001, 0.999])
        self.span = self.last - self.first
        self.columns = [c for c in timing.candidates(table) if c not in key and self._could_be_time(c)]

    def _values(self, column: str) -> Floats:
        values = numbers(self.table, column)
        assert values is not None
        if self.on_calendar and not is_date(self.table, column):
            return (values - 1970) * _YEAR
        return values

    def _holds_years(self, column: str) -> bool:
        return self.table.share(column, r"^(18|19|20|21)\d\d$") > samples.NEARLY_ALL

    def _could_be_time(self, column: str) -> bool:
        if self.on_calendar or is_date(self.table, column):
            return self.on_calendar and is_date(self.table, column)
        values = known(self._values(column))
        is_flag = 1 < self.table.distinct(column) <= _FLAG_STATES and np.abs(values).max() <= _FLAG_STATES
        is_of_other_unit = self._holds_years(column) and is_named(column, "year") and abs(self.last - 2000) > 200
        if is_of_other_unit or (is_flag and self.span > _FLAG_STATES and not is_named(column, names.START)):
            return False
        is_other = is_named(column, f"{names.AMOUNT}|{names.ID}|{names.CODE}")
        return not is_other or timing.name_points(column) > 0 or self._is_like_events(column)

    def _is_like_events(self, column: str) -> bool:
        """Whether a name shares a word with the events' time, as "entry_age" does where they are timed by age."""
        return any({*words(column).split()} & {*words(each.column).split()} for each in self.events)

    def pairs(self, column: str) -> list[tuple[Floats, Floats]]:
        """For each table of events: their times, and the column's value for their instances."""
        values = self._values(column)
        limit = PerInstance.highest(samples.keys(self.table, self.key), values)
        is_daily = self.on_calendar and not (known(values) % 1).any()
        pairs = [(np.floor(each.times) if is_daily else each.times, limit.at(each.ids)) for each in self.events]
        return [(times[~np.isnan(own)], own[~np.isnan(own)]) for times, own in pairs if not np.isnan(own).all()]

    def gaps(self, column: str) -> Floats:
        """How long after the column's time each event lies."""
        return np.concatenate([np.empty(0), *(times - own for times, own in self.pairs(column))])

    def _bound_points(self, column: str, sign: int) -> float:
        """The evidence that some table's events stop at the column: from below for a sign of 1, from above for -1."""
        points = [0.0]
        for times, own in self.pairs(column):
            gaps = sign * (times - own)
            if (gaps >= 0).mean() >= _HOLDS:
                is_own = samples.is_own_bound(sign * own, sign * times)
                is_near = np.quantile(gaps, _NEAR / 5) <= _NEAR * self.span
                is_shared = np.unique(own, return_counts=True)[1].max() > len(own) / 2
                is_edge = is_near and (is_shared or self.on_calendar)
                points.append(STRONG + WEAK if is_own else STRONG if is_edge else 0)
        return max(points)

    def _name_points(self, column: str, role: str) -> float:
        """A number named "end_pressure" is no end, and one named "obs_end" is."""
        rest = [word for word in words(column).split() if not is_named(word, f"{role}|{_OF_OBSERVATION}")]
        is_time = self.on_calendar or not rest or timing.name_points(column) > 0 or self._is_like_events(column)
        return STRONG * (is_time and is_named(column, role))

    def _reading(self, column: str, points: float) -> Reading:
        points -= STRONG * is_named(column, names.BOOKKEEPING)
        return Reading(column, points, samples.describe(self.table, column))

    def ends(self) -> list[Reading]:
        readings = [Reading(None, WEAK, "no column: the end is inferred from the events")]
        for column in self.columns:
            gaps, is_named_so = self.gaps(column), self._name_points(column, names.END) > 0
            holds = (gaps <= 0).mean() if len(gaps) else 0
            is_filled = self.table.filled(column) > samples.NEARLY_ALL
            if holds >= (_MOSTLY_HOLDS if is_named_so else samples.NEARLY_ALL) and (is_filled or is_named_so):
                points = self._bound_points(column, -1) + STRONG * is_named_so + WEAK * self.on_calendar
                readings.append(self._reading(column, points - WEAK * (not is_filled) - WEAK * bool(holds < _HOLDS)))
        return readings

    def births(self) -> list[Reading]:
        readings = [Reading(None, WEAK, "no column: age is not known")]
        years = [c for c in timing.candidates(self.table) if self.on_calendar and self._holds_years(c)]
        for column in (*self.columns, *(c for c in years if c not in self.key)):
            gaps = self.gaps(column)
            if len(gaps) and (gaps >= 0).mean() >= _HOLDS and self.table.distinct(column) > 1:
                # On an axis of numbers, any small amount lies before the events, but hardly one below zero.
                is_far = np.median(gaps) > (max(self.span, 10 * _YEAR) if self.on_calendar else self.span / 2)
                is_far |= self.on_calendar and np.quantile(gaps, _NEAR) > 10 * _YEAR
                is_far &= self.on_calendar or np.nanmedian(self._values(column)) < min(self.first, 0)
                points = STRONG * (bool(is_far) + is_named(column, names.BIRTH) - is_named(column, names.START))
                readings.append(self._reading(column, points))
        return readings

    def starts(self, birth: str | None, end: str | None) -> list[Reading]:
        readings = [Reading(None, WEAK, "no column: observation starts with an instance's first event")]
        for column in self.columns:
            if column in (birth, end) or self.table.filled(column) < _FILLED or is_named(column, names.BIRTH):
                continue
            values, gaps = self._values(column), self.gaps(column)
            if end and (known(self._values(end) - values) < 0).sum() > (1 - _HOLDS) * len(values):
                continue
            # Events before the start are history, but some must follow it.
            if len(gaps) and (gaps > 0).mean() > _NEAR and not is_named(column, names.END):
                is_zero = not self.on_calendar and not known(values).any()
                points = max(self._bound_points(column, 1), STRONG * is_zero) + WEAK * self.on_calendar
                readings.append(self._reading(column, points + self._name_points(column, names.START)))
        return readings

    def _innermost(self, columns: list[str], sign: int) -> str | None:
        """Of several limits that all hold, the one inside the others: the time within it is surely observed."""

        def is_inside(a: str, b: str) -> bool:
            return bool((sign * known(self._values(a) - self._values(b)) >= 0).mean() >= samples.NEARLY_ALL)

        holding = all(self._bound_points(column, sign) for column in columns)
        return next((a for a in columns if holding and all(is_inside(a, b) for b in columns)), None)

    def likely(self) -> Life:
        """The readings that lead, without a question."""
        birth, end = contenders(self.births())[0].column, contenders(self.ends())[0].column
        return Life(birth, contenders(self.starts(birth, end))[0].column, end)

    def chosen(self, answers: Answers) -> Life:
        table = self.table
        said = {answers.column(flag, table) for flag in ("birth", "start", "end")} - {None}

        def choose(flag: str, question: str, readings: list[Reading], sign: int = 0) -> str | None:
            free = [reading for reading in readings if reading.column not in said]
            settle = (lambda columns: self._innermost(columns, sign)) if sign else None
            return answers.choose(flag, table, question, free, settle)

        end = choose("end", "which column ends an instance's observation?", self.ends(), -1)
        birth = choose("birth", "which column holds the birth?", self.births())
        start = choose("start", "which column starts an instance's observation?", self.starts(birth, end), 1)
        return Life(birth, start, end)
