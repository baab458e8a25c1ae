"""The edges and hidden nodes of an event graph, as they are shown."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from causaldisc.config.terms import Term
from causaldisc.graphs.events.causes import Arc, Findings
from causaldisc.graphs.events.nodes import Nodes
from causaldisc.graphs.result import Graph, Node
from causaldisc.study.study import Study
from causaldisc.variables.labels import age_step, lag, length

_SCHEMA = pl.Schema(
    {
        "cause": pl.String,
        "effect": pl.String,
        "directed": pl.Boolean,
        "strength": pl.Float64,
        "window": pl.String,
        "linked": pl.Boolean,
        "attributableEvents": pl.Float64,
        "likelihoodGain": pl.Float64,
        "and": pl.String,
        "tied": pl.String,
    }
)


class Edge(NamedTuple):
    arc: Arc
    is_directed: bool


def _window(term: Term | None, study: Study) -> str | None:
    """Short enough to label an edge."""
    if term is None or term.window is None:
        return None
    (far, near), unit = term.window, study.config.unit
    if term.under_way:
        return "under way"
    if far is None:
        when = f"over {length(-near, unit)}" if near else "any time"
    elif near:
        when = lag(study.grid, term.window, age_step(study.database, study.store, term.object))
    else:
        when = length(-far, unit)
    return when if term.at_least == 1 else f"{term.at_least:g} × in {when}"


def _row(nodes: Nodes, edge: Edge) -> tuple[object, ...]:
    arc, names = edge.arc, nodes.names
    when = _window(arc.term, nodes.study), bool(arc.term and arc.term.linked)
    figures = round(arc.attributable, 1), round(arc.gain, 1)
    partners, tied = (sorted(names[node] for node in others) for others in (arc.partners, arc.tied))
    others = " AND ".join(partners) or None, " OR ".join(tied) or None
    return names[arc.cause], names[arc.effect], edge.is_directed, round(arc.strength, 4), *when, *figures, *others


def _hidden_things(findings: Mapping[int, Findings]) -> list[set[int]]:
    """The states that each lies behind. Groups that have most of their states in common mark the same thing."""
    things: list[set[int]] = []
    groups = [{node, *group} for node, each in findings.items() for group in each.groups]
    for group in sorted(groups, key=lambda group: (-len(group), sorted(group))):
        if home := next((thing for thing in things if 2 * len(thing & group) > len(group)), None):
            home |= group
        else:
            things.append(group)
    return things


def as_graph(
    nodes: Nodes, edges: Sequence[Edge], findings: Mapping[int, Findings], depth: int, warnings: Sequence[str]
) -> Graph:
    about = {name: nodes.about(node) for node, name in enumerate(nodes.names)}
    free = (name for number in itertools.count(1) if (name := f"hidden {number}") not in about)
    things = dict(zip(free, _hidden_things(findings), strict=False))
    pairs = [(name, state) for name, thing in things.items() for state in sorted(nodes.names[node] for node in thing)]
    return Graph(
        nodes=tuple(nodes.names),
        edges=pl.DataFrame([_row(nodes, edge) for edge in edges], _SCHEMA, orient="row").sort("cause", "effect"),
        target=None if nodes.target is None else nodes.names[nodes.target],
        depth=depth,
        warnings=tuple(dict.fromkeys(warnings)),
        about=about | {name: Node(name, kind="hidden") for name in things},
        hidden=pl.DataFrame(pairs, {"cause": pl.String, "effect": pl.String}, orient="row"),
    )
