"""A tree of splits as data: it assigns rows, reads as rules, and is saved as JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from causaldisc.runtime.arrays import Codes
from causaldisc.runtime.errors import InputError
from causaldisc.tabular.features import Feature

FORMAT_VERSION = 1
EVERYONE = "everyone"


@dataclass(frozen=True)
class Split:
    """Rows with `feature` up to `threshold` go low, the others high. A side without a split is a subgroup."""

    feature: str
    threshold: float
    low: "Split | None" = None
    high: "Split | None" = None


Branch = tuple[tuple[Split, bool], ...]  # the splits from the root down, each with whether it went high


def branches(node: Split | None, above: Branch = ()) -> Iterator[Branch]:
    """The way to each subgroup, low sides first."""
    if node is None:
        yield above
    else:
        yield from branches(node.low, (*above, (node, False)))
        yield from branches(node.high, (*above, (node, True)))


@dataclass(frozen=True)
class Rules:
    formatVersion: int
    tree: Split | None
    features: dict[str, Feature]
    complete: bool = True  # false where a user's function, which cannot be saved, made the subgroups

    @classmethod
    def of(cls, tree: Split | None, features: Mapping[str, Feature]) -> "Rules":
        used = sorted({split.feature for branch in branches(tree) for split, _ in branch})
        return cls(FORMAT_VERSION, tree, {name: features[name] for name in used})

    def numbered(self) -> dict[int, Branch]:
        """Subgroups count from 1; without a split there is only 0, everyone."""
        return dict(zip(count(0 if self.tree is None else 1), branches(self.tree)))

    def describe(self, branch: Branch) -> str:
        # A later split of the same feature on the same side is the tighter one.
        bounds = {(split.feature, high): split.threshold for split, high in branch}
        words = [self.features[name].describe(threshold, high) for (name, high), threshold in bounds.items()]
        return " and ".join(words) or EVERYONE

    def assign(self, table: pl.DataFrame) -> Codes:
        """The subgroup of each row of a table with the original columns."""
        return self.assign_encoded({name: each.values(table) for name, each in self.features.items()}, table.height)

    def assign_encoded(self, x: Mapping[str, object] | pl.DataFrame, rows: int) -> Codes:
        subgroup = np.zeros(rows, dtype=np.int64)
        for number, branch in self.numbered().items():
            inside = np.ones(rows, dtype=bool)
            for split, high in branch:
                inside &= (np.asarray(x[split.feature]) > split.threshold) == high
            subgroup[inside] = number
        return subgroup

    def to_json(self) -> bytes:
        return TypeAdapter(Rules).dump_json(self, indent=2, exclude_defaults=True) + b"\n"


def load_rules(path: Path) -> Rules:
    fix = "Give the subgroup-rules.json that `causaldisc subgroups` wrote."
    try:
        rules = TypeAdapter(Rules).validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {fix}") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc'])) or 'file'}: {first['msg']}. {fix}") from error
    if rules.formatVersion > FORMAT_VERSION:
        raise InputError(f"{path}: formatVersion {rules.formatVersion} is newer than this program. Upgrade causaldisc.")
    if not rules.complete:
        raise InputError(f"{path}: a user's submod function made these subgroups. Use the result's assign() in Python.")
    if unknown := {split.feature for branch in branches(rules.tree) for split, _ in branch} - set(rules.features):
        raise InputError(f'{path}: features lacks "{min(unknown)}". {fix}')
    return rules
