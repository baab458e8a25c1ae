"""Sets of variables, fitted on index rows whose baseline multipliers are given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.runtime.caching import cached
from causaldisc.stats.noisy_or import Problem, Solution, variances
from causaldisc.stats.targets import Columns, Residuals, Targets, exact

CellId = tuple[int, int]  # the number of a space, and of a cell in it: what a term is about


class TermId(NamedTuple):
    """A term, as its place in the search space. Of two terms that tie, the one that sorts first wins."""

    negated: bool
    variant: int  # 0 in the space itself; above that, a delayed window or a finer threshold
    space: int
    cell: int
    bit: int  # its threshold and window

    @property
    def cell_id(self) -> CellId:
        return self.space, self.cell


VariableId = tuple[TermId, ...]  # the terms that an AND joins, sorted


def without_each(variable: VariableId) -> list[VariableId]:
    """The variable less its first term, less its second, and so on."""
    return [variable[:k] + variable[k + 1 :] for k in range(len(variable))]


@dataclass(frozen=True, eq=False)
class Candidate:
    """All that the likelihood needs to know of a variable."""

    id: VariableId
    targets: Indices  # those that it is true for, numbered among the targets
    total: float  # the weight of the rows that it is true for


@dataclass(frozen=True)
class Fit:
    """Variables at their maximum likelihood."""

    variables: tuple[Candidate, ...]
    problem: Problem
    solution: Solution
    targets: Targets
    _gains: dict[int, float] = field(default_factory=dict, init=False, compare=False)

    @property
    def theta(self) -> Floats:
        return self.solution.theta

    @property
    def likelihood(self) -> float:
        return self.solution.likelihood

    @cached
    def columns(self) -> Columns:
        return Columns.of([variable.targets for variable in self.variables])

    @cached
    def theta_sums(self) -> Floats:
        """(n_targets,) over the variables that are true for each."""
        return self.columns.times(self.theta, len(self.targets))

    @cached
    def residuals(self) -> Residuals:
        return Residuals(self.targets, self.problem, self.theta)

    def without(self, place: int) -> "Fit":
        """Refitted without the variable at this place."""
        is_kept = np.arange(len(self.variables)) != place
        variables = self.variables[:place] + self.variables[place + 1 :]
        problem = replace(self.problem, design=self.problem.design.without(place), totals=self.problem.totals[is_kept])
        # Where the variable was all that explained some targets, the others must not start from next to nothing.
        start = self.theta[is_kept] if self.theta[0] > 0 else None
        return Fit(variables, problem, problem.solve(start), self.targets)

    def wald_gains(self) -> Floats:
        """(n_variables,) Wald's approximation to `gain`, which needs no refit."""
        return self.theta**2 / variances(self.solution) / 2

    def gain(self, place: int) -> float:
        """What the variable at this place adds to the log-likelihood, beside all the others."""
        if place not in self._gains:
            loss = self.likelihood - self.without(place).likelihood if self.theta[place] > 0 else 0.0
            self._gains[place] = max(loss, 0.0)
        return self._gains[place]


class Fitter:
    """Fits any variables on one set of rows."""

    def __init__(self, rows: IndexRows, scale: Floats, non_target_weight: float = 1.0) -> None:
        """scale: (n_rows,) each row's baseline multiplier."""
        self.rows, self.scale = rows, scale
        self.weights = exact(scale * rows.person_time * np.where(rows.is_target, 1, non_target_weight))
        self.target_rows = np.flatnonzero(rows.is_target).astype(np.int32)
        self.targets = Targets(scale[self.target_rows], rows.link == "rate")
        self.total = float(self.weights.sum())
        self._target_numbers = np.cumsum(rows.is_target, dtype=np.int32) - 1
        self._latest: tuple[tuple[Indices, ...], Fit] | None = None  # of `fit_rows`

    @cached
    def every_row(self) -> Indices:
        return np.arange(len(self.rows), dtype=np.int32)

    @cached
    def channels(self) -> Floats:
        """(n_rows, 2): what each row adds to a term's total, and to its number of rows."""
        return np.column_stack([self.weights, np.ones(len(self.rows))])

    def candidate(self, rows: Indices) -> Candidate:
        """The variable that is true for these rows."""
        if len(rows) == len(self.rows):
            return Candidate((), np.arange(len(self.targets), dtype=np.int32), self.total)
        targets = self._target_numbers.take(rows.compress(self.rows.is_target.take(rows)))
        return Candidate((), targets, float(self.weights.take(rows).sum()))

    def fit(self, variables: Sequence[Candidate], start: Floats | None = None) -> Fit:
        columns = Columns.of([variable.targets for variable in variables])
        problem = self.targets.problem(columns, np.array([variable.total for variable in variables]))
        return Fit(tuple(variables), problem, problem.solve(start), self.targets)

    def fit_rows(self, columns: Sequence[Indices]) -> Fit:
        """Fits variables that are each given as the rows that it is true for. The checks share the latest fit."""
        latest = self._latest
        if not (latest and list(map(id, columns)) == list(map(id, latest[0]))):
            latest = self._latest = tuple(columns), self.fit([self.candidate(rows) for rows in columns])
        return latest[1]

    def expected(self, columns: Sequence[Indices], theta: Floats) -> Floats:
        """(n_rows,) each row's expected number of targets."""
        eta = self.scale * Columns.of(columns).times(theta, len(self.rows))
        return eta * self.rows.person_time if self.rows.link == "rate" else -np.expm1(-eta)
