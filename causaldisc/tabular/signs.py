"""Encoded columns as the signs and sizes whose products the search for pairs measures."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Floats, Indices, Mask, Numbers
from causaldisc.runtime.errors import InputError
from causaldisc.tabular.encoding import block_width, encode_levels, is_binary, level_name, numeric_blocks

_MOST_TEXT_LEVELS = 10_000  # text with more is taken for ids


def input_blocks(columns: Sequence[pl.Series], used: Mask) -> Iterator[tuple[Numbers, list[str], Indices]]:
    """Blocks of inputs (n_inputs, n_used_rows), each input's name, and the position of the column that it is from.

    A numeric column is one input, and a nominal one gives an indicator for each level.
    """
    for first, block in numeric_blocks(columns):
        if not isinstance(block, pl.Series):
            names = [each.name for each in columns[first : first + len(block)]]
            yield block if used.all() else block[:, used], names, np.arange(first, first + len(block))
            continue
        dtype = block.dtype
        declared = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None
        nominal = encode_levels(block.filter(used), declared)
        if declared is None and len(nominal.levels) > _MOST_TEXT_LEVELS:
            raise InputError(f'--inputs: "{block.name}" has over {_MOST_TEXT_LEVELS:,} levels. Leave ids out.')
        width = block_width(len(nominal.codes))
        for start in range(0, len(nominal.levels), width):
            names = [level_name(block.name, level) for level in nominal.levels[start : start + width]]
            yield nominal.codes == np.arange(start, start + len(names))[:, None], names, np.full(len(names), first)


def signs_of(block: Numbers, classification: bool) -> tuple[Mask, Mask]:
    """Which cells of (n_inputs, n_rows) count as positive, and (n_inputs,) which inputs are binary.

    An input that is not binary is cut at its mean; for `classification`, at 0 if it has both signs, or else its median.
    """
    binary = is_binary(block)
    positive = block > block.min(axis=1, keepdims=True)
    if not binary.all():
        rest = block[~binary].astype(np.float64)
        if classification:
            centre = np.zeros(len(rest))
            one_sided = (rest.min(axis=1) >= 0) | (rest.max(axis=1) <= 0)
            centre[one_sided] = np.median(rest[one_sided], axis=1)
        else:
            centre = rest.mean(axis=1)
        # Where the median is the highest value, that value is the positive side.
        positive[~binary] = (rest > centre[:, None]) | (rest == rest.max(axis=1, keepdims=True))
    return positive, binary


def signed_sizes(block: Numbers, binary: Mask) -> Floats:
    """(n_inputs, n_rows) in single precision: `binary` inputs as ±1, and the others with mean 0 and variance 1."""
    centred = block - block.mean(axis=1, keepdims=True, dtype=np.float64)
    scaled: Floats = np.where(binary[:, None], np.sign(centred), centred / centred.std(axis=1, keepdims=True))
    return scaled.astype(np.float32)
