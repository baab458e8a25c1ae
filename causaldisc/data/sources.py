"""Files, folders, globs, databases and frames as lazy frames. CSV is read as text; roles give it types later."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data import buckets, postgres
from causaldisc.data.formats import ENDINGS, Format, format_of, library
from causaldisc.data.listing import list_files
from causaldisc.data.quotes import long_row, stray_quote
from causaldisc.data.readers import as_utf8, is_arrow_file, read_file, unreadable
from causaldisc.data.sheets import ENCODING, TITLE, csv_options
from causaldisc.data.values import as_text
from causaldisc.runtime.errors import InputError, RunError, is_out_of_memory, redacted, suggest

_ROW_LABELS = re.compile(r"__index_level_\d+__|Unnamed: 0")  # what pandas calls an index without a name
SAMPLED_ROWS = 50_000  # the first of a table, from which it is guessed what its columns hold
_GLANCE = 1000  # the first rows of a part, which show whether its bytes are text and whether it may be a copy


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
    format: Format | None = None  # None for a frame or a database
    stamp: tuple[int, int] | None = None  # a local file's size and time when it was listed
    binary_text: tuple[str, ...] = ()  # the columns that store text as bytes
    absent: tuple[tuple[str, pl.DataType], ...] = ()  # optional columns that it lacks, and that are read as missing

    def lines(self, skipped: int, end: str = "\n") -> pl.LazyFrame:
        """A text file's lines after the `skipped` ones, unparsed."""
        whole: dict[str, Any] = {"separator": "\x1f", "quote_char": None, "has_header": False, "glob": False}
        return pl.scan_csv(self.data, schema={"line": pl.String}, skip_lines=skipped, eol_char=end, **whole)

    def _table_lines(self) -> pl.LazyFrame:
        assert self.csv_options
        return self.lines(self.csv_options["skip_lines"], self.csv_options["eol_char"])

    def _refuse_broken_line(self, has_long_row: bool = False) -> None:
        """Names the line of a stray quote, or else that of the row with too many cells."""
        if not (options := self.csv_options):
            return
        with suppress(pl.exceptions.PolarsError, OSError):
            lines = self._table_lines().collect()["line"].fill_null("")
            layout = options["skip_lines"] + 1, options["separator"], len(options["new_columns"])
            if not options["quote_char"]:
                lines = lines.str.replace_all('"', "", literal=True)
            if complaint := stray_quote(lines, *layout):
                raise InputError(f"{self.name}: {complaint}") from None
            if has_long_row and (line := long_row(lines, *layout)):
                raise InputError(
                    f"{self.name}: line {line} has more cells than the header. Check its quotes and separators. {TITLE}"
                ) from None

    def count(self) -> int:
        """The number of rows. Where a CSV file has more lines than that, its quotes are checked."""
        with self.reading():
            rows = int(self.scan().select(pl.len()).collect().item())
            if self.csv_options and self._table_lines().select(pl.len()).collect().item() != rows + 1:
                self._refuse_broken_line()
            return rows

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
            if "://" in self.name and isinstance(error, OSError):
                if "403 Forbidden" in str(error):
                    raise InputError(f"{self.name}: {buckets.DENIED}") from None
                if isinstance(error, FileNotFoundError) or "404 Not Found" in str(error):
                    raise InputError(f"{self.name}: is not there (404). Check the URL.") from None
                raise RunError(f"{self.name}: cannot be fetched ({reason}).") from None
            if self.format == "CSV" and re.search("utf-?8|not specified in schema", reason.lower()):
                raise InputError(f"{self.name}: {ENCODING}") from None
            self._refuse_broken_line("more fields" in reason)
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
        elif self.format == "Arrow":
            frame = pl.scan_ipc(self.data, glob=False, hive_partitioning=False)
        else:
            frame = pl.scan_parquet(self.data, glob=False, hive_partitioning=False)
        if self.binary_text:
            frame = frame.with_columns(pl.selectors.by_name(self.binary_text).cast(pl.String))
        if self.absent:
            frame = frame.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in self.absent)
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


class File(NamedTuple):
    """A file that is listed and not yet opened."""

    part: Part
    is_empty: bool
    on_disk: Callable[[], AbstractContextManager[Path]] | None  # None for a URL that only Polars can fetch

    def local(self) -> AbstractContextManager[Path]:
        if self.on_disk is None:
            raise InputError(f"{self.part.name}: only Parquet and UTF-8 CSV are read from such a URL. Download it.")
        return self.on_disk()


def _csv_part(file: File, settings: Sourced) -> Part | None:
    part = file.part
    if not settings.is_utf8:
        with file.local() as path:
            part = replace(part, data=as_utf8(path, part.name, settings.encoding), stamp=None)
    top = part.lines(settings.skip_rows).head(20).collect()["line"]
    options = csv_options([line or "" for line in top], part.name, settings.skip_rows)
    return replace(part, csv_options=options | {"quote_char": '"' if settings.quoting else None}) if options else None


def _typed_part(part: Part) -> Part:
    """Some writers of Parquet do not mark text as such. Bytes that are no UTF-8, such as images, stay bytes."""
    frame, text = part.scan(), []
    for name, dtype in frame.collect_schema().items():
        if dtype == pl.Binary:
            with suppress(pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
                frame.select(pl.selectors.by_name(name)).drop_nulls().head(_GLANCE).collect().cast(pl.String)
                text.append(name)
    return replace(part, binary_text=tuple(text))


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


def _hive(folders: Sequence[str]) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.partition("=") for folder in folders if "=" in folder)
    return tuple((key, None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)) for key, _, value in pairs)


def _delta_part(name: str, location: str, version: int) -> Part:
    library("deltalake", "delta", name)
    try:
        frame = pl.scan_delta(location, version=version)
        frame.collect_schema()
    except Exception as error:  # deltalake has errors of its own
        raise unreadable("Delta", name, error) from None
    return Part(name, frame, format="Delta")


def _other_urls(pattern: str, place: str) -> list[File]:
    """The files of a URL outside S3, which Polars lists."""
    if not re.match(r"(?i)(https?|file|gcs|gs|az|azure|adl|abfss?|hf)://", pattern):
        raise InputError(
            f'{place}: a URL that starts with "{pattern.partition("://")[0]}" cannot be read. Of databases, '
            "PostgreSQL is, and a SQLite file by its path. Export the table as Parquet."
        )
    is_text = pattern.partition("?")[0].lower().endswith(ENDINGS["CSV"])
    if not is_text and (kind := format_of(redacted(pattern))) not in ("Parquet", "CSV"):
        raise InputError(f"{place}: {kind} is read from disk or S3 only. Download the file.")
    scan: Any = pl.scan_csv if is_text else pl.scan_parquet
    root = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    with Part(redacted(pattern), pattern, format="CSV" if is_text else "Parquet").reading():
        urls = scan(pattern, include_file_paths="\0").select("\0").unique().collect().to_series().sort()
    hives = (_hive(url.removeprefix(f"{root}/").split("/")[:-1]) for url in urls)
    return [
        File(Part(redacted(url), url, hive=hive, format=format_of(redacted(url))), False, None)
        for url, hive in zip(urls, hives, strict=True)
    ]


def _files(pattern: str, base: Path, place: str) -> tuple[list[File], list[str]]:
    """The files that a path, glob or URL names, and a warning about those that are skipped."""
    bucket = buckets.Bucket(pattern) if buckets.SCHEME.match(pattern) else None
    if not bucket and "://" in pattern:
        return _other_urls(pattern, place), []
    listing = bucket.listing() if bucket else list_files(pattern, base)

    def file(path: PurePath) -> File:
        name, location = (bucket.url(path),) * 2 if bucket else (str(path), str(Path(path).absolute()))
        if listing.delta_version is not None:
            return File(_delta_part(name, location, listing.delta_version), False, None)
        part = Part(name, location, hive=_hive(path.relative_to(listing.root).parts[:-1]), format=format_of(name))
        if bucket:
            return File(part, bucket.is_empty(path), partial(bucket.fetched, path))
        stamp = _stamp(location)
        return File(replace(part, stamp=stamp), bool(stamp and not stamp[0]), lambda: nullcontext(Path(location)))

    return list(map(file, listing.files)), listing.warnings(place)


def _refuse_idle_keys(settings: Sourced, kind: str, place: str) -> None:
    """A query that is passed over would let in the rows that it was to keep out."""
    if settings.query and kind != "SQLite":
        raise InputError(f'{place}: "query" is for SQLite and PostgreSQL, and this is {kind}. Remove it.')
    if settings.table and kind not in ("SQLite", "Excel", "XES"):
        raise InputError(f'{place}: "table" is for databases, workbooks and XES, and this is {kind}. Remove it.')


def _refuse_copies(parts: Sequence[Part], sizes: Sequence[int]) -> None:
    """Two files with the same rows would double every count. Only files that are alike in size are compared."""
    alike: dict[object, list[Part]] = {}
    namesakes: dict[object, Part] = {}
    for part, rows in zip(parts, sizes, strict=True):
        if rows and part.format:
            # Formats store the same rows in other types, so there the name has to tell.
            stem = os.path.splitext(part.name.removesuffix(".gz").removesuffix(".zst"))[0]  # noqa: PTH122 (a URL too)
            if (other := namesakes.setdefault((stem, rows), part)).format != part.format:
                raise InputError(
                    f"{other.name} and {part.name} look like one table in two formats, whose rows would count twice. "
                    "Remove or rename one."
                )
            # The bytes of a text file change with its compression and line ends.
            length = part.stamp[0] if part.stamp and not part.csv_options else None
            alike.setdefault((rows, length, part.hive), []).append(part)

    def digest(part: Part, rows: int | None) -> int:
        with part.reading():
            hashes = part.scan().slice(0, rows).select(pl.struct(pl.all()).hash().sum())
            return int(hashes.collect(engine="streaming").item())

    def same(groups: Iterable[list[Part]], rows: int | None) -> Iterator[list[Part]]:
        for group in groups:
            by_digest: dict[int, list[Part]] = {}
            for part in group if len(group) > 1 else ():
                by_digest.setdefault(digest(part, rows), []).append(part)
            yield from (twins for twins in by_digest.values() if len(twins) > 1)

    for first, second, *_ in same(same(alike.values(), _GLANCE), None):
        raise InputError(f"{first.name} and {second.name} hold the same rows, which would count twice. Remove one.")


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
        self._settings, self._place = settings, place
        self.warnings: list[str] = []
        parts: dict[str, Part | None] = {}
        for k, item in enumerate(given if isinstance(given, list | tuple) else [given]):
            if not isinstance(item, str | os.PathLike):
                _refuse_idle_keys(settings, "a frame", place)
                frame = item if isinstance(item, pl.DataFrame | pl.LazyFrame) else pl.from_pandas(item)
                parts[str(k)] = _typed_part(Part(place, frame.lazy()))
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
            files, warnings = _files(pattern, base, self._place)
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
        with part.reading():
            if kind in ("Parquet", "Delta") or (kind == "Arrow" and part.stamp and is_arrow_file(Path(part.data))):
                return _typed_part(part)
            if kind == "CSV":
                return None if file.is_empty else _csv_part(file, self._settings)
            with file.local() as path:
                frame, unlabelled = read_file(kind, path, part.name, self._settings)
        if unlabelled:
            self.warnings.append(
                f"{self._place}: the value labels of {', '.join(unlabelled)} cover few of the values, so the values "
                "are read as they are stored. If a label stands for no answer, declare its value missing."
            )
        return _typed_part(replace(part, data=frame.lazy(), stamp=None)) if frame.width else None

    @cached_property
    def sizes(self) -> list[int]:
        sizes = [part.count() for part in self.parts]
        _refuse_copies(self.parts, sizes)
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
                frames.append((query if limit is None else query.head(limit)).collect())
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
