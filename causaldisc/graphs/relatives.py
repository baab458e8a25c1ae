"""How nodes stand to the target: strings of steps up (u) to a cause and down (d) to an effect."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

import polars as pl

Node = TypeVar("Node")

KINDS = {
    "u": "parent",
    "d": "child",
    "uu": "grandparent",
    "ud": "sibling",
    "du": "spouse",
    "dd": "grandchild",
    "uuu": "great-grandparent",
    "uud": "uncle or aunt",
    "udu": "parent of a sibling",
    "udd": "niece or nephew",
    "duu": "parent-in-law",
    "dud": "child of a spouse",
    "ddu": "spouse of a child",
    "ddd": "great-grandchild",
}


def within(start: Node, depth: int, neighbours: Callable[[Node], Iterable[Node]]) -> dict[Node, int]:
    """The distance of each node at most `depth` edges from `start`."""
    return within_layers(start, depth, lambda layer: (other for node in layer for other in neighbours(node)))


def within_layers(start: Node, depth: int, neighbours: Callable[[list[Node]], Iterable[Node]]) -> dict[Node, int]:
    """As `within`, where the neighbours of all nodes at one distance are found together."""
    distances, layer = {start: 0}, [start]
    while layer and (distance := distances[layer[0]] + 1) <= depth:
        layer = list(dict.fromkeys(other for other in neighbours(layer) if other not in distances))
        distances.update(dict.fromkeys(layer, distance))
    return distances


def relations(edges: pl.DataFrame, target: str, depth: int) -> dict[str, dict[str, bool]]:
    """For each relative, the strings of its shortest paths, and whether a path of directed edges spells each."""
    steps: dict[str, list[tuple[str, str, bool]]] = defaultdict(list)
    for cause, effect, directed in edges.select("cause", "effect", "directed").iter_rows():
        # An undirected edge counts as a step down from either end, so that a guess never names a cause.
        steps[effect].append((cause, "u" if directed else "d", directed))
        steps[cause].append((effect, "d", directed))
    distances = within(target, depth, lambda node: (step[0] for step in steps[node]))
    paths: dict[str, dict[str, bool]] = {node: {} for node in distances}
    paths[target][""] = True
    for node, distance in distances.items():
        for other, letter, directed in steps[node]:
            if distances.get(other) == distance + 1:
                for path, settled in paths[node].items():
                    paths[other][path + letter] = paths[other].get(path + letter, False) or (settled and directed)
    del paths[target]
    return paths


def relatives_frame(edges: pl.DataFrame, target: str | None, depth: int) -> pl.DataFrame:
    """One row a relative, nearest first. Of equally short paths a directed one is shown, and then one that goes up."""
    rows = []
    for node, paths in (relations(edges, target, depth) if target is not None else {}).items():
        (directed, relation), *others = sorted(((settled, path) for path, settled in paths.items()), reverse=True)
        kind = KINDS.get(relation, "distant relative")
        rows.append((node, relation, kind, directed, " ".join(path for _, path in others) or None))
    text = pl.String
    schema = pl.Schema({"variable": text, "relation": text, "kind": text, "directed": pl.Boolean, "also": text})
    frame = pl.DataFrame(rows, schema, orient="row")
    return frame.sort(pl.col("relation").str.len_chars(), "relation", "variable", descending=[False, True, False])
