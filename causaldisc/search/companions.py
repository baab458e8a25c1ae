"""What stands beside each cause: related factors, alternatives, and how often a resample keeps it."""

import numpy as np

from causaldisc.data.values import uniform
from causaldisc.search.evidence import Evidence
from causaldisc.search.fitting import Fitter, Key
from causaldisc.search.rounds import run_rounds
from causaldisc.search.selection import Log, Selector
from causaldisc.shards import Array, Engine
from causaldisc.variables.truth import Variable

Scored = list[tuple[Variable, float]]
_LEAST_CORRELATION, _MOST_RELATED = 0.5, 10


def _states(terms: Variable) -> set[tuple[str, str]]:
    return {(term.object, str(sorted(term.states.items()) or term.dimension)) for term in terms}


def related(evidence: Evidence, terms: Variable, rows: Array) -> Scored:
    """Other states whose best term correlates with a variable over the index rows."""
    count, found = len(evidence.fitter.rows), []
    for block in evidence.blocks.values():
        assert block.on_rows
        both, other = block.tally(block.on_rows, rows, np.ones(len(rows)))[:, :, 0], block.sums[:, :, 1]
        spread = np.sqrt(len(rows) * (count - len(rows)) * other * (count - other))
        correlation = (count * both - len(rows) * other) / np.maximum(spread, 1)
        for cell in np.flatnonzero(correlation.max(axis=1) >= _LEAST_CORRELATION):
            bit = correlation[cell].argmax()
            found.append((-round(correlation[cell, bit], 9), block.atom(cell * correlation.shape[1] + bit)))
    named, kept = _states(terms), []
    for score, atom in sorted(found):
        if not (own := _states(evidence.terms((atom,)))) & named:
            named |= own
            kept.append((evidence.terms((atom,)), -score))
    return kept[:_MOST_RELATED]


def alternatives(selector: Selector, keys: list[Key], key: Key) -> Scored:
    """What enters when a cause's states are barred, and what the log-likelihood then changes by."""
    evidence, others = selector.evidence, [other for other in keys if other != key]
    own = _states(evidence.terms(key))
    barred = frozenset(source for source, subject in evidence.subjects.items() if _states((subject,)) & own)
    config = selector.config.but(generate_interactions=len(key) > 1)
    trial = Selector(evidence, [], config, selector.required, Log())
    trial.fixed, trial.barred = [*selector.fixed, *map(evidence.candidate, others)], barred
    fit = trial.swap(run_rounds(trial, trial.fit([]), thorough=False))
    change = fit.likelihood - selector.fit(keys).likelihood
    return [(evidence.terms(found), change) for found in trial.chosen(fit)]


def stability(
    selector: Selector, fixed: list[Array], variables: list[Variable], keys: Array, engine: Engine
) -> list[float]:
    """The share of resamples of the instances in which each variable's states are chosen again."""
    fitter, config = selector.fitter, selector.config
    poisson = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 12)]))
    kept = np.zeros(len(variables))
    for number in range(config.stability_resamples):
        times = np.searchsorted(poisson, uniform(keys, config.seed ^ (1000 + number)))[fitter.rows.instance]
        rows = np.repeat(np.arange(len(times)), times)
        if not 0 < fitter.rows.target[rows].sum() < len(rows):
            continue
        evidence = selector.evidence.reweighted(Fitter(fitter.rows.take(rows), fitter.scale[rows]), engine.beside, rows)
        columns = [np.flatnonzero(np.isin(rows, column)).astype(np.int32) for column in fixed]
        trial = Selector(evidence, columns, config, selector.required, Log())
        found = [_states(evidence.terms(key)) for key in trial.chosen(run_rounds(trial, trial.fit([])))]
        kept += [_states(terms) in found for terms in variables]
        engine.progress.step(number + 1, config.stability_resamples)
    return list(kept / max(config.stability_resamples, 1))
