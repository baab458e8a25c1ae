"""Weighs variables that a model lacks, beside it and without it, as the search would; and says why they are out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.settings import Config
from causaldisc.model.curves import GROUP
from causaldisc.model.saved import Model
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.search.contenders import FEW_CONTROLS
from causaldisc.search.counts import LEAST_TARGETS, boost
from causaldisc.search.fitting import Fit, Fitter
from causaldisc.search.premiums import PREMIUM, elaboration
from causaldisc.search.runners_up import EXPLAINED_SHARE
from causaldisc.search.triage import CLEAR_GAIN
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.poisson import signed_gain
from causaldisc.stats.power import detectable_ratio
from causaldisc.stats.targets import Columns, coarse

Verdict = Literal[
    "cause", "marker", "sign", "protective", "explained", "tied", "dropped", "no_effect", "too_few", "not_searched"
]
PASSED_OVER = "the search did not take it up"  # the check of what gains enough, and failed no other
_PART_GAIN = 2.0  # two standard errors: what a further explanation must account for, besides the largest
_FEW_TARGETS = 5  # seen or expected. With fewer, even a ratio of 2 cannot be ruled out
_SURELY_ENOUGH = PREMIUM  # beyond its penalty: a gain this high is no matter of how the baseline was fitted
Explanation = ModelVariable | int  # one of the model's variables, or the number of a group of markers


class Weight(NamedTuple):
    """The evidence for one variable."""

    variable: ModelVariable
    targets: int
    expected: float  # targets, under the model
    gain: float  # in log-likelihood, beside the model
    gain_alone: float  # without the model's causes, markers and signs

    @property
    def controls(self) -> int:
        return len(self.variable.rows) - self.targets


def _gains(fitter: Fitter, fit: Fit, variables: Sequence[ModelVariable]) -> Floats:
    """(n_variables,) what each adds to a fit."""
    candidates = [fitter.candidate(variable.rows) for variable in variables]
    totals = np.array([candidate.total for candidate in candidates])
    columns = Columns.of([candidate.targets for candidate in candidates])
    gains = fit.residuals.gains(columns, np.arange(len(variables)), totals)[:, 0] * boost(totals, fitter.total)
    return np.where(np.diff(columns.starts) >= LEAST_TARGETS, gains, 0)


@dataclass(frozen=True)
class Weigher:
    """All figures are on the index rows."""

    model: WorkingModel  # with its signs
    cohort: Cohort
    config: Config
    required: float

    @cached_property
    def _findings(self) -> list[ModelVariable]:
        return self.model.having("cause", "marker", "sign")

    @cached_property
    def _group_factors(self) -> dict[int, Floats]:
        """By group, (n_rows,) its curve's factor on the rate."""
        return {n: self.model.design.factor(self.model.baseline, f"{GROUP}{n}") for n in self.model.groups}

    @cached_property
    def _weights_without(self) -> dict[int, tuple[Floats, float]]:
        """By group, (n_rows,) the rows' weights without its factor, and their sum."""
        weights = {number: self.model.fitter.weights / factors for number, factors in self._group_factors.items()}
        return {number: (each, float(each.sum())) for number, each in weights.items()}

    @cached_property
    def _bare(self) -> tuple[Fitter, Fit]:
        """The model without its findings."""
        model, fitter = self.model, self.model.fitter
        if self._group_factors:
            fitter = Fitter(model.rows, coarse(model.baseline.scale / math.prod(self._group_factors.values())))
        return fitter, fitter.fit_rows([variable.rows for variable in model.having("default", "adjustment")])

    @property
    def _are_trials(self) -> bool:
        """Whether each row is one trial, and no sample of time or of the non-targets."""
        return self.model.rows.link == "noisy_or" and not self.cohort.risk and self.config.sub_sample_peer_group == 1

    def weigh(self, variables: Sequence[ModelVariable]) -> list[Weight]:
        model = self.model
        beside = _gains(model.fitter, model.fit, variables)
        alone = _gains(*self._bare, variables) if self._findings or model.groups else beside
        return [
            Weight(v, int(model.rows.is_target[v.rows].sum()), float(model.expected[v.rows].sum()), *gains)
            for v, *gains in zip(variables, beside.tolist(), alone.tolist(), strict=True)
        ]

    @cached_property
    def _ratio_parts(self) -> Floats:
        """(n_rows, 2) each row's part in the numerator and in the denominator of `ratio`."""
        rows, expected = self.model.rows, self.model.expected
        if rows.link == "rate" or self._are_trials:
            return np.column_stack([rows.is_target, expected])
        return np.column_stack([rows.is_target * (1 - expected), ~rows.is_target * expected])

    @cached_property
    def _ratio_sums(self) -> Floats:
        sums: Floats = self._ratio_parts.sum(axis=0)
        return sums

    def ratio(self, weight: Weight) -> float | None:
        """Observed over expected targets, against the same in the other rows. None if those have no target.

        It needs no fit. With sampled controls it is weighted as Mantel and Haenszel's is, and one more control is
        counted, which keeps it finite (Jewell).
        """
        rows, inside = self.model.rows, Columns.of([weight.variable.rows]).sums(self._ratio_parts)[0]
        (seen, expected), (other_seen, other_expected) = inside, self._ratio_sums - inside
        if rows.link == "noisy_or" and not self._are_trials:
            expected += self._ratio_sums[1] / (len(rows) - self.model.design.n_targets)
        if weight.targets == self.model.design.n_targets or min(expected, other_seen, other_expected) <= 0:
            return None
        return float(seen / expected * other_expected / other_seen)

    @cached_property
    def _shares(self) -> Floats:
        """(n_findings, n_targets) the share of each target's rate that is due to each finding."""
        fit, additive = self.model.fit, self.model.additive
        total, shares = fit.theta_sums, np.zeros((len(self._findings), len(fit.targets)))
        for share, place in zip(shares, map(additive.index, self._findings), strict=True):
            targets = fit.variables[place].targets
            share[targets] = fit.theta[place] / np.maximum(total[targets], 1e-300)
        return shares

    @cached_property
    def _explained(self) -> Floats:
        """(n_findings,) the targets that are due to each."""
        explained: Floats = self._shares.sum(axis=1)
        return explained

    def explanations(self, weight: Weight) -> list[Explanation]:
        """What accounts for a variable's excess of targets, the largest part first.

        A finding accounts for the variable's targets that are due to it, less those that would be by chance. A group
        accounts for them as far as its curve is higher on the variable's rows than on all.
        """
        fitter, rows, n_targets = self.model.fitter, weight.variable.rows, weight.targets
        candidate = fitter.candidate(rows)
        by_chance = self._explained * candidate.total / fitter.total
        excess: dict[Explanation, float] = dict(
            zip(self._findings, self._shares.take(candidate.targets, axis=1).sum(axis=1) - by_chance, strict=True)
        )
        for number, (without, total) in self._weights_without.items():
            lift = candidate.total / max(without.take(rows).sum(), 1e-300) / (fitter.total / total)
            excess[number] = n_targets * (1 - 1 / lift) if lift else 0
        ranked = sorted((each for each in excess if excess[each] > 0), key=lambda each: -round(excess[each], 6))
        gains = signed_gain(np.array(n_targets), n_targets - np.array([excess[each] for each in ranked]))
        return [each for k, each in enumerate(ranked) if not k or gains[k] >= _PART_GAIN]

    def needed(self, variable: ModelVariable) -> float:
        """The gain that the search asks of a variable."""
        return sum(self.required + PREMIUM * elaboration(term) for term in variable.terms)

    def verdict(self, weight: Weight) -> tuple[Verdict, list[Explanation]]:
        """By the figures alone. "dropped" is for what gains enough, so that some check must have stopped it."""
        variable = weight.variable
        if twins := [finding for finding in self._findings if np.array_equal(finding.rows, variable.rows)]:
            return "tied", [twins[0]]
        is_in_doubt = bool(self.cohort.sampling) and weight.controls < FEW_CONTROLS  # exact time has then decided
        if weight.gain >= self.needed(variable) + _SURELY_ENOUGH and not is_in_doubt:
            return "dropped", []
        is_taken_away = weight.gain_alone >= CLEAR_GAIN and weight.gain < EXPLAINED_SHARE * weight.gain_alone
        if is_taken_away and (explanations := self.explanations(weight)):
            return "explained", explanations
        is_open = weight.gain >= CLEAR_GAIN or max(weight.targets, weight.expected) < _FEW_TARGETS
        return "too_few" if is_open else "no_effect", []

    @cached_property
    def _information_parts(self) -> Floats:
        """(n_rows, 2) each row's weight, and the information that it has on a further θ."""
        weights, expected = self.model.fitter.weights, self.model.expected
        if self.model.rows.link == "noisy_or":  # a non-target stands for as many targets as its odds
            expected = expected / np.maximum(1 - expected, 1e-9)
        return np.column_stack([weights, weights**2 / np.maximum(expected, 1e-9)])

    def _telling_targets(self, rows: Indices) -> tuple[float, float]:
        """The expected targets that a further variable has to stand out from: in its rows, and in the others.

        The search adds to the rate, so rows whose rate a cause has raised tell it little. These are the numbers that
        have the same information at one rate for all.
        """
        inside = Columns.of([rows]).sums(self._information_parts)[0]
        sides = inside, self._information_parts.sum(axis=0) - inside
        exposed, others = (float(weight**2 / information) if information > 0 else 0.0 for weight, information in sides)
        return exposed, others

    def detectable(self, weight: Weight, inflation: float = 1) -> float | None:
        """The least rate ratio with which the search would have found a variable four times in five.

        inflation: of the variance of its log ratio, by the adjustment and by clustering.
        """
        rows, variable = self.model.rows, weight.variable
        exposed, others = self._telling_targets(variable.rows)
        if not exposed:
            return None
        sides, needed = (exposed / inflation, others / inflation), self.needed(variable)
        controls = math.inf if rows.link == "rate" else weight.controls / exposed
        ratio = detectable_ratio(*sides, controls, needed, self._are_trials)
        if self.cohort.sampling and not self.cohort.sampling.moved and weight.controls < FEW_CONTROLS:
            # Half the gain on the sampled rows earns a second chance on exact time.
            screened = detectable_ratio(*sides, controls, self.required / 2)
            exact = detectable_ratio(*sides, math.inf, needed + PREMIUM)
            if screened and exact and not self.config.is_self_controlled:
                return min(max(screened, exact), ratio or math.inf)
        return ratio


def saved_ids(model: Model, explanations: Sequence[Explanation]) -> list[str]:
    """The ids of the model's variables that these stand for."""
    ids: list[str] = []
    for each in explanations:
        if isinstance(each, int):
            ids += [marker.id for marker in model.having("marker") if marker.is_pooled and marker.group == each]
        else:
            ids += [v.id for v in model.final_variable_set if v.is_additive and v.terms == each.terms]
    return ids
