import datetime

import numpy as np
import polars as pl
import pytest

import causaldisc
from benchmarks.simulators.networks import simulate_events
from causaldisc.api.job import open_job
from causaldisc.cli.main import run
from causaldisc.graphs.events import network
from causaldisc.graphs.events.nodes import Nodes
from causaldisc.graphs.events.opening import open_for_graph
from causaldisc.runtime.errors import InputError
from tests.support import DAY_ZERO, World, datasets, select
from tests.test_public_data import config as public_config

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
    with open_job(world.config(events=events.head(2000))) as job:
        nodes = Nodes(open_for_graph(job.config, job.database, job.engine)[0], has_target=True)
    assert {"Code=A", "Kind=A", "B", "low"} <= set(nodes.names)


def test_a_step_that_always_follows_after_a_fixed_time_gets_its_window():
    world = World(4, n=600, noise=2)
    who, day = np.arange(world.n), world.rng.integers(0, 600, world.n)
    world.add("A", who, day)
    world.add("T", who, day + 60)
    [edge] = causaldisc.graph(world.config(), depth=1).edges.to_dicts()
    first, last = (int(word) for word in edge["window"].split() if word.isdigit())
    assert (edge["cause"], edge["directed"]) == ("A", True) and 50 < first <= 60 <= last <= 90


def chain():
    world = World(0, n=600, rates={"A": 0.001}, noise=1)
    world.strike(0.0002 + 0.08 * world.has("A", 7))
    follow(world, "E", 0.0002, T=(7, 0.08))
    return world


def test_a_date_of_the_instances_as_the_target_has_causes_and_effects():
    world = chain()
    people = world.people.join(world.events.filter(Code="T").group_by("Id").agg(Onset=pl.min("Date")), "Id", "left")
    config = world.config(people, world.events.filter(pl.col("Code") != "T"), targetSelections=[])
    assert arcs(causaldisc.graph(config, target="Onset", depth=1).edges) == {("A", "Onset"), ("Onset", "E")}


def test_a_range_of_numbers_as_the_target_has_causes_and_effects():
    world = chain()
    events = world.events.with_columns(Dose=pl.when(Code="T").then(100.5).otherwise("Dose"))
    events = events.with_columns(Code=pl.when(Code="T").then(None).otherwise("Code"))
    config = world.config(events=events, targetSelections=[select("Dose", **{"from": 90})])
    assert arcs(causaldisc.graph(config, depth=1).edges) == {("A", "from 90"), ("from 90", "E")}


def test_states_too_rare_for_min_cell_count_are_not_explained():
    result = causaldisc.graph(chain().config(minCellCount=400), depth=1)
    assert result.edges.select("cause", "effect", "strength").rows() == [("A", "T", None)]
    assert any(warning.startswith("minCellCount: no causes are sought") for warning in result.warnings)


def test_a_cause_that_acts_on_a_few_instances_and_unevenly_keeps_its_edge():
    world = World(11, n=12, days=3000, rates={"A": 0.02}, noise=1)
    rise = np.array([0.4, *[0.0] * 10, 0.02])[:, None]
    world.strike(0.004 + rise * world.has("A", 1), every=True)
    assert arcs(causaldisc.graph(world.config(targetOccurrences="every"), depth=1).edges) == {("A", "T")}


def test_feedback_with_two_delays_gives_two_arrows():
    world = World(10, n=500, noise=1)
    for cause, effect, delay in (("A", "T", 1), ("T", "A", 20)):
        who, day = world.rng.integers(0, world.n, 600), world.rng.integers(0, 700, 600)
        world.add(cause, who, day)
        world.add(effect, who, day + delay + world.rng.integers(0, 4, 600))
    assert arcs(causaldisc.graph(world.config(targetOccurrences="every"), depth=1).edges) == {("A", "T"), ("T", "A")}


def test_causes_that_act_only_together_name_each_other():
    world = World(5, n=1000, rates={"A": 0.004, "B": 0.004}, noise=2)
    world.strike(0.0001 + 0.03 * (world.has("A", 30) & world.has("B", 30)), every=True)
    edges = causaldisc.graph(world.config(generateInteractions=True, targetOccurrences="every"), depth=1).edges
    assert edges.select("cause", "effect", "and").rows() == [("A", "T", "B"), ("B", "T", "A")]


def test_the_markers_of_a_lasting_disease_get_a_hidden_node_and_no_edge():
    world = World(6, n=1500, noise=2)
    is_ill = world.rng.random(world.n) < 0.2
    for code in ("M1", "M2", "M3", "T"):
        world.scatter(code, np.where(is_ill, 0.003, 0.0001))
    graph = causaldisc.graph(world.config(targetOccurrences="every"), all=True).graph
    assert graph.edges.is_empty()
    assert graph.hidden.rows() == [("hidden 1", state) for state in ("M1", "M2", "M3", "T")]
    assert graph.about["hidden 1"].kind == "hidden"


def parents(config, *states):
    """For each state, the nodes that its own search gives an arrow from. No other node is searched."""
    with open_job(config) as job:
        nodes = Nodes(open_for_graph(job.config, job.database, job.engine)[0], has_target=False)
        searcher, numbers = network._Network(nodes, job.database), list(map(nodes.names.index, states))
        searcher.search(numbers)
    arcs_into = (searcher.findings[number].arcs.values() for number in numbers)
    return [{nodes.names[arc.cause] for arc in into if arc.lead >= searcher.least_lead} for into in arcs_into]


def test_a_cause_is_no_marker_for_having_other_effects():
    config, truth = simulate_events(10, 10, 1.0, seed=3)
    assert parents(config, "s5") == [set(truth.filter(effect="s5")["cause"])]


def test_a_penalty_follows_the_notification_of_a_fine():
    assert parents(public_config("fines", targetSelections=[]), "Add penalty") == [{"Insert Fine Notification"}]


def test_the_lathes_alarms_get_their_experts_parents():
    changes, edges = pl.read_parquet(datasets() / "lathe/changes.parquet"), pl.read_csv(datasets() / "lathe/edges.csv")
    states = set(changes["change"])
    known = {
        f"{effect}=True": {f"{cause}={value}" for cause in causes for value in (True, False)} & states
        for effect, causes in edges.group_by("effect").agg("cause").rows()
    }
    alarms = sorted(state for state, causes in known.items() if "_A_" in state and state in states and causes)
    found = parents(public_config("lathe", targetSelections=[]), *alarms)
    assert len(alarms) == 14
    assert sum(bool(causes & known[alarm]) for alarm, causes in zip(alarms, found, strict=True)) >= 12


def test_the_states_of_signals_are_nodes_and_a_counter_is_not_explained():
    rng, rows = np.random.default_rng(7), []
    for machine in range(30):
        rows += [(machine, 0.0, name, state) for name, state in (("ok", "True"), ("alarm", "False"), ("line", "L0"))]
        rows += [(machine, time, "line", f"L{k % 60}") for k, time in enumerate(np.sort(rng.uniform(1, 900, 70)), 1)]
        time = rng.uniform(10, 800)
        rows += [(machine, time, "ok", "False"), (machine, time + rng.uniform(0.2, 0.9), "alarm", "True")]
    log = pl.DataFrame(rows, ["machine", "time", "signal", "value"], orient="row")
    table = {"name": "Log", "source": log, "parent": "Machines", "foreignKey": "machine", "timeDimension": "time"}
    table |= {"timeUnit": "SECOND", "measurements": {"name": "signal", "value": "value"}, "signals": ["value"]}
    result = causaldisc.graph({"objects": [{"name": "Machines"}, table]}, all=True)
    assert arcs(result.edges) == {("ok=False", "alarm=True")}
    assert any("No causes are sought for the states of line" in warning for warning in result.warnings)


def test_a_date_among_times_of_day_has_no_cause_on_its_own_day():
    world = World(8, n=600, rates={"A": 0.002}, noise=2)
    events = world.events.with_columns(pl.col("Date").cast(pl.Datetime))
    seconds = pl.Series(world.rng.integers(1, 86_400, len(events)))
    dated = events.filter(Code="A").with_columns(Code=pl.lit("D"))
    events = pl.concat([events.with_columns(pl.col("Date") + pl.duration(seconds=seconds)), dated])
    assert causaldisc.graph(world.config(events=events, targetSelections=[]), all=True).edges.is_empty()


def test_a_silent_table_is_left_out_for_every_node():
    world = World(9, n=1500, rates={"A": 0.003}, noise=2)
    follow(world, "T", 0.0002, A=(7, 0.05))
    is_cause, middle = pl.col("Code") == "A", DAY_ZERO + datetime.timedelta(365)
    config = world.config(events=world.events.filter(~is_cause), targetSelections=[])
    drugs = world.events.filter(is_cause, pl.col("Date") < middle)
    config["objects"].append(config["objects"][1] | {"name": "Drugs", "source": drugs})
    result = causaldisc.graph(config, all=True)
    assert arcs(result.edges) == {("A", "T")}
    assert any("Drugs records next to nothing" in warning for warning in result.warnings)


def test_a_build_searches_linked_instances_and_its_model_needs_the_links(tmp_path):
    config = devices(tmp_path) | {"targetSelections": [select("code", "lost", object="Alarms")]}
    config |= {"targetOccurrences": "every"}
    linked = config | {"links": {"source": str(tmp_path / "links.csv")}}
    result = causaldisc.build(linked, out=tmp_path / "out")
    [cause] = result.model.having("cause")
    assert cause.label == "code down on a linked instance in the 10 seconds before"
    assert cause.targets >= 390 and "links" not in result.model.config
    assert len(causaldisc.predict(linked, model=result.model, horizon=10).scores)
    with pytest.raises(InputError, match="links: is missing"):
        causaldisc.predict(config, model=result.model, horizon=10)
    by_window = causaldisc.why(linked, "code=down", model=result.model).by_window
    assert all(each.targets >= 390 for each in by_window[1:])
    assert "LINKED" in causaldisc.check(linked).searched["aggregation"]


def test_why_asks_about_linked_instances_also_where_the_model_has_no_such_term(tmp_path):
    config = devices(tmp_path) | {"targetSelections": [select("code", "retry", object="Alarms")]}
    config |= {"targetOccurrences": "every", "links": {"source": str(tmp_path / "links.csv")}}
    assert causaldisc.why(config, "code=down", model=causaldisc.build(config).model).verdict != "cause"
