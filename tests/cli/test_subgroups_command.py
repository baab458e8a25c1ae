"""`causaldisc subgroups` as a user runs it."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run

ROLES = ["--outcome", "Y", "--treatment", "arm", "--ple", "linear"]


@pytest.fixture
def trial(tmp_path):
    rng = np.random.default_rng(0)
    age, treated = rng.integers(20, 80, 600), rng.random(600) < 0.5
    table = pl.DataFrame(
        {
            "patient_id": np.arange(600),
            "age": age,
            "smoker": rng.random(600) < 0.3,
            "arm": np.where(treated, "drug", "placebo"),
            "Y": 4 * treated * (age > 50) + rng.normal(size=600),
        }
    )
    table.write_csv(tmp_path / "trial.csv")
    return tmp_path / "trial.csv"


def test_files_are_written_and_saved_rules_assign_new_rows(trial, capsys):
    assert run(["subgroups", str(trial), *ROLES, "--set", "submod.max_depth=1"]) == 0
    assert "held-out rows confirm" in capsys.readouterr().out
    out = trial.parent / "results" / "trial"
    effects = pl.read_csv(out / "subgroups.csv")
    assert effects.columns[:9] == ["subgroup", "rule", "N", "estimand", "est", "SE", "LCL", "UCL", "pval"]
    assert effects["rule"].to_list() == ["everyone", "age <= 50", "age > 50"]
    assert effects["est"][1:].to_list() == pytest.approx([0, 4], abs=0.7)
    assert pl.read_csv(out / "patients.csv")["subgroup"].to_list() == [
        1 + (age > 50) for age in pl.read_csv(trial)["age"]
    ]

    new = trial.with_name("new.csv")
    new.write_text("age,site\n70,a\n50,b\n")
    assert run(["subgroups", str(new), "--rules", str(out / "subgroup-rules.json"), "--out", str(out)]) == 0
    assert pl.read_csv(out / "assignments.csv").rows() == [(0, 2, "age > 50"), (1, 1, "age <= 50")]
    assert (out / "forest.svg").exists() and (out / "tree.svg").exists()


def test_a_printed_template_runs_with_its_own_setting(trial, capsys):
    assert run(["subgroups", "--template", "submod"]) == 0
    steps = trial.with_name("steps.py")
    steps.write_text(capsys.readouterr().out)
    assert (
        run(["subgroups", str(trial), *ROLES, "--submod", f"{steps}:my_submod", "--set", "submod.quantile=0.25"]) == 0
    )
    assert pl.read_csv(trial.parent / "results/trial/subgroups.csv")["N"][1] == pytest.approx(150, abs=30)


def test_the_function_takes_a_pandas_frame_and_loads_no_code(trial):
    frame = pl.read_csv(trial).to_pandas()
    result = causaldisc.subgroups(frame, "Y", "arm", ple="linear", where="smoker=false", seed=3)
    assert result.folder is None and result.subgroups["N"][0] == (~frame["smoker"]).sum()
    with pytest.raises(causaldisc.InputError, match="no built-in"):
        causaldisc.subgroups(frame, "Y", "arm", filter="steps.py:my_filter")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name both columns"),
        ([*ROLES, "--filter", "absent.py:f"], "cannot be loaded"),
        ([*ROLES, "--set", "depth"], "STEP.NAME=VALUE"),
        ([*ROLES, "--set", "submod.alpha=high"], "--set: submod"),
        (["--rules", "absent.json"], "absent.json"),
        (["--template", "tree"], 'no step "tree"'),
    ],
)
def test_mistakes_exit_with_2(trial, capsys, arguments, message):
    assert run(["subgroups", str(trial), *arguments]) == 2
    assert message in capsys.readouterr().err
