"""The direct causes of one node: `build`'s selection, under the rate link."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from causaldisc.cohort.observation import Spans
from causaldisc.config.terms import Term
from causaldisc.graphs.events.panel import Panel
from causaldisc.graphs.events.timing import closeness, precedence
from causaldisc.search.counts import LEAST_TARGETS, CandidateCounts
from causaldisc.search.fitting import VariableId
from causaldisc.search.options import SelectionOptions
from causaldisc.search.rounds import run_rounds
from causaldisc.search.selection import Selector
from causaldisc.search.working_model import ModelVariable, unadjusted_model

_MOST_ADJUSTMENTS = 3


@dataclass(frozen=True)
class Arc:
    """`term` is the one that accounts for most of the `attributable` events of the effect."""

    cause: int
    effect: int
    term: Term | None = None
    linked: bool = False
    attributable: float = 0.0
    strength: float = 0.0
    gain: float = 0.0
    closeness: float = 0.0
    precedence: float = 0.0


class _Search:
    def __init__(self, panel: Panel, observed: Spans, node: int, barred: Collection[int], required: float) -> None:
        self.panel, self.nodes, self.node, self.barred = panel, panel.nodes, node, barred
        self.observed, self.required = observed, required
        self.options = replace(SelectionOptions.of(self.nodes.study.config, required), degree=1)
        self.default = ModelVariable((), "default", np.arange(len(panel.rows), dtype=np.int32))
        self.state = unadjusted_model(panel.sample(node), [self.default])
        self.keys: list[VariableId] = []

    def source(self, key: VariableId) -> int:
        return self.nodes.of_source(*key[0].cell_id)

    def _origin(self, counts: CandidateCounts, key: VariableId) -> tuple[int, bool]:
        """The node that a term is about, and whether on linked instances."""
        return self.source(key), self.nodes.is_linked(counts.block(key[0]).space)

    def _unseen(self, counts: CandidateCounts) -> list[ModelVariable]:
        """What a cause does too soon to be seen would otherwise be put down to the causes of that cause."""
        origins = sorted({self._origin(counts, key) for key in self.keys if self.source(key) != self.node})
        recent, is_target = (self.panel.unseen(*origin) for origin in origins), self.state.rows.is_target
        return [ModelVariable((), "adjustment", rows) for rows in recent if is_target[rows].sum() >= LEAST_TARGETS]

    def _select(self, counts: CandidateCounts) -> None:
        fixed = [self.default, *self._unseen(counts)]
        spaces = [block.space for block in counts.blocks.values()]
        sources = [(space.number, cell) for space in spaces for cell in space.cells.tolist()]
        barred = frozenset(source for source in sources if self.nodes.of_source(*source) in self.barred)
        selector = Selector(
            counts, [counts.fitter.candidate(member.rows) for member in fixed], self.options, barred=barred
        )
        self.keys = selector.chosen(run_rounds(selector, selector.restart(self.keys), thorough=False))
        chosen = [ModelVariable(counts.terms(key), "cause", counts.rows(key)) for key in self.keys]
        self.state = self.state.holding([*fixed, *chosen])

    def run(self) -> list[Arc]:
        for _ in range(_MOST_ADJUSTMENTS):
            # An adjustment fitted without the causes takes part of their effect, so each is refitted with the other.
            before = set(map(self.source, self.keys))
            self.state = self.state.refitted()
            self._select(counts := self.panel.counts(self.state.fitter))
            if set(map(self.source, self.keys)) == before:
                break
        # The node's own past stays in the model, where it accounts for repeats, but is no edge.
        return [self._arc(counts, cause) for cause in sorted(set(map(self.source, self.keys)) - {self.node})]

    def _timing(self, counts: CandidateCounts, keys: list[VariableId]) -> tuple[float, float]:
        """The best closeness and precedence in the terms' windows. What is under way has none, so each is tried."""
        (near, *fars), effect, gains = self.panel.ages, self.panel.times(self.node), []
        for key in keys:
            cause = self.panel.events(*self._origin(counts, key))
            for far in fars if counts.term(key[0]).under_way else [fars[key[0].bit % len(fars)]]:
                gains.append((closeness(cause, effect, near, far, self.observed), precedence(cause, effect, near, far)))
        return max(close for close, _ in gains), max(lead for _, lead in gains)

    def _arc(self, counts: CandidateCounts, cause: int) -> Arc:
        """All terms about one node are judged together."""
        fit = self.state.fit
        keys = {place: key for place, key in enumerate(self.keys, -len(self.keys)) if self.source(key) == cause}
        about_cause = [fit.variables[place] for place in keys]
        gain = fit.likelihood - self.state.fitter.fit([v for v in fit.variables if v not in about_cause]).likelihood
        shares = {key: float(fit.theta[place]) * fit.variables[place].total for place, key in keys.items()}
        main, attributable = max(shares, key=shares.__getitem__), sum(shares.values()) / self.panel.share
        strength = -math.expm1(-attributable / self.nodes.counts[cause])
        linked, timing = self._origin(counts, main)[1], self._timing(counts, list(shares))
        return Arc(cause, self.node, counts.term(main[0]), linked, attributable, strength, gain, *timing)


def direct_causes(panel: Panel, observed: Spans, node: int, barred: Collection[int], required: float) -> list[Arc]:
    """The nodes, but for those `barred`, whose earlier events no other node's explain away."""
    search = _Search(panel, observed, node, barred, required)
    return search.run() if search.state.rows.is_target.sum() >= LEAST_TARGETS else []
