"""A memory limit changes no result, and a run that cannot keep to one ends with exit 3."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.data import footprint
from causaldisc.runtime.memory import GB
from causaldisc.search import sparing
from causaldisc.variables.bitmaps import Shape, TermBitmap
from tests.support import ROOT, one_cause

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v binds only there")


@pytest.fixture(scope="module")
def world():
    return one_cause(n=1500)


def with_rare_codes(world, **keys):
    """Besides the world's events, as many again with codes that have about three events each."""
    numbers = np.random.default_rng(0).integers(0, len(world.events) // 3, len(world.events))
    rare = world.events.with_columns(Id=pl.col("Id").shuffle(1), Code="0" + pl.Series(numbers).cast(pl.String))
    return world.config(world.people, pl.concat([world.events, rare]), **keys)


@pytest.mark.parametrize("keys", [{"generateInteractions": True}, {"findProtective": True}], ids=str)
def test_counting_in_slices_gives_the_same_files(world, tmp_path, monkeypatch, keys):
    config, sizes, count = with_rare_codes(world, **keys), [], sparing.counted
    monkeypatch.setattr(sparing, "counted", lambda *given: sizes.append(sparing._terms(given[1])) or count(*given))
    assert causaldisc.build(config, out=tmp_path / "free").model.having("cause")
    whole = sizes[0]
    sizes.clear()
    monkeypatch.setattr(sparing, "_terms_at_once", lambda _: whole / 5)
    causaldisc.build(config, out=tmp_path / "limited", memory_limit="4GB")
    assert max(sizes) == whole if "findProtective" in keys else max(sizes) < whole / 2
    for name in ("model.json", "candidates.csv", "search.csv"):
        assert (tmp_path / "limited" / name).read_bytes() == (tmp_path / "free" / name).read_bytes()


@pytest.mark.parametrize(
    ("module", "cost", "what"),
    [(sparing, "_SCREENING_BYTES", "the counts of .* candidates"), (footprint, "_SORTING_BYTES", "events of Events")],
)
def test_a_step_that_cannot_fit_is_refused_with_its_need(world, monkeypatch, module, cost, what):
    monkeypatch.setattr(module, cost, GB)
    with pytest.raises(causaldisc.RunError, match=f"{what}.* need about .*GB, and the limit is 1GB"):
        causaldisc.build(world.config(), memory_limit="1GB")


@pytest.mark.parametrize(("command", "what"), [("build", "400,000 instances"), ("graph", "400,000 rows of 101")])
def test_a_wide_table_is_refused_before_it_is_read(command, what):
    column = (pl.int_range(400_000) % 50).cast(pl.Int8)
    table = pl.LazyFrame().select(*(column.alias(f"x{k}") for k in range(100)), y=column % 2)
    with pytest.raises(causaldisc.RunError, match=f"{what}.* need about"):
        getattr(causaldisc, command)(table, target="y=1", memory_limit="500MB")


def command_line(instead, *options, ulimit=None):
    """Runs `causaldisc check`, with these statements in the place of its work."""
    script = f"""
import os, resource, signal, time
import causaldisc.cli.check, causaldisc.cli.console as console
from causaldisc.cli.main import main
from causaldisc.cli.options import with_options

@with_options
def check(options):
    {instead}

causaldisc.cli.check.check = check
causaldisc.cli.limits._GRACE_SECONDS = 1
if {ulimit}:
    resource.setrlimit(resource.RLIMIT_AS, ({ulimit}, {ulimit}))
main()
"""
    return subprocess.run([sys.executable, "-c", script, "check", *options], cwd=ROOT, capture_output=True, text=True)


def test_a_run_that_reaches_the_limit_is_stopped():
    grow = "options['progress']('Growing', 0, 0); held = [b'x' * 10**7 for _ in range(60)]; time.sleep(30)"
    done = command_line(grow, "--memory-limit", "500MB")
    assert done.returncode == 3 and 'the stage "Growing" needs more than 500MB' in done.stderr


@on_linux
def test_memory_that_was_freed_does_not_stop_a_run():
    """The blocks that are kept leave gaps, which the allocator neither gives back nor can use for larger ones."""
    freed = "kept = [b'x' * size for size in [10**5] * 3000][49::50]"
    grow = "held = [time.sleep(0.03) or b'x' * size for size in [10**7] * 30]"
    assert command_line(f"{freed}; {grow}", "--memory-limit", "500MB").returncode == 0


@on_linux
@pytest.mark.parametrize(
    "failure", ["os.abort()", "os._exit(1)", "bytes(10**10)", "raise RuntimeError('can\\'t start new thread')", "1 / 0"]
)
def test_every_end_under_ulimit_is_exit_3_and_names_it(failure):
    done = command_line(f"resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); {failure}", ulimit=4 * GB)
    assert done.returncode == 3 and "out of memory" in done.stderr and "ulimit -v allows 4GB" in done.stderr


@on_linux
@pytest.mark.parametrize(
    ("end", "code"), [("pass", 0), ("raise console.MaterialChange", 1), ("raise causaldisc.InputError('')", 2)]
)
def test_other_exit_codes_are_kept_under_ulimit(end, code):
    assert command_line(end, ulimit=4 * GB).returncode == code


@pytest.mark.parametrize("n_cells", [4, 1000])
def test_a_tally_of_some_cells(n_cells):
    """Ten rows, each of which has cell 0 in both windows, cell 1 in the shorter and cell 3 in the longer."""
    bitmap = TermBitmap(np.arange(11, dtype=np.int32) * 3, np.tile(np.int32([0, 1, 3]), 10), np.tile([3, 1, 2], 10))
    sums = bitmap.tally_of(np.array([0, 2, 3]), np.array([1, 4]), np.array([[1.0], [0.5]]), Shape(n_cells, 1, 2))
    assert sums[:, :, 0].tolist() == [[1.5, 1.5], [0, 0], [0, 1.5]]


@on_linux
def test_a_run_that_is_stuck_under_ulimit_ends_on_sigterm():
    deaf = "signal.signal(15, signal.SIG_IGN); time.sleep(0.2); os.kill(os.getppid(), 15); time.sleep(20)"
    assert command_line(deaf, ulimit=4 * GB).returncode == 3
