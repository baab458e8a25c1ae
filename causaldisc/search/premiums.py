"""What a term must gain beyond the required gain, so that the plainest explanation wins a near tie."""

import math
import re
from collections.abc import Mapping
from typing import get_args

from causaldisc.config.spaces import TRENDS, Kind
from causaldisc.config.terms import Term
from causaldisc.variables.spaces import Space

PREMIUM = 2.0  # what a class, an aggregate or a negation must gain over a plain count that fits about as well
_BEHIND_LATEST = ("MIN", "MAX", *TRENDS)  # of the aggregates of a number, its latest value is the plainest


def aggregate_premiums(term: Term) -> int:
    """The premiums that a term pays for its aggregate."""
    is_aggregate = term.aggregation not in ("VALUE", "AGE") and bool(term.dimension)
    return is_aggregate + (term.aggregation in _BEHIND_LATEST)


def aggregate_premium_of_id(name: str) -> float:
    """What the first term of a variable pays for an aggregate of numbers, where only its id is at hand."""
    kind = next((kind for kind in get_args(Kind) if re.match(rf"{kind}[\d.]*\(", name)), "COUNT")
    term = Term.model_construct(object="", aggregation=kind, dimension=None if kind == "COUNT" else kind)
    return PREMIUM * aggregate_premiums(term)


def elaboration(term: Term) -> int:
    """The premiums that a term pays."""
    return max(aggregate_premiums(term), bool(term.negated or term.level or len(term.states) > 1))


def least_premiums(space: Space) -> int:
    """The premiums that every term of a space pays."""
    return aggregate_premiums(space.subject(int(space.cells[0]))) if len(space.cells) and space.aggregation.value else 0


def weighted_tests(candidates: Mapping[int, int]) -> float:
    """The size of the family of tests, from the numbers of candidates by their `least_premiums`.

    Chance reaches a gain that is higher by p at most exp(-p) times as often, so such a candidate counts for that much.
    A column of doses then hardly raises what a drug must gain.
    """
    return sum(candidates[premiums] * math.exp(-PREMIUM * premiums) for premiums in sorted(candidates))
