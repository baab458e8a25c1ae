"""The variables whose place in a model the sampled rows cannot settle."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causaldisc.search.counts import CandidateCounts
from causaldisc.search.fitting import Candidate, Fit, VariableId, without_each
from causaldisc.search.selection import Offer, Pool, Selector
from causaldisc.variables.evaluator import Variable

_SCORED = 1000  # terms, with all their windows and thresholds, among which the contenders of one kind are sought
_SHARED_TARGETS = 0.5  # of a variable's, that its rival must hold for
FEW_CONTROLS = 30  # with more, the sampled rows give a variable's time to within a fifth
_MANY_CONTROLS = 300  # and with so many, to within a sixteenth
_HARDLY_ANY, _ANY_GAIN = 0.25, 0.5  # controls for each target; and the gain that chance gives on average
# A contender costs a pass over the time at risk, so each kind has fewer where that has many spans. The sampled rows
# are then many too, and leave less in doubt.
_SPANS_TO_PASS, _FEWEST, _MOST = 600_000, 3, 60
_FEW_RIVALS = 6  # of each variable, in a brief search: a few other windows and states


class Contender(NamedTuple):
    id: VariableId
    wider: tuple[VariableId, ...] = ()  # the same in wider windows that hold no more targets


@dataclass(frozen=True)
class Contenders:
    rivals: Mapping[VariableId, Sequence[Contender]]  # of each chosen variable, which is among them
    near_misses: Sequence[Contender]  # what might gain enough, did it not lack controls to show how rare it is

    @cached_property
    def families(self) -> list[list[VariableId]]:
        """The sets within which one may take another's place. The near misses are the last."""
        return [[each.id for each in family] for family in (*self.rivals.values(), self.near_misses)]

    @cached_property
    def wider(self) -> dict[VariableId, tuple[VariableId, ...]]:
        """Of every contender."""
        return {each.id: each.wider for family in (self.near_misses, *self.rivals.values()) for each in family}


def width(terms: Variable) -> tuple[int, float]:
    """How wide a variable's windows are: the number that have no far edge, and the summed length of the others."""
    windows = [term.window for term in terms if term.window and not term.negated]
    return sum(far is None for far, _ in windows), sum(near - far for far, near in windows if far is not None)


def form(terms: Variable) -> tuple[tuple[str, float | None], ...]:
    """All about a variable but the far edges of its windows."""
    return tuple((term.but(window=None).id, term.window[1] if term.window else None) for term in terms)


def _narrowest(counts: CandidateCounts, offers: Sequence[Offer], most: int) -> list[Contender]:
    """The best offers. Of the windows of one form that have the same targets, the narrowest stands for all."""
    alike: dict[tuple[object, ...], list[Offer]] = {}
    for offer in offers:
        alike.setdefault((form(counts.terms(offer.candidate.id)), offer.candidate.targets.tobytes()), []).append(offer)
    ranked = []
    for windows in alike.values():
        best, *wider = sorted(windows, key=lambda o: (o.candidate.total, width(counts.terms(o.candidate.id))))
        rank = -round(best.score, 3), width(counts.terms(best.candidate.id))
        ranked.append((rank, Contender(best.candidate.id, tuple(offer.candidate.id for offer in wider))))
    ranked.sort()
    # Those that are level with the last stay too, or their names would decide.
    return [rival for rank, rival in ranked[: 2 * most] if rank <= ranked[:most][-1][0]]


def _delay(terms: Variable) -> float:
    return max((-term.window[1] for term in terms if term.window and not term.negated), default=0)


def _evenly_delayed(counts: CandidateCounts, offers: Sequence[Offer], mine: Candidate) -> list[Offer]:
    """Without the offers whose delay is longer than another state's can be, where both hold for the same targets.

    Where one event always follows another, the earlier would else win whenever a boundary happens to suit its delay.
    """
    twins = [offer for offer in offers if np.array_equal(offer.candidate.targets, mine.targets)]
    longest: dict[frozenset[object], float] = {}  # by the states that an offer is about
    for twin in twins:
        cells, delay = frozenset(term.cell_id for term in twin.candidate.id), _delay(counts.terms(twin.candidate.id))
        longest[cells] = max(delay, longest.get(cells, 0))
    most = min(longest.values()) if len(longest) > 1 else np.inf
    return [o for o in offers if o.candidate.id == mine.id or _delay(counts.terms(o.candidate.id)) <= most]


def _is_settled(counts: CandidateCounts, candidate: Candidate) -> bool:
    """Whether a rival is dear to measure, and the sampled rows show its time well enough.

    The exact time of an aggregate takes one evaluation for each event that enters or leaves its window.
    """
    is_dear = any(term.window and term.dimension for term in counts.terms(candidate.id))
    n_rows = min(map(counts.support, candidate.id))
    return is_dear and n_rows - len(candidate.targets) >= _MANY_CONTROLS


def _rivals(selector: Selector, fit: Fit, variable: VariableId, most: int) -> list[Contender]:
    """What explains most of a variable's targets and, in its place, would lose less than the required gain."""
    counts, required, mine = selector.counts, selector.required, selector.counts.candidate(variable)
    rest = fit.without(len(selector.fixed) + selector.chosen(fit).index(variable))
    # Each is scored alone on top of the rest, the variable too.
    to_reach = min((offer.score for offer in selector.best(rest, Pool([mine]), 1, 0)), default=np.inf) - required
    least = max(to_reach + required, required / 2)  # the gain that a plain single term needs for that score
    parts = without_each(variable)
    candidates = [mine, *(counts.candidate(part) for part in parts if part)]
    for anchor in sorted({(), *parts}):
        candidates += selector.promising(rest, _SCORED, anchor, floor=least)
    is_mine, enough = np.zeros(len(counts.fitter.targets), bool), _SHARED_TARGETS * len(mine.targets)
    is_mine[mine.targets] = True
    candidates = [each for each in candidates if np.count_nonzero(is_mine.take(each.targets)) >= enough]
    pool = Pool(each for each in candidates if each.id == variable or not _is_settled(counts, each))
    offers = selector.best(rest, pool, _SCORED, least)
    offers = _evenly_delayed(counts, [offer for offer in offers if offer.score >= to_reach], mine)
    rivals = _narrowest(counts, offers, most)
    return rivals if any(rival.id == variable for rival in rivals) else [*rivals, Contender(variable)]


def _near_misses(selector: Selector, fit: Fit, most: int) -> list[Contender]:
    """Terms with few controls that gain half enough; or, with hardly any, that gain at all.

    The baseline was fitted without them, and with so few controls its curves can take nearly all of their effect.
    """
    counts = selector.counts

    def least_gain(candidate: Candidate) -> float:
        n_controls = counts.support(candidate.id[0]) - len(candidate.targets)
        if n_controls <= _HARDLY_ANY * len(candidate.targets):
            return _ANY_GAIN
        return selector.required / 2 if n_controls < FEW_CONTROLS else np.inf

    pool = Pool(each for each in selector.promising(fit, _SCORED, floor=_ANY_GAIN) if least_gain(each) < np.inf)
    offers = selector.best(fit, pool, _SCORED, _ANY_GAIN)
    offers = [each for each in offers if each.score + selector.penalty(each.candidate.id) > least_gain(each.candidate)]
    return _narrowest(counts, offers, most)


def contenders(
    selector: Selector,
    chosen: list[VariableId],
    markers: Collection[Variable],
    n_spans: int,
    may_add: bool,
    is_brief: bool,
) -> Contenders:
    """Those around a selection. Its `markers` have been judged as they are, and get no rivals."""
    fit, most_missed = selector.fit(chosen), int(np.clip(_SPANS_TO_PASS // n_spans, _FEWEST, _MOST))
    most = min(most_missed, _FEW_RIVALS) if is_brief else most_missed
    may_swap = [v for v in chosen if selector.options.swaps and selector.counts.terms(v) not in markers]
    rivals = {v: _rivals(selector, fit, v, most) if v in may_swap else [Contender(v)] for v in chosen}
    # Only what was once chosen has delayed windows so far, and among ties the names had decided that.
    cells = {term.cell_id for variable in chosen for term in variable}
    others = {v: [each.id for each in rivals[v] if any(t.cell_id not in cells for t in each.id)] for v in chosen}
    if selector.add_variants and any(others.values()):
        selector.add_variants(selector.counts, [other for each in others.values() for other in each])
        rivals |= {variable: _rivals(selector, fit, variable, most) for variable in chosen if others[variable]}
    return Contenders(rivals, _near_misses(selector, fit, most_missed) if may_add else [])
