import datetime as dt

import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from causaldisc.cli.main import run
from causaldisc.config.documents import read_json
from tests.support import DAY_ZERO, ROOT, datasets, one_cause, states


@pytest.fixture(scope="module")
def world():
    return one_cause(n=800, noise=8)


def drafted(folder, **tables):
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    return causaldisc.init(folder).config


def objects(config):
    return {item["name"]: item for item in config["objects"]}


def searched(config):
    listed = causaldisc.check(config, target="Code=T").searched
    return {
        (name, column)
        for name, column, how in listed.select("object", "columns", "aggregation").rows()
        if how == "COUNT"
    }


def test_the_printed_config_builds_wherever_it_is_saved(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run(["init", "sample_data"]) == 0
    (tmp_path / "config.json").write_text(capsys.readouterr().out)
    monkeypatch.chdir(tmp_path)
    assert read_json(tmp_path / "config.json") == causaldisc.init(ROOT / "sample_data").config
    labels = " ".join(causaldisc.build("config.json", target="Code=C65").causes["label"])
    assert "Class Anti-inflammatory painkillers" in labels
    assert "Stomach ulcer" in labels


def test_each_suggestion_can_be_switched_on(tmp_path):
    lines = causaldisc.init(ROOT / "sample_data").text.replace("STATE", "C65").splitlines()
    is_json = [line.strip().removeprefix("// ").lstrip()[0] in '"{}[]' for line in lines]
    text = "\n".join(line.replace("// ", "", 1) if own else line for line, own in zip(lines, is_json, strict=True))
    (tmp_path / "config.json").write_text(text)
    assert read_json(tmp_path / "config.json")["targetOccurrences"] == "every"
    assert "patients" in causaldisc.check(tmp_path / "config.json").searched["object"]


def test_ids_and_what_may_hold_the_future_stay_out(world, tmp_path):
    row = pl.int_range(pl.len())
    events = world.events.rename({"Id": "person_id"}).with_columns(
        id=row,
        visit=pl.format("{}-{}", "person_id", pl.col("Date").dt.year()),
        provider_id=row % 9,
        quantity=row % 4,
        discharge_status=pl.format("s{}", row % 3),
        path=pl.format("p{}", pl.col("person_id") % 7),
        updated=pl.col("Date") + dt.timedelta(days=400),
    )
    config = drafted(
        tmp_path, persons=world.people.rename({"Id": "id"}), events=events.select(reversed(events.columns))
    )
    assert searched(config) == {("events", "Code")}
    assert objects(config)["events"].items() >= {"foreignKey": "person_id", "timeDimension": "Date"}.items()
    assert (config["startOfLifeDimension"]["dimension"], config["endOfLifeDimension"]["dimension"]) == (
        "Since",
        "Until",
    )
    assert states(causaldisc.build(config, target="Code=T")) == [("A",)]


def test_a_deep_tree_with_a_composite_key_and_a_table_above_the_subjects(world, tmp_path):
    events = world.events.rename({"Id": "PatientID"}).with_columns(
        VisitNo=pl.col("Date").rank("dense").over("PatientID")
    )
    config = drafted(
        tmp_path,
        sites=world.people.select("Site").unique().with_columns(Beds=100),
        patients=world.people.rename({"Id": "PatientID"}),
        visits=events.select("PatientID", "VisitNo", "Date").unique(),
        findings=events.select("PatientID", "VisitNo", "Code"),
    )
    parents = {name: item.get("parent") for name, item in objects(config).items()}
    assert parents == {"patients": None, "visits": "patients", "findings": "visits"}
    assert objects(config)["findings"]["foreignKey"] == ["PatientID", "VisitNo"]
    assert states(causaldisc.build(config, target="Code=T")) == [("A",)]


def test_a_log_in_parts_with_numeric_times_and_a_list_of_codes(world, tmp_path):
    log = world.events.select(unit="Id", hour=(pl.col("Date") - DAY_ZERO).dt.total_hours(), what="Code")
    codes = log.select(key="what", description=pl.format("Code {}", "what")).unique()
    config = drafted(tmp_path, log_1=log[:3000], log_2=log[3000:], codes=codes)
    assert len(objects(config)["log"]["source"]) == 2
    assert objects(config)["log"]["timeUnit"] == "HOUR"
    assert causaldisc.build(config, target="what=T").causes["label"].to_list() == ["Code A (A) in the 30 days before"]


def test_partitions_titles_encodings_and_files_that_are_no_tables(world, tmp_path):
    events = world.events.rename({"Id": "PersonID"}).with_columns(part=pl.col("Date").dt.year())
    events.write_parquet(tmp_path / "events", partition_by="part")
    people = world.people.rename({"Id": "PersonID", "Sex": "Sexe é"})
    (tmp_path / "people.csv").write_text("Exporté\n" + people.write_csv(separator=";"), "cp1252")
    (tmp_path / "LICENSE.txt").write_text("Free, as in air")
    (tmp_path / "broken.parquet").write_bytes(b"PAR1")
    result = causaldisc.init(tmp_path)
    assert ["broken.parquet" in warning for warning in result.warnings] == [True]
    assert searched(result.config) == {("events", "Code")}
    assert states(causaldisc.build(result.config, target="Code=T")) == [("A",)]


def test_a_flat_table(world, tmp_path):
    config = drafted(tmp_path, people=world.people.with_columns(Ill=(pl.col("Sex") == "f") & (pl.col("Id") % 3 > 0)))
    assert states(causaldisc.build(config, target="Ill")) == [("f",)]


def test_names_cannot_break_out_of_a_comment(world, tmp_path):
    events = world.events.rename({"Id": "case id", "Dose": 'dose\n"seed": 1,', "Code": "what (é)"})
    events.write_parquet(tmp_path / "log.parquet")
    result = causaldisc.init(tmp_path)
    (tmp_path / "config.json").write_text(result.text)
    assert read_json(tmp_path / "config.json") == result.config
    assert causaldisc.check(result.config, target="what (é)=T").scope.targets


def test_a_folder_without_tables_is_an_error(tmp_path):
    with pytest.raises(InputError, match="holds no table"):
        causaldisc.init(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        causaldisc.init(tmp_path / "missing")


def test_gibleed():
    result = causaldisc.build(causaldisc.init(datasets() / "gibleed").config, target="CONDITION_CONCEPT_ID=192671")
    assert result.model.scope.targets == 479
    assert result.causes["label"][0] == "5 to 90 days after Osteoarthritis (80180)"


@pytest.mark.parametrize(
    ("folder", "target", "instances", "column"),
    [
        ("machines", "failure=comp2", 100, "errorID"),
        ("sepsis", "Activity=Admission IC", 1050, "Activity"),
        ("icu", "treatmentstring=pulmonary|ventilation and oxygenation|mechanical ventilation", 2520, "drugname"),
        ("admissions", "hospital_expire_flag=1", 100, "drug"),
        ("alarms/microwave", "alarm_id=1", 439, "alarm_id"),
        ("networks/lucas", "Lung_cancer", 2000, "Smoking"),
    ],
)
def test_public_folders(folder, target, instances, column):
    found = causaldisc.check(causaldisc.init(datasets() / folder).config, target=target)
    assert found.scope.instances == instances
    assert column in " ".join(found.searched["columns"] + found.searched["aggregation"])
    assert not found.searched["columns"].str.contains("(?i)variant|disch|expire|stay_?id|row_id").any()
