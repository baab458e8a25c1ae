"""The other analyses in a results folder, as far as run.json vouches for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from causaldisc.config.settings import Config
from causaldisc.model.saved import Model
from causaldisc.output.folder import RUN, digest, facts_of, stale_files

# By command: the file that it always writes, and the others that the report shows. None holds an instance id.
SHOWN = {
    "validate": ("validation.json",),
    "graph": ("edges.csv", "nodes.csv", "hidden.csv", "graph.svg", "graph-all.svg"),
    "subgroups": ("subgroups.csv", "forest.svg", "tree.svg"),
    "interactions": ("interactions.csv",),
    "explore": ("explore.csv", "explore.svg"),
}


@dataclass(frozen=True)
class Neighbour:
    facts: dict[str, Any]
    files: dict[str, bytes]


def provenance(config: Config, model: Model | None) -> dict[str, str]:
    """What a command records in run.json, so that the report can tell whether its results belong to a model."""
    target = "".join(selection.model_dump_json() for selection in config.target_selections)
    return ({"model": digest(model.to_bytes())} if model else {}) | {"target": digest(target.encode())}


def _fault(folder: Path, facts: dict[str, Any], own: Mapping[str, str]) -> str | None:
    names = facts["files"]
    if gone := [name for name in names if not (folder / name).is_file()]:
        return f"{gone[0]} is missing"
    if stale := stale_files(folder, names):
        return f"{stale[0]} is not the file that {RUN} describes"
    made = facts.get("madeWith", {})
    return next((f"it was run with another {key}" for key in own if made.get(key, own[key]) != own[key]), None)


def neighbours(folder: Path, own: Mapping[str, str]) -> tuple[dict[str, Neighbour], list[str]]:
    """By command, and a warning for each that is left out. `own` is the report's provenance."""
    found, warnings = {}, []
    for command, names in SHOWN.items():
        facts = facts_of(folder, command)
        if names[0] in facts.get("files", ()):
            fault = _fault(folder, facts, own)
        elif (folder / names[0]).exists():
            fault = f"{RUN} does not list {names[0]}"
        else:
            continue
        if fault:
            warnings.append(
                f"The folder mixes runs, so the results of {command} are left out: {fault}. Run `causaldisc {command}` "
                "again."
            )
        else:
            files = {name: (folder / name).read_bytes() for name in names if name in facts["files"]}
            found[command] = Neighbour(facts, files)
    return found, warnings
