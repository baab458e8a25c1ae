"""The subfolders of a run with many targets: one a target, each a results folder like any other."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import orjson

from causaldisc.output.folder import MODEL, digest, facts_of, folder_name

TARGETS = "targets.csv"  # the folder that holds it is such a run's
_LONGEST = 60  # characters of a state that a folder's name keeps
_PLAIN = re.compile(r"[A-Za-z0-9]([\w.=+-]*\w)?", re.ASCII)
# Windows keeps the first for its devices. The others could be taken for the files beside the subfolders.
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|json|html|svg)", re.IGNORECASE)


def _names(state: str) -> list[str]:
    """What a state's folder may be called: the state itself if any system can hold that, or else a name with a hash."""
    stem = re.sub(r"\W", "_", folder_name(state), flags=re.ASCII)[:_LONGEST].strip("_") or "target"
    is_plain = len(state) <= _LONGEST and _PLAIN.fullmatch(state) and not _RESERVED.fullmatch(state)
    return [*([state] if is_plain else []), f"{stem}-{digest(state.encode())[:8]}"]


def _saved_targets(folder: Path) -> list[tuple[str, str]] | None:
    """The column and state of the model in a folder; none after a single build, and None if it has no model."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        each = orjson.loads((folder / MODEL).read_bytes())["config"].get("eachTarget")
        column = each and f"{each['attribute']['object']}.{each['attribute']['dimension']}"
        return [(column, str(state)) for state in each["selectedStates"]] if each else []
    return None


def folder_of(run: Path, column: str, state: str | None) -> Path | None:
    """The subfolder with the model of one target. column: as "Object.Dimension"."""
    paths = (run / name for name in (_names(state) if state else ()))
    return next((path for path in paths if _saved_targets(path) == [(column, state)]), None)


def is_run(folder: Path) -> bool:
    """Whether a folder holds the results of many targets."""
    return (folder / TARGETS).is_file() and any(_saved_targets(path.parent) for path in folder.glob(f"*/{MODEL}"))


def target_folders(folder: Path) -> dict[str, Path]:
    """The subfolders that hold a target's results, by its state, in sorted order.

    A fresh clone has no run.json, so the models are asked too. A copy under another name, or a link, is the user's own.
    """
    recorded = facts_of(folder, "build").get("folders")
    by_name = {str(name): state for state, name in recorded.items()} if isinstance(recorded, dict) else {}
    for path in sorted(path.parent for path in folder.glob(f"*/{MODEL}")):
        if (saved := _saved_targets(path)) is not None:
            by_name.pop(path.name, None)
            by_name.update((path.name, state) for _, state in saved)
    named = {state: folder / name for name, state in by_name.items() if name in _names(state)}
    return {state: path for state, path in sorted(named.items()) if path.is_dir() and not path.is_symlink()}


def assign_folders(folder: Path, states: Iterable[str], earlier: Mapping[str, Path]) -> dict[str, Path]:
    """A subfolder for each state. No two differ by case alone, and one of the `earlier` keeps its own."""
    assigned = dict(earlier)
    taken = {path.name.casefold() for path in assigned.values()}
    others = (path for path in folder.iterdir() if path.is_symlink() or not path.is_dir() or _has_model(path))
    taken |= {path.name.casefold() for path in others}
    for state in (state for state in states if state not in assigned):
        *plain, hashed = _names(state)
        name = next((name for name in plain if name.casefold() not in taken), hashed)
        assigned[state] = folder / name
        taken.add(name.casefold())
    return assigned


def _has_model(folder: Path) -> bool:
    return _saved_targets(folder) is not None
