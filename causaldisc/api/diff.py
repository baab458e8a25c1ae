"""`causaldisc.diff`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from causaldisc.api.options import SavedModel
from causaldisc.model.changes import Diff, compare, compare_each
from causaldisc.model.saved import Model, read_model
from causaldisc.output.folder import MODEL
from causaldisc.output.target_folders import is_run, target_folders
from causaldisc.runtime.errors import InputError

Compared: TypeAlias = "SavedModel | Mapping[str, Model] | None"


def _opened(given: "SavedModel | None") -> Model | None:
    if given is None or isinstance(given, Model):
        return given
    return read_model(Path(given) / MODEL if Path(given).is_dir() else Path(given))


def _models(given: "Compared") -> Mapping[str, Model] | None:
    """Those of a run with many targets, by state; None for a single model."""
    if isinstance(given, Mapping):
        return given
    if given is None or isinstance(given, Model) or not is_run(Path(given)):
        return None
    return {state: read_model(path / MODEL) for state, path in target_folders(Path(given)).items()}


def diff(old: "Compared", new: "Compared") -> Diff:
    """The findings that came, went, changed their form or role, or moved beyond their intervals. None is no model.

    Two runs with many targets, each a folder or its `models`, are compared target by target.
    """
    olds, news = _models(old), _models(new)
    singles = [
        _opened(given) for given, many in ((old, olds), (new, news)) if many is None and not isinstance(given, Mapping)
    ]
    if len(singles) == 2:
        return compare(*singles)
    if any(singles):
        raise InputError("diff: one side has many targets and the other one. Name that target's subfolder.")
    return compare_each(olds or {}, news or {})
