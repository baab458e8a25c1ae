"""The rounds of a selection, and the ANDs that each tries."""

import numpy as np

from causaldisc.search.fitting import Fit, Key
from causaldisc.search.selection import Pool, Selector

_ANCHORS = 40
_BEAM = 8
_MOST_ROUNDS = 20
# Counting within an anchor takes time in proportion to its rows. A cell with more than these would, as a part of an
# AND, stand out alone or be reached from its rarer partner.
ANCHOR_ROWS = 25_000


def leading(selector: Selector, fit: Fit, limit: int) -> list[tuple[float, Key]]:
    """Each cell's most promising term, for the cells that promise most."""
    found: list[tuple[float, Key]] = []
    for block, negated, places, promise, _ in selector.evidence.promises(fit.residuals):
        cells = places // block.sums.shape[1]
        # Of terms that promise nothing, the widest makes the best anchor.
        promise = promise + 1e-9 * block.sums.reshape(-1, 2)[places, 1] * (not negated)
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        tops = np.maximum.reduceat(promise, firsts) if len(firsts) else promise
        ends = np.append(firsts[1:], len(cells))
        for k in np.argsort(-tops, kind="stable")[: 0 if block.space.delay else limit]:
            place = places[firsts[k] + promise[firsts[k] : ends[k]].argmax()]
            found.append((-tops[k], (block.atom(place, negated),)))
    open_ones = [(-score, key) for score, key in sorted(found) if key[0].source not in selector.barred]
    return open_ones[:limit]


def _offer_ands(selector: Selector, fit: Fit, anchors: list[Key]) -> None:
    """Extends each anchor by a term. The best ANDs are then extended in turn, and so are their parts."""
    degree, tried = selector.config.degree, set[Key]()
    for _ in range(degree):
        found = Pool()
        for anchor in anchors:
            if len(anchor) < degree and anchor not in tried:
                tried.add(anchor)
                found.add(
                    selector.offer(fit, 4, anchor, floor=selector.required / (1 if len(anchor) + 1 == degree else 3))
                )
        best = [candidate for candidate, *_ in selector.best(fit, 4 * _BEAM, selector.required / 3, found)]
        selector.pool.add(best)
        varied = {frozenset(atom.source for atom in candidate.key): candidate.key for candidate in best[::-1]}
        keys = [candidate.key for candidate in best if candidate.key in varied.values()][:_BEAM]
        anchors = [anchor for key in keys for anchor in (key, *(key[:k] + key[k + 1 :] for k in range(len(key))))]
        anchors = [key for key in anchors if len(key) > 1 or (key and selector.evidence.support(key[0]) <= ANCHOR_ROWS)]


def _scouts(selector: Selector, fit: Fit, limit: int) -> list[Key]:
    """Cells that were not chosen, but lean furthest towards the targets that are left unexplained."""
    keys = [key for _, key in leading(selector, fit, limit)]
    return [key for key in keys if selector.evidence.support(key[0]) <= ANCHOR_ROWS]


def run_rounds(selector: Selector, fit: Fit, thorough: bool = True) -> Fit:
    """Until the model holds still, or for the rounds that the config sets, over which the required gain rises."""
    config, final = selector.config, selector.required
    rounds = config.variable_selection_iterations if thorough else None
    has_ands = config.degree > 1 and selector.is_detailed
    extended: set[Key] = set()
    for number in range(1, (rounds or _MOST_ROUNDS) + 1):
        selector.required = final * (rounds + number) / (2 * rounds) if rounds else final
        selector.log.iteration += 1
        before = set(selector.chosen(fit))
        fit = selector.restart(selector.chosen(fit)) if rounds else fit
        selector.pool = Pool()
        selector.pool.add(selector.offer(fit, config.variable_set_split_limit))
        fit = selector.forward(fit)
        if has_ands:
            anchors = [*selector.chosen(fit), *_scouts(selector, fit, _ANCHORS if number == 1 and thorough else _BEAM)]
            _offer_ands(selector, fit, [key for key in anchors if key not in extended])
            grown, extended = selector.forward(fit), extended | {*anchors}
            # Each anchor offers only its best few, so those that gave a cause may have more.
            extended -= {(atom,) for key in {*selector.chosen(grown)} - {*selector.chosen(fit)} for atom in key}
            fit = grown
        fit = selector.refine(fit) if thorough else fit
        if config.leave_one_out_search and thorough:
            fit = selector.swap(fit)
        if not rounds and set(selector.chosen(fit)) == before:
            break
    return fit
