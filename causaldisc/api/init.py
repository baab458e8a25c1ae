"""`causaldisc.init`."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from causaldisc.output.starter import starter_text
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold.draft import active
from causaldisc.scaffold.generic import generic
from causaldisc.scaffold.layouts import meds, omop
from causaldisc.scaffold.tables import find_tables


@dataclass(frozen=True)
class InitResult:
    text: str  # JSON with comments
    config: dict[str, Any]  # the same, ready for `build` with a `target`
    warnings: list[str]


def init(folder: str | os.PathLike[str]) -> InitResult:
    """Drafts a config from the tables in a folder. Its paths are absolute, so it can be saved anywhere."""
    path = Path(folder).resolve()
    if not path.is_dir():
        raise InputError(f"{folder}: is not a folder. Name the folder that holds the tables.")
    try:
        tables, problems = find_tables(path)
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its permissions.") from None
    if not tables:
        reasons = " ".join(problems[:3]) or "Name a folder that holds Parquet or CSV files."
        raise InputError(f"{folder}: holds no table that can be read. {reasons}")
    draft = omop(tables) or meds(path, tables) or generic(tables)
    warnings = [f"Left out {problem}" for problem in problems if not problem.startswith(f"{path / 'metadata'}:")]
    if unused := [table.name for table in tables if table.name not in draft.used]:
        warnings.append(f"Left out, as no place in the tree of objects was found for them: {', '.join(unused)}.")
    config = draft.config(path.name or "model")
    notes = [
        f"A starter config for {draft.layout}. Check its guesses, save it as config.json, and run",
        f"causaldisc build config.json --target {shlex.quote('.'.join(draft.target) + '=STATE')}",
    ]
    return InitResult(starter_text(config, notes + warnings), active(config), warnings)
