"""Variables that lower the rate. A noisy-OR can only add, so they multiply it."""

import numpy as np

from causaldisc.search.counts import CandidateCounts, boost
from causaldisc.search.options import Log
from causaldisc.search.premiums import PREMIUM
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.poisson import signed_gain

MOST_PROTECTIVE = 20


def _most_depleted(counts: CandidateCounts, model: WorkingModel) -> tuple[float, ModelVariable] | None:
    """The term whose rows fall furthest short of the targets that the model expects there, and a guess at its gain."""
    rows, best = model.rows, None
    terms = [*(variable.terms for variable in model.variables), *model.groups.values()]
    named, weights = (
        {term.subject for each in terms for term in each},
        np.column_stack([rows.is_target, model.expected]),
    )
    for block in (block for block in counts.blocks.values() if not block.space.variant):
        space, aggregation = block.space, block.space.aggregation
        observed, expected = np.moveaxis(block.tally(block.all_rows, model.fitter.every_row, weights), 2, 0)
        gains = (-signed_gain(observed, expected) * boost(expected, model.design.n_targets)).round(6)
        # The absence of a cause, or a cause's other windows, is no protection.
        gains[[counts.subjects[space.number, cell].subject in named for cell in space.cells.tolist()]] = 0
        gains[block.sums[:, :, 1] >= len(rows)] = 0
        gains -= PREMIUM * (aggregation.operation != "COUNT" and aggregation.ages is not None)
        if best is None or gains.max() > best[0]:
            best = float(gains.max()), (block.term_id(int(gains.argmax())),)
    return best and (best[0], ModelVariable(counts.terms(best[1]), "protective", counts.rows(best[1])))


def protective_gain(model: WorkingModel, variable: ModelVariable) -> float:
    """The gain of a multiplier that a model does not hold; 0 if it raises the rate."""
    observed, expected = model.rows.is_target[variable.rows].sum(), model.expected[variable.rows].sum()
    log_ratio, error = model.log_ratio(variable.rows)
    # Wald's test fails where hardly a target is exposed. Poisson's holds there, and errs on the safe side.
    return max((log_ratio / error) ** 2 / 2, -float(signed_gain(observed, expected))) if log_ratio < 0 else 0.0


def with_protective(counts: CandidateCounts, model: WorkingModel, required: float, log: Log) -> WorkingModel:
    """Drops the protective variables that no longer gain enough, and adds those of the shortlist that do."""
    for variable in model.having("protective"):
        if (gain := protective_gain(rest := model.without(variable).refitted(), variable)) < required:
            log.note("drop", variable.terms, gain, "gains too little")
            model = rest
    while len(model.having("protective")) < MOST_PROTECTIVE:
        best = _most_depleted(counts, model)
        if not best or best[0] < required / 2 or (gain := protective_gain(model, best[1])) < required:
            break
        log.note("add protective", best[1].terms, gain)
        model = model.holding([*model.variables, best[1]]).refitted()
    return model
