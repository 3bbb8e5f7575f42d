"""A sandbox and the pytest that runs trials in it: one that forks for each, or a new one each time."""

from __future__ import annotations

import itertools
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gate.lab.processes import kill_strays
from gate.lab.runners.pytest.messages import Collect
from gate.lab.runners.pytest.process import START, Limits, PytestProcess
from gate.lab.trial import Collection, Pins, Result, Trial
from gate.lab.workspace.copy import Workspace
from gate.lab.workspace.layout import Layout

_STAMPS = itertools.count(1_000_000_000, 2)


class Step(NamedTuple):
    """One pytest of a command that a user could type."""

    variables: Mapping[str, str]
    arguments: Sequence[str]


class Station:
    """New pytests under the hash seed of `pins` are forks of a process that has only imported it, if `may_fork`."""

    def __init__(
        self,
        workspace: Workspace,
        start: Callable[[Workspace, Mapping[str, str], Sequence[str]], PytestProcess],
        lift: tuple[str, ...],
        pins: Pins,
        may_fork: bool,
    ) -> None:
        self._workspace, self._start, self._lift, self._pins = workspace, start, lift, pins
        self._may_fork = may_fork and hasattr(os, "fork")
        self._standing: PytestProcess | None = None
        self._collection: Collection | None = None
        self._collected: Layout = {}

    def warm(self) -> PytestProcess:
        """Have pytest imported meanwhile. None of the project's code runs yet."""
        if not (self._standing and self._standing.alive):
            self._standing = self._start(self._workspace, _variables(self._pins), START)
        return self._standing

    def collection(self, paths: tuple[str, ...], limits: Limits) -> Collection:
        if self._collection is None:
            self._workspace.restore(self._workspace.pristine)
            server = self.warm()
            server.send(Collect(paths, self._lift, self._pins))
            self._collection = server.collection(limits)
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
        files = tuple(dict.fromkeys(test.partition("::")[0] for test in trial.before))
        first = self._once(trial._replace(subjects=(), collect=files or trial.collect), limits)
        if first.lost_to:
            return self._tidied(first, trial)
        own = tuple(dict.fromkeys(test.partition("::")[0] for test in trial.subjects))
        changed = self._changed_files()
        second = self._once(trial._replace(before=(), collect=own), limits)
        seen = second.seen._replace(files=changed, unstable=first.seen.unstable, spawned=True)
        return self._tidied(second._replace(seen=seen), trial)

    def command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        """Run a command as a user would, until a subject fails. A plugin that only watches tells how they did."""
        self._workspace.restore(self._workspace.pristine)
        plugins = ",".join(
            filter(None, (os.environ.get("PYTEST_PLUGINS"), "gate.lab.runners.pytest.child.outcome_plugin"))
        )
        watching = {"PYTEST_PLUGINS": plugins, "GATE_LAB_SUBJECTS": "\n".join(subjects)}
        for _ in range(tries):
            for variables, arguments in steps:
                with self._process(
                    {**variables, **watching}, (sys.executable, "-m", "pytest", *arguments), limits
                ) as p:
                    result = p.result(limits)
            if result.failed is not False:
                break
        return self._tidied(result, None)

    def _once(self, trial: Trial, limits: Limits) -> Result:
        order = Collect(trial.collect, self._lift, trial.pins, trial)
        if self._may_fork and _variables(trial.pins) == _variables(self._pins):
            spawner = self.warm()
            spawner.send(order._replace(in_fork=True))
            return spawner.result(limits, collects=True)
        with self._process(_variables(trial.pins), START, limits, order) as process:
            return process.result(limits, collects=True)

    @contextmanager
    def _process(
        self, env: Mapping[str, str], argv: Sequence[str], limits: Limits, order: Collect | None = None
    ) -> Iterator[PytestProcess]:
        process = self._start(self._workspace, env, argv)
        if order:
            process.send(order)
        process.end_input()
        try:
            yield process
        finally:
            process.close(limits._replace(deadline=math.inf))

    def _prepare(self, layout: Layout, trial: Trial) -> None:
        self._workspace.restore(layout)
        if trial.mutant:
            # For what imports the file later, such as a subprocess. A time of its own keeps old bytecode away.
            file, stamp = self._workspace.own_file(trial.mutant[0]), next(_STAMPS)
            file.unlink()
            file.write_text(trial.mutant[1], "utf-8")
            os.utime(file, (stamp, stamp))

    def _changed_files(self) -> tuple[str, ...]:
        tree = f"tree/{self._workspace.tree.name}/"
        names = [
            name
            for name in self._workspace.changes()
            if not name.startswith(("tmp/pytest-of-", f"{tree}.git/")) and ".pytest_cache" not in name
        ]
        return tuple(name.removeprefix(tree) if name.startswith(tree) else f"$TMPDIR/{name[4:]}" for name in names)

    def _tidied(self, result: Result, trial: Trial | None) -> Result:
        if result.seen.spawned:
            kill_strays(self._workspace.home, [self._standing.process.pid] if self._standing else [])
        if trial and trial.observe and not trial.isolate:
            return result._replace(seen=result.seen._replace(files=self._changed_files()))
        return result

    def end_input(self) -> None:
        if self._standing:
            self._standing.end_input()

    def close(self, limits: Limits) -> None:
        if self._standing:
            self._standing.close(limits._replace(deadline=math.inf))
        kill_strays(self._workspace.home)


def _variables(pins: Pins) -> dict[str, str]:
    return {"PYTHONHASHSEED": str(pins.hash_seed)}
