"""Time that a study needs and a table does not cover. A missing event means nothing there, so it is left out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.design import END_OF_LIFE, TARGET, Design
from causaldisc.config.units import ALWAYS, DAY, NEVER
from causaldisc.data.selections import Periods
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Mask, Microseconds

_LEAST_OVERLAP = 0.1  # of the target table's period; a table with less is about another time, such as earlier history
_MOSTLY_TARGETS = 0.5  # of a table's events; its gaps may then be times without risk


class Silence(NamedTuple):
    """Days from 1970, both included, on which a table records nothing."""

    object: str
    first: int
    last: int


def _is_mostly_targets(design: Design, store: Store, name: str) -> bool:
    return name == design.object and store.sizes[TARGET] > _MOSTLY_TARGETS * store.stats[name].rows


def _is_read_again(design: Design, name: str) -> bool:
    """Whether an object reads an earlier one's table by another time. The first reading shows what the feed covers."""

    def files(of: str) -> list[str]:
        return [part.name for part in design.database.source(of).parts]

    objects = design.database.objects
    item, before = objects[name], list(objects)[: list(objects).index(name)]
    earlier = [objects[other] for other in before if objects[other].time_dimension]
    return bool(item.last_values) or any(
        (other.table, other.query) == (item.table, item.query) and files(other.name) == files(name) for other in earlier
    )


def _has_own_coverage(design: Design, store: Store, name: str) -> bool:
    return not (_is_mostly_targets(design, store, name) or _is_read_again(design, name))


def only_ends_lives(design: Design, store: Store, name: str) -> bool:
    """Whether it is a table of deaths that is not searched. A register that lags hides no cause and no target."""
    request = store.requests[name]
    return END_OF_LIFE in request.marks and name != design.object and not (request.coded or request.numbers)


def _within(design: Design, store: Store, opens: int, closes: int) -> Iterator[list[Silence]]:
    """For each table, its late start, gaps and early stop between these days."""
    for name in (name for name in design.timed_objects if name in store.stats):
        if not _has_own_coverage(design, store, name) or only_ends_lives(design, store, name):
            continue
        covered = store.stats[name].coverage
        ranges = [(opens, covered.start - 1)] if covered.start is not None else []
        ranges += covered.gaps
        ranges += [(covered.stop + 1, closes)] if covered.stop is not None else []
        ranges = [(max(first, opens), min(last, closes)) for first, last in ranges]
        yield [Silence(name, first, last) for first, last in ranges if last - first + 1 >= covered.patience]


def silences(design: Design, store: Store) -> list[Silence]:
    """Each table's silences within the period of the target's table; none where index times are given."""
    if design.mode != "sampled":
        return []
    opens, closes = (time // DAY for time in (store.stats[design.object].first, store.stats[design.object].last))
    return [
        silence
        for of_table in _within(design, store, opens, closes)
        if sum(last - first for _, first, last in of_table) < (1 - _LEAST_OVERLAP) * (closes - opens)
        for silence in of_table
    ]


def is_silent(silent: Sequence[Silence], times: Microseconds) -> Mask:
    """Which times lie in any of these silences."""
    days, is_inside = times // DAY, np.zeros(len(times), bool)
    for silence in silent:
        is_inside |= (silence.first <= days) & (days <= silence.last)
    return is_inside


def silences_at(design: Design, store: Store, times: Microseconds) -> list[Silence]:
    """The silences that hold some of these index times."""
    if not len(times):
        return []
    found: list[Silence] = []
    for of_table in _within(design, store, int(times.min() // DAY), int(times.max() // DAY)):
        holding = [silence for silence in of_table if is_silent([silence], times).any()]
        if is_silent(holding, times).mean() < 1 - _LEAST_OVERLAP:
            found += holding
    return found


def next_gap(design: Design, store: Store, times: Microseconds) -> Microseconds:
    """For each time, when the target's table next falls silent in a gap; NEVER if it does not."""
    gaps = store.stats[design.object].coverage.gaps if _has_own_coverage(design, store, design.object) else ()
    firsts, ends = ([gap[0] * DAY for gap in gaps], [(gap[1] + 1) * DAY for gap in gaps])
    return np.array([*firsts, NEVER])[np.searchsorted(ends, times, "right")]


def silence_warnings(design: Design, silent: Sequence[Silence], left_out: str) -> list[str]:
    """left_out: what the study loses, in words."""
    when = design.database.when
    return [
        f"{name} records next to nothing from {when(first * DAY)} to {when(last * DAY)}, so {left_out} "
        "are left out. Check its feed; maxDataAge makes a stopped one an error."
        for name, first, last in silent
    ]


def covered_periods(silent: list[Silence]) -> Periods:
    """All time outside these silences, in order."""
    periods, start = [], ALWAYS
    for silence in sorted(silent, key=lambda silence: silence.first):
        if start < silence.first * DAY:
            periods.append((start, silence.first * DAY - 1))
        start = max(start, (silence.last + 1) * DAY)
    return [*periods, (start, NEVER)]
