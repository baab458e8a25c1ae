"""Every command as a whole process, through the command line and through the API, against a build of the same input."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.options import ROOT, Suites, add_cache, add_count, add_suite
from benchmarks.simulators import networks, trial
from benchmarks.simulators.clinic import HARMFUL_DRUGS, Clinic
from benchmarks.simulators.database import simulated, write_json, write_table, written_once
from benchmarks.simulators.layout import CONFIG, TARGET_CODE
from benchmarks.simulators.measurements import ManyLabs
from benchmarks.timing import CAUSALDISC, Command, Usage, measure

SUBJECTS, MACHINES, ROWS = 50_000, 600, 3000
STATES, COLUMNS = 10, 200  # of the recurring events, and of the flat table
TABLE = "table.parquet"
_WITHOUT_RESULTS = ("init", "diff")  # commands that take no --out


@dataclass(frozen=True)
class Call:
    """A function of the API. Its command has the same name, and a flag for each keyword."""

    function: str
    arguments: Sequence[str | Path]
    keywords: Mapping[str, str | int | Path] = field(default_factory=dict)

    def on_command_line(self) -> Command:
        flags = (f"--{key}" if value is True else f"--{key}={value}" for key, value in self.keywords.items())
        return [*CAUSALDISC, self.function, *self.arguments, *flags]

    def through_api(self) -> Command:
        keywords = {key: str(value) if isinstance(value, Path) else value for key, value in self.keywords.items()}
        call = f"causaldisc.{self.function}(*{list(map(str, self.arguments))!r}, **{keywords!r})"
        return [sys.executable, "-c", f"import causaldisc; {call}"]

    def into(self, out: Path) -> "Call":
        return self if self.function in _WITHOUT_RESULTS else replace(self, keywords={**self.keywords, "out": out})


Calls = dict[str, Call]  # by the row's name. The first is the build whose model the others use
WAYS = {"command line": Call.on_command_line, "API": Call.through_api}


def _of_events(config: Path, tables: Path, state: str, each: str | None = None) -> Calls:
    """state: for `why`. each: the targets of `build --each`, where the data has several."""
    plain = {name: Call(name, [config]) for name in ("build", "report", "predict", "validate", "explore", "check")}
    many = {f"build --each, {each.count(',') + 1}": Call("build", [config], {"each": each})} if each else {}
    return plain | {
        "why": Call("why", [config, state]),
        "init": Call("init", [tables]),
        "graph --depth 1": Call("graph", [config], {"depth": 1}),
        **many,
    }


def sample(_: argparse.Namespace) -> Calls:
    each = "Diagnoses.Code=" + ",".join(f"C{number}" for number in range(61, 66))
    return _of_events(ROOT / "configs" / "sample.json", ROOT / "sample_data", "Drug=D51", each)


def clinic(options: argparse.Namespace) -> Calls:
    folder = simulated(Clinic("all", options.subjects), options.cache)
    each = "Diagnoses.Code=" + ",".join([TARGET_CODE, *(f"D{number:04d}" for number in range(100, 104))])
    return _of_events(folder / CONFIG, folder, f"Drug={HARMFUL_DRUGS[0]}", each)


def measurements(options: argparse.Namespace) -> Calls:
    folder = simulated(ManyLabs(options.subjects, has_values=True), options.cache)
    return _of_events(folder / CONFIG, folder, "test=T20")


def recurring(options: argparse.Namespace) -> Calls:
    def write(folder: Path) -> None:
        config = networks.simulate_events(STATES, STATES, spread=1.0, seed=1, instances=options.machines)[0]
        events = config["objects"][1]
        write_table(folder / "events.parquet", events["source"])
        events["source"] = "events.parquet"
        target = {"attribute": {"object": "Events", "dimension": "code"}, "selectedStates": [f"s{STATES - 1}"]}
        write_json(folder / CONFIG, config | {"targetSelections": [target]})

    folder = written_once(options.cache / f"recurring-machines={options.machines}", write)
    each = "Events.code=" + ",".join(f"s{number}" for number in range(STATES - 5, STATES))
    calls = _of_events(folder / CONFIG, folder, "code=s0", each)
    return calls | {"init": Call("init", [folder], {"unit": "DAY"})}


def table(options: argparse.Namespace) -> Calls:
    def write(folder: Path) -> None:
        frame = networks.simulate("binary", COLUMNS, options.rows, seed=1)[0]
        write_table(folder / TABLE, frame.rename({frame.columns[-1]: "target"}))

    path = written_once(options.cache / f"table-rows={options.rows}", write) / TABLE
    calls = {name: Call(name, [path], {"target": "target"}) for name in ("build", "report", "graph", "interactions")}
    return calls | {"graph --all": Call("graph", [path], {"all": True})}


def randomised(options: argparse.Namespace) -> Calls:
    def write(folder: Path) -> None:
        write_table(folder / TABLE, trial.simulate(options.rows, seed=1, family="binary")[0])

    path = written_once(options.cache / f"trial-rows={options.rows}", write) / TABLE
    return {
        "build": Call("build", [path], {"target": "Y"}),
        "subgroups": Call("subgroups", [path], {"outcome": "Y", "treatment": "A"}),
    }


INPUTS: dict[str, Callable[[argparse.Namespace], Calls]] = {
    "sample": sample,
    "clinic": clinic,
    "measurements": measurements,
    "recurring": recurring,
    "table": table,
    "trial": randomised,
}


def register(suites: Suites) -> None:
    parser = add_suite(suites, "commands", run, __doc__)
    parser.add_argument("--only", nargs="+", choices=INPUTS, default=list(INPUTS))
    add_count(parser, "--subjects", SUBJECTS, "of the clinic and the measurements")
    add_count(parser, "--machines", MACHINES, "with recurring events")
    add_count(parser, "--rows", ROWS, "of the flat table and the trial")
    add_count(parser, "--repeats", 1, "the first run after installing also compiles, which a median of 3 leaves out")
    add_cache(parser)


def _round(calls: Calls, way: Callable[[Call], Command], earlier: Path) -> dict[str, Usage]:
    """Runs each call once, in a new results folder. `diff` sets the build's model against an `earlier` one."""
    with tempfile.TemporaryDirectory() as scratch:
        single, many = Path(scratch, "single"), Path(scratch, "many")
        return {
            name: measure(way(call.into(many if "each" in call.keywords else single)), is_silent=True)
            for name, call in (calls | {"diff": Call("diff", [earlier, single])}).items()
        }


def _figures(rounds: Sequence[dict[str, Usage]], name: str) -> str:
    seconds, of_build = (statistics.median(usages[row].seconds for usages in rounds) for row in (name, "build"))
    megabytes = statistics.median(usages[name].megabytes for usages in rounds)
    return f"{seconds:8.2f} s {seconds / of_build:6.2f} builds {megabytes:5.0f} MB"


def run(options: argparse.Namespace) -> None:
    for input_name in options.only:
        calls = INPUTS[input_name](options)
        with tempfile.TemporaryDirectory() as earlier:
            measure(calls["build"].into(Path(earlier)).through_api())  # also reads the files into the system's cache
            # The two ways take turns, so that a machine's drift touches both alike.
            turns = [[_round(calls, way, Path(earlier)) for way in WAYS.values()] for _ in range(options.repeats)]
        print(f"{input_name:20}" + "".join(f"{way:>33}" for way in WAYS))
        for name in turns[0][0]:
            print(f"  {name:18}" + "".join(_figures(rounds, name) for rounds in zip(*turns, strict=True)))
