"""Tables of codes are read once, and cut down to the codes that occur."""

from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from causaldisc.config.objects import Object
from causaldisc.config.selections import Reference
from causaldisc.data import vocabularies
from causaldisc.data.parts import Part
from causaldisc.data.tree import ObjectTree

# 100 is above 1, 2 and the unused 9; 200 is above 1 alone, and 300 above 3.
PAIRS = pl.DataFrame({"up": [100, 100, 100, 200, 300, 400], "down": [1, 2, 9, 1, 3, 9]})
NAMES = pl.DataFrame({"id": [1, 2, 3, 9, 100, 200, 300, 400]}).with_columns(name="N" + pl.col("id").cast(str))


def hierarchies(catalogue, **columns):
    catalogues = [{"dimension": column, **catalogue} for column in columns]
    item = Object.model_validate({"name": "T", "source": pl.DataFrame(columns), "catalogues": catalogues})
    tree = ObjectTree([item], Path())
    return [tree.hierarchy(Reference(object="T", dimension=column)) for column in columns]


def above(hierarchy, code):
    return set(hierarchy.expand(pl.Series([code])).filter(level="ancestor")["state"])


@pytest.mark.parametrize("quoting", [True, False])
def test_each_file_is_parsed_once_for_all_columns(tmp_path, monkeypatch, quoting):
    PAIRS.write_csv(tmp_path / "pairs.csv")
    NAMES.write_csv(tmp_path / "names.csv")
    reads, select = Counter(), Part.select

    def counted(part, *arguments, **options):
        reads[Path(part.name).name] += 1
        return select(part, *arguments, **options)

    monkeypatch.setattr(Part, "select", counted)
    ancestors = {"source": str(tmp_path / "pairs.csv"), "ancestor": "up", "descendant": "down", "quoting": quoting}
    names = {"source": str(tmp_path / "names.csv"), "key": "id", "label": "name", "quoting": quoting}
    first, second = hierarchies(names | {"ancestors": ancestors}, a=[1, 2], b=[3, 3])
    assert (reads["pairs.csv"], reads["names.csv"]) == (1, 1)
    assert [above(first, "1"), above(first, "3"), above(second, "3")] == [{"100", "200"}, set(), {"300"}]
    assert [first.label(code) for code in ("2", "100", "9", "400")] == ["N2 (2)", "N100 (100)", "9", "400"]


@pytest.mark.parametrize(
    "stored",
    [
        pl.all(),
        pl.all().cast(float),
        pl.all().cast(float).cast(str),
        pl.all().cast(str),
        " " + pl.all().cast(str),
        pl.all().cast(str).cast(pl.Categorical),
    ],
    ids=["integers", "floats", "floats as text", "text", "padded", "categories"],
)
def test_breadths_count_the_codes_that_do_not_occur(stored, monkeypatch):
    monkeypatch.setattr(vocabularies, "_BATCH", 2)
    ancestors = {"source": PAIRS.select(stored.name.keep()), "ancestor": "up", "descendant": "down"}
    (hierarchy,) = hierarchies({"ancestors": ancestors}, a=[1])
    ranks = hierarchy.ranked(pl.DataFrame({"level": "ancestor", "state": ["100", "200"]}))
    assert (above(hierarchy, "1"), ranks[0] - ranks[1]) == ({"100", "200"}, 3 - 1)


def test_a_large_table_of_labels_is_cut_down_without_ancestors_too(monkeypatch):
    names = {"source": NAMES, "key": "id", "label": "name"}
    assert hierarchies(names, a=[1])[0].label("9") == "N9 (9)"
    monkeypatch.setattr(vocabularies, "_SMALL_TABLE", len(NAMES) - 1)
    (hierarchy,) = hierarchies(names, a=[1])
    assert (hierarchy.label("1"), hierarchy.label("9")) == ("N1 (1)", "9")


def test_parents_are_followed_upwards_through_lists_and_cycles():
    parents = {"a": ["p", "q"], "b": [], "c": None, "p": ["top"], "top": ["p"], "unused": ["other"]}
    source = pl.DataFrame({"code": list(parents), "parents": list(parents.values())})
    ancestors = {"source": source, "ancestor": "parents", "descendant": "code"}
    (climbed,) = hierarchies({"ancestors": ancestors | {"parentsOnly": True}}, code=["a", "b", "c"])
    assert [above(climbed, code) for code in ("a", "b", "c", "unused")] == [{"p", "q", "top"}, set(), set(), set()]
    assert above(hierarchies({"ancestors": ancestors}, code=["a"])[0], "a") == {"p", "q"}


def test_codes_with_decimals_keep_their_zero():
    ancestors = {"source": pl.DataFrame({"up": ["D"], "down": ["250.0"]}), "ancestor": "up", "descendant": "down"}
    (hierarchy,) = hierarchies({"ancestors": ancestors}, a=["250.0", "250"])
    assert (above(hierarchy, "250.0"), above(hierarchy, "250")) == ({"D"}, set())
