"""Which arrows of a graph are shared by every graph that fits the data and the prior knowledge as well."""

from collections import defaultdict
from collections.abc import Collection

Arc = tuple[int, int]


def settled_arcs(arcs: Collection[Arc], known: Collection[Arc], doubtful: Collection[Arc]) -> set[Arc]:
    """The `known` arcs, colliders with no `doubtful` arc, and all that Meek's four rules derive from them."""
    adjacent: dict[int, set[int]] = defaultdict(set)
    parents: dict[int, set[int]] = defaultdict(set)
    for cause, effect in arcs:
        adjacent[cause].add(effect)
        adjacent[effect].add(cause)
        if (cause, effect) not in doubtful:
            parents[effect].add(cause)
    into: dict[int, set[int]] = defaultdict(set)
    for cause, effect in arcs:
        if (cause, effect) in known or (cause in parents[effect] and parents[effect] - adjacent[cause] - {cause}):
            into[effect].add(cause)

    def forced(cause: int, effect: int) -> bool:
        beside = into[effect] & adjacent[cause]
        return (cause, effect) not in doubtful and bool(
            into[cause] - adjacent[effect]
            or any(cause in into[middle] for middle in beside)
            or any(beside - adjacent[middle] - {middle} for middle in beside if (middle, cause) not in arcs)
            or any((into[middle] & adjacent[cause]) - adjacent[effect] for middle in beside)
        )

    while derived := [(cause, effect) for cause, effect in arcs if cause not in into[effect] and forced(cause, effect)]:
        for cause, effect in derived:
            into[effect].add(cause)
    return {(cause, effect) for cause, effect in arcs if cause in into[effect]}
