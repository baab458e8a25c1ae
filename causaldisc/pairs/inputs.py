"""A table as a search problem: which rows count, and what sign each cell has."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from causaldisc.pairs.problem import Problem, pack
from causaldisc.pairs.settings import InteractionSettings
from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping import columns
from causaldisc.subgrouping.arrays import Floats, Ints, Mask

Block = npt.NDArray[Any]  # (columns, rows), in the table's own number type
_BLOCK_CELLS = 2**21
_MOST_STRAY_ROWS = 0.1
_MOST_TEXT_LEVELS = 10_000
_FEWEST_ROWS = 4


@dataclass(frozen=True)
class Inputs:
    problem: Problem
    names: list[str]  # of every input, with nominal columns by level; an id is a position here
    ids: Ints  # of the problem's columns, which lack the constant inputs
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
    for block, block_names, block_source in _blocks(chosen, used):
        positive, binary = _signs(block, event is not None)
        keep = positive.any(axis=1) & ~positive.all(axis=1)
        cut += int((~binary).sum())
        names += block_names
        source.append(block_source[keep])
        varies.append(keep)
        signs.append(pack(positive[keep]))
        values.append(None if event is not None or binary.all() else _standardised(block[keep], binary[keep]))
    if cut and event is not None:
        warnings.append(f"{cut} inputs are not binary. Each was cut at 0 if it has both signs, or else at its median.")
    problem = Problem(y, event is not None, np.vstack(signs), None, np.concatenate(source))
    if not problem.pairs:
        raise InputError("--inputs: fewer than two input columns vary in the rows used, so there is no pair to search.")
    return Inputs(_with_values(problem, values, signs), names, np.flatnonzero(np.concatenate(varies)), warnings)


def _event(target: pl.Series, named: str | None) -> str | None:
    """The positive class, or None for a regression."""
    if named is None and target.dtype.is_numeric():
        return None
    event = columns.plain_positive(target) if named is None else named
    if event is None:
        some = ", ".join(columns.labels(target)[:6])
        raise InputError(f'--target: "{target.name}" holds text ({some}). Name the positive class with --event.')
    columns.having(target, event, "--event")
    return event


def _yes_or_no(values: pl.Series) -> pl.Series:
    """Text that is only yes and no as a binary column; any other column as it is."""
    if values.dtype != pl.String or (yes := columns.plain_positive(values)) is None:
        return values
    return values == yes


def _chosen(table: pl.DataFrame, settings: InteractionSettings) -> list[pl.Series]:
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


def _runs(chosen: list[pl.Series]) -> Iterator[tuple[int, Block | pl.Series]]:
    """In order, with their first position: neighbouring numeric columns as blocks, and each nominal one alone."""
    width, at = max(1, _BLOCK_CELLS // max(1, len(chosen[0]))), 0
    for numeric, group in groupby(chosen, columns.is_number):
        run = list(group)
        for start in range(0, len(run), width if numeric else 1):
            if numeric:
                block = pl.DataFrame(run[start : start + width]).to_numpy().T
                yield at + start, block.astype(np.float64) if block.dtype == object else block
            else:
                yield at + start, run[start]
        at += len(run)


def _usable_rows(chosen: list[pl.Series], target: pl.Series) -> tuple[Mask, list[str]]:
    missing, stray = target.is_null().to_numpy().copy(), np.zeros(len(target), dtype=bool)
    gaps = Counter({target.name: target.null_count()})
    for at, block in _runs(chosen) if len(target) else ():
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


def _two_valued(block: Block) -> Mask:
    low, high = np.fmin.reduce(block, axis=1)[:, None], np.fmax.reduce(block, axis=1)[:, None]
    inside: Mask = ((block > low) & (block < high)).any(axis=1)
    return ~inside


def _strays(block: Block, absent: Mask) -> Mask:
    """Rows in which a column of more than two values holds something other than 0 and 1, or -1 and 1."""
    suspect = ~_two_valued(block)
    block = block[suspect].astype(np.float64)
    low = np.where((block == -1).sum(axis=1) > (block == 0).sum(axis=1), -1, 0)
    rows: Mask = ((block != 1) & (block != low[:, None]) & ~absent[suspect]).any(axis=0)
    return rows


def _response(target: pl.Series, event: str | None) -> Floats:
    y = target.cast(pl.Float64).to_numpy() if event is None else np.where(columns.equals(target, event), 1.0, -1.0)
    if np.ptp(y) == 0:
        raise InputError(f'--target: "{target.name}" is the same in every row used. Choose a response that varies.')
    return y - y.mean() if event is None else y


def _blocks(chosen: list[pl.Series], used: Mask) -> Iterator[tuple[Block, list[str], Ints]]:
    """The used rows as blocks, with each column's name and source; a nominal column gives one for each level."""
    for at, block in _runs(chosen):
        if not isinstance(block, pl.Series):
            names = [each.name for each in chosen[at : at + len(block)]]
            yield block if used.all() else block[:, used], names, np.arange(at, at + len(block))
            continue
        text = block.filter(used).cast(pl.String)
        levels = block.dtype.categories.to_list() if isinstance(block.dtype, pl.Enum) else columns.labels(text)
        if len(levels) > _MOST_TEXT_LEVELS and not isinstance(block.dtype, pl.Enum):
            raise InputError(f'--inputs: "{block.name}" has over {_MOST_TEXT_LEVELS:,} levels. Leave ids out.')
        codes = text.cast(pl.Enum(levels)).to_physical().to_numpy()
        width = max(1, _BLOCK_CELLS // len(codes))
        for start in range(0, len(levels), width):
            names = [f"{block.name}={level}" for level in levels[start : start + width]]
            yield codes == np.arange(start, start + len(names))[:, None], names, np.full(len(names), at)


def _signs(block: Block, classification: bool) -> tuple[Mask, Mask]:
    """Which cells count as positive, and which columns are binary."""
    binary = _two_valued(block)
    positive = block > block.min(axis=1, keepdims=True)
    if not binary.all():
        rest = block[~binary].astype(np.float64)
        if classification:
            centre = np.zeros(len(rest))
            one_sided = (rest.min(axis=1) >= 0) | (rest.max(axis=1) <= 0)
            centre[one_sided] = np.median(rest[one_sided], axis=1)
        else:
            centre = rest.mean(axis=1)
        # Where the median is the highest value, that value is the positive side.
        positive[~binary] = (rest > centre[:, None]) | (rest == rest.max(axis=1, keepdims=True))
    return positive, binary


def _standardised(block: Block, binary: Mask) -> Block:
    """Binary columns as ±1, and the others with mean 0 and variance 1."""
    centred = block - block.mean(axis=1, keepdims=True, dtype=np.float64)
    scaled: Block = np.where(binary[:, None], np.sign(centred), centred / centred.std(axis=1, keepdims=True))
    return scaled.astype(np.float32)


def _with_values(problem: Problem, values: list[Block | None], signs: list[Block]) -> Problem:
    if all(block is None for block in values):
        return problem
    # Pages are taken only as they are filled, and each block is let go once copied, so the peak is one copy.
    dense = np.empty((len(problem.source), len(problem.y)), dtype=np.float32)
    end = len(dense)
    while values:
        block, start = values.pop(), end - len(signs.pop())
        dense[start:end] = problem.dense(slice(start, end)) if block is None else block
        end = start
    return Problem(problem.y, False, problem.signs, dense, problem.source)
