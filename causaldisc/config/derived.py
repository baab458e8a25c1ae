"""Settings that a build works out from its data. A saved model keeps them, so that new data is treated alike."""

from pydantic import ConfigDict, Field

from causaldisc.config.base import Settings
from causaldisc.config.units import NEVER


class Sampling(Settings):
    """How control times are drawn from the time at risk."""

    model_config = ConfigDict(extra="ignore")

    spacing: int = Field(ge=1, lt=2 * NEVER)  # microseconds between an instance's control times
    moved: float = Field(ge=0, le=1)  # the share of them that moves to the instance's next event


class Activity(Settings):
    """The events of one object that count as activity."""

    object: str
    columns: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # states of the first column
