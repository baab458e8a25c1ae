"""A model in the making: its variables with their rows, and the adjustment fitted beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causaldisc.config.terms import Role
from causaldisc.runtime.arrays import Array
from causaldisc.search.baseline import BaselineDesign, BaselineFit, Task
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.variables.evaluator import TermEvaluator, Variable

ADDITIVE = ("default", "adjustment", "cause")
_STRONG = 2  # times the usual rate
_ENOUGH_TARGETS = 200


@dataclass(frozen=True, eq=False)
class ModelVariable:
    terms: Variable
    role: Role
    rows: Array


def variables_at(
    evaluator: TermEvaluator, sample: BaselineDesign, variables: Sequence[tuple[Variable, Role]]
) -> list[ModelVariable]:
    found = evaluator.rows(sample.rows.instance, sample.rows.index_time, [terms for terms, _ in variables])
    return [ModelVariable(terms, role, rows) for (terms, role), rows in zip(variables, found, strict=True)]


@dataclass(frozen=True)
class WorkingModel:
    sample: BaselineDesign
    members: tuple[ModelVariable, ...]  # the defaults first
    adjusted: BaselineFit

    @property
    def additive(self) -> list[ModelVariable]:
        return [member for member in self.members if member.role in ADDITIVE]

    @property
    def fixed_rows(self) -> list[Array]:
        """The rows of each additive variable that no selection decides on."""
        return [member.rows for member in self.additive if member.role != "cause"]

    def having(self, role: Role) -> list[ModelVariable]:
        return [member for member in self.members if member.role == role]

    @cached_property
    def fitter(self) -> Fitter:
        return Fitter(self.sample.rows, self.adjusted.scale)

    @cached_property
    def fit(self) -> Fit:
        return self.fitter.fit_rows([member.rows for member in self.additive])

    def holding(self, members: Sequence[ModelVariable]) -> "WorkingModel":
        """Other variables under the same adjustment."""
        state = replace(self, members=tuple(members))
        state.__dict__["fitter"] = self.fitter
        return state

    def holding_same_as(self, other: "WorkingModel") -> "WorkingModel":
        """Just those variables that a model on other rows has."""
        by_terms = {member.terms: member for member in self.members}
        return self.holding([by_terms[member.terms] for member in other.members])

    def _apart(self, members: Sequence[ModelVariable]) -> Array | None:
        """The rows of strong causes, if both they and the rest have targets enough for curves of their own.

        A cause need not grow with activity as the default does. One set of curves would then be too flat for the
        default, and the common codes would pass for causes by making up the difference.
        """
        theta, target = dict(zip(self.additive, self.fit.theta, strict=True)), self.sample.rows.is_target
        usual = sum(theta[m] * len(m.rows) for m in members if m in theta and len(m.rows) > len(target) / 5)
        is_apart = np.zeros(len(target), bool)
        for member in members:
            if member.role == "cause" and theta[member] > _STRONG * usual / len(target):
                is_apart[member.rows] = True
        rows = np.flatnonzero(is_apart)
        inside = int(target[rows].sum())
        return rows if self.sample.curves and min(inside, target.sum() - inside) >= _ENOUGH_TARGETS else None

    def _task(self, members: Sequence[ModelVariable], as_one: bool = False) -> Task:
        columns, multipliers = ([m.rows for m in members if m.role in roles] for roles in (ADDITIVE, ("protective",)))
        return Task(columns, multipliers, None if as_one else self._apart(members))

    def readjusted(self, as_one: bool = False, roughly: bool = False) -> "WorkingModel":
        """With `as_one`, all rows share one set of curves, as in a saved model. `roughly` fits on fewer rows."""
        task = replace(self._task(self.members, as_one), is_rough=roughly)
        return replace(self, adjusted=self.sample.adjust(task, replace(self.adjusted, theta=self.fit.theta)))

    def moved_to(self, sample: BaselineDesign, evaluator: TermEvaluator) -> "WorkingModel":
        """The same variables on other rows, with an adjustment of their own."""
        members = variables_at(evaluator, sample, [(member.terms, member.role) for member in self.members])
        return WorkingModel(sample, tuple(members), sample.rescaled(self.adjusted)).readjusted()

    def log_ratio(self, rows: Array, without: Sequence[ModelVariable] = ()) -> tuple[float, float]:
        """The log rate ratio of some rows and its standard error, adjusted for all variables but those named."""
        kept = [member for member in self.members if member not in without]
        is_kept = [member not in without for member in self.additive]
        ratios = self.adjusted.log_ratios[[member not in without for member in self.having("protective")]]
        start = replace(self.adjusted, theta=self.fit.theta[is_kept], log_ratios=ratios)
        return self.sample.log_ratio(self._task(kept), start, rows)

    @cached_property
    def expected(self) -> Array:
        return self.fitter.expected([member.rows for member in self.additive], self.fit.theta)


def unadjusted_model(sample: BaselineDesign, members: Sequence[ModelVariable]) -> WorkingModel:
    return WorkingModel(sample, tuple(members), sample.unadjusted(np.empty(0)))
