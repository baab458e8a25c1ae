"""The configs of docs/designs.md give the answers that it states."""

import pytest

import causaldisc
from tests.support import ROOT, states

PLANTED = [("Anti-inflammatory painkillers",), ("C63",), ("D21", "D22")]
CAUSES = {
    "sample": PLANTED,
    "matched": PLANTED,
    "self-controlled": PLANTED,
    "doses": PLANTED,
    "suspects": PLANTED,
    "new-users": [("D22",)],
    "landmark": [("C63",)],
    "recurring": [("C63",)],
    "first-choice": [("C63",)],
}


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.json")), ids=lambda path: path.stem)
def test_an_example_finds_what_was_planted(path, tmp_path):
    result = causaldisc.build(path, out=tmp_path)
    assert (states(result), result.warnings) == (CAUSES[path.stem], [])
    assert {term.aggregation for cause in result.model.having("cause") for term in cause.terms} == {"COUNT"}
    assert not result.model.having("protective")
    intervals = [variable.rate_ratio_interval for variable in result.model.having("reported")]
    assert [low < 1 < high for low, high in intervals] == [True] * len(result.model.settings.always_report)
    page = (ROOT / "docs" / "designs.md").read_text()
    assert f"{result.model.scope.targets} " in page.partition(f"configs/{path.name}\n")[2].partition("\n#")[0]
