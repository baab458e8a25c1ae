"""The aggregation for a plan on events. static.py has those for columns of the instances."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causaldisc.data.reading import END
from causaldisc.variables.aggregations import WindowAggregation
from causaldisc.variables.cells import CodeCells, CodeDictionary, code_map
from causaldisc.variables.plans import Plan


def event_aggregation(
    dictionary: CodeDictionary, plan: Plan, pairs: CodeCells, ages: Sequence[int] | None
) -> WindowAggregation:
    """Over these cells, and the windows with these edges. It has the one threshold 1, for the caller to replace."""
    store = dictionary.store
    cell_starts, cell_ids = code_map(pairs.codes, pairs.cells, len(dictionary.vocabulary(plan)))
    aggregation = WindowAggregation(
        stream=plan.object,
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
    aggregation = replace(
        aggregation, operation=plan.aggregation, value=plan.value_name, parameter=plan.quantile or 0.0
    )
    if plan.value_name and plan.aggregation.startswith("COUNT"):
        # What is counted is a column of states. Each stands for its code, and a missing one is skipped.
        states = store.stats[plan.object].vocabularies[(plan.value_name,)].to_series()
        numbers = np.where(states.is_null().to_numpy(), np.nan, np.arange(len(states)))
        return replace(aggregation, value=(plan.value_name,), value_of_code=numbers)
    return aggregation
