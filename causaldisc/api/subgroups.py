"""`subgroups`: who responds to a treatment."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options
from causaldisc.output.subgroup_plots import plot_files
from causaldisc.output.tables import csv_bytes
from causaldisc.subgrouping.pipeline import SubgroupsResult, find_subgroups
from causaldisc.subgrouping.rules import load_rules
from causaldisc.subgrouping.settings import Choice, SubgroupSettings


class SubgroupOptions(Options, total=False):
    """As on the command line. A step is a built-in's name, a function, or None; `settings` is by step."""

    time: str | None
    event: str | None
    arms: str | Sequence[object] | None
    covariates: Sequence[str]
    exclude: Sequence[str]
    where: Sequence[str]
    propensity: bool | str | None  # whether to estimate the scores (None: if the arms differ), or their column
    horizon: float | None
    filter: Choice
    ple: Choice
    submod: Choice
    param: Choice
    settings: Mapping[str, Mapping[str, Any]]
    alpha_ovrl: float
    alpha_s: float
    holdout: float
    dependence: Sequence[str]


def subgroups(input: Input, outcome: str, treatment: str, **options: Unpack[SubgroupOptions]) -> SubgroupsResult:
    """Find groups of rows in which `treatment` has different effects on `outcome`, and estimate those effects."""
    specific: dict[str, Any] = dict(options)
    shared = {name: specific.pop(name) for name in Options.__annotations__ if name in specific}
    settings = SubgroupSettings(outcome, treatment, **specific)
    with open_job(input, **shared) as job:
        job.hold()
        table = job.table()
        job.progress.stage("Searching")
        result = find_subgroups(table, settings, job.config.seed)
        if least := job.config.min_cell_count:
            from causaldisc.output.masked import masked_subgroups

            result = masked_subgroups(result, least)
        if job.folder:
            job.progress.stage("Drawing")
            files = {
                "subgroups.csv": csv_bytes(result.subgroups),
                "patients.csv": csv_bytes(result.patients),
                "subgroup-rules.json": result.rules.to_json(),
            }
            facts = {"outcome": outcome, "treatment": treatment, "filtered": result.filtered}
            drawings = {} if result.subgroups["N"].has_nulls() else plot_files(result)  # they give each group's size
            job.publish("subgroups", files | drawings, **facts, attrition=result.attrition)
        return replace(result, warnings=[*job.warnings, *result.warnings], folder=job.folder)


def assign_subgroups(
    input: Input, rules: str | os.PathLike[str], **options: Unpack[Options]
) -> tuple[pl.DataFrame, list[str]]:
    """The `row`, `subgroup` and `rule` of each row of `input` under saved rules, and any warnings about the table."""
    saved = load_rules(Path(rules))
    texts = {number: saved.describe(branch) for number, branch in saved.numbered().items()}
    with open_job(input, **options) as job:
        numbers = saved.assign(job.table())
        assigned = pl.DataFrame({"row": np.arange(len(numbers)), "subgroup": numbers})
        assigned = assigned.with_columns(rule=pl.col("subgroup").replace_strict(texts))
        job.publish("subgroups --rules", {"assignments.csv": csv_bytes(assigned)})
        return assigned, job.warnings
