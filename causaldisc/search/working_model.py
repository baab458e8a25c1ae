"""A model in the making: its variables with their rows, its groups of markers, and the baseline fitted beside them."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Role
from causaldisc.model.curves import GROUP, Groups
from causaldisc.model.groups import group_scores
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.runtime.caching import cached
from causaldisc.search.baseline import BaselineDesign, BaselineFit, Task, baseline_design
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.stats.regression import Regression
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

Item = TypeVar("Item")
Result = TypeVar("Result")
_SELDOM = 0.25  # of the rows: what holds in more is a part of the baseline, and takes g to no power of its own
_THREADED_GROUPS = 3000  # of targets. With fewer, most of a fit is Python's own work, which threads cannot share
_FINDINGS = ("cause", "marker", "sign")
_LEAST_RATE = 1e-3  # of the mean: an offset needs some rate also where the model gives none


@dataclass(frozen=True, eq=False)
class ModelVariable:
    terms: Variable
    role: Role
    rows: Indices  # that it is true for


def variables_at(
    evaluator: TermEvaluator, rows: IndexRows, variables: Sequence[tuple[Variable, Role]]
) -> list[ModelVariable]:
    columns = evaluator.rows(rows.instance, rows.index_time, [terms for terms, _ in variables])
    return [ModelVariable(terms, role, column) for (terms, role), column in zip(variables, columns, strict=True)]


@dataclass(frozen=True)
class WorkingModel:
    design: BaselineDesign
    variables: tuple[ModelVariable, ...]  # the defaults first. All but the protective ones add to the rate
    baseline: BaselineFit
    groups: Groups = field(default_factory=dict)  # the markers that are pooled in curves of the baseline
    powers: Mapping[Variable, float] = field(default_factory=dict)  # of g, in each cause's term; 1 where not listed

    @property
    def rows(self) -> IndexRows:
        return self.design.rows

    @property
    def additive(self) -> list[ModelVariable]:
        return [variable for variable in self.variables if variable.role != "protective"]

    @property
    def fixed_rows(self) -> list[Indices]:
        """The rows of each additive variable that no selection decides on."""
        return [variable.rows for variable in self.additive if variable.role != "cause"]

    def having(self, *roles: Role) -> list[ModelVariable]:
        return [variable for variable in self.variables if variable.role in roles]

    @cached
    def fitter(self) -> Fitter:
        return Fitter(self.rows, self.baseline.scale)

    @cached
    def fit(self) -> Fit:
        """Of the additive variables, in their order."""
        return self.fitter.fit_rows([variable.rows for variable in self.additive])

    @cached
    def expected(self) -> Floats:
        """(n_rows,) each row's expected number of targets."""
        return self.fitter.expected([variable.rows for variable in self.additive], self.fit.theta)

    def theta(self, variable: ModelVariable) -> float:
        return float(self.fit.theta[self.additive.index(variable)])

    def gain(self, variable: ModelVariable) -> float:
        """What an additive variable adds to the log-likelihood, beside all the others."""
        if not self.design.is_matched:
            return self.fit.gain(self.additive.index(variable))
        # Levels that were fitted beside a variable would credit it with differences between instances.
        return max(self._joint_likelihood - self.without(variable)._joint_likelihood, 0.0)

    def for_each(self, refit: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The results of a function that refits θ alone: on threads, where the fit is large enough to pay for it."""
        is_large = len(self.fit.problem.counts) > _THREADED_GROUPS
        return self.design.mapper(refit, items) if is_large else list(map(refit, items))

    def gains(self, variables: Sequence[ModelVariable]) -> list[float]:
        """The `gain` of each."""
        return list(map(self.gain, variables)) if self.design.is_matched else self.for_each(self.gain, variables)

    @property
    def likelihood(self) -> float:
        """To compare sets of variables by. Where rows are matched, the baseline is refitted for it."""
        return self._joint_likelihood if self.design.is_matched else self.fit.likelihood

    @cached
    def _joint_likelihood(self) -> float:
        return self.design.likelihood(self._task(), self.baseline)

    def holding(self, variables: Sequence[ModelVariable]) -> "WorkingModel":
        """Other variables under the same baseline."""
        model = replace(self, variables=tuple(variables))
        model.__dict__["fitter"] = self.fitter
        return model

    def holding_same_as(self, other: "WorkingModel") -> "WorkingModel":
        """Just those variables that a model on other rows has, in their roles there."""
        by_terms = {variable.terms: variable for variable in self.variables}
        return self.holding([replace(by_terms[v.terms], role=v.role) for v in other.variables])

    def without(self, *dropped: ModelVariable) -> "WorkingModel":
        """Less these variables. Without a protective one the baseline is stale, until it is refitted."""
        model = self.holding([variable for variable in self.variables if variable not in dropped])
        is_kept = [variable not in dropped for variable in self.having("protective")]
        if all(is_kept):
            return model
        return replace(model, baseline=replace(self.baseline, log_ratios=self.baseline.log_ratios[is_kept]))

    def with_groups(self, groups: Groups, evaluator: TermEvaluator) -> "WorkingModel":
        """With these groups in the place of its own. Each starts from the curve of the group that it grew from."""
        design = self.design.with_groups(group_scores(evaluator, groups, self.rows))
        fitted = self.baseline.coefficients
        coefficients = {curve: values for curve, values in fitted.items() if not curve.name.startswith(GROUP)}
        old_curves, new_curves = ({curve.name: curve for curve in curves} for curves in (fitted, design.curves))
        for (before, old_group), (after, new_group) in itertools.product(self.groups.items(), groups.items()):
            if (old := old_curves.get(f"{GROUP}{before}")) and old_group[0] in new_group:
                new = new_curves[f"{GROUP}{after}"]
                coefficients[new] = np.append(np.interp(new.knots, old.knots, fitted[old][:-1]), 0)
        return replace(self, groups=groups, design=design, baseline=replace(self.baseline, coefficients=coefficients))

    def _is_seldom(self, variable: ModelVariable) -> bool:
        rows = self.rows
        if rows.link == "rate":
            return bool(rows.person_time[variable.rows].sum() < _SELDOM * rows.person_time.sum())
        return len(variable.rows) < _SELDOM * len(rows)

    def _task(self, free_powers: bool = True) -> Task:
        additive, protective = self.additive, self.having("protective")
        free_powers = free_powers and not self.design.is_matched  # within an instance, only ratios show
        is_free = [free_powers and v.role in _FINDINGS and self._is_seldom(v) for v in additive]
        powers = np.where(is_free, [self.powers.get(variable.terms, 1) for variable in additive], np.nan)
        known = self.baseline.log_ratios  # a protective variable that was just added has none yet
        return Task(
            columns=[variable.rows for variable in additive],
            theta=self.fit.theta,
            powers=powers,
            multipliers=[variable.rows for variable in protective],
            log_ratios=np.pad(known, (0, len(protective) - len(known))),
        )

    def refitted(self, roughly: bool = False, free_powers: bool = True) -> "WorkingModel":
        """With the baseline fitted anew beside the variables; `roughly`, on fewer rows.

        A cause may multiply the rate that its instance has anyway, add the same to each, or lie between. With
        `free_powers`, each takes g to a power of its own. Otherwise the causes that only add would flatten the curves,
        and common codes would pass for causes by making up the difference.
        """
        baseline = self.design.fit(replace(self._task(free_powers), is_rough=roughly), self.baseline)
        powers = {variable.terms: float(power) for variable, power in zip(self.additive, baseline.powers, strict=True)}
        return replace(self, baseline=baseline, powers=powers)

    def on_rows(self, study: Study, rows: IndexRows, evaluator: TermEvaluator) -> "WorkingModel":
        """The same variables, groups and curves on other rows. The baseline is carried over, and not refitted."""
        covariates = study.covariates.at(rows) | group_scores(evaluator, self.groups, rows)
        design = baseline_design(study, rows, covariates, self.design.curves)
        variables = variables_at(evaluator, rows, [(variable.terms, variable.role) for variable in self.variables])
        return WorkingModel(design, tuple(variables), design.carried_over(self.baseline), self.groups, self.powers)

    def log_ratio(self, rows: Indices, without: Sequence[ModelVariable] = ()) -> tuple[float, float]:
        """The log rate ratio of some rows and its standard error, adjusted for all variables but those named."""
        rest = self.without(*without) if without else self
        return self.design.log_ratio(rest._task(), self.baseline, rows)

    @cached
    def recurs(self) -> bool:
        """Whether any instance has several targets."""
        instances = self.rows.instance[self.fitter.target_rows]
        return bool((instances[1:] == instances[:-1]).any())

    def regression(
        self, rows: Indices, without: Collection[ModelVariable], without_curves: Collection[str]
    ) -> tuple[Regression, Floats]:
        """A regression on some rows whose offset is this model, less some variables and curves; and their log g."""
        index_rows, total = self.rows, np.full(len(self.rows), _LEAST_RATE * self.design.n_targets / self.fitter.total)
        for variable, theta in zip(self.additive, self.fit.theta, strict=True):
            if variable not in without:
                total[slice(None) if len(variable.rows) == len(total) else variable.rows] += theta
        log_g = self.design.log_g(self.baseline, rows, without_curves)
        return Regression(
            is_target=index_rows.is_target[rows],
            offset=np.log(total[rows]) + log_g,
            person_time=index_rows.person_time[rows] if index_rows.link == "rate" else None,
            cluster=index_rows.instance[rows] if self.recurs else None,
        ), log_g


def unadjusted_model(design: BaselineDesign, variables: Sequence[ModelVariable]) -> WorkingModel:
    """A model whose g is 1 everywhere."""
    return WorkingModel(design, tuple(variables), BaselineFit(np.ones(len(design.rows))))
