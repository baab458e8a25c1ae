"""What stands beside each cause: related factors, alternatives, and how often a resample keeps it."""

from dataclasses import dataclass, replace

import numpy as np

from causaldisc.config.settings import Config
from causaldisc.runtime.arrays import Indices
from causaldisc.runtime.randomness import Stream, uniform
from causaldisc.search.counts import CandidateCounts
from causaldisc.search.fitting import Fitter, VariableId
from causaldisc.search.rounds import run_rounds
from causaldisc.search.selection import Selector
from causaldisc.search.working_model import WorkingModel
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import Variable

Scored = list[tuple[Variable, float]]
_LEAST_CORRELATION, _MOST_RELATED = 0.5, 10
_MOST_COPIES = 11  # of an instance in a resample; more have a chance of one in a billion


@dataclass(frozen=True)
class Diagnostics:
    """What is said of a cause besides its estimates. None is not asked for."""

    related: Scored | None = None
    alternatives: Scored | None = None
    stability: float | None = None


def _states(terms: Variable) -> set[tuple[str, str]]:
    """What a variable is about, whatever its windows and thresholds."""
    return {term.topic for term in terms}


def related(counts: CandidateCounts, terms: Variable, rows: Indices, config: Config) -> Scored:
    """Other states whose best term correlates, over the index rows, with a variable that is true for `rows`."""
    n_rows, named, ranked = len(counts.fitter.rows), _states(terms), []
    # The variable's rows are counted, or the others if they are fewer.
    is_common = n_rows / 2 < len(rows) < n_rows
    counted = np.delete(counts.fitter.every_row, rows) if is_common else rows
    for block in counts.blocks.values():
        if all(block.space.subject(int(cell)).topic in named for cell in block.space.cells):
            continue
        both, other = block.tally(block.all_rows, counted, np.ones(len(counted)))[:, :, 0], block.sums[:, :, 1]
        both = other - both if is_common else both
        spread = np.sqrt(len(rows) * (n_rows - len(rows)) * other * (n_rows - other))
        correlation = (n_rows * both - len(rows) * other) / np.maximum(spread, 1)
        for cell in np.flatnonzero(correlation.max(axis=1) >= _LEAST_CORRELATION):
            bit = correlation[cell].argmax()
            ranked.append((-round(correlation[cell, bit], 9), block.term_id(cell * correlation.shape[1] + bit)))
    kept = []
    for score, term in sorted(ranked):
        if not (states := _states(counts.terms((term,)))) & named:
            named |= states
            kept.append((counts.terms((term,)), -score))
    return kept[: _MOST_RELATED if config.compute_related_factors is True else config.compute_related_factors]


def alternatives(selector: Selector, chosen: list[VariableId], cause: VariableId) -> Scored:
    """What enters when a cause's states are barred, and what the log-likelihood then changes by."""
    counts, states = selector.counts, _states(selector.counts.terms(cause))
    others = [counts.candidate(other) for other in chosen if other != cause]
    trial = Selector(
        counts,
        [*selector.fixed, *others],
        selector.options if len(cause) > 1 else replace(selector.options, degree=1),
        barred=frozenset(cell for cell, subject in counts.subjects.items() if _states((subject,)) & states),
    )
    fit = trial.swap(run_rounds(trial, trial.empty, thorough=False))
    change = fit.likelihood - selector.fit(chosen).likelihood
    return [(counts.terms(entered), change) for entered in trial.chosen(fit)]


def stability(study: Study, selector: Selector, fixed: list[Indices], causes: list[Variable]) -> list[float]:
    """The share of resamples of the instances in which each cause's states are chosen again.

    `fixed` lists the rows of the variables that every model has. An instance comes a Poisson(1) number of times.
    """
    config, engine, fitter = study.config, study.engine, selector.counts.fitter
    poisson = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, _MOST_COPIES + 1)]))
    kept = np.zeros(len(causes))
    for number in range(1, config.stability_resamples + 1):
        copies = np.searchsorted(poisson, uniform(study.keys, config.seed, Stream.RESAMPLES, number))
        rows = np.repeat(fitter.every_row, copies[fitter.rows.instance])
        if not 0 < fitter.rows.is_target[rows].sum() < len(rows):
            continue
        resampled = Fitter(fitter.rows.take(rows), fitter.scale[rows])
        counts = selector.counts.reweighted(resampled, engine.map_local, rows)
        given = [resampled.candidate(np.flatnonzero(np.isin(rows, column))) for column in fixed]
        trial = Selector(counts, given, selector.options)
        chosen = [_states(counts.terms(variable)) for variable in trial.chosen(run_rounds(trial, trial.empty))]
        kept += [_states(terms) in chosen for terms in causes]
        engine.progress.step(number, config.stability_resamples)
    return list(kept / max(config.stability_resamples, 1))


def diagnose(
    study: Study, selector: Selector, model: WorkingModel, chosen: list[VariableId]
) -> dict[Variable, Diagnostics]:
    """What the config asks to have said of each cause. `chosen` is what the selector chose, before any check."""
    config, counts, causes = study.config, selector.counts, model.having("cause")
    # A check may have taken a term from an AND, so each cause's id is put together anew.
    term_ids = {counts.term(term): term for variable in chosen for term in variable}
    ids = [tuple(sorted(term_ids[term] for term in cause.terms)) for cause in causes]
    shares: list[float | None] = [None] * len(causes)
    if config.stability_resamples and causes:
        study.engine.progress.stage("Resampling")
        shares = [*stability(study, selector, model.fixed_rows, [cause.terms for cause in causes])]
    if config.compute_all_alternatives:
        study.engine.progress.stage("Finding alternatives")
    correlated: list[Scored | None] = [None] * len(causes)
    if config.compute_related_factors:
        correlated = study.engine.map_local(lambda cause: related(counts, cause.terms, cause.rows, config), causes)
    return {
        cause.terms: Diagnostics(
            beside, alternatives(selector, ids, cause_id) if config.compute_all_alternatives else None, share
        )
        for cause, cause_id, beside, share in zip(causes, ids, correlated, shares, strict=True)
    }
