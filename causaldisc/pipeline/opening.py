"""Data opened under a saved model's definitions."""

from collections.abc import Sequence

from causaldisc.cohort.assemble import Cohort, assemble
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.derived import Ending
from causaldisc.config.settings import Config
from causaldisc.config.terms import Term
from causaldisc.data.database import Database
from causaldisc.data.tree import ObjectTree
from causaldisc.model.saved import Model
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.study.resolve import under_model
from causaldisc.study.study import Study, open_study


def require_risks(model: Model, command: str) -> None:
    """Refuses a model that cannot say how likely the target is."""
    if model.settings.is_self_controlled:
        raise InputError(
            f"{command}: this model is self-controlled. It was fitted on cases alone, so it has rate ratios but no "
            "risks. Build one on data that also holds instances without the target, with "
            'nonTargetRelativeTimeReferenceType "at_risk".'
        )


def open_for_model(
    config: Config,
    tree: ObjectTree,
    engine: Engine,
    model: Model,
    for_forecast: bool = False,
    more: Sequence[Term] = (),
) -> Study:
    """Reads what scoring the model takes, and `more` terms. A forecast needs no target, and sees all before asOf."""
    config = under_model(config, model.settings, needs_target=not for_forecast)
    terms = [*(term for variable in model.final_variable_set for term in variable.terms), *more]
    database = Database(tree, config, for_forecast)
    # Format 1 ended observation at the last event.
    ending = model.ending or Ending(until="last_event" if model.format_version == 1 else "last_gap")
    return open_study(
        config, database, engine, terms=terms, activity=model.activity, ending=ending, needs_target=not for_forecast
    )


def cohort_as_built(
    config: Config, tree: ObjectTree, engine: Engine, model: Model, more: Sequence[Term] = ()
) -> tuple[Study, Cohort]:
    """The cohort that a model was built on, as far as the data is still the same."""
    saved = model.settings
    config = config.but(
        seed=saved.seed,
        as_of=saved.as_of if config.as_of is None else config.as_of,
        min_cell_count=max(config.min_cell_count, saved.min_cell_count),
        max_data_age=None,
    )
    study = open_for_model(config, tree, engine, model, more=more)
    engine.progress.stage("Drawing index times")
    return study, assemble(study.design, study.store, sampling=model.sampling)


def as_built(config: Config, tree: ObjectTree, engine: Engine, model: Model) -> tuple[Study, IndexRows]:
    """With just the cohort's rows."""
    study, cohort = cohort_as_built(config, tree, engine, model)
    return study, cohort.rows
