"""The causal graph of a flat table."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from causaldisc.config.graph import DEPTH, GraphSettings
from causaldisc.graphs.impute import fill, sort_rows
from causaldisc.graphs.knowledge import Knowledge, resolve_knowledge
from causaldisc.graphs.orient import settled_arcs
from causaldisc.graphs.result import Graph
from causaldisc.graphs.structure import GraphProblem, Structure
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.tabular.mixed import Column, mixed_columns
from causaldisc.tabular.streams import imputation_stream, reversal_stream

_FEWEST_ROWS = 10
# Up to this many columns the whole graph is quick, and the local one is cut from it so that the two agree.
_SEARCHED_WHOLE = 250
# The edges at the target are only as sure as those of its neighbours' neighbours.
_LEAST_SEARCHED = 3
_REFILLS = 3  # rounds of learning a graph and drawing the missing values from it
_UNUSABLE = "is constant, or text that hardly repeats"


@contextmanager
def _without_collector() -> Iterator[None]:
    """The search remembers millions of tuples and makes no cycles, so the garbage collector would walk them in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collector()
def table_graph(
    table: pl.DataFrame,
    target: str | None,
    settings: GraphSettings,
    *,
    significance: float,
    depth: int = DEPTH,
    whole: bool = False,
    seed: int = 0,
    engine: Engine | None = None,
) -> Graph:
    """The graph within `depth` edges of `target`, or the `whole` one.

    `significance` is the chance that a column unrelated to all others gets no edge. An `engine` lends its threads.
    """
    _check_request(table, target, whole)
    knowledge = resolve_knowledge(settings, table.columns)
    # Everything downstream sees the columns by name, so their order in the file cannot matter.
    columns = sorted(table.get_columns(), key=lambda series: series.name)
    varying = {series.name: column for series, column in zip(columns, mixed_columns(columns), strict=True) if column}
    _check_varying(varying, target, knowledge)
    names = list(varying)
    numbers = {name: number for number, name in enumerate(names)}
    problem = GraphProblem(
        columns=list(varying.values()),
        level=1 - significance ** (1 / max(1, len(names) - 1)),
        required={(numbers[cause], numbers[effect]) for cause, effect in knowledge.required},
        allows=lambda cause, effect: knowledge.allows(names[cause], names[effect]),
        target=None if target is None else numbers[target],
        depth=None if whole or len(names) <= _SEARCHED_WHOLE else max(depth, _LEAST_SEARCHED),
    )
    structure = _learn(problem, seed, engine)
    arcs = structure.confirm()
    known = {arc for arc in arcs if arc in problem.required or not problem.allows(*arc[::-1])}
    # A required edge that leaves no trace in the data says nothing about the edges beside it.
    seen = {arc for arc, test in arcs.items() if test.pval <= problem.level}
    settled = known | settled_arcs(seen, known, set(filter(structure.is_close_call, arcs)))
    rows = [
        (names[cause], names[effect], (cause, effect) in settled, round(test.strength, 4), float(f"{test.pval:.3g}"))
        for (cause, effect), test in sorted(arcs.items())
    ]
    schema = {"cause": pl.String, "effect": pl.String, "directed": pl.Boolean, "strength": pl.Float64}
    edges = pl.DataFrame(rows, schema | {"pval": pl.Float64}, orient="row")
    graph = Graph(tuple(table.columns), edges, target, depth, warnings=_warnings(table, varying))
    return graph if whole else graph.local()


def _learn(problem: GraphProblem, seed: int, engine: Engine | None) -> Structure:
    """With missing values, alternate between the graph and draws from it, as in stochastic EM."""
    filled = problem.columns
    if any(len(column.missing) for column in filled):
        rng = imputation_stream(seed)
        problem = replace(problem, columns=sort_rows(filled))
        filled = fill(problem.columns, (), rng)
        for _ in range(_REFILLS):
            filled = fill(filled, Structure(problem, filled, engine).confirm(), rng)
    structure = Structure(problem, filled, engine)
    structure.improve(reversal_stream(seed))
    structure.refit_hubs(reversal_stream(seed))
    return structure


def _check_request(table: pl.DataFrame, target: str | None, whole: bool) -> None:
    if target is None and not whole:
        raise InputError("graph: there is no target. Name a column with --target, or ask for the whole graph: --all.")
    if target is not None and target not in table.columns:
        raise InputError(f'--target: "{target}" is ignored, or is an id, a time or free text. Choose another column.')
    if table.height < _FEWEST_ROWS:
        raise InputError(f"graph: the table has {table.height} rows. A graph needs at least {_FEWEST_ROWS}.")


def _check_varying(varying: dict[str, Column], target: str | None, knowledge: Knowledge) -> None:
    if target is not None and target not in varying:
        raise InputError(f'--target: "{target}" {_UNUSABLE}, so it can have no causes. Choose another column.')
    if not varying:
        raise InputError(f"graph: every column {_UNUSABLE}. Check that this is the right table.")
    if constant := sorted({name for edge in knowledge.required for name in edge} - varying.keys()):
        raise InputError(f'graph.requiredEdges: "{constant[0]}" {_UNUSABLE}. Remove its edges.')


def _warnings(table: pl.DataFrame, varying: dict[str, Column]) -> tuple[str, ...]:
    if not (unused := sorted(set(table.columns) - varying.keys())):
        return ()
    shown = ", ".join(f'"{name}"' for name in unused[:5]) + (f" and {len(unused) - 5} more" if len(unused) > 5 else "")
    return (f"Left out of the graph, since each {_UNUSABLE}: {shown}.",)
