"""Settings that a build works out from its data. A saved model keeps them, so that new data is treated alike."""

from collections.abc import Mapping
from typing import Literal

from pydantic import ConfigDict, Field

from causaldisc.config.base import Settings
from causaldisc.config.units import NEVER

EndOfObservation = Literal["last_event", "last_gap", "end_of_data"]


class Sampling(Settings):
    """How control times are drawn from the time at risk."""

    model_config = ConfigDict(extra="ignore")

    spacing: int = Field(ge=1, lt=2 * NEVER)  # microseconds between an instance's control times
    moved: float = Field(ge=0, le=1)  # the share of them that moves to the instance's next event


class ClosingStates(Settings):
    """The states of one column that mostly come last in their instance's record."""

    object: str
    column: str
    at_risk: tuple[str, ...] = ()  # the target can still follow these
    final: tuple[str, ...] = ()  # it does not follow these, so they end observation


class Ending(Settings):
    """How long an instance is observed, where no column or period says so."""

    until: EndOfObservation = "last_gap"
    closing: tuple[ClosingStates, ...] = ()

    def leaves_at_risk(self, name: str, states: Mapping[str, object]) -> bool:
        """Whether an event of an object, with these states by column, closes a record that is observed further."""
        is_closing = any(each.object == name and states.get(each.column) in each.at_risk for each in self.closing)
        return is_closing and self.until == "end_of_data"


class Activity(Settings):
    """The events of one object that count as activity."""

    object: str
    columns: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # states of the first column
