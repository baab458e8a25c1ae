"""`causaldisc init`."""

from pathlib import Path
from typing import Annotated

import typer

import causaldisc
from causaldisc.cli import console


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of Parquet or CSV tables.")]) -> None:
    """Print a starter config for the tables in a folder."""
    result = causaldisc.init(folder)
    console.warn(result.warnings)
    console.say(result.text.rstrip())
