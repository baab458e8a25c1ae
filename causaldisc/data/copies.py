"""Files of one table that hold the same rows."""

import os
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from causaldisc.data.parts import Part
from causaldisc.runtime.errors import InputError

_GLANCE = 1000  # the first rows of a part, which show whether it may be a copy


def refuse_copies(parts: Sequence[Part], sizes: Sequence[int]) -> None:
    """Two files with the same rows would double every count. Only files that are alike in size are compared."""
    alike: dict[object, list[Part]] = {}
    namesakes: dict[object, Part] = {}
    for part, rows in zip(parts, sizes, strict=True):
        if rows and part.format:
            # Formats store the same rows in other types, so there the name has to tell.
            stem = os.path.splitext(part.name.removesuffix(".gz").removesuffix(".zst"))[0]  # noqa: PTH122 (a URL too)
            if (other := namesakes.setdefault((stem, rows), part)).format != part.format:
                raise InputError(
                    f"{other.name} and {part.name} look like one table in two formats, whose rows would count twice. "
                    "Remove or rename one."
                )
            # The bytes of a text file change with its compression and line ends.
            length = part.stamp.size if part.stamp and not part.csv_options else None
            alike.setdefault((rows, length, part.hive), []).append(part)

    def digest(part: Part, rows: int | None) -> int:
        with part.reading():
            hashes = part.scan().slice(0, rows).select(pl.struct(pl.all()).hash().sum())
            return int(part.collected(("digest", rows), hashes).item())

    def same(groups: Iterable[list[Part]], rows: int | None) -> Iterator[list[Part]]:
        for group in groups:
            by_digest: dict[int, list[Part]] = {}
            for part in group if len(group) > 1 else ():
                by_digest.setdefault(digest(part, rows), []).append(part)
            yield from (twins for twins in by_digest.values() if len(twins) > 1)

    for first, second, *_ in same(same(alike.values(), _GLANCE), None):
        raise InputError(f"{first.name} and {second.name} hold the same rows, which would count twice. Remove one.")
