"""Plots are well-formed, show the figures, and keep users' text as text."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from causaldisc.output.subgroup_plots import effect_text, plot_files
from causaldisc.subgrouping.pipeline import find_subgroups
from causaldisc.subgrouping.settings import SubgroupSettings


@pytest.mark.parametrize("submod", ["model-tree", lambda y, a, x: lambda new: np.where(new[:, 0] > 0, "<b>$x$", "low")])
def test_labels_stay_text(submod):
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=400), rng.integers(2, size=400)
    table = pl.DataFrame({"<b>$x$\x07": x, "A": a, "Y": 3 * a * (x > 0) + rng.normal(size=400)})
    result = find_subgroups(table, SubgroupSettings("Y", "A", ple="linear", submod=submod), 0)
    texts = {name: "".join(ElementTree.fromstring(svg).itertext()) for name, svg in plot_files(result).items()}
    assert len(texts) == 4 and all("<b>$x$" in text for text in texts.values())
    for row in result.subgroups.to_dicts():
        assert effect_text(row) in texts["forest.svg"] and effect_text(row) in texts["tree.svg"]


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"est": 67.03, "LCL": 49.6, "UCL": 84.4}, "67 (50 to 84)"),
        ({"est": -0.37, "HR": 0.6888, "HR_LCL": 0.5457, "HR_UCL": 0.8694}, "0.69 (0.55 to 0.87)"),
        ({"est": 1.0, "LCL": None, "UCL": None}, "1 (no interval)"),
        ({"est": None, "LCL": None, "UCL": None}, "not estimable"),
    ],
)
def test_effect_text(row, text):
    assert effect_text(row) == text
