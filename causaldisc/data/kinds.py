"""The guess at what a column is, where the config does not say."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from causaldisc.data.sources import SAMPLED_ROWS, Source
from causaldisc.data.times import STYLES
from causaldisc.data.values import CENSORED, DRESSED, MISSING, as_keys, parse_number
from causaldisc.runtime.errors import InputError

Kind = Literal["category", "number", "time", "id", "text", "ignore"]

# In a column's name, these say that its numbers are the sizes of events, and no readings.
AMOUNT_WORDS = "dos(e|age)|amount|quantity|qty|cost|price|duration|supply"
_CELLS = 3_000_000  # the most that a first sample holds
_LEAST_ROWS = 30  # in fewer, the share of distinct values says nothing
_NEARLY_ALL = 0.9  # a share of a column that leaves room for remarks and placeholders
_FEW_WORDS = 3  # so many distinct texts among numbers are remarks, such as "pending"
_PROSE = 40  # characters; texts that are longer on average are notes, not states
_RARE_SPELLING = 20  # a spelling is taken for a slip if another is so many times as common
_KEYWORDS = 12  # a column with more states than this holds names or codes, whose spelling is the data's own affair
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key)$|^[\W_]*(row|index|rownames)$)|(ID|[a-z]Id)$|^Unnamed: \d+$")
_SERIAL = re.compile(r"(?i)(id|num|number|no|nr|mrn|ssn)$")
# These name a person however often a value repeats, as in a table of visits.
_PERSONAL = re.compile(r"(?i)^((patient|person|subject|member|customer)[\W_]?(id|no|nr|number)|mrn|ssn)$")
_CODE = re.compile(r"(?i:[\W_]cd$|(^|[\W_])(zip|ndc|sku)($|[\W_])|code$|^icd|[\W_]icd)")
_TIME = re.compile(r"(?i)(offset|time|stamp|date|day|week|month|year|cycle)s?$")
_WHEN = re.compile(r"(?i)(^|[\W_])(date|day|time|cycle|hour|minute)s?[\W_]|[\W_](at|on|s|ms|dt|hours?|minutes?)$")


def _cells(sample: pl.DataFrame) -> pl.DataFrame:
    """Each distinct text of each column, with its count of rows and the number that it spells."""
    text = pl.col("text")
    cells = pl.DataFrame(
        {
            "column": pl.int_range(sample.width * sample.height, eager=True) // max(sample.height, 1),
            "text": pl.concat(sample.cast(pl.String).get_columns()),
        }
    )
    return (
        cells.lazy()
        .group_by("column", text.str.strip_chars())
        .len("rows")
        .filter(text != "")
        .with_columns(number=parse_number(text))
        .collect()
    )


def _profiles(cells: pl.DataFrame) -> pl.DataFrame:
    """One row for each column.

    numeric: the share of the rows that say anything, which spell a number.
    words, lettered: how many distinct texts are no number, and how many of those look like V10.
    pointed, fractions, padded: whether any text has a decimal mark, is no whole number, or starts like 07.
    twins: whether two texts spell one fraction, as the codes 250.1 and 250.10 do.
    dated, length: the share of the distinct texts that look like times, and their mean length.
    """
    text, rows, number = pl.col("text"), pl.col("rows"), pl.col("number")
    said, is_number, is_fraction = pl.col("said"), pl.col("is_number"), pl.col("is_fraction")
    marked = cells.lazy().with_columns(
        said=~text.str.to_lowercase().is_in(MISSING),
        is_number=number.is_not_null() | text.str.contains(f"{DRESSED}|{CENSORED}"),
        is_fraction=number.is_finite() & (number % 1 != 0),
    )
    return (
        marked.group_by("column")
        .agg(
            rows=rows.sum(),
            distinct=pl.len(),
            numeric=rows.filter(said & is_number).sum() / rows.filter(said).sum(),
            words=(said & ~is_number).sum(),
            lettered=(~is_number & text.str.contains(r"^[A-Z]+\d|^\d+[A-Z]+$")).sum(),
            pointed=text.str.contains(r"\d[.,]\d").any(),
            fractions=is_fraction.any(),
            padded=text.str.contains(r"^0\d").any(),
            twins=number.filter(is_fraction).is_duplicated().any(),
            dated=text.str.contains("|".join([*list(STYLES)[:-1], r"^\d\d?:\d\d"])).mean(),
            length=text.str.len_chars().mean(),
        )
        .collect()
    )


def _kind(name: str, facts: dict[str, Any], of_events: bool) -> Kind:
    share = facts["distinct"] / facts["rows"] if facts["rows"] >= _LEAST_ROWS else 0
    is_id = _ID.search(name) and not facts["fractions"]
    is_coded = is_id or _CODE.search(name) or facts["padded"] or facts["twins"]
    # Remarks among numbers leave them numbers; codes like V10 among them do not.
    has_remarks = (
        facts["numeric"] >= _NEARLY_ALL and facts["lettered"] <= _FEW_WORDS and facts["distinct"] > 2 * facts["words"]
    )
    is_number = not is_coded and (has_remarks or (facts["numeric"] >= 0.6 and facts["words"] <= _FEW_WORDS))
    if facts["dated"] > _NEARLY_ALL:
        return "time"
    if is_id and (share > 0.8 if of_events else facts["distinct"] > 0.4 * facts["rows"]):
        return "id"
    if _SERIAL.search(name) and share == 1 and not facts["pointed"]:
        return "id"
    if is_number and (not of_events or facts["pointed"]):
        return "number"
    if facts["twins"] and facts["numeric"] >= _NEARLY_ALL and share > 0.5 and not _CODE.search(name):
        return "number"  # too varied for codes: measurements, typed with and without a last zero
    if share > _NEARLY_ALL and not _CODE.search(name):
        return "text" if facts["length"] > _PROSE else "id"
    return "text" if share > 0.5 and facts["length"] > _PROSE else "category"


def _refuse_slips(cells: pl.DataFrame, names: dict[int, str], source: Source) -> None:
    """A rare "Yes" among "yes" may be a slip or a state of its own, and either guess could change the result."""
    text, rows = pl.col("text"), pl.col("rows")
    word = text.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    slips = (
        cells.lazy()
        .filter(pl.col("column").is_in(list(names)), text.str.contains(r"^(?i:no|[\p{L}\p{M}]{3}[^.]*)\.?$"))
        .group_by("column", word.alias("word"), text.str.normalize("NFC").str.replace_all("\xa0", " "))
        .agg(rows.sum())
        .sort("column", "rows", "text", descending=[False, True, False])
        .with_columns(usual=text.first().over("column", "word"), most=rows.max().over("column", "word"))
        .filter(_RARE_SPELLING * rows <= pl.col("most"))
        .select("column", "text", "usual")
        .collect()
    )
    for column, slip, usual in slips.head(1).iter_rows():
        raise InputError(
            f'{source.name}: {names[column]}: "{slip}" is a rare spelling of "{usual}". Spell them alike, or set the '
            'column\'s "dimensionTypes" to "category" to keep them apart.'
        )


def is_named_as_time(name: str) -> bool:
    return bool(_TIME.search(name) or _WHEN.search(name))


def may_be_amount(name: str) -> bool:
    """Whether a column's name leaves open that it holds amounts, and not ids, codes or times."""
    return not (_ID.search(name) or _CODE.search(name) or _TIME.search(name))


class Link(NamedTuple):
    """A table between some events and their instances."""

    source: Source
    key: Sequence[str]
    foreign_key: Sequence[str]


def _owners_above(owners: pl.Series, link: Link) -> pl.Series:
    """For each id of a row of the link, the id of that row's parent, or null."""
    keys, parents = (as_keys(link.source.read(columns)) for columns in (link.key, link.foreign_key))
    table = pl.DataFrame({"key": keys, "parent": parents}).unique("key", keep="first")
    return pl.DataFrame({"key": owners}).join(table, "key", "left", maintain_order="left")["parent"]


def instance_ids(
    source: Source, columns: Sequence[str], foreign_key: Sequence[str], links: Sequence[Link] = ()
) -> list[str]:
    """Those columns of a table of events that pair off with its parents, as a record number on every row does.

    links: the tables up to the instances. A column that pairs off with any of their parents is an id too.
    """
    sample = source.sample([*foreign_key, *columns]).get_columns()
    keys = pl.DataFrame({str(k): values for k, values in enumerate(sample[: len(foreign_key)])})
    owners = pl.Series(as_keys(keys)) if links else keys.hash_rows()

    def is_id(name: str, values: pl.Series) -> bool:
        rows = pl.DataFrame({"owner": owners, "value": values}).drop_nulls()
        pairs = rows.n_unique() if len(rows) else 0
        # Where hardly an instance has two rows, rare codes pair off with them too.
        could_be_codes = _CODE.search(name) and pairs > _NEARLY_ALL * len(rows)
        fewest = min(column.n_unique() for column in rows)
        return pairs >= _LEAST_ROWS and fewest > _NEARLY_ALL * pairs and not could_be_codes

    def may_be_id_above(values: pl.Series) -> bool:
        """It has many values, and one for each parent. Only for such a column is a link read."""
        pairs = pl.DataFrame({"owner": owners, "value": values}).drop_nulls().unique()
        return values.n_unique() >= _LEAST_ROWS and pairs["owner"].n_unique() > _NEARLY_ALL * len(pairs)

    unsure = dict(zip(columns, sample[len(foreign_key) :], strict=True))
    ids = [name for name, values in unsure.items() if is_id(name, values)]
    for link in links:
        if not (
            unsure := {name: values for name, values in unsure.items() if name not in ids and may_be_id_above(values)}
        ):
            break
        owners = _owners_above(owners, link)
        ids += [name for name, values in unsure.items() if is_id(name, values)]
    return ids


def guess(source: Source, columns: Sequence[str], of_events: bool, missing: Sequence[str] = ()) -> dict[str, Kind]:
    """Whole numbers are codes in a table of events, and amounts in a table of instances.

    missing: the texts that stand for an empty cell.
    """
    kinds: dict[str, Kind] = {}
    for name in columns:
        dtype = source.schema[name]
        if dtype.is_temporal():
            kinds[name] = "time"
        elif dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Null):
            kinds[name] = "ignore"
        elif _PERSONAL.search(name):
            kinds[name] = "id"
        elif dtype == pl.Boolean:
            kinds[name] = "category"
        elif dtype.is_integer() and (of_events or _SERIAL.search(name)):
            continue
        elif dtype.is_numeric() and not (_ID.search(name) or _CODE.search(name)):
            kinds[name] = "number"
    unsure = [name for name in columns if name not in kinds]
    limit = min(SAMPLED_ROWS, max(200, _CELLS // max(len(unsure), 1)))
    while unsure:
        sample = source.read(unsure, limit)
        cells = _cells(sample).filter(~pl.col("text").is_in(pl.lit(list(missing), pl.List(pl.String))))
        profiles = _profiles(cells)
        for facts in profiles.iter_rows(named=True):
            # Rows that say nothing show no kind, so later ones must.
            if facts["numeric"] >= 0 or len(sample) < limit:
                kinds[unsure[facts["column"]]] = _kind(unsure[facts["column"]], facts, of_events)
        if not of_events:
            few = profiles.filter(pl.col("distinct") <= _KEYWORDS)["column"]
            _refuse_slips(cells, {k: unsure[k] for k in few if kinds.get(unsure[k]) == "category"}, source)
        if len(sample) < limit or (len(unsure := [name for name in unsure if name not in kinds]) * limit > _CELLS):
            break
        limit *= 20
    # What is left is empty.
    return {name: kinds.get(name, "ignore" if name.startswith("Unnamed: ") else "category") for name in columns}
