"""The model's variables in plain words: a table of all, and a card for each cause."""

from causaldisc.model.masking import is_small
from causaldisc.model.saved import Alternative, Model, Variable
from causaldisc.output.report.markup import Html, bullets, chart, join, note, section, table, tag
from causaldisc.output.report.plots import timing_svg
from causaldisc.output.report.wording import HIDDEN, count, number, percent, span
from causaldisc.pipeline.report import ReportFigures, Timing
from causaldisc.variables.labels import length

_AS_GOOD = -2  # a change in log-likelihood this small cannot tell two explanations apart


class Causes:
    def __init__(self, model: Model, evidence: ReportFigures) -> None:
        self.model, self.evidence, self.least = model, evidence, evidence.least
        self.unit = model.settings.unit
        self.causes = sorted(model.having("cause"), key=lambda v: (-(v.attributable_targets or v.impact or 0), v.id))

    def _targets(self, variable: Variable) -> str:
        total = self.model.scope.targets
        if variable.targets and is_small(self.least, (total or 0) - variable.targets):
            return "nearly all"
        return count(variable.targets, self.least)

    def _attributable(self, variable: Variable) -> str:
        value = variable.attributable_targets
        if variable.risk is None:
            return ""
        return HIDDEN if value is None or is_small(self.least, value, variable.targets or 0) else f"{value:,.0f}"

    def _period(self, variable: Variable) -> str:
        if variable.risk_period:
            return f" in {length(variable.risk_period, self.unit)}"
        return " in the time at risk" if self.evidence.mode == "followed" and variable.risk is not None else ""

    def _size(self, variable: Variable) -> tuple[str, str]:
        """The risk and its interval, or beta where no risk was estimated."""
        if variable.risk is None:
            return number(variable.beta), span(variable.beta_interval, False)
        return percent(variable.risk) + self._period(variable), span(variable.risk_interval, True)

    def _table(self, variables: list[Variable], names: list[str], kind: str, size: str) -> Html:
        has_risk = any(variable.risk is not None for variable in variables)
        header = [kind, size if has_risk else "Strength (β)", "95% interval", "Targets with it", "Targets due to it"]
        rows = [
            [name, *self._size(v), self._targets(v), self._attributable(v)][: 4 + has_risk]
            for name, v in zip(names, variables, strict=True)
        ]
        return table(header[: 4 + has_risk], rows)

    def overview(self) -> Html:
        searched = f" among {self.model.search.candidates:,} candidates" if self.model.search.candidates else ""
        if not self.causes:
            words = " A cause that is rare, weak or unrecorded may still exist."
            return section("causes", "Causes", tag("p", tag("strong", f"No cause was found{searched}."), words))
        links = [tag("a", f"{k}. {cause.label}", href=f"#cause-{k}") for k, cause in enumerate(self.causes, 1)]
        explained = (
            "Added risk is the chance of the target that a cause brings by itself, on top of any other that applies. "
            "Targets due to it are those that would go if the cause did."
            if self.causes[0].risk is not None
            else "β is a cause's strength within the rows compared. It is not a risk: this model holds none."
        )
        title = f"{len(self.causes)} cause{'s' * (len(self.causes) > 1)}{searched}"
        return section("causes", title, self._table(self.causes, [*links], "Cause", "Added risk"), note(explained))

    def _bars(self, variable: Variable) -> Html:
        lines = []
        for name, share in zip(("targets", "non-targets"), self.evidence.shares[variable.id], strict=True):
            bar = tag("span", tag("i", style=f"width:{share or 0:.1%}", class_=name), class_="bar")
            words = f"{percent(share)} of {name}" if share is not None else f"Share of {name} {HIDDEN}"
            lines.append(tag("div", bar, words, class_="share"))
        return join([tag("h4", "Who has it"), *lines])

    def _timing(self, timing: Timing) -> Html:
        step = length(timing.shares["to"][0] - timing.shares["from"][0], self.unit)
        title = f"Share with {timing.event}, in each stretch of {step}"
        if not timing.shares["targets"].count() + timing.shares["nonTargets"].count():
            return note(f"{title}: too few to show.")
        return join([tag("h4", title), chart(timing_svg(timing, self.unit), title)])

    def _companions(self, variable: Variable) -> list[Html]:
        def loss(other: Alternative) -> str:
            gain = other.likelihood_gain or 0
            return f"{'fits about as well' if gain > _AS_GOOD else 'fits less well'}; log-likelihood {gain:+g}"

        parts = []
        if related := sorted(variable.related or (), key=lambda other: -abs(other.correlation or 0)):
            parts += [tag("h4", "Related factors: these often come with it")]
            parts += [bullets(f"{other.label} (correlation {other.correlation})" for other in related)]
        if others := sorted(variable.alternatives or (), key=lambda other: -(other.likelihood_gain or 0)):
            parts += [tag("h4", "Alternatives: what would be chosen in its place")]
            parts += [bullets(f"{other.label} ({loss(other)})" for other in others)]
        elif variable.alternatives is not None:
            parts += [tag("p", "No alternative would take its place.")]
        if variable.stability is not None:
            parts += [tag("p", f"It was chosen again in {percent(variable.stability)} of resamples of the data.")]
        return parts

    def _card(self, variable: Variable, key: str, title: str) -> Html:
        if variable.role == "protective":
            lead = ["The rate of the target is ", tag("strong", f"{number(variable.rate_ratio)} times"), " as high"]
            interval = span(variable.rate_ratio_interval, False)
        else:
            size, interval = self._size(variable)
            lead = ["Its strength (β) is " if variable.risk is None else "It adds a risk of ", tag("strong", size)]
        words = tag("p", *lead, f" (95% interval {interval})." if interval else ".")
        charts = [self._timing(timing) for timing in self.evidence.timings.get(variable.id, ())]
        text = tag("div", words, self._bars(variable), *self._companions(variable))
        body = tag("div", text, tag("div", *charts) if charts else None, class_="columns")
        return tag("article", tag("h3", title), body, id=key)

    def cards(self) -> Html | None:
        cards = [self._card(v, f"cause-{k}", f"{k}. {v.label}") for k, v in enumerate(self.causes, 1)]
        return section("details", "Each cause", *cards) if cards else None

    def protective(self) -> Html | None:
        variables = self.model.having("protective")
        cards = [self._card(v, f"protective-{k}", v.label) for k, v in enumerate(variables, 1)]
        return section("protective", "What goes with a lower rate", *cards) if cards else None

    def reported(self) -> Html | None:
        labels = {variable.id: variable.label for variable in self.model.final_variable_set}
        rows = [
            (
                v.label,
                "; ".join(labels.get(name, name) for name in v.adjusted_for or ()) or "no cause",
                number(v.rate_ratio),
                span(v.rate_ratio_interval, False),
                self._targets(v),
            )
            for v in self.model.having("reported")
        ]
        header = "Suspect", "Adjusted for", "Rate ratio", "95% interval", "Targets with it"
        words = "These were asked for by name. An interval that holds 1 shows no clear link with the target."
        return section("suspects", "Named suspects", table(header, rows, texts=2), note(words)) if rows else None

    def background(self) -> Html:
        variables = self.model.having("default", "adjustment")
        names = [v.label if v.role == "default" else f"Adjustment: {v.label}" for v in variables]
        words = "The default cause stands for all that no listed cause explains."
        adjusted = dict.fromkeys(
            "activity" if curve.name.startswith("activity ") else curve.name for curve in self.model.adjustment.curves
        )
        words += f" Causes are judged after adjusting for {', '.join(adjusted)}." if adjusted else ""
        return section("background", "Background", self._table(variables, names, "Variable", "Risk"), note(words))
