"""A config with its events read: what every analysis starts from."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from causaldisc.cohort.design import Design
from causaldisc.config.settings import Config
from causaldisc.config.terms import Term
from causaldisc.config.units import DAY, MICROSECONDS, Unit
from causaldisc.config.windows import Ruler
from causaldisc.data.database import Database
from causaldisc.data.records import Records
from causaldisc.data.store import Store
from causaldisc.data.times import ALWAYS, shown, span_ticks
from causaldisc.errors import InputError, RunError
from causaldisc.model.saved import Model
from causaldisc.shards import Engine
from causaldisc.variables.cells import Lexicon, check_crossing
from causaldisc.variables.nuisances import Activity, Nuisances, activities
from causaldisc.variables.plans import Axis, Plan, idle_constraints, idle_exclusions, plan_of, reference, search_plans

# The keys that say what a variable and a row mean. A saved model brings its own.
DEFINING = (
    *("predictive_model_object", "target_occurrences", "primary_target_selection_attributes", "birth_dimension"),
    *("target_and_surrogate_target_event_space", "non_target_relative_time_reference_type", "time_dimensions"),
    *("process_time_scale", "predict_on_relative_time_with_margin_of", "margin_included", "index_time_dimension"),
    *("predict_on_relative_time_with_margin_of_days", "relative_independent_events_period", "adjust_for"),
    *("relative_time_attribute_configuration", "independent_aggregation_constraints", "ignore_events"),
    *("index_selections", "index_offset", "time_at_risk", "cluster_dimension", "min_history", "sub_sample_peer_group"),
    "non_target_reference_event_time_dimensions",
)
_FITTING: tuple[tuple[Unit, int], ...] = (
    ("DAY", 60),
    ("HOUR", 48),
    ("MINUTE", 120),
    ("SECOND", 120),
    ("MILLISECOND", 0),
)


def under_model(config: Config, model: Model) -> Config:
    """This config's data, scope and target, with the model's definitions."""
    saved = model.settings
    definitions = {key: getattr(saved, key) for key in DEFINING}
    targets = config.target_selections or saved.target_selections
    return config.but(**definitions, target_selections=targets, final_variable_set=None, always_report=())


def reported_term(design: Design, number: int) -> Term:
    """What an entry of alwaysReport asks about: any such event in the longest window, or a column's states."""
    test, database = design.reported[number], design.database
    selection, ref = test.selection, test.ref
    if not test.is_on_states and test.bounds is None:
        raise InputError(f"{test.place}: should select states or numbers, not times.")
    is_simple = len(selection.selected_states) == 1 and not selection.negate and not test.hierarchy.levels
    term = Term.model_construct(
        object=ref.object, states={ref.dimension: selection.describe()}, selection=None if is_simple else selection
    )
    if database.is_plain(ref.object):
        return term.but(aggregation="VALUE", dimension=ref.dimension)
    is_timed = design.is_timed and database.time_of(ref.object)
    return term.but(at_least=1, window=Ruler(design.config).windows[-1] if is_timed else None)


class Study:
    def __init__(
        self,
        database: Database,
        engine: Engine,
        model: Model | None = None,
        terms: Sequence[Term] = (),
        needs_target: bool = True,
    ) -> None:
        """With a model, reads what scoring it takes, and what the further `terms` do. Without, what a search takes."""
        if model:
            database.configure(under_model(database.config, model))
        self.database, self.engine, self.model = database, engine, model
        self.design = design = Design(database, needs_target)
        given = [
            t for v in (model.final_variable_set if model else self.config.final_variable_set or ()) for t in v.terms
        ]
        given += [*terms, *(reported_term(design, k) for k in range(len(design.reported)))]
        self.plans = self._counted(model.activity) if model else search_plans(design)
        requests = design.requests()
        for plan in [*self.plans, *(plan_of(database, term) for term in given)]:
            if len(plan.axes) > 1:
                sample = [
                    database.source(a.ref.object).read([a.ref.dimension], 100_000)
                    for a in plan.axes
                    if not a.states and not a.levels
                ]
                check_crossing(plan, [frame.n_unique() for frame in sample] if plan in self.plans else [])
            if not plan.is_plain:
                if plan.object not in requests:
                    requests[plan.object] = design.request(plan.object)
                plan.add_to(requests[plan.object])
        engine.progress.stage(f"Reading {database.model}")
        self.records = Records(database)
        for name in database.lineage(database.model):
            refs = (
                ref for plan in self.plans if plan.is_plain for ref in (plan.value, *(axis.ref for axis in plan.axes))
            )
            if columns := [ref.dimension for ref in refs if ref and ref.object == name]:
                self.records.prefetch(name, columns)
        self.store = Store(self.records, engine, requests)
        database.config = self.config.but(process_time_scale=self._time_scale(), predictive_model_object=database.model)
        self.lexicon = Lexicon(design, self.store)
        self._require_fresh()

    @property
    def config(self) -> Config:
        return self.database.config

    def _counted(self, counted: Sequence[Activity]) -> list[Plan]:
        plans = []
        for own in counted:
            refs = [reference(self.database, own.object, column, "the model's activity") for column in own.columns]
            plans += [Plan(own.object, (Axis(ref),)) for ref in refs] or [Plan(own.object)]
        return plans

    def _time_scale(self) -> Unit:
        """A length that the config gives without a unit is in days, whatever the data."""
        config = self.config
        facts = [own for name, own in self.store.facts.items() if self.database.time_of(name)]
        lengths = config.margin, config.relative_independent_events_period, config.min_history, config.index_offset
        others = config.time_at_risk, config.data_lag, config.max_data_age, config.final_variable_set
        settings = config.relative_time_attribute_configuration
        if config.process_time_scale or any(lengths) or any(others) or not facts:
            return config.unit
        if settings.base_unit or settings.bin_boundaries_in_base_units:
            return settings.base_unit or config.unit
        span = max(own.last for own in facts) - min(own.first for own in facts)
        if span <= 0 or all(self.store.grains[name] == DAY for name in self.store.facts):
            return config.unit
        return next(unit for unit, least in _FITTING if span >= least * MICROSECONDS[unit])

    def when(self, time: int) -> str:
        return str(shown(np.array([time]), self.database.unit)[0])

    @property
    def _feeds(self) -> list[str]:
        return [name for name in self.design.timed_objects if name in self.store.facts]

    def _require_fresh(self) -> None:
        if self.config.max_data_age is None:
            return
        oldest = self.database.now - span_ticks(self.config.max_data_age, self.config.unit)
        for name in self._feeds:
            newest = self.store.facts[name].last
            # What dataLag leaves out still shows that a feed is alive; a stray date in the future does not.
            if self.config.data_lag or newest > self.database.now:
                newest = self.database.newest(name)
            if newest + self.store.floor(name) <= oldest:
                since = (
                    f"its newest event, of {self.when(newest)}, is"
                    if newest > ALWAYS
                    else "it has no events, and so is"
                )
                raise RunError(
                    f"{name}: {since} older than maxDataAge ({self.config.max_data_age}). Has its feed stopped?"
                )

    @property
    def warnings(self) -> list[str]:
        found, facts = list(self.records.warnings), self.store.facts
        found += [] if self.model else idle_exclusions(self.database) + idle_constraints(self.design, self.plans)
        for name, own in facts.items():
            if not own.rows:
                found.append(f"{name} has no rows, so it can explain nothing. Has its feed stopped?")
            elif not self.store.sizes[name] and any(plan.object == name for plan in self.plans):
                found.append(f"Every event of {name} is hidden or left out, so it explains nothing. Check the limits.")
            elif self.design.mode == "sampled" and own.last > ALWAYS and self.store.sizes[name] >= 100:
                target = facts[self.design.object]
                gap, span = target.last - own.last, own.last - own.first
                if not self.database.unit and gap > max(span / 20, 50 * span / self.store.sizes[name], 2 * DAY):
                    found.append(
                        f"{name} ends on {self.when(own.last)}, well before {self.design.object} does, so its causes "
                        "look weaker than they are. If its feed has stopped, set maxDataAge to make this an error."
                    )
        return list(dict.fromkeys(found))

    @cached_property
    def nuisances(self) -> Nuisances:
        return Nuisances(self.lexicon, self.model.activity if self.model else activities(self.lexicon, self.plans))
