"""The entries of alwaysReport, as variables."""

import numpy as np

from causaldisc.cohort.design import Design
from causaldisc.config.terms import Term
from causaldisc.data.store import Store
from causaldisc.runtime.errors import InputError


def reported_term(design: Design, number: int) -> Term:
    """What an entry of alwaysReport asks about: any such event in its window or the longest, or a column's states."""
    test, database = design.reported[number], design.database
    selection, ref, window = test.selection, test.ref, design.config.always_report[number].window
    if not test.is_on_states and test.bounds is None:
        raise InputError(f"{test.place}: should select states or numbers, not times.")
    if not selection.is_whole and selection.pattern is None and database.is_private(ref):
        raise InputError(
            f"{test.place}: {ref} holds ids or free text, which a model never names. If they are codes, set its "
            '"dimensionTypes" to "category".'
        )
    is_simple = len(selection.selected_states) == 1 and not selection.negate and not test.hierarchy.levels
    term = Term.model_construct(
        object=ref.object, states={ref.dimension: selection.describe()}, selection=None if is_simple else selection
    )
    is_timed = design.is_timed and database.time_of(ref.object) and not database.is_static(ref.object)
    if window and not is_timed:
        raise InputError(f'{test.place}: has a "window", but {ref} has no times before the target\'s. Remove it.')
    if window and window[1] > -design.grid.margin:
        raise InputError(
            f'{test.place}: its "window" reaches into the margin of {design.grid.margin}, which no window may see. '
            f"End it by {-design.grid.margin}, or lower the margin."
        )
    if database.is_static(ref.object):
        return term.but(aggregation="VALUE", dimension=ref.dimension)
    return term.but(at_least=1, window=(window or design.grid.windows[-1]) if is_timed else None)


def reported_variables(design: Design, store: Store) -> list[tuple[Term, ...]]:
    """An entry of alwaysReport that matches index events asks about those, unless it has a window."""
    config, variables = design.config, list[tuple[Term, ...]]()
    for number, test in enumerate(design.reported):
        term = reported_term(design, number)
        on_index = [other for other in design.index if str(other.ref) == str(test.ref) and other.is_on_states]
        if on_index and term.window and not config.always_report[number].window:
            codes = store.codes(test.ref.object, test.ref)
            if np.logical_and.reduce([own(codes) for own in (test, *on_index)]).any():
                term = term.but(at_index=True, window=(-config.index_offset, -config.index_offset))
        variables.append((term,))
    variables += [v.terms for v in config.final_variable_set or () if v.role == "reported"]
    return list(dict.fromkeys(variables))
