"""The objects that are held whole: the model object, those above it, and those between it and events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import NEVER
from causaldisc.data.database import Database
from causaldisc.data.keys import KeyIndex
from causaldisc.data.missing import with_missing
from causaldisc.data.selections import Matcher
from causaldisc.data.sheets import blank_rows, refuse_margins
from causaldisc.data.spellings import refuse_respelt_ids
from causaldisc.data.values import NO_KEY, as_keys, as_number, as_text, id_text
from causaldisc.runtime.arrays import Floats, Indices, Keys, Mask, Microseconds
from causaldisc.runtime.errors import InputError


def unjoined(database: Database, name: str, parent_ids: pl.Series) -> InputError:
    item = database.objects[name]
    ours = id_text(database.source(name).read(item.foreign_key, 1000)).drop_nulls().unique().sort().head(3).to_list()
    theirs = parent_ids.head(3).cast(pl.String).to_list()
    return InputError(
        f"{database.place(name)}.foreignKey: no row of {name} joins {item.parent}. Its ids look like {ours}, and "
        f"those of {item.parent} like {theirs}. Check the columns, and write the ids alike."
    )


def repeated(database: Database, name: str, columns: Sequence[str], value: object) -> InputError:
    return InputError(
        f'{database.source(name).name}: the key {", ".join(columns)} has "{value}" twice. Keep one row an id, or '
        f"list more columns in {database.place(name)}.key."
    )


@dataclass(frozen=True)
class Table:
    """An object's rows in the order of their keys, which no order of files or rows can change."""

    index: KeyIndex
    ids: pl.Series  # (n_rows,) as the data writes them
    rows: Indices | None  # (n_rows,) their positions in the source; None if it has just these, in this order
    parents: Indices  # (n_rows,) the position of each row's parent in the parent's `Table`

    @property
    def keys(self) -> Keys:
        return self.index.keys


class Records:
    """Reads tables and columns on first use, and keeps them. Its length is the number of instances."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.left_out: Counter[str] = Counter()  # rows, by object and reason
        self.births: dict[str, Floats] = {}  # by column, once `lives.births` has parsed it
        self.warnings: list[str] = []
        self._tables: dict[str, Table] = {}
        self._numbers: dict[str, Floats] = {}
        self._frames: dict[str, dict[str, pl.Series]] = {}

    @cached_property
    def instances(self) -> Table:
        return self.table(self.database.model)

    @property
    def ids(self) -> pl.Series:
        """The instances' ids, as the data writes them."""
        return self.instances.ids

    @property
    def keys(self) -> Keys:
        """(n_instances,) the same as whole numbers, rising."""
        return self.instances.keys

    def __len__(self) -> int:
        return len(self.ids)

    def _raw(self, name: str, columns: Sequence[str]) -> list[pl.Series]:
        """Columns with all the source's rows, in its order."""
        source, held = self.database.source(name), self._frames.setdefault(name, {})
        if missing := [column for column in dict.fromkeys(columns) if column not in held]:
            # Text is parsed whole either way, so it is parsed once.
            frame = source.read(source.schema.names() if source.is_text and len(source.parts) == 1 else missing)
            if source.is_text:
                refuse_margins(frame, source.name)
            held |= frame.to_dict()
        return [held[column] for column in columns]

    def _key_columns(self, name: str) -> Sequence[str]:
        """The stated key, or else a first column that holds unique ids, or else none."""
        database = self.database
        if key := database.objects[name].key:
            return key
        first = database.columns(name)[:1]
        is_id = database.kinds(name, first)[first[0]] == "id" and first[0] not in database.objects[name].foreign_key
        return first if is_id and self._is_unique(self._raw(name, first)[0]) else ()

    @staticmethod
    def _is_unique(ids: pl.Series) -> bool:
        return ids.drop_nulls().is_unique().all()

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = (
                self._from_children(name) if self.database.objects[name].source is None else self._load(name)
            )
            if not len(self._tables[name].ids):
                fix = (
                    "up to asOf. Check it and the source" if self.database.arrival() else "with an id. Check its source"
                )
                raise InputError(f"{self.database.place(name)}: {name} has no rows {fix}.")
        return self._tables[name]

    def _from_children(self, name: str) -> Table:
        """An object without a source has a row for each id that its children name."""
        children = [item for item in self.database.objects.values() if item.parent == name]
        if len({len(item.foreign_key) for item in children}) > 1:
            raise InputError(f"objects: the children of {name} should have foreign keys of equal length.")
        frames = [self.database.source(item.name).read(item.foreign_key, distinct=True) for item in children]
        distinct = pl.concat(pl.DataFrame({"key": as_keys(frame), "id": id_text(frame)}) for frame in frames)
        distinct = distinct.filter(pl.col("key") != NO_KEY).group_by("key").agg(pl.col("id").min()).sort("key")
        return Table(KeyIndex(distinct["key"].to_numpy()), distinct["id"], None, np.empty(0, np.int32))

    def _load(self, name: str) -> Table:
        item, source = self.database.objects[name], self.database.source(name)
        if columns := self._key_columns(name):
            frame = pl.DataFrame(self._raw(name, columns))
            keys = as_keys(frame)
            ids = frame.to_series() if frame.width == 1 and frame.dtypes[0].is_integer() else id_text(frame)
        else:
            ids = pl.int_range(len(self._raw(name, source.schema.names()[:1])[0]), eager=True)
            keys = ids.to_numpy()
        is_kept = keys != NO_KEY
        if source.is_text and (not columns or not is_kept.all()):
            is_blank = blank_rows(pl.DataFrame(self._raw(name, source.schema.names()))).to_numpy()
            self.left_out[f"{name}: rows with no id"] -= int((is_blank & ~is_kept).sum())
            is_kept &= ~is_blank
        self.left_out[f"{name}: rows with no id"] += int((keys == NO_KEY).sum())
        if (time := self.database.arrival()) and time.object == name:
            is_kept &= self.database.is_seen(time, self._raw(name, [time.dimension])[0])
        parents: Indices = np.zeros(len(keys), np.int32)
        if item.parent:
            parent = self.table(item.parent)
            parents = parent.index.locate(as_keys(pl.DataFrame(self._raw(name, item.foreign_key))))
            if is_kept.any() and (parents < 0).all():
                raise unjoined(self.database, name, parent.ids)
            self.left_out[f"{name}: rows with no parent in {item.parent}"] += int((is_kept & (parents < 0)).sum())
            if (is_orphan := is_kept & (parents < 0)).any():
                orphans = id_text(pl.DataFrame(self._raw(name, item.foreign_key)).filter(is_orphan)).drop_nulls()
                self.note_orphans(name, orphans)
            is_kept &= parents >= 0
        if is_kept.all() and (keys[1:] > keys[:-1]).all():
            return Table(KeyIndex(keys), ids, None, parents)
        rows = np.flatnonzero(is_kept)
        rows = rows[np.argsort(keys[rows])]
        keys, ids = keys[rows], ids.gather(rows)
        if len(twice := np.flatnonzero(keys[1:] == keys[:-1])):
            raise repeated(self.database, name, columns, ids[int(twice[0])])
        return Table(KeyIndex(keys), ids, rows, parents[rows])

    def note_orphans(self, name: str, ids: pl.Series) -> None:
        """Warns of an object's rows without a parent, or refuses them if their `ids` are only spelt otherwise."""
        if len(ids):
            parent = str(self.database.objects[name].parent)
            refuse_respelt_ids(ids, self.table(parent).ids, f"{self.database.place(name)}.foreignKey", parent)
            self.warnings.append(f"{name}: rows whose id is not in {parent} are left out. Check that it is complete.")

    def above(self, name: str, ancestor: str) -> Indices | None:
        """For each row of an object, the position of its ancestor; None if they are the same object."""
        places = None
        for below in self.database.lineage(name):
            if below == ancestor:
                break
            places = self.table(below).parents if places is None else self.table(below).parents[places]
        return places

    def values(self, ref: Reference, of: str | None = None) -> pl.Series:
        """A raw column, with one value for each row of the object `of`: by default, each instance."""
        values = with_missing(self._raw(ref.object, [ref.dimension])[0], self.database, ref.object, self.warnings)
        for places in (self.table(ref.object).rows, self.above(of or self.database.model, ref.object)):
            values = values if places is None else values.gather(places)
        return values

    def prefetch(self, name: str, columns: Sequence[str]) -> None:
        self._raw(name, columns)

    def states(self, ref: Reference) -> pl.Series:
        """A column's states as text, at the reference's level."""
        states, hierarchy = as_text(self.values(ref)), self.database.hierarchy(ref)
        if ref.attribute is None:
            return states
        level = hierarchy.level(ref.attribute, ref.dimension, str(ref))
        above = hierarchy.expand(states).filter(pl.col("level") == level).group_by("code").agg(pl.col("state").min())
        return states.replace(above["code"], above["state"])

    def numbers(self, ref: Reference) -> Floats:
        """(n_instances,) with NaN where there is no number."""
        if str(ref) not in self._numbers:
            numbers, odd = as_number(self.values(ref), str(ref), self.database.source(ref.object).separator)
            if len(odd):
                self.warnings.append(not_numbers(str(ref), len(odd)))
            self._numbers[str(ref)] = numbers.to_numpy()
        return self._numbers[str(ref)]

    def times(self, ref: Reference, missing: int = NEVER) -> Microseconds:
        """(n_instances,) with `missing` where there is no time."""
        return self.database.clock(ref).ticks(self.values(ref), missing)

    def matching(self, tests: Sequence[Matcher]) -> Mask:
        """(n_instances,) which pass all of these tests of their own or their ancestors' columns."""
        passed = np.ones(len(self), bool)
        for test in tests:
            self.database.require(test.ref, test.place, plain=True)
            passed &= test(self.values(test.ref))
        return passed


def not_numbers(column: str, count: int) -> str:
    """Warnings are saved, and a stray cell may hold anything, so none is quoted."""
    if count == 1:
        return f"{column}: 1 value is not a finite number and counts as missing."
    return f"{column}: {count:,} values are not finite numbers and count as missing."
