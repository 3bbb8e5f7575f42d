"""One pytest process, seen from the gate."""

from __future__ import annotations

import os
import queue
import re
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from gate.errors import GateError
from gate.lab.budget import Budget, Limits, OutOfTime, TookTooLong
from gate.lab.python import REMEDY, Python
from gate.lab.runners.pytest.messages import (
    STOP_FILE,
    Began,
    Collect,
    Exited,
    Forked,
    Go,
    LeftChanged,
    Message,
    Phase,
    Wrote,
    decode,
    encode,
)
from gate.lab.trial import Collection, Result, Run, Seen
from gate.lab.workspace import processes
from gate.lab.workspace.copy import is_file
from gate.lab.workspace.pool import Lane

MAIN = "gate.lab.runners.pytest.child.main"
SECONDS_TO_FINISH = 2.0
"""For a test that is running when the budget ends, and for the threads that a test leaves."""
SECONDS_TO_TEAR_DOWN = 10.0
"""The least, however short the timeout is."""
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_READS = 0.002
"""A test sends four messages. Waking the gate for each would take a third of a quick test's time."""
_MOST_READ = 20_000


def lack_in(error: str, python: Python) -> str | None:
    """One line in place of a traceback that ends in a missing module, as most do in the wrong environment."""
    found = re.search(r"No module named ('[\w.]+')\W*\Z", error)
    return f"{python.executable} has no module named {found[1]}" if found else None


class PytestProcess:
    """Starts a pytest, sends it orders, and holds it to its time limits.

    One that has to stop early is asked to, then interrupted as by Ctrl-C, and only then killed.
    """

    def __init__(self, lane: Lane, env: Mapping[str, str], argv: Sequence[str] = ()) -> None:
        self._lane, self._outside, self._interrupts = lane, lane.workspaces.outside, lane.workspaces.interrupts
        self._fork: int | None = None
        self._has_work = False
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        with open(lane.home / "log", "ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                argv or lane.workspaces.python.with_gate(MAIN).argv,
                cwd=lane.folder,
                env=lane.environment() | dict(env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                **processes.OWN_GROUP,
            )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self.process.stdout
        unfinished = b""
        with self.process.stdout as pipe:
            while arrived := os.read(pipe.fileno(), 1 << 20):
                *lines, unfinished = (unfinished + arrived).split(b"\n")
                for message in map(decode, lines):
                    if message is not None:
                        self._messages.put(message)
                time.sleep(_SECONDS_BETWEEN_READS)
        self.process.wait()
        self._messages.put(Exited())

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def send(self, message: Message) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # Its end shows in what we read.
            self.process.stdin.write(encode(message))
            self.process.stdin.flush()

    def end_input(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def collection(self, limits: Limits) -> Collection:
        """Wait until it has collected. It then goes on to wait for trials."""
        for message in self._listen(limits):
            if isinstance(message, Collection):
                return message
        raise self._not_collected(limits)

    def result(self, limits: Limits, *, collects: bool = False) -> Result:
        """Wait for a trial to end. A hang or a crash is put down to the test that was running."""
        runs: list[Run] = []
        current, seen = None, Seen()
        started = seconds = 0.0
        for message in self._listen(limits):
            if isinstance(message, Collection):
                collects = False
            elif isinstance(message, Began):
                current, started = message, time.monotonic()
            elif isinstance(message, Run) and not self._overran:
                if current and current.is_subject:
                    runs.append(message)
                    seconds = max(seconds, time.monotonic() - started)
                current = None
            elif isinstance(message, Seen):
                seen = message
        if collects:
            raise self._not_collected(limits)
        result = Result(tuple(runs), None, seconds, seen, self._printed())
        if current is None:
            return result
        if self._overran:
            allowed = limits.subject if current.is_subject else limits.test
            ended = Run(current.test, "hang", f"it did not finish in {allowed:.3g} s")
        else:
            ended = Run(current.test, "crash", "the process died")
        return result._replace(runs=(*runs, ended)) if current.is_subject else result._replace(lost_to=ended)

    def close(self, limits: Limits) -> None:
        """Let pytest end as it would after any run, so that what a conftest.py set up is taken down."""
        self.end_input()
        if not self._has_work:
            self.discard()
        elif self.alive:
            with suppress(OutOfTime):
                list(self._listen(limits._replace(budget=Budget()), "ending"))
        self.process.wait()

    def finish(self, order: Collect | Go, limits: Limits) -> Result:
        """Give it its one order, and wait until it has ended."""
        self.send(order)
        self.end_input()
        try:
            return self.result(limits, collects=isinstance(order, Collect))
        finally:
            self.close(limits)

    def discard(self) -> None:
        """End one that has run none of the project's code."""
        self.end_input()
        self.process.kill()
        self.process.wait()

    def _not_collected(self, limits: Limits) -> GateError:
        if self._overran:
            return TookTooLong(f"pytest did not finish collecting in {limits.collecting:g} s")
        log = self._printed()[-3000:]
        if lack := lack_in(log, self._lane.workspaces.python):
            return GateError(f"pytest could not collect the tests: {lack}", REMEDY)
        return GateError(f"pytest could not collect the tests:\n{log}", "make `python -m pytest` work here first")

    def _printed(self) -> str:
        """The end of what it has printed since we last asked."""
        with open(self._lane.home / "log", "rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - _MOST_READ))
            text, self._log_start = log.read().decode(errors="replace"), log.tell()
        return self._lane.shown(text)

    def _listen(self, limits: Limits, phase: str = "collecting") -> Iterator[Message]:
        """Messages until the process or its fork has ended. Raises OutOfTime then, if it was told to stop early."""
        self._has_work, stop_file = True, self._lane.home / STOP_FILE
        teardown = max(limits.teardown, SECONDS_TO_TEAR_DOWN)
        due = time.monotonic() + (teardown if phase == "ending" else limits.collecting)
        stopped_at: float | None = None
        interrupted = killed = self._overran = False
        while not isinstance(message := self._next(), Exited):
            now = time.monotonic()
            match message:
                case Forked(pid):
                    self._fork = pid
                case Wrote(test, path, inode):
                    self._outside.wrote(test, path, inode)
                case LeftChanged(test, path, exists):
                    self._outside.left_changed(test, path, exists)
                case Began(_, is_subject):
                    phase, due = "setup", now + (limits.subject if is_subject else limits.test)
                case Phase(name):
                    phase = name
                    if name != "call":
                        due = now + (SECONDS_TO_FINISH if name == "threads" else teardown)
            if message is not None:
                yield message
            if stopped_at is None and (limits.budget.is_spent or self._interrupts.asked):
                stopped_at = now
                stop_file.touch()
            # A fixture that is interrupted as it sets up or tears down never cleans up, so it keeps its whole limit.
            in_the_way = phase in ("collecting", "call") and stopped_at and now > stopped_at + SECONDS_TO_FINISH
            if not killed and (self._interrupts.insisted or (interrupted and now > due)):
                killed = True
                processes.kill(self._fork or self.process.pid)
            elif not interrupted and (now > due or in_the_way):
                interrupted, self._overran, due = True, now > due, now + teardown
                stop_file.touch()
                processes.interrupt(self._fork or self.process.pid)
        if self._fork and not self.alive:
            processes.kill(self._fork)
        self._fork = None
        stop_file.unlink(missing_ok=True)
        # A fixture may have parked a file of the user's in a temporary folder.
        if self._outside.newly_lost() or killed or phase in ("setup", "call", "teardown"):
            written = self._lane.written()
            self._outside.keep(self._lane.home, [name for name in written if is_file(written[name])])
        if stopped_at:
            raise OutOfTime

    def _next(self) -> Message | None:
        """None if nothing came for a moment. A process has exited even if a child of it holds the pipe open."""
        had_ended = not self.alive
        try:
            return self._messages.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return Exited() if had_ended else None
