"""The guess at what a column is, where the config does not say."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from causaldisc.data.sources import Source
from causaldisc.data.times import STYLES
from causaldisc.data.values import DRESSED, parse_number

Kind = Literal["category", "number", "time", "id", "text", "ignore"]

_CELLS, _ROWS = 3_000_000, 50_000
_MISSING = ("na", "n/a", "nan", "null", "none", "-", ".", "?", "#n/a", "\\n", "unknown", "missing")
_ID = re.compile(r"(?i:(^|[\W_])(id|key|uuid|guid|row|index|rownames)$)|(ID|[a-z]Id)$|^Unnamed: \d+$")
_SERIAL = re.compile(r"(?i)(id|num|number|no|nr)$")
_CODE = re.compile(r"(?i:(^|[\W_])(cd|zip|ndc|sku)($|[\W_])|code$|^icd|[\W_]icd)")


def _profiles(sample: pl.DataFrame) -> pl.DataFrame:
    """One row of facts for each column of the sample."""
    text, rows = pl.col("text"), pl.col("rows")
    number, said = pl.col("number"), ~text.str.to_lowercase().is_in(_MISSING)
    is_number = number.is_not_null() | text.str.contains(DRESSED)
    cells = pl.DataFrame(
        {
            "column": pl.int_range(sample.width * sample.height, eager=True) // max(sample.height, 1),
            "text": pl.concat(sample.cast(pl.String).get_columns()),
        }
    )
    return (
        cells.lazy()
        .group_by("column", text.str.strip_chars())
        .len("rows")
        .filter(text != "")
        .with_columns(number=parse_number(text))
        .group_by("column")
        .agg(
            rows=rows.sum(),
            distinct=pl.len(),
            numeric=rows.filter(said & is_number).sum() / rows.filter(said).sum(),
            words=(said & ~is_number & ~text.str.contains(r"^[<>≤≥]")).sum(),
            pointed=text.str.contains(r"\d[.,]\d").any(),
            padded=text.str.contains(r"^0\d").any(),
            twins=number.filter(number % 1 != 0).is_duplicated().any(),
            dated=text.str.contains("|".join([*list(STYLES)[:-1], r"^\d\d?:\d\d"])).mean(),
            length=text.str.len_chars().mean(),
        )
        .collect()
    )


def guess(source: Source, columns: Sequence[str], of_events: bool) -> dict[str, Kind]:
    """Whole numbers are codes in a table of events, and amounts in a table of instances."""
    kinds: dict[str, Kind] = {}
    for name in columns:
        dtype = source.schema[name]
        if dtype.is_temporal():
            kinds[name] = "time"
        elif dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Null):
            kinds[name] = "ignore"
        elif dtype == pl.Boolean:
            kinds[name] = "category"
        elif dtype.is_integer() and (of_events or _SERIAL.search(name)):
            continue
        elif dtype.is_numeric() and not (_ID.search(name) or _CODE.search(name)):
            kinds[name] = "number"
    unsure = [name for name in columns if name not in kinds]
    if not unsure:
        return kinds
    sample = source.read(unsure, min(_ROWS, max(200, _CELLS // len(unsure))))
    for facts in _profiles(sample).iter_rows(named=True):
        name = unsure[facts["column"]]
        share = facts["distinct"] / facts["rows"] if facts["rows"] >= 30 else 0
        is_coded = _ID.search(name) or _CODE.search(name) or facts["padded"] or facts["twins"]
        is_number = facts["numeric"] >= 0.6 and facts["words"] <= 3 and not is_coded
        if facts["dated"] > 0.9:
            kinds[name] = "time"
        elif (_ID.search(name) and (share > 0.8 if of_events else facts["distinct"] > 0.4 * facts["rows"])) or (_SERIAL.search(name) and share == 1 and not facts["pointed"]):
            kinds[name] = "id"
        elif is_number and (not of_events or facts["pointed"]):
            kinds[name] = "number"
        elif share > 0.9 and not _CODE.search(name):
            kinds[name] = "text" if facts["length"] > 40 else "id"
        else:
            kinds[name] = "text" if share > 0.5 and facts["length"] > 40 else "category"
    # What is left was empty in the sample.
    return {name: kinds.get(name, "ignore" if name.startswith("Unnamed: ") else "category") for name in columns}
