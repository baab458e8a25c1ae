"""Variables that lower the rate. A noisy-OR can only add, so they multiply it."""

from dataclasses import replace

import numpy as np

from causaldisc.config.terms import variable_id
from causaldisc.search.evidence import Evidence, boost
from causaldisc.search.selection import PREMIUM, Log
from causaldisc.search.shortlist import deviance
from causaldisc.search.state import Member, State

_MOST = 20


def _most_depleted(evidence: Evidence, state: State) -> tuple[float, Member] | None:
    """The term whose rows fall furthest short of the targets that the model expects there."""
    rows, best = state.sample.rows, None
    named = {term.subject for member in state.members for term in member.terms}
    weights = np.column_stack([rows.target, state.chances])
    for block in evidence.blocks.values():
        assert block.on_rows
        observed, expected = np.moveaxis(block.tally(block.on_rows, np.arange(len(rows)), weights), 2, 0)
        gains = (-deviance(observed, expected) * boost(expected, rows.target.sum())).round(6)
        # The absence of a cause, or a cause's other windows, is no protection.
        gains[[evidence.subjects[block.space.number, cell].subject in named for cell in block.space.cells.tolist()]] = 0
        gains[block.sums[:, :, 1] >= len(rows)] = 0
        gains -= PREMIUM * (block.space.recipe.operation != "COUNT" and block.space.recipe.ages is not None)
        if not block.space.delay and (best is None or gains.max() > best[0]):
            best = float(gains.max()), (block.atom(int(gains.argmax())),)
    return best and (best[0], Member(evidence.terms(best[1]), "protective", evidence.rows(best[1])))


def protective_gain(state: State, member: Member) -> float:
    """The gain of a multiplier that a state does not hold; 0 if it raises the rate."""
    observed, expected = state.sample.rows.target[member.rows].sum(), state.chances[member.rows].sum()
    ratio, error = state.log_ratio(member.rows)
    # Wald's test fails where hardly a target is exposed. Poisson's holds there, and errs on the safe side.
    return max((ratio / error) ** 2 / 2, -float(deviance(observed, expected))) if ratio < 0 else 0.0


def with_protective(evidence: Evidence, state: State, required: float, log: Log) -> State:
    for member in state.having("protective"):
        if (gain := protective_gain(rest := without(state, member), member)) < required:
            log.note("drop: gains too little", variable_id(member.terms), gain)
            state = rest
    while len(state.having("protective")) < _MOST:
        found = _most_depleted(evidence, state)
        if not found or found[0] < required / 2 or (gain := protective_gain(state, found[1])) < required:
            break
        log.note("add protective", variable_id(found[1].terms), gain)
        state = state.holding([*state.members, found[1]]).readjusted()
    return state


def without(state: State, member: Member) -> State:
    """The state less one protective variable, adjusted anew."""
    ratios = state.adjusted.log_ratios[[other is not member for other in state.having("protective")]]
    members = tuple(other for other in state.members if other is not member)
    return State(state.sample, members, replace(state.adjusted, log_ratios=ratios)).readjusted()
