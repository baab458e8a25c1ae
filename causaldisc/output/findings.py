"""A model's findings and their figures in words, for the terminal and the report alike."""

from typing import NamedTuple

from causaldisc.config.units import MICROSECONDS, Unit
from causaldisc.model.findings import MOST_NAMED
from causaldisc.model.masking import is_small
from causaldisc.model.saved import Exposure, Model, Variable
from causaldisc.output.wording import HIDDEN, count, number, percent, span
from causaldisc.variables.labels import length

WHAT_A_MARKER_IS = (
    "A marker foretells the target, but the data cannot show that it acts: something unrecorded may lie behind its "
    "group. Several true lasting causes that travel together look the same, so each marker has its own adjusted rate "
    "ratio."
)
WHAT_A_SIGN_IS = (
    "An early sign lies on the way from the causes to the target, as a symptom or a step, so the causes' figures are "
    "fitted without it."
)
MEASURES = {"rateRatio": "rate ratio", "beta": "beta"}  # by their names in validation.csv
_LONG_UNITS: tuple[Unit, ...] = ("YEAR", "DAY", "HOUR")
_LEAST_OF_A_UNIT = 10  # time at risk is given in the longest unit of which it has so many


class Figure(NamedTuple):
    """A value, and what qualifies it: an interval, or the time that a count is of. Either may be empty."""

    value: str = ""
    detail: str = ""


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def causes_title(model: Model) -> str:
    n_causes, n_candidates = len(model.having("cause")), model.search.candidates
    among = f" among {counted(n_candidates, 'candidate')}" if n_candidates else ""
    return (counted(n_causes, "cause") if n_causes else "No cause was found") + among


def groups_title(n_groups: int) -> str:
    return f"{counted(n_groups, 'group')} of markers"


def titled(label: str, role: str) -> str:
    """A finding's label, for a list in which a sign could be taken for a cause."""
    return f"Early sign: {label}" if role == "sign" else label


def _about(variable: Variable, value: str) -> str:
    """A variable whose counts are hidden has only coarse figures."""
    return f"about {value}" if value and variable.targets is None else value


def rate_ratio(variable: Variable) -> Figure:
    return Figure(_about(variable, number(variable.rate_ratio)), span(variable.rate_ratio_interval, number))


def beta(variable: Variable) -> Figure:
    """Only for a variable that has no better figure."""
    has_better = variable.rate_ratio is not None or variable.risk is not None
    return (
        Figure()
        if has_better
        else Figure(_about(variable, number(variable.beta)), span(variable.beta_interval, number))
    )


def tie(variable: Variable) -> str:
    tied = [other.label for other in variable.tied or ()]
    more = [f"and {len(tied) - MOST_NAMED:,} more"] if len(tied) > MOST_NAMED else []
    return f"tied with {'; '.join(tied[:MOST_NAMED] + more)}: the data cannot tell them apart" if tied else ""


class Figures:
    """The words for those figures that depend on the model. Counts under `least` are masked."""

    def __init__(self, model: Model, least: int) -> None:
        self.model, self.least, self.unit = model, least, model.settings.unit

    def risk(self, variable: Variable) -> Figure:
        """None is given for a marker, which is not known to add any."""
        if variable.risk is None or variable.role == "marker":
            return Figure()
        period = " in the time at risk" if self.model.follow_up else ""
        period = f" in {length(variable.risk_period, self.unit)}" if variable.risk_period else period
        return Figure(_about(variable, percent(variable.risk)) + period, span(variable.risk_interval, percent))

    def attributable(self, variable: Variable) -> Figure:
        targets = variable.attributable_targets
        if variable.risk is None or variable.role in ("marker", "sign"):
            return Figure()
        is_hidden = targets is None or is_small(self.least, targets, variable.targets or 0)
        return Figure(HIDDEN if is_hidden else f"{targets:,.0f}")

    def counts(self, variable: Variable) -> tuple[Figure, Figure]:
        """The targets and the time with a variable, and without it. A small count hides all that would give it away."""
        total, few = self.model.scope.targets or 0, count(None, self.least)
        with_it = variable.targets
        if with_it is None:
            words = HIDDEN, HIDDEN
        elif is_small(self.least, with_it):
            words = few, "the rest"
        elif is_small(self.least, total - with_it):
            words = "nearly all", few
        else:
            exposed = Figure(f"{with_it:,}", self._time(variable, variable.exposed))
            if not variable.unexposed:
                return exposed, Figure()
            return exposed, Figure(
                count(variable.unexposed.targets, self.least), self._time(variable, variable.unexposed)
            )
        return Figure(words[0]), Figure(words[1] if variable.unexposed else "")

    def _time(self, variable: Variable, exposure: Exposure | None) -> str:
        if not exposure or exposure.time is None:
            return ""
        sides = [
            (side.time, side.targets or 0) for side in (variable.exposed, variable.unexposed) if side and side.time
        ]
        if not self.model.has_time_at_risk:
            is_hidden = any(is_small(self.least, n_rows, n_rows - n_targets) for n_rows, n_targets in sides)
            return "" if is_hidden else f"in {counted(round(exposure.time), 'row')}"
        size = MICROSECONDS[self.unit]
        # Both sides take the unit that suits the shorter, so that they can be compared.
        shorter = size * min((time for time, _ in sides), default=0)
        longer_units = (unit for unit in _LONG_UNITS if MICROSECONDS[unit] > size and self.unit != "CYCLE")
        unit = next((unit for unit in longer_units if shorter >= _LEAST_OF_A_UNIT * MICROSECONDS[unit]), self.unit)
        time = number(exposure.time * size / MICROSECONDS[unit])
        return f"in {time} {unit.lower()}{'s' * (time != '1')}"
