"""What spreadsheets leave in a text table besides its data: titles, blank rows, units and totals."""

import csv
import io
import re
from typing import Any

import polars as pl

from causaldisc.data.values import MISSING, nameless
from causaldisc.runtime.errors import InputError

TITLE = 'If a title stands above the header, set "skipRows" to the number of lines above it.'
ENCODING = (
    'its encoding is not UTF-8, or it is no CSV file. Save it as UTF-8, or set "encoding", such as "cp1252" or '
    '"utf-16". A file in another format needs the ending of that format.'
)
_SEPARATORS = "\t;,|"
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")
_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?\s*", re.IGNORECASE)


def _skeleton(text: str) -> str:
    """The first row of this text, with an x for all that is not a separator."""
    return re.sub(f"[^{_SEPARATORS}]+", "x", re.sub(r'"[^"]*"', "x", text).partition("\n")[0])


def column_names(header: list[str], name: str) -> list[str]:
    """The cells of a header, with a name for each empty one."""
    named = [cell for cell in header if cell]
    if len(set(named)) < len(named):
        twice = next(cell for cell in named if named.count(cell) > 1)
        raise InputError(f'{name}: the header names "{twice}" twice. Rename one of the columns.')
    return [cell or f"Unnamed: {k}" for k, cell in enumerate(header)]


def csv_options(lines: list[str], name: str, skipped: int) -> dict[str, Any] | None:
    """How to scan a file whose lines start like this after `skipped` ones; None if they are blank."""
    blank = next((k for k, line in enumerate(lines) if line.strip(' \t,;"')), None)
    if blank is None and skipped:
        raise InputError(f'{name}: has no header after the {skipped} lines that "skipRows" skips. Lower it.')
    if blank is None:
        return None
    header, return_only, _ = lines[blank].partition("\r")
    if "\0" in header:
        raise InputError(f"{name}: {ENCODING}")
    if header.count('"') % 2:  # a name holds a line break
        header = "\n".join(lines[blank:])
    skeleton, sniffer = _skeleton(header), csv.Sniffer()
    sniffer.preferred = sorted(_SEPARATORS, key=skeleton.count, reverse=True)
    separator = sniffer.sniff(skeleton, _SEPARATORS).delimiter if skeleton.strip("x") else ","
    names = [cell.strip() for cell in next(csv.reader(io.StringIO(header), delimiter=separator))]
    named = [cell for cell in names if cell]
    if len(named) == 1 and any(_skeleton(line).count("x") > (2 if names[0] == "" else 1) for line in lines[blank:]):
        raise InputError(f'{name}: the header names only "{named[0]}". {TITLE}')
    return {
        "separator": separator,
        "skip_lines": skipped + blank,
        "eol_char": "\r" if return_only else "\n",
        "new_columns": column_names(names, name),
    }


def blank_rows(frame: pl.DataFrame) -> pl.Series:
    """The rows that hold nothing."""
    is_blank = pl.repeat(True, len(frame), eager=True)
    for column in frame:
        is_blank &= nameless(column).cast(pl.String).str.strip_chars().fill_null("") == ""
        if not is_blank.any():
            break
    return is_blank


def _is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(str(cell)))


def refuse_margins(frame: pl.DataFrame, name: str) -> None:
    """A row of units or of totals would pass for an instance. Only the two ends of the table are looked at."""
    if len(frame) < 3:
        return
    first = frame.row(0)
    if not any(map(_is_number, first)):
        words = [
            cell
            for k, cell in enumerate(first)
            if str(cell).strip().lower() not in ("", *MISSING) and all(map(_is_number, frame[1:21, k]))
        ]
        if len(words) > 1:
            raise InputError(
                f'{name}: the first row has "{words[0]}" above numbers, like units or a second header. Keep one '
                f"header line. {TITLE}"
            )
    for row in range(len(frame) - 1, max(len(frame) - 20, 0), -1):
        cells = (column for column in frame if str(column[row] or "").strip())
        if (labels := next(cells, None)) is not None:
            if _TOTAL.fullmatch(str(labels[row])) and (labels == labels[row]).sum() == 1:
                raise InputError(f'{name}: the last row, "{labels[row]}", is a row of totals. Delete it.')
            return
