"""`graph`: the causal network around the target, or the whole one."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import polars as pl

from causaldisc.api.job import Job, open_job
from causaldisc.api.options import Input, Options
from causaldisc.config.graph import DEPTH, GraphSettings, LinkSettings
from causaldisc.config.settings import Config
from causaldisc.graphs.result import Graph, Node
from causaldisc.graphs.truth import Accuracy, accuracy, read_truth
from causaldisc.output.graph import graph_files
from causaldisc.runtime.errors import InputError


@dataclass(frozen=True)
class GraphResult:
    """`accuracy` is None without a truth, and `folder` is None if nothing was written."""

    graph: Graph
    accuracy: Accuracy | None
    warnings: tuple[str, ...]
    folder: Path | None

    @property
    def edges(self) -> pl.DataFrame:
        """The rows of `edges.csv`."""
        return self.graph.edges

    @property
    def relatives(self) -> pl.DataFrame:
        """The rows of `relatives.csv`."""
        return self.graph.relatives


def graph(
    input: Input,
    *,
    depth: int = DEPTH,
    all: bool = False,
    truth: str | os.PathLike[str] | pl.DataFrame | None = None,
    links: str | os.PathLike[str] | pl.DataFrame | None = None,
    **options: Unpack[Options],
) -> GraphResult:
    """Find the edges within `depth` steps of the target, or `all` edges, and score them against a `truth` if given.

    `links` stands in for the source of the config's `graph.links`.
    """
    if depth < 1:
        raise InputError(f"--depth: {depth} reaches no node. Give 1 or more.")
    with open_job(input, **options) as job:
        job.hold()
        settings = _with_links(job.config, links)
        network = (_of_table if job.is_flat else _of_events)(job, settings, depth, all)
        scores = None
        if truth is not None:
            scores = accuracy(network, read_truth(truth if isinstance(truth, pl.DataFrame) else Path(truth), network))
        if job.folder:
            job.progress.stage("Drawing")
            job.publish("graph", graph_files(network), target=network.target, depth=depth, whole=network.whole)
        return GraphResult(network, scores, (*job.warnings, *network.warnings), job.folder)


def _with_links(config: Config, links: str | os.PathLike[str] | pl.DataFrame | None) -> GraphSettings:
    settings = config.graph
    if links is None:
        return settings
    source = links if isinstance(links, pl.DataFrame) else Path(links).absolute()
    linked = (settings.links or config.links or LinkSettings.model_validate({})).model_copy(update={"source": source})
    return settings.model_copy(update={"links": linked})


def _of_events(job: Job, settings: GraphSettings, depth: int, whole: bool) -> Graph:
    # Imported here, so that a flat table does not wait for the search core to load.
    from causaldisc.graphs.events.network import event_graph
    from causaldisc.graphs.events.opening import has_event_graph

    if has_event_graph(job.config, job.database):
        network = event_graph(job.config.but(graph=settings), job.database, job.engine, depth=depth, whole=whole)
        if least := job.config.min_cell_count:
            from causaldisc.output.masked import masked_event_edges

            network = replace(network, edges=masked_event_edges(network.edges, least))
        return network
    return _of_table(job, settings, depth, whole)


def _of_table(job: Job, settings: GraphSettings, depth: int, whole: bool) -> Graph:
    # Imported here, so that a graph of events does not wait for SciPy.
    from causaldisc.graphs.table import table_graph

    config, table = job.config, job.table()
    if settings.links:
        raise InputError(
            "graph.links: links carry events from one instance to another, but this graph is of one row an instance. "
            "Remove the key, or --links."
        )
    targets = sorted({selection.attribute.dimension for selection in config.target_selections})
    if job.is_flat and len(targets) > 1:
        raise InputError(f'--target: "{targets[0]}" and "{targets[1]}" are two columns. A graph has one at its centre.')
    target = (targets[0] if job.is_flat else "target") if targets else None
    job.progress.stage("Searching")
    network = table_graph(
        table,
        target,
        settings,
        significance=config.significance,
        depth=depth,
        whole=whole,
        seed=config.seed,
        engine=job.local_engine,
    )
    if config.min_cell_count:
        from causaldisc.output.masked import masked_table_edges

        network = replace(network, edges=masked_table_edges(network.edges, table, config.min_cell_count))
    if not job.is_flat:
        return replace(network, about=_about_flags(job, network))
    # Ids and ignored columns keep their places in the file, so that `.localgraph` numbers never shift.
    return replace(network, nodes=tuple(job.database.columns(job.database.model)))


def _about_flags(job: Job, network: Graph) -> dict[str, Node]:
    """What the nodes stand for in a table that was made from events."""
    from causaldisc.tabular.wide import state_of
    from causaldisc.variables.labels import labelled

    about = {}
    for name in sorted({*network.edges["cause"], *network.edges["effect"]}):
        if found := state_of(job.database, name):
            ref, state = found
            about[name] = Node(job.database.hierarchy(ref).label(state), ref.object, ref.dimension)
    if network.target and len(job.config.target_selections) == 1:
        [selection] = job.config.target_selections
        ref = selection.attribute
        label = ref.dimension if selection.is_whole else labelled(job.database, selection).describe()
        about[network.target] = Node(label, ref.object, ref.dimension)
    return about
