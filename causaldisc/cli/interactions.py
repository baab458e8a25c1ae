"""The `interactions` command."""

from typing import Annotated, Any

import typer

import causaldisc
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, with_options
from causaldisc.pairs.settings import InteractionSettings as Default
from causaldisc.runtime.errors import InputError


@with_options
def interactions(
    input: InputArgument,
    options: dict[str, Any],
    event: Annotated[str | None, typer.Option(metavar="LABEL", help="The positive class. Without: regression.")] = None,
    inputs: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Default: all numeric columns.")] = None,
    sparse_inputs: Annotated[bool, typer.Option("--sparse-inputs", help="The inputs hold level numbers.")] = False,
    input_levels: Annotated[str, typer.Option(metavar="2,3", help="Levels of each input; the last repeats.")] = "",
    method: Annotated[str, typer.Option(help="exact, xyz, or auto: exact where that is quick.")] = Default.method,
    strength: Annotated[float, typer.Option(help="xyz finds such a pair 99 times in 100.")] = Default.strength,
    both_signs: Annotated[bool, typer.Option("--both-signs", help="Also pairs that oppose the event.")] = False,
    num_pairs: Annotated[int, typer.Option(help="Pairs sampled to plan xyz; 0 chooses.")] = Default.num_pairs,
    num_projections: Annotated[int | None, typer.Option(help="Default: as many as --strength takes.")] = None,
    max_num_interactions: Annotated[int, typer.Option(help="How many pairs to keep.")] = Default.max_num_interactions,
    max_distance: Annotated[
        float, typer.Option(help="Rows of a projection on which a candidate may be wrong.")
    ] = Default.max_distance,
    min_interaction_probability: Annotated[
        float, typer.Option(help="The least strength to list.")
    ] = Default.min_interaction_probability,
) -> None:
    """Find the strongest pairs among very many columns."""
    try:
        levels = [int(part) for part in input_levels.split(",") if part]
    except ValueError:
        raise InputError(
            f'--input-levels: "{input_levels}" is no list of whole numbers. Write it like 2,3,5.'
        ) from None
    result = causaldisc.interactions(
        input,
        event,
        inputs=inputs or (),
        sparse_inputs=sparse_inputs,
        input_levels=levels,
        method=method,
        strength=strength,
        both_signs=both_signs,
        num_pairs=num_pairs,
        num_projections=num_projections,
        max_num_interactions=max_num_interactions,
        max_distance=max_distance,
        min_interaction_probability=min_interaction_probability,
        **options,
    )
    console.warn(result.warnings)
    pairs, info = result.interactions, result.info.row(0, named=True)
    console.show(pairs, f"Strongest pairs ({info['task']})", most=10)
    console.say(f"Pairs that stand out from chance (pval under 0.05): {(pairs['pval'] < 0.05).sum() or 'none'}.")
    console.say(f"Rows read: {info['rowsRead']:,}, used: {info['rowsUsed']:,}. {result.coverage}")
    console.say(f"Results: {result.folder}")
