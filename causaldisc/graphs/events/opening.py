"""Which configs make an event graph, and the study that it needs."""

from causaldisc.cohort.design import study_design
from causaldisc.config.derived import Ending
from causaldisc.config.selections import Reference, Selection
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.study.resolve import with_target
from causaldisc.study.study import Study, open_study
from causaldisc.variables.covariates import Covariates

_MOST_ADJUSTED, _MOST_LEVELS = 20, 50


def _timed(database: Database) -> list[str]:
    return [name for name in database.descendants if database.time_of(name)]


def has_event_graph(config: Config, database: Database) -> bool:
    """Whether events are set against all time. With one index time an instance, or none, the data is a table."""
    if config.target_selections:
        return study_design(with_target(config, database), database).mode == "sampled"
    return bool(_timed(database)) and not (config.index_selections or config.index_time_dimension)


def _any_event(database: Database) -> Selection:
    """A study is timed only if its target is, so a graph with no target is given one that nothing reads."""
    for name in _timed(database):
        for column, kind in database.kinds(name, database.columns(name)).items():
            if kind == "category":
                return Selection(attribute=Reference(object=name, dimension=column), pattern=".*")
    raise InputError('graph: no timed event has a column of states. Mark one as a "category" in dimensionTypes.')


def _traits(study: Study) -> list[Reference]:
    """The searched columns of the instance. They have no time and so are no nodes, but they may be common causes."""
    plans = [plan for plan in study.plans if plan.aggregation == "VALUE"]
    numbers = [plan.value for plan in plans if plan.value]
    single = (plan for plan in plans if len(plan.axes) == 1)
    states = [plan.axes[0].ref for plan in single if len(study.dictionary.vocabulary(plan)) <= _MOST_LEVELS]
    return sorted({*numbers, *states}, key=str)


def open_for_graph(config: Config, database: Database, engine: Engine) -> tuple[Study, Covariates, list[str]]:
    """The study, what its nodes are adjusted for, and warnings about the keys that a graph reads differently."""
    warnings = []
    if config.margin_included and not config.margin:
        warnings.append("marginIncluded: events at the same time show no direction, so a graph leaves them out.")
    if config.is_self_controlled:
        warnings.append('nonTargetRelativeTimeReferenceType: a graph is never self-controlled, so "at_risk" is used.')
    strategy = "at_risk" if config.samples_all_time else config.non_target_relative_time_reference_type
    config = config.but(
        non_target_relative_time_reference_type=strategy,  # named, so that no default takes its place
        margin_included=config.margin_included and bool(config.margin),
        target_selections=config.target_selections or (_any_event(database),),
    )
    # Closing states are told apart by whether one target follows them, and in a graph every node is a target.
    study = open_study(config, database, engine, ending=Ending(until="last_event"))
    if len(traits := _traits(study)) > _MOST_ADJUSTED:
        warnings.append(
            f"Only the first {_MOST_ADJUSTED} of {len(traits):,} searched columns of the instance are adjusted for. "
            "Name those that matter in adjustFor."
        )
    adjust_for = list(dict.fromkeys([*config.adjust_for, *traits[:_MOST_ADJUSTED]]))
    return study, Covariates(study.design, study.store, study.activity, adjust_for), warnings
