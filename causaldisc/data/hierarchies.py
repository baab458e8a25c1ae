"""Catalogues: the labels of a dimension's states, and the levels above them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl

from causaldisc.config.objects import Ancestors, Catalogue, Sourced
from causaldisc.data.sources import Source
from causaldisc.data.values import as_text
from causaldisc.runtime.errors import InputError, suggest

LEAF = ""  # the level of the codes themselves
_MOST_PARTS = 12  # levels that a separator gives
_BATCH = 2_000_000  # rows
# A rank holds three keys in its bits: first the level, then whether a label is missing, then the descendants.
_PER_LEVEL, _NAMELESS = 2**40, 2**32


def _batches(settings: Sourced, columns: list[str], base: Path, place: str) -> Iterator[pl.DataFrame]:
    """These columns as text, named by their places from "0". A whole vocabulary may not fit in memory."""
    source = Source(settings, base, f"{place}.source")
    for column in columns:
        source.require(column, place)
    yield pl.DataFrame(schema={str(k): pl.String for k in range(len(columns))})
    for part in source.filled:
        with part.reading():
            for batch in part.select(list(dict.fromkeys(columns))).collect_batches(chunk_size=_BATCH):
                yield pl.DataFrame({str(k): as_text(batch[column]) for k, column in enumerate(columns)})


def _among(batches: Iterator[pl.DataFrame], codes: pl.Series | None) -> Iterator[pl.DataFrame]:
    """The rows whose first column is one of these codes; all for None."""
    return batches if codes is None else (batch.filter(pl.col("0").is_in(codes.implode())) for batch in batches)


class Hierarchy:
    """A code is a value in the data. It is its own state at the level LEAF, and belongs to states at other levels."""

    def __init__(
        self,
        catalogues: Sequence[tuple[Catalogue, str]] = (),
        base: Path = Path(),
        occurring: Callable[[], pl.Series] | None = None,
    ) -> None:
        """Each catalogue comes with its place in the config. Of ancestors, only those of `occurring` codes are kept."""
        self._parents: dict[str, pl.DataFrame] = {}  # by level: code, state
        self._prefixes = sorted({length for catalogue, _ in catalogues for length in catalogue.prefix_lengths})
        self._separator = next((catalogue.separator for catalogue, _ in catalogues if catalogue.separator), None)
        self._labels = pl.DataFrame(schema={"code": pl.String, "label": pl.String})
        self._breadths = pl.DataFrame(schema={"state": pl.String, "breadth": pl.Int64})  # an ancestor's descendants
        for catalogue, place in catalogues:
            if catalogue.separator not in (None, self._separator):
                raise InputError(f'{place}.separator: "{catalogue.separator}" is its dimension\'s second. Keep one.')
            used = None
            if catalogue.ancestors:
                codes = as_text(occurring()) if occurring else None
                tops = self._add_ancestors(catalogue.ancestors, codes, base, f"{place}.ancestors")
                is_alone = len(catalogues) == 1 and not (self._prefixes or self._separator or catalogue.levels)
                used = pl.concat([codes, tops]) if codes is not None and is_alone else None
            if catalogue.key:
                names = [catalogue.key, catalogue.label or catalogue.key, *catalogue.levels]
                keys, labels, *levels = pl.concat(_among(_batches(catalogue, names, base, place), used))
                self._labels = self._labels.vstack(pl.DataFrame({"code": keys, "label": labels}))
                for name, states in zip(catalogue.levels, levels, strict=True):
                    self._add(name, pl.DataFrame({"code": keys, "state": states}))
            if catalogue.groups:
                pairs = [(code, group) for group, members in catalogue.groups.items() for code in members]
                self._add("group", pl.DataFrame(pairs, {"code": pl.String, "state": pl.String}, orient="row"))

    def _add_ancestors(self, table: Ancestors, codes: pl.Series | None, base: Path, place: str) -> pl.Series:
        """Gives the ancestors that it added."""
        below, above = pl.concat(_among(_batches(table, [table.descendant, table.ancestor], base, place), codes))
        tops = above.unique()
        # An ancestor covers its own code too, whether or not the table says so.
        self._add("ancestor", pl.DataFrame({"code": pl.concat([below, tops]), "state": pl.concat([above, tops])}))
        counts = [
            batch.group_by(state="0").agg(breadth=pl.len().cast(pl.Int64))
            for batch in _among(_batches(table, [table.ancestor], base, place), tops)
        ]
        self._breadths = pl.concat([self._breadths, *counts]).group_by("state").sum()
        return tops

    def _add(self, level: str, pairs: pl.DataFrame) -> None:
        self._parents[level] = pl.concat([self._parents.get(level, pairs.clear()), pairs])

    @property
    def levels(self) -> list[str]:
        """The names of the levels above the codes, coarsest first."""
        parts = [f"level{k}" for k in range(1, _MOST_PARTS + 1)] if self._separator else []
        return [*self._parents, *(f"prefix{length}" for length in self._prefixes), *parts]

    def level(self, given: str | int, dimension: str, place: str) -> str:
        """The level that a config names, by name or by its number from the top."""
        levels = [*self.levels, dimension]
        if isinstance(given, int) and 1 <= given <= len(levels):
            given = levels[given - 1]
        if given not in levels:
            raise InputError(f'{place}: "{given}" is not a level of {dimension}.' + suggest(str(given), levels))
        return LEAF if given == dimension else str(given)

    def expand(self, codes: pl.Series) -> pl.DataFrame:
        """Every (code, level, state) that these codes belong to, each code's own LEAF level included."""
        code = pl.col("code")
        known = codes.drop_nulls().unique().to_frame("code")
        levels = {LEAF: known.with_columns(state=code)}
        levels |= {name: known.join(parents, on="code") for name, parents in self._parents.items()}
        for length in self._prefixes:
            levels[f"prefix{length}"] = known.with_columns(state=code.str.head(length))
        if self._separator:
            parts = code.str.split(self._separator)
            for k in range(1, _MOST_PARTS + 1):
                top = parts.list.head(k).list.join(self._separator)
                levels[f"level{k}"] = known.filter(parts.list.len() >= k).with_columns(state=top)
        frames = [frame.select(code, level=pl.lit(name), state="state") for name, frame in levels.items()]
        if len(frames) == 1:
            return frames[0]
        everything = pl.concat(frames).drop_nulls()
        if "group" in self._parents:  # a group may list states of any level
            listed = self._parents["group"].rename({"code": "state", "state": "group"})
            grouped = everything.join(listed, on="state").select(code, level=pl.lit("group"), state="group")
            everything = everything.vstack(grouped)
        return everything.unique()

    def ranked(self, states: pl.DataFrame) -> pl.Series:
        """A rank for each row of (level, state), to settle ties: the more specific a state, the lower."""
        levels = [LEAF, *self.levels[::-1]]
        rank = states["level"].replace_strict(levels, range(len(levels)), return_dtype=pl.Int64) * _PER_LEVEL
        if "ancestor" not in self._parents:
            return rank
        # Of ancestors with the same codes in the data, one with a name comes first, and then the narrowest.
        size = states.join(self._breadths, on="state", how="left", maintain_order="left")["breadth"].fill_null(0)
        is_nameless = ~states["state"].is_in(self._labels["code"].implode())
        return rank + (size + is_nameless.cast(pl.Int64) * _NAMELESS) * (states["level"] == "ancestor").cast(pl.Int64)

    def members(self, codes: pl.Series, is_chosen: pl.Expr, level: str | None) -> pl.Series:
        """Which codes lie at or below a chosen "state", of the given level or of any."""
        if not self.levels:
            return codes.to_frame("state").select(is_chosen).to_series().fill_null(False)
        chosen = self.expand(codes).filter(is_chosen, *([] if level is None else [pl.col("level") == level]))
        return codes.is_in(chosen["code"].implode()).fill_null(False)

    def by_label(self, states: pl.Series) -> dict[str, str]:
        """Those of these states that have a label of their own, by that label."""
        labelled = self._labels.filter(pl.col("code").is_in(states.implode())).drop_nulls().unique()
        return dict(labelled.filter(pl.col("label").is_unique()).select("label", "code").rows())

    def label(self, state: str) -> str:
        labels = self._labels.filter(pl.col("code") == state)["label"].drop_nulls().sort()
        return f"{labels[0]} ({state})" if len(labels) and labels[0] != state else state
