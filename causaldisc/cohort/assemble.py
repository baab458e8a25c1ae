"""From a design and its events to the index rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from causaldisc.cohort.cases import case_time, ends_at_target
from causaldisc.cohort.cautions import absent_states, idle_keys, recurs, unused_repeats
from causaldisc.cohort.design import Design
from causaldisc.cohort.indexed import indexed_rows
from causaldisc.cohort.observation import observe
from causaldisc.cohort.risk import AtRisk, at_risk
from causaldisc.cohort.rows import IndexRows, Scope
from causaldisc.cohort.surrogates import surrogate_rows
from causaldisc.config.derived import Sampling
from causaldisc.data.held_out import is_held_out
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Mask
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import Stream


@dataclass(frozen=True)
class Cohort:
    """The index rows, and how they came about."""

    rows: IndexRows
    scope: Scope
    risk: AtRisk | None = None  # where targets are events in continuous time
    sampling: Sampling | None = None  # how the control times were drawn, where they are evenly spaced
    warnings: list[str] = field(default_factory=list)


def in_scope(design: Design, store: Store, among: Mask | None = None) -> Scope:
    records = store.records
    scope = Scope(np.ones(len(records), bool) if among is None else among)
    if table := design.config.held_out:
        scope.require(~is_held_out(design.database, table, records.keys), "held out for validation")
    if design.scope:
        scope.require(records.matching(design.scope), "outside modelScopeSelections")
    return scope


def _require_both(targets: int, others: int, design: Design, store: Store, scope: Scope) -> None:
    rules = "; ".join(f"{rule.removed:,} {rule.rule}" for rule in scope.attrition if rule.removed)
    left_out = f" Left out: {rules}." if rules else ""
    if not targets:
        if len(columns := dict.fromkeys(str(test.ref) for test in design.target)) > 1:
            left_out += f" Selections on different columns must all hold in one row: {' AND '.join(columns)}."
        raise InputError(f"targetSelections: no target is left in scope.{left_out} Widen the target, period or scope.")
    if not others:
        has_repeats = design.mode == "sampled" and design.config.target_occurrences == "first" and recurs(store, scope)
        fix = 'It recurs, so set targetOccurrences to "every".' if has_repeats else "Narrow the target."
        raise InputError(f"targetSelections: every instance is a target, so none is left to compare.{left_out} {fix}")


def assemble(
    design: Design,
    store: Store,
    among: Mask | None = None,
    sampling: Sampling | None = None,
    most_controls: float = math.inf,
) -> Cohort:
    """The targets and non-targets of a design.

    among: (n_instances,) who may take part; by default, all.
    sampling: that of a saved model, to draw the control times as it did.
    most_controls: as in `AtRisk`.
    """
    config, records = design.config, store.records
    warnings = absent_states(design, store) + idle_keys(design)
    scope, risk = in_scope(design, store, among), None
    if design.mode != "sampled":
        rows = indexed_rows(design, store, scope)
        warnings += scope.warnings
        if not design.is_timed and len(config.objects) > 1:
            warnings.append(
                "The target has no index time, so order in time was not used: events may have followed it. "
                "Set indexTimeDimension to use only earlier ones."
            )
    else:
        risk = replace(at_risk(design, store, observe(design, store, scope), scope), most_controls=most_controls)
        _require_both(len(risk.targets.time), 1, design, store, scope)
        if config.is_self_controlled:
            risk = case_time(design, risk, scope)
            warnings += ends_at_target(design, risk)
        elif config.target_occurrences == "first":
            if scope.kept.sum() < 2:
                _require_both(1, 0, design, store, scope)
            warnings += unused_repeats(store, scope, risk.targets)
        if config.samples_all_time:
            # Self-controlled rate ratios come from these rows, which must therefore stand for all time alike.
            sampling = sampling or Sampling(
                spacing=risk.spacing(), moved=0 if config.is_self_controlled else risk.coinciding
            )
            rows = risk.rows(sampling.spacing, sampling.moved)
        else:
            rows = surrogate_rows(design, risk, scope)
            if (strategy := config.non_target_relative_time_reference_type) in ("first_event", "last_event"):
                warnings.append(
                    f'With "{strategy}", the histories of non-targets differ in length from those of targets, which '
                    'can pass for causes. Check the result with nonTargetRelativeTimeReferenceType "at_risk".'
                )
    if config.sub_sample_peer_group < 1:
        is_kept = rows.is_target | (
            rows.draw(records.keys, config.seed, Stream.PEER_GROUP) < config.sub_sample_peer_group
        )
        scope.note("non-targets left out by subSamplePeerGroup", int((~is_kept).sum()), "rows", always=True)
        rows = rows.take(np.flatnonzero(is_kept))
    _require_both(int(rows.is_target.sum()), int((~rows.is_target).sum()), design, store, scope)
    return Cohort(rows, scope, risk, sampling, warnings)
