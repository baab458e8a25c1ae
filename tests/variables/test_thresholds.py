"""Round numbers, and thresholds near quantiles."""

import numpy as np
import pytest

from causaldisc.stats.rounding import last_digit, multiples, roundest
from causaldisc.variables import thresholds
from causaldisc.variables.aggregations import Aggregates
from causaldisc.variables.bitmaps import Shape


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (3477, 3515, 3500),
        (8.5, 8.6, 8.6),
        (0.29, 0.3, 0.3),
        (3, 4, 4),
        (-0.4, 0.2, 0),
        (-9020, -8990, -9000),
        (7, 7, 7),
    ],
)
def test_the_roundest_number_of_a_range(low, high, expected):
    assert roundest(np.array([low], float), np.array([high], float)).tolist() == [expected]


def test_no_number_in_a_range_has_fewer_digits_than_the_roundest():
    low = np.random.default_rng(0).integers(-3000, 3000, 300)
    high = low + np.random.default_rng(1).integers(1, 400, 300)
    for a, b, best in zip(low, high, roundest(low / 100, high / 100), strict=True):
        assert a / 100 < best <= b / 100
        assert last_digit(best) == max(last_digit(k / 100) for k in range(a + 1, b + 1))


def test_multiples_are_spelt_as_decimals():
    assert multiples(0.12, 0.38, 5).tolist() == [0.1, 0.2, 0.3, 0.4]


def of_cells(cells, results):
    """From one cell for each row, and (n_rows, n_windows) aggregates."""
    rows, windows = np.indices(results.shape).reshape(2, -1)
    sampled, shape = (
        Aggregates(rows, cells[rows], windows, results.ravel()),
        Shape(cells.max() + 1, 1, results.shape[1]),
    )
    return thresholds.of_cells(sampled, np.ones(len(cells)), shape)


def test_each_cell_and_window_has_thresholds_near_its_own_quantiles():
    rng = np.random.default_rng(0)
    cells = rng.integers(0, 2, 20_000)
    results = rng.normal(size=(len(cells), 2)) * [100, 1] + 1000 * cells[:, None]
    at_least, below = of_cells(cells, results)
    for cell, window in np.ndindex(2, 2):
        values = results[cells == cell, window]
        shares = [0.75, 0.5, 0.25, 0.12, 0.05, 0.02, 0.006]
        assert [(values >= cut).mean() for cut in at_least[cell, :, window]] == pytest.approx(shares, rel=0.35)
        assert [(values < cut).mean() for cut in below[cell, ::-1, window]] == pytest.approx(shares, rel=0.35)


def test_a_rare_value_is_told_from_the_usual_one():
    values = np.append(np.zeros(5000), [4.0])[:, None]
    at_least, _ = of_cells(np.zeros(len(values), int), values)
    assert at_least[np.isfinite(at_least)].tolist() in ([1], [2], [3], [4])


def test_a_tail_that_holds_the_targets_is_divided():
    values = np.arange(10_000.0)
    assert (thresholds.of_column(values, values >= 9980, ()) >= 9980).sum() >= 4
