"""A draft for the OMOP Common Data Model."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from causaldisc.scaffold.draft import TIMED_OPTIONS, Draft, Noted, reference, space, suggested
from causaldisc.scaffold.layouts.omop_files import Export
from causaldisc.scaffold.layouts.shared import adjusted_for_sex, holds
from causaldisc.scaffold.tables import Table


class _Domain(NamedTuple):
    """How the names of a table's columns start."""

    concept: str
    start: str


_DOMAINS = {
    "condition_occurrence": _Domain("condition", "condition_start"),
    "condition_era": _Domain("condition", "condition_era_start"),
    "drug_exposure": _Domain("drug", "drug_exposure_start"),
    "drug_era": _Domain("drug", "drug_era_start"),
    "procedure_occurrence": _Domain("procedure", "procedure"),
    "device_exposure": _Domain("device", "device_exposure_start"),
    "measurement": _Domain("measurement", "measurement"),
    "observation": _Domain("observation", "observation"),
    "specimen": _Domain("specimen", "specimen"),
    "visit_occurrence": _Domain("visit", "visit_start"),
}
_ERAS = {"condition_era": "condition_occurrence", "drug_era": "drug_exposure"}  # and the tables they are derived from
_VALUES = {"value_as_number": "number", "value_as_concept_id": "category"}
_NULL_WORDS = ("", "NULL", "NA", "\\N")  # as databases and R export an empty cell
_DEATH_GRACE = "P60D"  # records often stop some weeks before a death, and the observation period with them


def _has_values(table: Table, column: str, *empty: str) -> bool:
    return holds(table, column, ~pl.first().cast(pl.String).is_in([*_NULL_WORDS, *empty]))


def _filled(table: Table, column: str) -> int:
    """The cells of the sample that hold a value."""
    return int((~table.sample[column].is_in(_NULL_WORDS)).sum())


def _time(table: Table, stem: str) -> str | None:
    """The date, unless the datetime is better filled. Many sites make up the time of day, or leave it out."""
    columns = filter(None, (table.column(f"{stem}_date"), table.column(f"{stem}_datetime")))
    return max(columns, key=lambda column: _filled(table, column), default=None)


class _Drafter:
    def __init__(self, export: Export, person: Table) -> None:
        self.export, self.person = export, person
        self.objects: list[Any] = [{"name": person.name, **person.settings, "key": person.column("person_id")}]
        self.spaces: list[Any] = []
        self.concepts: list[dict[str, str]] = []  # the columns of concepts that are searched
        self.searched: set[str] = set()  # tables
        self.warnings: list[str] = []
        self.names: dict[str, Any] = {}  # the keys of a catalogue that give concepts their names
        self.classes: dict[str, Any] = {}
        if table := export.table("concept", "concept_id", "concept_name"):
            self.names = table.settings | {"key": table.column("concept_id"), "label": table.column("concept_name")}
        ends = {end: f"{end}_concept_id" for end in ("ancestor", "descendant")}
        if table := export.table("concept_ancestor", *ends.values()):
            self.classes = {"ancestors": table.settings | {end: table.column(name) for end, name in ends.items()}}

    def _child(self, table: Table) -> dict[str, Any]:
        link = {"parent": self.person.name, "foreignKey": table.column("person_id")}
        return {"name": table.name, **table.settings, **link}

    def _timed(self, table: Table, stem: str, concept: str | None) -> dict[str, Any] | None:
        """The object of a table of events, with the catalogue of its column of concepts."""
        if not (time := _time(table, stem)):
            self.warnings.append(f'Left out {table.source.name}: has no column "{stem}_date".')
            return None
        item = self._child(table) | {"timeDimension": time}
        if concept and (self.names or self.classes):
            item["catalogues"] = [{"dimension": concept, **self.names, **self.classes}]
        return item

    def _is_derived(self, name: str) -> bool:
        """Whether a table of eras would repeat one that is searched. Without classes, only eras give ingredients."""
        return _ERAS.get(name) in self.searched and (name != "drug_era" or bool(self.classes))

    def add_events(self, name: str, domain: _Domain) -> None:
        table = self.export.table(name, "person_id", f"{domain.concept}_concept_id")
        if not table:
            return
        concept = str(table.column(f"{domain.concept}_concept_id"))
        if not (item := self._timed(table, domain.start, concept)):
            return
        if self._is_derived(name):
            self.objects.append(suggested(item, f"Left out, as {name} repeats {_ERAS[name]}."))
            return
        if name == "drug_era" and (end := _time(table, "drug_era_end")) and _filled(table, end) == len(table.sample):
            item["endDimension"] = end
        present = {column: kind for value, kind in _VALUES.items() if (column := table.column(value))}
        values = {c: kind for c, kind in present.items() if _has_values(table, c, *["0", "0.0"] * (kind == "category"))}
        results = [column for column, kind in values.items() if kind == "category"]
        if values:
            item |= {"dimensionTypes": values, "measurements": {"name": concept, "value": list(values)}}
        if self.names:
            item["catalogues"] += [{"dimension": column, **self.names} for column in results]
        self.objects.append(item)
        self.searched.add(name)
        self.spaces.append(space(table.name, [concept, *values]))
        self.concepts += [reference(table.name, column) for column in (concept, *results)]

    def observation(self) -> dict[str, Any]:
        """Adds the periods of observation and the deaths, and gives the keys that use them."""
        settings: dict[str, Any] = {}
        if periods := self.export.table("observation_period", "person_id"):
            ends = {end: _time(periods, f"observation_period_{end}") for end in ("start", "end")}
            if all(ends.values()):
                self.objects.append(self._child(periods))
                settings["observationPeriods"] = {"object": periods.name, **ends}
            else:
                self.warnings.append(f"Left out {periods.source.name}: has no columns of start and end dates.")
        deaths = self.export.table("death", "person_id")
        if deaths and (item := self._timed(deaths, "death", deaths.column("cause_concept_id"))):
            self.objects.append(Noted(item, "Not searched. A death, or one of a given cause, can be the target."))
            settings["endOfLifeSelections"] = [{"attribute": reference(deaths.name, item["timeDimension"])}]
            if "observationPeriods" in settings:
                note = "As a target, a death still counts this long after the observation period."
                settings["endOfLifeGrace"] = Noted(_DEATH_GRACE, note)
        return settings


def omop(folder: Path) -> tuple[Draft, list[str]] | None:
    """A draft and its warnings, or None if the tables are not OMOP's."""
    export = Export(folder)
    if not (person := export.table("person", "person_id")):
        return None
    drafter = _Drafter(export, person)
    for name, domain in _DOMAINS.items():
        drafter.add_events(name, domain)
    if not (spaces := drafter.spaces):
        return None
    settings = drafter.observation()
    births = filter(None, map(person.column, ("year_of_birth", "birth_datetime")))
    if born := next((column for column in births if _has_values(person, column)), None):
        settings["birthDimension"] = reference(person.name, born)
    if (sex := person.column("gender_concept_id")) and person.distinct(sex) > 1:
        drafter.objects[0]["dimensionTypes"] = {sex: "category"}
        settings |= adjusted_for_sex(reference(person.name, sex))
    unmapped = [{"attribute": ref, "pattern": "^[1-9]", "negate": True} for ref in drafter.concepts]
    settings["rejectAsExplanation"] = Noted(unmapped, "Concept 0, or NULL, stands for every code that was not mapped.")
    target = spaces[0]["object"], spaces[0]["inclusionPattern"][0]
    draft = Draft("the OMOP Common Data Model", drafter.objects, target, settings | TIMED_OPTIONS, spaces, set())
    return draft, drafter.warnings + export.warnings([*_DOMAINS, "person", "observation_period", "death"])
