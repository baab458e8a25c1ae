"""What a config finds in its data, without a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from causaldisc.cohort.assemble import assemble
from causaldisc.config.selections import Selection
from causaldisc.config.units import ALWAYS
from causaldisc.data.database import Database
from causaldisc.model.saved import Scope
from causaldisc.pipeline.build import scope_of
from causaldisc.study.study import Study
from causaldisc.variables.cells import CodeDictionary
from causaldisc.variables.plans import Plan
from causaldisc.variables.spaces import build_spaces

_COMPARED_ROWS = 5_000_000


@dataclass(frozen=True)
class Check:
    objects: pl.DataFrame  # object, rows, duplicateShare, first, last
    searched: pl.DataFrame  # object, columns, aggregation, states
    scope: Scope | None  # None until a target is named
    search_space: int | None
    warnings: list[str]
    targets: pl.DataFrame | None = None  # with many: target, occurrences
    target_selections: Sequence[Selection] = ()


def _duplicate_share(database: Database, name: str) -> float:
    """The share of rows that repeat another. A very large table is judged by the rows of a sample of its parents."""
    source, item = database.source(name), database.objects[name]
    step = 1 + sum(source.sizes) // _COMPARED_ROWS
    columns = [column for column, dtype in source.schema.items() if not dtype.is_nested()]
    hashes = []
    for part in source.filled:
        with part.reading():
            rows = part.select(columns)
            if step > 1:
                rows = rows.filter(pl.col((item.foreign_key or columns)[0]).hash() % step == 0)
            hashes.append(rows.select(pl.struct(pl.all().cast(pl.String)).hash()).collect().to_series())
    everything = pl.concat(hashes)
    return round(1 - everything.n_unique() / len(everything), 4) if len(everything) else 0.0


def _objects(study: Study) -> pl.DataFrame:
    database, records, store, table = study.database, study.records, study.store, []
    for name, item in database.objects.items():
        if not database.is_table(name):
            continue
        stats = store.stats.get(name)
        span = (
            (database.when(stats.first), database.when(stats.last)) if stats and stats.last > ALWAYS else (None, None)
        )
        has_source = item.source is not None
        rows = sum(database.source(name).sizes) if has_source else len(records.table(name).ids)
        table.append((name, rows, _duplicate_share(database, name) if has_source else 0.0, *span))
    return pl.DataFrame(table, ["object", "rows", "duplicateShare", "first", "last"], orient="row")


def _aggregation_name(plan: Plan) -> str:
    if plan.under_way:
        return "UNDERWAY"
    if plan.linked:
        return "LINKED"
    return f"{plan.aggregation}({plan.value_name})" if plan.value else plan.aggregation


def _searched(dictionary: CodeDictionary, plans: Sequence[Plan]) -> pl.DataFrame:
    table = []
    for plan in plans:
        n_states = len(dictionary.cells(plan).table) if plan.axes else None
        table.append((plan.object, " × ".join(plan.column), _aggregation_name(plan), n_states))
    columns = ["object", "columns", "aggregation", "states"]
    return pl.DataFrame(list(dict.fromkeys(table)), columns, orient="row", infer_schema_length=None)


def check_data(study: Study) -> Check:
    """Without the scope of a target."""
    return Check(_objects(study), _searched(study.dictionary, study.plans), None, None, study.warnings)


def check(study: Study) -> Check:
    study.engine.progress.stage("Checking")
    found = check_data(study)
    scope, size, warnings = None, None, ["No target is named yet, so none was counted. Name one with --target."]
    if study.design.target:
        cohort = assemble(study.design, study.store)
        study.covariates.at(cohort.rows.take(np.arange(1)))  # raises if a column cannot be adjusted for
        spaces, warnings = build_spaces(study.dictionary, study.plans, cohort.rows)
        scope, size, warnings = scope_of(study, cohort), sum(space.size for space in spaces), cohort.warnings + warnings
        found = replace(found, target_selections=study.design.config.target_selections)
    return replace(found, scope=scope, search_space=size, warnings=study.warnings + warnings)
