"""candidates.csv: what the search dropped, what tied with a cause, and the nearest misses."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import variable_id
from causaldisc.model.masked_model import counts_of
from causaldisc.model.masking import Cell, Totals, cell_of, coarse
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Model
from causaldisc.pipeline.weighing import PASSED_OVER, Verdict, Weigher, Weight, saved_ids
from causaldisc.search.discovery import Selection
from causaldisc.search.options import Step
from causaldisc.search.working_model import variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

SCHEMA = {
    **{"id": pl.String, "label": pl.String, "targets": pl.Int64, "rateRatio": pl.Float64},
    **{"likelihoodGain": pl.Float64, "verdict": pl.String, "explainedBy": pl.String, "check": pl.String},
    "requiredGain": pl.Float64,
}
_SHARED_TARGETS = 0.5  # of a variable's: with so many among those of a dropped one, it would fail the same check
_RATIO_DIGITS = 3  # the ratios are rough


class _Row(NamedTuple):
    id: str
    label: str
    targets: int | None
    rate_ratio: float | None
    gain: float | None
    verdict: Verdict
    explained_by: str | None
    check: str | None
    required_gain: float
    cell: Cell


def _set_aside(selection: Selection) -> dict[Variable, Step]:
    """The last word on each variable that tied or failed a check, and that the model does not name in another form."""
    model = selection.model
    standing = {variable.terms for variable in (*model.variables, *selection.signs)}
    named = {term.subject for terms in (*standing, *model.groups.values()) for term in terms}
    steps = {step.terms: step for step in selection.log.steps if step.check or step.tied_with}
    return {
        terms: step
        for terms, step in steps.items()
        if terms not in standing
        and (step.tied_with in standing if step.tied_with else not {term.subject for term in terms} <= named)
    }


def _check_of_twin(weigher: Weigher, weight: Weight, dropped: Mapping[str, list[Weight]]) -> str | None:
    """The check that a variable with most of this one's targets failed, if this one gains enough in its place."""
    if weight.gain < weigher.required:
        return None
    rows = weight.variable.rows
    targets = rows[weigher.model.rows.is_target[rows]]
    shared = ((check, np.isin(targets, other.variable.rows)) for check, others in dropped.items() for other in others)
    return next((check for check, is_shared in shared if is_shared.mean() >= _SHARED_TARGETS), None)


def _rows(study: Study, cohort: Cohort, selection: Selection, model: Model) -> Iterator[_Row]:
    with_signs = selection.model.holding([*selection.model.variables, *selection.signs])
    weigher, steps = Weigher(with_signs, cohort, study.config, selection.required), _set_aside(selection)

    def row(weight: Weight, verdict: Verdict, explained_by: list[str], check: str | None = None) -> _Row:
        terms, ratio = weight.variable.terms, weigher.ratio(weight)
        return _Row(
            id=variable_id(terms),
            label=study.label(terms),
            targets=weight.targets,
            rate_ratio=None if ratio is None else digits(ratio, _RATIO_DIGITS),
            gain=round(steps[terms].gain if check and terms in steps else weight.gain, 1) + 0.0,
            verdict=verdict,
            explained_by="; ".join(explained_by) or None,
            check=check and str(check),
            required_gain=round(weigher.needed(weight.variable), 1),
            cell=cell_of(weight.variable.rows, cohort.rows.is_target, terms),
        )

    def tie(weight: Weight, cause: Variable) -> _Row:
        """In the place of the cause, it would have about the same figures."""
        [saved] = [v for v in model.final_variable_set if v.is_additive and v.terms == cause]
        return row(weight, "tied", [saved.id])._replace(rate_ratio=saved.rate_ratio, gain=saved.likelihood_gain)

    evaluator, dropped = TermEvaluator(study.dictionary, list(steps)), dict[str, list[Weight]]()
    for weight in weigher.weigh(variables_at(evaluator, cohort.rows, [(t, "cause") for t in steps])) if steps else ():
        step = steps[weight.variable.terms]
        verdict, explanations = weigher.verdict(weight)
        if not step.check:
            yield tie(weight, step.tied_with)
        elif verdict == "explained":  # by the final model, whatever the check was
            yield row(weight, verdict, saved_ids(model, explanations))
        else:
            dropped.setdefault(step.check, []).append(weight)
            yield row(weight, "dropped", saved_ids(model, explanations), step.check)
    listed = {terms[0].subject for terms in steps if len(terms) == 1}
    for weight in weigher.weigh([v for v in selection.runners_up if v.terms[0].subject not in listed]):
        verdict, explanations = weigher.verdict(weight)
        if verdict == "tied" and not isinstance(explanations[0], int):
            yield tie(weight, explanations[0].terms)
        elif (check := _check_of_twin(weigher, weight, dropped)) or verdict == "dropped":
            yield row(weight, "dropped", [], check or PASSED_OVER)
        else:
            yield row(weight, verdict, saved_ids(model, explanations))


def _masked(rows: list[_Row], model: Model, totals: Totals) -> Iterator[_Row]:
    """A row with a hidden count has no figures. Beside a model with one, all figures are coarse."""
    shown = [counts_of(variable) for variable in model.final_variable_set if variable.targets is not None]
    for row, is_hidden in zip(rows, totals.hidden([row.cell for row in rows], shown), strict=True):
        if is_hidden:
            yield row._replace(targets=None, rate_ratio=None, gain=None)
        elif model.is_coarse:
            ratio, gain = (
                value and coarse(value, totals.targets, totals.least) for value in (row.rate_ratio, row.gain)
            )
            yield row._replace(rate_ratio=ratio, gain=gain and round(gain, 0))
        else:
            yield row


def candidates_table(study: Study, cohort: Cohort, selection: Selection, model: Model) -> pl.DataFrame:
    """What was dropped, what tied, and then the rest. Each kind is ordered by its gain."""
    rows = list(_rows(study, cohort, selection, model)) if selection.n_candidates else []
    rows = list(_masked(sorted(rows, key=lambda row: row.id), model, Totals.of(cohort, study.config.min_cell_count)))
    rows.sort(key=lambda row: (row.verdict != "dropped", row.verdict != "tied", -(row.gain or 0), row.id))
    return pl.DataFrame([row[: len(SCHEMA)] for row in rows], SCHEMA, orient="row")
