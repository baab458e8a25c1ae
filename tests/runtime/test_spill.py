"""Arrays in temporary files."""

import os

import numpy as np

from causaldisc.runtime import spill
from causaldisc.runtime.spill import SpillStore, section


def test_released_sections_are_used_again_and_no_other_is_touched(monkeypatch):
    monkeypatch.setattr(spill, "_SMALLEST_SPILLED", 1)
    rng, store, other = np.random.default_rng(0), SpillStore(on_disk=True), SpillStore(on_disk=True)
    live, written = [], 0
    for _ in range(600):
        values = rng.integers(0, 250, rng.integers(2, 300)).astype(rng.choice(["u1", "i2", "i8"]))
        kept, cut = store.keep(values), rng.integers(1, len(values))
        other.release(kept)
        live += [(section(kept, 0, cut), values[:cut]), (section(kept, cut, len(values)), values[cut:])]
        written += values.nbytes
        while len(live) > 20:
            oldest, expected = live.pop(rng.integers(3))
            assert np.array_equal(oldest[:], expected)
            store.release(oldest)
    assert os.fstat(kept.file.fileno()).st_size < written / 10
    store.close()
