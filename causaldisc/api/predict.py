"""`causaldisc.predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import polars as pl

from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.output.tables import csv_bytes
from causaldisc.pipeline import predict as analysis
from causaldisc.pipeline.opening import open_for_model, require_risks
from causaldisc.runtime.errors import InputError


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
        saved = job.saved_model(model)
        require_risks(saved, "predict")
        study = open_for_model(job.config.but(held_out=None), job.tree, job.engine, saved, for_forecast=True)
        job.progress.stage("Scoring")
        scores, meaning, warnings = analysis.predict(study, saved, horizon)
        job.publish("predict", {"scores.csv": csv_bytes(scores)}, probabilityOf=meaning)
        return Prediction(scores, meaning, job.folder, job.warnings + study.warnings + warnings)
