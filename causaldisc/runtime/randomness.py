"""Random numbers that depend on ids and the seed alone, so that no order of rows or threads can change them."""

from enum import IntEnum

import numpy as np

from causaldisc.runtime.arrays import Floats, Keys


class Stream(IntEnum):
    """Each use of chance has a stream of its own. Saved models are scored with these numbers, so they never change."""

    CONTROL_TIMES = 0
    MOVED_CONTROLS = 1
    PEER_GROUP = 2
    THRESHOLDS = 3
    BASELINE = 4
    FOLDS = 5
    TIMING_CHECK = 6
    RESAMPLES = 7
    GRAPH_SCREEN = 8
    ENDING = 17


def mix(keys: Keys) -> Keys:
    """splitmix64, a hash that no library version can change."""
    x = keys.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashes: Keys = (x ^ (x >> np.uint64(31))).view(np.int64)
    return hashes


def salted(keys: Keys, seed: int, stream: Stream) -> Keys:
    """Other keys for each seed and stream, to be hashed."""
    return keys ^ mix(np.array([seed ^ stream], np.int64))


def uniform(keys: Keys, seed: int, stream: Stream, repeat: int = 0) -> Floats:
    """A number in [0, 1) for each key. Each `repeat` of a stream is independent of the others."""
    hashes = mix(salted(keys, seed, stream))
    if repeat:
        hashes = mix(hashes + repeat)
    return (hashes.view(np.uint64) >> np.uint64(11)) * 2.0**-53
