"""Links between instances, as streams in which each instance holds the events of its neighbours."""

import numpy as np

from causaldisc.config.graph import LinkSettings
from causaldisc.config.settings import Config
from causaldisc.data.events import Column, Events, Shard, arrange
from causaldisc.data.reading import LINKED
from causaldisc.data.records import Records
from causaldisc.data.store import Store
from causaldisc.data.values import as_keys
from causaldisc.runtime.arrays import Indices, Numbers
from causaldisc.runtime.errors import InputError

MOST_LINKED = 50_000_000  # events of one object that the links may pass on; they are put together in memory


def _read_links(settings: LinkSettings, records: Records, place: str) -> Indices:
    """(n_links, 2) each pair of linked instances, both ways round, in order."""
    source = records.database.tree.side_table(settings, f"{place}.source")
    first_two = source.schema.names()[:2]
    columns = [given or usual for given, usual in zip((settings.from_, settings.to), first_two, strict=False)]
    if len(set(columns)) < 2:
        raise InputError(f'{place}: {source.name} gives only "{columns[0]}". A link needs two columns of ids.')
    frame = source.read(columns)
    pairs = np.column_stack([records.instances.index.locate(as_keys(column.to_frame())) for column in frame])
    is_known = (pairs >= 0).all(axis=1)
    if not is_known.any():
        ids = records.ids.head(3).cast(str).to_list()
        raise InputError(
            f'{place}: no row of {source.name} joins two of {records.database.model} by "{columns[0]}" and '
            f'"{columns[1]}". Their ids look like {ids}. Name the columns of ids as "from" and "to".'
        )
    warning = f"{source.name}: {(~is_known).sum():,} links name an unknown instance, and are left out."
    records.warnings += [warning] * (not is_known.all())
    pairs = pairs[is_known & (pairs[:, 0] != pairs[:, 1])]
    return np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0)


def _listed(shard: Shard, instances: Indices, numbers: Indices, name: str, columns: list[Column]) -> Numbers:
    """(n_events, 2 + n_columns) of each event of these instances: its instance's number, its time and its codes."""
    events = shard[name].of_instances(instances)
    return np.column_stack([numbers[events.owners()], events.ticks(), *(events.columns[key][:] for key in columns)])


def _add_stream(store: Store, name: str, links: Indices, place: str) -> None:
    columns, linked = sorted(store.requests[name].coded), np.unique(links[:, 0]).astype(np.int32)
    owners, times, *codes = store.gather(_listed, linked, [linked], name, columns).T
    starts = np.searchsorted(owners, np.arange(len(store.records) + 1))
    sizes = np.diff(starts)[links[:, 1]]
    if sizes.sum() > MOST_LINKED:
        raise InputError(
            f"{place}: the links pass on {sizes.sum():,} events of {name}, over the limit of {MOST_LINKED:,}. Keep "
            "fewer links, or a shorter period."
        )

    def of_shard(first: int, end: int) -> Events:
        part = slice(*np.searchsorted(links[:, 0], [first, end]))
        (takers, givers), counts = links[part].T, sizes[part]
        taken = np.repeat(starts[givers] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        bounds, in_order, order = arrange(np.repeat(takers - first, counts), None, times[taken], end - first)
        taken = taken if order is None else taken[order]
        return Events(bounds, in_order, 1, {k: v[taken].astype(np.int32) for k, v in zip(columns, codes, strict=True)})

    store.add(of_shard, name + LINKED)


def add_linked_streams(store: Store, config: Config) -> None:
    """Adds the stream LINKED of each object whose request asks for it. Hidden events are not passed on."""
    if not (names := [name for name, request in store.requests.items() if request.with_links]):
        return
    if config.links is None:
        raise InputError("links: is missing, but a variable is about linked instances. Name the table of links.")
    place = "graph.links" if config.links is config.graph.links else "links"
    links = _read_links(config.links, store.records, place)
    for name in names:
        _add_stream(store, name, links, place)
