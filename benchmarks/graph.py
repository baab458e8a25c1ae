"""Accuracy and speed of `causaldisc graph` on flat tables and events, beside its peers.

    python benchmarks/graph.py simulated   # random networks of several kinds, and pure noise
    python benchmarks/graph.py public      # the networks under $CAUSALDISC_DATASETS, beside MIIC if pyagrum is there
    python benchmarks/graph.py wide        # depth 3 on 12,678 rows by 4,932 binary columns
    python benchmarks/graph.py alarms      # the two networks of alarms under $CAUSALDISC_DATASETS
    python benchmarks/graph.py events      # random networks of events, and events that are pure noise

Times on tables are of the search alone, on a table in memory, once the compiled kernels are cached.
"""

import argparse
import importlib.util
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from causaldisc.analyses.graph.result import Graph
from causaldisc.analyses.graph.table import table_graph
from causaldisc.analyses.graph.truth import accuracy
from scipy.special import expit

import causaldisc
from causaldisc.config.graph import GraphSettings

KINDS = ("gaussian", "skewed", "lognormal", "curved", "binary", "categorical", "mixed")


def simulate(kind, columns, rows, seed, missing=0.0):
    """A table drawn from a random network with 1.5 parents a column, and the network's edges."""
    chance = np.random.default_rng(seed)
    names = [f"x{number}" for number in chance.permutation(columns)]
    values, edges = [], []
    for child in range(columns):
        parents = chance.choice(child, min(child, chance.integers(4)), replace=False)
        values.append(_draw(kind, [values[parent] for parent in parents], rows, chance))
        edges += [(names[parent], names[child]) for parent in parents]
    series = [
        pl.Series(name, np.exp(column) if kind == "lognormal" else column)
        for name, column in zip(names, values, strict=True)
    ]
    if missing:
        series = [column.scatter(np.flatnonzero(chance.random(rows) < missing), None) for column in series]
    return pl.DataFrame(series), pl.DataFrame(edges, ["cause", "effect"], orient="row")


def _draw(kind, parents, rows, chance):
    if kind == "categorical":
        levels = chance.integers(2, 5)
        tables = chance.dirichlet(np.full(levels, 0.7), [parent.max() + 1 for parent in parents])
        return (chance.random((rows, 1)) > tables[tuple(parents)].cumsum(axis=-1)[..., :-1]).sum(axis=1)
    signal = np.zeros(rows)
    for parent in parents:
        scaled = (parent - parent.mean()) / parent.std()
        bent = np.tanh(2 * scaled) + 0.3 * np.abs(scaled) if kind == "curved" else scaled
        signal += chance.choice([-1, 1]) * chance.uniform(0.3, 1.0) * bent
    if kind == "binary" or (kind == "mixed" and chance.random() < 0.5):
        return (chance.random(rows) < expit(1.5 * signal + chance.uniform(-2, 1))).astype(np.int8)
    return signal + (chance.exponential(size=rows) if kind == "skewed" else chance.normal(size=rows))


def find(table, target=None, **options):
    """The local graph of `target` or else the whole one, with the default settings."""
    return table_graph(table, target, GraphSettings(), significance=0.9, whole=target is None, **options)


def false_edges(graph, truth):
    """How many edges join two columns that the truth does not join."""
    joined = {frozenset(edge) for edge in truth.rows()}
    return sum(frozenset(edge) not in joined for edge in graph.edges.select("cause", "effect").rows())


def read_network(name):
    """A public table and its known edges."""
    folder = Path(os.environ["CAUSALDISC_DATASETS"], "networks", name)
    path = next(folder.glob("data.*"))
    return (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path), pl.read_csv(folder / "edges.csv")


def _timed(search, *arguments):
    began = time.perf_counter()
    return search(*arguments), time.perf_counter() - began


def _miic(table):
    import pyagrum

    frame = table.select(column for column in table if column.n_unique() > 1).to_pandas().astype(str).radd("s")
    learner = pyagrum.BNLearner(frame)
    learner.useMIIC()
    found, name = learner.learnPDAG(), learner.nameFromId
    rows = [(name(a), name(b), way) for way, links in ((True, found.arcs()), (False, found.edges())) for a, b in links]
    return Graph(tuple(table.columns), pl.DataFrame(rows, ["cause", "effect", "directed"], orient="row"))


def simulated():
    print("30 columns, 2,000 rows, 5 networks a line\nkind         missing  F1    false edges")
    for kind, missing in [*((kind, 0.0) for kind in KINDS), ("gaussian", 0.2), ("categorical", 0.2), ("mixed", 0.2)]:
        cases = [simulate(kind, 30, 2000, seed, missing) for seed in range(5)]
        results = [(find(table), truth) for table, truth in cases]
        f1 = np.mean([accuracy(*result).f1 for result in results])
        wrong, found = sum(false_edges(*result) for result in results), sum(len(graph.edges) for graph, _ in results)
        print(f"{kind:12} {missing:7.0%}  {f1:.2f}  {wrong} of {found}", flush=True)
    for kind in ("gaussian", "categorical", "mixed"):
        chance = np.random.default_rng(0)
        tables = (pl.DataFrame({f"x{n}": _draw(kind, [], 1000, chance) for n in range(50)}) for _ in range(100))
        print(f"{kind} noise: no edge at the target in {sum(find(t, 'x0').edges.is_empty() for t in tables)} of 100")


def public():
    for name in ("lucas", "alarm", "insurance", "hepar2", "andes", "sachs"):
        table, truth = read_network(name)
        graph, seconds = _timed(find, table)
        line = f"{name:10} F1 {accuracy(graph, truth).f1:.3f}, {false_edges(graph, truth)} false edges, {seconds:.2f} s"
        if name != "sachs" and importlib.util.find_spec("pyagrum"):
            peer, peer_seconds = _timed(_miic, table)
            line += f"; MIIC F1 {accuracy(peer, truth).f1:.3f}, {peer_seconds / seconds:.1f} times as long"
        print(line, flush=True)
    for name in ("lucap", "reged"):
        table, truth = read_network(name)
        graph, seconds = _timed(find, table, "target")
        near = graph.relatives.filter(pl.col("relation").is_in(["u", "d"]))
        true = {node for edge in truth.rows() if "target" in edge for node in edge} - {"target"}
        print(
            f"{name:10} {len(true.intersection(near['variable']))} of {len(true)} known neighbours among {len(near)}; "
            f"parents {near.filter(relation='u')['variable'].to_list()}, {seconds:.2f} s"
        )


def wide():
    table, truth = simulate("binary", 4932, 12_678, 0)
    degrees = pl.concat([truth["cause"], truth["effect"].rename("cause")]).value_counts().sort("count", "cause")
    for label, (target, degree) in (("typical", degrees.row(len(degrees) // 2)), ("busiest", degrees.row(-1))):
        graph, seconds = _timed(find, table, target)
        print(
            f"{label} target ({degree} neighbours): {len(graph.relatives)} relatives, "
            f"F1 {accuracy(graph, truth).f1:.3f}, {seconds:.2f} s",
            flush=True,
        )


def alarms():
    for name, links in (("wireless", None), ("microwave", None), ("microwave", "links.csv")):
        folder = Path(os.environ["CAUSALDISC_DATASETS"], "alarms", name)
        with tempfile.TemporaryDirectory() as out:
            began, given = time.perf_counter(), {"truth": folder / "edges.csv", "links": links and folder / links}
            result = causaldisc.graph(folder / "config.json", all=True, out=out, **given)
        print(
            f"{name} {links or ''}: {len(result.edges)} edges, {(~result.edges['directed']).sum()} undirected, "
            f"{result.accuracy}, {time.perf_counter() - began:.0f} s",
            flush=True,
        )


def simulate_events(states, linked, spread, seed, instances=600, days=700):
    """A config of events and their edges. Each of the first `linked` states follows up to two earlier ones.

    Every other state repeats itself. The instances' rates follow a gamma distribution of variance `spread`.
    """
    chance = np.random.default_rng(seed)
    busy, drawn, edges = chance.gamma(1 / spread, spread, instances), [], []
    for state in range(states):
        who = np.repeat(np.arange(instances), chance.poisson(busy * (1 if state < 10 else 10 / states)))
        parts = [np.column_stack([who, chance.integers(0, days, len(who))])]
        for cause in chance.choice(state, min(state, chance.integers(3)), replace=False) if 0 < state < linked else ():
            followed = np.repeat(drawn[cause], chance.poisson(chance.uniform(0.1, 0.5), len(drawn[cause])), axis=0)
            followed[:, 1] += chance.geometric(1 / chance.choice([3, 10, 30]), len(followed))
            parts.append(followed[followed[:, 1] < days])
            edges.append((f"s{cause}", f"s{state}"))
        first = np.concatenate(parts)
        again = np.repeat(first, chance.poisson(state % 2, len(first)), axis=0)
        again[:, 1] += chance.geometric(0.05, len(again))
        drawn.append(np.concatenate([first, again[again[:, 1] < days]]))
    frame = pl.concat(
        pl.DataFrame(own, ["id", "day"]).with_columns(code=pl.lit(f"s{k}")) for k, own in enumerate(drawn)
    )
    table = {"name": "Events", "source": frame, "parent": "People", "foreignKey": "id"}
    config = {"objects": [{"name": "People"}, table | {"timeDimension": "day", "timeUnit": "DAY"}]}
    return config | {"targetOccurrences": "every"}, pl.DataFrame(edges, ["cause", "effect"], orient="row")


def events():
    for label, spread in (("alike", 1e-6), ("busy and quiet", 1.0)):
        cases = [simulate_events(10, 10, spread, seed) for seed in range(5)]
        results = [(causaldisc.graph(config, all=True).graph, truth) for config, truth in cases]
        f1 = np.mean([accuracy(*result).f1 for result in results])
        wrong, found = sum(false_edges(*result) for result in results), sum(len(graph.edges) for graph, _ in results)
        print(f"{label} instances: F1 {f1:.2f}, {wrong} false edges of {found}", flush=True)
        for states in (5, 200):
            configs = (simulate_events(states, 0, spread, seed)[0] for seed in range(30))
            quiet = sum(causaldisc.graph(config, target="code=s0", depth=1).edges.is_empty() for config in configs)
            print(f"  noise of {states} states: no edge at the target in {quiet} of 30", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, public, wide, alarms, events)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    find(simulate("mixed", 6, 100, 0)[0])  # Loads the kernels.
    part()
