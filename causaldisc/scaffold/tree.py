"""From links to one tree: its root, each table's parent, and the tables that are catalogues."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from causaldisc.runtime.arrays import Floats
from causaldisc.scaffold import names, owners, samples, timing
from causaldisc.scaffold.catalogues import label_column
from causaldisc.scaffold.links import (
    MOST_UNNAMED_ROWS,
    NEARLY_FULL,
    SURE,
    Link,
    all_ids,
    distinct_ids,
    found_share,
    reference_readings,
    sampled_ids,
)
from causaldisc.scaffold.lives import Events, Limits
from causaldisc.scaffold.questions import STRONG, WEAK, Answers, Reading, contenders
from causaldisc.scaffold.samples import Key
from causaldisc.scaffold.tables import Table, is_named

_WIDEST_LOOKUP = 8  # columns; a wider table with names and no time is taken to list instances, not codes
_WIDEST_OUTCOMES = 4  # columns: an id, a time, and one or two that say what happened
_LONG_LIST = 100  # rows; a table of codes without names is seldom so long
_WHOSE = "which column says whose event a row is?"


@dataclass(eq=False)
class Node:
    name: str
    table: Table | None  # None for a root that is just its children's ids
    parent: "Node | None" = None
    foreign_key: Key = ()
    key: Key = ()
    catalogues: list[Link] = field(default_factory=list)
    time: str | None = None
    last_values: dict[str, Any] | None = None  # as the config's key

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def clock(self) -> "Node | None":
        """The object whose time its rows take."""
        return self if self.time else self.parent and self.parent.clock

    @property
    def is_one_to_one(self) -> bool:
        """Whether no row of its parent has two of its rows."""
        return bool(self.table and self.table.distinct(*self.foreign_key) == len(self.table.sample))


def _child(table: Table, parent: Node, foreign_key: Key) -> Node:
    return Node(table.name, table, parent, foreign_key, time=timing.likely_time(table, foreign_key))


def events_of(nodes: list[Node]) -> list[Events]:
    """The events of the tables right below the root, on the time axis that most of them have."""
    events = [Events.of(n.table, n.foreign_key, n.time) for n in nodes if n.table and n.time and n.depth == 1]
    most = max(events, key=lambda each: len(each.times), default=None)
    return [each for each in events if most and each.are_dates == most.are_dates]


def _grown(nodes: list[Node], links: list[Link]) -> list[Node]:
    """Hangs each table under the deepest one that nearly all of its rows refer to."""
    placed = {node.table: node for node in nodes}
    while open_links := [link for link in links if link.parent in placed and link.child not in placed]:
        waiting = {link.child for link in open_links}
        # A table waits for those that it refers to; of two that refer to each other, the shorter goes first.
        child = min(waiting, key=lambda t: (any(k.child is t and k.parent in waiting for k in links), t.rows, t.name))
        # A table whose key is its parent's stands beside the others of that parent, and not above them.
        usable = [
            link
            for link in open_links
            if link.child is child and placed[link.parent].key in ((), link.key)
            if link.key != placed[link.parent].foreign_key
        ]
        if not usable:
            links = [link for link in links if link not in open_links or link.child is not child]
            continue
        best = max(
            usable,
            key=lambda k: (min(map(child.filled, k.foreign_key)) > NEARLY_FULL, placed[k.parent].depth, k.points),
        )
        placed[best.parent].key = best.key
        placed[child] = _child(child, placed[best.parent], best.foreign_key)
    return list(placed.values())


def _references(table: Table, holder: Table, column: str) -> list[Reading]:
    """The columns of a table that may hold the ids which `holder` has in `column`."""
    is_long = holder.rows > MOST_UNNAMED_ROWS
    is_named_so = column in table.columns and (is_long or owners.name_points(column) > 0)
    if is_named_so and not is_long and is_named(column, names.ROW_NUMBER):  # each table may have an "Id" of its own
        is_named_so = found_share(table, (column,), all_ids(holder, (column,))) > 0
    if is_named_so and not (samples.numbers_rows(table, column) and is_named(column, names.ROW_NUMBER)):
        return [Reading(column, 2 * SURE, samples.describe(table, column))]
    ids = (sampled_ids if is_long else distinct_ids)(holder, (column,))
    return reference_readings(table, holder, column, ids)


def _implied_root(seed: Table, column: str, tables: list[Table], links: list[Link]) -> list[Node]:
    """A root without a table, for the ids in one column, and the tables that surely hold those ids."""
    title = names.bare(column).removesuffix("id") if owners.name_points(column) > 0 else ""
    title = f"{title or 'instance'}s"
    root = Node(title if all(table.name != title for table in tables) else f"all {title}", None)
    holders = {seed: column}
    for table in tables:
        if table is not seed and (readings := _references(table, seed, column)):
            best = contenders(readings)[0]
            if best.column and best.points >= SURE:
                holders[table] = best.column
    # A table that refers to another of the holders, by another id, belongs under that one.
    below = {
        link.child
        for link in links
        if link.parent in holders and link.child.rows > link.parent.rows and link.key != (holders[link.parent],)
    }
    return [root, *(_child(t, root, (holders[t],)) for t in tables if t in holders and t not in below)]


@dataclass(frozen=True)
class _Option:
    nodes: list[Node]
    holder: Table  # with `column`, where the instances' ids are
    column: str | None
    is_subject: bool
    points: float

    @property
    def reach(self) -> tuple[int, int]:
        """How many tables of repeated events the tree holds, and their rows."""
        leaves = [node for node in self.nodes if not node.key and node.clock and not node.is_one_to_one]
        return len(leaves), sum(node.table.rows for node in leaves if node.table)


def _options(tables: list[Table], links: list[Link], barred: Collection[Table], answers: Answers) -> Iterator[_Option]:
    """Each tree that could be the data's. `barred` tables hold events, and so cannot be the root."""
    links = [link for link in links if link.parent not in barred or len(link.key) > 1]
    for table in (table for table in tables if table not in barred):
        nodes = _grown([Node(table.name, table)], links)
        children = [node for node in nodes if node.depth == 1 and node.table]
        if not children:
            yield _Option(nodes, table, None, False, owners.id_readings(table)[0].points)
            continue
        largest = max(children, key=lambda node: node.table.rows if node.table else 0)
        assert largest.table
        is_lookup = label_column(table, nodes[0].key) and len(table.columns) <= _WIDEST_LOOKUP
        is_lookup = is_lookup and not any(samples.is_date(table, column) for column in table.columns)
        found = min(k.found for k in links if k.parent is table and k.child in {node.table for node in children})
        points = owners.id_points(largest.table, largest.foreign_key[0]) + STRONG * (found + (not is_lookup) - 1)
        points += WEAK * (not is_lookup and table.rows >= _LONG_LIST)
        is_subject = is_named(table.name, names.SUBJECT) or any(map(names.names_subject, nodes[0].key))
        yield _Option(nodes, table, nodes[0].key[0], is_subject, points - WEAK * _names_outcomes(table, nodes[0].key))
    linked = {(link.child, column) for link in links for column in link.foreign_key}
    for table in tables:
        readings = owners.id_readings(table)
        said = answers.column("id", table)
        # A table that others refer to most often lists the instances, and what repeats in it are their properties.
        least = max(STRONG + WEAK, readings[0].points) if any(link.parent is table for link in links) else WEAK
        least = max(least, max(reading.points for reading in readings[1:] or readings) - 2 * STRONG)
        for reading in [Reading(said, least)] if said else readings:
            if reading.column and (table, reading.column) not in linked and reading.points >= least:
                nodes = _grown(_implied_root(table, reading.column, tables, links), links)
                yield _Option(nodes, table, reading.column, names.names_subject(reading.column), reading.points)


def _names_outcomes(table: Table, key: Key) -> bool:
    """Whether a narrow table says what happened, by its name or by one word that stands in every row."""
    others = [column for column in table.columns if column not in key and samples.numbers(table, column) is None]
    is_labelled = any(table.distinct(column) == 1 for column in others)
    is_named_so = is_named(table.name, names.OUTCOME) or any(is_named(c, r"outcome|^event$") for c in others)
    return len(table.columns) <= _WIDEST_OUTCOMES and (is_labelled or is_named_so)


def _holds_outcomes(nodes: list[Node]) -> bool:
    """Whether the root's rows are events themselves, of which no instance happens to have two."""
    root, events = nodes[0], events_of(nodes)
    if not root.table or not events or is_named(root.table.name, names.SUBJECT + "|cohort"):
        return False
    limits = Limits(root.table, root.key, events)
    life = limits.likely()
    if life.birth or (life.start and life.end) or not timing.likely_time(root.table, root.key):
        return False
    ids = all_ids(root.table, root.key)
    found = min(found_share(n.table, n.foreign_key, ids) for n in nodes if n.table and n.depth == 1)
    return _names_outcomes(root.table, root.key) or (found < samples.NEARLY_ALL and not life.start)


def _agrees(option: _Option, answers: Answers) -> int:
    """How many tables hang right under an option's root by the column that the user named."""
    below = (node for node in option.nodes if node.table and node.depth == 1)
    return sum(node.foreign_key == (answers.column("id", node.table),) for node in below if node.table)


def _best(options: list[_Option], answers: Answers) -> _Option:
    def first(among: list[_Option]) -> _Option:
        return max(
            among,
            key=lambda o: (_agrees(o, answers), o.reach, o.is_subject, round(o.points), len(o.nodes), _cells(o.holder)),
        )

    best = first(options)
    below = [node for node in best.nodes if node.table and node.depth == 1]
    if _agrees(best, answers) or not below:
        return best
    # Trees that reach as far may differ in the column by which the largest table hangs.
    log = max((node.table for node in below if node.table), key=_cells)
    by_column: dict[str | None, list[_Option]] = {}
    for option in options:
        for node in option.nodes:
            if node.table is log and node.depth == 1 and option.reach == best.reach:
                by_column.setdefault(node.foreign_key[0], []).append(option)
    readings = [
        Reading(column, first(among).points + STRONG * first(among).is_subject, samples.describe(log, column or ""))
        for column, among in by_column.items()
    ]
    if len(best.nodes) == 2 and not best.nodes[0].table:
        readings.append(owners.id_readings(log)[0])
    column = answers.choose("id", log, _WHOSE, readings)
    return first(by_column[column]) if column in by_column else _Option([Node(log.name, log)], log, None, False, 0)


def _cells(table: Table) -> int:
    return table.rows * len(table.columns)


def _could_be_timed(table: Table, axes: list[Floats]) -> bool:
    columns = [(column, samples.numbers(table, column)) for column in timing.candidates(table)]
    return any(timing.name_points(column) > 0 or samples.is_date(table, column) for column, _ in columns) or any(
        values is not None and timing.shares_axis(values, times) for _, values in columns for times in axes
    )


def _adopted(option: _Option, tables: list[Table], links: list[Link], answers: Answers) -> list[Node]:
    """The nodes, with each table under the root that refers to it. Asks where that, or its column, is in doubt."""
    nodes = list(option.nodes)
    root, placed = nodes[0], {node.table: node for node in nodes}
    if not option.column or len(root.key) > 1:
        return nodes
    catalogues = {k.parent for k in links if k.child in placed and k.foreign_key != placed[k.child].foreign_key}
    axes = [events.times for events in events_of(nodes)]
    for table in tables:
        node = placed.get(table)
        is_settled = node.depth != 1 if node else table in catalogues and not answers.has("id", table)
        if table is option.holder or is_settled:
            continue
        # Weak evidence is worth a question only if the table could hold events.
        least = WEAK if node or _could_be_timed(table, axes) else SURE
        readings = [reading for reading in _references(table, option.holder, option.column) if reading.points >= least]
        apart = Reading(None, WEAK, "it does not belong with the other tables")
        question = f"which column holds the ids of {option.holder.name}.{option.column}?"
        column = answers.choose("id", table, question, [*readings, apart])
        if node and column:
            node.foreign_key, node.time = (column,), timing.likely_time(table, (column,))
        elif column:
            nodes.append(_child(table, root, (column,)))
        elif node and answers.has("id", table) and not node.key:
            nodes.remove(node)
    return nodes


def find_tree(tables: list[Table], links: list[Link], answers: Answers) -> list[Node]:
    """The objects, parents first, each with the time that its own values suggest."""
    barred: set[Table] = set()
    best = _best(list(_options(tables, links, barred, answers)), answers)
    while _holds_outcomes(best.nodes):
        barred.add(best.holder)
        options = [option for option in _options(tables, links, barred, answers) if len(option.nodes) > 2]
        if not options:
            break
        best = _best(options, answers)
    nodes = _adopted(best, tables, links, answers)
    in_tree = {node.table for node in nodes}
    for node in nodes:
        outward = (link for link in links if link.child is node.table and link.parent not in in_tree)
        by_column = {k.foreign_key: k for k in sorted(outward, key=lambda k: k.points) if len(k.key) == 1}
        node.catalogues = [link for key, link in by_column.items() if key[0] not in (*node.key, *node.foreign_key)]
    return nodes
