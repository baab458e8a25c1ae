"""model.json: all that is needed to read a model and to score new data with it."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import orjson
from pydantic import ConfigDict, Field, model_serializer, model_validator

from causaldisc.config.base import Settings
from causaldisc.config.derived import Activity, Ending, Sampling
from causaldisc.config.documents import read_json, validated
from causaldisc.config.settings import Config
from causaldisc.config.terms import Role, Term, can_be_pooled
from causaldisc.config.units import NEVER
from causaldisc.model.curves import GROUP, Curve, Groups
from causaldisc.runtime.errors import InputError

FORMAT_VERSION = 2
Interval = tuple[float, float]
Beta = Annotated[float, Field(ge=0, lt=1)]
Size = Annotated[float, Field(ge=0, le=1e18)]
_COUNTS = ("support", "targets", "nonTargets", "instances", "removed", "impact")


class Saved(Settings):
    """Fields that do not apply are left out. A count is null where minCellCount masks it."""

    model_config = ConfigDict(extra="ignore")

    @model_serializer(mode="wrap")
    def _brief(self, handler: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in handler(self).items() if value is not None or key in _COUNTS}


class Alternative(Saved):
    label: str = ""
    terms: tuple[Term, ...] = ()
    correlation: float | None = None
    likelihood_gain: float | None = None


class Exposure(Saved):
    """Plain counts: the targets in some time at risk."""

    targets: int | None
    time: Size | None = None  # in the model's time scale, or rows where there is no time


class Variable(Saved):
    id: str
    label: str
    role: Role
    group: int | None = Field(default=None, ge=1)  # of a marker
    terms: tuple[Term, ...]
    beta: Beta | None = None
    beta_interval: Interval | None = None
    support: int | None = None
    targets: int | None = None
    impact: float | None = None
    likelihood_gain: float | None = None
    related: tuple[Alternative, ...] | None = None
    alternatives: tuple[Alternative, ...] | None = None
    tied: tuple[Alternative, ...] | None = None  # what explains the targets just as well
    stability: float | None = None
    risk: float | None = None
    risk_interval: Interval | None = None
    risk_period: float | None = None  # the time exposed that the risk is for
    attributable_targets: float | None = None
    rate: Size | None = None  # targets for each unit of time exposed
    exposed_share: Size | None = None  # of all time at risk
    rate_ratio: Size | None = None
    rate_ratio_interval: Interval | None = None
    exposed: Exposure | None = None
    unexposed: Exposure | None = None
    adjusted_for: tuple[str, ...] | None = None

    @property
    def is_additive(self) -> bool:
        """Whether it adds a term of its own to the rate."""
        return self.role not in ("protective", "reported") and not self.is_pooled

    @property
    def is_pooled(self) -> bool:
        """Whether it is a marker that acts through its group's curve."""
        return self.role == "marker" and self.beta is None and bool(self.terms) and can_be_pooled(self.terms)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.is_pooled and (self.beta if self.is_additive else self.rate_ratio) is None:
            raise ValueError(f'needs "{"beta" if self.is_additive else "rateRatio"}"')
        if not self.terms and self.role != "default":
            raise ValueError('needs "terms"')
        if self.role == "marker" and self.group is None:
            raise ValueError('is a marker, and needs "group". Build the model again')
        if self.role != "marker" and self.group is not None:
            raise ValueError('has a "group", which only a marker can have. Build the model again')
        return self


class Attrition(Saved):
    rule: str
    removed: int | None
    of: str = "instances"


class Scope(Saved):
    instances: int | None
    targets: int | None
    non_targets: int | None
    attrition: tuple[Attrition, ...] = ()


class Search(Saved):
    candidates: int
    required_gain: float
    search_space: int = 0
    required_gain_of_values: float | None = (
        None  # the most that a term on the events' numbers needs, if any is searched
    )


class Adjustment(Saved):
    intercept: float = Field(0.0, ge=-200, le=200)
    curves: tuple[Curve, ...] = ()
    group_means: dict[str, Size] | None = None  # by a group's curve: its mean factor over the non-targets

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for curve in self.curves:
            is_rising = all(left < right for left, right in zip(curve.knots, curve.knots[1:], strict=False))
            if len(curve.log_ratios) != curve.size or not is_rising or (curve.knots and curve.levels):
                raise ValueError(f'has a broken curve, "{curve.name}". Build the model again')
        return self


class Rates(Saved):
    """The refit in continuous time. Its adjustment scales the defaults' rates."""

    grain: int = Field(ge=1, lt=2 * NEVER)  # in microseconds
    adjustment: Adjustment
    bursts: tuple[tuple[Size, Size], ...] | None = None  # times ahead, and the factor for activity that is yet to come


class Model(Saved):
    format_version: int
    name: str
    config: dict[str, Any]
    scope: Scope
    search: Search
    final_variable_set: tuple[Variable, ...] = Field(max_length=5000)
    adjustment: Adjustment = Field(default_factory=lambda: Adjustment(intercept=0.0))
    activity: tuple[Activity, ...] = ()
    ending: Ending | None = None  # where the config states no end of observation
    sampling: Sampling | None = None
    rates: Rates | None = None
    follow_up: tuple[Interval, ...] | None = None  # time since the index, and the share of the hazard that has passed
    is_coarse: bool | None = None  # true where minCellCount hides a count that the model's figures rest on
    warnings: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _groups_have_curves(self) -> Self:
        names = {f"{GROUP}{number}" for number in self.groups}
        for adjustment in (self.adjustment, *([self.rates.adjustment] if self.rates else ())):
            curves = {curve.name for curve in adjustment.curves if re.fullmatch(rf"{GROUP}\d+", curve.name)}
            if stray := sorted(curves - names):
                raise ValueError(f'has a curve for "{stray[0]}", but none of its markers. Build the model again')
            if bare := sorted(names - curves):
                raise ValueError(f'has markers of "{bare[0]}", but no curve for them. Build the model again')
        return self

    @property
    def groups(self) -> Groups:
        """The terms of the pooled markers, by the number of their group."""
        groups: dict[int, tuple[Term, ...]] = {}
        for marker in self.final_variable_set:
            if marker.is_pooled and marker.group:
                groups[marker.group] = groups.get(marker.group, ()) + marker.terms
        return groups

    @property
    def has_time_at_risk(self) -> bool:
        """Whether the variables' `exposed` and `unexposed` count time, and not rows."""
        return self.sampling is not None or self.follow_up is not None

    @cached_property
    def settings(self) -> Config:
        return validated(Config, self.config, "the model's config")

    def having(self, *roles: Role) -> list[Variable]:
        return [variable for variable in self.final_variable_set if variable.role in roles]

    def to_bytes(self) -> bytes:
        return orjson.dumps(self.model_dump(mode="json"), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def read_model(path: Path) -> Model:
    if not path.exists():
        raise InputError(f"{path}: there is no such model. Run `causaldisc build` first, or name one with --model.")
    raw = read_json(path)
    version = raw.get("formatVersion")
    if not isinstance(version, int) or isinstance(version, bool) or version < 1:
        raise InputError(f'{path}: has no valid "formatVersion", so it is not a model. Name a model.json.')
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: formatVersion {version} is newer than this program reads ({FORMAT_VERSION}). Upgrade causaldisc."
        )
    model = validated(Model, raw, str(path))
    validated(Config, model.config, f"{path}: config")
    return model
