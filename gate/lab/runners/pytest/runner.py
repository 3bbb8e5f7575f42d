"""pytest as a runner. A trial is a fork of a process that has collected, wherever that gives the same answer."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from gate import visitor
from gate.errors import GateError
from gate.lab.budget import Limits
from gate.lab.conditions.condition import Conditions
from gate.lab.conditions.startup import HashSeed, RandomSeed, fixed_hash_seed
from gate.lab.project import Project
from gate.lab.python import REMEDY, Python, can_import
from gate.lab.runners.pytest.messages import Collect, Preload
from gate.lab.runners.pytest.process import PytestProcess, lack_in
from gate.lab.runners.runner import TRIPPED, Abilities, Collections, Family, Harness
from gate.lab.shell import Step, as_path
from gate.lab.trial import Change, Collection, Result, Trial, files_of
from gate.lab.workspace.copy import Layout
from gate.lab.workspace.pool import Workspaces
from gate.lab.workspace.processes import kill_strays
from gate.languages.catalog import PYTHON
from gate.ledger import disk
from gate.secrets import MARK, mask_id
from gate.selection.settings import PYTEST_FILES
from gate.testid import file_of, function_of

_MOST_FILES = 200
_READ_UNASKED = (*PYTEST_FILES, "pytest.py", "sitecustomize.py", "usercustomize.py", "entry_points.txt")

PYTEST = Family(
    names=("pytest",),
    language=PYTHON,
    harness=Harness("|".join(map(re.escape, _READ_UNASKED)), helper=rb"(?m)^((import|from) _?pytest\b|def pytest_)"),
    hook=lambda folder, command: visitor.variables(command.variables),
    tripwire=lambda content: b"raise RuntimeError(%s)\n" % TRIPPED,
)


class PytestRunner:
    name = "pytest"
    can = Abilities(lambda kind: not kind.is_outside, watch=True, run_cheaply=True, trace=True, repeat=True)

    def __init__(self, workspaces: Workspaces, lift: Sequence[str]) -> None:
        self._python = workspaces.python
        self._python.require_pytest()
        if "GATE_LAB_TRACE" in os.environ and not can_import(self._python, "opentelemetry.sdk"):
            raise GateError("guards across services need OpenTelemetry", "install opentelemetry-sdk beside the tests")
        self.forks = True
        self._workspaces, self._lift = workspaces, tuple(lift)
        self._workers: dict[object, Worker] = {}
        self._libraries: tuple[str, ...] = ()

    def usual(self, seed: int) -> Conditions:
        return Conditions((fixed_hash_seed() or HashSeed(seed % 2**32), RandomSeed(seed % 2**32)))

    def prepare(self, paths: tuple[str, ...] | None, usual: Conditions) -> None:
        """Start a process that only imports pytest. Collecting waits, since two collections must not overlap."""
        self._worker(paths, 0, usual).warm()
        self._preload()

    def collect(self, paths: tuple[str, ...], usual: Conditions, limits: Limits) -> Collection:
        found = self._worker(paths, 0, usual).collection(paths, limits)
        self._libraries = found.libraries
        self._preload()
        lacks = {file: lack for file, error in found.errors.items() if (lack := lack_in(error, self._python))}
        return found._replace(errors={**found.errors, **{file: f"{lack}; {REMEDY}" for file, lack in lacks.items()}})

    def why_not(self, trial: Trial) -> str | None:
        if trial.halt and not (hasattr(os, "fork") and (self.forks or sys.platform != "darwin")):
            return "this system cannot halt threads"
        for library in filter(None, (each.library for each in trial.conditions)):
            if not self._python.is_own and not can_import(self._python, library):
                return f"the gate's {library} is built for another Python; install it beside the tests"
        reasons = (self.can.why_not(self.name, trial), *(each.why_not_here() for each in trial.conditions))
        return next(filter(None, reasons), None)

    def run(self, trial: Trial, usual: Conditions, lane: int, limits: Limits) -> Result:
        needs_own = trial.fresh or trial.isolate or trial.conditions.at_start != usual.at_start
        if self.forks and not needs_own:
            worker = self._worker(trial.collect, lane, usual)
            worker.collection(trial.collect, limits)
            if worker.forks:
                return worker.fork(trial, limits)
        return self._worker(None, lane, usual).fresh(trial, limits)

    def commands(
        self, trial: Trial, essential: Conditions, culprits: Sequence[str], collections: Collections
    ) -> Iterator[list[Step]]:
        return _commands(self._workspaces.project, self._python, trial, essential, culprits, collections)

    def run_command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        return self._worker(None, 0, Conditions()).command(steps, tries, subjects, limits)

    def close(self, limits: Limits) -> None:
        for worker in self._workers.values():
            worker.end_input()
        for worker in self._workers.values():
            worker.close(limits)

    def _preload(self) -> None:
        for worker in self._workers.values():
            worker.preload(self._libraries)

    def _worker(self, paths: tuple[str, ...] | None, lane: int, usual: Conditions) -> Worker:
        """The worker that has collected these paths. With None, the one for trials that collect for themselves."""
        key = lane if paths is None else (paths, lane, usual.at_start)
        if key not in self._workers:
            self._workers[key] = Worker(self._workspaces, self._lift, usual, self.forks)
        return self._workers[key]


class Worker:
    """A copy of the tree, and the pytest that runs trials in it: one that forks for each, or a new one each time.

    If `may_fork`, a new pytest under the `usual` conditions is a fork of a process that has only imported it.
    """

    def __init__(self, workspaces: Workspaces, lift: tuple[str, ...], usual: Conditions, may_fork: bool) -> None:
        self._workspaces, self._workspace = workspaces, workspaces.new()
        self._lift, self._usual = lift, usual
        self._may_fork = may_fork and hasattr(os, "fork")
        self._standing: PytestProcess | None = None
        self._collection: Collection | None = None
        self._collected: Layout = {}
        self._preloaded = False

    def warm(self) -> PytestProcess:
        """The standing process, which is started if need be. It imports pytest, and none of the project's code yet."""
        if not (self._standing and self._standing.alive):
            self._standing = PytestProcess(self._workspaces, self._workspace, self._usual.at_start.variables)
        return self._standing

    def preload(self, libraries: tuple[str, ...]) -> None:
        """Have these imported too, if its process is waiting for work."""
        if libraries and self._standing and not (self._collection or self._preloaded):
            self._standing.send(Preload(libraries))
            self._preloaded = True

    def collection(self, paths: tuple[str, ...], limits: Limits) -> Collection:
        if self._collection is None:
            self._workspaces.reset(self._workspace)
            server = self.warm()
            server.send(Collect(paths, self._lift, self._usual))
            self._collection = server.collection(limits)
            self._workspaces.confined |= self._collection.unskipped
            self._collected = self._workspace.capture()
            if not self._collection.forks:  # Its threads and children must not run beside the trials.
                self.close(limits)
        return self._collection

    @property
    def forks(self) -> bool:
        return bool(self._collection and self._standing and self._standing.alive)

    def fork(self, trial: Trial, limits: Limits) -> Result:
        assert self._standing
        self._prepare(self._collected, trial)
        self._standing.send(trial)
        return self._tidied(self._standing.result(limits), trial)

    def fresh(self, trial: Trial, limits: Limits) -> Result:
        self._prepare(self._workspace.pristine, trial)
        if not trial.isolate:
            return self._tidied(self._once(trial, limits), trial)
        first = self._once(trial._replace(subjects=(), collect=files_of(trial.before) or trial.collect), limits)
        if first.lost_to:
            return self._tidied(first, trial)
        second = self._once(trial._replace(before=(), collect=files_of(trial.subjects)), limits)
        seen = second.seen._replace(unstable=first.seen.unstable, spawned=True)
        return self._tidied(second._replace(seen=seen), trial)

    def command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        """Run a command as a user would, until a subject fails. A plugin that only watches tells how they did."""
        self._workspaces.reset(self._workspace)
        plugins = f"{os.environ.get('PYTEST_PLUGINS', '')},gate.lab.runners.pytest.child.outcomes".lstrip(",")
        watching = {"PYTEST_PLUGINS": plugins, "GATE_LAB_SUBJECTS": "\n".join(subjects)}
        start = self._workspaces.python.with_gate("pytest").argv
        for _ in range(tries):
            for variables, (_, _, _, *arguments) in steps:  # The first three words start pytest.
                result = self._in_new_process({**variables, **watching}, (*start, *arguments), limits)
            if result.failed is not False:
                break
        return self._tidied(result, None)

    def _once(self, trial: Trial, limits: Limits) -> Result:
        order = Collect(trial.collect, self._lift, trial.conditions, trial)
        if self._may_fork and trial.conditions.at_start == self._usual.at_start:
            spawner = self.warm()
            spawner.send(order._replace(in_fork=True))
            return spawner.result(limits, collects=True)
        return self._in_new_process(trial.conditions.at_start.variables, (), limits, order)

    def _in_new_process(
        self, env: Mapping[str, str], argv: Sequence[str], limits: Limits, order: Collect | None = None
    ) -> Result:
        process = PytestProcess(self._workspaces, self._workspace, env, argv)
        if order:
            process.send(order)
        process.end_input()
        try:
            return process.result(limits, collects=bool(order))
        finally:
            process.close(limits)

    def _prepare(self, layout: Layout, trial: Trial) -> None:
        self._workspaces.reset(self._workspace, layout, confined=trial.confined)
        if trial.mutant:
            self._workspace.overwrite(*trial.mutant)  # For what imports the file later, such as a subprocess.

    def _changed_files(self) -> list[Change]:
        """The key of a folder ends in a slash."""
        tree = f"tree/{self._workspace.tree.name}/"
        names = [
            name
            for name in self._workspace.changes()
            if not name.startswith(("tmp/pytest-of-", f"{tree}.git/")) and ".pytest_cache" not in name
        ]
        changes = []
        for name in names:
            shown = name.removeprefix(tree) if name.startswith(tree) else f"$TMPDIR/{name[4:]}"
            key = f"{shown}/" if (self._workspace.home / name).is_dir() else shown
            changes.append(Change("file", f"the file {shown}", "is written or removed", key=key))
        return changes

    def _tidied(self, result: Result, trial: Trial | None) -> Result:
        if result.seen.spawned:
            kill_strays(self._workspace.home, [self._standing.process.pid] if self._standing else [])
        if trial and trial.observe and not trial.isolate:
            files = self._changed_files()[:_MOST_FILES]
            return result._replace(seen=result.seen._replace(changes=(*result.seen.changes, *files)))
        return result

    def end_input(self) -> None:
        if self._standing:
            self._standing.end_input()

    def close(self, limits: Limits) -> None:
        if self._standing:
            self._standing.close(limits)
        kill_strays(self._workspace.home)


def _commands(
    project: Project,
    python: Python,
    trial: Trial,
    essential: Conditions,
    culprits: Sequence[str],
    collections: Collections,
) -> Iterator[list[Step]]:
    """A plain pytest where that can set the conditions, and then one with `-p gate.lab.pin`."""
    subject, own = trial.subjects[-1], (file_of(trial.subjects[-1]),)
    found, imported = collections(own), [file for file in trial.collect if file in culprits]

    def steps(variables: Mapping[str, str], flags: Sequence[str], last: Sequence[str], *files: str) -> list[Step]:
        """`last` are the flags that only the subject's own process gets."""

        def one(flags: Sequence[str], *ids: str) -> Step:
            # pytest knows no masked id, and a command must not spell out a secret.
            ids = tuple(dict.fromkeys(function_of(id) if MARK in mask_id(id) else id for id in ids))
            needed, start = python.with_gate("pytest") if "gate.lab.pin" in flags else Step({}, ("", "-m", "pytest"))
            paths = (as_path(project.for_runner(id)) for id in ids)
            return Step({**needed, **variables}, [python.typed, *start[1:], *flags, *paths])

        if trial.isolate:
            return [one(flags, *trial.before), one([*flags, *last], subject)]
        return [one([*flags, *last], *files, *trial.before, subject)]

    has_suspects = bool(trial.collect == own or trial.before or imported)
    needs_plugin = trial.times > 1 or any(each.as_flags() for each in essential)
    if has_suspects and not (needs_plugin or found.lifted or (found.reorders and trial.before)):
        has_ledger = disk.nearest((project.root / own[0]).parent)
        neutral = [flag for flag in found.flags if has_ledger or flag != "--no-quarantine"]
        yield steps(
            essential.variables, neutral, [f"--deselect={project.for_runner(file)}" for file in imported], *imported
        )
    pins = ["-p", "gate.lab.pin", *(flag for each in trial.conditions for flag in each.as_flags())]
    times = [f"--pin-times={trial.times}"] * (trial.times > 1)
    if has_suspects:
        yield steps(trial.conditions.variables, pins, times, *imported)
    if trial.collect != own and not trial.isolate:  # The order of the imports may matter.
        yield steps(trial.conditions.variables, pins, times, *(trial.collect or collections(()).files))
