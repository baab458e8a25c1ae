"""What the report shows that model.json does not hold: when each cause's events happen, and how well the model fits."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.base import plain
from causaldisc.config.terms import Term
from causaldisc.model.findings import findings
from causaldisc.model.masking import is_small
from causaldisc.model.saved import Model
from causaldisc.model.scoring import Scorer, noisy_or, within_cases
from causaldisc.pipeline.validate import Performance, ScoredRows, performance
from causaldisc.runtime.randomness import Stream
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator
from causaldisc.variables.labels import labelled

MOST_CHARTED = 40  # findings
_MOST_ROWS = 20_000  # of each group in a chart of timing, which then has a standard error of at most 0.35 points
_STRETCHES = 12  # the bars of such a chart
_MOST_HISTORIES = 0.9  # the quantile of the histories' lengths that a chart reaches back to, if no window says


@dataclass(frozen=True)
class Timing:
    """When the events of one term happen before the index time."""

    event: str
    window: tuple[float | None, float] | None
    shares: pl.DataFrame  # from, to, targets, nonTargets; null where masked, or where nobody was observed


@dataclass(frozen=True)
class ReportFigures:
    target: str
    mode: str
    is_timed: bool
    least: int  # minCellCount
    fit: Performance
    shares: dict[str, tuple[float | None, float | None]]  # by variable: of the targets, and of the non-targets
    timings: dict[str, list[Timing]]
    warnings: list[str]


def _share(count: int, total: int, least: int) -> float | None:
    return None if not total or is_small(least, count, total - count) else count / total


def _thinned(study: Study, rows: IndexRows) -> IndexRows:
    """About `_MOST_ROWS` at most of the targets, and of the non-targets."""
    sizes = np.where(rows.is_target, rows.is_target.sum(), (~rows.is_target).sum())
    draws = rows.draw(study.keys, study.config.seed, Stream.CHARTS)
    return rows.take(np.flatnonzero(draws * sizes < _MOST_ROWS))


def _stretches(term: Term, rows: IndexRows, unit: int, floor: int) -> list[tuple[float, float]]:
    """Equal stretches that reach twice as far back as the window, or else as far as most histories do.

    unit, floor: in microseconds, the config's unit of time, and the shortest stretch that the events' times allow.
    """
    far = term.window[0] if term.window and not term.under_way else None
    history = np.quantile(rows.index_time - rows.start, _MOST_HISTORIES) / unit
    step = (-2 * far if far else history or 1) / _STRETCHES
    step = max(step, floor / unit)
    step = round(step) if step >= 1 else round(step, 1 - math.floor(math.log10(step)))
    return [(plain(round(-k * step, 9)), plain(round((1 - k) * step, 9))) for k in range(_STRETCHES, 0, -1)]


def _timing(study: Study, evaluator: TermEvaluator, term: Term, rows: IndexRows) -> Timing:
    event = term.but(negated=False, under_way=False, window=None)
    if term.aggregation.startswith("COUNT"):
        event = event.but(aggregation="COUNT", dimension=None, at_least=1, below=None)
    grid, least, table = study.grid, study.config.min_cell_count, []
    stretches = _stretches(term, rows, grid.size, study.store.floor(term.object))
    columns = evaluator.rows(rows.instance, rows.index_time, [(event.but(window=window),) for window in stretches])
    for (far, near), having in zip(stretches, columns, strict=True):
        # Those who were not yet under observation would make old events look rare.
        is_observed = rows.index_time - rows.start >= grid.ticks(-near)
        groups = is_observed & rows.is_target, is_observed & ~rows.is_target
        table.append((far, near, *(_share(int(group[having].sum()), int(group.sum()), least) for group in groups)))
    shares = pl.DataFrame(table, dict.fromkeys(("from", "to", "targets", "nonTargets"), pl.Float64), orient="row")
    return Timing(study.label([event]), None if term.under_way else term.window, shares)


def _target_words(study: Study) -> str:
    parts = []
    for selection in study.config.target_selections:
        shown = labelled(study.database, selection)
        is_bare = shown.selected_states == selection.selected_states
        parts.append(f"{selection.attribute.dimension}: {shown.describe()}" if is_bare else shown.describe())
    return " and ".join(parts)


def evidence(study: Study, model: Model, rows: IndexRows) -> ReportFigures:
    """The report's figures for a model on these rows, which need not be those that it was built on."""
    scorer, least = Scorer(study, model), study.config.min_cell_count
    study.engine.progress.stage("Scoring")
    columns = scorer.evaluator.rows(rows.instance, rows.index_time)
    scores = within_cases(noisy_or(model, columns, scorer.scale(rows)), rows, model)
    fit = performance([ScoredRows(rows, scores.eta)], study.config)
    shares = {}
    for variable, having in zip(model.final_variable_set, columns, strict=True):
        hits = int(rows.is_target[having].sum())
        shares[variable.id] = _share(hits, fit.targets, least), _share(len(having) - hits, fit.non_targets, least)
    study.engine.progress.stage("Timing the causes")
    charted = [finding.lead for finding in findings(model)[:MOST_CHARTED]]
    some, timings = _thinned(study, rows), {}
    for variable in charted if study.design.is_timed else ():
        timed = (term for term in variable.terms if (term.window or term.under_way) and not term.at_index)
        timings[variable.id] = [_timing(study, scorer.evaluator, term, some) for term in timed]
    warnings = list(study.warnings)
    if model.scope.targets not in (None, fit.targets) or model.scope.non_targets not in (None, fit.non_targets):
        warnings.append(
            "The data, scope or target is not the one that the model was built on. Risks and counts are the model's; "
            "shares, charts and the fit are of the present data. Build again to bring them together."
        )
    design = study.design
    return ReportFigures(_target_words(study), design.mode, design.is_timed, least, fit, shares, timings, warnings)
