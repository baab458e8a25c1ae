"""Slices of one quantity, such as the time since an event or the value of a number, and their pooling into bands.

They come from nested terms, each of which holds wherever the one before it does. A slice is where one of them holds and
the one before does not; the last slice is where none does. A band is a run of slices.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from causaldisc.cohort.assemble import Cohort
from causaldisc.cohort.risk import AtRisk
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Term
from causaldisc.model.masking import is_small
from causaldisc.runtime.arrays import Counts, Floats, Indices
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

ENOUGH_TARGETS = 20  # in a band: its interval then reaches about 1.5 times its ratio


@dataclass(frozen=True)
class Slices:
    nested: tuple[Term, ...]
    where: Variable  # the slices lie only where these other terms hold
    evaluator: TermEvaluator  # of each nested term with `where`, and then of `where` alone, if there is any
    targets: Counts  # (n_slices,)
    shares: Floats  # (n_slices,) of all time at risk or, where there is none, of the rows
    n_targets: int  # of the whole cohort
    reached: AtRisk | None  # of just the instances that are ever in a slice other than the last

    def __len__(self) -> int:
        return len(self.nested) + 1

    def variable(self, run: range) -> Variable:
        """What holds in a run of slices."""
        not_before = [self.nested[run.start - 1].but(negated=True)] if run.start else []
        return (*self.nested[run.stop - 1 : run.stop], *not_before, *self.where)

    def of_rows(self, rows: IndexRows) -> Indices:
        """(n_rows,) each row's slice; outside `where`, the number of slices."""
        slices = np.full(len(rows), len(self.evaluator.variables))
        for column in self.evaluator.rows(rows.instance, rows.index_time):
            slices[column] -= 1
        return slices

    def is_enough(self, run: range, least: int) -> bool:
        """Whether a band has enough targets, or would have at the overall rate; and none that minCellCount hides."""
        seen = int(self.targets[run].sum())
        return max(seen, self.n_targets * self.shares[run].sum()) >= ENOUGH_TARGETS and not is_small(least, seen)

    def is_empty(self, run: range) -> bool:
        return not (self.targets[run].any() or self.shares[run].any())

    def pooled(self, n_slices: int, breaks: Collection[int], least: int) -> list[range]:
        """The first slices, joined until each band has enough targets. A band begins at each of the `breaks`."""
        bands: list[range] = []
        first = 0
        for stop in range(1, n_slices + 1):
            if self.is_enough(range(first, stop), least):
                bands.append(range(first, stop))
            elif stop not in breaks and stop < n_slices:
                continue
            elif bands and first not in breaks:
                bands[-1] = range(bands[-1].start, stop)
            elif not self.is_empty(range(first, stop)):
                bands.append(range(first, stop))
            first = stop
        return bands


def sliced(study: Study, cohort: Cohort, nested: Collection[Term], where: Variable) -> Slices:
    """Counts each slice's targets, and its exact time where targets are events."""
    variables = [(term, *where) for term in nested] + [where] * bool(where)
    evaluator, rows, risk = TermEvaluator(study.dictionary, variables), cohort.rows, cohort.risk
    reached = None
    if risk:
        seen = list(map(len, evaluator.rows(risk.targets.instance, risk.targets.time)))
        # The widest nested term picks out the few instances that the others need be measured in.
        narrower, (widest, *rest) = variables[: len(nested) - 1], variables[len(nested) - 1 :]
        [intervals], is_reached = evaluator.intervals(risk.spans, risk.grain, [widest]), np.zeros(len(risk.keys), bool)
        is_reached[risk.spans.instance.take(intervals.span)] = True
        reached = risk.of_instances(is_reached)
        steps = [
            *(evaluator.exposure(reached.spans, risk.grain, narrower) if narrower else ()),
            intervals.steps.sum(dtype=np.float64),
            *(evaluator.exposure(risk.spans, risk.grain, rest) if rest else ()),
        ]
        shares = [each / risk.steps for each in steps]
    else:
        columns = evaluator.rows(rows.instance, rows.index_time)
        seen = [int(rows.is_target[column].sum()) for column in columns]
        shares = [len(column) / len(rows) for column in columns]
    n_targets = int(rows.is_target.sum())
    if not where:
        seen, shares = [*seen, n_targets], [*shares, 1.0]
    sizes = np.diff(seen, prepend=0), np.diff(shares, prepend=0)
    return Slices(tuple(nested), where, evaluator, *sizes, n_targets, reached)
