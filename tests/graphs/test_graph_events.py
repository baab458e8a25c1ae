import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from causaldisc.cohort.observation import Spans
from causaldisc.config.units import NEVER
from causaldisc.graphs.events import control_times, network
from causaldisc.graphs.events.nodes import Listed
from causaldisc.runtime.errors import InputError
from tests.support import World, select

TRUTH = {("A", "B"), ("B", "T"), ("C", "T"), ("F", "C"), ("F", "G"), ("T", "E")}


def follow(world, code, base, **causes):
    """Adds a code whose daily chance each cause raises, as (days, by how much)."""
    hazard = base + sum(rise * world.has(cause, days) for cause, (days, rise) in causes.items())
    world.add(code, *np.nonzero(world.rng.random((world.n, world.days), np.float32) < hazard))


def planted(noise):
    """The chain A → B → T → E, the fork C ← F → G, and the collider B → T ← C."""
    world = World(0, n=1000, rates={"A": 0.001, "F": 0.001}, noise=noise)
    follow(world, "B", 0.0003, A=(7, 0.08))
    follow(world, "C", 0.0003, F=(7, 0.08))
    follow(world, "G", 0.0003, F=(30, 0.02))
    follow(world, "T", 0.0002, B=(30, 0.015), C=(7, 0.05))
    follow(world, "E", 0.0003, T=(7, 0.08))
    return world


@pytest.fixture(scope="module")
def world():
    return planted(noise=3)


@pytest.fixture(scope="module")
def whole(world):
    return causaldisc.graph(world.config(targetSelections=[]), all=True).edges


def arcs(edges):
    return set(edges.filter("directed").select("cause", "effect").rows())


def test_chains_forks_and_colliders_without_a_target(whole):
    assert arcs(whole) == TRUTH and len(whole) == len(TRUTH)
    windows = {(cause, effect): window for cause, effect, window in whole.select("cause", "effect", "window").rows()}
    assert (windows["A", "B"], windows["B", "T"]) == ("7 days", "30 days")
    assert whole.filter(cause="A")["strength"].item() == pytest.approx(1 - np.exp(-7 * 0.08), abs=0.05)


def test_the_order_of_rows_changes_nothing(world, whole):
    config = world.config(events=world.events.sample(fraction=1, shuffle=True, seed=0), targetSelections=[])
    assert causaldisc.graph(config, all=True, threads=1).edges.equals(whole)


def test_among_many_states_the_graph_is_local_and_the_whole_is_refused():
    config = planted(noise=network.MOST_WHOLE + 50).config(targetOccurrences="every")
    result = causaldisc.graph(config, depth=2)
    assert arcs(result.edges) == TRUTH - {("F", "G")}
    relations = dict(result.relatives.select("variable", "relation").rows())
    assert relations == {"B": "u", "C": "u", "E": "d", "A": "uu", "F": "uu"}
    with pytest.raises(InputError, match="over the limit of 1,000"):
        causaldisc.graph(config, all=True)


def test_knowledge(world):
    known = {"requiredEdges": [["N00", "T"]], "forbiddenEdges": [["C", "T"]], "tiers": [["E"], ["T"]]}
    found = arcs(causaldisc.graph(world.config(graph=known), depth=1).edges)
    assert {("N00", "T"), ("B", "T")} <= found and not found & {("C", "T"), ("T", "E")}
    with pytest.raises(InputError, match='"Z" is not a node'):
        causaldisc.graph(world.config(graph={"tiers": [["Z"]]}))


def test_a_target_of_several_states_is_one_node(world):
    config = world.config(targetSelections=[select("Code", "B", "C")], targetOccurrences="every")
    result = causaldisc.graph(config, depth=1)
    assert arcs(result.edges) >= {("A", "B or C"), ("F", "B or C"), ("B or C", "T")}
    assert "B" not in result.graph.nodes


def test_a_cause_inside_the_margin_is_not_credited_to_its_own_cause():
    world = World(1, n=1500, rates={"A": 0.001}, noise=3)
    follow(world, "B", 0.0003, A=(30, 0.03))
    follow(world, "T", 0.0002, B=(30, 0.03))
    config = world.config(predictOnRelativeTimeWithMarginOf=7, targetOccurrences="every")
    assert arcs(causaldisc.graph(config).edges) == {("A", "B"), ("B", "T")}


@pytest.mark.parametrize("noise", [4, 60])
def test_busy_and_quiet_instances_give_no_edge(noise):
    world = World(2, n=800, noise=1)
    busy = world.rng.gamma(1, 1, world.n)
    for code in ["T", *(f"C{k}" for k in range(noise))]:
        world.scatter(code, 0.02 / noise * busy if code != "T" else 0.002 * busy)
    assert causaldisc.graph(world.config(targetOccurrences="every"), depth=1).edges.is_empty()


def test_states_that_come_in_the_same_bursts_get_no_arrow():
    world = World(3, n=500, noise=1)
    who, day = world.rng.integers(0, world.n, 2000), world.rng.integers(0, 700, 2000)
    for code in "AT":
        burst = world.rng.integers(0, 2000, 1500)
        world.add(code, who[burst], day[burst] + world.rng.integers(0, 20, 1500))
    edges = causaldisc.graph(world.config(targetOccurrences="every")).edges
    assert edges["directed"].to_list() == [False]


def devices(folder):
    """On a ring of devices, `down` makes `lost` on the next one, and `retry` comes while `hot` is under way."""
    rng, size = np.random.default_rng(0), 400

    def alarms(code, device, start, lasting=0):
        return pl.DataFrame({"device": device, "start": start, "end": start + lasting}).with_columns(code=pl.lit(code))

    device, start = rng.integers(0, 20, (2, size)), rng.integers(0, 3_000_000, (2, size))
    lasting = rng.exponential(2000, size).astype(int) + 2
    parts = [
        alarms("down", device[0], start[0]),
        alarms("lost", (device[0] + 1) % 20, start[0] + rng.integers(1, 11, size)),
        alarms("hot", device[1], start[1], lasting),
        alarms("retry", *(np.repeat(own, lasting // 500) for own in (device[1], start[1]))).with_columns(
            pl.col("start", "end") + rng.integers(1, np.repeat(lasting, lasting // 500))
        ),
    ]
    pl.DataFrame({"a": np.arange(21), "b": (np.arange(21) + 1) % 20}).write_csv(folder / "links.csv")
    timing = {"timeDimension": "start", "endDimension": "end", "timeUnit": "SECOND"}
    events = {"name": "Alarms", "source": pl.concat(parts), "parent": "Devices", "foreignKey": "device", **timing}
    return {"objects": [{"name": "Devices"}, events], "processTimeScale": "SECOND"}


def test_links_and_end_times(tmp_path):
    config, shown = devices(tmp_path), ("cause", "effect", "window", "linked")
    assert causaldisc.graph(config, all=True).edges.select(shown).rows() == [("hot", "retry", "under way", False)]
    result = causaldisc.graph(config, all=True, links=tmp_path / "links.csv")
    assert result.edges.select(shown).rows() == [
        ("down", "lost", "10 seconds", True),
        ("hot", "retry", "under way", False),
    ]
    assert any("1 links name an unknown instance" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ({"source": pl.DataFrame({"a": [1]})}, "needs two columns"),
        ({"source": pl.DataFrame({"a": ["x"], "b": ["y"]})}, "no row of"),
        ({"source": pl.DataFrame({"a": [1], "b": [2]}), "to": "c"}, 'no column "c"'),
        ({"from": "a", "to": "b"}, "graph.links.source: is missing"),
    ],
)
def test_wrong_links(tmp_path, links, message):
    with pytest.raises(InputError, match=message):
        causaldisc.graph(devices(tmp_path) | {"graph": {"links": links}}, all=True)


def test_the_command_writes_windows_as_labels(world, tmp_path, capsys):
    assert run(["graph", str(world.write(tmp_path)), "--depth", "1", "--out", str(tmp_path / "out")]) == 0
    assert "Relatives of Code: T" in capsys.readouterr().out
    assert "label=< 30 days >" in (tmp_path / "out" / "graph.dot").read_text()


def test_a_state_of_two_dimensions_is_qualified(world):
    events = world.events.with_columns(Kind=pl.when(pl.col("Dose") > 15).then(pl.lit("A")).otherwise(pl.lit("low")))
    nodes = causaldisc.graph(world.config(events=events.head(2000)), depth=1).graph.nodes
    assert {"Code=A", "Kind=A", "B", "low"} <= set(nodes)


@pytest.mark.parametrize("most", [10**6, 1500])
def test_weighted_control_times_measure_a_tiny_window(monkeypatch, most):
    monkeypatch.setattr(control_times, "MOST_EVENTS", most)
    times = np.sort(np.random.default_rng(0).choice(10**7, 3000, replace=False)) * 100
    zeros = np.zeros(len(times), np.int32)
    spans = Spans(zeros[:1], np.array([0]), np.array([10**9]), np.array([0]))
    events = Listed(zeros, times, np.full(len(times), NEVER), zeros)
    rows, share = control_times.draw_control_times(spans, [events], None, [1, 11], 1, np.array([7]), 0)
    age = rows.index_time - times[np.searchsorted(times, rows.index_time) - 1]
    exposed = rows.person_time[(age > 0) & (age <= 10)].sum() / rows.person_time.sum()
    assert exposed == pytest.approx(3000 * 10 / 10**9, rel=0.001 if share == 1 else 0.1)
    assert np.isin(times, rows.index_time).mean() == pytest.approx(share, abs=0.05)
