"""The causal graph of event data: a build for each state that it reaches, and a direction for each edge."""

from collections.abc import Collection, Iterable
from contextlib import closing

import numpy as np

from causaldisc.config.graph import DEPTH
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.graphs.events.causes import Arc, Findings, direct_causes
from causaldisc.graphs.events.edges import Edge, as_graph
from causaldisc.graphs.events.nodes import Nodes
from causaldisc.graphs.events.opening import open_for_graph
from causaldisc.graphs.events.order import following
from causaldisc.graphs.events.studies import node_study
from causaldisc.graphs.knowledge import resolve_knowledge
from causaldisc.graphs.relatives import within_layers
from causaldisc.graphs.result import Graph
from causaldisc.pipeline.each import in_turn, significance_of_each
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.memory import release_freed_memory
from causaldisc.search.counts import LEAST_TARGETS
from causaldisc.search.options import required_gain

MOST_WHOLE = 1000  # states
_MOST_UNSCREENED = 20  # states; with so few, all are searched for whether they are a node's effects
_MOST_FOLLOWING = 40  # of a node's possible effects that are searched
_MOST_FAMILY = 100  # nodes over which the chance of a false edge is shared out
_DIRECTIONS = 2  # in which the order of a pair is tested


class _Network:
    """Searches each node once, and only when an edge depends on it."""

    def __init__(self, nodes: Nodes, database: Database) -> None:
        self.nodes, self.database, config = nodes, database, nodes.study.config
        self.knowledge = resolve_knowledge(config.graph, nodes.names, acyclic=False)
        numbers = {name: number for number, name in enumerate(nodes.names)}
        self.known = {(numbers[cause], numbers[effect]) for cause, effect in self.knowledge.required}
        least = max(LEAST_TARGETS, config.min_cell_count)
        self.usable = {node for node, state in enumerate(nodes.states) if state.n_events >= least} - nodes.readings
        n_masked = sum(LEAST_TARGETS <= state.n_events < least for state in nodes.states)
        warning = f"minCellCount: no causes are sought for {n_masked:,} of the states, which have under {least} events."
        self.warnings = [warning] * bool(n_masked)
        self.significance = significance_of_each(config, int(np.clip(len(self.usable), 1, _MOST_FAMILY)))
        self.least_lead = required_gain(config, _DIRECTIONS)
        self.least_closeness = required_gain(config.but(significance=self.significance), len(nodes.study.grid.windows))
        self.findings: dict[int, Findings] = {}

    def _allows(self, cause: int, effect: int) -> bool:
        return self.knowledge.allows(self.nodes.names[cause], self.nodes.names[effect])

    def _findings(self, node: int, n_at_once: int = 1) -> Findings:
        nodes = self.nodes
        if node not in self.usable and node != nodes.target:
            return Findings()
        barred = {other for other in range(len(nodes)) if other != node and not self._allows(other, node)}
        release_freed_memory()
        with node_study(nodes, node, self.database, self.significance, n_at_once) as study:
            return direct_causes(study, nodes, node, barred, self.least_closeness)

    def search(self, wanted: Iterable[int]) -> None:
        """Adds the findings of those of these nodes that have none yet."""
        new, engine = sorted(set(wanted) - set(self.findings)), self.nodes.study.engine
        total = len(self.findings) + len(new)
        with closing(in_turn(engine, self._findings, new, is_warm=bool(self.findings))) as results:
            for node, findings in zip(new, results, strict=True):
                self.findings[node] = findings
                engine.progress.step(len(self.findings), total)

    def _is_ahead(self, arc: Arc) -> bool:
        return arc.lead >= self.least_lead or not self._allows(arc.effect, arc.cause)

    def _rank(self, arc: Arc) -> tuple[bool, float, int]:
        return arc.gain > 0 and self._is_ahead(arc), round(arc.gain, 4), arc.cause

    def _edge(self, cause: int, effect: int) -> Edge | None:
        """Of two opposite arcs, the one with less evidence is taken for an echo, unless it too is clearly ahead."""
        arc = self.findings[effect].arcs.get(cause)
        if (cause, effect) in self.known:
            return Edge(arc or Arc(cause, effect), True)
        if arc is None or (effect, cause) in self.known:
            return None
        rival = self.findings[cause].arcs.get(effect) or Arc(effect, cause)
        stands = self._rank(arc) > self._rank(rival) or arc.lead >= self.least_closeness
        return Edge(arc, self._is_ahead(arc)) if stands else None

    def _parents(self, node: int) -> set[int]:
        return {*self.findings[node].arcs, *(cause for cause, effect in self.known if effect == node)}

    def _possible_effects(self, node: int) -> set[int]:
        nodes, known = self.nodes, {effect for cause, effect in self.known if cause == node}
        if len(self.usable) <= _MOST_UNSCREENED:
            return self.usable | known
        with node_study(nodes, node, self.database, self.significance) as study:
            gains = following(study, nodes)
        best = np.argsort(-gains, kind="stable")[:_MOST_FOLLOWING]
        return {*best[gains[best] >= required_gain(nodes.study.config, len(self.usable))].tolist(), *known}

    def neighbours(self, layer: Collection[int]) -> list[int]:
        """Of any of these nodes. They are searched in one go, so that several can run at once."""
        pairs = [(node, effect) for node in layer for effect in self._possible_effects(node) - {node}]
        self.search([*layer, *(effect for _, effect in pairs)])
        # An opposite arc that outweighs a parent's still joins the two.
        effects = {effect for node, effect in pairs if node in self._parents(effect)}
        return sorted(effects.union(*map(self._parents, layer)))

    def edges(self, among: Collection[int]) -> list[Edge]:
        self.search(among)
        pairs = ((cause, effect) for effect in among for cause in self._parents(effect) if cause in among)
        return [edge for pair in pairs if (edge := self._edge(*pair))]


def event_graph(
    config: Config, database: Database, engine: Engine, *, depth: int = DEPTH, whole: bool = False
) -> Graph:
    """The graph within `depth` edges of the config's target, or the `whole` one."""
    has_target = bool(config.target_selections)
    if not has_target and not whole:
        raise InputError("graph: there is no target. Name one with --target DIMENSION=STATE, or ask for --all.")
    study, warnings = open_for_graph(config, database, engine)
    nodes = Nodes(study, has_target)
    if whole and (n_states := len(nodes) - len(nodes.readings)) > MOST_WHOLE:
        raise InputError(
            f"--all: the searched dimensions have {n_states:,} states, over the limit of {MOST_WHOLE:,}. Leave it "
            "out for the graph around the target, or search a coarser level, or set maxNumberVariablesPerAttribute."
        )
    engine.progress.stage("Searching")
    network = _Network(nodes, database)
    start = None if whole else nodes.target
    among = range(len(nodes)) if start is None else within_layers(start, depth, network.neighbours)
    edges = network.edges(among)
    findings = {node: network.findings[node] for node in sorted(among)}
    warnings = [*study.warnings, *warnings, *nodes.warnings, *network.warnings]
    warnings += [warning for each in findings.values() for warning in each.warnings]
    graph = as_graph(nodes, edges, findings, depth, warnings)
    return graph if whole else graph.local()
