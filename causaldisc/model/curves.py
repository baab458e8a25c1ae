"""The curves of the baseline multiplier, as a model saves them."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from causaldisc.config.base import Number, Settings
from causaldisc.config.terms import Term
from causaldisc.runtime.arrays import Floats
from causaldisc.runtime.engine import Mapper
from causaldisc.stats.splines import Covariate, knot_positions

GROUP = "group "  # the name of the curve for a group of markers, before its number
Groups = Mapping[int, tuple[Term, ...]]  # by number: the markers that are pooled in one curve
_ROWS_A_TASK = 32_768  # so many stay in the processor's cache


def _digest(level: str | None) -> str | None:
    return level and "#" + hashlib.sha256(level.encode()).hexdigest()[:16]


class Curve(Settings):
    """Log ratios at the knots of a number, or for the levels of a category, and a last one for all else."""

    name: str
    knots: tuple[Number, ...] = ()
    levels: tuple[str | None, ...] = ()
    log_ratios: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return len(self.knots) + len(self.levels) + 1

    def with_digests(self) -> Self:
        """With levels that still match their states, but do not spell them."""
        return self.model_copy(update={"levels": tuple(map(_digest, self.levels))})

    def positions(self, covariate: Covariate) -> Floats:
        """(n_rows,) each value's position among this curve's coefficients."""
        if covariate.levels is None:
            return knot_positions(covariate.values, self.knots)
        places = {level: k for k, level in enumerate(self.levels)}
        names = (level if level in places else _digest(level) for level in covariate.levels)
        by_level = np.array([places.get(name, self.size - 1) for name in names], np.float32)
        return by_level[covariate.values.astype(np.intp)]


def positions(curves: Sequence[Curve], covariates: Mapping[str, Covariate], n_rows: int, mapper: Mapper) -> Floats:
    """(n_rows, n_curves) positions among the coefficients of all curves, laid end to end."""
    table = np.empty((n_rows, len(curves)), np.float32)
    firsts = np.cumsum([0, *(curve.size for curve in curves)])

    def fill(first: int) -> None:
        part = slice(first, first + _ROWS_A_TASK)
        for k, curve in enumerate(curves):
            covariate = covariates[curve.name]
            table[part, k] = curve.positions(Covariate(covariate.values[part], covariate.levels)) + int(firsts[k])

    mapper(fill, range(0, n_rows, _ROWS_A_TASK))
    return table
