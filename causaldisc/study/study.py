"""A config with its events read: what every analysis of events starts from."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

from causaldisc.cohort.conflicts import refuse_conflicts
from causaldisc.cohort.design import Design, study_design
from causaldisc.cohort.ending import infer_ending
from causaldisc.cohort.requests import design_requests, request_for
from causaldisc.config.derived import Activity, Ending
from causaldisc.config.settings import Config
from causaldisc.config.terms import Term
from causaldisc.config.windows import WindowGrid
from causaldisc.data.database import Database
from causaldisc.data.footprint import require_room_for_instances
from causaldisc.data.links import add_linked_streams
from causaldisc.data.reading import Request
from causaldisc.data.records import Records
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Keys
from causaldisc.runtime.compiled import warm_up
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.memory import MemoryLimit
from causaldisc.study.feeds import feed_warnings, require_fresh
from causaldisc.study.resolve import with_data_defaults, with_target
from causaldisc.study.suspects import reported_term
from causaldisc.variables import labels
from causaldisc.variables.cells import CodeDictionary, check_crossing
from causaldisc.variables.covariates import Covariates, activities, has_minor_states
from causaldisc.variables.patterns import idle_exclusions
from causaldisc.variables.planner import search_plans
from causaldisc.variables.plans import Axis, Plan, idle_constraints, plan_of, reference
from causaldisc.variables.testing import Testing

_SAMPLED_ROWS = 100_000  # whose states show, before all is read, that a crossing of columns is too large


@dataclass(frozen=True)
class Outline:
    """What a config asks for, before any event is read."""

    design: Design
    plans: Sequence[Plan]
    requests: dict[str, Request]  # by object
    warnings: Sequence[str]  # of the planner


@dataclass(frozen=True)
class Study:
    """Made by `open_study`. `config` is resolved: every default that depends on the data is filled in."""

    config: Config
    database: Database
    design: Design
    grid: WindowGrid
    engine: Engine
    records: Records
    store: Store
    dictionary: CodeDictionary
    keys: Keys  # (n_instances,) the instances' ids, as the keys of their random numbers
    plans: Sequence[Plan]  # what is searched or, under a saved model, counted as activity
    activity: Sequence[Activity]
    major_states: Sequence[Activity]  # each table's `left_out`, also where that leaves it no activity
    idle: Sequence[str]  # warnings of keys that have no effect on the search

    @cached_property
    def covariates(self) -> Covariates:
        return Covariates(self.design, self.store, self.activity, self.config.adjust_for)

    @cached_property
    def testing(self) -> Testing:
        return Testing(self.dictionary, self.plans)

    @property
    def warnings(self) -> list[str]:
        """Ask last: a column of the instances is read, and may warn, only when a stage needs it."""
        feeds = feed_warnings(self.design, self.store, self.plans)
        return list(dict.fromkeys([*self.database.tree.warnings, *self.records.warnings, *self.idle, *feeds]))

    def without_activity_of(self, terms: Sequence[Term]) -> "Study":
        """The study in which the events of these terms are no activity. It is this one if they were none anyway."""

        def without(activity: Activity) -> Activity:
            own = (term for term in terms if term.object == activity.object and not (term.level or term.negated))
            states = {term.states.get(column) for term in own for column in activity.columns[:1]}
            more = sorted(state for state in states.difference(activity.left_out) if isinstance(state, str))
            return activity.model_copy(update={"left_out": (*activity.left_out, *more)})

        activity = list(map(without, self.activity))
        is_changed = "activity" in self.config.adjust_for and activity != list(self.activity)
        return replace(self, activity=activity) if is_changed else self

    def label(self, terms: Sequence[Term], lag_first: bool = True) -> str:
        """A variable in plain words. Without `lag_first` they end in its window, which a group of markers shares."""
        return labels.label(self.database, self.store, self.grid, terms, lag_first)


def _activity_plans(database: Database, activity: Sequence[Activity]) -> list[Plan]:
    plans = []
    for counted in activity:
        refs = [reference(database, counted.object, column, "the model's activity") for column in counted.columns]
        plans += [Plan(counted.object, (Axis(ref),)) for ref in refs] or [Plan(counted.object)]
    return plans


def _closing_plans(database: Database, ending: Ending) -> list[Plan]:
    """The columns that show who has reached a final state."""
    return [
        Plan(closing.object, (Axis(reference(database, closing.object, closing.column, "the model's ending")),))
        for closing in ending.closing
        if closing.final
    ]


def _refuse_large_crossings(database: Database, plans: Sequence[Plan]) -> None:
    for plan in (plan for plan in plans if len(plan.axes) > 1):
        refs = [axis.ref for axis in plan.axes if not axis.states and not axis.levels]
        samples = [database.source(ref.object).read([ref.dimension], _SAMPLED_ROWS) for ref in refs]
        check_crossing(plan, [sample.n_unique() for sample in samples])


def _requests(design: Design, plans: Sequence[Plan]) -> dict[str, Request]:
    """What must be read of each object, for the design and for these plans."""
    requests = design_requests(design)
    for plan in (plan for plan in plans if not plan.is_static):
        if plan.object not in requests:
            requests[plan.object] = request_for(design, plan.object)
        plan.add_to(requests[plan.object])
    return requests


def _records(database: Database, plans: Sequence[Plan], limit: MemoryLimit | None) -> Records:
    """The instances, with the columns that the plans need read in one pass."""
    records = Records(database)
    refs = [ref for plan in plans if plan.is_static for ref in (plan.value, *(axis.ref for axis in plan.axes)) if ref]
    if limit:
        numbers = {str(plan.value) for plan in plans if plan.is_static and plan.value}
        require_room_for_instances(records, len(numbers), len(set(map(str, refs)) - numbers), limit)
    for name in database.lineage(database.model):
        if columns := [ref.dimension for ref in refs if ref.object == name]:
            records.prefetch(name, columns)
    return records


def open_study(
    config: Config,
    database: Database,
    engine: Engine,
    *,
    terms: Sequence[Term] = (),
    activity: Sequence[Activity] | None = None,
    ending: Ending | None = None,
    needs_target: bool = True,
) -> Study:
    """Resolves a config, and reads the events that its search needs.

    To score a saved model, give its `terms`, `activity` and `ending`: only what those need is then read.
    """
    outline = outline_study(config, database, terms, activity, ending, needs_target)
    return settle_study(outline, read_events(outline, engine), activity, ending)


def outline_study(
    config: Config,
    database: Database,
    terms: Sequence[Term] = (),
    activity: Sequence[Activity] | None = None,
    ending: Ending | None = None,
    needs_target: bool = True,
) -> Outline:
    """The first step of `open_study`, which reads no events."""
    design = study_design(with_target(config, database, needs_target), database)
    refuse_conflicts(design)
    given = [term for variable in config.final_variable_set or () for term in variable.terms]
    given += [*terms, *(reported_term(design, k) for k in range(len(design.reported)))]
    plans, warnings = search_plans(design) if activity is None else (_activity_plans(database, activity), [])
    closing = _closing_plans(database, ending) if ending and design.infers_end else []
    requests = _requests(design, [*plans, *closing, *(plan_of(database, term) for term in given)])
    return Outline(design, plans, requests, warnings)


def read_events(outline: Outline, engine: Engine) -> Store:
    """The second step of `open_study`."""
    database = outline.design.database
    _refuse_large_crossings(database, outline.plans)
    engine.progress.stage(f"Reading {database.model}")
    with warm_up() if outline.requests else nullcontext():
        store = Store(_records(database, outline.plans, engine.memory), engine, outline.requests)
    add_linked_streams(store, outline.design.config)
    return store


def settle_study(
    outline: Outline, store: Store, activity: Sequence[Activity] | None = None, ending: Ending | None = None
) -> Study:
    """The last step of `open_study`: fills in what only the events can tell."""
    design, plans = outline.design, outline.plans
    config, database, engine, records = design.config, design.database, store.engine, store.records
    design = replace(design, config=with_data_defaults(design, store, plans if activity is None else ()))
    require_fresh(design, store)
    design = replace(design, ending=ending or infer_ending(design, store))
    searched = activities(store, plans, [test.ref for test in design.target]) if activity is None else []
    return Study(
        config=design.config,
        database=database,
        design=design,
        grid=design.grid,
        engine=engine,
        records=records,
        store=store,
        dictionary=CodeDictionary(design, store),
        keys=records.keys,
        plans=plans,
        activity=[each for each in searched if has_minor_states(store, each)] if activity is None else activity,
        major_states=searched,
        idle=[*idle_exclusions(config, database), *idle_constraints(design, plans), *outline.warnings]
        if activity is None
        else [],
    )
