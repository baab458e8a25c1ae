"""Laboratory results and sensor readings, with rules on their values. The configs name no search space."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.simulators.database import dates, write_json, write_table
from benchmarks.simulators.layout import CONFIG

WORLDS = ("trend", "tail", "tested")
TAIL, TREND = 146.5, 0.2  # the 99th percentile of the test T0; its rise a day
DAYS, TESTS = 730, 8


def _write_frame(folder: Path, n_instances: int, table: str, targets: pl.DataFrame, **keys: object) -> None:
    """The instances, their targets (`id`, `time`), and a config with the events that lie in the folder `table`."""
    write_table(folder / "instances.parquet", pl.DataFrame({"id": np.arange(n_instances)}))
    write_table(folder / "outcomes.parquet", targets.with_columns(code=pl.lit("TARGET")))
    link = {"parent": "instances", "foreignKey": "id", "timeDimension": "time"}
    objects = [
        {"name": "instances", "source": "instances.parquet", "key": "id"},
        {"name": table, "source": table, **link},
        {"name": "outcomes", "source": "outcomes.parquet", **link},
    ]
    target = {"attribute": {"object": "outcomes", "dimension": "code"}, "selectedStates": ["TARGET"]}
    write_json(
        folder / CONFIG, {"objects": objects, "targetSelections": [target], "endOfObservation": "end_of_data", **keys}
    )


@dataclass(frozen=True)
class Labs:
    """Eight tests at visits. Hidden spells of illness triple the rate of the target, and bring five times the visits.

    trend:  the true level of T0 rises by TREND a day for 120 days. From the 40th on, the rate is six times as high.
    tail:   while the latest T0 is above TAIL, it is ten times as high.
    tested: T0 is only taken in a spell, and its value means nothing.
    With `null`, the values behave alike but do nothing.
    """

    world: str
    null: bool = False
    subjects: int = 5000
    seed: int = 1

    def write(self, folder: Path) -> None:
        rng, day, n = np.random.default_rng([self.seed, WORLDS.index(self.world)]), np.arange(DAYS), self.subjects
        since_ill = day - rng.integers(-60, 2 * DAYS, (n, 1))
        is_ill = (since_ill >= 0) & (since_ill < 60)
        who, when = np.nonzero(rng.random((n, DAYS), np.float32) < np.where(is_ill, 0.2, 0.04))
        # Each subject has a level of its own, so that a rise need not end in a high value.
        values = 100 + rng.normal(0, 19.8, (n, TESTS))[who] + rng.normal(0, 3, (len(who), TESTS))
        is_taken, factor = rng.random(values.shape) < 0.7, np.ones((n, DAYS), np.float32)
        if self.world == "trend":
            since_rise = day - rng.integers(-120, 2 * DAYS, (n, 1))
            values[:, 0] += TREND * since_rise[who, when].clip(0, 120)
            factor[(since_rise >= 40) & (since_rise < 120)] = 6
        elif self.world == "tail":
            values[:, 0] = 100 + rng.normal(0, 20, len(who))
            latest, rows = np.zeros((n, DAYS + 1), np.int64), np.flatnonzero(is_taken[:, 0])
            latest[who[rows], when[rows] + 1] = rows + 1
            factor[np.append(0, values[:, 0].round(1))[np.maximum.accumulate(latest, axis=1)[:, :DAYS]] >= TAIL] = 10
        else:
            is_taken[:, 0] &= is_ill[who, when]
        hits = rng.random((n, DAYS), np.float32) < 2e-4 * np.where(is_ill, 3, 1) * (1 if self.null else factor)
        struck, (row, test) = np.flatnonzero(hits.any(axis=1)), np.nonzero(is_taken)
        results = {"test": np.char.add("T", test.astype(str)), "value": values[is_taken].round(1)}
        write_table(folder / "labs/0.parquet", pl.DataFrame({"id": who[row], "time": dates(when[row]), **results}))
        _write_frame(folder, n, "labs", pl.DataFrame({"id": struck, "time": dates(hits[struck].argmax(axis=1))}))


@dataclass(frozen=True)
class ManyLabs:
    """100 events a subject in ten years, of 500 kinds. The cause is a T20 of 130 or more; without values, any T200."""

    subjects: int
    has_values: bool
    seed: int = 1

    def write(self, folder: Path) -> None:
        rng, part, each, days, targets = np.random.default_rng(self.seed), 50_000, 100, 3650, []
        shares, names = 1 / np.arange(10, 510), pl.Series([f"T{k}" for k in range(500)])
        for first in range(0, self.subjects, part):
            n = min(part, self.subjects - first)
            who, day = np.repeat(np.arange(n), each), np.sort(rng.integers(0, days, (n, each)), axis=1).ravel()
            test, value = (
                rng.choice(len(names), n * each, p=shares / shares.sum()),
                rng.normal(100, 20, n * each).round(1),
            )
            is_cause = (test == 20) & (value >= 130) if self.has_values else test == 200
            caused, time = np.flatnonzero(is_cause & (rng.random(n * each) < 0.05)), rng.exponential(days / 0.03, n)
            np.minimum.at(time, who[caused], day[caused] + rng.integers(1, 31, len(caused)))
            struck = np.flatnonzero(time < days)
            targets.append(pl.DataFrame({"id": first + struck, "time": dates(time[struck].astype(int))}))
            kinds = {"test": names.gather(test), "value": value} if self.has_values else {"code": names.gather(test)}
            write_table(
                folder / f"events/{first}.parquet", pl.DataFrame({"id": first + who, "time": dates(day), **kinds})
            )
        _write_frame(folder, self.subjects, "events", pl.concat(targets))


@dataclass(frozen=True)
class Sensors:
    """A wide table of hourly readings that wander. Failures recur, twenty times as often while s0 is 104 or more."""

    machines: int
    sensors: int = 50
    hours: int = 8760
    seed: int = 1

    def write(self, folder: Path) -> None:
        rng, part, hours, failures = np.random.default_rng(self.seed), 50, self.hours, []
        times = np.datetime64("2020-01-01", "us") + np.arange(hours).astype("timedelta64[h]")
        for first in range(0, self.machines, part):
            n = min(part, self.machines - first)
            values = rng.standard_normal((hours, self.sensors, n), np.float32) * np.float32(0.4)
            for hour in range(1, hours):
                values[hour] += 0.98 * values[hour - 1]
            values = (100 + values.transpose(1, 2, 0).astype(np.float64)).round(2)
            who, hour = np.nonzero(rng.random((n, hours - 1)) < 5e-4 * np.where(values[0, :, :-1] >= 104, 20, 1))
            failures.append(pl.DataFrame({"id": first + who, "time": times[hour + 1]}))
            place = {"id": first + np.repeat(np.arange(n), hours), "time": np.tile(times, n)}
            readings = {f"s{k}": values[k].ravel() for k in range(self.sensors)}
            write_table(folder / f"readings/{first}.parquet", pl.DataFrame(place | readings))
        _write_frame(folder, self.machines, "readings", pl.concat(failures), targetOccurrences="every")
