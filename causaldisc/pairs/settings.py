"""What a search for pairs is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from causaldisc.runtime.errors import InputError, suggest

METHODS = ("auto", "exact", "xyz")
MOST_PROJECTIONS = 100_000


@dataclass(frozen=True)
class InteractionSettings:
    target: str
    event: str | None = None
    inputs: Sequence[str] = ()
    sparse_inputs: bool = False
    input_levels: Sequence[int] = ()
    method: str = "auto"
    strength: float = 0.78
    both_signs: bool = False
    num_pairs: int = 0
    num_projections: int | None = None
    max_num_interactions: int = 100
    max_distance: float = 0
    min_interaction_probability: float = 0.01

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str):
            object.__setattr__(self, "inputs", (self.inputs,))
        if self.method not in METHODS:
            raise InputError(f'--method: there is no method "{self.method}".{suggest(self.method, METHODS)}')
        for flag, value, low, high in (
            ("--strength", self.strength, 0.51, 1),
            ("--num-pairs", self.num_pairs, 0, 1_000_000),
            ("--num-projections", self.num_projections, 1, MOST_PROJECTIONS),
            ("--max-num-interactions", self.max_num_interactions, 10, 10_000),
            ("--max-distance", self.max_distance, 0, 3),
            ("--min-interaction-probability", self.min_interaction_probability, 0, 1),
            *(("--input-levels", levels, 1, 100_000) for levels in self.input_levels),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(f"{flag}: {value} is out of range. Give a number from {low} to {high:,}.")
        if self.sparse_inputs and not (self.inputs and self.input_levels):
            raise InputError("--sparse-inputs needs --inputs, and their numbers of levels in --input-levels.")
        if self.input_levels and not self.sparse_inputs:
            raise InputError("--input-levels applies only with --sparse-inputs.")
