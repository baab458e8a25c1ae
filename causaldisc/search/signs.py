"""Early signs: variables that lie on the way from the other causes to the target.

The other causes foretell such a variable about as strongly as they foretell the target. Beside it, their effects come
out too small.
"""

import math

import numpy as np

from causaldisc.cohort.risk import AtRisk
from causaldisc.config.windows import WindowGrid
from causaldisc.search.companions import event_terms
from causaldisc.search.options import Log
from causaldisc.search.triage import CLEAR_GAIN
from causaldisc.search.working_model import ModelVariable, WorkingModel

# The other causes' log odds ratio for a sign, over theirs for the target. Events of its state that lead to nothing
# lower it. Far above 1, the two are given together, or one is a rule's next step.
_AS_STRONGLY = (0.5, 1.25)
_NEARER = 2  # times the other causes' θ: what lies nearer to the target foretells it better
_MOST_EXPOSED = 1 / 3  # of the time: what holds for longer, such as a stage that all pass, comes before everything
_LEAST_EXPLAINED = 0.2  # of the targets, for the other causes to be what a sign is a sign of


def _log_odds(share: float, n_rows: float) -> float:
    return math.log((share * n_rows + 0.5) / ((1 - share) * n_rows + 0.5))


def _is_sign(
    model: WorkingModel, variable: ModelVariable, others: list[ModelVariable], episodes_a_control: float
) -> bool:
    is_target, has_other = model.rows.is_target, np.zeros(len(model.rows), bool)
    for other in others:
        has_other[other.rows] = True
    n_targets, n_controls = int(is_target.sum()), int((~is_target).sum())
    of_targets, of_controls = has_other[is_target].mean(), has_other[~is_target].mean()
    usual_theta = np.average([model.theta(other) for other in others], weights=[len(other.rows) for other in others])
    if (
        of_controls > _MOST_EXPOSED
        or of_targets - of_controls < _LEAST_EXPLAINED
        or model.theta(variable) < _NEARER * usual_theta
    ):
        return False
    # Each time that the variable turns true is an episode. It ends in a target, or runs out, which controls count.
    episodes = np.where(is_target[variable.rows], 1, episodes_a_control)
    share = np.average(has_other[variable.rows], weights=episodes)
    by_chance = _log_odds(of_controls, n_controls)
    strength = (_log_odds(share, episodes.sum()) - by_chance) / (_log_odds(of_targets, n_targets) - by_chance)
    its_targets = has_other[variable.rows[is_target[variable.rows]]]
    gain = len(its_targets) * (its_targets.mean() - of_controls) ** 2 / (2 * of_controls * (1 - of_controls) + 1e-9)
    return bool(gain >= CLEAR_GAIN and _AS_STRONGLY[0] <= strength <= _AS_STRONGLY[1])


def early_signs(model: WorkingModel, risk: AtRisk, grid: WindowGrid, log: Log) -> list[ModelVariable]:
    """Those of a model's causes that are signs of the others. The strongest are tried first."""
    causes, signs = model.having("cause"), []
    spacing = risk.steps * risk.grain / (len(model.rows) - model.design.n_targets)  # the time for each control
    for variable in sorted(causes, key=lambda cause: -model.theta(cause)):
        windows = [term.window for term in event_terms(variable.terms) if term.window]
        lengths = [grid.ticks(near - far) for far, near in windows if far is not None]
        states = {term.subject for term in variable.terms}
        others = [other for other in causes if states.isdisjoint(term.subject for term in other.terms)]
        if lengths and others and _is_sign(model, variable, others, spacing / max(min(lengths), 1)):
            log.note("sign", variable.terms, model.gain(variable), "the other causes foretell it")
            causes.remove(variable)
            signs.append(variable)
    return signs
