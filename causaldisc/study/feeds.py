"""Whether each table of events is alive: not empty, not silent, not too old."""

from collections.abc import Sequence

from causaldisc.cohort.design import Design
from causaldisc.cohort.silences import only_ends_lives, silence_warnings, silences
from causaldisc.config.units import ALWAYS, DAY
from causaldisc.data.store import Store
from causaldisc.data.times import span_ticks
from causaldisc.runtime.errors import RunError
from causaldisc.variables.plans import Plan

# A table has stopped if the time after its last event exceeds this share of its span, and so many of its usual gaps.
_STOPPED_SHARE, _STOPPED_GAPS, _LEAST_SILENCE = 1 / 20, 50, 2 * DAY
_LEAST_EVENTS = 100  # with fewer, a silence says nothing


def require_fresh(design: Design, store: Store) -> None:
    """Raises a RunError if a table's newest event is older than maxDataAge."""
    config, database = design.config, design.database
    if config.max_data_age is None:
        return
    oldest = database.now - span_ticks(config.max_data_age, config.unit)
    for name in (name for name in design.timed_objects if name in store.stats and database.is_table(name)):
        newest = store.stats[name].last
        # What dataLag leaves out still shows that a feed is alive; a stray date in the future does not.
        if config.data_lag or newest > database.now:
            newest = database.newest(name)
        if newest + store.floor(name) <= oldest:
            is_empty = newest <= ALWAYS
            since = "it has no events, and so is" if is_empty else f"its newest event, of {database.when(newest)}, is"
            raise RunError(f"{name}: {since} older than maxDataAge ({config.max_data_age}). Has its feed stopped?")


def _has_stopped(design: Design, store: Store, name: str) -> bool:
    stats, size = store.stats[name], store.sizes[name]
    if design.mode != "sampled" or design.database.unit or stats.last <= ALWAYS or size < _LEAST_EVENTS:
        return False
    silence, span = store.stats[design.object].last - stats.last, stats.last - stats.first
    return silence > max(span * _STOPPED_SHARE, _STOPPED_GAPS * span / size, _LEAST_SILENCE)


def feed_warnings(design: Design, store: Store, plans: Sequence[Plan]) -> list[str]:
    """A warning for each table that is empty, wholly hidden, silent for a time, or has stray dates."""
    silent, when = silences(design, store), design.database.when
    warnings = silence_warnings(design, silent, "that time and its targets")
    for name, stats in store.stats.items():
        # A stray date that dataLag has cut off is not in the store.
        is_cut_off = name in design.database.strays and design.config.as_of is None
        if strays := (design.database.strays[name] // DAY,) if is_cut_off else stats.coverage.strays:
            first, last = (when(day * DAY) for day in stats.coverage.extent)
            warnings.append(
                f"{name} covers {first} to {last}. A few stray dates, such as {when(strays[-1] * DAY)}, lie far "
                "outside and do not extend that period. Check them."
            )
        if not stats.rows:
            warnings.append(f"{name} has no rows, so it can explain nothing. Has its feed stopped?")
        elif not store.sizes[name] and any(plan.object == name for plan in plans):
            warnings.append(f"Every event of {name} is hidden or left out, so it explains nothing. Check the limits.")
        elif _has_stopped(design, store, name) and not any(silence.object == name for silence in silent):
            is_register = only_ends_lives(design, store, name)
            harm = "later deaths end no observation" if is_register else "its causes look weaker than they are"
            warnings.append(
                f"{name} ends on {design.database.when(stats.last)}, well before {design.object} does, so {harm}. "
                "If its feed has stopped, set maxDataAge to make this an error."
            )
    return warnings
