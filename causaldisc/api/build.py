"""`causaldisc.build`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options
from causaldisc.model.masking import masked_roc
from causaldisc.model.saved import Model
from causaldisc.model.scoring import Scores, noisy_or, predictions, within_cases
from causaldisc.output.folder import MODEL, digest
from causaldisc.output.tables import csv_bytes
from causaldisc.output.variables import variables_table
from causaldisc.output.wording import masked_text
from causaldisc.pipeline.build import Built, build_model
from causaldisc.stats.metrics import roc
from causaldisc.study.study import open_study


@dataclass(frozen=True)
class BuildResult:
    model: Model
    variables: pl.DataFrame
    predictions: pl.DataFrame
    roc: pl.DataFrame
    search: pl.DataFrame
    candidates: pl.DataFrame
    folder: Path | None
    warnings: list[str]

    @property
    def causes(self) -> pl.DataFrame:
        return self.variables.filter(pl.col("role") == "cause")

    @property
    def markers(self) -> pl.DataFrame:
        """A row for each marker. Those of one hidden thing share a `group`, and count as one `finding`."""
        return self.variables.filter(pl.col("role") == "marker")

    @property
    def signs(self) -> pl.DataFrame:
        return self.variables.filter(pl.col("role") == "sign")


def _fitted(built: Built) -> Scores:
    """The saved model's scores for the rows that it was built on, whose variables are known already."""
    known = {variable.terms: variable.rows for variable in built.fitted.variables}
    columns = [known.get(variable.terms, np.empty(0, np.int32)) for variable in built.model.final_variable_set]
    return noisy_or(built.model, columns, np.exp(built.fitted.design.log_g(built.fitted.baseline)))


def build(input: Input, **options: Unpack[Options]) -> BuildResult:
    """Finds the causes of the target."""
    with open_job(input, **options) as job:
        job.hold()
        study = open_study(job.config, job.database, job.engine)
        built = build_model(study)
        least = job.config.min_cell_count
        warnings = tuple(masked_text(warning, least) for warning in (*job.warnings, *built.model.warnings))
        model = built.model.model_copy(update={"warnings": warnings})
        job.progress.stage("Scoring")
        rows, scores = built.cohort.rows, within_cases(_fitted(built), built.cohort.rows, model)
        tables = {
            "variables": variables_table(model),
            "predictions": predictions(study, rows, scores),
            "roc": masked_roc(roc(scores.probability, rows.is_target), rows.is_target, least, bool(model.is_coarse)),
            "search": built.steps,
            "candidates": built.candidates,
        }
        saved = tables if job.config.save_results_to_csv and job.folder else {}
        files = {f"{name}.csv": csv_bytes(table) for name, table in saved.items()} | {MODEL: model.to_bytes()}
        job.publish("build", files, madeWith={"model": digest(files[MODEL])})
        return BuildResult(model=model, folder=job.folder, warnings=list(model.warnings), **tables)
