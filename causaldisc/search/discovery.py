"""The whole search, from index rows and spaces to the variables that stand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import Role
from causaldisc.search.baseline import baseline_design
from causaldisc.search.checks import within_limits, without_idle_groups, without_weak
from causaldisc.search.diagnostics import Diagnostics, diagnose
from causaldisc.search.exact import judge_on_exact_time, with_exact_alternatives
from causaldisc.search.exact_time import ExactModel, exact_model, exact_time
from causaldisc.search.given import given_groups, given_variables
from causaldisc.search.options import ALONE, MOST_CAUSES, Log, Manner
from causaldisc.search.runners_up import runners_up
from causaldisc.search.signs import early_signs
from causaldisc.search.sorting import sort_variables
from causaldisc.search.timing import check_timing
from causaldisc.search.windows import WindowFinder
from causaldisc.search.working_model import ModelVariable, WorkingModel, unadjusted_model, variables_at
from causaldisc.study.study import Study
from causaldisc.study.suspects import reported_variables
from causaldisc.variables.evaluator import TermEvaluator, Variable
from causaldisc.variables.spaces import Space


@dataclass(frozen=True)
class Selection:
    """What a search leaves standing."""

    study: Study  # in which the signs' events are no activity
    model: WorkingModel  # without the signs
    scoring_model: WorkingModel  # as it is saved: with the signs, and with g multiplying every variable alike
    evaluator: TermEvaluator  # of the model's terms, its groups' and the signs'
    signs: Sequence[ModelVariable] = ()
    group_of: Mapping[Variable, int] = field(default_factory=dict)  # of each marker among the model's variables
    n_candidates: int = 0
    required: float = 0.0
    log: Log = field(default_factory=Log)
    diagnostics: Mapping[Variable, Diagnostics] = field(default_factory=dict)
    ties: Mapping[Variable, Sequence[Variable]] = field(default_factory=dict)  # as in `Judgement`
    runners_up: Sequence[ModelVariable] = ()
    exact: ExactModel | None = None  # the same model on exact time, unless targets are no events or cases are matched
    is_judged_exactly: bool = False  # whether the gains are those on exact time
    warnings: tuple[str, ...] = ()


def _starting_model(study: Study, cohort: Cohort, spaces: Sequence[Space]) -> tuple[WorkingModel, TermEvaluator]:
    """The variables and groups that the config gives, with a rough baseline."""
    given, groups = given_variables(study, cohort.rows, spaces), given_groups(study.config)
    evaluator = TermEvaluator(study.dictionary, [*(terms for terms, _ in given), *groups.values()])
    model = unadjusted_model(baseline_design(study, cohort.rows), variables_at(evaluator, cohort.rows, given))
    return (model.with_groups(groups, evaluator) if groups else model), evaluator


def _with_roles(
    study: Study, model: WorkingModel, numbers: Mapping[Variable, int]
) -> tuple[WorkingModel, dict[Variable, int]]:
    """Names the markers that kept a term of their own, and gives the group of each.

    An event with no order in time may have followed the target, so it is a marker, in a group of its own. That a test
    was done is only adjusted for.
    """
    group_of, next_number = {}, max([0, *numbers.values()]) + 1
    for cause in model.having("cause"):
        if cause.terms in numbers:
            group_of[cause.terms] = numbers[cause.terms]
        elif any(term.window is None and not study.database.is_static(term.object) for term in cause.terms):
            group_of[cause.terms], next_number = next_number, next_number + 1
    roles: dict[Variable, Role] = dict.fromkeys(group_of, "marker")
    roles |= {v.terms: "adjustment" for v in model.having("cause") if any(map(study.testing.is_done, v.terms))}
    variables = [replace(variable, role=roles.get(variable.terms, variable.role)) for variable in model.variables]
    return model.holding(variables), {terms: k for terms, k in group_of.items() if roles[terms] == "marker"}


def _scoring_model(model: WorkingModel, signs: Sequence[ModelVariable]) -> WorkingModel:
    if not model.having("cause", "marker") and not signs:
        return model
    return model.holding([*model.variables, *signs]).refitted(roughly=True, free_powers=False)


def refit(study: Study, cohort: Cohort) -> Selection:
    """Fits just the variables of the config's finalVariableSet."""
    study.engine.progress.stage("Adjusting")
    given = study.config.final_variable_set or ()
    study = study.without_activity_of([term for each in given if each.role == "sign" for term in each.terms])
    model, evaluator = _starting_model(study, cohort, ())
    signs = model.having("sign")
    model, time = model.without(*signs).refitted(), exact_time(study, cohort.risk)
    scoring_model = _scoring_model(model, signs)
    others = [*(sign.terms for sign in signs), *reported_variables(study.design, study.store)]
    return Selection(
        study=study,
        model=model,
        scoring_model=scoring_model,
        exact=exact_model(time, model, others) if time else None,
        is_judged_exactly=bool(time and cohort.sampling),
        evaluator=evaluator,
        signs=signs,
        group_of={variable.terms: variable.group or 1 for variable in given if variable.role == "marker"},
    )


def select(study: Study, cohort: Cohort, spaces: Sequence[Space], manner: Manner = ALONE) -> Selection:
    """Searches the spaces for the target's causes, and for what only marks or heralds it."""
    progress, log = study.engine.progress, Log()
    progress.stage("Adjusting")
    start = _starting_model(study, cohort, spaces)[0].refitted(roughly=True)
    stage, grouping, triage, precedence, n_candidates = sort_variables(study, spaces, start, log, manner)
    required = stage.selector.required
    evaluator = TermEvaluator(
        study.dictionary, [*(v.terms for v in stage.model.variables), *stage.model.groups.values()]
    )
    model = without_idle_groups(precedence.without_later(stage.model, evaluator), evaluator, required, log)
    time, suspects = exact_time(study, cohort.risk), reported_variables(study.design, study.store)
    exact, ties = None, dict[Variable, Sequence[Variable]]()
    if time and cohort.sampling:
        progress.stage("Judging on exact time")
        stage, exact, ties = judge_on_exact_time(
            replace(stage, model=model), time, triage, suspects, not cohort.sampling.moved, manner.is_brief
        )
        model, evaluator = stage.model, exact.evaluator
    model = check_timing(study, cohort, model, exact.model if exact else None, evaluator, log)
    exact = exact and exact.following(model)
    judged = exact.model if exact else None
    model = without_weak(model, judged, study.config, required, bool(cohort.risk), log, manner.is_timely)
    diagnostics = diagnose(study, stage.selector, model, stage.chosen)
    diagnostics = with_exact_alternatives(diagnostics, exact.time, model) if exact else diagnostics
    model, group_of = _with_roles(study, model, grouping.numbers)
    signs = early_signs(model, cohort.risk, study.grid, log) if cohort.risk and manner.has_signs else []
    if (without_signs := study.without_activity_of([term for sign in signs for term in sign.terms])) is not study:
        # As activity, the signs' events would take a part of the causes' effect, as the signs themselves would.
        study, time = without_signs, time and time.of(without_signs)
        model = model.on_rows(study, model.rows, evaluator).refitted()
        signs = [cause for cause in model.having("cause") if any(cause.terms == sign.terms for sign in signs)]
        exact = exact_model(time, model, exact.covered) if exact and time else None
    finder = WindowFinder(study, cohort, evaluator, precedence, required, log, manner.is_timely)
    if signs:
        moved = finder.of_signs(model, exact, signs)
        ties, diagnostics = moved.ties(ties), moved.diagnostics(diagnostics, stage.selector.counts, study.config)
        signs = moved.model.having("sign")
        model = moved.model.without(*signs).refitted()
        exact = moved.exact and moved.exact.following(model).refitted()
    moved = finder.of_causes(model, exact and exact.following(model))
    ties, diagnostics = moved.ties(ties), moved.diagnostics(diagnostics, stage.selector.counts, study.config)
    scoring_model = within_limits(_scoring_model(moved.model, signs), study.config, log)
    model = moved.model.without(*(c for c in moved.model.having("cause") if c not in scoring_model.variables))
    if exact := moved.exact:
        exact = exact.following(model)
    elif time:
        exact = exact_model(time, model, [*(sign.terms for sign in signs), *suspects])
    warning = f"The search stopped at the limit of {MOST_CAUSES} causes. Raise significance."
    return Selection(
        study=study,
        model=model,
        scoring_model=scoring_model,
        evaluator=evaluator,
        signs=signs,
        group_of=group_of,
        n_candidates=n_candidates,
        required=required,
        log=log,
        diagnostics=diagnostics,
        ties=ties,
        runners_up=runners_up(stage.selector, model, signs),
        exact=exact,
        is_judged_exactly=bool(time and cohort.sampling),
        warnings=(*precedence.warnings, *[warning] * (len(stage.chosen) >= MOST_CAUSES)),
    )
