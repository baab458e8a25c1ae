"""The first step of reading: some columns of a block of rows as arrays.

A decoder is a pure function of its columns and its own fields. It knows nothing of the instances, the target or asOf,
so what it gives can be cached for any run, under its `repr`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np
import polars as pl

from causaldisc.config.units import DAY
from causaldisc.data.grains import coarsest, regrained
from causaldisc.data.keys import Coded
from causaldisc.data.parts import Part
from causaldisc.data.results import Contents, states_of, without_words
from causaldisc.data.runs import Runs, runs_of
from causaldisc.data.sheets import blank_rows
from causaldisc.data.times import Clock
from causaldisc.data.values import as_keys, as_number, as_text, nameless
from causaldisc.runtime.arrays import Floats, Grains, Keys, Mask, narrow
from causaldisc.runtime.errors import InputError

_GLANCE = 1000  # rows that show of most numbers that they need double precision


class _Rows(Protocol):
    def among(self, rows: Mask) -> Self:
        """The same for the rows in a mask."""


R = TypeVar("R", bound=_Rows, covariant=True)


class Decoder(Protocol[R]):
    gives: ClassVar[Any]  # the named tuple that a call gives

    @property
    def columns(self) -> tuple[str, ...]: ...

    def __call__(self, raw: pl.DataFrame) -> R:
        """raw: just the `columns`."""


def _among(mask: Mask | None, rows: Mask) -> Mask | None:
    return None if mask is None else mask[rows]


def narrowest_times(times: Grains, grain: int) -> tuple[Grains, int]:
    """Multiples of a grain, in the coarsest grain and the narrowest type that lose nothing."""
    coarse = coarsest(times, grain)
    return narrow(regrained(times, grain, coarse), np.int16, np.int32, np.int64), coarse


def narrowest_numbers(numbers: Floats) -> Floats:
    """Floats in half the space, where that loses nothing."""
    if numbers.dtype == np.float32:
        return numbers
    with np.errstate(over="ignore"):
        for some in (numbers[:_GLANCE], numbers):
            single = some.astype(np.float32)
            if ((single != some) & (some == some)).any():  # NaN equals nothing
                return numbers
    return single


class Times(NamedTuple):
    """Each array is (n_rows,)."""

    multiples: Grains  # 0 where there is no time
    grain: int
    known: Mask | None = None  # which rows have a time; None if all do
    is_bare: Mask | None = None  # which are text that gives the day alone; None if none is

    def among(self, rows: Mask) -> "Times":
        return Times(self.multiples[rows], self.grain, _among(self.known, rows), _among(self.is_bare, rows))


class Numbers(NamedTuple):
    values: Floats  # (n_rows,) NaN where there is none
    is_odd: Mask | None  # (n_rows,) which hold something that is no finite number; None if none does

    def among(self, rows: Mask) -> "Numbers":
        return Numbers(self.values[rows], _among(self.is_odd, rows))


@dataclass(frozen=True)
class ToKeys:
    columns: tuple[str, ...]
    gives: ClassVar[Any] = Runs

    def __call__(self, raw: pl.DataFrame) -> Runs[Keys]:
        ids, lengths = runs_of(raw)
        return Runs(as_keys(ids), lengths)


@dataclass(frozen=True)
class ToTimes:
    columns: tuple[str]
    clock: Clock
    gives: ClassVar[Any] = Times

    def __call__(self, raw: pl.DataFrame) -> Times:
        if raw.dtypes[0] != pl.String or self.clock.unit:
            return self._read(raw.to_series())
        coded = Coded.of(raw)  # so that each text is read once
        text, rows = nameless(coded.states.lazy().collect().to_series()), coded.codes.astype(np.intp)
        multiples, grain, known, _ = self._read(text, are_distinct=True)
        is_bare = ~text.str.contains(":", literal=True).fill_null(True).to_numpy()
        is_bare &= (multiples % np.int64(DAY // grain) == 0) & (True if known is None else known)
        known = None if known is None else known.take(rows)
        return Times(multiples.take(rows), grain, known, is_bare.take(rows) if is_bare.any() else None)

    def _read(self, values: pl.Series, are_distinct: bool = False) -> Times:
        ticks, grain, known = self.clock.read(values, are_distinct)
        return Times(*narrowest_times(ticks if known is None else ticks * known, grain), known)


@dataclass(frozen=True)
class ToCodes:
    columns: tuple[str, ...]
    results: tuple[Contents | None, ...]  # for each column, what it holds if only a result's words are states
    gives: ClassVar[Any] = Coded

    def __call__(self, raw: pl.DataFrame) -> Coded:
        columns = zip(raw, self.results, strict=True)
        return Coded.of(pl.DataFrame([states_of(values, held) if held else values for values, held in columns]))


@dataclass(frozen=True)
class ToNumbers:
    columns: tuple[str]
    has_words: bool  # which are states, and no faulty numbers
    separator: str
    place: str = field(repr=False)
    gives: ClassVar[Any] = Numbers

    def __call__(self, raw: pl.DataFrame) -> Numbers:
        values = without_words(raw.to_series()) if self.has_words else raw.to_series()
        numbers, odd = as_number(values, self.place, self.separator)
        floats, is_odd = numbers.to_numpy(), None
        if len(odd):
            stated = nameless(values if values.dtype.is_numeric() else as_text(values))
            is_odd = stated.is_not_null().to_numpy() & np.isnan(floats)
        return Numbers(narrowest_numbers(floats), is_odd)


@dataclass(frozen=True)
class ToBlanks:
    """Which rows hold nothing."""

    columns: tuple[str, ...]
    gives: ClassVar[Any] = Runs

    def __call__(self, raw: pl.DataFrame) -> Runs[Mask]:
        return Runs(blank_rows(raw).to_numpy(), None)


@dataclass(frozen=True)
class AsStored:
    """The values as the file has them: row by row, or in runs."""

    columns: tuple[str, ...]
    in_runs: bool = False
    gives: ClassVar[Any] = Runs

    def __call__(self, raw: pl.DataFrame) -> Runs[pl.DataFrame]:
        return runs_of(raw) if self.in_runs else Runs(raw, None)


class Block:
    """Consecutive rows of a part. They are read from it only if the cache lacks something that is asked for."""

    def __init__(self, part: Part, first: int, size: int, raw: Callable[[], pl.DataFrame]) -> None:
        self._part, self._rows, self._raw = part, (first, size), raw
        self._decoded: dict[Decoder[Any], Any] = {}

    def _columns(self, decoder: Decoder[Any]) -> pl.DataFrame:
        return pl.DataFrame([self._raw()[name] for name in decoder.columns])

    def decoded(self, decoder: Decoder[R], rows: Mask | None = None) -> R:
        """What a decoder gives for the rows in a mask, or for all. A fault in another row is no error."""
        if decoder not in self._decoded:
            try:
                fields = self._part.cached((self._rows, decoder), lambda: cast(Any, decoder(self._columns(decoder))))
            except InputError:
                if rows is None:
                    raise
                return decoder(self._columns(decoder).filter(rows))
            self._decoded[decoder] = decoder.gives(*fields)
        whole: R = self._decoded[decoder]
        return whole if rows is None else whole.among(rows)


def blocks(part: Part, columns: Sequence[str], size: int) -> Iterator[Block]:
    """These columns of a part, `size` rows at a time. Each block can be used until the next is taken."""
    query, key = part.select(columns), part.key(("blocks", size))

    def scan() -> Iterator[tuple[int, pl.DataFrame]]:
        first = 0
        for raw in query.collect_batches(chunk_size=size):
            if len(raw):
                yield first, raw
            first += len(raw)

    scanning = scan()

    def skip_to(first: int, n_rows: int) -> pl.DataFrame:
        for start, raw in scanning:
            if (start, len(raw)) == (first, n_rows):
                return raw
        raise part.changed()

    if (sizes := part.entries.get(key)) is not None:
        for first, n_rows in zip(accumulate(sizes, initial=0), sizes, strict=False):
            yield Block(part, first, n_rows, cache(partial(skip_to, first, n_rows)))
        return
    met = []
    for first, raw in scanning:
        met.append(len(raw))
        yield Block(part, first, len(raw), raw.clone)
    part.entries.put(key, met)
