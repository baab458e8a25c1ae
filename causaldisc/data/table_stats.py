"""What the pieces of an object showed, added up."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.chunks import Summary
from causaldisc.data.coverage import Coverage
from causaldisc.data.keys import number_rows
from causaldisc.data.reading import (
    Reader,
)
from causaldisc.data.records import Records, not_numbers, unjoined
from causaldisc.data.shards import Renumbering
from causaldisc.data.spellings import refuse_respelt_codes
from causaldisc.runtime.arrays import Numbers, narrow


@dataclass
class TableStats:
    """What reading an object showed."""

    rows: int = 0
    first: int = NEVER  # the earliest and the latest time, stray dates aside
    last: int = ALWAYS
    coverage: Coverage = field(default_factory=Coverage)
    vocabularies: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)  # sorted; a code is a row number
    counts: dict[tuple[str, ...], Numbers] = field(default_factory=dict)  # (n_codes,) rows
    signals: tuple[str, ...] = ()  # the columns of which only changes are events


def add_up(records: Records, reader: Reader, summaries: list[Summary]) -> tuple[TableStats, list[Renumbering]]:
    """An object's stats, with its states in sorted order, and each piece's codes in that order. Notes its warnings."""
    database, name = records.database, reader.name
    stats = TableStats(sum(summary.rows for summary in summaries))
    if stats.rows and not any(summary.joined for summary in summaries):
        raise unjoined(database, name, records.table(reader.parent).ids)
    is_table = database.is_table(name)  # an instance without the target's date is not left out
    if summaries and is_table:
        records.note_orphans(name, pl.concat(summary.orphans for summary in summaries))
    for summary in summaries:
        stats.first, stats.last = min(stats.first, summary.first), max(stats.last, summary.last)
        records.left_out.update(summary.left_out if is_table else ())
    for column in sorted(reader.request.numbers):
        if odd := sum(summary.odd[column] for summary in summaries):
            records.warnings.append(not_numbers(f"{name}.{column}", odd))
    renumberings: list[Renumbering] = [{} for _ in summaries]
    for key in summaries[0].vocabularies if summaries else {*reader.request.coded, *reader.signals}:
        parts = [summary.vocabularies[key] for summary in summaries]
        states = pl.concat([pl.DataFrame(schema=dict.fromkeys(key, pl.String)), *parts])
        stats.vocabularies[key], codes = number_rows(states)
        for column in key:
            if column not in database.objects[name].dimension_types and column not in reader.results:
                refuse_respelt_codes(stats.vocabularies[key][column], f"{name}.{column}")
        seen = np.concatenate([[], *(summary.counts[key] for summary in summaries)])
        stats.counts[key] = np.bincount(codes, seen, len(stats.vocabularies[key]))
        ends = np.cumsum([len(part) for part in parts])[:-1]
        for renumbering, of_piece in zip(
            renumberings, np.split(narrow(codes, np.uint16, np.int32), ends), strict=False
        ):
            renumbering[key] = of_piece
    return stats, renumberings
