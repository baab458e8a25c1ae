"""A sheet of an Excel or OpenDocument workbook."""

import datetime as dt
from pathlib import Path
from typing import Any

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data.contents import chosen_table
from causaldisc.data.formats import library
from causaldisc.data.sheets import TITLE, blank_rows, column_names
from causaldisc.data.values import nameless, whole_as_integers
from causaldisc.runtime.errors import InputError

_TOP = 20  # the rows in which the header is looked for
_FIRST_DAY = dt.datetime(1900, 1, 1)  # a time of day alone is stored as one on the day before


def _open(path: Path, name: str) -> Any:
    return library("fastexcel", "excel", name).read_excel(path)


def _widths(book: Any) -> dict[str, int]:
    """The number of columns of each sheet that holds anything."""
    widths = {sheet: book.load_sheet(sheet, n_rows=0, header_row=None).width for sheet in book.sheet_names}
    return {sheet: width for sheet, width in widths.items() if width}


def sheet_names(path: Path) -> list[str]:
    return list(_widths(_open(path, str(path))))


def _chosen_sheet(book: Any, name: str, settings: Sourced) -> str:
    """Unless it is asked for by name, a sheet of one column is taken for notes."""
    if len(book.sheet_names) == 1:
        return chosen_table(book.sheet_names, settings, name)
    widths = _widths(book)
    return chosen_table(list(widths), settings, name, [sheet for sheet, width in widths.items() if width > 1])


def _typed(cells: pl.Series) -> pl.Series:
    """A workbook has one type for all numbers, and one for dates, datetimes and times of day."""
    if cells.dtype.is_float():
        return whole_as_integers(cells)
    if cells.dtype == pl.Datetime:
        if (cells < _FIRST_DAY).all() and (cells >= _FIRST_DAY - dt.timedelta(days=2)).all():
            return cells.dt.time()
        return cells.dt.date() if (cells.dt.time() == dt.time()).all() else cells
    if cells.dtype == pl.String:  # dates among text are written out as midnights
        dates = cells.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
        return cells if dates.str.contains(r"\d:\d\d").any() else dates
    return cells


def read_sheet(path: Path, name: str, settings: Sourced) -> pl.DataFrame:
    book = _open(path, name)
    sheet, skipped = _chosen_sheet(book, name, settings), settings.skip_rows
    top = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=skipped + _TOP, dtypes="string").to_polars()
    top = top[skipped:]
    if not top.width or (is_blank := blank_rows(top)).all():
        raise InputError(f'{name}: the sheet "{sheet}" is empty from row {skipped + 1} on. Check it and "skipRows".')
    blank = (~is_blank).arg_true()[0]
    header, *rows = ([(cell or "").strip() for cell in row] for row in top[blank:].iter_rows())
    if len(named := list(filter(None, header))) == 1 and any(sum(map(bool, row)) > 2 - bool(header[0]) for row in rows):
        raise InputError(f'{name}: the header names only "{named[0]}". {TITLE}')
    frame = book.load_sheet(sheet, header_row=skipped + blank, schema_sample_rows=None).to_polars()
    columns = zip(column_names(header, name), header, frame, strict=False)
    return pl.DataFrame({key: _typed(nameless(cells)) for key, title, cells in columns if title or cells.count()})
