"""A model.json against the truth.json of a clinic."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.scorers.variables import having_role, holds, states
from benchmarks.simulators.layout import UNRELATED, Json

WINDOW_ENDS = (25, 40)  # days


@dataclass(frozen=True)
class ClinicScore:
    planted: int  # harmful drugs
    found: int  # those among the model's causes
    false: Counter[str]  # other codes among its causes, by role; the diagnoses of what is hidden are not false
    hidden: int  # harmful diseases and illnesses
    shown: int  # those with a diagnosis among the causes or markers
    mixed: int  # groups of markers that hold the diagnoses of more than one of them
    findings: int  # what a reader must take in: the causes and the groups of markers
    rated: int  # harmful drugs in just one variable, which has a `rateRatioInterval`
    covered: int  # those whose interval holds the planted ratio
    timed: int  # harmful drugs in just one variable, whose window ends near the planted 30 days


def score(model: Json, truth: Json) -> ClinicScore:
    causes, markers = having_role(model, "cause"), having_role(model, "marker")
    harmful, hidden = truth["harmful"], _conditions(truth["markers"])
    groups = defaultdict(list)
    for marker in markers:
        groups[marker["group"]].append(marker)
    false = [code for code in sorted(states(*causes) - set(harmful)) if not _conditions([code]) & hidden]
    holders = {drug: [cause for cause in causes if drug in states(cause)] for drug in harmful}
    intervals = {drug: held[0].get("rateRatioInterval") for drug, held in holders.items() if len(held) == 1}
    is_covered = [holds(interval, harmful[drug]) for drug, interval in intervals.items() if interval]
    return ClinicScore(
        planted=len(harmful),
        found=sum(map(bool, holders.values())),
        false=Counter(truth["roles"].get(code, UNRELATED) for code in false),
        hidden=len(hidden),
        shown=len(hidden & _conditions(states(*causes, *markers))),
        mixed=sum(len(hidden & _conditions(states(*group))) > 1 for group in groups.values()),
        findings=len(causes) + len(groups),
        rated=len(is_covered),
        covered=sum(is_covered),
        timed=sum(len(held) == 1 and _ends_in_time(held[0], drug) for drug, held in holders.items()),
    )


def _ends_in_time(cause: Json, drug: str) -> bool:
    fars = ((term.get("window") or [None])[0] for term in cause["terms"] if drug in term["states"].values())
    return all(far is not None and WINDOW_ENDS[0] <= -far <= WINDOW_ENDS[1] for far in fars)


def _conditions(codes: Iterable[str]) -> set[str]:
    """The diseases and illnesses that these codes record: C03 for C03.1."""
    return {code.partition(".")[0] for code in codes}
