import polars as pl

from causaldisc.api.job import open_job


def test_a_column_that_pairs_off_with_the_instances_is_an_id():
    who = [k // 5 for k in range(500)]
    columns = {"Chart": [f"C-{k}" for k in who], "Ward": [f"W{k % 40}" for k in who], "Drug": list("abcde") * 100}
    events = pl.DataFrame({"Who": who, "Day": ["2020-01-01"] * 500, **columns})
    objects = [
        {"name": "People", "source": pl.DataFrame({"Who": range(100)}), "key": "Who"},
        {"name": "Events", "source": events, "parent": "People", "foreignKey": "Who", "timeDimension": "Day"},
    ]
    with open_job({"objects": objects}) as job:
        assert job.database.kinds("Events", list(columns)) == {"Chart": "id", "Ward": "category", "Drug": "category"}
