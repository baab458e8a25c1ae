"""Does `why` name the cause behind a proxy, and is its detectable rate ratio the one that a search finds?"""

import argparse
import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import causaldisc
from benchmarks.options import Suites, add_cache, add_count, add_seeds, add_suite, seeds
from benchmarks.simulators.causes import label, plant
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import read_json, simulated
from benchmarks.simulators.layout import CODE_COLUMNS, CONFIG, Json

_CLEAR = 3  # standard errors of the crude log ratio, from which a proxy counts as associated with the target
_SPREAD = 1.7  # the planted ratios lie up to this factor on either side of the claimed one
_NULL_SEEDS = 3  # over which the claim is averaged


def register(suites: Suites) -> None:
    parser = add_suite(suites, "why", run, __doc__)
    parser.add_argument("--only", nargs="+", choices=["proxies", *CASES], default=["proxies", *CASES])
    add_count(parser, "--subjects", 50_000, "of a cohort")
    add_count(parser, "--builds", 40, "for each detectable rate ratio")
    add_seeds(parser, 3, 31)
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    if "proxies" in options.only:
        total = Counter[str]()
        for seed in seeds(options):
            total += (counts := score_proxies(Cohort(options.subjects, seed=seed), options.cache))
            print(f"  seed {seed:<3} {_proxy_line(counts)}")
        print(f"{'proxies':10} {_proxy_line(total)}")
    for name in (name for name in CASES if name in options.only):
        claimed, actual = detectable(CASES[name], options.builds)
        print(f"{name:10} claimed {claimed:.2f}, by simulation {actual:.2f}: {claimed / actual - 1:+.0%}")


def _proxy_line(counts: Counter[str]) -> str:
    return "right cause named for {right}/{associated} associated proxies of {all}; another too: {more}".format_map(
        counts
    )


def _config(folder: Path) -> Json:
    """With absolute paths, so that nothing is written beside it."""
    config = read_json(folder / CONFIG)
    return config | {"objects": [item | {"source": str(folder / item["source"])} for item in config["objects"]]}


def score_proxies(cohort: Cohort, cache: Path) -> Counter[str]:
    config, counts = _config(simulated(cohort, cache)), Counter[str]()
    model = causaldisc.build(config).model
    for cause in plant(np.random.default_rng(cohort.seed), cohort.codes, cohort.causes).causes:
        state = f"{cause.table}.{CODE_COLUMNS[cause.table]}={label(cause.table, cause.proxy)}"
        answer = causaldisc.why(config, state, model=model)
        counts["all"] += 1
        if answer.crude_rate_ratio and math.log(answer.crude_rate_ratio) * answer.exposed.targets**0.5 >= _CLEAR:
            is_right = [label(cause.table, cause.code) in name for name in answer.explained_by]
            counts.update(associated=1, right=answer.verdict == "explained" and any(is_right), more=not all(is_right))
    return counts


class Case(NamedTuple):
    simulate: Callable[[int, float], tuple[Any, Json]]  # from a seed and a ratio: an input, and options for it
    state: str
    window: int | None = None  # days


def _events(rate: float, window: int, beside_cause: bool = False) -> Case:
    """A multiplies the rate for `window` days. `rate` is its chance a day."""

    def simulate(seed: int, ratio: float) -> tuple[Any, Json]:
        from tests.search.worlds import OBSERVED
        from tests.support import World

        world = World(seed, 3000, rates={"A": rate, "B": 0.001})
        hazard = 0.0002 + (0.003 * world.has("B", 30) if beside_cause else 0)
        return world.strike(hazard * np.where(world.has("A", window), ratio, 1)).config(**OBSERVED), {}

    return Case(simulate, "Code=A", window)


def _table(seed: int, ratio: float) -> tuple[Any, Json]:
    rng = np.random.default_rng(seed)
    columns = {name: np.where(rng.random(2000) < 0.08, "yes", "no") for name in ("A", *(f"N{k}" for k in range(20)))}
    is_ill = rng.random(2000) < 0.1 * np.where(columns["A"] == "yes", ratio, 1)
    return pl.DataFrame(columns | {"ill": is_ill}), {"target": "ill"}


CASES = {
    "rare": _events(0.0002, 30),
    "short": _events(0.002, 30),
    "long": _events(0.0005, 365),
    "beside": _events(0.002, 30, beside_cause=True),
    "table": Case(_table, "A=yes"),
}


def _claim(case: Case, seed: int) -> float:
    given, options = case.simulate(seed, 1)
    answer = causaldisc.why(given, case.state, model=causaldisc.build(given, **options).model, **options)
    in_window = (each.detectable_rate_ratio for each in answer.by_window if each.window[0] == -(case.window or 0))
    return next(in_window, answer.detectable_rate_ratio)


def _is_found(case: Case, seed: int, ratio: float) -> bool:
    given, options = case.simulate(seed, ratio)
    terms = (term for cause in causaldisc.build(given, **options).model.having("cause") for term in cause.terms)
    return any(case.state in term.id for term in terms)


def detectable(case: Case, n_builds: int) -> tuple[float, float]:
    """The ratio that `why` claims on data without an effect, and the one that builds find four times in five.

    The second is read off a logistic curve through builds with ratios around the first.
    """
    claimed = float(np.mean([_claim(case, seed) for seed in range(_NULL_SEEDS)]))
    logs = np.linspace(-1, 1, n_builds) * math.log(_SPREAD)
    is_found = np.array([_is_found(case, seed, claimed * math.exp(x)) for seed, x in enumerate(logs, _NULL_SEEDS)])
    middles, slopes = np.meshgrid(np.linspace(-1, 1, 201), np.geomspace(2, 30, 40))
    linear = slopes[..., None] * (logs - middles[..., None])
    best = np.argmax((linear * is_found - np.logaddexp(0, linear)).sum(axis=2))
    return claimed, claimed * math.exp(middles.flat[best] + math.log(4) / slopes.flat[best])
