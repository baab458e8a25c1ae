"""`why`, for a state and for one instance."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from causaldisc.config.documents import read_json
from tests.api.test_candidates import with_proxy
from tests.search import worlds
from tests.search.worlds import OBSERVED, space
from tests.support import DAY_ZERO, ROOT, World, ref, select


def asker(config, **options):
    """Builds a model, and gives it with a function that asks about it."""
    model = causaldisc.build(config, **options).model
    return model, lambda state=None, **more: causaldisc.why(config, state, model=model, **options, **more)


def id_of(model, state):
    return next(variable.id for variable in model.final_variable_set if f"={state}]" in variable.id)


@pytest.fixture(scope="module")
def sample():
    config = read_json(ROOT / "configs" / "sample.json")
    return asker(json.loads(json.dumps(config).replace("../", f"{ROOT.as_posix()}/")))


@pytest.fixture(scope="module")
def proxied():
    world = with_proxy()
    return world, *asker(world.config(**OBSERVED))


@pytest.mark.parametrize(
    ("state", "verdict", "explanation"),
    [
        ("Code=C31", "explained", "Anti-inflammatory painkillers"),
        ("Prescriptions.Drug=omeprazole", "explained", "C63"),
        ("Drug=D62", "no_effect", None),
        ("Drug=Anti-inflammatory painkillers", "cause", None),
        ("Drug=D21", "cause", None),
        ("Drug=Antibiotics", "too_few no_effect", None),
        ("BirthYear", "no_effect", None),
    ],
)
def test_the_sample(sample, state, verdict, explanation):
    model, ask = sample
    answer = ask(state)
    assert answer.verdict in verdict.split()
    assert answer.explained_by == ([id_of(model, explanation)] if explanation else [])


def test_a_member_of_a_class_that_is_a_cause_is_not_called_harmless(sample):
    model, ask = sample
    answer = ask("Drug=D11")
    assert answer.part_of == answer.explained_by == [id_of(model, "Anti-inflammatory painkillers")]
    assert "adds nothing to its class" in answer.paragraphs[0].text


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("Drug=Cetrizine", 'Did you mean "Cetirizine"'),
        ("Drug=D622", 'Did you mean "D62"'),
        ("Sex=mail", 'Did you mean "male"'),
        ("Drg=D62", 'Did you mean "Drug"'),
        ("Drug", "names no state"),
        (None, "either a state"),
    ],
)
def test_a_wrong_question_gets_a_suggestion(sample, state, message):
    with pytest.raises(causaldisc.InputError, match=message):
        sample[1](state)


def test_the_crude_ratio_is_that_of_a_count_day_by_day(proxied):
    world, model, ask = proxied
    answer, after_target = ask("Code=P"), world.has("T", world.days)
    assert (answer.verdict, answer.explained_by) == ("explained", [id_of(model, "A")])
    assert answer.id == "COUNT(Events[Code=P])[-30,0]>=1"
    is_target, exposed = np.diff(world.has("T", world.days + 1, -1), prepend=False), world.has("P", 30)
    rates = [is_target[side].sum() / (side & ~after_target).sum() for side in (exposed, ~exposed)]
    assert answer.crude_rate_ratio == pytest.approx(rates[0] / rates[1], rel=0.01)
    assert answer.rate_ratio_interval[0] < 1 < answer.rate_ratio_interval[1]


def test_a_cause_has_the_models_figures_and_a_rare_code_too_few(proxied):
    _, model, ask = proxied
    answer, [saved] = ask("Code=A"), [v for v in model.having("cause") if "=A]" in v.id]
    assert (answer.verdict, answer.id, answer.rate_ratio) == ("cause", saved.id, saved.rate_ratio)
    assert answer.by_lag.stretches[0].rate_ratio > 5 > answer.by_lag.stretches[-1].rate_ratio
    assert ask("Code=R").verdict == "too_few"


def test_more_exposure_shows_a_weaker_effect(proxied):
    ratios = [each.detectable_rate_ratio for each in proxied[2]("Code=N07").by_window]
    assert ratios[0] > ratios[1] > ratios[2] > 1


@pytest.mark.parametrize(
    ("keys", "state", "reason"),
    [
        ({}, "Code=T", "the target"),
        ({}, "Sex=f", "not among the searched columns"),
        (space(), "Dose", "not among the searched columns"),
        ({"ignoreEvents": [select("Code", "A")]}, "Code=A", "ignoreEvents"),
        ({"independentAggregationConstraints": [select("Code", "A", negate=True)]}, "Code=A", "--ignore"),
        ({"rejectAsExplanation": [select("Code", "A")]}, "Code=A", "rejectAsExplanation"),
        (space(maxNumberVariablesPerAttribute=5), "Code=R", "maxNumberVariablesPerAttribute"),
    ],
)
def test_what_was_not_searched_says_why(keys, state, reason):
    answer = asker(with_proxy(n=1000).config(**keys, **OBSERVED))[1](state)
    assert (answer.verdict, answer.rate_ratio) == ("not_searched", None)
    assert reason in answer.reason
    assert answer.plot().startswith(b"<?xml")


@pytest.mark.parametrize("has_folder", [True, False])
def test_a_dropped_state_names_its_check_with_or_without_the_builds_candidates(tmp_path, has_folder):
    options = {"out": tmp_path} if has_folder else {}
    answer = asker(with_proxy().config(minBeta=0.99, **OBSERVED), **options)[1]("Code=A")
    assert (answer.verdict, answer.check) == ("dropped", "minBeta")


def test_what_goes_with_a_hidden_thing_is_explained_by_its_group():
    world = World(0, 6000)
    is_ill = world.rng.random(world.n) < 0.15
    for code in ("M1", "M2", "M3", "M4", "M5", "M6", "H"):
        world.scatter(code, np.where(is_ill, 0.004, 0.0001))
    world.strike(0.0001 + 0.001 * is_ill[:, None])
    config = world.config(adjustFor=[], **OBSERVED)
    model = causaldisc.build(config | {"rejectAsExplanation": [select("Code", "H")]}).model
    model = model.model_copy(update={"config": model.config | {"rejectAsExplanation": []}})
    model.__dict__.pop("settings", None)
    assert causaldisc.why(config, "Code=M1", model=model).verdict == "marker"
    answer = causaldisc.why(config, "Code=H", model=model)
    assert answer.verdict == "explained"
    assert answer.explained_by == [marker.id for marker in model.having("marker")]
    marked = world.events.filter(Code="T").filter(pl.col("Id").is_in(np.flatnonzero(is_ill))).sort("Date")["Id"][-1]
    shares = causaldisc.why(config, instance=marked, model=model).shares
    assert shares["role"].to_list() == ["marker", "default"]
    assert shares["share"].sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "keys",
    [
        {"nonTargetRelativeTimeReferenceType": "self_controlled"},
        {"nonTargetRelativeTimeReferenceType": "last_event"},
        {"targetOccurrences": "every"},
        {"subSamplePeerGroup": 0.5},
    ],
)
def test_other_designs_of_events(keys):
    world = with_proxy()
    model, ask = asker(world.config(**keys, **OBSERVED))
    answer = ask("Code=P")
    assert (answer.verdict, answer.explained_by) == ("explained", [id_of(model, "A")])
    assert ask(instance=world.events.filter(Code="T")["Id"][0]).plot()


def test_a_code_is_weighed_where_another_space_holds_only_classes():
    by_class = {
        "groupBy": [{"attribute": ref("Code"), "groupByLevel": "prefix1"}],
        "aggregation": {"type": "SUM", "dimension": "Dose"},
    }
    spaces = {"autoSpaceDefinitions": {"object": "Events"}, "variableSpaceDefinitions": [by_class]}
    catalogue = {"catalogues": {"dimension": "Code", "prefixLengths": [1]}}
    _, ask = asker(with_proxy(n=1000).config(on_events=catalogue, independentVariableSets=spaces, **OBSERVED))
    assert ask("Code=N03").verdict == "no_effect"


def test_what_multiplies_a_causes_rate_is_not_said_to_have_no_effect():
    world = World(0, 4000, rates={"A": 0.001, "M": 0.004})
    world.strike(0.0001 + 0.004 * world.has("A", 30) * np.where(world.has("M", 180), 1.8, 1))
    answer = asker(world.config(**OBSERVED))[1]("Code=M")
    assert answer.verdict == "too_few"
    assert answer.rate_ratio_interval[0] > 1


def test_a_time_at_risk_and_a_protective_state():
    _, ask = asker(worlds.drop_out(0))
    assert [ask(f"Code={code}").verdict for code in ("A", "N01")] == ["cause", "no_effect"]
    assert len(ask(instance=0).history.index_times) == 1
    assert asker(worlds.protective(0))[1]("Code=P").verdict == "protective"


def test_a_flat_table():
    rng, n = np.random.default_rng(0), 3000
    smokes, age = rng.random(n) < 0.3, rng.integers(20, 90, n)
    table = pl.DataFrame({"smokes": smokes * 1, "age": age, "height": rng.normal(170, 9, n)}).with_columns(
        fingers=pl.Series(np.where(smokes ^ (rng.random(n) < 0.1), "yellow", "clean")),
        ill=pl.Series(rng.random(n) < 0.05 + 0.3 * smokes + 0.2 * (age >= 70)),
    )
    model, ask = asker(table, target="ill")
    verdicts = {
        "smokes=1": "cause",
        "age": "cause",
        "age=30": "no_effect",
        "height": "no_effect",
        "ill": "not_searched",
    }
    assert {state: ask(state).verdict for state in verdicts} == verdicts
    answer = ask("fingers=yellow")
    assert answer.explained_by == [variable.id for variable in model.having("cause") if "smokes" in variable.id]
    risks = dict(table.group_by("fingers").agg(pl.col("ill").mean()).rows())
    assert answer.crude_rate_ratio == pytest.approx(risks["yellow"] / risks["clean"], rel=1e-3)
    assert answer.by_lag is None
    assert ask("age").by_value.bands[-1].rate_ratio > 1.5
    assert ask("height").plot()
    assert answer.plot()
    assert ask(instance=1).plot()


def test_the_command_writes_its_files_fits_80_columns_and_masks_small_counts(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    config, out = str(with_proxy().write(tmp_path, minCellCount=150, **OBSERVED)), tmp_path / "out"
    assert run(["why", config, "Code=P", "--out", str(out)]) == 2
    assert run(["build", config, "--out", str(out), "--quiet"]) == 0
    assert run(["why", config, "Code=N03", "--out", str(out)]) == 0
    assert max(len(line) for line in capsys.readouterr().out.splitlines() if str(out) not in line) <= 80
    saved = json.loads((out / "why.json").read_text())
    fields = {"verdict", "explainedBy", "crudeRateRatio", "rateRatio", "rateRatioInterval", "detectableRateRatio"}
    assert fields | {"byLag"} <= saved.keys()
    counts = [each["targets"] for each in (*saved["byWindow"], *saved["byLag"], saved["exposed"], saved["unexposed"])]
    assert None in counts
    assert not any(0 < (count or 0) < 150 for count in counts)
    assert b"shows no effect" in (out / "why.svg").read_bytes()


def test_an_instances_shares_and_timeline_follow_its_events(proxied):
    world, model, ask = proxied
    targets = world.events.filter(Code="T").with_columns(day=(pl.col("Date") - DAY_ZERO).dt.total_days())
    has_both = (world.has("A", 20) & world.has("B", 60))[targets["Id"], targets["day"]]
    person, date = targets.filter(has_both).select("Id", "Date").row(0)
    answer = ask(instance=person)
    thetas = {variable.id: -np.log1p(-variable.beta) for variable in model.final_variable_set}
    assert answer.shares["time"].to_list() == [date] * 3
    assert dict(answer.shares.select("id", "share").rows()) == pytest.approx(
        {name: theta / sum(thetas.values()) for name, theta in thetas.items()}, rel=1e-3
    )
    events = world.events.filter(pl.col("Code").is_in(["A", "B"]), Id=person).unique(["Date", "Code"])
    assert answer.timeline["time"].to_list() == sorted(events["Date"])
    assert ask(instance=min(set(range(99)) - set(targets["Id"]))).shares.is_empty()
    with pytest.raises(causaldisc.InputError, match="is no id of People"):
        ask(instance="nobody")


def test_an_instances_files_stay_out_of_git_and_the_report(tmp_path):
    world = with_proxy(n=1000)
    renamed = [table.with_columns(Id="person-" + pl.col("Id").cast(str)) for table in (world.people, world.events)]
    config, person = world.config(*renamed, **OBSERVED), renamed[1].filter(Code="T")["Id"][0]
    causaldisc.build(config, out=tmp_path)
    causaldisc.why(config, "Code=P", out=tmp_path)
    causaldisc.why(config, instance=person, out=tmp_path)
    causaldisc.report(config, out=tmp_path)
    assert json.loads((tmp_path / "why-instance.json").read_text())["instance"] == person
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    listing = ["git", "ls-files", "--others", "--exclude-standard"]
    tracked = subprocess.run(listing, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.split()
    assert {"why.json", "why.svg", "report.html"} <= set(tracked)
    assert not any(b"person-" in (tmp_path / name).read_bytes() for name in (*tracked, "run.json"))
