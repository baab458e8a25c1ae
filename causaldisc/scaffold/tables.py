"""The tables in a folder, each with a sample of its rows."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data.formats import TABLES
from causaldisc.data.kinds import Kind, guess
from causaldisc.data.readers import tables_in
from causaldisc.data.sources import Source
from causaldisc.data.values import as_text, nameless
from causaldisc.runtime.errors import InputError

_ROWS, _CELLS = 200_000, 5_000_000  # at most, in the sample that the guesses rest on
_MOST_TITLE_LINES = 5
_UNNAMED_SHEET = re.compile(r"(?i)(sheet|tabelle|feuil|hoja|foglio|blad) ?\d*")
_NOT_DATA = re.compile(r"(?i)[._~]|(results|licen[cs]e|readme|changelog|notice|sha\d+sums)\b")


def words(name: str) -> str:
    """A column's name in lower case, with single spaces between its words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_named(name: str, pattern: str) -> bool:
    return bool(re.search(pattern, words(name)))


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    settings: dict[str, Any]  # the config's keys for reading it
    source: Source
    most_rows: int = _ROWS  # in its sample
    chosen: list[str] | None = None  # the columns to look at, if not all
    memory: dict[Any, Any] = field(default_factory=dict)  # what has been worked out from the sample

    @cached_property
    def columns(self) -> list[str]:
        schema = self.source.schema
        return self.chosen or [name for name, dtype in schema.items() if not dtype.is_nested() and dtype != pl.Binary]

    @cached_property
    def rows(self) -> int:
        return sum(self.source.sizes)

    @cached_property
    def sample(self) -> pl.DataFrame:
        """The first rows, as text."""
        frame = self.source.read(self.columns, max(200, min(self.most_rows, _CELLS // len(self.columns))))
        columns = (
            (nameless(c).dt.total_microseconds() / 1e6).alias(c.name) if c.dtype == pl.Duration else c for c in frame
        )
        return pl.DataFrame([as_text(column) for column in columns])

    @property
    def is_sampled_whole(self) -> bool:
        return len(self.sample) == self.rows

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """As a table of events, where whole numbers are codes."""
        kinds = guess(self.source, self.columns, of_events=True)
        return {column: kinds[column] for column in self.columns}

    def distinct(self, *columns: str) -> int:
        if frozenset(columns) not in self.memory:
            rows = pl.DataFrame({str(k): self.sample[column] for k, column in enumerate(columns)})
            self.memory[frozenset(columns)] = rows.drop_nulls().n_unique()
        return int(self.memory[frozenset(columns)])

    def filled(self, column: str) -> float:
        return self.sample[column].count() / max(len(self.sample), 1)

    def share(self, column: str, pattern: str) -> float:
        """Of a column's distinct values, those that match."""
        if (column, pattern) not in self.memory:
            values = nameless(self.sample[column]).drop_nulls().unique()
            self.memory[column, pattern] = int(values.str.contains(pattern).sum()) / max(len(values), 1)
        return float(self.memory[column, pattern])

    def column(self, *names: str) -> str | None:
        """The first of these lower-case names that it has, as it spells it."""
        spelt = {column.lower(): column for column in self.columns}
        return next((spelt[name] for name in names if name in spelt), None)


def _read(name: str, paths: list[Path], options: dict[str, Any]) -> Table:
    settings = {"source": str(paths[0]) if len(paths) == 1 else list(map(str, paths)), **options}
    source = Source(Sourced.model_validate(settings), Path(), name)
    table = Table(name, settings, source)
    if len({frozenset(part.scan().collect_schema()) for part in source.filled}) > 1:
        raise InputError(f"{paths[0]}: its files have different columns. Run init on that folder itself.")
    if len(table.columns) < 2 or table.sample.is_empty():
        raise InputError(f"{paths[0]}: has no rows, or just one column.")
    return table


def open_table(name: str, paths: list[Path], inner: str | None = None) -> Table:
    """Tries other encodings, and a title above the header, before it gives up with the first complaint.

    `inner` is the table of a database, or the sheet of a workbook.
    """
    chosen = {"table": inner} if inner else {}
    try:
        return _read(name, paths, chosen)
    except InputError as error:
        encodings: list[dict[str, Any]] = [{}]
        if "encoding" in str(error) and paths[0].is_file():
            with paths[0].open("rb") as file:
                encodings = [{"encoding": "utf-16" if file.read(2) in (b"\xff\xfe", b"\xfe\xff") else "cp1252"}]
        for lines in range(_MOST_TITLE_LINES + 1 if paths[0].is_file() else 0):
            try:
                return _read(name, paths, chosen | encodings[0] | ({"skipRows": lines} if lines else {}))
            except InputError:
                continue
        raise


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz").removesuffix(".zst")).stem


def _holds_table(path: Path) -> bool:
    return any(file.name.lower().endswith(TABLES) for file in (path.rglob("*") if path.is_dir() else [path]))


def _contents(path: Path, problems: list[str]) -> list[tuple[str, str | None]]:
    """A name for each table that a path holds, and its `table` where it is one of a database or of several sheets."""
    try:
        inner = tables_in(path) if path.is_file() else []
    except InputError as error:
        problems.append(str(error))
        return []
    return [(f"{_stem(path)}_{n}" if _UNNAMED_SHEET.fullmatch(n) else n, n) for n in inner] or [(_stem(path), None)]


def find_tables(folder: Path) -> tuple[list[Table], list[str]]:
    """The tables, and why others could not be read. A subfolder is one table, and so are numbered files.

    `folder` may be a single file too.
    """
    paths = [folder]
    if folder.is_dir():
        paths = [path for path in sorted(folder.iterdir()) if not _NOT_DATA.match(path.name) and _holds_table(path)]
    if paths and all(path.is_dir() and "=" in path.name for path in paths):
        paths = [folder]
    groups: dict[tuple[str, str | None, frozenset[str]], list[tuple[Path, Table]]] = {}
    problems: list[str] = []
    for path, name, inner in [(file, *each) for file in paths for each in _contents(file, problems)]:
        try:
            table = open_table(name, [path], inner)
        except InputError as error:
            problems.append(f'"{inner}" of {error}' if inner else str(error))
        else:
            series = re.sub(r"[\W_]*\d[\d\W_]*", "", table.name) or "data"
            groups.setdefault((series, inner, frozenset(table.columns)), []).append((path, table))
    tables: dict[str, Table] = {}
    for (series, inner, _), group in groups.items():
        table = group[0][1] if len(group) == 1 else open_table(series, [path for path, _ in group], inner)
        if tables.setdefault(table.name, table) is not table:
            problems.append(f'{group[0][0]}: another table is named "{table.name}" too. Rename one.')
    return list(tables.values()), problems
