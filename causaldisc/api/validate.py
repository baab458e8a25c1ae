"""`causaldisc.validate`."""

from dataclasses import replace
from typing import Unpack

from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.output.folder import json_bytes
from causaldisc.output.report.neighbours import provenance
from causaldisc.output.tables import csv_bytes
from causaldisc.pipeline.opening import open_for_model
from causaldisc.pipeline.validate import Validation, cross_validate, for_folds, validate_saved
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import open_study


def validate(
    input: Input, *, model: "SavedModel | None" = None, folds: int | None = None, **options: Unpack[Options]
) -> Validation:
    """Tests a saved model on this input's data or, with `folds`, cross-validates the whole search."""
    if folds is not None and (model is not None or not 2 <= folds <= 100):
        raise InputError(f"--folds: {folds} should be from 2 to 100, and takes no --model: each fold builds its own.")
    with open_job(input, **options) as job:
        if folds and job.config.each_target:
            raise InputError("--folds: tests the search for one target. Name one with --target DIMENSION=STATE.")
        if folds:
            job.enter_target()
        saved = None if folds else job.saved_model(model)
        if saved:
            least = max(job.config.min_cell_count, saved.settings.min_cell_count)
            study = open_for_model(job.config.but(min_cell_count=least, held_out=None), job.tree, job.engine, saved)
            validation = validate_saved(study, saved, job.config.held_out)
        else:
            study = open_study(for_folds(job.config), job.database, job.engine)
            validation = cross_validate(study, folds or 0)
        files = {"validation.json": json_bytes(validation.figures), "validation.csv": csv_bytes(validation.causes)}
        job.publish("validate", files, madeWith=provenance(study.config, saved), warnings=validation.warnings)
        return replace(validation, warnings=job.warnings + validation.warnings)
