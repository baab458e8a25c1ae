"""Prior knowledge, checked against the nodes that exist."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from causaldisc.config.graph import GraphSettings
from causaldisc.runtime.errors import InputError, suggest


@dataclass(frozen=True)
class Knowledge:
    """Which (cause, effect) pairs must be edges, and which cannot be."""

    required: frozenset[tuple[str, str]] = frozenset()
    forbidden: frozenset[tuple[str, str]] = frozenset()
    tiers: Mapping[str, int] = field(default_factory=dict)

    def allows(self, cause: str, effect: str) -> bool:
        """Whether `cause` may point to `effect`."""
        backwards = cause in self.tiers and effect in self.tiers and self.tiers[cause] > self.tiers[effect]
        return not backwards and (cause, effect) not in self.forbidden


def resolve_knowledge(settings: GraphSettings, nodes: Collection[str], *, acyclic: bool = True) -> Knowledge:
    """Refuse unknown names and contradictions. Events unfold in time, so their graphs need not be `acyclic`."""
    known = set(nodes)
    _check_names("requiredEdges", settings.required_edges, known)
    _check_names("forbiddenEdges", settings.forbidden_edges, known)
    _check_names("tiers", settings.tiers, known)
    tiers: dict[str, int] = {}
    for tier, names in enumerate(settings.tiers):
        for name in names:
            if tiers.setdefault(name, tier) != tier:
                raise InputError(f'graph.tiers[{tier}]: "{name}" is also in tiers[{tiers[name]}]. Keep it in one tier.')
    knowledge = Knowledge(frozenset(settings.required_edges), frozenset(settings.forbidden_edges), tiers)
    for index, (cause, effect) in enumerate(settings.required_edges):
        if not knowledge.allows(cause, effect):
            rival = "forbiddenEdges" if (cause, effect) in knowledge.forbidden else "tiers"
            raise InputError(
                f'graph.requiredEdges[{index}]: "{cause}" → "{effect}" is ruled out by graph.{rival}. '
                "Remove one of the two."
            )
    if acyclic:
        _check_acyclic(settings.required_edges)
    return knowledge


def _check_names(key: str, groups: Iterable[Iterable[str]], known: set[str]) -> None:
    for index, names in enumerate(groups):
        for name in names:
            if name not in known:
                raise InputError(f'graph.{key}[{index}]: "{name}" is not a node of the graph.{suggest(name, known)}')


def _check_acyclic(edges: Iterable[tuple[str, str]]) -> None:
    sorter = TopologicalSorter[str]()
    for cause, effect in edges:
        sorter.add(effect, cause)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " → ".join(f'"{name}"' for name in error.args[1])
        raise InputError(f"graph.requiredEdges: {cycle} is a cycle. Remove one of its edges.") from None
