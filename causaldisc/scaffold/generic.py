"""A draft for tables of no known layout."""

import shlex
from dataclasses import replace
from typing import Any

from causaldisc.config.settings import Config
from causaldisc.config.units import Unit
from causaldisc.data.kinds import guess
from causaldisc.scaffold import columns, names, timing
from causaldisc.scaffold.axis import common_unit, settle_times
from causaldisc.scaffold.baseline import age_column, follow_up_times, settled_columns
from causaldisc.scaffold.catalogues import listed_catalogue, spelt_hierarchy
from causaldisc.scaffold.checks import doubts
from causaldisc.scaffold.columns import FUTURE, UNREADABLE, Roles
from causaldisc.scaffold.draft import TIMED_OPTIONS, Draft, Noted, reference, space, suggested
from causaldisc.scaffold.follow_up import exit_table, period_table
from causaldisc.scaffold.late_states import LateStates, copied_end, copied_status, period_ends
from causaldisc.scaffold.links import Link, find_links
from causaldisc.scaffold.lives import Life, Limits
from causaldisc.scaffold.long_tables import with_measurements
from causaldisc.scaffold.owners import log_columns
from causaldisc.scaffold.questions import Answers
from causaldisc.scaffold.samples import Key, is_constant_within, is_date
from causaldisc.scaffold.series import has_few_series, series_tree, time_scale
from causaldisc.scaffold.tables import Table, is_named
from causaldisc.scaffold.tree import Node, events_of, find_tree


def _spelt(key: Key) -> str | list[str]:
    return key[0] if len(key) == 1 else list(key)


def _ids_above(node: Node, links: list[Link]) -> list[str]:
    """The columns that name a row's parent's parent, as the patient does in a table under visits."""
    above, tables = node.parent and node.parent.parent, []
    while above:
        tables.append(above.table)
        above = above.parent
    columns = (c for link in links if link.child is node.table and link.parent in tables for c in link.foreign_key)
    return [column for column in columns if column not in node.foreign_key]


def _roles(node: Node, links: list[Link], is_off_axis: bool, answers: Answers) -> Roles:
    table, clock = node.table, node.clock
    if not table or not node.parent:
        return Roles()
    ids = _ids_above(node, links)
    taken = (*node.key, *node.foreign_key, *ids, *filter(None, [node.time]))
    listed = [link.foreign_key[0] for link in node.catalogues]
    roles = columns.roles(table, node.foreign_key, node.time, taken, listed)
    roles.ignored.update({column: "ids" for column in ids if table.kinds[column] != "id"})
    above = clock if clock is not node else None
    if above and above.table and above.time and (is_off_axis or timing.end_time(above.table, above.time)):
        why = f"timed by the start of {above.name}, but {FUTURE}"
        return Roles(ignored=dict.fromkeys([*roles.codes, *roles.numbers], why) | roles.ignored)
    return with_measurements(table, taken, roles, answers) if clock else roles


def _types(table: Table, roles: Roles) -> dict[str, Any]:
    """The key `dimensionTypes`, with the reason for each column that is left out."""
    types = {column: "number" for column in roles.numbers if table.kinds[column] != "number"}
    by_reason: dict[str, list[str]] = {}
    for column, why in roles.ignored.items():
        by_reason.setdefault(why, []).append(column)
    left_out = "; ".join(f"{', '.join(listed)} ({why})" for why, listed in by_reason.items())
    types |= dict.fromkeys(roles.ignored, "ignore")
    return {"dimensionTypes": Noted(types, left_out and f"Not searched: {left_out}.")} if types else {}


def _unit(table: Table, column: str, given: Unit | None, common: Unit | None) -> dict[str, Any]:
    if is_date(table, column):
        return {}
    unit = given or timing.stated_unit(table, column) or common
    return {"timeUnit": unit or Noted("DAY", "Nothing in the data gives the unit: check it.")}


def _label(roles: Roles, code: str) -> str | None:
    """A column of the same table that spells out a code in words."""
    repeats = (column for column, why in roles.ignored.items() if why == columns.repeats(code))
    return next((column for column in repeats if is_named(column, r"\b(desc|description|label|display)\b")), None)


def _object(node: Node, roles: Roles, timed: dict[str, Any]) -> Any:
    """A node's entry in `objects`. `timed` holds its keys about time."""
    table = node.table
    if table is None:
        return Noted({"name": node.name}, "No table lists the instances, so they are the ids in the tables below.")
    item: dict[str, Any] = {"name": node.name, **table.settings} | ({"key": _spelt(node.key)} if node.key else {})
    if node.last_values:
        item["lastValues"] = node.last_values
    if node.parent:
        item |= {"parent": node.parent.name, "foreignKey": _spelt(node.foreign_key)}
    item |= timed | _types(table, roles)
    if (long := roles.measurements) is not None:
        item["measurements"] = long and {"name": long.name, "value": _spelt(long.value)}
    catalogues = {k.foreign_key[0]: listed_catalogue(k.foreign_key[0], k.parent, k.key) for k in node.catalogues}
    for column in roles.codes:
        if column not in catalogues and (label := _label(roles, column)):
            catalogues[column] = {"dimension": column, **table.settings, "key": column, "label": label}
        if "levels" not in catalogues.get(column, ()) and (levels := spelt_hierarchy(table, column)):
            catalogues[column] = catalogues.get(column, {"dimension": column}) | levels
    return item | ({"catalogues": list(catalogues.values())} if catalogues else {})


def _timed(node: Node, life: Life, given: Unit | None, common: Unit | None) -> dict[str, Any]:
    table = node.table
    if table and node.time:
        keys = {"timeDimension": node.time, **_unit(table, node.time, given, common)}
        if not node.last_values and (end := timing.end_time(table, node.time)):
            keys["endDimension"] = suggested(end, "Adds variables for events that are under way.")
        return keys
    limit = node.last_values["by"] if node.last_values else life.end or life.start
    return _unit(table, limit, given, common) if table and limit and not node.parent else {}


def _static_columns(root: Node) -> list[str]:
    kinds = guess(root.table.source, root.table.columns, of_events=False) if root.table else {}
    return [column for column, kind in kinds.items() if kind in ("category", "number") and column not in root.key]


def _cautions(nodes: list[Node], roles: dict[Node, Roles], off_axis: list[Node]) -> list[str]:
    """Warnings about each table that no search before a target will see."""
    cautions = []
    for node in nodes:
        own = roles[node]
        if node in off_axis:
            cautions.append(f"{node.name} is not searched: its times and those of the other tables have no one zero.")
        elif not node.clock:
            cautions.append(f"{node.name} is not searched, as no time was found in it. If it has one, add --time.")
        elif own.ignored and not own.codes and not own.numbers:
            column, why = next(iter(own.ignored.items()))
            cautions.append(f"No column of {node.name} is searched ({column}: {why}). See its dimensionTypes.")
        elif unread := [column for column, why in own.ignored.items() if why == UNREADABLE]:
            cautions.append(f"{node.name}: {', '.join(unread)} is not searched: {UNREADABLE}. Save plain numbers.")
    return cautions


def _settings(nodes: list[Node], life: Life, static: list[str], settled: list[str]) -> dict[str, Any]:
    """static: the root's columns that could be searched. settled: those of them that are."""
    root = nodes[0]
    keys = {"birthDimension": life.birth, "startOfLifeDimension": life.start, "endOfLifeDimension": life.end}
    settings: dict[str, Any] = {key: reference(root.name, column) for key, column in keys.items() if column}
    settings |= TIMED_OPTIONS
    if has_few_series(nodes):
        settings["targetOccurrences"] = Noted("every", "The data is one series or a few, so each occurrence counts.")
        if scale := time_scale(nodes):
            settings["processTimeScale"] = Noted(scale, "The unit of windows and lengths, to suit the readings' pace.")
    if middle := next((node for node in nodes[1:] if node.key), None):
        settings["predictiveModelObject"] = suggested(middle.name, f"To explain what happens in each of {middle.name}.")
    if static:
        sets = [{}, {"autoSpaceDefinitions": [space(root.name, settled or static)]}]
        note = f"To search columns of {root.name} too. They have no time, so keep those that are known from the start."
        if settled:
            note = f"Beside all events, the columns of {root.name} that seem known from the start."
            if others := [column for column in static if column not in settled]:
                note += f" Add any of these that is too: {', '.join(others)}."
        settings["independentVariableSets"] = Noted(sets, note, is_active=bool(settled))
    return settings


def _late_object(late: LateStates, roles: dict[Node, Roles]) -> Node:
    """The table once more, timed so that its late states happen when they do. Moves them in `roles`."""
    node, table = late.node, late.node.table
    assert table
    again = Node(f"{node.name}_{late.suffix}", table, node.parent, node.foreign_key, time=late.column)
    others = [column for column in table.columns if column not in (*node.foreign_key, late.column, *late.states)]
    if late.column == node.time:
        again.last_values, others = {"by": node.time, "columns": late.states}, []
    roles[again] = Roles(late.states, ignored=dict.fromkeys(others, f"see {node.name}"), measurements=False)
    own, moved = roles[node], late.states or [late.column]
    codes, amounts = ([column for column in each if column not in moved] for each in (own.codes, own.numbers))
    roles[node] = Roles(codes, amounts, own.ignored | dict.fromkeys(moved, f"timed in {again.name}"), own.measurements)
    return again


def _late_states(nodes: list[Node], has_end: bool) -> list[LateStates]:
    """At most one for each new object. has_end: whether the end of observation is known already."""
    copied = None if has_end else copied_end(nodes)
    found = [*filter(None, [copied]), *period_ends(nodes), *filter(None, [copied_status(nodes)])]
    return list({(late.node, late.suffix): late for late in reversed(found)}.values())[::-1]


def _root_from_log(root: Node, below: list[Node]) -> list[str]:
    """Gives a root without a table the settled columns and age that its one log copies, and returns them."""
    logs = [node for node in below if node.depth == 1]
    if root.table or len(logs) != 1 or not (table := logs[0].table) or not logs[0].time:
        return []
    key = logs[0].foreign_key
    copied = [column for column in table.columns if column not in key and is_constant_within(table, column, key)]
    if kept := [*settled_columns(table, key, copied), *filter(None, [age_column(table, copied)])]:
        root.table, root.key, root.last_values = table, key, {"by": logs[0].time, "columns": kept}
    return kept


def _untimed(nodes: list[Node], roles: dict[Node, Roles], used: set[str]) -> Draft:
    root, *below = nodes
    static = _static_columns(root)
    warnings = ["No time was found, so causes cannot be told from effects. If there is one, add --time."] * bool(below)
    if root.table and not below:
        times = follow_up_times(root.table, static)
        roles[root] = Roles(ignored=dict.fromkeys(times, "the length of follow-up, which the outcome ends"))
        roles[root].ignored.update({column: "repeated ids" for column, _ in log_columns(root.table.source)})
        warnings += [f"{column} was taken for the length of follow-up, and is not searched." for column in times]
    outcomes = [column for column in static if column not in roles[root].ignored and is_named(column, names.OUTCOME)]
    target = root.name, (outcomes or static or ["COLUMN"])[-1]
    objects = [_object(node, roles[node], {}) for node in nodes]
    return Draft(
        "tables without times" if below else "one flat table", objects, target, {}, [], used, warnings=warnings
    )


def _outcome_hint(root: Node, life: Life, static: list[str]) -> str:
    """How to name a target that is a state of the instances at the end of their observation."""
    status = next((column for column in static if is_named(column, names.OUTCOME)), None)
    if not (status and life.end):
        return ""
    flags = " ".join(f"--target {shlex.quote(f'{root.name}.{text}')}" for text in (life.end, f"{status}=STATE"))
    return f"To explain a state at this time, use {flags}"


def generic(tables: list[Table], answers: Answers, unit: Unit | None = None) -> Draft:
    """`unit` is that of all numeric times, if the user gave one."""
    links = find_links(tables, answers)
    root, *below = nodes = series_tree(tables, links, answers) or find_tree(tables, links, answers)
    off_axis = settle_times(nodes, answers)
    roles = {node: _roles(node, links, node in off_axis, answers) for node in nodes}
    used = {node.name for node in nodes} | {link.parent.name for node in nodes for link in node.catalogues}
    if not any(node.time for node in below):
        return _untimed(nodes, roles, used)
    static = _static_columns(root)
    events = events_of(nodes)
    limits = Limits(root.table, root.key, events) if root.table and events else None
    life = limits.chosen(answers) if limits else Life()
    observed: dict[str, Any] = {}
    if not life.start and not life.end and (periods := period_table(nodes)):
        node, start, end = periods
        observed["observationPeriods"] = {"object": node.name, "start": start, "end": end}
        node.time, roles[node] = None, Roles()
        below.remove(node)
    elif not life.end and (exits := exit_table(nodes)):
        observed["endOfObservation"] = Noted("last_event", f"Each instance's record ends with its row in {exits.name}.")
    late = {_late_object(each, roles): each for each in _late_states(below, bool(life.end or observed))}
    for node, each in late.items():
        if each.ends_record and not (life.end or observed):
            observed["endOfObservation"] = Noted(
                "last_event", f"Each instance's record ends with its last row in {node.name}."
            )
    if hidden := [
        reference(n.name, column) for n, each in late.items() for column in each.states if not each.is_searched
    ]:
        observed["ignoreEvents"] = Noted([{"attribute": ref} for ref in hidden], "Outcomes: targets, and no causes.")
    static = [column for column in static if column not in (life.birth, life.start, life.end)]
    roles[root] = Roles(ignored={column: FUTURE for column in static if is_named(column, names.LATER)})
    common = common_unit(nodes, life)
    if (unit or common) == "CYCLE":  # cycles have no length, so they go with no other unit, and give no age
        unit, life = "CYCLE", replace(life, birth=None)
    warnings = [*_cautions(below, roles, off_axis), *doubts(nodes, limits, life)]
    warnings += [
        f"{', '.join(each.states)}: the same in all rows of an instance, so as a target it is timed by the last row."
        for node, each in late.items()
        if node.last_values
    ]
    searchable = [column for column in static if column not in roles[root].ignored]
    searchable = searchable or _root_from_log(root, below)
    settled = settled_columns(root.table, root.key, searchable) if root.table else []
    if root.table and not life.birth and (age := age_column(root.table, searchable)):
        adjusted = [*Config.model_fields["adjust_for"].default, reference(root.name, age)]
        observed["adjustFor"] = Noted(adjusted, "The old have more of most events, so age is adjusted for too.")
    objects = [_object(node, roles[node], _timed(node, life, unit, common)) for node in (*nodes, *late)]
    settings = observed | _settings(nodes, life, searchable, settled)
    if hint := _outcome_hint(root, life, static):
        settings["endOfLifeDimension"] = Noted(settings["endOfLifeDimension"], hint)
    # The table with the fewest rows is the likeliest to hold outcomes.
    coded = sorted(
        (n for n in reversed([*below, *late]) if n.clock and roles[n].codes),
        key=lambda n: n.table.rows if n.table else 0,
    )
    target = (coded[0].name, roles[coded[0]].codes[0]) if coded else (below[0].name, "COLUMN")
    return Draft("tables of events", objects, target, settings, [], used, warnings=warnings)
