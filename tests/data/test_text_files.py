import gzip

import polars as pl
import pytest

import causaldisc
from causaldisc.runtime.errors import InputError
from tests.robustness.harness import build, clean, findings, left_out, table, world, written

FLAT = "id,city,income,steps\n" + "".join(
    f"{k},{'Zürich' if k % 2 else 'St Gallen'},{1000.5 + 7 * k},{900 + 11 * k}\n" for k in range(60)
)
ORDINARY = {
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n", 2) + ",,,\n\n",
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "a last empty column": lambda text: text.replace("\n", ",\n"),
    "no last line end": str.rstrip,
    "decomposed accents": lambda text: text.replace("ü", "u\u0308", 3).replace("St G", "St\xa0G", 2),
}


def flat(tmp_path, content):
    return table(written(tmp_path / "flat.csv", content))[0]


@pytest.mark.parametrize("change", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_spellings_give_the_clean_result(tmp_path, change):
    events = written(tmp_path / "events.csv", change(world().events.write_csv()))
    assert build(events=events).model.to_bytes() == clean().model.to_bytes()
    assert flat(tmp_path, change(FLAT)).rows() == [
        ("Zürich" if k % 2 else "St Gallen", 1000.5 + 7 * k, 900 + 11 * k) for k in range(60)
    ]


@pytest.mark.parametrize(
    ("change", "key", "value"),
    [
        (lambda text: "Monthly export\n\n" + text, "skipRows", 2),
        (lambda text: "Monthly export,,,\n" + text, "skipRows", 1),
        (lambda text: "sep=,\n" + text, "skipRows", 1),
        (lambda text: "Who,,What,\n" + text, "skipRows", 1),
        (lambda text: text.encode("utf-16"), "encoding", "utf-16"),
        (lambda text: text.encode("utf-16-le"), "encoding", "utf-16-le"),
        (lambda text: text.replace("Dose", "Dosé").encode("cp1252"), "encoding", "cp1252"),
    ],
)
def test_the_message_names_the_key_that_makes_the_file_readable(tmp_path, change, key, value):
    events = written(tmp_path / "events.csv", change(world().events.write_csv()))
    with pytest.raises(InputError, match=f'"{key}"'):
        build(events=events)
    assert findings(build(events=events, on_events={key: value})) == findings(clean())


def test_gzip_is_read_and_a_cut_archive_is_not(tmp_path):
    packed = gzip.compress(world().events.write_csv().encode())
    assert findings(build(events=written(tmp_path / "a.csv.gz", packed))) == findings(clean())
    with pytest.raises(InputError, match=r"b\.csv\.gz"):
        build(events=written(tmp_path / "b.csv.gz", packed[:-900]))


@pytest.mark.parametrize("row", ["5,2015-03-01,A,B,10.0\n", '5,2015-03-01,5" nail,10.0\n'])
def test_a_broken_row_is_refused_even_if_its_last_column_is_not_needed(tmp_path, row):
    events = written(tmp_path / "events.csv", world().events.write_csv() + row * (1 if '"' in row else 2))
    with pytest.raises(InputError, match="quotes and separators"):
        build(events=events, on_events={"dimensionTypes": {"Dose": "ignore", "Code": "category"}})


def test_a_stray_quote_does_not_make_a_part_look_empty(tmp_path):
    written(tmp_path / "a.csv", world().events.write_csv())
    written(tmp_path / "b.csv", 'Id,Date,Code,Dose\n5,2015-03-01,5" nail,1.5\n6,2015-03-01,A,1.5\n')
    with pytest.raises(InputError, match=r"b\.csv"):
        build(events=str(tmp_path))


def test_skipping_all_of_a_part_does_not_drop_it(tmp_path):
    text = "Title\n" + world().events.write_csv()
    parts = [written(tmp_path / "a.csv", text), written(tmp_path / "b.csv", text.replace("\n", "\r"))]
    with pytest.raises(InputError, match=r"b\.csv: has no header"):
        build(events=parts, on_events={"skipRows": 1})


def test_a_total_among_events_is_counted_as_left_out(tmp_path):
    result = build(events=written(tmp_path / "events.csv", world().events.write_csv() + "Total,,,991.5\n"))
    assert "not in People" in result.warnings[0]
    assert findings(result) | {"warnings": []} == findings(clean())
    assert left_out(result)["Events: rows with no parent in People"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FLAT + "Total,,72420,73470\n,,,\n", "row of totals"),
        (FLAT.replace("\n", "\n,,CHF,a day\n", 1), "units or a second header"),
        ("Who,,Money,\n" + FLAT, "second header"),
        (FLAT.replace("1007.5", '"1,007.5"'), '"1,007.5" cannot be read'),
        (FLAT.replace("1007.5", '"1,007"'), '"1,007" cannot be read'),
        (FLAT.replace("1007.5", "(1007.5)"), "cannot be read as a number"),
        (FLAT.replace(",1010\n", ",1.010\n").replace(",", ";"), '"1.010" cannot be read'),
        (FLAT.replace("Zürich", "ZÜRICH", 1), 'rare spelling of "Zürich"'),
        (FLAT.replace("steps", "city"), '"city" twice'),
        ("id,city\n", "has no rows"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_ambiguous_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        flat(tmp_path, content)


def test_the_separator_is_not_taken_from_inside_a_name(tmp_path):
    assert flat(tmp_path, "weight, kg;height\n70,5;1,8\n80,5;1,9\n").rows() == [(70.5, 1.8), (80.5, 1.9)]
    assert flat(tmp_path, '"weight\nin kg";height\n70;1,8\n80;1,9\n').columns == ["weight\nin kg", "height"]


@pytest.mark.parametrize("odd", [["> 89"], ["n/a"], ["NaN", "inf"], ["refused", "lost", "see note", "#VALUE!", "?!"]])
def test_a_column_of_numbers_stays_one_and_its_other_values_are_reported(odd):
    frame, warnings = table(pl.DataFrame({"age": [*map(str, range(20, 90)), *odd]}))
    assert frame["age"].to_list() == [*range(20, 90), *[None] * len(odd)]
    assert warnings[0].startswith(f"age: {len(odd)} value")


def test_nan_and_infinity_meet_no_threshold():
    values = [70.0] * 30 + [10.0] * 30 + [float("nan"), float("inf")] * 20
    people = pl.DataFrame({"age": values, "hit": [1, 1, 0] * 10 + [0] * 29 + [1] * 41})
    term = {"object": "P", "aggregation": "VALUE", "dimension": "age", "atLeast": 60}
    config = {"objects": [{"name": "P", "source": people}], "finalVariableSet": [{"terms": [term]}]}
    result = causaldisc.build(config, target="hit")
    assert [variable.support for variable in result.model.having("cause")] == [30]
    assert "40 values" in result.warnings[0]


def test_columns_are_typed_by_their_values_where_names_mislead():
    fractions = [k + 0.25 for k in range(50)]
    names = ["body_mass_index", "LIPID", "Cd", "*", "^a.*$"]
    frame, _ = table(pl.DataFrame({name: [str(x) for x in fractions[:-1]] + ["n/a"] for name in names}))
    assert [column.to_list() for column in frame] == [[*fractions[:-1], None]] * len(names)


def test_a_column_that_starts_empty_is_typed_by_its_later_rows():
    frame, _ = table(pl.DataFrame({"dose": [None] * 60_000 + ["1.5", "2.5"]}))
    assert frame["dose"].sum() == 4


def test_scope_and_hidden_states_apply_to_a_flat_table(tmp_path):
    scope = {"attribute": {"object": "P", "dimension": "steps"}, "to": 922}
    config = {"objects": [{"name": "P", "source": written(tmp_path / "a.csv", FLAT)}], "modelScopeSelections": [scope]}
    assert table(config, ignore="city=Zu\u0308rich")[0]["city"].to_list() == ["St Gallen", None, "St Gallen"]
