"""The second step of reading: decoded rows go to their instances, and into the streams that a run asks for.

A piece is the part of the files that one task reads. Each of its blocks gives one chunk for each stream.
A mask of None stands for all rows, which spares the usual block any masking.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.config.units import ALWAYS, DAY, NEVER
from causaldisc.data.chunks import Chunk, Piece, Summary, chunk_of
from causaldisc.data.decoding import (
    AsStored,
    Block,
    Decoder,
    R,
    ToBlanks,
    ToCodes,
    ToKeys,
    ToNumbers,
    ToTimes,
    blocks,
    narrowest_numbers,
    narrowest_times,
)
from causaldisc.data.events import Column
from causaldisc.data.grains import microseconds, whole_grains
from causaldisc.data.keys import Vocabulary
from causaldisc.data.parts import Part
from causaldisc.data.reading import END, HIDDEN, Reader, Tests, TimeColumn, column_name
from causaldisc.data.runs import Runs
from causaldisc.data.selections import Matcher
from causaldisc.data.signals import ROLES
from causaldisc.data.values import NO_KEY, id_text
from causaldisc.runtime.arrays import Array, Grains, Indices, Mask
from causaldisc.runtime.spill import SpillStore

_MOST_ORPHANS = 100_000  # distinct ids without a parent that a piece keeps, to compare their spelling


def _both(first: Mask | None, second: Mask) -> Mask:
    return second if first is None else first & second


def _within(outer: Mask | None, inner: Mask) -> Mask:
    """As a mask of all rows, a mask `inner` of just the rows in `outer`."""
    if outer is None:
        return inner
    rows = outer.copy()
    rows[outer] = inner
    return rows


def _to_times(column: TimeColumn) -> ToTimes:
    return ToTimes((column.name,), column.clock)


class _Joined(NamedTuple):
    """The rows of a block that lie up to the horizon and have a parent."""

    block: Block
    rows: Mask | None  # of the block's
    parents: Runs[Indices]
    inherited: pl.DataFrame  # as in `Reader`

    def decoded(self, decoder: Decoder[R]) -> R:
        if not set(decoder.columns) & set(self.inherited.columns):
            return self.block.decoded(decoder, self.rows)
        return decoder(pl.DataFrame([self.stored(name) for name in decoder.columns]))

    def stored(self, name: str) -> pl.Series:
        """(n_rows,) a column as its file has it."""
        if name in self.inherited.columns:
            return self.inherited[name].gather(self.parents.by_row(self.parents.values))
        return self.block.decoded(AsStored((name,)), self.rows).values.to_series()


class _Batch(NamedTuple):
    """Joined rows, decoded. Each array is (n_rows,)."""

    stored: Callable[[str], pl.Series]
    instances: Runs[Indices]
    times: Grains
    grain: int
    columns: dict[Column, Array]  # numbers, or the piece's codes


class _Pass:
    """Reads one piece."""

    def __init__(self, reader: Reader, spill: SpillStore) -> None:
        self.reader, self.request, self.spill = reader, reader.request, spill
        self.summary = Summary()
        self.chunks: dict[str, list[Chunk]] = {}
        tested = {(self._name(test),) for test in self.request.tests() if test.is_on_states}
        self._asked = self.request.coded | tested
        self.vocabularies = {columns: Vocabulary(columns) for columns in sorted({*self._asked, *reader.signals})}
        self._passing_codes: dict[int, Mask] = {}  # by the id of a test: (n_codes,)
        timing = [column.name for column in (reader.time, reader.end) if column]
        names = [*reader.foreign_key, *timing, *self.request.refs, *(name for key in reader.signals for name in key)]
        self.in_file = tuple(name for name in dict.fromkeys(names) if name not in reader.inherited.columns)

    def _name(self, test: Matcher) -> str:
        return column_name(self.reader.name, test.ref)

    def place(self, block: Block) -> None:
        reader, request, summary = self.reader, self.request, self.summary
        joined = self._joined(block)
        parents, lengths = joined.parents
        if not len(parents):
            return
        times, grain, kept = self._times(joined)
        columns = self._columns(joined)
        instances = Runs(parents if reader.owners is None else reader.owners[parents], lengths)
        batch = _Batch(joined.stored, instances, times, grain, columns)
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

    def _joined(self, block: Block) -> _Joined:
        reader, summary, time, seen = self.reader, self.summary, self.reader.time, None
        if time and time.name in self.in_file and reader.horizon < NEVER:
            # Later rows are not even counted, so that a run as of a past date gives what it gave then.
            times, grain, known, _ = block.decoded(_to_times(time))
            is_late = _both(known, times > whole_grains(reader.horizon, grain))
            seen = ~is_late if is_late.any() else None
        keys = block.decoded(ToKeys(reader.foreign_key), seen)
        parents, rows = Runs(reader.parents.locate(keys.values), keys.lengths), seen
        summary.rows += keys.n_rows
        if parents.values.min(initial=0) < 0:
            has_id, has_parent = keys.by_row(keys.values != NO_KEY), keys.by_row(parents.values >= 0)
            is_blank = ~has_id if has_id.all() else block.decoded(ToBlanks(self.in_file), seen).values
            summary.rows -= int(is_blank.sum())
            kept = self._drop(~is_blank, has_id, "rows with no id")
            self._drop(kept, has_parent, f"rows with no parent in {reader.parent}")
            if len(summary.orphans) < _MOST_ORPHANS and (is_orphan := has_id & ~has_parent).any():
                ids = block.decoded(AsStored(reader.foreign_key, in_runs=True), _within(seen, is_orphan)).values
                summary.orphans = pl.concat([summary.orphans, id_text(ids).alias("")]).unique()
            parents, rows = parents.among(has_parent), _within(seen, has_parent)
        summary.joined += parents.n_rows
        return _Joined(block, rows, parents, reader.inherited)

    def _times(self, joined: _Joined) -> tuple[Grains, int, Mask | None]:
        """The rows' times, their grain, and which rows have a time up to the horizon."""
        reader = self.reader
        if not reader.time:
            return np.zeros(joined.parents.n_rows, np.int16), 1, None
        times, grain, known, is_bare = joined.decoded(_to_times(reader.time))
        kept = self._drop(None, known, "rows with no time, or a placeholder for one")
        self.summary.has_bare_dates |= is_bare is not None and bool(is_bare.any())
        if reader.horizon < NEVER and reader.time.name not in self.in_file:
            kept = _both(kept, times <= whole_grains(reader.horizon, grain))
        return times, grain, kept

    def _columns(self, joined: _Joined) -> dict[Column, Array]:
        """The codes of all columns that are kept or tested, the numbers, and END."""
        columns: dict[Column, Array] = {}
        reader, results = self.reader, self.reader.results
        for names, vocabulary in self.vocabularies.items():
            # Crossed with its test's name, a result is a state only if it is no number.
            is_of_results = len(names) > 1 and any(results[name].has_states for name in names if name in results)
            stating = tuple(results.get(name) if is_of_results else None for name in names)
            columns[names] = vocabulary.add(joined.decoded(ToCodes(names, stating)))
        for name in self.request.numbers:
            has_words = name in results and results[name].has_words
            decoder = ToNumbers((name,), has_words, reader.separator, f"{reader.name}.{name}")
            columns[name], is_odd = joined.decoded(decoder)
            self.summary.odd[name] += 0 if is_odd is None else int(is_odd.sum())
        if reader.end:
            times, grain, known, _ = joined.decoded(_to_times(reader.end))
            ends = microseconds(times, grain)
            columns[END] = (ends if known is None else np.where(known, ends, NEVER)).astype(np.float64)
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
            return test(batch.stored(name))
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
        reader, summary = self.reader, self.summary
        instances, times, grain = batch.instances, batch.times, batch.grain
        if among is not None and not among.all():
            if not among.any():
                return
            instances, times, columns = instances.among(among), times[among], {k: v[among] for k, v in columns.items()}
        if reader.time and (grain < DAY or times.dtype != np.int16):  # the rows that are left may need less
            times, grain = narrowest_times(times, grain)
        columns = {key: narrowest_numbers(v) if isinstance(key, str) else v for key, v in columns.items()}
        chunk = chunk_of(instances, times, grain, columns, reader.shard_size, reader.shards, self.spill)
        self.chunks.setdefault(stream, []).append(chunk)
        summary.crossings += len(np.flatnonzero(np.diff(chunk.row_cuts))) - 1 if stream == reader.name else 0
        summary.grains[stream] = min(grain, summary.grains.get(stream, grain))
        summary.sizes[stream] = summary.sizes.get(stream, 0) + np.diff(chunk.row_cuts).astype(np.int64)


def read_piece(reader: Reader, parts: list[Part], spill: SpillStore) -> Piece:
    work = _Pass(reader, spill)
    for part in parts:
        with part.reading():
            for block in blocks(part, work.in_file, reader.batch):
                work.place(block)
    summary = work.summary
    for names, vocabulary in work.vocabularies.items():
        summary.vocabularies[names], summary.counts[names] = vocabulary.states.rechunk(), vocabulary.counts
    return Piece(summary, work.chunks)
