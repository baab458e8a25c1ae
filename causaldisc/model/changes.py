"""What changed between two models."""

import math
from dataclasses import dataclass

import polars as pl

from causaldisc.model.saved import Interval, Model, Variable

_SAME_ROWS = 1.25  # a numeric threshold may shift until the rows that meet it change by this factor
_SCHEMA = {"change": pl.String, "material": pl.Boolean, "role": pl.String, "label": pl.String, "detail": pl.String}
Change = tuple[str, bool, str, str, str]


@dataclass(frozen=True)
class Diff:
    changes: pl.DataFrame  # change (came, went, changed, moved), material, role, label, detail
    warnings: list[str]  # those that only the new model has

    @property
    def is_material(self) -> bool:
        return bool(self.changes["material"].any())


def _kin(variable: Variable) -> tuple[str, ...]:
    """What stays the same when a window or a threshold shifts."""
    return variable.role, *sorted(f"{t.subject} {t.negated} {t.below is None}" for t in variable.terms)


def _figure(variable: Variable) -> str:
    for name, value in (("rate ratio", variable.rate_ratio), ("risk", variable.risk), ("beta", variable.beta)):
        if value is not None:
            return f"{name} {value:.3g}"
    return ""


def _has_moved(old: float | None, before: Interval | None, new: float | None, after: Interval | None) -> bool:
    if old is None or new is None or not before or not after:
        return False
    are_apart = before[1] < after[0] or after[1] < before[0]
    return are_apart or (new != old and not min(*before, *after) <= new <= max(*before, *after))


def _movement(old: Variable, new: Variable, thinning: float) -> str | None:
    def rescaled(beta: float) -> float:
        return -math.expm1(math.log1p(-min(beta, 1 - 1e-9)) * thinning)

    figures = {
        "rate ratio": (old.rate_ratio, old.rate_ratio_interval, new.rate_ratio, new.rate_ratio_interval),
        "risk": (old.risk, old.risk_interval, new.risk, new.risk_interval),
    }
    # Beta shifts with the spacing of the moments, so across a change of spacing the risk speaks, if there is one.
    if thinning == 1:
        figures["beta"] = old.beta, old.beta_interval, new.beta, new.beta_interval
    elif None in (old.risk, new.risk) and old.beta and old.beta_interval and old.beta < 0.3:
        low, high = map(rescaled, old.beta_interval)
        figures["beta"] = rescaled(old.beta), (low, high), new.beta, new.beta_interval
    return next((f"{name} {f[0]:.3g} → {f[2]:.3g}" for name, f in figures.items() if _has_moved(*f)), None)


def _is_slight(old: Variable, new: Variable) -> bool:
    """Whether only the threshold of a number shifted, and hardly changed the rows."""
    counts = ({t.id if t.aggregation == "COUNT" else t.feature for t in v.terms} for v in (old, new))
    if next(counts) != next(counts) or not old.support or not new.support:
        return False
    return old.support != new.support and 1 / _SAME_ROWS < old.support / new.support < _SAME_ROWS


def _of_kin(olds: list[Variable], news: list[Variable], thinning: float) -> list[Change]:
    if not olds or not news:
        return [("went" if olds else "came", True, v.role, v.label, _figure(v)) for v in olds + news]
    before, after = ({v.id: v for v in sorted(own, key=lambda v: -(v.likelihood_gain or 0))} for own in (olds, news))
    gone, come = [v for v in before.values() if v.id not in after], [v for v in after.values() if v.id not in before]
    changes: list[Change] = [
        ("changed", not _is_slight(old, new), new.role, new.label, f"was: {old.label}")
        for old, new in zip(gone, come, strict=False)
    ]
    changes += [("changed", False, v.role, v.label, "this form of the cause went") for v in gone[len(come) :]]
    changes += [("changed", False, v.role, v.label, "a further form of the cause") for v in come[len(gone) :]]
    # Forms of one cause share its effect, so their estimates compare only while the forms are the same.
    for variable in [] if changes else news:
        if detail := _movement(before[variable.id], variable, thinning):
            changes.append(("moved", True, variable.role, variable.label, detail))
    return changes


def compare(old: Model | None, new: Model | None) -> Diff:
    """A missing model has no causes."""
    kin: dict[tuple[str, ...], tuple[list[Variable], list[Variable]]] = {}
    for side, model in enumerate((old, new)):
        for variable in model.having("cause", "protective", "reported") if model else ():
            kin.setdefault(_kin(variable), ([], []))[side].append(variable)
    thinning = new.sampling.spacing / old.sampling.spacing if old and new and old.sampling and new.sampling else 1
    changes = [change for key in sorted(kin) for change in _of_kin(*kin[key], thinning)]
    if old and new and old.config.get("targetSelections") != new.config.get("targetSelections"):
        changes.insert(
            0, ("changed", False, "target", "targetSelections", "the two models select their targets differently")
        )
    warnings = [warning for warning in (new.warnings if new else ()) if not old or warning not in old.warnings]
    return Diff(pl.DataFrame(changes, _SCHEMA, orient="row"), warnings)
