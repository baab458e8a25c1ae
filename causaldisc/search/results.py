"""The check that a value says more than that it was taken.

"The latest result is above 3" holds only where there was a test, and "the highest is above 3" the more often the more
tests there were. Either would foretell the target wherever testing does.
"""

from collections.abc import Sequence

import numpy as np

from causaldisc.config.terms import Term
from causaldisc.search.companions import reach
from causaldisc.search.premiums import PREMIUM
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

# Beside the testing, a value must gain this share of what it must in all, or else keep this share of its own.
_OF_REQUIRED, _KEPT_SHARE = 2 / 3, 0.5
ADJUSTED_FOR = "that a test was done is only adjusted for"


def _adds_to_testing(study: Study, model: WorkingModel, variable: ModelVariable, term: Term, required: float) -> bool:
    if not (readings := study.testing.behind(term)):
        return True
    rows = model.rows
    others = tuple(other for other in variable.terms if other is not term)
    evaluator = TermEvaluator(study.dictionary, [(readings, *others)])
    [among] = evaluator.rows(rows.instance, rows.index_time, [others])
    at = rows.instance[among], rows.index_time[among]
    if term.window:  # how recent the tests are counts too
        near = term.window[1]
        shorter = [(far, near) for far, _ in study.grid.windows if far and -near < -far < reach(term)]
        counts = evaluator.nested_counts(readings, [*shorter, term.window], *at)
    else:
        counts = evaluator.values(readings, *at).astype(np.int32)[None]
    testing = [np.log1p(counts[-1], dtype=np.float64), counts[-1] > 1, *(counts > 0)]
    testing = [column.astype(np.float64) for column in testing if column.min() < column.max()]
    regression, log_g = model.regression(among, [variable], [])
    holds = np.isin(among, variable.rows, kind="table").astype(np.float64)
    gain = regression.effect(holds, [log_g, *testing]).gain
    return gain >= _OF_REQUIRED * (required + PREMIUM) or gain > max(
        _KEPT_SHARE * regression.effect(holds, [log_g]).gain, 0
    )


def says_only_tested(study: Study, model: WorkingModel, variable: ModelVariable, required: float) -> bool:
    """Whether any term of a cause is about values, and adds too little to how often and how lately they were taken."""
    return not all(_adds_to_testing(study, model, variable, term, required) for term in variable.terms)


def _direction(term: Term) -> tuple[str, bool]:
    return term.subject, term.below is None


def _looseness(term: Term) -> float:
    return term.below if term.below is not None else -(term.at_least or 0)


def is_spent(terms: Variable, failed: Variable, passed: Sequence[Variable]) -> bool:
    """Whether a variable is barred since another said no more than that a test was done.

    The many other terms on that test's values would else take turns in the place of its count. Those that `passed` in
    the same model stay, and may still move to thresholds tighter than the one that failed.
    """
    spared = {_direction(term) for variable in passed for term in variable}
    return terms not in passed and (
        terms == failed
        or any(
            _direction(term) not in spared
            or (_direction(term) == _direction(spent) and _looseness(term) >= _looseness(spent))
            for spent in failed
            for term in terms
            if spent.dimension and term.dimension and term.topic == spent.topic and term.aggregation != "COUNT"
        )
    )
