"""Index rows, and the account of who was left out."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from causaldisc.data.events import arrange
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.randomness import Stream, mix, uniform


@dataclass(frozen=True)
class IndexRows:
    """Index times, sorted by instance and time."""

    instance: Array
    time: Array
    target: Array
    start: Array  # of the observation that the row lies in
    followed: Array | None = None  # with a time at risk: the share of the whole hazard that the row was under
    duration: Array | None = None  # and the ticks from its index time to the end of its follow-up

    def __len__(self) -> int:
        return len(self.instance)

    @property
    def is_rate(self) -> bool:
        return self.followed is not None

    @cached_property
    def exposure(self) -> Array:
        """What each row adds to a variable's total: in a noisy-OR, the non-targets count one each."""
        return (~self.target).astype(np.float64) if self.followed is None else self.followed

    def take(self, chosen: Array) -> "IndexRows":
        columns = ((item.name, getattr(self, item.name)) for item in fields(self))
        return replace(self, **{name: values[chosen] for name, values in columns if values is not None})

    def draw(self, keys: Array, seed: int, stream: Stream) -> Array:
        """A number in [0, 1) for each row, from its instance's id and its time alone."""
        return uniform(mix(keys[self.instance]) + self.time, seed, stream)


def merged(targets: tuple[Array, Array, Array], others: tuple[Array, Array, Array], instances: int) -> IndexRows:
    """Rows from the (instance, time, start) of targets and of non-targets."""
    instance, time, start = (np.concatenate(pair) for pair in zip(targets, others, strict=True))
    rows = IndexRows(instance.astype(np.int32), time, np.arange(len(time)) < len(targets[0]), start)
    order = arrange(rows.instance, None, time, instances)[2]
    return rows if order is None else rows.take(order)


@dataclass
class Scope:
    """Which instances take part, and what each rule removed."""

    kept: Array
    attrition: list[dict[str, Any]] = field(default_factory=list)

    def require(self, is_good: Array, rule: str, always: bool = True) -> None:
        """Keeps the instances that pass. A rule that the config did not ask for is listed only if it bites."""
        removed = int((self.kept & ~is_good).sum())
        self.kept = self.kept & is_good
        self.note(rule, removed, "instances", always)

    def note(self, rule: str, removed: int, of: str, always: bool = False) -> None:
        if removed or always:
            self.attrition.append({"rule": rule, "removed": int(removed), "of": of})

    def among(self, instances: Array) -> Array:
        """A mask of the listed instances."""
        mask = np.zeros(len(self.kept), bool)
        mask[instances] = True
        return mask
