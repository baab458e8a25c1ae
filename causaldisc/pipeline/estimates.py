"""The saved form of what a search left standing: each variable with its figures, and the baseline's curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import Role, variable_id
from causaldisc.model.curves import GROUP
from causaldisc.model.rounding import chance, digits, fixed
from causaldisc.model.saved import Adjustment, Alternative, Interval, Rates
from causaldisc.model.saved import Variable as SavedVariable
from causaldisc.pipeline.activity import future_bursts
from causaldisc.pipeline.ratios import (
    Comparison,
    PlainCounts,
    RateRatio,
    finding_ratios,
    multiplier_ratio,
    pooled_markers,
)
from causaldisc.pipeline.risk import Rate, RateFit, Risk
from causaldisc.pipeline.suspects import suspect_ratios
from causaldisc.runtime.caching import cached
from causaldisc.search.diagnostics import Diagnostics, Scored
from causaldisc.search.discovery import Selection
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.search.working_model import ModelVariable, WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.study.suspects import reported_variables
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.labels import DEFAULT_LABEL

_PREFIXED = ("default", "marker", "reported")  # roles whose terms another variable may have too


class Strength(NamedTuple):
    """Fields of a saved variable."""

    beta: float
    beta_interval: Interval
    impact: float


class _Beside(NamedTuple):
    """Fields of a saved variable."""

    related: tuple[Alternative, ...] | None
    alternatives: tuple[Alternative, ...] | None
    tied: tuple[Alternative, ...] | None
    stability: float | None


_Figures = Strength | Risk | Rate | RateRatio | PlainCounts | _Beside


def _group_means(model: WorkingModel) -> dict[str, float]:
    """The mean factor of each group's curve over the non-targets. A forecast tends to it as markers age."""
    factors = {name: model.design.factor(model.baseline, name) for name in (f"{GROUP}{n}" for n in model.groups)}
    weights, order = model.rows.person_time, [curve.name for curve in model.design.curves]
    return {name: digits(factors[name] @ weights / weights.sum()) for name in order if name in factors}


def adjustment(model: WorkingModel) -> Adjustment:
    fitted = model.baseline.coefficients
    curves = tuple(curve.model_copy(update={"log_ratios": fixed(fitted[curve])}) for curve in model.design.curves)
    return Adjustment(
        intercept=fixed([model.baseline.intercept])[0], curves=curves, group_means=_group_means(model) or None
    )


@dataclass(frozen=True)
class Betas:
    """The betas of a model's additive variables, where subSamplePeerGroup kept a `share` of the non-targets."""

    model: WorkingModel
    share: float

    @cached
    def _fit(self) -> Fit:
        """The non-targets that were kept stand for all. The search itself counts each once, as chance does."""
        model = self.model
        if self.share == 1:
            return model.fit
        return Fitter(model.rows, model.baseline.scale, 1 / self.share).fit_rows([v.rows for v in model.additive])

    @cached
    def _intervals(self) -> list[Interval]:
        """Of each θ, without weights."""
        fit = self.model.fit
        return self.model.for_each(partial(fit.problem.interval, fit.solution), range(len(fit.theta)))

    def strength(self, variable: ModelVariable) -> Strength:
        place, unweighted = self.model.additive.index(variable), self.model.fit
        theta, plain_theta = float(self._fit.theta[place]), float(unweighted.theta[place])
        # Weights make the likelihood too sure, so an interval keeps the width that it has without them.
        factor = theta / plain_theta if plain_theta and theta else self._fit.theta.sum() / unweighted.theta.sum()
        low, high = (chance(end * factor) for end in self._intervals[place])
        return Strength(chance(theta), (low, high), round(chance(theta) * len(variable.rows), 1))

    def risk(self, variable: ModelVariable) -> Risk:
        """For rows that are not sampled from time, where beta is a risk."""
        place, problem, theta = self.model.additive.index(variable), self._fit.problem, self._fit.theta
        eta, rest = problem.eta(theta), problem.eta(np.where(np.arange(len(theta)) == place, 0, theta))
        left = rest / eta if problem.is_rate else np.expm1(-rest) / np.expm1(-eta)  # of each target's chance
        beta, interval, _ = self.strength(variable)
        return Risk(beta, interval, None, round(float(problem.counts @ (1 - left)), 1))


def _beside(study: Study, diagnostics: Diagnostics, tied: Sequence[Variable]) -> _Beside:
    def alternatives(scored: Scored | None, key: str, decimals: int) -> tuple[Alternative, ...] | None:
        if scored is None:
            return None
        return tuple(
            Alternative.model_validate(
                {"label": study.label(terms), "terms": terms, key: round(float(value), decimals) + 0.0}
            )
            for terms, value in sorted(scored, key=lambda pair: variable_id(pair[0]))
        )

    return _Beside(
        related=alternatives(diagnostics.related, "correlation", 2),
        alternatives=alternatives(diagnostics.alternatives, "likelihoodGain", 1),
        tied=tuple(Alternative(label=study.label(terms), terms=terms) for terms in tied) or None,
        stability=None if diagnostics.stability is None else round(float(diagnostics.stability), 3),
    )


def _with(saved: SavedVariable, *figures: _Figures | None) -> SavedVariable:
    return saved.model_copy(update={name: value for part in figures if part for name, value in part._asdict().items()})


@dataclass(frozen=True)
class Estimates:
    """`beta` and `rate` score a row, and are fitted with the signs. A cause's other figures are fitted without them."""

    study: Study
    cohort: Cohort
    selection: Selection

    @cached
    def comparison(self) -> Comparison:
        return Comparison.of(self.study, self.cohort.risk, self.selection.model, self.selection.exact)

    @cached
    def _rate_fits(self) -> tuple[RateFit, RateFit] | None:
        """Without the signs, and with them. None unless targets are events, and the config asks for risks."""
        exact, signs = self.selection.exact, self.selection.signs
        if not (exact and self.study.config.estimate_risk):
            return None
        models = [exact, exact.holding([*exact.model.variables, *signs]).refitted()] if signs else [exact]
        fits = [RateFit(each.with_steady_calendar()) for each in models]
        return fits[0], fits[-1]

    @property
    def rates(self) -> Rates | None:
        if not self._rate_fits:
            return None
        exact = self._rate_fits[1].exact
        curves = adjustment(exact.model)
        return Rates(
            grain=exact.time.risk.grain, adjustment=curves, bursts=future_bursts(self.study, exact.model, curves)
        )

    @cached
    def _betas(self) -> tuple[Betas, Betas]:
        """Without the signs, and with them."""
        model, signs, share = self.selection.model, self.selection.signs, self.study.config.sub_sample_peer_group
        with_signs = Betas(self.selection.scoring_model, share)
        return Betas(
            model.refitted(free_powers=False), share
        ) if signs and not self.cohort.risk else with_signs, with_signs

    def _risk(self, variable: ModelVariable) -> Risk | None:
        """A sign's targets are those of the causes before it, so none is attributed to it."""
        is_sign = variable.role == "sign"
        if self._rate_fits:
            risk = self._rate_fits[is_sign].risk(variable.terms)
        elif self.study.config.estimate_risk and not self.cohort.risk:
            risk = self._betas[is_sign].risk(variable)
        else:
            return None
        return risk._replace(attributable_targets=None) if is_sign else risk

    @cached
    def _judged(self) -> tuple[WorkingModel, WorkingModel]:
        """The model that gave the search its gains: without the signs, and with them."""
        model, exact, signs = self.selection.model, self.selection.exact, self.selection.signs
        if exact and self.selection.is_judged_exactly:
            model, signs = exact.model, exact.variables(signs)
        return model, model.holding([*model.variables, *signs])

    def _gain(self, variable: ModelVariable) -> float:
        model = self._judged[variable.role == "sign"]
        return round(model.gain(next(each for each in model.additive if each.terms == variable.terms)), 1)

    def _named(self, variable: ModelVariable, role: Role | None = None, group: int | None = None) -> SavedVariable:
        """With no figures yet but its counts."""
        role, terms = role or variable.role, variable.terms
        words = self.study.label(terms, lag_first=role != "marker")
        return SavedVariable.model_construct(
            id=f"{role}: {variable_id(terms)}" if terms and role in _PREFIXED else variable_id(terms),
            label=f"{DEFAULT_LABEL} where {words}" if terms and role == "default" else words,
            role=role,
            group=group,
            terms=terms,
            support=len(variable.rows),
            targets=int(self.cohort.rows.is_target[variable.rows].sum()),
        )

    def _additive(self, variable: ModelVariable) -> SavedVariable:
        selection, terms = self.selection, variable.terms
        gain = None if variable.role == "default" else self._gain(variable)
        # A variable that was forced in is a cause only if it gains as much as one that was not.
        is_forced = variable.role == "adjustment" and not any(map(self.study.testing.is_done, terms))
        is_cause = is_forced and selection.n_candidates and (gain or 0) >= selection.required
        saved = self._named(variable, "cause" if is_cause else None, selection.group_of.get(terms))
        beside = _beside(self.study, selection.diagnostics.get(terms, Diagnostics()), selection.ties.get(terms, ()))
        rate = self._rate_fits and self._rate_fits[1].rates[terms]
        saved = _with(saved, self._betas[1].strength(variable), self._risk(variable), rate, beside)
        return saved.model_copy(update={"likelihood_gain": gain})

    def _protective(self, variable: ModelVariable, log_ratio: float) -> SavedVariable:
        """Its ratio scores rows, so it is that of the scoring model."""
        ratio = multiplier_ratio(self.selection.scoring_model, variable)._replace(rate_ratio=digits(np.exp(log_ratio)))
        return _with(self._named(variable), ratio)

    def _suspects(self) -> list[ModelVariable]:
        suspects = reported_variables(self.study.design, self.study.store)
        evaluator = TermEvaluator(self.study.dictionary, suspects)
        return variables_at(evaluator, self.cohort.rows, [(terms, "reported") for terms in suspects])

    def variables(self) -> list[SavedVariable]:
        selection, model, suspects = self.selection, self.selection.scoring_model, self._suspects()
        pooled = pooled_markers(selection.model, selection.evaluator)
        comparison = self.comparison
        markers = [marker for group in pooled.values() for marker in group]
        counts = comparison.counts([v for v in (*model.variables, *markers, *suspects) if v.role != "default"])
        ratios, saved = finding_ratios(comparison, selection.signs, pooled), []
        for variable in model.additive:
            additive = self._additive(variable)
            ratio = ratios.get(variable.terms) if variable.role != "default" else None
            figures = ratio and (
                ratio._replace(likelihood_gain=additive.likelihood_gain or 0.0),
                counts[variable.terms],
            )
            saved.append(_with(additive, *figures or ()))
        for variable, log_ratio in zip(model.having("protective"), model.baseline.log_ratios, strict=True):
            saved.append(_with(self._protective(variable, log_ratio), counts[variable.terms]))
        for number, group in pooled.items():
            saved += [_with(self._named(v, group=number), ratios[v.terms], counts[v.terms]) for v in group]
        of_suspects = suspect_ratios(comparison, suspects, pooled)
        for suspect in suspects:
            ratio, adjusted_for = of_suspects[suspect.terms]
            named = self._named(suspect).model_copy(update={"adjusted_for": adjusted_for})
            saved.append(_with(named, ratio, counts[suspect.terms]))
        return saved
