"""Sets of variables, fitted on rows with a given scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.rows import Rows
from causaldisc.nor.fit import Problem, Solution
from causaldisc.nor.targets import Columns, Residuals, Targets, exact
from causaldisc.shards import Array


class Atom(NamedTuple):
    """A term, as its place in the search space. The order of atoms settles ties."""

    negated: bool
    delay: int
    space: int
    cell: int
    bit: int

    @property
    def source(self) -> tuple[int, int]:
        return self.space, self.cell


Key = tuple[Atom, ...]


@dataclass(frozen=True, eq=False)
class Candidate:
    key: Key
    targets: Array  # the targets that it is true for, counted among the targets
    total: float


@dataclass(frozen=True)
class Fit:
    variables: tuple[Candidate, ...]
    columns: Columns
    problem: Problem
    solution: Solution
    targets: Targets

    @property
    def theta(self) -> Array:
        return self.solution.theta

    @property
    def likelihood(self) -> float:
        return self.solution.likelihood

    @cached_property
    def residuals(self) -> Residuals:
        return self.targets.residuals(self.columns, self.theta)

    def without(self, place: int) -> "Fit":
        """Refitted on the same groups of targets."""
        kept = np.arange(len(self.variables)) != place
        variables = self.variables[:place] + self.variables[place + 1 :]
        problem = replace(self.problem, design=self.problem.design[:, kept], totals=self.problem.totals[kept])
        # Where the variable was all that explained some targets, the others must not start from next to nothing.
        start = self.theta[kept] if self.theta[0] > 0 else None
        return Fit(variables, Columns.of([v.targets for v in variables]), problem, problem.solve(start), self.targets)

    def gain(self, place: int) -> float:
        """What a variable adds to the log-likelihood, beside all the others."""
        return max(self.likelihood - self.without(place).likelihood, 0.0) if self.theta[place] > 0 else 0.0


class Fitter:
    def __init__(self, rows: Rows, scale: Array, non_target_weight: float = 1.0) -> None:
        self.rows, self.scale = rows, scale
        self.weights = exact(scale * rows.exposure * np.where(rows.target, 1, non_target_weight))
        self.target_rows = np.flatnonzero(rows.target).astype(np.int32)
        self.targets = Targets(scale[self.target_rows], rows.is_rate)
        self.total = float(self.weights.sum())
        self._places = np.cumsum(rows.target, dtype=np.int32) - 1

    @cached_property
    def every_row(self) -> Array:
        return np.arange(len(self.rows), dtype=np.int32)

    @cached_property
    def channels(self) -> Array:
        """(rows, 2): what each row adds to a term's total, and to its number of rows."""
        return np.column_stack([self.weights, np.ones(len(self.rows))])

    def candidate(self, rows: Array, key: Key = ()) -> Candidate:
        if len(rows) == len(self.rows):
            return Candidate(key, np.arange(len(self.targets), dtype=np.int32), self.total)
        return Candidate(key, self._places[rows[self.rows.target[rows]]], float(self.weights[rows].sum()))

    def fit(self, variables: Sequence[Candidate], start: Array | None = None) -> Fit:
        columns = Columns.of([variable.targets for variable in variables])
        problem = self.targets.problem(columns, np.array([variable.total for variable in variables]))
        return Fit(tuple(variables), columns, problem, problem.solve(start), self.targets)

    def fit_rows(self, columns: Sequence[Array]) -> Fit:
        return self.fit([self.candidate(rows) for rows in columns])

    def chances(self, columns: Sequence[Array], theta: Array) -> Array:
        """Each row's expected number of targets."""
        eta = self.scale * Columns.of(columns).times(theta, len(self.rows))
        chances: Array = eta * self.rows.exposure if self.rows.is_rate else -np.expm1(-eta)
        return chances
