"""One pass over some files of an object: ids to instances, times to ticks, states to codes, all cut by shard."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.events import Column, grouping
from causaldisc.data.keys import KeyIndex, Vocabulary, hashed
from causaldisc.data.selections import Matcher
from causaldisc.data.sheets import blank_rows
from causaldisc.data.sources import Part
from causaldisc.data.times import Clock, coarsest
from causaldisc.data.values import NO_KEY, as_keys, as_number
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.runtime.spill import Kept, SpillStore

BATCH = 700_000
END = "\0end"
HIDDEN = "\0hidden"
Tests = tuple[Matcher, ...]


@dataclass
class Request:
    """What a run needs of one object's events. Columns of an object above it are named "Object.Column"."""

    refs: dict[str, Reference] = field(default_factory=dict)
    coded: set[tuple[str, ...]] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    with_end: bool = False
    marks: dict[str, Tests] = field(default_factory=dict)  # more streams: the times of events that pass all tests
    required: Tests = ()  # events that fail one of these are hidden
    hiding: list[list[Tests]] = field(
        default_factory=list
    )  # and so are those that pass a test of each of an entry's lists
    limits: tuple[int, int] = (ALWAYS, NEVER)

    def tests(self) -> list[Matcher]:
        hiding = (test for entry in self.hiding for tests in entry for test in tests)
        return [*self.required, *hiding, *(test for tests in self.marks.values() for test in tests)]


def column_name(name: str, ref: Reference) -> str:
    return ref.dimension if ref.object == name else str(ref)


@dataclass(frozen=True)
class Reader:
    """All that is needed to read an object's files on any machine."""

    name: str
    parent: str
    request: Request
    foreign_key: tuple[str, ...]
    parents: KeyIndex
    owners: Array | None  # the instance of each parent; None where the parents are the instances
    inherited: pl.DataFrame  # columns from above, one row a parent
    time: tuple[str, Clock] | None
    end: tuple[str, Clock] | None
    horizon: int
    separator: str
    shard_size: int
    shards: int


@dataclass(frozen=True)
class Chunk:
    """Events in file order, but for being put together by shard. Runs are rows in a row of one instance."""

    run_cuts: Array
    row_cuts: Array
    instances: Kept  # of each run, counted from its shard's first
    lengths: Kept
    times: Kept
    grain: int
    columns: dict[Column, Kept]


@dataclass
class Summary:
    rows: int = 0
    joined: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    odd: dict[str, tuple[int, str]] = field(default_factory=dict)  # by column: how many are no number, and one
    first: int = NEVER
    last: int = ALWAYS
    grains: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, Array] = field(default_factory=dict)  # by stream: the events in each shard
    vocabularies: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)
    counts: dict[tuple[str, ...], Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Piece:
    summary: Summary
    chunks: dict[str, list[Chunk]]


def narrow(values: Array, *types: type) -> Array:
    """Whole numbers in the first of these types that holds them."""
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    return values.astype(next(t for t in types if np.iinfo(t).min <= low and high <= np.iinfo(t).max), copy=False)


@kernel
def _runs(instances: Array, row_cuts: Array, shard_size: int) -> tuple[Array, Array, Array]:
    """Each run's instance within its shard, its length, and where each shard's runs begin."""
    owners, lengths = np.empty(len(instances), np.uint16), np.empty(len(instances), np.uint8)
    run_cuts, size = np.zeros(len(row_cuts), np.int32), 0
    for shard in range(len(row_cuts) - 1):
        row = row_cuts[shard]
        while row < row_cuts[shard + 1]:
            first, most = row, min(row + 255, row_cuts[shard + 1])
            row += 1
            while row < most and instances[np.uint32(row)] == instances[first]:
                row += 1
            owners[size], lengths[size] = instances[first] - shard * shard_size, row - first
            size += 1
        run_cuts[shard + 1] = size
    return owners[:size].copy(), lengths[:size].copy(), run_cuts


class _Pass:
    def __init__(self, reader: Reader, spill: SpillStore) -> None:
        self.reader, self.request, self.spill = reader, reader.request, spill
        self.piece = Piece(Summary(), {})
        self.summary = self.piece.summary
        tested = {(self._name(test),) for test in self.request.tests() if test.is_on_states}
        self.vocabularies = {columns: Vocabulary(columns) for columns in sorted(self.request.coded | tested)}
        self.verdicts: dict[int, Array] = {}

    def _name(self, test: Matcher) -> str:
        return column_name(self.reader.name, test.ref)

    def read(self, part: Part) -> None:
        reader = self.reader
        timing = [pair[0] for pair in (reader.time, reader.end) if pair]
        names = [*reader.foreign_key, *timing, *self.request.refs]
        query = part.select([name for name in dict.fromkeys(names) if name not in reader.inherited.columns])
        schema = query.collect_schema()
        own = [columns for columns in self.vocabularies if all(name in schema for name in columns)]
        query = query.with_columns(hashed(columns, schema).alias("\0".join(("", *columns))) for columns in own)
        for batch in query.collect_batches(chunk_size=BATCH):
            self._batch(batch)

    def _drop(self, kept: Array | None, is_good: Array | None, reason: str) -> Array | None:
        if is_good is None or is_good.all():
            return kept
        lost = ~is_good if kept is None else kept & ~is_good
        self.summary.left_out[f"{self.reader.name}: {reason}"] += int(lost.sum())
        return is_good if kept is None else kept & is_good

    def _batch(self, batch: pl.DataFrame) -> None:
        reader, request, summary = self.reader, self.request, self.summary
        if reader.time and reader.time[0] in batch.columns and reader.horizon < NEVER:
            # Later rows are not even counted, so that a run as of a past date gives what it gave then.
            batch = batch.filter(reader.time[1].ticks(batch[reader.time[0]], ALWAYS) <= reader.horizon)
        keys = as_keys(pl.DataFrame([batch[name] for name in reader.foreign_key]))
        parents = reader.parents.locate(keys)
        summary.rows += len(keys)
        if parents.min(initial=0) < 0:
            is_blank = blank_rows(pl.DataFrame([column for column in batch if column.name[0] != "\0"])).to_numpy()
            kept = self._drop(~is_blank, keys != NO_KEY, "rows with no id")
            self._drop(kept, parents >= 0, f"rows with no parent in {reader.parent}")
            summary.rows -= int(is_blank.sum())
            batch, parents = batch.filter(parents >= 0), parents[parents >= 0]
        summary.joined += len(parents)
        if not len(parents):
            return
        batch = batch.hstack(reader.inherited[parents]) if reader.inherited.width else batch
        instances = parents if reader.owners is None else reader.owners[parents]
        times, grain, kept = self._times(batch)
        columns = self._columns(batch)
        kept = self._drop(kept, self._is_coded(columns), "rows with no code")
        if reader.time and (kept is None or kept.any()):
            seen = times if kept is None else times[kept]
            summary.first = min(summary.first, int(seen.min()) * grain)
            summary.last = max(summary.last, int(seen.max()) * grain)

        def passing(tests: Tests, among: Array | None) -> Array | None:
            for test in tests:
                verdict = self._verdict(test, batch, columns)
                among = verdict if among is None else among & verdict
            return among

        for mark, tests in request.marks.items():
            self._emit(mark, passing(tests, kept), instances, times, grain, {})
        visible = passing(request.required, kept)
        for entry in request.hiding:
            hits = [np.logical_or.reduce([self._verdict(test, batch, columns) for test in tests]) for tests in entry]
            visible = ~np.logical_and.reduce(hits) & (True if visible is None else visible)
        if reader.time and request.limits != (ALWAYS, NEVER):
            ticks = times.astype(np.int64) * grain
            visible = (
                (ticks >= request.limits[0]) & (ticks <= request.limits[1]) & (True if visible is None else visible)
            )
        if visible is not None and visible is not kept:
            self._emit(reader.name + HIDDEN, ~visible if kept is None else kept & ~visible, instances, times, grain, {})
        stored = {key: values for key, values in columns.items() if isinstance(key, str) or key in request.coded}
        self._emit(reader.name, visible, instances, times, grain, stored)

    def _times(self, batch: pl.DataFrame) -> tuple[Array, int, Array | None]:
        if not self.reader.time:
            return np.zeros(len(batch), np.int16), 1, None
        name, clock = self.reader.time
        times, grain, known = clock.read(batch[name])
        kept = self._drop(None, known, "rows with no time, or a placeholder for one")
        if self.reader.horizon < NEVER and name in self.reader.inherited.columns:
            in_sight = times.astype(np.int64) <= self.reader.horizon // grain
            kept = in_sight if kept is None else kept & in_sight
        return times, grain, kept

    def _columns(self, batch: pl.DataFrame) -> dict[Column, Array]:
        columns: dict[Column, Array] = {}
        for names, vocabulary in self.vocabularies.items():
            key = "\0".join(("", *names))
            hashes = batch[key] if key in batch.columns else batch.select(hashed(names, batch.schema)).to_series()
            columns[names] = vocabulary.number(pl.DataFrame([batch[name] for name in names]), hashes.to_numpy())
        for name in self.request.numbers:
            numbers, odd = as_number(batch[name], f"{self.reader.name}.{name}", self.reader.separator)
            if len(odd):
                count, example = self.summary.odd.get(name, (0, odd[0]))
                self.summary.odd[name] = count + len(odd), min(example, odd.sort()[0])
            columns[name] = numbers.to_numpy()
        if self.reader.end:
            columns[END] = self.reader.end[1].ticks(batch[self.reader.end[0]]).astype(np.float64)
        return columns

    def _is_coded(self, columns: dict[Column, Array]) -> Array | None:
        """Which rows say anything at all; None if all do."""
        says = []
        for names, vocabulary in self.vocabularies.items():
            if not all(column.has_nulls() for column in vocabulary.states):
                return None
            has_state = vocabulary.states.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
            says.append(has_state[columns[names]])
        numbers = [~np.isnan(columns[name]) for name in self.request.numbers]
        return np.logical_or.reduce(says + numbers) if says else None

    def _verdict(self, test: Matcher, batch: pl.DataFrame, columns: dict[Column, Array]) -> Array:
        if not test.is_on_states:
            return test(batch[self._name(test)])
        states = self.vocabularies[(self._name(test),)].states.to_series()
        known = self.verdicts.get(id(test), np.empty(0, bool))
        if len(known) < len(states):
            known = self.verdicts[id(test)] = np.concatenate([known, test(states[len(known) :])])
        codes, chosen = columns[(self._name(test),)], np.flatnonzero(known)
        verdict: Array = codes == chosen[0].item() if len(chosen) == 1 else known.take(codes)
        return verdict

    def _emit(
        self, stream: str, among: Array | None, instances: Array, times: Array, grain: int, columns: dict[Column, Array]
    ) -> None:
        reader, keep = self.reader, self.spill.keep
        if among is not None:
            rows = np.flatnonzero(among)
            instances, times, columns = instances[rows], times[rows], {k: v[rows] for k, v in columns.items()}
        if not len(instances):
            return
        if reader.time and (coarser := coarsest(times, grain)) != grain:
            times, grain = times // (coarser // grain), coarser
        times = narrow(times, np.int16, np.int32, np.int64)
        columns = {k: _packed(v) if isinstance(k, str) else narrow(v, np.uint16, np.int32) for k, v in columns.items()}
        row_cuts, order = (
            np.searchsorted(instances, np.arange(reader.shards + 1, dtype=np.int32) * reader.shard_size),
            None,
        )
        if (instances[1:] < instances[:-1]).any():
            row_cuts, order = grouping(instances // reader.shard_size, None, reader.shards)
        if order is not None:
            order = order.astype(np.intp)
            instances, times = instances.take(order), times.take(order)
            columns = {key: values.take(order) for key, values in columns.items()}
        instances, lengths, run_cuts = _runs(typed(instances, np.int32), typed(row_cuts, np.int32), reader.shard_size)
        stored = {key: keep(values) for key, values in columns.items()}
        chunk = Chunk(run_cuts, row_cuts, keep(instances), keep(lengths), keep(times), grain, stored)
        self.piece.chunks.setdefault(stream, []).append(chunk)
        self.summary.grains[stream] = min(grain, self.summary.grains.get(stream, grain))
        self.summary.sizes[stream] = self.summary.sizes.get(stream, 0) + np.diff(row_cuts).astype(np.int64)


def _packed(numbers: Array) -> Array:
    """Floats in half the space, where that loses nothing."""
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    return single if np.array_equal(single, numbers, equal_nan=True) else numbers


def read_piece(reader: Reader, parts: list[Part], spill: SpillStore) -> Piece:
    work = _Pass(reader, spill)
    for part in parts:
        with part.reading():
            work.read(part)
    for names, vocabulary in work.vocabularies.items():
        work.summary.vocabularies[names] = vocabulary.states.rechunk()
        work.summary.counts[names] = vocabulary.counts[: len(vocabulary.states)]
    return work.piece
