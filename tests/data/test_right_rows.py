import gzip

import polars as pl
import pytest

import causaldisc
from causaldisc.config.objects import Sourced
from causaldisc.data.sources import Source
from causaldisc.runtime.errors import InputError
from tests.robustness.harness import build, clean, findings, recoded, with_other, world, written

ROWS = "Id,Date,Note\n1,2020-01-01,{}\n2,2020-01-02,ok\n3,2020-01-03,{}\n"
PLAIN = ROWS.format("a", "b")


def source(folder, pattern=".", **keys):
    return Source(Sourced.model_validate({"source": pattern, **keys}), folder, "source")


@pytest.mark.parametrize("pattern", [".", "*", "**/*"])
def test_folders_and_globs_read_and_name_the_same_files(tmp_path, pattern):
    for name in ("a.csv", "b/b.csv.zst", "c.csv.bak", "_temporary/d.csv", "_SUCCESS"):
        written(tmp_path / name, ROWS.format(name, ""))
    listed = source(tmp_path, pattern)
    assert listed.sizes == [3, 3]
    assert "not read: _temporary/d.csv, c.csv.bak." in listed.warnings[0]


def test_a_skipped_file_and_an_absent_parent_reach_the_warnings(tmp_path):
    written(tmp_path / "a.csv", world().events.write_csv())
    written(tmp_path / "b.orc", "rows")
    warnings = " ".join(build(world().people[5:], str(tmp_path)).warnings)
    assert "b.orc" in warnings
    assert "not in People" in warnings


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("pattern", [".", "data", "data/*.csv"])
def test_tables_with_a_log_are_refused(tmp_path, log, pattern):
    written(tmp_path / log, "{}")
    written(tmp_path / "data/a.csv", PLAIN)
    with pytest.raises(InputError, match="deleted and replaced rows"):
        source(tmp_path, pattern)


def test_a_copy_is_refused_however_it_is_packed(tmp_path):
    written(tmp_path / "a.csv", PLAIN)
    written(tmp_path / "b.csv.gz", gzip.compress(PLAIN.encode()))
    with pytest.raises(InputError, match=r"a\.csv and .*b\.csv\.gz hold the same rows"):
        source(tmp_path).read(["Id"])


def test_binary_text_and_an_index_in_one_part_change_nothing(tmp_path):
    events = world().events.cast({"Code": pl.Binary}).with_columns(Image=pl.lit(b"\xff"))
    events[:500].with_row_index("__index_level_0__").write_parquet(tmp_path / "a.parquet")
    events[500:].write_parquet(tmp_path / "b.parquet")
    assert findings(build(events=str(tmp_path))) == findings(clean())


@pytest.mark.parametrize("notes", [('"big', '3"'), ('5" pipe', '3" valve'), ('5" pipe', "ok")])
def test_stray_quotes_name_their_line_and_can_be_plain_text(tmp_path, notes):
    written(tmp_path / "a.csv", ROWS.format(*notes))
    with pytest.raises(InputError, match="line 2 "):
        source(tmp_path).read(["Note"])
    assert source(tmp_path, quoting=False).read(["Note"])["Note"].to_list() == [notes[0], "ok", notes[1]]


def test_a_note_may_span_lines_and_a_long_row_is_named(tmp_path):
    written(tmp_path / "a.csv", ROWS.format('"one\ntwo, three, four"', "b"))
    assert len(source(tmp_path).read(["Note"])) == 3
    written(tmp_path / "a.csv", ROWS.format("a", "b,c"))
    with pytest.raises(InputError, match="line 4 has more cells"):
        source(tmp_path).read(["Note"])


def test_another_format_is_named(tmp_path):
    written(tmp_path / "a.rds", b"\0\xff")
    with pytest.raises(InputError, match=r'format "\.rds" is not supported'):
        source(tmp_path)


def test_padded_ids_are_refused_with_both_spellings():
    with pytest.raises(InputError, match=r'"00(\d)" joins no row of People, which has "\1"'):
        build(events=recoded(world().events, "Id", lambda ids: ids.cast(pl.String).str.zfill(3)))


def test_a_code_with_and_without_a_point_is_refused():
    events = recoded(world().events, "Code", lambda code: code.replace({"N00": "999", "N01": "999.0"}))
    with pytest.raises(InputError, match=r'both "999" and "999\.0"'):
        build(events=events)
    build(events=events, on_events={"dimensionTypes": {"Code": "category"}})


def test_rows_of_ids_and_dates_are_events():
    events = world().events
    config = with_other(
        world().config(events=events.filter(pl.col("Code") != "A")), events.filter(Code="A")["Id", "Date"]
    )
    assert [cause.terms[0].object for cause in causaldisc.build(config).model.having("cause")] == ["Other"]
