"""Runs the tests' simulations over many seeds, with and without their effect, at the default significance.

python -m benchmarks.worlds [--seeds 30] [NAME ...]
"""

import argparse
from functools import partial

import causaldisc
from tests.search import worlds

# Each simulation, and the codes that have an effect in it.
WORLDS = {
    "rare_class": (worlds.rare_class, {"C"}),
    "dose": (worlds.dose, {"A"}),
    "and_not": (worlds.and_not, {"A", "B"}),
    "three_way": (worlds.three_way, {"A", "B", "C"}),
    "delayed": (worlds.delayed, {"A"}),
    "few_codes": (worlds.busy, {"A"}),
    "frail_machines": (worlds.frail_machines, {"A"}),
    "drop_out": (worlds.drop_out, {"A"}),
    "sites": (worlds.sites, {"A"}),
    "small_sites": (partial(worlds.sites, count=300), {"A"}),
    "protective": (worlds.protective, {"A", "P"}),
}


def codes(config: dict) -> set[str]:
    variables = causaldisc.build(config).model.having("cause", "protective")
    return {state for variable in variables for term in variable.terms for state in term.states.values()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*WORLDS, "controls"])
    parser.add_argument("--seeds", type=int, default=30)
    args = parser.parse_args()
    seeds = range(100, 100 + args.seeds)
    for name in args.names:
        if name == "controls":
            configs = (worlds.protective(seed, False, alwaysReport=worlds.controls()) for seed in seeds[:5])
            reported = (causaldisc.build(config).model.having("reported") for config in configs)
            held = [sum(v.rate_ratio_interval[0] <= 1 <= v.rate_ratio_interval[1] for v in own) for own in reported]
            print(f"controls: of 100 intervals, {held} hold 1")
            continue
        world, planted = WORLDS[name]
        found = sum(planted <= codes(world(seed)) for seed in seeds[:10])
        # Without protection, that simulation still has its cause.
        false = sum(bool(codes(world(seed, False)) - ({"A"} if name == "protective" else set())) for seed in seeds)
        print(
            f"{name}: found in {found} of {len(seeds[:10])}; without the effect, {false} of {len(seeds)} report a code",
            flush=True,
        )


if __name__ == "__main__":
    main()
