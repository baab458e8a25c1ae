"""Drafts for the common data models, which need no guess about keys, times or codes."""

from pathlib import Path

from causaldisc.scaffold.draft import Draft
from causaldisc.scaffold.layouts.meds import meds
from causaldisc.scaffold.layouts.omop import omop


def standard_layout(folder: Path) -> tuple[Draft, list[str]] | None:
    """A draft and warnings about what it leaves out; None if the folder follows no such model."""
    return omop(folder) or meds(folder)
