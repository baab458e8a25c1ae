"""Tables and events drawn from random causal networks, with the networks' edges."""

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit

from benchmarks.simulators.database import Floats, Ints
from benchmarks.simulators.layout import Json

KINDS = ("gaussian", "skewed", "lognormal", "curved", "binary", "categorical", "mixed")


def simulate(kind: str, columns: int, rows: int, seed: int, missing: float = 0.0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A table drawn from a random network with 1.5 parents a column, and the network's edges."""
    rng = np.random.default_rng(seed)
    names = [f"x{number}" for number in rng.permutation(columns)]
    values, edges = [], []
    for child in range(columns):
        parents = rng.choice(child, min(child, rng.integers(4)), replace=False)
        values.append(_draw(kind, [values[parent] for parent in parents], rows, rng))
        edges += [(names[parent], names[child]) for parent in parents]
    series = [
        pl.Series(name, np.exp(column) if kind == "lognormal" else column)
        for name, column in zip(names, values, strict=True)
    ]
    if missing:
        series = [column.scatter(np.flatnonzero(rng.random(rows) < missing), None) for column in series]
    return pl.DataFrame(series), pl.DataFrame(edges, ["cause", "effect"], orient="row")


def _draw(kind: str, parents: list[Floats | Ints], rows: int, rng: Generator) -> Floats | Ints:
    """(rows,) a column that depends on its `parents` in the way of `kind`."""
    if kind == "categorical":
        levels = rng.integers(2, 5)
        tables = rng.dirichlet(np.full(levels, 0.7), [parent.max() + 1 for parent in parents])
        return (rng.random((rows, 1)) > tables[tuple(parents)].cumsum(axis=-1)[..., :-1]).sum(axis=1)
    signal = np.zeros(rows)
    for parent in parents:
        scaled = (parent - parent.mean()) / parent.std()
        bent = np.tanh(2 * scaled) + 0.3 * np.abs(scaled) if kind == "curved" else scaled
        signal += rng.choice([-1, 1]) * rng.uniform(0.3, 1.0) * bent
    if kind == "binary" or (kind == "mixed" and rng.random() < 0.5):
        return (rng.random(rows) < expit(1.5 * signal + rng.uniform(-2, 1))).astype(np.int8)
    return signal + (rng.exponential(size=rows) if kind == "skewed" else rng.normal(size=rows))


def noise_table(kind: str, columns: int, rows: int, rng: Generator) -> pl.DataFrame:
    """Independent columns x0, x1 and so on."""
    return pl.DataFrame({f"x{number}": _draw(kind, [], rows, rng) for number in range(columns)})


def simulate_events(
    states: int, linked: int, spread: float, seed: int, instances: int = 600, days: int = 700
) -> tuple[Json, pl.DataFrame]:
    """A config of events and their edges. Each of the first `linked` states follows up to two earlier ones.

    Every other state repeats itself. The instances' rates follow a gamma distribution of variance `spread`.
    """
    rng = np.random.default_rng(seed)
    busy, drawn, edges = rng.gamma(1 / spread, spread, instances), [], []
    for state in range(states):
        who = np.repeat(np.arange(instances), rng.poisson(busy * (1 if state < 10 else 10 / states)))
        parts = [np.column_stack([who, rng.integers(0, days, len(who))])]
        for cause in rng.choice(state, min(state, rng.integers(3)), replace=False) if 0 < state < linked else ():
            followed = np.repeat(drawn[cause], rng.poisson(rng.uniform(0.1, 0.5), len(drawn[cause])), axis=0)
            followed[:, 1] += rng.geometric(1 / rng.choice([3, 10, 30]), len(followed))
            parts.append(followed[followed[:, 1] < days])
            edges.append((f"s{cause}", f"s{state}"))
        first = np.concatenate(parts)
        again = np.repeat(first, rng.poisson(state % 2, len(first)), axis=0)
        again[:, 1] += rng.geometric(0.05, len(again))
        drawn.append(np.concatenate([first, again[again[:, 1] < days]]))
    frame = pl.concat(
        pl.DataFrame(rows, ["id", "day"]).with_columns(code=pl.lit(f"s{k}")) for k, rows in enumerate(drawn)
    )
    table = {"name": "Events", "source": frame, "parent": "People", "foreignKey": "id"}
    config = {"objects": [{"name": "People"}, table | {"timeDimension": "day", "timeUnit": "DAY"}]}
    return config | {"targetOccurrences": "every"}, pl.DataFrame(edges, ["cause", "effect"], orient="row")
