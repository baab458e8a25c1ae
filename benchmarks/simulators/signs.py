"""Very many columns of random signs, of which one pair foretells the response."""

import numpy as np
import polars as pl

from benchmarks.simulators.database import Floats, Ints


def simulate(rows: int, columns: int, seed: int, strength: float = 0.8) -> tuple[Ints, Ints, list[int]]:
    """Signs of shape (columns, rows), a response that follows one pair with probability `strength`, and the pair."""
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=(columns, rows), dtype=np.int8) * 2 - 1
    pair = sorted(rng.choice(columns, 2, replace=False).tolist())
    return x, x[pair].prod(axis=0) * np.where(rng.random(rows) < strength, 1, -1), pair


def as_table(x: Ints | Floats, y: Ints | Floats) -> pl.DataFrame:
    return pl.from_numpy(x.T, [f"x{i}" for i in range(len(x))], orient="row").with_columns(y=y)
