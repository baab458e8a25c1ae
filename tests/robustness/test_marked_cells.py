"""Marked ids and cells are planted, the commands are run, and all that git would take is searched."""

import json
import subprocess

import numpy as np
import polars as pl
import pytest

from causaldisc.cli.main import run

MARK = "zqzq"


@pytest.mark.parametrize("seed", range(2))
def test_git_takes_no_marked_id_or_cell(tmp_path, seed):
    random, n = np.random.default_rng(seed), 400
    ids = [f"{MARK}{k}" for k in range(n)]
    columns = {name: random.integers(2, size=n) for name in ("a", "b", "arm")}
    columns["y"] = (random.random(n) < 0.1 + 0.6 * columns["a"]).astype(int)
    dose, site = list(map(str, random.integers(80, size=n) / 8)), list(random.choice(["North", "South"], n))
    dose[random.integers(n)] = site[random.integers(n)] = MARK
    pl.DataFrame({"id": ids, "dose": dose, "site": site, **columns}).write_csv(tmp_path / "t.csv")
    absent = {"attribute": {"object": "T", "dimension": "id"}, "selectedStates": [ids[0], f"{MARK}x"], "negate": True}
    config = {
        "objects": [{"name": "T", "source": "t.csv", "key": "id"}],
        "targetSelections": [{"attribute": {"object": "T", "dimension": "y"}, "selectedStates": ["1"]}],
        "modelScopeSelections": [absent],
        "clusterDimension": {"object": "T", "dimension": "site"},
        "minCellCount": 11,
    }
    (tmp_path / "c.json").write_text(json.dumps(config))
    commands = [
        *("build", "predict", "validate", "why a", f"why --instance {ids[5]}", f"explore --hold {ids[5]} --vary a"),
        *("explore --vary a", "subgroups --outcome y --treatment arm", "report"),
    ]
    for name, *flags in map(str.split, commands):
        assert run([name, str(tmp_path / "c.json"), *flags, "-q"]) == 0, name
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    search = ["git", "grep", "--untracked", "-l", MARK, "--", "results"]
    found = subprocess.run(search, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (found.returncode, found.stdout) == (1, "")
