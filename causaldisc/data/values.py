"""Raw columns as states, numbers and ids."""

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Keys
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import mix

NO_KEY = np.iinfo(np.int64).min
DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# Digits with grouping, a currency or a percent sign: a number, but not one that can be read with certainty.
DRESSED = r"^[-+−(]?\s*[$€£¥]?\s*[-+−]?\d[\d.,'’\uff0e\uff0c\s]*[%$€£¥]?[)-]?$"
CENSORED = r"^[<>≤≥]=?\s*[-.,]?\d"  # beyond what a test can measure
MISSING = ("na", "n/a", "nan", "null", "none", "-", ".", "?", "#n/a", "\\n", "unknown", "missing")
_STATE = pl.first().cast(pl.String).str.strip_chars()
_STATE = pl.when(_STATE != "").then(_STATE)


def nameless(values: pl.Series) -> pl.Series:
    """A Series' methods look it up by name, and take a name like * or ^a.*$ for a pattern."""
    return values.alias("")


def as_text(values: pl.Series) -> pl.Series:
    """States as text, spelt alike whatever type the file stored them in. Blanks are missing."""
    if values.dtype.is_nested() or values.dtype == pl.Object:
        raise InputError(f'"{values.name}" holds {values.dtype}, not plain values. Flatten or ignore it.')
    return _text(nameless(values)).alias(values.name)


def _exact_limit(dtype: pl.DataType) -> float:
    """Floats of this type hold every whole number below it."""
    return 2.0 ** (53 if dtype == pl.Float64 else 24)


def whole_as_integers(floats: pl.Series) -> pl.Series:
    """For formats that store every number as a float. A column that may have been rounded stays as it is."""
    is_whole = (floats == floats.floor()) & (floats.abs() < _exact_limit(floats.dtype))
    return floats.cast(pl.Int64) if is_whole.all() else floats


def id_text(ids: pl.DataFrame) -> pl.Series:
    return pl.select(pl.concat_str([pl.lit(as_text(column)) for column in ids], separator="|")).to_series()


def _text(values: pl.Series) -> pl.Series:
    if values.dtype.is_integer() or values.dtype == pl.Boolean:
        return values.cast(pl.String)
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype.is_decimal():
        return values.cast(pl.String).str.replace(r"\.0+$", "")
    text = values.to_frame().select(_STATE).to_series()
    # Text that looks alike is alike, but ASCII is spared the work.
    if text.str.contains(r"[^\x00-\x7f]").any():
        return text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return text


def parse_number(text: pl.Expr) -> pl.Expr:
    text = text.str.strip_chars().str.replace("−", "-", literal=True)
    with_point = pl.when(text.str.contains(DECIMAL_COMMA)).then(text.str.replace(",", ".", literal=True))
    return pl.coalesce(with_point, text).cast(pl.Float64, strict=False)


def _floats(values: pl.Series) -> pl.Series:
    # By way of text, 0.1 stays 0.1, and so meets a threshold of 0.1.
    is_exact = values.dtype != pl.Float32 and (values.dtype.is_numeric() or values.dtype == pl.Boolean)
    return (values if is_exact else values.cast(pl.String)).cast(pl.Float64, strict=False)


def plain_numbers(values: pl.Series, separator: str) -> pl.Series | None:
    """The values as floats, if each is missing or a finite number that can be read in one way only."""
    values = nameless(values)
    if values.dtype.is_temporal() or values.dtype.is_nested():
        return None
    numbers = _floats(values)
    if numbers.is_finite().sum() < values.count():
        return None
    if separator == ";" and values.dtype == pl.String and values.str.contains(_GROUPED).any():
        return None
    return numbers


def _unsure(text: pl.Series, numbers: pl.Series, separator: str) -> pl.Series:
    """The values in which a comma, a point or a sign may mean more than one thing."""
    commas, points = (text.filter(text.str.contains(shape)) for shape in (DECIMAL_COMMA, r"\d\.\d"))
    if len(dressed := text.filter(numbers.is_null() & text.str.contains(DRESSED))):
        return dressed
    if len(commas) and len(points):
        # One of the two marks may group thousands.
        both = pl.concat([commas, points])
        return both.filter(both.str.contains(_GROUPED))
    # Files with semicolons come from where the comma is the decimal mark.
    foreign = points if separator == ";" else commas
    return foreign if foreign.str.contains(_GROUPED).all() else text.clear()


def as_number(values: pl.Series, place: str, separator: str = ",") -> tuple[pl.Series, pl.Series]:
    """Finite floats or null, and the values that were there but are no such number."""
    if (numbers := plain_numbers(values, separator)) is not None:
        return numbers.alias(values.name), pl.Series(dtype=pl.String)
    if values.dtype.is_temporal() or values.dtype.is_nested():
        raise InputError(f"{place} holds {values.dtype}, not numbers. Name another column.")
    name, values = values.name, nameless(values)
    if values.dtype.is_numeric():
        numbers = _floats(values)
    else:
        values = as_text(values)
        numbers = pl.select(parse_number(pl.lit(values))).to_series()
        if len(unsure := _unsure(values, numbers, separator)):
            raise InputError(
                f'{place}: "{unsure.sort()[0]}" cannot be read as a number with certainty. Write it without '
                'thousands separators or units, or set its "dimensionTypes" to "category".'
            )
    finite = numbers.is_finite().fill_null(False)
    odd = values.filter(~finite).drop_nulls().cast(pl.String)
    return numbers.set(~finite, None).alias(name), odd


def _keys(ids: pl.Series) -> Keys:
    if ids.dtype.is_integer() and ids.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        numbers = nameless(ids).cast(pl.Int64)
        return (numbers.fill_null(NO_KEY) if numbers.has_nulls() else numbers).to_numpy()
    import polars_hash

    # An id mostly repeats in the rows that follow, so each run is converted once.
    runs = nameless(ids.cast(pl.String) if ids.dtype in (pl.Categorical, pl.Enum) else ids).rle().struct.unnest()
    if ids.dtype.is_float():
        exact = _exact_limit(ids.dtype)
        if len(rounded := runs["value"].filter(runs["value"].is_finite() & (runs["value"].abs() >= exact))):
            raise InputError(
                f"{ids.name}: the id {rounded[0]:.0f} is stored as {ids.dtype}, which rounds ids of that size. "
                "Write the ids as integers or text."
            )
    text = pl.col("id")
    bare = text.str.strip_chars_end("0")
    whole = pl.when(bare.str.ends_with(".")).then(bare.str.strip_suffix(".")).otherwise(text)
    number = whole.cast(pl.Int64, strict=False)
    hashed = polars_hash.col("id").nchash.xxh3_64().reinterpret(signed=True)
    key = pl.when(number.cast(pl.String) == whole).then(number).when(text.is_not_null()).then(hashed)
    keys = as_text(runs["value"]).to_frame("id").select(key.fill_null(NO_KEY)).to_series().to_numpy()
    return np.repeat(keys, runs["len"].to_numpy())


def as_keys(ids: pl.DataFrame) -> Keys:
    """One int64 for each id: 7, 7.0 and "7" give 7, and other text its hash. A missing id gives NO_KEY."""
    keys, *others = map(_keys, ids)
    for more in others:
        keys = np.where((keys == NO_KEY) | (more == NO_KEY), NO_KEY, mix(mix(keys) + more))
    return keys
