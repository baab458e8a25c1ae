"""References to columns, and selections of their rows."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from causaldisc.config import spellings
from causaldisc.config.base import Many, Name, Number, Settings, State


def _regular(pattern: str) -> str:
    import polars as pl

    # Polars' engine runs in linear time, so no pattern can stall a run.
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:
        raise ValueError("is not a regular expression; put a backslash before ( [ * + and ?") from None
    return pattern


Moment = Number | str


class Reference(Settings):
    object: Name
    dimension: Name
    attribute: str | None = None

    _other_spellings = model_validator(mode="before")(spellings.reference)

    def __str__(self) -> str:
        return f"{self.object}.{self.dimension}"


class Limits(Settings):
    start: Moment | None = Field(default=None, alias="from")
    to: Moment | None = None


class Selection(Limits):
    attribute: Reference
    selected_states: Many[State] = ()
    pattern: Annotated[str, AfterValidator(_regular)] | None = None
    negate: bool = False

    @property
    def is_range(self) -> bool:
        return self.start is not None or self.to is not None

    @property
    def is_whole(self) -> bool:
        """Whether it names a column and nothing in it."""
        return not (self.selected_states or self.pattern is not None or self.is_range)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.selected_states) + (self.pattern is not None) + self.is_range > 1:
            raise ValueError('takes only one of "selectedStates", "pattern", and "from" with "to"')
        return self

    def describe(self) -> str:
        if self.is_range:
            what = " ".join(f"{w} {v}" for w, v in (("from", self.start), ("to", self.to)) if v is not None)
        else:
            what = " or ".join(self.selected_states) or (f"like {self.pattern}" if self.pattern else "any")
        return f"not {what}" if self.negate else what
