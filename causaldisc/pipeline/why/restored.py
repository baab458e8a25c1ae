"""A saved model as the search had it."""

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Role
from causaldisc.model.scoring import Scorer
from causaldisc.search.baseline import BaselineFit, baseline_design
from causaldisc.search.working_model import WorkingModel, variables_at

_ROLES: tuple[Role, ...] = ("default", "adjustment", "cause", "marker", "sign", "protective")


def restored(scorer: Scorer, rows: IndexRows) -> WorkingModel:
    """With its signs. The baseline is refitted from the saved one, which lacks the causes' powers and cases' levels."""
    model, curves = scorer.model, scorer.model.adjustment.curves
    design = baseline_design(scorer.study, rows, scorer.covariates(rows), curves)
    saved = [variable for role in _ROLES for variable in model.having(role) if not variable.is_pooled]
    start = BaselineFit(
        scale=np.ones(len(rows)),
        coefficients={curve: np.array(curve.log_ratios) for curve in curves},
        intercept=model.adjustment.intercept,
    )
    variables = variables_at(scorer.evaluator, rows, [(variable.terms, variable.role) for variable in saved])
    return WorkingModel(design, tuple(variables), design.carried_over(start), model.groups).refitted()
