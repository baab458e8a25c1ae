"""A claims database whose causes have the shape that the search fits. About 100 events a subject.

It has the traps of real records: staggered entry, short and long histories, bursts of visits, chronic codes, codes that
appear late in the calendar, codes of the old, and busy patients who get more of every code and of the target too. Each
cause has decoys: a proxy recorded with it, and an upstream code that only leads to it. The target has an early sign
inside the margin and a consequence after it.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.simulators import claims
from benchmarks.simulators.causes import Plan, cause_events, caused_onsets, earliest, events, label, plant
from benchmarks.simulators.database import Ints, event_table, write_documents, write_table
from benchmarks.simulators.layout import DAYS, STRIDE

SHARD = 100_000  # subjects simulated at a time, which bounds the memory
DAYS_BETWEEN_BURSTS = 95
DOSAGES = (5.0, 10.0, 20.0, 50.0)
CALENDAR_PEAK = 1.5  # the baseline's factor rises from 0.5 on the first day to this on the last


@dataclass(frozen=True)
class Cohort:
    subjects: int = 100_000
    codes: int = 25_000  # in each event table
    causes: int = 12
    baseline: float = 0.004  # unexplained targets a subject and year
    late: bool = False  # the target is recorded at the next visit, and not at its onset
    null: bool = False  # no code has an effect
    shuffle: bool = False  # rows in random order and in files by year, so that a subject spans files
    seed: int = 1

    def write(self, folder: Path) -> None:
        rng = np.random.default_rng(self.seed)
        plan = plant(rng, self.codes, self.causes)
        patients = []
        for shard, first_id in enumerate(range(0, self.subjects, SHARD)):
            subjects = claims.enrol(rng, min(SHARD, self.subjects - first_id), mean_stay=2200, activity_shape=2.5)
            tables = self._events(rng, subjects, plan)
            patients.append(claims.patient_table(rng, subjects, first_id))
            for name, parts in tables.items():
                table = event_table(name, claims.recorded_events(name, parts, subjects), first_id)
                self._write_shard(rng, name, table, folder, shard)
        write_table(folder / "patients.parquet", pl.concat(patients))
        write_documents(folder, claims.claims_config("cohort", plan), plan.truth(has_effect=not self.null))

    def explicable_diagnoses(self) -> set[str]:
        """Those that something on record leads to even in a null cohort: the planted ones, and those of an age."""
        plan = plant(np.random.default_rng(self.seed), self.codes, self.causes)
        of_the_old = np.flatnonzero(claims.is_of_the_old(np.arange(self.codes)))
        return {label("Diagnoses", code) for code in (*plan.reserved_codes, *of_the_old, claims.STAND_IN)}

    def _events(self, rng: Generator, subjects: claims.Subjects, plan: Plan) -> dict[str, list[pl.DataFrame]]:
        who, day = _visits(rng, subjects)
        per_visit = {"Diagnoses": 1 + rng.poisson(1.0, len(who)), "Prescriptions": rng.poisson(1.2, len(who))}
        tables = {
            name: [claims.harmless_events(rng, who, day, counts, age=subjects.age, codes=self.codes, plan=plan)]
            for name, counts in per_visit.items()
        }
        onset = _unexplained_onsets(rng, subjects, self.baseline)
        for cause in plan.causes:
            recorded = cause_events(rng, cause, who, day)
            tables[cause.table].append(recorded)
            if not self.null:
                onset = np.minimum(onset, caused_onsets(rng, cause, recorded, len(subjects)))
        if self.late:
            onset = claims.next_visit(onset, who, day)

        ill = np.flatnonzero(onset < subjects.end)
        warned = ill[rng.random(len(ill)) < claims.EARLY_SIGN_SHARE]
        tables["Diagnoses"] += [
            events(ill, onset[ill], plan.target),
            events(warned, onset[warned] - rng.integers(0, 6, len(warned)), plan.early_sign),
        ]
        tables["Prescriptions"].append(events(ill, onset[ill] + rng.integers(0, 30, len(ill)), plan.consequence))
        return tables

    def _write_shard(self, rng: Generator, name: str, table: pl.DataFrame, folder: Path, shard: int) -> None:
        if self.shuffle:
            table = table[rng.permutation(len(table))]
        if name == "Prescriptions":
            table = table.with_columns(Dosage=rng.choice(DOSAGES, len(table)))
        files = table.group_by(pl.col("Date").dt.year()) if self.shuffle else [(("part",), table)]
        for (stem,), rows in files:
            write_table(folder / name.lower() / f"{stem}-{shard:03d}.parquet", rows)


def _visits(rng: Generator, subjects: claims.Subjects) -> tuple[Ints, Ints]:
    """`who` and `day` of visits that come in bursts, sorted by both."""
    bursts = (subjects.end - subjects.start) * subjects.activity / DAYS_BETWEEN_BURSTS
    burst_who, burst_day = claims.random_days(rng, subjects, bursts)
    sizes = rng.geometric(0.45, len(burst_who))
    who = np.repeat(burst_who, sizes)
    day = np.repeat(burst_day, sizes) + rng.exponential(12, len(who)).astype(int)
    return np.divmod(np.unique((who * STRIDE + day)[day < subjects.end[who]]), STRIDE)


def _unexplained_onsets(rng: Generator, subjects: claims.Subjects, yearly: float) -> Ints:
    """(subjects,) the first target that no code explains. Its rate rises with activity, age and the calendar."""
    peak = yearly / 365 * subjects.activity * np.where(subjects.age >= claims.OLD_AGE, 1.6, 0.6) * CALENDAR_PEAK
    who, day = claims.random_days(rng, subjects, peak * (subjects.end - subjects.start))
    kept = rng.random(len(who)) < (0.5 + day / DAYS) / CALENDAR_PEAK
    return earliest(len(subjects), who[kept], day[kept])
