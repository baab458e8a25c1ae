"""`causaldisc.init`."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

from causaldisc.api.flags import listed
from causaldisc.config.units import MICROSECONDS, Unit
from causaldisc.output.starter import starter_text
from causaldisc.runtime.errors import InputError, suggest
from causaldisc.scaffold.draft import Draft, active
from causaldisc.scaffold.generic import generic
from causaldisc.scaffold.layouts import standard_layout
from causaldisc.scaffold.questions import Answers
from causaldisc.scaffold.tables import find_tables


@dataclass(frozen=True)
class InitResult:
    text: str  # JSON with comments
    config: dict[str, Any]  # the same, ready for `build` with a `target`
    warnings: list[str]


class Columns(TypedDict, total=False):
    """Columns whose role is known, each as COLUMN, TABLE.COLUMN, TABLE.none or none."""

    id: str | Sequence[str]
    time: str | Sequence[str]
    value: str | Sequence[str]
    start: str | Sequence[str]
    end: str | Sequence[str]
    birth: str | Sequence[str]


def _unit(text: str | None) -> Unit | None:
    if text is None:
        return None
    if unit := next((unit for unit in MICROSECONDS if text.upper() in (unit, f"{unit}S")), None):
        return unit
    raise InputError(f'--unit: "{text}" is not a unit of time.' + suggest(text, MICROSECONDS))


def _any_layout(path: Path, place: str, given: dict[str, list[str]], unit: Unit | None) -> tuple[Draft, list[str]]:
    tables, problems = find_tables(path)
    if not tables:
        reasons = " ".join(problems[:3]) or "Name a folder that holds tables, such as CSV files."
        raise InputError(f"{place}: holds no table that can be read. {reasons}")
    draft = generic(tables, Answers(given, tables), unit)
    warnings = [f"Left out {problem}" for problem in problems] + draft.warnings
    if unused := [table.name for table in tables if table.name not in draft.used]:
        warnings.append(f"Left out, as no place in the tree of objects was found for them: {', '.join(unused)}.")
    return draft, warnings


def init(folder: str | os.PathLike[str], *, unit: str | None = None, **columns: Unpack[Columns]) -> InitResult:
    """Drafts a config from a folder of tables, or from one. Its paths are absolute, so it can be saved anywhere.

    Where the data can be read in two ways, an `InputError` lists the readings, and the `columns` that choose one.
    """
    if unknown := set(columns) - set(Columns.__annotations__):
        raise TypeError(f"unexpected option {min(unknown)!r}")
    given = {flag: listed(cast(str | Sequence[str], values)) for flag, values in columns.items()}
    path = Path(folder).resolve()
    if not path.exists():
        raise InputError(f"{folder}: is not a folder or a file. Name the folder that holds the tables.")
    try:
        standard = standard_layout(path) if not any(given.values()) else None
        draft, warnings = standard or _any_layout(path, str(folder), given, _unit(unit))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}). Check its permissions.") from None
    config = draft.config((path.name if path.is_dir() else path.name.partition(".")[0]) or "model")
    notes = [
        f"A starter config for {draft.layout}. Check its guesses, save it as config.json, and run",
        f"causaldisc build config.json --target {shlex.quote('.'.join(draft.target) + '=STATE')}",
    ]
    return InitResult(starter_text(config, notes + warnings), active(config), warnings)
