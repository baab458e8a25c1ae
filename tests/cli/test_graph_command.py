import json

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run


@pytest.fixture
def table(tmp_path):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 1000))
    ill = a + b + c > 0
    frame = pl.DataFrame({"other": d[::-1], "a": a, "ill": np.where(ill, "yes", "no"), "b": b, "fever": ill + d})
    frame.write_csv(tmp_path / "people.csv")
    return tmp_path / "people.csv"


def test_files_and_scores(table, tmp_path, capsys):
    (truth := tmp_path / "truth.csv").write_text("cause,effect\na,ill\nb,ill\nill,fever\n")
    out = tmp_path / "out"
    flags = ["--target", "ill", "--ignore", "other", "--truth", str(truth), "--out", str(out)]
    assert run(["graph", str(table), *flags]) == 0
    assert "Precision 1.000, recall 1.000, F 1.000, LOCANET score 0.000" in capsys.readouterr().out
    assert (out / "graph.localgraph").read_text() == "0: 2 3\n4: 0\n"
    relatives = pl.read_csv(out / "relatives.csv").select("variable", "relation")
    assert relatives.rows() == [("a", "u"), ("b", "u"), ("fever", "d")]
    assert {"edges.csv", "graph.dot", "graph.svg"} <= {path.name for path in out.iterdir()}


def test_knowledge_comes_from_the_config(table, tmp_path):
    config = {"objects": [{"name": "people", "source": table.name}], "graph": {"requiredEdges": [["fever", "other"]]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    edges = causaldisc.graph(tmp_path / "config.json", all=True).edges
    assert ("fever", "other", True) in edges.select("cause", "effect", "directed").rows()


def test_a_frame_needs_no_folder(table, capsys):
    result = causaldisc.graph(pl.read_csv(table), target="fever", depth=1)
    assert (result.relatives["variable"].to_list(), result.folder) == (["ill"], None)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--all"),
        (["--target", "ill", "--depth", "0"], "1 or more"),
        (["--target", "a", "--target", "b"], "two columns"),
        (["--target", "ill", "--ignore", "ill"], "is ignored"),
        (["--all", "--truth", "absent.csv"], "absent.csv: cannot be read"),
    ],
)
def test_wrong_requests_exit_with_2(table, capsys, flags, message):
    assert run(["graph", str(table), *flags]) == 2
    assert message in capsys.readouterr().err
