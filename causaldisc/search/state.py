"""A model in the making: its variables with their rows, and the adjustment fitted beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causaldisc.config.terms import Role
from causaldisc.search.adjustment import Adjusted, Sample, Task
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.shards import Array
from causaldisc.variables.truth import Truth, Variable

ADDITIVE = ("default", "adjustment", "cause")
_STRONG = 2  # times the usual rate
_ENOUGH_TARGETS = 200


@dataclass(frozen=True, eq=False)
class Member:
    terms: Variable
    role: Role
    rows: Array


def members_at(truth: Truth, sample: Sample, variables: Sequence[tuple[Variable, Role]]) -> list[Member]:
    found = truth.rows(sample.rows.instance, sample.rows.time, [terms for terms, _ in variables])
    return [Member(terms, role, rows) for (terms, role), rows in zip(variables, found, strict=True)]


@dataclass(frozen=True)
class State:
    sample: Sample
    members: tuple[Member, ...]  # the defaults first
    adjusted: Adjusted

    @property
    def additive(self) -> list[Member]:
        return [member for member in self.members if member.role in ADDITIVE]

    def having(self, role: Role) -> list[Member]:
        return [member for member in self.members if member.role == role]

    @cached_property
    def fitter(self) -> Fitter:
        return Fitter(self.sample.rows, self.adjusted.scale)

    @cached_property
    def fit(self) -> Fit:
        return self.fitter.fit_rows([member.rows for member in self.additive])

    def holding(self, members: Sequence[Member]) -> "State":
        """Other variables under the same adjustment."""
        state = replace(self, members=tuple(members))
        state.__dict__["fitter"] = self.fitter
        return state

    def _apart(self, members: Sequence[Member]) -> Array | None:
        """The rows of strong causes, if both they and the rest have targets enough for curves of their own.

        A cause need not grow with activity as the default does. One set of curves would then be too flat for the
        default, and the common codes would pass for causes by making up the difference.
        """
        theta, target = dict(zip(self.additive, self.fit.theta, strict=True)), self.sample.rows.target
        usual = sum(theta[m] * len(m.rows) for m in members if m in theta and len(m.rows) > len(target) / 5)
        is_apart = np.zeros(len(target), bool)
        for member in members:
            if member.role == "cause" and theta[member] > _STRONG * usual / len(target):
                is_apart[member.rows] = True
        rows = np.flatnonzero(is_apart)
        inside = int(target[rows].sum())
        return rows if self.sample.curves and min(inside, target.sum() - inside) >= _ENOUGH_TARGETS else None

    def _task(self, members: Sequence[Member], as_one: bool = False) -> Task:
        columns, multipliers = ([m.rows for m in members if m.role in roles] for roles in (ADDITIVE, ("protective",)))
        return Task(columns, multipliers, None if as_one else self._apart(members))

    def readjusted(self, as_one: bool = False, roughly: bool = False) -> "State":
        """With `as_one`, all rows share one set of curves, as in a saved model. `roughly` fits on fewer rows."""
        task = replace(self._task(self.members, as_one), is_rough=roughly)
        return replace(self, adjusted=self.sample.adjust(task, replace(self.adjusted, theta=self.fit.theta)))

    def moved_to(self, sample: Sample, truth: Truth) -> "State":
        """The same variables on other rows, with an adjustment of their own."""
        members = members_at(truth, sample, [(member.terms, member.role) for member in self.members])
        return State(sample, tuple(members), sample.rescaled(self.adjusted)).readjusted()

    def log_ratio(self, rows: Array, without: Sequence[Member] = ()) -> tuple[float, float]:
        """The log rate ratio of some rows and its standard error, adjusted for all variables but those named."""
        kept = [member for member in self.members if member not in without]
        is_kept = [member not in without for member in self.additive]
        ratios = self.adjusted.log_ratios[[member not in without for member in self.having("protective")]]
        start = replace(self.adjusted, theta=self.fit.theta[is_kept], log_ratios=ratios)
        return self.sample.log_ratio(self._task(kept), start, rows)

    @cached_property
    def chances(self) -> Array:
        return self.fitter.chances([member.rows for member in self.additive], self.fit.theta)


def unadjusted_state(sample: Sample, members: Sequence[Member]) -> State:
    return State(sample, tuple(members), sample.unadjusted(np.empty(0)))
