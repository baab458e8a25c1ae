"""Files, folders, globs, databases and frames as lazy frames. CSV is read as text; roles give it types later."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data import postgres
from causaldisc.data.cache import Cache
from causaldisc.data.copies import refuse_copies
from causaldisc.data.files import File, csv_part, named_files, typed_part
from causaldisc.data.parts import Part
from causaldisc.data.readers import is_arrow_file, read_file, read_settings
from causaldisc.data.sheets import TITLE
from causaldisc.data.values import as_text
from causaldisc.runtime.errors import InputError, suggest

_ROW_LABELS = re.compile(r"__index_level_\d+__|Unnamed: 0")  # what pandas calls an index without a name
SAMPLED_ROWS = 50_000  # the first of a table, from which it is guessed what its columns hold


def _with_optional(parts: list[Part], columns: Sequence[str]) -> list[Part]:
    """The parts, each with those of these columns that any has."""
    schemas = []
    for part in parts:
        with part.reading():
            schemas.append(part.scan().collect_schema())
    types = {name: schema[name] for schema in schemas for name in columns if name in schema}
    return [
        replace(part, absent=tuple((name, dtype) for name, dtype in types.items() if name not in schema))
        for part, schema in zip(parts, schemas, strict=True)
    ]


def _with_added(part: Part, columns: dict[str, str], place: str) -> Part:
    """A part with more columns, each of one text. In that, `{file}` stands for the file's name."""
    with part.reading():
        present = part.scan().collect_schema()
    for name in filter(present.__contains__, columns):
        raise InputError(f'{place}: addedColumns names "{name}", which {part.name} has already. Choose another name.')
    added = ((name, text.replace("{file}", PurePath(part.name).name)) for name, text in columns.items())
    return replace(part, hive=(*part.hive, *added))


def _refuse_idle_keys(settings: Sourced, kind: str, place: str) -> None:
    """A query that is passed over would let in the rows that it was to keep out."""
    if settings.query and kind != "SQLite":
        raise InputError(f'{place}: "query" is for SQLite and PostgreSQL, and this is {kind}. Remove it.')
    if settings.table and kind not in ("SQLite", "Excel", "XES"):
        raise InputError(f'{place}: "table" is for databases, workbooks and XES, and this is {kind}. Remove it.')


def _mixable(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Parts whose columns differ in type, in types that Polars puts together without changing a value."""
    if len(frames) == 1 or all(frame.schema == frames[0].schema for frame in frames[1:]):
        return frames

    def alike(columns: tuple[pl.Series, ...]) -> Sequence[pl.Series]:
        types = {column.dtype for column in columns} - {pl.Null()}
        if all(dtype.is_temporal() for dtype in types):
            zone = min((t.time_zone for t in types if isinstance(t, pl.Datetime) and t.time_zone), default=None)
            return [c.cast(pl.Datetime("us", zone)) if c.dtype == pl.Datetime else c for c in columns]
        if len(types) == 1 or all(dtype.is_integer() for dtype in types):
            return columns
        return [as_text(column) for column in columns]

    mended = [alike(columns) for columns in zip(*frames, strict=True)]
    return [pl.DataFrame(list(columns)) for columns in zip(*mended, strict=True)]


class Source:
    """The parts of one table. They are listed once, so that every pass reads the same files."""

    def __init__(self, settings: Sourced, base: Path, place: str, cache: Cache | None = None) -> None:
        given = settings.source
        if given is None:
            raise InputError(f"{place}: is missing. Name a file, folder or glob.")
        self._settings, self._place, self._cache = settings, place, cache
        self.warnings: list[str] = []
        parts: dict[str, Part | None] = {}
        for k, item in enumerate(given if isinstance(given, list | tuple) else [given]):
            if not isinstance(item, str | os.PathLike):
                _refuse_idle_keys(settings, "a frame", place)
                frame = item if isinstance(item, pl.DataFrame | pl.LazyFrame) else pl.from_pandas(item)
                parts[str(k)] = typed_part(Part(place, frame.lazy()))
            elif postgres.SCHEME.match(str(item)):
                name = f"{place} (PostgreSQL)"
                parts[str(item)] = Part(name, postgres.read_postgres(str(item), name, settings).lazy())
            else:
                for file in self._listed(str(item), base):
                    parts[file.part.name if file.part.format == "Delta" else file.part.data] = self._opened(file)
        self.parts = [part for part in parts.values() if part]
        if not self.parts:
            raise InputError(f"{place}: {next(iter(parts))} is empty. Give it a header and rows.")
        if settings.optional_columns:
            self.parts = _with_optional(self.parts, settings.optional_columns)
        if settings.added_columns:
            self.parts = [_with_added(part, settings.added_columns, place) for part in self.parts]
        self.name = self.parts[0].name + (" and the files beside it" if len(self.parts) > 1 else "")

    def _listed(self, pattern: str, base: Path) -> list[File]:
        try:
            files, warnings = named_files(pattern, base, self._place)
        except (OSError, UnicodeError) as error:
            raise InputError(f'{self._place}: "{pattern}" cannot be listed ({error}). Check the path.') from None
        if not files:
            fix = "Check the URL." if "://" in pattern else "Paths start at the config."
            raise InputError(" ".join([f'{self._place}: "{pattern}" matches no table. {fix}', *warnings]))
        self.warnings += warnings
        return files

    def _opened(self, file: File) -> Part | None:
        """None for a text file that holds nothing."""
        part, kind = file.part, file.part.format
        assert kind
        _refuse_idle_keys(self._settings, kind, self._place)
        if self._cache and part.stamp and kind != "SQLite":  # whose rows may also lie in a journal beside it
            part = replace(part, entries=self._cache.entries(part.data, part.stamp))
        with part.reading():
            if kind in ("Parquet", "Delta") or (kind == "Arrow" and part.stamp and is_arrow_file(Path(part.data))):
                return typed_part(part)
            if kind == "CSV":
                return None if file.is_empty else csv_part(file._replace(part=part), self._settings)
            part = replace(part, opened_by=read_settings(kind, part.name, self._settings))
            with file.local() as path:
                frame, unlabelled = part.cached("table", lambda: read_file(kind, path, part.name, self._settings))
        if unlabelled:
            self.warnings.append(
                f"{self._place}: the value labels of {', '.join(unlabelled)} cover few of the values, so the values "
                "are read as they are stored. If a label stands for no answer, declare its value missing."
            )
        return typed_part(replace(part, data=frame.lazy(), stamp=None)) if frame.width else None

    @cached_property
    def sizes(self) -> list[int]:
        sizes = [part.count() for part in self.parts]
        refuse_copies(self.parts, sizes)
        return sizes

    @cached_property
    def filled(self) -> list[Part]:
        """The parts that have rows; one part where none has."""
        return [part for part, size in zip(self.parts, self.sizes, strict=True) if size] or self.parts[:1]

    @cached_property
    def schema(self) -> pl.Schema:
        """The columns of the first part, without an index that pandas left in some parts only."""

        def columns(part: Part) -> pl.Schema:
            with part.reading():
                return part.scan().collect_schema()

        first, *others = self.filled
        return pl.Schema(
            (name, dtype)
            for name, dtype in columns(first).items()
            if not _ROW_LABELS.fullmatch(name) or all(name in columns(part) for part in others)
        )

    @property
    def is_text(self) -> bool:
        """Whether people may have typed it, so that it may hold totals, blank rows and words for missing values."""
        return self.filled[0].format in ("CSV", "Excel")

    @property
    def separator(self) -> str:
        return str((self.filled[0].csv_options or {}).get("separator", ","))

    def require(self, column: str, place: str) -> None:
        if column not in self.schema:
            is_odd = self.is_text and (len(self.schema) < 3 or "Unnamed: 1" in self.schema)
            hint = suggest(column, self.schema.names()) + f" {TITLE}" * is_odd
            raise InputError(f'{place}: "{column}" is not a column of {self.name}.{hint}')

    def read(self, columns: Sequence[str], limit: int | None = None, distinct: bool = False) -> pl.DataFrame:
        frames = []
        for part in self.filled:
            with part.reading():
                query = part.select(columns, is_sample=limit is not None)
                query = query.unique() if distinct else query
                query = query if limit is None else query.head(limit)
                is_slow = distinct or part.csv_options  # typed columns are as quick to read as their entry
                what = "columns", tuple(columns), distinct, limit
                frames.append(part.collected(what, query) if is_slow else query.collect())
            if limit is not None and (limit := limit - len(frames[-1])) <= 0:
                break
        try:
            return pl.concat(_mixable(frames), how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.name}: a column has types that do not mix ({error}). Write all alike.") from None

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        """The first rows, on which the guesses about a table rest."""
        return self.read(columns, SAMPLED_ROWS)

    def batches(self, size: int, longest: int) -> list[list[Part]]:
        """The parts in groups of about `size` rows.

        Parquet is cut into slices of at most `longest` rows, since Polars decodes far ahead of its reader. A Delta
        table is not, since two workers may find its files in different orders.
        """
        groups: list[list[Part]] = []
        room = 0
        for part, rows in zip(self.parts, self.sizes, strict=True):
            step = rows if part.format in ("CSV", "Delta") else -(-rows // (1 + rows // longest))
            for start in range(0, rows, step or 1):
                if room <= 0:
                    groups.append([])
                    room = size
                groups[-1].append(part if step == rows else replace(part, rows=(start, step)))
                room -= step
        return groups
