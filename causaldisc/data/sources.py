"""Files, folders, globs and frames as lazy frames. CSV is read as text; roles give it types later."""

import csv
import glob
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data.sheets import ENCODING, TITLE, csv_options
from causaldisc.data.values import as_text
from causaldisc.runtime.errors import InputError, RunError, is_out_of_memory, redacted, suggest

PARQUET = (".parquet", ".parq", ".pq")
TABLES = (*PARQUET, ".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        facts = Path(path).stat()
        return facts.st_size, facts.st_mtime_ns
    return None


def _same(frame: pl.DataFrame) -> pl.DataFrame:
    return frame


@dataclass(frozen=True)
class Part:
    """One file or frame of a source, or a slice of one."""

    name: str
    data: Any  # a path, a lazy frame, or the UTF-8 bytes of a CSV file
    csv_options: dict[str, Any] | None = None
    hive: tuple[tuple[str, str | None], ...] = ()
    rows: tuple[int, int] | None = None
    stamp: tuple[int, int] | None = None  # a local file's size and time when it was listed

    def _require_unchanged(self) -> None:
        if self.stamp and _stamp(self.data) != self.stamp:
            raise RunError(f"{self.name}: changed while it was being read. Run again once it is written.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a reader's complaint into an error that names this file."""
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, csv.Error) as error:
            if is_out_of_memory(error):
                raise MemoryError from None
            self._require_unchanged()
            reason = redacted(str(error).strip().split("\n")[0])
            if "utf" in reason.lower():
                raise InputError(f"{self.name}: {ENCODING}") from None
            if "://" in self.name and isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise RunError(f"{self.name}: cannot be fetched ({reason}).") from None
            if "more fields" in reason:
                reason = "a row has more cells than the header"
            fix = f"Check its quotes and separators. {TITLE}" if self.csv_options else "Is it whole? Write it again."
            raise InputError(f"{self.name}: cannot be read ({reason}). {fix}") from None
        self._require_unchanged()

    def scan(self) -> pl.LazyFrame:
        if isinstance(self.data, pl.LazyFrame):
            frame = self.data
        elif self.csv_options:
            frame = pl.scan_csv(self.data, infer_schema=False, glob=False, **self.csv_options)
        else:
            frame = pl.scan_parquet(self.data, glob=False, hive_partitioning=False)
        if self.rows:
            frame = frame.slice(*self.rows)
        return (
            frame.with_columns(pl.lit(value, pl.String).alias(key) for key, value in self.hive) if self.hive else frame
        )

    def select(self, columns: Sequence[str], is_sample: bool = False) -> pl.LazyFrame:
        frame = self.scan()
        schema = frame.collect_schema()
        for column in columns:
            if column not in schema:
                raise InputError(f'{self.name}: has no column "{column}".' + suggest(column, schema.names()))
        if list(columns) == schema.names():
            return frame
        if self.csv_options and not is_sample:
            # Asked for some columns only, Polars lets a row with too many cells pass, and its values shift.
            frame = frame.map_batches(_same, projection_pushdown=False, streamable=True)
        return frame.select(pl.selectors.by_name(columns))


def _csv_part(part: Part, settings: Sourced) -> Part | None:
    if settings.encoding.lower().replace("-", "") != "utf8":
        import gzip

        try:
            with (gzip.open if part.data.lower().endswith(".gz") else open)(part.data, "rb") as file:
                part = replace(part, data=file.read().decode(settings.encoding).encode(), stamp=None)
        except (ValueError, LookupError, EOFError, zlib.error) as error:
            raise InputError(f'{part.name}: is not in the "encoding" "{settings.encoding}" ({error}).') from None
    whole_lines: dict[str, Any] = {"separator": "\x1f", "quote_char": None, "has_header": False, "glob": False}
    top = pl.scan_csv(part.data, schema={"line": pl.String}, skip_lines=settings.skip_rows, **whole_lines).head(20)
    options = csv_options([line or "" for line in top.collect()["line"]], part.name, settings.skip_rows)
    return replace(part, csv_options=options) if options else None


def _files(pattern: str, base: Path, place: str) -> list[Part]:
    if "://" in pattern:
        scan: Any = pl.scan_csv if pattern.lower().endswith(TABLES[len(PARQUET) :]) else pl.scan_parquet
        root = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
        with Part(redacted(pattern), pattern).reading():
            paths = scan(pattern, include_file_paths="\0").select("\0").unique().collect().to_series().to_list()
    else:
        pattern = os.path.expanduser(pattern)  # noqa: PTH111 (it leaves a name like ~$book.csv as it is)
        given = base / pattern
        root = str(given)
        if given.is_file():
            return [Part(root, str(given.absolute()), stamp=_stamp(root))]
        if given.is_dir():
            inside = (path.relative_to(given) for path in given.rglob("*") if path.name.lower().endswith(TABLES))
            paths = [str(given / path) for path in inside if not any(p[0] in "._" for p in path.parts)]
        else:
            root = str(base / re.split(r"[*?\[]", pattern)[0].rpartition("/")[0])
            matches = (base / name for name in glob.glob(pattern, root_dir=base, recursive=True))  # noqa: PTH207
            paths = [str(path) for path in matches if path.is_file() and path.name[0] != "_"]
    if not paths:
        raise InputError(f'{place}: "{redacted(pattern)}" matches no Parquet or CSV file. Paths start at the config.')

    def part(path: str) -> Part:
        folders = (folder.partition("=") for folder in path.removeprefix(f"{root}/").split("/")[:-1] if "=" in folder)
        hive = tuple((k, None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v)) for k, _, v in folders)
        if "://" in path:
            return Part(redacted(path), path, hive=hive)
        return Part(path, str(Path(path).absolute()), hive=hive, stamp=_stamp(path))

    return [part(path) for path in sorted(paths)]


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

    def __init__(self, settings: Sourced, base: Path, place: str) -> None:
        given = settings.source
        if given is None:
            raise InputError(f"{place}: is missing. Name a file, folder or glob.")
        parts: dict[str, Part | None] = {}
        for k, item in enumerate(given if isinstance(given, list | tuple) else [given]):
            if not isinstance(item, str | os.PathLike):
                frame = item if isinstance(item, pl.DataFrame | pl.LazyFrame) else pl.from_pandas(item)
                parts[str(k)] = Part(place, frame.lazy())
                continue
            try:
                files = _files(str(item), base, place)
            except (OSError, UnicodeError) as error:
                raise InputError(f'{place}: "{item}" cannot be listed ({error}). Check the path.') from None
            for part in files:
                if part.name.lower().endswith((".xlsx", ".xls", ".ods")):
                    raise InputError(f"{part.name}: is a workbook. Save the sheet as CSV.")
                with part.reading():
                    is_empty = part.stamp and not part.stamp[0]
                    is_parquet = part.name.lower().endswith(PARQUET)
                    parts[part.data] = part if is_parquet else None if is_empty else _csv_part(part, settings)
        self.parts = [part for part in parts.values() if part]
        if not self.parts:
            raise InputError(f"{place}: {next(iter(parts))} is empty. Give it a header and rows.")
        self.name = self.parts[0].name + (" and the files beside it" if len(self.parts) > 1 else "")

    @cached_property
    def sizes(self) -> list[int]:
        def size(part: Part) -> int:
            with part.reading():
                rows = int(part.scan().select(pl.len()).collect().item())
                # A stray quote hides all lines after it from the count; only parsing them shows that.
                return len(part.scan().collect()) if part.csv_options and not rows else rows

        return [size(part) for part in self.parts]

    @cached_property
    def filled(self) -> list[Part]:
        """The parts that have rows; one part where none has."""
        return [part for part, size in zip(self.parts, self.sizes, strict=True) if size] or self.parts[:1]

    @cached_property
    def schema(self) -> pl.Schema:
        with self.filled[0].reading():
            return self.filled[0].scan().collect_schema()

    @property
    def is_text(self) -> bool:
        return self.filled[0].csv_options is not None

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
                frames.append((query if limit is None else query.head(limit)).collect())
            if limit is not None and (limit := limit - len(frames[-1])) <= 0:
                break
        try:
            return pl.concat(_mixable(frames), how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.name}: a column has types that do not mix ({error}). Write all alike.") from None

    def batches(self, size: int, longest: int) -> list[list[Part]]:
        """The parts in groups of about `size` rows.

        Parquet is cut into slices of at most `longest` rows, since Polars decodes far ahead of its reader.
        """
        groups: list[list[Part]] = []
        room = 0
        for part, rows in zip(self.parts, self.sizes, strict=True):
            step = rows if part.csv_options else -(-rows // (1 + rows // longest))
            for start in range(0, rows, step or 1):
                if room <= 0:
                    groups.append([])
                    room = size
                groups[-1].append(part if step == rows else replace(part, rows=(start, step)))
                room -= step
        return groups
