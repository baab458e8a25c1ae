"""A disease registry, with lasting causes and causes that are given together.

Four hidden diseases go together through a shared frailty, differ in severity, are recorded badly, and kill. Every code
also comes now and then for no reason. Some effects multiply the rate, and some add to it.

truth.json lists, by code:

causes        These act, and the data can show it: two operations with a lasting effect, two drugs that are mostly given
              together, a drug with a harmless partner, one for a hidden disease, and one whose effect is delayed.
entangled     These act for good, but go with something else that does, so they may be causes or markers: two operations
              that are mostly done together, and one that treats a hidden disease.
signs         This comes a few days before the target.
records       The diagnoses of each hidden disease. They may be causes or markers.

No other code does anything.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.simulators.database import (
    Floats,
    Ints,
    Mask,
    base_config,
    dates,
    event_table,
    observed,
    patient_column,
    write_documents,
    write_table,
)
from benchmarks.simulators.layout import CODE_COLUMNS, STRIDE, TARGET_CODE

DAYS = 2500
DISEASES, CODES_PER_DISEASE, BACKGROUND_CODES = 4, 3, 400
YEARLY_RATE = 0.012
TRIAL_DAYS = 20  # each subject is looked at once in so many days, on a random one
CAUSES = ("OP.1", "OP.2", "PAIR.A", "PAIR.B", "MAIN", "FOR.1", "SLOW")
ENTANGLED = ("JOINT.A", "JOINT.B", "OP.FOR.0")
SIGN = "SIGN"


class _Records:
    """Subjects, their visits, and the events that have been recorded so far."""

    def __init__(self, rng: Generator, n: int) -> None:
        self.rng, self.frailty, self.age = rng, rng.normal(size=n), rng.integers(30, 85, n)
        self.start = rng.integers(0, DAYS // 2, n)
        is_ill = rng.normal(size=(DISEASES, n)) + 0.5 * self.frailty > 1.5
        self.severity = is_ill * rng.gamma(3, 1 / 3, (DISEASES, n))
        survival = rng.exponential(4000 / (1 + self.severity.sum(axis=0)))
        self.end = np.minimum(self.start + 200 + survival.astype(int), DAYS)
        self.visit_rate = rng.lognormal(0, 0.5, n) * (1 + 0.4 * self.severity.sum(axis=0)) / 60
        self.who = np.repeat(np.arange(n), rng.poisson((self.end - self.start) * self.visit_rate))
        self.day = rng.integers(self.start[self.who], self.end[self.who])
        self.events: dict[str, tuple[Ints, Ints]] = {}

    def visits(self, chance: float | Floats) -> Mask:
        return self.rng.random(len(self.who)) < chance

    def record(self, code: str, visits: Mask, delay: int = 0) -> Mask:
        self.events[code] = self.who[visits], self.day[visits] + delay
        return visits

    def has(self, code: str, who: Ints, day: Ints, far: int = DAYS, near: int = 0) -> Mask:
        """Whether an event of a code is over `near` and at most `far` days old."""
        keys = np.sort(self.events[code][0] * STRIDE + self.events[code][1])
        return np.searchsorted(keys, who * STRIDE + day - near) > np.searchsorted(
            keys, who * STRIDE + np.maximum(day - far, 0)
        )


def _record_diseases(records: _Records) -> None:
    for k, severity in enumerate(records.severity[:, records.who]):
        for j in range(CODES_PER_DISEASE):
            records.record(f"DX{k}.{j}", records.visits(0.0005 + 0.03 * (severity > 0)))
            records.record(f"RX{k}.{j}", records.visits(0.001 + 0.05 * severity))
    records.record("OP.FOR.0", records.visits(0.0002 + 0.01 * records.severity[0, records.who]))
    records.record("FOR.1", records.visits(0.001 + 0.08 * records.severity[1, records.who]))


def _record_treatments(records: _Records) -> None:
    operated = records.record("OP.1", records.visits(0.002))
    records.record("AFTERCARE", operated & records.visits(0.8) | records.visits(0.002), delay=5)
    records.record("OP.2", records.visits(0.003))
    for first, second, chance, together in (
        ("JOINT.A", "JOINT.B", 0.002, 0.7),
        ("PAIR.A", "PAIR.B", 0.012, 0.6),
        ("MAIN", "PARTNER", 0.01, 0.8),
    ):
        given = records.record(first, records.visits(chance))
        records.record(second, given & records.visits(together) | records.visits(chance * (1 - together)))
    records.record("SLOW", records.visits(0.006))


def _strike(records: _Records) -> tuple[Ints, Ints]:
    """Every target."""
    rng, lengths = records.rng, records.end - records.start
    who = np.repeat(np.arange(len(lengths)), np.ceil(lengths / TRIAL_DAYS).astype(int))
    day = rng.integers(records.start[who], records.end[who])
    lasting = YEARLY_RATE / 365 * np.exp((records.age - 60) / 25) * (1 + 1.5 * records.severity).prod(axis=0)
    rate = lasting[who]
    for code, ratio, far, near in (
        *(("OP.1", 2.5, DAYS, 0), ("OP.FOR.0", 2, DAYS, 0), ("JOINT.A", 1.8, DAYS, 0), ("JOINT.B", 1.8, DAYS, 0)),
        *(("PAIR.A", 2.5, 60, 0), ("PAIR.B", 2.5, 60, 0), ("FOR.1", 3, 45, 0), ("SLOW", 3, 180, 60)),
    ):
        rate = rate * np.where(records.has(code, who, day, far, near), ratio, 1)
    rate = rate + (0.03 * records.has("OP.2", who, day) + 0.2 * records.has("MAIN", who, day, 21)) / 365
    is_hit = rng.random(len(who)) < rate * TRIAL_DAYS
    return who[is_hit], day[is_hit]


@dataclass(frozen=True)
class Registry:
    subjects: int = 150_000
    seed: int = 1

    def write(self, folder: Path) -> None:
        rng = np.random.default_rng(self.seed)
        records = _Records(rng, self.subjects)
        _record_diseases(records)
        _record_treatments(records)
        who, day = records.events[TARGET_CODE] = _strike(records)
        is_warned = rng.random(len(who)) < 0.3
        records.events[SIGN] = who[is_warned], day[is_warned] - rng.integers(1, 5, is_warned.sum())
        parts: dict[str, list[pl.DataFrame]] = {table: [] for table in CODE_COLUMNS}
        for code, (who, day) in records.events.items():
            table = "Diagnoses" if code.startswith(("DX", "OP", "JOINT", SIGN, TARGET_CODE)) else "Prescriptions"
            parts[table].append(pl.DataFrame({"who": who, "day": day}).with_columns(code=pl.lit(code)))
        for table, frames in parts.items():
            visits = np.flatnonzero(records.visits(0.8))
            codes = table[0] + pl.Series((BACKGROUND_CODES * rng.random(len(visits)) ** 2).astype(int)).cast(pl.String)
            frames.append(pl.DataFrame({"who": records.who[visits], "day": records.day[visits], "code": codes}))
            events = observed(pl.concat(frames), records.start, records.end).sort("who", "day", "code")
            write_table(folder / f"{table.lower()}.parquet", event_table(table, events))
        people = {"BirthYear": 2016 - records.age, "Since": dates(records.start), "Until": dates(records.end - 1)}
        write_table(folder / "patients.parquet", pl.DataFrame({"PatientID": np.arange(self.subjects), **people}))
        columns = {"startOfLifeDimension": "Since", "endOfLifeDimension": "Until", "birthDimension": "BirthYear"}
        config = base_config("registry", "{}.parquet", TARGET_CODE) | {k: patient_column(c) for k, c in columns.items()}
        diagnoses = [[f"DX{k}.{j}" for j in range(CODES_PER_DISEASE)] for k in range(DISEASES)]
        write_documents(
            folder, config, {"causes": CAUSES, "entangled": ENTANGLED, "signs": [SIGN], "records": diagnoses}
        )
