"""A draft for the Medical Event Data Standard: shards of (subject, time, code, value), and a folder of metadata."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from causaldisc.config.objects import Facts
from causaldisc.data.facts import fact_rows
from causaldisc.data.formats import TABLES
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold.draft import TIMED_OPTIONS, Draft, Noted, reference, space, suggested
from causaldisc.scaffold.layouts.shared import adjusted_for_sex, holds, table_at
from causaldisc.scaffold.tables import Table

_SUBJECT = ("subject_id", "patient_id")  # early versions of the standard used the second
_HELD_OUT = "held_out"
_SPLITS = ("train", "tuning", _HELD_OUT)
_SHARD_NAME = re.compile(r"(data|\d+)\.")
_MOST_FACTS = 30  # the commonest become columns
_SEX = re.compile(r"(?i)(patient_|birth_?)?(sex|gender)")
_BIRTH, _DEATH = "^MEDS_BIRTH", "^MEDS_DEATH"


def _shards(folder: Path) -> tuple[list[Path], Path] | None:
    """Where the events would be, and the metadata. `folder` is a data set, or its folder `data`."""
    if (folder / "data").is_dir():
        others = (path for path in folder.iterdir() if path.name.lower().endswith(TABLES))
        is_alone = (folder / "metadata").is_dir() or not any(others)
        return ([folder / "data"], folder / "metadata") if is_alone else None
    metadata = (folder.parent if folder.name == "data" else folder) / "metadata"
    if splits := [folder / name for name in _SPLITS if (folder / name).is_dir()]:
        return ([folder] if folder.name == "data" else splits), metadata
    files = [path for path in sorted(folder.iterdir()) if path.name.lower().endswith(TABLES)]
    if files and (metadata.is_dir() or all(_SHARD_NAME.match(path.name) for path in files)):
        return ([folder] if folder.name == "data" else files), metadata
    return None


def _events(paths: list[Path]) -> Table | None:
    """The shards as one table, if each has the standard's columns. Others may be in some shards only."""
    try:
        table = table_at("events", paths)
        columns = [set(part.scan().collect_schema()) for part in table.source.filled]
    except InputError:
        return None
    shared = set.intersection(*columns)
    if not ({"time", "code"} <= shared and shared.intersection(_SUBJECT)):
        return None
    optional = sorted(set.union(*columns) - shared)
    return table_at("events", paths, optionalColumns=optional) if optional else table


def _catalogue(metadata: Path) -> dict[str, Any]:
    catalogue: dict[str, Any] = {"dimension": "code", "separator": "//"}
    if not (path := metadata / "codes.parquet").is_file():
        return catalogue
    codes = table_at("codes", [path])
    if {"code", "description"} <= set(codes.source.schema):
        catalogue |= codes.settings | {"key": "code", "label": "description"}
    if {"code", "parent_codes"} <= set(codes.source.schema):
        catalogue["ancestors"] = codes.settings | {
            "descendant": "code",
            "ancestor": "parent_codes",
            "parentsOnly": True,
        }
    return catalogue


def _held_out(paths: list[Path], metadata: Path, subject: str) -> dict[str, Any] | None:
    """By the table of splits or, without one, by the folder that a shard lies in."""
    for path in (metadata / f"{stem}_splits.parquet" for stem in ("subject", "patient")):
        splits = table_at("splits", [path]) if path.is_file() else None
        if splits and (key := splits.column(*_SUBJECT)) and "split" in splits.columns:
            chosen = {"key": key, "dimension": "split", "selectedStates": [_HELD_OUT]}
            return splits.settings | chosen if holds(splits, "split", pl.first() == _HELD_OUT) else None
    folders = (folder for path in paths for folder in (path, path / _HELD_OUT) if folder.name == _HELD_OUT)
    held = next((folder for folder in folders if any(folder.rglob("*.*"))), None)
    return {"source": str(held), "key": subject} if held else None


def _facts(table: Table, subject: str) -> dict[str, Any] | None:
    """The key that makes columns of the static rows, if there are any."""
    keys = {"name": "code", "separator": "//", "time": "time"}
    keys |= {"value": "numeric_value"} if "numeric_value" in table.columns else {}
    names = fact_rows(table.source, (subject,), Facts.model_validate(keys | {"columns": "any"}))["\0column"]
    counts = names.alias("name").drop_nulls().value_counts().sort("count", "name", descending=[True, False])
    columns = [name for name in counts["name"] if name and name not in table.columns][:_MOST_FACTS]
    return keys | {"columns": columns} if columns else None


def meds(folder: Path) -> tuple[Draft, list[str]] | None:
    """A draft and its warnings, or None if the folder is not laid out as MEDS."""
    if not (found := folder.is_dir() and _shards(folder)) or not (table := _events(found[0])):
        return None
    paths, metadata = found
    subject, searched = str(table.column(*_SUBJECT)), ["code"]
    item = {
        "name": "events",
        **table.settings,
        "parent": "subjects",
        "foreignKey": subject,
        "timeDimension": "time",
        "catalogues": [_catalogue(metadata)],
    }
    if "numeric_value" in table.columns and holds(table, "numeric_value", pl.first().is_not_null()):
        item["dimensionTypes"] = {"numeric_value": "number"}
        item["measurements"] = {"name": "code", "value": "numeric_value"}
        searched.append("numeric_value")

    def coded(pattern: str) -> list[dict[str, Any]]:
        return [{"attribute": reference("events", "code"), "pattern": pattern}]

    settings: dict[str, Any] = {}
    if holds(table, "code", pl.first().cast(pl.String).str.contains(_BIRTH)):
        settings["birthSelections"] = Noted(coded(_BIRTH), "Gives the age. Observation starts with the next event.")
    settings["endOfLifeSelections"] = coded(_DEATH)
    if held_out := _held_out(paths, metadata, subject):
        settings["heldOut"] = Noted(held_out, "build leaves these subjects out, and validate uses only them.")
    objects: list[Any] = [{"name": "subjects"}, item]
    spaces: list[Any] = [space("events", searched)]
    if facts := _facts(table, subject):
        objects[0] |= {**table.settings, "key": subject, "facts": Noted(facts, "The rows without a time, as columns.")}
        if sex := next(filter(_SEX.fullmatch, facts["columns"]), None):
            settings |= adjusted_for_sex(reference("subjects", sex))
        if others := [re.escape(column) for column in facts["columns"] if column != sex]:
            spaces.append(suggested(space("subjects", others), "Static facts have no time, and may hold the future."))
    return Draft("the MEDS layout", objects, ("events", "code"), settings | TIMED_OPTIONS, spaces, set()), []
