"""Claims databases on which a careless choice of control times invents causes.

Visits come in episodes, and half of the targets have an early sign inside the margin. In the first four traps, some
codes are recorded only at the first visit of an episode, and some only at the last, before a long gap.

terminal    The target comes on a random day and ends the record. The config names no end of observation. Control times
            that lie on visits seldom follow a closing code.
per_visit   The target is a chance at each visit. Control times on random days, or moved to the next visit, seldom lie
            inside an episode, just after an opening code.
next_visit  The target begins on a random day and is recorded at the next visit, so mostly after a long gap. Control
            times on random visits seldom follow one.
own_visit   The target comes on a random day and brings a visit with other codes. So it always lies on a visit, as in
            per_visit, but is timed as in terminal.
stayers     The target is common, and some codes mark the subjects who stay for years. Few of those never get the
            target, so the non-targets lack these codes.
seasonal    The target and some codes peak in the same winter weeks.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.simulators import claims
from benchmarks.simulators.causes import Plan, cause_events, caused_onsets, earliest, events, label, plant
from benchmarks.simulators.database import Floats, Ints, Mask, event_table, write_documents, write_table
from benchmarks.simulators.layout import STRIDE

TRAPS = ("terminal", "per_visit", "next_visit", "own_visit", "stayers", "seasonal")
CODES = 2000  # in each event table; the decoys come on top
DECOYS = {kind: CODES + 2 * k + np.arange(2) for k, kind in enumerate(("opening", "closing", "stayer", "winter"))}
CAUSES, CAUSE_SHARE, CAUSE_RISK = 3, 0.002, 0.1
DAYS_BETWEEN_EPISODES = 200
STAYER_SHARE = 0.3
RISK_PER_VISIT = 0.008
YEARLY_RATES = {"terminal": 0.05, "next_visit": 0.2, "own_visit": 0.05, "stayers": 0.2, "seasonal": 0.12}


@dataclass(frozen=True)
class Visits:
    """Sorted by subject and day. Each array is (visits,)."""

    who: Ints
    day: Ints
    opens_episode: Mask
    closes_episode: Mask


@dataclass(frozen=True)
class Trap:
    trap: str
    subjects: int = 60_000
    planted: bool = False  # three codes have an effect; otherwise none has
    seed: int = 1

    def write(self, folder: Path) -> None:
        rng = np.random.default_rng(self.seed)
        plan = plant(rng, CODES, CAUSES)
        plan = replace(plan, causes=tuple(replace(cause, share=CAUSE_SHARE, risk=CAUSE_RISK) for cause in plan.causes))
        subjects, tables = self._simulate(rng, plan)
        write_table(folder / "patients.parquet", claims.patient_table(rng, subjects))
        for name, parts in tables.items():
            table = event_table(name, claims.recorded_events(name, parts, subjects))
            write_table(folder / name.lower() / "part-000.parquet", table)

        config, truth = claims.claims_config(self.trap, plan), plan.truth(has_effect=self.planted)
        if self.trap == "terminal":
            del config["endOfLifeDimension"]
        truth["decoys"] |= {label("Diagnoses", code): kind for kind, codes in DECOYS.items() for code in codes}
        write_documents(folder, config, truth)

    def _simulate(self, rng: Generator, plan: Plan) -> tuple[claims.Subjects, dict[str, list[pl.DataFrame]]]:
        is_stayer = rng.random(self.subjects) < STAYER_SHARE
        mean_stay = np.where(is_stayer, 3000, 400) if self.trap == "stayers" else 1400
        subjects = claims.enrol(rng, self.subjects, mean_stay, activity_shape=4)
        visits = _visits(rng, subjects)
        who, day = visits.who, visits.day
        harmless = partial(claims.harmless_events, rng, age=subjects.age, codes=CODES, plan=plan)
        tables = {
            "Diagnoses": [harmless(who, day, 1)],
            "Prescriptions": [harmless(who, day, rng.poisson(0.7, len(who)))],
        }
        for kind, chance in self._decoy_chances(visits, is_stayer).items():
            hit = rng.random(len(who)) < chance
            tables["Diagnoses"].append(events(who[hit], day[hit], rng.choice(DECOYS[kind], hit.sum())))

        onset = self._unexplained_onsets(rng, subjects, visits)
        for cause in plan.causes:
            recorded = cause_events(rng, cause, who, day)
            tables[cause.table].append(recorded)
            if self.planted:
                onset = np.minimum(onset, caused_onsets(rng, cause, recorded, self.subjects))
        if self.trap in ("per_visit", "next_visit"):
            onset = claims.next_visit(onset, who, day)

        ill = np.flatnonzero(onset < subjects.end)
        warned = ill[rng.random(len(ill)) < claims.EARLY_SIGN_SHARE]
        tables["Diagnoses"] += [
            events(ill, onset[ill], plan.target),
            events(warned, onset[warned] - rng.integers(1, 6, len(warned)), plan.early_sign),
        ]
        if self.trap == "own_visit":
            tables["Diagnoses"].append(harmless(ill, onset[ill], 1))
        if self.trap == "terminal":
            subjects = replace(subjects, end=np.minimum(subjects.end, onset + 1))
        return subjects, tables

    def _decoy_chances(self, visits: Visits, is_stayer: Mask) -> dict[str, Floats]:
        """For each kind of decoy in this trap, (visits,) the chance that it is recorded."""
        if self.trap == "stayers":
            return {"stayer": 0.4 * is_stayer[visits.who]}
        if self.trap == "seasonal":
            return {"winter": 0.6 * _winter(visits.day)}
        return {"opening": 0.9 * visits.opens_episode, "closing": 0.9 * visits.closes_episode}

    def _unexplained_onsets(self, rng: Generator, subjects: claims.Subjects, visits: Visits) -> Ints:
        """(subjects,) the first target that no code explains."""
        if self.trap == "per_visit":
            who, day, chance = visits.who, visits.day, RISK_PER_VISIT
        else:
            yearly = YEARLY_RATES[self.trap] * np.sqrt(subjects.activity)
            who, day = claims.random_days(rng, subjects, yearly * (subjects.end - subjects.start) / 365)
            chance = _winter(day) if self.trap == "seasonal" else 1
        hit = rng.random(len(who)) < chance
        return earliest(len(subjects), who[hit], day[hit])


def _visits(rng: Generator, subjects: claims.Subjects) -> Visits:
    """Episodes of two or more visits, 1 to 20 days apart."""
    start, end = subjects.start, subjects.end
    owner = np.repeat(np.arange(len(subjects)), rng.poisson((end - start) * subjects.activity / DAYS_BETWEEN_EPISODES))
    sizes = 2 + rng.poisson(1, len(owner))
    first = np.cumsum(sizes) - sizes
    elapsed = np.cumsum(rng.integers(1, 21, sizes.sum()))
    who = np.repeat(owner, sizes)
    day = elapsed + np.repeat(rng.integers(start[owner], end[owner]) - elapsed[first], sizes)
    opens = np.zeros(len(who), bool)
    opens[first] = True
    inside = np.flatnonzero(day < end[who])
    kept = inside[np.unique((who * STRIDE + day)[inside], return_index=True)[1]]
    return Visits(who[kept], day[kept], opens[kept], np.roll(opens, -1)[kept])


def _winter(day: Ints) -> Floats:
    """1 in the middle of January, and about 0 from May to September."""
    return np.exp(3 * (np.cos(2 * np.pi * (day - 15) / 365.25) - 1))
