"""Catalogues: the labels of a dimension's states, and the levels above them."""

from functools import cached_property

import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.data.vocabularies import Ancestry, Vocabularies
from causaldisc.runtime.errors import InputError, suggest

LEAF = ""  # the level of the codes themselves
_MOST_PARTS = 12  # levels that a separator gives
# A rank holds three keys in its bits: first the level, then whether a label is missing, then the descendants.
_PER_LEVEL, _NAMELESS = 2**40, 2**32


class Hierarchy:
    """A code is a value in the data. It is its own state at the level LEAF, and belongs to states at other levels."""

    def __init__(self, ref: Reference | None = None, vocabularies: Vocabularies | None = None) -> None:
        """From the catalogues of the column `ref`. Without one, it has no labels and no levels."""
        catalogues = vocabularies.of(ref) if ref and vocabularies else []
        self._parents: dict[str, pl.DataFrame] = {}  # by level: code, state
        self._prefixes = sorted({length for catalogue, _ in catalogues for length in catalogue.prefix_lengths})
        self._separator = next((catalogue.separator for catalogue, _ in catalogues if catalogue.separator), None)
        self._labels = pl.DataFrame(schema={"code": pl.String, "label": pl.String})
        self._breadths = pl.DataFrame(schema={"state": pl.String, "breadth": pl.Int64})  # an ancestor's descendants
        for catalogue, place in catalogues:
            assert ref
            assert vocabularies
            if catalogue.separator not in (None, self._separator):
                raise InputError(f'{place}.separator: "{catalogue.separator}" is its dimension\'s second. Keep one.')
            if catalogue.ancestors:
                self._add_ancestors(vocabularies.ancestry(ref, catalogue.ancestors, f"{place}.ancestors"))
            if catalogue.key:
                keys, labels, *levels = vocabularies.table(catalogue, place)
                self._labels = self._labels.vstack(pl.DataFrame({"code": keys, "label": labels}))
                for name, states in zip(catalogue.levels, levels, strict=True):
                    self._add(name, pl.DataFrame({"code": keys, "state": states}))
            if catalogue.groups:
                pairs = [(code, group) for group, members in catalogue.groups.items() for code in members]
                self._add("group", pl.DataFrame(pairs, {"code": pl.String, "state": pl.String}, orient="row"))

    def _add_ancestors(self, ancestry: Ancestry) -> None:
        # An ancestor covers its own code too, whether or not the table says so.
        tops = ancestry.pairs.select(code="state", state="state").unique()
        self._add("ancestor", pl.concat([ancestry.pairs, tops]))
        self._breadths = pl.concat([self._breadths, ancestry.breadths]).group_by("state").sum()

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

    @cached_property
    def _first_labels(self) -> dict[str, str]:
        """By state: of its labels, the first in sorted order."""
        return dict(self._labels.drop_nulls().group_by("code").min().rows())

    def label(self, state: str) -> str:
        label = self._first_labels.get(state, state)
        return f"{label} ({state})" if label != state else state
