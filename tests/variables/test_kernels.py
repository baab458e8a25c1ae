"""The compiled loops, against a naive one."""

import itertools
import statistics
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causaldisc.config.documents import validated
from causaldisc.config.settings import Config
from causaldisc.config.units import DAY
from causaldisc.config.windows import WindowGrid
from causaldisc.data.events import Events, arrange
from causaldisc.variables import series
from causaldisc.variables.aggregations import WindowAggregation, shard_aggregates, shard_bitmaps
from causaldisc.variables.any_windows import shard_holding
from causaldisc.variables.batches import TermAddress, TermBatch
from causaldisc.variables.bitmaps import Shape, TermBitmap
from causaldisc.variables.cells import code_map
from causaldisc.variables.exposure import shard_exposure

INSTANCES = 3
MEMBERS = [{0}, {1}, {2}, {0, 1}]  # the codes of each cell; code 3 has none
THRESHOLDS = [1, 2, 4]
NAIVE = {
    "COUNT": len,
    "SUM": sum,
    "AVG": statistics.fmean,
    "MIN": min,
    "MAX": max,
    "VAR": lambda values: statistics.variance(values) if len(values) > 1 else np.nan,
    "STDEV": lambda values: statistics.stdev(values) if len(values) > 1 else np.nan,
    "QUANTILE": lambda values: np.quantile(values, 0.3),
    "COUNTDISTINCT": lambda values: len(set(values)),
    "LAST": lambda values: values[-1],
}
# Times fall on whole days or one tick to either side, which is where windows end.
times = st.builds(lambda day, tick: day * DAY + tick, st.integers(-6, 6), st.sampled_from([0, 0, -1, 1]))
instances = st.integers(0, INSTANCES - 1)
events = st.lists(st.tuples(instances, times, st.sampled_from([0.5, 1, 2, 3, np.nan]), st.integers(0, 3)), max_size=40)
rows = st.lists(st.tuples(instances, times), min_size=1, max_size=8).map(sorted)
quick = settings(deadline=None, derandomize=True, max_examples=60, database=None)


def shard_of(listed):
    owner, time, value, code = (
        np.array([e[k] for e in listed], t) for k, t in enumerate((np.int32, int, float, np.uint16))
    )
    starts, time, order = arrange(owner, None, time, INSTANCES)
    order = slice(None) if order is None else order
    return {"events": Events(starts, time, 1, {("code",): code[order], "value": value[order]})}


def aggregation_of(margin=0, included=False, upper=False, **how):
    bins = {"binBoundariesInBaseUnits": [[-5, -3, -2, 0]], "upperBinBoundaryIncluded": upper}
    keys = {
        "predictOnRelativeTimeWithMarginOf": margin,
        "marginIncluded": included,
        "relativeTimeAttributeConfiguration": bins,
    }
    grid = WindowGrid(validated(Config, {"objects": [{"name": "A"}], **keys}, "config"))
    pairs = np.array([(code, cell) for cell, codes in enumerate(MEMBERS) for code in codes]).T
    cells = *code_map(*pairs, 4), len(MEMBERS), np.array([THRESHOLDS], float)
    return WindowAggregation("events", ("code",), *cells, tuple(grid.ages(grid.windows)), **how), grid.windows


def naive(listed, row, cell, window, included=False, upper=False):
    """The values of the events in a window, oldest first."""
    far, near = (None if edge is None else edge * DAY for edge in window)
    inside = []
    for owner, time, value, code in listed:
        relative = time - row[1]
        is_early = relative <= near if included else relative < near
        is_recent = far is None or (relative > far if upper else relative >= far)
        if owner == row[0] and code in MEMBERS[cell] and is_early and is_recent:
            inside.append((time, np.nan_to_num(value, nan=-1), value))
    return [value for *_, value in sorted(inside)]


def aggregates_of(listed, at, aggregation):
    """(n_rows, n_cells, n_windows)"""
    owner, time = np.array(at).T
    [known] = shard_aggregates(shard_of(listed), owner.astype(np.int32), time.copy(), np.arange(len(at)), [aggregation])
    results = np.full((len(at), aggregation.cells, aggregation.shape.windows), np.nan)
    results[known.rows, known.cells, known.windows] = known.values
    return results


def bitmap_of(listed, at, aggregation):
    owner, time = np.array(at).T
    return shard_bitmaps(shard_of(listed), owner.astype(np.int32), time.copy(), [aggregation])[0]


@quick
@given(events, rows, st.integers(0, 2), st.booleans(), st.booleans())
def test_counts_in_windows(listed, at, margin, included, upper):
    aggregation, windows = aggregation_of(margin, included, upper)
    bitmap, weights = bitmap_of(listed, at, aggregation), np.arange(1.0, len(at) + 1)
    sums = bitmap.tally(np.arange(len(at)), weights[:, None], aggregation.shape)
    for cell, threshold, window in np.ndindex(len(MEMBERS), len(THRESHOLDS), len(windows)):
        counts = [len(naive(listed, row, cell, windows[window], included, upper)) for row in at]
        expected, bit = np.flatnonzero(np.array(counts) >= THRESHOLDS[threshold]), threshold * len(windows) + window
        assert bitmap.rows_of(cell, bit).tolist() == expected.tolist()
        assert sums[cell, bit, 0] == weights[expected].sum()


@pytest.mark.parametrize("operation", NAIVE)
@settings(quick, max_examples=25)
@given(events, rows, st.booleans())
def test_aggregates_in_windows(operation, listed, at, below):
    aggregation, windows = aggregation_of(operation=operation, value="value", parameter=0.3, below=below)
    bitmap = bitmap_of(listed, at, aggregation)
    for cell, window in np.ndindex(len(MEMBERS), len(windows)):
        known = ([v for v in naive(listed, row, cell, windows[window]) if not np.isnan(v)] for row in at)
        results = np.round([NAIVE[operation](values) if values else np.nan for values in known], 9)
        for k, threshold in enumerate(THRESHOLDS):
            expected = np.flatnonzero(results < threshold if below else results >= threshold)
            assert bitmap.rows_of(cell, k * len(windows) + window).tolist() == expected.tolist()


@pytest.mark.parametrize("operation", ["SUM", "MAX", "LAST"])
@settings(quick, max_examples=25)
@given(events, rows, st.booleans())
def test_an_aggregate_in_windows_that_are_not_nested(operation, listed, at, below):
    windows = [(-2, 0), (-3, 0), (-3, -1), (-9, -1), (-9, -4), (-2, 0)]
    aggregation = aggregation_of(operation=operation, value="value", below=below)[0].restricted([3])
    term, (owner, time) = replace(aggregation, thresholds=np.array([[2.0]])), np.array(at).T
    ages = np.array([(-near * DAY + 1, -far * DAY + 1) for far, near in windows])
    holding = shard_holding(shard_of(listed), owner.astype(np.int32), time.copy(), term, ages)
    for (k, row), (w, window) in itertools.product(enumerate(at), enumerate(windows)):
        values = [value for value in naive(listed, row, 3, window) if not np.isnan(value)]
        assert holding[k, w] == (bool(values) and (NAIVE[operation](values) >= 2) != below)


def test_skipping_old_events_in_a_long_history_changes_nothing():
    rng = np.random.default_rng(0)
    listed = [
        (0, int(time), 1.0, int(rng.choice(4, p=[0.6, 0.3, 0.01, 0.09]))) for time in rng.integers(0, 200 * DAY, 3000)
    ]
    at = sorted((0, int(time)) for time in rng.integers(0, 200 * DAY, 500))
    aggregation = aggregation_of()[0]
    skipping, walking = (bitmap_of(listed, at, each) for each in (aggregation, replace(aggregation, value="value")))
    for cell, bit in np.ndindex(len(MEMBERS), aggregation.shape.bits):
        assert skipping.rows_of(cell, bit).tolist() == walking.rows_of(cell, bit).tolist()


SPANS = [(0, -8, -2), (0, 1, 9), (0, 3, 5), (2, -3, 12)]  # instance, first and last day. Horizons may overlap


def days_exposed(shard, batch):
    """(n_spans, n_variables)"""
    owner, first, last = np.array(SPANS).T
    return shard_exposure(shard, owner.astype(np.int32), first * DAY, last * DAY, [batch], DAY, True)


def days_holding(holds):
    return [sum(holds((who, day * DAY)) for day in range(first, last + 1)) for who, first, last in SPANS]


@settings(quick, max_examples=150)
@given(
    events,
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 8), st.booleans()), min_size=1, max_size=3),
)
def test_time_exposed_is_the_number_of_days_on_which_a_variable_holds(listed, terms):
    (counts, windows), (sums, _) = aggregation_of(margin=2), aggregation_of(margin=2, operation="SUM", value="value")
    batch = TermBatch([counts, sums], [[TermAddress(*term) for term in terms]])

    def reaches(row, is_sum, cell, bit):
        values = naive(listed, row, cell, windows[bit % len(windows)])
        return (np.nansum(values) if is_sum else len(values)) >= THRESHOLDS[bit // len(windows)]

    expected = days_holding(lambda row: all(reaches(row, *term) != negated for *term, negated in terms))
    assert days_exposed(shard_of(listed), batch)[:, 0].tolist() == expected


@pytest.mark.parametrize("operation", ["AGE", "VALUE"])
@pytest.mark.parametrize("below", [False, True])
def test_time_exposed_to_each_threshold_on_a_number_of_the_instances(operation, below):
    numbers = [-2.5 * DAY, 0, np.nan] if operation == "AGE" else [2, 1, np.nan]
    shard = shard_of([(who, 0, number, 0) for who, number in enumerate(numbers)])
    aggregation = replace(aggregation_of(operation=operation, value="value", below=below)[0], ages=None, parameter=DAY)
    addresses = [TermAddress(0, 0, bit, negated) for bit in range(len(THRESHOLDS)) for negated in (False, True)]
    exposed = days_exposed(shard, TermBatch([aggregation], [[address] for address in addresses]))

    def holds(address, row):
        number = (row[1] - numbers[row[0]]) / DAY if operation == "AGE" else numbers[row[0]]
        return (number < THRESHOLDS[address.bit] if below else number >= THRESHOLDS[address.bit]) != address.negated

    assert exposed.T.tolist() == [days_holding(partial(holds, address)) for address in addresses]


def trend(days, values):
    return np.polyfit(days, values, 1)[0] if days[0] < days[-1] else np.nan


def change(days, values):
    return values[-1] - values[days == days[0]].max() if days[0] < days[-1] else np.nan


@pytest.mark.parametrize("operation", ["SUM", "AVG", "MIN", "MAX", "VAR", "STDEV", "LAST", "SLOPE", "CHANGE"])
@pytest.mark.parametrize(("n_events", "cells"), [(30, [0, 1, 2, 3]), (2500, [0, 1, 2, 3]), (2500, [3])])
def test_aggregates_of_long_series_match_those_worked_out_one_by_one(monkeypatch, operation, n_events, cells):
    monkeypatch.setattr(series, "_GROUP_VALUES", 20)
    monkeypatch.setattr(series, "_CHUNK_RANGES", 30)
    rng = np.random.default_rng(n_events)
    owners, hours, codes = rng.integers(0, 2, n_events), rng.integers(0, 400, n_events), rng.integers(0, 4, n_events)
    values = np.where(rng.random(n_events) < 0.1, np.nan, 500 + rng.normal(size=n_events).round(2))
    listed = list(zip(owners, hours * (DAY // 24), values, codes, strict=True))
    at = sorted(zip(rng.integers(0, 3, 25), rng.integers(0, 20 * DAY, 25), strict=True))
    aggregation, windows = aggregation_of(operation=operation, value="value", parameter=DAY)
    aggregation, (instances, index_times) = aggregation.restricted(np.array(cells)), np.array(at).T
    results = aggregates_of(listed, at, aggregation)
    expected = np.full_like(results, np.nan)
    for row, cell, window in np.ndindex(results.shape):
        age, far = index_times[row] / DAY - hours / 24, windows[window][0] or -np.inf
        inside = (owners == instances[row]) & np.isin(codes, list(MEMBERS[cells[cell]])) & (age > 0) & (age <= -far)
        if pairs := sorted(
            zip(hours[inside & ~np.isnan(values)] / 24, values[inside & ~np.isnan(values)], strict=True)
        ):
            days, seen = np.array(pairs).T
            of_times = {"SLOPE": trend, "CHANGE": change}.get(operation)
            expected[row, cell, window] = of_times(days, seen) if of_times else NAIVE[operation](seen)
    assert np.isfinite(expected).sum() > 20
    np.testing.assert_allclose(results, expected, rtol=1e-8, atol=1e-8)


def test_a_flat_or_symmetrical_series_has_a_trend_of_exactly_zero():
    values = [518.67] * 200 + [0.1, 0.7, 0.3, 0.7, 0.1]
    listed = [(k // 200, k * (DAY // 7), value, 0) for k, value in enumerate(values)]
    aggregation = aggregation_of(operation="SLOPE", value="value", parameter=DAY)[0]
    assert aggregates_of(listed, [(0, 40 * DAY), (1, 40 * DAY)], aggregation)[:, 0, -1].tolist() == [0, 0]


def test_a_huge_value_before_a_window_does_not_blur_its_sum():
    listed = [(0, day * DAY, value, 0) for day, value in enumerate([1e17, *[0.1] * 9])]
    aggregation = aggregation_of(operation="SUM", value="value")[0]
    np.testing.assert_allclose(
        aggregates_of(listed, [(0, 10 * DAY)], aggregation)[0, 0, :3], [0.2, 0.3, 0.5], rtol=1e-12
    )


@pytest.mark.parametrize("n_masks", [5, 1 << 12])
def test_a_tally_of_all_rows_is_the_sum_over_each_terms_rows(n_masks):
    rng, shape = np.random.default_rng(0), Shape(7, 3, 4)
    has_cell, weights = rng.random((400, 7)) < 0.4, rng.random((400, 3))
    owners, cells = has_cell.nonzero()
    masks = rng.integers(0, 1 << 12, n_masks)[rng.integers(0, n_masks, len(cells))]
    bitmap = TermBitmap(np.append(0, has_cell.sum(axis=1).cumsum()).astype(np.int32), cells.astype(np.int32), masks)
    sums = [[weights[owners[(cells == c) & (masks >> b & 1 > 0)]].sum(axis=0) for b in range(12)] for c in range(7)]
    assert bitmap.tally_often(weights, shape) == pytest.approx(np.array(sums))


def test_remembered_edges_answer_only_the_same_question():
    events = Events.of(np.repeat([0, 1], 500), np.tile(np.arange(500), 2), 2)
    both = np.array([0, 1], np.int32)
    for instances, time, ages in [
        (both, 99, [0, 9]),
        (both, 50, [0, 9]),
        (both, 99, [0, 5]),
        (both * 0, 99, [0, 9]),
    ] * 2:
        expected = 500 * instances[:, None] + time + 1 - np.array(ages)
        assert (events.window_edges(instances, np.full(2, time), ages) == expected).all()


@pytest.mark.parametrize("n_events", [0, 63, 64, 65, 300])
def test_wanted_events_are_picked_from_any_number(n_events):
    codes = np.random.default_rng(0).integers(0, 3, n_events).astype(np.uint16)
    starts, times = np.array([0, n_events // 2, n_events], np.int32), np.arange(n_events, dtype=np.int16)
    picked = Events(starts, times, 1, {("code",): codes}).where(("code",), np.array([True, False, True]))
    assert picked.times.tolist() == np.flatnonzero(codes != 1).tolist()
    assert picked.starts.tolist() == [(codes[:start] != 1).sum() for start in starts]


def test_a_trend_in_a_burst_of_readings_keeps_its_digits_after_a_long_history():
    rng, start = np.random.default_rng(0), 20_000 * DAY
    times = np.append(np.arange(-500, -9) * DAY, np.arange(100) * 7)  # the burst's are microseconds apart
    values = np.append(rng.normal(size=491) * 1e12, 1e6 + rng.normal(size=100))
    listed = [(0, start + time, value, 0) for time, value in zip(times, values, strict=True)]
    aggregation = aggregation_of(operation="SLOPE", value="value", parameter=1)[0]
    slope = aggregates_of(listed, [(0, start + DAY)], aggregation)[0, 0, 0]
    assert slope == pytest.approx(trend(times[-100:], values[-100:] - 1e6), rel=1e-10)


@pytest.mark.parametrize("n_rows", [3, 200])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_edges_are_those_of_a_search_in_each_instances_times(n_rows, is_sorted):
    rng, ages = np.random.default_rng(0), np.array([0, 3, 20])
    events = Events.of(rng.integers(0, 3, 100), rng.integers(0, 50, 100), 4)
    instances, at = np.sort(rng.integers(0, 4, n_rows)), rng.integers(-5, 80, n_rows)
    at = at[np.lexsort((at, instances))] if is_sorted else at
    for instance, time, edges in zip(instances, at, events.edges(instances, at, ages), strict=True):
        first, end = events.starts[instance : instance + 2]
        assert (edges == first + np.searchsorted(events.times[first:end], time - ages, "right")).all()
