"""Records that end in different ways, simulated day by day."""

import numpy as np

from tests.support import TARGET, World

DAYS = 1500


def _empty(seed, n):
    world = World(seed, n, DAYS, noise=1)
    world.parts.clear()
    return world


def _step(world, code, who, day):
    world.add(code, np.flatnonzero(who), day[who])


def tickets(seed=0, n=4000, reopened=0.08):
    """Tickets are opened, get harmless notes, and are closed. Some reopen within 30 days, which is the target."""
    world, everyone = _empty(seed, n), np.ones(n, bool)
    rng = world.rng
    opened = rng.integers(0, 1000, n)
    length = rng.integers(10, 120, n)
    _step(world, "OPEN", everyone, opened)
    for k in range(4):
        _step(world, f"NOTE{k}", rng.random(n) < 0.5, opened + rng.integers(1, length))
    is_closed = rng.random(n) < 0.9
    _step(world, "CLOSED", is_closed, opened + length)
    _step(world, TARGET, is_closed & (rng.random(n) < reopened), opened + length + rng.integers(1, 31, n))
    return world


def debts(seed=0, n=4000):
    """Bills that get a penalty and no payment nearly all go to collection, which is the target, and few others do."""
    world = _empty(seed, n)
    rng = world.rng
    billed = rng.integers(0, 500, n)
    _step(world, "BILL", np.ones(n, bool), billed)
    for k in range(3):
        _step(world, f"NOTE{k}", rng.random(n) < 0.3, billed + rng.integers(1, 30, n))
    pays_early = rng.random(n) < 0.4
    has_penalty = ~pays_early & (rng.random(n) < 0.8)
    pays_late = has_penalty & (rng.random(n) < 0.3)
    _step(world, "PENALTY", has_penalty, billed + 90)
    _step(world, "PAID", pays_early | pays_late, billed + 30 + 60 * pays_late + rng.integers(1, 50, n))
    is_collected = has_penalty & (rng.random(n) < np.where(pays_late, 0.08, 0.95))
    _step(world, TARGET, is_collected, billed + 90 + rng.integers(60, 700, n))
    return world


def leavers(seed=0, n=8000, visits=0.005, dying=0.0):
    """People with few events, who stay 700 days on average. A raises the hazard by 0.002 a day for 90 days.

    The share `dying` leave by a death, which is recorded.
    """
    world = World(seed, n, DAYS, rates={"A": 0.001} | {f"V{k:02}": visits / 20 for k in range(20)}, noise=1)
    world.parts.pop(0)
    world.add("JOIN", np.arange(n), np.zeros(n, int))
    world.until = np.minimum(world.rng.exponential(700, n).astype(int) + 1, DAYS - 1)
    _step(world, "DEATH", (world.until < DAYS - 1) & (world.rng.random(n) < dying), world.until)
    return world.strike(0.0002 + 0.002 * world.has("A", 90))
