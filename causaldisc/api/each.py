"""`causaldisc.build` with many targets."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from causaldisc.api.job import Job
from causaldisc.api.one_target import BUILD_FILES, build_files, model_and_tables
from causaldisc.cohort.design import study_design
from causaldisc.model.saved import Model, read_model
from causaldisc.model.warnings import merged_warnings
from causaldisc.output import folder
from causaldisc.output.overview import overview_table, targets_table
from causaldisc.output.report.overview import overview_html
from causaldisc.output.tables import csv_bytes
from causaldisc.output.target_folders import TARGETS, assign_folders, target_folders
from causaldisc.pipeline.build import Built
from causaldisc.pipeline.each import build_each, choose_states
from causaldisc.runtime.errors import InputError, RunError, is_out_of_memory
from causaldisc.runtime.spill import Kept, SpillStore
from causaldisc.study.study import Study
from causaldisc.study.targets import open_targets


@dataclass(frozen=True)
class EachResult:
    """The mappings are by the target's state, in sorted order."""

    models: dict[str, Model] = field(repr=False)
    targets: pl.DataFrame  # the rows of targets.csv
    overview: pl.DataFrame  # a row for each target
    significance: float  # of each target's build
    failed: dict[str, str]  # the targets that could not be built, and why
    html: str = field(repr=False)
    folders: dict[str, Path]
    folder: Path | None
    warnings: list[str]

    @property
    def causes(self) -> pl.DataFrame:
        return self.targets.filter(pl.col("role") == "cause")


def _reason(error: Exception) -> str:
    if isinstance(error, InputError | RunError):
        return str(error)
    return "out of memory." if is_out_of_memory(error) else f"this is a bug ({type(error).__name__}: {error})."


def _labels(job: Job, models: Mapping[str, Model]) -> dict[str, str]:
    """Each target's state, with its name if a catalogue has one."""
    each = next(iter(models.values())).settings.each_target
    assert each
    hierarchy = job.database.hierarchy(job.database.require(each.attribute, "eachTarget.attribute"))
    return {state: hierarchy.label(state) for state in models}


def _page(job: Job, models: Mapping[str, Model], not_built: list[str], of_run: list[str]) -> tuple[str, list[str]]:
    """The overview as a page, and its warnings: those of the run, and then those of the models."""
    warnings = [*of_run, *merged_warnings({state: model.warnings for state, model in models.items()})]
    is_timed = study_design(next(iter(models.values())).settings, job.database).is_timed
    return overview_html(
        models, _labels(job, models), is_timed, not_built, warnings, job.config.min_cell_count
    ), warnings


def saved_overview(job: Job, run: Path) -> tuple[str, list[str]]:
    """The page on the run in a folder, and its warnings."""
    facts = folder.facts_of(run, "build")
    not_built = list(facts.get("notBuilt", ()))
    paths = {state: path for state, path in target_folders(run).items() if state not in not_built}
    models = {state: read_model(path / folder.MODEL) for state, path in paths.items()}
    return _page(job, models, not_built, list(facts.get("warnings", ())))


def _clear(path: Path) -> list[str]:
    """Removes the folder of a target that is gone. Gives a warning if something of the user's keeps it there."""
    if folder.clear(path, BUILD_FILES):
        return []
    return [f"{path}: its target is gone, but the folder stays for the files in it that were added or changed."]


def _publish(
    job: Job, own: Mapping[str, bytes], files: Mapping[str, Mapping[str, Kept]], spared: set[str], **facts: object
) -> tuple[dict[str, Path], list[str]]:
    """Writes the run's `own` files and each target's, and clears other targets' folders unless they are `spared`.

    Gives the folders written, and warnings. Nothing is replaced unless all may be.
    """
    assert job.folder
    earlier = target_folders(job.folder)
    assigned = assign_folders(job.folder, files, earlier)
    folders, gone = {state: assigned[state] for state in files}, sorted(set(earlier) - set(files) - spared)
    for path, names in ((job.folder, own), *((folders[state], names) for state, names in files.items())):
        job.require_replaceable("build", names, path)
    job.progress.stage("Writing")
    with folder.uninterrupted():
        for state, path in folders.items():
            contents = {name: kept[:].tobytes() for name, kept in files[state].items()}
            with folder.locked(path):
                job.publish_in(path, "build", contents, madeWith={"model": folder.digest(contents[folder.MODEL])})
        warnings = [warning for state in gone for warning in _clear(earlier[state])]
        listed = {state: path.name for state, path in assigned.items() if state not in gone}
        job.publish_in(job.folder, "build", own, folders=listed, **facts)
    return folders, warnings


def build_targets(job: Job) -> EachResult:
    """Builds every target of the config's eachTarget. Raises only if none can be built."""
    targets = open_targets(job.config, job.database, job.engine)
    choice = choose_states(targets)
    models, files, errors = dict[str, Model](), dict[str, dict[str, Kept]](), dict[str, Exception]()
    job.progress.stage(f"Building {len(choice.states):,} targets")
    # The files wait in a temporary one, so that a run that is stopped leaves the earlier results as they were.
    with closing(SpillStore(on_disk=True)) as waiting:

        def keep(study: Study, built: Built) -> tuple[Model, dict[str, Kept]]:
            model, tables = model_and_tables(job, study, built)
            contents = build_files(job, model, tables) if job.folder else {}
            return model, {name: waiting.keep(np.frombuffer(content, np.uint8)) for name, content in contents.items()}

        with closing(build_each(targets, choice.states, choice.significance, keep)) as outcomes:
            for done, (state, outcome) in enumerate(zip(choice.states, outcomes, strict=True), 1):
                if isinstance(outcome, Exception):
                    errors[state] = outcome
                else:
                    models[state], files[state] = outcome
                job.progress.step(done, len(choice.states))
        if not models:
            raise next(iter(errors.values()))
        # A state that no one asked for by name, and that the data cannot make a target, is no failure of the run.
        unfit = {state: error for state, error in errors.items() if isinstance(error, InputError)}
        failed = {state: _reason(error) for state, error in errors.items() if choice.are_named or state not in unfit}
        table, folders = targets_table(models), dict[str, Path]()
        html, warnings = _page(job, models, list(errors), list(choice.warnings))
        warnings += [f"{state} is left out. {error}" for state, error in unfit.items() if state not in failed]
        if job.folder:
            own = {TARGETS: csv_bytes(table), folder.REPORT: html.encode()}
            facts = {"notBuilt": list(errors), "warnings": list(choice.warnings)}
            folders, left_over = _publish(job, own, files, set(errors) - set(unfit), **facts)
            warnings += left_over
    overview = overview_table(models, _labels(job, models))
    return EachResult(models, table, overview, choice.significance, failed, html, folders, job.folder, warnings)
