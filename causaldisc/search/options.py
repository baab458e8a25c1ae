"""What steers a selection, and the record of its steps."""

from dataclasses import dataclass, field
from statistics import NormalDist

from causaldisc.config.settings import Config

MOST_CAUSES = 100
_LEAST_REQUIRED = 0.01  # so that a variable that adds nothing never passes


def required_gain(config: Config, n_tests: int) -> float:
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


@dataclass
class Log:
    """The rows of search.csv: the round, the action, the variable's id and its gain."""

    steps: list[tuple[int, str, str, float]] = field(default_factory=list)
    _round: int = 0

    def next_round(self) -> None:
        self._round += 1

    def note(self, action: str, variable: str, gain: float) -> None:
        self.steps.append((self._round, action, variable, round(gain, 2)))
