"""Stand-ins for missing values, drawn at random so that they carry the dependence of the graph and no more."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from causaldisc.graphs.orient import Arc
from causaldisc.runtime.arrays import Floats
from causaldisc.tabular.mixed import Column

_SWEEPS = 3  # Gibbs passes over the columns, so that gaps in one row come to fit each other
_DONORS = 20  # the fewest rows in a leaf whose shares a missing category is drawn from


def sort_rows(columns: Sequence[Column]) -> list[Column]:
    """The rows in an order set by their values, so that the random draws do not depend on the file's order."""
    absent = np.zeros((len(columns), len(columns[0].values)), bool)
    for flags, column in zip(absent, columns, strict=True):
        flags[column.missing] = True
    order = np.lexsort([*absent, *(column.values for column in columns)])
    return [
        Column(column.values[order], column.levels, np.flatnonzero(flags[order]))
        for flags, column in zip(absent, columns, strict=True)
    ]


def fill(columns: Sequence[Column], arcs: Collection[Arc], rng: np.random.Generator) -> list[Column]:
    """Redraw each missing value given its column's parents, children and their other parents."""
    parents: dict[int, set[int]] = defaultdict(set)
    for cause, effect in arcs:
        parents[effect].add(cause)
    blankets: dict[int, set[int]] = defaultdict(set)
    for effect, causes in parents.items():
        for member in (family := {effect, *causes}):
            blankets[member] |= family - {member}
    filled = list(columns)
    for sweep in range(_SWEEPS):
        for node, column in enumerate(filled):
            if len(column.missing) and (blankets[node] or not sweep):
                filled[node] = _redraw(column, [filled[other] for other in sorted(blankets[node])], rng)
    return filled


def _redraw(column: Column, blanket: Sequence[Column], rng: np.random.Generator) -> Column:
    """The column with new draws for its missing rows: from a tree or a regression on its Markov `blanket`."""
    values, missing = column.values.copy(), column.missing
    seen = np.delete(np.arange(len(values)), missing)
    if not blanket:
        values[missing] = values[rng.choice(seen, len(missing))]
        return replace(column, values=values)
    design: Floats = np.concatenate([np.ones((1, len(values))), *(other.design(slice(None)) for other in blanket)]).T
    if column.levels:
        # Imported here, since it takes longer to load than a complete table takes to search.
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(min_samples_leaf=_DONORS, random_state=0).fit(design[seen], values[seen])
        below = tree.predict_proba(design[missing]).cumsum(axis=1)[:, :-1]
        values[missing] = tree.classes_[(rng.random((len(missing), 1)) > below).sum(axis=1)]
    else:
        fitted = design @ np.linalg.lstsq(design[seen], values[seen])[0]
        values[missing] = fitted[missing] + rng.choice((values - fitted)[seen], len(missing))
    return replace(column, values=values)
