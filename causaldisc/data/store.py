"""All events that a run needs, read once and kept by shard. Every later pass is a pure function of a shard."""

import copy
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import DAY, MICROSECONDS
from causaldisc.data.cache import UNCACHED
from causaldisc.data.chunks import Piece, Summary
from causaldisc.data.coverage import coverage, events_by_day, first_days, is_feed
from causaldisc.data.events import Column, Events
from causaldisc.data.footprint import require_room_for_sorting
from causaldisc.data.midnights import MANY_MIDNIGHTS, count_midnights, dates_last, too_many
from causaldisc.data.overlaps import has_paired_days, pairs_by_day, refuse_overlap
from causaldisc.data.placing import read_piece
from causaldisc.data.reading import (
    BATCH,
    END,
    HIDDEN,
    Reader,
    Request,
    TimeColumn,
    column_name,
)
from causaldisc.data.records import Records
from causaldisc.data.shards import ColumnTypes, assemble, cut
from causaldisc.data.signal_columns import Candidates, signal_candidates
from causaldisc.data.signals import ROLES, Logging, logging_of, signal_of, split, tally
from causaldisc.data.streams import afresh, marked_stream, narrowed_stream, on_parts, stream_size, with_hidden
from causaldisc.data.table_stats import TableStats, add_up
from causaldisc.runtime.arrays import Array, Indices, Mask
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError

T = TypeVar("T")
SHARD_EVENTS = 6_500_000  # on average; a thread at work on so many needs up to half a gigabyte
SHARD_INSTANCES = 65_536  # so that an instance within its shard fits 16 bits
PIECE_EVENTS = 20_000_000  # the most that one task reads


def _summary(piece: Piece) -> Summary:
    return piece.summary


class Store:
    """Reads the requested objects when it is made. Each gives a stream of its name, and its request's marks.

    bounds: (n_shards + 1,) the first instance of each shard.
    stats: by object.
    sizes, grains: by stream, its number of events and the grain of its times.
    """

    def __init__(self, records: Records, engine: Engine, requests: dict[str, Request]) -> None:
        self.records, self.engine, self.requests = records, engine, requests
        self._database = database = records.database
        events = sum(sum(database.source(name).sizes) * request.weight for name, request in requests.items())
        self._shard_size = max(1, engine.scaled(min(SHARD_INSTANCES, SHARD_EVENTS * len(records) // max(events, 1))))
        self.bounds = np.append(np.arange(0, len(records), self._shard_size), len(records))
        self.stats: dict[str, TableStats] = {}
        self.sizes: Counter[str] = Counter()
        self.grains: dict[str, int] = {}
        self._narrowed: dict[tuple[str, Column], list[tuple[str, Mask]]] = {}  # the streams made of each
        self._shards: list[list[Any]] = [[] for _ in self.bounds[1:]]  # for each shard, handles on its parts
        self.mixes_dates: set[str] = set()  # the objects in which dates were found among times of day
        self._shared: dict[Hashable, Array] = {}
        self._is_branch = False
        self._spill, self._serial = engine.spill(events), itertools.count()
        for name, request in requests.items():
            engine.progress.stage(f"Reading {name}")
            if engine.holds_events:  # hashing needs no compiled loop, so it goes on while those load
                engine.map_local(lambda part: part.entries.identify(), database.source(name).parts)
            candidates = signal_candidates(database, name, request)
            self._read(self._reader(name, request, candidates), candidates)

    def _reader(self, name: str, request: Request, candidates: Candidates) -> Reader:
        records, database = self.records, self._database
        item, time = database.objects[name], database.time_of(name)
        parent = str(item.parent)

        def timing(ref: Reference | None) -> TimeColumn | None:
            return TimeColumn(column_name(name, ref), database.clock(ref)) if ref else None

        above = {str(ref): ref for ref in (*request.refs.values(), time) if ref and ref.object != name}
        end = Reference(object=name, dimension=item.end_dimension) if request.with_end and item.end_dimension else None
        values = long.value if (long := database.measurements(name)) else ()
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
            shard_size=self._shard_size,
            shards=len(self._shards),
            batch=max(self.engine.scaled(BATCH) // request.weight, 1),
            results={column: database.contents(name, column) for column in values if column in request.refs},
            signals=tuple(candidates.keys.values()),
        )

    def _read(self, reader: Reader, candidates: Candidates) -> None:
        """Reads the pieces, agrees on codes and grains, and sorts each shard's events."""
        engine, name, request = self.engine, reader.name, reader.request
        source = self._database.source(name)
        scratch, shared = engine.spill(sum(source.sizes) * request.weight), engine.share(reader)
        # Each piece learns the states anew, so they are as large as still keeps the workers evenly busy.
        smallest = PIECE_EVENTS // 8
        size = min(PIECE_EVENTS, max(sum(source.sizes) // (2 * engine.threads), smallest))
        batches = source.batches(size, max(smallest // request.weight, 1))
        if not engine.holds_events:  # the cache is this machine's
            batches = [[replace(part, entries=UNCACHED) for part in parts] for parts in batches]
        pieces = engine.hold(read_piece, [(shared, parts, scratch) for parts in batches])
        summaries = list(engine.map(_summary, [(piece,) for piece in pieces]))
        self.stats[name], new_codes = add_up(self.records, reader, summaries)
        renumberings = list(map(engine.share, new_codes))
        grains = {}
        for stream in dict.fromkeys([name, *request.marks, *(stream for s in summaries for stream in s.grains)]):
            grains[stream] = min((s.grains[stream] for s in summaries if stream in s.grains), default=1)
            self.sizes[stream] = sum(int(s.sizes[stream].sum()) for s in summaries if stream in s.sizes)
        self.grains |= grains
        if engine.memory and engine.holds_events:
            require_room_for_sorting(name, [s.sizes[name] for s in summaries if name in s.sizes], engine.memory)
        types: ColumnTypes = dict.fromkeys([*request.numbers, *([END] if reader.end else [])], np.float32)
        coded: ColumnTypes = dict.fromkeys(request.coded, np.uint16)
        of_streams: dict[str, ColumnTypes] = {mark: {key: np.uint16} for mark, key in request.mark_codes.items()}
        if reader.signals:
            types |= {ROLES: np.float32} | dict.fromkeys([*reader.signals, *request.mark_codes.values()], np.uint16)
        of_streams |= {name: types | coded, name + HIDDEN: coded}
        inside = [
            [k for k, s in enumerate(summaries) if any(sizes[shard] for sizes in s.sizes.values())]
            for shard in range(len(self._shards))
        ]
        cutting = [(pieces[k], shard, renumberings[k]) for shard, of_shard in enumerate(inside) for k in of_shard]
        cuts = iter(engine.derive(cut, cutting))
        # Sorted rows leave long stretches of the scratch free, shard by shard, and the next shards can stay in those.
        is_sorted = sum(summary.crossings for summary in summaries) < len(self._shards)
        stays = is_sorted and scratch.on_disk and not reader.signals
        spill = scratch if stays or reader.signals else self._spill
        calls = [
            ([next(cuts) for _ in of_shard], int(count), grains, of_streams, spill)
            for of_shard, count in zip(inside, np.diff(self.bounds), strict=True)
        ]
        shards = engine.hold(assemble, calls)
        self._attach(self._split(reader, candidates, shards) if reader.signals else shards)
        if not stays:
            scratch.close()
        if reader.time:
            self._check_parts(name)
            self._find_coverage(name)
        if reader.time and not reader.time.clock.unit and self.sizes[name] and grains[name] < DAY:
            self._keep_dates(name, any(summary.has_bare_dates for summary in summaries))

    def _split(self, reader: Reader, candidates: Candidates, shards: list[Any]) -> list[Any]:
        """Splits the one stream of an object that may have signals, and counts its events anew."""
        engine, name, stats = self.engine, reader.name, self.stats[reader.name]
        signals = [signal_of(stats.vocabularies[key], column) for column, key in candidates.keys.items()]
        if not candidates.is_stated:
            calls = [(shard, name, signals, candidates.longest_step) for shard in shards]
            if not sum(engine.map(logging_of, calls), Logging()).shows_signals(candidates.names_signals):
                signals = []
        stats.signals = tuple(candidates.keys) if signals else ()
        blanks = {}
        for key in reader.request.coded:
            states = stats.vocabularies[key]
            if signals and not (len(states) and all(column[-1] is None for column in states)):
                stats.vocabularies[key] = states = states.vstack(states.clear(1))
            blanks[key] = max(len(states) - 1, 0)
        how = engine.share(candidates.split(reader, signals, blanks))
        shards = engine.hold(split, [(shard, how, self._spill) for shard in shards])
        streams, sizes = [name, name + HIDDEN], {key: len(stats.vocabularies[key]) for key in blanks}
        events, counts = zip(*engine.map(tally, [(shard, streams, sizes) for shard in shards]), strict=True)
        n_rows = self.sizes[name]
        for stream in events[0]:
            self.sizes[stream] = sum(each[stream] for each in events)
        self.grains |= dict.fromkeys([*streams, *reader.request.event_marks], self.grains[name])
        stats.counts |= {key: np.sum([each[key] for each in counts], axis=0) for key in blanks}
        reason = f"{name}: first readings of signals, and repeats of their states"
        self.records.left_out[reason] += n_rows - sum(self.sizes[stream] for stream in streams)
        return shards

    def _check_parts(self, name: str) -> None:
        """Refuses parts that hold the same days."""
        time = self._database.time_of(name)
        if len(self._database.source(name).filled) < 2 or not time or time.object != name or not self.sizes[name]:
            return
        calls = [(pairs_by_day, list(shard), name, len(self._shards)) for shard in self._shards]
        if has_paired_days(list(self.engine.map(on_parts, calls))):
            refuse_overlap(self._database, name)

    def _find_coverage(self, name: str) -> None:
        """Notes the period that an object covers, and keeps stray dates from stretching it."""
        streams = [name, name + HIDDEN]
        if self._database.unit:
            firsts = self.engine.map(on_parts, [(first_days, list(shard), streams) for shard in self._shards])
            if not is_feed(np.concatenate(list(firsts)), sum(self.sizes.get(stream, 0) for stream in streams)):
                return
        calls = [(events_by_day, list(shard), streams) for shard in self._shards]
        days, counts = map(np.concatenate, zip(*self.engine.map(on_parts, calls), strict=True))
        stats = self.stats[name]
        stats.coverage = coverage(days, counts)
        if stats.coverage.strays:
            first, last = stats.coverage.extent
            stats.first = max(stats.first, first * DAY)
            stats.last = min(stats.last, (last + 1) * DAY - self.grains[name])

    def _keep_dates(self, name: str, has_bare_dates: bool) -> None:
        """Finds the dates among an object's times of day, and puts them last in their day.

        Marks stay at midnight, so that nothing on its day precedes a target that has only a date.
        """
        dated: dict[Column, Mask] | None = None
        if not has_bare_dates:
            events = {key: self.stats[name].counts[key] for key in self.requests[name].coded}
            sizes = {key: len(counts) for key, counts in events.items()}
            counting = [(count_midnights, list(shard), name, sizes) for shard in self._shards]
            totals, steps, by_code = zip(*self.engine.map(on_parts, counting), strict=True)
            step = math.gcd(*steps)
            # On a coarser clock many midnights are real, so each code is judged on its own.
            is_fine = step <= MICROSECONDS["MINUTE"]
            if not (is_fine and too_many(np.array([sum(totals)]), np.array([self.sizes[name]]), step)[0]):
                dated = {k: too_many(np.sum([part[k] for part in by_code], axis=0), events[k], step) for k in events}
                if not any(codes.any() for codes in dated.values()):
                    return
        calls = [(dates_last, list(shard), name, dated, self._spill) for shard in self._shards]
        self._attach(self.engine.hold(on_parts, calls))
        self.grains[name] = 1
        self.mixes_dates.add(name)

    def _attach(self, handles: list[Any]) -> None:
        for shard, handle in zip(self._shards, handles, strict=True):
            shard.append(handle)

    def branch(self, engine: Engine, requests: dict[str, Request]) -> "Store":
        """A store of the same events, whose further streams are its own and last as long as its engine."""
        branch = copy.copy(self)
        branch._is_branch = True
        # Reading may have added numbers to a request.
        branch.requests = {name: replace(own, numbers=self.requests[name].numbers) for name, own in requests.items()}
        branch.engine, branch._spill = engine, engine.spill(self.sizes.total())
        branch.sizes, branch._shards = self.sizes.copy(), [list(shard) for shard in self._shards]
        if engine.holds_events:  # each target has its own rows, and so its own `Events.window_edges` to remember
            branch._shards = [[on_parts(afresh, shard)] for shard in self._shards]
        branch._narrowed = {key: list(streams) for key, streams in self._narrowed.items()}
        return branch

    def shared(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        """An array that is the same for all branches, so that only the first to ask computes it."""
        if not self._is_branch:
            return compute()
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key].copy()

    def hide(self, name: str, column: Column, is_hidden: Mask) -> None:
        """Moves the events of these codes, (n_codes,), to the object's hidden stream, as if a request had hid them."""
        codes = self.engine.share(is_hidden)
        calls = [(with_hidden, list(shard), name, column, codes, self._spill) for shard in self._shards]
        self._attach(self.engine.hold(on_parts, calls))
        self._narrowed = {key: streams for key, streams in self._narrowed.items() if key[0] != name}
        self._count(name, name + HIDDEN)

    def _count(self, *streams: str) -> None:
        for stream in streams:
            self.sizes[stream] = sum(
                self.engine.map(on_parts, [(stream_size, list(shard), stream) for shard in self._shards])
            )

    def narrow_mark(self, mark: str, column: Column, is_wanted: Mask) -> None:
        """Leaves in a stream of `Request.mark_codes` only the events whose code is wanted."""
        wanted = self.engine.share(is_wanted)
        calls = [(narrowed_stream, list(shard), mark, column, wanted, mark, self._spill) for shard in self._shards]
        self._attach(self.engine.hold(on_parts, calls))
        self._count(mark)

    def mark_by_code(self, mark: str, name: str, column: Column, is_wanted: Mask) -> None:
        """Makes a marked stream anew, of an object's events with these codes, (n_codes,), as a request would have."""
        how = name, column, self.engine.share(is_wanted), name in self.mixes_dates, mark, self._spill
        self._attach(self.engine.hold(on_parts, [(marked_stream, list(shard), *how) for shard in self._shards]))
        self._count(mark)

    def add(self, events: Callable[[int, int], Events], stream: str | None = None) -> str:
        """Adds a stream and gives its name. `events(first, end)` makes the part of the instances in that range."""
        stream = stream or f"\0{next(self._serial)}"
        made = self.engine.map_local(
            lambda k: events(*self.bounds[k : k + 2]).kept(self._spill), range(len(self._shards))
        )
        self._attach([self.engine.share({stream: part}) for part in made])
        return stream

    def narrowed(self, source: str, column: Column, is_wanted: Mask) -> str:
        """Adds a stream of the events of `source` whose code is wanted, as `Events.where`, and gives its name."""
        earlier = self._narrowed.setdefault((source, column), [])
        if same := [name for name, codes in earlier if np.array_equal(codes, is_wanted)]:
            return same[0]
        stream, wanted = f"\0{next(self._serial)}", self.engine.share(is_wanted)
        # An earlier stream that has all these codes is less to go through.
        source = next((name for name, codes in earlier[::-1] if not (is_wanted & ~codes).any()), source)
        earlier.append((stream, is_wanted))
        calls = [(narrowed_stream, list(shard), source, column, wanted, stream, self._spill) for shard in self._shards]
        self._attach(self.engine.hold(on_parts, calls))
        return stream

    def over(
        self, function: Callable[..., T], instances: Indices, aligned: Sequence[Array], *fixed: Any
    ) -> Iterator[T]:
        """Yields `function(shard, instances, *aligned, *fixed)` for each shard with rows, and always for the first.

        instances: (n_rows,) rising. The function gets those of its shard, counted from the shard's first.
        aligned: arrays of n_rows each, of which it gets the same rows.
        """
        cuts = np.searchsorted(instances, self.bounds.astype(instances.dtype))
        shared = [self.engine.share(value) for value in fixed]
        calls = [
            (function, list(shard), instances[a:b] - np.int32(first), *(array[a:b] for array in aligned), *shared)
            for shard, first, a, b in zip(self._shards, self.bounds, cuts, cuts[1:], strict=False)
            if a < b or not first
        ]
        return self.engine.map(on_parts, calls)

    def gather(
        self, function: Callable[..., Array], instances: Indices, aligned: Sequence[Array], *fixed: Any
    ) -> Array:
        """As `over`, with the results joined into one array."""
        return np.concatenate(list(self.over(function, instances, aligned, *fixed)))

    def floor(self, name: str) -> int:
        """The grain to round an index time down to before comparing it with this object's events: a day or 1.

        An event that has only a date then does not count as earlier than an index time on the same day.
        """
        database = self._database
        time = database.time_of(name)
        if database.unit or not time or self.grains.get(name) != DAY:
            return 1
        return DAY if self.sizes[name] >= MANY_MIDNIGHTS or database.is_date(time) else 1

    def codes(self, name: str, ref: Reference) -> pl.Series:
        """The states that a tested column of an object has."""
        key = (column_name(name, ref),)
        if key not in self.stats[name].vocabularies:
            raise InputError(f"{self._database.place(name)}: {name} has no rows. Check its source.")
        return self.stats[name].vocabularies[key].to_series()
