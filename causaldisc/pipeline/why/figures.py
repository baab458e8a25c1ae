"""The rate ratios of a variable that a saved model lacks."""

import math

from causaldisc.config.terms import Term, variable_id
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Variable as SavedVariable
from causaldisc.pipeline.bands import BandFitter
from causaldisc.pipeline.ratios import Z_95
from causaldisc.search.runners_up import EXPLAINED_SHARE
from causaldisc.search.triage import CLEAR_GAIN
from causaldisc.search.working_model import ModelVariable
from causaldisc.variables.evaluator import Variable

_LEAST_FOR_INFLATION = 5  # targets on each side, for an interval to show how much the adjustment costs


def fitted(fitter: BandFitter, variable: ModelVariable, replaces: Variable) -> SavedVariable:
    """With its counts, unmasked, and its ratio beside the model, less the variable that it `replaces`."""
    terms = variable.terms
    columns = {(term.object, term.dimension) for term in terms if term.aggregation == "VALUE" and term.states}

    def gives_way(term: Term) -> bool:
        """Another state of the same column of the instances is only this one's absence."""
        return term in replaces or (term.object, term.dimension) in columns

    comparison = fitter.comparison([terms], gives_way)
    wanted, *others = comparison.sampled.variables
    ratio, counts = comparison.ratios([wanted], others)[terms], comparison.counts([wanted])[terms]
    return SavedVariable.model_construct(
        id=variable_id(terms),
        label=fitter.study.label(terms),
        terms=terms,
        role=variable.role,
        support=len(variable.rows),
        targets=counts.exposed.targets,
        **ratio._asdict(),
        **counts._asdict(),
    )


def _sides(variable: SavedVariable) -> list[tuple[int, float]]:
    """The targets and the time, exposed and not; or none, where they are masked or a side has no time."""
    sides = [
        (s.targets, s.time) for s in (variable.exposed, variable.unexposed) if s and s.targets is not None and s.time
    ]
    return sides if len(sides) == 2 else []


def crude_ratio(variable: SavedVariable) -> float | None:
    rates = [targets / time for targets, time in _sides(variable)]
    return digits(rates[0] / rates[1]) if rates and rates[1] else None


def stays_raised(variable: SavedVariable) -> bool:
    """Whether the adjusted ratio is clearly above 1, and keeps most of the crude one.

    The search adds to the rate, and so can miss what multiplies that of the causes. The ratio's fit does not.
    """
    ratio, crude = variable.rate_ratio or 0, crude_ratio(variable) or math.inf
    return ratio > max(crude ** (1 - EXPLAINED_SHARE), 1) and (variable.likelihood_gain or 0) >= CLEAR_GAIN


def variance_inflation(variable: SavedVariable, has_time: bool) -> float:
    """The variance of the adjusted log ratio over that of the crude one, at least 1.

    has_time: false where `Exposure.time` is a number of rows, each of them one trial.
    """
    sides, (low, high) = _sides(variable), variable.rate_ratio_interval or (0, 0)
    if not (sides and low) or min(targets for targets, _ in sides) < _LEAST_FOR_INFLATION:
        return 1.0
    crude = sum(1 / targets - (not has_time) / time for targets, time in sides)
    return max((math.log(high / low) / (2 * Z_95)) ** 2 / crude, 1.0) if crude > 0 else 1.0
