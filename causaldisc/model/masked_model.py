"""A model as it may be saved under minCellCount.

A variable with a small count loses all its counts, and every figure that grows with them: intervals, gains and shares.
What scores a row stays, rounded to a power of 2. The hidden targets are also missing from the background, so the
default's figures, and the ratios to it, are given as if each hidden count lay in the middle of its range.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from causaldisc.model.masking import Cell, Totals, coarse, coarse_interval, is_small, partition_of
from causaldisc.model.rounding import chance, digits
from causaldisc.model.saved import Exposure, Interval, Saved, Scope, Variable

S = TypeVar("S", bound=Saved)
_SHARES = ("impact", "attributable_targets")
_INTERVALS = ("beta_interval", "risk_interval", "rate_ratio_interval")
_SIZED = ("support", "targets", "likelihood_gain", "stability", "related", "alternatives", *_SHARES, *_INTERVALS)
_DIGITS = 2  # of a figure beside a hidden count: the shift that hides the count is not exact to more
_NEAR_ONE = 0.9  # from here, two digits of a probability would lose its odds
_LEAST_KEPT = 0.5  # of a cause's beta, however far the background beneath it is shifted


def _hidden(saved: S, is_hidden: bool, names: Sequence[str]) -> S:
    return saved.model_copy(update=dict.fromkeys(names)) if is_hidden else saved


def masked_scope(scope: Scope, totals: Totals) -> Scope:
    least = totals.least
    small = [rule for rule in scope.attrition if is_small(least, rule.removed or 0)]
    attrition = tuple(_hidden(rule, rule in small, ["removed"]) for rule in scope.attrition)
    # Where each instance is a row, the instances less the rows are those that the rules removed.
    remainder = sum(rule.removed or 0 for rule in small if rule.of == "instances") if totals.rows else 0
    scope = _hidden(scope, is_small(least, scope.instances or 0, remainder), ["instances"])
    # The default's support is the sum of the two, so neither may stand alone.
    scope = _hidden(scope, is_small(least, scope.targets or 0, scope.non_targets or 0), ["targets", "non_targets"])
    return scope.model_copy(update={"attrition": attrition})


def counts_of(variable: Variable) -> Cell:
    """Of a variable that is not masked."""
    partition = "default" if variable.role == "default" else partition_of(variable.terms)
    return Cell(variable.targets or 0, variable.support or 0, partition)


def _with_odds(probability: float | None, change: Callable[[float], float]) -> float | None:
    if not probability or probability >= 1:
        return probability
    changed = chance(math.log1p(change(probability / (1 - probability))))
    return digits(changed, _DIGITS) if changed < _NEAR_ONE else changed


def _to_middle(count: int, least: int) -> float:
    """The factor that takes a small count to the middle of its range; 1 for any other."""
    return least / 2 / count if is_small(least, count) else 1


def without_counts(variable: Variable, totals: Totals, background: float = 1) -> Variable:
    """With only what scores a row, and that coarse.

    background: the factor by which the default's rate was shifted.
    """
    least, (targets, other_targets, non_targets, _) = totals.least, totals.table(counts_of(variable))
    is_rare = is_small(least, targets)
    # Beside a large count, which the totals give roughly, even a coarse ratio would give a small one away.
    odds_factor = 1 if is_rare else 1 / _to_middle(non_targets, least)
    if variable.role == "default":
        odds_factor *= _to_middle(targets, least)
    ratio_factor = 1 / _to_middle(other_targets, least) / background

    def coarse_odds(odds: float) -> float:
        return coarse(odds * odds_factor, min(targets, non_targets or targets), least)

    rate_factor = odds_factor if variable.role == "default" else 1
    ratio, share, nothing = variable.rate_ratio, variable.exposed_share, Exposure(targets=None)
    figures = {
        "beta": _with_odds(variable.beta, coarse_odds),
        "risk": _with_odds(variable.risk, coarse_odds),
        "rate": variable.rate and coarse(variable.rate * rate_factor, targets, least),
        "rate_ratio": ratio and coarse(ratio * ratio_factor, min(targets, other_targets), least),
        "exposed_share": None if is_rare else share and min(coarse(share, targets, least), 1),
        "exposed": variable.exposed and nothing,
        "unexposed": variable.unexposed and nothing,
    }
    return variable.model_copy(update=dict.fromkeys(_SIZED) | figures)


def _shifted(variable: Variable, factor: float, ratio_factor: float, background_targets: float, least: int) -> Variable:
    """With its betas, risks and rate times `factor`, and its rate ratio times `ratio_factor`."""

    def scaled(value: float | None, by: float = factor) -> float | None:
        return value and digits(value * by, _DIGITS)

    def probability(value: float | None) -> float | None:
        return _with_odds(value, lambda odds: digits(odds * factor, _DIGITS))

    def ends(interval: Interval | None) -> tuple[float | None, ...] | None:
        return interval and tuple(map(probability, interval))

    ratios, gain = variable.rate_ratio_interval, variable.likelihood_gain
    figures = {
        **{name: probability(getattr(variable, name)) for name in ("beta", "risk")},
        **{name: scaled(getattr(variable, name)) for name in ("rate", *_SHARES)},
        "beta_interval": ends(variable.beta_interval),
        "risk_interval": ends(variable.risk_interval),
        "rate_ratio": scaled(variable.rate_ratio, ratio_factor),
        "rate_ratio_interval": ratios
        and coarse_interval((ratios[0] * ratio_factor, ratios[1] * ratio_factor), math.inf, least),
        "likelihood_gain": gain and round(coarse(gain, background_targets, least), 1),
    }
    # The width of the default's interval would give the number of its targets.
    return _hidden(variable.model_copy(update=figures), variable.role == "default", [*_SHARES, *_INTERVALS])


def _background(variables: Sequence[Variable], hidden: Sequence[Cell], totals: Totals) -> tuple[float, float, float]:
    """The defaults' own targets, and two factors that shift their rate.

    The first makes up for variables with few targets, and the second for a background that has few itself.
    """
    least, defaults = totals.least, [v for v in variables if v.role == "default"]
    share = sum(v.attributable_targets or v.impact or 0 for v in defaults)
    rare = [cell for cell in hidden if is_small(least, cell.targets)]
    all_rows = sum(v.support or 0 for v in defaults) or 1
    own = share * max(1 - sum(cell.rows for cell in rare) / all_rows, 1 / all_rows)
    fewest = min([own, *(totals.targets - cell.targets for cell in hidden)])
    if fewest >= least:
        return own, max(1 + sum(cell.targets - least / 2 for cell in rare) / own, _LEAST_KEPT), 1
    return own, 1, least / 2 / fewest if fewest >= _LEAST_KEPT else 1


def masked_variables(variables: Sequence[Variable], totals: Totals) -> tuple[tuple[Variable, ...], bool]:
    """The variables as they may be saved, and whether a hidden count has made the model's figures coarse."""
    least, cells = totals.least, list(map(counts_of, variables))
    if not least:
        return tuple(variables), False
    is_hidden = totals.hidden(cells)
    hidden = [variable for variable, hides in zip(variables, is_hidden, strict=True) if hides]
    causes = [counts_of(v) for v in hidden if v.is_additive and v.role != "default"]
    own, for_rare, for_few = _background(variables, causes, totals)
    is_coarse = for_few != 1 or any(variable.role != "reported" for variable in hidden)
    default_beta = max((v.beta or 0 for v in variables if v.role == "default"), default=0)
    unexposed = (totals.table(cell)[3] for cell in causes)
    for_common = min((1 / _to_middle(n, least) for n in unexposed if is_small(least, n)), default=1)

    def shown(variable: Variable) -> Variable:
        if is_coarse and variable.role == "default":
            variable = _shifted(variable, for_rare * for_few * for_common, 1, own, least)
        elif is_coarse:
            # What the background gains, a cause adds less.
            factor = max(1 - (for_rare - 1) * default_beta / (variable.beta or 1), _LEAST_KEPT)
            ratio_factor = 1 if variable.role == "protective" else 1 / for_rare / (1 if causes else for_few)
            variable = _shifted(variable, factor, ratio_factor, own, least)
        support, targets = variable.support or 0, variable.targets or 0
        has_few_controls = variable.support is not None and is_small(least, support, support - targets)
        return _hidden(variable, has_few_controls, ["support", "impact"])

    masked = (
        without_counts(variable, totals, for_rare) if hides else shown(variable)
        for variable, hides in zip(variables, is_hidden, strict=True)
    )
    return tuple(masked), is_coarse
