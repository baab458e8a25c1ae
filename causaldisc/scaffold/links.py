"""Which columns are keys, and which tables refer to them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causaldisc.data.values import NO_KEY, as_keys
from causaldisc.runtime.arrays import Keys
from causaldisc.scaffold import names, owners, samples
from causaldisc.scaffold.names import bare
from causaldisc.scaffold.owners import linkable
from causaldisc.scaffold.questions import STRONG, WEAK, Answers, Reading
from causaldisc.scaffold.samples import Key, remembered
from causaldisc.scaffold.tables import Table, is_named

NEARLY_FULL = 0.99  # the share of rows in which a key has a value
SURE = STRONG  # the points from which a column is taken to refer to a key
_MOST_KEYS = 12  # columns of a table that are tried as its key
# The share of a foreign key's values that must be in the parent. A fitting name is evidence too, so it needs fewer.
_LEAST_IF_NAMED, _LEAST_IF_UNNAMED = 0.3, 0.9
MOST_UNNAMED_ROWS = 10**7  # a longer table's ids are read only if some column is named after them
_FEW_IDS = 8  # so few small numbers are found among the ids of any table
_SPREAD = 1.95  # the Kolmogorov-Smirnov statistic, times the root of the count, that chance exceeds once in 1,000
_LOPSIDED = 0.3  # the statistic up to which ids may be a biased draw, such as those who died, enrolled early
_UNEVEN = 1.5  # the first instances may have so many times more rows than the later ones, or fewer
_LEAST_SHORTFALL = 0.05  # and the statistic that is allowed however many ids there are


@dataclass(frozen=True)
class Link:
    child: Table
    foreign_key: Key
    parent: Table
    key: Key
    points: float  # the evidence for it
    found: float  # the share of the child's ids that the parent has


def _keys(table: Table) -> list[Key]:
    """The columns, or else pairs of them, that tell the sample's rows apart."""
    columns = sorted(linkable(table), key=lambda column: not is_named(column, names.ID))[:_MOST_KEYS]
    rows = len(table.sample.filter(~table.sample[columns[0]].is_null())) if columns else 0
    singles = [
        column for column in columns if table.distinct(column) == table.sample[column].count() >= NEARLY_FULL * rows
    ]
    pairs = itertools.combinations([column for column in columns[:5] if column not in singles], 2)
    return [*((column,) for column in singles), *(pair for pair in pairs if table.distinct(*pair) == rows)]


@remembered
def all_ids(table: Table, key: Key) -> Keys:
    """The sorted ids of all rows, with repeats. Beyond the sample it costs a scan of the key's columns."""
    ids = samples.keys(table, key) if table.is_sampled_whole else as_keys(table.source.read(key))
    return np.sort(ids[ids != NO_KEY])


@remembered
def distinct_ids(table: Table, key: Key) -> Keys:
    """As `all_ids`, without repeats. Only the distinct values are turned into ids, as text is slow to hash."""
    if table.is_sampled_whole:
        return sampled_ids(table, key)
    ids = np.unique(as_keys(table.source.read(key).unique()))
    return np.asarray(ids[ids != NO_KEY])


@remembered
def sampled_ids(table: Table, key: Key) -> Keys:
    ids = np.unique(samples.keys(table, key))
    return np.asarray(ids[ids != NO_KEY])


def found_share(table: Table, columns: Key, ids: Keys) -> float:
    """Of the distinct values in a table's sample, the share that is among these sorted ids."""
    own = sampled_ids(table, columns)
    return float((ids[np.searchsorted(ids, own).clip(max=len(ids) - 1)] == own).mean()) if len(own) * len(ids) else 0


def _is_small(table: Table, column: str) -> bool:
    """Whether a column holds small whole numbers, which two columns may share by chance."""
    return table.share(column, r"^\d{1,5}$") > 0.5


def _names_it(column: str, parent: Table, key: str) -> bool:
    """Whether a column is named as a key is, or after its table: "patient_id" for "patients.id"."""
    name, table = bare(column), re.sub(r"(ies|es|s)$", "", bare(parent.name))
    if name == bare(key):
        if is_named(key, names.ROW_NUMBER):
            return key == parent.columns[0]
        return is_named(key, f"{names.ID}|{names.SUBJECT}|{names.CODE}") or not _is_small(parent, key)
    return len(table) > 2 and bool(re.fullmatch(f"{table}(e|y|e?s|ies)?(id|key|code|no|{bare(key)})?", name))


def _unevenness(own: Keys, ids: Keys) -> float:
    """The Kolmogorov-Smirnov distance between some ids and an even draw from the sorted `ids`."""
    return float(np.abs(np.searchsorted(ids, own) / len(ids) - np.arange(len(own)) / len(own)).max())


def _is_spread(own: Keys, ids: Keys) -> bool:
    """Whether some ids are drawn from all over the sorted `ids`. Codes and times fill one stretch of them."""
    by_chance = _SPREAD * np.sqrt((1 - min(len(own) / len(ids), 1)) / len(own))
    return bool(_unevenness(own, ids) <= max(by_chance, _LEAST_SHORTFALL))


def _is_first_stretch(child: Table, column: str, ids: Keys) -> bool:
    """Whether the sample of a long table holds as many of the lowest ids as it would if sorted by them."""
    own = sampled_ids(child, (column,))
    reached = ids[ids <= own.max()]
    ratio = (len(reached) / len(ids)) / (len(child.sample) / child.rows)
    return not child.is_sampled_whole and 1 / _UNEVEN < ratio < _UNEVEN and _is_spread(own, reached)


def reference_points(child: Table, column: str, parent: Table, key: str, ids: Keys) -> float | None:
    """The evidence that a column refers to `ids`, the sorted and distinct values of `key`. None if it cannot."""
    found, own = found_share(child, (column,), ids), sampled_ids(child, (column,))
    is_named_so = _names_it(column, parent, key)
    if found < (_LEAST_IF_NAMED if is_named_so else _LEAST_IF_UNNAMED):
        return None
    # Two tables that each number their own rows share those numbers by chance.
    is_numbering = samples.numbers_rows(child, column) and (len(own) != len(ids) or not child.is_sampled_whole)
    if is_numbering and (not is_named_so or is_named(column, names.ROW_NUMBER)):
        return None
    if is_named_so:
        is_own_id = is_named(column, names.ROW_NUMBER) and len(own) == len(child.sample)
        return SURE + STRONG * found * (1 if is_own_id else 2)
    if not _is_small(child, column):
        return SURE + WEAK if len(own) > 2 else None
    is_alike = bare(column) == bare(key)
    if len(own) < _FEW_IDS and not (is_alike and len(own) == len(ids)):
        return None
    values = samples.keys(child, (column,))
    is_sorted = samples.is_grouped(child, column) or bool((values[1:] > values[:-1]).all())
    is_spread = _is_spread(own, ids) or (is_sorted and _is_first_stretch(child, column, ids))
    spread = STRONG if is_spread else WEAK * (_unevenness(own, ids) <= _LOPSIDED)
    points = spread + WEAK * (is_alike + is_sorted) + min(owners.name_points(column), WEAK)
    # The very same ids, or all but a few, are more than a code or a time would match.
    points += WEAK * (len(own) >= NEARLY_FULL * len(ids) and found == 1)
    # Any ids lie within the row numbers of a longer table.
    return points if spread or is_alike else min(points, SURE - WEAK / 2)


def reference_readings(child: Table, parent: Table, key: str, ids: Keys) -> list[Reading]:
    """Each column of `child` that may refer to the ids."""
    columns = linkable(child)
    tried = [c for k, c in enumerate(columns) if k < 4 * _MOST_KEYS or _names_it(c, parent, key)]
    weighed = ((column, reference_points(child, column, parent, key, ids)) for column in tried)
    return [Reading(c, points, samples.describe(child, c)) for c, points in weighed if points is not None]


def _composite_links(child: Table, parent: Table, key: Key) -> Iterator[Link]:
    alike = ([c for c in linkable(child) if _names_it(c, parent, part) or bare(c) == bare(part)] for part in key)
    for columns in itertools.product(*alike):
        # Two tables that each number their own rows within a parent share those numbers by chance.
        repeats = child.distinct(*columns) < len(child.sample) and _is_unique(parent, key)
        if repeats and (found := found_share(child, columns, all_ids(parent, key))) >= _LEAST_IF_NAMED:
            yield Link(child, columns, parent, key, SURE, found)


def _is_unique(table: Table, key: Key) -> bool:
    return bool(np.diff(all_ids(table, key)).all())


def _links(child: Table, parent: Table, key: Key, said: str | None) -> Iterator[Link]:
    """`said` is the column that the user named as the child's id."""
    if len(key) > 1:
        yield from _composite_links(child, parent, key)
        return
    is_worth_a_scan = parent.rows <= MOST_UNNAMED_ROWS or any(_names_it(c, parent, *key) for c in child.columns)
    if is_worth_a_scan and _is_unique(parent, key):
        ids = all_ids(parent, key)
        for reading in reference_readings(child, parent, key[0], ids):
            points = reading.points + SURE * (reading.column == said)
            if reading.column and points >= SURE:
                columns = (reading.column,)
                yield Link(child, columns, parent, key, points, found_share(child, columns, ids))


def find_links(tables: list[Table], answers: Answers) -> list[Link]:
    """Each foreign key whose sampled values occur in a unique key of another table, and not by chance."""
    keys = [(parent, key) for parent in tables if len(tables) > 1 for key in _keys(parent)]
    links = [
        link
        for parent, key in keys
        for c in tables
        if c is not parent
        for link in _links(c, parent, key, answers.column("id", c))
    ]

    def is_outdone(link: Link) -> bool:
        rivals = [other for other in links if other.child is link.child and other.points > link.points]
        # The row numbers of a longer table hold the ids of a shorter one too.
        if any(
            k.foreign_key == link.foreign_key and 2 * k.parent.rows < link.parent.rows
            for k in rivals
            if k.found >= link.found
        ):
            return True
        # A column that differs in every row numbers the events, if another column says whose they are.
        is_unique = link.child.distinct(*link.foreign_key) == len(link.child.sample)
        is_plain = link.points > SURE + STRONG
        return is_unique and not is_plain and any(other.foreign_key != link.foreign_key for other in rivals)

    return [link for link in links if not is_outdone(link)]
