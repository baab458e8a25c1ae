"""Choosing a step's function, built in or the user's, and calling it with what it asks for."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from causaldisc.runtime.errors import InputError, suggest
from causaldisc.subgrouping import estimators, filters, learners, trees
from causaldisc.subgrouping.settings import SubgroupSettings
from causaldisc.subgrouping.trial import TrialRows

BUILT_IN: dict[str, dict[str, Any]] = {
    "filter": {"elastic-net": filters.elastic_net, "forest": filters.forest_importance},
    "ple": {"forest": learners.forest, "linear": learners.linear, "boosting": learners.boosting},
    "submod": {"model-tree": trees.model_tree, "ple-tree": trees.ple_tree, "otr": trees.optimal_treatment},
    "param": {
        "doubly-robust": estimators.doubly_robust,
        "linear": estimators.linear,
        "g-computation": estimators.g_computation,
        "cox": estimators.cox,
        "rmst": estimators.rmst,
    },
}


@dataclass(frozen=True)
class Step:
    role: str
    name: str
    function: Callable[..., Any]
    settings: Mapping[str, Any]
    common: Mapping[str, Any]  # on offer to every step: seed, family, horizon

    def asks_for(self, name: str) -> bool:
        return name in inspect.signature(self.function).parameters

    def __call__(self, sample: TrialRows, **more: Any) -> Any:
        """Call with y, a and x, then whatever else on offer the function names, and its settings."""
        # Copies, so that a step that works in place cannot change what the next one sees.
        offered = {**self.common, **{name: each.copy() for name, each in sample.per_row.items()}, **more}
        named = {name: value for name, value in offered.items() if self.asks_for(name)} | dict(self.settings)
        first = (sample.y.copy(), sample.a.copy(), sample.x.clone())
        try:
            inspect.signature(self.function).bind(*first, **named)
        except TypeError as error:
            raise self.fault(
                f"cannot be called ({error}). It gets y, a and x, then its settings and those of "
                f"{', '.join(sorted(offered))} that it names"
            ) from error
        return self.guarded(self.function, *first, **named)

    def guarded(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the step's function, or one that it returned, and word a failure as the step's."""
        built_in = self.function in BUILT_IN[self.role].values()
        try:
            return function(*args, **kwargs)
        except MemoryError:
            raise
        except Exception as error:
            if built_in and not self.settings:
                raise
            if built_in:
                raise InputError(f"--set: {self.role} {self.name} refused {dict(self.settings)}: {error}.") from error
            frames = traceback.extract_tb(error.__traceback__)
            place = f" at {frames[1].filename}:{frames[1].lineno}" if len(frames) > 1 else ""
            raise self.fault(f"raised {type(error).__name__}{place}: {error}") from error

    def fault(self, what: str) -> InputError:
        return InputError(f'--{self.role}: "{self.name}" {what}. `--template {self.role}` prints a step that works.')


def choose_steps(settings: SubgroupSettings, common: Mapping[str, Any]) -> dict[str, Step | None]:
    """Each role's step; None where it is switched off."""
    for role in settings.settings:
        if role not in BUILT_IN:
            raise InputError(f'--set: there is no step "{role}".{suggest(role, BUILT_IN)}')
    steps = {role: _choose(role, settings, common) for role in BUILT_IN}
    submod = steps["submod"]
    if steps["ple"] is None and submod and submod.function in (trees.ple_tree, trees.optimal_treatment):
        raise InputError(f'--submod: "{submod.name}" splits on the patient-level estimates, so it needs a --ple step.')
    return steps


def _choose(role: str, settings: SubgroupSettings, common: Mapping[str, Any]) -> Step | None:
    choice, step_settings = getattr(settings, role), settings.settings.get(role, {})
    if choice in (None, "none"):
        if role == "param" or step_settings:
            raise InputError(
                f"--{role}: this step cannot be switched off{' and given settings' if step_settings else ''}."
            )
        return None
    if callable(choice):
        function, name = choice, getattr(choice, "__name__", type(choice).__name__)
    else:
        name = ("cox" if settings.time else "doubly-robust") if (role, choice) == ("param", "auto") else str(choice)
        if name not in BUILT_IN[role]:
            raise InputError(f'--{role}: there is no built-in "{name}".{suggest(name, BUILT_IN[role])}')
        if name in ("cox", "rmst") and not settings.time:
            raise InputError(f'--param: "{name}" is for survival outcomes. Name the follow-up column with --time.')
        function = BUILT_IN[role][name]
    parameters = list(inspect.signature(function).parameters.values())
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        known = [each.name for each in parameters[3:] if callable(choice) or each.default is not each.empty]
        if unknown := sorted(set(step_settings) - set(known)):
            raise InputError(f'--set: {role} "{name}" has no setting "{unknown[0]}".{suggest(unknown[0], known)}')
    return Step(role, name, function, step_settings, common)
