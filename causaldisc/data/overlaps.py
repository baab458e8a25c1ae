"""Days that two parts of a table both hold, as when a day is delivered again inside a larger file.

Comparing rows costs a second read. So the sorted events are asked first: on such a day, they all come in pairs.
"""

import math

import numpy as np
import polars as pl

from causaldisc.config.units import DAY, NEVER
from causaldisc.data.database import Database
from causaldisc.data.events import Shard
from causaldisc.data.parts import Part
from causaldisc.runtime.errors import InputError

_SAMPLE = 200_000  # events; ten years of them still have 50 a day
_SUSPECT, _CERTAIN = 1e-2, 1e-6  # the chances below which rows are compared, and below which they are refused
_LEAST_REPEATS = 0.01  # the share of rows that are taken to repeat by nature, however few do
_ALL_PAIRED = 0.9  # with such a share of pairs, most days may have come twice, and leave none to compare with


def _longest_streak(days: pl.DataFrame) -> pl.DataFrame:
    """The run of days with the most rows, all of them `repeated`, in any one `part`. It has one row, or none.

    days: `part`, `day`, and the numbers of `rows` and of `repeated` ones.
    """
    is_whole = pl.col("rows") == pl.col("repeated")
    return (
        days.sort("part", "day")
        .with_columns(streak=(~is_whole).cum_sum())
        .filter(is_whole)
        .group_by("part", "streak")
        .agg(pl.col("rows").sum(), first=pl.col("day").min(), last=pl.col("day").max())
        .sort("rows", "part", "first", descending=[True, False, False])
        .head(1)
    )


def _is_unlikely(share: float, rows: int, n_days: int, chance: float) -> bool:
    """Whether so many rows in a row would seldom all be of a kind that has this share."""
    return rows * math.log(max(share, _LEAST_REPEATS)) + math.log(n_days) < math.log(chance)


def pairs_by_day(shard: Shard, stream: str, n_shards: int) -> pl.DataFrame:
    """For each time at which some instances have events: its `day`, and whether their number is even (`repeated`)."""
    events = shard[stream]
    times, starts = events.ticks(slice(_SAMPLE // n_shards)), events.starts[:]
    is_new = np.diff(times, prepend=NEVER) != 0
    is_new[starts[: np.searchsorted(starts, len(times))]] = True
    firsts = np.flatnonzero(is_new)  # the last is left out, as the sample may cut its events in two
    return pl.DataFrame({"day": times[firsts[:-1]] // DAY, "repeated": np.diff(firsts) & 1 == 0})


def has_paired_days(of_shards: list[pl.DataFrame]) -> bool:
    """Whether on some days all events come in pairs, and chance does not explain it. of_shards: from `pairs_by_day`."""
    days = pl.concat(of_shards).group_by("day").agg(pl.col("repeated").sum(), rows=pl.len()).with_columns(part=0)
    if not (paired := int(days["repeated"].sum())):
        return False
    share, rows = paired / int(days["rows"].sum()), int(_longest_streak(days)["rows"].sum())
    return share > _ALL_PAIRED or _is_unlikely(share, rows, len(days), _SUSPECT)


def _sampled_rows(database: Database, name: str) -> pl.DataFrame:
    """The `part`, `day` and hash of each `row` of some of an object's parents."""
    source, item, time = database.source(name), database.objects[name], database.time_of(name)
    assert time
    stride = math.ceil(sum(source.sizes) / _SAMPLE)
    columns = set.intersection(*(set(part.scan().collect_schema()) for part in source.filled))
    compared = [column for column, dtype in source.schema.items() if column in columns and not dtype.is_nested()]
    is_sampled = pl.struct(pl.selectors.by_name(item.foreign_key).cast(pl.String)).hash() % stride == 0

    def rows_of(number: int, part: Part) -> pl.DataFrame:
        with part.reading():
            query = part.select(compared, is_sample=True).filter(is_sampled)
            frame = part.collected(("sample", compared, item.foreign_key, stride), query)
        times = database.clock(time).ticks(frame[time.dimension])
        # Parts may store one value in different types.
        texts = frame.select(pl.exclude(pl.Binary)).drop(time.dimension, strict=False).cast(pl.String)
        rows = pl.DataFrame(
            {"day": times // DAY, "row": texts.with_columns(pl.Series(time.dimension, times)).hash_rows()}
        )
        return rows.filter(pl.Series(times < NEVER)).with_columns(part=number)

    return pl.concat(rows_of(number, part) for number, part in enumerate(source.filled))


def refuse_overlap(database: Database, name: str) -> None:
    """Refuses a part whose rows of some days all stand in another part too, unless rows often repeat anyway."""
    rows = _sampled_rows(database, name).with_columns(
        is_shared=pl.col("part").n_unique().over("row") > 1, is_repeated=pl.col("row").is_duplicated()
    )
    days = rows.group_by("part", "day").agg(rows=pl.len(), repeated=pl.col("is_shared").sum())
    for streak in _longest_streak(days).iter_rows(named=True):
        is_inside = pl.col("day").is_between(streak["first"], streak["last"])
        elsewhere = rows.filter(~is_inside)
        share = int(elsewhere["is_repeated"].sum()) / max(len(elsewhere), 1)
        if _is_unlikely(share, streak["rows"], len(days), _CERTAIN):
            twin = rows.filter(is_inside, part=streak["part"])["row"][0]
            first, second, *_ = (
                database.source(name).filled[k].name for k in rows.filter(row=twin)["part"].unique().sort()
            )
            when = " to ".join(dict.fromkeys(database.when(streak[end] * DAY) for end in ("first", "last")))
            raise InputError(
                f"{first} and {second} hold the same rows for {when}, which would count twice. Remove them from one."
            )
