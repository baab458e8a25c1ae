"""Selections that name ids: how they are saved without them, and where a later run finds them again."""

import re
from typing import Any, TypeVar

from causaldisc.config.selections import Reference, Selection
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.runtime.errors import InputError

S = TypeVar("S", bound=Selection)
_STAND_IN = re.compile(r"\((\d+|some) ids\)")


def without_ids(database: Database, selection: S) -> S:
    """With only the number of the ids or free texts that it lists. A pattern or a range may spell out ids too."""
    if selection.is_whole or not database.is_private(selection.attribute):
        return selection
    if not selection.selected_states and database.kind(selection.attribute) == "text":
        return selection
    stand_in = f"({len(selection.selected_states) or 'some'} ids)"
    return selection.model_copy(update={"selected_states": (stand_in,), "pattern": None, "start": None, "to": None})


def config_without_ids(database: Database, config: Config) -> Config:
    """The config as it may be saved."""

    def cleared(value: Any) -> Any:
        if isinstance(value, Selection):
            return without_ids(database, value)
        if isinstance(value, tuple):
            return tuple(map(cleared, value))
        if hasattr(type(value), "model_fields"):
            return value.model_copy(update={name: cleared(inner) for name, inner in value if name != "objects"})
        return value

    saved: Config = cleared(config)
    return saved


def _has_lost_ids(value: object) -> bool:
    return isinstance(value, Selection) and any(map(_STAND_IN.fullmatch, value.selected_states))


def with_ids(saved: Config, config: Config, key: str) -> Any:
    """A key of a saved config, with the selections of ids that the present `config` has under that key."""
    value = getattr(saved, key)
    if not isinstance(value, tuple) or not any(map(_has_lost_ids, value)):
        return value
    columns: list[Reference] = [selection.attribute for selection in value if _has_lost_ids(selection)]
    given = [selection for selection in getattr(config, key) if selection.attribute in columns]
    if lost := [ref for ref in columns if all(selection.attribute != ref for selection in given)]:
        raise InputError(
            f"{Config.model_fields[key].alias}: the model was built with a selection of ids in {lost[0]}, which a "
            "model never holds. Give that selection again, in the config or by its flag."
        )
    return (*(selection for selection in value if selection.attribute not in columns), *given)
