"""The adjusted rate ratio over the values of a number: a column, an age, or an aggregate of events."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from causaldisc.config.base import plain
from causaldisc.config.terms import Term
from causaldisc.pipeline.bands import Band, BandFitter
from causaldisc.pipeline.lags import is_about_same
from causaldisc.pipeline.slices import sliced
from causaldisc.runtime.arrays import Floats, Mask
from causaldisc.stats.rounding import rounded
from causaldisc.variables.evaluator import TermEvaluator, Variable

_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)  # of the targets' values and of the others', at which bands may end
_COUNTS = (1, 2, 3, 4, 6, 10, 20, 50, 100)  # the same for a count


@dataclass(frozen=True)
class ValueCurve:
    """A band holds the values from `low` on and below `high`."""

    number: str  # in words
    is_count: bool
    thresholds: tuple[float, ...]  # that the model has on this number
    bands: tuple[Band, ...]  # rising. One of them is the reference
    missing: Band | None  # where there is no value


def threshold(term: Term) -> float | None:
    return term.at_least if term.below is None else term.below


def is_number(term: Term) -> bool:
    """Whether a term says more than that a state holds, or that an event happened."""
    return threshold(term) is not None and not (term.aggregation == "COUNT" and term.at_least == 1)


def _cuts(values: Floats, is_target: Mask, is_count: bool) -> set[float]:
    """Round values at which bands may end. values, is_target: (n_rows,), with no missing value."""
    if is_count:
        return {count for count in _COUNTS if count <= values.max()}
    quantiles = [
        np.quantile(values[side], _QUANTILES, method="lower") for side in (is_target, ~is_target) if side.any()
    ]
    return {plain(cut) for cut in rounded(np.sort(np.concatenate(quantiles))[None])[0] if cut > values.min()}


def by_value(fitter: BandFitter, term: Term, where: Variable = ()) -> ValueCurve | None:
    """The curve of the number that a term compares with its threshold. None if it has too few values.

    It is adjusted as `by_lag` is. The reference is the band with the most targets among those where the term is false.
    """
    study, rows, cut = fitter.study, fitter.cohort.rows, threshold(term) or 0
    values = TermEvaluator(study.dictionary, [(term,)]).values(term, rows.instance, rows.index_time)
    if not (is_known := np.isfinite(values)).any():
        return None
    is_count, values = term.aggregation.startswith("COUNT"), values[is_known]
    used = (t for v in fitter.model.final_variable_set for t in v.terms if t.feature == term.feature and is_number(t))
    thresholds = sorted({math.ceil(x) if is_count else x for x in (threshold(t) or 0 for t in (term, *used))})
    cuts = sorted({*thresholds, *_cuts(values, rows.is_target[is_known], is_count)}, reverse=True)
    # The slices fall in value. A count's last one is 0; that of any other number is where it is missing.
    lowest = [] if is_count else [min(values.min(), cuts[-1]) - np.ptp(values) - 1]
    nested = [term.but(at_least=plain(float(x)), below=None, negated=False) for x in (*cuts, *lowest)]
    slices, n_slices = sliced(study, fitter.cohort, nested, where), len(cuts) + 1
    runs = slices.pooled(n_slices, [cuts.index(x) + 1 for x in thresholds], study.config.min_cell_count)
    if len(runs) < 2:
        return None
    highs, lows = [None, *cuts], [*cuts, 0 if is_count else None]

    def rank(run: range) -> tuple[bool, int]:
        is_above = run.stop <= len(cuts) and cuts[run.stop - 1] >= cut
        return (is_above == (term.below is None)) == term.negated, int(slices.targets[run].sum())

    reference, absent = max(runs, key=rank), range(n_slices, len(slices.targets))
    others = [run for run in runs if run != reference] + [absent] * (not slices.is_empty(absent))
    own_curves = ["age"] if term.aggregation == "AGE" else [f"{term.object}.{term.dimension}"]
    fitted = dict(
        zip(
            [*others, reference],
            fitter.bands(slices, others, partial(is_about_same, term), own_curves),
            strict=True,
        )
    )
    bands = (fitted[run].model_copy(update={"low": lows[run.stop - 1], "high": highs[run.start]}) for run in runs[::-1])
    words = study.label([term.but(at_least=1, below=None, negated=False, window=None)])
    number = f"count of {words}" if term.aggregation == "COUNT" and not term.dimension else words
    return ValueCurve(number.removesuffix(" at least 1"), is_count, tuple(thresholds), tuple(bands), fitted.get(absent))
