"""Streams that are made of others. Each function takes one shard, and gives the streams that it adds or replaces."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from causaldisc.config.units import DAY
from causaldisc.data.events import Column, Events, Shard
from causaldisc.data.reading import (
    HIDDEN,
)
from causaldisc.runtime.arrays import Mask
from causaldisc.runtime.spill import SpillStore

T = TypeVar("T")


def on_parts(function: Callable[..., T], parts: list[Shard], *arguments: Any) -> T:
    """Calls `function` on a shard whose streams were made in several steps."""
    return function({name: events for part in parts for name, events in part.items()}, *arguments)


def narrowed_stream(
    shard: Shard, source: str, column: Column, is_wanted: Mask, stream: str, spill: SpillStore
) -> Shard:
    return {stream: shard[source].where(column, is_wanted).kept(spill)}


def with_hidden(shard: Shard, name: str, column: Column, is_hidden: Mask, spill: SpillStore) -> Shard:
    hidden = shard[name].where(column, is_hidden)
    if name + HIDDEN in shard:
        hidden = shard[name + HIDDEN].merged(hidden)
    return {name: shard[name].where(column, ~is_hidden).kept(spill), name + HIDDEN: hidden.kept(spill)}


def marked_stream(
    shard: Shard, name: str, column: Column, is_wanted: Mask, mixes_dates: bool, mark: str, spill: SpillStore
) -> Shard:
    parts = [shard[stream].where(column, is_wanted) for stream in (name, name + HIDDEN) if stream in shard]
    times = np.concatenate([part.ticks() for part in parts])
    if mixes_dates:  # a date stands last in its day among the object's events, but first among marks
        times = np.where(times % DAY == DAY - 1, times - (DAY - 1), times)
    owners = np.concatenate([part.owners() for part in parts])
    return {mark: Events.of(owners, times, shard[name].starts.size - 1).kept(spill)}


def stream_size(shard: Shard, stream: str) -> int:
    return shard[stream].times.size


def afresh(shard: Shard) -> Shard:
    """The same arrays, without what has been remembered of them."""
    return {name: replace(events) for name, events in shard.items()}
