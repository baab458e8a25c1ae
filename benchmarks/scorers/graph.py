"""The edges of a whole graph (`cause`, `effect`, `directed`) against the true ones (`cause`, `effect`)."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class GraphScore:
    """An arrow earns 1 if it points the right way. An undirected true edge earns a half."""

    precision: float
    recall: float
    f1: float
    edges: int
    false: int  # edges between two nodes that the truth does not join


def score(edges: pl.DataFrame, truth: pl.DataFrame) -> GraphScore:
    rows = edges.select("cause", "effect", "directed").rows()
    arrows = {(cause, effect) for cause, effect, directed in rows if directed}
    lines = {frozenset((cause, effect)) for cause, effect, directed in rows if not directed}
    if lines & set(map(frozenset, arrows)):
        raise ValueError("A pair is listed both as directed and as undirected.")
    true_arrows = set(truth.select("cause", "effect").rows())
    joined = set(map(frozenset, true_arrows))
    credit, count = len(arrows & true_arrows) + len(lines & joined) / 2, len(arrows) + len(lines)
    return GraphScore(
        precision=credit / max(count, 1),
        recall=credit / max(len(true_arrows), 1),
        f1=2 * credit / max(count + len(true_arrows), 1),
        edges=count,
        false=sum(frozenset(edge) not in joined for edge in (*arrows, *lines)),
    )
