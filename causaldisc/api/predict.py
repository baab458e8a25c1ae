"""`causaldisc.predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import polars as pl

from causaldisc.analyses import predict as analysis
from causaldisc.analyses.study import Study, under_model
from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.config.units import duration
from causaldisc.data.times import NEVER, period
from causaldisc.errors import InputError
from causaldisc.output.tables import csv_bytes


@dataclass(frozen=True)
class Prediction:
    scores: pl.DataFrame
    meaning: str  # what the probabilities are of
    folder: Path | None
    warnings: list[str]


def predict(
    input: Input, *, model: "SavedModel | None" = None, horizon: float | None = None, **options: Unpack[Options]
) -> Prediction:
    """Scores instances with a saved model. `horizon` is in the model's time scale, and counts from `as_of`."""
    if horizon is not None and not 0 < horizon < 1e9:
        raise InputError(f"--horizon: {horizon} should be a length of time above 0, in the model's time scale.")
    with open_job(input, **options) as job:
        saved, database, as_of = job.saved_model(model), job.database, job.config.as_of
        database.configure(under_model(job.config, saved))
        # Scores use only what came before that time, and all of it: dataLag guards a fit, not a forecast.
        is_relative = isinstance(as_of, str) and duration(as_of)
        database.horizon = (
            NEVER if as_of is None else database.as_of if is_relative else period(as_of, "asOf", database.unit)[0] - 1
        )
        study = Study(database, job.engine, saved, needs_target=False)
        job.progress.stage("Scoring")
        scores, meaning = analysis.predict(study, saved, horizon)
        job.publish("predict", {"scores.csv": csv_bytes(scores)}, probabilityOf=meaning)
        return Prediction(scores, meaning, job.folder, job.warnings + study.warnings)
