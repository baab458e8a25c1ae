"""What steers a selection, and the record of its steps."""

from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal, NamedTuple

from causaldisc.config.settings import Config
from causaldisc.config.terms import variable_id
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
