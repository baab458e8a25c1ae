"""A command's INPUT as a config."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from causaldisc.config.documents import as_plain, read_json, validated
from causaldisc.config.settings import FOREIGN_KEYS, Config
from causaldisc.runtime.errors import InputError

FLAT_OBJECT = "Table"


@dataclass(frozen=True)
class Loaded:
    config: Config
    where: str  # how errors name the input
    base: Path  # what its paths are relative to
    on_disk: bool
    is_config: bool
    warnings: tuple[str, ...]


def load(given: Any, overrides: Mapping[str, Any], table: str | None = None) -> Loaded:
    """`given` is a config file or dict, or a flat table as a file or frame. Overrides of None are skipped.

    `table` picks the flat table from a database or workbook.
    """
    path = Path(given) if isinstance(given, str | os.PathLike) and "://" not in str(given) else None
    where, base = str(path or "config"), path.parent if path else Path()
    is_config = isinstance(given, Mapping) or (path is not None and path.suffix.lower() in (".json", ".jsonc"))
    if table and is_config:
        raise InputError('--table: is for a database or workbook as INPUT. In a config, set "table" beside "source".')
    if isinstance(given, Mapping):
        raw = as_plain(given, where)
    elif path and is_config:
        raw = read_json(path)
    else:
        source = given
        if path:
            is_deep_glob = not base.is_dir() and re.search(r"[*?\[]", str(base))
            base, source = (Path(), str(path)) if is_deep_glob else (base, path.name)
        raw = {"objects": [{"name": FLAT_OBJECT, "source": source, "table": table}]}
    if path:
        stem = Path(path.name.removesuffix(".gz")).stem or "model"
        raw.setdefault("name", f"{stem}-{quote(table, safe=' ')}" if table else stem)
    raw.pop("$schema", None)
    warnings = tuple(
        f"{key} belongs to another product's user interface and has no effect here. Use {instead}."
        for key, instead in FOREIGN_KEYS.items()
        if raw.pop(key, None) is not None
    )
    raw |= {key: value for key, value in overrides.items() if value is not None}
    config = validated(Config, raw, where)
    return Loaded(config, where, base, path is not None, is_config, warnings)
