"""The adjusted rate ratio over the time since a state's latest event."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from causaldisc.config.base import plain
from causaldisc.config.terms import Term, any_event
from causaldisc.config.windows import Window
from causaldisc.pipeline.bands import Band, BandFitter
from causaldisc.pipeline.slices import sliced
from causaldisc.variables.evaluator import Variable

# Lengths as people quote them, each about 1.5 times the last.
_DAYS = (1, 2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120, 180, 270, 365, 545, 730, 1095, 1825, 3650)
_DECADE = (1, 1.5, 2, 3, 5, 7)
_FINEST, _FARTHEST = 1 / 16, 4  # the first edge and the last, as multiples of a window's far edge
_FINEST_OF_HISTORY = 1 / 1000  # the first edge where there is no such window
_LEAST_OF_HISTORY = 1 / 16  # the last edge, however short the window
_COARSER = 3  # a window of all history takes one length in so many: its effect has no peak to resolve
_LONG_HISTORY = 0.75  # the quantile of the histories' lengths that no edge lies beyond
_PARTS = 3  # of a window that opens late. It may be short beside its delay, and so fall between round lengths
_TOO_CLOSE = 1.2  # a round length within this factor of a window's edge gives way to it


@dataclass(frozen=True)
class LagCurve:
    """A stretch holds the times at which the latest event was more than `low` ago, and at most `high`."""

    event: str  # in words
    unit: str
    window: Window | None  # of the model's term, if it has one
    stretches: tuple[Band, ...]  # from the most recent on
    reference: Band  # no earlier event; or, where it has a `low` as too few are without any, none so recent

    @property
    def lasting(self) -> Band | None:
        """The stretch without an end: how those who once had the event differ from the rest, long after it."""
        return self.stretches[-1] if self.stretches[-1].high is None else None


def is_about_same(term: Term, other: Term) -> bool:
    """Whether two terms read the same column of the same events, whatever their aggregations and windows."""
    return term.dimension == other.dimension and any_event(term).subject == any_event(other).subject


def _round_lengths(unit: str, shortest: float, longest: float) -> list[float]:
    decades = [round(step * 10.0**power, 9) for power in range(-6, 12) for step in _DECADE]
    lengths = [*(x for x in decades if x < 1), *_DAYS] if unit == "DAY" else [x for x in decades if x != 1.5]
    return [length for length in lengths if shortest <= length <= longest]


def lag_edges(window: Window | None, unit: str, floor: float, margin: float, history: float) -> list[float]:
    """The rising times since an event at which stretches may end. All lengths are in the config's `unit`.

    floor: the grain of the events' times.
    history: how far back most rows can look.
    """
    far, near = (-edge if edge else 0 for edge in window or (None, None))
    fixed = [edge for edge in (near, far) if edge > margin]
    if far and near > margin and (step := (far - near) / _PARTS // floor * floor):
        fixed += [edge for k in (-2, -1, 1, 2) for edge in (near + k * step, far + abs(k) * step) if edge > margin]
    shortest = far * _FINEST if far else history * _FINEST_OF_HISTORY
    longest = min(max(far * _FARTHEST, history * _LEAST_OF_HISTORY), history) if far else history
    lengths = _round_lengths(unit, max(shortest, floor, margin * _TOO_CLOSE), longest)
    lengths = lengths[-2::-_COARSER] if window and not far else lengths
    apart = [x for x in lengths if all(max(x / edge, edge / x) >= _TOO_CLOSE for edge in fixed)]
    return sorted({plain(round(edge, 9)) for edge in (*fixed, *apart)})


def by_lag(fitter: BandFitter, term: Term, where: Variable = (), left_out: Collection[Term] = ()) -> LagCurve | None:
    """The curve of a term's state, whether or not the model has it. None if its events have no time, or tell nothing.

    It is adjusted for the baseline and for the model's variables, but not for signs, or for anything about the state.
    term: its window, if it has one with a far edge, is where the stretches are finest.
    where: confines the comparison to where these other terms hold.
    left_out: further terms of the model that it is not to be adjusted for.
    """
    study, rows = fitter.study, fitter.cohort.rows
    if not (study.design.is_timed and study.design.has_windows(term.object)):
        return None
    grid, least, window = study.grid, study.config.min_cell_count, None if term.under_way else term.window
    history = float(np.quantile(rows.index_time - rows.start, _LONG_HISTORY)) / grid.size
    floor = max(study.store.floor(term.object), fitter.cohort.risk.grain if fitter.cohort.risk else 1) / grid.size
    edges = lag_edges(window, study.config.unit, floor, grid.margin, history)
    nested = [any_event(term, (far, -grid.margin)) for far in (*(-edge for edge in edges), None)]
    slices, never = sliced(study, fitter.cohort, nested, where), len(nested)
    breaks = [k + 1 for k, edge in enumerate(edges) if window and any(np.isclose(-edge, x or 0) for x in window)]
    runs = slices.pooled(never, breaks, least)
    # Where nearly all have had the event, the oldest stretches join the reference. The window never does.
    first, kept = never, max(breaks, default=0)
    while len(runs) > 1 and runs[-1].start >= kept and not slices.is_enough(range(first, never + 1), least):
        first = runs.pop().start
    if not runs or slices.is_empty(range(first, never + 1)):
        return None
    state = nested[0].subject
    *bands, reference = fitter.bands(slices, runs, lambda other: other in left_out or any_event(other).subject == state)
    ends = [grid.margin, *edges, None, None]
    stretches = tuple(
        band.model_copy(update={"low": ends[run.start], "high": ends[run.stop]})
        for band, run in zip(bands, runs, strict=True)
    )
    reference = reference.model_copy(update={"low": ends[first]})
    return LagCurve(study.label([any_event(term)]), study.config.unit, window, stretches, reference)
