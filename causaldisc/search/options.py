"""What steers a selection, and the record of its steps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal, NamedTuple

from causaldisc.config.settings import Config
from causaldisc.config.terms import Term, variable_id
from causaldisc.variables.evaluator import Variable

Action = Literal["add", "add on exact time", "add protective", "swap", "drop", "tie", "marker", "sign"]
MOST_CAUSES = 100
_LEAST_REQUIRED = 0.01  # so that a variable that adds nothing never passes


def required_gain(config: Config, n_tests: float) -> float:
    """The gain that noise reaches, in any of the tests, with a chance of at most 1 - significance.

    A gain is one-sided but is held to the two-sided bound, since with few targets its tail is heavier than normal.
    """
    family = max(n_tests, 1) * (1 + config.find_protective) if config.multiple_testing == "familywise" else 1
    return max(NormalDist().inv_cdf((1 - config.significance) / 2 / family) ** 2 / 2, _LEAST_REQUIRED)


@dataclass(frozen=True)
class SelectionOptions:
    required: float  # the gain in log-likelihood that each term must bring
    degree: int  # the most terms in an AND
    rounds: int | None  # None runs until the model holds still
    pool_size: int  # the candidates taken up in a round
    swaps: bool
    admits_near_twins: bool  # whether a variable may enter beside one with nearly the same targets
    most: int = MOST_CAUSES  # variables

    @staticmethod
    def of(config: Config, required: float) -> "SelectionOptions":
        return SelectionOptions(
            required=required,
            degree=config.degree,
            rounds=config.variable_selection_iterations,
            pool_size=config.variable_set_split_limit,
            swaps=config.leave_one_out_search,
            admits_near_twins=config.pairwise_scoring_by_false_negative_predictions,
        )


@dataclass(frozen=True)
class Manner:
    """How a search departs from a single build's, where its model is one of many in a network."""

    has_signs: bool = True  # if not, what lies on the way from other causes is a cause too, and all effects are direct
    is_brief: bool = False  # whether variables are swapped on exact time alone, and there among fewer rivals
    # Whether a variable's events lie closer to the targets than chance would put them, within instances. It then
    # shows more than what instances differ by.
    is_timely: Callable[[Variable], bool] | None = None
    # Whether a state clearly comes before a variable's events, or after them. It may then be their cause or effect.
    is_in_order: Callable[[Variable, Term], bool] | None = None


ALONE = Manner()


class Step(NamedTuple):
    """What the search did with one variable."""

    iteration: int
    action: Action
    terms: Variable
    gain: float
    check: str | None = None  # that decided it. A plain "drop" makes way for a better variable, and has none
    tied_with: Variable = ()

    @property
    def row(self) -> tuple[int, str, str, float]:
        """As search.csv has it."""
        reason = f"with {variable_id(self.tied_with)}" if self.tied_with else self.check
        return self.iteration, f"{self.action}: {reason}" if reason else self.action, variable_id(self.terms), self.gain


@dataclass
class Log:
    steps: list[Step] = field(default_factory=list)
    _round: int = 0

    def next_round(self) -> None:
        self._round += 1

    def note(
        self, action: Action, terms: Variable, gain: float, check: str | None = None, tied_with: Variable = ()
    ) -> None:
        self.steps.append(Step(self._round, action, terms, round(gain, 2), check, tied_with))
