"""`causaldisc.check`."""

from dataclasses import replace
from typing import Unpack

from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options
from causaldisc.pipeline import check as analysis
from causaldisc.study.study import open_study


def check(input: Input, **options: Unpack[Options]) -> analysis.Check:
    """Checks a config and its data without fitting. Writes nothing."""
    with open_job(input, **options) as job:
        found = analysis.check(
            open_study(job.config, job.database, job.engine, needs_target=bool(job.config.target_selections))
        )
        return replace(found, warnings=job.warnings + found.warnings)
