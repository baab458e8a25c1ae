"""Building a model on a simulated database, and adding up the scores of many."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

import causaldisc
from benchmarks.simulators.database import read_json
from benchmarks.simulators.layout import CONFIG, Json


def built_model(folder: Path) -> Json:
    """The model.json of a default build. The folder stays as it is, so that several runs can share it."""
    with tempfile.TemporaryDirectory() as out:
        causaldisc.build(folder / CONFIG, out=out)
        return read_json(Path(out, "model.json"))


def totals(scores: Iterable[object]) -> Counter[str]:
    """The sum of each whole-numbered field of some dataclasses."""
    sums: Counter[str] = Counter()
    for score in scores:
        values = {field.name: getattr(score, field.name) for field in fields(score)}
        sums.update({name: value for name, value in values.items() if isinstance(value, int)})
    return sums
