"""Variables in plain words."""

import re
from collections.abc import Sequence

from causaldisc.config.selections import Selection
from causaldisc.config.terms import Term
from causaldisc.config.units import MICROSECONDS
from causaldisc.config.windows import Window, WindowGrid
from causaldisc.data.database import Database
from causaldisc.data.store import Store
from causaldisc.variables.plans import reference

DEFAULT_LABEL = "Default Cause"
_AGGREGATES = {
    "SUM": "total",
    "AVG": "average",
    "MIN": "lowest",
    "MAX": "highest",
    "LAST": "latest",
    "SLOPE": "trend in",
    "CHANGE": "change in",
    "VAR": "variance of",
    "STDEV": "standard deviation of",
    "COUNTDISTINCT": "number of different",
    "COUNT": "number of values of",
}
_SLIVER, _FINER_UNITS = 0.1, ("DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND")
_SIZES = {str(unit): size for unit, size in MICROSECONDS.items() if unit != "CYCLE"}
# As `_timing` writes them. Saved models of release 0.1.0 have "from 30 to 3 days before".
_WINDOW_WORDS = re.compile(r" (at any time|(in the |more than |at least |(from )?\d\S* to )?\d\S* [a-z]+) before$")
_LAG_WORDS = re.compile(r"^(\d\S* to )?\d\S* [a-z]+ after ")


def _quoted(numbers: Sequence[float], unit: str) -> str:
    """One length, or a range. A sliver of its unit is given in a finer one: 2.59 minutes, and not 0.0018 days."""
    if 0 < numbers[-1] < _SLIVER and (size := _SIZES.get(unit.upper())):
        finer = next((each for each in _FINER_UNITS if numbers[-1] * size >= _SIZES[each]), _FINER_UNITS[-1])
        numbers, unit = [float(f"{number * size / _SIZES[finer]:.3g}") for number in numbers], finer
    return f"{' to '.join(f'{number:,.10g}' for number in numbers)} {unit.lower()}{'' if numbers[-1] == 1 else 's'}"


def length(number: float, unit: str) -> str:
    return _quoted([number], unit)


def age_step(database: Database, store: Store, name: str) -> int:
    """The microseconds that the ages of an object's events are multiples of: a day, where it has only dates."""
    timed = (store.grains[other] for other in store.stats if database.time_of(other))
    return max(store.floor(name), min(timed, default=1))


def lag(grid: WindowGrid, window: Window, step: int) -> str:
    """The ages that a window holds, such as "6 to 11 days" for [-11, -5].

    step: as `age_step`. Where ages are whole units, both ends are named as ages that the window holds. Where they are
    not, an age just over 5 days is inside, and the same window is "5 to 11 days".
    """
    (far, near), unit = window, grid.config.unit
    if far is None:
        return f"{'more than' if grid.nearest_age(near) > grid.ticks(-near) else 'at least'} {length(-near, unit)}"
    first, last = -near, -far
    if step % grid.size == 0:
        youngest, oldest = -(-grid.nearest_age(near) // grid.size), (grid.expiry_age(far) - 1) // grid.size
        first, last = (youngest, oldest) if youngest <= oldest else (first, last)
    return _quoted([last] if first == last else [first, last], unit)


def _timing(grid: WindowGrid, term: Term, step: int) -> str:
    """The words for a term's window, after a space; none if it has no window."""
    if term.under_way or term.at_index:
        return " under way" if term.under_way else " as the index event"
    if term.window is None:
        return ""
    far, near = term.window
    if near:
        return f" {lag(grid, term.window, step)} before"
    return " at any time before" if far is None else f" in the {length(-far, grid.config.unit)} before"


def window_words(label: str) -> str:
    """The words for a window that a label ends in, after a space; or none."""
    match = _WINDOW_WORDS.search(label)
    return match[0] if match else ""


def without_windows(label: str) -> str:
    """A variable's label, less the words on when its events happen."""
    parts = (_LAG_WORDS.sub("", part.removesuffix(window_words(part))) for part in label.split(" AND "))
    return " AND ".join(part.removesuffix(",") for part in parts)


def labelled(database: Database, selection: Selection) -> Selection:
    """The selection with each state replaced by its label in the hierarchy, for display."""
    states = tuple(map(database.hierarchy(selection.attribute).label, selection.selected_states))
    return selection.model_copy(update={"selected_states": states})


def _cell(database: Database, term: Term) -> str:
    if term.selection:
        dimension = term.selection.attribute.dimension
        return f"{dimension} {labelled(database, term.selection).describe()}"
    parts, long = [], database.measurements(term.object)
    texts = {
        name: database.hierarchy(reference(database, term.object, name, "terms")).label(state)
        for name, state in term.states.items()
    }
    if long and len(texts) == 2 and long.name in texts and not term.level:
        for value in set(long.value) & set(texts):
            return f"{texts[long.name]} = {texts[value]}"
    for name, state in term.states.items():
        text = texts[name]
        if level := term.level_of(name):
            text = (
                f"any {name} under {text}"
                if level in ("ancestor", "group") or level[-1].isdigit()
                else f"{level} {text}"
            )
        elif term.aggregation == "VALUE":
            text = f"{name} is {text}"
        elif text == state:
            text = f"{name} {text}"
        parts.append(text)
    return " with ".join(parts)


def _number(database: Database, term: Term, cell: str) -> str:
    """What a term aggregates. The result of a test goes by the test's name, unless that is a bare number."""
    long = database.measurements(term.object)
    if long and term.dimension in long.value and list(term.states) == [long.name] and term.aggregation != "COUNT":
        name = cell.removeprefix(f"{long.name} ")
        return cell if name.isdigit() else name
    return f"{term.attribute or term.dimension}{cell and ' of '}{cell}"


def _term_label(database: Database, store: Store, grid: WindowGrid, term: Term, lag_first: bool) -> str:
    step = age_step(database, store, term.object)
    cell, when = _cell(database, term), _timing(grid, term, step)
    has_lag = bool(term.window and term.window[0] and term.window[1]) and not (term.under_way or term.at_index)
    test = f"below {term.below:,.10g}" if term.below is not None else f"at least {term.at_least or 0:,.10g}"
    if term.aggregation == "COUNT" and not term.dimension:
        event = (cell or f"event in {term.object}") + " on a linked instance" * term.linked
        if term.at_least != 1:
            return f"{f'fewer than {term.at_least}' if term.negated else test} × {event}{when}"
        if term.negated:
            return f"no {event.removeprefix('any ')}{when}"
        return (
            f"{lag(grid, term.window, step)} after {event}" if term.window and has_lag and lag_first else event + when
        )
    if term.aggregation == "VALUE":
        text = cell or f"{term.dimension} {test}"
    elif term.aggregation == "AGE":
        text = f"age {test}"
    else:
        how = _AGGREGATES.get(term.aggregation) or f"{term.quantile} quantile of"
        test += f" per {grid.config.unit.lower()}" if term.aggregation == "SLOPE" else ""
        # The comma keeps the threshold apart from the lag's first number.
        text = f"{how} {_number(database, term, cell)} {test}{',' * has_lag}{when}"
    return f"not ({text})" if term.negated else text


def label(database: Database, store: Store, grid: WindowGrid, terms: Sequence[Term], lag_first: bool) -> str:
    """lag_first: whether an event in a delayed window reads "6 to 11 days after X", or "X 6 to 11 days before"."""
    return " AND ".join(_term_label(database, store, grid, term, lag_first) for term in terms) or DEFAULT_LABEL
