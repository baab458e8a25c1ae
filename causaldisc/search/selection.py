"""Adds, drops and swaps variables, for as long as the log-likelihood less their penalties rises."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causaldisc.search.counts import LEAST_TARGETS, CandidateCounts, boost
from causaldisc.search.fitting import Candidate, CellId, Fit, VariableId, without_each
from causaldisc.search.options import Action, Log, SelectionOptions
from causaldisc.search.premiums import PREMIUM, elaboration
from causaldisc.stats.targets import Columns, bounds
from causaldisc.variables.evaluator import Variable

# A further threshold on a number that is already a cause names nothing new, so it need only fit better.
STEP_GAIN = 2.0
_DIGIT_PREMIUM = 1.5  # for each further digit of a finer threshold, so that a round number wins a near tie
# Every cause gives chance a new try at a further term, so among few candidates the required gain would be too little.
_LEAST_FURTHER_TERM = 6.5
_TRIED = 3  # of the best candidates are fitted jointly at each step
_SCORED_AT_ONCE = 8
_TIE = 1e-5  # log-likelihoods this close are equal
_SAFE_WALD = 1.5  # times its penalty: a variable whose Wald gain is above that is kept without a refit
_SAFE_REFIT = 1.1  # the same for the gain at an earlier refit, while Wald's has not moved since
_NEAR_TWINS = 0.8  # the cosine between two variables' targets
_SWAP_OFFERS = 12  # candidates for each part of a variable that is left out
# A variable is tried for a swap again once its gain has moved by this share of it, plus this much.
_MOVED_SHARE, _MOVED_GAIN = 0.02, 0.1
# A rival is fitted jointly if, alone, it comes within this share of the variable's gain, plus this much.
_CLOSE_SHARE, _CLOSE_GAIN = 0.1, 3


def stepped(terms: Variable) -> tuple[str, bool] | None:
    """The column and direction, if a variable is one threshold on a number of the instance."""
    term = terms[0]
    is_step = len(terms) == 1 and term.aggregation in ("VALUE", "AGE") and not term.states and not term.negated
    return (term.subject, term.below is None) if is_step else None


class Pool:
    """The candidates that are scored again after each step, packed for that."""

    def __init__(self, candidates: Iterable[Candidate]) -> None:
        by_id: dict[VariableId, Candidate] = {}
        for candidate in candidates:
            if len(candidate.targets) >= LEAST_TARGETS:
                by_id.setdefault(candidate.id, candidate)
        self.candidates = list(by_id.values())
        self.columns = Columns.of([candidate.targets for candidate in self.candidates])
        self.totals = np.array([candidate.total for candidate in self.candidates])


class Offer(NamedTuple):
    """A candidate fitted alone on top of a model."""

    candidate: Candidate
    theta: float
    score: float  # its gain less its penalty


@dataclass(frozen=True)
class Selector:
    """The moves of a selection. Each takes a fit, and gives one that is no worse."""

    counts: CandidateCounts
    fixed: Sequence[Candidate]  # the variables that every model has, the defaults first
    options: SelectionOptions
    log: Log = field(default_factory=Log)
    barred: frozenset[CellId] = frozenset()
    admits: Callable[[Variable], bool] | None = None  # bars single variables, where `barred` bars whole cells
    add_variants: Callable[[CandidateCounts, list[VariableId]], None] | None = None  # called before swaps
    _settled: dict[VariableId, float] = field(default_factory=dict)  # the gains at which no swap was better
    _refitted: dict[VariableId, tuple[float, float]] = field(default_factory=dict)  # Wald's gain and the true one
    _forms: dict[VariableId, tuple[float, tuple[str, bool] | None]] = field(default_factory=dict)

    @property
    def required(self) -> float:
        return self.options.required

    def requiring(self, gain: float) -> "Selector":
        """The same selection, going on under another required gain."""
        return replace(self, options=replace(self.options, required=gain))

    def fit(self, variables: Sequence[VariableId]) -> Fit:
        return self.counts.fitter.fit([*self.fixed, *map(self.counts.candidate, variables)])

    @cached_property
    def empty(self) -> Fit:
        return self.fit([])

    def chosen(self, fit: Fit) -> list[VariableId]:
        return [variable.id for variable in fit.variables[len(self.fixed) :]]

    def _form(self, variable: VariableId) -> tuple[float, tuple[str, bool] | None]:
        """A variable's premium, and what it is a threshold on."""
        if variable not in self._forms:
            terms, n_variants = self.counts.terms(variable), sum(term.variant > 0 for term in variable)
            digits = sum(self.counts.block(term).space.extra_digits(term.bit) for term in variable)
            premium = PREMIUM * (sum(map(elaboration, terms)) + 2 * n_variants) + _DIGIT_PREMIUM * digits
            self._forms[variable] = premium, stepped(terms)
        return self._forms[variable]

    def penalty(self, variable: VariableId, beside: Sequence[VariableId] = ()) -> float:
        """Each term of an AND was picked from the whole space, so each pays the required gain."""
        premium, step = self._form(variable)
        if step and any(other != variable and self._form(other)[1] == step for other in beside):
            return min(STEP_GAIN, self.required) + premium
        return self.required + max(self.required, _LEAST_FURTHER_TERM) * (len(variable) - 1) + premium

    def objective(self, fit: Fit) -> float:
        chosen = self.chosen(fit)
        return fit.likelihood - sum(self.penalty(variable, chosen[:k]) for k, variable in enumerate(chosen))

    def _is_clearly_kept(self, variable: VariableId, wald: float, penalty: float) -> bool:
        """Whether Wald's gain shows that a variable gains its penalty: it is far above, or as it was at a refit."""
        wald_then, gain_then = self._refitted.get(variable, (np.inf, 0.0))
        is_as_then = abs(wald - wald_then) < _MOVED_SHARE * wald and gain_then > _SAFE_REFIT * penalty
        return bool(wald >= _SAFE_WALD * penalty or is_as_then)

    def prune(self, fit: Fit) -> Fit:
        """Drops, one by one, the variables that gain less than their penalty."""
        while True:
            wald, worst, chosen = fit.wald_gains(), None, self.chosen(fit)
            for place, variable in enumerate(chosen, len(self.fixed)):
                penalty = self.penalty(variable, chosen)
                if not self._is_clearly_kept(variable, wald[place], penalty):
                    rest = fit.without(place)
                    self._refitted[variable] = wald[place], fit.likelihood - rest.likelihood
                    # Of twins, the later in the fixed order goes.
                    shortfall = round(penalty - fit.likelihood + rest.likelihood, 4), len(variable), variable
                    if shortfall[0] > 0 and (worst is None or shortfall > worst[0]):
                        worst = shortfall, rest
            if worst is None:
                return fit
            fit = worst[1]

    def _may_enter(self, candidate: Candidate, fit: Fit) -> bool:
        if any(term.cell_id in self.barred for term in candidate.id) or candidate.total >= self.counts.fitter.total:
            return False
        if self.admits and not self.admits(self.counts.terms(candidate.id)):
            return False
        mine = candidate.targets
        return self.options.admits_near_twins or not any(
            len(np.intersect1d(mine, other.targets)) ** 2 >= _NEAR_TWINS**2 * len(mine) * len(other.targets)
            for other in fit.variables[len(self.fixed) :]
        )

    def best(self, fit: Fit, pool: Pool, limit: int, least: float) -> list[Offer]:
        """Up to `limit` of the pool that gain over `least` on top of a model, the best first."""
        lift, present = boost(pool.totals, self.counts.fitter.total), set(self.chosen(fit))
        bound = bounds(pool.columns.sums(fit.residuals.channels), pool.totals) * lift
        hopeful = np.flatnonzero(bound > least)
        bound = bound[hopeful] - self.required * np.array([len(pool.candidates[k].id) for k in hopeful])
        order, ranked = np.argsort(-bound, kind="stable"), list[tuple[float, int, VariableId, float]]()
        for first in range(0, len(order), _SCORED_AT_ONCE):
            if len(ranked) >= limit and bound[order[first]] < -ranked[limit - 1][0] - _TIE:
                break
            batch = hopeful[order[first : first + _SCORED_AT_ONCE]]
            candidates = (pool.candidates[k] for k in batch)
            batch = batch[[candidate.id not in present and self._may_enter(candidate, fit) for candidate in candidates]]
            for k, (gain, theta) in zip(batch, fit.residuals.gains(pool.columns, batch, pool.totals), strict=True):
                if gain * lift[k] > least:
                    variable = pool.candidates[k].id
                    ranked.append((-round(gain * lift[k] - self.penalty(variable), 6), len(variable), variable, theta))
            ranked.sort()
        return [Offer(self.counts.candidate(variable), theta, -loss) for loss, _, variable, theta in ranked[:limit]]

    def _better(self, fit: Fit, base: Fit, offers: list[Offer]) -> Fit:
        """The best of `fit`, and of `base` with one of the offers."""

        def rank(model: Fit) -> list[tuple[int, VariableId]]:
            return sorted((len(variable), variable) for variable in self.chosen(model))

        best = fit
        for offer in offers:
            trial = self.counts.fitter.fit([*base.variables, offer.candidate], np.append(base.theta, offer.theta))
            if trial.likelihood - base.likelihood > _TIE:
                trial = self.prune(trial)
                lead = self.objective(trial) - self.objective(best)
                best = trial if lead > _TIE or (lead > -_TIE and rank(trial) < rank(best)) else best
        if set(self.chosen(best)) == set(self.chosen(fit)):
            return fit
        self._note(fit, best, "add" if base is fit else "swap")
        return best

    def _note(self, old: Fit, new: Fit, action: Action) -> None:
        changes: list[tuple[Fit, Fit, Action]] = [(old, new, action), (new, old, "drop")]
        for before, after, word in changes:
            for variable in self.chosen(after):
                if variable not in self.chosen(before):
                    self.log.note(word, self.counts.terms(variable), new.likelihood - old.likelihood)

    def restart(self, variables: Sequence[VariableId]) -> Fit:
        """These variables, less those that no longer gain enough."""
        fit = self.fit(variables)
        pruned = self.prune(fit)
        self._note(fit, pruned, "add")
        return pruned

    def promising(self, fit: Fit, limit: int, anchor: VariableId = (), floor: float | None = None) -> list[Candidate]:
        """Terms, each joined to the `anchor`, that could gain `floor`: by default, half of what they must."""
        floor = self.required * (len(anchor) + 1) / 2 if floor is None else floor
        return self.counts.most_promising(fit.residuals, floor, limit, anchor, self.barred)

    def forward(self, fit: Fit, pool: Pool) -> Fit:
        """Adds the best of the pool, one at a time, and drops what that makes needless."""
        while len(self.chosen(fit)) < self.options.most:
            offers = self.best(fit, pool, _TRIED, self.required / 2)
            # The runners-up are fitted only where the first is in doubt. Swaps settle which of them is best.
            better = self._better(fit, fit, offers[:1])
            better = self._better(fit, fit, offers[1:]) if better is fit else better
            if better is fit:
                break
            fit = better
        return fit

    def refine(self, fit: Fit) -> Fit:
        """Adds further thresholds on the numbers that are causes."""
        steps: list[Candidate] = []
        for variable in filter(lambda variable: self._form(variable)[1], self.chosen(fit)):
            block = self.counts.block(term := variable[0]._replace(variant=0))
            thresholds = block.space.aggregation.thresholds[block.place(term)[0]]
            bits = np.flatnonzero(~np.isnan(thresholds)).tolist()
            steps += [self.counts.candidate((term._replace(bit=bit),)) for bit in bits]
        pool = Pool(steps)
        while (better := self._better(fit, fit, self.best(fit, pool, _TRIED, STEP_GAIN / 4))) is not fit:
            fit = better
        return fit

    def _rivals(self, variable: VariableId, rest: Fit, gain: float) -> list[Offer]:
        """What could take a variable's place: its parts, each with another term, and other terms alone."""
        parts = without_each(variable)
        candidates = [self.counts.candidate(part) for part in (variable, *parts) if part]
        may_grow = len(variable) < self.options.degree and self.counts.is_detailed
        for anchor in {(), *parts, *([variable] if may_grow else [])}:
            candidates += self.promising(rest, _SWAP_OFFERS, anchor, floor=gain / 2)
        offers = self.best(rest, Pool(candidates), _TRIED + 1, gain / 2)
        to_beat = next((offer.score for offer in offers if offer.candidate.id == variable), -np.inf)
        close = to_beat - _CLOSE_SHARE * gain - _CLOSE_GAIN
        return [offer for offer in offers if offer.candidate.id != variable and offer.score > close]

    def _may_swap(self, variable: VariableId) -> bool:
        """Whether a variable can have rivals at all."""
        return True

    def swap(self, fit: Fit) -> Fit:
        """Leaves each variable out in turn, and tries what explains its targets best."""
        if self.add_variants:
            self.add_variants(self.counts, self.chosen(fit))
        for variable in self.chosen(fit):
            if variable not in self.chosen(fit) or not self._may_swap(variable):
                continue
            rest = fit.without(len(self.fixed) + self.chosen(fit).index(variable))
            gain = fit.likelihood - rest.likelihood
            if abs(gain - self._settled.get(variable, -np.inf)) < _MOVED_SHARE * gain + _MOVED_GAIN:
                continue
            self._settled[variable] = gain
            if (better := self._better(fit, rest, self._rivals(variable, rest, gain))) is not fit:
                del self._settled[variable]
            fit = better
        return fit
