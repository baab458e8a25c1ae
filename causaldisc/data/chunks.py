"""What the task that reads a piece of an object's files hands on: its events by shard, and a summary."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.events import Column, grouping
from causaldisc.data.runs import Runs
from causaldisc.runtime.arrays import Array, Counts, Grains, Indices, narrow
from causaldisc.runtime.spill import Kept, SpillStore


@dataclass(frozen=True)
class Chunk:
    """One block's events of one stream: ordered by shard, and within a shard as in the file.

    Consecutive events of one instance form a run, for which the instance is stored once.
    """

    run_cuts: Indices  # (n_shards + 1,) where each shard's runs begin
    row_cuts: Indices  # (n_shards + 1,) where each shard's events begin
    instances: Kept  # (n_runs,) counted from the shard's first
    lengths: Kept | None  # (n_runs,) None if each event is a run
    times: Kept  # (n_events,) in multiples of the grain
    grain: int
    columns: dict[Column, Kept]  # (n_events,) numbers, or the piece's codes


@dataclass
class Summary:
    """What reading a piece showed. It is small, so it can leave the worker that holds the chunks."""

    rows: int = 0
    joined: int = 0  # rows with a parent
    orphans: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))  # ids that have none
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by object and reason
    odd: Counter[str] = field(default_factory=Counter)  # by column: the values that are no number
    first: int = NEVER  # the earliest and the latest time
    last: int = ALWAYS
    has_bare_dates: bool = False  # whether any time is text that gives the day alone
    crossings: int = 0  # the shards that the chunks of the object's own stream reach beyond their first
    grains: dict[str, int] = field(default_factory=dict)  # by stream: the finest of its chunks
    sizes: dict[str, Counts] = field(default_factory=dict)  # by stream: (n_shards,) events
    vocabularies: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)  # the states of the piece's codes
    counts: dict[tuple[str, ...], Counts] = field(default_factory=dict)  # (n_codes,) rows


@dataclass(frozen=True)
class Piece:
    summary: Summary
    chunks: dict[str, list[Chunk]]  # by stream


def chunk_of(
    instances: Runs[Indices],
    times: Grains,
    grain: int,
    columns: dict[Column, Array],
    shard_size: int,
    n_shards: int,
    spill: SpillStore,
) -> Chunk:
    """Orders events by shard, and keeps them. times, and each of the columns: (n_events,)"""
    owners, lengths = instances.values, instances.lengths
    shards = owners // np.int32(shard_size)
    run_cuts, order = grouping(shards, None, n_shards)
    row_cuts, rows = (run_cuts, order) if lengths is None else grouping(shards, lengths, n_shards)
    owners = (owners - shards * np.int32(shard_size)).astype(np.uint16)
    if order is not None and rows is not None:
        rows = rows.astype(np.intp)
        owners, lengths = (owners.take(rows), None) if lengths is None else (owners.take(order), lengths.take(order))
        times, columns = times.take(rows), {key: values.take(rows) for key, values in columns.items()}
    kept_lengths = None if lengths is None else spill.keep(narrow(lengths, np.uint8, np.int32))
    stored = {key: spill.keep(values) for key, values in columns.items()}
    return Chunk(run_cuts, row_cuts, spill.keep(owners), kept_lengths, spill.keep(times), grain, stored)
