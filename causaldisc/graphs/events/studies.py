"""Each node as the target of a study, on the events that were read once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from causaldisc.cohort.design import TARGET, study_design
from causaldisc.cohort.ending import infer_ending
from causaldisc.config.selections import Reference, Selection
from causaldisc.config.settings import Config
from causaldisc.config.terms import Term
from causaldisc.data.database import Database
from causaldisc.graphs.events.nodes import Nodes, State
from causaldisc.study.study import Study
from causaldisc.variables.plans import plan_of


def _with_target(config: Config, term: Term) -> Config:
    """With every event of a state as the target."""
    selections = tuple(
        Selection(
            attribute=Reference(object=term.object, dimension=column, attribute=term.level_of(column)),
            selected_states=(state,),
        )
        for column, state in term.states.items()
    )
    return config.but(target_selections=selections, target_occurrences="every", primary_target_selection_attributes=())


def _mark_as_target(study: Study, state: State) -> None:
    plan = plan_of(study.database, state.term)
    is_wanted = np.zeros(len(study.dictionary.vocabulary(plan)), bool)
    is_wanted[state.codes] = True
    study.store.mark_by_code(TARGET, plan.object, plan.column, is_wanted)


@contextmanager
def node_study(nodes: Nodes, node: int, database: Database, significance: float, n_at_once: int = 1) -> Iterator[Study]:
    """The study of a single build with this node as its target. Its temporary files end with the block.

    database: as it was opened, before any date of the instances was made a target.
    n_at_once: how many studies share the threads.
    """
    base, state = nodes.study, nodes.states[node]
    config = base.config.but(significance=significance)
    with base.engine.branch(n_at_once) as engine:
        study = replace(base, engine=engine, store=base.store.branch(engine, base.store.requests))
        if node == nodes.target:
            design = replace(base.design, config=config)
        else:
            design = study_design(_with_target(config, state.term), database)
            _mark_as_target(study, state)
        design = replace(design, ending=infer_ending(design, study.store))
        yield replace(
            study, config=design.config, design=design, dictionary=base.dictionary.branch(design, study.store)
        )
