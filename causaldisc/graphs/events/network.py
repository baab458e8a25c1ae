"""The causal graph of event data."""

from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from causaldisc.cohort.assemble import assemble, in_scope
from causaldisc.cohort.design import ALL_TIME
from causaldisc.cohort.observation import Spans, observe
from causaldisc.cohort.timeline import recorded_span
from causaldisc.config.graph import DEPTH, GraphSettings
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.data.grains import common_grain
from causaldisc.graphs.events.causes import Arc, direct_causes
from causaldisc.graphs.events.links import add_linked, read_links
from causaldisc.graphs.events.nodes import Nodes, listed
from causaldisc.graphs.events.opening import open_for_graph
from causaldisc.graphs.events.panel import Panel
from causaldisc.graphs.events.screen import Screen
from causaldisc.graphs.knowledge import resolve_knowledge
from causaldisc.graphs.relatives import within
from causaldisc.graphs.result import Graph, Node
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.search.counts import LEAST_TARGETS
from causaldisc.search.options import required_gain
from causaldisc.study.study import Study
from causaldisc.variables.covariates import Covariates
from causaldisc.variables.labels import age_step, lag, length

MOST_WHOLE = 1000  # states
MOST_UNSCREENED = 50
_MOST_FAMILY = 100  # nodes over which the chance of a false edge is shared out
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
    }
)


class _Network:
    """Searches each node once, and only when an edge depends on it."""

    def __init__(self, nodes: Nodes, covariates: Covariates, settings: GraphSettings) -> None:
        self.covariates = covariates
        self.nodes, self.study, config = nodes, nodes.study, nodes.study.config
        self.knowledge = resolve_knowledge(settings, nodes.names, acyclic=False)
        numbers = {name: number for number, name in enumerate(nodes.names)}
        self.known = {(numbers[cause], numbers[effect]) for cause, effect in self.knowledge.required}
        self.usable = tuple(np.flatnonzero(nodes.counts >= LEAST_TARGETS).tolist())
        terms = sum(
            len(f.cells_of(self.usable)) * space.aggregation.shape.bits for f in nodes.families for space in f.spaces
        )
        self.required = required_gain(config, terms * min(len(self.usable), _MOST_FAMILY))
        # The checks of timing meet only the few arcs that passed the fit, so they need less.
        self.least_closeness = required_gain(config, 4 * min(len(self.usable), _MOST_FAMILY))
        self.least_precedence = required_gain(config, 4)
        self.screen = Screen(nodes, self.required / 2) if len(self.usable) > MOST_UNSCREENED else None
        self._target_spans: Spans | None = None
        if nodes.target is not None:
            cohort = assemble(self.study.design, self.study.store)
            nodes.warnings += cohort.warnings
            if cohort.risk and (config.target_occurrences == "first" or self.study.design.period != ALL_TIME):
                self._target_spans = cohort.risk.spans
        self.causes, self._before, self._panel = cache(self._causes), cache(self._suspects), lru_cache(2)(self._draw)

    @cached_property
    def _observed(self) -> Spans:
        design, store = self.study.design, self.study.store
        spans = observe(design, store, scope := in_scope(design, store))
        spans = spans.of_instances(scope.kept)
        return spans.clip(spans.start + design.least_history)

    def _draw(self, members: tuple[int, ...], effect: int | None, first: int, is_target: bool) -> Panel:
        """For the nodes of the family that starts at `first`."""
        store, family = self.study.store, self.nodes.family(first)
        spans = self._observed.clip(*recorded_span(store, family.object))
        times = listed(store, family.spaces[0].aggregation.restricted(family.cells_of(members))).time
        grain = common_grain(times)
        return Panel(
            self.nodes, self.covariates, members, effect, (self._target_spans or spans) if is_target else spans, grain
        )

    def _suspects(self, node: int) -> tuple[int, ...]:
        return tuple(self.screen.near(node, ahead=False)) if self.screen else self.usable

    def _causes(self, node: int) -> dict[int, Arc]:
        names, suspects = self.nodes.names, {*self._before(node), *(a for a, b in self.known if b == node)} - {node}
        barred = {other for other in suspects if not self.knowledge.allows(names[other], names[node])}
        if suspects == barred or self.nodes.counts[node] < LEAST_TARGETS:
            return {}
        is_target = node == self.nodes.target and self._target_spans is not None
        members = tuple(sorted({node, *suspects}))
        panel = self._panel(members, node if self.screen else None, self.nodes.family(node).first, is_target)
        arcs = direct_causes(panel, self._observed, node, barred, self.required)
        return {
            a.cause: a
            for a in arcs
            if max(a.closeness, a.precedence) >= self.least_closeness or (a.cause, node) in self.known
        }

    def _edge(self, cause: int, effect: int) -> tuple[Arc, bool] | None:
        """An arc and whether it is directed. Of two opposite arcs, the one with less evidence is taken for an echo."""
        arc = self.causes(effect).get(cause)
        if (cause, effect) in self.known:
            return arc or Arc(cause, effect), True
        if arc is None or (effect, cause) in self.known:
            return None
        rival = self.causes(cause).get(effect) or Arc(effect, cause)
        return (arc, self._is_ahead(arc)) if self._rank(arc) > self._rank(rival) else None

    def _is_ahead(self, arc: Arc) -> bool:
        names = self.nodes.names
        return arc.precedence >= self.least_precedence or not self.knowledge.allows(names[arc.effect], names[arc.cause])

    def _rank(self, arc: Arc) -> tuple[bool, float, int]:
        return arc.gain > 0 and self._is_ahead(arc), arc.gain, arc.cause

    def _parents(self, node: int) -> list[int]:
        return sorted({*self.causes(node), *(cause for cause, effect in self.known if effect == node)})

    def neighbours(self, node: int) -> Iterator[int]:
        after = self.screen.near(node, ahead=True) if self.screen else self.usable
        effects = {other for other in after if node in self._before(other)} | {b for a, b in self.known if a == node}
        yield from (other for other in sorted(effects - {node}) if self._edge(node, other))
        # An opposite arc that outweighs a parent's still joins the two.
        yield from self._parents(node)

    def edges(self, among: set[int]) -> pl.DataFrame:
        rows, names = [], self.nodes.names
        for done, effect in enumerate(sorted(among), 1):
            candidates = (self._edge(cause, effect) for cause in self._parents(effect) if cause in among)
            for arc, directed in filter(None, candidates):
                figures = arc.linked, round(arc.attributable, 1), round(arc.gain, 1)
                window = _window(arc, self.study)
                rows.append((names[arc.cause], names[effect], directed, round(arc.strength, 4), window, *figures))
            self.study.engine.progress.step(done, len(among))
        return pl.DataFrame(rows, _SCHEMA, orient="row").sort("cause", "effect")


def _window(arc: Arc, study: Study) -> str | None:
    """Short enough to label an edge."""
    if arc.term is None or arc.term.window is None:
        return None
    (far, near), unit = arc.term.window, study.config.unit
    if arc.term.under_way:
        return "under way"
    if far is None:
        when = f"over {length(-near, unit)}" if near else "any time"
    elif near:
        when = lag(study.grid, arc.term.window, age_step(study.database, study.store, arc.term.object))
    else:
        when = length(-far, unit)
    return when if arc.term.at_least == 1 else f"{arc.term.at_least:g} × in {when}"


def event_graph(
    config: Config,
    database: Database,
    engine: Engine,
    settings: GraphSettings,
    *,
    depth: int = DEPTH,
    whole: bool = False,
) -> Graph:
    """The graph within `depth` edges of the config's target, or the `whole` one."""
    has_target = bool(config.target_selections)
    if not has_target and not whole:
        raise InputError("graph: there is no target. Name one with --target DIMENSION=STATE, or ask for --all.")
    study, covariates, warnings = open_for_graph(config, database, engine)
    nodes = Nodes(study, has_target)
    if whole and len(nodes) > MOST_WHOLE:
        raise InputError(
            f"--all: the searched dimensions have {len(nodes):,} states, over the limit of {MOST_WHOLE:,}. Leave it "
            "out for the graph around the target, or search a coarser level, or set maxNumberVariablesPerAttribute."
        )
    if settings.links:
        links = read_links(settings.links, study.records, warnings)
        for family in nodes.families:
            add_linked(nodes, family, links)
    engine.progress.stage("Searching")
    # The fits are small, and with one thread their sums come out the same on every run.
    with threadpool_limits(1, "blas"):
        network = _Network(nodes, covariates, settings)
        among = range(len(nodes)) if whole or nodes.target is None else within(nodes.target, depth, network.neighbours)
        edges = network.edges(set(among))
    target = None if nodes.target is None else nodes.names[nodes.target]
    states = [Node(state, family.object, family.dimension) for family in nodes.families for state in family.states]
    about, warnings = dict(zip(nodes.names, states, strict=True)), [*study.warnings, *warnings, *nodes.warnings]
    graph = Graph(tuple(nodes.names), edges, target, depth, warnings=tuple(warnings), about=about)
    return graph if whole else graph.local()
