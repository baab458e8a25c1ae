"""A draft for tables of no known layout."""

from typing import Any

from causaldisc.data.kinds import guess
from causaldisc.scaffold import columns
from causaldisc.scaffold.draft import TIMED_OPTIONS, Draft, Noted, noted, reference, space, suggested
from causaldisc.scaffold.links import Key, Link, find_links
from causaldisc.scaffold.tables import Table, is_named
from causaldisc.scaffold.tree import Node, find_tree


def _spelt(key: Key) -> str | list[str]:
    return key[0] if len(key) == 1 else list(key)


def _catalogue(link: Link) -> dict[str, Any]:
    label = columns.label_column(link.parent, link.key)
    keys = {"key": link.key[0], "label": label, "levels": columns.level_columns(link.parent, [*link.key, label])}
    return {"dimension": link.foreign_key[0], **link.parent.settings, **{k: v for k, v in keys.items() if v}}


def _codes(node: Node) -> dict[str, list[str]]:
    if not node.table or not node.parent:
        return {"": []}
    listed = [link.foreign_key[0] for link in node.catalogues]
    return columns.code_columns(node.table, node.foreign_key, (*node.key, *node.foreign_key), listed)


def _object(node: Node, codes: list[str]) -> Any:
    """A node's entry in `objects`. `codes` are its columns that will be searched."""
    table = node.table
    if table is None:
        return Noted({"name": node.name}, "No table lists the instances, so they are the ids in the tables below.")
    item: dict[str, Any] = {"name": node.name, **table.settings} | ({"key": _spelt(node.key)} if node.key else {})
    if node.parent:
        item |= {"parent": node.parent.name, "foreignKey": _spelt(node.foreign_key)}
    if time := node.time:
        item["timeDimension"] = time
        if unit := columns.time_unit(table, time):
            item["timeUnit"] = Noted(unit, "A guess: check it.")
        if end := columns.end_time(table):
            item["endDimension"] = suggested(end, "Adds variables for events that are under way.")
    catalogues = {link.foreign_key[0]: _catalogue(link) for link in node.catalogues}
    for column in codes:
        if "levels" not in catalogues.get(column, ()) and (levels := columns.spelt_hierarchy(table, column)):
            catalogues[column] = catalogues.get(column, {"dimension": column}) | levels
    return item | ({"catalogues": list(catalogues.values())} if catalogues else {})


def _space(node: Node, codes: dict[str, list[str]]) -> Noted:
    """A node's entry in `autoSpaceDefinitions`, switched off where its rows may lie after the target."""
    definition, clock = space(node.name, codes[""]) if codes[""] else {"object": node.name}, node.clock
    if clock is None:
        return suggested(definition, f"{node.name} has no time, so its rows may lie after the target.")
    if clock is not node and clock.table and columns.end_time(clock.table):
        return suggested(
            definition, f"{node.name} is timed by the start of {clock.name}, but may be known only at its end."
        )
    if not codes[""]:
        definition = {"object": node.name, "exclusionPattern": [".*"]}  # counts its rows
    left_out = "; ".join(f"{', '.join(names)} ({why})" for why, names in codes.items() if why)
    return Noted(definition, left_out and f"Left out: {left_out}.")


def _life(root: Node) -> dict[str, Any]:
    """The keys that the root's own dates fill."""
    if not (table := root.table):
        return {}
    dates = [column for column in columns.calendar_times(table) if table.filled(column)]
    years = [column for column in table.columns if table.share(column, r"^(18|19|20)\d\d$") > 0.9]
    others = [column for column in dates if not is_named(column, columns.BIRTH)]
    options = {
        "birthDimension": [column for column in dates + years if is_named(column, columns.BIRTH)],
        "startOfLifeDimension": [c for c in others if is_named(c, columns.START) and table.filled(c) > 0.99],
        "endOfLifeDimension": [column for column in others if is_named(column, columns.END)],
    }
    return {key: reference(root.name, candidates[0]) for key, candidates in options.items() if candidates}


def _static_columns(root: Node) -> list[str]:
    kinds = guess(root.table.source, root.table.columns, of_events=False) if root.table else {}
    return [column for column, kind in kinds.items() if kind in ("category", "number") and column not in root.key]


def generic(tables: list[Table]) -> Draft:
    root, *below = nodes = find_tree(tables, find_links(tables))
    codes = {node.name: _codes(node) for node in nodes}
    objects = [_object(node, codes[node.name][""]) for node in nodes]
    used = {node.name for node in nodes} | {link.parent.name for node in nodes for link in node.catalogues}
    static = _static_columns(root)
    if not any(node.time for node in below):
        layout = "tables without times" if below else "one flat table"
        return Draft(layout, objects, (root.name, static[-1] if static else "COLUMN"), {}, [], used)
    spaces = [_space(node, codes[node.name]) for node in below]
    on_calendar = not any("timeUnit" in noted(item).value for item in objects)
    life = _life(root) if on_calendar else {}
    if static := [column for column in static if reference(root.name, column) not in life.values()]:
        note = f"A column of {root.name} has no time, and may hold the future. Add those that are known from the start."
        spaces.append(suggested(space(root.name, static), note))
    settings = life | TIMED_OPTIONS
    if middle := next((node for node in below if node.key), None):
        settings["predictiveModelObject"] = suggested(middle.name, f"To explain what happens in each of {middle.name}.")
    target = next(((node.name, column) for node in below for column in codes[node.name][""]), (below[0].name, "COLUMN"))
    return Draft("tables of events", objects, target, settings, spaces, used)
