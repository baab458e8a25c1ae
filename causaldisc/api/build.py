"""`causaldisc.build`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, overload

import polars as pl

from causaldisc.api.job import open_job
from causaldisc.api.one_target import build_files, model_and_tables
from causaldisc.api.options import Input, Options
from causaldisc.model.saved import Model
from causaldisc.output.folder import MODEL, digest
from causaldisc.output.target_folders import is_run
from causaldisc.pipeline.build import build_model
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import open_study

if TYPE_CHECKING:
    from causaldisc.api.each import EachResult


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


@overload
def build(input: Input, *, each: None = None, **options: Unpack[Options]) -> BuildResult: ...
@overload
def build(input: Input, *, each: str, **options: Unpack[Options]) -> "EachResult": ...
def build(input: Input, *, each: str | None = None, **options: Unpack[Options]) -> "BuildResult | EachResult":
    """Finds the causes of the target.

    With `each`, "[OBJECT.]DIMENSION[=A,B,…]", or the key eachTarget, it finds those of many, and gives an `EachResult`.
    """
    with open_job(input, each, **options) as job:
        job.require_instances()
        job.hold()
        if job.config.each_target:
            from causaldisc.api.each import build_targets

            return build_targets(job)
        if job.folder and is_run(job.folder):
            raise InputError(
                f"{job.folder}: holds the models of many targets, which a single build would leave stale. Choose "
                "another --out, or remove the folder."
            )
        study = open_study(job.config, job.database, job.engine)
        model, tables = model_and_tables(job, study, build_model(study))
        files = build_files(job, model, tables)
        job.publish("build", files, madeWith={"model": digest(files[MODEL])})
        return BuildResult(model=model, folder=job.folder, warnings=list(model.warnings), **tables)
