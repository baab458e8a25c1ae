import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import causaldisc
from causaldisc.cli.main import run
from causaldisc.output.folder import MODEL, RUN, folder_name, locked, publish, stale_files
from tests.robustness.harness import contents, python, world

posix = pytest.mark.skipif(os.name == "nt", reason="needs signals and resource limits")
NAMES = ["a.csv", "b.csv", MODEL]
# Publishes new files, and sends itself a signal before its n-th sync or rename.
INTERRUPTED = """
import os, pathlib, sys
from causaldisc.output.folder import locked, publish

folder, number, left = pathlib.Path(sys.argv[1]), int(sys.argv[2]), [int(sys.argv[3])]

def counted(function):
    def call(*arguments):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), number)
        return function(*arguments)
    return call

os.fsync, os.replace = counted(os.fsync), counted(os.replace)
with locked(folder):
    publish(folder, "build", dict.fromkeys(["model.json", "a.csv", "b.csv"], b"new"), {})
"""


def put(folder, content, names=NAMES, command="build"):
    with locked(folder):
        publish(folder, command, dict.fromkeys(names, content), {})


@posix
@pytest.mark.parametrize("number", [9, 15])
@pytest.mark.parametrize("step", range(1, 10))
def test_a_signal_at_any_step_leaves_whole_files_and_no_unnoticed_mix(tmp_path, number, step):
    put(tmp_path, b"old")
    assert python(INTERRUPTED, tmp_path, number, step).returncode == -number
    found = {(tmp_path / name).read_bytes() for name in NAMES}
    assert found <= {b"old", b"new"}
    assert len(found) == 1 or (number == signal.SIGKILL and MODEL in stale_files(tmp_path, NAMES))
    put(tmp_path, b"next")
    assert set(contents(tmp_path)) == {*NAMES, RUN, ".gitignore"}
    assert not stale_files(tmp_path, NAMES)


@posix
def test_a_full_disk_leaves_the_earlier_results(tmp_path):
    import resource

    config = world().write(tmp_path)
    folder = causaldisc.build(config).folder
    before, limits = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(stage, done, total):
        if stage == "Writing":
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["predictions.csv"]) // 2, limits[1]))

    try:
        with pytest.raises(causaldisc.RunError, match="Free some space"):
            causaldisc.build(config, seed=5, progress=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(folder) == before


@posix
def test_a_second_run_exits_3_and_a_lock_dies_with_its_process(tmp_path, capsys):
    code = "import sys, pathlib\nfrom causaldisc.output.folder import locked\n"
    code += "with locked(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    command = ["build", str(world().write(tmp_path)), "--out", str(tmp_path / "out"), "-q"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "out"], **pipes) as holder:
        holder.stdout.readline()
        assert run(command) == 3
        assert "another run holds" in capsys.readouterr().err
        holder.kill()
    assert run(command) == 0


@posix
def test_sigterm_exits_3_with_a_message(tmp_path):
    code = "import os, causaldisc.api.build as b\nb.open_study = lambda *_: os.kill(os.getpid(), 15)\n"
    done = python(code + "from causaldisc.cli.main import main; main()", "build", world().write(tmp_path), "-q")
    assert done.returncode == 3
    assert "SIGTERM" in done.stderr


def test_a_reader_is_told_of_a_mix(tmp_path):
    config = world().write(tmp_path)
    model = causaldisc.build(config).folder / MODEL
    earlier = model.read_bytes()
    causaldisc.build(config, seed=5)
    model.write_bytes(earlier)
    assert any("mix two runs" in warning for warning in causaldisc.predict(config).warnings)


def test_a_command_replaces_only_its_own_unchanged_files(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    put(tmp_path, b"1")
    put(tmp_path, b"2", ["edges.csv"], "graph")
    (tmp_path / "b.csv").write_text("edited")
    put(tmp_path, b"3", [MODEL])
    assert set(contents(tmp_path)) == {"b.csv", "edges.csv", MODEL, RUN, ".gitignore"}
    assert (tmp_path / ".gitignore").read_text().startswith("mine\npredictions.csv\n")


@pytest.mark.parametrize("record", ["", "[]", '{"files": {"../x": 1}, "commands": {"build": {"files": [1, "../x"]}}}'])
def test_a_damaged_record_needs_no_cleaning_up(tmp_path, record):
    put(tmp_path / "out", b"1")
    (tmp_path / "x").touch()
    (tmp_path / "out" / RUN).write_text(record)
    put(tmp_path / "out", b"2")
    assert set(NAMES) <= set(json.loads((tmp_path / "out" / RUN).read_text())["files"])
    assert (tmp_path / "x").exists()


@pytest.mark.parametrize("name", ["../x", "/etc/x", "..", "a\\..\\b", "\0", "é" * 200])
def test_a_name_is_one_folder(name):
    assert Path("results", folder_name(name)).resolve().parent == Path("results").resolve()
    assert len(folder_name(name).encode()) <= 100


def test_names_and_trials_stay_apart_inside_results(tmp_path):
    config = world().write(tmp_path, name="../x")
    folders = {causaldisc.build(config, **flags).folder for flags in ({}, {"ignore": "Code=A"}, {"target": "Code=A"})}
    assert [folder.parent for folder in folders] == [tmp_path / "results"] * 3


def test_a_file_in_place_of_the_folder_exits_2(tmp_path):
    config = str(world().write(tmp_path))
    assert run(["build", config, "--out", config]) == 2
