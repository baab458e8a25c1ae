"""What a term must gain beyond the required gain, so that the plainest explanation wins a near tie."""

import math
from collections.abc import Mapping

from causaldisc.config.spaces import TRENDS
from causaldisc.config.terms import Term
from causaldisc.variables.spaces import Space

PREMIUM = 2.0  # what a class, an aggregate or a negation must gain over a plain count that fits about as well
_BEHIND_LATEST = ("MIN", "MAX", *TRENDS)  # of the aggregates of a number, its latest value is the plainest


def aggregate_premiums(term: Term) -> int:
    """The premiums that a term pays for its aggregate."""
    is_aggregate = term.aggregation not in ("VALUE", "AGE") and bool(term.dimension)
    return is_aggregate + (term.aggregation in _BEHIND_LATEST)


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
