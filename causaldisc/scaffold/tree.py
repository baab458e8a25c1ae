"""From links to one tree: its root, each table's parent, and the tables that are catalogues."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from causaldisc.scaffold.columns import event_time, label_column
from causaldisc.scaffold.links import ID, NEARLY_FULL, Key, Link, bare, linkable
from causaldisc.scaffold.tables import Table, is_named

_SUBJECT = r"patient|person|people|subject|member|customer|client|user|account|machine|device|asset|\bcase|\bunit\b"
_LEAST_FILLED = 0.9  # the share of rows that must have an id for it to stand for the instances
_LEAST_ROWS_PER_ID = 1.5  # with fewer, the id numbers the events themselves
_WIDEST_LOOKUP = 8  # columns; a wider table with names and no time is taken to list instances, not codes


@dataclass
class Node:
    name: str
    table: Table | None  # None for a root that is just its children's ids
    parent: "Node | None" = None
    foreign_key: Key = ()
    key: Key = ()
    catalogues: list[Link] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def time(self) -> str | None:
        return event_time(self.table) if self.table and self.parent else None

    @property
    def clock(self) -> "Node | None":
        """The object whose time its rows take."""
        return self if self.time else self.parent and self.parent.clock


def _grown(nodes: list[Node], links: list[Link]) -> list[Node]:
    """Hangs each table under the deepest one that nearly all of its rows refer to."""
    placed = {node.table: node for node in nodes}
    while open_links := [link for link in links if link.parent in placed and link.child not in placed]:
        waiting = {link.child for link in open_links}
        # A table waits for those that it refers to; of two that refer to each other, the shorter goes first.
        child = min(waiting, key=lambda t: (any(k.child is t and k.parent in waiting for k in links), t.rows, t.name))
        usable = [k for k in open_links if k.child is child and placed[k.parent].key in ((), k.key)]
        if not usable:
            links = [link for link in links if link not in open_links or link.child is not child]
            continue
        best = max(usable, key=lambda k: (min(map(child.filled, k.foreign_key)) > NEARLY_FULL, placed[k.parent].depth))
        placed[best.parent].key = best.key
        placed[child] = Node(child.name, child, placed[best.parent], best.foreign_key)
    return list(placed.values())


def _implied_roots(tables: list[Table], links: list[Link]) -> Iterator[tuple[list[Node], str, int]]:
    """Roots without a table, for each id that repeats in a table of events. Each with its column and size."""
    linked = {(link.child, column) for link in links for column in link.foreign_key}
    holders_by_id: dict[str, list[tuple[Table, str]]] = {}
    for table in tables:
        for column in linkable(table):
            is_id = is_named(column, ID) or is_named(column, f"({_SUBJECT})$")
            if is_id and (table, column) not in linked and table.filled(column) > _LEAST_FILLED:
                holders_by_id.setdefault(bare(column), []).append((table, column))
    for name, holders in holders_by_id.items():
        if any(event_time(t) and 1 < t.distinct(column) <= len(t.sample) / _LEAST_ROWS_PER_ID for t, column in holders):
            title = name.removesuffix("id") or "instance"
            root = Node(f"{title}s" if all(t.name != f"{title}s" for t in tables) else f"all {title}s", None)
            # A table that refers to another of the holders belongs under that one.
            id_columns = dict(holders)
            below = {link.child for link in links if link.parent in id_columns and link.child.rows > link.parent.rows}
            children = [Node(t.name, t, root, (column,)) for t, column in id_columns.items() if t not in below]
            yield [root, *children], holders[0][1], max(t.distinct(column) for t, column in holders)


def find_tree(tables: list[Table], links: list[Link]) -> list[Node]:
    """The objects, parents first. The best root reaches the most events, and is no mere list of codes."""
    options: list[tuple[tuple[float, ...], list[Node]]] = []

    def consider(nodes: list[Node], name: str, rank: int, size: int) -> None:
        nodes = _grown(nodes, links)
        timed = sum(bool(node.clock) for node in nodes if not node.key and node.table)
        is_subject = len(nodes) > 1 and is_named(name, _SUBJECT)
        options.append(((timed, is_subject, rank if len(nodes) > 1 else 1, len(nodes), size), nodes))

    for table in tables:
        is_lookup = label_column(table, ()) and not event_time(table) and len(table.columns) <= _WIDEST_LOOKUP
        consider([Node(table.name, table)], table.name, 0 if is_lookup else 2, table.rows * len(table.columns))
    for nodes, column, size in _implied_roots(tables, links):
        consider(nodes, column, 1, size)
    nodes = max(options, key=lambda option: option[0])[1]
    in_tree = {node.table for node in nodes}
    for node in nodes:
        outward = (link for link in links if link.child is node.table and link.parent not in in_tree)
        by_column = {link.foreign_key: link for link in outward if len(link.key) == 1}
        node.catalogues = [link for key, link in by_column.items() if key[0] not in (*node.key, *node.foreign_key)]
    return nodes
