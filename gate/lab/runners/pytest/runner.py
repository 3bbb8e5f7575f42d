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
from gate.lab.python import REMEDY, can_import
from gate.lab.runners.pytest.messages import (
    Collect,
    Go,
    Preload,
)
from gate.lab.runners.pytest.process import PytestProcess, lack_in
from gate.lab.runners.runner import TRIPPED, Abilities, Collections, Family, Harness, Runner
from gate.lab.shell import Step, as_path
from gate.lab.trial import Change, Collection, Ids, Result, Trial, files_of
from gate.lab.workspace.pool import Lane, Workspaces
from gate.lab.workspace.processes import kill_strays
from gate.languages.catalog import PYTHON
from gate.ledger import disk
from gate.secrets import MARK, mask_id
from gate.selection.settings import PYTEST_FILES
from gate.testid import file_of, function_of

_PIN = "gate.lab.pin"
_MOST_FILES = 200
_READ_UNASKED = (*PYTEST_FILES, "pytest.py", "sitecustomize.py", "usercustomize.py", "entry_points.txt")

PYTEST = Family(
    names=("pytest",),
    language=PYTHON,
    harness=Harness("|".join(map(re.escape, _READ_UNASKED)), helper=rb"(?m)^((import|from) _?pytest\b|def pytest_)"),
    hook=lambda folder, command: visitor.variables(command.variables),
    tripwire=lambda content: b"raise RuntimeError(%s)\n" % TRIPPED,
)


class PytestRunner(Runner):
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
        self._libraries: Ids = ()

    def usual(self, seed: int) -> Conditions:
        return Conditions((fixed_hash_seed() or HashSeed(seed % 2**32), RandomSeed(seed % 2**32)))

    def prepare(self, paths: Ids | None, usual: Conditions) -> None:
        """Start a pytest. It waits short of the project's code, since two collections must not overlap."""
        worker = self._worker(paths, 0, usual)
        if paths is None:
            worker.warm().send(Preload(self._libraries))
        elif worker.collected is None:  # If not, a new one would pass for a pytest that has collected, and can fork.
            worker.warm()

    def collect(self, paths: Ids, usual: Conditions, limits: Limits) -> Collection:
        found = self._worker(paths, 0, usual).collection(limits)
        self._libraries = found.libraries
        lacks = {file: lack for file, error in found.errors.items() if (lack := lack_in(error, self._python))}
        return found._replace(errors={**found.errors, **{file: f"{lack}; {REMEDY}" for file, lack in lacks.items()}})

    def why_not(self, trial: Trial) -> str | None:
        if trial.halt and not (hasattr(os, "fork") and (self.forks or sys.platform != "darwin")):
            return "this system cannot halt threads"
        for library in filter(None, (each.library for each in trial.conditions)):
            if not self._python.is_own and not can_import(self._python, library):
                return f"the gate's {library} is built for another Python; install it beside the tests"
        reasons = (super().why_not(trial), *(each.why_not_here() for each in trial.conditions))
        return next(filter(None, reasons), None)

    def run(self, trial: Trial, usual: Conditions, lane: int, limits: Limits) -> Result:
        if self.forks and not trial.fresh and trial.conditions.at_start == usual.at_start:
            worker = self._worker(trial.collect, lane, usual)
            worker.collection(limits)
            if worker.forks:
                return worker.run(trial, limits)
        return self._worker(None, lane, usual).run(trial, limits)

    def commands(
        self, trial: Trial, essential: Conditions, culprits: Sequence[str], collections: Collections
    ) -> Iterator[list[Step]]:
        """A plain pytest where that can set the conditions, and then one with `-p gate.lab.pin`."""
        project, python = self._workspaces.project, self._python
        subject, own = trial.subjects[-1], (file_of(trial.subjects[-1]),)
        found, imported = collections(own), [file for file in trial.collect if file in culprits]

        def steps(variables: Mapping[str, str], flags: Sequence[str], last: Sequence[str], *files: str) -> list[Step]:
            """`last` are the flags that only the subject's own process gets."""

            def one(flags: Sequence[str], *ids: str) -> Step:
                # pytest knows no masked id, and a command must not spell out a secret.
                ids = tuple(dict.fromkeys(function_of(id) if MARK in mask_id(id) else id for id in ids))
                needed, start = python.with_gate("pytest") if _PIN in flags else Step({}, ("", "-m", "pytest"))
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
            deselected = [f"--deselect={project.for_runner(file)}" for file in imported]
            yield steps(essential.variables, neutral, deselected, *imported)
        pins = ["-p", _PIN, *(flag for each in trial.conditions for flag in each.as_flags())]
        times = [f"--pin-times={trial.times}"] if trial.times > 1 else []
        if has_suspects:
            yield steps(trial.conditions.variables, pins, times, *imported)
        if trial.collect != own and not trial.isolate:  # The order of the imports may matter.
            yield steps(trial.conditions.variables, pins, times, *(trial.collect or collections(()).files))

    def prepare_command(self, steps: Sequence[Step], subjects: Sequence[str]) -> None:
        if self._libraries:  # There are none if the project has a plugin of its own, which would not wait.
            self._worker(None, 0, Conditions()).ready(steps, subjects)

    def run_command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        return self._worker(None, 0, Conditions()).command(steps, tries, subjects, limits)

    def close(self, limits: Limits) -> None:
        for worker in self._workers.values():
            worker.end_input()
        for worker in self._workers.values():
            worker.close(limits)

    def _worker(self, paths: Ids | None, lane: int, usual: Conditions) -> Worker:
        """The worker that has collected these paths. With None, the one for trials that collect for themselves."""
        key = lane if paths is None else (paths, lane, usual.at_start)
        if key not in self._workers:
            self._workers[key] = Worker(self._workspaces, paths, self._lift, usual, self.forks)
        return self._workers[key]


class Worker(Lane):
    """A copy of the tree, and the pytest that runs trials in it. That collects `paths`, and forks for each trial.

    With no `paths`, each trial has a new pytest. If `may_fork`, one under the `usual` conditions is a fork of a process
    that has only imported pytest.
    """

    def __init__(self, workspaces: Workspaces, paths: Ids | None, lift: Ids, usual: Conditions, may_fork: bool) -> None:
        super().__init__(workspaces)
        self._paths, self._lift, self._usual = paths, lift, usual
        self._may_fork = may_fork and hasattr(os, "fork")
        self._standing: PytestProcess | None = None
        self.collected: Collection | None = None
        self._layout = self.pristine
        self._ready: tuple[object, PytestProcess] | None = None

    def warm(self) -> PytestProcess:
        """The standing process, which is started if need be. It has run none of the project's code yet."""
        if not (self._standing and self._standing.alive):
            self._standing = PytestProcess(self, self._usual.at_start.variables)
            if self._paths is not None:
                self._standing.send(Collect(self._paths, self._lift, self._usual))
        return self._standing

    def collection(self, limits: Limits) -> Collection:
        if self.collected is None:
            if self.workspaces.confined or not (self._standing and self._standing.alive):
                self.reset()
            server = self.warm()
            server.send(Go())
            self.collected = server.collection(limits)
            self.workspaces.confined |= self.collected.unskipped
            self._layout = self.capture()
            if not self.collected.forks:  # Its threads and children must not run beside the trials.
                self.close(limits)
        return self.collected

    @property
    def forks(self) -> bool:
        return bool(self.collected and self._standing and self._standing.alive)

    def run(self, trial: Trial, limits: Limits) -> Result:
        self._drop_ready()
        self.reset(trial, self._layout)  # A fork needs the mutant's file too, for what imports it later.
        if not trial.isolate:
            return self._tidied(self._once(trial, limits), trial)
        first = self._once(trial._replace(subjects=(), collect=files_of(trial.before) or trial.collect), limits)
        if first.lost_to:
            return self._tidied(first, trial)
        second = self._once(trial._replace(before=(), collect=files_of(trial.subjects)), limits)
        seen = second.seen._replace(unstable=first.seen.unstable, unpassed=first.seen.unpassed, spawned=True)
        return self._tidied(second._replace(seen=seen), trial)

    def ready(self, steps: Sequence[Step], subjects: Sequence[str]) -> PytestProcess:
        """The first process of a command, in a clean copy. It is started if need be, and waits for `Go`."""
        if not (self._ready and self._ready[0] == (steps, subjects)):
            self._drop_ready()
            self.reset()
            self._ready = (steps, subjects), self._started(steps[0], subjects)
        return self._ready[1]

    def command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        """Run a command as a user would, until a subject fails."""
        first: PytestProcess | None = self.ready(steps, subjects)
        self._ready = None
        for _ in range(tries):
            for step in steps:
                result, first = (first or self._started(step, subjects)).finish(Go(), limits), None
            if result.failed is not False:
                break
        return self._tidied(result, None)

    def _started(self, step: Step, subjects: Sequence[str]) -> PytestProcess:
        """A step of a command, with a plugin that only watches, and tells how the subjects did."""
        plugins = f"{os.environ.get('PYTEST_PLUGINS', '')},gate.lab.runners.pytest.child.outcomes".lstrip(",")
        env = {**step.variables, "PYTEST_PLUGINS": plugins, "GATE_LAB_SUBJECTS": "\n".join(subjects)}
        argv = (*self.workspaces.python.with_gate("pytest").argv, *step.argv[3:])  # Three words start pytest.
        return PytestProcess(self, env, argv)

    def _drop_ready(self) -> None:
        if self._ready:
            self._ready[1].discard()
        self._ready = None

    def _once(self, trial: Trial, limits: Limits) -> Result:
        if self.collected and self._standing:
            self._standing.send(trial)
            return self._standing.result(limits)
        order = Collect(trial.collect, self._lift, trial.conditions, trial)
        if self._may_fork and trial.conditions.at_start == self._usual.at_start:
            spawner = self.warm()
            spawner.send(order._replace(in_fork=True))
            return spawner.result(limits, collects=True)
        return PytestProcess(self, trial.conditions.at_start.variables).finish(order, limits)

    def _changed_files(self) -> list[Change]:
        """The key of a folder ends in a slash."""
        tree = f"tree/{self.tree.name}/"
        changes = []
        for name in self.changes():
            if name.startswith(("tmp/pytest-of-", f"{tree}.git/")) or ".pytest_cache" in name:
                continue
            shown = name.removeprefix(tree) if name.startswith(tree) else f"$TMPDIR/{name[4:]}"
            key = f"{shown}/" if (self.home / name).is_dir() else shown
            changes.append(Change("file", f"the file {shown}", "is written or removed", key=key))
        return changes

    def _tidied(self, result: Result, trial: Trial | None) -> Result:
        if result.seen.spawned:
            kill_strays(self.home, [self._standing.process.pid] if self._standing else [])
        if trial and trial.observe and not trial.isolate:
            files = self._changed_files()[:_MOST_FILES]
            return result._replace(seen=result.seen._replace(changes=(*result.seen.changes, *files)))
        return result

    def end_input(self) -> None:
        if self._standing:
            self._standing.end_input()

    def close(self, limits: Limits) -> None:
        self._drop_ready()
        if self._standing:
            self._standing.close(limits)
        kill_strays(self.home)
