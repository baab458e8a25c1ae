"""Windows of relative time, in the config's unit and in microseconds."""

from collections.abc import Sequence
from functools import cached_property

from causaldisc.config.base import plain
from causaldisc.config.settings import Config
from causaldisc.config.units import BOUNDARIES, MICROSECONDS, NEVER
from causaldisc.runtime.errors import InputError

Window = tuple[float | None, float]  # far and near edge, both at most 0; no far edge is all history
MOST_WINDOWS = 32
_EQUAL_STEPS = 10  # of EQUIDISTANT windows, where no boundary gives their width
_LONGEST = NEVER // 2  # of any length of time, so that a time plus a length is still before NEVER
_NO_EXPIRY = 2 * NEVER  # the age that no event reaches, however far off its time


def overlap(first: Window, second: Window) -> float:
    """The time that two windows share, over the time that either holds. Two that have no far edge share it all."""
    (far, near), (other_far, other_near) = first, second
    if far is None or other_far is None or first == second:
        return float(far == other_far)
    shared = max(min(near, other_near) - max(far, other_far), 0)
    return shared / (max(near, other_near) - min(far, other_far))


class WindowGrid:
    """The windows that a search tries. An event's age is the index time less its own time, in microseconds."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.size = MICROSECONDS[config.unit]  # of the config's unit
        self.margin = config.margin
        self._settings = config.relative_time_attribute_configuration

    @property
    def is_free(self) -> bool:
        """Whether the config leaves the boundaries open, so that a cause's edges may lie between them."""
        return self._settings.creation_mode == "EXPONENTIAL" and not self._settings.bin_boundaries_in_base_units

    def ticks(self, length: float) -> int:
        """A length in the config's unit as microseconds."""
        return min(round(length * self.size), _LONGEST)

    @cached_property
    def _boundaries(self) -> list[float]:
        return self._lengths(self._settings.bin_boundaries_in_base_units)

    def _lengths(self, levels: Sequence[Sequence[float]]) -> list[float]:
        """The rising lengths, in the config's unit, that these lists of boundaries stand for."""
        settings = self._settings
        unit = settings.base_unit or self.config.unit
        scale = MICROSECONDS[unit] / self.size
        given = sorted({-edge for level in levels for edge in level if edge < 0})
        period = self.config.relative_independent_events_period
        lengths: list[float] = [*(given or BOUNDARIES[unit])]
        if settings.creation_mode == "EQUIDISTANT":
            end = period / scale if period else lengths[-1]
            step = given[0] if given else end / _EQUAL_STEPS
            lengths = [step * k for k in range(1, min(int(end / step + 1e-9), MOST_WINDOWS + 1) + 1)]
        return [plain(round(length * scale, 9)) for length in lengths]

    @cached_property
    def windows(self) -> list[Window]:
        """From the shortest to the longest. Each runs from a boundary to the margin."""
        period = self.config.relative_independent_events_period
        fars = [edge for edge in self._boundaries if self.margin < edge < (NEVER if period is None else period)]
        if len(fars) >= MOST_WINDOWS:
            raise InputError(
                f"relativeTimeAttributeConfiguration: gives more than the limit of {MOST_WINDOWS} windows. "
                "Use fewer boundaries."
            )
        return [*((-far, -self.margin) for far in fars), (None if period is None else -period, -self.margin)]

    def windows_of(self, levels: Sequence[int]) -> list[Window]:
        """The windows of these lists of boundaries, counted from 1, and the longest. No list stands for all."""
        given = self._settings.bin_boundaries_in_base_units
        if not levels or not given:
            return self.windows
        fars = {-length for level in levels for length in self._lengths([given[level - 1]])}
        return [*(window for window in self.windows[:-1] if window[0] in fars), self.windows[-1]]

    def nearest_age(self, near: float) -> int:
        """The age of the newest events inside a window."""
        is_margin = -near == self.margin
        is_included = self.config.margin_included if is_margin else self._settings.upper_bin_boundary_included
        return self.ticks(-near) + (not is_included)

    def expiry_age(self, far: float | None) -> int:
        """The age at which an event leaves a window."""
        if far is None:
            return _NO_EXPIRY
        return self.ticks(-far) + (not (self._settings.upper_bin_boundary_included and -far in self._boundaries))

    def ages(self, windows: list[Window]) -> list[int]:
        """(n_windows + 1,) rising ages: the near edge that these nested windows share, then each one's expiry."""
        return [self.nearest_age(windows[0][1]), *(self.expiry_age(far) for far, _ in windows)]
