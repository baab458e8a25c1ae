"""Time that the target's table covers and another does not. A missing event means nothing there, so it is left out."""

from typing import NamedTuple

from causaldisc.cohort.design import TARGET, Design
from causaldisc.config.units import ALWAYS, DAY, NEVER
from causaldisc.data.selections import Periods
from causaldisc.data.store import Store

_LEAST_OVERLAP = 0.1  # of the target table's period; a table with less is about another time, such as earlier history
_MOSTLY_TARGETS = 0.5  # of a table's events; its gaps may then be times without risk


class Silence(NamedTuple):
    """Days from 1970, both included, on which a table records nothing."""

    object: str
    first: int
    last: int


def silences(design: Design, store: Store) -> list[Silence]:
    """Each table's late start, gaps and early stop, within the period of the target's table."""
    if design.mode != "sampled" or design.database.unit:
        return []
    opens, closes = (time // DAY for time in (store.stats[design.object].first, store.stats[design.object].last))
    found: list[Silence] = []
    for name in (name for name in design.timed_objects if name in store.stats):
        if name == design.object and store.sizes[TARGET] > _MOSTLY_TARGETS * store.stats[name].rows:
            continue
        covered = store.stats[name].coverage
        ranges = [(opens, covered.start - 1)] if covered.start is not None else []
        ranges += covered.gaps
        ranges += [(covered.stop + 1, closes)] if covered.stop is not None else []
        ranges = [(max(first, opens), min(last, closes)) for first, last in ranges]
        ranges = [(first, last) for first, last in ranges if last - first + 1 >= covered.patience]
        if sum(last - first for first, last in ranges) < (1 - _LEAST_OVERLAP) * (closes - opens):
            found += [Silence(name, *days) for days in ranges]
    return found


def covered_periods(silent: list[Silence]) -> Periods:
    """All time outside these silences, in order."""
    periods, start = [], ALWAYS
    for silence in sorted(silent, key=lambda silence: silence.first):
        if start < silence.first * DAY:
            periods.append((start, silence.first * DAY - 1))
        start = max(start, (silence.last + 1) * DAY)
    return [*periods, (start, NEVER)]
