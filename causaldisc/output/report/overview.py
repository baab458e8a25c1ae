"""The page on a run with many targets."""

from collections.abc import Collection, Mapping, Sequence

from causaldisc.model.findings import Finding, findings
from causaldisc.model.masking import is_small
from causaldisc.model.saved import Model
from causaldisc.output import findings as words
from causaldisc.output.report.heat_map import heat_map
from causaldisc.output.report.markup import Html, bullets, join, note, section, table, tag, whole_page
from causaldisc.output.report.meaning import meaning_section
from causaldisc.output.wording import HIDDEN, masked_text

_ROLES = {"cause": "Cause", "marker": "Markers", "sign": "Early sign", "protective": "Protective"}


def _finding_row(finding: Finding) -> tuple[str, ...]:
    """A group has no figure of its own."""
    figure = words.Figure() if finding.role == "marker" else words.rate_ratio(finding.lead)
    label = join([finding.label, tag("small", tie) if (tie := words.tie(finding.lead)) else None])
    return label, _ROLES[finding.role], figure.value, figure.detail


def _size(model: Model, least: int) -> str:
    return HIDDEN if model.scope.targets is None or is_small(least, model.scope.targets) else f"{model.scope.targets:,}"


def _card(model: Model, label: str, anchor: str, least: int) -> Html:
    rows = table(("Finding", "Role", "Rate ratio", "95% interval"), map(_finding_row, findings(model)), texts=2)
    size = tag("span", f" targets: {_size(model, least)}", class_="number")
    return tag("article", tag("h3", label, size), rows, id=anchor, class_="target")


def overview_html(
    models: Mapping[str, Model],
    labels: Mapping[str, str],
    is_timed: bool,
    failed: Collection[str],
    warnings: Sequence[str],
    least: int = 0,
) -> str:
    """models, labels: by state. failed: the states that could not be built.

    least: a minCellCount to apply if it is above the models' own.
    """
    config = next(iter(models.values())).settings
    assert config.each_target
    column, least = config.each_target.attribute, max(least, config.min_cell_count)
    anchors = {state: f"target-{k}" for k, state in enumerate(models, 1) if findings(models[state])}
    bare = [(labels[s], _size(model, least)) for s, model in models.items() if s not in anchors]
    n_explained = sum(bool(model.having("cause")) for model in models.values())
    shown = [masked_text(warning, least) for warning in warnings]
    # Why a target failed is left to the log: an error may quote the data.
    shown += [f"These could not be built: {', '.join(failed)}. The build's log says why."] * bool(failed)
    header = tag(
        "header",
        tag("h1", f"What explains each {column.dimension}?"),
        tag("p", config.description) if config.description else None,
        note(
            f"Run {config.name}: {words.counted(len(models), 'state')} of {column} as targets, {n_explained:,} of them "
            f"with a cause. Each was built at a significance of {config.significance:.6g}. For the whole report on "
            f"one, run causaldisc report with --target {column.dimension}=STATE.",
            f" Counts below {least:,} are hidden." * (least > 1),
        ),
    )
    cards = (_card(models[state], labels[state], anchor, least) for state, anchor in anchors.items())
    listed = tag("details", tag("summary", words.counted(len(bare), "state")), table(("State", "Targets"), bare))
    main = [
        section("warnings", "Warnings", bullets(shown)) if shown else None,
        section("map", "Causes by targets", heat_map(models, labels, anchors) or tag("p", "No cause was found.")),
        section("targets", "What was found for each", join(cards)) if anchors else None,
        section("nothing", "Nothing was found for the others", listed) if bare else None,
        meaning_section(is_timed),
    ]
    return whole_page(f"{config.name}: causes of each {column.dimension}", header, tag("main", *main), ["overview.css"])
