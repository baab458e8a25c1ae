"""A health database that does not follow the noisy-OR model.

Effects multiply a rate that differs widely between people, and most drugs are negative controls.

ratios      Eight drugs multiply the rate by 2 to 4 for 30 days after a fill.
fading      The same drugs' effect starts at three times that, and fades smoothly.
habits      As ratios. An unrecorded, lifelong trait raises the rate and the use of 30 drugs.
indication  As ratios. Six chronic diseases raise the rate, are recorded now and then, and are treated with drugs of
            which most do nothing.
episodes    As ratios. Three short illnesses raise the rate for 30 days, are recorded half the time, and are treated
            with drugs that do nothing.
all         Habits, indication and episodes together.

truth.json has the `harmful` drugs with their rate ratios, the diagnoses that are `markers` of a harmful disease or
illness, and the `roles` of the other drugs. The part of a code before its dot numbers the disease or illness.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.simulators.database import (
    Floats,
    Ints,
    base_config,
    dates,
    event_table,
    observed,
    patient_column,
    write_documents,
    write_table,
)
from benchmarks.simulators.layout import DAYS, STRIDE, SUPPLY, TARGET_CODE, UNRELATED

WORLDS = ("ratios", "fading", "habits", "indication", "episodes", "all")
HARMFUL_DRUGS = ("A00", "A01", "A02", "H00", "T00.0", "T01.0", "T10.0", "T11.0")
DISEASES, HARMFUL_DISEASES, CODES_PER_DISEASE = 30, 6, 3
ILLNESSES, DRUGS_PER_ILLNESS, ILLNESS_DAYS = 3, 2, 30
ACUTE_DRUGS, HABIT_DRUGS, BACKGROUND_CODES = 60, 30, 2000
DAYS_BETWEEN_VISITS = 70
YEARLY_RATE = 0.009  # of the target, at age 55 and average activity
TRIALS_PER_TARGET = 300  # so that a trial's chance stays under 1 unless the ratios multiply to more than this


@dataclass(frozen=True)
class Clinic:
    world: str = "all"
    subjects: int = 100_000
    null: bool = False  # no drug has an effect
    seed: int = 1

    def write(self, folder: Path) -> None:
        rng = np.random.default_rng(self.seed)
        has_indication, has_habits, has_episodes = (
            self.world in (part, "all") for part in ("indication", "habits", "episodes")
        )
        records = _Records(rng, self.subjects)
        records.diagnoses.append(records.background("D"))
        for number in range(DISEASES):
            records.add_disease(number, is_harmful=has_indication and number < HARMFUL_DISEASES)
        records.add_acute_drugs()
        records.add_habit_drugs(role="used by those with the trait" if has_habits else UNRELATED)
        for number in range(ILLNESSES if has_episodes else 0):
            records.add_illness(number)
        harmful = {} if self.null else {drug: float(np.round(rng.uniform(2, 4), 2)) for drug in HARMFUL_DRUGS}
        records.add_targets(harmful, has_habits=has_habits, fades=self.world == "fading")

        tables = {"Diagnoses": records.diagnoses, "Prescriptions": [records.background("R"), *records.fills.values()]}
        for name, parts in tables.items():
            table = event_table(name, pl.concat(parts).sort("who", "day", "code"))
            write_table(folder / f"{name.lower()}.parquet", table)
        write_table(folder / "patients.parquet", records.patients())
        config = base_config("clinic", "{}.parquet", TARGET_CODE) | {
            "startOfLifeDimension": patient_column("Since"),
            "endOfLifeDimension": patient_column("Until"),
            "birthDimension": patient_column("BirthYear"),
        }
        roles = {drug: role for drug, role in records.roles.items() if drug not in harmful}
        write_documents(folder, config, {"harmful": harmful, "markers": records.markers, "roles": roles})


class _Records:
    """Subjects and their visits, to which diseases, drugs and at last the targets are added."""

    def __init__(self, rng: Generator, subjects: int) -> None:
        self.rng, self.subjects = rng, subjects
        self.start = rng.integers(0, DAYS - 700, subjects)
        self.end = np.minimum(self.start + 500 + rng.exponential(2000, subjects).astype(int), DAYS)
        self.activity = rng.gamma(3, 1 / 3, subjects)
        self.age = rng.integers(18, 90, subjects)
        self.trait = rng.normal(size=subjects)
        self.who, self.day = self._days(rng.poisson((self.end - self.start) * self.activity / DAYS_BETWEEN_VISITS))

        self.diagnoses: list[pl.DataFrame] = []
        self.fills: dict[str, pl.DataFrame] = {}
        self.roles: dict[str, str] = {}
        self.markers: list[str] = []
        self.harmful_diseases: list[tuple[Ints, float]] = []  # each subject's onset, and the rate ratio
        self.harmful_illnesses: list[tuple[Ints, float]] = []  # the visits at which it begins, and the rate ratio

    def patients(self) -> pl.DataFrame:
        stay = {"Since": dates(self.start), "Until": dates(self.end)}
        return pl.DataFrame({"PatientID": np.arange(self.subjects), "BirthYear": 2018 - self.age, **stay})

    def background(self, prefix: str) -> pl.DataFrame:
        """Zipf-distributed codes that mean nothing."""
        weights = 1 / (np.arange(BACKGROUND_CODES) + 8)
        names = pl.Series([f"{prefix}{k:04d}" for k in range(BACKGROUND_CODES)])
        visits = self._visits(0.7)
        codes = names[self.rng.choice(BACKGROUND_CODES, len(visits), p=weights / weights.sum())]
        return _events(self.who[visits], self.day[visits], codes)

    def add_disease(self, number: int, is_harmful: bool) -> None:
        """A chronic disease, more common in the old, with its diagnoses and long courses of its drugs."""
        is_ill = self.rng.random(self.subjects) < self.rng.uniform(0.04, 0.12) * (0.4 + self.age / 90)
        onset = np.where(is_ill, self.rng.integers(-1500, DAYS, self.subjects), STRIDE)
        while_ill = np.flatnonzero(self.day >= onset[self.who])
        role = "treats a harmful disease" if is_harmful else UNRELATED
        for k in range(CODES_PER_DISEASE):
            self._diagnose(f"C{number:02d}.{k}", self._some(while_ill, 0.08), is_marker=is_harmful)
            self._prescribe(f"T{number:02d}.{k}", role, *self._courses(self._some(while_ill, 0.04), mean_fills=5))
        ratio = self.rng.uniform(2, 3.5)  # drawn in any case, so that the worlds of one seed share their records
        if is_harmful:
            self.harmful_diseases.append((onset, ratio))

    def add_acute_drugs(self) -> None:
        for k in range(ACUTE_DRUGS):
            visits = self._visits(self.rng.uniform(0.002, 0.006))
            self._prescribe(f"A{k:02d}", UNRELATED, *self._courses(visits, mean_fills=1.5))

    def add_habit_drugs(self, role: str) -> None:
        liking = np.exp(self.trait - 0.5)[self.who]
        for k in range(HABIT_DRUGS):
            visits = self._visits(self.rng.uniform(0.002, 0.006) * liking)
            self._prescribe(f"H{k:02d}", role, *self._courses(visits, mean_fills=2))

    def add_illness(self, number: int) -> None:
        """A short, harmful illness, with one diagnosis, and drugs that have other uses too."""
        ill, other_uses = self._visits(0.02), self._visits(0.002)
        self._diagnose(f"E{number:02d}.0", self._some(ill, 0.5), is_marker=True)
        for k in range(DRUGS_PER_ILLNESS):
            visits = np.append(self._some(ill, 0.35), other_uses[k::DRUGS_PER_ILLNESS])
            day = self.day[visits] + self.rng.integers(0, 3, len(visits))
            self._prescribe(f"S{number:02d}.{k}", "treats a harmful illness", self.who[visits], day)
        self.harmful_illnesses.append((ill, self.rng.uniform(4, 7)))

    def add_targets(self, harmful: dict[str, float], has_habits: bool, fades: bool) -> None:
        """Try for the target on many random days, each of which stands for an equal share of its subject's time."""
        rate = YEARLY_RATE / 365 * np.exp((self.age - 55) / 30) * np.sqrt(self.activity)
        if has_habits:
            rate = rate * np.exp(0.6 * self.trait - 0.18)  # a factor of 1 on average
        expected = rate * (self.end - self.start)
        trials = np.ceil(expected * TRIALS_PER_TARGET).astype(int)
        who, day = self._days(trials)
        chance = (expected / trials)[who]
        for onset, ratio in self.harmful_diseases:
            chance *= np.where(day >= onset[who], ratio, 1)
        for visits, ratio in self.harmful_illnesses:
            chance *= np.where(_days_since(self.who[visits], self.day[visits], who, day) <= ILLNESS_DAYS, ratio, 1)
        for drug, ratio in harmful.items():
            fills = self.fills[drug]
            since = _days_since(fills["who"].to_numpy(), fills["day"].to_numpy(), who, day)
            chance *= planted_ratio(ratio, since, fades)
        hit = self.rng.random(len(who)) < chance
        self.diagnoses.append(_events(who[hit], day[hit], pl.lit(TARGET_CODE)))

    def _days(self, counts: Ints) -> tuple[Ints, Ints]:
        """`who` and `day` of `counts` (subjects,) random days in each subject's stay."""
        who = np.repeat(np.arange(self.subjects), counts)
        return who, self.rng.integers(self.start[who], self.end[who])

    def _visits(self, chance: Floats | float) -> Ints:
        """The numbers of some visits, each taken with `chance`."""
        return np.flatnonzero(self.rng.random(len(self.who)) < chance)

    def _some(self, visits: Ints, chance: float) -> Ints:
        return visits[self.rng.random(len(visits)) < chance]

    def _courses(self, visits: Ints, mean_fills: float) -> tuple[Ints, Ints]:
        """`who` and `day` of fills about a month apart, in courses that begin at `visits`."""
        sizes = self.rng.geometric(1 / mean_fills, len(visits))
        refill = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        late = self.rng.integers(0, 4, len(refill)) * (refill > 0)
        return np.repeat(self.who[visits], sizes), np.repeat(self.day[visits], sizes) + refill * SUPPLY + late

    def _diagnose(self, code: str, visits: Ints, is_marker: bool) -> None:
        self.diagnoses.append(_events(self.who[visits], self.day[visits], pl.lit(code)))
        if is_marker:
            self.markers.append(code)

    def _prescribe(self, drug: str, role: str, who: Ints, day: Ints) -> None:
        self.fills[drug] = observed(_events(who, day, pl.lit(drug)), self.start, self.end)
        self.roles[drug] = role


def planted_ratio(ratio: float, since: Floats, fades: bool) -> Floats:
    """What a harmful drug multiplies the rate by, so many days after its latest fill."""
    return 1 + (ratio - 1) * (3 * np.exp(-since / 15) if fades else since <= SUPPLY)


def _events(who: Ints, day: Ints, code: pl.Expr | pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"who": who, "day": day}, schema={"who": pl.Int64, "day": pl.Int64}).with_columns(code=code)


def _days_since(event_who: Ints, event_day: Ints, who: Ints, day: Ints) -> Floats:
    """For each `who` and `day`, the days from that subject's latest earlier event, or infinity."""
    keys = np.append(-1, np.sort(event_who * STRIDE + event_day))
    latest = keys[np.searchsorted(keys, who * STRIDE + day) - 1]
    return np.where(latest // STRIDE == who, day - latest % STRIDE, np.inf)
