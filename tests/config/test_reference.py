"""docs/config.md against the schema."""

import json
import re
from collections import defaultdict

import pytest

import causaldisc
from tests.support import ROOT

TEXT = (ROOT / "docs" / "config.md").read_text()
SCHEMA = causaldisc.schema()
ON_OTHER_PAGES = {"GraphSettings", "LinkSettings"}
PARTS = {"Config": SCHEMA} | {name: part.get("anyOf", [part])[0] for name, part in SCHEMA["$defs"].items()}


def documented():
    """Each key's default, by part. A third-level heading names a part; all else is the config itself."""
    found, part = defaultdict(dict), "Config"
    for line in TEXT.splitlines():
        if line.startswith("#"):
            part = line.removeprefix("### ") if line.startswith("### ") else "Config"
        elif row := re.fullmatch(r"\| (`.*?) \| (.*?) \|.*\|", line):
            found[part] |= dict.fromkeys(re.findall("`(.*?)`", row[1]), row[2])
    return found


def choices(schema):
    if isinstance(schema, dict):
        yield from schema.get("enum", ())
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from choices(inner)


@pytest.mark.parametrize("name", sorted(set(PARTS) - ON_OTHER_PAGES))
def test_every_key_is_listed_with_its_default(name):
    listed, part = documented()[name], PARTS[name]
    assert set(listed) == set(part["properties"])
    for key, said in listed.items():
        default = part["properties"][key].get("default")
        assert (said == "required") == (key in part.get("required", ())), key
        if literal := re.fullmatch("`([^`]*)`", said):
            assert default == (literal[1] if isinstance(default, str) else json.loads(literal[1])), key
        else:
            assert default in (None, [], "") or said.startswith("as ") or key == "name", key
        for choice in choices(part["properties"][key]):
            assert re.search(f'[`"]{choice}[`"]', TEXT), choice
