"""minCellCount: which counts are hidden, and how coarse the figures must be that would give them away."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import polars as pl

from causaldisc.config.terms import Term
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Interval
from causaldisc.runtime.arrays import Indices, Mask

if TYPE_CHECKING:
    from causaldisc.cohort.assemble import Cohort

_COUNTS_A_STEP = 4  # a step of a coarse figure spans so many times minCellCount, unless that is more than a doubling
_FINEST = 64  # steps in a doubling, each of about 1%
_LEAST_STEPS = 10  # a share is left out where fewer coarse steps lie between 0 and 1


def is_small(least: int, *counts: float) -> bool:
    """Whether minCellCount hides any of these counts."""
    return any(0 < count < least for count in counts)


def coarse(value: float, targets: float = 0, least: int = 1, side: int = 0) -> float:
    """A figure that rests on so many targets, rounded so far that `least` more or fewer seldom change it.

    The steps are even on a logarithmic scale, and by default the powers of 2.
    side: -1 rounds down, and 1 up.
    """
    if not 0 < value < math.inf:
        return value
    steps = 2 ** math.floor(math.log2(min(max(targets * math.log(2) / (_COUNTS_A_STEP * least), 1), _FINEST)))
    place = (
        math.floor(math.log2(value) * steps + 0.5) if not side else side * math.ceil(side * math.log2(value) * steps)
    )
    return digits(2 ** (place / steps), 3)


def coarse_interval(interval: Interval | None, targets: float, least: int) -> Interval | None:
    """Rounded outwards, so that it claims no more than it did."""
    return interval and (coarse(interval[0], targets, least, -1), coarse(interval[1], targets, least, 1))


class Cell(NamedTuple):
    """The index rows for which a variable holds."""

    targets: int
    rows: int
    partition: Hashable = None  # shared by variables that exclude each other


def partition_of(terms: Sequence[Term]) -> Hashable:
    """For one state of a column of the instances, that column; otherwise None."""
    term, *others = terms
    is_state = term.aggregation == "VALUE" and len(term.states) == 1 and not (others or term.negated or term.level)
    return (term.object, term.dimension) if is_state else None


@dataclass(frozen=True)
class Totals:
    """A cohort's counts. Each less that of a variable is another count, which may be small too."""

    least: int  # minCellCount
    targets: int
    rows: int | None  # None where the non-targets are sampled moments, whose number counts nobody

    @classmethod
    def of(cls, cohort: "Cohort", least: int) -> Self:
        return cls(least, int(cohort.rows.is_target.sum()), None if cohort.risk else len(cohort.rows))

    def table(self, cell: Cell) -> tuple[int, int, int, int]:
        """The targets with a variable and without it, and then the non-targets, which are 0 if they count nobody."""
        others, all_others = (cell.rows - cell.targets, self.rows - self.targets) if self.rows else (0, 0)
        return cell.targets, self.targets - cell.targets, others, all_others - others

    def hides(self, cell: Cell) -> bool:
        return is_small(self.least, *self.table(cell))

    def hidden(self, cells: Sequence[Cell], shown: Sequence[Cell] = ()) -> list[bool]:
        """Those with a small count, and the smallest of a partition whose remainder would be small.

        shown: further cells, which stand in another file.
        """
        is_hidden = list(map(self.hides, cells))
        for partition in {cell.partition for cell in cells} - {None}:
            open_places = [k for k, cell in enumerate(cells) if cell.partition == partition and not is_hidden[k]]
            known = [cells[k] for k in open_places] + [cell for cell in shown if cell.partition == partition]
            for place in sorted(open_places, key=lambda k: cells[k].targets):
                if not self.hides(Cell(sum(cell.targets for cell in known), sum(cell.rows for cell in known))):
                    break
                is_hidden[place] = True
                known.remove(cells[place])
        return is_hidden


def cell_of(rows: Indices, is_target: Mask, terms: Sequence[Term] = ()) -> Cell:
    """rows: those for which the terms hold. is_target: (n_rows,)."""
    return Cell(int(is_target[rows].sum()), len(rows), partition_of(terms) if terms else None)


def without_small_groups(groups: pl.DataFrame, least: int) -> pl.DataFrame:
    """The groups of a calibration whose counts may be shown. What they leave of the totals is not small either."""
    counts = groups.select("targets", pl.col("rows") - pl.col("targets")).to_numpy()
    is_left_out = np.array([is_small(least, *pair) for pair in counts], bool)
    for place in counts[:, 0].argsort(kind="stable"):
        is_left_out[place] |= is_small(least, *counts[is_left_out].sum(axis=0))
    return groups.filter(pl.Series(~is_left_out, dtype=pl.Boolean))


def without_small_steps(curve: pl.DataFrame, targets: int, others: int, least: int) -> pl.DataFrame:
    """The points of a ROC curve between which no small count can be read off."""
    counts = (curve.select("truePositiveRate", "falsePositiveRate").to_numpy() * (targets, others)).round()
    kept = [0]
    for k in range(1, len(counts) - 1):
        if not is_small(least, *(counts[k] - counts[kept[-1]]), *(counts[-1] - counts[k])):
            kept.append(k)
    return curve[[*kept, len(counts) - 1]]


def share_steps(total: int, least: int) -> int | None:
    """The number of even steps from 0 to 1 for a coarse share of `total`; None if they are too few to tell much."""
    steps = total // (2 * least)
    return steps if steps >= _LEAST_STEPS else None


def masked_roc(curve: pl.DataFrame, is_target: Mask, least: int, is_coarse: bool) -> pl.DataFrame:
    """The ROC curve of some rows, as it may be saved.

    is_coarse: whether a variable's counts are hidden. A step less another variable's targets could then give them.
    """
    if not least:
        return curve
    targets, others = int(is_target.sum()), int((~is_target).sum())
    curve = without_small_steps(curve, targets, others, least)
    if not is_coarse:
        return curve
    steps = {"truePositiveRate": share_steps(targets, least), "falsePositiveRate": share_steps(others, least)}
    if not all(steps.values()):
        return curve[[0, len(curve) - 1]]
    rounded = curve.with_columns(((pl.col(name) * n).round() / n).round(6) for name, n in steps.items())
    return rounded.unique(list(steps), keep="first", maintain_order=True)
