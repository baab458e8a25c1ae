"""A config with events as one flat table, for the commands that take one."""

import numpy as np
import polars as pl

from causaldisc.cohort.assemble import assemble, in_scope
from causaldisc.cohort.cautions import idle_keys
from causaldisc.cohort.indexed import indexed_rows
from causaldisc.config.selections import Reference
from causaldisc.config.settings import Config
from causaldisc.config.terms import Term
from causaldisc.data.database import Database
from causaldisc.data.target_dates import is_event_target
from causaldisc.runtime.arrays import Indices
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.search.counts import detailed
from causaldisc.search.fitting import Fitter
from causaldisc.search.sparing import counted_in_slices
from causaldisc.study.study import open_study
from causaldisc.study.suspects import reported_variables
from causaldisc.variables.evaluator import TermEvaluator
from causaldisc.variables.spaces import build_spaces

MOST_COLUMNS = 2000
_LEAST_ROWS = 10
_MOST_CELLS = 500_000_000


def _name(term: Term) -> str:
    if (
        term.aggregation == "COUNT"
        and term.at_least == 1
        and len(term.states) == 1
        and not (term.level or term.under_way or term.linked)
    ):
        [(dimension, state)] = term.states.items()
        return f"{'index ' if term.at_index else ''}{term.object}.{dimension}={state}"
    return term.id


def state_of(database: Database, name: str) -> tuple[Reference, str] | None:
    """The dimension and the state whose events a column of this name flags, if it is that simple."""
    for owner in database.objects:
        for dimension in database.columns(owner):
            if name.startswith(prefix := f"{owner}.{dimension}="):
                return Reference(object=owner, dimension=dimension), name.removeprefix(prefix)
    return None


def _flags(name: str, rows: Indices, count: int) -> pl.Series:
    values = np.zeros(count, np.int8)
    values[rows] = 1
    return pl.Series(name, values)


def _with_one_row_each(config: Config, database: Database) -> Config:
    """Where the config sets targets against all time at risk, each instance gets one index time instead."""
    if config.is_self_controlled:
        raise InputError(
            'nonTargetRelativeTimeReferenceType: "self_controlled" compares times within an instance, but this command '
            "takes one row for each. Remove the key, on data that also holds instances without the target."
        )
    is_event = is_event_target(database, config.target_selections)
    has_index = config.index_selections or config.index_time_dimension or config.target_and_surrogate_target_event_space
    if config.non_target_relative_time_reference_type != "at_risk" or has_index or not is_event:
        return config
    return config.but(non_target_relative_time_reference_type="equal_lifetime_distribution", target_occurrences="first")


def wide_table(config: Config, database: Database, engine: Engine, warnings: list[str]) -> pl.DataFrame:
    """The instances' own columns, the target, and for each common cell its lowest threshold in its longest window."""
    has_target = bool(config.target_selections)
    study = open_study(_with_one_row_each(config, database), database, engine, needs_target=has_target)
    design, store, records = study.design, study.store, study.records
    if design.target:
        cohort = assemble(design, store)
        rows = cohort.rows
        warnings += cohort.warnings
    else:
        rows = indexed_rows(design, store, in_scope(design, store), with_targets=False)
        warnings += idle_keys(design)
    columns = {"target": pl.Series("target", rows.is_target.astype(np.int8))} if design.target else {}
    for name in database.lineage(database.model):
        for column, kind in database.kinds(name, database.columns(name)).items():
            ref = Reference(object=name, dimension=column)
            if kind in ("number", "category") and not design.is_hidden_column(name, column):
                values = pl.Series(records.numbers(ref), nan_to_null=True) if kind == "number" else records.states(ref)
                columns.setdefault(column, values.gather(rows.instance).alias(column))
    fitter = Fitter(rows, np.ones(len(rows)))
    spaces = build_spaces(study.dictionary, [plan for plan in study.plans if not plan.is_static], rows)[0]
    sizes = [np.zeros(len(space.cells)) for space in spaces]
    for block in counted_in_slices(store, spaces, fitter):
        sizes[block.space.number][block.space.cells] = block.sums[:, len(block.space.windows) - 1, 1]
    most = min(MOST_COLUMNS, _MOST_CELLS // len(rows))
    ranked = np.sort(np.concatenate([[0], *sizes]))[::-1]
    least = max(_LEAST_ROWS, ranked[most] + 1 if len(ranked) > most else 0)
    if least > _LEAST_ROWS:
        warnings.append(f"Only the states with {least:,.0f} rows or more are columns, which keeps them to {most:,}.")
    common = [space.restricted(np.flatnonzero(size >= least)) for space, size in zip(spaces, sizes, strict=True)]
    for block in detailed(store, [space for space in common if len(space.cells)], fitter):
        assert block.on_rows
        for cell, bit in ((cell, len(block.space.windows) - 1) for cell in range(len(block.space.cells))):
            name = _name(block.space.term(cell, bit))
            columns.setdefault(name, _flags(name, block.on_rows.rows_of(cell, bit), len(rows)))
    suspects = reported_variables(study.design, study.store)
    for (term, *_), true_rows in zip(
        suspects, TermEvaluator(study.dictionary, suspects).rows(rows.instance, rows.index_time), strict=True
    ):
        columns.setdefault(_name(term), _flags(_name(term), true_rows, len(rows)))
    warnings += study.warnings
    return pl.DataFrame(list(columns.values()))
