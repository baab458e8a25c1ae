"""What the report shows that model.json does not hold: each finding's curves, and how well the model fits."""

from dataclasses import dataclass

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import Term
from causaldisc.model.findings import Finding, findings
from causaldisc.model.masking import is_small
from causaldisc.model.saved import Model
from causaldisc.model.scoring import Scorer, noisy_or, within_cases
from causaldisc.pipeline.bands import BandFitter
from causaldisc.pipeline.lags import LagCurve, by_lag, is_about_same
from causaldisc.pipeline.validate import Performance, ScoredRows, has_coarse_fit, hidden_variables, performance
from causaldisc.pipeline.values import ValueCurve, by_value, is_number
from causaldisc.study.private import without_ids
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import Variable
from causaldisc.variables.labels import labelled

MOST_CHARTED = 40  # findings


@dataclass(frozen=True)
class Chart:
    curve: LagCurve | ValueCurve
    among: str  # for a term of an AND: the other terms, in words
    finding: int  # the number of the first finding that has this chart


@dataclass(frozen=True)
class ReportFigures:
    target: str
    mode: str
    is_timed: bool
    least: int  # minCellCount
    fit: Performance
    shares: dict[str, tuple[float | None, float | None]]  # by variable: of the targets, and of the non-targets
    charts: dict[int, list[Chart]]  # by a finding's number
    warnings: list[str]


def _share(count: int, total: int, least: int) -> float | None:
    return None if not total or is_small(least, count, total - count) else count / total


def _charts(fitter: BandFitter) -> dict[int, list[Chart]]:
    """For each term of a finding, or of a group's strongest marker: a number's values, or the time since an event."""
    known: dict[tuple[str, Variable], Chart | None] = {}

    def chart(term: Term, finding: Finding) -> Chart | None:
        terms, number = finding.lead.terms, finding.number
        # A group's curve is that of the hidden thing, which its other markers would adjust away.
        fellows = {other for marker in finding.variables[1:] for other in marker.terms}
        where = tuple(other for other in terms if not is_about_same(term, other))
        # One curve of a number shows all its thresholds.
        if (key := (term.feature if is_number(term) else f"{finding.role} {term.id}", where)) not in known:
            curve = by_value(fitter, term, where) if is_number(term) else by_lag(fitter, term, where, fellows)
            known[key] = (
                Chart(curve, fitter.study.label(where, lag_first=False) if where else "", number) if curve else None
            )
        return known[key]

    charts = {}
    for finding in findings(fitter.model)[:MOST_CHARTED]:
        of_terms = (chart(term, finding) for term in finding.lead.terms if is_number(term) or not term.at_index)
        charts[finding.number] = list(dict.fromkeys(each for each in of_terms if each))
    return charts


def _target_words(study: Study) -> str:
    parts = []
    for selection in (without_ids(study.database, each) for each in study.config.target_selections):
        if selection.is_whole:
            parts.append(selection.attribute.dimension)
            continue
        shown = labelled(study.database, selection)
        is_bare = shown.selected_states == selection.selected_states
        parts.append(f"{selection.attribute.dimension}: {shown.describe()}" if is_bare else shown.describe())
    return " and ".join(parts)


def evidence(study: Study, model: Model, cohort: Cohort) -> ReportFigures:
    """The report's figures for a model on a cohort, which need not be the one that it was built on."""
    scorer, rows, least = Scorer(study, model), cohort.rows, study.config.min_cell_count
    study.engine.progress.stage("Scoring")
    columns = scorer.evaluator.rows(rows.instance, rows.index_time)
    scores = within_cases(noisy_or(model, columns, scorer.scale(rows)), rows, model)
    hidden = hidden_variables(model, columns, cohort, least)
    fit = performance([ScoredRows(rows, scores.eta, has_coarse_fit(model, hidden))], study.config)
    shares = {}
    for variable, having in zip(model.final_variable_set, columns, strict=True):
        hits = int(rows.is_target[having].sum())
        totals = (0, 0) if variable.id in hidden else (fit.targets or 0, fit.non_targets or 0)
        shares[variable.id] = _share(hits, totals[0], least), _share(len(having) - hits, totals[1], least)
    study.engine.progress.stage("Fitting the curves")
    charts = _charts(BandFitter(study, cohort, model))
    warnings = list(study.warnings)
    if model.scope.targets not in (None, fit.targets) or model.scope.non_targets not in (None, fit.non_targets):
        warnings.append(
            "The data, scope or target is not the one that the model was built on. Risks and counts are the model's; "
            "shares, charts and the fit are of the present data. Build again to bring them together."
        )
    design = study.design
    return ReportFigures(_target_words(study), design.mode, design.is_timed, least, fit, shares, charts, warnings)
