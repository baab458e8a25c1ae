"""The tables and files of one target's build."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from causaldisc.api.job import Job
from causaldisc.model.masking import masked_roc
from causaldisc.model.saved import Model
from causaldisc.model.scoring import Scores, noisy_or, predictions, within_cases
from causaldisc.output.folder import MODEL
from causaldisc.output.tables import csv_bytes
from causaldisc.output.variables import variables_table
from causaldisc.output.wording import masked_text
from causaldisc.pipeline.build import Built
from causaldisc.stats.metrics import roc
from causaldisc.study.study import Study

_TABLES = ("variables", "predictions", "roc", "search", "candidates")
BUILD_FILES = (MODEL, *(f"{name}.csv" for name in _TABLES))


def _fitted(built: Built) -> Scores:
    """The saved model's scores for the rows that it was built on, whose variables are known already."""
    known = {variable.terms: variable.rows for variable in built.fitted.variables}
    columns = [known.get(variable.terms, np.empty(0, np.int32)) for variable in built.model.final_variable_set]
    return noisy_or(built.model, columns, np.exp(built.fitted.design.log_g(built.fitted.baseline)))


def model_and_tables(job: Job, study: Study, built: Built) -> tuple[Model, dict[str, pl.DataFrame]]:
    """The model as it is saved, and its tables by the stems of their files."""
    least = job.config.min_cell_count
    warnings = tuple(masked_text(warning, least) for warning in (*job.warnings, *built.model.warnings))
    model = built.model.model_copy(update={"warnings": warnings})
    study.engine.progress.stage("Scoring")
    rows, scores = built.cohort.rows, within_cases(_fitted(built), built.cohort.rows, model)
    curve = masked_roc(roc(scores.probability, rows.is_target), rows.is_target, least, bool(model.is_coarse))
    tables = variables_table(model), predictions(study, rows, scores), curve, built.steps, built.candidates
    return model, dict(zip(_TABLES, tables, strict=True))


def build_files(job: Job, model: Model, tables: Mapping[str, pl.DataFrame]) -> dict[str, bytes]:
    saved = tables if job.config.save_results_to_csv and job.folder else {}
    return {f"{name}.csv": csv_bytes(table) for name, table in saved.items()} | {MODEL: model.to_bytes()}
