"""From a path, glob or URL to files, and from a file to a `Part`."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data import buckets
from causaldisc.data.cache import stamp_of
from causaldisc.data.formats import ENDINGS, format_of, library
from causaldisc.data.listing import list_files
from causaldisc.data.parts import Part
from causaldisc.data.readers import as_utf8, unreadable
from causaldisc.data.sheets import csv_options
from causaldisc.runtime.errors import InputError, redacted

_GLANCE = 1000  # the first rows of a part, which show whether its bytes are text


class File(NamedTuple):
    """A file that is listed and not yet opened."""

    part: Part
    is_empty: bool
    on_disk: Callable[[], AbstractContextManager[Path]] | None  # None for a URL that only Polars can fetch

    def local(self) -> AbstractContextManager[Path]:
        if self.on_disk is None:
            raise InputError(f"{self.part.name}: only Parquet and UTF-8 CSV are read from such a URL. Download it.")
        return self.on_disk()


def csv_part(file: File, settings: Sourced) -> Part | None:
    part = file.part
    if not settings.is_utf8:
        with file.local() as path:
            [text] = part.cached(
                ("text", settings.encoding), lambda: [np.frombuffer(as_utf8(path, part.name, settings.encoding), "B")]
            )
        part = replace(part, data=text.tobytes(), stamp=None, opened_by=settings.encoding)
    top = part.collected(("top", settings.skip_rows), part.lines(settings.skip_rows).head(20))["line"]
    options = csv_options([line or "" for line in top], part.name, settings.skip_rows)
    return replace(part, csv_options=options | {"quote_char": '"' if settings.quoting else None}) if options else None


def typed_part(part: Part) -> Part:
    """Some writers of Parquet do not mark text as such. Bytes that are no UTF-8, such as images, stay bytes."""
    frame, text = part.scan(), []
    for name, dtype in frame.collect_schema().items():
        if dtype == pl.Binary:
            with suppress(pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
                frame.select(pl.selectors.by_name(name)).drop_nulls().head(_GLANCE).collect().cast(pl.String)
                text.append(name)
    return replace(part, binary_text=tuple(text))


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


def named_files(pattern: str, base: Path, place: str) -> tuple[list[File], list[str]]:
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
        stamp = stamp_of(location)
        return File(replace(part, stamp=stamp), bool(stamp and not stamp.size), lambda: nullcontext(Path(location)))

    return list(map(file, listing.files)), listing.warnings(place)
