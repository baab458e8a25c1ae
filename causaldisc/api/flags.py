"""--target, --each and --ignore, as config."""

import csv
import re
from collections.abc import Sequence

from causaldisc.config.selections import Reference, Selection
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.runtime.errors import InputError, suggest


def listed(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def parse_state(database: Database, text: str, flag: str) -> tuple[Reference, str | None]:
    """[OBJECT.]DIMENSION[=STATE]. Names may hold dots and equals signs, so the data's own names are tried."""
    names = [*database.lineage(database.model), *database.descendants]
    splits = [(text, None), *((text[: m.start()], text[m.end() :]) for m in re.finditer("=", text))]
    for column, state in splits:
        options = [(name, column.removeprefix(f"{name}.")) for name in names if column.startswith(f"{name}.")]
        for found in (options, [(name, column) for name in names]):
            found = [(name, own) for name, own in found if own in database.columns(name)]
            # A table may be read twice, with each column ignored in one of its objects.
            found = [(n, own) for n, own in found if database.objects[n].dimension_types.get(own) != "ignore"] or found
            if len(found) > 1:
                raise InputError(f'{flag}: "{column}" is a column of several objects. Write {found[0][0]}.{column}.')
            if found:
                return Reference(object=found[0][0], dimension=found[0][1]), state
    column = text.partition("=")[0]
    known = [f"{name}.{own}" if "." in column else own for name in names for own in database.columns(name)]
    raise InputError(f'{flag}: "{column}" is not a column.' + suggest(column, known))


def _selections(database: Database, texts: list[str], flag: str) -> list[Selection]:
    states: dict[Reference, list[str | None]] = {}
    for ref, state in (parse_state(database, text, flag) for text in texts):
        if state == "":
            raise InputError(f'{flag}: "{ref}=" names no state. Add one, or leave out the equals sign.')
        states.setdefault(ref, []).append(state)
    return [
        Selection(attribute=ref, selected_states=() if None in chosen else tuple(filter(None, chosen)))
        for ref, chosen in states.items()
    ]


def _each(database: Database, text: str) -> Selection:
    """[OBJECT.]DIMENSION[=A,B,…]. The states are a line of CSV, so one with a comma goes in double quotes."""
    ref, line = parse_state(database, text, "--each")
    try:
        states = [] if line is None else next(csv.reader([line], skipinitialspace=True, strict=True), []) or [""]
    except csv.Error:
        raise InputError(f'--each: "{line}" is not a list of states. Write A,B or, with a comma, "A, a",B.') from None
    if "" in states:
        raise InputError(f'--each: "{text}" has an empty state. List states as A,B, or leave out the equals sign.')
    return Selection(attribute=ref, selected_states=tuple(states))


def _with_targets(config: Config, targets: list[Selection], each: Selection | None) -> Config:
    """The flags replace the config's target. One that picks from its eachTarget keeps what narrows those."""
    if each and any(str(selection.attribute) == str(each.attribute) for selection in targets):
        raise InputError(f'--target: "{each.attribute}" is the column of --each. List its states there, as =A,B.')
    if not each and config.each_target and [str(t.attribute) for t in targets] == [str(config.each_target.attribute)]:
        return config.with_each(targets[0]).but(each_target=None)
    # The primary part of the config's own target need not be a part of this one.
    named = {str(selection.attribute) for selection in (*targets, each) if selection}
    primary = tuple(ref for ref in config.primary_target_selection_attributes if str(ref) in named)
    return config.but(target_selections=tuple(targets), each_target=each, primary_target_selection_attributes=primary)


def with_flags(
    config: Config, database: Database, targets: list[str], ignored: list[str], each: str | None = None
) -> Config:
    """The config as --target, --ignore and --each change it."""
    if targets or each is not None:
        many = None if each is None else _each(database, each)
        config = _with_targets(config, _selections(database, targets, "--target"), many)
    for selection in _selections(database, ignored, "--ignore"):
        if selection.selected_states:
            # Constraints are ANDed, so each negated one hides its own events whatever the others say.
            hidden = selection.model_copy(update={"negate": True})
            config = config.but(
                independent_aggregation_constraints=(*config.independent_aggregation_constraints, hidden)
            )
        else:
            config = config.but(ignore_events=(*config.ignore_events, selection))
    return config
