"""What the two claims databases, cohort and traps, share besides their causes: patients, harmless codes, the config."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.simulators.causes import Plan, earliest, events, label
from benchmarks.simulators.database import Floats, Ints, base_config, dates, observed, patient_column
from benchmarks.simulators.layout import CODE_COLUMNS, DAYS, MARGIN, THRESHOLDS, WINDOWS, Json

OLD_AGE = 60
REGIONS = 16
CHRONIC_CODES = 4  # a subject has this many codes that keep coming back
CHRONIC_SHARE = 0.3  # and they make up this share of its events
STAND_IN = 0  # the code that is recorded in the place of one that is not in use yet, or is of the old
EARLY_SIGN_SHARE = 0.5  # of the targets


@dataclass(frozen=True)
class Subjects:
    """Each array is (subjects,)."""

    start: Ints  # the first day observed
    end: Ints  # the day after the last
    activity: Floats  # a factor on the rate of visits, 1 on average
    age: Ints

    def __len__(self) -> int:
        return len(self.start)


def enrol(rng: Generator, count: int, mean_stay: Ints | int, activity_shape: float) -> Subjects:
    """Subjects who enter at any time, and stay 200 days and `mean_stay` more on average."""
    start = rng.integers(0, DAYS - 400, count)
    end = np.minimum(start + 200 + rng.exponential(mean_stay, count).astype(int), DAYS)
    return Subjects(start, end, rng.gamma(activity_shape, 1 / activity_shape, count), rng.integers(18, 90, count))


def random_days(rng: Generator, subjects: Subjects, expected: Floats) -> tuple[Ints, Ints]:
    """`who` and `day` of a Poisson process over each subject's stay, with `expected` (subjects,) points."""
    who = np.repeat(np.arange(len(subjects)), rng.poisson(expected))
    return who, rng.integers(subjects.start[who], subjects.end[who])


def is_of_the_old(code: Ints) -> np.ndarray:
    return code % 13 == 5


def harmless_events(
    rng: Generator, who: Ints, day: Ints, per_visit: Ints | int, *, age: Ints, codes: int, plan: Plan
) -> pl.DataFrame:
    """Zipf-distributed codes at the visits. Some are chronic, some come into use late, and some are of the old."""
    weight = 1 / (np.arange(codes) + 8.0)
    weight[plan.reserved_codes] = 0
    cumulative = np.cumsum(weight / weight.sum())

    def draw(size: int | tuple[int, int]) -> Ints:
        return np.minimum(np.searchsorted(cumulative, rng.random(size)), codes - 1)

    who, day = np.repeat(who, per_visit), np.repeat(day, per_visit)
    chronic = draw((len(age), CHRONIC_CODES))[who, rng.integers(0, CHRONIC_CODES, len(who))]
    code = np.where(rng.random(len(who)) < CHRONIC_SHARE, chronic, draw(len(who)))
    not_yet_in_use = (code % 17 == 3) & (day < DAYS * 0.6)
    too_young = is_of_the_old(code) & (age[who] < OLD_AGE)
    code[not_yet_in_use | too_young] = STAND_IN
    return events(who, day, code)


def next_visit(onset: Ints, who: Ints, day: Ints) -> Ints:
    """(subjects,) the first visit on or after each subject's `onset`, or NEVER."""
    is_later = day >= onset[who]
    return earliest(len(onset), who[is_later], day[is_later])


def recorded_events(table: str, parts: list[pl.DataFrame], subjects: Subjects) -> pl.DataFrame:
    """The events of `parts` that fall in their subject's stay, in order and with their codes as text."""
    kept = observed(pl.concat(parts), subjects.start, subjects.end).sort("who", "day", "code")
    labels = pl.Series([label(table, code) for code in range((kept["code"].max() or 0) + 1)])
    return kept.with_columns(code=labels.gather(kept["code"]))


def patient_table(rng: Generator, subjects: Subjects, first_id: int = 0) -> pl.DataFrame:
    count = len(subjects)
    return pl.DataFrame(
        {
            "PatientID": first_id + np.arange(count),
            "Gender": rng.choice(["female", "male"], count),
            "Age": subjects.age,
            "Region": rng.choice([f"region {k}" for k in range(REGIONS)], count),
            "EnrolledSince": dates(subjects.start),
            "EnrolledUntil": dates(subjects.end),
        }
    )


def claims_config(name: str, plan: Plan) -> Json:
    spaces = [
        {"object": "Patients", "inclusionPattern": ["Gender", "Age", "Region"]},
        *({"object": table, "inclusionPattern": [column]} for table, column in CODE_COLUMNS.items()),
    ]
    return base_config(name, "{}/*.parquet", label("Diagnoses", plan.target)) | {
        "predictiveModelObject": "Patients",
        "endOfLifeDimension": patient_column("EnrolledUntil"),
        "predictOnRelativeTimeWithMarginOf": MARGIN,
        "relativeIndependentEventsPeriod": WINDOWS[-1],
        "processTimeScale": "DAY",
        "relativeTimeAttributeConfiguration": {
            "creationMode": "IRREGULAR",
            "baseUnit": "DAY",
            "upperBinBoundaryIncluded": False,
            "binBoundariesInBaseUnits": [[*(-window for window in reversed(WINDOWS)), 0]],
        },
        "generateInteractions": True,
        "maxDegreeInteractions": 2,
        "independentVariableSets": [{"defaultThresholds": list(THRESHOLDS), "autoSpaceDefinitions": spaces}],
    }
