"""`causaldisc.init`."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from causaldisc.output.starter import starter_text
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold.draft import Draft, active
from causaldisc.scaffold.generic import generic
from causaldisc.scaffold.layouts import standard_layout
from causaldisc.scaffold.tables import find_tables


@dataclass(frozen=True)
class InitResult:
    text: str  # JSON with comments
    config: dict[str, Any]  # the same, ready for `build` with a `target`
    warnings: list[str]


def _any_layout(path: Path, place: str) -> tuple[Draft, list[str]]:
    tables, problems = find_tables(path)
    if not tables:
        reasons = " ".join(problems[:3]) or "Name a folder that holds tables, such as CSV files."
        raise InputError(f"{place}: holds no table that can be read. {reasons}")
    draft = generic(tables)
    warnings = [f"Left out {problem}" for problem in problems]
    if unused := [table.name for table in tables if table.name not in draft.used]:
        warnings.append(f"Left out, as no place in the tree of objects was found for them: {', '.join(unused)}.")
    return draft, warnings


def init(folder: str | os.PathLike[str]) -> InitResult:
    """Drafts a config from the tables in a folder. Its paths are absolute, so it can be saved anywhere."""
    path = Path(folder).resolve()
    if not path.is_dir():
        raise InputError(f"{folder}: is not a folder. Name the folder that holds the tables.")
    try:
        draft, warnings = standard_layout(path) or _any_layout(path, str(folder))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its permissions.") from None
    config = draft.config(path.name or "model")
    notes = [
        f"A starter config for {draft.layout}. Check its guesses, save it as config.json, and run",
        f"causaldisc build config.json --target {shlex.quote('.'.join(draft.target) + '=STATE')}",
    ]
    return InitResult(starter_text(config, notes + warnings), active(config), warnings)
