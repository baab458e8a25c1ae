"""JSON documents as typed settings, with errors that give the place, the value and the fix."""

import json
import re
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import rapidjson
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from causaldisc.runtime.errors import InputError, redacted, suggest

MOST_BYTES = 32 * 2**20
MOST_DEPTH = 32
MOST_VALUES = 1_000_000
_EXPLAINED = 1000
_OF_STATES = {"selectedStates", "groupByStates", "groups", "states", "pattern"}
M = TypeVar("M", bound=BaseModel)

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|//[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)


class _Pairs(list[tuple[str, Any]]):
    """An object's members in file order, so that a repeated key shows."""


class _Decoder(rapidjson.Decoder):
    def start_object(self) -> _Pairs:
        return _Pairs()


def _path(parts: tuple[str | int, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")


def _too_deep(where: str) -> InputError:
    return InputError(f"{where}: is nested deeper than the limit of {MOST_DEPTH} levels. Flatten it.")


def as_state(text: str) -> str:
    """A state in the one spelling that the data's states are given."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def as_plain(value: Any, where: str, path: tuple[str | int, ...] = ()) -> Any:
    """A copy made of dicts and lists, within the depth limit and without repeated keys."""
    if len(path) > MOST_DEPTH:
        raise _too_deep(where)
    if isinstance(value, _Pairs | Mapping):
        members = {}
        for key, member in value.items() if isinstance(value, Mapping) else value:
            if key in members:
                raise InputError(f"{where}: {_path((*path, key))}: the key is repeated. Keep one.")
            members[key] = as_plain(member, where, (*path, key))
        return members
    if isinstance(value, list | tuple):
        return [as_plain(item, where, (*path, k)) for k, item in enumerate(value)]
    if isinstance(value, int) and abs(value) >= 2**63 and not _OF_STATES.intersection(path):
        raise InputError(f"{where}: {_path(path)}: {value} is past the limit of 2^63 for whole numbers. Lower it.")
    return as_state(value) if isinstance(value, str) and _OF_STATES.intersection(path) else value


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object, which may hold comments and trailing commas."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)  # a pipe has no size to ask for
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path}: its encoding is not UTF-8. Save it as UTF-8.") from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MOST_BYTES >> 20} MB. Is it the right file?")
    if "\0" in text:  # the parser would take it for the end
        raise InputError(f"{path}: holds NUL bytes, so it is damaged or its encoding is not UTF-8. Save it as UTF-8.")
    structure, depth = _STRING_OR_COMMENT.sub("", text), 0
    if max(structure.count(","), structure.count("[") + structure.count("{")) > MOST_VALUES:
        raise InputError(f'{path}: has more than the limit of {MOST_VALUES:,} values. Use a "pattern" or a catalogue.')
    for bracket in re.finditer(r"[][{}]", structure):
        depth += 1 if bracket[0] in "[{" else -1
        if depth > MOST_DEPTH:
            raise _too_deep(str(path))
    try:
        parsed = _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text)
    except ValueError as error:
        match = re.match(r"Parse error at offset (\d+): (.*)", str(error))
        before = text.encode()[: int(match[1]) if match else 0]
        line = before.count(b"\n")
        shown = redacted(text.split("\n")[line].strip())[:60]
        raise InputError(f"{path}: line {line + 1}: not JSON at `{shown}`. {match[2] if match else error}") from None
    if not isinstance(parsed, _Pairs):
        raise InputError(f"{path}: should hold one JSON object, in braces.")
    return typing.cast(dict[str, Any], as_plain(parsed, str(path)))


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)


def _locate(model: type[BaseModel], raw: Any, error: ErrorDetails) -> tuple[str, list[str]]:
    """The error's path in the document, less pydantic's names for unions, and the keys valid there."""
    models, keys, path = [model], [], []
    for part in error["loc"]:
        fields = {f.alias or name: f for m in models for name, f in m.model_fields.items()}
        inside = part in raw if isinstance(raw, dict) else isinstance(raw, list) and isinstance(part, int)
        if inside or part in fields:
            path.append(part)
            raw = raw[part] if inside and (isinstance(raw, dict) or int(part) < len(raw)) else None
            keys = list(fields)
            if part in fields:
                models = list(_models(fields[str(part)].annotation))
    return _path(tuple(path)), keys


def _explain(model: type[BaseModel], raw: Any, error: ErrorDetails) -> str:
    path, keys = _locate(model, raw, error)
    if error["type"] == "extra_forbidden":
        return f"{path}: unknown key." + suggest(str(error["loc"][-1]), keys)
    if error["type"] == "missing":
        return f"{path}: is missing. Add it."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should").replace("tuple", "list")
    message = re.sub(r"dictionary or instance of \w+", "object in braces", message)
    value = error["input"]
    is_plain = value is None or isinstance(value, str | int | float)
    shown = f"{redacted(json.dumps(value, ensure_ascii=False))[:80]} " if is_plain else ""
    return f"{path}: {shown}{message}." if path else f"{message}."


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(member) for key, member in list(value.items())[:100]}
    return [_shortened(item) for item in value[:20]] if isinstance(value, list) else value


def validated(model: type[M], raw: dict[str, Any], where: str) -> M:
    try:
        return model.model_validate(raw, by_name=False)
    except ValidationError as failure:
        # Listing a million errors takes gigabytes, and the start of each list mostly shows the first.
        if failure.error_count() > _EXPLAINED and (short := _shortened(raw)) != raw:
            validated(model, short, where)
        errors = failure.errors(include_url=False)
        # A misspelt key also shows as a missing one, and a union fails once for each of its branches.
        best = max(errors, key=lambda e: (e["type"] == "extra_forbidden", len(e["loc"])))
        raise InputError(f"{where}: {_explain(model, raw, best)}") from None
