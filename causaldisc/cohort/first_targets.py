"""Which target of an instance is its first, and who had it too early to take part. Building and scoring agree here."""

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import ALL_TIME, EARLIER, EPISODE, TARGET, Design
from causaldisc.cohort.observation import first_selected
from causaldisc.cohort.rows import Scope
from causaldisc.config.units import NEVER
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Mask, Microseconds


def first_targets(design: Design, store: Store) -> Microseconds:
    """(n_instances,) the first target on record, observed or not; NEVER for none. An episode starts a new record."""
    if not design.episode:
        return timeline.extent(store, [TARGET])[0]
    everyone = np.arange(len(store.records), dtype=np.int32)
    return timeline.nearest(store, [TARGET], everyone, first_selected(design, store, EPISODE))


def _counts_other_periods(design: Design) -> bool:
    return design.period != ALL_TIME and design.config.constrain_model_scope_prior_to_target


def drop_earlier_targets(design: Design, store: Store, scope: Scope) -> None:
    """Where the target has a period, those who had it before leave the scope."""
    if _counts_other_periods(design):
        scope.require(timeline.extent(store, [EARLIER])[0] >= design.period[0][0], "had the target before its period")


def has_had_target(design: Design, store: Store) -> Mask:
    """(n_instances,) who can have no first target any more, be it on record in the target's period or after it."""
    has_had: Mask = first_targets(design, store) < NEVER
    if _counts_other_periods(design):
        has_had |= timeline.extent(store, [EARLIER])[1] > design.period[-1][1]
    return has_had
