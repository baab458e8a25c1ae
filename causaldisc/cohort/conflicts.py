"""Keys of a config that contradict each other, as only the data's shape can show."""

from causaldisc.cohort.design import Design, holding_object
from causaldisc.runtime.errors import InputError


def refuse_conflicts(design: Design) -> None:
    """Raises an InputError for the first conflict."""
    config, database = design.config, design.database
    for ref in config.exhaustive_one_attributes:
        database.require(ref, "exhaustiveOneAttributes", plain=True)
        if design.mode == "fixed" and ref in (test.ref for test in design.target):
            raise InputError(f'exhaustiveOneAttributes: "{ref}" is the target. Name another column.')
        for test in design.required + design.ignored:
            if str(test.ref) == str(ref) and not test.selection.is_whole:
                raise InputError(
                    f'{test.place}: hides states of "{ref}", but exhaustiveOneAttributes needs them all. To leave '
                    "instances out, use modelScopeSelections."
                )
    for test in design.rejected:
        if not test.selection.is_whole and database.kind(test.ref) in ("number", "time"):
            raise InputError(
                f'{test.place}: "{test.ref}" has no states to bar. Name the column alone, or use ignoreEvents.'
            )
    if not design.period:
        raise InputError("targetSelections: its periods do not overlap. List them as states of one selection.")
    if design.space and (
        design.mode != "space" or holding_object(database, design.space + design.target) != design.object
    ):
        raise InputError("targetAndSurrogateTargetEventSpace: should select timed events of the target's object.")
    for tests in filter(None, (design.episode, design.index, design.birth, design.end_of_life)):
        if not database.time_of(name := holding_object(database, tests)):
            raise InputError(f"{tests[0].place}: {name} has no timeDimension. Select events that have a time.")
    of_events: dict[str, object] = {
        "targetOccurrences": config.target_occurrences != "first",
        "nonTargetRelativeTimeReferenceType": config.non_target_relative_time_reference_type != "at_risk",
        "timeAtRisk": config.time_at_risk,
    }
    for key, is_set in (of_events if design.target and design.mode == "fixed" else {}).items():
        if is_set:
            raise InputError(f"{key}: applies to a target that is an event with a time. Remove it, or name one.")
    for key, is_set in (design.lengths if design.target and not design.is_timed else {}).items():
        if is_set:
            raise InputError(f"{key}: needs an index time, which this target lacks. Set indexTimeDimension.")
    for name in config.independent_event_constraints:
        if not database.time_of(database.object(name, "independentEventConstraints").name):
            raise InputError(f"independentEventConstraints: {name} has no timeDimension. Remove the entry.")
