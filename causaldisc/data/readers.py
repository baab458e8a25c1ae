"""Tables in formats other than Parquet and CSV, each read by its library."""

import gzip
import importlib.metadata
import json
import re
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from causaldisc.config.objects import Object, Sourced
from causaldisc.data.event_logs import read_event_log
from causaldisc.data.formats import Format, format_of
from causaldisc.data.labelled import read_labelled
from causaldisc.data.sqlite import read_sqlite, table_names
from causaldisc.data.workbooks import read_sheet, sheet_names
from causaldisc.runtime.errors import InputError, is_out_of_memory

# Python writes NaN for a missing number, which JSON does not allow. Strings are matched so that they are passed over.
_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\\n]|\\.)*")|NaN|-?Infinity')


def as_utf8(path: Path, name: str, encoding: str) -> bytes:
    """The text of a file, which may be compressed with gzip."""
    try:
        with (gzip.open if name.lower().endswith(".gz") else open)(path, "rb") as file:
            return file.read().decode(encoding).removeprefix("\ufeff").encode()
    except (ValueError, LookupError, EOFError, zlib.error) as error:
        raise InputError(
            f'{name}: is not in the "encoding" "{encoding}" ({error}). Set it, such as "cp1252".'
        ) from None


def _first_bad_line(text: bytes) -> int | None:
    for number, line in enumerate(text.split(b"\n"), 1):
        try:
            if line.strip() and not isinstance(json.loads(line), dict):
                return number
        except ValueError:
            return number
    return None


def _json_lines(path: Path, name: str, settings: Sourced) -> pl.DataFrame:
    # Every line has a say in the types, since a key may first occur in the last.
    if name.lower().endswith(".zst"):
        return pl.read_ndjson(path.read_bytes(), infer_schema_length=None)
    text = as_utf8(path, name, settings.encoding)
    if b"NaN" in text or b"Infinity" in text:
        text = _TEXT_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", text)
    try:
        return pl.read_ndjson(text, infer_schema_length=None) if text.strip() else pl.DataFrame()
    except pl.exceptions.PolarsError:
        if line := _first_bad_line(text):
            raise InputError(
                f"{name}: line {line} cannot be read as one JSON object. Write one on each line."
            ) from None
        raise


def is_arrow_file(path: Path) -> bool:
    """Arrow has a format for files, which starts with its name, and one for streams. Both go by .arrow."""
    with path.open("rb") as file:
        return file.read(6) == b"ARROW1"


def _arrow(path: Path, name: str, settings: Sourced) -> pl.DataFrame:
    if is_arrow_file(path):
        return pl.read_ipc(path.read_bytes())
    if name.lower().endswith(".feather"):
        raise ValueError("it is not in version 2 of Feather")
    return pl.read_ipc_stream(path)


_READERS = {
    "Arrow": _arrow,
    "JSON Lines": _json_lines,
    "Excel": read_sheet,
    "XES": read_event_log,
    "SQLite": read_sqlite,
}


_LIBRARIES = {"Excel": "fastexcel", "SAS": "pyreadstat", "Stata": "pyreadstat", "SPSS": "pyreadstat"}


@cache
def _library_version(kind: Format) -> str | None:
    with suppress(KeyError, importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(_LIBRARIES[kind])
    return None


def read_settings(kind: Format, name: str, settings: Sourced) -> str:
    """All but a file's bytes on which the result of `read_file` depends."""
    of_object = (settings.name, settings.key) if isinstance(settings, Object) else None
    ending = Path(name).suffix.lower()
    return repr((ending, settings.encoding, settings.skip_rows, settings.table, of_object, _library_version(kind)))


def read_file(kind: Format, path: Path, name: str, settings: Sourced) -> tuple[pl.DataFrame, list[str]]:
    """A whole local file, and the columns whose value labels are not used. Messages call the file `name`."""
    try:
        if kind in ("SAS", "Stata", "SPSS"):
            return read_labelled(path, name, settings)
        return _READERS[kind](path, name, settings), []
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # each library has errors of its own
        raise unreadable(kind, name, error, bool(settings.query)) from None


def unreadable(kind: Format, name: str, error: BaseException, has_query: bool = False) -> Exception:
    if is_out_of_memory(error):
        return MemoryError()
    reason = str(error).strip().partition("\n")[0]
    fix = (
        "A key should keep its type on all lines."
        if kind == "JSON Lines"
        else "Is it whole, and in that format? Write it again."
    )
    if has_query and "database" not in reason:
        fix = 'Check "query", which should be one SELECT.'
    elif "encoding" in reason or "byte sequence" in reason:
        fix = 'Set "encoding", such as "cp1252".'
    return InputError(f"{name}: cannot be read as {kind} ({reason}). {fix}")


def tables_in(path: Path) -> list[str]:
    """The tables of a SQLite file or the sheets of a workbook that has several; none for any other file."""
    kind = format_of(str(path))
    try:
        if kind == "Excel":
            return sheets if len(sheets := sheet_names(path)) > 1 else []
        return table_names(path) if kind == "SQLite" else []
    except InputError:
        raise
    except Exception as error:
        raise unreadable(kind, str(path), error) from None
