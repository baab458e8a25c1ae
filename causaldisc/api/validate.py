"""`causaldisc.validate`."""

from dataclasses import replace
from typing import Unpack

from causaldisc.analyses.study import Study
from causaldisc.analyses.validate import Validation, cross_validate, validate_saved
from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.errors import InputError
from causaldisc.output.folder import digest, json_bytes
from causaldisc.output.tables import csv_bytes


def validate(
    input: Input, *, model: "SavedModel | None" = None, folds: int | None = None, **options: Unpack[Options]
) -> Validation:
    """Tests a saved model on this input's data or, with `folds`, cross-validates the whole search."""
    if folds is not None and (model is not None or not 2 <= folds <= 100):
        raise InputError(f"--folds: {folds} should be from 2 to 100, and takes no --model: each fold builds its own.")
    with open_job(input, **options) as job:
        facts = {}
        if folds:
            found = cross_validate(Study(job.database, job.engine), folds)
        else:
            saved = job.saved_model(model)
            found = validate_saved(Study(job.database, job.engine, saved), saved)
            facts["model"] = digest(saved.to_bytes())
        files = {"validation.json": json_bytes(found.figures), "validation.csv": csv_bytes(found.causes)}
        job.publish("validate", files, **facts, warnings=found.warnings)
        return replace(found, warnings=job.warnings + found.warnings)
