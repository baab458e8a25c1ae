"""Finding rows by key, and numbering distinct values."""

import numpy as np
import polars as pl

from causaldisc.data.values import as_text
from causaldisc.runtime.arrays import Array, Codes, Counts, Indices, Keys
from causaldisc.runtime.compiled import kernel

_FIRST_ROOM = 1 << 15  # distinct values that a new hash table takes
_SLOTS_A_VALUE = 8  # so sparse a table seldom needs a second probe
_GROWTH = 4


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
    Gives the row reached, which is short of the end if there is no more room, and the number of codes in use.
    """
    last = np.uint64(len(slots) - 1)
    for i in range(np.uint64(start), np.uint64(len(hashes))):
        value = hashes[i]
        slot = np.uint64(value >> 20) & last
        code = slots[slot]
        while code < 0 or seen[np.uint32(code)] != value:
            if code >= 0:
                slot = (slot + np.uint64(1)) & last
            elif size == len(seen):
                return int(np.int64(i)), size
            else:
                slots[slot], seen[size], first_rows[size] = size, value, i
                size += 1
            code = slots[slot]
        codes[i] = code
        counts[np.uint32(code)] += 1
    return len(hashes), size


class Vocabulary:
    """Gives each distinct row of some columns a code, batch by batch, in the order in which they first come.

    Row k of `states` is the text of code k, and `counts[k]` its number of rows. No other row is turned into text.
    Values that differ only until then, as " a" and "a" do, have two codes with one text.
    """

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.states = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        self._reserve(_FIRST_ROOM)

    def _reserve(self, room: int) -> None:
        self._slots = np.full(_SLOTS_A_VALUE * room, -1, np.int32)
        self._seen, self.counts, self._first_rows = (np.zeros(room, np.int64) for _ in range(3))

    def _grow(self, size: int) -> None:
        seen, counts, first_rows = self._seen, self.counts, self._first_rows
        self._reserve(_GROWTH * size)
        _number(fixed(seen), 0, self._slots, self._seen, self.counts, 0, np.empty(size, np.int32), self._first_rows)
        self.counts[:size], self._first_rows[:size] = counts, first_rows

    def packed(self, codes: Codes) -> Codes:
        """Codes in half the space, where there are few enough."""
        return codes.astype(np.uint16) if len(self.states) <= 1 << 16 else codes

    def number(self, values: pl.DataFrame, hashes: Keys) -> Codes:
        """(n_rows,) the codes of these rows, whose `hashes` come from `hashed`."""
        codes = np.empty(len(hashes), np.int32)
        row, size = 0, len(self.states)
        while True:
            tables = self._slots, self._seen, self.counts
            row, size = _number(fixed(hashes), row, *tables, size, codes, self._first_rows)
            if row == len(hashes):
                break
            self._grow(size)
        if size > len(self.states):
            fresh = values[self._first_rows[len(self.states) : size]]
            # Joining with "" copies the text, which would otherwise pin the whole batch in memory.
            self.states = self.states.vstack(pl.DataFrame([as_text(column) + "" for column in fresh]))
        return codes


def hashed(columns: tuple[str, ...], schema: pl.Schema) -> pl.Expr:
    """One hash for each row of these columns. A state that two files store in different types gets two."""
    parts = [pl.nth(schema.names().index(name)) for name in columns]
    kinds = [schema[name] for name in columns]
    parts = [p.cast(pl.String) if k in (pl.Categorical, pl.Enum) else p for p, k in zip(parts, kinds, strict=True)]
    seed = sum(str(kinds).encode())
    return (parts[0] if len(parts) == 1 else pl.struct(parts)).hash(seed).reinterpret(signed=True)
