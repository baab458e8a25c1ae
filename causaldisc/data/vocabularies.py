"""The tables of codes that catalogues name. Each is read once, and a large one is cut down to the codes that occur."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from causaldisc.config.objects import Ancestors, Catalogue, Sourced
from causaldisc.config.selections import Reference
from causaldisc.data.sources import Source
from causaldisc.data.values import as_text, nameless

_BATCH = 1_000_000  # rows
_SMALL_TABLE = 200_000  # rows; keeping them all costs less than finding out which codes the events hold
_PAIRS = {"code": pl.String, "state": pl.String}


@dataclass(frozen=True)
class Ancestry:
    """The classes above some codes."""

    pairs: pl.DataFrame  # code, and a state above it at any distance
    breadths: pl.DataFrame  # state, and breadth: the number of its descendants


def _identity(settings: Sourced, columns: Sequence[object]) -> Hashable:
    """Equal for settings that read the same columns of the same table in the same way."""
    sources = settings.source if isinstance(settings.source, list | tuple) else [settings.source]
    names = tuple(str(source) if isinstance(source, str | Path) else id(source) for source in sources)
    return names, *(repr(getattr(settings, key)) for key in Sourced.model_fields if key != "source"), *columns


def _label_columns(catalogue: Catalogue) -> list[str]:
    assert catalogue.key
    return [catalogue.key, catalogue.label or catalogue.key, *catalogue.levels]


def _ancestors_identity(table: Ancestors) -> Hashable:
    return _identity(table, [table.descendant, table.ancestor, table.parents_only])


def _batches(source: Source, settings: Sourced, columns: list[str], place: str) -> Iterator[list[pl.Series]]:
    """These columns as they are stored. A whole vocabulary may not fit in memory."""
    # Counting a file's rows checks its quotes, and is a pass of its own.
    for column in columns if settings.quoting else ():
        source.require(column, place)
    # Unquoted pairs of codes hold no text that could shift a row's cells, so their other columns are not parsed.
    is_plain = isinstance(settings, Ancestors) and not settings.quoting
    for part in source.filled if settings.quoting else source.parts:
        with part.reading():
            for batch in part.select(list(dict.fromkeys(columns)), is_plain).collect_batches(chunk_size=_BATCH):
                yield [batch[column] for column in columns]


def _spelt_like(codes: pl.Series | None, batches: Iterator[list[pl.Series]]) -> Iterator[list[pl.Series]]:
    """With 7.0 as 7 in columns that were saved from floats, unless the codes have decimals, as ICD-9's do."""

    def plain(column: pl.Series) -> pl.Series:
        text = nameless(column)
        if text.dtype != pl.String or not text.head(1).str.ends_with(".0").all():
            return column
        return text.str.strip_suffix(".0") if text.str.contains(r"^\d+\.0$").all() else column

    if codes is None or codes.str.contains(".", literal=True).any():
        return batches
    return (list(map(plain, batch)) for batch in batches)


def _whole_numbers(values: pl.Series) -> pl.Series | None:
    """The values as integers, if all are. They are compared many times as fast as text."""
    if not (values.dtype.is_numeric() or values.dtype == pl.String):
        return None
    values = nameless(values)
    numbers = values.cast(pl.Int64, strict=False)
    is_exact = values.dtype.is_integer() or values.dtype == pl.String or (numbers == values).all()
    return numbers if is_exact and numbers.null_count() == values.null_count() else None


def _fingerprints(values: pl.Series) -> pl.Series:
    """Four bytes for each code, whatever type it is stored in. Two codes rarely share them."""
    if (numbers := _whole_numbers(values)) is None:
        text = nameless(as_text(values))
        numbers = text.cast(pl.Int64, strict=False).fill_null(text.hash().reinterpret(signed=True))
    return numbers.cast(pl.UInt32, wrap_numerical=True)


def _rows_of(columns: list[pl.Series], codes: pl.Series | None) -> pl.DataFrame:
    """The rows whose first column is one of these codes, or all for None, as text. Lists give a row an item."""
    rows = pl.DataFrame({str(k): column for k, column in enumerate(columns)})
    if codes is not None and (numbers := _whole_numbers(columns[0])) is not None:
        rows = rows.filter(numbers.is_in(codes.cast(pl.Int64, strict=False).implode()))
    for name in (name for name, dtype in rows.schema.items() if dtype == pl.List):
        rows = rows.explode(name)
    rows = pl.DataFrame([as_text(column) for column in rows])
    return rows if codes is None else rows.filter(pl.col("0").is_in(codes.implode()))


def _joined(batches: list[pl.DataFrame], width: int) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema={str(k): pl.String for k in range(width)}), *batches])


def _listed_ancestry(batches: Iterator[list[pl.Series]], codes: pl.Series) -> Ancestry:
    """From a table that lists each code's ancestors at every distance."""
    kept, seen = [], [pl.Series(dtype=pl.UInt32)]
    for below, above in batches:
        kept.append(_rows_of([below, above], codes))
        # Which ancestors matter is known only at the end, so all are remembered, in little space.
        seen.append(_fingerprints(above.explode() if above.dtype == pl.List else above))
    pairs = _joined(kept, 2).rename({"0": "code", "1": "state"}).drop_nulls()
    tops = pairs.select("state").unique()
    tops = tops.with_columns(print=_fingerprints(tops["state"]))
    counts = (
        pl.concat(seen, rechunk=False)
        .to_frame("print")
        .lazy()
        .filter(pl.col("print").is_in(tops["print"].implode()))
        .group_by("print")
        .agg(breadth=pl.len().cast(pl.Int64))
    )
    return Ancestry(pairs, tops.join(counts.collect(engine="streaming"), on="print").drop("print"))


def _climbed_ancestry(batches: Iterator[list[pl.Series]], codes: pl.Series) -> Ancestry:
    """From a table of parents alone. A breadth counts the descendants that are these codes or lie above them."""
    parents = _joined([_rows_of(batch, None) for batch in batches], 2).drop_nulls().unique()
    steps = parents.rename({"0": "state", "1": "parent"})

    def above(starts: pl.Series) -> pl.DataFrame:
        pairs, reached = pl.DataFrame(schema=_PAIRS), pl.DataFrame({"code": starts, "state": starts})
        while len(reached):  # only new pairs go on, so a cycle ends too
            reached = reached.join(steps, on="state").select("code", state="parent").unique()
            reached = reached.join(pairs, on=["code", "state"], how="anti")
            pairs = pairs.vstack(reached)
        return pairs

    pairs = above(codes)
    with_classes = pl.concat([pairs, above(pairs["state"].unique())]).unique()
    return Ancestry(pairs, with_classes.group_by("state").agg(breadth=pl.len().cast(pl.Int64)))


class Vocabularies:
    """Reads a table on its first use, for all the columns whose catalogues name it."""

    def __init__(
        self,
        catalogues: Sequence[tuple[Reference, Catalogue, str]],
        base: Path,
        distinct: Callable[[Reference], pl.Series],
    ) -> None:
        """catalogues: each with its column and its place in the config. distinct: gives a column's values."""
        self._catalogues, self._base, self._distinct = catalogues, base, distinct
        self._codes: dict[Reference, pl.Series] = {}
        self._ancestries: dict[Hashable, Ancestry] = {}
        self._tables: dict[Hashable, pl.DataFrame] = {}
        self.warnings: list[str] = []  # about the files that the tables read so far skip

    def _source(self, settings: Sourced, place: str) -> Source:
        source = Source(settings, self._base, f"{place}.source")
        self.warnings += source.warnings
        return source

    def of(self, ref: Reference) -> list[tuple[Catalogue, str]]:
        """A column's catalogues, with their places."""
        return [(catalogue, place) for column, catalogue, place in self._catalogues if str(column) == str(ref)]

    def _occurring(self, ref: Reference) -> pl.Series:
        if ref not in self._codes:
            self._codes[ref] = nameless(as_text(self._distinct(ref))).drop_nulls().unique()
        return self._codes[ref]

    def ancestry(self, ref: Reference, table: Ancestors, place: str) -> Ancestry:
        """The classes above the codes that occur in a column."""
        if (identity := _ancestors_identity(table)) not in self._ancestries:
            users = [r for r, c, _ in self._catalogues if c.ancestors and _ancestors_identity(c.ancestors) == identity]
            source = self._source(table, place)
            batches = _batches(source, table, [table.descendant, table.ancestor], place)
            codes = pl.concat(map(self._occurring, users)).unique()
            read = _climbed_ancestry if table.parents_only else _listed_ancestry
            self._ancestries[identity] = read(_spelt_like(codes, batches), codes)
        shared = self._ancestries[identity]
        return Ancestry(shared.pairs.filter(pl.col("code").is_in(self._occurring(ref).implode())), shared.breadths)

    def _labelled(self, users: list[tuple[Reference, Catalogue, str]], source: Source) -> pl.Series | None:
        """The states whose rows these catalogues need of their table; None for all."""
        for ref, catalogue, _ in users:
            if len(self.of(ref)) > 1 or catalogue.prefix_lengths or catalogue.separator or catalogue.levels:
                return None  # the states of other levels may have rows too
        if not any(catalogue.ancestors for _, catalogue, _ in users) and sum(source.sizes) <= _SMALL_TABLE:
            return None
        states = [self._occurring(ref) for ref, _, _ in users]
        for ref, catalogue, place in users:
            states.append(pl.Series(list(catalogue.groups), dtype=pl.String))
            if catalogue.ancestors:
                states.append(nameless(self.ancestry(ref, catalogue.ancestors, f"{place}.ancestors").pairs["state"]))
        return pl.concat(states).unique()

    def table(self, catalogue: Catalogue, place: str) -> pl.DataFrame:
        """A catalogue's columns as text: its key, its label, and then its levels."""
        columns = _label_columns(catalogue)
        if (identity := _identity(catalogue, columns)) not in self._tables:
            users = [u for u in self._catalogues if u[1].key and _identity(u[1], _label_columns(u[1])) == identity]
            source = self._source(catalogue, place)
            states = self._labelled(users, source)
            batches = _spelt_like(states, _batches(source, catalogue, columns, place))
            self._tables[identity] = _joined([_rows_of(batch, states) for batch in batches], len(columns))
        return self._tables[identity]
