"""The results folder: one run at a time, and no file ever half-written."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from causaldisc.errors import RunError

MODEL, RUN = "model.json", "run.json"
_STAGED = ".staged-"
_GITIGNORE = b"""\
# These hold instance ids, or change with every run.
predictions.csv
scores.csv
patients.csv
run.json
.lock
.staged-*
"""


def folder_name(name: str) -> str:
    """A name as one folder, which cannot lead out of its parent."""
    safe = re.sub(r"[^\w.=+-]+", "_", name).strip("._") or "model"
    if len(safe.encode()) <= 100:
        return safe
    return f"{safe.encode()[:90].decode(errors='ignore')}-{digest(name.encode())[:8]}"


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
    except OSError as error:
        raise _unwritable(folder, error) from None
    try:
        yield
    finally:
        lock.release()


def _record(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        record = orjson.loads((folder / RUN).read_bytes())
        if isinstance(record, dict) and all(isinstance(record.get(key), dict) for key in ("files", "commands")):
            return record
    return {"files": {}, "commands": {}}


def stale_files(folder: Path, names: list[str]) -> list[str]:
    """Those of the named files that are not the ones that run.json describes."""
    digests = _record(folder)["files"]
    known = [name for name in names if name in digests and (folder / name).is_file()]
    return [name for name in known if digest((folder / name).read_bytes()) != digests[name]]


def facts_of(folder: Path, command: str) -> dict[str, Any]:
    facts = _record(folder)["commands"].get(command)
    return facts if isinstance(facts, dict) else {}


def publish(folder: Path, command: str, files: Mapping[str, bytes], facts: Mapping[str, Any]) -> None:
    """Replaces a command's files in a folder that the caller holds: stage all, sync, then rename.

    run.json goes first and model.json last, so a folder caught in between has a digest that does not match.
    """
    record = _record(folder)
    # Only files that this command wrote before, and that nobody has changed since, are removed.
    earlier = [name for name in facts_of(folder, command).get("files", []) if name == Path(name).name]
    dropped = [name for name in earlier if name not in files and not stale_files(folder, [name])]
    record["files"] = {name: value for name, value in record["files"].items() if name not in dropped}
    record["files"] |= {name: digest(content) for name, content in files.items()}
    record["commands"][command] = {**facts, "files": sorted(files)}
    staged = {RUN: json_bytes(record)} | dict(sorted(files.items(), key=lambda item: item[0] == MODEL))
    try:
        ignore = folder / ".gitignore"
        rules = ignore.read_bytes() if ignore.exists() else b""
        if b"predictions.csv" not in rules:
            staged = {ignore.name: rules + b"\n" * bool(rules) + _GITIGNORE} | staged
        for name, content in staged.items():
            with (folder / (_STAGED + name)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for name in staged:
            (folder / (_STAGED + name)).replace(folder / name)
        for name in dropped:
            (folder / name).unlink(missing_ok=True)
        if os.name != "nt":
            handle = os.open(folder, os.O_RDONLY)
            os.fsync(handle)
            os.close(handle)
    except OSError as error:
        raise _unwritable(folder, error) from None
    finally:
        for leftover in folder.glob(_STAGED + "*"):
            leftover.unlink(missing_ok=True)
