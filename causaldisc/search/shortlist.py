"""From the counts of all candidates to the few cells that deserve a closer look."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.search.counts import LEAST_TARGETS, Block
from causaldisc.search.fitting import CellId, Fit, VariableId
from causaldisc.search.rounds import SCOUTS, can_anchor, leading
from causaldisc.search.selection import Pool, Selector
from causaldisc.stats.poisson import signed_gain

_MOST_STRONG = 300  # cells that are ranked by their bound on the gain
_RUNNERS_UP = 40
_PARTNERS, _TWINS = 6, 12  # cells for each anchor: other parts of its ANDs, and what could stand in for it
_ANCHOR_TARGETS = 1500  # are enough to show an anchor's partners
_LEAST_PARTNER_GAIN = 3
_PARTNER_RATIO = 1.25  # of a partner's share among an anchor's targets to its share among all rows
_TWIN_SHARE, _TWIN_SQUARED_CORRELATION = 0.2, 0.02  # of the anchor's targets; and the most that it could have
_FEW_NUMBERS = 20  # columns, which are all shortlisted
_MOST_CELLS, _MOST_ENTRIES = 500, 500_000  # up to which the shortlist is filled with cells that may not be needed
RowCounts = dict[int, Floats]  # by space: (n_cells,) the rows of each cell's widest term
Ranked = list[tuple[float, CellId]]


def distinct_candidates(blocks: Sequence[Block]) -> Counter[int]:
    """By `Block.premiums`, the terms with enough rows to be chosen, and other rows than the next shorter window."""
    total = Counter[int]()
    for block in blocks:
        shape = block.space.aggregation.shape
        rows = block.sums[:, :, 1].reshape(shape.cells, shape.thresholds, shape.windows)
        is_new = rows >= LEAST_TARGETS
        is_new[:, :, 1:] &= rows[:, :, 1:] != rows[:, :, :-1]
        total[block.premiums] += int(is_new.sum()) * (1 + block.space.negations)
    return total


def _top(block: Block, scores: Floats, limit: int, cells: Indices | None = None) -> Ranked:
    """The best that score above 0. `scores` are those of the block's `cells`, or of all."""
    best = np.flatnonzero(scores > 0)
    best = best[np.argsort(-scores[best], kind="stable")[:limit]]
    numbers = block.space.cells[best if cells is None else cells[best]].tolist()
    return [(score, (block.space.number, cell)) for score, cell in zip(scores[best].tolist(), numbers, strict=True)]


def _best(ranked: Ranked, limit: int) -> set[CellId]:
    return {cell for _, cell in sorted(ranked, reverse=True)[:limit]}


def _partners(selector: Selector, anchor: VariableId, sizes: RowCounts) -> set[CellId]:
    """The cells that are unduly common, or rare, among an anchor's targets: its twins, and the other parts of ANDs."""
    counts, partners, twins = selector.counts, Ranked(), Ranked()
    targets = counts.candidate(anchor).targets
    targets, support = targets[:: 1 + len(targets) // _ANCHOR_TARGETS], counts.support(anchor[0])
    for block in counts.blocks.values():
        seen = np.bincount(block.on_targets.take(targets).cells, minlength=len(block.sums))
        cells = np.flatnonzero(np.ones(len(seen), bool) if block.space.negations else seen >= LEAST_TARGETS)
        seen, size = seen[cells], sizes[block.space.number][cells]
        expected = len(targets) * size / len(counts.fitter.rows)
        scores = np.abs(signed_gain(seen, expected)) - _LEAST_PARTNER_GAIN
        could_correlate = (seen / len(targets)) ** 2 * support >= _TWIN_SQUARED_CORRELATION * size
        is_twin = could_correlate & (seen > expected) & (seen >= _TWIN_SHARE * len(targets))
        twins += _top(block, scores * is_twin, _TWINS, cells)
        if selector.options.degree > 1:
            is_rare = block.space.negations & (seen < expected / _PARTNER_RATIO)
            partners += _top(block, scores * ((seen > _PARTNER_RATIO * expected) | is_rare), _PARTNERS, cells)
    return _best(twins, _TWINS) | _best(partners, _PARTNERS)


def depleted(blocks: Sequence[Block], fit: Fit) -> set[CellId]:
    """The cells whose targets fall furthest short of what a model expects."""
    ranked, slopes = Ranked(), fit.residuals.channels[:, 1]
    rate = max(fit.theta[0], 1e-9)  # the default's targets for each unit of weight
    for block in blocks:
        seen = block.tally(block.on_targets, np.arange(len(slopes)), slopes)[:, :, 0]
        ranked += _top(block, -signed_gain(seen * rate, block.sums[:, :, 0] * rate).min(axis=1), _RUNNERS_UP)
    return _best(ranked, _RUNNERS_UP)


def rough_model(selector: Selector) -> Fit:
    """One forward selection among single terms."""
    selector.log.next_round()
    return selector.forward(selector.empty, Pool(selector.promising(selector.empty, selector.options.pool_size)))


def _few_numbers(blocks: Sequence[Block]) -> set[CellId]:
    """A number of the instance is in every row, so only its thresholds can show it to be the partner in an AND."""
    spaces = (block.space for block in blocks if len(block.sums) <= _FEW_NUMBERS)
    numbers = (space for space in spaces if space.aggregation.ages is None and space.aggregation.value)
    return {(space.number, cell) for space in numbers for cell in space.cells.tolist()}


def shortlist(selector: Selector, rough: Fit, wanted: set[CellId]) -> set[CellId]:
    """The `wanted` cells, the rough model's, those that still promise a gain, and the partners of the best."""
    blocks, required = list(selector.counts.blocks.values()), selector.required
    has_ands, chosen = selector.options.degree > 1, selector.chosen(rough)
    sizes = {block.space.number: block.sums[:, :, 1].max(axis=1) for block in blocks}
    numbers = {block.space.number: block.space.cells for block in blocks}
    alone, beside = leading(selector, selector.empty, _MOST_STRONG), leading(selector, rough, _MOST_STRONG)
    near = [variable for bound, variable in beside[:_RUNNERS_UP] if bound > required / 2]
    anchors = [*chosen, *near[: _PARTNERS if chosen else _RUNNERS_UP]]
    cells = wanted | {term.cell_id for [term] in anchors + [variable for bound, variable in beside if bound > required]}
    cells = cells.union(*(_partners(selector, anchor, sizes) for anchor in anchors))
    cells |= _few_numbers(blocks) if has_ands else set()
    # The rest come in while their entries are few: in a small database, every cell.
    optional = [{term.cell_id} for [term] in near + [variable for bound, variable in alone if bound > required]]
    scouts = (scout for _, scout in beside[: SCOUTS * has_ands] if can_anchor(selector, scout))
    optional += [{scout[0].cell_id, *_partners(selector, scout, sizes)} for scout in scouts]
    spent = 0.0
    for group in [*optional, *({term.cell_id} for _, [term] in beside)]:
        cost = sum(sizes[space][np.searchsorted(numbers[space], cell)] for space, cell in group - cells)
        if spent + cost < _MOST_ENTRIES and len(cells) < _MOST_CELLS:
            cells, spent = cells | group, spent + cost
    return cells
