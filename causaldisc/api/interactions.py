"""`interactions`: the strongest pairs among very many columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import polars as pl

from causaldisc.api.job import Job, open_job
from causaldisc.api.options import Input, Options
from causaldisc.output.tables import csv_bytes
from causaldisc.pairs.pipeline import InteractionsResult, find_interactions
from causaldisc.pairs.settings import InteractionSettings
from causaldisc.runtime.errors import InputError


class InteractionOptions(Options, total=False):
    """As on the command line."""

    inputs: Sequence[str]
    sparse_inputs: bool
    input_levels: Sequence[int]
    method: str
    strength: float
    both_signs: bool
    num_pairs: int
    num_projections: int | None
    max_num_interactions: int
    max_distance: float
    min_interaction_probability: float


def interactions(input: Input, event: object = None, **options: Unpack[InteractionOptions]) -> InteractionsResult:
    """Find the pairs of columns whose product best follows the target: its class `event`, or else its value."""
    specific: dict[str, Any] = dict(options)
    shared = {name: specific.pop(name) for name in Options.__annotations__ if name in specific}
    with open_job(input, **shared) as job:
        settings = InteractionSettings(*_response(job, None if event is None else str(event)), **specific)
        job.hold()
        table = _table(job)
        job.progress.stage("Searching")
        result = find_interactions(table, settings, job.config.seed)
        files = {"interactions.csv": csv_bytes(result.interactions), "analysis-info.csv": csv_bytes(result.info)}
        job.publish("interactions", files, target=settings.target, coverage=result.coverage)
        return replace(result, warnings=[*job.warnings, *result.warnings], folder=job.folder)


def _table(job: Job) -> pl.DataFrame:
    """A table of only numbers and Booleans stays as stored: retyping 100,000 columns costs more than searching them."""
    config, database = job.config, job.database
    is_bare = config.model_fields_set <= {"objects", "name", "target_selections", "seed", "significance"}
    if job.is_flat and is_bare and not config.objects[0].key:
        source = database.source(database.model)
        kinds = database.kinds(database.model, database.columns(database.model))
        used = [name for name in database.columns(database.model) if kinds[name] in ("number", "category")]
        stored = ((kinds[name], source.schema[name]) for name in used)
        if used and all(dtype == pl.Boolean or (kind == "number" and dtype.is_numeric()) for kind, dtype in stored):
            job.progress.stage("Reading")
            return source.read(used)
    return job.table()


def _response(job: Job, event: str | None) -> tuple[str, str | None]:
    """The target's column in the job's table, and its positive class."""
    if not job.is_flat:
        return "target", event or "1"
    selections = job.config.target_selections
    if not selections:
        if "target" in job.database.columns(job.database.model):
            return "target", event
        raise InputError("--target: name the column that the pairs should explain.")
    chosen = selections[0]
    states = {*chosen.selected_states, *([] if event is None else [event])}
    if len(selections) > 1 or len(states) > 1 or chosen.is_range or chosen.pattern or chosen.negate:
        raise InputError("--target: pairs explain one column, or one class of it. Give --target COLUMN --event LABEL.")
    return chosen.attribute.dimension, min(states, default=None)
