"""Raw columns as states, numbers and ids."""

import numpy as np
import polars as pl

from causaldisc.errors import InputError
from causaldisc.shards import Array

NO_KEY = np.iinfo(np.int64).min
DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{0,2},\d{3}$"
# Digits with grouping, a currency or a percent sign: a number, but not one that can be read with certainty.
DRESSED = r"^[-+−(]?\s*[$€£¥]?\s*[-+−]?\d[\d.,'’\s]*[%$€£¥]?[)-]?$"


def as_text(values: pl.Series) -> pl.Series:
    """States as text, spelt alike whatever type the file stored them in. Blanks are missing."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        raise InputError(f'"{values.name}" holds {values.dtype}, not plain values. Flatten or ignore it.')
    if values.dtype.is_integer():
        return values.cast(pl.String)
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String).str.strip_chars().replace("", None)


def parse_number(text: pl.Expr) -> pl.Expr:
    text = text.str.strip_chars()
    with_point = pl.when(text.str.contains(DECIMAL_COMMA)).then(text.str.replace(",", ".", literal=True))
    return pl.coalesce(with_point, text).cast(pl.Float64, strict=False)


def as_number(values: pl.Series, place: str, separator: str = ",") -> tuple[pl.Series, pl.Series]:
    """Finite floats or null, and the values that were there but are no such number."""
    if values.dtype == pl.Float32:
        values = values.cast(pl.String)  # 0.1 stays 0.1, and so meets a threshold of 0.1
    if values.dtype.is_temporal() or values.dtype.is_nested():
        raise InputError(f"{place} holds {values.dtype}, not numbers. Name another column.")
    if not values.dtype.is_numeric() and values.dtype != pl.Boolean:
        values = values.cast(pl.String)
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.null_count() > values.null_count():
        values = as_text(values)
        numbers = pl.select(parse_number(pl.lit(values))).to_series()
        commas = values.filter(values.str.contains(DECIMAL_COMMA))
        unsure = commas if separator != ";" and commas.str.contains(_GROUPED).all() else commas.clear()
        unsure = unsure.append(values.filter(numbers.is_null() & values.str.contains(DRESSED)))
        if len(unsure):
            raise InputError(
                f'{place}: "{unsure.sort()[0]}" cannot be read as a number with certainty. Write it without '
                'thousands separators or units, or set its "dimensionTypes" to "category".'
            )
    finite = numbers.is_finite().fill_null(False)
    if finite.sum() == values.count():
        return numbers.alias(values.name), pl.Series(dtype=pl.String)
    odd = values.filter(~finite).drop_nulls().cast(pl.String)
    return numbers.set(~finite, None).alias(values.name), odd


def mix(keys: Array) -> Array:
    """splitmix64, a hash that no library version can change."""
    x = keys.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (x ^ (x >> np.uint64(31))).view(np.int64)


def uniform(keys: Array, salt: int) -> Array:
    """A number in [0, 1) that depends on a key and the salt alone."""
    return (mix(keys ^ mix(np.array([salt], np.int64))).view(np.uint64) >> np.uint64(11)) * 2.0**-53


def _keys(ids: pl.Series) -> Array:
    if ids.dtype.is_integer() and ids.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return ids.cast(pl.Int64).fill_null(NO_KEY).to_numpy()
    import polars_hash

    # An id mostly repeats in the rows that follow, so each run is converted once.
    runs = (ids.cast(pl.String) if ids.dtype in (pl.Categorical, pl.Enum) else ids).rle().struct.unnest()
    text = pl.col("id")
    whole = text.str.strip_suffix(".0").str.strip_suffix(".00")
    number = whole.cast(pl.Int64, strict=False)
    hashed = polars_hash.col("id").nchash.xxh3_64().reinterpret(signed=True)
    key = pl.when(number.cast(pl.String) == whole).then(number).when(text.is_not_null()).then(hashed)
    keys = as_text(runs["value"]).to_frame("id").select(key.fill_null(NO_KEY)).to_series().to_numpy()
    return np.repeat(keys, runs["len"].to_numpy())


def as_keys(ids: pl.DataFrame) -> Array:
    """One int64 for each id: 7, 7.0 and "7" give 7, and other text its hash. A missing id gives NO_KEY."""
    keys, *others = map(_keys, ids)
    for more in others:
        keys = np.where((keys == NO_KEY) | (more == NO_KEY), NO_KEY, mix(mix(keys) + more))
    return keys
