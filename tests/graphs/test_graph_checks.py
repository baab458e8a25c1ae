"""Closeness and precedence decide which edges into the target stand, and which get an arrow."""

import numpy as np

import causaldisc
from tests.support import TARGET, World


def edges(world, hazard):
    """Adds the target, which A also brings on. Says, for each state joined to it, whether that is by an arrow."""
    world.strike(hazard + 0.05 * world.has("A", 7), every=True)
    rows = causaldisc.graph(world.config(targetOccurrences="every"), depth=1).edges.select(
        "cause", "effect", "directed"
    )
    return {effect if cause == TARGET else cause: directed for cause, effect, directed in rows.rows()}


def test_a_state_that_only_shares_its_instances_with_the_target_gets_no_edge(seed):
    world = World(seed, 600, rates={"A": 0.002}, noise=3)
    is_frail = world.rng.random(world.n) < 0.1
    world.scatter("D", 0.02 * is_frail)
    assert edges(world, 0.0003 + 0.003 * is_frail[:, None]) == {"A": True}


def test_a_state_that_is_as_often_just_after_the_target_as_before_gets_an_edge_but_no_arrow(seed):
    world = World(seed, 600, rates={"A": 0.002}, noise=3)
    who, day = world.rng.integers(0, world.n, 800), world.rng.integers(0, 700, 800)
    for code in ("D", TARGET):
        world.add(code, who, day + world.rng.integers(0, 20, len(who)))
    assert edges(world, 0.0003) == {"A": True, "D": False}


def test_a_state_that_precedes_the_target_keeps_its_edge_though_it_is_no_closer_than_by_chance(seed):
    """B comes so often, until it stops for good, that random times would put one in any window too."""
    world = World(seed, 1500, rates={"A": 0.002}, noise=3)
    stop = world.rng.integers(200, 500, (world.n, 1)) * (world.rng.random((world.n, 1)) < 0.3)
    world.add("B", *np.nonzero((world.rng.random((world.n, world.days)) < 0.3) & (np.arange(world.days) < stop)))
    assert edges(world, 0.0003 + 0.01 * world.has("B", 90)) == {"A": True, "B": True}
