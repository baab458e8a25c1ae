import datetime as dt
import gzip
import json
import pickle
import sqlite3
import sys
from contextlib import closing

import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from causaldisc.config.objects import Sourced
from causaldisc.data.sources import Source
from causaldisc.runtime.errors import InputError
from tests.data.writers import WRITERS, delta, event_log, read, readstat, sqlite, workbook
from tests.robustness.harness import build, clean, findings, table, world, written
from tests.support import select, states

SMALL = pl.DataFrame({"Id": [1, 2, 3], "Code": ["a", None, "ü"], "Dose": [0.1, None, 2.0]})
FILES = [ending for ending in WRITERS if ending != "delta"]


@pytest.mark.parametrize("ending", WRITERS)
def test_each_format_gives_the_model_of_the_frames(tmp_path, ending):
    people, events = tmp_path / f"people.{ending}", tmp_path / f"events.{ending}"
    WRITERS[ending](world().people, people)
    WRITERS[ending](world().events, events)
    assert build(people, events).model.to_bytes() == clean().model.to_bytes()


@pytest.mark.parametrize("ending", WRITERS)
def test_whole_numbers_fractions_text_and_gaps_keep_their_types(tmp_path, ending):
    WRITERS[ending](SMALL, path := tmp_path / f"a.{ending}")
    assert read(path).schema == SMALL.schema
    assert read(path).equals(SMALL)
    assert table(str(path))[0].equals(table(SMALL)[0])


def test_a_folder_may_mix_formats(tmp_path):
    for k, ending in enumerate(FILES):
        WRITERS[ending](world().events[k :: len(FILES)], tmp_path / f"part{k}.{ending}")
    for leftover in ("~$part4.xlsx", "Thumbs.db"):
        written(tmp_path / leftover, b"\0")
    assert build(events=tmp_path).model.to_bytes() == clean().model.to_bytes()


def test_one_table_in_two_formats_is_refused(tmp_path):
    world().events.write_csv(tmp_path / "events.csv")
    world().events.write_ipc(tmp_path / "events.arrow")
    with pytest.raises(InputError, match="one table in two formats"):
        build(events=tmp_path)


@pytest.mark.parametrize("ending", [*FILES, "sas7bdat", "xes"])
def test_a_damaged_file_is_named_without_blaming_its_encoding(tmp_path, ending):
    written(path := tmp_path / f"a.{ending}", b"<not a table" * 50)
    with pytest.raises(InputError, match=rf"a\.{ending}: (line 1 )?(cannot be read|needs the extra)"):
        read(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.xlsx", "fastexcel", "excel"), ("a.sav", "pyreadstat", "readstat"),
     ("a/_delta_log/00000000000000000000.json", "deltalake", "delta")],
)  # fmt: skip
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    written(tmp_path / name, "x")
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        read(tmp_path / name.partition("/")[0])


@pytest.mark.parametrize("key", ["query", "table"])
def test_a_key_that_would_be_passed_over_is_refused(tmp_path, key):
    SMALL.write_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match=f'"{key}" is for'):
        read(tmp_path / "a.parquet", **{key: "x"})


def test_a_delta_table_is_read_at_its_last_commit(tmp_path):
    events, path = world().events, tmp_path / "events"
    wrong = events.filter(Code="T").with_columns(Code=pl.lit("N00"), Date=pl.col("Date") - dt.timedelta(days=2))
    delta(wrong, path, delta_write_options={"partition_by": "Code"})
    delta(events[:900], path, mode="overwrite")
    delta(events[900:], path, mode="append")
    assert build(events=path).model.to_bytes() == clean().model.to_bytes()
    source = Source(Sourced(source=path), tmp_path, "source")
    delta(wrong, path, mode="append")
    assert len(source.read(["Id"])) == len(events)
    assert pickle.loads(pickle.dumps(source.parts[0])).count() == len(events)  # as on a worker
    for part in (next(path.rglob("*.parquet")).parent, path / "**/*.parquet", tmp_path):
        with pytest.raises(InputError, match="Name this folder itself"):
            read(part)


def test_json_lines_with_a_late_key_mixed_types_and_a_bom(tmp_path):
    lines = [{"Code": 7}] * 200 + [{"Code": "x", "Late": 1.5}]
    written(path := tmp_path / "a.jsonl.gz", gzip.compress("\r\n".join(map(json.dumps, lines)).encode("utf-8-sig")))
    assert read(path)[-2:].rows() == [("7", None), ("x", 1.5)]


def test_json_lines_as_python_writes_them_and_a_broken_one(tmp_path):
    text = json.dumps({"Code": 'a "NaN"', "Dose": float("nan")}) + '\n{"Code": "b", "Dose": 2.5}\n'
    written(path := tmp_path / "a.jsonl", text)
    assert read(path).rows() == [('a "NaN"', None), ("b", 2.5)]
    written(path, text + '\n{"Code": ')
    with pytest.raises(InputError, match="line 4 "):
        read(path)


def test_a_flat_table_may_be_a_glob_of_folders(tmp_path):
    for k in range(2):
        written(tmp_path / f"site{k}/a.jsonl", SMALL[k::2].write_ndjson())
    assert len(table(tmp_path / "site*/a.jsonl")[0]) == len(SMALL)


def test_a_sheet_of_notes_is_passed_over_unless_it_is_named(tmp_path):
    workbook(path := tmp_path / "a.xlsx", Notes=[["About"], ["A trial"]], Data=SMALL)
    assert read(path).equals(SMALL)
    assert read(path, table="notes").item() == "A trial"


def test_a_workbook_named_as_csv_is_not_taken_for_a_broken_one(tmp_path):
    written(tmp_path / "a.csv", b"PK\x03\x04\x1f\0\n\xff")
    with pytest.raises(InputError, match="it is no CSV file"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("write", [workbook, sqlite])
def test_tables_and_sheets_are_found_by_the_objects_names(tmp_path, write, capsys):
    path = tmp_path / ("clinic.xlsx" if write is workbook else "clinic #1.db")
    codes = pl.DataFrame({"Code": ["A"], "Name": ["Aspirin"]})
    write(path, **{'my "codes"': codes}, events=world().events, PEOPLE=world().people)
    assert build(path, path).model.to_bytes() == clean().model.to_bytes()
    catalogue = {"dimension": "Code", "source": path, "table": 'my "codes"', "key": "Code", "label": "Name"}
    assert "Aspirin" in build(path, path, {"catalogues": [catalogue]}).model.having("cause")[0].label
    with pytest.raises(InputError, match=r'no table "event"\. Did you mean "events"'):
        read(path, table="event")
    assert run(["graph", str(path)]) == 2
    assert "--table" in capsys.readouterr().err
    assert run(["check", str(path), "--table", "people"]) == 0
    assert causaldisc.graph(path, table="people", all=True).folder.name.endswith("-people")


@pytest.mark.parametrize("ending", ["sqlite", "xlsx", "dta", "delta"])
def test_init_offers_each_table(tmp_path, ending):
    tables = {"people": world().people, "events": world().events}
    if write := {"sqlite": sqlite, "xlsx": workbook}.get(ending):
        write(tmp_path / f"clinic.{ending}", **tables)
    else:
        for name, frame in tables.items():
            WRITERS[ending](frame, tmp_path / f"{name}.{ending}".removesuffix(".delta"))
    config = causaldisc.init(tmp_path).config
    assert [(item["name"], item.get("parent")) for item in config["objects"]] == [
        ("people", None),
        ("events", "people"),
    ]
    assert ("A",) in states(causaldisc.build(config, target="events.Code=T"))


def test_a_sheet_as_people_keep_it(tmp_path):
    day = dt.date(2020, 1, 2)
    rows = [[], ["Visits"], [], [" Id ", None, "Seen", "Code"], *([k, None, day, 7] for k in range(1500))]
    workbook(path := tmp_path / "a.xlsx", Visits=[*rows, [1500, None, "2020-01-03", "V10"]])
    with pytest.raises(InputError, match="skipRows"):
        read(path)
    assert read(path, skipRows=2)[-2:].rows() == [(1499, "2020-01-02", "7"), (1500, "2020-01-03", "V10")]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [([["a", "a"], [1, 2]], '"a" twice'), ([["a", "b"], ["x", 1], ["y", 2], ["Total", 3]], "row of totals")],
)
def test_a_sheet_is_refused_as_text_would_be(tmp_path, rows, complaint):
    workbook(tmp_path / "a.xlsx", Sheet1=rows)
    with pytest.raises(InputError, match=complaint):
        table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_value_labels_are_the_states(tmp_path, ending):
    frame = pl.DataFrame({"Drug": [1, 2, 3, 4, None], "Pain": [1, 2, 3, 4, 5]})
    labels = {"Drug": {1: "aspirin", 2: "other", 3: "other"}, "Pain": {1: "none", 5: "worst"}}
    readstat(frame, path := tmp_path / f"a.{ending}", variable_value_labels=labels)
    assert read(path)["Drug"].to_list() == ["aspirin", "other (2)", "other (3)", "4", None]
    assert read(path)["Pain"].equals(frame["Pain"])
    assert "value labels of Pain" in table(path)[1][0]


def test_declared_missing_values_are_missing(tmp_path):
    options = {"missing_ranges": {"Age": [999]}, "variable_value_labels": {"Age": {999: "refused"}}}
    readstat(pl.DataFrame({"Age": [40, 999]}), tmp_path / "a.sav", **options)
    assert read(tmp_path / "a.sav")["Age"].to_list() == [40, None]


@pytest.mark.parametrize(("name", "shown"), [("a.dta", "%tdnn/dd/CCYY"), ("a.xpt", "MONYY7.")])
def test_dates_in_any_display_format_count_from_1960(tmp_path, name, shown):
    readstat(pl.DataFrame({"Day": [366]}), tmp_path / name, variable_format={"Day": shown})
    assert read(tmp_path / name).item() == dt.date(1961, 1, 1)


def test_statas_short_floats_are_not_widened(tmp_path):
    pytest.importorskip("pyreadstat")
    frame = pl.DataFrame({"Id": [1.0, 2.0**24 + 2], "Dose": [0.1, 0.2]}).cast(pl.Float32)
    frame.to_pandas().to_stata(tmp_path / "a.dta", write_index=False)
    assert read(tmp_path / "a.dta").schema == frame.schema


def test_sqlites_loose_types_and_a_query(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as connection:
        connection.executescript("""
            CREATE TABLE t (Id INTEGER, Dose NUMERIC, Code, Ill BOOLEAN);
            INSERT INTO t VALUES (9007199254740993, 1, 7.0, 1), ('', 2.5, 'V1', 0), (3, '', 7, NULL);
        """)
    before = path.read_bytes()
    assert read(path).rows() == [(9007199254740993, 1.0, "7", True), (None, 2.5, "V1", False), (3, None, "7", None)]
    assert read(path, query="SELECT Id FROM t WHERE Ill = 1 -- only these").rows() == [(9007199254740993,)]
    with pytest.raises(InputError, match="one SELECT"):
        read(path, query="DELETE FROM t")
    assert path.read_bytes() == before


def test_an_event_log_gives_its_events_and_its_cases(tmp_path):
    noon = pl.col("Date").cast(pl.Datetime("us")) + pl.duration(minutes=pl.int_range(pl.len()) % 1400)
    names = {"Id": "case:concept:name", "Code": "concept:name"}
    events = world().events.select("Id", "Code", noon.dt.replace_time_zone("UTC").alias("time:timestamp"))
    people = world().people.select("Id", "Sex")
    traces = [
        (
            {"concept:name": str(who), "Sex": sex},
            events.filter(Id=who).drop("Id").rename(names, strict=False).to_dicts(),
        )
        for who, sex in people.rows()
    ]
    event_log(path := tmp_path / "log.xes", traces)

    def model(cases, log):
        below = {"parent": "Cases", "foreignKey": names["Id"], "timeDimension": "time:timestamp"}
        objects = [{"name": "Cases", "key": names["Id"], **cases}, {"name": "Events", **below, **log}]
        return findings(causaldisc.build({"objects": objects, "targetSelections": [select("concept:name", "T")]}))

    people = people.rename({"Id": names["Id"], "Sex": "case:Sex"})
    events = people.join(events.rename(names), on=names["Id"], maintain_order="left_right")
    assert model({"source": path}, {"source": path}) == model({"source": people}, {"source": events})
    assert read(path).width == 4
    written(path, path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="cannot be read as XES"):
        read(path)


def test_an_event_logs_values_are_not_changed(tmp_path):
    at = dt.datetime.fromisoformat("2020-01-02T00:00+02:00")
    event_log(
        path := tmp_path / "a.xes", [({}, [{"n": 1, "m": 1, "k": 1, "at": at}, {"n": 1.5, "m": "a & b", "k": 77}])]
    )
    written(path, path.read_text().replace("77", "7,5"))
    assert read(path).rows() == [(1.0, "1", "1", at.isoformat()), (1.5, "a & b", "7,5", None)]


def test_skipped_files_are_named_for_flat_tables_links_and_catalogues(tmp_path):
    written(tmp_path / "t/a.csv", "a,b\n1,2\n3,4\n")
    written(tmp_path / "t/b.orc", "rows")
    assert "b.orc" in table(tmp_path / "t")[1][0]
    assert "b.orc" in " ".join(causaldisc.graph(world().config(), links=tmp_path / "t").warnings)
    catalogue = {"dimension": "Code", "source": tmp_path / "t", "key": "a", "label": "b"}
    assert "catalogues[0].source: not read: b.orc" in " ".join(build(on_events={"catalogues": [catalogue]}).warnings)
