"""A model in the making: its variables with their rows, and the adjustment fitted beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causaldisc.config.terms import Role
from causaldisc.search.adjustment import Adjusted, Sample
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.shards import Array
from causaldisc.variables.truth import Truth, Variable

ADDITIVE = ("default", "adjustment", "cause")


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

    def readjusted(self) -> "State":
        columns, multipliers = ([m.rows for m in members] for members in (self.additive, self.having("protective")))
        adjusted = self.sample.adjust(columns, replace(self.adjusted, theta=self.fit.theta), multipliers)
        return replace(self, adjusted=adjusted)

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
        columns = [member.rows for member in kept if member.role in ADDITIVE]
        return self.sample.log_ratio(columns, start, [m.rows for m in kept if m.role == "protective"], rows)

    @cached_property
    def chances(self) -> Array:
        return self.fitter.chances([member.rows for member in self.additive], self.fit.theta)


def unadjusted_state(sample: Sample, members: Sequence[Member]) -> State:
    return State(sample, tuple(members), sample.unadjusted(np.empty(0)))
