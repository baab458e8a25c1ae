"""Files, folders, globs and frames as lazy frames. CSV is read as text; roles give it types later."""

import csv
import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.errors import InputError, RunError, suggest

PARQUET = (".parquet", ".pq")
TABLES = (*PARQUET, ".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_TITLE = 'If a title stands above the header, set "skipRows" to the number of lines above it.'
_ENCODING = 'its encoding is not UTF-8. Save it as UTF-8, or set "encoding", such as "cp1252" or "utf-16".'


def _public(text: str) -> str:
    """Text without the credentials of any URL in it."""
    return re.sub(r"(://\S*?)\?\S*", r"\1", re.sub(r"://[^\s@]*@", "://", text))


@dataclass(frozen=True)
class Part:
    """One file or frame of a source, or a slice of one."""

    name: str
    data: Any  # a path, a lazy frame, or the UTF-8 bytes of a CSV file
    csv_options: dict[str, Any] | None = None
    hive: tuple[tuple[str, str | None], ...] = ()
    rows: tuple[int, int] | None = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a reader's complaint into an error that names this file."""
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = _public(str(error).strip().split("\n")[0])
            if "utf" in reason.lower():
                raise InputError(f"{self.name}: {_ENCODING}") from None
            if "://" in self.name and isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise RunError(f"{self.name}: cannot be fetched ({reason}).") from None
            fix = f"Check its quotes and separators. {_TITLE}" if self.csv_options else "Is it whole? Write it again."
            raise InputError(f"{self.name}: cannot be read ({reason}). {fix}") from None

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

    def select(self, columns: Sequence[str]) -> pl.LazyFrame:
        frame = self.scan()
        schema = frame.collect_schema()
        for column in columns:
            if column not in schema:
                raise InputError(f'{self.name}: has no column "{column}".' + suggest(column, schema.names()))
        return frame.select(pl.selectors.by_name(columns)) if list(columns) != schema.names() else frame


def _csv_part(part: Part, settings: Sourced) -> Part | None:
    if settings.encoding.lower().replace("-", "") != "utf8":
        import gzip

        try:
            with (gzip.open if part.data.lower().endswith(".gz") else open)(part.data, "rb") as file:
                part = replace(part, data=file.read().decode(settings.encoding).encode())
        except (UnicodeError, LookupError, EOFError) as error:
            raise InputError(f'{part.name}: is not in the "encoding" "{settings.encoding}" ({error}).') from None
    whole_lines: dict[str, Any] = {"separator": "\x1f", "quote_char": None, "has_header": False, "glob": False}
    top = pl.scan_csv(part.data, schema={"line": pl.String}, skip_lines=settings.skip_rows, **whole_lines).head(20)
    lines = [line or "" for line in top.collect()["line"]]
    blank = next((k for k, line in enumerate(lines) if line.strip(' \t,;"')), None)
    if blank is None:
        return None
    header, return_only, _ = lines[blank].partition("\r")
    if "\0" in header:
        raise InputError(f"{part.name}: {_ENCODING}")
    bare = re.sub(r'"[^"]*"|[^,;\t|]', "x", header)
    separator = csv.Sniffer().sniff(bare, ",;\t|").delimiter if bare.strip("x") else ","
    names = [name.strip() for name in next(csv.reader([header], delimiter=separator))]
    named = [name for name in names if name]
    if len(named) == 1 and len(names) > 2:
        raise InputError(f'{part.name}: the header names only "{named[0]}". {_TITLE}')
    if len(set(named)) < len(named):
        twice = next(name for name in named if named.count(name) > 1)
        raise InputError(f'{part.name}: the header names "{twice}" twice. Rename one of the columns.')
    options = {
        "separator": separator,
        "skip_lines": settings.skip_rows + blank,
        "eol_char": "\r" if return_only else "\n",
        "new_columns": [name or f"Unnamed: {k}" for k, name in enumerate(names)],
    }
    return replace(part, csv_options=options)


def _files(pattern: str, base: Path, place: str) -> list[Part]:
    if "://" in pattern:
        scan: Any = pl.scan_csv if pattern.lower().endswith(TABLES[len(PARQUET) :]) else pl.scan_parquet
        root = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
        with Part(_public(pattern), pattern).reading():
            paths = scan(pattern, include_file_paths="\0").select("\0").unique().collect().to_series().to_list()
    else:
        given = base / Path(pattern).expanduser()
        root = str(given)
        if given.is_file():
            return [Part(root, str(given.absolute()))]
        if given.is_dir():
            inside = (path.relative_to(given) for path in given.rglob("*") if path.name.lower().endswith(TABLES))
            paths = [str(given / path) for path in inside if not any(p[0] in "._" for p in path.parts)]
        else:
            root = re.split(r"[*?\[]", root)[0].rpartition("/")[0]
            found = (base / name for name in glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True))  # noqa: PTH207
            paths = [str(path) for path in found if path.is_file() and path.name[0] != "_"]
    if not paths:
        raise InputError(f'{place}: "{_public(pattern)}" matches no Parquet or CSV file. Paths start at the config.')

    def part(path: str) -> Part:
        folders = (folder.partition("=") for folder in path.removeprefix(root).split("/")[:-1] if "=" in folder)
        hive = tuple((k, None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v)) for k, _, v in folders)
        return Part(_public(path), path if "://" in path else str(Path(path).absolute()), hive=hive)

    return [part(path) for path in sorted(paths)]


class Source:
    """The parts of one table. They are listed once, so that every pass reads the same files."""

    def __init__(self, settings: Sourced, base: Path, place: str) -> None:
        given = settings.source
        if given is None:
            raise InputError(f"{place}: is missing. Name a file, folder or glob.")
        parts: dict[str, Part | None] = {}
        for k, item in enumerate(given if isinstance(given, list | tuple) else [given]):
            if not isinstance(item, str | Path):
                frame = item if isinstance(item, pl.DataFrame | pl.LazyFrame) else pl.from_pandas(item)
                parts[str(k)] = Part(place, frame.lazy())
                continue
            for part in _files(str(item), base, place):
                if part.name.lower().endswith((".xlsx", ".xls", ".ods")):
                    raise InputError(f"{part.name}: is a workbook. Save the sheet as CSV.")
                with part.reading():
                    is_empty = "://" not in part.data and not Path(part.data).stat().st_size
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
                return int(part.scan().select(pl.len()).collect().item())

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
            hint = suggest(column, self.schema.names()) + (
                f" {_TITLE}" if self.is_text and len(self.schema) < 3 else ""
            )
            raise InputError(f'{place}: "{column}" is not a column of {self.name}.{hint}')

    def read(self, columns: Sequence[str], limit: int | None = None, distinct: bool = False) -> pl.DataFrame:
        frames = []
        for part in self.filled:
            with part.reading():
                query = part.select(columns)
                query = query.unique() if distinct else query
                frames.append((query if limit is None else query.head(limit)).collect())
            if limit is not None and (limit := limit - len(frames[-1])) <= 0:
                break
        try:
            return pl.concat(frames, how="vertical_relaxed")
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.name}: a column has types that do not mix ({error}). Write all alike.") from None

    def batches(self, size: int) -> list[list[Part]]:
        """The parts in groups of about `size` rows. A large Parquet file is sliced."""
        groups: list[list[Part]] = []
        room = 0
        for part, rows in zip(self.parts, self.sizes, strict=True):
            step = rows if part.csv_options or rows <= 2 * size else size
            for start in range(0, rows, step or 1):
                if room <= 0:
                    groups.append([])
                    room = size
                groups[-1].append(part if step == rows else replace(part, rows=(start, step)))
                room -= step
        return groups
