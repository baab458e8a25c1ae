"""Other edges for a term's window: the round lengths that they may lie at, and how well each fits some rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causaldisc.config.base import plain
from causaldisc.config.windows import Window, WindowGrid
from causaldisc.runtime.arrays import Counts, Floats, Indices, Mask
from causaldisc.search.working_model import WorkingModel
from causaldisc.stats.exposure_gain import exposure_gains
from causaldisc.study.study import Study
from causaldisc.variables.aggregations import MOST_BITS
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.labels import age_step

# An edge lies at one of these times a power of ten, or at a whole number up to two weeks' days. Neighbours are about a
# sixth apart, which is finer than most data can tell.
_ROUND = (10, 12, 15, 18, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90)
_EVERY_UNIT = 14
_BESIDE_BOUNDARY = 0.05  # a round length this near a listed boundary gives way to it, as 350 does to 365
_SHORTEST = 1 / 40  # of a window's far edge: no edge is sought nearer. A later pass can go on from there
_MOST_EDGES = MOST_BITS - 5  # with the edges that a term has and had, they fit one aggregation


def ladder(grid: WindowGrid, step: int, shortest: float, longest: float) -> list[float]:
    """The rising lengths, in the config's unit, at which an edge may lie. Both limits are left out.

    step: the microseconds that ages are multiples of. No length has a digit that is finer, but for whole units.
    """
    listed, lengths = [-far for far, _ in grid.windows if far], set(map(float, range(1, _EVERY_UNIT + 1)))
    for power in range(math.floor(math.log10(shortest)) - 1, math.ceil(math.log10(longest))):
        for digits in _ROUND:
            last_digit = 10.0 ** (power + (digits % 10 == 0))
            if last_digit >= 1 or grid.ticks(last_digit) >= step:
                lengths.add(round(digits * 10.0**power, 9))
    apart = (x for x in lengths if all(abs(x - boundary) > _BESIDE_BOUNDARY * boundary for boundary in listed))
    return sorted(plain(length) for length in {*apart, *listed} if shortest < length < longest)


def with_window(terms: Variable, place: int, window: Window) -> Variable:
    return (*terms[:place], terms[place].but(window=window), *terms[place + 1 :])


@dataclass(frozen=True)
class EdgeScan:
    """Scores the windows of one term of a variable by the factor that each would put on the rate of the `rest`.

    That is quick and rough: the rows are a sample, and the variable adds to the rate rather than multiplying it.
    """

    study: Study
    evaluator: TermEvaluator
    rest: WorkingModel  # without the variable
    terms: Variable
    place: int  # of the term
    listed: Window  # the term's window as the selection chose it

    @cached_property
    def _longest(self) -> float:
        """The far edge stays short of the next listed boundary, which the selection has tried, and inside history."""
        grid, rows, far = self.study.grid, self.rest.rows, self.listed[0]
        history = float((rows.index_time - rows.start).max()) / grid.size
        wider = (-edge for edge, _ in grid.windows if edge and far and edge < far)
        limit = next(wider, self.study.config.relative_independent_events_period or max(history, -(far or 0)))
        return max(limit, 1 / grid.size)

    @cached_property
    def _reached(self) -> Indices:
        """The rows for which the variable can hold in any window."""
        rows, term, margin = self.rest.rows, self.terms[self.place], self.study.grid.margin
        needed = [other for other in self.terms if other is not term]
        if not term.negated and term.below is None:
            widest = (self.listed[0] and -self._longest, -margin)
            needed.append(term.but(aggregation="COUNT", dimension=None, quantile=None, at_least=1, window=widest))
        if not needed:
            return np.arange(len(rows))
        return self.evaluator.rows(rows.instance, rows.index_time, [tuple(needed)])[0]

    @cached_property
    def _strata(self) -> tuple[Indices, Floats, Floats]:
        """The sets of rows that are compared: each instance's where rows are matched, and else all.

        Gives (n_reached,) each row's stratum and its share of the targets expected there, and (n_strata,) the targets.
        """
        rows, expected = self.rest.rows, self.rest.expected
        if not self.rest.design.is_matched:
            shares = expected[self._reached] / expected.sum()
            return np.zeros(len(shares), int), shares, np.array([self.rest.design.n_targets], np.float64)
        instances, stratum = np.unique(rows.instance[self._reached], return_inverse=True)
        n_expected, n_targets = (np.bincount(rows.instance, each)[instances] for each in (expected, rows.is_target))
        return stratum, expected[self._reached] / np.maximum(n_expected, 1e-300)[stratum], n_targets.astype(np.float64)

    @cached_property
    def _edges(self) -> list[float]:
        """The relative times at which an edge may lie, the nearest first. The margin is not among them."""
        study, term, grid = self.study, self.terms[self.place], self.study.grid
        current = (*(term.window or ()), *self.listed)
        shortest = max(_SHORTEST * -(current[0] or -self._longest), grid.margin)
        lengths = ladder(grid, age_step(study.database, study.store, term.object), shortest, self._longest)
        edges = {*(-length for length in lengths[:_MOST_EDGES]), *current}
        return sorted((edge for edge in edges if edge is not None and edge < -grid.margin), reverse=True)

    @cached_property
    def _counts(self) -> dict[float | None, Counts]:
        """By edge, (n_reached,) the events from there to the margin. Any window's count is a difference of two."""
        rows, reached, near = self.rest.rows, self._reached, -self.study.grid.margin
        fars: list[float | None] = [*self._edges, *[None] * (self.listed[0] is None)]
        counts = self.evaluator.nested_counts(
            self.terms[self.place], [(far, near) for far in fars], rows.instance[reached], rows.index_time[reached]
        )
        return {near: np.zeros(len(reached), counts.dtype), **dict(zip(fars, counts, strict=True))}

    def _holding(self, windows: Sequence[Window]) -> Iterable[Mask]:
        """For each window, (n_reached,) whether the term holds in it."""
        rows, reached, term = self.rest.rows, self._reached, self.terms[self.place]
        if term.aggregation == "COUNT" and (least := term.at_least) and self._edges:
            return ((self._counts[far] - self._counts[near] >= least) != term.negated for far, near in windows)
        return self.evaluator.in_windows(term, windows, rows.instance[reached], rows.index_time[reached])

    def _gains(self, windows: Sequence[Window]) -> Floats:
        """(n_windows,)"""
        (stratum, shares, n_targets), is_target = self._strata, self.rest.rows.is_target[self._reached]
        exposed_targets, exposed_shares = np.zeros(len(windows), np.int64), np.zeros((len(windows), len(n_targets)))
        for k, holds in enumerate(self._holding(windows)):
            exposed_targets[k] = np.count_nonzero(holds & is_target)
            exposed_shares[k] = shares @ holds if len(n_targets) == 1 else np.bincount(stratum, shares * holds)
        return exposure_gains(exposed_targets, exposed_shares, n_targets)

    def _around(self, window: Window) -> list[Window]:
        """A window, and those that differ from it in one edge."""
        grid, (far, near) = self.study.grid, window
        # Over all history, a far edge is sought only beyond the listed ones, which the selection has tried.
        beyond = min((edge for edge, _ in grid.windows if edge), default=0) if far is None else 0
        fars = [self.listed[0], *(edge for edge in self._edges if edge < beyond)]
        others = [*((edge, near) for edge in fars), *((far, edge) for edge in (-grid.margin, *self._edges))]
        return list(dict.fromkeys([window, *((a, b) for a, b in others if a is None or a < b)]))

    def scores(self, price: Callable[[Window], float]) -> dict[Window, float]:
        """Gains less prices, of the windows met in moving one edge at a time to the best, until none is better."""
        scores, best = dict[Window, float](), self.terms[self.place].window
        while best and (new := [window for window in self._around(best) if window not in scores]):
            scores |= {w: round(gain - price(w), 4) for w, gain in zip(new, self._gains(new).tolist(), strict=True)}
            best = max(scores, key=scores.__getitem__)
        return scores
