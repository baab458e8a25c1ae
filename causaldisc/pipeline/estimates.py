"""The figures of the variables that a search left standing."""

import math
from typing import Any

import numpy as np

from causaldisc.config.terms import variable_id
from causaldisc.model.curves import GROUP
from causaldisc.model.rounding import chance, digits, fixed
from causaldisc.model.saved import Adjustment, Alternative, Variable
from causaldisc.search.diagnostics import Diagnostics, Scored
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.search.working_model import ModelVariable, WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.study.suspects import reported_variables
from causaldisc.variables.evaluator import TermEvaluator
from causaldisc.variables.labels import DEFAULT_LABEL

_Z = 1.959964
_TWINS = 0.9  # the correlation from which a cause is too like a suspect to be adjusted for
_NONE_SEEN = 3.689  # the upper 95% limit of a Poisson mean after a count of 0


def adjustment(state: WorkingModel) -> Adjustment:
    fitted = state.baseline.coefficients
    saved = (curve.model_copy(update={"log_ratios": fixed(fitted[curve])}) for curve in state.design.curves)
    return Adjustment(
        intercept=fixed([state.baseline.intercept])[0], curves=tuple(saved), group_means=_group_means(state) or None
    )


def _group_means(model: WorkingModel) -> dict[str, float]:
    """The mean factor of each group's curve over the non-targets. A forecast tends to it as markers age."""
    design, names = model.design, {f"{GROUP}{number}" for number in model.groups}
    coefficients, is_control = design.coefficients(model.baseline), ~model.rows.is_target
    knots = np.arange(len(coefficients))
    return {
        curve.name: digits(np.exp(np.interp(design.positions[is_control, k], knots, coefficients)).mean())
        for k, curve in enumerate(design.curves)
        if curve.name in names
    }


def described(study: Study, state: WorkingModel, member: ModelVariable, **figures: Any) -> Variable:
    name, words = variable_id(member.terms), study.label(member.terms)
    return Variable(
        id=f"{member.role}: {name}" if member.terms and member.role in ("default", "marker", "reported") else name,
        label=f"{DEFAULT_LABEL} where {words}" if member.terms and member.role == "default" else words,
        role=member.role,
        terms=member.terms,
        support=len(member.rows),
        targets=int(state.rows.is_target[member.rows].sum()),
        **figures,
    )


def weighted_fit(state: WorkingModel, share: float) -> Fit:
    """The non-targets kept by subSamplePeerGroup stand for all. The search itself counts each once, as chance does."""
    if share == 1:
        return state.fit
    return Fitter(state.rows, state.baseline.scale, 1 / share).fit_rows([m.rows for m in state.additive])


def additive_figures(state: WorkingModel, fit: Fit, place: int, with_risk: bool) -> dict[str, Any]:
    """`with_risk` is for rows that are not sampled from time, where beta is a risk."""
    member, theta = state.additive[place], float(fit.theta[place])
    own = float(state.fit.theta[place])
    # Weights make the likelihood too sure, so an interval keeps the width that it has without them.
    ends = state.fit.problem.interval(state.fit.solution, place)
    ratio = theta / own if own and theta else fit.theta.sum() / state.fit.theta.sum()
    figures: dict[str, Any] = {
        "beta": chance(theta),
        "beta_interval": tuple(chance(end * ratio) for end in ends),
        "impact": round(chance(theta) * len(member.rows), 1),
        "likelihood_gain": None if member.role == "default" else round(state.gain(member), 1),
    }
    if with_risk:
        eta = fit.problem.design @ fit.theta
        rest = eta - fit.problem.design[:, place] * theta
        left = rest / eta if fit.problem.is_rate else np.expm1(-rest) / np.expm1(-eta)
        figures |= {"risk": figures["beta"], "risk_interval": figures["beta_interval"]}
        figures["attributable_targets"] = round(float(fit.problem.counts @ (1 - left)), 1)
    return figures


def companion_figures(study: Study, beside: Diagnostics) -> dict[str, Any]:
    def companions(scored: Scored | None, key: str, decimals: int) -> tuple[Alternative, ...] | None:
        if scored is None:
            return None
        return tuple(
            Alternative.model_validate(
                {"label": study.label(terms), "terms": terms, key: round(float(value), decimals) + 0.0}
            )
            for terms, value in sorted(scored, key=lambda pair: variable_id(pair[0]))
        )

    return {
        "related": companions(beside.related, "correlation", 2),
        "alternatives": companions(beside.alternatives, "likelihoodGain", 1),
        "stability": None if beside.stability is None else round(float(beside.stability), 3),
    }


def ratio_figures(state: WorkingModel, member: ModelVariable, without: list[ModelVariable]) -> dict[str, Any]:
    rows = state.rows
    if len(member.rows) in (0, len(rows)):
        return {"rate_ratio": 1.0, "rate_ratio_interval": (0.0, 1e6)}
    ratio, error = state.log_ratio(member.rows, without)
    low, centre, high = (digits(math.exp(min(ratio + z * error, math.log(1e6)))) for z in (-_Z, 0, _Z))
    if member.role == "reported" and not rows.is_target[member.rows].any():
        low, centre, high = 0.0, 0.0, digits(min(_NONE_SEEN / max(state.expected[member.rows].sum(), 1e-9), 1e6))
    gain = round((ratio / error) ** 2 / 2, 1)
    return {"rate_ratio": centre, "rate_ratio_interval": (low, high), "likelihood_gain": gain}


def _is_twin(suspect: ModelVariable, other: ModelVariable, count: int) -> bool:
    a, b = len(suspect.rows), len(other.rows)
    is_in = np.zeros(count, bool)
    is_in[suspect.rows] = True
    spread = math.sqrt(a * (count - a) * b * (count - b)) or 1
    names_it = any(term.subject == suspect.terms[0].subject for term in other.terms)
    both = int(is_in[other.rows].sum())
    return names_it or abs(count * both - a * b) / spread >= _TWINS or (both == b and _shares_states(suspect, other))


def _shares_states(suspect: ModelVariable, other: ModelVariable) -> bool:
    [term] = suspect.terms
    return any(own.object == term.object and set(own.states) & set(term.states) for own in other.terms)


def reported(study: Study, state: WorkingModel) -> list[Variable]:
    """Each entry of alwaysReport, adjusted for the chosen variables less its own near-twins."""
    variables = reported_variables(study.design, study.store)
    chosen, count = state.having("cause") + state.having("protective"), len(state.rows)
    found = []
    for member in variables_at(
        TermEvaluator(study.dictionary, variables), state.rows, [(terms, "reported") for terms in variables]
    ):
        twins = [other for other in chosen if _is_twin(member, other, count)]
        others = tuple(sorted(variable_id(other.terms) for other in chosen if other not in twins))
        found.append(described(study, state, member, adjusted_for=others, **ratio_figures(state, member, twins)))
    return found
