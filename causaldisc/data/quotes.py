"""Finding the line at which a CSV file goes wrong."""

import re

import polars as pl

_QUOTED = r'"[^"]*"'
_FIX = 'Check its quotes and separators, or set "quoting" to false if quotes are plain text in this file.'


def _looks_like_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether the lines that one quoted cell spans are rather rows of `width` cells.

    They are if most have that many cells, with digits in the same ones as the first line has before its quote.
    """
    first, *others = (re.sub(_QUOTED, "", line) for line in lines if line.strip())

    def digits(cells: list[str]) -> list[bool]:
        return [any(map(str.isdigit, cell)) for cell in cells]

    start = digits(first.partition('"')[0].split(separator)[:-1])
    rows = [line.split(separator) for line in others]
    alike = sum(len(row) == width and digits(row[: len(start)]) == start for row in rows)
    return first.count(separator) >= width - 1 > 0 and 2 * alike > len(rows)


def stray_quote(lines: pl.Series, first: int, separator: str, width: int) -> str | None:
    """A complaint about the first quote that would join rows into one cell; None if there is none.

    lines: the file's lines from the header on, which is line number `first` and has `width` cells.
    """
    unpaired = (lines.str.count_matches('"', literal=True) % 2 == 1).arg_true().to_list()
    for start, end in zip(unpaired[::2], [*unpaired[1::2], None], strict=False):
        before = re.sub(_QUOTED, "", lines[start]).partition('"')[0].rpartition(separator)[2]
        if end is None or before.strip():
            return f"line {first + start} has a stray quote. {_FIX}"
        if _looks_like_rows(lines[start : end + 1].to_list(), separator, width):
            return f"a quote on line {first + start} makes one cell of the rows up to line {first + end}. {_FIX}"
    return None


def long_row(lines: pl.Series, first: int, separator: str, width: int) -> int | None:
    """The number of the first line with more cells than the header, leaving aside cells that span lines."""
    is_odd = lines.str.count_matches('"', literal=True) % 2 == 1
    is_whole = ~is_odd & (is_odd.cum_sum() % 2 == 0)
    is_long = lines.str.replace_all(_QUOTED, "").str.count_matches(separator, literal=True) >= width
    return next((first + row for row in (is_whole & is_long).arg_true()), None)
