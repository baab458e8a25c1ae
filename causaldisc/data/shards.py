"""The last step of reading: each shard gathers its events from all pieces, and sorts them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causaldisc.data.chunks import Chunk, Piece
from causaldisc.data.events import Column, Events, Shard, arrange
from causaldisc.data.grains import regrained
from causaldisc.data.keys import renumber
from causaldisc.runtime.arrays import Array, Codes, Counts
from causaldisc.runtime.spill import SpillStore, section

Renumbering = dict[tuple[str, ...], Codes]  # by coded column: for each of a piece's codes, that of the whole table
ColumnTypes = dict[Column, type]  # the narrowest type of each stored column


class Cut(NamedTuple):
    """A piece's part of one shard."""

    chunks: dict[str, list[Chunk]]  # by stream
    renumbering: Renumbering


def cut(piece: Piece, shard: int, renumbering: Renumbering) -> Cut:
    """Arrays on disk are not read yet."""

    def part(chunk: Chunk) -> Chunk:
        runs, rows = chunk.run_cuts[shard : shard + 2], chunk.row_cuts[shard : shard + 2]
        columns = {key: section(values, *rows) for key, values in chunk.columns.items()}
        instances = section(chunk.instances, *runs)
        lengths = None if chunk.lengths is None else section(chunk.lengths, *runs)
        return replace(chunk, instances=instances, lengths=lengths, times=section(chunk.times, *rows), columns=columns)

    parts = {
        stream: [part(chunk) for chunk in chunks if chunk.row_cuts[shard] < chunk.row_cuts[shard + 1]]
        for stream, chunks in piece.chunks.items()
    }
    return Cut(parts, renumbering)


def _joined(parts: list[Array], narrowest: type) -> Array:
    return np.concatenate([np.empty(0, narrowest), *parts])


def _lengths(chunks: list[Chunk]) -> Counts | None:
    """(n_runs,) the lengths of these chunks' runs, end to end; None if each event is a run."""
    if all(chunk.lengths is None for chunk in chunks):
        return None
    return _joined([np.ones(c.times.size, np.uint8) if c.lengths is None else c.lengths[:] for c in chunks], np.int32)


def _column(chunks: list[tuple[Chunk, Renumbering]], key: Column, narrowest: type) -> Array:
    """(n_events,) one column of these chunks, end to end, with the codes of the whole table."""
    if isinstance(key, str):
        return _joined([chunk.columns[key][:] for chunk, _ in chunks], narrowest)
    dtype = np.result_type(narrowest, *(renumbering[key] for _, renumbering in chunks))
    codes, end = np.empty(sum(chunk.times.size for chunk, _ in chunks), dtype), 0
    for chunk, renumbering in chunks:
        first, end = end, end + chunk.times.size
        renumber(chunk.columns[key][:], renumbering[key], codes[first:end])
    return codes


def assemble(
    cuts: list[Cut], count: int, grains: dict[str, int], types: dict[str, ColumnTypes], spill: SpillStore
) -> Shard:
    """A shard of `count` instances, with a stream for each of `grains`. Only the streams in `types` have columns.

    Where the cuts lie in `spill` too, they are used up: later shards take their place.
    """
    shard = {}
    for stream, grain in grains.items():
        chunks = [(chunk, part.renumbering) for part in cuts for chunk in part.chunks.get(stream, ())]
        instances = _joined([chunk.instances[:] for chunk, _ in chunks], np.int32)
        lengths = _lengths([chunk for chunk, _ in chunks])
        times = _joined([regrained(chunk.times[:], chunk.grain, grain) for chunk, _ in chunks], np.int16)
        starts, times, order = arrange(instances, lengths, times, count)
        columns = {}
        for key, narrowest in types.get(stream, {}).items():
            values = _column(chunks, key, narrowest)
            columns[key] = spill.keep(values if order is None else values.take(order))
        shard[stream] = Events(spill.keep(starts), spill.keep(times), grain, columns)
        for chunk, _ in chunks:
            for kept in (chunk.instances, chunk.lengths, chunk.times, *chunk.columns.values()):
                if kept is not None:
                    spill.release(kept)
    return shard
