"""Variables in plain words."""

from collections.abc import Sequence

from causaldisc.config.selections import Selection
from causaldisc.config.terms import Term
from causaldisc.data.database import Database
from causaldisc.variables.plans import reference

DEFAULT_LABEL = "Default Cause"
_AGGREGATES = {
    "SUM": "total",
    "AVG": "average",
    "MIN": "lowest",
    "MAX": "highest",
    "LAST": "latest",
    "VAR": "variance of",
    "STDEV": "standard deviation of",
    "COUNTDISTINCT": "number of different",
    "COUNT": "number of",
}


def length(number: float, unit: str) -> str:
    return f"{number:,.10g} {unit.lower()}{'' if number == 1 else 's'}"


def timing(term: Term, unit: str) -> str:
    """The words for a term's window, after a space; none if it has no window."""
    if term.under_way or term.at_index:
        return " under way" if term.under_way else " as the index event"
    if term.window is None:
        return ""
    far, near = term.window
    if far is None:
        return f" more than {length(-near, unit)} before" if near else " at any time before"
    return f" from {-far:,.10g} to {length(-near, unit)} before" if near else f" in the {length(-far, unit)} before"


def labelled(database: Database, selection: Selection) -> Selection:
    """The selection with each state replaced by its label in the hierarchy, for display."""
    states = tuple(map(database.hierarchy(selection.attribute).label, selection.selected_states))
    return selection.model_copy(update={"selected_states": states})


def _cell(database: Database, term: Term) -> str:
    if term.selection:
        dimension = term.selection.attribute.dimension
        return f"{dimension} {labelled(database, term.selection).describe()}"
    parts = []
    for name, state in term.states.items():
        text = database.hierarchy(reference(database, term.object, name, "terms")).label(state)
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


def _term_label(database: Database, unit: str, term: Term) -> str:
    cell, when = _cell(database, term), timing(term, unit)
    test = f"below {term.below:,.10g}" if term.below is not None else f"at least {term.at_least or 0:,.10g}"
    if term.aggregation == "COUNT" and not term.dimension:
        what = (cell or f"event in {term.object}") + when
        if term.at_least == 1:
            return f"no {what.removeprefix('any ')}" if term.negated else what
        return f"{f'fewer than {term.at_least}' if term.negated else test} × {what}"
    if term.aggregation == "VALUE":
        text = cell or f"{term.dimension} {test}"
    elif term.aggregation == "AGE":
        text = f"age {test}"
    else:
        how = _AGGREGATES.get(term.aggregation) or f"{term.quantile} quantile of"
        text = f"{how} {term.dimension}{f' of {cell}' if cell else ''} {test}{when}"
    return f"not ({text})" if term.negated else text


def label(database: Database, unit: str, terms: Sequence[Term]) -> str:
    return " AND ".join(_term_label(database, unit, term) for term in terms) or DEFAULT_LABEL
