"""`causaldisc.explore`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from causaldisc.api.job import open_job
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.model.scoring import Scorer
from causaldisc.output.folder import EXPLORE_INSTANCE
from causaldisc.output.report.neighbours import provenance
from causaldisc.output.tables import csv_bytes
from causaldisc.pipeline.explore.choices import Hold, Holding, Numerics, Vary, varied
from causaldisc.pipeline.explore.features import Features
from causaldisc.pipeline.explore.grid import WhatIf, what_if
from causaldisc.pipeline.opening import as_built, require_risks
from causaldisc.runtime.errors import InputError


@dataclass(frozen=True)
class Exploration(WhatIf):
    folder: Path | None = None
    stem: str = "explore"  # of its files; those on one instance have their own, which git ignores

    def plot(self, features: int = 2) -> bytes:
        """An SVG over the 1 to 4 most important of the varied features."""
        from causaldisc.output.explore import explore_svg

        if not 1 <= features <= 4 or not self.varied:
            raise InputError(f"plot: {features} should be from 1 to 4, and some feature must vary.")
        return explore_svg(self, features)


def explore(
    input: Input,
    *,
    model: "SavedModel | None" = None,
    vary: Vary = 4,
    hold: Hold = None,
    numerics: Numerics = None,
    characters: int = 5,
    plot: int = 2,
    **options: Unpack[Options],
) -> Exploration:
    """Predicts for every combination of some features' values, with the other features held.

    `vary` is a count, ranks, names, or values by name. `hold` is an instance's id, values by name, a frame of one
    row, or functions under "numerics" and "characters". `plot` is the number of features in explore.svg, or 0.
    """
    if not 0 <= plot <= 4:
        raise InputError(f"--plot: {plot} should be a number of features from 1 to 4, or 0 for no plot.")
    with open_job(input, **options) as job:
        saved = job.saved_model(model)
        require_risks(saved, "explore")
        study, rows = as_built(job.config, job.tree, job.engine, saved)
        job.progress.stage("Scoring")
        features = Features(Scorer(study, saved), rows)
        holding = Holding(features, hold)
        found = what_if(features, saved, varied(features, vary, numerics, characters), holding)
        stem = EXPLORE_INSTANCE if holding.is_of_one_instance else "explore"
        result = Exploration(**vars(found), folder=job.folder, stem=stem)
        if job.folder:
            files = {f"{stem}.csv": csv_bytes(found.predictions)}
            files |= {f"{stem}.svg": result.plot(plot)} if plot and found.varied else {}
            facts = {"varied": found.varied, "meaning": found.meaning, "isOfOneInstance": holding.is_of_one_instance}
            job.publish(stem, files, madeWith=provenance(study.config, saved), **facts)
        return replace(result, warnings=[*job.warnings, *study.warnings, *found.warnings])
