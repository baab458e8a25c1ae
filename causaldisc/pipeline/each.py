"""A model for each of many targets, by the stages of a single build."""

import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from causaldisc.config.settings import Config
from causaldisc.pipeline.build import Built, repeatable_sums, run_stages
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.memory import release_freed_memory
from causaldisc.study.study import Study
from causaldisc.study.targets import Targets

S = TypeVar("S")
T = TypeVar("T")
FEWEST_TARGETS = 5  # of a state that is not named; with fewer, hardly even a cause without exceptions could pass
_AT_ONCE = 2  # targets: one selects while the other counts, in at most twice the memory of one build


@dataclass(frozen=True)
class Choice:
    """The states that a run builds."""

    states: Sequence[str]
    are_named: bool  # by the config, and not found in the data
    significance: float  # of each one's build
    warnings: Sequence[str] = ()


def significance_of_each(config: Config, n_targets: int) -> float:
    """By Bonferroni's bound, the config's significance then holds over all the targets, however they are related."""
    if config.multiple_testing == "none" or n_targets == 1:
        return config.significance
    return 1 - (1 - config.significance) / n_targets


def choose_states(targets: Targets) -> Choice:
    """The states that eachTarget names, or else those that it selects and that have enough targets."""
    config, each = targets.config, targets.config.each_target
    assert each
    if each.selected_states and not each.negate:
        named = sorted(set(each.selected_states))
        return Choice(named, True, significance_of_each(config, len(named)))
    counts, least = targets.counts(), max(FEWEST_TARGETS, config.min_cell_count)
    states = [state for state, count in counts.items() if count >= least]
    if not states:
        raise InputError(f"eachTarget: selects no state of {each.attribute} with {least} targets or more. Name some.")
    n_rare = sum(0 < count < least for count in counts.values())
    warning = (
        f"eachTarget leaves out {n_rare:,} of the states of {each.attribute}, for having fewer than {least} targets. "
        "To build one all the same, name it."
    )
    return Choice(states, False, significance_of_each(config, len(states)), [warning] * bool(n_rare))


def build_each(
    targets: Targets, states: Sequence[str], significance: float, keep: Callable[[Study, Built], T]
) -> Generator[T | Exception, None, None]:
    """For each state in turn: what `keep` makes of its build, or else why it failed.

    All else of a build is let go at once, so memory does not grow with the number of targets.
    """

    def build(state: str, n_at_once: int) -> T | Exception:
        release_freed_memory()
        try:
            with targets.study(state, significance, n_at_once) as study:
                return keep(study, run_stages(study))
        except InputError as error:
            return InputError(str(error).replace("targetSelections[0]", "eachTarget"))
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # which would keep the build's arrays
            return error

    return in_turn(targets.store.engine, build, states)


def in_turn(
    engine: Engine, build: Callable[[S, int], T], targets: Sequence[S], is_warm: bool = False
) -> Generator[T, None, None]:
    """What `build(target, n_at_once)` gives for each target, in order. So many builds share the engine's threads.

    is_warm: whether a build has run before. If not, the first runs alone, as it loads the libraries and the columns
        that the others need too.
    """
    alone, others = ((), targets) if is_warm else (targets[:1], targets[1:])
    # A memory limit is shared out for one search.
    n_at_once = 1 if engine.memory or len(others) < _AT_ONCE else min(engine.threads, _AT_ONCE)
    pool = ThreadPoolExecutor(n_at_once)
    with repeatable_sums():
        try:
            yield from (build(target, 1) for target in alone)
            yield from pool.map(lambda target: build(target, n_at_once), others)
        finally:
            pool.shutdown(cancel_futures=True)
