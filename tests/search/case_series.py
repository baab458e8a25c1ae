"""Children who all had the target, simulated day by day. Its rate peaks sharply at the age of the vaccinations."""

import numpy as np
import polars as pl

from tests.support import DAY_ZERO, ref, select

DAYS, WINDOW = 400, 7
AGE = np.arange(DAYS)


class CaseSeries:
    """V multiplies the rate by `ratio` for a week. W is given at the same ages, and ten codes of noise at any.

    `repeats` is the mean number of a child's targets beyond the first.
    """

    def __init__(self, seed, ratio=1.0, n=500, repeats=0.0):
        self.rng = rng = np.random.default_rng(seed)
        self.n, self.parts, pool = n, [], 4 * n
        since, until = rng.integers(0, 80, pool), rng.integers(150, DAYS, pool)
        given = {code: rng.normal(95, 12, pool).round().astype(int) for code in "VW"}
        given = {code: np.where(rng.random(pool) < 0.7, day, DAYS) for code, day in given.items()}
        rate = (0.3 + 4 * np.exp(-(((AGE - 100) / 25) ** 2))) * (since[:, None] < AGE) * (until[:, None] >= AGE)
        rate *= np.where((given["V"][:, None] < AGE) & (given["V"][:, None] + WINDOW >= AGE), ratio, 1)
        # Those with a higher rate are likelier to be cases, and the vaccinated are also the frail.
        chance = rate.sum(axis=1) * np.where(given["V"] < DAYS, 3, 1)
        cases = rng.choice(pool, n, p=chance / chance.sum())
        self.since, self.until, self.born = since[cases], until[cases], rng.integers(0, 1000, n)
        who = np.repeat(np.arange(n), 1 + rng.poisson(repeats, n))
        cumulative = rate[cases[who]].cumsum(axis=1)
        days = (cumulative < rng.random((len(who), 1)) * cumulative[:, -1:]).sum(axis=1)
        self.first = np.full(n, DAYS)
        np.minimum.at(self.first, who, days)
        self.targets = who, days
        self.add("T", who, days)
        for code, day in given.items():
            self.add(code, np.arange(n), day[cases])
        for k in range(10):
            self.scatter(f"N{k}", 0.002)

    def add(self, code, who, day):
        self.parts.append(pl.DataFrame({"Id": who, "Day": day, "Code": code}).filter(day <= self.until[who]))
        return self

    def scatter(self, code, rate, after=None):
        """`after` is the rate once the child has had the target, where that changes it."""
        chance = np.where(self.first[:, None] < AGE, rate if after is None else after, rate)
        return self.add(code, *np.nonzero(self.rng.random((self.n, DAYS)) < chance))

    def with_bursts(self):
        """Four in ten targets soon have a second, and C is recorded after most targets."""
        who, days = self.targets
        is_repeated = self.rng.random(len(who)) < 0.4
        again = who[is_repeated], days[is_repeated] + self.rng.geometric(0.1, is_repeated.sum())
        who, days = np.append(who, again[0]), np.append(days, again[1])
        is_recorded = self.rng.random(len(who)) < 0.7
        return self.add("T", *again).add("C", who[is_recorded], days[is_recorded] + 1)

    def config(self, with_dates=False, **keys):
        """Time is in days of age or, `with_dates`, on the calendar."""
        children = pl.DataFrame({"Id": np.arange(self.n), "Since": self.since, "Until": self.until, "Born": 0})
        events, unit = pl.concat(self.parts), {"timeUnit": "DAY"}
        if with_dates:
            born = pl.lit(pl.Series(self.born)).gather(pl.col("Id"))
            children, events = (
                table.with_columns((DAY_ZERO + pl.duration(days=born + pl.col(name))).alias(name) for name in names)
                for table, names in ((children, ["Since", "Until", "Born"]), (events, ["Day"]))
            )
            unit, keys = {}, {"birthDimension": ref("Born", "Children")} | keys
        link = {"parent": "Children", "foreignKey": "Id", "timeDimension": "Day"}
        return {
            "objects": [
                {"name": "Children", "source": children, "key": "Id", **unit},
                {"name": "Events", "source": events, **link, **unit},
            ],
            "startOfLifeDimension": ref("Since", "Children"),
            "endOfLifeDimension": ref("Until", "Children"),
            "targetSelections": [select("Code", "T")],
            **keys,
        }


def given(dimension, state, window, object="Events"):
    """An entry of finalVariableSet: one state in one window."""
    return {"terms": [{"object": object, "states": {dimension: state}, "window": window, "atLeast": 1}]}
