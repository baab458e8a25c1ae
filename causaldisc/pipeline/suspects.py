"""The rate ratios of the entries of alwaysReport, and what each is adjusted for."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.cohort.design import Design
from causaldisc.config.terms import Term, variable_id
from causaldisc.pipeline.ratios import Comparison, RateRatio, shares_subject
from causaldisc.runtime.arrays import Floats
from causaldisc.search.working_model import ModelVariable
from causaldisc.stats.targets import Columns
from causaldisc.variables.evaluator import Variable

_TWINS = 0.9  # the correlation from which a variable is too like a suspect to be adjusted for
_DETERMINED = 0.99  # of a suspect's variance: what the other suspects explain so well cannot be told from them


class SuspectRatio(NamedTuple):
    ratio: RateRatio
    adjusted_for: tuple[str, ...]  # the ids of the model's variables that it is adjusted for


def _is_earlier_target(design: Design, term: Term) -> bool:
    """Whether a term counts earlier events of the target. They are an outcome of the suspect, and no confounder."""
    tests = [test for test in design.target if test.is_on_states and test.ref.dimension in term.states]
    is_selected = all(test(pl.Series([term.states[test.ref.dimension]]))[0] for test in tests)
    return term.object == design.object and term.window is not None and is_selected and bool(tests or not term.states)


def _overlaps(variables: Sequence[ModelVariable], n_rows: int) -> Floats:
    """(n_variables, n_variables) the number of rows for which both hold."""
    columns, overlaps = Columns.of([variable.rows for variable in variables]), []
    for variable in variables:
        holds = np.zeros((n_rows, 1))
        holds[variable.rows] = 1
        overlaps.append(columns.sums(holds)[:, 0])
    return np.array(overlaps)


def _correlations(overlaps: Floats, n_rows: int) -> Floats:
    sizes = np.diag(overlaps)
    spread = np.sqrt(np.maximum(sizes * (n_rows - sizes), 1))
    correlations: Floats = (n_rows * overlaps - np.outer(sizes, sizes)) / np.outer(spread, spread)
    np.fill_diagonal(correlations, 1)
    return correlations


def _shares_states(suspect: ModelVariable, other: ModelVariable) -> bool:
    pairs = ((mine, theirs) for mine in suspect.terms for theirs in other.terms)
    return any(mine.object == theirs.object and mine.states.keys() & theirs.states.keys() for mine, theirs in pairs)


def _is_other_time(suspect: ModelVariable, other: ModelVariable) -> bool:
    """Whether a variable about a suspect's state stands for other time than the suspect's window.

    So does one whose window lies apart from it, and a marker that reaches further back: recent use is then compared
    with earlier use.
    """
    if len(suspect.terms) > 1 or len(other.terms) > 1 or not (suspect.terms[0].window and other.terms[0].window):
        return False
    (far, near), (other_far, other_near) = (
        (-math.inf if far is None else far, near) for far, near in (suspect.terms[0].window, other.terms[0].window)
    )
    return other_near <= far or near <= other_far or (other.role == "marker" and other_far < far)


def suspect_ratios(
    comparison: Comparison, suspects: Sequence[ModelVariable], pooled: Mapping[int, Sequence[ModelVariable]]
) -> dict[Variable, SuspectRatio]:
    """Each adjusted for the other suspects and for the model, but not for its own near-twins, or for earlier targets.

    pooled: by group, the markers in its curve. Where one of them must go, the others take the curve's place.
    """
    if not suspects:
        return {}
    model, design, n_suspects = comparison.sampled, comparison.study.design, len(suspects)
    findings, fixed = model.having("cause", "marker", "protective"), model.having("default", "adjustment")
    variables = [*suspects, *findings, *(marker for group in pooled.values() for marker in group)]
    overlaps = _overlaps(variables, len(model.rows))
    correlations = _correlations(overlaps, len(model.rows))
    # Such as every state of one column: none of them can change while the others stay as they are.
    unexplained = 1 / np.diag(np.linalg.inv(correlations[:n_suspects, :n_suspects] + 1e-6 * np.eye(n_suspects)))
    determined = {suspect for suspect, share in zip(suspects, unexplained, strict=True) if share < 1 - _DETERMINED}
    outcomes = {v for v in variables[n_suspects:] if any(_is_earlier_target(design, term) for term in v.terms)}
    fits: dict[frozenset[ModelVariable], list[ModelVariable]] = {}  # the suspects, by what is left out for them
    for k, suspect in enumerate(suspects):
        twins = {
            other
            for j, other in enumerate(variables)
            if abs(correlations[k, j]) >= _TWINS
            or (j >= n_suspects and shares_subject(other, suspect.terms) and not _is_other_time(suspect, other))
            or (j >= n_suspects and overlaps[k, j] == overlaps[j, j] and _shares_states(suspect, other))
        }
        left_out = outcomes | twins | (determined if suspect in determined else set())
        fits.setdefault(frozenset(left_out - {suspect}), []).append(suspect)
    ratios = {}
    for gone, wanted in fits.items():
        groups = [number for number, markers in pooled.items() if not gone.isdisjoint(markers)]
        chosen = [v for v in (*findings, *(m for number in groups for m in pooled[number])) if v not in gone]
        terms_wanted = [term for suspect in wanted for term in suspect.terms]
        in_curves = (marker for number, markers in pooled.items() if number not in groups for marker in markers)
        chosen += [marker for marker in in_curves if shares_subject(marker, terms_wanted)]
        others = [suspect for suspect in suspects if suspect not in gone and suspect not in wanted]
        names = tuple(sorted(variable_id(variable.terms) for variable in chosen))
        for terms, ratio in comparison.ratios(wanted, [*others, *chosen, *fixed], groups).items():
            ratios[terms] = SuspectRatio(ratio, names)
    return ratios
