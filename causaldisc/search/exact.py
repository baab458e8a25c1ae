"""Judges the contenders on exact time at risk.

Sampled control times serve for screening. They cannot show how rare a variable is that holds for hardly any of them:
a code with a few targets passes if it happens to have none, and the signals that come before a rare target all tie.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from causaldisc.search.contenders import Contenders, contenders
from causaldisc.search.counts import CandidateCounts
from causaldisc.search.diagnostics import Diagnostics
from causaldisc.search.exact_time import ExactModel, ExactTime, exact_model
from causaldisc.search.fitting import Candidate, CellId, Fit, VariableId
from causaldisc.search.premiums import PREMIUM
from causaldisc.search.selection import Offer, Pool, Selector
from causaldisc.search.stage import Stage
from causaldisc.search.ties import TIE_GAIN, settle_tie
from causaldisc.search.triage import Triage, note_faults
from causaldisc.search.working_model import WorkingModel
from causaldisc.variables.evaluator import Variable

_MOST_PASSES = 4  # of selection, each under a baseline that was fitted beside the causes of the last
_FITTED_RIVALS = 4


def _n_variants(variable: VariableId) -> int:
    return sum(term.variant > 0 for term in variable)


class _ExactCounts(CandidateCounts):
    """Knows the contenders alone, each with its exact time."""

    def __init__(self, sampled: CandidateCounts, exact: ExactModel, ids: Sequence[VariableId]) -> None:
        super().__init__(exact.model.fitter, list(sampled.blocks.values()))
        measured = exact.candidates([sampled.terms(variable) for variable in ids])
        self._measured = {variable: replace(each, id=variable) for variable, each in zip(ids, measured, strict=True)}

    def candidate(self, variable: VariableId, total: float | None = None) -> Candidate:
        return self._measured[variable]


@dataclass(frozen=True)
class _ExactSelector(Selector):
    """Swaps a variable only for what the sampled rows could not tell from it."""

    among: Contenders = field(default_factory=lambda: Contenders({}, []))

    def family(self, variable: VariableId) -> list[VariableId]:
        """The variables that may take one's place, and itself."""
        return next(family for family in self.among.families if variable in family)

    def penalty(self, variable: VariableId, beside: Sequence[VariableId] = ()) -> float:
        """The required gain allows for the candidates that have sampled rows. Many like a near miss have none."""
        is_new = not any(variable in family for family in self.among.families[:-1])
        return super().penalty(variable, beside) + PREMIUM * is_new

    def _may_swap(self, variable: VariableId) -> bool:
        return len(self.family(variable)) > 1

    def _rivals(self, variable: VariableId, rest: Fit, gain: float) -> list[Offer]:
        pool = Pool(self.counts.candidate(other) for other in self.family(variable) if other != variable)
        return self.best(rest, pool, _FITTED_RIVALS, self.required / 2)

    def select(self, chosen: list[VariableId]) -> list[VariableId]:
        fit = self.prune(self.swap(self.fit(chosen)))
        return self.chosen(self.swap(self.forward(fit, Pool(map(self.counts.candidate, self.among.families[-1])))))

    def equals(self, chosen: list[VariableId], variable: VariableId) -> list[VariableId]:
        """Those of a variable's family that have the same targets and, in its place, fit about as well."""
        counts, rest = self.counts, [other for other in chosen if other != variable]
        twins = [
            other
            for other in self.family(variable)
            if other not in chosen
            and np.array_equal(counts.candidate(other).targets, counts.candidate(variable).targets)
            and (not self.admits or self.admits(counts.terms(other)))
        ]
        least = self.objective(self.fit(chosen)) - TIE_GAIN if twins else 0
        equals = [variable, *(other for other in twins if self.objective(self.fit([*rest, other])) >= least)]
        # A delayed window or a finer threshold that only ties is no other explanation. Its plainest form stands for it.
        plainest: dict[tuple[CellId, ...], VariableId] = {}
        for equal in sorted(equals, key=_n_variants):
            plainest.setdefault(tuple(sorted(term.cell_id for term in equal)), equal)
        return [equal for equal in equals if not _n_variants(equal) or equal in plainest.values()]


class Judgement(NamedTuple):
    stage: Stage
    exact: ExactModel  # the same model
    ties: dict[Variable, Sequence[Variable]]  # of each cause: what explains its targets just as well


def _selector(stage: Stage, exact: ExactModel, among: Contenders, triage: Triage) -> _ExactSelector:
    sampled = stage.selector

    def admits(terms: Variable) -> bool:
        return not triage.is_marker(terms) and (not sampled.admits or sampled.admits(terms))

    fixed = list(map(exact.model.fitter.candidate, exact.model.fixed_rows))
    counts = _ExactCounts(sampled.counts, exact, list(among.wider))
    return _ExactSelector(counts, fixed, sampled.options, admits=admits, among=among)


def _untied(
    selector: _ExactSelector, exact: ExactModel, chosen: list[VariableId]
) -> tuple[list[VariableId], dict[Variable, Sequence[Variable]]]:
    """The same selection with each tie settled, and what each variable ties with."""
    counts, chosen, ties = selector.counts, list(chosen), dict[Variable, Sequence[Variable]]()
    wider = selector.among.wider
    for place, variable in enumerate(chosen):
        equals = {counts.terms(other): other for other in selector.equals(chosen, variable)}
        others = dict.fromkeys(counts.terms(other) for equal in equals.values() for other in wider[equal])
        if list(equals.values()) != [variable] or others:
            best, *tied = settle_tie(exact, list(equals), [terms for terms in others if terms not in equals])
            chosen[place], ties[best] = equals[best], tied
    return chosen, ties


def _note(before: Stage, first: _ExactSelector, after: Judgement) -> None:
    """Writes what changed to the search's log, with the gains on exact time."""
    log, terms_of, model = before.selector.log, before.selector.counts.terms, after.exact.model
    log.next_round()
    for place, variable in enumerate(before.chosen, len(first.fixed)):
        if variable not in after.stage.chosen:
            is_replaced = not {*first.family(variable)}.isdisjoint(after.stage.chosen)
            reason = "another fits exact time at least as well" if is_replaced else "gains too little on exact time"
            log.note("drop", terms_of(variable), first.fit(before.chosen).gain(place), reason)
    known = set(map(terms_of, before.chosen))
    for cause in model.having("cause"):
        if cause.terms not in known:
            log.note("add on exact time", cause.terms, model.gain(cause))
        for terms in after.ties.get(cause.terms, ()):
            log.note("tie", terms, model.gain(cause), tied_with=cause.terms)


def judge_on_exact_time(
    stage: Stage, time: ExactTime, triage: Triage, others: Sequence[Variable], may_add: bool, is_brief: bool
) -> Judgement:
    """Drops, swaps and adds variables by their gains on exact time. Whatever enters must not be a marker.

    others: further variables that the exact model is to cover.
    may_add: false where control times lie on events. Time alone is then not all that a cause must be set against.
    is_brief: as in `Manner`.
    """
    markers = {verdict.terms for verdict in triage.markers}
    among = contenders(stage.selector, stage.chosen, markers, len(time.risk.spans), may_add, is_brief)
    terms_of = stage.selector.counts.terms
    exact = exact_model(time, stage.model, [*others, *map(terms_of, among.wider)])
    first = selector = _selector(stage, exact, among, triage)
    judged = Judgement(stage, exact, {})
    for _ in range(_MOST_PASSES):
        chosen, ties = _untied(selector, exact, selector.select(judged.stage.chosen))
        if set(chosen) == set(judged.stage.chosen):
            judged = judged._replace(ties=ties)
            break
        trial = stage.choosing(chosen)
        if faulty := [verdict for verdict in triage.judge(trial.model) if verdict.fault]:
            note_faults(stage.selector.log, faulty)
        else:
            exact = exact.holding(trial.model.variables).refitted()
            judged = Judgement(trial, exact, ties)
        selector = _selector(stage, exact, among, triage)
    _note(stage, first, judged)
    if judged.stage is stage:
        return judged
    return judged._replace(stage=replace(judged.stage, model=judged.stage.model.refitted()))


def with_exact_alternatives(
    diagnostics: Mapping[Variable, Diagnostics], time: ExactTime, sampled: WorkingModel
) -> dict[Variable, Diagnostics]:
    """With the gains of each cause's alternatives on exact time, where its own is measured."""
    entering = {cause: [terms for terms, _ in each.alternatives or ()] for cause, each in diagnostics.items()}
    if not any(entering.values()):
        return dict(diagnostics)
    exact = exact_model(time, sampled, [terms for others in entering.values() for terms in others])
    fitter, causes = exact.model.fitter, [cause.terms for cause in sampled.having("cause")]
    fixed = list(map(fitter.candidate, exact.model.fixed_rows))

    def likelihood(variables: Sequence[Variable]) -> float:
        return fitter.fit([*fixed, *exact.candidates(variables)]).likelihood

    rescored = dict(diagnostics)
    for cause, others in entering.items():
        if others:
            change = likelihood([*(terms for terms in causes if terms != cause), *others]) - likelihood(causes)
            rescored[cause] = replace(diagnostics[cause], alternatives=[(terms, change) for terms in others])
    return rescored
