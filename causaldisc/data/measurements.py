"""The guess at whether a table is a long one of measurements, in which a row is one reading of a test or signal.

A test that was done is no cause, while a drug that was given may be one. So in doubt a table is no such table.
"""

import re
from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from causaldisc.config.objects import Measurements
from causaldisc.data.sources import Source
from causaldisc.data.values import as_text, parse_number

_MANY_VALUES = 12  # a test gives more distinct results than this, and a drug comes in fewer doses
_MOST = 0.5  # the share of rows that makes something the rule in a table

# These match the whole of a column's name, in lower case and without its separators.
_LABS = "(lb|vs|lab|laboratory)?test|lab|analyte|assay|(bio)?marker|loinc|vital(sign)?"
_MACHINES = "sensor|signal|tag|node|channel|(data)?point"
_TESTS = f"{_LABS}|{_MACHINES}|measure(ment)?|metric|param(eter)?"
_ANYTHING = "obs(ervation)?|item|variable|var|component|concept|attribute|feature|property|quantity|key|event|"
_NAMING = "(name|code|cd|id|conceptid|label|type|desc|description)?"
_TEST_NAME = re.compile(f"({_TESTS}){_NAMING}")
_OF_LABS, _OF_MACHINES = (re.compile(f"({words}){_NAMING}") for words in (_LABS, _MACHINES))
_ANY_NAME = re.compile(f"({_ANYTHING}){_NAMING}")
_FORMS = "num|numeric|number|text|string|str|char|float|double|int|bool|boolean"
_VALUE = re.compile(
    f"({_TESTS}|obs|observation|observed|measured|raw|result|{_FORMS})?(value|val|result|reading)"
    f"((as)?({_FORMS}|conceptid))?|(lb|vs)stres[nc]|measurement"
)
_STATE = re.compile("state|status|level")  # a value only beside a column that names a test
# These match words within the name of a file or of a state.
_OF_TESTS = (
    r"(?i)(^|[^a-z])(lab(s|events|oratory)?|chartevents|vitals?|measure(ment)?s?|readings?|sensors?|signals?|telemetry"
    r"|tests?results?|loinc|temp(erature)?|pressure|vibration|voltage|rpm|heart.?rate|pulse|[sd]?bp|spo2|bmi"
    r"|observations|body.?weight|creatinine|bilirubin|ha?emoglobin|hba1c|cholesterol)($|[^a-z])"
)
_OF_TREATMENTS = (
    r"(?i)(^|[^a-z])(rx|drugs?|med(ication)?s?|prescriptions?|doses?|infusions?|inputevents|treatments?|procedures?"
    r"|vaccin[a-z]*|ndc|rxnorm|atc)($|[^a-z])"
)


def _matching(columns: Sequence[str], pattern: re.Pattern[str]) -> list[str]:
    return [column for column in columns if pattern.fullmatch(re.sub(r"[\W_]", "", column.lower()))]


def _naming_column(sample: pl.DataFrame, candidates: Sequence[str]) -> str | None:
    """The candidate that tells the most tests apart, while its states still repeat. Words win a tie with numbers."""
    merits = {}
    for column in candidates:
        states = as_text(sample[column]).alias("state").drop_nulls()
        numbers = pl.select(parse_number(pl.lit(states))).to_series()
        is_amount = (numbers % 1 != 0).sum() > _MOST * len(states)
        if len(states) > _MOST * len(sample) and states.n_unique() <= _MOST * len(states) and not is_amount:
            merits[column] = states.n_unique(), numbers.null_count()
    return max(merits, key=merits.__getitem__, default=None)


def _shows_tests(rows: pl.DataFrame, file_name: str, is_meds: bool) -> bool:
    """Whether rows of (name, value), under a heading as open as "code", are readings and not doses or sums of money."""
    name, value = pl.col("name"), pl.col("value")
    rows = rows.drop_nulls().filter(~name.str.contains(_OF_TREATMENTS))
    if rows.is_empty():
        return False
    if re.search(_OF_TESTS, file_name):
        return True
    is_truth = value.str.to_lowercase().is_in(["true", "false"])
    is_varied = parse_number(value).n_unique().over("name") > _MANY_VALUES
    has_truths, varied, has_known_test = rows.select(
        truths=is_truth.any(), varied=is_varied.mean(), known=(is_varied & name.str.contains(_OF_TESTS)).any()
    ).row(0)
    return bool(has_known_test or (varied > 0 and has_truths) or (varied > _MOST and is_meds))


def guess_measurements(source: Source, taken: Sequence[str] = ()) -> Measurements | None:
    """The columns of names and values, if a table of events is a long one of tests or signals.

    taken: the columns that have another job, such as ids and times.
    No row is read unless the names of the columns allow for it.
    """
    columns = [
        column
        for column, dtype in source.schema.items()
        if column not in taken and not (dtype.is_temporal() or dtype.is_nested() or dtype in (pl.Binary, pl.Object))
    ]
    values = _matching(columns, _VALUE)
    values = [column for column in values if not _matching([column], _TEST_NAME)] or values
    tests = [column for column in _matching(columns, _TEST_NAME) if column not in values]
    values = values or (_matching(columns, _STATE) if tests else [])
    others = _matching(columns, _ANY_NAME)
    file_name = PurePath(source.parts[0].name).name
    if not values or not (tests or others) or re.search(_OF_TREATMENTS, file_name):
        return None
    # Parts may differ in optional columns.
    with_all = [part.scan().collect_schema() for part in source.filled[1:]]
    values = [column for column in values if all(column in schema for schema in with_all)]
    sample = source.sample([*tests, *others, *values])
    if not values or not (name := _naming_column(sample, tests) or _naming_column(sample, others)):
        return None
    said = pl.select(pl.coalesce(pl.lit(as_text(sample[column])) for column in values)).to_series()
    rows = pl.DataFrame({"name": as_text(sample[name]), "value": said})
    if name in tests:
        is_long = said.count() > 0
    else:
        is_long = _shows_tests(rows, file_name, is_meds=(name, values[0]) == ("code", "numeric_value"))
    return Measurements(name=name, value=tuple(values)) if is_long else None


def names_signals(column: str) -> bool | None:
    """Whether a column of names is called after signals (True), after tests (False), or after neither."""
    return True if _matching([column], _OF_MACHINES) else False if _matching([column], _OF_LABS) else None


def is_treatment(names: pl.Series) -> pl.Series:
    """Which names in a long table are of drugs or procedures, whose value is a dose. MEDS writes them like `RX//…`."""
    return names.str.extract(r"^([^/]*)//").str.contains(_OF_TREATMENTS).fill_null(False)
