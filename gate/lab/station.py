"""A sandbox and the pytest that runs trials in it: one that forks for each, or a new one each time."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gate.lab.layout import Layout
from gate.lab.leftovers import Journal, kill_strays
from gate.lab.project import Project
from gate.lab.sandbox import Sandbox
from gate.lab.trial import Collection, Pins, Result, Trial
from gate.lab.worker import Worker

_STAMPS = itertools.count(1_000_000_000, 2)


class Limits(NamedTuple):
    """Seconds for collecting, for another test and for a subject; and when the budget ends."""

    collecting: float
    test: float
    subject: float
    deadline: float


class Station:
    """With `spawning`, a new pytest under those pins' hash seed is a fork of a process that has only imported it."""

    def __init__(
        self, project: Project, sandbox: Sandbox, journal: Journal, lift: Sequence[str], spawning: Pins | None
    ) -> None:
        self._project, self._journal, self._lift = project, journal, lift
        self.sandbox = sandbox
        self._server: Worker | None = None
        self._collection: Collection | None = None
        self._collected: Layout = {}
        self._running: Worker | None = None
        self._spawner: Worker | None = None
        self._anticipated: tuple[object, Worker] | None = None
        self._spawning = _variables(spawning) if spawning and hasattr(os, "fork") else None

    def serve(self, collect: tuple[str, ...], pins: Pins) -> None:
        """Start collecting, and do not wait for it."""
        if self._collection:
            self._collection = None
            self.sandbox.restore(self.sandbox.pristine)
        self._server = Worker(self._project, self.sandbox, self._journal, _variables(pins), serves=True)
        self._server.send({"collect": collect, "lift": self._lift, "pins": pins})

    def collection(self, limits: Limits) -> Collection:
        if self._collection is None:
            assert self._server
            self._collection = self._server.collection(limits.collecting, limits.deadline)
            self._collected = self.sandbox.capture()
            if not self._collection.forks:  # Its threads and children must not run beside the trials.
                self.close()
        return self._collection

    @property
    def serving(self) -> bool:
        return self._server is not None

    @property
    def forks(self) -> bool:
        return bool(self._collection and self._server and self._server.alive)

    def fork(self, trial: Trial, limits: Limits) -> Result:
        assert self._server
        self._prepare(self._collected, trial)
        self._server.send(trial._asdict())
        try:
            result = self._server.result(limits.test, limits.subject, limits.deadline)
        except BaseException:
            self._server.close()  # It is in the middle of a trial, so it cannot take another.
            self._server = None
            raise
        return self._tidied(result, trial)

    def warm(self) -> None:
        """Have pytest imported meanwhile."""
        if self._spawning and not (self._spawner and self._spawner.alive):
            self._spawner = self._start(self._spawning)

    def fresh(self, trial: Trial, limits: Limits) -> Result:
        self._prepare(self.sandbox.pristine, trial)
        if not trial.isolate:
            return self._tidied(self._once(trial, limits), trial)
        files = tuple(dict.fromkeys(test.partition("::")[0] for test in trial.before))
        first = self._once(trial._replace(subjects=(), collect=files or trial.collect), limits)
        if first.lost_to:
            return self._tidied(first, trial)
        own = tuple(dict.fromkeys(test.partition("::")[0] for test in trial.subjects))
        changed = self._changed_files()
        second = self._once(trial._replace(before=(), collect=own), limits)
        return self._tidied(second._replace(facts={**second.facts, "files": changed, "spawned": True}), trial)

    def anticipate(self, command: str, subjects: Sequence[str]) -> None:
        """Start a command of one pytest, which `shell` is likely to be asked for. It waits before any conftest.py."""
        self._forget_anticipated()
        waiting = {"GATE_LAB_WAIT": str(self.sandbox.tree / self._project.folder)}
        self._anticipated = (command, tuple(subjects)), self._watched(command, subjects, waiting)

    def _forget_anticipated(self) -> None:
        if anticipated := self._anticipated:
            self._anticipated = None
            anticipated[1].close()

    def _watched(self, command: str, subjects: Sequence[str], env: Mapping[str, str]) -> Worker:
        plugins = ",".join(filter(None, (os.environ.get("PYTEST_PLUGINS"), "gate.lab.inside.witness")))
        env = {**env, "PYTEST_PLUGINS": plugins, "GATE_LAB_SUBJECTS": "\n".join(subjects)}
        return self._start(env, ("sh", "-c", command))

    def shell(self, command: str, subjects: Sequence[str], limits: Limits) -> Result:
        """Run a command as a user would. A plugin that only watches tells how the subjects did."""
        self.sandbox.restore(self.sandbox.pristine)
        if self._anticipated and self._anticipated[0] == (command, tuple(subjects)) and self._anticipated[1].alive:
            self._running = worker = self._anticipated[1]
            self._anticipated = None
            worker.send("go")
        else:
            self._forget_anticipated()
            self._running = worker = self._watched(command, subjects, {})
        worker.end_input()
        try:
            result = worker.result(limits.collecting, limits.subject, limits.deadline)
        finally:
            self._stop()
        return self._tidied(result, None)

    def _once(self, trial: Trial, limits: Limits) -> Result:
        env = _variables(trial.pins)
        if spawn := env == self._spawning:
            self.warm()
        self._running = worker = self._spawner if spawn and self._spawner else self._start(env)
        setup = {"collect": trial.collect, "lift": self._lift, "pins": trial.pins, "trial": trial._asdict()}
        try:
            worker.send({**setup, "spawn": spawn})
            worker.collection(limits.collecting, limits.deadline)
            result = worker.result(limits.test, limits.subject, limits.deadline)
            if spawn:
                self._running = None
            return result
        finally:
            self._stop()

    def _start(self, env: Mapping[str, str], *argv: Sequence[str]) -> Worker:
        return Worker(self._project, self.sandbox, self._journal, env, *argv)

    def _stop(self) -> None:
        if worker := self._running:
            self._running = None
            worker.close()

    def _prepare(self, layout: Layout, trial: Trial) -> None:
        self.sandbox.restore(layout)
        if trial.mutant:
            # For what imports the file later, such as a subprocess. A time of its own keeps old bytecode away.
            file, stamp = self.sandbox.tree / trial.mutant[0], next(_STAMPS)
            file.unlink()
            file.write_text(trial.mutant[1], "utf-8")
            os.utime(file, (stamp, stamp))

    def _changed_files(self) -> list[str]:
        tree = f"tree/{self.sandbox.tree.name}/"
        names = [
            name
            for name in self.sandbox.changes()
            if not name.startswith(("tmp/pytest-of-", f"{tree}.git/")) and ".pytest_cache" not in name
        ]
        return [name.removeprefix(tree) if name.startswith(tree) else f"$TMPDIR/{name[4:]}" for name in names]

    def _tidied(self, result: Result, trial: Trial | None) -> Result:
        if result.facts.get("spawned", True):
            idle = self._server, self._spawner, self._anticipated and self._anticipated[1]
            kill_strays(self.sandbox.home, [each.process.pid for each in idle if each])
        if trial and trial.observe and not trial.isolate:
            return result._replace(facts={**result.facts, "files": self._changed_files()})
        return result

    def close(self) -> None:
        self._stop()
        self._forget_anticipated()
        for worker in filter(None, (self._server, self._spawner)):
            worker.close()
        kill_strays(self.sandbox.home, ())


def _variables(pins: Pins) -> dict[str, str]:
    return {"PYTHONHASHSEED": str(pins.hash_seed)}
