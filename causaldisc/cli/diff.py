"""`causaldisc diff`."""

from pathlib import Path
from typing import Annotated

import typer

import causaldisc
from causaldisc.cli import console
from causaldisc.cli.options import tune_numpy
from causaldisc.runtime.errors import InputError


def diff(
    files: Annotated[list[str], typer.Argument(metavar="OLD NEW", help="Two model.json files, or results folders.")],
    git: Annotated[bool, typer.Option("--git", help="Take the arguments of a git diff driver, and exit 0.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only material changes.")] = False,
) -> None:
    """Show the findings that came, went, moved or changed their role. Exits 1 on a material change."""
    tune_numpy()
    if git and len(files) == 1:  # how git names a path that is not merged
        console.say(f"{files[0]} is not merged.")
        return
    if len(files) not in ((7, 9) if git else (2,)):
        raise InputError(
            f"diff: takes {'the seven arguments of a git diff driver' if git else 'OLD and NEW'}, not {len(files)}."
        )
    old, new = (None if git and name == "/dev/null" else Path(name) for name in (files[1:5:3] if git else files))
    if git:
        console.say(f"causaldisc diff {files[0]}")
    try:
        result = causaldisc.diff(old, new)
    except Exception as error:
        if not git:
            raise
        # Git gives up on all other files if a driver fails.
        console.say(f"Not compared: {error} To see the text, use git diff --no-ext-diff.")
        return
    for *target, change, is_material, role, label, detail in result.changes.iter_rows():
        if is_material or not quiet:
            lead = f"{target[0]}: " if target and label != target[0] else ""
            console.say(f"{lead}{change}: {label}{'' if role == 'cause' else f' [{role}]'}{detail and f' ({detail})'}")
    if result.is_material or not quiet:
        for warning in result.warnings:
            console.say(f"new warning: {warning}")
    if not result.is_material and not quiet:
        console.say("No material change.")
    if result.is_material and not git:
        raise console.MaterialChange
