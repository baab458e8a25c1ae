"""SAS, Stata and SPSS files, which store whole numbers as floats, dates as formats and states as value labels."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data.formats import library
from causaldisc.data.values import as_text, whole_as_integers

_READERS = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por"}
# Display formats of times beyond those that the library knows: Stata's with a layout, and SAS's rarer ones.
_DATES = re.compile(r"%-?t?d.*|(MONYY|YYMON|WORDDAT[EX]|WEEKDATX|NLDATE|JULIAN|(MMYY|YYMM|YYQ)[CDNPS]?)[\d.]*")
_DATETIMES = re.compile(r"%-?t[cC](?!HH:MM(:SS)?$).*|(NLDATM|DTDATE|E8601D[NXZ])[\d.]*")


def _with_labels(values: pl.Series, labels: dict[Any, str]) -> pl.Series | None:
    """The labels in place of the values; None if most values have none, as where only a scale's ends do."""
    present = values.drop_nulls().unique().to_list()
    if 2 * sum(value in labels for value in present) <= len(present):
        return None
    uses = Counter(labels.values())
    states = []
    for value, text in zip(present, as_text(pl.Series(present, dtype=values.dtype)), strict=True):
        label = labels.get(value, "").strip()
        states.append(f"{label} ({text})" if label and uses[labels[value]] > 1 else label or text)
    return values.replace_strict(present, states, default=None, return_dtype=pl.String)


def read_labelled(path: Path, name: str, settings: Sourced) -> tuple[pl.DataFrame, list[str]]:
    """The table, and the columns whose value labels are not used. Declared missing values are missing."""
    read = getattr(library("pyreadstat", "readstat", name), f"read_{_READERS[Path(name).suffix.lower()]}")
    options = {"output_format": "polars"} | ({} if settings.is_utf8 else {"encoding": settings.encoding})
    _, about = read(str(path), metadataonly=True, **options)
    shown = set(filter(None, about.original_variable_types.values()))
    frame, about = read(
        str(path),
        extra_date_formats=sorted(filter(_DATES.fullmatch, shown)),
        extra_datetime_formats=sorted(filter(_DATETIMES.fullmatch, shown)),
        **options,
    )
    columns, unlabelled = [], []
    for values in frame:
        labels = about.variable_value_labels.get(values.name, {})
        if about.readstat_variable_types[values.name] == "float":
            values = values.cast(pl.Float32)  # as stored, so that 0.1 stays 0.1 and a rounded id is noticed
        if values.dtype.is_float():
            values = whole_as_integers(values.fill_nan(None))
        elif values.dtype == pl.String:
            values = values.replace("", None)
        if labels and (states := _with_labels(values, labels)) is not None:
            values = states
        elif labels and any(value in labels for value in values.unique()):
            unlabelled.append(values.name)
        columns.append(values)
    return pl.DataFrame(columns), unlabelled
