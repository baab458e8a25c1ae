"""What every command does first and last: open its input, hold its folder, publish its files."""

import errno
import glob
import os
import platform
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

import causaldisc
from causaldisc.api.flags import listed, parse_state, with_flags
from causaldisc.api.options import Input, Options, SavedModel
from causaldisc.config.documents import as_state
from causaldisc.config.load import Loaded, load
from causaldisc.config.settings import Config
from causaldisc.data.cache import Cache
from causaldisc.data.database import Database
from causaldisc.data.footprint import require_room_for_table
from causaldisc.data.listing import folder_that_holds
from causaldisc.data.tree import ObjectTree
from causaldisc.output import folder
from causaldisc.output.target_folders import folder_of, is_run, target_folders
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError, RunError, suggest
from causaldisc.runtime.memory import MemoryLimit
from causaldisc.runtime.progress import Progress
from causaldisc.tabular.flat import typed_table

if TYPE_CHECKING:
    from causaldisc.model.saved import Model

_EACH = "each-"  # how the part of a trial's folder that --each adds begins
_USUAL_TABLES = ("variables.csv", "predictions.csv", "edges.csv")  # stand for the results that a glob could match


def _flags(given: str | Sequence[str] | None) -> list[str]:
    return [column + sign + as_state(state) for column, sign, state in (text.partition("=") for text in listed(given))]


def _default_place(loaded: Loaded, is_named: bool) -> tuple[Path, str]:
    """The folder of all results, beside the input, and the input's name in it.

    A flat table such as data/* would read results in there as more of its rows, so it is treated as its folder is.
    """
    results, name, source = loaded.base / "results", loaded.config.name, loaded.config.objects[0].source
    written = [results / folder.folder_name(name) / table for table in _USUAL_TABLES]
    if not loaded.is_config and (root := folder_that_holds(str(source), loaded.base, written)):
        return root.parent / "results", name if is_named else root.name
    return results, name


class Job:
    """One run of a command. Use `open_job`."""

    def __init__(self, given: Input, each: str | None, options: Options, stack: ExitStack) -> None:
        if unknown := set(options) - set(Options.__annotations__):
            raise TypeError(f"unexpected option {min(unknown)!r}")
        self._began = time.time()
        self._options, self._stack = options, stack
        self.progress = Progress(options.get("progress"))
        overrides = {key: options.get(key) for key in ("name", "significance", "seed")}
        loaded = load(given, overrides | {"asOf": options.get("as_of")}, options.get("table"))
        stack.enter_context(_placed(loaded.where))
        self.warnings = list(loaded.warnings)
        limit = options.get("memory_limit")
        self.memory = None if limit is None else MemoryLimit(limit)
        self._cache = Cache(place, self.memory) if (place := options.get("cache")) else None
        if self._cache:
            stack.callback(self._cache.sweep)
        self.tree = ObjectTree(loaded.config.objects, loaded.base, self._cache)
        self.database = Database(self.tree, loaded.config)
        targets, ignored = _flags(options.get("target")), _flags(options.get("ignore"))
        self.config = with_flags(loaded.config, self.database, targets, ignored, each and as_state(each))
        self._targets, self._has_ignored = targets, bool(ignored)
        self._dated: list[str] = []  # what --as-of adds to the folder's name
        self.folder: Path | None = None
        self._name = self.config.name  # in the names of folders
        self._undated: Path | None = None  # the folder of the same run without --as-of
        self._lacks_target = False
        if out := options.get("out"):
            self.folder = Path(out)
        elif loaded.on_disk:
            # A trial gets a folder of its own, so that it replaces no other run.
            results, self._name = _default_place(loaded, bool(options.get("name")))
            targets, ignored = ([self._nameable(text) for text in flags] for flags in (targets, ignored))
            trial = [f"{_EACH}{each}"] * bool(each)
            trial += [*sorted(targets), *(f"without-{text}" for text in sorted(ignored))]
            self._dated = [f"as-of-{as_of}".replace(":", ".")] if (as_of := options.get("as_of")) else []
            self.folder = results / folder.trial_name(self._name, trial + self._dated)
            self._undated = results / folder.trial_name(self._name, trial)
            self._lacks_target = not loaded.is_config and not trial
        self._given, self._is_config = given, loaded.is_config
        self._is_held = False

    def _nameable(self, flag: str) -> str:
        """A --target or --ignore for the name of a folder, which git takes: with a digest in place of an id."""
        ref, state = parse_state(self.database, flag, "--target")
        is_id = state and self.database.is_private(ref)
        return f"{ref.dimension}={folder.digest(flag.encode())[:8]}" if is_id else flag

    @property
    def is_flat(self) -> bool:
        return len(self.config.objects) == 1

    def require_instances(self) -> None:
        """Refuses a single table whose rows are events, unless its config has a key or knows of the repeated ids."""
        item, cluster = self.config.objects[0], self.config.cluster_dimension
        if self.is_flat and not item.key:
            from causaldisc.scaffold.owners import refuse_log

            known = [*item.dimension_types, *([cluster.dimension] if cluster else [])]
            refuse_log(self.database.source(self.database.model), known if self._is_config else None)

    @cached_property
    def engine(self) -> Engine:
        if not (address := self._options.get("scheduler")):
            return self.local_engine
        from causaldisc.runtime.cluster import Cluster

        engine = Cluster(address, self._options.get("threads"), self.memory, self.progress)
        self._stack.callback(engine.close)
        return engine

    @cached_property
    def local_engine(self) -> Engine:
        """This machine's threads, for work that no cluster takes part in."""
        engine = Engine(self._options.get("threads"), self.memory, self.progress)
        self._stack.callback(engine.close)
        return engine

    def table(self) -> pl.DataFrame:
        """One row an instance: numbers as numbers, categories as text. Ids, times and ignored columns are left out.

        A flat table keeps the order of its rows and columns. With events, each common state before the index time
        is a column of 0 and 1, and so is the target, named "target".
        """
        self.progress.stage("Reading")
        if not self.is_flat:
            from causaldisc.tabular.wide import wide_table

            return wide_table(self.config, self.database, self.engine, self.warnings)
        if self.memory:
            require_room_for_table(self.database, self.memory)
        return typed_table(self.config, self.database, self.warnings)

    def _model_folder(self) -> Path:
        """The results folder or, if it has no model, that of the build which this run can only mean."""
        assert self.folder
        if (self.folder / folder.MODEL).exists() or self._undated is None:
            return self.folder
        if (self._undated / folder.MODEL).exists() or not self._lacks_target:
            return self._undated
        # A flat table has no target but for its flags, so each of its builds is a trial.
        built = sorted(path.parent for path in self._undated.parent.glob(f"{self._undated.name}--*/{folder.MODEL}"))
        if len(built) > 1:
            raise InputError(
                f"--model: this table has several, in {', '.join(map(str, built))}. Name one, or repeat the "
                "--target and --ignore of its build."
            )
        if built and self.folder == self._undated:
            was_held, self._is_held, self.folder = self._is_held, False, built[0]
            if was_held:
                self.hold()
        return built[0] if built else self.folder

    def _runs(self) -> tuple[list[Path], list[Path]]:
        """Where a run with many targets may lie that this command means: its own folders, and those of --each."""
        assert self.folder
        if self._undated is None or self._has_ignored:
            return [self.folder], []
        results, name = self.folder.parent, self._name
        own = [results / folder.trial_name(name, flags) for flags in (self._dated, [])]
        return own, sorted(results.glob(folder.folder_name(f"{name}--{_EACH}") + "*"))

    def enter_target(self) -> None:
        """Where --target names one target of a run with many, and has no build of its own, takes its subfolder."""
        is_built = any((path / folder.MODEL).exists() for path in (self.folder, self._undated) if path)
        if len(self._targets) != 1 or self.folder is None or is_built or self._is_held:
            return
        ref, state = parse_state(self.database, self._targets[0], "--target")
        own, trials = ([run for run in runs if is_run(run)] for runs in self._runs())
        paths = [path for run in own if (path := folder_of(run, str(ref), state))][:1]
        paths = paths or [path for run in trials if (path := folder_of(run, str(ref), state))]
        if len(paths) > 1:
            runs = ", ".join(str(path.parent) for path in paths)
            raise InputError(f"--target: several runs have it, in {runs}. Name one with --out.")
        if paths:
            # As with a single build, a command with --as-of leaves the undated results alone.
            is_undated = self._dated and self._dated[0] not in paths[0].parent.name
            self.folder, self._undated = (self.folder, paths[0]) if is_undated else (paths[0], None)
            self._targets = []
        elif self.folder in own:
            known = suggest(state or "", target_folders(self.folder))
            raise InputError(f'--target: "{self._targets[0]}" is not among the targets in {self.folder}.{known}')

    def _adopt_target(self, model: "Model") -> None:
        """A model of a run with many targets brings its own target, and its subfolder takes the results."""
        each, own = model.settings.each_target, self.config.each_target
        if not each or self._targets:
            return
        [state] = each.selected_states
        if own and own.attribute == each.attribute:
            self.config = self.config.for_state(state)
        else:
            self.config = self.config.but(target_selections=())  # which leaves the model's own
        if self.folder and is_run(self.folder) and (path := folder_of(self.folder, str(each.attribute), state)):
            was_held, self._is_held, self.folder = self._is_held, False, path
            if was_held:
                self.hold()

    @cached_property
    def _inputs(self) -> list[Path]:
        """The local files that the command line and the config name."""
        sources = [each.source for item in self.config.objects for each in (item, *item.catalogues)]
        named = [self.tree.base / source for source in sources if isinstance(source, str | os.PathLike)]
        named += [Path(self._given)] if isinstance(self._given, str | os.PathLike) else []
        matched = [Path(match) for path in named for match in glob.glob(str(path))]  # noqa: PTH207
        return [path for path in (*named, *matched) if os.path.isfile(path)]  # noqa: PTH113

    def saved_model(self, given: "SavedModel | None") -> "Model":
        """The model named, or else the one in the results folder."""
        if given is None:
            self.enter_target()
        model = self._read_model(given)
        self._adopt_target(model)
        return model

    def _read_model(self, given: "SavedModel | None") -> "Model":
        from causaldisc.model.saved import Model, read_model

        if isinstance(given, Model):
            return given
        if given is None and self.folder is None:
            raise InputError("model: is missing, and there is no results folder to find one in. Pass one.")
        path = Path(given) if given else self._model_folder() / folder.MODEL
        if is_run(run := path if given else path.parent):
            raise InputError(f"{run}: holds the models of many targets. Name one with --target DIMENSION=STATE.")
        path = path / folder.MODEL if path.is_dir() else path
        model = read_model(path)
        if stale := folder.stale_files(path.parent, [path.name]):
            self.warnings.append(
                f"{stale[0]} is not the file that {folder.RUN} describes: it was changed, or a run was cut short, so "
                "the folder may mix two runs. Build again."
            )
        return model

    def saved_candidates(self, given: "SavedModel | None", model: "Model") -> pl.DataFrame | None:
        """Those of a model's build, if they still lie beside its file or in the results folder."""
        from causaldisc.output.candidates import saved_candidates

        beside = Path(given).parent if isinstance(given, str | os.PathLike) else None
        return saved_candidates([each for each in (beside, self.folder) if each], model)

    def hold(self) -> None:
        """Takes the results folder now, so that a second run fails before it does any work."""
        if self.folder and not self._is_held:
            self._stack.enter_context(folder.locked(self.folder))
            self._is_held = True

    def publish(self, command: str, files: Mapping[str, bytes], **facts: Any) -> None:
        if self.folder is None:
            return
        self.hold()
        self.progress.stage("Writing")
        self.publish_in(self.folder, command, files, **facts)

    def require_replaceable(self, command: str, names: Collection[str], path: Path) -> None:
        folder.require_replaceable(path, command, names, self._inputs)

    def publish_in(self, path: Path, command: str, files: Mapping[str, bytes], **facts: Any) -> None:
        """As `publish`, in a folder that the caller holds."""
        run = {
            "version": causaldisc.__version__,
            "started": datetime.fromtimestamp(self._began, UTC).isoformat(timespec="seconds"),
            "seconds": round(time.time() - self._began, 3),
            "stages": self.progress.seconds,
            "python": platform.python_version(),
            "polars": pl.__version__,
            **({"cache": dict(self._cache.counts)} if self._cache else {}),
        }
        folder.publish(path, command, files, run | facts, self._inputs)


@contextmanager
def _placed(where: str) -> Iterator[None]:
    """Puts the input's name before an error that starts with a config key, and tells a full disk from a bug."""
    try:
        yield
    except InputError as error:
        key = re.split(r"\W", str(error))[0]
        if where.lower().endswith((".json", ".jsonc")) and any(
            key == field.alias for field in Config.model_fields.values()
        ):
            raise InputError(f"{where}: {error}") from None
        raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise RunError(f"{error.filename or 'a file'}: {error.strerror}. Free some space.") from None
        raise


@contextmanager
def open_job(given: Input, each: str | None = None, /, **options: Unpack[Options]) -> Iterator[Job]:
    """`with open_job(input, **options) as job:` releases the folder, threads and temporary files at its end."""
    with ExitStack() as stack:
        job = Job(given, each, options, stack)
        yield job
        job.progress.stage("Done")
