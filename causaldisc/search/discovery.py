"""The whole search, from index rows and spaces to the variables that stand."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from causaldisc.cohort.assemble import Cohort
from causaldisc.search import checks
from causaldisc.search.baseline import baseline_design
from causaldisc.search.counts import CandidateCounts, counted, detailed
from causaldisc.search.diagnostics import Diagnostics, diagnose
from causaldisc.search.fitting import VariableId
from causaldisc.search.given import given_variables
from causaldisc.search.options import Log, SelectionOptions, required_gain
from causaldisc.search.protective import with_protective
from causaldisc.search.rounds import run_rounds
from causaldisc.search.selection import MOST_CAUSES, Selector, stepped
from causaldisc.search.shortlist import depleted, distinct_candidates, most_common, rough_model, shortlist
from causaldisc.search.timing import check_timing
from causaldisc.search.variants import Variants
from causaldisc.search.working_model import ModelVariable, WorkingModel, unadjusted_model, variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.spaces import Space

_MOST_ADJUSTMENTS = 3


@dataclass(frozen=True)
class Selection:
    """What a search leaves standing."""

    model: WorkingModel
    evaluator: TermEvaluator  # of the model's terms
    n_candidates: int = 0
    required: float = 0.0
    log: Log = field(default_factory=Log)
    diagnostics: dict[Variable, Diagnostics] = field(default_factory=dict)
    on_even_times: WorkingModel | None = None  # the same variables on evenly drawn control times, if they were fitted
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Stage:
    """A model, the selector that made it, and its causes' ids."""

    model: WorkingModel
    selector: Selector
    chosen: list[VariableId]


def _with_causes(model: WorkingModel, counts: CandidateCounts, chosen: list[VariableId]) -> WorkingModel:
    causes = [ModelVariable(counts.terms(variable), "cause", counts.rows(variable)) for variable in chosen]
    return model.holding([*(member for member in model.members if member.role != "cause"), *causes])


def _screen(study: Study, model: WorkingModel, spaces: Sequence[Space], log: Log) -> tuple[_Stage, int]:
    """Counts all candidates, and then the shortlist for all rows. Gives a rough model, and the number of candidates."""
    config, engine, fitter = study.config, study.engine, model.fitter
    engine.progress.stage("Counting candidates")
    blocks = counted(study.store, [space for space in spaces if space.prunable], fitter)
    n_candidates = distinct_candidates(blocks)
    engine.progress.stage("Screening")
    fixed = list(map(fitter.candidate, model.fixed_rows))
    options = SelectionOptions.of(config, required_gain(config, n_candidates))
    selector = Selector(CandidateCounts(fitter, blocks, engine.map_local), fixed, options, log)
    rough = rough_model(selector) if config.inject_variables_stepwise else selector.empty
    wanted = depleted(blocks, rough) if config.find_protective else set()
    wanted |= most_common(blocks) if study.covariates.has_few_states else set()
    spaces, chosen = selector.counts.shortlisted(shortlist(selector, rough, wanted)), selector.chosen(rough)
    del selector, blocks, rough  # the counts of all candidates are the largest thing in memory
    engine.progress.stage("Counting the shortlist")
    counts = CandidateCounts(fitter, detailed(study.store, spaces, fitter), engine.map_local)
    selector = Selector(counts, fixed, options, log, add_variants=Variants(study.store, study.grid).add)
    return _Stage(model, selector, chosen), n_candidates


def _with_fine_thresholds(stage: _Stage) -> _Stage:
    """Settles the thresholds on the instances' numbers first. Codes would otherwise make up for a coarse one."""
    selector, chosen = stage.selector, stage.chosen
    counts, options = selector.counts, selector.options
    steps = [variable for variable in chosen if stepped(counts.terms(variable))]
    if steps and options.swaps:
        others = [variable for variable in chosen if variable not in steps]
        fixed = [*selector.fixed, *(counts.fitter.candidate(counts.rows(variable)) for variable in others)]
        alone = Selector(counts, fixed, replace(options, degree=1), selector.log, add_variants=selector.add_variants)
        chosen = others + alone.chosen(alone.swap(alone.fit(steps)))
    return _Stage(_with_causes(stage.model, counts, chosen), selector, chosen)


def _reselected(study: Study, model: WorkingModel, earlier: Selector, start: list[VariableId]) -> _Stage:
    """Runs the rounds under a model's baseline, on the shortlist of an `earlier` selector."""
    counts, fitter = earlier.counts, model.fitter
    if fitter is not counts.fitter:
        counts = counts.reweighted(fitter, study.engine.map_local)
    fixed = list(map(fitter.candidate, model.fixed_rows))
    selector = Selector(counts, fixed, earlier.options, earlier.log, add_variants=earlier.add_variants)
    chosen = selector.chosen(run_rounds(selector, selector.restart(start)))
    return _Stage(_with_causes(model, counts, chosen), selector, chosen)


def _alternated(study: Study, stage: _Stage) -> _Stage:
    """A baseline fitted without the causes takes part of their effect, so each is refitted with the other."""
    has_few_states, required, log = study.covariates.has_few_states, stage.selector.required, stage.selector.log
    if has_few_states:
        # Activity is then largely the causes themselves. They are sought without it, and tested beside it.
        model = stage.model
        stage = _reselected(
            study, replace(model, adjusted=model.sample.without_activity(model.adjusted)), stage.selector, []
        )
    for _ in range(_MOST_ADJUSTMENTS):
        model = checks.without_activity_effects(stage.model, required, log) if has_few_states else stage.model
        model = model.readjusted() if stage.chosen or model.adjusted.is_rough else model
        ids = {stage.selector.counts.terms(variable): variable for variable in stage.chosen}
        before, protective = [ids[cause.terms] for cause in model.having("cause")], model.having("protective")
        stage = _reselected(study, model, stage.selector, before)
        if study.config.find_protective:
            # Rows fall short of a model that lacks a cause, so these are sought only beside all the causes.
            model = stage.model if stage.chosen == before else stage.model.readjusted()
            stage = replace(stage, model=with_protective(stage.selector.counts, model, required, log))
        cells_before, cells_after = ({term.cell_id for v in each for term in v} for each in (before, stage.chosen))
        if cells_before == cells_after and protective == stage.model.having("protective"):
            break
    return stage


def _evaluator(study: Study, model: WorkingModel) -> TermEvaluator:
    return TermEvaluator(study.dictionary, [member.terms for member in model.members])


def select(study: Study, cohort: Cohort, spaces: Sequence[Space] | None) -> Selection:
    """Searches the spaces for causes. Without spaces, fits just the variables that the config gives."""
    study.engine.progress.stage("Adjusting")
    design, given = baseline_design(study, cohort.rows), given_variables(study, cohort.rows, spaces or ())
    evaluator = TermEvaluator(study.dictionary, [terms for terms, _ in given])
    model = unadjusted_model(design, variables_at(evaluator, design, given)).readjusted(roughly=True)
    if spaces is None:
        return Selection(model, evaluator, diagnostics={cause.terms: Diagnostics() for cause in model.having("cause")})
    log = Log()
    stage, n_candidates = _screen(study, model, spaces, log)
    study.engine.progress.stage("Selecting")
    stage = _alternated(study, _with_fine_thresholds(stage))
    required, evaluator = stage.selector.required, _evaluator(study, stage.model)
    model, on_even_times = check_timing(study, cohort, stage.model, evaluator, log)
    model = checks.without_weak(model, study.config, required, bool(cohort.risk), log)
    warnings = (f"The search stopped at the limit of {MOST_CAUSES} causes. Raise significance.",)
    return Selection(
        model=model,
        evaluator=evaluator,
        n_candidates=n_candidates,
        required=required,
        log=log,
        diagnostics=diagnose(study, stage.selector, model, stage.chosen),
        on_even_times=on_even_times and on_even_times.holding_same_as(model),
        warnings=warnings if len(stage.chosen) >= MOST_CAUSES else (),
    )
