"""One file or frame of a table, as a lazy frame whose faults are told in the user's terms."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from causaldisc.data import buckets
from causaldisc.data.cache import UNCACHED, Entries, Stamp, stamp_of
from causaldisc.data.entries import Fields
from causaldisc.data.formats import Format
from causaldisc.data.quotes import long_row, stray_quote
from causaldisc.data.sheets import ENCODING, TITLE
from causaldisc.runtime.errors import InputError, RunError, is_out_of_memory, redacted, suggest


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
    stamp: Stamp | None = None  # of a local file, when it was listed
    binary_text: tuple[str, ...] = ()  # the columns that store text as bytes
    absent: tuple[tuple[str, pl.DataType], ...] = ()  # optional columns that it lacks, and that are read as missing
    entries: Entries = UNCACHED  # what the cache holds of its file
    opened_by: str = ""  # the settings by which `data` was made of the file, unless it is the file's path

    def key(self, what: object) -> str:
        """The key in `entries` of something that is made of this part, and that the `repr` of `what` describes."""
        options = self.format, self.opened_by, self.csv_options, self.hive, self.rows, self.binary_text, self.absent
        return repr((options, what))

    def cached(self, what: object, compute: Callable[[], Fields]) -> Fields:
        """What `compute` makes of this part, from the cache if it is there. `what` must name all else that it uses."""
        if (fields := self.entries.get(key := self.key(what))) is None:
            self.entries.put(key, fields := compute())
        return fields

    def collected(self, what: object, query: pl.LazyFrame) -> pl.DataFrame:
        """As `cached`, for a query that scans this part."""
        frame: pl.DataFrame = self.cached(what, lambda: [query.collect()])[0]
        return frame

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

        def counted() -> list[int]:
            rows = int(self.scan().select(pl.len()).collect().item())
            if self.csv_options and self._table_lines().select(pl.len()).collect().item() != rows + 1:
                self._refuse_broken_line()
            return [rows]

        with self.reading():
            return int((self.cached("count", counted) if self.csv_options else counted())[0])

    def changed(self) -> RunError:
        return RunError(f"{self.name}: changed while it was being read. Run again once it is written.")

    def _require_unchanged(self) -> None:
        if self.stamp and stamp_of(self.data) != self.stamp:
            raise self.changed()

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
