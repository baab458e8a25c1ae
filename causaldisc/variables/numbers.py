"""How the numbers in a table of events are searched where no space says: by which column, if any, and whether at all.

A dose means something only beside its drug, and a result beside its test. In a wide table each column stands alone.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import polars as pl

from causaldisc.data.database import Database
from causaldisc.data.kinds import AMOUNT_WORDS
from causaldisc.data.signal_columns import is_switch
from causaldisc.data.values import as_number

_LEAST_EXPLAINED = 0.1  # of the variance of a number's ranks, for a column to say what it is a number of
_MOST_NUMBERS_OF_EVENT = 2  # a table with more is a wide one of readings, unless a column explains them
_LEAST_REPEATS = 30  # of a state in the sample; fewer cannot show that another column follows from it
_NEARLY_ALWAYS = 0.98
_MOST_CHANGING = 0.1  # of the instances, in which a column of theirs may have been corrected
_FEW_VALUES = 12  # doses and grades may well stay the same for an instance
_AMOUNT = re.compile(rf"(?i){AMOUNT_WORDS}|(^|[^a-z])(mg|ml|units)($|[^a-z])")


def is_amount(column: str) -> bool:
    """Whether a number is named as the size of an event, and not as a reading. The event itself may then be a cause."""
    return bool(_AMOUNT.search(column))


class TableSample:
    """The first rows of a table of events. They are read only if a question needs them."""

    def __init__(self, database: Database, name: str, numbers: Sequence[str], categories: Sequence[str]) -> None:
        self._database, self._name, self._numbers, self._categories = database, name, numbers, categories
        self._owner, self._long = list(database.objects[name].foreign_key), database.measurements(name)

    @cached_property
    def _rows(self) -> pl.DataFrame:
        named = [self._long.name] if self._long else []
        columns = list(dict.fromkeys([*self._owner, *named, *self._categories, *self._numbers]))
        source = self._database.source(self._name)
        rows, separator = source.sample(columns), source.separator
        numbers = (as_number(rows[name], f"{self._name}.{name}", separator)[0].alias(name) for name in self._numbers)
        return rows.with_columns(number.fill_nan(None) for number in numbers)

    def _follows_from(self, column: str, others: Sequence[str]) -> bool:
        """Whether rows that agree in the other columns nearly always agree in this one."""
        rows = self._rows.select(*others, column).drop_nulls()
        n_groups = rows.n_unique(others) if len(rows) else 0
        repeats = len(rows) - n_groups
        return repeats >= _LEAST_REPEATS and rows.n_unique() - n_groups <= (1 - _NEARLY_ALWAYS) * repeats

    def _explained(self, number: str, category: str) -> float:
        """The adjusted share of the variance of a number's ranks that lies between states. Missing ranks lowest."""
        ranks = self._rows.select(state=category, rank=pl.col(number).fill_null(-float("inf")).rank())
        within = ranks.select((pl.col("rank") - pl.col("rank").mean().over("state")).pow(2).sum()).item()
        spare, variance = len(ranks) - ranks["state"].n_unique(), ranks["rank"].var()
        return 1 - within / spare / variance if spare and variance else 0

    def grouping(self, number: str) -> str | None:
        """The column whose states a number is searched within."""
        if self._long:
            return self._long.name
        # A signal has a state only in the rows where it changes, so a number within its states would lose the others.
        stated = self._database.settings_of(self._name).signals or ()
        if not (categories := [c for c in self._categories if c not in stated and not is_switch(self._rows[c])]):
            return None
        shares = {category: round(self._explained(number, category), 2) for category in categories}
        if shares[best := max(shares, key=shares.__getitem__)] >= _LEAST_EXPLAINED:
            return best
        if len(self._numbers) > _MOST_NUMBERS_OF_EVENT:
            return None
        return max(shares, key=lambda name: (self._rows[name].null_count() == 0, self._rows[name].n_unique()))

    def is_of_instance(self, number: str) -> bool:
        """Whether a number only repeats a column of the instances, which may hold the future."""
        if is_amount(number) or (self._long and number in self._long.value):
            return False
        if not self._follows_from(number, self._owner) or self._rows[number].n_unique() <= _FEW_VALUES:
            return False
        # A rounded reading in a long series, or a counter that seldom moves, has few values for its rows too.
        pairs = self._rows.select(*self._owner, number).drop_nulls().unique()
        off_the_usual = len(pairs) - pairs[number].unique_counts().top_k(1).item()
        return bool(len(pairs) - pairs.n_unique(self._owner) <= _MOST_CHANGING * off_the_usual)

    def describes_test(self, category: str) -> bool:
        """Whether a column of a long table, such as the unit, only tells again which test was done."""
        long = self._long
        return bool(long and category not in (long.name, *long.value) and self._follows_from(category, [long.name]))
