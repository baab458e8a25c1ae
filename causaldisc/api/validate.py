"""`causaldisc.validate`."""

from dataclasses import replace
from typing import Unpack

from pydantic.alias_generators import to_camel

from causaldisc.analyses.study import Study
from causaldisc.analyses.validate import Validation, cross_validate, validate_saved
from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.errors import InputError
from causaldisc.output.folder import json_bytes
from causaldisc.output.tables import csv_bytes

_FIGURES = ("auc", "brier", "calibration_slope", "expected_over_observed", "targets", "non_targets", "folds")


def validate(
    input: Input, *, model: "SavedModel | None" = None, folds: int | None = None, **options: Unpack[Options]
) -> Validation:
    """Tests a saved model on this input's data or, with `folds`, cross-validates the whole search."""
    if folds is not None and (model is not None or not 2 <= folds <= 100):
        raise InputError(f"--folds: {folds} should be from 2 to 100, and takes no --model: each fold builds its own.")
    with open_job(input, **options) as job:
        if folds:
            found = cross_validate(Study(job.database, job.engine), folds)
        else:
            saved = job.saved_model(model)
            found = validate_saved(Study(job.database, job.engine, saved), saved)
        summary = {to_camel(name): getattr(found, name) for name in _FIGURES}
        bins = found.calibration.drop("rows", "targets") if job.config.min_cell_count else found.calibration
        summary |= {"causes": found.causes.to_dicts(), "calibration": bins.to_dicts(), "roc": found.roc.to_dicts()}
        job.publish("validate", {"validation.json": json_bytes(summary), "validation.csv": csv_bytes(found.causes)})
        return replace(found, warnings=job.warnings + found.warnings)
