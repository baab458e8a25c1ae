"""Index rows, and the account of who was left out."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from causaldisc.data.events import arrange
from causaldisc.runtime.arrays import Floats, Indices, Keys, Mask, Microseconds
from causaldisc.runtime.randomness import Stream, mix, uniform


class Times(NamedTuple):
    """Times that are to become index rows. Each array is (n_times,)."""

    instance: Indices
    time: Microseconds
    start: Microseconds  # of the period of observation that the time lies in


@dataclass(frozen=True)
class IndexRows:
    """Targets and non-targets, sorted by instance and time. Each array is (n_rows,)."""

    instance: Indices
    index_time: Microseconds
    is_target: Mask
    start: Microseconds  # of the period of observation that the row lies in
    person_time: Floats  # the row's weight in the likelihood's term that is linear in the hazard
    link: Literal["noisy_or", "rate"]
    duration: Microseconds | None = None  # with a time at risk: from the index time to the end of follow-up

    @classmethod
    def binary(cls, instance: Indices, index_time: Microseconds, is_target: Mask, start: Microseconds) -> "IndexRows":
        """Rows with a yes-or-no outcome. Under the noisy-OR link, a non-target has person-time 1 and a target 0."""
        return cls(instance, index_time, is_target, start, (~is_target).astype(np.float64), "noisy_or")

    def __len__(self) -> int:
        return len(self.instance)

    def take(self, chosen: Indices | Mask) -> "IndexRows":
        columns = self.instance[chosen], self.index_time[chosen], self.is_target[chosen], self.start[chosen]
        if self.link == "noisy_or":
            return IndexRows.binary(*columns)
        duration = None if self.duration is None else self.duration[chosen]
        return IndexRows(*columns, self.person_time[chosen], self.link, duration)

    def draw(self, keys: Keys, seed: int, stream: Stream) -> Floats:
        """A number in [0, 1) for each row, from its instance's id and its time alone. keys: (n_instances,)."""
        return uniform(mix(keys[self.instance]) + self.index_time, seed, stream)


def merged(targets: Times, others: Times, n_instances: int) -> IndexRows:
    """The sorted rows of these targets and non-targets."""
    instance, time, start = Times._make(np.concatenate(pair) for pair in zip(targets, others, strict=True))
    instance, is_target = instance.astype(np.int32, copy=False), np.arange(len(time)) < len(targets.time)
    order = arrange(instance, None, time, n_instances)[2]
    if order is not None:
        instance, time, is_target, start = instance[order], time[order], is_target[order], start[order]
    return IndexRows.binary(instance, time, is_target, start)


@dataclass(frozen=True)
class Exclusion:
    """One line of the attrition table."""

    rule: str
    removed: int
    of: Literal["instances", "rows"]


@dataclass
class Scope:
    """Which instances take part, and what each rule removed."""

    kept: Mask  # (n_instances,)
    attrition: list[Exclusion] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # about the rules that the config did not ask for

    def require(self, is_good: Mask, rule: str, always: bool = True) -> None:
        """Keeps the instances that pass. `always` is false for a rule that the config did not ask for."""
        removed = int((self.kept & ~is_good).sum())
        self.kept = self.kept & is_good
        self.note(rule, removed, "instances", always)

    def note(self, rule: str, removed: int, of: Literal["instances", "rows"], always: bool = False) -> None:
        """Lists what a rule removed. Without `always`, only if it removed anything."""
        if removed or always:
            self.attrition.append(Exclusion(rule, int(removed), of))

    def among(self, instances: Indices) -> Mask:
        """(n_instances,) true for the listed instances."""
        mask = np.zeros(len(self.kept), bool)
        mask[instances] = True
        return mask
