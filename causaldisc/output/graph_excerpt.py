"""Which edges of a graph a drawing of limited size shows."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from causaldisc.graphs.result import Graph

Edge = dict[str, Any]  # a row of a graph's edges
Link = tuple[str, str]  # a hidden node, and a state that it lies behind


def by_priority(graph: Graph) -> list[Edge]:
    """The edges at the target and then the others, each strongest first.

    In a graph around a target, an edge waits until those before it reach one of its ends. So every first part of the
    list hangs together.
    """

    def rank(edge: Edge) -> tuple[bool, float, str, str]:
        return graph.target not in ends(edge), -abs(edge["strength"] or 0), *ends(edge)

    edges = sorted(graph.edges.to_dicts(), key=rank)
    if graph.whole or graph.target is None:
        return edges
    waiting: dict[str, list[int]] = defaultdict(list)
    for place, edge in enumerate(edges):
        for node in ends(edge):
            waiting[node].append(place)
    ready = waiting.pop(graph.target, [])
    taken: dict[int, Edge] = {}
    while ready:
        place = heapq.heappop(ready)
        taken[place] = edges[place]
        for node in ends(edges[place]):
            for other in waiting.pop(node, ()):
                heapq.heappush(ready, other)
    return list((taken | dict(enumerate(edges))).values())


def hidden_links(graph: Graph, edges: Sequence[Edge], most: int | None = None) -> list[Link]:
    """Up to `most`: those of hidden nodes behind the target, then of those that lie behind most ends of `edges`."""
    links: list[Link] = [] if graph.hidden is None else graph.hidden.select("cause", "effect").rows()
    drawn = {node for edge in edges for node in ends(edge)}
    reach = Counter(node for node, state in links if state in drawn)
    at_target = {node for node, state in links if state == graph.target}

    def rank(link: Link) -> tuple[bool, int, str, bool, bool]:
        node, state = link
        return node not in at_target, -reach[node], node, state != graph.target, state not in drawn

    return sorted(links, key=rank)[:most]


def ends(edge: Edge) -> tuple[str, str]:
    return edge["cause"], edge["effect"]
