"""Which columns of the instances are settled before observation starts, and so cannot hold the future."""

from collections.abc import Sequence

import numpy as np

from causaldisc.scaffold import names, samples
from causaldisc.scaffold.samples import Key
from causaldisc.scaffold.tables import Table, is_named

_MOST_ARMS = 6
_MOST_KINDS = 200  # of machines, or of genotypes; a column with more holds ids
_EVEN = 0.6  # of an equal share, which each arm of a trial has; 2:1 allocation leaves the smaller two thirds of it


def _is_allocated(table: Table, column: str, key: Key) -> bool:
    """Whether a column holds the arm of a trial. A treatment given later may only show who lived to get it."""
    if table.distinct(column) > _MOST_ARMS:
        return False
    if is_named(column, names.ARM) or table.share(column, r"(?i)^(placebo|sham)$"):
        return True
    if not is_named(column, names.TREATMENT) or table.share(column, r"(?i)^(cases?|yes|true)$"):
        return False
    firsts = np.unique(samples.groups(table, key), return_index=True)[1]
    counts = table.sample[column].gather(firsts).drop_nulls().unique_counts().to_numpy()
    counts = counts[counts > 1]  # a lone state is a slip, or a row of totals
    return bool(len(counts) > 1 and counts.min() >= _EVEN * counts.mean())


def settled_columns(table: Table, key: Key, columns: Sequence[str]) -> list[str]:
    """Of these columns, each with one value for a `key`: sex, a machine's model, a trial's arm and the like."""
    return [
        column
        for column in columns
        if 1 < table.distinct(column) <= _MOST_KINDS
        and (is_named(column, names.INBORN) or _is_allocated(table, column, key))
    ]


def age_column(table: Table, columns: Sequence[str]) -> str | None:
    """The one of these columns that gives each instance's age, if all have one."""
    ages = ((column, samples.numbers(table, column)) for column in columns if is_named(column, names.AGE))
    return next((column for column, values in ages if values is not None and not np.isnan(values).any()), None)


def follow_up_times(table: Table, columns: Sequence[str]) -> list[str]:
    """The columns of a flat table that say how long each was followed, where another says how that ended."""
    if not any(
        is_named(column, f"{names.OUTCOME}|^(cens|delta|fustat)$") and table.distinct(column) <= _MOST_ARMS
        for column in columns
    ):
        return []
    return [
        column
        for column in columns
        if is_named(column, names.SURVIVAL_TIME)
        and samples.numbers(table, column) is not None
        and table.distinct(column) > _MOST_ARMS
    ]
