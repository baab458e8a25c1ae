"""minCellCount: what to leave out, so that no count from 1 to `least` - 1 is shown or can be worked out."""

from collections.abc import Sequence
from typing import TypeVar

import polars as pl

from causaldisc.model.saved import Exposure, Saved, Scope, Variable
from causaldisc.runtime.arrays import Mask

S = TypeVar("S", bound=Saved)


def is_small(least: int, *counts: float) -> bool:
    """Whether minCellCount hides any of these counts."""
    return any(0 < count < least for count in counts)


def _hidden(saved: S, is_hidden: bool, names: Sequence[str]) -> S:
    return saved.model_copy(update=dict.fromkeys(names)) if is_hidden else saved


def masked_scope(scope: Scope, least: int) -> Scope:
    attrition = tuple(_hidden(rule, is_small(least, rule.removed or 0), ["removed"]) for rule in scope.attrition)
    scope = _hidden(scope, is_small(least, scope.instances or 0), ["instances"])
    # The default's support is the sum of the two, so neither may stand alone.
    scope = _hidden(scope, is_small(least, scope.targets or 0, scope.non_targets or 0), ["targets", "non_targets"])
    return scope.model_copy(update={"attrition": attrition})


def masked_variable(variable: Variable, least: int, has_time: bool) -> Variable:
    """Without its small counts, and the figures that would give them away.

    The scope less a count of the exposed is that of the unexposed, so both go if either is small.
    has_time: false where `Exposure.time` is a number of rows.
    """
    support, targets, unexposed = variable.support or 0, variable.targets or 0, variable.unexposed
    other_targets = unexposed.targets or 0 if unexposed else 0
    other_rows = unexposed.time or 0 if unexposed and not has_time else 0
    hides_targets = is_small(least, targets, other_targets)
    hides_rows = is_small(least, support, support - targets, other_rows, other_rows and other_rows - other_targets)
    variable = _hidden(_hidden(variable, hides_targets, ["targets"]), hides_rows, ["support"])
    variable = _hidden(variable, hides_targets or hides_rows, ["impact", "attributable_targets"])

    def masked(counts: Exposure | None) -> Exposure | None:
        # With the time, a rate ratio would give the targets.
        hides_time = hides_targets or (hides_rows and not has_time)
        return counts and _hidden(_hidden(counts, hides_targets, ["targets"]), hides_time, ["time"])

    return variable.model_copy(update={"exposed": masked(variable.exposed), "unexposed": masked(unexposed)})


def masked_variables(variables: Sequence[Variable], least: int, has_time: bool) -> tuple[Variable, ...]:
    """Each one masked. The shares of the targets add up to all of them, so where one is hidden, so is the default's."""
    masked = [masked_variable(variable, least, has_time) for variable in variables]
    hides_share = any(shown.impact != whole.impact for shown, whole in zip(masked, variables, strict=True))
    shares = ["impact", "attributable_targets"]
    return tuple(_hidden(variable, hides_share and variable.role == "default", shares) for variable in masked)


def without_small_groups(groups: pl.DataFrame, least: int) -> pl.DataFrame:
    """The groups of a calibration whose counts may be shown."""
    counts = groups.select("targets", pl.col("rows") - pl.col("targets")).rows()
    return groups.filter(pl.Series([not is_small(least, *pair) for pair in counts], dtype=pl.Boolean))


def without_small_steps(curve: pl.DataFrame, targets: int, others: int, least: int) -> pl.DataFrame:
    """The points of a ROC curve between which no small count can be read off."""
    counts = (curve.select("truePositiveRate", "falsePositiveRate").to_numpy() * (targets, others)).round()
    kept = [0]
    for k in range(1, len(counts) - 1):
        if not is_small(least, *(counts[k] - counts[kept[-1]]), *(counts[-1] - counts[k])):
            kept.append(k)
    return curve[[*kept, len(counts) - 1]]


def masked_roc(curve: pl.DataFrame, is_target: Mask, least: int) -> pl.DataFrame:
    """The ROC curve of some rows, as it may be saved."""
    return without_small_steps(curve, int(is_target.sum()), int((~is_target).sum()), least) if least else curve
