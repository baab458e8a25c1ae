"""The counts from which candidates are scored: for each term, its targets and the weight of its rows."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from causaldisc.config.terms import Term
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.runtime.engine import Mapper
from causaldisc.search.fitting import Candidate, CellId, Fitter, TermId, VariableId
from causaldisc.search.premiums import least_premiums
from causaldisc.stats.targets import Residuals, bounds
from causaldisc.variables.aggregations import bitmaps_at, count
from causaldisc.variables.bitmaps import TermBitmap, common
from causaldisc.variables.evaluator import Variable
from causaldisc.variables.spaces import Space

LEAST_TARGETS = 3  # that a candidate must be true for
_MOST_HELD = 20_000_000  # targets in the remembered candidates
_THREADED_ENTRIES = 200_000  # with fewer, handing work to threads costs more than it saves
_LEAST_UNEXPOSED = 0.05  # caps `boost` for a term that holds nearly always
BlockId = tuple[int, int]  # the number of a space, and of its variant


@dataclass(frozen=True)
class Block:
    """One space's counts. ANDs need `on_rows`, which is kept only for a shortlist of cells."""

    space: Space
    on_targets: TermBitmap
    sums: Floats  # (n_cells, n_bits, 2): each term's total weight, and its number of rows
    on_rows: TermBitmap | None = None

    @property
    def id(self) -> BlockId:
        return self.space.number, self.space.variant

    @cached_property
    def premiums(self) -> int:
        return least_premiums(self.space)

    @property
    def all_rows(self) -> TermBitmap:
        assert self.on_rows, "only a shortlist is known for all rows"
        return self.on_rows

    @property
    def bitmaps(self) -> list[TermBitmap]:
        return [self.on_targets, self.on_rows] if self.on_rows else [self.on_targets]

    def tally(self, bitmap: TermBitmap, rows: Indices, weights: Floats) -> Floats:
        """(n_cells, n_bits, n_channels): for each term, the summed `weights` of those `rows` that it is true for."""
        return bitmap.tally(rows, weights.reshape(len(rows), -1), self.space.aggregation.shape)

    def term_id(self, place: int, negated: bool = False) -> TermId:
        """The term at this place of the flattened (n_cells, n_bits)."""
        cell, bit = divmod(int(place), self.sums.shape[1])
        return TermId(negated, self.space.variant, self.space.number, int(self.space.cells[cell]), bit)

    def place(self, term: TermId) -> tuple[int, int]:
        """A term's cell and bit in this block."""
        return int(np.searchsorted(self.space.cells, term.cell)), term.bit


def counted(store: Store, spaces: Sequence[Space], fitter: Fitter) -> list[Block]:
    """One pass over the events that counts every candidate."""
    rows, aggregations = fitter.rows, [space.aggregation for space in spaces]
    counts = count(store, aggregations, rows.instance, rows.index_time, fitter.weights, rows.is_target)
    return [Block(space, on_targets, sums) for space, (sums, on_targets) in zip(spaces, counts, strict=True)]


def _block(space: Space, on_rows: TermBitmap, fitter: Fitter, on_targets: TermBitmap | None = None) -> Block:
    sums = on_rows.tally(fitter.every_row, fitter.channels, space.aggregation.shape)
    return Block(space, on_targets or on_rows.take(fitter.target_rows), sums, on_rows)


def detailed(store: Store, spaces: Sequence[Space], fitter: Fitter, among: Indices | None = None) -> list[Block]:
    """One pass that keeps the terms of a few cells for all rows. Only the rows `among` are looked at."""
    rows, part = fitter.rows, slice(None) if among is None else among
    bitmaps = bitmaps_at(store, [space.aggregation for space in spaces], rows.instance[part], rows.index_time[part])
    bitmaps = bitmaps if among is None else [bitmap.placed(among, len(rows)) for bitmap in bitmaps]
    return store.engine.map_local(lambda pair: _block(pair[0], pair[1], fitter), zip(spaces, bitmaps, strict=True))


def boost(totals: Floats, whole: float) -> Floats:
    """How much more a variable gains in a joint fit than alone, because the default then makes way for it."""
    return 1 / np.maximum(1 - totals / whole, _LEAST_UNEXPOSED)


class GainBounds(NamedTuple):
    """Upper bounds on the gains of those terms of a block that have targets enough. Each array is (n_terms,)."""

    block: Block
    negated: bool
    places: Indices  # as `Block.term_id` takes them
    bounds: Floats
    totals: Floats


class CandidateCounts:
    """Blocks of counts under one baseline. It remembers the candidates that it has made."""

    def __init__(self, fitter: Fitter, blocks: Sequence[Block], mapper: Mapper | None = None) -> None:
        """`mapper` spreads the blocks over threads, where they are large enough to pay for it."""
        is_large = sum(len(block.on_targets.cells) for block in blocks) > _THREADED_ENTRIES
        self._map: Callable[..., Iterable[Any]] = mapper if mapper and is_large else map
        list(self._map(attrgetter("by_cell"), (each for block in blocks for each in block.bitmaps)))  # on all threads
        self.fitter = fitter
        self.blocks = {block.id: block for block in blocks}
        self._candidates: dict[VariableId, Candidate] = {}
        self._held = 0
        self._terms: dict[TermId, Term] = {}
        self._rows: dict[TermId, Indices] = {}
        self._target_rows: dict[TermId, Indices] = {}
        self._totals_within: dict[VariableId, dict[BlockId, Floats]] = {}
        self._latest: tuple[Residuals, list[GainBounds]] | None = None

    @property
    def is_detailed(self) -> bool:
        """Whether every term is known for all rows, so that ANDs can be counted."""
        return all(block.on_rows for block in self.blocks.values())

    def add(self, blocks: Sequence[Block]) -> None:
        """Takes in further blocks, or larger ones in the place of those with the same id."""
        self.blocks |= {block.id: block for block in blocks}
        self._latest = None
        for known, block in itertools.product(self._totals_within.values(), blocks):
            known.pop(block.id, None)

    def reweighted(self, fitter: Fitter, mapper: Mapper, resample: Indices | None = None) -> "CandidateCounts":
        """The same cells under another baseline, or on a `resample` of the rows. No event is looked at again."""

        def anew(block: Block) -> Block:
            if resample is None:
                return _block(block.space, block.all_rows, fitter, block.on_targets)
            return _block(block.space, block.all_rows.take(resample), fitter)

        counts = CandidateCounts(fitter, mapper(anew, self.blocks.values()), mapper)
        counts._terms, counts._rows = self._terms, self._rows if resample is None else {}
        return counts

    def block(self, term: TermId) -> Block:
        return self.blocks[term.space, term.variant]

    def term(self, term_id: TermId) -> Term:
        if term_id not in self._terms:
            block = self.block(term_id)
            term = block.space.term(*block.place(term_id))
            self._terms[term_id] = term.but(negated=True) if term_id.negated else term
        return self._terms[term_id]

    def terms(self, variable: VariableId) -> Variable:
        if len(variable) == 1:
            return (self.term(variable[0]),)
        return tuple(sorted(map(self.term, variable), key=lambda term: (term.negated, term.id)))

    @cached_property
    def subjects(self) -> dict[CellId, Term]:
        """What each cell is about, as a term without a window or a threshold."""
        spaces = [block.space for block in self.blocks.values() if not block.space.variant]
        return {(space.number, cell): space.subject(cell) for space in spaces for cell in space.cells.tolist()}

    def _sums(self, term: TermId) -> tuple[float, int]:
        block = self.block(term)
        total, rows = block.sums[block.place(term)].tolist()
        return (self.fitter.total - total, len(self.fitter.rows) - int(rows)) if term.negated else (total, int(rows))

    def support(self, term: TermId) -> int:
        """The number of rows that a term is true for."""
        return self._sums(term)[1]

    def rows(self, variable: VariableId) -> Indices:
        """The rows that a variable of the shortlist is true for."""
        for term in variable:
            if term not in self._rows:
                block = self.block(term)
                self._rows[term] = block.all_rows.rows_of(*block.place(term))
        return common([(self._rows[term], term.negated) for term in variable], len(self.fitter.rows))

    def _targets(self, term: TermId) -> Indices:
        if term not in self._target_rows:
            block = self.block(term)
            self._target_rows[term] = block.on_targets.rows_of(*block.place(term))
            self._held += len(self._target_rows[term])
        return self._target_rows[term]

    def candidate(self, variable: VariableId, total: float | None = None) -> Candidate:
        """`total` is the weight of its rows, where the caller has that already."""
        if variable not in self._candidates:
            if total is None:
                is_single = len(variable) == 1
                total = self._sums(variable[0])[0] if is_single else self.fitter.weights[self.rows(variable)].sum()
            if self._held > _MOST_HELD:
                self._candidates, self._target_rows, self._held = {}, {}, 0
            targets = common([(self._targets(term), term.negated) for term in variable], len(self.fitter.targets))
            self._candidates[variable] = Candidate(variable, targets, float(total))
            self._held += len(targets)
        return self._candidates[variable]

    def gain_bounds(self, residuals: Residuals, anchor: VariableId = ()) -> list[GainBounds]:
        """Bounds on what each term, joined by AND to the `anchor`, adds to the model that left these residuals."""
        if not anchor and self._latest and self._latest[0] is residuals:
            return self._latest[1]
        fitter = self.fitter
        within = self.candidate(anchor) if anchor else fitter.candidate(fitter.every_row)
        if len(within.targets) < LEAST_TARGETS:
            return []
        channels = residuals.channels.take(within.targets, axis=0) if anchor else residuals.channels
        known = self._totals_within.setdefault(anchor, {})
        rows = self.rows(anchor) if anchor and len(known) < len(self.blocks) else None

        def of_block(block: Block) -> list[GainBounds]:
            if rows is not None and block.id not in known and block.on_rows:
                known[block.id] = block.tally(block.on_rows, rows, fitter.weights[rows]).reshape(-1)
            if block.on_rows and not anchor:
                all_sums = block.on_targets.tally_often(channels, block.space.aggregation.shape).reshape(-1, 3)
            else:
                all_sums = block.tally(block.on_targets, within.targets, channels).reshape(-1, 3)
            all_totals, both_ways = known[block.id] if anchor else block.sums.reshape(-1, 2)[:, 0], []
            for negated in (False, True)[: 1 + block.space.negations]:
                is_enough = all_sums[:, 0] >= LEAST_TARGETS
                if negated:
                    is_enough = (len(channels) - all_sums[:, 0] >= LEAST_TARGETS) & (all_totals > 0)
                places = np.flatnonzero(is_enough)
                sums, totals = all_sums.take(places, axis=0), all_totals[places]
                if negated:
                    sums, totals = channels.sum(axis=0) - sums, within.total - totals
                highest = bounds(sums, totals) * boost(totals, fitter.total)
                both_ways.append(GainBounds(block, negated, places, highest, totals))
            return both_ways

        of_all = list(itertools.chain.from_iterable(self._map(of_block, self.blocks.values())))
        self._latest = self._latest if anchor else (residuals, of_all)
        return of_all

    def most_promising(
        self, residuals: Residuals, floor: float, limit: int, anchor: VariableId, barred: frozenset[CellId]
    ) -> list[Candidate]:
        """Up to `limit` terms, each joined to the `anchor`, whose bound on the gain is highest and above `floor`.

        Aggregates get as many again, since the hundreds on one drug's dose could leave no place for the drug.
        """
        ranked: tuple[list[tuple[float, TermId, float]], ...] = ([], [])
        for block, negated, places, bound, totals in self.gain_bounds(residuals, anchor):
            best = np.flatnonzero(bound > floor)
            if not len(best):
                continue
            closed = barred | {term.cell_id for term in anchor if term.negated == negated}
            if cells := [cell for space, cell in closed if space == block.space.number]:
                best = best[~np.isin(block.space.cells[places[best] // block.sums.shape[1]], cells)]
            best = best[np.argsort(-bound[best].round(6), kind="stable")[:limit]]
            ranked[block.premiums > 0].extend(
                (-round(bound[k], 6), block.term_id(places[k], negated), totals[k]) for k in best
            )
        offered = (offer for of_kind in ranked for offer in sorted(of_kind)[:limit])
        return [self.candidate(tuple(sorted((*anchor, term))), total) for _, term, total in offered]

    def shortlisted(self, cell_ids: set[CellId]) -> list[Space]:
        """The spaces, cut down to these cells."""
        spaces = []
        for space in (block.space for block in self.blocks.values() if not block.space.variant):
            if cells := sorted(cell for number, cell in cell_ids if number == space.number):
                spaces.append(space.restricted(np.searchsorted(space.cells, cells)))
        return spaces
