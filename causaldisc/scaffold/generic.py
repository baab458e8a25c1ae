"""A draft for tables of no known layout."""

import shlex
from dataclasses import replace
from typing import Any

from causaldisc.config.units import Unit
from causaldisc.data.kinds import guess
from causaldisc.scaffold import columns, names, timing
from causaldisc.scaffold.axis import common_unit, settle_times
from causaldisc.scaffold.catalogues import listed_catalogue, spelt_hierarchy
from causaldisc.scaffold.checks import doubts
from causaldisc.scaffold.columns import FUTURE, Roles
from causaldisc.scaffold.copies import CopiedEnd, copied_end
from causaldisc.scaffold.draft import TIMED_OPTIONS, Draft, Noted, reference, space, suggested
from causaldisc.scaffold.follow_up import exit_table, period_table
from causaldisc.scaffold.links import find_links
from causaldisc.scaffold.lives import Life, Limits
from causaldisc.scaffold.long_tables import with_measurements
from causaldisc.scaffold.questions import Answers
from causaldisc.scaffold.samples import Key, is_date
from causaldisc.scaffold.tables import Table, is_named
from causaldisc.scaffold.tree import Node, events_of, find_tree


def _spelt(key: Key) -> str | list[str]:
    return key[0] if len(key) == 1 else list(key)


def _roles(node: Node, is_off_axis: bool, answers: Answers) -> Roles:
    table, clock = node.table, node.clock
    if not table or not node.parent:
        return Roles()
    taken = (*node.key, *node.foreign_key, *filter(None, [node.time]))
    listed = [link.foreign_key[0] for link in node.catalogues]
    roles = columns.roles(table, node.foreign_key, node.time, taken, listed)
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


def _object(node: Node, roles: Roles, timed: dict[str, Any]) -> Any:
    """A node's entry in `objects`. `timed` holds its keys about time."""
    table = node.table
    if table is None:
        return Noted({"name": node.name}, "No table lists the instances, so they are the ids in the tables below.")
    item: dict[str, Any] = {"name": node.name, **table.settings} | ({"key": _spelt(node.key)} if node.key else {})
    if node.parent:
        item |= {"parent": node.parent.name, "foreignKey": _spelt(node.foreign_key)}
    item |= timed | _types(table, roles)
    if (long := roles.measurements) is not None:
        item["measurements"] = long and {"name": long.name, "value": _spelt(long.value)}
    catalogues = {k.foreign_key[0]: listed_catalogue(k.foreign_key[0], k.parent, k.key) for k in node.catalogues}
    for column in roles.codes:
        if "levels" not in catalogues.get(column, ()) and (levels := spelt_hierarchy(table, column)):
            catalogues[column] = catalogues.get(column, {"dimension": column}) | levels
    return item | ({"catalogues": list(catalogues.values())} if catalogues else {})


def _timed(node: Node, life: Life, given: Unit | None, common: Unit | None) -> dict[str, Any]:
    table = node.table
    if table and node.time:
        keys = {"timeDimension": node.time, **_unit(table, node.time, given, common)}
        if end := timing.end_time(table, node.time):
            keys["endDimension"] = suggested(end, "Adds variables for events that are under way.")
        return keys
    limit = life.end or life.start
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
    return cautions


def _settings(nodes: list[Node], life: Life, static: list[str]) -> dict[str, Any]:
    root = nodes[0]
    keys = {"birthDimension": life.birth, "startOfLifeDimension": life.start, "endOfLifeDimension": life.end}
    settings: dict[str, Any] = {key: reference(root.name, column) for key, column in keys.items() if column}
    settings |= TIMED_OPTIONS
    if middle := next((node for node in nodes[1:] if node.key), None):
        settings["predictiveModelObject"] = suggested(middle.name, f"To explain what happens in each of {middle.name}.")
    if static:
        note = f"To search columns of {root.name} too. They have no time, so keep those that are known from the start."
        sets = [{}, {"autoSpaceDefinitions": [space(root.name, static)]}]
        settings["independentVariableSets"] = suggested(sets, note)
    return settings


def _end_object(copied: CopiedEnd, roles: dict[Node, Roles]) -> Node:
    """The table once more, timed by its end, so that a final state happens then. Adds its `roles`."""
    node, table = copied.node, copied.node.table
    assert table
    ends = Node(f"{node.name}_end", table, node.parent, node.foreign_key, time=copied.column)
    others = [column for column in table.columns if column not in (*node.foreign_key, copied.column, *copied.states)]
    roles[ends] = Roles(copied.states, ignored=dict.fromkeys(others, f"searched in {node.name}"), measurements=False)
    return ends


def _outcome_hint(root: Node, life: Life, static: list[str]) -> str:
    """How to name a target that is a state of the instances at the end of their observation."""
    status = next((column for column in static if is_named(column, names.OUTCOME)), None)
    if not (status and life.end):
        return ""
    flags = " ".join(f"--target {shlex.quote(f'{root.name}.{text}')}" for text in (life.end, f"{status}=STATE"))
    return f"To explain a state at this time, use {flags}"


def generic(tables: list[Table], answers: Answers, unit: Unit | None = None) -> Draft:
    """`unit` is that of all numeric times, if the user gave one."""
    root, *below = nodes = find_tree(tables, find_links(tables, answers), answers)
    off_axis = settle_times(nodes, answers)
    roles = {node: _roles(node, node in off_axis, answers) for node in nodes}
    used = {node.name for node in nodes} | {link.parent.name for node in nodes for link in node.catalogues}
    static = _static_columns(root)
    if not any(node.time for node in below):
        layout = "tables without times" if below else "one flat table"
        objects = [_object(node, roles[node], {}) for node in nodes]
        warnings = ["No time was found, so causes cannot be told from effects. If there is one, add --time."]
        target = root.name, static[-1] if static else "COLUMN"
        return Draft(layout, objects, target, {}, [], used, warnings=warnings if below else [])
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
    elif not life.end and (copied := copied_end(nodes)):
        ends = _end_object(copied, roles)
        nodes.append(ends)
        below.append(ends)
        observed["endOfObservation"] = Noted("last_event", f"Each instance's record ends with its row in {ends.name}.")
    static = [column for column in static if column not in (life.birth, life.start, life.end)]
    roles[root] = Roles(ignored={column: FUTURE for column in static if is_named(column, names.LATER)})
    common = common_unit(nodes, life)
    if (unit or common) == "CYCLE":  # cycles have no length, so they go with no other unit, and give no age
        unit, life = "CYCLE", replace(life, birth=None)
    objects = [_object(node, roles[node], _timed(node, life, unit, common)) for node in nodes]
    settings = observed | _settings(nodes, life, [column for column in static if column not in roles[root].ignored])
    if hint := _outcome_hint(root, life, static):
        settings["endOfLifeDimension"] = Noted(settings["endOfLifeDimension"], hint)
    # The table with the fewest rows is the likeliest to hold outcomes.
    coded = sorted(
        (n for n in reversed(below) if n.clock and roles[n].codes), key=lambda n: n.table.rows if n.table else 0
    )
    target = (coded[0].name, roles[coded[0]].codes[0]) if coded else (below[0].name, "COLUMN")
    warnings = [*_cautions(below, roles, off_axis), *doubts(nodes, limits, life)]
    return Draft("tables of events", objects, target, settings, [], used, warnings=warnings)
