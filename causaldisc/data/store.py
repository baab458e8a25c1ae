"""All events that a run needs, read once and kept by shard. Every later pass is a pure function of a shard."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import ALWAYS, DAY, NEVER
from causaldisc.data.events import Column, Events, Shard, arrange
from causaldisc.data.reading import END, Chunk, Piece, Reader, Request, Summary, column_name, narrow, read_piece
from causaldisc.data.records import Records, not_numbers, unjoined
from causaldisc.data.times import Clock
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError, RunError
from causaldisc.runtime.spill import SpillStore, section

T = TypeVar("T")
SHARD_EVENTS = 6_500_000
SHARD_INSTANCES = 65_536  # so that an instance within its shard fits 16 bits
PIECE_EVENTS = 20_000_000
_BASE_BYTES, _INSTANCE_BYTES = 250_000_000, 220  # a little under what builds take
Renumbering = dict[tuple[str, ...], Array]
Cut = tuple[dict[str, list[Chunk]], Renumbering]


@dataclass
class TableStats:
    """What reading an object showed."""

    rows: int = 0
    first: int = NEVER
    last: int = ALWAYS
    vocabularies: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)  # sorted; a code is a row number
    counts: dict[tuple[str, ...], Array] = field(default_factory=dict)


def _summary(piece: Piece) -> Summary:
    return piece.summary


def _cut(piece: Piece, shard: int, renumbering: Renumbering) -> Cut:
    """A piece's part of one shard. Arrays on disk are not touched yet."""

    def part(chunk: Chunk) -> Chunk:
        runs, rows = chunk.run_cuts[shard : shard + 2], chunk.row_cuts[shard : shard + 2]
        columns = {key: section(values, *rows) for key, values in chunk.columns.items()}
        instances, lengths = section(chunk.instances, *runs), section(chunk.lengths, *runs)
        return replace(chunk, instances=instances, lengths=lengths, times=section(chunk.times, *rows), columns=columns)

    return {
        stream: [part(chunk) for chunk in chunks if chunk.row_cuts[shard] < chunk.row_cuts[shard + 1]]
        for stream, chunks in piece.chunks.items()
    }, renumbering


@kernel
def _renumber(codes: Array, numbers: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = numbers[np.uint32(codes[i])]


def _assemble(
    cuts: list[Cut], count: int, grains: dict[str, int], types: dict[str, dict[Column, Any]], spill: SpillStore
) -> Shard:
    shard = {}
    for stream, grain in grains.items():
        chunks = [(chunk, codes) for streams, codes in cuts for chunk in streams.get(stream, ())]

        def joined(parts: list[Array], dtype: Any) -> Array:
            return np.concatenate([np.empty(0, dtype), *parts])

        times = [
            c.times[:] if c.grain == grain else c.times[:].astype(np.int64) * (c.grain // grain) for c, _ in chunks
        ]
        instances = joined([chunk.instances[:] for chunk, _ in chunks], np.int32)
        lengths = joined([chunk.lengths[:] for chunk, _ in chunks], np.int32)
        starts, ordered, order = arrange(instances, lengths, joined(times, np.int16), count)
        columns = {}
        for key, dtype in types.get(stream, {}).items():
            if isinstance(key, str):
                values = joined([chunk.columns[key][:] for chunk, _ in chunks], dtype)
            else:
                values, first = np.empty(len(ordered), np.result_type(dtype, *(codes[key] for _, codes in chunks))), 0
                for chunk, codes in chunks:
                    _renumber(chunk.columns[key][:], codes[key], values[first : (first := first + chunk.times.size)])
            columns[key] = spill.keep(values if order is None else values.take(order))
        shard[stream] = Events(spill.keep(starts), spill.keep(ordered), grain, columns)
    return shard


def _apply(function: Callable[..., T], parts: list[Shard], *arguments: Any) -> T:
    return function({name: events for part in parts for name, events in part.items()}, *arguments)


def _narrow(shard: Shard, source: str, column: Column, is_wanted: Array, stream: str, spill: SpillStore) -> Shard:
    return {stream: shard[source].where(column, is_wanted).kept(spill)}


class Store:
    def __init__(self, records: Records, engine: Engine, requests: dict[str, Request]) -> None:
        self.records, self.engine, self.requests = records, engine, requests
        database, least = records.database, _BASE_BYTES + _INSTANCE_BYTES * len(records)
        if engine.memory and least > engine.memory:
            raise RunError(
                f"--memory-limit: {len(records):,} instances take more than {least / 1e9:.1f}GB, wherever their events "
                "are kept. Raise the limit, or read fewer instances."
            )
        events = sum(sum(database.source(name).sizes) for name in requests)
        self._size = max(1, min(SHARD_INSTANCES, SHARD_EVENTS * len(records) // max(events, 1)))
        self.bounds = np.append(np.arange(0, len(records), self._size), len(records))
        self.stats: dict[str, TableStats] = {}
        self.sizes: Counter[str] = Counter()
        self.grains: dict[str, int] = {}
        self._narrowed: dict[tuple[str, Column], list[tuple[str, Array]]] = {}
        self._shards: list[list[Any]] = [[] for _ in self.bounds[1:]]
        self._spill, self._serial = engine.spill(events), itertools.count()
        for name, request in requests.items():
            engine.progress.stage(f"Reading {name}")
            self._read(self._reader(name, request))

    def _reader(self, name: str, request: Request) -> Reader:
        records, database = self.records, self.records.database
        item, time = database.objects[name], database.time_of(name)
        parent = str(item.parent)

        def timing(ref: Reference | None) -> tuple[str, Clock] | None:
            return (column_name(name, ref), database.clock(ref)) if ref else None

        above = {str(ref): ref for ref in (*request.refs.values(), time) if ref and ref.object != name}
        end = Reference(object=name, dimension=item.end_dimension) if request.with_end and item.end_dimension else None
        return Reader(
            name=name,
            parent=parent,
            request=request,
            foreign_key=item.foreign_key,
            parents=records.table(parent).index,
            owners=records.above(parent, database.model),
            inherited=pl.DataFrame({key: records.values(ref, of=parent) for key, ref in above.items()}),
            time=timing(time),
            end=timing(end),
            horizon=database.horizon,
            separator=database.source(name).separator,
            shard_size=self._size,
            shards=len(self._shards),
        )

    def _read(self, reader: Reader) -> None:
        engine, name, request = self.engine, reader.name, reader.request
        source = self.records.database.source(name)
        scratch, shared = engine.spill(sum(source.sizes)), engine.share(reader)
        # Each piece learns the states anew, so they are as large as still keeps the workers evenly busy.
        size = min(PIECE_EVENTS, max(sum(source.sizes) // (2 * engine.threads), PIECE_EVENTS // 8))
        batches = source.batches(size, PIECE_EVENTS // 8)
        pieces = engine.hold(read_piece, [(shared, parts, scratch) for parts in batches])
        summaries = list(engine.map(_summary, [(piece,) for piece in pieces]))
        renumberings = [engine.share(codes) for codes in self._add_up(reader, summaries)]
        grains = {}
        for stream in dict.fromkeys([name, *request.marks, *(stream for s in summaries for stream in s.grains)]):
            grains[stream] = min((s.grains[stream] for s in summaries if stream in s.grains), default=1)
            self.sizes[stream] = sum(int(s.sizes[stream].sum()) for s in summaries if stream in s.sizes)
        self.grains |= grains
        types: dict[Column, Any] = dict.fromkeys([*request.numbers, *([END] if reader.end else [])], np.float32)
        types |= dict.fromkeys(request.coded, np.uint16)
        calls = []
        for shard, count in enumerate(np.diff(self.bounds)):
            inside = [k for k, s in enumerate(summaries) if any(sizes[shard] for sizes in s.sizes.values())]
            cuts = engine.derive(_cut, [(pieces[k], shard, renumberings[k]) for k in inside])
            calls.append((cuts, int(count), grains, {name: types}, self._spill))
        self._attach(engine.hold(_assemble, calls))
        scratch.close()

    def _add_up(self, reader: Reader, summaries: list[Summary]) -> list[Renumbering]:
        """Notes the stats, and numbers the states in sorted order. Gives each piece's new codes."""
        records, name = self.records, reader.name
        stats = self.stats[name] = TableStats(sum(summary.rows for summary in summaries))
        if stats.rows and not any(summary.joined for summary in summaries):
            raise unjoined(records.database, name, records.table(reader.parent).ids)
        for summary in summaries:
            stats.first, stats.last = min(stats.first, summary.first), max(stats.last, summary.last)
            records.left_out.update(summary.left_out)
        for column in sorted(reader.request.numbers):
            if odd := [summary.odd[column] for summary in summaries if column in summary.odd]:
                counts, examples = zip(*odd, strict=True)
                records.warnings.append(not_numbers(f"{name}.{column}", sum(counts), min(examples)))
        renumberings: list[Renumbering] = [{} for _ in summaries]
        for key in summaries[0].vocabularies if summaries else reader.request.coded:
            parts = [summary.vocabularies[key] for summary in summaries]
            states = pl.concat([pl.DataFrame(schema=dict.fromkeys(key, pl.String)), *parts])
            stats.vocabularies[key], codes = number_rows(states)
            seen = np.concatenate([[], *(summary.counts[key] for summary in summaries)])
            stats.counts[key] = np.bincount(codes, seen, len(stats.vocabularies[key]))
            ends = np.cumsum([len(part) for part in parts])[:-1]
            for renumbering, own in zip(renumberings, np.split(narrow(codes, np.uint16, np.int32), ends), strict=False):
                renumbering[key] = own
        return renumberings

    def _attach(self, handles: list[Any]) -> None:
        for shard, handle in zip(self._shards, handles, strict=True):
            shard.append(handle)

    def add(self, events: Callable[[int, int], Events]) -> str:
        """Adds and names a stream that is made here, from the first and the end of each shard's instances."""
        stream = f"\0{next(self._serial)}"
        made = self.engine.map_local(
            lambda k: events(*self.bounds[k : k + 2]).kept(self._spill), range(len(self._shards))
        )
        self._attach([self.engine.share({stream: part}) for part in made])
        return stream

    def narrowed(self, source: str, column: Column, is_wanted: Array) -> str:
        """Adds and names a stream of just the events with these codes."""
        stream, wanted = f"\0{next(self._serial)}", self.engine.share(is_wanted)
        earlier = self._narrowed.setdefault((source, column), [])
        source = next((name for name, codes in earlier[::-1] if not (is_wanted & ~codes).any()), source)
        earlier.append((stream, is_wanted))
        calls = [(_narrow, list(shard), source, column, wanted, stream, self._spill) for shard in self._shards]
        self._attach(self.engine.hold(_apply, calls))
        return stream

    def over(self, function: Callable[..., T], instances: Array, aligned: Sequence[Array], *fixed: Any) -> Iterator[T]:
        """`function(shard, its instances, its part of each aligned array, *fixed)` for sorted `instances`."""
        cuts = np.searchsorted(instances, self.bounds.astype(instances.dtype))
        shared = [self.engine.share(value) for value in fixed]
        calls = [
            (function, list(shard), instances[a:b] - np.int32(first), *(array[a:b] for array in aligned), *shared)
            for shard, first, a, b in zip(self._shards, self.bounds, cuts, cuts[1:], strict=False)
            if a < b or not first
        ]
        return self.engine.map(_apply, calls)

    def gather(self, function: Callable[..., Array], instances: Array, aligned: Sequence[Array], *fixed: Any) -> Array:
        return np.concatenate(list(self.over(function, instances, aligned, *fixed)))

    def floor(self, name: str) -> int:
        """What an index time is rounded down to beside this object's events: a date is not before its own day."""
        database = self.records.database
        time = database.time_of(name)
        if database.unit or not time or self.grains.get(name) != DAY:
            return 1
        # Many datetimes that all fall on midnight are dates too.
        return DAY if self.sizes[name] >= 50 or database.is_date(time) else 1

    def codes(self, name: str, ref: Reference) -> pl.Series:
        """The states that a tested column of an object has."""
        key = (column_name(name, ref),)
        if key not in self.stats[name].vocabularies:
            raise InputError(f"{self.records.database.place(name)}: {name} has no rows. Check its source.")
        return self.stats[name].vocabularies[key].to_series()


def number_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The distinct rows in sorted order, and each row's place among them."""
    distinct = frame.unique().sort(pl.all(), nulls_last=True)
    numbered = distinct.with_row_index("\0")
    places = frame.join(
        numbered, on=pl.selectors.by_name(frame.columns), nulls_equal=True, how="left", maintain_order="left"
    )
    return distinct, places["\0"].to_numpy().astype(np.int32)
