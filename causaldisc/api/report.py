"""`causaldisc.report`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

from causaldisc.api.each import saved_overview
from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.output.folder import REPORT
from causaldisc.output.report.neighbours import neighbours, provenance
from causaldisc.output.report.page import report_html
from causaldisc.output.target_folders import is_run
from causaldisc.pipeline.opening import cohort_as_built
from causaldisc.pipeline.report import evidence


@dataclass(frozen=True)
class Report:
    html: str = field(repr=False)
    analyses: list[str]  # the commands whose results it shows beside the model
    folder: Path | None
    warnings: list[str]

    @property
    def path(self) -> Path | None:
        return self.folder and self.folder / REPORT


def report(
    input: Input, *, model: "SavedModel | None" = None, each: str | None = None, **options: Unpack[Options]
) -> Report:
    """One self-contained page on a saved model and on the analyses in its results folder, or on many targets."""
    with open_job(input, each, **options) as job:
        if model is None:
            job.enter_target()
        job.hold()
        if model is None and job.folder and is_run(job.folder):
            html, warnings = saved_overview(job, job.folder)
            job.publish("report", {REPORT: html.encode()})
            return Report(html, [], job.folder, warnings)
        saved = job.saved_model(model)
        study, cohort = cohort_as_built(job.config, job.tree, job.engine, saved)
        shown, own = evidence(study, saved, cohort), provenance(study.config, saved)
        job.progress.stage("Drawing")
        found, mixed = neighbours(job.folder, own) if job.folder else ({}, [])
        warnings = list(dict.fromkeys([*job.warnings, *mixed, *saved.warnings, *shown.warnings]))
        html = report_html(saved, shown, found, warnings, job.saved_candidates(model, saved))
        job.publish("report", {REPORT: html.encode()}, madeWith=own)
        return Report(html, list(found), job.folder, warnings)
