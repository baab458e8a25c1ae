"""Counting candidates under a memory limit: a slice of the cells at a time, keeping only those that can matter."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Indices
from causaldisc.search.counts import LEAST_TARGETS, Block, counted
from causaldisc.search.fitting import Fitter
from causaldisc.search.shortlist import distinct_candidates
from causaldisc.variables.spaces import Space

_SUMS_BYTES = 16  # of a term's weight and number of rows
_SCREENING_BYTES = 56  # for each term: its sums, those of its targets, and the arrays that rank it
_SLICE_SHARE = 1 / 3  # of the free memory; the rest is for the shards' events and the targets' terms
_LEAST_SLICE = 100_000  # terms; each slice costs a pass over the events


def _terms(spaces: Sequence[Space]) -> int:
    return sum(len(space.cells) * space.aggregation.shape.bits for space in spaces)


def _term_bytes(store: Store) -> int:
    """While counting, there are the totals, and the sums of each shard that is under way."""
    under_way = min(len(store.bounds) - 1, 2 * store.engine.threads + 1)
    return max(_SCREENING_BYTES, _SUMS_BYTES * (1 + under_way))


def _terms_at_once(store: Store) -> float:
    limit = store.engine.memory
    return max(_LEAST_SLICE, _SLICE_SHARE * limit.room() / _term_bytes(store)) if limit else np.inf


def counted_in_slices(store: Store, spaces: Sequence[Space], fitter: Fitter) -> Iterator[Block]:
    """The counts of all cells, in order. A space that does not fit comes as several blocks."""
    most = _terms_at_once(store)
    waiting: list[Space] = []
    for space in spaces:
        n_slices = max(1, int(np.ceil(_terms([space]) / most)))
        for cells in np.array_split(np.arange(len(space.cells)), n_slices):
            part = space.restricted(cells) if n_slices > 1 else space
            if waiting and _terms([*waiting, part]) > most:
                yield from counted(store, waiting, fitter)
                waiting = []
            waiting.append(part)
    yield from counted(store, waiting, fitter)


def _eligible(block: Block) -> Indices:
    """The numbers of the cells that the screening can choose: those with events before enough targets.

    A negation holds for the targets that lack the events, and columns of the instances are shortlisted by their number.
    """
    space = block.space
    if space.negations or (space.aggregation.ages is None and space.aggregation.value):
        return space.cells
    return space.cells[np.bincount(block.on_targets.cells, minlength=len(space.cells)) >= LEAST_TARGETS]


def screening_counts(
    store: Store, spaces: Sequence[Space], fitter: Fitter, keep_rare: bool
) -> tuple[list[Block], Counter[int]]:
    """The blocks to screen, and `distinct_candidates` of all. Neither gives another model under a limit.

    keep_rare: whether cells with too few targets are needed too, as they are for protective factors.
    """
    limit, n_candidates = store.engine.memory, None
    if limit and not keep_rare and _terms(spaces) > _terms_at_once(store):
        n_candidates, eligible = Counter[int](), {space.number: list[Indices]() for space in spaces}
        for block in counted_in_slices(store, spaces, fitter):
            n_candidates += distinct_candidates([block])
            eligible[block.space.number].append(_eligible(block))
        # Each space keeps its first cell, so that none is empty.
        kept = [np.unique(np.concatenate([space.cells[:1], *eligible[space.number]])) for space in spaces]
        spaces = [s.restricted(np.searchsorted(s.cells, cells)) for s, cells in zip(spaces, kept, strict=True)]
    if limit:
        fix = "use fewer windows or thresholds, or set maxNumberVariablesPerAttribute"
        limit.require_more(_terms(spaces) * _term_bytes(store), f"the counts of {_terms(spaces):,} candidates", fix)
    blocks = counted(store, spaces, fitter)
    return blocks, distinct_candidates(blocks) if n_candidates is None else n_candidates
