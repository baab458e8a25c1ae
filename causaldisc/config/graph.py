"""What the user knows about a graph before seeing the data."""

from pydantic import Field

from causaldisc.config.base import Settings
from causaldisc.config.objects import Sourced

# How many edges from the target a local graph reaches, unless told otherwise.
DEPTH = 3


class LinkSettings(Sourced):
    """A table whose rows join two instances, so that an event of one may cause an event of the other."""

    from_: str | None = Field(
        default=None, alias="from", description="A column of instance ids. Default: the first column."
    )
    to: str | None = Field(default=None, description="The other. Default: the second column.")


class GraphSettings(Settings):
    """Prior knowledge for `graph`. Nodes are column names, or the states of events."""

    required_edges: tuple[tuple[str, str], ...] = Field((), description="[cause, effect] pairs that are always drawn.")
    forbidden_edges: tuple[tuple[str, str], ...] = Field((), description="[cause, effect] pairs that are never drawn.")
    tiers: tuple[tuple[str, ...], ...] = Field(
        (), description="Groups of nodes, earliest first. No node causes one of an earlier group."
    )
    links: LinkSettings | None = Field(None, description="Links between instances; for event data only.")
