"""Which columns are keys, and which tables refer to them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causaldisc.data.values import NO_KEY, as_keys
from causaldisc.scaffold.tables import Table, is_named, words

Key = tuple[str, ...]
ID = r"(\b(id|key|uuid|no|nr|number|num)|^\S*(id|key|number))$"
_ROW_NUMBER = r"^(row ?)?(id|key|index|no|nr|number|names)$|^unnamed"
_MOST_KEYS = 12  # columns of a table that are tried as its key
# The share of a foreign key's values that must be in the parent. A fitting name is evidence too, so it needs fewer.
_LEAST_IF_NAMED, _LEAST_IF_UNNAMED = 0.3, 0.9
_MOST_UNNAMED_ROWS = 10**7  # a longer table's ids are read only if some column is named after them
NEARLY_FULL = 0.99  # the share of rows in which a key has a value


@dataclass(frozen=True)
class Link:
    child: Table
    foreign_key: Key
    parent: Table
    key: Key


def bare(name: str) -> str:
    return words(name).replace(" ", "")


def linkable(table: Table) -> list[str]:
    return [column for column, kind in table.kinds.items() if kind in ("id", "category") and table.filled(column)]


def _keys(table: Table) -> list[Key]:
    """The columns, or else pairs of them, that tell the sample's rows apart."""
    columns = sorted(linkable(table), key=lambda column: not is_named(column, ID))[:_MOST_KEYS]
    rows = len(table.sample.filter(~table.sample[columns[0]].is_null())) if columns else 0
    singles = [
        column for column in columns if table.distinct(column) == table.sample[column].count() >= NEARLY_FULL * rows
    ]
    pairs = itertools.combinations([column for column in columns[:5] if column not in singles], 2)
    return [*((column,) for column in singles), *(pair for pair in pairs if table.distinct(*pair) == rows)]


def _names_it(column: str, parent: Table, key: str) -> bool:
    """Whether a column is named as the key is, or after its table: "patient_id" for "patients.id"."""
    name, table = bare(column), re.sub(r"(ies|es|s)$", "", bare(parent.name))
    if name == bare(key):
        return not is_named(key, _ROW_NUMBER) or key == parent.columns[0]
    return len(table) > 2 and bool(re.fullmatch(f"{table}(e|y|e?s|ies)?(id|key|code|no|{bare(key)})?", name))


def _foreign_keys(child: Table, parent: Table, key: Key) -> Iterator[tuple[Key, float]]:
    """The columns that may refer to a key, each with the share of its values that must be found there."""
    columns = linkable(child)
    named = list(itertools.product(*([c for c in columns if _names_it(c, parent, part)] for part in key)))
    for foreign_key in named:
        # Two tables that each number their own rows, also within a parent, share those numbers by chance.
        is_numbering = len(foreign_key) > 1 or is_named(foreign_key[0], _ROW_NUMBER)
        if not is_numbering or child.distinct(*foreign_key) < len(child.sample):
            yield foreign_key, _LEAST_IF_NAMED
    # Small whole numbers match by chance too, so without a name to go by only text counts.
    if not named and len(key) == 1 and parent.share(key[0], r"^\d{1,5}$") < 0.5 and parent.rows <= _MOST_UNNAMED_ROWS:
        yield from (
            ((column,), _LEAST_IF_UNNAMED) for column in columns[: 4 * _MOST_KEYS] if child.distinct(column) > 2
        )


def find_links(tables: list[Table]) -> list[Link]:
    """Each foreign key whose sampled values occur in a unique key of another table."""
    links = []
    for parent in tables if len(tables) > 1 else ():
        for key in _keys(parent):
            options = [(c, *option) for c in tables if c is not parent for option in _foreign_keys(c, parent, key)]
            if not options:
                continue
            ids = as_keys(parent.source.read(key))
            ids = np.sort(ids[ids != NO_KEY])
            if (ids[1:] == ids[:-1]).any():
                continue
            for child, columns, least in options:
                child_ids = as_keys(child.sample[list(dict.fromkeys(columns))].drop_nulls().unique())
                if (
                    len(child_ids)
                    and (ids[np.searchsorted(ids, child_ids).clip(max=len(ids) - 1)] == child_ids).mean() >= least
                ):
                    links.append(Link(child, columns, parent, key))
    return links
