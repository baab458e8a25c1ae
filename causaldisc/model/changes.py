"""What changed between two models."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from causaldisc.config.terms import variable_id
from causaldisc.config.windows import Window, overlap
from causaldisc.model.findings import findings, match_groups
from causaldisc.model.saved import Interval, Model, Variable
from causaldisc.model.warnings import merged_warnings

_SAME_ROWS = 1.25  # a numeric threshold may shift until the rows that meet it change by this factor
_SHARED_TIME = 0.6  # of what either of two windows holds: 30 days may become 20 or 45, but not 14 or 60
_MOST_RESCALED = 0.3  # a larger beta is too far from a rate to be carried to another spacing
_SCHEMA = {"change": pl.String, "material": pl.Boolean, "role": pl.String, "label": pl.String, "detail": pl.String}
_ROLE_NAMES = {"cause": "a cause", "marker": "a marker", "sign": "an early sign", "protective": "protective"}


class Change(NamedTuple):
    change: Literal["came", "went", "changed", "moved", "joined", "left"]
    material: bool
    role: str
    label: str
    detail: str


@dataclass(frozen=True)
class Diff:
    changes: pl.DataFrame  # a row for each Change
    warnings: list[str]  # those that only the new model has

    @property
    def is_material(self) -> bool:
        return bool(self.changes["material"].any())


def _kin(variable: Variable) -> tuple[str, ...]:
    """What stays the same when a window, a threshold or the role shifts."""
    return tuple(sorted(f"{t.subject} {t.negated} {t.below is None}" for t in variable.terms))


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
    """The first figure that moved beyond its intervals. `thinning` is the new spacing of control times over the old."""

    def rescaled(beta: float) -> float:
        return -math.expm1(math.log1p(-min(beta, 1 - 1e-9)) * thinning)

    figures = {
        "rate ratio": (old.rate_ratio, old.rate_ratio_interval, new.rate_ratio, new.rate_ratio_interval),
        "risk": (old.risk, old.risk_interval, new.risk, new.risk_interval),
    }
    # Beta shifts with the spacing and with the baseline's curves, so it speaks only where no other figure can.
    needs_beta = None in (old.risk, new.risk) and None in (old.rate_ratio, new.rate_ratio)
    if needs_beta and thinning == 1:
        figures["beta"] = old.beta, old.beta_interval, new.beta, new.beta_interval
    elif needs_beta and old.beta and old.beta_interval and old.beta < _MOST_RESCALED:
        low, high = map(rescaled, old.beta_interval)
        figures["beta"] = rescaled(old.beta), (low, high), new.beta, new.beta_interval
    return next((f"{name} {f[0]:.3g} → {f[2]:.3g}" for name, f in figures.items() if _has_moved(*f)), None)


def _has_like_rows(old: Variable, new: Variable) -> bool:
    return bool(old.support and new.support and 1 / _SAME_ROWS < old.support / new.support < _SAME_ROWS)


def _is_slight_shift(old: Window | None, new: Window | None, has_like_rows: bool) -> bool:
    """Whether two windows share most of their time. Those over all history have no length, so their rows decide."""
    if old == new or not (old and new):
        return old == new
    if old[0] is None or new[0] is None:
        return has_like_rows
    return overlap(old, new) >= _SHARED_TIME


def _is_slight(old: Variable, new: Variable) -> bool:
    """Whether only edges of windows shifted a little, or the threshold of a number and hardly changed the rows."""
    has_like_rows = _has_like_rows(old, new)
    olds, news = (sorted(v.terms, key=lambda term: (term.subject, term.negated, term.id)) for v in (old, new))
    return all(
        _is_slight_shift(before.window, after.window, has_like_rows)
        and (
            (before.at_least, before.below) == (after.at_least, after.below)
            or (before.aggregation != "COUNT" and has_like_rows and old.support != new.support)
        )
        for before, after in zip(olds, news, strict=True)
    )


def _reshaped(old: Variable, new: Variable) -> Iterator[Change]:
    """A slight change of form must not hide one of strength. The risk, which goes with a window's length, may move."""
    is_slight = _is_slight(old, new)
    yield Change("changed", not is_slight, new.role, new.label, f"was: {old.label}")
    if is_slight and _has_moved(old.rate_ratio, old.rate_ratio_interval, new.rate_ratio, new.rate_ratio_interval):
        yield Change("moved", True, new.role, new.label, f"rate ratio {old.rate_ratio:.3g} → {new.rate_ratio:.3g}")


def _of_kin(olds: list[Variable], news: list[Variable], thinning: float) -> list[Change]:
    """The changes among variables of one kin and role."""
    if not olds or not news:
        return [Change("went" if olds else "came", True, v.role, v.label, _figure(v)) for v in olds + news]
    before, after = ({v.id: v for v in sorted(side, key=lambda v: -(v.likelihood_gain or 0))} for side in (olds, news))
    gone, come = [v for v in before.values() if v.id not in after], [v for v in after.values() if v.id not in before]
    changes = [change for old, new in zip(gone, come, strict=False) for change in _reshaped(old, new)]
    changes += [Change("changed", False, v.role, v.label, "this form of it went") for v in gone[len(come) :]]
    changes += [Change("changed", False, v.role, v.label, "a further form of it") for v in come[len(gone) :]]
    # Forms of one cause share its effect, so their estimates compare only while the forms are the same.
    for variable in [] if changes else news:
        if detail := _movement(before[variable.id], variable, thinning):
            changes.append(Change("moved", True, variable.role, variable.label, detail))
    return changes


def _recast(olds: list[Variable], news: list[Variable]) -> list[tuple[Variable, Variable]]:
    """The pairs of an old and a new variable in which one thing took another role.

    A state may have two roles at once: a drug's recent use as a cause, and any use as a marker. So kin in another form
    makes a pair only if the state gave up the one role and took up the other.
    """
    old_forms, new_forms = ({(v.role, variable_id(v.terms)) for v in side} for side in (olds, news))
    old_roles, new_roles = ({(v.role, _kin(v)) for v in side} for side in (olds, news))
    come: dict[tuple[str, ...], list[Variable]] = {}
    for new in news:
        if new.role in _ROLE_NAMES and (new.role, variable_id(new.terms)) not in old_forms:
            come.setdefault(_kin(new), []).append(new)
    return [
        (old, new)
        for old in olds
        if old.role in _ROLE_NAMES and (old.role, variable_id(old.terms)) not in new_forms
        for new in come.get(_kin(old), ())
        if variable_id(old.terms) == variable_id(new.terms)
        or ((old.role, _kin(old)) not in new_roles and (new.role, _kin(new)) not in old_roles)
    ]


def _of_roles(pairs: list[tuple[Variable, Variable]]) -> Iterator[Change]:
    """One change for each kin, however many forms it had."""
    for old, new in {(_kin(old), old.role, new.role): (old, new) for old, new in reversed(pairs)}.values():
        form = "" if old.label == new.label else f": {old.label}"
        yield Change("changed", True, new.role, new.label, f"was {_ROLE_NAMES[old.role]}{form}")


def _of_groups(old: Model | None, new: Model | None, recast: Collection[Variable]) -> Iterator[Change]:
    """A group is not listed as coming or going where its markers' change of role has told of that already."""
    olds, news = ({f.lead.group: f for f in findings(model) if f.lead.group} if model else {} for model in (old, new))
    matches = match_groups(*({number: group.subjects for number, group in side.items()} for side in (olds, news)))
    gone, come = [olds[j] for j in olds if j not in matches.values()], [news[k] for k in news if k not in matches]
    for group in gone + come:
        if not any(marker in recast for marker in group.variables):
            size = f"{len(group.variables)} marker{'s' * (len(group.variables) > 1)}"
            yield Change("went" if group in gone else "came", True, "marker", group.label, size)
    for after, before in ((news[k], olds[j]) for k, j in sorted(matches.items())):
        detail = f"the group of {after.lead.label}"
        for group, other in ((after, before), (before, after)):
            stayed = set(map(_kin, other.variables))
            for marker in (v for v in group.variables if _kin(v) not in stayed and v not in recast):
                yield Change("joined" if group is after else "left", False, "marker", marker.label, detail)
        if before.window and after.window and before.window != after.window:
            yield Change("changed", False, "marker", after.label, f"was:{before.window}")


def compare(old: Model | None, new: Model | None) -> Diff:
    """A missing model has no findings."""
    olds, news = (list(model.final_variable_set) if model else [] for model in (old, new))
    pairs = _recast(olds, news)
    recast = [variable for pair in pairs for variable in pair]
    kin: dict[tuple[str, ...], tuple[list[Variable], list[Variable]]] = {}
    for side, variables in enumerate((olds, news)):
        for variable in variables:
            if variable.role in ("cause", "sign", "protective", "reported") and variable not in recast:
                kin.setdefault((variable.role, *_kin(variable)), ([], []))[side].append(variable)
    thinning = new.sampling.spacing / old.sampling.spacing if old and new and old.sampling and new.sampling else 1
    changes = [change for key in sorted(kin) for change in _of_kin(*kin[key], thinning)]
    changes += [*sorted(_of_roles(pairs)), *_of_groups(old, new, recast)]
    if old and new and old.config.get("targetSelections") != new.config.get("targetSelections"):
        detail = "the two models select their targets differently"
        changes.insert(0, Change("changed", False, "target", "targetSelections", detail))
    warnings = [warning for warning in (new.warnings if new else ()) if not old or warning not in old.warnings]
    return Diff(pl.DataFrame(changes, _SCHEMA, orient="row"), warnings)


def compare_each(old: Mapping[str, Model], new: Mapping[str, Model]) -> Diff:
    """Of two runs with many targets, by state. The changes have a first column more, `target`."""
    tables, warnings = [pl.DataFrame(schema={"target": pl.String} | _SCHEMA)], {}
    for state in sorted({*old, *new}):
        diff = compare(old.get(state), new.get(state))
        whole = (
            []
            if state in old and state in new
            else [Change("went" if state in old else "came", True, "target", state, "")]
        )
        changes = pl.concat([pl.DataFrame(whole, _SCHEMA, orient="row"), diff.changes])
        tables.append(changes.select(pl.lit(state, pl.String).alias("target"), pl.all()))
        warnings[state] = diff.warnings
    return Diff(pl.concat(tables), merged_warnings({state: warnings[state] for state in sorted(new)}))
