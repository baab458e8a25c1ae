"""`causaldisc.why`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack, overload

import polars as pl

from causaldisc.api.flags import parse_state
from causaldisc.api.job import Job, open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.model.saved import Model
from causaldisc.model.scoring import Scorer
from causaldisc.output.folder import WHY_INSTANCE, json_bytes
from causaldisc.output.terminal import Paragraph
from causaldisc.output.why import answer_document, answer_text
from causaldisc.output.why_instance import history_document, history_text, shares_table, timeline_table
from causaldisc.pipeline.opening import cohort_as_built
from causaldisc.pipeline.why.instance import History, history
from causaldisc.pipeline.why.question import plans_reading, question, terms_to_read, with_saved_space
from causaldisc.pipeline.why.state import Answer, why_state
from causaldisc.runtime.errors import InputError

_CHANGED = (
    "The data, scope or target is not the one that the model was built on. The model's own figures are as saved, and "
    "all others are of the present data. Build again to bring them together."
)


@dataclass(frozen=True, kw_only=True)
class StateAnswer(Answer):
    paragraphs: list[Paragraph] = field(repr=False)  # what the command prints
    folder: Path | None
    warnings: list[str]

    def plot(self) -> bytes:
        """The SVG of why.svg."""
        from causaldisc.output.why_plots import answer_svg

        return answer_svg(self)


@dataclass(frozen=True)
class InstanceAnswer:
    history: History = field(repr=False)
    shares: pl.DataFrame
    timeline: pl.DataFrame
    paragraphs: list[Paragraph] = field(repr=False)
    folder: Path | None
    warnings: list[str]

    def plot(self) -> bytes:
        """The SVG of why-instance.svg."""
        from causaldisc.output.why_plots import history_svg

        return history_svg(self.history)


def _changed(model: Model, n_targets: int) -> list[str]:
    return [] if model.scope.targets in (None, n_targets) else [_CHANGED]


def _of_state(job: Job, model: Model, candidates: pl.DataFrame | None, text: str) -> StateAnswer:
    ref, state = parse_state(job.database, text, "why")
    config = with_saved_space(job.config, model)
    plans = plans_reading(ref, config, job.tree, model)
    study, cohort = cohort_as_built(config, job.tree, job.engine, model, terms_to_read(plans))
    job.progress.stage("Weighing")
    answer = why_state(study, cohort, model, question(study, ref, state, plans), candidates)
    result = StateAnswer(
        **vars(answer),
        paragraphs=list(answer_text(answer, model, study.config.min_cell_count)),
        folder=job.folder,
        warnings=[*job.warnings, *study.warnings, *_changed(model, int(cohort.rows.is_target.sum()))],
    )
    if job.folder:
        job.progress.stage("Drawing")
        job.publish("why", {"why.json": json_bytes(answer_document(answer)), "why.svg": result.plot()})
    return result


def _of_instance(job: Job, model: Model, name: str) -> InstanceAnswer:
    study, cohort = cohort_as_built(job.config, job.tree, job.engine, model)
    job.progress.stage("Scoring")
    told = history(Scorer(study, model), cohort, name)
    result = InstanceAnswer(
        history=told,
        shares=shares_table(told),
        timeline=timeline_table(told),
        paragraphs=list(history_text(told)),
        folder=job.folder,
        warnings=[*job.warnings, *study.warnings, *_changed(model, int(cohort.rows.is_target.sum()))],
    )
    if job.folder:
        job.progress.stage("Drawing")
        files = {f"{WHY_INSTANCE}.json": json_bytes(history_document(told)), f"{WHY_INSTANCE}.svg": result.plot()}
        job.publish("why --instance", files)
    return result


@overload
def why(input: Input, state: str, *, model: "SavedModel | None" = None, **options: Unpack[Options]) -> StateAnswer: ...
@overload
def why(
    input: Input, *, instance: str | int, model: "SavedModel | None" = None, **options: Unpack[Options]
) -> InstanceAnswer: ...
@overload
def why(
    input: Input,
    state: str | None,
    *,
    instance: str | int | None,
    model: "SavedModel | None" = None,
    **options: Unpack[Options],
) -> StateAnswer | InstanceAnswer: ...
def why(
    input: Input,
    state: str | None = None,
    *,
    instance: str | int | None = None,
    model: "SavedModel | None" = None,
    **options: Unpack[Options],
) -> StateAnswer | InstanceAnswer:
    """Why a state, "[OBJECT.]DIMENSION=STATE", is or is not in a saved model; or what it says of one `instance`."""
    if (state is None) == (instance is None):
        raise InputError("why: needs either a state, as [OBJECT.]DIMENSION=STATE, or --instance ID. Give one of them.")
    with open_job(input, **options) as job:
        saved = job.saved_model(model)
        job.hold()
        if state is None:
            return _of_instance(job, saved, str(instance))
        return _of_state(job, saved, job.saved_candidates(model, saved), state)
