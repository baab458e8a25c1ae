"""From the counts of all candidates to the gain required, and to the few cells that deserve a closer look."""

from statistics import NormalDist

import numpy as np

from causaldisc.config.settings import Config
from causaldisc.search.evidence import LEAST_TARGETS, Block
from causaldisc.search.fitting import Fit, Key
from causaldisc.search.rounds import leading
from causaldisc.search.selection import Selector
from causaldisc.shards import Array

Source = tuple[int, int]
_MOST_STRONG, _RUNNERS_UP, _ANCHORS, _PARTNERS = 300, 40, 40, 6
_FILLED = 300  # cells, while their entries number under the budget
_BUDGET = 1_000_000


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


def _top(block: Block, scores: Array, limit: int) -> list[tuple[float, Source]]:
    cells = np.flatnonzero(scores > 0)
    cells = cells[np.argpartition(-scores[cells], limit)[:limit]] if len(cells) > limit else cells
    return [(float(scores[cell]), (block.space.number, int(block.space.cells[cell]))) for cell in cells]


def _best(found: list[tuple[float, Source]], limit: int) -> set[Source]:
    return {source for _, source in sorted(found, reverse=True)[:limit]}


def _partners(selector: Selector, anchor: Key, shares: dict[int, Array], for_ands: bool) -> set[Source]:
    """The cells that are unduly common, or rare, among an anchor's targets: its twins, and the other parts of ANDs."""
    targets = selector.evidence.candidate(anchor).targets
    targets = targets[:: 1 + len(targets) // 3000]
    found, twins = [], []
    for block in selector.evidence.blocks.values():
        seen = np.bincount(block.on_targets.cells[block.on_targets.places(targets)], minlength=len(block.sums))
        cells = np.flatnonzero((seen >= LEAST_TARGETS) | block.space.negations)
        scores = np.zeros(len(seen))
        scores[cells] = deviance(seen[cells], len(targets) * shares[block.space.number][cells])
        twins += _top(block, scores * (seen >= 0.2 * len(targets)) - 3, 12)
        found += (
            _top(block, (np.abs(scores) if block.space.negations else scores) - 3, 2 * _PARTNERS) if for_ands else []
        )
    return _best(twins, 12) | _best(found, _PARTNERS)


def _depleted(selector: Selector, fit: Fit) -> set[Source]:
    found, slopes = [], fit.residuals.channels[:, 1]
    rate = max(fit.theta[0], 1e-9)  # the default's targets for each unit of weight
    for block in selector.evidence.blocks.values():
        seen = block.tally(block.on_targets, np.arange(len(slopes)), slopes)[:, :, 0]
        found += _top(block, -deviance(seen * rate, block.sums[:, :, 0] * rate).min(axis=1), _RUNNERS_UP)
    return _best(found, _RUNNERS_UP)


def shortlist(selector: Selector, rough: Fit, with_common: bool) -> set[Source]:
    """`with_common` adds the most common cells, whatever they seem to gain."""
    config, evidence, has_ands = selector.config, selector.evidence, selector.config.degree > 1
    alone, beside = leading(selector, selector.fit([]), _MOST_STRONG), leading(selector, rough, _MOST_STRONG)
    strong = [key for promise, key in alone + beside if promise > selector.required]
    strong += [key for promise, key in beside[:_RUNNERS_UP] if promise > selector.required / 2]
    anchors = selector.chosen(rough) + [key for promise, key in beside[:_PARTNERS] if promise > selector.required / 2]
    anchors += [key for _, key in beside[:_ANCHORS]] if has_ands else []
    sources = {key[0].source for key in strong + anchors}
    blocks = list(evidence.blocks.values())
    sizes = {block.space.number: block.sums[:, :, 1].max(axis=1) for block in blocks}
    shares = {number: size / len(evidence.fitter.rows) for number, size in sizes.items()}
    if has_ands or config.compute_related_factors or config.compute_all_alternatives:
        sources = sources.union(*(_partners(selector, anchor, shares, has_ands) for anchor in anchors))
    if config.find_protective:
        sources |= _depleted(selector, rough)
    if has_ands:  # a number is in every row, so only its thresholds can show it to be a partner
        numbers = [block for block in blocks if block.space.recipe.ages is None and block.space.recipe.value]
        sources |= {
            (block.space.number, int(cell))
            for block in numbers
            for cell in block.space.cells[: 20 * (len(block.sums) <= 20)]
        }
    if with_common:
        sources |= _best(
            [pair for block in blocks for pair in _top(block, sizes[block.space.number], _RUNNERS_UP)], 2 * _RUNNERS_UP
        )
    spent = sum(sizes[space][cell] for space, cell in sources)
    for _, (atom,) in beside:
        if (
            len(sources) < _FILLED
            and atom.source not in sources
            and (spent := spent + sizes[atom.space][atom.cell]) < _BUDGET
        ):
            sources.add(atom.source)
    return sources
