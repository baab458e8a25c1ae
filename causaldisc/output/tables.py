"""Frames as CSV that a spreadsheet opens as it was meant."""

import io
from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def _as_text(cells: pl.Expr) -> pl.Expr:
    # A leading apostrophe stops a spreadsheet from running the cell as a formula.
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return pl.when(risky).then("'" + cells).otherwise(cells)


def _texts(words: Sequence[str] | pl.Series) -> pl.Series:
    return pl.select(_as_text(pl.lit(pl.Series(words, dtype=pl.String)))).to_series()


def csv_bytes(frame: pl.DataFrame) -> bytes:
    """UTF-8 CSV in which no header or cell can run as a formula."""
    enums = {name: dtype.categories for name, dtype in frame.schema.items() if isinstance(dtype, pl.Enum)}
    safe = frame.with_columns(
        _as_text((cs.string() | cs.categorical()).cast(pl.String)).name.keep(),
        *(_texts(states).gather(frame[name].to_physical()).alias(name) for name, states in enums.items()),
    )
    safe.columns = _texts(frame.columns).to_list()
    buffer = io.BytesIO()
    safe.write_csv(buffer, datetime_format="%Y-%m-%dT%H:%M:%S%.f")
    return buffer.getvalue()
