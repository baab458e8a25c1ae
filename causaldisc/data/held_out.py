"""The instances that a config keeps for validation."""

import numpy as np
import polars as pl

from causaldisc.config.objects import HeldOut
from causaldisc.data.database import Database
from causaldisc.data.values import as_keys, as_text, id_text, nameless
from causaldisc.runtime.arrays import Keys, Mask
from causaldisc.runtime.errors import InputError, suggest


def is_held_out(database: Database, table: HeldOut, keys: Keys) -> Mask:
    """(n_instances,) which of these instances the table holds out. A slip would train on them, so it is refused."""
    item, source = database.objects[database.model], database.tree.side_table(table, "heldOut.source")
    if item.source is not None and len(item.key) != len(table.key):
        raise InputError(f'heldOut.key: should match the "key" of {item.name}. Give both the same number of columns.')
    columns = [*table.key, *filter(None, [table.dimension])]
    for column in columns:
        source.require(column, "heldOut")
    rows = source.read(list(dict.fromkeys(columns)))
    ids = pl.DataFrame([rows[column] for column in table.key])
    listed = as_keys(ids)
    if not np.isin(listed, keys).any():
        raise InputError(
            f"heldOut.key: none of its ids, such as {id_text(ids).head(3).to_list()}, is one of {item.name}. Check the "
            "column, and write the ids alike."
        )
    if table.dimension:
        splits = nameless(as_text(rows[table.dimension]))
        known = splits.drop_nulls().unique().sort()
        for state in (state for state in table.selected_states if state not in known):
            raise InputError(
                f'heldOut.selectedStates: "{state}" occurs nowhere in {table.dimension}.' + suggest(state, known)
            )
        listed = listed[splits.is_in(table.selected_states).fill_null(False).to_numpy()]
    return np.isin(keys, listed)
