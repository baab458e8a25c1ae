"""Forms of the chosen terms that the whole space is too large to hold: delayed windows and finer thresholds."""

import numpy as np

from causaldisc.config.windows import MOST_WINDOWS, Ruler
from causaldisc.data.store import Store
from causaldisc.search.evidence import Evidence, detailed
from causaldisc.search.fitting import Atom, Key


class Variants:
    def __init__(self, store: Store, ruler: Ruler) -> None:
        self._store, self._ruler = store, ruler
        self._numbers: dict[Atom, int] = {}

    def add(self, evidence: Evidence, keys: list[Key]) -> None:
        """Gives the evidence the variants of these variables' terms, where it lacks them."""
        known = {atom.source for atom in self._numbers}
        atoms = sorted(
            {atom._replace(negated=False) for key in keys for atom in key if not atom.delay} - {*self._numbers}
        )
        for atom in atoms:
            self._numbers[atom] = MOST_WINDOWS + len(self._numbers)
        for space in evidence.shortlisted({atom.source for atom in self._numbers}):
            own = [atom for atom in atoms if atom.space == space.number]
            is_new = len(space.windows) > 1 and any(atom.source not in known for atom in own)
            space = space.narrowed(self._store) if is_new else space
            spaces = [*(space.delayed(self._ruler) if is_new else ())]
            for atom in own:
                spaces += space.refined(self._ruler, atom.cell, atom.bit, self._numbers[atom])
            if spaces:
                # A variant can hold only in rows that have one of these cells at all.
                block = evidence.block(own[0])
                assert block.on_rows
                rows = block.on_rows.rows_with(np.isin(block.space.cells, space.cells))
                evidence.add(detailed(self._store, spaces, evidence.fitter, rows))
