"""From a table to its strongest pairs, and a statement of what the search could have missed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from causaldisc.pairs.exact import exact_cost, search_exactly
from causaldisc.pairs.inputs import Inputs, read_inputs
from causaldisc.pairs.leaders import Leaders
from causaldisc.pairs.problem import PairProblem
from causaldisc.pairs.settings import InteractionSettings
from causaldisc.pairs.significance import pvalues
from causaldisc.pairs.xyz import POWER, ProjectionPlan, plan_search, search_by_projection
from causaldisc.runtime.arrays import Indices
from causaldisc.tabular.streams import projection_stream

_QUICK = 4e9  # nanoseconds by `exact_cost`: a search this quick is not worth the risk of missing a pair
_NOTEWORTHY = 0.05  # a pair that is not listed gets a warning below this corrected p-value


@dataclass(frozen=True)
class InteractionsResult:
    interactions: pl.DataFrame
    info: pl.DataFrame  # one row
    coverage: str  # what the search could have missed
    warnings: list[str]
    folder: Path | None = None  # where the files went, if any were written


@dataclass(frozen=True)
class BestPairs:
    pairs: Indices  # (n_pairs, 2) inputs, best first
    plan: ProjectionPlan | None  # None where the search was exact
    most_opposed: Indices  # the pair that agrees least, if it was seen and not asked for


def _either_sign(problem: PairProblem, settings: InteractionSettings) -> bool:
    return settings.both_signs or not problem.classification


def search(problem: PairProblem, settings: InteractionSettings, seed: int) -> BestPairs:
    """The best pairs, by the method that the settings name, or else by the cheaper one."""
    rng = projection_stream(seed)
    either_sign = _either_sign(problem, settings)
    board, opposed = Leaders(settings.max_num_interactions, 0 if either_sign else 1), Leaders(1, -1)
    forced = settings.method == "xyz" or (settings.method == "auto" and settings.num_projections is not None)
    if forced or (settings.method == "auto" and exact_cost(problem) > _QUICK):
        plan = plan_search(problem, settings, either_sign, rng)
        # Lopsided columns, or a low strength, can make projecting the slower way.
        if forced or plan.cost < exact_cost(problem):
            search_by_projection(problem, plan, board, rng)
            return BestPairs(board.pairs, plan, opposed.pairs)
    search_exactly(problem, [board] if either_sign else [board, opposed])
    return BestPairs(board.pairs, None, opposed.pairs)


def find_interactions(table: pl.DataFrame, settings: InteractionSettings, seed: int) -> InteractionsResult:
    inputs = read_inputs(table, settings)
    problem, warnings = inputs.problem, list(inputs.warnings)
    best = search(problem, settings, seed)
    plan = best.plan
    for pair in _table(inputs, best.most_opposed, either_sign=True).filter(pl.col("pval") < _NOTEWORTHY).to_dicts():
        warnings.append(
            f"The product of {pair['variable1']} and {pair['variable2']} opposes the event in {pair['strength']:.0%} "
            "of the rows. Add --both-signs to list such pairs."
        )
    if plan and plan.power(settings.strength) < POWER:
        warnings.append(f"{plan.projections} projections are too few to be sure. Leave out --num-projections.")
    info = {
        "rowsRead": table.height,
        "rowsUsed": len(problem.y),
        "inputs": len(problem.source),
        "pairs": problem.pairs,
        "task": "classification" if problem.classification else "regression",
        "method": "xyz" if plan else "exact",
        "projections": plan.projections if plan else None,
        "rowsPerProjection": plan.depth if plan else None,
        "statedStrength": settings.strength if plan else None,
        "findProbability": plan.power(settings.strength) if plan else 1.0,
        "seed": seed,
    }
    pairs = _table(inputs, best.pairs, _either_sign(problem, settings))
    strong = pairs.filter(pl.col("strength") >= settings.min_interaction_probability)
    if hidden := (pairs["pval"][strong.height :] < _NOTEWORTHY).sum():
        warnings.append(f"{hidden} pair(s) that stand out from chance are below --min-interaction-probability.")
    return InteractionsResult(strong, pl.DataFrame([info]), _coverage(problem, settings, plan), warnings)


def _table(inputs: Inputs, pairs: Indices, either_sign: bool) -> pl.DataFrame:
    """The rows of `interactions.csv` for `pairs`, (n_pairs, 2), strongest first."""
    problem, rows = inputs.problem, len(inputs.problem.y)
    moments = problem.moments(pairs[:, 0], pairs[:, 1])
    size = np.abs(moments) if either_sign else moments
    frame: dict[str, object] = {}
    for side, ids in enumerate(inputs.ids[pairs].T, 1):
        frame |= {f"variable{side}": pl.Series([inputs.names[i] for i in ids], dtype=pl.String), f"id{side}": ids}
    frame |= {
        "strength": np.rint(rows * (1 + size) / 2) / rows if problem.classification else size,
        "pval": pvalues(problem, pairs, either_sign),
        "sign": np.where(either_sign & (moments < 0), -1, 1),
    }
    return pl.DataFrame(frame).sort("strength", "id1", "id2", descending=[True, False, False])


def _coverage(problem: PairProblem, settings: InteractionSettings, plan: ProjectionPlan | None) -> str:
    if plan is None:
        text = f"All {problem.pairs:,} pairs were measured."
    else:
        measure = "strength" if problem.classification else "sign agreement (weighted by the response)"
        weaker = [round(0.5 + (settings.strength - 0.5) * part, 2) for part in (2 / 3, 1 / 3)]
        text = (
            f"{plan.projections:,} projections find a pair of {measure} {settings.strength:g} with probability "
            f"{plan.power(settings.strength):.3f}. Weaker pairs may be missing: the chance is "
            + " and ".join(f"{plan.power(share):.2f} at {share:g}" for share in weaker)
            + ". Lower --strength, or use --method exact, to find them."
        )
    if not _either_sign(problem, settings):
        text += " Pairs whose product opposes the event are listed only with --both-signs."
    return text
