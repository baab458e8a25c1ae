"""The entries of alwaysReport, as variables."""

import numpy as np

from causaldisc.cohort.design import Design
from causaldisc.config.terms import Term
from causaldisc.data.store import Store
from causaldisc.runtime.errors import InputError


def reported_term(design: Design, number: int) -> Term:
    """What an entry of alwaysReport asks about: any such event in the longest window, or a column's states."""
    test, database = design.reported[number], design.database
    selection, ref = test.selection, test.ref
    if not test.is_on_states and test.bounds is None:
        raise InputError(f"{test.place}: should select states or numbers, not times.")
    is_simple = len(selection.selected_states) == 1 and not selection.negate and not test.hierarchy.levels
    term = Term.model_construct(
        object=ref.object, states={ref.dimension: selection.describe()}, selection=None if is_simple else selection
    )
    if database.is_static(ref.object):
        return term.but(aggregation="VALUE", dimension=ref.dimension)
    is_timed = design.is_timed and database.time_of(ref.object)
    return term.but(at_least=1, window=design.grid.windows[-1] if is_timed else None)


def reported_variables(design: Design, store: Store) -> list[tuple[Term, ...]]:
    """An entry of alwaysReport that matches index events asks about those, and not about earlier ones."""
    config, variables = design.config, list[tuple[Term, ...]]()
    for number, test in enumerate(design.reported):
        term = reported_term(design, number)
        on_index = [other for other in design.index if str(other.ref) == str(test.ref) and other.is_on_states]
        if on_index and term.window:
            codes = store.codes(test.ref.object, test.ref)
            if np.logical_and.reduce([own(codes) for own in (test, *on_index)]).any():
                term = term.but(at_index=True, window=(-config.index_offset, -config.index_offset))
        variables.append((term,))
    variables += [v.terms for v in config.final_variable_set or () if v.role == "reported"]
    return list(dict.fromkeys(variables))
