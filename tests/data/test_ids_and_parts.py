import uuid
from pathlib import PureWindowsPath

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.data import files, listing
from causaldisc.data.keys import Coded
from causaldisc.data.values import as_keys
from causaldisc.runtime.errors import InputError, RunError
from causaldisc.runtime.randomness import mix
from tests.robustness.harness import build, clean, findings, left_out, recoded, table, world, written
from tests.support import states


def renamed(names):
    return [
        recoded(f, "Id", lambda ids: ids.replace_strict(range(300), names)) for f in (world().people, world().events)
    ]


@pytest.mark.parametrize("dtype", [pl.Int16, pl.UInt64, pl.Float64, pl.String, pl.Decimal(38, 9)])
def test_ids_join_whatever_their_type(tmp_path, dtype):
    events = world().events.cast({"Id": dtype})
    for source in (events, written(tmp_path / "a.csv", events.write_csv())):
        assert findings(build(events=source)) == findings(clean())


@pytest.mark.parametrize(
    "names",
    [
        ["007", "7", "NA", "null", *(f"P{k}" for k in range(296))],
        [str(2**53 + k) for k in range(300)],
        [str(2**64 + k) for k in range(300)],
        [str(uuid.UUID(int=k)) for k in range(300)],
    ],
)
def test_ids_are_kept_exactly_from_csv(tmp_path, names):
    people, events = (written(tmp_path / f"{k}.csv", frame.write_csv()) for k, frame in enumerate(renamed(names)))
    result = build(people, events)
    targets = {names[k] for k in clean().predictions.filter(pl.col("target") == 1)["instance"]}
    assert set(result.predictions.filter(pl.col("target") == 1)["instance"]) == targets
    assert result.model.scope.instances == 300


def test_ids_that_a_float_has_rounded_are_refused():
    people, events = renamed([2**53 + k for k in range(300)])
    with pytest.raises(InputError, match="rounds ids"):
        build(people, events.cast({"Id": pl.Float64}))


def test_hashes_of_ids_are_the_published_ones():
    # Reference values of XXH3-64 for "abc", and of splitmix64's first output from the seed 0.
    assert as_keys(pl.DataFrame({"id": ["abc"]})).view("u8")[0] == 0x78AF5F94892F3950
    assert mix(as_keys(pl.DataFrame({"id": [0]}))).view("u8")[0] == 0xE220A8397B1DCDAF


@pytest.mark.parametrize(("cause", "other"), [("0389", "389"), ("250.10", "250.1"), ("NA", "N/A")])
def test_codes_that_look_alike_stay_apart(tmp_path, cause, other):
    events = recoded(world().events, "Code", lambda code: code.replace({"A": cause, "N00": other}))
    result = build(events=written(tmp_path / "a.csv", events.write_csv()))
    assert states(result) == [(cause,)]
    assert result.causes["support"].to_list() == clean().causes["support"].to_list()


def test_a_key_twice_names_the_key_and_the_file(tmp_path):
    people = written(tmp_path / "twice.csv", pl.concat([world().people, world().people[41]]).write_csv())
    with pytest.raises(InputError, match=r'twice\.csv: the key Id has "41" twice'):
        build(people)
    with pytest.raises(InputError, match='"41" twice'):
        table({"objects": [{"name": "People", "source": people, "key": "Id"}]})


def test_incomplete_events_are_left_out_and_counted():
    one = world().events.filter(Code="A")[0]
    changes = [{"Id": 999}, {"Id": None}, {"Id": None}, {"Date": None}, {"Code": None, "Dose": None}]
    broken = [one.with_columns(**change).cast(one.schema) for change in changes]
    result = build(events=pl.concat([world().events, *broken]))
    assert {rule: count for rule, count in left_out(result).items() if rule.startswith("Events")} == {
        "Events: rows with no parent in People": 1,
        "Events: rows with no id": 2,
        "Events: rows with no time, or a placeholder for one": 1,
        "Events: rows with no code": 1,
    }
    assert "not in People" in result.warnings[0]
    assert findings(result) | {"warnings": []} == findings(clean())


def test_no_join_shows_ids_from_both_sides():
    with pytest.raises(InputError, match=r"no row of Events joins People.*'P0'.*'0'"):
        build(events=recoded(world().events, "Id", lambda ids: "P" + ids.cast(pl.String)))


def test_unlike_parquet_parts_are_one_table(tmp_path):
    events = world().events.with_columns(Urgent=pl.col("Dose") > 15)
    casts = [
        {"Id": pl.Int16, "Code": pl.Categorical},
        {"Id": pl.UInt64, "Code": pl.Enum(events["Code"].unique()), "Dose": pl.Decimal(6, 2)},
        {"Id": pl.Float64, "Dose": pl.Float32, "Date": pl.Datetime("ns")},
        {"Id": pl.String, "Date": pl.Datetime("ms")},
    ]
    for k, types in enumerate(casts):
        part = events.gather_every(len(casts), k).cast(types)
        part.select(part.columns[k:] + part.columns[:k]).write_parquet(tmp_path / f"{k + 1}.parquet")
    events.clear().select("Id").write_parquet(tmp_path / "0.parquet")
    written(tmp_path / "_SUCCESS", "")
    assert build(events=str(tmp_path), dataLag=3).model.to_bytes() == build(events=events, dataLag=3).model.to_bytes()


def test_large_ids_survive_a_part_that_holds_small_ones_as_floats():
    people, events = renamed([k if k < 100 else 2**53 + k for k in range(300)])
    result = build([people[:100].cast({"Id": pl.Float64}), people[100:]], events)
    assert findings(result) == findings(build(people, events))


def test_hive_folders_give_a_column(tmp_path):
    world().events.write_parquet(tmp_path / "events", partition_by="Code")
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop("Code", strict=False).write_parquet(path)
    for source in (tmp_path / "events", tmp_path / "events" / "*" / "*.parquet"):
        assert findings(build(events=str(source))) == findings(clean())


@pytest.mark.parametrize("root", [r"C:\study=1\events", r"\\server\share\study=1\events"])
def test_hive_folders_on_windows(monkeypatch, tmp_path, root):
    names = [r"Year=2020\Code=A%5CB\part.parquet", r"_temporary\Year=2021\part.parquet"]
    folder = PureWindowsPath(root)
    listed = listing.sorted_out(folder, [folder], [folder / name for name in names], lambda _: None)
    monkeypatch.setattr(files, "list_files", lambda *_: listed)
    [file], [warning] = files.named_files(root, tmp_path, "source")
    assert file.part.hive == (("Year", "2020"), ("Code", "A\\B"))
    assert "not read: _temporary/Year=2021/part.parquet" in warning


def when_reading(action):
    return lambda stage, done, total: action() if stage == "Reading Events" and not total else None


def test_a_file_added_during_the_run_is_not_read(tmp_path):
    world().events.write_parquet(tmp_path / "a.parquet")
    add = when_reading(lambda: world().events.write_parquet(tmp_path / "b.parquet"))
    assert findings(causaldisc.build(world().config(events=str(tmp_path)), progress=add)) == findings(clean())
    assert (tmp_path / "b.parquet").exists()


def test_a_file_replaced_during_the_run_stops_it(tmp_path):
    world().events.write_csv(tmp_path / "a.csv")
    cut = when_reading(lambda: world().events[:2000].write_csv(tmp_path / "a.csv"))
    with pytest.raises(RunError, match="changed while it was being read"):
        causaldisc.build(world().config(events=str(tmp_path)), progress=cut)


@pytest.mark.parametrize("n_states", [3, 5_000, 90_000])
def test_states_are_numbered_as_they_first_come(n_states):
    values = np.random.default_rng(0).integers(0, n_states, 200_000)
    frame = pl.concat(pl.DataFrame({"*": values}).iter_slices(70_001), rechunk=False)
    coded, (states, first_rows, counts) = Coded.of(frame), np.unique(values, return_index=True, return_counts=True)
    order = np.argsort(first_rows)
    assert np.array_equal(coded.states.collect().to_series(), states[order])
    assert np.array_equal(coded.counts, counts[order])
    assert np.array_equal(states[order][coded.codes], values)
