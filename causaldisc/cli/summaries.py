"""A model and its scope, in a few lines."""

from typing import TYPE_CHECKING

from causaldisc.cli import console

if TYPE_CHECKING:
    from collections.abc import Sequence

    import polars as pl

    from causaldisc.config.selections import Selection
    from causaldisc.model.saved import Model, Scope


def _count(value: int | None) -> str:
    return "few" if value is None else f"{value:,}"


def show_scope(scope: "Scope") -> None:
    from causaldisc.output.wording import total

    console.say(
        f"{total(scope.instances)} instances, {total(scope.targets)} targets, {total(scope.non_targets)} non-targets"
    )
    for rule in scope.attrition:
        if rule.removed != 0:
            console.paragraph(f"{_count(rule.removed)} {rule.of}: {rule.rule}", "  left out: ")
    console.say("")


def show_target(selections: "Sequence[Selection]") -> None:
    from causaldisc.output.terminal import joint_target

    if words := joint_target(selections):
        console.paragraph(words)


def show_model(model: "Model", candidates: "pl.DataFrame | None" = None) -> None:
    from causaldisc.output.terminal import summary

    show_target(model.settings.target_selections)
    show_scope(model.scope)
    for paragraph in summary(model, candidates):
        console.paragraph(paragraph.text, paragraph.lead)
