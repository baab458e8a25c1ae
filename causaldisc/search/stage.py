"""One pass of the selection under a given baseline, and the screening that comes before the first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from causaldisc.search.counts import CandidateCounts, detailed
from causaldisc.search.fitting import CellId, VariableId
from causaldisc.search.options import Log, SelectionOptions, required_gain
from causaldisc.search.premiums import weighted_tests
from causaldisc.search.rounds import leading, run_rounds
from causaldisc.search.selection import Selector, stepped
from causaldisc.search.shortlist import depleted, rough_model, shortlist
from causaldisc.search.sparing import screening_counts
from causaldisc.search.variants import Variants
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import Variable
from causaldisc.variables.spaces import Space

# Variables that are chosen before any is judged. The markers of one hidden thing would else enter by the dozen.
FIRST_BATCH = 20
_MOST_LEADING, _MOST_REFINED = 40, 8  # cells; and numbers among them, each of which costs a pass over its events


@dataclass(frozen=True)
class Stage:
    """A model, the selector that chose its causes, and their ids."""

    model: WorkingModel
    selector: Selector
    chosen: list[VariableId]

    @property
    def cells(self) -> set[CellId]:
        return {term.cell_id for variable in self.chosen for term in variable}

    @property
    def is_full(self) -> bool:
        """Whether the selection stopped for want of room."""
        return len(self.chosen) >= self.selector.options.most

    def choosing(self, chosen: list[VariableId]) -> "Stage":
        """With these causes in the place of its own, under the same baseline."""
        counts = self.selector.counts
        causes = [ModelVariable(counts.terms(variable), "cause", counts.rows(variable)) for variable in chosen]
        others = [variable for variable in self.model.variables if variable.role != "cause"]
        return Stage(self.model.holding([*others, *causes]), self.selector, chosen)

    def keeping(self, is_kept: Callable[[Variable], bool]) -> "Stage":
        kept = [variable for variable in self.chosen if is_kept(self.selector.counts.terms(variable))]
        return self if kept == self.chosen else self.choosing(kept)


def _with_fine_rivals(selector: Selector, chosen: list[VariableId]) -> list[VariableId]:
    """The rough model anew, with fine thresholds on the numbers that promise most.

    A number that goes with the true one would else take its place, wherever its coarse thresholds happen to fit better.
    """
    counts = selector.counts
    has_numbers = any(block.space.can_be_refined for block in counts.blocks.values())
    if not (has_numbers and chosen and selector.add_variants and selector.options.swaps):
        return chosen
    promising = (
        variable for bound, variable in leading(selector, selector.empty, _MOST_LEADING) if bound > selector.required
    )
    numbers = [variable for variable in promising if counts.block(variable[0]).space.can_be_refined][:_MOST_REFINED]
    if len({(term.topic, term.dimension) for [term] in map(counts.terms, numbers)}) < 2:
        return chosen
    selector.add_variants(counts, numbers)
    return selector.chosen(rough_model(selector))


def _with_fine_thresholds(stage: Stage) -> Stage:
    """Settles the thresholds on the instances' numbers first. Codes would otherwise make up for a coarse one."""
    selector, chosen = stage.selector, stage.chosen
    counts, options = selector.counts, selector.options
    steps = [variable for variable in chosen if stepped(counts.terms(variable))]
    if not steps or not options.swaps:
        return stage
    others = [variable for variable in chosen if variable not in steps]
    fixed = [*selector.fixed, *map(counts.candidate, others)]
    alone = Selector(counts, fixed, replace(options, degree=1), selector.log, add_variants=selector.add_variants)
    return stage.choosing(others + alone.chosen(alone.swap(alone.fit(steps))))


def _without_tests_in_ands(study: Study, admits: Callable[[Variable], bool] | None) -> Callable[[Variable], bool]:
    """An AND with "a test was done" would be no cause, and would take the place of its other term."""
    is_done = study.testing.is_done
    return lambda terms: not (len(terms) > 1 and any(map(is_done, terms))) and (not admits or admits(terms))


def screen(
    study: Study,
    model: WorkingModel,
    spaces: Sequence[Space],
    log: Log,
    most: int = FIRST_BATCH,
    admits: Callable[[Variable], bool] | None = None,
) -> tuple[Stage, int]:
    """Counts all candidates, and then a shortlist for all rows. Gives a rough model, and the number of candidates."""
    config, engine, fitter, admits = study.config, study.engine, model.fitter, _without_tests_in_ands(study, admits)
    engine.progress.stage("Counting candidates")
    prunable = [space for space in spaces if space.prunable]
    blocks, n_candidates = screening_counts(study.store, prunable, fitter, keep_rare=config.find_protective)
    engine.progress.stage("Screening")
    fixed = list(map(fitter.candidate, model.fixed_rows))
    options = replace(SelectionOptions.of(config, required_gain(config, weighted_tests(n_candidates))), most=most)
    selector = Selector(CandidateCounts(fitter, blocks, engine.map_local), fixed, options, log, admits=admits)
    rough = rough_model(selector) if config.inject_variables_stepwise else selector.empty
    wanted = depleted(blocks, rough) if config.find_protective else set()
    spaces, chosen = selector.counts.shortlisted(shortlist(selector, rough, wanted)), selector.chosen(rough)
    del selector, blocks, rough  # the counts of all candidates are the largest thing in memory
    engine.progress.stage("Counting the shortlist")
    counts = CandidateCounts(fitter, detailed(study.store, spaces, fitter), engine.map_local)
    selector = Selector(counts, fixed, options, log, admits=admits, add_variants=Variants(study.store, study.grid).add)
    engine.progress.stage("Selecting")
    return _with_fine_thresholds(
        Stage(model, selector, []).choosing(_with_fine_rivals(selector, chosen))
    ), n_candidates.total()


def reselect(study: Study, stage: Stage, most: int, admits: Callable[[Variable], bool], thorough: bool) -> Stage:
    """Runs the rounds on the same shortlist, under the baseline that the stage's model has come to have."""
    earlier, fitter = stage.selector, stage.model.fitter
    counts = (
        earlier.counts if fitter is earlier.counts.fitter else earlier.counts.reweighted(fitter, study.engine.map_local)
    )
    selector = Selector(
        counts=counts,
        fixed=list(map(fitter.candidate, stage.model.fixed_rows)),
        options=replace(earlier.options, most=most),
        log=earlier.log,
        admits=_without_tests_in_ands(study, admits),
        add_variants=earlier.add_variants,
    )
    fit = run_rounds(selector, selector.restart(stage.chosen), thorough)
    return replace(stage, selector=selector).choosing(selector.chosen(fit))
