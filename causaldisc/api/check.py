"""`causaldisc.check`."""

from dataclasses import replace
from typing import Unpack

import polars as pl

from causaldisc.api.job import Job, open_job
from causaldisc.api.options import Input, Options
from causaldisc.pipeline import check as analysis
from causaldisc.pipeline.each import choose_states
from causaldisc.study.study import open_study
from causaldisc.study.targets import open_targets


def _of_many_targets(job: Job) -> analysis.Check:
    """With the targets that a run would build, and the scope of none."""
    targets = open_targets(job.config, job.database, job.engine)
    choice, counts = choose_states(targets), targets.counts()
    table = pl.DataFrame({"target": choice.states, "occurrences": [counts.get(s, 0) for s in choice.states]})
    hidden = table.with_columns(
        pl.when(~pl.col("occurrences").is_between(1, job.config.min_cell_count - 1)).then("occurrences")
    )
    with targets.study(choice.states[0], choice.significance) as study:
        found = analysis.check_data(study)
    return replace(found, targets=hidden, warnings=[*choice.warnings, *found.warnings])


def check(input: Input, *, each: str | None = None, **options: Unpack[Options]) -> analysis.Check:
    """Checks a config and its data without fitting. Writes nothing."""
    with open_job(input, each, **options) as job:
        job.require_instances()
        if job.config.each_target:
            found = _of_many_targets(job)
        else:
            needs_target = bool(job.config.target_selections)
            found = analysis.check(open_study(job.config, job.database, job.engine, needs_target=needs_target))
        return replace(found, warnings=job.warnings + found.warnings)
