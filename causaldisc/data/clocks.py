"""How each column of times is to be read, so that all of them fall on one axis."""

from collections.abc import Sequence

import polars as pl

from causaldisc.config.objects import Object
from causaldisc.config.units import Unit
from causaldisc.data.sources import Source
from causaldisc.data.times import AS_WRITTEN, OFFSET, Clock, only_formats, parse, text_formats, with_clocks
from causaldisc.data.values import MISSING
from causaldisc.runtime.errors import InputError

_SAMPLE = 2000  # rows
_MOSTLY = 0.9  # the share of a sample that decides how its column is written; the rest may be placeholders


def sample_of(source: Source, column: str) -> pl.Series:
    """Some of a column's values that say anything, as text: the first ones, or all if those are missing."""
    for limit in (_SAMPLE, None):
        text = source.read([column], limit, distinct=limit is None).to_series().cast(pl.String).str.strip_chars()
        if len(text := text.filter(~text.str.to_lowercase().is_in(["", *MISSING]))):
            break
    return text


def _mostly(sample: pl.Series, pattern: str) -> bool:
    return sample.str.contains(pattern).sum() > _MOSTLY * len(sample)


def is_compact_date(sample: pl.Series) -> bool:
    """Whether texts are dates written like 20141022."""
    return _mostly(sample, r"^[12]\d{3}[01]\d[0-3]\d(\.0)?$")


def new_clock(source: Source, column: str, item: Object, place: str, inherited: Unit | None) -> Clock:
    """`inherited` is the unit of numbers where the object states none."""
    where = f"{source.name}: {column}"
    if source.schema[column] == pl.Time:
        raise InputError(f"{where}: holds times of day alone. Name a column that has the date too.")
    if source.schema[column].is_temporal():
        return Clock(where, "SECOND" if source.schema[column] == pl.Duration else None)
    if source.schema[column].is_nested():
        raise InputError(f"{where}: holds {source.schema[column]}, not times. Name another column.")
    sample = sample_of(source, column)
    if not len(sample) or (_mostly(sample, r"^[+-]?[\d.,eE+-]*\d$") and not _mostly(sample, r"\d-\d|\..*\.")):
        is_day = is_compact_date(sample)
        if unit := item.time_unit or (None if is_day or item.time_format else inherited):
            return Clock(where, unit, separator=source.separator)
    if item.time_format:
        formats = with_clocks((item.time_format,))
        try:
            fits = parse(sample, formats).count()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f'{place}.timeFormat: "{item.time_format}" is not a format ({reason}).') from None
        # An object's other columns of times need not be written like its timeDimension.
        if fits or column == item.time_dimension:
            return Clock(where, formats=formats)
    formats, *others = text_formats(sample, where)
    if others:
        formats = only_formats(source.read([column], distinct=True).to_series(), where, f"{place}.timeFormat")
    return Clock(where, formats=formats)


def _minutes(offset: str) -> int:
    digits = offset[1:].replace(":", "").ljust(4, "0") if offset[0] in "+-" else "0000"
    return (-1 if offset[0] == "-" else 1) * (60 * int(digits[:2]) + int(digits[2:]))


def local_zone(columns: Sequence[tuple[Source, str]]) -> str | None:
    """Whose wall clock tells on which day a zoned time falls. None stands for UTC."""
    types = [source.schema[column] for source, column in columns]
    if zones := [dtype.time_zone for dtype in types if isinstance(dtype, pl.Datetime) and dtype.time_zone]:
        return next((zone for zone in zones if zone != "UTC"), None)
    texts = (sample_of(*column) for column, dtype in zip(columns, types, strict=True) if dtype == pl.String)
    by_column = [set(map(_minutes, text.str.extract(OFFSET, 2).drop_nulls().unique())) for text in texts]
    if not (by_column := [offsets for offsets in by_column if offsets]):
        return None
    # One place has two offsets at most, an hour apart, for summer and winter.
    every = set.union(*by_column)
    return AS_WRITTEN if max(every) - min(every) <= 60 and set.intersection(*by_column) else None
