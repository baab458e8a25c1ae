"""The values of a long table of measurements, which may mix numbers with words such as "positive" or true and false."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from causaldisc.data.kinds import Kind, may_be_amount
from causaldisc.data.sources import Source
from causaldisc.data.values import CENSORED, DRESSED, MISSING, as_text, nameless, parse_number

_SAME = 0.9  # of the numbers in a column of text, which another column must repeat to stand in for them
_TRUTHS = {"true": "True", "false": "False"}


@dataclass(frozen=True)
class Contents:
    """What a column of values offers to a search."""

    has_numbers: bool
    has_states: bool
    has_words: bool = False  # whether its states are just its words; if not, a number in it is a state too

    @property
    def kind(self) -> Kind:
        return "number" if self.has_numbers else "category" if self.has_states else "ignore"


def _words(values: pl.Series) -> pl.Series:
    """The values as text, with null for all that is a number, nearly one (such as "<5"), or a way to write missing."""
    text, value = as_text(nameless(values)), pl.col("value")
    if values.dtype.is_numeric():
        return text.clear(len(text))
    distinct = text.filter(text.cast(pl.Float64, strict=False).is_null()).unique().drop_nulls().to_frame("value")
    words = distinct.filter(
        parse_number(value).is_null(),
        ~value.str.contains(f"{DRESSED}|{CENSORED}"),
        ~value.str.to_lowercase().is_in(MISSING),
    )
    return text.set(~text.is_in(words.to_series().implode()).fill_null(False), None)


def states_of(values: pl.Series, contents: Contents) -> pl.Series:
    """Each value's state, or null. True and false are spelt alike in any case and type."""
    text = _words(values) if contents.has_words else as_text(nameless(values))
    truths = [state for state in text.unique().drop_nulls() if state.lower() in _TRUTHS]
    return text.replace({state: _TRUTHS[state.lower()] for state in truths}).alias(values.name)


def without_words(values: pl.Series) -> pl.Series:
    """The values with null in place of each word."""
    if values.dtype.is_numeric():
        return values
    return as_text(nameless(values)).set(_words(values).is_not_null(), None).alias(values.name)


def _numbers(values: pl.Series) -> pl.Series:
    numbers = pl.select(parse_number(pl.lit(as_text(nameless(values))))).to_series()
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def _scanned(source: Source, column: str) -> Contents:
    """From all rows of the parts that store text, since a table may be sorted by its tests."""
    has_numbers = has_words = False
    for part in source.filled:
        with part.reading():
            query = part.select([column], is_sample=True)
            if query.collect_schema()[column].is_numeric():
                has_numbers = True
                continue
            text = pl.first().cast(pl.String)
            is_plain = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
            # One number stands for all, so that few distinct values are left.
            distinct = query.select(pl.when(is_plain).then(pl.lit("0")).otherwise(text)).unique()
            values = part.collected(("words", column), distinct).to_series()
        has_numbers |= _numbers(values).count() > 0
        has_words |= _words(values).count() > 0
    return Contents(has_numbers, has_words, has_words)


def _is_binary(source: Source, column: str) -> bool:
    """Whether a column holds 0 and 1 and nothing else."""

    def has_no_other(rows: pl.DataFrame) -> bool:
        return as_text(nameless(rows.to_series())).drop_nulls().is_in(["0", "1"]).all()

    return has_no_other(source.sample([column])) and has_no_other(source.read([column], distinct=True))


def _is_copy(source: Source, column: str, siblings: Sequence[str]) -> bool:
    """Whether a sibling has a column's numbers and at least as many, as where a result is also given as text."""
    numbers = {values.name: _numbers(values) for values in source.sample(siblings)}
    fullest = max(siblings, key=lambda name: (numbers[name].count(), source.schema[name].is_numeric()))
    return fullest != column and (numbers[column] == numbers[fullest]).sum() > _SAME * numbers[column].count()


def contents_of(source: Source, column: str, siblings: Sequence[str], stated: str | None) -> Contents:
    """siblings: all the table's columns of values. stated: the column's kind, if the config gives one."""
    if stated:
        return Contents(has_numbers=stated == "number", has_states=stated == "category")
    if not may_be_amount(column) or source.schema[column] == pl.Boolean or _is_binary(source, column):
        return Contents(has_numbers=False, has_states=True)
    contents = _scanned(source, column)
    is_copy = contents.has_numbers and len(siblings) > 1 and _is_copy(source, column, siblings)
    return replace(contents, has_numbers=False) if is_copy else contents
