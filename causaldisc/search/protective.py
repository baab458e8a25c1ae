"""Variables that lower the rate. A noisy-OR can only add, so they multiply it."""

from dataclasses import replace

import numpy as np

from causaldisc.config.terms import variable_id
from causaldisc.search.counts import CandidateCounts, boost
from causaldisc.search.options import Log
from causaldisc.search.selection import PREMIUM
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.poisson import signed_gain

_MOST = 20


def _most_depleted(counts: CandidateCounts, state: WorkingModel) -> tuple[float, ModelVariable] | None:
    """The term whose rows fall furthest short of the targets that the model expects there."""
    rows, best = state.sample.rows, None
    named = {term.subject for member in state.members for term in member.terms}
    weights = np.column_stack([rows.is_target, state.expected])
    for block in counts.blocks.values():
        observed, expected = np.moveaxis(block.tally(block.all_rows, np.arange(len(rows)), weights), 2, 0)
        gains = (-signed_gain(observed, expected) * boost(expected, rows.is_target.sum())).round(6)
        # The absence of a cause, or a cause's other windows, is no protection.
        gains[[counts.subjects[block.space.number, cell].subject in named for cell in block.space.cells.tolist()]] = 0
        gains[block.sums[:, :, 1] >= len(rows)] = 0
        gains -= PREMIUM * (block.space.aggregation.operation != "COUNT" and block.space.aggregation.ages is not None)
        if not block.space.variant and (best is None or gains.max() > best[0]):
            best = float(gains.max()), (block.term_id(int(gains.argmax())),)
    return best and (best[0], ModelVariable(counts.terms(best[1]), "protective", counts.rows(best[1])))


def protective_gain(state: WorkingModel, member: ModelVariable) -> float:
    """The gain of a multiplier that a state does not hold; 0 if it raises the rate."""
    observed, expected = state.sample.rows.is_target[member.rows].sum(), state.expected[member.rows].sum()
    ratio, error = state.log_ratio(member.rows)
    # Wald's test fails where hardly a target is exposed. Poisson's holds there, and errs on the safe side.
    return max((ratio / error) ** 2 / 2, -float(signed_gain(observed, expected))) if ratio < 0 else 0.0


def with_protective(counts: CandidateCounts, state: WorkingModel, required: float, log: Log) -> WorkingModel:
    for member in state.having("protective"):
        if (gain := protective_gain(rest := without(state, member), member)) < required:
            log.note("drop: gains too little", variable_id(member.terms), gain)
            state = rest
    while len(state.having("protective")) < _MOST:
        found = _most_depleted(counts, state)
        if not found or found[0] < required / 2 or (gain := protective_gain(state, found[1])) < required:
            break
        log.note("add protective", variable_id(found[1].terms), gain)
        state = state.holding([*state.members, found[1]]).readjusted()
    return state


def without(state: WorkingModel, member: ModelVariable) -> WorkingModel:
    """The state less one protective variable, adjusted anew."""
    ratios = state.adjusted.log_ratios[[other is not member for other in state.having("protective")]]
    members = tuple(other for other in state.members if other is not member)
    return WorkingModel(state.sample, members, replace(state.adjusted, log_ratios=ratios)).readjusted()
