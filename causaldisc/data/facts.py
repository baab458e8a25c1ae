"""A long table of facts, such as MEDS's static rows, as a table with one row an instance."""

import polars as pl

from causaldisc.config.objects import Facts
from causaldisc.data.sources import Source
from causaldisc.data.values import as_number, as_text
from causaldisc.runtime.errors import InputError, suggest


def fact_rows(source: Source, key: tuple[str, ...], facts: Facts) -> pl.DataFrame:
    """The rows that state a fact: their ids as text, and the columns "\\0column", "\\0state" and "\\0number"."""
    columns = [*key, facts.name, *filter(None, [facts.value])]
    frames = []
    for part in source.filled:
        with part.reading():
            rows = part.select(list(dict.fromkeys([*columns, *filter(None, [facts.time])])))
            rows = rows.filter(pl.selectors.by_name(facts.time).is_null()) if facts.time else rows
            raw = rows.collect(engine="streaming")
        names = as_text(raw[facts.name]).str.splitn(facts.separator or "\0", 2).struct.unnest().get_columns()
        numbers = as_number(raw[facts.value], part.name, source.separator)[0] if facts.value else None
        named = dict(zip(("\0column", "\0state"), names, strict=True)) | {"\0number": pl.lit(numbers, pl.Float64)}
        frames.append(pl.DataFrame([as_text(raw[column]) for column in key]).with_columns(**named))
    return pl.concat(frames)


def facts_table(source: Source, key: tuple[str, ...], facts: Facts, place: str) -> pl.DataFrame:
    """A row for each id in the source, with a column for each fact that is asked for.

    A column holds numbers if its facts have any, or else states, or else whether the instance has the fact.
    """
    table = pl.DataFrame([as_text(column) for column in source.read(key, distinct=True)]).unique().drop_nulls()
    rows, state, number = fact_rows(source, key, facts), pl.col("\0state"), pl.col("\0number")
    for column in facts.columns:
        stated = rows.filter(pl.col("\0column") == column)
        if stated.is_empty():
            known = rows["\0column"].drop_nulls().unique().sort()
            raise InputError(f'{place}.columns: "{column}" is no fact in {source.name}.' + suggest(column, known))
        is_flag = not stated["\0number"].count() and not stated["\0state"].count()
        # An instance may have a fact several times.
        states = pl.when(state.count() > 0).then(state.drop_nulls().unique().sort().str.join(" + "))
        value = pl.len() > 0 if is_flag else number.median() if stated["\0number"].count() else states
        table = table.join(stated.group_by(key).agg(value.alias(column)), on=key, how="left")
        table = table.with_columns(table[column].fill_null(False)) if is_flag else table
    return table.sort(key)
