import polars as pl
import pytest

import causaldisc
from benchmarks.simulators.clinic import Clinic
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import simulated, written_once
from benchmarks.simulators.traps import TRAPS, Trap


@pytest.mark.parametrize(
    "simulation",
    [
        Cohort(600, codes=300),
        Cohort(600, codes=300, late=True, shuffle=True),
        *(Trap(trap, 400, planted=True) for trap in TRAPS),
        Clinic("all", 400),
        Clinic("fading", 600),
    ],
    ids=str,
)
def test_each_config_fits_its_tables(simulation, tmp_path):
    causaldisc.check(simulated(simulation, tmp_path) / "config.json")


def test_a_seed_decides_the_tables(tmp_path):
    first, again, other = (
        pl.read_parquet(simulated(Cohort(200, codes=300, seed=seed), tmp_path / cache) / "diagnoses")
        for seed, cache in ((1, "a"), (1, "b"), (2, "a"))
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_only_finished_folders_are_kept(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        written_once(tmp_path / "data", interrupted)
    assert not list(tmp_path.iterdir())
    written_once(tmp_path / "data", lambda folder: (folder / "whole").touch())
    assert [path.name for path in written_once(tmp_path / "data", interrupted).iterdir()] == ["whole"]
