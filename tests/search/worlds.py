"""Simulations with one kind of cause each. Each gives a config; without `effect`, no code has any."""

import numpy as np

from tests.support import World, ref, select

BASE = 0.0002
OBSERVED = {"startOfLifeDimension": ref("Since", "People"), "endOfLifeDimension": ref("Until", "People")}


def space(**options):
    return {"independentVariableSets": {"autoSpaceDefinitions": {"object": "Events", **options}}}


def rare_class(seed, effect=True):
    members = [f"C{k:02}" for k in range(40)]
    world = World(seed, 6000, rates=dict.fromkeys(members, 0.000012))
    world.strike(BASE + effect * 0.0012 * world.has(members, 90))
    return world.config(on_events={"catalogues": {"dimension": "Code", "prefixLengths": [1]}}, **OBSERVED)


def one_member(seed, effect=True):
    world = World(seed, 4000, rates={"C1": 0.001, "C2": 0.001, "C3": 0.0002})
    world.strike(BASE + effect * 0.002 * world.has("C1", 90))
    return world.config(on_events={"catalogues": {"dimension": "Code", "prefixLengths": [1]}}, **OBSERVED)


def dose(seed, effect=True):
    world = World(seed, 4000, rates={"A": 0.008})
    world.strike(BASE + effect * 0.003 * (world.total("A", 90, of="Dose") >= 70))
    sums = [{"type": "COUNT"}, {"type": "SUM", "dimension": "Dose"}]
    return world.config(**space(aggregations=sums), **OBSERVED)


def and_not(seed, effect=True):
    world = World(seed, 4000, rates={"A": 0.002, "B": 0.006})
    world.strike(BASE + effect * 0.004 * (world.has("A", 30) & ~world.has("B", 90)))
    return world.config(**space(allowNegations=True), generateInteractions=True, **OBSERVED)


def three_way(seed, effect=True):
    world = World(seed, 5000, rates=dict.fromkeys("ABC", 0.002))
    world.strike(BASE + effect * 0.008 * (world.has("A", 90) & world.has("B", 90) & world.has("C", 90)))
    return world.config(generateInteractions=True, maxDegreeInteractions=3, **OBSERVED)


def hidden_pair(seed, effect=True):
    """So few targets come of the pair that neither part shows alone."""
    world = World(seed, 6000, rates=dict.fromkeys("AB", 0.001))
    world.strike(0.001 + effect * 0.02 * (world.has("A", 30) & world.has("B", 30)))
    return world.config(generateInteractions=True, **OBSERVED)


def delayed(seed, effect=True):
    world = World(seed, 4000, 1100, rates={"A": 0.0005})
    return world.strike(BASE + effect * 0.001 * world.has("A", 365, 90)).config(**OBSERVED)


def busy(seed, effect=True, codes=5, every=False):
    """A few codes, and people who get more of all of them and of the target."""
    world = World(seed, 300 if every else 5000, noise=1)
    world.parts.clear()
    activity = world.rng.gamma(3, 1 / 3, world.n)
    for code in "ABCDEFGHIJKLMNOPQRSU"[:codes]:
        world.scatter(code, 0.004 * activity)
    world.strike(BASE * (20 if every else 2) * activity[:, None] + effect * 0.02 * world.has("A", 7), every)
    return world.config(targetOccurrences="every" if every else "first", **OBSERVED)


def frail_machines(seed, effect=True):
    """Each machine has a rate of failure of its own, and pet codes that say nothing about it."""
    world = World(seed, 60, rates={"A": 0.005})
    for k in range(30):
        world.scatter(f"P{k}", 0.03 * (np.arange(world.n) == k))
    world.strike(0.01 * world.rng.gamma(1.5, 1, (world.n, 1)) + effect * 0.06 * world.has("A", 7), every=True)
    return world.config(targetOccurrences="every", **OBSERVED)


def drop_out(seed, effect=True):
    """New users, whose hazard falls with time. D marks those who leave early."""
    world = World(seed, 6000, rates={"A": 0.001, "D": 0.001})
    world.add("START", np.arange(world.n), np.full(world.n, 365))
    leaves = world.has("D", 365)[:, 365]
    world.until = np.where(leaves, 365 + world.rng.integers(1, 40, world.n), world.until)
    since = np.arange(world.days) - 365
    hazard = (since > 0) * (0.0004 + 0.003 * np.exp(-np.abs(since) / 20))
    world.strike(hazard * (1 + effect * 1.5 * world.has("A", 365)[:, 365:366]))
    design = {"indexSelections": [select("Code", "START")], "timeAtRisk": [1, 180], "findProtective": True}
    return world.config(**design, **OBSERVED)


def sites(seed, effect=True, count=5, adjusted=True):
    """Some sites have both more targets and codes of their own."""
    world = World(seed, 6000, rates={"A": 0.001})
    world.site = world.rng.integers(0, count, world.n)
    is_odd = world.site % 5 == 0
    for code in ("S1", "S2"):
        world.scatter(code, 0.004 * is_odd)
    world.strike(BASE * (1 + 2 * is_odd[:, None]) + effect * 0.003 * world.has("A", 30))
    return world.config(**({"clusterDimension": ref("Site", "People")} if adjusted else {}), **OBSERVED)


def protective(seed, effect=True, **keys):
    world = World(seed, 8000, rates={"A": 0.001, "P": 0.003}, noise=100)
    world.strike((0.0005 + 0.003 * world.has("A", 30)) * np.where(world.has("P", 90) & effect, 0.5, 1))
    return world.config(findProtective=True, **OBSERVED, **keys)


def controls():
    return [select("Code", f"N{k:02}") for k in range(100)]
