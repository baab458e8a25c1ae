"""From the counts of all candidates to the gain required, and to the few cells that deserve a closer look."""

from statistics import NormalDist

import numpy as np

from causaldisc.config.settings import Config
from causaldisc.search.evidence import LEAST_TARGETS, Block
from causaldisc.search.fitting import Fit, Key
from causaldisc.search.rounds import ANCHOR_ROWS, leading
from causaldisc.search.selection import Selector
from causaldisc.shards import Array

Source = tuple[int, int]
_MOST_STRONG, _RUNNERS_UP, _ANCHORS, _PARTNERS = 300, 40, 40, 6
_FILLED, _BUDGET = 500, 500_000  # cells, and their entries


def candidates(blocks: list[Block]) -> int:
    """The terms that have enough rows to be chosen, and other rows than the next shorter window."""
    found = 0
    for block in blocks:
        shape = block.space.recipe.shape
        rows = block.sums[:, :, 1].reshape(shape.cells, shape.thresholds, shape.windows)
        is_new = rows >= LEAST_TARGETS
        is_new[:, :, 1:] &= rows[:, :, 1:] != rows[:, :, :-1]
        found += int(is_new.sum()) * (1 + block.space.negations)
    return found


def required_gain(config: Config, count: int) -> float:
    """The gain that noise reaches, in any of `count` tests, with a chance of at most 1 - significance.

    A gain is one-sided but is held to the two-sided bound, since with few targets its tail is heavier than normal.
    """
    tests = max(count, 1) * (1 + config.find_protective) if config.multiple_testing == "familywise" else 1
    return max(NormalDist().inv_cdf((1 - config.significance) / 2 / tests) ** 2 / 2, 0.01)


def deviance(observed: Array, expected: Array) -> Array:
    """Poisson's log-likelihood ratio, below 0 where fewer are observed than expected."""
    expected = np.maximum(expected, 1e-9)
    size = observed * np.log(np.maximum(observed, 1e-9) / expected) - (observed - expected)
    signed: Array = np.sign(observed - expected) * size
    return signed


def _top(block: Block, scores: Array, limit: int, cells: Array | None = None) -> list[tuple[float, Source]]:
    """The best that score above 0. `scores` are those of `cells`, or of all."""
    best = np.flatnonzero(scores > 0)
    best = best[np.argsort(-scores[best], kind="stable")[:limit]]
    numbers = block.space.cells[best if cells is None else cells[best]].tolist()
    return [(score, (block.space.number, cell)) for score, cell in zip(scores[best].tolist(), numbers, strict=True)]


def _best(found: list[tuple[float, Source]], limit: int) -> set[Source]:
    return {source for _, source in sorted(found, reverse=True)[:limit]}


def _partners(selector: Selector, anchor: Key, sizes: dict[int, Array], for_ands: bool) -> set[Source]:
    """The cells that are unduly common, or rare, among an anchor's targets: its twins, and the other parts of ANDs."""
    evidence = selector.evidence
    targets = evidence.candidate(anchor).targets
    targets, support = targets[:: 1 + len(targets) // 1500], evidence.support(anchor[0])
    found, twins = [], []
    for block in evidence.blocks.values():
        seen = np.bincount(block.on_targets.take(targets).cells, minlength=len(block.sums))
        cells = np.flatnonzero(np.ones(len(seen), bool) if block.space.negations else seen >= LEAST_TARGETS)
        seen, size = seen[cells], sizes[block.space.number][cells]
        expected = len(targets) * size / len(evidence.fitter.rows)
        scores = np.abs(deviance(seen, expected)) - 3
        could_correlate = (seen / len(targets)) ** 2 * support >= 0.02 * size
        twins += _top(block, scores * (could_correlate & (seen > expected) & (seen >= 0.2 * len(targets))), 12, cells)
        is_marked = (seen > 1.25 * expected) | (block.space.negations & (seen < expected / 1.25))
        found += _top(block, scores * is_marked, _PARTNERS, cells) if for_ands else []
    return _best(twins, 12) | _best(found, _PARTNERS)


def _depleted(selector: Selector, fit: Fit) -> set[Source]:
    found, slopes = [], fit.residuals.channels[:, 1]
    rate = max(fit.theta[0], 1e-9)  # the default's targets for each unit of weight
    for block in selector.evidence.blocks.values():
        seen = block.tally(block.on_targets, np.arange(len(slopes)), slopes)[:, :, 0]
        found += _top(block, -deviance(seen * rate, block.sums[:, :, 0] * rate).min(axis=1), _RUNNERS_UP)
    return _best(found, _RUNNERS_UP)


def screen(selector: Selector, with_common: bool) -> tuple[Fit, set[Source]]:
    """A rough model, and the shortlist. `with_common` adds the most common cells, whatever they seem to gain."""
    config, blocks, has_ands = selector.config, list(selector.evidence.blocks.values()), selector.config.degree > 1
    rough, alone = selector.empty, leading(selector, selector.empty, _MOST_STRONG)
    if config.inject_variables_stepwise:
        selector.log.iteration += 1
        selector.pool.add(selector.offer(rough, config.variable_set_split_limit))
        rough = selector.forward(rough)
    beside = leading(selector, rough, _MOST_STRONG)
    near = [key for promise, key in beside[:_RUNNERS_UP] if promise > selector.required / 2]
    anchors = [*selector.chosen(rough), *near[: _PARTNERS if selector.chosen(rough) else _RUNNERS_UP]]
    sources = {key[0].source for key in anchors + [key for promise, key in beside if promise > selector.required]}
    sizes = {block.space.number: block.sums[:, :, 1].max(axis=1) for block in blocks}
    sources = sources.union(*(_partners(selector, anchor, sizes, has_ands) for anchor in anchors))
    if config.find_protective:
        sources |= _depleted(selector, rough)
    if has_ands:  # a number is in every row, so only its thresholds can show it to be a partner
        numbers = [b for b in blocks if b.space.recipe.ages is None and b.space.recipe.value and len(b.sums) <= 20]
        sources |= {(block.space.number, cell) for block in numbers for cell in block.space.cells.tolist()}
    if with_common:
        sources |= _best([top for b in blocks for top in _top(b, sizes[b.space.number], _RUNNERS_UP)], 2 * _RUNNERS_UP)
    # The rest come in while their entries are few: in a small database, every cell.
    hopeful = [{key[0].source} for key in near + [key for promise, key in alone if promise > selector.required]]
    for _, key in beside[: _ANCHORS * has_ands]:
        if selector.evidence.support(key[0]) <= ANCHOR_ROWS:
            hopeful.append({key[0].source, *_partners(selector, key, sizes, has_ands)})
    spent = sum(sizes[space][cell] for space, cell in sources) / 4
    for group in [*hopeful, *({key[0].source} for _, key in beside)]:
        cost = sum(sizes[space][cell] for space, cell in group - sources)
        if spent + cost < _BUDGET and len(sources) < _FILLED:
            sources, spent = sources | group, spent + cost
    return rough, sources
