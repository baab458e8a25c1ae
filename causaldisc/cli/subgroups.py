"""The `subgroups` command."""

import importlib.util
import json
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

import causaldisc
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, with_options
from causaldisc.runtime.errors import InputError, suggest
from causaldisc.subgrouping.settings import Choice
from causaldisc.subgrouping.settings import SubgroupSettings as Default
from causaldisc.subgrouping.templates import template as template_text

if TYPE_CHECKING:
    from causaldisc.subgrouping.pipeline import SubgroupsResult


def _print_template(step: str | None) -> None:
    if step is not None:
        print(template_text(step), end="")
        raise typer.Exit


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def _columns(help: str) -> Any:
    return typer.Option(metavar="A,B", help=help)


def _step(names: str) -> Any:
    return typer.Option(metavar="STEP", help=f"{names} or FILE.py:FUNCTION.")


@with_options
def subgroups(
    input: InputArgument,
    options: dict[str, Any],
    outcome: Annotated[str | None, _column("Numbers, or yes and no. With --time: event or censored.")] = None,
    treatment: Annotated[str | None, _column("The arm of each row.")] = None,
    time: Annotated[str | None, _column("Follow-up time, for a survival outcome.")] = None,
    event: Annotated[str | None, typer.Option(metavar="LABEL", help="The outcome's value that is the event.")] = None,
    arms: Annotated[str | None, typer.Option(metavar="CONTROL,TREATED", help="The arms to compare.")] = None,
    covariates: Annotated[list[str] | None, _columns("Default: all other columns.")] = None,
    exclude: Annotated[list[str] | None, _columns("Such as those measured after treatment began.")] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="CONDITION", help='Such as "age>=50"; repeatable.')] = None,
    propensity: Annotated[
        bool | None, typer.Option(help="Weight the rows. Default: if the arms are unbalanced.")
    ] = None,
    propensity_column: Annotated[str | None, _column("Known chances of treatment.")] = None,
    horizon: Annotated[float | None, typer.Option(help="The end of the restricted mean, in units of --time.")] = None,
    filter: Annotated[str, _step("elastic-net, forest, none")] = str(Default.filter),
    ple: Annotated[str, _step("forest, linear, boosting, none")] = str(Default.ple),
    submod: Annotated[str, _step("model-tree, ple-tree, otr, none")] = str(Default.submod),
    param: Annotated[str, _step("doubly-robust, linear, g-computation, cox, rmst")] = str(Default.param),
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="STEP.NAME=VALUE", help="Such as ple.learner=t; repeatable.")
    ] = None,
    alpha_ovrl: Annotated[float, typer.Option(help="The level of the overall interval.")] = Default.alpha_ovrl,
    alpha_s: Annotated[float, typer.Option(help="The level of the subgroups' intervals.")] = Default.alpha_s,
    holdout: Annotated[float, typer.Option(help="Share of rows kept to measure subgroups.")] = Default.holdout,
    dependence: Annotated[list[str] | None, _columns("The covariates of dependence.svg.")] = None,
    rules: Annotated[Path | None, typer.Option(help="Only assign INPUT's rows by this subgroup-rules.json.")] = None,
    template: Annotated[
        str | None,
        typer.Option(metavar="STEP", callback=_print_template, is_eager=True, help="Print a step of your own to edit."),
    ] = None,
) -> None:
    """Find who responds to a treatment."""
    if rules:
        from causaldisc.api.subgroups import assign_subgroups

        assigned, warnings = assign_subgroups(input, rules, **options)
        console.warn(warnings)
        console.show(assigned.group_by("subgroup", "rule").len("N").sort("subgroup"), "Rows, as in assignments.csv")
        return
    if outcome is None or treatment is None:
        raise InputError("--outcome and --treatment: name both columns, or give saved --rules.")
    result = causaldisc.subgroups(
        input,
        outcome,
        treatment,
        time=time,
        event=event,
        arms=arms,
        covariates=covariates or (),
        exclude=exclude or (),
        where=where or (),
        propensity=propensity_column or propensity,
        horizon=horizon,
        filter=_chosen("--filter", filter),
        ple=_chosen("--ple", ple),
        submod=_chosen("--submod", submod),
        param=_chosen("--param", param),
        settings=_settings(settings or []),
        alpha_ovrl=alpha_ovrl,
        alpha_s=alpha_s,
        holdout=holdout,
        dependence=dependence or (),
        **options,
    )
    _summarise(result)


@cache
def _module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"user_steps_{path.stem}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _chosen(flag: str, text: str) -> Choice:
    """A built-in's name as it is, or the function that FILE.py:FUNCTION names. Only a command line can load code."""
    file, _, name = text.rpartition(":")
    if text.endswith(".py"):
        raise InputError(f'{flag}: "{text}" names no function. Write {text}:FUNCTION.')
    if not file.endswith(".py"):
        return text
    try:
        module = _module(Path(file).resolve())
    except Exception as error:
        raise InputError(f"{flag}: {file} cannot be loaded ({type(error).__name__}: {error}).") from error
    functions: dict[str, Choice] = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise InputError(f'{flag}: {file} defines no function "{name}".{suggest(name, functions)}')
    return functions[name]


def _settings(entries: list[str]) -> dict[str, dict[str, Any]]:
    settings: dict[str, dict[str, Any]] = {}
    for entry in entries:
        key, equals, text = entry.partition("=")
        step, dot, name = key.partition(".")
        if not (equals and dot):
            raise InputError(f'--set: "{entry}" is not STEP.NAME=VALUE. Write it like submod.max_depth=2.')
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        settings.setdefault(step, {})[name] = value
    return settings


def _summarise(result: "SubgroupsResult") -> None:
    import polars as pl

    from causaldisc.output.subgroup_plots import effect_name, effect_text

    console.warn(result.warnings)
    for rule, count in result.attrition.items():
        console.say(f"Rows left out, {rule}: {count:,}")
    passed = ", ".join(result.filtered[:12]) + (", …" if len(result.filtered) > 12 else "")
    console.say(f"Covariates that passed the filter: {passed or 'none'}")
    rows = result.subgroups.to_dicts()
    effects = pl.Series("effect (interval)", [effect_text(row) for row in rows])
    console.show(result.subgroups.select("subgroup", "rule", "N", effects, "pval"), effect_name(rows[0]))
    if len(rows) == 1:
        console.say("No subgroups were found.")
    elif (pval := result.heterogeneity_pval) is not None:
        verdict = "confirm" if pval < rows[1]["alpha"] else "do not confirm"
        console.say(f"The held-out rows {verdict} that the subgroups' effects differ (p = {pval:.2g}).")
    console.say(f"Results: {result.folder}")
