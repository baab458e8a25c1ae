"""One score for a column and its parents, whatever their types."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from causaldisc.graphs.additive import AdditiveScore
from causaldisc.graphs.categories import Categories
from causaldisc.graphs.contingency import TableScore
from causaldisc.graphs.linear import LinearScore
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.runtime.engine import Engine
from causaldisc.tabular.mixed import Column

Parents = tuple[int, ...]  # column numbers. With their child, they are a family

# A search tries each pair in both directions and beside many parents, so it meets more flukes than one test.
_SEARCH_SURCHARGE = 2.5
_MOST_RECALLED = 100  # extras of a scan whose fits are kept; the search takes up few of a longer one
_CELLS_PER_CALL = 250  # table cells that count as much `work` as one call


class FamilyScore:
    """Penalised log-likelihood under a conditional Gaussian model.

    Categories follow tables or logistic models, and numbers follow regressions. A category with numeric parents
    follows the linear discriminant that the two imply, so that no type of column is favoured as the cause.
    """

    def __init__(self, columns: Sequence[Column], level: float, engine: Engine | None = None) -> None:
        """`level` is the chance allowed for an edge between two unrelated columns."""
        self._rows = len(columns[0].values)
        self._numeric = np.array([not column.levels for column in columns])
        self._widths = np.array([column.width for column in columns])
        categories = Categories.of(columns)
        self._tables = TableScore(categories, engine)
        self._additive = AdditiveScore(categories)
        self._linear = LinearScore(columns) if self._numeric.any() else None
        self._per_parameter = math.log(self._rows) / 2
        # The more columns compete, the more an edge must earn beyond the price of its parameters.
        self._per_edge = max(0.0, float(chdtri(1, level)) / 2 - self._per_parameter) + _SEARCH_SURCHARGE
        # Effort so far, in calls: a budget in seconds would make the graph depend on the machine.
        self.work = 0.0
        self._known: list[dict[Parents, float]] = [{} for _ in columns]
        # For each child and parents, extras and the fit of a table with each.
        self._scans: list[dict[Parents, tuple[list[int], Floats]]] = [{} for _ in columns]
        self._logistic: set[int] = set()

    def allow_logistic(self, child: int) -> None:
        """Let the child follow a logistic model where that beats a table. It is slow, so it is not the default."""
        self._logistic.add(child)
        self._known[child].clear()
        self._scans[child].clear()

    def of(self, child: int, parents: Parents) -> float:
        """The score of one family; `parents` are sorted."""
        score = self._known[child].get(parents)
        if score is None:
            self._spend(parents, 1)
            if (fit := self._recalled(child, parents)) is None:
                fit = self._extended(child, parents, np.array([child]))[0]
            score = self._known[child][parents] = float(fit) - self._per_edge * len(parents)
        return score

    def gains(self, child: int, parents: Parents, extras: Indices) -> Floats:
        """(n_extras,) what each of `extras`, as a further parent, would add to the family's score."""
        base = self.of(child, parents)
        if base == -math.inf:
            return np.full(len(extras), base)
        self._spend(parents, len(extras))
        fits = self._extended(child, parents, extras)
        # Only a table gives a family the same fit whichever of its parents was the extra.
        if self._linear is None and child not in self._logistic and len(extras) <= _MOST_RECALLED:
            self._scans[child].setdefault(parents, (extras.tolist(), fits))
        return fits - (base + self._per_edge * (len(parents) + 1))

    def _spend(self, parents: Parents, n_extras: int) -> None:
        self.work += 1 + n_extras * 2 ** min(len(parents), 8) / _CELLS_PER_CALL

    def _recalled(self, child: int, parents: Parents) -> float | None:
        """A family's fit, if a scan has met it with one of its parents as the extra."""
        if scans := self._scans[child]:
            for index, parent in enumerate(parents):
                scan = scans.get(parents[:index] + parents[index + 1 :])
                if scan and parent in scan[0] and self._tables.can_count(parents):
                    return float(scan[1][scan[0].index(parent)])
        return None

    def _categorical(self, child: int, parents: Indices, extras: Indices) -> Floats:
        fit = self._tables.extended(child, parents, extras)
        return np.maximum(fit, self._additive.extended(child, parents, extras)) if child in self._logistic else fit

    def _extended(self, child: int, parents: Parents, extras: Indices) -> Floats:
        """The score of `parents` plus each of `extras`, before the price of edges. The child stands for no extra."""
        given = np.array(parents, np.int64)
        if self._linear is None:
            return self._categorical(child, given, extras)
        fit = self._linear.extended(child, given, extras)
        if self._numeric[child]:
            slopes = self._widths[given].sum() + self._widths[extras] * (extras != child)
        else:
            numeric, categorical = self._numeric[extras], given[~self._numeric[given]]
            # Tables take over the part of the fit that the categorical parents give.
            fit -= self._linear.extended(child, categorical, np.where(numeric, child, extras))
            fit += self._categorical(child, categorical, extras)
            slopes = (len(parents) - len(categorical) + numeric) * self._widths[child]
        # With nearly as many slopes as rows, any columns would fit perfectly.
        return np.where(2 * slopes < self._rows, fit - slopes * self._per_parameter, -np.inf)
