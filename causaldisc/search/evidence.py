"""The counts from which candidates are scored."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causaldisc.config.terms import Term
from causaldisc.data.store import Store
from causaldisc.nor.scale import Mapper
from causaldisc.nor.targets import Residuals, bounds
from causaldisc.search.fitting import Atom, Candidate, Fitter, Key
from causaldisc.shards import Array
from causaldisc.variables.entries import Entries, common
from causaldisc.variables.recipes import count, entries_at
from causaldisc.variables.spaces import Space
from causaldisc.variables.truth import Variable

LEAST_TARGETS = 3
_MOST_HELD = 20_000_000  # targets in the remembered candidates
_THREADED_ENTRIES = 200_000


@dataclass(frozen=True)
class Block:
    """One space's counts. Only a shortlist of cells is known for all rows, which is what ANDs need."""

    space: Space
    on_targets: Entries
    sums: Array  # (cells, bits, 2): each term's total weight, and its number of rows
    on_rows: Entries | None = None

    def tally(self, entries: Entries, rows: Array, weights: Array) -> Array:
        return entries.tally(rows, weights.reshape(len(rows), -1), self.space.recipe.shape)

    def atom(self, place: int, negated: bool = False) -> Atom:
        cell, bit = divmod(int(place), self.sums.shape[1])
        return Atom(negated, self.space.delay, self.space.number, int(self.space.cells[cell]), bit)

    def local(self, atom: Atom) -> tuple[int, int]:
        return int(np.searchsorted(self.space.cells, atom.cell)), atom.bit


def counted(store: Store, spaces: Sequence[Space], fitter: Fitter) -> list[Block]:
    """One pass that counts every candidate."""
    rows = fitter.rows
    found = count(store, [space.recipe for space in spaces], rows.instance, rows.time, fitter.weights, rows.target)
    return [Block(space, entries, sums) for space, (sums, entries) in zip(spaces, found, strict=True)]


def _whole(space: Space, entries: Entries, fitter: Fitter, on_targets: Entries | None = None) -> Block:
    sums = entries.tally(fitter.every_row, fitter.channels, space.recipe.shape)
    return Block(space, on_targets or entries.take(fitter.target_rows), sums, entries)


def detailed(store: Store, spaces: Sequence[Space], fitter: Fitter, among: Array | None = None) -> list[Block]:
    """One pass that keeps these few cells' entries for all rows. Only the rows `among` are looked at."""
    rows, own = fitter.rows, slice(None) if among is None else among
    found = entries_at(store, [space.recipe for space in spaces], rows.instance[own], rows.time[own])
    found = found if among is None else [entries.placed(among, len(rows)) for entries in found]
    return store.engine.beside(lambda pair: _whole(pair[0], pair[1], fitter), zip(spaces, found, strict=True))


Promises = list[tuple[Block, bool, Array, Array, Array]]


class Evidence:
    def __init__(self, fitter: Fitter, blocks: Sequence[Block], mapper: Mapper | None = None) -> None:
        """`mapper` spreads the blocks over threads, where there are entries enough to pay for it."""
        is_large = sum(len(block.on_targets.cells) for block in blocks) > _THREADED_ENTRIES
        self._map: Callable[..., Iterable[Any]] = mapper if mapper and is_large else map
        self.fitter = fitter
        self.blocks = {(block.space.number, block.space.delay): block for block in blocks}
        self._candidates: dict[Key, Candidate] = {}
        self._held = 0
        self._terms: dict[Atom, Term] = {}
        self._rows: dict[Atom, Array] = {}
        self._within: dict[Key, dict[tuple[int, int], Array]] = {}
        self._latest: tuple[Residuals, Promises] | None = None

    def add(self, blocks: Sequence[Block]) -> None:
        self.blocks |= {(block.space.number, block.space.delay): block for block in blocks}
        self._latest = None
        for known, block in itertools.product(self._within.values(), blocks):
            known.pop((block.space.number, block.space.delay), None)

    def reweighted(self, fitter: Fitter, mapper: Callable[..., list[Block]], rows: Array | None = None) -> "Evidence":
        """The same cells under another scale or, with `rows`, for a resample. Nothing is scanned again."""

        def anew(block: Block) -> Block:
            assert block.on_rows
            if rows is not None:
                return _whole(block.space, block.on_rows.take(rows), fitter)
            return _whole(block.space, block.on_rows, fitter, block.on_targets)

        evidence = Evidence(fitter, mapper(anew, self.blocks.values()), mapper)
        evidence._terms, evidence._rows = self._terms, self._rows if rows is None else {}
        return evidence

    def block(self, atom: Atom) -> Block:
        return self.blocks[atom.space, atom.delay]

    def term(self, atom: Atom) -> Term:
        if atom not in self._terms:
            block = self.block(atom)
            term = block.space.term(*block.local(atom))
            self._terms[atom] = term.but(negated=True) if atom.negated else term
        return self._terms[atom]

    @cached_property
    def subjects(self) -> dict[tuple[int, int], Term]:
        """What each (space, cell) is about."""
        spaces = [block.space for block in self.blocks.values() if not block.space.delay]
        return {(space.number, cell): space.subject(cell) for space in spaces for cell in space.cells.tolist()}

    def terms(self, key: Key) -> Variable:
        return tuple(sorted(map(self.term, key), key=lambda term: (term.negated, term.id)))

    def support(self, atom: Atom) -> int:
        rows = int(self.block(atom).sums[(*self.block(atom).local(atom), 1)])
        return len(self.fitter.rows) - rows if atom.negated else rows

    def rows(self, key: Key) -> Array:
        for atom in key:
            if atom not in self._rows:
                block = self.block(atom)
                assert block.on_rows
                self._rows[atom] = block.on_rows.rows_of(*block.local(atom))
        return common([(self._rows[atom], atom.negated) for atom in key], len(self.fitter.rows))

    def candidate(self, key: Key, total: float | None = None) -> Candidate:
        if key not in self._candidates:
            parts = [(self.block(atom).on_targets.rows_of(*self.block(atom).local(atom)), atom.negated) for atom in key]
            if total is None and len(key) == 1:
                total = float(self.block(key[0]).sums[(*self.block(key[0]).local(key[0]), 0)])
                total = self.fitter.total - total if key[0].negated else total
            elif total is None:
                total = float(self.fitter.weights[self.rows(key)].sum())
            if self._held > _MOST_HELD:
                self._candidates, self._held = {}, 0
            self._candidates[key] = Candidate(key, common(parts, len(self.fitter.targets)), total)
            self._held += len(self._candidates[key].targets)
        return self._candidates[key]

    def promises(self, residuals: Residuals, anchor: Key = ()) -> Promises:
        """For each block and negation: terms with enough targets, bounds on their gain AND the anchor, and totals."""
        if not anchor and self._latest and self._latest[0] is residuals:
            return self._latest[1]
        within = self.candidate(anchor) if anchor else self.fitter.candidate(self.fitter.every_row)
        if len(within.targets) < LEAST_TARGETS:
            return []
        channels = residuals.channels.take(within.targets, axis=0) if anchor else residuals.channels
        known = self._within.setdefault(anchor, {})
        rows = self.rows(anchor) if anchor and len(known) < len(self.blocks) else None

        def of_block(name: tuple[int, int]) -> Promises:
            block, found = self.blocks[name], []
            if rows is not None and name not in known and block.on_rows:
                known[name] = block.tally(block.on_rows, rows, self.fitter.weights[rows]).reshape(-1)
            sums = block.tally(block.on_targets, within.targets, channels).reshape(-1, 3)
            totals = known[name] if anchor else block.sums.reshape(-1, 2)[:, 0]
            for negated in (False, True)[: 1 + block.space.negations]:
                is_enough = sums[:, 0] >= LEAST_TARGETS
                if negated:
                    is_enough = (len(channels) - sums[:, 0] >= LEAST_TARGETS) & (totals > 0)
                places = np.flatnonzero(is_enough)
                own, total = sums.take(places, axis=0), totals[places]
                if negated:
                    own, total = channels.sum(axis=0) - own, within.total - total
                found.append((block, negated, places, bounds(own, total) * boost(total, self.fitter.total), total))
            return found

        promises = [item for found in self._map(of_block, self.blocks) for item in found]
        self._latest = self._latest if anchor else (residuals, promises)
        return promises

    def offers(
        self,
        residuals: Residuals,
        floor: float,
        limit: int,
        anchor: Key = (),
        barred: frozenset[tuple[int, int]] = frozenset(),
    ) -> list[Candidate]:
        """The most promising candidates: single terms, or terms AND the anchor."""
        found = []
        for block, negated, places, promise, totals in self.promises(residuals, anchor):
            best = np.flatnonzero(promise > floor)
            if not len(best):
                continue
            closed = barred | {atom.source for atom in anchor if atom.negated == negated}
            if cells := [cell for space, cell in closed if space == block.space.number]:
                best = best[~np.isin(block.space.cells[places[best] // block.sums.shape[1]], cells)]
            best = best[np.argsort(-promise[best].round(6), kind="stable")[:limit]]
            found += [(-round(promise[k], 6), block.atom(places[k], negated), totals[k]) for k in best]
        return [self.candidate(tuple(sorted((*anchor, atom))), total) for _, atom, total in sorted(found)[:limit]]

    def shortlisted(self, sources: set[tuple[int, int]]) -> list[Space]:
        """The spaces cut down to these (space, cell)."""
        spaces = []
        for block in self.blocks.values():
            cells = sorted(cell for space, cell in sources if space == block.space.number)
            if cells and not block.space.delay:
                spaces.append(block.space.restricted(np.searchsorted(block.space.cells, cells)))
        return spaces


def boost(totals: Array, whole: float) -> Array:
    """A common variable gains more than it seems to alone, because the default then makes way for it."""
    found: Array = 1 / np.maximum(1 - totals / whole, 0.05)
    return found
