"""Accuracy and speed of `causaldisc graph` on flat tables and events, beside its peers.

Times on tables are of the search alone, once the compiled loops are loaded.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

import causaldisc
from benchmarks.options import Suites, add_count, add_group, add_seeds, add_suite, public_data, seeds
from benchmarks.peers.graph import PEERS
from benchmarks.scorers.graph import GraphScore, score
from benchmarks.simulators.networks import KINDS, noise_table, simulate, simulate_events
from benchmarks.timing import Stages

WHOLE_NETWORKS = ("lucas", "alarm", "insurance", "hepar2", "andes", "sachs")
LOCAL_NETWORKS = ("lucap", "reged")  # too wide for a whole graph; each has a column "target"
CONTINUOUS_NETWORKS = ("sachs",)  # The peers take only discrete tables.
BASIC_KINDS = ("gaussian", "categorical", "mixed")  # also run with missing values, and as pure noise
MISSING = 0.2
SPREADS = {"alike": 1e-6, "busy and quiet": 1.0}  # the variance of the instances' rates


def register(suites: Suites) -> None:
    group = add_group(suites, "graph", "Accuracy and speed of `graph`.")
    for suite, noise_runs in ((simulated, 100), (events, 30)):
        parser = add_suite(group, suite.__name__, suite)
        add_seeds(parser, count=5, first=0)
        add_count(parser, "--noise-runs", noise_runs)
    parser = add_suite(group, "public", public)
    networks = (*WHOLE_NETWORKS, *LOCAL_NETWORKS)
    parser.add_argument("--only", nargs="+", choices=networks, default=networks)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["miic"], help="(default: miic)")
    parser = add_suite(group, "wide", wide)
    add_count(parser, "--rows", 12_678)
    add_count(parser, "--columns", 4932)
    add_suite(group, "alarms", alarms)


def search(table: pl.DataFrame, target: str | None = None, **options: Any) -> Any:
    """The local graph of `target` or else the whole one, with the default settings."""
    return causaldisc.graph(table, target=target, all=target is None, **options).graph


def false_edges(graph: Any, truth: pl.DataFrame) -> int:
    return score(graph.edges, truth).false


def read_network(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A public table and its known edges."""
    folder = public_data("networks", name)
    path = next(folder.glob("data.*"))
    return (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path), pl.read_csv(folder / "edges.csv")


def simulated(options: argparse.Namespace) -> None:
    """Random networks of several kinds, of 30 columns and 2,000 rows, and pure noise."""
    for kind, missing in [*((kind, 0.0) for kind in KINDS), *((kind, MISSING) for kind in BASIC_KINDS)]:
        cases = (simulate(kind, 30, 2000, seed, missing) for seed in seeds(options))
        print(f"{kind:12} {missing:3.0%} missing:", _summary([score(search(t).edges, truth) for t, truth in cases]))
    for kind in BASIC_KINDS:
        rng = np.random.default_rng(options.first_seed)
        quiet = sum(search(noise_table(kind, 50, 1000, rng), "x0").edges.is_empty() for _ in range(options.noise_runs))
        print(f"{kind} noise: no edge at the target in {quiet} of {options.noise_runs}")


def events(options: argparse.Namespace) -> None:
    """Random networks of events, and events that are pure noise."""
    noise_seeds = range(options.first_seed, options.first_seed + options.noise_runs)
    for name, spread in SPREADS.items():
        cases = (simulate_events(10, 10, spread, seed) for seed in seeds(options))
        scores = [score(causaldisc.graph(config, all=True).edges, truth) for config, truth in cases]
        print(f"{name} instances: {_summary(scores)}")
        for states in (5, 200):
            configs = (simulate_events(states, 0, spread, seed)[0] for seed in noise_seeds)
            quiet = sum(causaldisc.graph(config, target="code=s0", depth=1).edges.is_empty() for config in configs)
            print(f"  noise of {states} states: no edge at the target in {quiet} of {options.noise_runs}")


def public(options: argparse.Namespace) -> None:
    """The tables under $CAUSALDISC_DATASETS/networks, beside the peers that are installed."""
    public_data("networks")
    peers = [name for name in options.peers if PEERS[name].is_installed]
    for name in sorted(set(options.peers) - set(peers)):
        print(f"The peer {name} is left out. For it, pip install {PEERS[name].package}.")
    _load_loops()
    for name in options.only:
        table, truth = read_network(name)
        if name in LOCAL_NETWORKS:
            print(f"{name:10} {_neighbours(table, truth)}")
        else:
            print(f"{name:10} {_beside_peers(table, truth, [] if name in CONTINUOUS_NETWORKS else peers)}")


def wide(options: argparse.Namespace) -> None:
    """Depth 3 on a wide table of binary columns."""
    _load_loops()
    table, truth = simulate("binary", options.columns, options.rows, 0)
    degrees = pl.concat([truth["cause"], truth["effect"].rename("cause")]).value_counts().sort("count", "cause")
    for name, (target, degree) in (("typical", degrees.row(len(degrees) // 2)), ("busiest", degrees.row(-1))):
        result = causaldisc.graph(table, target=target, truth=truth, progress=(stages := Stages()))
        print(
            f"{name} target ({degree} neighbours): {len(result.relatives)} relatives, "
            f"F1 {result.accuracy.f1:.3f}, {stages.seconds['Searching']:.2f} s"
        )


def alarms(options: argparse.Namespace) -> None:
    """The two networks of events under $CAUSALDISC_DATASETS/alarms."""
    for name, has_links in (("wireless", False), ("microwave", False), ("microwave", True)):
        folder = public_data("alarms", name)
        files = {"truth": folder / "edges.csv", "links": folder / "links.csv" if has_links else None}
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            result = causaldisc.graph(folder / "config.json", all=True, out=out, **files)
        print(
            f"{name}{', with links' if has_links else ''}: {len(result.edges)} edges, "
            f"{(~result.edges['directed']).sum()} undirected, precision {result.accuracy.precision:.2f}, "
            f"recall {result.accuracy.recall:.2f}, F1 {result.accuracy.f1:.2f}, {time.perf_counter() - began:.0f} s"
        )


def _load_loops() -> None:
    for kind in ("binary", *BASIC_KINDS):
        search(simulate(kind, 8, 300, 0)[0])


def _summary(scores: Sequence[GraphScore]) -> str:
    false, edges = sum(scored.false for scored in scores), sum(scored.edges for scored in scores)
    return f"F1 {statistics.mean(scored.f1 for scored in scores):.2f}, {false} false edges of {edges}"


def _beside_peers(table: pl.DataFrame, truth: pl.DataFrame, peers: Sequence[str]) -> str:
    scored = score(search(table, progress=(stages := Stages())).edges, truth)
    seconds = stages.seconds["Searching"]
    parts = [f"F1 {scored.f1:.3f}, {scored.false} false edges, {seconds:.2f} s"]
    for name in peers:
        began = time.perf_counter()
        edges = PEERS[name].edges(table)
        ratio = (time.perf_counter() - began) / seconds
        parts.append(f"{name} F1 {score(edges, truth).f1:.3f}, {ratio:.1f} times as long")
    return "; ".join(parts)


def _neighbours(table: pl.DataFrame, truth: pl.DataFrame) -> str:
    relatives = search(table, "target", progress=(stages := Stages())).relatives
    parents, children = (relatives.filter(relation=way)["variable"].to_list() for way in ("u", "d"))
    known = {node for edge in truth.rows() if "target" in edge for node in edge} - {"target"}
    return (
        f"{len(known.intersection(parents + children))} of {len(known)} known neighbours among "
        f"{len(parents + children)}; parents {parents}, {stages.seconds['Searching']:.2f} s"
    )
