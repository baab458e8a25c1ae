"""What a subgroup analysis is asked to do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from causaldisc.runtime.errors import InputError

Choice = str | Callable[..., Any] | None


@dataclass(frozen=True)
class SubgroupSettings:
    outcome: str
    treatment: str
    time: str | None = None
    event: str | None = None
    arms: str | Sequence[object] | None = None
    covariates: Sequence[str] = ()
    exclude: Sequence[str] = ()
    where: Sequence[str] = ()
    propensity: bool | str | None = None  # None weights the rows only if the arms are unbalanced
    horizon: float | None = None
    filter: Choice = "elastic-net"
    ple: Choice = "forest"
    submod: Choice = "model-tree"
    param: Choice = "auto"
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    alpha_ovrl: float = 0.05
    alpha_s: float = 0.05
    holdout: float = 0.25
    dependence: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("covariates", "exclude", "where", "dependence"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
        for flag, alpha in (("--alpha-ovrl", self.alpha_ovrl), ("--alpha-s", self.alpha_s)):
            if not 0 < alpha < 1:
                raise InputError(f"{flag}: {alpha} is not between 0 and 1. Give 0.05 for 95% intervals.")
        if not 0 <= self.holdout <= 0.9:
            raise InputError(f"--holdout: {self.holdout} is out of range. Give a share of the rows from 0 to 0.9.")
        if self.horizon is not None and not (self.time and self.horizon > 0):
            raise InputError(f"--horizon: {self.horizon} has to be above 0, and needs --time.")
        roles = [self.outcome, self.treatment, *([self.time] if self.time else [])]
        if len(set(roles)) < len(roles):
            raise InputError(f"--outcome, --treatment and --time name one column twice ({', '.join(roles)}).")
