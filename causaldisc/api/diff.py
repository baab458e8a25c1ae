"""`causaldisc.diff`."""

from pathlib import Path

from causaldisc.api.options import SavedModel
from causaldisc.model.changes import Diff, compare
from causaldisc.model.saved import Model, read_model
from causaldisc.output.folder import MODEL


def _opened(given: "SavedModel | None") -> Model | None:
    if given is None or isinstance(given, Model):
        return given
    return read_model(Path(given) / MODEL if Path(given).is_dir() else Path(given))


def diff(old: "SavedModel | None", new: "SavedModel | None") -> Diff:
    """The findings that came, went, changed their form or role, or moved beyond their intervals. None is no model."""
    return compare(_opened(old), _opened(new))
