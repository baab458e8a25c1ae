"""Drafts for the common data models: OMOP and MEDS."""

from pathlib import Path
from typing import Any

import polars as pl

from causaldisc.scaffold.draft import TIMED_OPTIONS, Draft, Noted, reference, space, suggested
from causaldisc.scaffold.tables import Table, open_table

# Each OMOP table of events, and how the names of its concept and time columns start.
_DOMAINS = {
    "condition_occurrence": ("condition", "condition_start"),
    "drug_exposure": ("drug", "drug_exposure_start"),
    "procedure_occurrence": ("procedure", "procedure"),
    "device_exposure": ("device", "device_exposure_start"),
    "measurement": ("measurement", "measurement"),
    "observation": ("observation", "observation"),
    "visit_occurrence": ("visit", "visit_start"),
    "death": ("death_type", "death"),
}


def _keys(table: Table | None, **wanted: str) -> dict[str, Any]:
    """Config keys with the table's spelling of these columns; none if it lacks one."""
    spelt = {key: table and table.column(name) for key, name in wanted.items()}
    return spelt if all(spelt.values()) else {}


def _vocabulary(named: dict[str, Table]) -> dict[str, Any]:
    catalogue: dict[str, Any] = {}
    if keys := _keys(named.get("concept"), key="concept_id", label="concept_name"):
        catalogue |= named["concept"].settings | keys
    if keys := _keys(named.get("concept_ancestor"), ancestor="ancestor_concept_id", descendant="descendant_concept_id"):
        catalogue["ancestors"] = named["concept_ancestor"].settings | keys
    return catalogue


def omop(tables: list[Table]) -> Draft | None:
    """A draft, or None if the tables are not OMOP's."""
    named = {table.name.lower(): table for table in tables}
    if not (key := _keys(named.get("person"), key="person_id")):
        return None
    person, vocabulary = named["person"], _vocabulary(named)
    objects: list[Any] = [{"name": person.name, **person.settings, **key}]
    spaces: list[Any] = []
    settings: dict[str, Any] = {}
    unmapped = []

    def child(table: Table) -> dict[str, Any]:
        return {"name": table.name, **table.settings, "parent": person.name, "foreignKey": table.column("person_id")}

    for name, (concept, start) in _DOMAINS.items():
        table = named.get(name)
        code = table and table.column(f"{concept}_concept_id")
        time = table and table.column(f"{start}_date", f"{start}_datetime")
        if table and code and time and table.column("person_id"):
            catalogues = {"catalogues": [{"dimension": code, **vocabulary}]} if vocabulary else {}
            objects.append(child(table) | {"timeDimension": time} | catalogues)
            spaces.append(space(table.name, [code]))
            if "0" in table.sample[code]:
                unmapped.append({"attribute": reference(table.name, code), "selectedStates": ["0"]})
    if not spaces:
        return None
    target = spaces[0]["object"], spaces[0]["inclusionPattern"][0]
    periods = named.get("observation_period")
    if periods and (ends := _keys(periods, start="observation_period_start_date", end="observation_period_end_date")):
        objects.append(child(periods))
        settings["observationPeriods"] = {"object": periods.name, **ends}
    if born := person.column("year_of_birth", "birth_datetime"):
        settings["birthDimension"] = reference(person.name, born)
    if sex := person.column("gender_concept_id"):
        spaces.append(suggested(space(person.name, [sex]), "To search by sex too."))
    if unmapped:
        settings["rejectAsExplanation"] = Noted(unmapped, "Concept 0 stands for every code that was not mapped.")
    used = {item["name"] for item in objects} | {named[n].name for n in ("concept", "concept_ancestor") if n in named}
    return Draft("the OMOP Common Data Model", objects, target, settings | TIMED_OPTIONS, spaces, used)


def meds(folder: Path, tables: list[Table]) -> Draft | None:
    """A draft, or None if the folder is not laid out as MEDS."""
    events = [t for t in tables if t.column("subject_id", "patient_id") and {"time", "code"} <= set(t.columns)]
    is_alone = {table.name for table in tables} <= {"data", "metadata", "train", "tuning", "held_out"}
    if not events or not (is_alone or (folder / "metadata").is_dir()):
        return None
    table = next((t for t in events if t.name == "data"), None) or open_table("data", [folder])
    catalogue: dict[str, Any] = {"dimension": "code", "separator": "//"}
    path = folder / "metadata" / "codes.parquet"
    if path.is_file() and {"code", "description"} <= set(pl.read_parquet_schema(path)):
        catalogue |= {"source": str(path), "key": "code", "label": "description"}
    link = {"parent": "subjects", "foreignKey": table.column("subject_id", "patient_id")}
    note = "Rows without a time hold static facts. They are left out, and counted."
    item = {"name": "events", **table.settings, **link, "timeDimension": Noted("time", note), "catalogues": [catalogue]}
    not_birth = {"attribute": reference("events", "code"), "pattern": "^MEDS_BIRTH", "negate": True}
    settings = {"startOfEpisodeSelections": Noted([not_birth], "Observation starts with the first event after birth.")}
    spaces: list[Any] = [space("events", ["code"])]
    if "numeric_value" in table.columns:
        latest = {"aggregations": [{"type": "LAST", "dimension": "numeric_value"}]}
        spaces.append(suggested(spaces[0] | latest, "To search each code's latest value too."))
    used = {"metadata", *(t.name for t in events)}
    return Draft(
        "the MEDS layout", [{"name": "subjects"}, item], ("events", "code"), settings | TIMED_OPTIONS, spaces, used
    )
