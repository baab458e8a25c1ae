"""Small simulated databases, worked out day by day without any of the product's code."""

import datetime as dt
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parent.parent
DAY_ZERO = dt.date(2015, 1, 1)
TARGET = "T"


def datasets():
    """The folder of public data, for tests that skip without it."""
    if not os.environ.get("CAUSALDISC_DATASETS"):
        pytest.skip("CAUSALDISC_DATASETS is not set")
    return Path(os.environ["CAUSALDISC_DATASETS"])


def ref(dimension, object="Events", **more):
    return {"object": object, "dimension": dimension, **more}


def select(dimension, *states, object="Events", **more):
    return {"attribute": ref(dimension, object), **({"selectedStates": list(states)} if states else {}), **more}


def states(result, role="cause"):
    """The states of each variable of a build, as sorted tuples."""
    variables = result.model.having(role)
    return sorted(tuple(sorted(s for t in v.terms for s in t.states.values() or [t.dimension])) for v in variables)


class World:
    """People(Id, Sex, Age, Site, Since, Until) and Events(Id, Date, Code, Dose), with 40 codes of noise.

    `rates` gives further codes, each with its chance a day. `strike` then adds the target.
    """

    def __init__(self, seed=0, n=3000, days=730, rates=None, noise=40):
        self.rng, self.n, self.days = np.random.default_rng(seed), n, days
        self.sex, self.age = self.rng.choice(["f", "m"], n), self.rng.integers(20, 90, n)
        self.site, self.until = self.rng.integers(0, 5, n), np.full(n, days - 1)
        self.parts = []
        for code, rate in ({f"N{k:02}": 0.03 / noise for k in range(noise)} | (rates or {})).items():
            self.scatter(code, rate)

    def add(self, code, who, day):
        dose = self.rng.choice([10.0, 20.5, 50.0], len(who))
        self.parts.append(
            pl.DataFrame({"Id": who, "day": day, "Code": pl.Series([code] * len(who), dtype=str), "Dose": dose})
        )

    def scatter(self, code, rate):
        """`rate` is one chance a day, or one for each person."""
        who = np.repeat(np.arange(self.n), self.rng.poisson(np.broadcast_to(rate, self.n) * self.days))
        self.add(code, who, self.rng.integers(0, self.days, len(who)))

    def total(self, codes, far, near=0, of=None):
        """(people, days): the count, or the sum `of` a column, of events over `near` and up to `far` days old."""
        own = pl.concat(self.parts).filter(pl.col("Code").is_in([codes] if isinstance(codes, str) else codes))
        daily = np.zeros((self.n, self.days + far + 2), np.float32)
        for age, sign in ((near + 1, 1), (far + 1, -1)):
            np.add.at(
                daily, (own["Id"].to_numpy(), own["day"].to_numpy() + age), sign * (own[of].to_numpy() if of else 1)
            )
        return daily.cumsum(axis=1)[:, : self.days]

    def has(self, codes, far, near=0):
        return self.total(codes, far, near) > 0

    def strike(self, hazard, every=False):
        """Adds the target, with this chance for each person and day."""
        hits = self.rng.random((self.n, self.days), np.float32) < hazard
        who, day = np.nonzero(hits if every else hits & (hits.cumsum(axis=1, dtype=np.int16) == 1))
        self.add(TARGET, who, day)
        return self

    @property
    def people(self):
        columns = {"Id": np.arange(self.n), "Sex": self.sex, "Age": self.age, "Site": [f"site {k}" for k in self.site]}
        return pl.DataFrame(columns).with_columns(
            Since=DAY_ZERO, Until=DAY_ZERO + pl.duration(days=pl.Series(self.until))
        )

    @property
    def events(self):
        events = pl.concat(self.parts)
        events = events.filter(events["day"].to_numpy() <= self.until[events["Id"].to_numpy()]).sort(
            "Id", "day", "Code"
        )
        return events.select("Id", (DAY_ZERO + pl.duration(days="day")).alias("Date"), "Code", "Dose")

    def config(self, people=None, events=None, on_events=None, **keys):
        """A config with the frames as its sources. `on_events` adds keys to that object."""
        return {
            "objects": [
                {"name": "People", "source": self.people if people is None else people, "key": "Id"},
                {
                    "name": "Events",
                    "source": self.events if events is None else events,
                    "parent": "People",
                    "foreignKey": "Id",
                    "timeDimension": "Date",
                    **(on_events or {}),
                },
            ],
            "targetSelections": [select("Code", TARGET)],
            **keys,
        }

    def write(self, folder, suffix="parquet", **keys):
        """Writes the tables and their config, and gives the config's path."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("people", "events"):
            getattr(getattr(self, name), f"write_{suffix}")(folder / f"{name}.{suffix}")
        path = folder / "config.json"
        path.write_text(json.dumps(self.config(f"people.{suffix}", f"events.{suffix}", **keys)))
        return path


def one_cause(seed=0, **size):
    """A raises the hazard for 30 days."""
    world = World(seed, rates={"A": 0.001}, **size)
    return world.strike(0.00005 + 0.004 * world.has("A", 30))
