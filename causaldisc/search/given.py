"""The variables that the config puts in a model, and that no search decides on."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.settings import Config
from causaldisc.config.terms import GivenVariable, Role, Term, can_be_pooled
from causaldisc.model.curves import Groups
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import Study
from causaldisc.variables.cells import MISSING
from causaldisc.variables.evaluator import Variable
from causaldisc.variables.spaces import Space

MOST_FIXED = 500


def _defaults(study: Study, rows: IndexRows) -> list[Variable]:
    """One for each cell of exhaustiveOneAttributes that has a row."""
    refs, database = study.config.exhaustive_one_attributes, study.database
    if not refs:
        return [()]
    columns = [study.records.states(database.require(ref, "exhaustiveOneAttributes", plain=True)) for ref in refs]
    frame = pl.DataFrame({str(k): column.fill_null(MISSING) for k, column in enumerate(columns)})
    cells = frame[rows.instance].unique().sort(pl.all()).head(MOST_FIXED + 1).rows()
    return [
        tuple(
            Term(
                object=ref.object,
                states={ref.dimension: state},
                aggregation="VALUE",
                dimension=ref.dimension,
                level=ref.attribute,
            )
            for ref, state in zip(refs, cell, strict=True)
        )
        for cell in cells
    ]


def _is_pooled(variable: GivenVariable) -> bool:
    return variable.role == "marker" and bool(variable.terms) and can_be_pooled(variable.terms)


def given_groups(config: Config) -> Groups:
    """The groups of markers in finalVariableSet."""
    groups: dict[int, tuple[Term, ...]] = {}
    for marker in filter(_is_pooled, config.final_variable_set or ()):
        groups[marker.group or 1] = groups.get(marker.group or 1, ()) + marker.terms
    return groups


def given_variables(study: Study, rows: IndexRows, spaces: Sequence[Space]) -> list[tuple[Variable, Role]]:
    """The variables that no search decides on."""
    given: dict[Variable, Role] = dict.fromkeys(_defaults(study, rows), "default")
    for space in (space for space in spaces if not space.prunable):
        for cell, bit in np.ndindex(min(len(space.cells), MOST_FIXED + 1), space.aggregation.shape.bits):
            if not np.isnan(space.aggregation.threshold(cell, bit)):
                given.setdefault((space.term(cell, bit),), "adjustment")
    if len(given) > MOST_FIXED:
        raise InputError(
            f"exhaustiveOneAttributes and allowedToPrune force more than the limit of {MOST_FIXED} variables into "
            "the model. Use fewer states, thresholds or windows."
        )
    for variable in study.config.final_variable_set or ():
        if variable.terms and variable.role not in ("default", "reported") and not _is_pooled(variable):
            given.setdefault(variable.terms, variable.role)
    return list(given.items())
