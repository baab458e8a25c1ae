"""The rounds of a selection, and the ANDs that each tries."""

import numpy as np

from causaldisc.search.fitting import Candidate, Fit, VariableId, without_each
from causaldisc.search.premiums import PREMIUM
from causaldisc.search.selection import Pool, Selector

SCOUTS = 40  # cells that were not chosen, from which the first round grows ANDs
_BEAM = 8  # ANDs that are grown further, and scouts of the later rounds
_OFFERS_AN_ANCHOR = 4
_PART_SHARE = 3  # an AND that can still grow is kept if it gains a third of the required gain
_MOST_ROUNDS = 20
_WIDTH_BONUS = 1e-9  # for each row of a term: of terms that promise nothing, the widest makes the best anchor
# Counting within an anchor takes time in proportion to its rows. A cell with more than these would, as a part of an
# AND, stand out alone or be reached from its rarer partner.
ANCHOR_ROWS = 25_000


def leading(selector: Selector, fit: Fit, limit: int) -> list[tuple[float, VariableId]]:
    """For the `limit` cells that promise most on top of a model: the bound on the gain, and the best term.

    An aggregate's bound is less its premiums.
    """
    ranked: list[tuple[float, VariableId]] = []
    for block, negated, places, bound, _ in selector.counts.gain_bounds(fit.residuals):
        cells = places // block.sums.shape[1]
        bound = bound + _WIDTH_BONUS * block.sums.reshape(-1, 2)[places, 1] * (not negated)
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        tops = np.maximum.reduceat(bound, firsts) if len(firsts) else bound
        ends = np.append(firsts[1:], len(cells))
        for k in np.argsort(-tops, kind="stable")[: 0 if block.space.variant else limit]:
            place = places[firsts[k] + bound[firsts[k] : ends[k]].argmax()]
            ranked.append((PREMIUM * block.premiums - tops[k], (block.term_id(place, negated),)))
    return [(-loss, variable) for loss, variable in sorted(ranked) if variable[0].cell_id not in selector.barred][
        :limit
    ]


def can_anchor(selector: Selector, variable: VariableId) -> bool:
    """Whether ANDs may be grown from a variable that was not chosen."""
    return len(variable) > 1 or (bool(variable) and selector.counts.support(variable[0]) <= ANCHOR_ROWS)


def _grown_ands(selector: Selector, fit: Fit, anchors: list[VariableId]) -> list[Candidate]:
    """A beam search: each anchor is extended by a term, and then so are the best ANDs and their parts."""
    degree, least = selector.options.degree, selector.required / _PART_SHARE
    tried, grown = set[VariableId](), list[Candidate]()
    for _ in range(degree):
        extensions: list[Candidate] = []
        for anchor in anchors:
            if len(anchor) < degree and anchor not in tried:
                tried.add(anchor)
                floor = selector.required if len(anchor) + 1 == degree else least
                extensions += selector.promising(fit, _OFFERS_AN_ANCHOR, anchor, floor)
        best = [offer.candidate for offer in selector.best(fit, Pool(extensions), _OFFERS_AN_ANCHOR * _BEAM, least)]
        grown += best
        best_of_cells = {frozenset(term.cell_id for term in candidate.id): candidate.id for candidate in best[::-1]}
        beam = [candidate.id for candidate in best if candidate.id in best_of_cells.values()][:_BEAM]
        anchors = [part for whole in beam for part in (whole, *without_each(whole)) if can_anchor(selector, part)]
    return grown


def run_rounds(selector: Selector, fit: Fit, thorough: bool = True) -> Fit:
    """Until the model holds still, or for the rounds that the options set, over which the required gain rises.

    Unless `thorough`, no variable is swapped or given further thresholds.
    """
    options = selector.options
    rounds = options.rounds if thorough else None
    has_ands = options.degree > 1 and selector.counts.is_detailed
    extended: set[VariableId] = set()
    for number in range(1, (rounds or _MOST_ROUNDS) + 1):
        selector.log.next_round()
        before = set(selector.chosen(fit))
        if rounds:
            selector = selector.requiring(options.required * (rounds + number) / (2 * rounds))
            fit = selector.restart(selector.chosen(fit))
        singles = selector.promising(fit, options.pool_size)
        fit = selector.forward(fit, Pool(singles))
        if has_ands:
            scouts = leading(selector, fit, SCOUTS if number == 1 and thorough else _BEAM)
            anchors = [*selector.chosen(fit), *(scout for _, scout in scouts if can_anchor(selector, scout))]
            ands = _grown_ands(selector, fit, [anchor for anchor in anchors if anchor not in extended])
            grown = selector.forward(fit, Pool(singles + ands))
            # Each anchor offers only its best few, so those that gave a cause may have more.
            fruitful = {(term,) for new in {*selector.chosen(grown)} - {*selector.chosen(fit)} for term in new}
            fit, extended = grown, (extended | {*anchors}) - fruitful
        if thorough:
            fit = selector.refine(fit)
            fit = selector.swap(fit) if options.swaps else fit
        if not rounds and set(selector.chosen(fit)) == before:
            break
    return fit
