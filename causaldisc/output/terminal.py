"""A model's findings as paragraphs of plain text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from causaldisc.config.selections import Selection
from causaldisc.model.findings import GROUP_LABEL, MOST_NAMED, Finding, findings
from causaldisc.model.saved import Model, Variable
from causaldisc.output import findings as words
from causaldisc.output.candidates import TITLE, Miss, nearest, what_would_be_found
from causaldisc.output.findings import Figure, Figures
from causaldisc.output.wording import HIDDEN, number, span

_MOST_BESIDE = 3  # of a cause's related factors, and of its alternatives
_MOST_MISSES = 3
_INDENT = 4  # the width of a finding's number


class Paragraph(NamedTuple):
    text: str = ""
    lead: str = ""  # stands before the first line, and indents the others


def _bracketed(figure: Figure) -> str:
    return f"{figure.value} ({figure.detail})" if figure.detail else figure.value


def _named(name: str, figure: Figure) -> str:
    return f"{name} {_bracketed(figure)}" if figure.value else ""


def _strength(variable: Variable) -> str:
    return _named("rate ratio", words.rate_ratio(variable)) or _named("beta", words.beta(variable))


def _targets(exposed: Figure) -> str:
    return f"targets {HIDDEN}" if exposed.value == HIDDEN else f"{exposed.value} target{'s' * (exposed.value != '1')}"


def counts_line(variable: Variable, figures: Figures) -> str:
    exposed, unexposed = figures.counts(variable)
    if exposed.value == HIDDEN:
        return f"counts hidden, as one is below {figures.least:,}"
    phrases = [_targets(exposed), exposed.detail, "with it"]
    if unexposed.value:
        phrases[-1:] = ["with it,", *unexposed, "without"]
    return " ".join(filter(None, phrases))


def _beside(variable: Variable) -> Iterator[str]:
    for other in sorted(variable.related or (), key=lambda other: -(other.correlation or 0))[:_MOST_BESIDE]:
        yield f"related: {other.label} (correlation {other.correlation})"
    for other in sorted(variable.alternatives or (), key=lambda other: -(other.likelihood_gain or 0))[:_MOST_BESIDE]:
        yield f"or else: {other.label} (gain {other.likelihood_gain})"


def _variable(variable: Variable, figures: Figures, lead: str) -> Iterator[Paragraph]:
    yield Paragraph(variable.label, lead)
    risk = _named("added risk", figures.risk(variable))
    details = _strength(variable), counts_line(variable, figures), risk, words.tie(variable), *_beside(variable)
    yield from (Paragraph(detail, " " * len(lead)) for detail in details if detail)


def _group(group: Finding, figures: Figures, lead: str) -> Iterator[Paragraph]:
    yield Paragraph(f"{GROUP_LABEL}{group.window and ','}{group.window}:", lead)
    named, indent = group.variables[:MOST_NAMED], " " * len(lead)
    for marker in named:
        size, counts = _strength(marker), _targets(figures.counts(marker)[0])
        yield Paragraph(f"{marker.label.removesuffix(group.window)}: {size}{size and '; '}{counts}", indent)
    if n_more := len(group.variables) - len(named):
        yield Paragraph(f"and {n_more:,} more", indent)


def _section(title: str, explanation: str, listed: Sequence[Finding], figures: Figures) -> Iterator[Paragraph]:
    yield from (Paragraph(text) for text in (title, explanation) if text)
    yield Paragraph()
    for finding in listed:
        lead = f"{finding.number}. ".rjust(_INDENT)
        yield from (
            _group(finding, figures, lead) if finding.role == "marker" else _variable(finding.lead, figures, lead)
        )
        yield Paragraph()


def _misses(misses: Sequence[Miss]) -> Iterator[Paragraph]:
    if misses:
        yield from (Paragraph(TITLE), Paragraph())
        for miss in misses:
            yield from (Paragraph(miss.label, "- ".rjust(_INDENT)), Paragraph(miss.reason, " " * _INDENT))
        yield Paragraph()


def joint_target(selections: Sequence[Selection]) -> str:
    """How a target of several columns or states is read; nothing for a target of one."""
    if len(selections) < 2 and not any(len(each.selected_states) > 1 for each in selections):
        return ""
    parts = [f"{each.attribute.dimension} is {'given' if each.is_whole else each.describe()}" for each in selections]
    meaning = "all must hold in one row" if len(parts) > 1 else "any of these counts"
    return f"Target: {' AND '.join(parts)} ({meaning})"


def summary(model: Model, candidates: pl.DataFrame | None = None) -> Iterator[Paragraph]:
    """Each finding by its number, the named suspects, and what came nearest. An empty paragraph is a blank line."""
    figures, all_findings = Figures(model, model.settings.min_cell_count), findings(model)
    causes, groups, signs, protective = (
        [finding for finding in all_findings if finding.role == role]
        for role in ("cause", "marker", "sign", "protective")
    )
    yield from _section(words.causes_title(model), "" if causes else what_would_be_found(model), causes, figures)
    if groups:
        yield from _section(words.groups_title(len(groups)), words.WHAT_A_MARKER_IS, groups, figures)
    if signs:
        yield from _section(words.counted(len(signs), "early sign"), words.WHAT_A_SIGN_IS, signs, figures)
    if protective:
        yield from _section("What goes with a lower rate", "", protective, figures)
    if adjustments := model.having("adjustment"):
        labels = [variable.label for variable in adjustments]
        more = [f"and {len(labels) - MOST_NAMED:,} more"] * (len(labels) > MOST_NAMED)
        yield from (Paragraph(f"Adjusted for, and no cause: {'; '.join(labels[:MOST_NAMED] + more)}."), Paragraph())
    if suspects := model.having("reported"):
        yield from (Paragraph("Named suspects"), Paragraph())
        for suspect in suspects:
            yield from (*_variable(suspect, figures, "- ".rjust(_INDENT)), Paragraph())
    if candidates is not None:
        yield from _misses(nearest(candidates, model, _MOST_MISSES))


def replication_summary(table: pl.DataFrame, n_folds: int | None) -> Iterator[Paragraph]:
    """Whether each finding replicates. `table` is that of validation.csv."""
    for row in table.iter_rows(named=True):
        lead = ("- " if n_folds else f"{row['finding']}. ").rjust(_INDENT)
        interval = "" if n_folds else span((row["low"], row["high"]), number)
        tested = Figure(number(row["estimate"]) or HIDDEN, interval)
        verdict = "replicates" if row["replicates"] else "does not replicate"
        saved = "" if row["saved"] is None else f", saved as {number(row['saved'])}"
        chosen = f"; chosen in {row['foldsChosen']} of {n_folds} folds" if n_folds else ""
        yield Paragraph(words.titled(row["label"], row["role"]), lead)
        yield Paragraph(
            f"{verdict}: {words.MEASURES[row['measure']]} {_bracketed(tested)}{saved}{chosen}", " " * len(lead)
        )
