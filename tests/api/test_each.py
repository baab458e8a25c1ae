"""Many targets in one run."""

import json
import shutil
from functools import cache

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.api.job import open_job
from causaldisc.cli.main import run
from causaldisc.data.store import Store
from causaldisc.pipeline import each as pipeline
from causaldisc.study.targets import open_targets
from tests.support import World, ref, select

LEAN = {"estimateRisk": False}


@cache
def world():
    """A causes T, and B causes U. V has no cause, and three people have W."""
    made = World(3, n=1200, days=400, rates={"A": 0.002, "B": 0.002, "V": 0.0004}, noise=12)
    made.add("U", *np.nonzero(made.rng.random((made.n, made.days)) < 0.0001 + 0.006 * made.has("B", 30)))
    made.add("W", np.arange(3), np.full(3, 200))
    return made.strike(0.0001 + 0.006 * made.has("A", 30))


def causes(model):
    return sorted(state for cause in model.having("cause") for term in cause.terms for state in term.states.values())


def but_for_mark(model):
    return model.model_copy(update={"config": {k: v for k, v in model.config.items() if k != "eachTarget"}}).to_bytes()


def subfolders(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    config = world().write(tmp_path_factory.mktemp("each"))
    return config, causaldisc.build(config, each="Code=T,U,V")


@pytest.fixture
def copied(built, tmp_path):
    """The config, and the folder of its run."""
    config, result = built
    shutil.copytree(config.parent, tmp_path / "study")
    return tmp_path / "study" / config.name, tmp_path / "study" / "results" / result.folder.name


def test_each_target_has_the_files_of_a_single_build(built, tmp_path):
    config, result = built
    assert {state: causes(model) for state, model in result.models.items()} == {"T": ["A"], "U": ["B"], "V": []}
    assert result.significance == pytest.approx(1 - 0.1 / 3)
    table = pl.read_csv(result.folder / "targets.csv", infer_schema=False)
    for state, model in result.models.items():
        single = causaldisc.build(config, target=f"Code={state}", significance=result.significance, out=tmp_path)
        assert but_for_mark(model) == single.model.to_bytes()
        for name in ("variables.csv", "predictions.csv", "candidates.csv", "search.csv", "roc.csv", ".gitignore"):
            assert (result.folder / state / name).read_bytes() == (tmp_path / name).read_bytes()
        own = pl.read_csv(tmp_path / "variables.csv", infer_schema=False)
        assert table.filter(target=state).drop("target").equals(own)


PERIOD = {"attribute": ref("Date"), "from": "2015-04-01", "to": "2016-01-01"}


@pytest.mark.parametrize(
    "keys",
    [
        {"targetSelections": [PERIOD]},
        {"targetSelections": [PERIOD], "primaryTargetSelectionAttributes": [ref("Code")]},
        {"targetSelections": [{"attribute": ref("Dose"), "from": 20}], "targetOccurrences": "every"},
        {"marginIncluded": True, "targetOccurrences": "every", "ignoreEvents": [select("Code", "N01")]},
        {"marginIncluded": True, "targetSelections": [{"attribute": ref("Dose"), "from": 20}]},
        {"ignoreEvents": [select("Code", "U")], "minCellCount": 150},
        {"indexSelections": [select("Code", "N00")], "timeAtRisk": [1, 200]},
        {"targetAndSurrogateTargetEventSpace": [select("Code", "T", "U", "V")]},
    ],
)
def test_designs_give_the_model_of_a_single_build(keys):
    keys = {"targetSelections": []} | keys | LEAN
    result = causaldisc.build(world().config(**keys, eachTarget=select("Code", "T", "U")))
    keys["targetSelections"] = [select("Code", "U"), *keys["targetSelections"]]
    single = causaldisc.build(world().config(**keys), significance=result.significance)
    assert but_for_mark(result.models["U"]) == single.model.to_bytes()


def test_a_target_with_only_dates_among_times_of_day_stays_at_midnight():
    events = world().events.with_row_index()
    seconds = pl.when(pl.col("Code") != "U").then(pl.col("index") * 7919 % 86_399 + 1).otherwise(0)
    events = events.with_columns(pl.col("Date").cast(pl.Datetime) + pl.duration(seconds=seconds)).drop("index")
    for keys in ({}, {"primaryTargetSelectionAttributes": [ref("Code")]}):
        config = world().config(events=events, **LEAN, **keys)
        single = causaldisc.build(config, target="Code=U").model
        assert but_for_mark(causaldisc.build(config, each="Code=U").models["U"]) == single.to_bytes()


@pytest.mark.parametrize("keys", [{}, {"primaryTargetSelectionAttributes": [ref("Code")]}])
def test_the_events_are_read_once(monkeypatch, keys):
    readings, read = [], Store._read
    monkeypatch.setattr(Store, "_read", lambda *given: readings.append(given[1].name) or read(*given))
    causaldisc.build(world().config(**LEAN, **keys), each="Code=T,U,V")
    assert readings == ["Events"]


def test_each_target_remembers_the_window_edges_of_its_own_rows():
    def edges(shard, instances, n_rows):
        return shard["Events"].window_edges(instances[:n_rows], np.zeros(n_rows, np.int64), [0, 1])

    with open_job(world().config(), "Code=T,U") as job:
        targets, everyone = open_targets(job.config, job.database, job.engine), np.arange(100, dtype=np.int32)
        for state, n_rows in (("T", 100), ("U", 50)):
            with targets.study(state, 0.9) as study:
                first, again = (next(study.store.over(edges, everyone, [], n_rows)) for _ in range(2))
                assert first is again


def test_unnamed_states_need_enough_targets():
    config = world().config(eachTarget={"attribute": ref("Code"), "pattern": "^[T-W]"})
    counts = world().events.group_by("Code").agg(pl.col("Id").n_unique(), pl.len()).sort("Code")
    found = causaldisc.check(config)
    assert found.targets.rows() == counts.filter(pl.col("Code").is_in(["T", "U", "V"])).drop("len").rows()
    assert "leaves out 1 of the states" in found.warnings[0]
    every = causaldisc.check(config | {"targetOccurrences": "every"}).targets
    assert every.rows() == counts.filter(pl.col("Code").is_in(["T", "U", "V"])).drop("Id").rows()
    common = counts.filter(pl.col("Code").is_in(["T", "U", "V"])).sort("Id")
    assert causaldisc.check(config | {"minCellCount": common["Id"][2]}).targets["target"].to_list() == [
        common["Code"][2]
    ]


def test_the_classes_of_a_level_are_targets():
    events = world().events.with_columns(pl.col("Code").replace({"T": "X1", "U": "X2"}))
    each = {"attribute": ref("Code", attribute="prefix1"), "pattern": "X"}
    catalogue = {"catalogues": [{"dimension": "Code", "prefixLengths": [1]}]}
    result = causaldisc.build(world().config(events=events, on_events=catalogue, eachTarget=each, **LEAN))
    assert {state: sorted(set(causes(model))) for state, model in result.models.items()} == {"X": ["A", "B"]}


def test_a_column_of_the_instances_splits_a_target_date():
    first = world().events.filter(pl.col("Code").is_in(["T", "U"])).group_by("Id", maintain_order=True).first()
    people = world().people.join(first.select("Id", Died="Date", Of="Code"), on="Id", how="left")
    events = world().events.filter(~pl.col("Code").is_in(["T", "U"]))
    config = world().config(people, events, **LEAN)
    result = causaldisc.build(config, each="Of", target="Died")
    assert {state: causes(model) for state, model in result.models.items()} == {"T": ["A"], "U": ["B"]}
    single = causaldisc.build(config, target=["Of=U", "Died"], significance=result.significance).model
    assert but_for_mark(result.models["U"]) == single.to_bytes()


def test_ids_are_no_targets():
    events = world().events.with_columns(RecordId=pl.format("r{}", pl.int_range(pl.len())))
    with pytest.raises(causaldisc.InputError, match="ids or free text"):
        causaldisc.build(world().config(events=events), each="RecordId=r1,r2")


def test_the_states_of_a_flat_table():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 2000)) < 0.2
    fate = np.where(a & (rng.random(2000) < 0.6), "left", np.where(b & (rng.random(2000) < 0.6), "moved", "stayed"))
    table = pl.DataFrame({"a": np.where(a, "a1", "a0"), "b": np.where(b, "b1", "b0"), "fate": fate})
    result = causaldisc.build(table, each="fate")
    assert list(result.models) == ["left", "moved", "stayed"]
    single = causaldisc.build(table, target="fate=left", significance=result.significance).model
    assert causes(single) == ["a1"]
    assert but_for_mark(result.models["left"]) == single.to_bytes()


@pytest.mark.parametrize(
    ("each", "message"),
    [
        ("Cod", "Did you mean"),
        ("Code=", "empty state"),
        ("Code=T,,U", "empty state"),
        ('Code="T', "not a list"),
        ("Events.Id", "holds ids"),
        ("Date", "numbers or times"),
        ("Code=Nope", 'eachTarget.selectedStates: "Nope" occurs nowhere'),
    ],
)
def test_a_wrong_flag_is_named(each, message):
    with pytest.raises(causaldisc.InputError, match=message):
        causaldisc.build(world().config(), each=each)


def test_a_failing_target_does_not_stop_the_others(tmp_path, capsys):
    config = world().write(tmp_path, **LEAN)
    assert run(["build", str(config), "--each", "Code=T,Nope", "--out", str(tmp_path / "out")]) == 3
    printed = capsys.readouterr()
    assert "error: Nope was not built" in printed.err
    assert "Code A" in printed.out
    assert subfolders(tmp_path / "out") == ["T"]


def test_an_unnamed_state_that_cannot_be_a_target_is_only_a_warning():
    starts = pl.DataFrame({"Id": range(world().n)}).join(world().events.select(pl.col("Date").min()), how="cross")
    events = pl.concat([world().events, starts.with_columns(Code=pl.lit("Start"), Dose=1.0)])
    each = {"attribute": ref("Code"), "pattern": "^(Start|T)"}
    result = causaldisc.build(world().config(events=events, eachTarget=each, **LEAN))
    assert (list(result.models), result.failed) == (["T"], {})
    assert result.warnings[-1].startswith("Start is left out")


def test_a_target_that_runs_out_of_memory_keeps_its_earlier_folder(copied, monkeypatch):
    config, folder = copied
    stages, before = pipeline.run_stages, (folder / "U" / "model.json").read_bytes()

    def failing(study):
        if study.config.each_target.selected_states == ("U",):
            raise MemoryError
        return stages(study)

    monkeypatch.setattr(pipeline, "run_stages", failing)
    result = causaldisc.build(config, each="Code=T,U", out=folder)
    assert result.failed == {"U": "out of memory."}
    assert (subfolders(folder), (folder / "U" / "model.json").read_bytes()) == (["T", "U"], before)
    assert causaldisc.report(config, out=folder).html == result.html


@pytest.mark.parametrize("is_clone", [False, True])
def test_a_target_that_goes_leaves_only_what_the_user_put_there(copied, is_clone):
    config, folder = copied
    (folder / "U" / "notes.txt").write_text("mine")
    shutil.copytree(folder / "V", folder / "V backup")
    for path in folder.rglob("run.json") if is_clone else ():
        path.unlink()
    result = causaldisc.build(config, each="Code=T", out=folder)
    assert subfolders(folder) == ["T", "U", "V backup"]
    assert {path.name for path in (folder / "U").iterdir()} - {".gitignore", ".lock", "run.json"} == {"notes.txt"}
    assert (folder / "V backup" / "model.json").exists()
    assert "its target is gone" in result.warnings[-1]


def test_a_file_in_the_way_stops_the_run_before_anything_is_replaced(copied):
    config, folder = copied
    (folder / "W").mkdir()
    (folder / "W" / "roc.csv").write_text("mine")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with pytest.raises(causaldisc.InputError, match="no record of writing"):
        causaldisc.build(config, each="Code=T,W", out=folder)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
    with pytest.raises(causaldisc.InputError, match="many targets"):
        causaldisc.build(config, out=folder)


def test_any_state_gets_a_folder_of_its_own_and_stays_text(tmp_path):
    names = {"T": "t", "U": "T", "V": "../<b>, =x", "N00": "=1+1", "N01": "nul", "N02": "targets.csv"}
    config = world().config(events=world().events.with_columns(pl.col("Code").replace(names)), **LEAN)
    first = causaldisc.build(config, each="Code=t", out=tmp_path).folders
    result = causaldisc.build(config, each='Code=t,T,"../<b>, =x",=1+1,nul,targets.csv', out=tmp_path)
    assert result.folders["t"] == first["t"] == tmp_path / "t"
    assert {path.parent for path in result.folders.values()} == {tmp_path}
    assert len({name.casefold() for name in subfolders(tmp_path)} - {"nul", "targets.csv"}) == len(names)
    assert "'=1+1" in pl.read_csv(tmp_path / "targets.csv")["target"]
    assert "<b>" not in result.html
    assert causaldisc.diff(tmp_path, result.models).changes.is_empty()


def test_diff_compares_two_runs_target_by_target(built, copied, capsys):
    config, folder = copied
    old = str(built[1].folder)
    assert run(["diff", old, str(folder)]) == 0
    causaldisc.build(config, each="Code=T,U", ignore="Code=B", out=folder)
    changes = causaldisc.diff(old, folder).changes.filter("material")
    assert changes.select("target", "change", "role").rows() == [("U", "went", "cause"), ("V", "went", "target")]
    assert run(["diff", old, str(folder)]) == 1
    assert "U: went: Code B" in capsys.readouterr().out
    with pytest.raises(causaldisc.InputError, match="many targets"):
        causaldisc.diff(old, folder / "T")


def test_commands_take_one_target_of_the_run(built, copied):
    """The config's own target is T."""
    config, folder = copied
    model = built[1].models["U"]
    answer = causaldisc.why(config, "Code=B", target="Code=U")
    assert (answer.verdict, answer.folder) == ("cause", folder / "U")
    assert causaldisc.validate(config, target="Code=U", out=folder).targets == model.scope.targets
    assert causaldisc.validate(world().config(), model=model).targets == model.scope.targets
    scores = causaldisc.predict(config, model=folder / "U", out=folder, horizon=30).scores
    assert scores.equals(causaldisc.predict(config, target="Code=U", horizon=30).scores)
    assert {"why.json", "validation.json", "scores.csv"} < {path.name for path in (folder / "U").iterdir()}
    assert causaldisc.predict(config, target="Code=U", horizon=30, as_of="2015-09-01").folder != folder / "U"
    with pytest.raises(causaldisc.InputError, match="Name one with --target"):
        causaldisc.predict(config, out=folder)
    with pytest.raises(causaldisc.InputError, match="not among the targets"):
        causaldisc.predict(config, out=folder, target="Code=W")


def test_the_key_builds_in_the_configs_own_folder(tmp_path):
    config = world().write(tmp_path, eachTarget=select("Code", "T", "U"), minCellCount=500, **LEAN)
    result = causaldisc.build(config, memory_limit="2GB")
    assert result.folder == tmp_path / "results" / "config"
    assert causaldisc.report(config, target="Code=U").folder == result.folder / "U"
    assert result.overview["targets"].to_list() == result.causes["targets"].to_list() == [None, None]
    assert "targets: hidden" in result.html
    assert json.loads((result.folder / "U" / "model.json").read_text())["scope"]["targets"] is None


def test_a_later_report_hides_what_the_config_now_asks(copied):
    config, folder = copied
    assert "targets: hidden" not in causaldisc.report(config, each="Code=T,U,V").html
    config.write_text(json.dumps(json.loads(config.read_text()) | {"minCellCount": 900}))
    assert "targets: hidden" in causaldisc.report(config, out=folder).html


def test_the_map_shows_every_cause_once_in_parts(built):
    from causaldisc.output.report.heat_map import heat_map

    models = {f"S{k:02}": built[1].models["TUV"[k % 3]] for k in range(45)}
    names = {state: state for state in models}
    parts = heat_map(models, names, names).split("<table")[1:]
    assert [(part.count('class="shade'), part.count('scope="row"')) for part in parts] == [(15, 1), (15, 1)]
    assert sorted(part.split('scope="row">')[1].split("<")[0] for part in parts) == ["Code A", "Code B"]
