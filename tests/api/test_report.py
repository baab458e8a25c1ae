"""The report: what it says, what it leaves out, and how a browser shows it."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.api.job import open_job
from causaldisc.cli.main import run
from causaldisc.model.findings import findings
from causaldisc.output.wording import masked_text, percent
from causaldisc.pipeline.opening import cohort_as_built
from causaldisc.pipeline.report import evidence
from tests.model.marked import LIFE, VARIABLES, marked_world
from tests.support import World, one_cause, ref, select

HOSTILE = '<script>document.title="run"</script> $x$ & "é"'


def text(page, key=None):
    """The words of the page, or of one section."""
    if key:
        page = re.search(f'<section id="{key}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<(style|svg).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    """A config, and a results folder with a model, its validation and what-if predictions."""
    world = World(0, rates={HOSTILE: 0.001})
    world.strike(0.00005 + 0.004 * world.has(HOSTILE, 30))
    config = world.write(tmp_path_factory.mktemp("secret-path"), name=HOSTILE, computeAllAlternatives=True)
    built = causaldisc.build(config)
    causaldisc.validate(config)
    causaldisc.explore(config)
    return config, built, causaldisc.report(config)


def test_it_tells_the_model(nightly):
    _, built, report = nightly
    [cause] = built.model.having("cause")
    assert report.path.read_text("utf-8") == report.html
    assert (report.analyses, report.warnings) == (["validate", "explore"], [])
    low, high = map(percent, cause.risk_interval)
    for figure in (f"1. {cause.label}", f"{percent(cause.risk)} in 30 days {low} to {high}", f" {cause.targets} "):
        assert figure in text(report.html, "causes")
    assert f"{percent(cause.targets / built.model.scope.targets)} of targets" in text(report.html, "details")
    assert "lternative" in text(report.html, "details")
    assert built.model.scope.attrition[0].rule in text(report.html, "attrition")
    assert "looks like the data that the model was built on" in text(report.html, "validate")
    assert text(report.html).count("early sign") == 1


def test_it_is_offline_inert_and_repeatable(nightly):
    config, _, report = nightly
    assert "<script" not in report.html
    assert "secret-path" not in report.html
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', report.html))
    assert run(["report", str(config), "--threads", "1", "--quiet"]) == 0
    assert report.path.read_text("utf-8") == report.html


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_lays_it_out_on_a_phone(nightly, tmp_path):
    probe = """<iframe src="report.html" width=380 onload="const d = this.contentDocument;
        document.body.textContent = JSON.stringify({
            title: d.title, scripts: d.scripts.length, overflow: d.documentElement.scrollWidth > 380,
            widths: [...d.querySelectorAll('svg, img')].map(e => e.naturalWidth ?? e.getBBox().width)})"></iframe>"""
    (tmp_path / "probe.html").write_text(probe)
    shutil.copy(nightly[2].path, tmp_path)
    flags = "--headless", "--no-sandbox", "--disable-background-networking", "--allow-file-access-from-files"
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", f"file://{tmp_path}/probe.html"]
    seen = json.loads(text(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()))
    assert seen["title"].startswith(HOSTILE)
    assert (seen["scripts"], seen["overflow"]) == (0, False)
    assert len(seen["widths"]) == 4 and min(seen["widths"]) > 200


def test_files_of_another_run_are_left_out(nightly, tmp_path):
    config, built, _ = nightly
    out = shutil.copytree(built.folder, tmp_path / "copy")
    (out / "explore.svg").write_text("<svg/>")
    (out / "edges.csv").write_text("cause,effect,directed,strength\nstray,b,true,1\n")
    report = causaldisc.report(config, out=out, model=built.model.model_copy(update={"name": "other"}))
    assert report.analyses == []
    assert "stray" not in report.html
    for fault in ("mixes runs", "another model", "does not list edges.csv", "explore.svg is not the file"):
        assert fault in text(report.html, "warnings")


def shown(config, model):
    with open_job(config) as job:
        study, cohort = cohort_as_built(job.config, job.tree, job.engine, model)
        return evidence(study, model, cohort)


def test_it_reads_the_data_as_of_the_build_and_says_if_that_has_changed():
    config = one_cause().config(asOf="2016-10-01")
    model = causaldisc.build(config).model
    del config["asOf"]
    figures = shown(config, model)
    [[chart]], [cause] = figures.charts.values(), model.having("cause")
    inside = [stretch for stretch in chart.curve.stretches if stretch.low < -cause.terms[0].window[0]]
    assert (sum(stretch.targets for stretch in inside), figures.warnings) == (cause.targets, [])
    assert "not the one that the model was built on" in shown(one_cause(1).config(), model).warnings[0]


def test_the_forest_plot_places_every_kind_of_finding():
    config = marked_world().config(**LIFE, finalVariableSet=VARIABLES, alwaysReport=[select("Code", "N01")])
    model = causaldisc.build(config).model
    page = causaldisc.report(config, model=model).html
    forest = re.search('<section id="forest">(.*?)</section>', page, re.DOTALL)[1]
    listed = findings(model)
    assert re.findall(r'href="#finding-(\d+)"><span class="number">\1\.', forest) == [
        str(finding.number) for finding in listed
    ]
    variables = [*(v for finding in listed for v in finding.variables[:3]), *model.having("reported")]
    places = list(map(float, re.findall(r'class="dot" style="left:([\d.]+)%', forest)))
    assert np.corrcoef(places, np.log([variable.rate_ratio for variable in variables]))[0, 1] > 0.9999
    assert text(page, "details").count("Time since Code") == len(listed)


def test_small_counts_and_ids_stay_out():
    world = World(3, n=1500, rates={"A": 0.001, "RARE": 0.00002})
    world.strike(0.0001 + 0.004 * world.has("A", 30) + 0.03 * world.has("RARE", 30))
    people, events = (frame.with_columns(Id=pl.format("person-{}", "Id")) for frame in (world.people, world.events))
    terms = [{"object": "Events", "states": {"Code": code}, "window": [-30, 0], "atLeast": 1} for code in ("A", "RARE")]
    config = world.config(people, events, finalVariableSet=[{"terms": [term]} for term in terms])
    model = causaldisc.build(config).model
    rare = model.having("cause")[1]
    assert 0 < rare.targets < 25
    config["minCellCount"] = 25
    # A build masks the targets with it and without alike, so that the report cannot say which are few.
    for saved, counts in ((model, "fewer than 25 the rest"), (causaldisc.build(config).model, "hidden hidden")):
        page = causaldisc.report(config, model=saved).html
        assert "person-" not in page
        assert re.search(f"{rare.label} .* {counts} .* hidden The rate ratio", text(page, "causes"))
        assert "Share of targets hidden" in text(page, "details")
    found = shown(config, model)
    bands = [band for charts in found.charts.values() for chart in charts for band in chart.curve.stretches]
    assert None in [band.targets for band in bands] and not any(0 < (band.targets or 0) < 25 for band in bands)
    assert found.fit.calibration.filter(pl.col("targets").is_between(1, 24)).is_empty()
    assert masked_text("x: 3 values and 1,200 rows in 7 days", 5) == "x: fewer than 5 values and 1,200 rows in 7 days"


@pytest.fixture(scope="module")
def clinic():
    world = World(4, n=2500, rates={"A": 0.002, "P": 0.003, "DRUG": 0.004})
    return world.strike((0.0003 + 0.003 * world.has("A", 90)) * np.where(world.has("P", 90), 0.2, 1))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"indexSelections": [select("Code", "DRUG")], "timeAtRisk": [1, 90], "indexOffset": 2}
            | {"alwaysReport": [select("Code", "DRUG"), select("Code", "N01")]},
            ["in the time at risk", "from 1 to 90 days after it", "no event in indexSelections", "Named suspects"],
        ),
        (
            {"findProtective": True, "clusterDimension": ref("Site", "People"), "stabilityResamples": 2},
            ["What goes with a lower rate 2. Code P", "People.Site", "of resamples"],
        ),
        ({"estimateRisk": False, "exhaustiveOneAttributes": [ref("Sex", "People")]}, ["not a risk", "where Sex is f"]),
        ({"nonTargetRelativeTimeReferenceType": "random_event", "subSamplePeerGroup": 0.5}, ["subSamplePeerGroup"]),
        ({"targetSelections": [select("Sex", "f", object="People")]}, ["No cause was found", "in time was not used"]),
    ],
)
def test_every_design(clinic, keys, words):
    config = clinic.config(**keys)
    built = causaldisc.build(config)
    report = causaldisc.report(config, model=built.model)
    assert [phrase for phrase in words if phrase not in text(report.html)] == []
    assert report.warnings == built.warnings
    row = built.predictions.group_by("instance").last().sort("probability", "instance").row(-1, named=True)
    own = causaldisc.explore(config, model=built.model, vary=0, hold=row["instance"]).predictions
    assert own["prediction"].item() == pytest.approx(row["probability"], rel=0.035)


def test_the_analyses_of_a_flat_table(tmp_path):
    rng, n = np.random.default_rng(0), 1200
    a, b, arm = rng.integers(0, 2, (3, n))
    y = (rng.random(n) < 0.1 + 0.5 * a * arm + 0.3 * b).astype(int)
    path, out = tmp_path / "trial.csv", tmp_path / "out"
    pl.DataFrame({"id": np.arange(n) + 770_000, "=a<b>": a, "b": b, "arm": arm, "y": y}).write_csv(path)
    for command in (causaldisc.build, causaldisc.graph, causaldisc.interactions):
        command(path, target="y", out=out)
    causaldisc.subgroups(path, "y", "arm", out=out)
    causaldisc.validate(path, target="y", folds=2, out=out)
    causaldisc.explore(path, hold=770_005, out=out)
    report = causaldisc.report(path, out=out)
    assert report.analyses == ["validate", "graph", "subgroups", "interactions"]
    assert " =a<b> y yes" in text(report.html, "graph")
    assert "repeated in 2 folds" in text(report.html, "validate")
    assert "1,200" in text(report.html, "subgroups")
    assert "770005" not in text(report.html)
    assert report.html.count("<img") == 3
    masked = {"objects": [{"name": "Table", "source": str(path)}], "minCellCount": 1000}
    page = causaldisc.report(masked, out=out).html
    assert "fewer than 1,000 hidden" in text(page, "subgroups")
    assert page.count("<img") == 1
    causaldisc.build(path, target="b", out=out)
    assert "validate are left out: it was run with another target" in causaldisc.report(path, out=out).warnings[0]


def test_without_a_model(tmp_path, capsys):
    assert run(["report", str(World(0, n=50).write(tmp_path))]) == 2
    assert "Run `causaldisc build` first" in capsys.readouterr().err
