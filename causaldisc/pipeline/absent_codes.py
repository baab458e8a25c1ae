"""The check that the data to be scored still has a saved model's codes."""

from collections import defaultdict

from causaldisc.config.terms import Term
from causaldisc.model.saved import Variable
from causaldisc.model.scoring import Scorer
from causaldisc.runtime.errors import InputError

_SURELY_SOME = 5  # rows expected to be exposed; that none is then has a chance below 1%
_MOST_SHOWN = 5  # states in one message


def _by_state(term: Term) -> list[Term]:
    """A term for each state that a selection lists, or for its pattern; any other term that has states, as it is."""
    if not (selection := term.selection):
        return [term] if term.states else []
    parts = [selection.model_copy(update={"selected_states": (state,)}) for state in selection.selected_states]
    parts = [part.model_copy(update={"negate": False}) for part in parts or [selection] * bool(selection.pattern)]
    return [term.but(selection=part, states={part.attribute.dimension: part.describe()}) for part in parts]


def _shown(terms: list[Term]) -> str:
    states = list(dict.fromkeys(" with ".join(f'"{state}"' for state in term.states.values()) for term in terms))
    return ", ".join(states[:_MOST_SHOWN]) + (", …" if len(states) > _MOST_SHOWN else "")


def check_codes(scorer: Scorer, n_rows: int) -> list[str]:
    """A warning for each column that lacks some of the model's states.

    A column that lacks them all is refused, unless the `n_rows` to be scored are so few that chance explains it.
    """
    uses: dict[str, list[tuple[Variable, Term]]] = defaultdict(list)
    for variable in scorer.model.final_variable_set:
        for term in (part for whole in variable.terms for part in _by_state(whole)):
            if variable.role != "reported":
                uses[f"{term.object}.{'+'.join(sorted(term.states))}"].append((variable, term))
    warnings = []
    for column, used in uses.items():
        absent = [term for _, term in used if not scorer.evaluator.occurs(term)]
        share = max(1 if variable.exposed_share is None else variable.exposed_share for variable, _ in used)
        if len(absent) == len(used) and share * n_rows >= _SURELY_SOME:
            raise InputError(
                f"{column}: none of the model's codes occurs ({_shown(absent)}), so the risks would be wrong. "
                "Write the codes as they were when the model was built, or build it again on this data."
            )
        if absent:
            warnings.append(
                f"{column}: the model uses {_shown(absent)}, which this data lacks. "
                "If the codes are now written differently, the risks are wrong."
            )
    return warnings
