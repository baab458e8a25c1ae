"""The terms of the shortlist that came nearest to a place in the model."""

from collections.abc import Sequence

from causaldisc.search.fitting import VariableId
from causaldisc.search.rounds import leading
from causaldisc.search.selection import Selector
from causaldisc.search.triage import CLEAR_GAIN
from causaldisc.search.working_model import ModelVariable, WorkingModel

NEAREST = 50
_MOST_DISPLACED = NEAREST // 2  # places for what would have entered but for the model's variables
_CELLS_A_TOPIC = 9  # a state's count, and the aggregates of a number beside it
EXPLAINED_SHARE = 0.5  # of a gain, that a model must take away to explain it


def stands_out(gain: float, gain_alone: float, required: float) -> bool:
    """Whether a state has a link with the target that a model leaves.

    gain, gain_alone: the highest of its terms' gains beside the model, and without it. Of so many terms, one often
    gains a little by chance, which must not hide that the model explains a far stronger link.
    """
    return gain >= min(required, max(CLEAR_GAIN, EXPLAINED_SHARE * gain_alone))


def runners_up(selector: Selector, model: WorkingModel, signs: Sequence[ModelVariable]) -> list[ModelVariable]:
    """One term for each of the `NEAREST` topics that the model does not name. No event is looked at again."""
    counts, variables = selector.counts, [*model.variables, *signs]
    named = {
        term.topic
        for terms in (*(v.terms for v in variables if v.role != "adjustment"), *model.groups.values())
        for term in terms
    }
    adjusted = {term.subject for variable in model.having("adjustment") for term in variable.terms}
    fit = counts.fitter.fit_rows([variable.rows for variable in (*model.additive, *signs)])
    limit = _CELLS_A_TOPIC * (NEAREST + len(named))

    def by_topic(ranked: list[tuple[float, VariableId]]) -> dict[tuple[str, str], tuple[float, VariableId]]:
        best: dict[tuple[str, str], tuple[float, VariableId]] = {}
        for bound, variable in ranked:
            if (term := counts.term(variable[0])).topic not in named and term.subject not in adjusted:
                best.setdefault(term.topic, (bound, variable))
        return best

    beside, alone = (by_topic(leading(selector, each, limit)) for each in (fit, selector.empty))
    displaced = [topic for topic, (bound, _) in alone.items() if bound >= selector.required][:_MOST_DISPLACED]

    def telling(topic: tuple[str, str]) -> VariableId:
        (bound, variable), (bound_alone, variable_alone) = (best.get(topic, (0, ())) for best in (beside, alone))
        is_displaced = bound_alone >= CLEAR_GAIN and not stands_out(bound, bound_alone, selector.required)
        return variable_alone if is_displaced else variable

    chosen = map(telling, list(dict.fromkeys([*displaced, *beside]))[:NEAREST])
    return [ModelVariable(counts.terms(variable), "cause", counts.rows(variable)) for variable in chosen]
