"""Sums over rows that threads share, and that come out the same however many there are."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from causaldisc.runtime.arrays import Indices
from causaldisc.runtime.engine import Mapper

_BLOCKS = 4  # fixed, so that the order of the sums does not depend on the threads
_THREADED_ROWS = 20_000  # with fewer, handing work to threads costs more than it saves


def summed_in_blocks(
    of_rows: Callable[[int, int], Sequence[Any]], n_rows: int, stratum: Indices | None, mapper: Mapper | None
) -> list[Any]:
    """Each of the values that `of_rows(first, end)` gives, summed over blocks of rows.

    stratum: (n_rows,) rising, if there are strata. None of them is cut.
    """
    cuts = np.linspace(0, n_rows, _BLOCKS + 1).astype(int)
    if stratum is not None:
        cuts[:-1] = np.searchsorted(stratum, stratum[cuts[:-1]])
    each = mapper if mapper and n_rows > _THREADED_ROWS else map
    parts = each(lambda block: of_rows(*block), pairwise(cuts))
    return [sum(values[1:], values[0]) for values in zip(*parts, strict=True)]
