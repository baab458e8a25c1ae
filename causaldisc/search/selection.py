"""Adds, drops and swaps variables, for as long as the log-likelihood less their penalties rises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from causaldisc.config.settings import Config
from causaldisc.config.terms import variable_id
from causaldisc.nor.fit import variances
from causaldisc.nor.targets import Columns, bounds
from causaldisc.search.evidence import LEAST_TARGETS, Evidence, boost
from causaldisc.search.fitting import Candidate, Fit, Key
from causaldisc.shards import Array
from causaldisc.variables.truth import Variable

MOST_CAUSES = 100
_TRIED = 3  # of the best candidates are fitted jointly at each step
PREMIUM = 2.0  # what a class, an aggregate or a negation must gain over a plain count that fits about as well
_TIE = 1e-5
# A further threshold on a number that is already a cause names nothing new, so it need only fit better.
STEP_GAIN = 2.0


def stepped(terms: Variable) -> tuple[str, bool] | None:
    """The column and direction, if a variable is one threshold on a number of the instance."""
    term = terms[0]
    is_step = len(terms) == 1 and term.aggregation in ("VALUE", "AGE") and not term.states and not term.negated
    return (term.subject, term.below is None) if is_step else None


@dataclass
class Log:
    steps: list[tuple[int, str, str, float]] = field(default_factory=list)
    iteration: int = 0

    def note(self, action: str, variable: str, gain: float) -> None:
        self.steps.append((self.iteration, action, variable, round(gain, 2)))


class Pool:
    """The candidates that are worth scoring again after each step."""

    def __init__(self) -> None:
        self.candidates: dict[Key, Candidate] = {}
        self._packed: tuple[list[Candidate], Columns, Array] | None = None

    def add(self, candidates: Sequence[Candidate]) -> None:
        for candidate in candidates:
            if candidate.key not in self.candidates and len(candidate.targets) >= LEAST_TARGETS:
                self.candidates[candidate.key], self._packed = candidate, None

    @property
    def packed(self) -> tuple[list[Candidate], Columns, Array]:
        if self._packed is None:
            members = list(self.candidates.values())
            self._packed = members, Columns.of([m.targets for m in members]), np.array([m.total for m in members])
        return self._packed


class Selector:
    def __init__(self, evidence: Evidence, fixed: Sequence[Array], config: Config, required: float, log: Log) -> None:
        """`fixed` lists the rows of the variables that every model has, the defaults first."""
        self.evidence, self.fitter, self.config, self.required, self.log = (
            evidence,
            evidence.fitter,
            config,
            required,
            log,
        )
        self.fixed = [self.fitter.candidate(rows) for rows in fixed]
        self.barred: frozenset[tuple[int, int]] = frozenset()
        self.pool = Pool()
        self.widen: Callable[[Evidence, list[Key]], None] | None = None  # adds variants of the chosen terms
        self._settled: dict[Key, float] = {}  # the gains of the variables that no swap could better
        self._premiums: dict[Key, float] = {}
        self._steps: dict[Key, tuple[str, bool] | None] = {}

    def fit(self, keys: Sequence[Key]) -> Fit:
        return self.fitter.fit([*self.fixed, *map(self.evidence.candidate, keys)])

    @cached_property
    def empty(self) -> Fit:
        return self.fit([])

    def chosen(self, fit: Fit) -> list[Key]:
        return [variable.key for variable in fit.variables[len(self.fixed) :]]

    def penalty(self, key: Key, beside: Sequence[Key] = ()) -> float:
        """Each term of an AND was picked from the whole space, so each pays the required gain."""
        if key not in self._premiums:
            terms = self.evidence.terms(key)
            is_special = [
                term.negated or term.level or len(term.states) > 1 or term.aggregation not in ("COUNT", "VALUE", "AGE")
                for term in terms
            ]
            self._premiums[key] = PREMIUM * (sum(map(bool, is_special)) + 2 * sum(atom.delay > 0 for atom in key))
            self._steps[key] = stepped(terms)
        if (step := self._steps[key]) and any(k != key and self.penalty(k) and self._steps[k] == step for k in beside):
            return min(STEP_GAIN, self.required) + self._premiums[key]
        return self.required * len(key) + self._premiums[key]

    def objective(self, fit: Fit) -> float:
        keys = self.chosen(fit)
        return fit.likelihood - sum(self.penalty(key, keys[:k]) for k, key in enumerate(keys))

    def prune(self, fit: Fit) -> Fit:
        while True:
            wald, worst = fit.theta**2 / variances(fit.solution) / 2, None
            for place, key in enumerate(self.chosen(fit), len(self.fixed)):
                if wald[place] < 1.5 * (penalty := self.penalty(key, self.chosen(fit))):
                    rest = fit.without(place)
                    # Of twins, the later in the fixed order goes.
                    shortfall = round(penalty - fit.likelihood + rest.likelihood, 4), len(key), key
                    if shortfall[0] > 0 and (worst is None or shortfall > worst[0]):
                        worst = shortfall, rest
            if worst is None:
                return fit
            fit = worst[1]

    def _is_open(self, candidate: Candidate, fit: Fit) -> bool:
        if any(atom.source in self.barred for atom in candidate.key) or candidate.total >= self.fitter.total:
            return False
        if self.config.pairwise_scoring_by_false_negative_predictions:
            return True
        shared = (len(np.intersect1d(candidate.targets, other.targets)) for other in fit.variables[len(self.fixed) :])
        sizes = (len(candidate.targets) * len(other.targets) for other in fit.variables[len(self.fixed) :])
        return not any(both**2 >= 0.64 * size for both, size in zip(shared, sizes, strict=True))

    def best(
        self, fit: Fit, limit: int, least: float, pool: Pool | None = None
    ) -> list[tuple[Candidate, float, float]]:
        """The best of the pool on top of a model, as (candidate, θ, gain less penalty), if they gain `least`."""
        members, columns, totals = (pool or self.pool).packed
        lift, present = boost(totals, self.fitter.total), set(self.chosen(fit))
        promise = bounds(columns.sums(fit.residuals.channels), totals) * lift
        hopeful = np.flatnonzero(promise > least)
        promise = promise[hopeful] - self.required * np.array([len(members[k].key) for k in hopeful])
        order, found = np.argsort(-promise, kind="stable"), list[tuple[float, int, Key, float]]()
        for first in range(0, len(order), 8):
            if len(found) >= limit and promise[order[first]] < -found[limit - 1][0] - _TIE:
                break
            batch = hopeful[order[first : first + 8]]
            batch = batch[[members[k].key not in present and self._is_open(members[k], fit) for k in batch]]
            for k, (gain, theta) in zip(batch, fit.residuals.gains(columns, batch, totals), strict=True):
                if gain * lift[k] > least:
                    key = members[k].key
                    found.append((-round(gain * lift[k] - self.penalty(key), 6), len(key), key, theta))
            found.sort()
        return [(self.evidence.candidate(key), theta, -score) for score, _, key, theta in found[:limit]]

    def _better(self, fit: Fit, base: Fit, options: list[tuple[Candidate, float, float]]) -> Fit:
        """The best of `fit`, and of `base` with one of the options."""

        def rank(model: Fit) -> list[tuple[int, Key]]:
            return sorted((len(key), key) for key in self.chosen(model))

        best = fit
        for candidate, theta, _ in options:
            trial = self.fitter.fit([*base.variables, candidate], np.append(base.theta, theta))
            if trial.likelihood - base.likelihood > _TIE:
                trial = self.prune(trial)
                lead = self.objective(trial) - self.objective(best)
                best = trial if lead > _TIE or (lead > -_TIE and rank(trial) < rank(best)) else best
        if set(self.chosen(best)) == set(self.chosen(fit)):
            return fit
        self._note(fit, best, "add" if base is fit else "swap")
        return best

    def _note(self, old: Fit, new: Fit, action: str) -> None:
        for before, after, word in ((old, new, action), (new, old, "drop")):
            for key in self.chosen(after):
                if key not in self.chosen(before):
                    self.log.note(word, variable_id(self.evidence.terms(key)), new.likelihood - old.likelihood)

    def restart(self, keys: Sequence[Key]) -> Fit:
        """These variables, less those that no longer gain enough."""
        fit = self.fit(keys)
        pruned = self.prune(fit)
        self._note(fit, pruned, "add")
        return pruned

    def offer(self, fit: Fit, limit: int, anchor: Key = (), floor: float | None = None) -> list[Candidate]:
        floor = self.required * (len(anchor) + 1) / 2 if floor is None else floor
        return self.evidence.offers(fit.residuals, floor, limit, anchor, self.barred)

    def forward(self, fit: Fit, tried: int = _TRIED) -> Fit:
        while len(self.chosen(fit)) < MOST_CAUSES:
            options = self.best(fit, tried, self.required / 2)
            # The runners-up are fitted only where the first is in doubt. Swaps settle which of them is best.
            better = self._better(fit, fit, options[:1])
            better = self._better(fit, fit, options[1:]) if better is fit else better
            if better is fit:
                break
            fit = better
        return fit

    def refine(self, fit: Fit) -> Fit:
        """Adds further thresholds on the numbers that are causes."""
        pool = Pool()
        for key in self.chosen(fit):
            if stepped(self.evidence.terms(key)):
                block = self.evidence.block(atom := key[0]._replace(delay=0))
                bits = np.flatnonzero(~np.isnan(block.space.recipe.thresholds[block.local(atom)[0]])).tolist()
                pool.add([self.evidence.candidate((atom._replace(bit=bit),)) for bit in bits])
        while (better := self._better(fit, fit, self.best(fit, _TRIED, STEP_GAIN / 4, pool))) is not fit:
            fit = better
        return fit

    def swap(self, fit: Fit) -> Fit:
        """Leaves each variable out in turn, and tries what explains its targets best."""
        if self.widen:
            self.widen(self.evidence, self.chosen(fit))
        for key in self.chosen(fit):
            if key not in self.chosen(fit):
                continue
            place = len(self.fixed) + self.chosen(fit).index(key)
            rest, own = fit.without(place), Pool()
            gain = fit.likelihood - rest.likelihood
            if abs(gain - self._settled.get(key, -np.inf)) < 0.02 * gain + 0.1:
                continue
            self._settled[key] = gain
            parts = [key[:k] + key[k + 1 :] for k in range(len(key))]
            own.add([self.evidence.candidate(part) for part in (key, *parts) if part])
            for anchor in {(), *parts, *([key] if len(key) < self.config.degree and self.is_detailed else [])}:
                own.add(self.offer(rest, 12, anchor, floor=gain / 2))
            options = self.best(rest, _TRIED + 1, gain / 2, own)
            mine = next((score for candidate, _, score in options if candidate.key == key), -np.inf)
            close = [option for option in options if option[0].key != key and option[2] > mine - 0.1 * gain - 3]
            if (better := self._better(fit, rest, close)) is not fit:
                del self._settled[key]
            fit = better
        return fit

    @property
    def is_detailed(self) -> bool:
        return all(block.on_rows for block in self.evidence.blocks.values())
