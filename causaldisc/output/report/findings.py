"""The model's variables in plain words: a table for each kind, and a card for each finding."""

from collections.abc import Sequence

from causaldisc.config.terms import Role
from causaldisc.model.curves import GROUP
from causaldisc.model.findings import Finding, findings
from causaldisc.model.saved import Alternative, Model, Variable
from causaldisc.output import findings as words
from causaldisc.output.findings import Figure, Figures
from causaldisc.output.report.markup import Html, bullets, chart, join, note, numbered, section, table, tag
from causaldisc.output.report.plots import curve_svg
from causaldisc.output.wording import HIDDEN, number, percent, span
from causaldisc.pipeline.lags import LagCurve
from causaldisc.pipeline.report import Chart, ReportFigures
from causaldisc.pipeline.values import ValueCurve
from causaldisc.variables.covariates import ACTIVITY
from causaldisc.variables.labels import length

_AS_GOOD = -2  # a change in log-likelihood this small cannot tell two explanations apart
_MOST_UNFOLDED = 6  # markers in a group's card; the others are a click away
_RATE_RATIO = "The rate ratio is the rate of the target with it over the rate without, all else being equal. "
_RISK = (
    "Added risk is the chance of the target that a cause brings by itself, on top of any other that applies. "
    "Targets due to it are those that would go if the cause did. "
)
_CURVES = "The charts show adjusted rate ratios, with 95% intervals in pale blue. "
_OF_CURVES = {
    LagCurve: (
        "Time since an event is set against having had none. The lasting level is what remains long after it: a "
        "lasting effect, or a difference in who gets the event. Only the rise above that level is tied to its timing. "
    ),
    ValueCurve: "A number's values are set against the band marked as the reference. Bands are drawn equally wide.",
}
_BETA = "β is a cause's strength within the rows compared. It is not a risk: this model holds none. "


def _cell(figure: Figure) -> Html:
    return join([figure.value, tag("small", figure.detail) if figure.detail else None])


def _link(finding: Finding) -> Html:
    link = tag("a", numbered(finding.number, finding.label), href=f"#finding-{finding.number}")
    return join([link, tag("small", tie) if (tie := words.tie(finding.lead)) else None])


def _sentence(before: str, figure: Figure, after: str = "") -> Html | None:
    interval = f" (95% interval {figure.detail})" if figure.detail else ""
    return join([before, tag("strong", figure.value), after, interval, ". "]) if figure.value else None


def _loss(alternative: Alternative) -> str:
    gain = alternative.likelihood_gain or 0
    return f"{'fits about as well' if gain > _AS_GOOD else 'fits less well'}; log-likelihood {gain:+g}"


def _beside(variable: Variable) -> list[Html]:
    parts = []
    if variable.tied:
        parts += [tag("h4", "Tied: these explain the targets just as well"), bullets(v.label for v in variable.tied)]
    if related := sorted(variable.related or (), key=lambda other: -abs(other.correlation or 0)):
        parts += [tag("h4", "Related factors: these often come with it")]
        parts += [bullets(f"{other.label} (correlation {other.correlation})" for other in related)]
    if others := sorted(variable.alternatives or (), key=lambda other: -(other.likelihood_gain or 0)):
        parts += [tag("h4", "Alternatives: what would be chosen in its place")]
        parts += [bullets(f"{other.label} ({_loss(other)})" for other in others)]
    elif variable.alternatives is not None:
        parts += [tag("p", "No alternative would take its place.")]
    if variable.stability is not None:
        parts += [tag("p", f"It was chosen again in {percent(variable.stability)} of resamples of the data.")]
    return parts


class FindingSections:
    """Each public method gives one section of the page, or None if it would be empty."""

    def __init__(self, model: Model, evidence: ReportFigures) -> None:
        self.model, self.evidence, self.unit = model, evidence, model.settings.unit
        self.findings, self.figures = findings(model), Figures(model, evidence.least)

    def _having(self, *roles: Role) -> list[Finding]:
        return [finding for finding in self.findings if finding.role in roles]

    def _table(self, variables: Sequence[Variable], texts: dict[str, Sequence[str]], risk: str = "Added risk") -> Html:
        """`texts` are the first columns, by their headings. Of the figures, those that any variable has follow."""
        columns = {
            "Rate ratio": words.rate_ratio,
            "Targets with it": lambda variable: self.figures.counts(variable)[0],
            "Targets without": lambda variable: self.figures.counts(variable)[1],
            risk: self.figures.risk,
            "Strength (β)": words.beta,
            "Targets due to it": self.figures.attributable,
        }
        cells = {heading: [_cell(figure_of(v)) for v in variables] for heading, figure_of in columns.items()}
        shown = texts | {heading: column for heading, column in cells.items() if any(column)}
        return table(list(shown), zip(*shown.values(), strict=True), len(texts))

    def _listing(self, listed: Sequence[Finding], heading: str) -> Html:
        return self._table([finding.lead for finding in listed], {heading: [_link(finding) for finding in listed]})

    def causes(self) -> Html:
        title, causes = words.causes_title(self.model), self._having("cause")
        if not causes:
            caveat = " A cause that is rare, weak or unrecorded may still exist."
            return section("causes", "Causes", tag("p", tag("strong", f"{title}."), caveat))
        explanations = {_RATE_RATIO: words.rate_ratio, _RISK: self.figures.risk, _BETA: words.beta}
        legend = (text for text, figure_of in explanations.items() if any(figure_of(c.lead).value for c in causes))
        return section("causes", title, self._listing(causes, "Cause"), note(*legend, "Ranges are 95% intervals."))

    def markers(self) -> Html | None:
        rows = []
        for group in self._having("marker"):
            ratios = [marker.rate_ratio for marker in group.variables if marker.rate_ratio is not None]
            spread = (span((min(ratios), max(ratios)), number) or number(ratios[0])) if ratios else ""
            rows.append((_link(group), f"{len(group.variables):,}", spread))
        listing = table(("Group", "Markers", "Rate ratios, lowest to highest"), rows)
        return (
            section("markers", words.groups_title(len(rows)), listing, note(words.WHAT_A_MARKER_IS)) if rows else None
        )

    def signs(self) -> Html | None:
        if not (signs := self._having("sign")):
            return None
        title = words.counted(len(signs), "early sign")
        return section("signs", title, self._listing(signs, "Early sign"), note(words.WHAT_A_SIGN_IS))

    def _bars(self, variable: Variable) -> Html:
        lines = []
        for name, share in zip(("targets", "non-targets"), self.evidence.shares[variable.id], strict=True):
            bar = tag("span", tag("i", style=f"width:{share or 0:.1%}", class_=name), class_="bar")
            text = f"{percent(share)} of {name}" if share is not None else f"Share of {name} {HIDDEN}"
            lines.append(tag("div", bar, text, class_="share"))
        return join([tag("h4", "Who has it"), *lines])

    def _chart(self, shown: Chart, finding: Finding) -> Html:
        curve, among = shown.curve, shown.among and f", among those with {shown.among}"
        if isinstance(curve, LagCurve):
            title, oldest = f"Time since {curve.event}{among}", curve.reference.low
            aside = "" if oldest is None else f"Against those with none in {length(oldest, self.unit)}. "
            aside += "Unlike the table, not adjusted for the group's other markers." * (len(finding.variables) > 1)
        else:
            title, missing = f"By {curve.number}{among}", curve.missing
            ratio = (
                Figure(number(missing.rate_ratio), span(missing.rate_ratio_interval, number)) if missing else Figure()
            )
            aside = _sentence("Without a value, the rate ratio is ", ratio) or ""
        if shown.finding != finding.number:
            return note(f"{title}: see ", tag("a", f"finding {shown.finding}", href=f"#finding-{shown.finding}"), ".")
        return join([tag("h4", title), chart(curve_svg(curve), title), aside and note(aside)])

    def _variable_text(self, variable: Variable) -> list[Html]:
        sizes = (
            _sentence("With it, the rate of the target is ", words.rate_ratio(variable), " times as high"),
            _sentence(
                f"It {'foretells an added' if variable.role == 'sign' else 'adds a'} risk of ",
                self.figures.risk(variable),
            ),
            _sentence("Its strength (β) is ", words.beta(variable)),
        )
        return [tag("p", *sizes), self._bars(variable), *_beside(variable)]

    def _group_text(self, group: Finding) -> list[Html]:
        def listing(markers: Sequence[Variable]) -> Html:
            return self._table(markers, {"Marker": [marker.label.removesuffix(group.window) for marker in markers]})

        first, rest = group.variables[:_MOST_UNFOLDED], group.variables[_MOST_UNFOLDED:]
        folded = (
            [tag("details", tag("summary", words.counted(len(rest), "more marker")), listing(rest))] if rest else []
        )
        return [listing(first), *folded]

    def _card(self, finding: Finding) -> Html:
        text = self._group_text(finding) if finding.role == "marker" else self._variable_text(finding.lead)
        charts = [self._chart(shown, finding) for shown in self.evidence.charts.get(finding.number, ())]
        body = tag("div", tag("div", *text), tag("div", *charts) if charts else None, class_="columns")
        title = numbered(finding.number, words.titled(finding.label, finding.role))
        return tag("article", tag("h3", title), body, id=f"finding-{finding.number}")

    def cards(self) -> Html | None:
        cards = [self._card(finding) for finding in self._having("cause", "marker", "sign")]
        kinds = {type(shown.curve) for charts in self.evidence.charts.values() for shown in charts}
        legend = note(_CURVES, *(text for kind, text in _OF_CURVES.items() if kind in kinds)) if kinds else None
        return section("details", "Each finding", legend, *cards) if cards else None

    def protective(self) -> Html | None:
        cards = [self._card(finding) for finding in self._having("protective")]
        return section("protective", "What goes with a lower rate", *cards) if cards else None

    def reported(self) -> Html | None:
        if not (suspects := self.model.having("reported")):
            return None
        labels = {variable.id: variable.label for variable in self.model.final_variable_set}
        adjusted = ["; ".join(labels.get(name, name) for name in v.adjusted_for or ()) or "no cause" for v in suspects]
        listing = self._table(suspects, {"Suspect": [v.label for v in suspects], "Adjusted for": adjusted})
        legend = "These were asked for by name. An interval that holds 1 shows no clear link with the target."
        return section("suspects", "Named suspects", listing, note(legend))

    def background(self) -> Html:
        variables = self.model.having("default", "adjustment")
        names = [v.label if v.role == "default" else f"Adjustment: {v.label}" for v in variables]
        kinds = {ACTIVITY: "activity", GROUP: "the groups of markers"}
        adjusted = dict.fromkeys(
            next((kind for start, kind in kinds.items() if curve.name.startswith(start)), curve.name)
            for curve in self.model.adjustment.curves
        )
        legend = "The default cause stands for all that no listed cause explains."
        legend += f" {_BETA.strip()}" if any(words.beta(variable).value for variable in variables) else ""
        legend += f" Causes are judged after adjusting for {', '.join(adjusted)}." if adjusted else ""
        return section("background", "Background", self._table(variables, {"Variable": names}, "Risk"), note(legend))
