"""Ids and codes that differ only in how a number was written."""

import polars as pl

from causaldisc.data.values import nameless
from causaldisc.runtime.errors import InputError


def _bare(ids: pl.Series) -> pl.DataFrame:
    """Each id as text, and without the plus, zeros and thousands marks that a number may have. | joins columns."""
    text = nameless(ids).cast(pl.String).drop_nulls()
    bare = text.str.replace_all(r"\.0+(\||$)", "$1").str.replace_all(r"(\d)[,' ](\d{3})", "$1$2")
    bare = bare.str.replace_all(r"(\d)[,' ](\d{3})", "$1$2").str.replace_all(r"(^|\|)\+?0*(\d)", "$1$2")
    exponential = text.str.extract(r"^(\d\.?\d*[eE]\+\d+)$").cast(pl.Float64).cast(pl.Int64, strict=False)
    return pl.DataFrame({"text": text, "bare": exponential.cast(pl.String).fill_null(bare)})


def refuse_respelt_ids(orphans: pl.Series, parents: pl.Series, place: str, parent: str) -> None:
    """Refuses ids that join no parent, but would if both sides wrote numbers alike."""
    pairs = _bare(orphans).join(_bare(parents), on="bare").filter(pl.col("text") != pl.col("text_right"))
    for ours, _, theirs in pairs.sort("text", "text_right").head(1).iter_rows():
        raise InputError(
            f'{place}: the id "{ours}" joins no row of {parent}, which has "{theirs}". Write the ids alike in both.'
        )


def refuse_respelt_codes(states: pl.Series, place: str) -> None:
    """Refuses 999 beside 999.0, unless other codes have decimals too, as in ICD-9, where 250 is not 250.0."""
    states = nameless(states).drop_nulls()
    floats = states.filter(states.str.contains(r"^-?\d+\.0+$"))
    if floats.is_empty() or states.str.contains(r"^\d+\.\d*[1-9]").any():
        return
    for code in floats.filter(floats.str.replace(r"\.0+$", "").is_in(states.implode())).sort().head(1):
        raise InputError(
            f'{place}: has both "{code.partition(".")[0]}" and "{code}". Write the codes alike, or set the column\'s '
            '"dimensionTypes" to "category" to keep them apart.'
        )
