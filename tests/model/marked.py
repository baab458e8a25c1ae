"""A simulation with a cause, an early sign and two groups of markers, and the variables that describe it."""

import numpy as np

from tests.support import World, ref

LIFE = {"startOfLifeDimension": ref("Since", "People"), "endOfLifeDimension": ref("Until", "People")}
LASTING, BRIEF = ("L1", "L2", "L3", "L4"), ("B1", "B2")


def marked_world(seed=0, n=5000, hidden=1.0, sign=1.0):
    """An unrecorded trait (codes L) and an unrecorded illness of 30 days (codes B) multiply the rate.

    A raises it for 90 days. Most targets are heralded by S in the week before. `hidden` and `sign` scale those effects.
    """
    world = World(seed, n, rates={"A": 0.001, "S": 0.00005, "ILL": 0.002})
    has_trait = world.rng.random(n) < 0.2
    for code in LASTING:
        world.scatter(code, 0.003 * has_trait + 0.00005)
    illnesses, is_ill = world.parts[-len(LASTING) - 1], world.has("ILL", 30)
    world.parts = [part for part in world.parts if part is not illnesses]
    for code in BRIEF:
        recorded = illnesses.filter(world.rng.random(len(illnesses)) < 0.7)
        world.add(code, recorded["Id"].to_numpy(), recorded["day"].to_numpy())
    ratio = (1 + 3 * hidden * has_trait[:, None]) * (1 + 5 * hidden * is_ill) * (1 + 5 * world.has("A", 90))
    world.hazard = 0.00008 * ratio
    world.strike(world.hazard)
    heralded = world.parts[-1].filter(world.rng.random(len(world.parts[-1])) < 0.5 * sign)
    days = heralded["day"].to_numpy() - world.rng.integers(1, 8, len(heralded))
    world.add("S", heralded["Id"].to_numpy(), np.maximum(days, 0))
    return world


def given(code, far, role="cause", **more):
    return {
        "role": role,
        "terms": [{"object": "Events", "states": {"Code": code}, "window": [far, 0], "atLeast": 1}],
    } | more


VARIABLES = [
    given("A", -90),
    given("S", -7, "sign"),
    *(given(code, None, "marker", group=1) for code in LASTING),
    *(given(code, -30, "marker", group=2) for code in BRIEF),
]
