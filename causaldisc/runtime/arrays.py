"""Array types that say what they hold. Docstrings give the shapes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Numbers: TypeAlias = NDArray[np.floating[Any] | np.integer[Any]]  # whole or not
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.integer[Any]]  # positions in another array: rows, instances, cells
Counts: TypeAlias = NDArray[np.integer[Any]]
Codes: TypeAlias = NDArray[np.integer[Any]]  # states, as their positions in a vocabulary
Microseconds: TypeAlias = NDArray[np.int64]  # times, or lengths of time, on the one time axis
Grains: TypeAlias = NDArray[np.integer[Any]]  # times as multiples of a grain, in the narrowest type that holds them
Keys: TypeAlias = NDArray[np.int64]  # ids, or their hashes
Bits: TypeAlias = NDArray[np.int64]  # a set of up to 63 terms in each element
Array: TypeAlias = NDArray[Any]  # only for code that moves values of any kind without reading them


def narrow(values: Array, *types: type) -> Array:
    """Whole numbers in the first of these types that holds them."""
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    return values.astype(next(t for t in types if np.iinfo(t).min <= low and high <= np.iinfo(t).max), copy=False)
