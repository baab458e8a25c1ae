"""`causaldisc schema`."""

import json

import causaldisc
from causaldisc.cli import console


def schema() -> None:
    """Print the config's JSON Schema."""
    console.say(json.dumps(causaldisc.schema(), indent=2))
