"""The figures of the variables that a search left standing."""

import math
from typing import Any

import numpy as np

from causaldisc.analyses.study import Study, reported_term
from causaldisc.config.terms import Term, variable_id
from causaldisc.model.rounding import chance, digits, fixed
from causaldisc.model.saved import Adjustment, Companion, Variable
from causaldisc.search.companions import Scored
from causaldisc.search.discovery import Beside
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.search.state import Member, State, members_at
from causaldisc.variables.labels import DEFAULT_LABEL, label
from causaldisc.variables.truth import Truth

_Z = 1.959964
_TWINS = 0.9  # the correlation from which a cause is too like a suspect to be adjusted for
_NONE_SEEN = 3.689  # the upper 95% limit of a Poisson mean after a count of 0


def adjustment(state: State) -> Adjustment:
    curves, coefficients = state.sample.curves, state.adjusted.coefficients
    parts = np.split(coefficients, np.cumsum([curve.size for curve in curves]))
    saved = (curve.model_copy(update={"log_ratios": fixed(own)}) for curve, own in zip(curves, parts, strict=False))
    return Adjustment(intercept=fixed([state.adjusted.intercept])[0], curves=tuple(saved))


def described(study: Study, state: State, member: Member, **figures: Any) -> Variable:
    name, words = variable_id(member.terms), label(study.database, member.terms)
    return Variable(
        id=f"{member.role}: {name}" if member.terms and member.role in ("default", "reported") else name,
        label=f"{DEFAULT_LABEL} where {words}" if member.terms and member.role == "default" else words,
        role=member.role,
        terms=member.terms,
        support=len(member.rows),
        targets=int(state.sample.rows.target[member.rows].sum()),
        **figures,
    )


def weighted_fit(state: State, share: float) -> Fit:
    """The non-targets kept by subSamplePeerGroup stand for all. The search itself counts each once, as chance does."""
    if share == 1:
        return state.fit
    return Fitter(state.sample.rows, state.adjusted.scale, 1 / share).fit_rows([m.rows for m in state.additive])


def additive_figures(state: State, fit: Fit, place: int, with_risk: bool) -> dict[str, Any]:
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
        "likelihood_gain": None if member.role == "default" else round(state.fit.gain(place), 1),
    }
    if with_risk:
        eta = fit.problem.design @ fit.theta
        rest = eta - fit.problem.design[:, place] * theta
        left = rest / eta if fit.problem.is_rate else np.expm1(-rest) / np.expm1(-eta)
        figures |= {"risk": figures["beta"], "risk_interval": figures["beta_interval"]}
        figures["attributable_targets"] = round(float(fit.problem.counts @ (1 - left)), 1)
    return figures


def companion_figures(study: Study, beside: Beside) -> dict[str, Any]:
    def companions(scored: Scored | None, key: str, decimals: int) -> tuple[Companion, ...] | None:
        if scored is None:
            return None
        return tuple(
            Companion.model_validate(
                {"label": label(study.database, terms), "terms": terms, key: round(float(value), decimals) + 0.0}
            )
            for terms, value in sorted(scored, key=lambda pair: variable_id(pair[0]))
        )

    return {
        "related": companions(beside.related, "correlation", 2),
        "alternatives": companions(beside.alternatives, "likelihoodGain", 1),
        "stability": None if beside.stability is None else round(float(beside.stability), 3),
    }


def ratio_figures(state: State, member: Member, without: list[Member]) -> dict[str, Any]:
    rows = state.sample.rows
    if len(member.rows) in (0, len(rows)):
        return {"rate_ratio": 1.0, "rate_ratio_interval": (0.0, 1e6)}
    ratio, error = state.log_ratio(member.rows, without)
    low, centre, high = (digits(math.exp(min(ratio + z * error, math.log(1e6)))) for z in (-_Z, 0, _Z))
    if member.role == "reported" and not rows.target[member.rows].any():
        low, centre, high = 0.0, 0.0, digits(min(_NONE_SEEN / max(state.chances[member.rows].sum(), 1e-9), 1e6))
    gain = round((ratio / error) ** 2 / 2, 1)
    return {"rate_ratio": centre, "rate_ratio_interval": (low, high), "likelihood_gain": gain}


def _is_twin(suspect: Member, other: Member, count: int) -> bool:
    a, b = len(suspect.rows), len(other.rows)
    is_in = np.zeros(count, bool)
    is_in[suspect.rows] = True
    spread = math.sqrt(a * (count - a) * b * (count - b)) or 1
    names_it = any(term.subject == suspect.terms[0].subject for term in other.terms)
    both = int(is_in[other.rows].sum())
    return names_it or abs(count * both - a * b) / spread >= _TWINS or (both == b and _shares_states(suspect, other))


def _shares_states(suspect: Member, other: Member) -> bool:
    [term] = suspect.terms
    return any(own.object == term.object and set(own.states) & set(term.states) for own in other.terms)


def reported_variables(study: Study) -> list[tuple[Term, ...]]:
    """An entry of alwaysReport that matches index events asks about those, and not about earlier ones."""
    design, variables = study.design, list[tuple[Term, ...]]()
    for number, test in enumerate(design.reported):
        term = reported_term(design, number)
        on_index = [other for other in design.index if str(other.ref) == str(test.ref) and other.is_on_states]
        if on_index and term.window:
            codes = study.store.codes(test.ref.object, test.ref)
            if np.logical_and.reduce([own(codes) for own in (test, *on_index)]).any():
                term = term.but(at_index=True, window=(-study.config.index_offset, -study.config.index_offset))
        variables.append((term,))
    variables += [v.terms for v in study.config.final_variable_set or () if v.role == "reported"]
    return list(dict.fromkeys(variables))


def reported(study: Study, state: State) -> list[Variable]:
    """Each entry of alwaysReport, adjusted for the chosen variables less its own near-twins."""
    variables = reported_variables(study)
    chosen, count = state.having("cause") + state.having("protective"), len(state.sample.rows)
    found = []
    for member in members_at(
        Truth(study.lexicon, variables), state.sample, [(terms, "reported") for terms in variables]
    ):
        twins = [other for other in chosen if _is_twin(member, other, count)]
        others = tuple(sorted(variable_id(other.terms) for other in chosen if other not in twins))
        found.append(described(study, state, member, adjusted_for=others, **ratio_figures(state, member, twins)))
    return found
