"""Links between instances, as a stream in which each instance holds the events of its neighbours."""

from dataclasses import replace

import numpy as np
import polars as pl

from causaldisc.cohort.timeline import spread
from causaldisc.config.graph import LinkSettings
from causaldisc.data.events import Events, arrange
from causaldisc.data.records import Records
from causaldisc.data.values import as_keys
from causaldisc.graphs.events.nodes import Family, Nodes, listed
from causaldisc.runtime.arrays import Indices
from causaldisc.runtime.errors import InputError

MOST_LINKED = 50_000_000
_PLACE = "graph.links"


def read_links(settings: LinkSettings, records: Records, warnings: list[str]) -> Indices:
    """(links, 2): each pair of linked instances, both ways round, in order."""
    source = records.database.tree.side_table(settings, f"{_PLACE}.source")
    first_two = source.schema.names()[:2]
    columns = [given or usual for given, usual in zip((settings.from_, settings.to), first_two, strict=False)]
    if len(set(columns)) < 2:
        raise InputError(f'{_PLACE}: {source.name} gives only "{columns[0]}". A link needs two columns of ids.')
    frame = source.read(columns)
    pairs = np.column_stack([records.instances.index.locate(as_keys(column.to_frame())) for column in frame])
    is_known = (pairs >= 0).all(axis=1)
    if not is_known.any():
        ids = records.ids.head(3).cast(pl.String).to_list()
        raise InputError(
            f'{_PLACE}: no row of {source.name} joins two of {records.database.model} by "{columns[0]}" and '
            f'"{columns[1]}". Their ids look like {ids}. Name the columns of ids as "from" and "to".'
        )
    if not is_known.all():
        warnings.append(f"{source.name}: {(~is_known).sum():,} links name an unknown instance, and are left out.")
    pairs = pairs[is_known & (pairs[:, 0] != pairs[:, 1])]
    return np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0)


def add_linked(nodes: Nodes, family: Family, links: Indices) -> None:
    """Gives a family the terms "a linked instance had this state"."""
    store, space = nodes.study.store, family.spaces[0]
    events = listed(store, space.aggregation)
    starts = np.searchsorted(events.instance, np.arange(len(store.records) + 1))
    sizes = np.diff(starts)[links[:, 1]]
    if sizes.sum() > MOST_LINKED:
        raise InputError(
            f"{_PLACE}: the links pass on {sizes.sum():,} events of {family.object}, over the limit of "
            f"{MOST_LINKED:,}. Keep fewer links, or a shorter period."
        )
    column = (family.dimension,)

    def of_shard(first: int, end: int) -> Events:
        in_shard = slice(*np.searchsorted(links[:, 0], [first, end]))
        link, step = spread(sizes[in_shard])
        taken = starts[links[in_shard, 1]][link] + step
        bounds, times, order = arrange(links[in_shard, 0][link] - first, None, events.time[taken], end - first)
        return Events(bounds, times, 1, {column: events.cell[taken if order is None else taken[order]]})

    cells = np.arange(space.aggregation.cells + 1, dtype=np.int32)
    aggregation = replace(
        space.aggregation, stream=store.add(of_shard), column=column, cell_starts=cells, cell_ids=cells[:-1]
    )
    nodes.add_space(family, replace(space, aggregation=aggregation))
