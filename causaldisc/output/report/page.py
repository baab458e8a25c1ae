"""The whole page."""

from collections.abc import Mapping, Sequence

import polars as pl

from causaldisc.model.saved import Model
from causaldisc.output.report.analyses import analysis_sections
from causaldisc.output.report.candidates import candidates_section
from causaldisc.output.report.findings import FindingSections
from causaldisc.output.report.fit import fit_block
from causaldisc.output.report.forest import forest
from causaldisc.output.report.markup import Html, bullets, note, section, table, tag, whole_page
from causaldisc.output.report.meaning import meaning_section
from causaldisc.output.report.neighbours import Neighbour
from causaldisc.output.wording import count, masked_text, total
from causaldisc.pipeline.report import ReportFigures
from causaldisc.variables.labels import length


def _design(model: Model, evidence: ReportFigures) -> str:
    config = model.settings
    if not evidence.is_timed:
        return "Instances with the target are compared with those without. Order in time was not used."
    if config.is_self_controlled:
        words = (
            "Each target is compared with non-targets: other moments of the same instance, before and after it. "
            "The time of either is its index time. This shows rate ratios, but no risks."
        )
    elif evidence.mode == "sampled":
        words = (
            "Each target is compared with non-targets: moments at which the target could have happened but did not. "
            "The time of either is its index time."
        )
    else:
        words = "Each instance has one index time, which the study's design sets."
    if config.index_offset:
        words += f" It lies {length(config.index_offset, config.unit)} after the event that marks it."
    first, last = config.time_at_risk or (0, None)
    if last is not None:
        words += f" A target counts from {first:,} to {length(last, config.unit)} after it."
    margin = f"more than {length(config.margin, config.unit)} " if config.margin else ""
    return f"{words} Only events {margin}before the index time can be causes."


def _scope(model: Model, evidence: ReportFigures) -> Html:
    rows = [(rule.rule, rule.of, count(rule.removed, evidence.least)) for rule in model.scope.attrition]
    attrition = table(("Left out", "Unit", "Number"), rows, texts=2) if rows else tag("p", "Nobody was left out.")
    return section("attrition", "Who was studied", tag("p", _design(model, evidence)), attrition)


def _fit(evidence: ReportFigures) -> Html:
    words = "A model flatters itself on the data that it was built on; validation is the fairer test."
    if evidence.mode == "sampled":
        words += " Non-targets are a sample of moments, so the shares here are not risks."
    return section("fit", "How well the model fits", tag("p", words), fit_block(evidence.fit.figures, evidence.least))


def _header(model: Model, evidence: ReportFigures) -> Html:
    config, scope, least = model.settings, model.scope, evidence.least
    instances, targets, others = (
        total(n) if n is None else count(n, least) for n in (scope.instances, scope.targets, scope.non_targets)
    )
    sizes = (
        f"Model {model.name}: {instances} instances of {config.predictive_model_object}, with "
        f"{targets} targets and {others} non-targets."
    )
    return tag(
        "header",
        tag("h1", f"{'What comes before' if evidence.is_timed else 'What goes with'} {evidence.target}?"),
        tag("p", config.description) if config.description else None,
        note(sizes, f" Counts below {least:,} are hidden, as are figures that would give them away." * (least > 1)),
    )


def report_html(
    model: Model,
    evidence: ReportFigures,
    found: Mapping[str, Neighbour],
    warnings: Sequence[str],
    candidates: pl.DataFrame | None = None,
) -> str:
    sections = FindingSections(model, evidence)
    shown = [masked_text(warning, evidence.least) for warning in warnings]
    main = tag(
        "main",
        section("warnings", "Warnings", bullets(shown)) if shown else None,
        forest(model, sections.findings),
        sections.causes(),
        sections.markers(),
        sections.signs(),
        candidates_section(model, candidates, evidence.least),
        sections.cards(),
        sections.protective(),
        sections.reported(),
        meaning_section(evidence.is_timed),
        sections.background(),
        _scope(model, evidence),
        _fit(evidence),
        *analysis_sections(found, evidence.least),
    )
    return whole_page(f"{model.name}: causes of {evidence.target}", _header(model, evidence), main)
