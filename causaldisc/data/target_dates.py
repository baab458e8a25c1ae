"""A column of the instances that gives the time of the target, such as a date of death."""

from collections.abc import Sequence

import polars as pl

from causaldisc.config.selections import Selection
from causaldisc.data.clocks import is_compact_date, sample_of
from causaldisc.data.database import Database
from causaldisc.data.kinds import is_named_as_time
from causaldisc.data.values import MISSING, as_text, nameless, parse_number
from causaldisc.runtime.errors import InputError


def is_target_date(database: Database, selection: Selection) -> bool:
    """Whether a target names, with no state, a column of the instances that holds times."""
    ref = selection.attribute
    if not selection.is_whole or not database.is_static(ref.object):
        return False
    if ref.dimension not in database.columns(ref.object):
        return False
    if database.kind(ref) == "time":
        return True
    if not any(map(database.time_of, database.descendants)):
        return False
    if not database.unit and is_compact_date(sample_of(database.source(ref.object), ref.dimension)):
        return True
    if not is_named_as_time(ref.dimension):
        return False
    # A name alone does not make times of a flag, such as died_in_30_days. New data may have no time in it yet.
    text = as_text(nameless(database.tree.distinct(ref))).drop_nulls()
    numbers = pl.select(parse_number(pl.lit(text.filter(~text.str.to_lowercase().is_in(MISSING))))).to_series()
    return numbers.is_empty() or bool(database.unit and numbers.count() and not numbers.is_in([0.0, 1.0]).all())


def is_event_target(database: Database, selections: Sequence[Selection]) -> bool:
    """Whether the target is an event, and not just a state of the instances."""
    return any(not database.is_static(each.attribute.object) or is_target_date(database, each) for each in selections)


def with_target_date(database: Database, selections: Sequence[Selection]) -> Database:
    """The database in which the target's date, if it is one, times an event of each instance that has it."""
    dates = [selection for selection in selections if is_target_date(database, selection)]
    if not dates:
        return database
    ref = dates[0].attribute
    if len(dates) > 1:
        raise InputError(f"targetSelections: {ref} and {dates[1].attribute} each give the target a time. Keep one.")
    if dates[0].negate:
        raise InputError(f'targetSelections: a missing {ref} has no time, and so is no target. Remove "negate".')
    for other in (each.attribute for each in selections if not database.is_static(each.attribute.object)):
        raise InputError(f"targetSelections: {ref} and the events of {other} each give the target a time. Keep one.")
    if not database.objects[database.model].key:
        raise InputError(
            f'targetSelections: {ref} holds times, so the target is an event, and {database.model} needs a "key" and '
            "events of its own. Write a config with both, or name a column of states."
        )
    return database.dated_by(ref)
