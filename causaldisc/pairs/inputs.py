"""A table as a search problem: the response, the inputs, and the rows that count."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from causaldisc.pairs.problem import PairProblem, pack
from causaldisc.pairs.settings import InteractionSettings
from causaldisc.runtime.arrays import Floats, Indices, Mask, Numbers
from causaldisc.runtime.errors import InputError
from causaldisc.tabular import columns
from causaldisc.tabular.encoding import PackedRows, is_binary, numeric_blocks
from causaldisc.tabular.signs import input_blocks, signed_sizes, signs_of

_MOST_STRAY_ROWS = 0.1  # the share of rows above which a third value is no slip in a binary input
_FEWEST_ROWS = 4  # one for each combination of two signs


@dataclass(frozen=True)
class Inputs:
    problem: PairProblem
    names: list[str]  # of every input, with nominal columns by level; an id is a position here
    ids: Indices  # of the problem's columns, which lack the constant inputs
    warnings: list[str]


def read_inputs(table: pl.DataFrame, settings: InteractionSettings) -> Inputs:
    target = columns.column(table, settings.target, "--target")
    event = _event(target, settings.event)
    chosen = _chosen(table, settings)
    if settings.sparse_inputs:
        chosen = _decode_levels(chosen, settings)
    used, warnings = _usable_rows(chosen, target)
    y = _response(target.filter(used), event)

    names: list[str] = []
    source, signs, values, varies = [], [], [], []
    cut = 0
    for block, block_names, block_source in input_blocks(chosen, used):
        positive, binary = signs_of(block, event is not None)
        keep = positive.any(axis=1) & ~positive.all(axis=1)
        cut += int((~binary).sum())
        names += block_names
        source.append(block_source[keep])
        varies.append(keep)
        signs.append(pack(positive[keep]))
        values.append(None if event is not None or binary.all() else signed_sizes(block[keep], binary[keep]))
    if cut and event is not None:
        warnings.append(f"{cut} inputs are not binary. Each was cut at 0 if it has both signs, or else at its median.")
    problem = PairProblem(y, event is not None, np.vstack(signs), None, np.concatenate(source))
    if not problem.pairs:
        raise InputError("--inputs: fewer than two input columns vary in the rows used, so there is no pair to search.")
    return Inputs(_with_values(problem, values, signs), names, np.flatnonzero(np.concatenate(varies)), warnings)


def _event(target: pl.Series, named: str | None) -> str | None:
    """The positive class, or None for a regression."""
    if named is None and target.dtype.is_numeric():
        return None
    event = columns.yes_label(target, is_response=True) if named is None else named
    if event is None:
        some = ", ".join(columns.labels(target)[:6])
        raise InputError(f'--target: "{target.name}" holds text ({some}). Name the positive class with --event.')
    columns.having(target, event, "--event")
    return event


def _yes_or_no(values: pl.Series) -> pl.Series:
    """Text that is only yes and no as a binary column; any other column as it is."""
    if values.dtype != pl.String or (yes := columns.yes_label(values)) is None:
        return values
    return values == yes


def _chosen(table: pl.DataFrame, settings: InteractionSettings) -> list[pl.Series]:
    """The input columns, in the order of their ids."""
    names = columns.listed(table, settings.inputs, "--inputs")
    if settings.target in names:
        raise InputError(f'--inputs: "{settings.target}" is the target. Leave it out.')
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f'--inputs: "{repeated[0]}" is listed twice. List it once.')
    if names:
        chosen = [_yes_or_no(table.get_column(name)) for name in names]
    else:
        chosen = [each for each in map(_yes_or_no, table) if columns.is_number(each) and each.name != settings.target]
    if len(chosen) < 2:
        raise InputError("--inputs: a pair needs two input columns. Text columns count only when --inputs names them.")
    return chosen


def _decode_levels(chosen: list[pl.Series], settings: InteractionSettings) -> list[pl.Series]:
    """Columns of level numbers as enums, in which a number that is no level is missing."""
    counts = list(settings.input_levels)
    if len(counts) > len(chosen):
        raise InputError(f"--input-levels: {len(counts)} numbers for {len(chosen)} inputs. Give at most one for each.")
    decoded = []
    for values, count in zip(chosen, counts + counts[-1:] * (len(chosen) - len(counts)), strict=True):
        if not columns.is_number(values):
            raise InputError(f'--sparse-inputs: "{values.name}" holds text, which needs only --inputs, not this flag.')
        codes = values.cast(pl.Float64)
        start = 0 if (codes == 0).sum() > (codes == count).sum() else 1
        levels = {float(level): str(level) for level in range(start, start + count)}
        decoded.append(codes.replace_strict(levels, default=None, return_dtype=pl.Enum(levels.values())))
    return decoded


def _usable_rows(chosen: list[pl.Series], target: pl.Series) -> tuple[Mask, list[str]]:
    """(n_rows,) the rows without a missing or stray value, and warnings about the others."""
    missing, stray = target.is_null().to_numpy().copy(), np.zeros(len(target), dtype=bool)
    gaps = Counter({target.name: target.null_count()})
    for at, block in numeric_blocks(chosen) if len(target) else ():
        absent = block.is_null().to_numpy()[None] if isinstance(block, pl.Series) else ~np.isfinite(block)
        if absent.any():
            missing |= absent.any(axis=0)
            gaps[chosen[at + int(absent.sum(axis=1).argmax())].name] = int(absent.sum(axis=1).max())
        if not isinstance(block, pl.Series) and stray.mean() <= _MOST_STRAY_ROWS:
            stray |= _strays(block, absent)
    warnings = []
    worst = 'Column "{}" has the most, {}; choose columns with --inputs.'.format(*gaps.most_common(1)[0])
    if (~missing).sum() < _FEWEST_ROWS:
        hint = f" The others lack values or hold unknown levels. {worst}" if missing.any() else ""
        raise InputError(f"Only {(~missing).sum()} rows can be used, and {_FEWEST_ROWS} are needed.{hint}")
    if missing.any():
        warnings.append(f"{missing.sum()} rows were left out for missing values or unknown levels. {worst}")
    if stray.any() and stray.mean() <= _MOST_STRAY_ROWS:
        warnings.append(f"{stray.sum()} rows were left out for a stray value in inputs that are otherwise binary.")
        missing |= stray
    return ~missing, warnings


def _strays(block: Numbers, absent: Mask) -> Mask:
    """Rows in which a column of more than two values holds something other than 0 and 1, or -1 and 1."""
    suspect = ~is_binary(block)
    block = block[suspect].astype(np.float64)
    low = np.where((block == -1).sum(axis=1) > (block == 0).sum(axis=1), -1, 0)
    rows: Mask = ((block != 1) & (block != low[:, None]) & ~absent[suspect]).any(axis=0)
    return rows


def _response(target: pl.Series, event: str | None) -> Floats:
    """(n_rows,) +1 for the `event` and -1 otherwise; without one, the centred target."""
    y = target.cast(pl.Float64).to_numpy() if event is None else np.where(columns.equals(target, event), 1.0, -1.0)
    if np.ptp(y) == 0:
        raise InputError(f'--target: "{target.name}" is the same in every row used. Choose a response that varies.')
    return y - y.mean() if event is None else y


def _with_values(problem: PairProblem, values: list[Floats | None], signs: list[PackedRows]) -> PairProblem:
    """The problem with its `values`, from a list by block that this empties. A block of None has only its signs."""
    if all(block is None for block in values):
        return problem
    # Pages are taken only as they are filled, and each block is let go once copied, so the peak is one copy.
    dense = np.empty((len(problem.source), len(problem.y)), dtype=np.float32)
    end = len(dense)
    while values:
        block, start = values.pop(), end - len(signs.pop())
        dense[start:end] = problem.dense(slice(start, end)) if block is None else block
        end = start
    return PairProblem(problem.y, False, problem.signs, dense, problem.source)
