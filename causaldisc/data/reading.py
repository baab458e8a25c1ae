"""What a run asks of an object's events, and all that is needed to read them.

Reading has three steps. `decoding` turns a block of a file's rows into arrays, whatever the run. `placing` gives those
to instances and streams, one piece of the files a task. `shards` then puts the pieces together.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.keys import KeyIndex
from causaldisc.data.results import Contents
from causaldisc.data.selections import Matcher
from causaldisc.data.signals import Key
from causaldisc.data.times import Clock
from causaldisc.runtime.arrays import Indices

BATCH = 700_000  # rows
# No name in the data starts with NUL.
END = "\0end"  # the column of the times at which events end
HIDDEN = "\0hidden"  # after an object's name, the stream of its events that no term may see
LINKED = "\0linked"  # likewise, the stream in which each instance holds the events of those linked to it
_NUMBERS_AN_EVENT = 3  # that take as much memory as an event's id, time and code
Tests = tuple[Matcher, ...]


@dataclass
class Request:
    """What a run needs of one object's events. Columns of an object above it are named "Object.Column"."""

    refs: dict[str, Reference] = field(default_factory=dict)  # all columns to read, by name
    coded: set[tuple[str, ...]] = field(default_factory=set)  # columns, alone or crossed, to keep as codes
    numbers: set[str] = field(default_factory=set)  # columns to keep as numbers
    with_end: bool = False  # whether to keep the column END
    with_links: bool = False  # whether to make the stream LINKED
    marks: dict[str, Tests] = field(default_factory=dict)  # more streams: the times of events that pass all tests
    facts: Tests = ()  # rows that pass all of these, such as births, go into marks but are no events
    mark_codes: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by mark: a tested column that it keeps
    required: Tests = ()  # events that fail one of these are hidden
    # Each entry hides the events that match all of its groups. A group matches if any of its tests does.
    hiding: list[list[Tests]] = field(default_factory=list)
    limits: tuple[int, int] = (ALWAYS, NEVER)  # events before the first time or after the second are hidden
    shows_end: bool = False  # whether the last events must show when observation ends

    @property
    def weight(self) -> int:
        """How many plain events a row counts as, where work is cut to fit in memory."""
        return 1 + len(self.numbers) // _NUMBERS_AN_EVENT

    @property
    def event_marks(self) -> dict[str, Tests]:
        """The marks of events, and not of facts."""
        return {mark: tests for mark, tests in self.marks.items() if tests is not self.facts}

    def tests(self) -> list[Matcher]:
        hiding = (test for entry in self.hiding for tests in entry for test in tests)
        return [*self.required, *hiding, *(test for tests in self.marks.values() for test in tests)]


def column_name(name: str, ref: Reference) -> str:
    """What a column is called among the events of the object `name`."""
    return ref.dimension if ref.object == name else str(ref)


class TimeColumn(NamedTuple):
    name: str
    clock: Clock


@dataclass(frozen=True)
class Reader:
    """All that is needed to read an object's files on any machine."""

    name: str
    parent: str
    request: Request
    foreign_key: tuple[str, ...]
    parents: KeyIndex
    owners: Indices | None  # (n_parents,) the instance of each; None where the parents are the instances
    inherited: pl.DataFrame  # (n_parents,) columns of the objects above
    time: TimeColumn | None
    end: TimeColumn | None
    horizon: int  # the last time that the run may see
    separator: str  # of the files, which tells how they write numbers
    shard_size: int  # instances
    shards: int
    batch: int  # rows
    results: dict[str, Contents] = field(default_factory=dict)  # a long table's columns of values
    signals: tuple[Key, ...] = ()  # with any, all rows go into one stream, with the column ROLES
