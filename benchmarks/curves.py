"""The rate ratio over time since a drug's latest fill, against the planted one."""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import causaldisc
from benchmarks.options import Suites, add_cache, add_count, add_seeds, add_suite, seeds
from benchmarks.simulators.clinic import Clinic, planted_ratio
from benchmarks.simulators.database import read_json, simulated
from benchmarks.simulators.layout import CONFIG, TRUTH
from causaldisc.api.job import open_job
from causaldisc.config.terms import Term
from causaldisc.output.figures import ORANGE, svg_bytes
from causaldisc.output.ratio_plots import draw_lags
from causaldisc.pipeline.bands import BandFitter
from causaldisc.pipeline.lags import LagCurve, by_lag
from causaldisc.pipeline.opening import cohort_as_built

LONG_AGO = 10_000  # days, for a stretch without an end
PERIODS = (0, 7, 14, 30, 60, 180, LONG_AGO)  # by which the stretches are summed up


class Drug(NamedTuple):
    curve: LagCurve
    ratio: float  # as in truth.json


def register(suites: Suites) -> None:
    parser = add_suite(suites, "curves", run)
    parser.add_argument("--world", choices=("fading", "ratios"), default="fading")
    add_count(parser, "--subjects", 200_000)
    add_seeds(parser, count=5, first=1)
    parser.add_argument("--figure", type=Path, metavar="SVG", help="draws the first seed's curves and the planted ones")
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    """The rate ratio over time since each harmful drug, against the planted curve."""
    fades = options.world == "fading"
    runs = [_drugs(simulated(Clinic(options.world, options.subjects, False, s), options.cache)) for s in seeds(options)]
    if options.figure and runs[0]:
        options.figure.write_bytes(_figure(runs[0], fades))
    rows = []
    for curve, ratio in (drug for drugs in runs for drug in drugs):
        for band in curve.stretches:
            planted = planted_ratio(ratio, np.arange(band.low, band.high or LONG_AGO) + 1, fades).mean()
            low, high = band.rate_ratio_interval
            rows.append((band.low, band.targets, band.rate_ratio / planted, low <= planted <= high))
    lows, targets, quotients, covered = np.array(rows).reshape(-1, 4).T
    periods = {f"from day {a + 1}": (a <= lows) & (lows < b) for a, b in itertools.pairwise(PERIODS)}
    for name, chosen in (periods | {"all": targets > 0}).items():
        if (chosen := chosen & (targets > 0)).any():
            # Weighted by the targets expected at the planted ratio: by those seen, chance highs would count more.
            quotient = targets[chosen].sum() / (targets[chosen] / quotients[chosen]).sum()
            print(
                f"{name:13} {chosen.sum():4} stretches, fitted over planted {quotient:.2f}, "
                f"intervals that hold it {covered[chosen].mean():.0%}"
            )


def _drugs(folder: Path) -> list[Drug]:
    """Each harmful drug, whether or not the model has it."""
    with tempfile.TemporaryDirectory() as out:
        model = causaldisc.build(folder / CONFIG, out=out).model
        windows = {v.terms[0].states.get("Drug"): v.terms[0].window for v in model.having("cause")}
        with open_job(folder / CONFIG, out=out) as job:
            fitter = BandFitter(*cohort_as_built(job.config, job.tree, job.engine, model), model)
            drugs = []
            for name, ratio in read_json(folder / TRUTH)["harmful"].items():
                term = Term(object="Prescriptions", states={"Drug": name}, at_least=1, window=windows.get(name))
                drugs += [Drug(curve, ratio)] if (curve := by_lag(fitter, term)) else []
            return drugs


def _figure(drugs: list[Drug], fades: bool) -> bytes:
    def draw(figure) -> None:
        for axes, (curve, ratio) in zip(figure.subplots(4, 2).flat, drugs, strict=False):
            draw_lags(axes, curve)
            roots = np.linspace(1, axes.get_xlim()[1], 200)  # the axis is in roots of days
            axes.plot(roots, planted_ratio(ratio, roots**2 + 0.5, fades), color=ORANGE, lw=2)
            axes.set_title(curve.event, loc="right", y=0.8)
        figure.suptitle("Fitted rate ratios (blue), and the planted curve (solid orange)")

    return svg_bytes(draw, (11, 10))
