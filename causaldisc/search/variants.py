"""Forms of the chosen terms that the whole space is too large to hold: delayed windows and finer thresholds."""

from dataclasses import replace

import numpy as np

from causaldisc.config.windows import MOST_WINDOWS, WindowGrid
from causaldisc.data.store import Store
from causaldisc.search.counts import CandidateCounts, detailed
from causaldisc.search.fitting import TermId, VariableId
from causaldisc.variables.spaces import Space


class Variants:
    def __init__(self, store: Store, grid: WindowGrid) -> None:
        self._store, self._grid = store, grid
        self._numbers: dict[TermId, int] = {}

    def add(self, counts: CandidateCounts, keys: list[VariableId]) -> None:
        """Gives the counts the variants of these variables' terms, where it lacks them."""
        known = {term.cell_id for term in self._numbers}
        terms = sorted({term._replace(negated=False) for key in keys for term in key} - {*self._numbers})
        for term in terms:
            self._numbers[term] = MOST_WINDOWS + len(self._numbers)
        of_aggregates: list[Space] = []  # are counted together, since those of one number share their series
        for space in counts.shortlisted({term.cell_id for term in self._numbers}):
            if not (own := [term for term in terms if term.space == space.number]):
                continue
            is_new = len(space.windows) > 1 and any(term.cell_id not in known for term in own)
            spaces = [*(space.narrowed(self._store).delayed(self._grid) if is_new else ())]
            for term in own:
                finer = counts.block(term).space.refined(
                    self._store, self._grid, counts.fitter.rows, term.cell, term.bit
                )
                spaces += (replace(each, variant=self._numbers[term]) for each in finer)
            if space.aggregation.operation != "COUNT":
                of_aggregates += spaces
            elif spaces:
                # A variant of a count can hold only in rows that have an entry of one of these cells.
                block = counts.blocks[space.number, 0]
                rows = block.all_rows.rows_with(np.isin(block.space.cells, space.cells))
                counts.add(detailed(self._store, spaces, counts.fitter, rows))
        if of_aggregates:
            counts.add(detailed(self._store, of_aggregates, counts.fitter))
