import json

import causaldisc
from causaldisc.cli.main import run
from tests.cohort.small import auto, histories
from tests.support import one_cause

PEOPLE = ["A0 A0 B2 T5", "A0 C3 A9", "B0"]


def test_rows_spans_states_and_the_size_of_the_search():
    found = causaldisc.check(
        histories(PEOPLE, **auto(inclusionPattern="Code", thresholds=[1, 2]), endOfObservation="last_event")
    )
    assert found.objects.rows() == [("People", 3, 0, None, None), ("Events", 8, 0.125, "2015-01-01", "2015-01-10")]
    assert found.searched.rows() == [("Events", "Code", "COUNT", 4)]
    assert (found.scope.instances, found.scope.targets, found.scope.non_targets) == (3, 1, 13)
    assert found.search_space == 4 * 2 * 9


def test_it_needs_no_target():
    found = causaldisc.check(histories(PEOPLE, targetSelections=[]))
    assert found.scope is None
    assert found.searched["columns"].to_list() == ["Code", "Lower"]
    assert "--target" in found.warnings[0]


def test_it_agrees_with_a_build_and_writes_nothing(tmp_path, capsys):
    path = one_cause(n=500).write(tmp_path)
    assert run(["check", str(path)]) == 0
    assert not (tmp_path / "results").exists()
    model = causaldisc.build(path).model
    assert f"{model.search.search_space:,} candidates" in capsys.readouterr().out
    assert causaldisc.check(path).scope == model.scope
    assert run(["check", str(path), "--target", "Code=none"]) == 2


def test_it_refuses_what_a_build_would(tmp_path, capsys):
    for keys in (
        {"adjustFor": [{"object": "People", "dimension": "Sx"}]},
        {"exhaustiveOneAttributes": {"object": "Events", "dimension": "Code"}},
    ):
        assert run(["check", str(one_cause(n=200).write(tmp_path, **keys))]) == 2
        assert next(iter(keys)) in capsys.readouterr().err


def test_the_schema_is_printed(capsys):
    assert run(["schema"]) == 0
    assert json.loads(capsys.readouterr().out) == causaldisc.schema()
