"""A pytest process in a sandbox, seen from outside. It tells what it does in lines of JSON."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gate.errors import GateError
from gate.lab.leftovers import MARKER, Journal, kill_group
from gate.lab.project import Project
from gate.lab.sandbox import Sandbox
from gate.lab.trial import Collection, Result, Run

START = (sys.executable, "-m", "gate.lab.inside.main")
_GIT_PLACES = (
    "DIR WORK_TREE INDEX_FILE COMMON_DIR OBJECT_DIRECTORY ALTERNATE_OBJECT_DIRECTORIES PREFIX NAMESPACE".split()
)
_NOT_FOR_TESTS = {*(f"GIT_{name}" for name in _GIT_PLACES), "GATE_GITHUB_TOKEN", "PYTEST_CURRENT_TEST"}
_PARTING = 2.0


class OutOfTime(GateError):
    def __init__(self) -> None:
        super().__init__("the budget ran out", "raise --budget")


class Worker:
    def __init__(
        self,
        project: Project,
        sandbox: Sandbox,
        journal: Journal,
        env: Mapping[str, str],
        argv: Sequence[str] = START,
        *,
        serves: bool = False,
    ) -> None:
        self._lasting = serves
        self.sandbox = sandbox
        self._journal = journal
        self._closed = False
        self._child: int | None = None
        self._events: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()
        with open(sandbox.home / "log", "ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                argv,
                cwd=sandbox.tree / project.folder,
                env=_environment(project.root, sandbox) | dict(env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with suppress(ValueError):
                    kind, *values = event = json.loads(line.partition(b"\x1e")[2])
                    if kind == "write":
                        self._journal.note(values[0], values[1], values[2], self._lasting)
                    else:
                        self._lasting &= kind != "collected"
                        self._events.put(event)
        self._events.put(None)

    def send(self, message: object) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # Its end shows in what we read.
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def end_input(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def collection(self, limit: float, deadline: float) -> Collection:
        while True:
            try:
                event = self._next(min(limit, deadline - time.monotonic()))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    raise OutOfTime from None
                raise GateError(f"pytest did not finish collecting in {limit:g} s", "raise --timeout") from None
            if event is None or event[0] == "exit":
                written = (self.sandbox.home / "log").read_bytes()[self._log_start :][-3000:]
                log = written.decode(errors="replace").strip().replace(f"{self.sandbox.tree}{os.sep}", "")
                raise GateError(
                    f"pytest could not collect the tests:\n{log}", "make `python -m pytest` work here first"
                )
            if event[0] == "pid":
                self._child = event[1]
            elif event[0] == "collected":
                found: dict[str, Any] = {
                    key: tuple(value) if isinstance(value, list) else value for key, value in event[1].items()
                }
                return Collection(**found)

    def result(self, limit: float, subject_limit: float, deadline: float) -> Result:
        """Each test has a limit. A process that overruns it, or dies, is put down to the test that was running."""
        runs: list[Run] = []
        facts: dict[str, Any] = {}
        current, is_subject, ending = None, False, "crash"
        started, wait = time.monotonic(), limit
        seconds = 0.0
        while True:
            try:
                event = self._next(min(wait, deadline - time.monotonic()))
            except queue.Empty:
                if ending == "hang":
                    self.close()  # It no longer answers, and what it says later would be taken for the next trial.
                    break
                self._kill_trial()
                if time.monotonic() >= deadline:
                    raise OutOfTime from None
                ending, wait = "hang", _PARTING
                continue
            match event:
                case ["pid", pid]:
                    self._child = pid
                case ["start", current, is_subject]:
                    started, wait = time.monotonic(), subject_limit if is_subject else limit
                case ["run", *fields]:
                    runs.append(Run(*fields))
                    current, wait, seconds = None, limit, max(seconds, time.monotonic() - started)
                case ["facts", found]:
                    facts |= found
                case ["finished"]:
                    current, wait = None, _PARTING  # A thread that a test left may keep the process alive.
                case ["exit"] | None:
                    break
        self._child = None
        if current is None:
            return Result(tuple(runs), None, seconds, facts)
        allowed = subject_limit if is_subject else limit
        ended = Run(
            current, ending, f"it did not finish in {allowed:.3g} s" if ending == "hang" else "the process died"
        )
        return (
            Result((*runs, ended), None, seconds, facts) if is_subject else Result(tuple(runs), ended, seconds, facts)
        )

    def _next(self, wait: float) -> list[Any] | None:
        """None once the process has ended, even if a child of it holds the pipe open."""
        end = time.monotonic() + wait
        while True:
            ended = not self.alive
            try:
                return self._events.get(timeout=max(0, min(0.1, end - time.monotonic())))
            except queue.Empty:
                if ended:
                    return None
                if time.monotonic() >= end:
                    raise

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def _kill_trial(self) -> None:
        kill_group(self._child or self.process.pid)

    def close(self) -> None:
        if self._child:
            kill_group(self._child)
            self._child = None
        if not self._closed:  # By now the number may be another's.
            kill_group(self.process.pid)
        self._closed = True
        self.process.wait()
        self.end_input()
        self._reader.join(0.5)  # for the last notes of what it wrote


def _environment(root: Path, sandbox: Sandbox) -> dict[str, str]:
    def moved(path: str) -> str:
        inside = os.path.isabs(path) and Path(path).is_relative_to(root) and not Path(path).is_relative_to(sys.prefix)
        return str(sandbox.tree / Path(path).relative_to(root)) if inside else path

    env = {
        name: os.pathsep.join(map(moved, value.split(os.pathsep))) if str(root) in value else value
        for name, value in os.environ.items()
        if name not in _NOT_FOR_TESTS and not name.startswith("PYTEST_XDIST_")
    }
    # An editable install names the original, and a test's own subprocesses must import the copy too.
    editable = [moved(path) for path in sys.path[1:] if moved(path) != path and "site-packages" not in path]
    if editable:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), *editable)))
    temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(sandbox.home / "tmp"))
    return (
        env | temporary | {MARKER: str(sandbox.home), "GATE_LAB_ORIGIN": str(root), "GATE_LAB_TREE": str(sandbox.tree)}
    )
