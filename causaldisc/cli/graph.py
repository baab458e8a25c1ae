"""The `graph` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import causaldisc
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, with_options


@with_options
def graph(
    input: InputArgument,
    options: dict[str, Any],
    depth: Annotated[int | None, typer.Option(help="How many edges from the target to go. Default: 3.")] = None,
    whole: Annotated[bool, typer.Option("--all", help="Find the whole graph; needs no target.")] = False,
    truth: Annotated[Path | None, typer.Option(help="Known edges (CSV or .localgraph) to score against.")] = None,
    links: Annotated[Path | None, typer.Option(help="For events: a table of pairs of linked instances.")] = None,
) -> None:
    """Find the causal network around the target, or the whole one."""
    reach: dict[str, Any] = {} if depth is None else {"depth": depth}
    result = causaldisc.graph(input, all=whole, truth=truth, links=links, **reach, **options)
    console.warn(result.warnings)
    # Imported here, so that --help does not wait for Polars.
    from causaldisc.output.graph_nodes import Titles

    titles = Titles(result.graph.about)
    edges, relatives = titles.put_in(result.edges), titles.put_in(result.relatives)
    target = None if result.graph.target is None else titles[result.graph.target]
    if len(relatives):
        console.show(relatives.drop("also"), f"Relatives of {target}")
    elif target is not None:
        console.say(f"No edge was found at {target}.")
    if whole and len(edges):
        console.show(
            edges.sort("strength", descending=True, nulls_last=True, maintain_order=True), "Strongest edges", most=20
        )
    console.say(f"Edges: {len(edges):,}, of which undirected: {len(edges.filter(directed=False)):,}.")
    if scores := result.accuracy:
        locanet = "" if scores.locanet is None else f", LOCANET score {scores.locanet:.3f}"
        console.say(f"Precision {scores.precision:.3f}, recall {scores.recall:.3f}, F {scores.f1:.3f}{locanet}")
    console.say(f"Results: {result.folder}")
