"""Which edges of a graph a drawing of limited size shows."""

import heapq
from collections import defaultdict
from typing import Any

from causaldisc.graphs.result import Graph

Edge = dict[str, Any]  # a row of a graph's edges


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


def ends(edge: Edge) -> tuple[str, str]:
    return edge["cause"], edge["effect"]
