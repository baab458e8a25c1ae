"""Small inputs and short ways to run them, for the tests of awkward data and faults."""

import functools
import json
import subprocess
import sys

import polars as pl

import causaldisc
from causaldisc.api.job import open_job
from tests.support import ROOT, World, ref, select


@functools.cache
def world():
    """300 people over 300 days, for whom A raises the hazard for 30 days."""
    made = World(1, n=300, days=300, rates={"A": 0.004}, noise=4)
    return made.strike(0.0002 + 0.03 * made.has("A", 30))


def build(people=None, events=None, on_events=None, **keys):
    return causaldisc.build(world().config(people, events, on_events, **keys))


@functools.cache
def clean():
    return build()


def findings(result):
    """All of a model but the config and the count of rows left out."""
    saved = json.loads(result.model.to_bytes())
    scope = {key: value for key, value in saved["scope"].items() if key != "attrition"}
    return {key: value for key, value in saved.items() if key not in ("config", "name")} | {"scope": scope}


def left_out(result):
    return {rule.rule: rule.removed for rule in result.model.scope.attrition if rule.removed != 0}


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def table(given, **options):
    with open_job(given, **options) as job:
        return job.table(), job.warnings


def with_other(config, frame, **keys):
    """A config with a second table of events, Other(Id, Date, Code)."""
    other = {"name": "Other", "source": frame, "parent": "People", "foreignKey": "Id", "timeDimension": "Date"}
    return config | {"objects": [*config["objects"], other | keys]}


def count_of(code, window, object="Events", at_least=1):
    return {"terms": [{"object": object, "states": {"Code": code}, "window": window, "atLeast": at_least}]}


def supports(people, events, variables, others=None, **keys):
    """For each variable, the rows in which it holds at People.Index, and the targets (People.Hit) among them."""
    config = world().config(
        people,
        events,
        targetSelections=[select("Hit", "1", object="People")],
        indexTimeDimension=ref("Index", "People"),
        finalVariableSet=variables,
        **{"adjustFor": [], "processTimeScale": "DAY"} | keys,
    )
    model = causaldisc.build(config if others is None else with_other(config, others)).model
    found = {(v.terms[0].states["Code"], v.terms[0].window, v.terms[0].at_least): v for v in model.having("cause")}
    terms = (variable["terms"][0] for variable in variables)
    chosen = (found.get((term["states"]["Code"], tuple(term["window"]), term["atLeast"])) for term in terms)
    return [(variable.support, variable.targets) if variable else (0, 0) for variable in chosen]


def recoded(frame, column, change):
    return frame.with_columns(change(pl.col(column)).alias(column))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300, check=False, **options)
