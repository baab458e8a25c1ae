"""Control times with the terms of some nodes, which serve the search for the causes of any of them."""

from dataclasses import replace

import numpy as np

from causaldisc.cohort.observation import Spans
from causaldisc.data.events import Events
from causaldisc.graphs.events.control_times import Times, aged, distinct, draw_control_times
from causaldisc.graphs.events.nodes import Nodes, listed
from causaldisc.runtime.arrays import Counts, Indices
from causaldisc.search.baseline import BaselineDesign, baseline_design
from causaldisc.search.counts import CandidateCounts, detailed
from causaldisc.search.fitting import Fitter
from causaldisc.stats.splines import Covariate
from causaldisc.variables.covariates import Covariates


class Panel:
    """`share` is how much of all time the rows stand for, and `ages` are the edges of the windows."""

    def __init__(
        self,
        nodes: Nodes,
        covariates: Covariates,
        members: tuple[int, ...],
        effect: int | None,
        spans: Spans,
        grain: int,
    ) -> None:
        """A panel for just one `effect` is smaller."""
        study, spaces, grid = nodes.study, nodes.spaces(members), nodes.study.grid
        self.nodes, self.ages = nodes, grid.ages(grid.windows)
        keys, self._events = study.keys, dict[tuple[int, bool], Events]()
        counting = {
            (s.aggregation.stream, s.aggregation.column): s for s in spaces if s.aggregation.operation == "COUNT"
        }.values()
        events = [listed(study.store, space.aggregation) for space in counting]
        for space, of_space in zip(counting, events, strict=True):
            for place, cell in enumerate(space.cells):
                taken = np.flatnonzero(of_space.cell == place)
                key = nodes.of_source(space.number, cell), nodes.is_linked(space)
                self._events[key] = Events.of(of_space.instance[taken], of_space.time[taken], len(keys))
        times = None if effect is None else self.times(effect)
        self.rows, self.share = draw_control_times(spans, events, times, self.ages, grain, keys, study.config.seed)
        self._covariates = covariates.at(self.rows)
        self._blocks = detailed(study.store, spaces, Fitter(self.rows, np.ones(len(self.rows))))

    def events(self, node: int, linked: bool = False) -> Events:
        """Each instance's own events of a node, or those of the instances linked to it."""
        return self._events[node, linked]

    def times(self, node: int) -> Times:
        events = self.events(node)
        return distinct([(events.owners(), events.ticks())], len(self.nodes.study.records))

    def _counts(self, events: Events, near: int, far: int) -> Counts:
        return aged(events, (self.rows.instance, self.rows.index_time), near, far)

    def unseen(self, node: int, linked: bool) -> Indices:
        """The rows with an event of the node that is too recent for any window: inside the margin, or simultaneous."""
        return np.flatnonzero(self._counts(self.events(node, linked), 0, self.ages[0])).astype(np.int32)

    def sample(self, node: int) -> BaselineDesign:
        """The rows with a node's events as the targets. How often it came before joins the adjustment."""
        events = self.events(node)
        history = Covariate(np.log1p(self._counts(events, self.ages[0], self.ages[-1]), dtype=np.float32))
        rows = replace(self.rows, is_target=self._counts(events, 0, 1) > 0)
        return baseline_design(self.nodes.study, rows, self._covariates | {"own history": history})

    def counts(self, fitter: Fitter) -> CandidateCounts:
        blocks = [replace(b, on_targets=b.on_rows.take(fitter.target_rows)) for b in self._blocks if b.on_rows]
        return CandidateCounts(fitter, blocks).reweighted(fitter, self.nodes.study.store.engine.map_local)
