"""What a model found, in the one order and numbering that every table of it uses."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from causaldisc.config.terms import Role
from causaldisc.model.saved import Model, Variable
from causaldisc.variables.labels import window_words

GROUP_LABEL = "Something that these mark"
MOST_NAMED = 3  # of a group's markers or a cause's ties, in a summary; the rest are counted
_ROLES: tuple[Role, ...] = ("cause", "marker", "sign", "protective")


@dataclass(frozen=True)
class Finding:
    """A cause, a group of markers, an early sign or a protective variable."""

    number: int  # from 1
    variables: tuple[Variable, ...]  # one, or a group's markers from the strongest on
    window: str  # the words that all of a group's labels end in, after a space; or none

    @property
    def label(self) -> str:
        """For a group, this names the strongest markers and counts the rest."""
        if self.role != "marker":
            return self.lead.label
        named = ", ".join(marker.label.removesuffix(self.window) for marker in self.variables[:MOST_NAMED])
        n_more = len(self.variables) - MOST_NAMED
        more = f" and {n_more:,} more" if n_more > 0 else ""
        return f"{GROUP_LABEL}: {named}{more}{self.window and ','}{self.window}"

    @property
    def lead(self) -> Variable:
        return self.variables[0]

    @property
    def role(self) -> Role:
        return self.lead.role

    @property
    def subjects(self) -> frozenset[str]:
        """The states and numbers that it is about, whatever their windows."""
        return frozenset(term.subject for variable in self.variables for term in variable.terms)


def _excess_targets(variable: Variable) -> float:
    """About how many targets a variable accounts for, by the best figure that it has."""
    if variable.attributable_targets is not None:
        return variable.attributable_targets
    if variable.rate_ratio and variable.targets:
        return variable.targets * abs(1 - 1 / variable.rate_ratio)
    return variable.impact or variable.targets or 0


def _strongest_first(markers: list[Variable]) -> tuple[Variable, ...]:
    """By the lower end of the rate ratio's interval, so that a rare marker does not lead by luck."""
    return tuple(sorted(markers, key=lambda v: (-(v.rate_ratio_interval or (0,))[0], -(v.targets or 0), v.id)))


def _shared_window(markers: tuple[Variable, ...]) -> str:
    window = window_words(markers[0].label)
    return window if all(marker.is_pooled and marker.label.endswith(window) for marker in markers) else ""


def findings(model: Model) -> list[Finding]:
    """Causes, groups of markers, signs and protective variables; of each kind, those behind the most targets first."""
    groups: dict[int | None, list[Variable]] = {}
    for marker in model.having("marker"):
        groups.setdefault(marker.group, []).append(marker)
    parts = [*map(_strongest_first, groups.values()), *((v,) for v in model.having("cause", "sign", "protective"))]
    parts.sort(key=lambda part: (_ROLES.index(part[0].role), -max(map(_excess_targets, part)), part[0].id))
    return [Finding(number, part, _shared_window(part)) for number, part in enumerate(parts, 1)]


def match_groups(old: Mapping[int, Set[str]], new: Mapping[int, Set[str]]) -> dict[int, int]:
    """For each new group that has one, the old group that stands for the same thing. Both map numbers to subjects.

    Two groups match if they share at least half of the smaller one. Those that share most are paired first.
    """
    matches: dict[int, int] = {}
    for _, before, after in sorted((-len(old[j] & new[k]), j, k) for j in old for k in new):
        is_alike = 2 * len(old[before] & new[after]) >= min(len(old[before]), len(new[after]))
        if is_alike and after not in matches and before not in matches.values():
            matches[after] = before
    return matches
