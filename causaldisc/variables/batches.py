"""Given variables, packed into a few aggregations, and read back from their bitmaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from causaldisc.config.terms import Term
from causaldisc.runtime.arrays import Indices
from causaldisc.variables.aggregations import MOST_BITS, WindowAggregation
from causaldisc.variables.bitmaps import TermBitmap, common


class TermAddress(NamedTuple):
    aggregation: int  # its place in the batch
    cell: int
    bit: int
    negated: bool


@dataclass(frozen=True)
class TermBatch:
    aggregations: list[WindowAggregation]
    variables: list[list[TermAddress]]

    def rows(self, bitmaps: Sequence[TermBitmap], n_rows: int) -> list[Indices]:
        """The rows for which each variable holds, from one bitmap for each aggregation."""
        return [
            common([(bitmaps[t.aggregation].rows_of(t.cell, t.bit), t.negated) for t in terms], n_rows)
            for terms in self.variables
        ]


def threshold_of(term: Term) -> float:
    """A term on a state has none written: it holds with one event."""
    return next(value for value in (term.at_least, term.below, 1) if value is not None)


def mask_sized(terms: list[Term]) -> Iterator[list[Term]]:
    """Splits terms into groups, in each of which every pair of a threshold and a window can have a bit of one mask."""
    group: list[Term] = []
    for term in terms:
        if len({threshold_of(t) for t in (*group, term)}) * len({t.window for t in (*group, term)}) > MOST_BITS:
            yield group
            group = []
        group.append(term)
    yield group
