"""The events that a design needs read, and which of them it hides."""

from causaldisc.cohort.design import ALL_TIME, BIRTH, EARLIER, TARGET, Design, holding_object
from causaldisc.config.selections import Limits
from causaldisc.data.reading import Request, Tests, column_name
from causaldisc.data.selections import Matcher


def _hiding(design: Design, name: str) -> list[Tests]:
    """The ignoreEvents of one object: any selection of a dimension will do, and every dimension must match."""
    dimensions: dict[str, list[Matcher]] = {}
    for test in design.ignored:
        if test.ref.object == name and not test.selection.is_whole:
            dimensions.setdefault(test.ref.dimension, []).append(test)
    return [tuple(tests) for tests in dimensions.values()]


def _timeless(design: Design) -> Tests:
    return tuple(test for test in design.target if test.ref != design.database.time_of(design.object))


def _is_in_reach(design: Design) -> bool:
    """Whether nothing but time would keep the target from explaining itself, and time does not."""
    return design.mode == "fixed" or (design.config.margin_included and not design.config.margin)


def hidden_target(design: Design) -> Tests:
    """The events that pass all of these tests are hidden for being the target. With no test, none is."""
    return design.primary or (_timeless(design) if _is_in_reach(design) else ())


def request_for(design: Design, name: str) -> Request:
    """Which events of one object are read, which are hidden from the search, and which go into marked streams."""
    config, database = design.config, design.database
    below_model = [above for above in database.lineage(name) if not database.is_static(above)]
    of_object = config.independent_event_constraints.get(name, Limits())
    limits = [
        database.limits(
            config.independent_event_from_date, config.independent_event_to_date, "independentEventFromDate"
        ),
        database.limits(of_object.start, of_object.to, "independentEventConstraints"),
    ]
    request = Request(
        required=tuple(test for test in design.required if test.ref.object in below_model),
        hiding=[entry for above in below_model if (entry := _hiding(design, above))],
        limits=(max(first for first, _ in limits), min(last for _, last in limits)),
        shows_end=design.infers_end,
    )
    for mark, tests in design.marks.items():
        if holding_object(database, tests) == name:
            request.marks[mark] = tests
    request.facts = request.marks.get(BIRTH, ())
    if name == design.object:
        request.marks[TARGET] = design.target + design.space
        if design.period != ALL_TIME:
            request.marks[EARLIER] = design.primary or _timeless(design)
        if hidden := hidden_target(design):
            request.hiding.append([(test,) for test in hidden])
        if _is_in_reach(design) and design.space:  # the absence of another event of the space would give it away
            request.hiding.append([(test,) for test in design.space])
    request.refs = {column_name(name, test.ref): test.ref for test in request.tests()}
    return request


def design_requests(design: Design) -> dict[str, Request]:
    names = [*(design.timed_objects if design.is_timed else []), design.object]
    return {name: request_for(design, name) for name in dict.fromkeys(names) if not design.database.is_static(name)}
