"""Frames as CSV that a spreadsheet opens as it was meant."""

import io

import polars as pl
import polars.selectors as cs

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def _as_text(cells: pl.Expr) -> pl.Expr:
    # A leading apostrophe stops a spreadsheet from running the cell as a formula.
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return pl.when(risky).then("'" + cells).otherwise(cells)


def csv_bytes(frame: pl.DataFrame) -> bytes:
    """UTF-8 CSV in which no header or cell can run as a formula."""
    header = pl.select(_as_text(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    safe = frame.with_columns(_as_text((cs.string() | cs.categorical() | cs.enum()).cast(pl.String)).name.keep())
    safe.columns = header.to_list()
    buffer = io.BytesIO()
    safe.write_csv(buffer, datetime_format="%Y-%m-%dT%H:%M:%S%.f")
    return buffer.getvalue()
