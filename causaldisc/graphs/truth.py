"""Compare a graph with a known one."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from causaldisc.graphs.relatives import relations
from causaldisc.graphs.result import Graph
from causaldisc.runtime.errors import InputError, suggest

_STRANGER = 4  # LOCANET's cost of a node that is a relative in only one of the two graphs


@dataclass(frozen=True)
class Accuracy:
    """A right arrow earns 1 and an undirected true edge a half. `locanet` is 0 at best, and None without a target."""

    precision: float
    recall: float
    f1: float
    locanet: float | None


def accuracy(graph: Graph, truth: pl.DataFrame) -> Accuracy:
    """Score `graph` against the `cause` and `effect` columns of `truth`, cut to the same depth if it is local."""
    known = replace(graph, edges=truth.select("cause", "effect", directed=True))
    arcs = set((known if graph.whole else known.local()).edges.select("cause", "effect").iter_rows())
    learned = set(graph.edges.select("cause", "effect", "directed").iter_rows())
    credit = sum(
        (cause, effect) in arcs if directed else ((cause, effect) in arcs or (effect, cause) in arcs) / 2
        for cause, effect, directed in learned
    )
    return Accuracy(
        precision=credit / max(len(learned), 1),
        recall=credit / max(len(arcs), 1),
        f1=2 * credit / max(len(learned) + len(arcs), 1),
        locanet=None if graph.target is None else _locanet(graph, known.edges, graph.target),
    )


def _locanet(graph: Graph, truth: pl.DataFrame, target: str) -> float:
    """The mean edit distance, over the nodes, between their learned and their true relation to the target."""
    true = relations(truth, target, graph.depth)
    learned = dict(graph.relatives.select("variable", "relation").iter_rows())
    mistaken = sum(
        min(_edit_distance(learned[node], path) for path in true[node]) for node in learned.keys() & true.keys()
    )
    return (mistaken + _STRANGER * len(learned.keys() ^ true.keys())) / max(len(graph.nodes) - 1, 1)


def _edit_distance(one: str, other: str) -> int:
    costs = list(range(len(other) + 1))
    for letter in one:
        above, costs = costs, [costs[0] + 1]
        for index, rival in enumerate(other):
            costs.append(min(above[index] + (letter != rival), above[index + 1] + 1, costs[index] + 1))
    return costs[-1]


def read_truth(source: Path | pl.DataFrame, graph: Graph) -> pl.DataFrame:
    """The edges of a frame or CSV with the columns `cause` and `effect`, or of a `.localgraph` file."""
    place = f"--truth {source}" if isinstance(source, Path) else "truth"
    try:
        if isinstance(source, Path) and source.suffix == ".localgraph":
            edges = _parse_localgraph(source.read_text("utf-8-sig"), graph, place)
        else:
            edges = pl.read_csv(source.read_bytes(), infer_schema=False) if isinstance(source, Path) else source
    except (OSError, UnicodeError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{place}: cannot be read ({reason}). Give a CSV of edges or a .localgraph file.") from None
    if not {"cause", "effect"} <= set(edges.columns):
        raise InputError(f'{place}: the columns are {", ".join(edges.columns[:8])}. It needs "cause" and "effect".')
    edges = edges.select(pl.col("cause", "effect").cast(pl.String)).drop_nulls()
    if unknown := sorted({*edges["cause"], *edges["effect"]}.difference(graph.nodes)):
        raise InputError(f'{place}: "{unknown[0]}" is not a node of the graph.{suggest(unknown[0], graph.nodes)}')
    return edges


def _parse_localgraph(text: str, graph: Graph, place: str) -> pl.DataFrame:
    names = {str(number): node for node, number in graph.numbers().items()}
    edges = []
    for row, line in enumerate(text.splitlines(), 1):
        words = line.replace(":", " ", 1).split()
        if wrong := [word for word in words if word not in names]:
            raise InputError(f'{place}, line {row}: "{wrong[0]}" is not the number of a node. Write lines as "0: 1 5".')
        edges += [(names[parent], names[words[0]]) for parent in words[1:]]
    return pl.DataFrame(edges, {"cause": pl.String, "effect": pl.String}, orient="row")
