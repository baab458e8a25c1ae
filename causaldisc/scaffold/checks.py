"""A draft held against the data: what the build would drop or refuse if a guess were wrong."""

from collections.abc import Iterator

from causaldisc.config.objects import Object
from causaldisc.data.clocks import new_clock
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold import samples
from causaldisc.scaffold.links import MOST_UNNAMED_ROWS, all_ids, found_share
from causaldisc.scaffold.lives import Life, Limits
from causaldisc.scaffold.tree import Node

_TOLERATED = 0.05  # the share of rows that slips may explain


def _of_table(node: Node) -> Iterator[str]:
    table, parent = node.table, node.parent
    if not table or not parent:
        return
    if parent.table and parent.table.rows <= MOST_UNNAMED_ROWS:
        absent = 1 - found_share(table, node.foreign_key, all_ids(parent.table, parent.key))
        if absent > _TOLERATED:
            columns = ", ".join(node.foreign_key)
            yield f"{node.name}: {absent:.0%} of the ids in {columns} are not in {parent.name}. Check the link."
    if node.time and (untimed := 1 - table.filled(node.time)) > _TOLERATED:
        yield f"{node.name}: {untimed:.0%} of the rows have no {node.time}, and will be left out."
    if node.time and samples.is_date(table, node.time):
        try:
            new_clock(table.source, node.time, Object(name=node.name), node.name, None)
        except InputError as error:
            yield str(error)


def doubts(nodes: list[Node], limits: Limits | None, life: Life) -> Iterator[str]:
    """Warnings about the links, the times and the limits of observation."""
    for node in nodes:
        yield from _of_table(node)
    if limits and life.end and len(gaps := limits.gaps(life.end)) and (late := (gaps > 0).mean()) > _TOLERATED:
        yield f"{late:.0%} of the events lie after {life.end}, which was taken for the end of observation. Check it."
    if limits and life.start and len(gaps := limits.gaps(life.start)) and (gaps >= 0).mean() < _TOLERATED:
        yield f"Hardly an event lies after {life.start}, which was taken for the start of observation. Check it."
