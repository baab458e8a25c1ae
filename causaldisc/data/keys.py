"""Finding rows by key, and numbering distinct values."""

from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.data.values import as_text
from causaldisc.runtime.arrays import Array, Codes, Counts, Indices, Keys, Mask
from causaldisc.runtime.compiled import kernel

_FIRST_ROOM = 1 << 15  # distinct values that a new hash table takes
_SLOTS_A_VALUE = 8  # so sparse a table seldom needs a second probe
_GROWTH = 4
_TILE = 1024  # rows that are numbered together, in steps that find them in the processor's nearest cache


@kernel
def _locate(keys: Keys, starts: Indices, shift: int, wanted: Keys, out: Indices) -> None:
    """A binary search within each wanted key's bucket. A key that repeats the one before it is not searched again."""
    row = -1
    for i in range(len(wanted)):
        key = wanted[i]
        if i == 0 or key != wanted[i - 1]:
            row = -1
            if keys[0] <= key <= keys[-1]:
                bucket = (key >> shift) - (keys[0] >> shift)
                low, high = starts[bucket], starts[bucket + 1] - 1
                while low < high:
                    middle = (low + high) >> 1
                    if keys[middle] < key:
                        low = middle + 1
                    else:
                        high = middle
                if low <= high if shift == 0 else keys[low] == key:  # a bucket one key wide needs no look
                    row = low
        out[i] = row


def fixed(array: Array) -> Array:
    """A read-only view. A kernel compiles once for each kind of array, and Polars hands out read-only ones."""
    view = array.view()
    view.flags.writeable = False
    return view


class KeyIndex:
    """Finds keys among sorted, distinct ones.

    Their range is cut into buckets of equal width, about one for each key. Dense ids and hashes both spread evenly
    over those, so a search takes a step or two.
    """

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        width = int(keys[-1]) - int(keys[0]) if len(keys) else 0
        self._shift = min((width // max(len(keys), 1)).bit_length(), 62)  # a bucket is 2^shift wide
        buckets = (keys >> self._shift) - (keys[:1] >> self._shift)
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(buckets))]).astype(np.int32)

    def locate(self, wanted: Keys) -> Indices:
        """(n_wanted,) the position of each in `keys`, or -1."""
        positions = np.full(len(wanted), -1, np.int32)
        if len(self.keys):
            _locate(fixed(self.keys), fixed(self._starts), self._shift, fixed(wanted), positions)
        return positions


@kernel
def _number(
    hashes: Keys, start: int, slots: Codes, seen: Keys, counts: Counts, size: int, codes: Codes, first_rows: Indices
) -> tuple[int, int]:
    """Fills `codes` from the row `start` on, by a hash table with linear probing in which `size` codes are in use.

    slots: (a power of two,) a code, or -1.
    seen, counts, first_rows: (room,) each code's hash, its number of rows, and its first row within its batch.
    Gives the row to go on from, which is short of the end if there is no more room, and the number of codes in use.
    """
    last = np.uint64(len(slots) - 1)
    for first in range(start, len(hashes), _TILE):
        begin, end = np.uint64(first), np.uint64(min(first + _TILE, len(hashes)))
        for i in range(begin, end):  # mostly right, and without a branch, so that the processor overlaps the loads
            codes[i] = slots[np.uint64(hashes[i] >> 20) & last]
        for i in range(begin, end):
            value, code = hashes[i], codes[i]
            slot = np.uint64(value >> 20) & last
            while code < 0 or seen[np.uint32(code)] != value:
                if code >= 0:
                    slot = (slot + np.uint64(1)) & last
                elif slots[slot] < 0:
                    if size == len(seen):
                        return first, size
                    slots[slot], seen[size], first_rows[size] = size, value, i
                    size += 1
                code = codes[i] = slots[slot]
        for i in range(begin, end):
            counts[np.uint32(codes[i])] += 1
    return len(hashes), size


@kernel
def renumber(codes: Codes, new_codes: Codes, out: Codes) -> None:
    for i in range(len(codes)):
        out[i] = new_codes[np.uint32(codes[i])]


class Numbering:
    """Gives each distinct hash a code, in the order in which they first come. `size` codes are in use.

    seen, counts, first_rows: (room,) each code's hash, its number of rows, and its first row in the call that met it.
    """

    def __init__(self, most: int | None = None) -> None:
        """most: a bound on the number of codes, if one is known."""
        self.size, self._most = 0, most
        self._reserve(_FIRST_ROOM)

    def _reserve(self, room: int) -> None:
        room = min(room, self._most or room)
        self._slots = np.full(1 << (_SLOTS_A_VALUE * room).bit_length() - 1, -1, np.int32)
        self.seen, self.counts, self.first_rows = (np.zeros(room, np.int64) for _ in range(3))

    def _grow(self) -> None:
        seen, counts, first_rows, size = self.seen, self.counts, self.first_rows, self.size
        self._reserve(_GROWTH * size)
        _number(fixed(seen), 0, self._slots, self.seen, self.counts, 0, np.empty(size, np.int32), self.first_rows)
        self.counts[:size], self.first_rows[:size] = counts, first_rows

    def number(self, *stretches: Keys) -> Codes:
        """The codes of these hashes, end to end, in half the space where there are few enough."""
        codes, first = np.empty(sum(map(len, stretches)), np.int32), 0
        for hashes in stretches:
            row, known = 0, self.size
            while True:
                tables = self._slots, self.seen, self.counts
                row, self.size = _number(fixed(hashes), row, *tables, self.size, codes[first:], self.first_rows)
                if row == len(hashes):
                    break
                self._grow()
            self.first_rows[known : self.size] += first
            first += len(hashes)
        return codes.astype(np.uint16) if self.size <= 1 << 16 else codes


class Coded(NamedTuple):
    """Rows as codes of their own."""

    codes: Codes  # (n_rows,)
    states: pl.DataFrame | pl.LazyFrame  # (n_codes,) as the file stores them; most blocks bring none that is new
    hashes: Keys  # (n_codes,)
    counts: Counts  # (n_codes,) rows

    @staticmethod
    def of(values: pl.DataFrame) -> "Coded":
        values = pl.DataFrame([c.cast(pl.String) if c.dtype in (pl.Categorical, pl.Enum) else c for c in values])
        # A state that two files store in different types gets two hashes.
        row, seed = pl.first() if values.width == 1 else pl.struct(pl.all()), sum(str(values.dtypes).encode())
        numbering = Numbering(len(values))
        hashes = values.select(row.hash(seed)).to_series()
        codes = numbering.number(*(chunk.to_numpy().view(np.int64) for chunk in hashes.get_chunks()))
        used = slice(numbering.size)
        states = values.lazy().select(pl.all().gather(numbering.first_rows[used]))
        return Coded(codes, states, numbering.seen[used], numbering.counts[used])

    def among(self, rows: Mask) -> "Coded":
        counts = self.counts - np.bincount(self.codes[~rows], minlength=len(self.counts))
        return self._replace(codes=self.codes[rows], counts=counts)


class Vocabulary:
    """One set of codes for the rows of many blocks.

    Row k of `states` is the text of code k, and `counts[k]` its number of rows. No other row is turned into text.
    Values that differ only until then, as " a" and "a" do, have two codes with one text.
    """

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.states = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        self._numbering = Numbering()

    @property
    def counts(self) -> Counts:
        return self._numbering.counts[: self._numbering.size]

    def add(self, block: Coded) -> Codes:
        """(n_rows,) the codes of a block's rows. A state that none of them has gets none."""
        present, numbering = np.flatnonzero(block.counts), self._numbering
        codes = numbering.number(block.hashes[present])
        self.counts[codes] += block.counts[present] - 1  # numbering has counted each once
        if numbering.size > len(self.states):
            fresh = block.states.lazy().collect()[present[numbering.first_rows[len(self.states) : numbering.size]]]
            # Joining with "" copies the text, which would otherwise pin the whole block in memory.
            self.states = self.states.vstack(pl.DataFrame([as_text(column) + "" for column in fresh]))
        new_codes, out = np.zeros(len(block.counts), codes.dtype), np.empty(len(block.codes), codes.dtype)
        new_codes[present] = codes
        renumber(block.codes, new_codes, out)
        return out


def number_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, Codes]:
    """The distinct rows in sorted order, and (n_rows,) each row's position among them."""
    distinct = frame.unique().sort(pl.all(), nulls_last=True)
    numbered = distinct.with_row_index("\0")
    places = frame.join(
        numbered, on=pl.selectors.by_name(frame.columns), nulls_equal=True, how="left", maintain_order="left"
    )
    return distinct, places["\0"].to_numpy().astype(np.int32)
