"""Which configs make an event graph, and the one reading of the events that serves all its nodes."""

from dataclasses import replace

from causaldisc.cohort.design import Design, study_design
from causaldisc.cohort.requests import hidden_target
from causaldisc.config.derived import Ending
from causaldisc.config.selections import Reference, Selection
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.data.reading import Tests
from causaldisc.graphs.events.nodes import node_plans, target_term
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.study.resolve import with_target
from causaldisc.study.study import Study, outline_study, read_events, settle_study

_MOST_ADJUSTED, _MOST_LEVELS = 20, 50  # columns of the instance, and the states of one; each is a curve in every fit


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


def _for_graph(config: Config, database: Database) -> tuple[Config, list[str]]:
    """The config that each node is searched under, and warnings about the keys that a graph reads differently."""
    warnings = []
    if config.margin_included and not config.margin:
        warnings.append("marginIncluded: events at the same time show no direction, so a graph leaves them out.")
    if config.is_self_controlled:
        warnings.append('nonTargetRelativeTimeReferenceType: a graph is never self-controlled, so "at_risk" is used.')
    return config.but(
        non_target_relative_time_reference_type="at_risk",  # named, so that no default takes its place
        margin_included=config.margin_included and bool(config.margin),
        target_selections=config.target_selections or (_any_event(database),),
        links=config.graph.links or config.links,
        # A graph shows none of what these ask for.
        final_variable_set=None,
        always_report=(),
        find_protective=False,
        compute_related_factors=False,
        compute_all_alternatives=False,
        stability_resamples=0,
    ), warnings


def _traits(study: Study) -> list[Reference]:
    """The searched columns of the instance. They have no time and so are no nodes, but they may be common causes."""
    plans = [plan for plan in study.plans if plan.aggregation == "VALUE"]
    numbers = [plan.value for plan in plans if plan.value]
    single = (plan for plan in plans if len(plan.axes) == 1)
    states = [plan.axes[0].ref for plan in single if len(study.dictionary.vocabulary(plan)) <= _MOST_LEVELS]
    return sorted({*numbers, *states}, key=str)


def _hides_target(design: Design, entry: list[Tests]) -> bool:
    return any(group[0] is test for group in entry for test in hidden_target(design))


def open_for_graph(config: Config, database: Database, engine: Engine) -> tuple[Study, list[str]]:
    """The study of the config's target, of which each node takes a branch; and warnings."""
    has_target = bool(config.target_selections)
    config, warnings = _for_graph(config, database)
    design = study_design(with_target(config, database), database)
    term = target_term(design)
    outline = outline_study(config, database, [term] if has_target and term.states else [])
    # What must not explain the target may still explain other nodes.
    request = outline.requests[design.object]
    request.hiding = [entry for entry in request.hiding if not _hides_target(outline.design, entry)]
    searched = node_plans(outline.design, outline.plans)
    counted = {(plan.object, plan.column) for plan in searched}
    idle = (p for p in outline.plans if not p.is_static and (p.value or (p.object, p.column) not in counted))
    if config.independent_variable_sets and any(idle):
        warnings.append(
            "A graph links the states of timed events. The aggregates, crossed dimensions and untimed tables in "
            "independentVariableSets take no part."
        )
    # Each node infers its own ending.
    study = settle_study(outline, read_events(outline, engine), ending=Ending(until="last_event"))
    if len(traits := _traits(study)) > _MOST_ADJUSTED:
        warnings.append(
            f"Only the first {_MOST_ADJUSTED} of {len(traits):,} searched columns of the instance are adjusted for. "
            "Name those that matter in adjustFor."
        )
    config = study.config.but(adjust_for=tuple(dict.fromkeys([*study.config.adjust_for, *traits[:_MOST_ADJUSTED]])))
    return replace(study, config=config, design=replace(study.design, config=config)), warnings
