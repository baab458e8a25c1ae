"""The aggregation for a plan on events. static.py has those for columns of the instances."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.data.hierarchies import Hierarchy
from causaldisc.data.reading import END
from causaldisc.runtime.arrays import Floats
from causaldisc.runtime.errors import InputError
from causaldisc.variables.aggregations import WindowAggregation
from causaldisc.variables.cells import CodeCells, CodeDictionary, code_map
from causaldisc.variables.plans import Plan


def _classes(hierarchy: Hierarchy, states: pl.Series, ref: Reference, place: str) -> Floats:
    """(n_codes,) a number for each code's class at the reference's level; NaN where it has none."""
    level = hierarchy.level(str(ref.attribute), ref.dimension, f"{place}: attribute")
    classes = hierarchy.expand(states).filter(level=level)
    if classes["code"].is_duplicated().any():
        raise InputError(f'{place}: a code of {ref} lies in several classes of "{level}". Count another level.')
    classes = states.to_frame("code").join(classes, on="code", how="left", maintain_order="left")
    return classes["state"].rank("dense").cast(pl.Float64).to_numpy()


def event_aggregation(
    dictionary: CodeDictionary, plan: Plan, pairs: CodeCells, ages: Sequence[int] | None
) -> WindowAggregation:
    """Over these cells, and the windows with these edges. It has the one threshold 1, for the caller to replace."""
    store = dictionary.store
    cell_starts, cell_ids = code_map(pairs.codes, pairs.cells, len(dictionary.vocabulary(plan)))
    aggregation = WindowAggregation(
        stream=plan.stream,
        column=plan.column,
        cell_starts=cell_starts,
        cell_ids=cell_ids,
        cells=pairs.n_cells,
        thresholds=np.ones((1, 1)),
        ages=tuple(ages) if ages else None,
        floor=store.floor(plan.object),
        below=plan.below,
    )
    if plan.under_way:
        return replace(aggregation, operation="UNDERWAY", value=END)
    parameter = dictionary.design.grid.size if plan.aggregation == "SLOPE" else plan.quantile or 0.0
    aggregation = replace(aggregation, operation=plan.aggregation, value=plan.value_name, parameter=parameter)
    if plan.value_name and plan.counts_states:
        # What is counted is a column of states. Each stands for its code, and a missing one is skipped.
        states = store.stats[plan.object].vocabularies[(plan.value_name,)].to_series()
        numbers = np.where(states.is_null().to_numpy(), np.nan, np.arange(len(states)))
        if plan.value and plan.value.attribute:
            numbers = _classes(dictionary.database.hierarchy(plan.value), states, plan.value, plan.place)
        return replace(aggregation, value=(plan.value_name,), value_of_code=numbers)
    return aggregation
