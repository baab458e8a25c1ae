"""The first step of reading an object's events: ids become instances, times whole numbers, and states codes.

A piece is the part of the files that one task reads. It goes through them in batches of rows, and each batch gives one
chunk for each stream. `shards` then puts the chunks of all pieces together.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import ALWAYS, DAY, NEVER
from causaldisc.data.events import Column, grouping
from causaldisc.data.grains import coarsest, microseconds, regrained, whole_grains
from causaldisc.data.keys import KeyIndex, Vocabulary, hashed
from causaldisc.data.results import Contents, states_of, without_words
from causaldisc.data.selections import Matcher
from causaldisc.data.sheets import blank_rows
from causaldisc.data.signals import ROLES, Key
from causaldisc.data.sources import Part
from causaldisc.data.times import Clock
from causaldisc.data.values import NO_KEY, as_keys, as_number, id_text
from causaldisc.runtime.arrays import Array, Counts, Floats, Grains, Indices, Mask
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.runtime.spill import Kept, SpillStore

BATCH = 700_000  # rows
# No name in the data starts with NUL.
END = "\0end"  # the column of the times at which events end
HIDDEN = "\0hidden"  # after an object's name, the stream of its events that no term may see
LINKED = "\0linked"  # likewise, the stream in which each instance holds the events of those linked to it
_MOST_ORPHANS = 100_000  # distinct ids without a parent that a piece keeps, to compare their spelling
_LONGEST_RUN = 255  # so that a length fits one byte
_NUMBERS_AN_EVENT = 3  # that take as much memory as an event's id, time and code
Tests = tuple[Matcher, ...]


@dataclass
class Request:
    """What a run needs of one object's events. Columns of an object above it are named "Object.Column"."""

    refs: dict[str, Reference] = field(default_factory=dict)  # all columns to read, by name
    coded: set[tuple[str, ...]] = field(default_factory=set)  # columns, alone or crossed, to keep as codes
    numbers: set[str] = field(default_factory=set)  # columns to keep as numbers
    with_end: bool = False  # whether to keep the column END
    with_links: bool = False  # whether to make the stream LINKED
    marks: dict[str, Tests] = field(default_factory=dict)  # more streams: the times of events that pass all tests
    facts: Tests = ()  # rows that pass all of these, such as births, go into marks but are no events
    mark_codes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by mark: a tested column that it keeps
    required: Tests = ()  # events that fail one of these are hidden
    # Each entry hides the events that match all of its groups. A group matches if any of its tests does.
    hiding: list[list[Tests]] = field(default_factory=list)
    limits: tuple[int, int] = (ALWAYS, NEVER)  # events before the first time or after the second are hidden
    shows_end: bool = False  # whether the last events must show when observation ends

    @property
    def weight(self) -> int:
        """How many plain events a row counts as, where work is cut to fit in memory."""
        return 1 + len(self.numbers) // _NUMBERS_AN_EVENT

    @property
    def event_marks(self) -> dict[str, Tests]:
        """The marks of events, and not of facts."""
        return {mark: tests for mark, tests in self.marks.items() if tests is not self.facts}

    def tests(self) -> list[Matcher]:
        hiding = (test for entry in self.hiding for tests in entry for test in tests)
        return [*self.required, *hiding, *(test for tests in self.marks.values() for test in tests)]


def column_name(name: str, ref: Reference) -> str:
    """What a column is called among the events of the object `name`."""
    return ref.dimension if ref.object == name else str(ref)


class TimeColumn(NamedTuple):
    name: str
    clock: Clock


@dataclass(frozen=True)
class Reader:
    """All that is needed to read an object's files on any machine."""

    name: str
    parent: str
    request: Request
    foreign_key: tuple[str, ...]
    parents: KeyIndex
    owners: Indices | None  # (n_parents,) the instance of each; None where the parents are the instances
    inherited: pl.DataFrame  # (n_parents,) columns of the objects above
    time: TimeColumn | None
    end: TimeColumn | None
    horizon: int  # the last time that the run may see
    separator: str  # of the files, which tells how they write numbers
    shard_size: int  # instances
    shards: int
    batch: int  # rows
    results: dict[str, Contents] = field(default_factory=dict)  # a long table's columns of values
    signals: tuple[Key, ...] = ()  # with any, all rows go into one stream, with the column ROLES


@dataclass(frozen=True)
class Chunk:
    """One batch's events of one stream: ordered by shard, and within a shard as in the file.

    Consecutive events of one instance form a run, for which the instance is stored once.
    """

    run_cuts: Indices  # (n_shards + 1,) where each shard's runs begin
    row_cuts: Indices  # (n_shards + 1,) where each shard's events begin
    instances: Kept  # (n_runs,) counted from the shard's first
    lengths: Kept  # (n_runs,)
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
    odd: dict[str, tuple[int, str]] = field(default_factory=dict)  # by column: how many are no number, and an example
    first: int = NEVER  # the earliest and the latest time
    last: int = ALWAYS
    has_bare_dates: bool = False  # whether any time is text that gives the day alone
    grains: dict[str, int] = field(default_factory=dict)  # by stream: the finest of its chunks
    sizes: dict[str, Counts] = field(default_factory=dict)  # by stream: (n_shards,) events
    vocabularies: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)  # the states of the piece's codes
    counts: dict[tuple[str, ...], Counts] = field(default_factory=dict)  # (n_codes,) rows


@dataclass(frozen=True)
class Piece:
    summary: Summary
    chunks: dict[str, list[Chunk]]  # by stream


def narrow(values: Array, *types: type) -> Array:
    """Whole numbers in the first of these types that holds them."""
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    return values.astype(next(t for t in types if np.iinfo(t).min <= low and high <= np.iinfo(t).max), copy=False)


@kernel
def _runs(instances: Indices, row_cuts: Indices, shard_size: int) -> tuple[Indices, Counts, Indices]:
    """The `instances`, `lengths` and `run_cuts` of a `Chunk`, from (n_events,) instances that are ordered by shard."""
    owners, lengths = np.empty(len(instances), np.uint16), np.empty(len(instances), np.uint8)
    run_cuts, size = np.zeros(len(row_cuts), np.int32), 0
    for shard in range(len(row_cuts) - 1):
        row = row_cuts[shard]
        while row < row_cuts[shard + 1]:
            first, most = row, min(row + _LONGEST_RUN, row_cuts[shard + 1])
            row += 1
            while row < most and instances[np.uint32(row)] == instances[first]:
                row += 1
            owners[size], lengths[size] = instances[first] - shard * shard_size, row - first
            size += 1
        run_cuts[shard + 1] = size
    return owners[:size].copy(), lengths[:size].copy(), run_cuts


def _packed(numbers: Floats) -> Floats:
    """Floats in half the space, where that loses nothing."""
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    return single if np.array_equal(single, numbers, equal_nan=True) else numbers


def _both(first: Mask | None, second: Mask) -> Mask:
    return second if first is None else first & second


def _hash_name(columns: tuple[str, ...]) -> str:
    return "\0".join(("", *columns))


class _Batch(NamedTuple):
    """Rows that have a parent. Each array is (n_rows,)."""

    raw: pl.DataFrame
    instances: Indices
    times: Grains
    grain: int
    columns: dict[Column, Array]  # numbers or codes


class _Pass:
    """Reads one piece. A mask of None stands for all rows, which spares the usual batch any masking."""

    def __init__(self, reader: Reader, spill: SpillStore) -> None:
        self.reader, self.request, self.spill = reader, reader.request, spill
        self.summary = Summary()
        self.chunks: dict[str, list[Chunk]] = {}
        tested = {(self._name(test),) for test in self.request.tests() if test.is_on_states}
        self._asked = self.request.coded | tested
        self.vocabularies = {columns: Vocabulary(columns) for columns in sorted({*self._asked, *reader.signals})}
        # Crossed with its test's name, a result is a state only if it is no number.
        stating = {name for name, contents in reader.results.items() if contents.has_states}
        self._of_results = {columns for columns in self.vocabularies if len(columns) > 1 and stating & set(columns)}
        self._passing_codes: dict[int, Mask] = {}  # by the id of a test: (n_codes,)

    def _name(self, test: Matcher) -> str:
        return column_name(self.reader.name, test.ref)

    def read(self, part: Part) -> None:
        reader = self.reader
        timing = [column.name for column in (reader.time, reader.end) if column]
        names = [*reader.foreign_key, *timing, *self.request.refs, *(name for key in reader.signals for name in key)]
        query = part.select([name for name in dict.fromkeys(names) if name not in reader.inherited.columns])
        schema = query.collect_schema()
        in_file = [columns for columns in self.vocabularies if all(name in schema for name in columns)]
        in_file = [columns for columns in in_file if columns not in self._of_results]
        query = query.with_columns(hashed(columns, schema).alias(_hash_name(columns)) for columns in in_file)
        for raw in query.collect_batches(chunk_size=reader.batch):
            self._read_batch(raw)

    def _read_batch(self, raw: pl.DataFrame) -> None:
        reader, request, summary = self.reader, self.request, self.summary
        raw, parents = self._joined(raw)
        if not len(parents):
            return
        raw = raw.hstack(reader.inherited[parents]) if reader.inherited.width else raw
        times, grain, kept = self._times(raw)
        columns = self._columns(raw)
        batch = _Batch(raw, parents if reader.owners is None else reader.owners[parents], times, grain, columns)
        kept = self._drop(kept, self._is_coded(columns), "rows with no code")
        for mark, tests in request.marks.items():
            if reader.signals and mark in request.event_marks:
                continue
            key = request.mark_codes.get(mark)
            self._emit(mark, batch, self._passing(tests, batch, kept), {key: columns[key]} if key else {})
        if (is_fact := self._passing(request.facts, batch, None)) is not None:
            kept = _both(kept, ~is_fact)
            for names, vocabulary in self.vocabularies.items():
                np.subtract.at(vocabulary.counts, columns[names][is_fact], 1)
        if reader.time and (kept is None or kept.any()):
            seen = times if kept is None else times[kept]
            summary.first = min(summary.first, int(seen.min()) * grain)
            summary.last = max(summary.last, int(seen.max()) * grain)
        if reader.signals:
            self._emit_with_roles(batch, kept)
            return
        visible = self._visible(batch, kept)
        if visible is not None and visible is not kept:
            self._emit(reader.name + HIDDEN, batch, _both(kept, ~visible), {k: columns[k] for k in request.coded})
        stored = {key: values for key, values in columns.items() if isinstance(key, str) or key in request.coded}
        self._emit(reader.name, batch, visible, stored)

    def _emit_with_roles(self, batch: _Batch, kept: Mask | None) -> None:
        """Adds all `kept` rows to the object's stream, each with the streams that it is meant for."""
        masks = [
            self._visible(batch, None),
            *(self._passing(tests, batch, None) for tests in self.request.event_marks.values()),
        ]
        roles = np.zeros(len(batch.times), np.float32)
        for bit, mask in enumerate(masks):
            roles[slice(None) if mask is None else mask] += 1 << bit
        coded = {*self.request.coded, *self.reader.signals, *self.request.mark_codes.values()}
        stored = {key: values for key, values in batch.columns.items() if isinstance(key, str) or key in coded}
        self._emit(self.reader.name, batch, kept, stored | {ROLES: roles})

    def _drop(self, kept: Mask | None, is_good: Mask | None, reason: str) -> Mask | None:
        """The `kept` rows that are good. The others among them are counted as left out."""
        if is_good is None or is_good.all():
            return kept
        self.summary.left_out[f"{self.reader.name}: {reason}"] += int(_both(kept, ~is_good).sum())
        return _both(kept, is_good)

    def _joined(self, raw: pl.DataFrame) -> tuple[pl.DataFrame, Indices]:
        """The rows up to the horizon that have a parent, and (n_rows,) the positions of their parents."""
        reader, summary, time = self.reader, self.summary, self.reader.time
        if time and time.name in raw.columns and reader.horizon < NEVER:
            # Later rows are not even counted, so that a run as of a past date gives what it gave then.
            raw = raw.filter(time.clock.ticks(raw[time.name], ALWAYS) <= reader.horizon)
        keys = as_keys(pl.DataFrame([raw[name] for name in reader.foreign_key]))
        parents = reader.parents.locate(keys)
        summary.rows += len(keys)
        if parents.min(initial=0) < 0:
            is_blank = blank_rows(pl.DataFrame([column for column in raw if column.name[0] != "\0"])).to_numpy()
            kept = self._drop(~is_blank, keys != NO_KEY, "rows with no id")
            self._drop(kept, parents >= 0, f"rows with no parent in {reader.parent}")
            if len(summary.orphans) < _MOST_ORPHANS:
                ids = pl.DataFrame([raw[name] for name in reader.foreign_key]).filter((parents < 0) & (keys != NO_KEY))
                summary.orphans = pl.concat([summary.orphans, id_text(ids).alias("")]).unique()
            summary.rows -= int(is_blank.sum())
            raw, parents = raw.filter(parents >= 0), parents[parents >= 0]
        summary.joined += len(parents)
        return raw, parents

    def _times(self, raw: pl.DataFrame) -> tuple[Grains, int, Mask | None]:
        """The rows' times, their grain, and which rows have a time up to the horizon."""
        reader = self.reader
        if not reader.time:
            return np.zeros(len(raw), np.int16), 1, None
        name, clock = reader.time
        times, grain, known = clock.read(raw[name])
        kept = self._drop(None, known, "rows with no time, or a placeholder for one")
        if raw[name].dtype == pl.String and not clock.unit and not self.summary.has_bare_dates:
            at_midnight = raw[name].filter(_both(known, times % (DAY // grain) == 0))
            self.summary.has_bare_dates = not at_midnight.str.contains(":", literal=True).all()
        if reader.horizon < NEVER and name in reader.inherited.columns:
            kept = _both(kept, times.astype(np.int64) <= whole_grains(reader.horizon, grain))
        return times, grain, kept

    def _columns(self, raw: pl.DataFrame) -> dict[Column, Array]:
        """The codes of all columns that are kept or tested, the numbers, and END."""
        columns: dict[Column, Array] = {}
        results = self.reader.results
        for names, vocabulary in self.vocabularies.items():
            key, stating = _hash_name(names), results if names in self._of_results else {}
            states = pl.DataFrame([states_of(raw[n], results[n]) if n in stating else raw[n] for n in names])
            hashes = raw[key] if key in raw.columns else states.select(hashed(names, states.schema)).to_series()
            columns[names] = vocabulary.number(states, hashes.to_numpy())
        for name in self.request.numbers:
            values = without_words(raw[name]) if name in results and results[name].has_words else raw[name]
            numbers, odd = as_number(values, f"{self.reader.name}.{name}", self.reader.separator)
            if len(odd):
                count, example = self.summary.odd.get(name, (0, odd[0]))
                self.summary.odd[name] = count + len(odd), min(example, odd.sort()[0])
            columns[name] = numbers.to_numpy()
        if end := self.reader.end:
            columns[END] = end.clock.ticks(raw[end.name]).astype(np.float64)
        return columns

    def _is_coded(self, columns: dict[Column, Array]) -> Mask | None:
        """Which rows have a state or a number in any of the columns."""
        says = []
        for names, vocabulary in ((names, self.vocabularies[names]) for names in self._asked):
            if not all(column.has_nulls() for column in vocabulary.states):
                return None
            has_state = vocabulary.states.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
            says.append(has_state[columns[names]])
        numbers = [~np.isnan(columns[name]) for name in self.request.numbers]
        return np.logical_or.reduce(says + numbers) if says else None

    def _passes(self, test: Matcher, batch: _Batch) -> Mask:
        """(n_rows,) which pass a test. One on states is put to each code only once."""
        name = self._name(test)
        if not test.is_on_states:
            return test(batch.raw[name])
        states = self.vocabularies[name,].states.to_series()
        known = self._passing_codes.get(id(test), np.empty(0, bool))
        if len(known) < len(states):
            known = self._passing_codes[id(test)] = np.concatenate([known, test(states[len(known) :])])
        codes, chosen = batch.columns[name,], np.flatnonzero(known)
        passes: Mask = codes == chosen[0].item() if len(chosen) == 1 else known.take(codes)
        return passes

    def _passing(self, tests: Tests, batch: _Batch, among: Mask | None) -> Mask | None:
        for test in tests:
            among = _both(among, self._passes(test, batch))
        return among

    def _visible(self, batch: _Batch, kept: Mask | None) -> Mask | None:
        """The `kept` rows that the request does not hide; `kept` itself if it has no rule for hiding."""
        request = self.request
        visible = self._passing(request.required, batch, kept)
        for entry in request.hiding:
            matches = [np.logical_or.reduce([self._passes(test, batch) for test in group]) for group in entry]
            visible = _both(visible, ~np.logical_and.reduce(matches))
        if self.reader.time and request.limits != (ALWAYS, NEVER):
            times, (first, last) = microseconds(batch.times, batch.grain), request.limits
            visible = _both(visible, (times >= first) & (times <= last))
        return visible

    def _emit(self, stream: str, batch: _Batch, among: Mask | None, columns: dict[Column, Array]) -> None:
        """Adds the rows `among` to a stream, as one chunk in the narrowest types that lose nothing."""
        reader, summary, keep = self.reader, self.summary, self.spill.keep
        instances, times, grain = batch.instances, batch.times, batch.grain
        if among is not None:
            rows = np.flatnonzero(among)
            instances, times, columns = instances[rows], times[rows], {k: v[rows] for k, v in columns.items()}
        if not len(instances):
            return
        grain = coarsest(times, grain) if reader.time else grain
        times = narrow(regrained(times, batch.grain, grain), np.int16, np.int32, np.int64)
        columns = {k: _packed(v) if isinstance(k, str) else self.vocabularies[k].packed(v) for k, v in columns.items()}
        row_cuts, order = _by_shard(instances, reader.shard_size, reader.shards)
        if order is not None:
            order = order.astype(np.intp)
            instances, times = instances.take(order), times.take(order)
            columns = {key: values.take(order) for key, values in columns.items()}
        instances, lengths, run_cuts = _runs(typed(instances, np.int32), typed(row_cuts, np.int32), reader.shard_size)
        stored = {key: keep(values) for key, values in columns.items()}
        chunk = Chunk(run_cuts, row_cuts, keep(instances), keep(lengths), keep(times), grain, stored)
        self.chunks.setdefault(stream, []).append(chunk)
        summary.grains[stream] = min(grain, summary.grains.get(stream, grain))
        summary.sizes[stream] = summary.sizes.get(stream, 0) + np.diff(row_cuts).astype(np.int64)


def _by_shard(instances: Indices, shard_size: int, shards: int) -> tuple[Indices, Indices | None]:
    """As `grouping` by shard, with a short cut for rows that are sorted by instance."""
    if (instances[1:] < instances[:-1]).any():
        return grouping(instances // shard_size, None, shards)
    return np.searchsorted(instances, np.arange(shards + 1, dtype=np.int32) * shard_size), None


def read_piece(reader: Reader, parts: list[Part], spill: SpillStore) -> Piece:
    work = _Pass(reader, spill)
    for part in parts:
        with part.reading():
            work.read(part)
    summary = work.summary
    for names, vocabulary in work.vocabularies.items():
        summary.vocabularies[names] = vocabulary.states.rechunk()
        summary.counts[names] = vocabulary.counts[: len(vocabulary.states)]
    return Piece(summary, work.chunks)
