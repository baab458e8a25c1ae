"""The tests' own simulations over many seeds, at the default significance."""

import argparse
from dataclasses import dataclass, field

import causaldisc
from benchmarks.options import Suites, add_seeds, add_suite, require, seeds
from benchmarks.simulators.layout import Json

SEEDS_WITH_EFFECT, SEEDS_OF_CONTROLS = 10, 5  # at most


@dataclass(frozen=True)
class World:
    simulation: str  # a function of tests.search.worlds
    planted: tuple[str, ...] = ("A",)  # the codes that have an effect
    remaining: tuple[str, ...] = ()  # those that keep theirs in the runs without the effect
    options: Json = field(default_factory=dict)


WORLDS = {
    "rare_class": World("rare_class", ("C",)),
    "dose": World("dose"),
    "and_not": World("and_not", ("A", "B")),
    "three_way": World("three_way", ("A", "B", "C")),
    "delayed": World("delayed"),
    "few_codes": World("busy"),
    "frail_machines": World("frail_machines"),
    "drop_out": World("drop_out"),
    "sites": World("sites"),
    "small_sites": World("sites", options={"count": 300}),
    "protective": World("protective", ("A", "P"), remaining=("A",)),
}


def register(suites: Suites) -> None:
    parser = add_suite(suites, "worlds", run)
    parser.add_argument("--only", nargs="+", choices=[*WORLDS, "controls"], default=[*WORLDS, "controls"])
    add_seeds(parser, count=30, first=100)


def run(options: argparse.Namespace) -> None:
    """The tests' simulations, with and without their effect, and negative controls."""
    require("pytest")
    for name in options.only:
        print(f"{name}:", _controls(seeds(options)) if name == "controls" else _recovery(WORLDS[name], seeds(options)))


def _recovery(world: World, seeds: range) -> str:
    from tests.search import worlds

    def codes(seed: int, effect: bool) -> set[str]:
        config = getattr(worlds, world.simulation)(seed, effect, **world.options)
        variables = causaldisc.build(config).model.having("cause", "protective")
        return {state for variable in variables for term in variable.terms for state in term.states.values()}

    found = [codes(seed, True).issuperset(world.planted) for seed in seeds[:SEEDS_WITH_EFFECT]]
    false = sum(bool(codes(seed, False).difference(world.remaining)) for seed in seeds)
    return f"found in {sum(found)} of {len(found)}; without the effect, {false} of {len(seeds)} report a code"


def _controls(seeds: range) -> str:
    from tests.search import worlds

    controls, held = worlds.controls(), []
    for seed in seeds[:SEEDS_OF_CONTROLS]:
        reported = causaldisc.build(worlds.protective(seed, False, alwaysReport=controls)).model.having("reported")
        held.append(sum(low <= 1 <= high for low, high in (variable.rate_ratio_interval for variable in reported)))
    return f"of {len(controls)} intervals, {held} hold 1"
