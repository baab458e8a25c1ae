"""From the config that a user gave to the one that a run follows. No later stage changes it."""

from collections.abc import Sequence

from causaldisc.cohort.assemble import in_scope
from causaldisc.cohort.cases import is_sample_of_cases
from causaldisc.cohort.design import Design
from causaldisc.config.objects import Object
from causaldisc.config.selections import Selection
from causaldisc.config.settings import Config
from causaldisc.config.units import DAY, MICROSECONDS, Unit
from causaldisc.data.database import Database
from causaldisc.data.store import Store
from causaldisc.data.target_dates import is_event_target, is_target_date
from causaldisc.data.yes_no import positive_state
from causaldisc.runtime.errors import InputError
from causaldisc.study.private import with_ids
from causaldisc.variables.plans import Plan

# The keys that say what a variable and a row mean. A saved model brings its own.
DEFINING = (
    *("predictive_model_object", "target_occurrences", "primary_target_selection_attributes", "birth_dimension"),
    *("target_and_surrogate_target_event_space", "non_target_relative_time_reference_type", "time_dimensions"),
    *("process_time_scale", "predict_on_relative_time_with_margin_of", "margin_included", "index_time_dimension"),
    *("predict_on_relative_time_with_margin_of_days", "relative_independent_events_period", "adjust_for"),
    *("relative_time_attribute_configuration", "independent_aggregation_constraints", "ignore_events"),
    *("index_selections", "index_offset", "time_at_risk", "cluster_dimension", "min_history", "sub_sample_peer_group"),
    *("non_target_reference_event_time_dimensions", "birth_selections"),
)
# The default time scale is the first of these units of which the data spans so many.
_LEAST_SPANS: dict[Unit, int] = {"DAY": 60, "HOUR": 48, "MINUTE": 120, "SECOND": 120, "MILLISECOND": 0}


def under_model(config: Config, saved: Config, needs_target: bool = True) -> Config:
    """This config's data, scope and target, with the definitions of the config that a model was built with."""
    definitions = {key: with_ids(saved, config, key) for key in DEFINING}
    targets = config.target_selections or (
        with_ids(saved, config, "target_selections") if needs_target else saved.target_selections
    )
    as_built = {item.name: item for item in saved.objects}
    definitions["objects"] = tuple(
        item.model_copy(update={"measurements": built.measurements or False, "signals": built.signals or ()})
        if (built := as_built.get(item.name))
        else item
        for item in config.objects
    )
    return config.but(**definitions, target_selections=targets, final_variable_set=None, always_report=())


def _with_state(database: Database, selection: Selection, place: str) -> Selection:
    """A selection that names a column alone stands for the state of it that means yes; the time of events, for all."""
    ref = selection.attribute
    if not selection.is_whole or (ref.object in database.descendants and ref == database.time_of(ref.object)):
        return selection
    if is_target_date(database, selection):
        return selection
    values = database.tree.distinct(database.require(selection.attribute, f"{place}.attribute"))
    return selection.model_copy(update={"selected_states": (positive_state(values, place),)})


def with_target(config: Config, database: Database, needs_target: bool = True) -> Config:
    """The config with the states of its target spelt out.

    Without `needs_target`, a target that is a state of the instances is dropped: data to be scored may lack it.
    """
    selections = config.target_selections
    if not needs_target and not is_event_target(database, selections):
        return config.but(target_selections=(), primary_target_selection_attributes=())
    if not selections:
        raise InputError("targetSelections: is missing. Name the target there, or with --target DIMENSION=STATE.")
    spelt = (_with_state(database, selection, f"targetSelections[{k}]") for k, selection in enumerate(selections))
    return config.but(target_selections=tuple(spelt))


def _time_scale(config: Config, database: Database, store: Store) -> Unit:
    """A length that the config gives without a unit is in days, whatever the data."""
    timed = [stats for name, stats in store.stats.items() if database.time_of(name)]
    lengths = [config.margin, config.relative_independent_events_period, config.min_history, config.index_offset]
    others = config.time_at_risk, config.data_lag, config.max_data_age, config.final_variable_set
    windows = config.relative_time_attribute_configuration
    has_window = any(entry.window for entry in config.always_report)
    lengths += (0 if isinstance(config.end_of_life_grace, str) else config.end_of_life_grace,)
    if config.process_time_scale or config.unit == "CYCLE" or any(lengths) or any(others) or has_window or not timed:
        return config.unit
    if windows.base_unit or windows.bin_boundaries_in_base_units:
        return windows.base_unit or config.unit
    span = max(stats.last for stats in timed) - min(stats.first for stats in timed)
    if span <= 0 or all(store.grains[name] == DAY for name in store.stats):
        return config.unit
    return next(unit for unit, least in _LEAST_SPANS.items() if span >= least * MICROSECONDS[unit])


def _with_guesses(item: Object, database: Database, store: Store) -> Object:
    """An object with the `measurements` and `signals` that it was read by, so that new data is read alike."""
    if item.name not in store.stats:
        return item
    guesses = {"measurements": database.measurements(item.name), "signals": store.stats[item.name].signals}
    return item.model_copy(update={key: guess for key, guess in guesses.items() if guess})


def with_data_defaults(design: Design, store: Store, plans: Sequence[Plan]) -> Config:
    """The design's config with the defaults that only its events can settle."""
    config, database = design.config, design.database
    config = config.but(objects=tuple(_with_guesses(item, database, store) for item in config.objects))
    is_open = design.mode == "sampled" and "non_target_relative_time_reference_type" not in config.model_fields_set
    if is_open and is_sample_of_cases(design, store, in_scope(design, store)):
        config = config.but(non_target_relative_time_reference_type="self_controlled")
    if config.is_self_controlled:
        # Activity after a target counts what the target led to, and so would give the target's time away.
        config = config.but(adjust_for=tuple(item for item in config.adjust_for if item != "activity"))
        config = config.but(sub_sample_peer_group=1.0)  # a weighted sample of a case's few rows would bias the ratios
    is_flat = plans and all(plan.is_static for plan in plans) and config.final_variable_set is None
    if is_flat and "generate_interactions" not in config.model_fields_set:
        config = config.but(generate_interactions=True)  # rules on columns are often ANDs, and few columns make few
    if config.unit == "CYCLE":
        config = config.but(adjust_for=tuple(item for item in config.adjust_for if item not in ("calendar", "season")))
    return config.but(process_time_scale=_time_scale(config, database, store), predictive_model_object=database.model)
