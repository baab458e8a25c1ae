"""What a config asks for in vain: keys that its design has no use for, states that its data lacks, repeats unused."""

from collections.abc import Mapping

import polars as pl

from causaldisc.cohort import timeline
from causaldisc.cohort.design import TARGET, Design
from causaldisc.cohort.rows import Scope, Times
from causaldisc.config.spaces import RelativeTime
from causaldisc.config.units import NEVER
from causaldisc.data.reading import column_name
from causaldisc.data.selections import Matcher
from causaldisc.data.store import Store
from causaldisc.data.values import nameless
from causaldisc.runtime.errors import InputError

_ALMOST_ALL = 0.9  # of the instances: where more have the target, its first occurrences leave little to compare
_RECURRING = 0.2  # of the instances with the target: with fewer that have it again, its repeats add little


def idle_keys(design: Design) -> list[str]:
    """Warnings, not errors: the same config may serve another --target, for which these keys do count."""
    config = design.config
    windows = config.relative_time_attribute_configuration.model_copy(update={"dimension_time_unit": None})
    of_time = design.lengths | {
        "startOfLifeDimension": config.start_of_life_dimension,
        "startOfEpisodeSelections": config.start_of_episode_selections,
        "endOfLifeDimension": config.end_of_life_dimension,
        "endOfLifeSelections": config.end_of_life_selections,
        "endOfObservation": config.end_of_observation,
        "observationPeriods": config.observation_periods,
        "birthDimension": config.birth_dimension,
        "birthSelections": config.birth_selections,
        "nonTargetReferenceEventTimeDimensions": config.non_target_reference_event_time_dimensions,
        "marginIncluded": config.margin_included,
        "relativeTimeAttributeConfiguration": windows.model_dump() != RelativeTime().model_dump(),
    }
    of_events = {
        "independentEventFromDate": config.independent_event_from_date is not None,
        "independentEventToDate": config.independent_event_to_date is not None,
        "asOf": config.as_of is not None,
        "dataLag": config.data_lag,
        "maxDataAge": config.max_data_age is not None,
    }
    of_search = {
        "generateInteractions": config.generate_interactions,
        "findProtective": config.find_protective,
        "computeAllAlternatives": config.compute_all_alternatives,
        "stabilityResamples": config.stability_resamples,
    }
    groups: dict[str, tuple[bool, Mapping[str, object]]] = {
        "the target has no index time. Set indexTimeDimension": (not design.is_timed, of_time),
        "no object holds events with a time. Set a timeDimension": (not design.timed_objects, of_events),
        "endOfLifeDimension or observationPeriods gives the end. Keep one": (
            design.is_timed and design.has_stated_end,
            {"endOfObservation": config.end_of_observation},
        ),
        "finalVariableSet is refitted with no search. Keep one": (config.final_variable_set is not None, of_search),
        "generateInteractions is off. Turn it on": (
            not config.generate_interactions,
            {"maxDegreeInteractions": config.max_degree_interactions > 2},
        ),
    }
    return [
        f"{', '.join(idle)}: has no effect, as {reason}."
        for reason, (applies, keys) in groups.items()
        if applies and (idle := [key for key, value in keys.items() if value])
    ]


def _codes(design: Design, store: Store, test: Matcher) -> pl.Series | None:
    """The states of a tested column; None if the run does not read it."""
    if design.database.is_static(test.ref.object):
        return nameless(store.records.values(test.ref)).unique()
    for name, request in store.requests.items():
        if any(test is requested for requested in request.tests()) or (column_name(name, test.ref),) in request.coded:
            return store.codes(name, test.ref) if store.stats[name].rows or name == design.object else None
    return None


def absent_states(design: Design, store: Store) -> list[str]:
    """A state that occurs nowhere is an error where it picks index times or targets, and elsewhere a warning."""
    picking, warnings = design.target + design.index + design.space + design.episode + design.birth, []
    others = design.scope + design.required + design.ignored + design.rejected + design.reported + design.end_of_life
    for test in picking + others:
        codes = _codes(design, store, test) if test.is_on_states and test.selection.selected_states else None
        if codes is None:
            continue
        is_error = any(test is other for other in picking)
        if message := test.absent(codes, not is_error, design.database.is_private(test.ref)):
            if is_error:
                raise InputError(message)
            warnings.append(message)
    return warnings


def recurs(store: Store, scope: Scope) -> bool:
    """Whether many of the instances in scope that have the target have it again, at a later time."""
    first, last = (times[scope.kept] for times in timeline.extent(store, [TARGET]))
    return bool((first < last).sum() > _RECURRING * (first < NEVER).sum())


def unused_repeats(store: Store, scope: Scope, first_targets: Times) -> list[str]:
    """A warning where only first targets count, though nearly every instance has one and many have more."""
    if len(first_targets.time) <= _ALMOST_ALL * scope.kept.sum() or not recurs(store, scope):
        return []
    return [
        "Almost every instance has the target, and it recurs, but only each one's first counts. To use them all, set "
        'targetOccurrences to "every".'
    ]
