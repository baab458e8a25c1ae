"""A model and its scope, in a few lines."""

from typing import TYPE_CHECKING

from causaldisc.cli import console

if TYPE_CHECKING:
    from causaldisc.model.saved import Interval, Model, Scope, Variable


def _count(value: int | None) -> str:
    return "few" if value is None else f"{value:,}"


def _ranged(value: float | None, interval: "Interval | None", style: str) -> str:
    return "" if value is None or not interval else f"{value:{style}} ({interval[0]:{style}} to {interval[1]:{style}})"


def show_scope(scope: "Scope") -> None:
    console.say(
        f"{_count(scope.instances)} instances, {_count(scope.targets)} targets, {_count(scope.non_targets)} non-targets"
    )
    for rule in scope.attrition:
        if rule.removed != 0:
            console.say(f"  left out: {_count(rule.removed)} {rule.of}: {rule.rule}")
    console.say("")


def _beside(variable: "Variable") -> None:
    for word, companions in (("related", variable.related), ("or else", variable.alternatives)):
        for other in sorted(companions or (), key=lambda other: -(other.correlation or 0))[:3]:
            figure = f"correlation {other.correlation}" if other.correlation else f"gain {other.likelihood_gain}"
            console.say(f"    {word}: {console.one_line(other.label)} ({figure})")


def show_model(model: "Model") -> None:
    import polars as pl

    from causaldisc.variables.labels import length

    show_scope(model.scope)
    causes = sorted(model.having("cause"), key=lambda variable: -(variable.impact or 0))
    search = f" among {model.search.candidates:,} candidates" if model.search.candidates else ""
    if not causes:
        console.say(f"No cause was found{search}.\n")
    else:
        unit = model.settings.unit
        table = {
            "": list(range(1, len(causes) + 1)),
            "cause": [v.label for v in causes],
            "targets": [_count(v.targets) for v in causes],
            "beta": [_ranged(v.beta, v.beta_interval, ".3g") for v in causes],
            "risk": [
                _ranged(v.risk, v.risk_interval, ".1%")
                + (f" in {length(v.risk_period, unit)}" if v.risk_period else "")
                for v in causes
            ],
            "gain": [v.likelihood_gain for v in causes],
        }
        console.show(pl.DataFrame(table), f"{len(causes)} cause{'s' * (len(causes) > 1)}{search}", most=len(causes))
    for number, cause in enumerate(causes, 1):
        if cause.related or cause.alternatives:
            console.say(f"Beside {number}, {console.one_line(cause.label)}")
            _beside(cause)
    if ratios := model.having("protective", "reported"):
        rows = [
            (v.label, v.role, _count(v.targets), _ranged(v.rate_ratio, v.rate_ratio_interval, ".3g")) for v in ratios
        ]
        console.show(pl.DataFrame(rows, ["variable", "role", "targets", "rate ratio"], orient="row"), " ")
