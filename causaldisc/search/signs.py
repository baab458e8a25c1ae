"""Early signs: variables that lie on the way from the other causes to the target.

The other causes foretell such a variable about as strongly as they foretell the target. Beside it, their effects come
out too small.
"""

import math

import numpy as np

from causaldisc.cohort.risk import AtRisk
from causaldisc.config.windows import WindowGrid
from causaldisc.runtime.arrays import Floats, Mask
from causaldisc.search.companions import event_terms
from causaldisc.search.options import Log
from causaldisc.search.triage import CLEAR_GAIN
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.targets import Columns

# The other causes' log odds ratio for a sign, over theirs for the target. Events of its state that lead to nothing
# lower it. Far above 1, the two are given together, or one is a rule's next step.
_AS_STRONGLY = (0.5, 1.25)
_NEARER = 2  # times the other causes' θ: what lies nearer to the target foretells it better
_MOST_EXPOSED = 1 / 3  # of the time: what holds for longer, such as a stage that all pass, comes before everything
_LEAST_EXPLAINED = 0.2  # of the targets, for the other causes to be what a sign is a sign of


def _log_odds(share: float, n_rows: float) -> float:
    return math.log((share * n_rows + 0.5) / ((1 - share) * n_rows + 0.5))


def _is_nearer(model: WorkingModel, variable: ModelVariable, others: list[ModelVariable]) -> bool:
    usual_theta = np.average([model.theta(other) for other in others], weights=[len(other.rows) for other in others])
    return bool(model.theta(variable) >= _NEARER * usual_theta)


def _is_sign(is_target: Mask, variable: ModelVariable, has_other: Mask, episodes_a_control: float) -> bool:
    """has_other: (n_rows,) whether any of the other causes holds."""
    n_targets, n_both = int(np.count_nonzero(is_target)), int(np.count_nonzero(has_other & is_target))
    n_controls = len(is_target) - n_targets
    of_targets, of_controls = n_both / n_targets, (np.count_nonzero(has_other) - n_both) / n_controls
    if of_controls > _MOST_EXPOSED or of_targets - of_controls < _LEAST_EXPLAINED:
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
    states = {cause: {term.subject for term in cause.terms} for cause in causes}

    def n_holding(variables: list[ModelVariable]) -> Floats:
        return Columns.of([variable.rows for variable in variables]).times(np.ones(len(variables)), len(model.rows))

    n_causes = n_holding(causes)
    for variable in sorted(causes, key=lambda cause: -model.theta(cause)):
        windows = [term.window for term in event_terms(variable.terms) if term.window]
        lengths = [grid.ticks(near - far) for far, near in windows if far is not None]
        others = [other for other in causes if states[variable].isdisjoint(states[other])]
        if not (lengths and others and _is_nearer(model, variable, others)):
            continue
        has_other = n_causes > n_holding([cause for cause in causes if cause not in others])
        if _is_sign(model.rows.is_target, variable, has_other, spacing / max(min(lengths), 1)):
            log.note("sign", variable.terms, model.gain(variable), "the other causes foretell it")
            causes.remove(variable)
            signs.append(variable)
            n_causes[variable.rows] -= 1
    return signs
