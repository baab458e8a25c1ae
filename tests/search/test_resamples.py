import numpy as np
import polars as pl

import causaldisc


def test_seeds_0_and_1_give_different_resamples_when_their_count_is_even():
    """A flat table leaves nothing else to chance, and each of its causes is weak enough to miss some resamples."""
    rng = np.random.default_rng(0)
    causes = rng.random((12, 4000)) < 0.05
    table = pl.DataFrame({f"C{k}": holds for k, holds in enumerate(causes)})
    table = table.with_columns(Ill=rng.random(len(table)) < 0.05 + 0.08 * causes.sum(axis=0))
    config = {"objects": [{"name": "People", "source": table}], "stabilityResamples": 8}
    first, second = (causaldisc.build(config, target="Ill", seed=seed).causes for seed in (0, 1))
    assert first.drop("stability").equals(second.drop("stability"))
    assert not first["stability"].equals(second["stability"])
