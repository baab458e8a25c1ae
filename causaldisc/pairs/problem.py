"""The inputs as packed signs, and the one measure of a pair: the mean of y times its product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpy.typing as npt

from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.tabular.encoding import PackedRows

_CACHE_BYTES = 2**18  # a batch of pairs stays in the processor's cache


def pack(positive: Mask) -> PackedRows:
    """(n_inputs, n_words), from (n_inputs, n_rows). Spare bits are 0."""
    packed = np.packbits(positive, axis=1, bitorder="little")
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))).view(np.uint64)


@dataclass(frozen=True)
class PairProblem:
    y: Floats  # (n_rows,) ±1 for classification, or else centred
    classification: bool
    signs: PackedRows  # (n_inputs, n_words) the rows in which an input is positive
    values: Floats | None  # (n_inputs, n_rows), where a regression has inputs that are not binary
    source: Indices  # (n_inputs,) the table column that each input stems from; levels of one column are no pair

    @property
    def pairs(self) -> int:
        return (len(self.source) ** 2 - int((np.bincount(self.source) ** 2).sum())) // 2

    def dense(self, columns: slice | Indices) -> Floats:
        """(n_columns, n_rows) the values of these inputs, in single precision."""
        if self.values is not None:
            return self.values[columns]
        return (2 * self._bits(self.signs[columns]).view(np.int8) - 1).astype(np.float32)

    def moments(self, first: Indices, second: Indices) -> Floats:
        """For each pair, the mean of y times the product."""
        if self.values is None:
            return self.sign_moments(first, second)
        totals = [(self.dense(i) * self.dense(j)) @ self.y for i, j in _batches(first, second, 8 * len(self.y))]
        return np.asarray(np.concatenate(totals) / len(self.y))

    def sign_moments(self, first: Indices, second: Indices) -> Floats:
        """For each pair, the mean of y times the product of the signs."""
        totals = []
        for i, j in _batches(first, second, len(self.y) // 8 if self.classification else 4 * len(self.y)):
            unlike = self.signs.take(i, axis=0)
            unlike ^= self.signs.take(j, axis=0)
            if self.classification:
                unlike ^= self._negative
                # A product with ones sums short rows several times as fast as sum() does.
                wrong = np.bitwise_count(unlike).astype(np.float64) @ np.ones(unlike.shape[1])
                totals.append(len(self.y) - 2 * wrong)
            else:
                totals.append(self.y.sum() - 2 * (self._bits(unlike) @ self.y))
        return np.asarray(np.concatenate(totals) / len(self.y))

    @cached_property
    def _negative(self) -> PackedRows:
        return pack(self.y[None] < 0)

    def _bits(self, words: PackedRows) -> npt.NDArray[np.uint8]:
        return np.unpackbits(words.view(np.uint8), axis=1, count=len(self.y), bitorder="little")


def _batches(first: Indices, second: Indices, bytes_each: int) -> list[tuple[Indices, Indices]]:
    size = max(1, _CACHE_BYTES // max(8, bytes_each))
    return [(first[at : at + size], second[at : at + size]) for at in range(0, max(1, len(first)), size)]
