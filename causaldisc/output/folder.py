"""The results folder: one run at a time, and no file ever half-written."""

import hashlib
import os
import re
import signal
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from causaldisc.runtime.errors import InputError, RunError

MODEL, RUN, REPORT = "model.json", "run.json", "report.html"
WHY_INSTANCE = "why-instance"  # the stem of the files on one instance
EXPLORE_INSTANCE = "explore-instance"
_STAGED = ".staged-"
_PRIVATE = (
    "predictions.csv",
    "scores.csv",
    "patients.csv",
    "assignments.csv",
    WHY_INSTANCE + ".*",
    EXPLORE_INSTANCE + ".*",
    RUN,
    ".lock",
    _STAGED + "*",
)


def folder_name(name: str) -> str:
    """A name as one folder, which cannot lead out of its parent."""
    safe = re.sub(r"[^\w.=+-]+", "_", name).strip("._") or "model"
    if len(safe.encode()) <= 100:
        return safe
    return f"{safe.encode()[:90].decode(errors='ignore')}-{digest(name.encode())[:8]}"


def trial_name(name: str, flags: Collection[str]) -> str:
    """The folder of a run with these flags. Flags that differ only in signs that no folder can hold stay apart."""
    whole = "--".join([name, *flags])
    is_spelt_out = all(folder_name(flag) == flag for flag in flags)
    return folder_name(whole if is_spelt_out else f"{whole}-{digest(whole.encode())[:8]}")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def json_bytes(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def _unwritable(folder: Path, error: OSError) -> RunError:
    return RunError(f"{folder}: cannot be written ({error.strerror}). Free some space, or choose another --out.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds the folder. The lock is the kernel's, and so dies with its process."""
    import filelock

    kind = filelock.WindowsFileLock if os.name == "nt" else filelock.UnixFileLock
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = kind(folder / ".lock", timeout=0, fallback_to_soft=False)
        lock.acquire()
    except filelock.Timeout:
        raise RunError(f"{folder}: another run holds this folder. Wait for it, or choose another --out.") from None
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{folder}: a file is in the way of this folder. Choose another --out.") from None
    except OSError as error:
        raise _unwritable(folder, error) from None
    try:
        yield
    finally:
        lock.release()


def _record(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        record = orjson.loads((folder / RUN).read_bytes())
        has_parts = isinstance(record, dict) and all(isinstance(record.get(key), dict) for key in ("files", "commands"))
        if has_parts and all(isinstance(value, str) for value in record["files"].values()):
            return dict(record)
    return {"files": {}, "commands": {}}


def stale_files(folder: Path, names: list[str]) -> list[str]:
    """Those of the named files that are not the ones that run.json describes, or are gone."""
    digests = _record(folder)["files"]

    def is_stale(path: Path) -> bool:
        return not path.is_file() or digest(path.read_bytes()) != digests[path.name]

    return [name for name in names if name in digests and is_stale(folder / name)]


def facts_of(folder: Path, command: str) -> dict[str, Any]:
    facts = _record(folder)["commands"].get(command)
    return facts if isinstance(facts, dict) else {}


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts off SIGTERM and SIGINT, which would leave files of two runs side by side."""
    caught: list[int] = []
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    handlers = {
        n: signal.signal(n, lambda number, _: caught.append(number)) for n in numbers if signal.getsignal(n) is not None
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for first in caught[:1]:
            signal.raise_signal(first)


def _ignore_rules(folder: Path) -> dict[str, bytes]:
    """The .gitignore, with the user's own lines, if it lacks a rule."""
    path = folder / ".gitignore"
    rules = path.read_bytes().splitlines() if path.exists() else [b"# These hold instance ids, or change every run."]
    missing = [name.encode() for name in _PRIVATE if name.encode() not in rules]
    return {path.name: b"\n".join([*rules, *missing, b""])} if missing else {}


def _dropped(folder: Path, command: str, kept: Collection[str]) -> list[str]:
    """The files that this command wrote last time but not now. One that somebody has changed since stays."""
    earlier = facts_of(folder, command).get("files")
    known = _record(folder)["files"] if isinstance(earlier, list) else {}
    names = [name for name in known if name in (earlier or ()) and name not in kept and name == Path(name).name]
    return sorted(set(names) - set(stale_files(folder, names)))


def _inherited(folder: Path, record: Mapping[str, Any]) -> list[str]:
    """What a results folder held when it had no run.json, as a fresh clone has none. Its .gitignore vouches for it."""
    if record["commands"]:
        return list(record.get("inherited", ()))
    rules = folder / ".gitignore"
    if rules.is_file() and (_STAGED + "*").encode() in rules.read_bytes().splitlines():
        return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    return []


def _refuse_foreign(folder: Path, names: Collection[str], own: Collection[str], inputs: Collection[Path]) -> None:
    """Stops a run that would replace one of its inputs, or a file that no command wrote."""
    for path in (folder / name for name in names if (folder / name).is_file()):
        if any(map(path.samefile, inputs)):
            raise InputError(f"{path}: is an input, and a result would replace it. Choose another --out.")
        if path.name not in own:
            raise InputError(
                f"{path}: a result would replace this file, which causaldisc has no record of writing. Move it away, "
                "or choose another --out."
            )


def require_replaceable(folder: Path, command: str, names: Collection[str], inputs: Collection[Path]) -> None:
    """Raises an InputError unless a command may put files of these names in the place of its earlier ones."""
    record = _record(folder)
    own = [*record["files"], *_inherited(folder, record), *[RUN] * bool(record["commands"])]
    _refuse_foreign(folder, [*names, *_dropped(folder, command, names), RUN], own, inputs)


def clear(folder: Path, usual: Collection[str]) -> bool:
    """Deletes the files that commands wrote and nobody has changed, and then the folder if it can. Says whether it did.

    usual: the names that count as results among the files that a folder without run.json has inherited.
    """
    try:
        with locked(folder):
            record = _record(folder)
            names = [name for name in record["files"] if name == Path(name).name]
            inherited = (name for name in _inherited(folder, record) if name in usual and name not in names)
            for name in {*names, *inherited} - set(stale_files(folder, names)):
                (folder / name).unlink(missing_ok=True)
            _clear_staged(folder)
            bookkeeping = [RUN] * bool(record["commands"]) + [".gitignore", ".lock"]
            if any(path.name not in bookkeeping for path in folder.iterdir()):
                return False
        for name in bookkeeping:
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
    except OSError as error:
        raise _unwritable(folder, error) from None
    return True


def _sync(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder; the files are in place all the same.
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _clear_staged(folder: Path) -> None:
    for leftover in folder.glob(_STAGED + "*"):
        with suppress(OSError):
            leftover.unlink()


def publish(
    folder: Path, command: str, files: Mapping[str, bytes], facts: Mapping[str, Any], inputs: Collection[Path] = ()
) -> None:
    """Replaces a command's files in a folder that the caller holds: stage all, sync, then rename.

    run.json goes first and model.json last, so a folder caught in between has a digest that does not match.
    """
    _clear_staged(folder)  # what a killed run left may be what fills the disk
    try:
        record, dropped = _record(folder), _dropped(folder, command, files)
        if inherited := _inherited(folder, record):
            record["inherited"] = inherited
        require_replaceable(folder, command, files, inputs)
        record["files"] = {name: value for name, value in record["files"].items() if name not in dropped}
        record["files"] |= {name: digest(content) for name, content in files.items()}
        record["commands"][command] = {**facts, "files": sorted(files)}
        staged = _ignore_rules(folder) | {RUN: json_bytes(record)}
        staged |= sorted(files.items(), key=lambda item: item[0] == MODEL)
        for name, content in staged.items():
            if (folder / name).is_dir():
                raise InputError(f"{folder / name}: is a folder, where a file must go. Move it away.")
            with (folder / (_STAGED + name)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        with uninterrupted():
            # These go while run.json still lists them, so that none is left behind unnoticed.
            for name in dropped:
                (folder / name).unlink(missing_ok=True)
            for name in staged:
                (folder / (_STAGED + name)).replace(folder / name)
        _sync(folder)
    except OSError as error:
        raise _unwritable(folder, error) from None
    finally:
        _clear_staged(folder)
