"""The answer for one state, as why.json and as plain text."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.alias_generators import to_camel

from causaldisc.model.findings import findings
from causaldisc.model.saved import Model, Saved, Variable
from causaldisc.output.findings import WHAT_A_MARKER_IS, WHAT_A_SIGN_IS, Figures, titled
from causaldisc.output.terminal import Paragraph, counts_line
from causaldisc.output.wording import number, span
from causaldisc.pipeline.weighing import PASSED_OVER, Verdict
from causaldisc.pipeline.why.state import Answer, InWindow
from causaldisc.variables.labels import length

_HEADLINES: dict[Verdict, str] = {
    "cause": "is a cause",
    "marker": "is a marker",
    "sign": "is an early sign",
    "protective": "goes with a lower rate",
    "explained": "is explained by the model",
    "tied": "is tied with a cause",
    "dropped": "was dropped",
    "no_effect": "shows no effect",
    "too_few": "has too few targets to tell",
    "not_searched": "was not searched",
}
_NAMED_ALREADY = ("cause", "sign", "protective")  # verdicts whose variable is a finding by itself
_UNPROVEN = ("explained", "no_effect", "too_few")
_ABOVE_ONE = (
    "The interval lies above 1. That counts for a suspect that was named beforehand, but happens by chance to many "
    "of a search's candidates."
)
_INDENT = " " * 4


def _plain(value: Any) -> Any:
    """As JSON takes it, with the names in camel case."""
    if isinstance(value, Saved):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, InWindow):
        return {to_camel(name): inner for name, inner in value._asdict().items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def answer_document(answer: Answer) -> dict[str, Any]:
    """The content of why.json. Every field is there, and is null or empty where it does not apply."""
    fields = {name: getattr(answer, name) for name in Answer.__dataclass_fields__}
    curve = answer.by_lag
    fields |= {"by_lag": curve.stretches if curve else (), "lag_reference": curve and curve.reference}
    fields["by_value"] = answer.by_value.bands if answer.by_value else ()
    return {to_camel(name): _plain(value) for name, value in fields.items()}


def headline(answer: Answer) -> str:
    is_part = answer.verdict == "explained" and set(answer.part_of) & set(answer.explained_by)
    return f"{answer.state} {'adds nothing to its class' if is_part else _HEADLINES[answer.verdict]}"


def _listed(model: Model, ids: Sequence[str]) -> Iterator[Paragraph]:
    """The findings that have these variables, in the order of the ids."""
    by_id = {variable.id: finding for finding in findings(model) for variable in finding.variables}
    for finding in {by_id[name].number: by_id[name] for name in ids if name in by_id}.values():
        yield Paragraph(titled(finding.label, finding.role), f"{finding.number}. ".rjust(len(_INDENT)))


def _grounds(answer: Answer, model: Model) -> Iterator[Paragraph]:
    """What the verdict rests on."""
    gain = f"It gains {answer.likelihood_gain} in log-likelihood, and {answer.required_gain} is needed"
    if answer.likelihood_gain is None:
        gain = f"Its gain in log-likelihood is hidden with its counts; {answer.required_gain} is needed"
    is_low = answer.rate_ratio_interval and answer.rate_ratio_interval[1] < 1
    passed_over = f"{gain}, but the search did not take it up. If the data has changed, build again."
    sentences: dict[Verdict, str] = {
        "cause": "It passed every check, as:",
        "marker": f"{WHAT_A_MARKER_IS} It is in:",
        "sign": WHAT_A_SIGN_IS,
        "protective": "The model has:",
        "explained": "It goes with the target, but most of that link is gone beside:",
        "tied": "The data cannot tell it from:",
        "dropped": passed_over if answer.check == PASSED_OVER else f'It failed the check "{answer.check}".',
        "no_effect": f"{gain}." + " It goes with a lower rate, which only findProtective looks for." * bool(is_low),
        "too_few": f"{gain}. That neither shows an effect nor rules one out.",
    }
    yield Paragraph(answer.reason or sentences[answer.verdict])
    yield from _listed(model, answer.explained_by or [answer.id or ""])
    if not set(answer.part_of) <= set(answer.explained_by):
        yield from (Paragraph("The model has a class that it belongs to:"), *_listed(model, answer.part_of))
    elif answer.part_of:
        yield Paragraph("It belongs to that class, so this does not say that it is harmless.")


def _figures(answer: Answer, model: Model, least: int) -> Iterator[Paragraph]:
    variable = Variable.model_construct(
        targets=answer.exposed and answer.exposed.targets, exposed=answer.exposed, unexposed=answer.unexposed
    )
    interval = span(answer.rate_ratio_interval, number)
    adjusted = (
        f"rate ratio {'about ' * (variable.targets is None)}{number(answer.rate_ratio)}{interval and f' ({interval})'}"
    )
    crude = "" if answer.crude_rate_ratio is None else f"; {number(answer.crude_rate_ratio)} before any adjustment"
    yield Paragraph()
    if answer.verdict not in _NAMED_ALREADY:
        yield Paragraph(answer.label or "")
    yield Paragraph(adjusted + crude, _INDENT)
    yield Paragraph(counts_line(variable, Figures(model, least)), _INDENT)
    if answer.verdict in _UNPROVEN and answer.rate_ratio_interval and answer.rate_ratio_interval[0] > 1:
        yield from (Paragraph(), Paragraph(_ABOVE_ONE))


def _power(answer: Answer, model: Model) -> Iterator[Paragraph]:
    """How strong an effect would have been found: in the window shown, and in the shortest ones."""
    if answer.detectable_rate_ratio is None:
        yield Paragraph("No effect of this, however strong, would have been found reliably.")
    else:
        ratio = number(answer.detectable_rate_ratio)
        yield Paragraph(f"Four times in five, the search would have found a rate ratio of {ratio} here.")
    unit = model.settings.unit
    others = [
        f"{number(each.detectable_rate_ratio)} {'over all history' if far is None else f'within {length(-far, unit)}'}"
        for each in answer.by_window
        if each.detectable_rate_ratio and each.detectable_rate_ratio != answer.detectable_rate_ratio
        for far in each.window[:1]
    ]
    if others:
        yield Paragraph(f"In other windows it takes {', '.join(others[:: 1 + len(others) // 4])}.")


def answer_text(answer: Answer, model: Model, least: int) -> Iterator[Paragraph]:
    """least: minCellCount."""
    yield from (Paragraph(f"{headline(answer)}."), Paragraph(), *_grounds(answer, model))
    if answer.label:
        yield from _figures(answer, model, least)
    if answer.label and answer.verdict in _UNPROVEN and answer.likelihood_gain is not None:
        yield from (Paragraph(), *_power(answer, model))
