"""Finding rows by key, and numbering distinct values."""

import numpy as np
import polars as pl

from causaldisc.data.values import as_text
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel


@kernel
def _locate(keys: Array, starts: Array, shift: int, wanted: Array, found: Array) -> None:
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
        found[i] = row


def fixed(array: Array) -> Array:
    """A read-only view. A kernel compiles once for each kind of array, and Polars hands out read-only ones."""
    view = array.view()
    view.flags.writeable = False
    return view


class KeyIndex:
    """Sorted keys in about as many even buckets, so that dense ids and hashes are both found in a step or two."""

    def __init__(self, keys: Array) -> None:
        self.keys = keys
        width = int(keys[-1]) - int(keys[0]) if len(keys) else 0
        self._shift = min((width // max(len(keys), 1)).bit_length(), 62)
        buckets = (keys >> self._shift) - (keys[:1] >> self._shift)
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(buckets))]).astype(np.int32)

    def locate(self, wanted: Array) -> Array:
        """The position of each key, or -1."""
        found = np.full(len(wanted), -1, np.int32)
        if len(self.keys):
            _locate(fixed(self.keys), fixed(self._starts), self._shift, fixed(wanted), found)
        return found


@kernel
def _number(
    hashes: Array, start: int, slots: Array, seen: Array, counts: Array, size: int, codes: Array, new: Array
) -> tuple[int, int]:
    """Gives each hash its number, until the table is full. Returns the row reached and the numbers in use."""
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
                slots[slot], seen[size], new[size] = size, value, i
                size += 1
            code = slots[slot]
        codes[i] = code
        counts[np.uint32(code)] += 1
    return len(hashes), size


class Vocabulary:
    """Numbers the distinct rows of some columns, batch by batch. Only those few rows are ever turned into text."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.states = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        self._reserve(1 << 15)

    def _reserve(self, room: int) -> None:
        self._slots = np.full(8 * room, -1, np.int32)
        self._seen, self.counts, self._new = (np.zeros(room, np.int64) for _ in range(3))

    def _grow(self, size: int) -> None:
        seen, counts, new = self._seen, self.counts, self._new
        self._reserve(4 * size)
        _number(fixed(seen), 0, self._slots, self._seen, self.counts, 0, np.empty(size, np.int32), self._new)
        self.counts[:size], self._new[:size] = counts, new

    def number(self, values: pl.DataFrame, hashes: Array) -> Array:
        codes = np.empty(len(hashes), np.int32)
        row, size = 0, len(self.states)
        while True:
            tables = self._slots, self._seen, self.counts
            row, size = _number(fixed(hashes), row, *tables, size, codes, self._new)
            if row == len(hashes):
                break
            self._grow(size)
        if size > len(self.states):
            fresh = values[self._new[len(self.states) : size]]
            # Joining with "" copies the text, which would otherwise pin the whole batch in memory.
            self.states = self.states.vstack(pl.DataFrame([as_text(column) + "" for column in fresh]))
        return codes


def hashed(columns: tuple[str, ...], schema: pl.Schema) -> pl.Expr:
    """What `Vocabulary.number` takes. It differs between types, which only costs a second number for a state."""
    parts = [pl.nth(schema.names().index(name)) for name in columns]
    kinds = [schema[name] for name in columns]
    parts = [p.cast(pl.String) if k in (pl.Categorical, pl.Enum) else p for p, k in zip(parts, kinds, strict=True)]
    seed = sum(str(kinds).encode())
    return (parts[0] if len(parts) == 1 else pl.struct(parts)).hash(seed).reinterpret(signed=True)
