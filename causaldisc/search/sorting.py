"""Alternates selection with judgement, until the chosen variables are sorted into causes and markers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from causaldisc.search.companions import CompanionFinder
from causaldisc.search.groups import Grouper, Grouping, admitted
from causaldisc.search.options import MOST_CAUSES, Log, Manner
from causaldisc.search.precedence import Precedence
from causaldisc.search.protective import with_protective
from causaldisc.search.stage import FIRST_BATCH, Stage, reselect, screen
from causaldisc.search.triage import Triage, note_faults
from causaldisc.search.working_model import WorkingModel
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator
from causaldisc.variables.spaces import Space

_MOST_PASSES = 30
_MORE_GROUPS = 1.5  # times as many as at the last screening, and all candidates are counted again
_MOST_REFITS = 3  # passes that find no marker


class Sorted(NamedTuple):
    """The last stage with its groups, the two judges of its variables, and how many candidates there were."""

    stage: Stage
    grouping: Grouping
    triage: Triage
    precedence: Precedence
    n_candidates: int


def _with_markers_pooled(study: Study, stage: Stage, grouping: Grouping, triage: Triage) -> tuple[Stage, Grouping]:
    """Judges the new variables, and moves what they show to be hidden into the baseline."""
    verdicts = triage.judge(stage.model)
    if not any(verdict.fault or verdict.shows_something_hidden for verdict in verdicts):
        return stage, grouping
    windows, selector = study.grid.windows, stage.selector
    note_faults(selector.log, verdicts)
    stage = stage.keeping(admitted(triage.markers, {}, windows[-1]))
    grouper = Grouper(stage.model, triage.latest, windows, selector.required)
    grouping = grouper.with_verdicts(grouping, verdicts)
    stage = stage.keeping(admitted(triage.markers, grouping.pooled, windows[-1]))
    if grouping.pooled != stage.model.groups:
        evaluator = TermEvaluator(study.dictionary, list(grouping.pooled.values()))
        stage = replace(stage, model=stage.model.with_groups(grouping.pooled, evaluator))
    return stage, grouping


def sort_variables(study: Study, spaces: Sequence[Space], start: WorkingModel, log: Log, manner: Manner) -> Sorted:
    """A screening and then passes of selection, until one leaves the causes and the groups as they were.

    A baseline fitted without the causes takes part of their effect, so each pass refits it beside them. The markers
    that no group's curve can stand for stay among the stage's causes.
    """
    stage, n_candidates = screen(study, start, spaces, log)
    required, longest = stage.selector.required, study.grid.windows[-1]
    triage = Triage(study, CompanionFinder(study, start.design, spaces), required, manner)
    precedence = Precedence(study, stage.model, required, log)
    grouping, most, refits, n_screened = Grouping(), FIRST_BATCH, 0, 0
    is_settled = not stage.is_full  # until then, neither a fine baseline nor swaps pay
    if stage.is_full:
        stage, grouping = _with_markers_pooled(study, precedence.keeping_earlier(stage), grouping, triage)
    for _ in range(_MOST_PASSES):
        model, chosen, cells, protective = stage.model, stage.chosen, stage.cells, stage.model.having("protective")
        if chosen or model.groups or model.baseline.is_rough:
            model = model.refitted(roughly=not is_settled)
        admits = precedence.narrowing(admitted(triage.markers, grouping.pooled, longest))
        stage = replace(stage, model=model)
        if is_settled and len(model.groups) > _MORE_GROUPS * n_screened:
            # The hidden things blurred the first counts, and their markers crowded weak causes off the shortlist.
            del stage  # two shortlists at once would take a third more memory
            stage, n_screened = screen(study, model, spaces, log, most, admits)[0], len(model.groups)
        stage = reselect(study, stage, most, admits, thorough=is_settled and not manner.is_brief)
        selected, was_full = stage.chosen, stage.is_full
        stage, grouping = _with_markers_pooled(study, precedence.keeping_earlier(stage), grouping, triage)
        if stage.chosen != selected or stage.model.groups != model.groups:
            is_settled = not was_full
        elif stage.is_full and most < MOST_CAUSES:
            most, is_settled = min(2 * most, MOST_CAUSES), False
        elif not is_settled:
            is_settled = True
        else:
            if study.config.find_protective:
                # Rows fall short of a model that lacks a cause, so these are sought only beside all the causes.
                model = stage.model if stage.chosen == chosen else stage.model.refitted()
                stage = replace(stage, model=with_protective(stage.selector.counts, model, required, log))
            is_same = stage.cells == cells and stage.model.having("protective") == protective
            if is_same or (refits := refits + 1) == _MOST_REFITS:
                break
    return Sorted(stage, grouping, triage, precedence, n_candidates)
