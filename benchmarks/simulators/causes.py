"""The noisy-OR causes that are planted in a claims database, with their decoys.

Codes are numbers here. Visits and events are given by `who`, the subject's number, and `day`.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.simulators.database import Ints
from benchmarks.simulators.layout import CODE_COLUMNS, MARGIN, STRIDE, WINDOWS, Json

NEVER = STRIDE - 1  # the day of a target that does not come
PREFIXES = {"Diagnoses": "D", "Prescriptions": "R"}
LEADS_TO_CAUSE = 0.5  # the chance that an upstream code is followed by the cause
COMES_WITH_PROXY = 0.75  # the chance that the proxy is recorded with the cause


@dataclass(frozen=True)
class Cause:
    table: str
    code: int
    proxy: int  # recorded with the cause, and harmless
    upstream: int  # leads to the cause, and is harmless otherwise
    window: int  # days
    at_least: int  # events in the window
    share: float  # of all visits that record it
    risk: float  # of the target, over one whole window of exposure
    partner: int | None  # a second code that must be present too

    @property
    def acting_codes(self) -> list[int]:
        return [self.code] if self.partner is None else [self.code, self.partner]


@dataclass(frozen=True)
class Plan:
    """The codes with a part to play."""

    causes: tuple[Cause, ...]
    target: int
    early_sign: int  # a diagnosis inside the margin
    consequence: int  # a prescription after the target

    @property
    def reserved_codes(self) -> list[int]:
        planted = (code for cause in self.causes for code in (*cause.acting_codes, cause.proxy, cause.upstream))
        return [self.target, self.early_sign, self.consequence, *planted]

    def truth(self, has_effect: bool) -> Json:
        """The content of truth.json: the causes, and the kind of each decoy."""
        decoys = {label(c.table, getattr(c, kind)): kind for c in self.causes for kind in ("proxy", "upstream")}
        decoys[label("Diagnoses", self.early_sign)] = "early_sign"
        decoys[label("Prescriptions", self.consequence)] = "consequence"
        causes = [
            {
                "states": [label(cause.table, code) for code in cause.acting_codes],
                "windowDays": cause.window,
                "atLeast": cause.at_least,
                "risk": round(cause.risk, 4),
                "upstream": label(cause.table, cause.upstream),
            }
            for cause in self.causes
        ]
        return {"causes": causes if has_effect else [], "decoys": decoys}


def label(table: str, code: int) -> str:
    return f"{PREFIXES[table]}{code:06d}"


def plant(rng: Generator, codes: int, count: int) -> Plan:
    """Choose `count` causes among the rarer of `codes` codes. Every fifth needs repeats, and every sixth is an AND."""
    spare = iter(rng.choice(np.arange(codes // 10, codes), 4 * count + 3, replace=False).tolist())
    causes = []
    for k in range(count):
        is_repeated, is_paired = k % 5 == 3, k % 6 == 5
        cause = Cause(
            table=list(CODE_COLUMNS)[k % 2],
            code=next(spare),
            proxy=next(spare),
            upstream=next(spare),
            window=180 if is_paired else WINDOWS[k % 4],
            at_least=3 if is_repeated else 1,
            share=0.012 if is_paired else float(rng.uniform(0.0005, 0.002)),
            risk=0.2 if is_paired else float(np.exp(rng.uniform(np.log(0.025), np.log(0.15)))),
            partner=next(spare) if is_paired else None,
        )
        causes.append(cause)
    return Plan(tuple(causes), target=next(spare), early_sign=next(spare), consequence=next(spare))


def events(who: Ints, day: Ints, code: Ints | int) -> pl.DataFrame:
    columns = {"who": who, "day": day, "code": np.broadcast_to(code, len(who))}
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.Int32))


def earliest(subjects: int, who: Ints, day: Ints) -> Ints:
    """(subjects,) each subject's first day, or NEVER."""
    first = np.full(subjects, NEVER)
    np.minimum.at(first, who, day)
    return first


def cause_events(rng: Generator, cause: Cause, who: Ints, day: Ints) -> pl.DataFrame:
    """The events of a cause and of its decoys, at and after the visits `who`, `day`."""

    def some_visits(share: float) -> tuple[Ints, Ints]:
        chosen = rng.integers(0, len(who), rng.poisson(share * len(who)))
        return who[chosen], day[chosen]

    upstream_who, upstream_day = some_visits(cause.share)
    led = rng.random(len(upstream_who)) < LEADS_TO_CAUSE
    unprompted_who, unprompted_day = some_visits(cause.share / 2)
    cause_who = np.concatenate([upstream_who[led], unprompted_who])
    cause_day = np.concatenate([upstream_day[led] + rng.integers(3, 25, led.sum()), unprompted_day])
    with_proxy = rng.random(len(cause_who)) < COMES_WITH_PROXY
    parts = [
        events(upstream_who, upstream_day, cause.upstream),
        events(cause_who, cause_day, cause.code),
        events(cause_who[with_proxy], cause_day[with_proxy], cause.proxy),
        events(*some_visits(cause.share / 4), cause.proxy),
    ]
    if cause.at_least > 1:
        for _ in range(4):
            again = rng.random(len(cause_who)) < 0.5
            parts.append(events(cause_who[again], cause_day[again] + rng.integers(1, 60, again.sum()), cause.code))
    if cause.partner is not None:
        parts.append(events(*some_visits(cause.share), cause.partner))
    return pl.concat(parts)


def caused_onsets(rng: Generator, cause: Cause, recorded: pl.DataFrame, subjects: int) -> Ints:
    """(subjects,) the day on which the cause's `recorded` events first bring on the target, or NEVER."""
    who, after, until = _exposure(cause, recorded)
    fires = after + rng.exponential((cause.window - MARGIN) / -np.log1p(-cause.risk), len(who))
    in_time = fires < until
    return earliest(subjects, who[in_time], fires[in_time].astype(int) + 1)


def _exposure(cause: Cause, recorded: pl.DataFrame) -> tuple[Ints, Ints, Ints]:
    """The subjects and the spans of days (after, until] in which the cause acts, without overlaps."""

    def active(code: int, at_least: int) -> pl.DataFrame:
        ordered = recorded.filter(code=code).sort("who", "day")
        until = pl.col("day").shift(at_least - 1).over("who") + cause.window
        return ordered.select("who", after=pl.col("day") + MARGIN, until=until).drop_nulls()

    spans = active(cause.code, cause.at_least)
    if cause.partner is not None:
        spans = spans.join(active(cause.partner, 1), on="who").select(
            "who", after=pl.max_horizontal("after", "after_right"), until=pl.min_horizontal("until", "until_right")
        )
    spans = spans.filter(pl.col("until") > pl.col("after")).sort("who", "after", "until")
    spans = spans.with_columns(after=pl.max_horizontal("after", pl.col("until").cum_max().shift().over("who")))
    return spans["who"].to_numpy(), spans["after"].to_numpy(), spans["until"].to_numpy()
