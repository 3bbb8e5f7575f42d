"""Another test that runs at the same time, in a pytest of its own, as under pytest-xdist."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

from gate.lab.conditions.condition import Condition, Hooks
from gate.lab.conditions.frames import ProjectFrames, listen
from gate.visitor import IS_VISITING, SCRIPT

_MEETING = "GATE_LAB_NEIGHBOUR"
"""Set for the neighbour alone: the folder in which the two leave each other signs."""
_PATIENCE = 120
_MOST_STOPS = 5
_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2, "shutil.rmtree": 1, "sqlite3.connect": 1}
_LISTS = ("os.listdir", "os.scandir")
EVENTS = {*_CHANGES, *_LISTS, "open", "socket.bind"}
_PRIVATE = re.compile(
    r"pytest-of-|__pycache__|\.pytest_cache|\.hypothesis|gate-neighbour|:memory:|^/(dev|proc)/|\.py$|site-packages"
)


class Resources:
    """Names the ports and paths that a test uses, alike in every process and every copy of the tree."""

    def __init__(self, root: Path) -> None:
        # `tempfile` would remember its answer.
        temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
        self._folders = (f"{root}{os.sep}", ""), (f"{temporary}{os.sep}", "$TMPDIR/")

    def touched(self, event: str, arguments: tuple[Any, ...]) -> list[tuple[str, bool]]:
        """For one of the audit EVENTS: names such as `port 8080` or `data/cache.json`, and whether it alters them."""
        if event == "socket.bind" and isinstance(address := arguments[1], tuple):
            return [(f"port {address[1]}", True)] if address[1] else []
        paths = arguments[1:2] if event == "socket.bind" else arguments[: _CHANGES.get(event, 1)]
        alters = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)) if event == "open" else event not in _LISTS
        names = [self.name(path) for path in paths if path and isinstance(path, str | bytes | os.PathLike)]
        return [(name, alters) for name in names if not _PRIVATE.search(name)]

    def name(self, path: str | bytes | os.PathLike[str]) -> str:
        whole = os.path.abspath(os.fsdecode(path))
        folder, label = next(((folder, label) for folder, label in self._folders if whole.startswith(folder)), ("", ""))
        return label + whole[len(folder) :].replace(os.sep, "/")


@dataclass(frozen=True)
class Neighbour(Condition):
    """One of two tests stops while it uses the port or path `shared`, and the other runs meanwhile.

    `stops_at` counts that test's uses of it: 1 is just after the first, 2 just before the second, 3 just after it. The
    neighbour stops if it is negative. It goes on once the other has ended, or after `stops_for` seconds.
    """

    neighbour: str
    shared: str
    stops_at: int
    stops_for: float

    def meetings(self, our_uses: int = _MOST_STOPS, their_uses: int = _MOST_STOPS) -> list[Neighbour]:
        """The ways in which two tests that use it so many times can meet, the earliest first."""
        ours, theirs = (range(1, min(2 * uses, _MOST_STOPS + 1)) for uses in (our_uses, their_uses))
        return [replace(self, stops_at=at) for at in sorted([*(-at for at in theirs), *ours], key=abs)]

    def start(self, root: Path) -> Hooks:
        if folder := os.environ.pop(_MEETING, None):
            return Hooks(_Side(self, root, Path(folder)).before_setup)
        meeting = Path(tempfile.mkdtemp(prefix="gate-neighbour-"))
        start = [sys.executable, str(SCRIPT) if IS_VISITING else "-m", "pytest"]
        argv = [*start, "-p", "gate.lab.pin", *self.as_flags(), f"{root}{os.sep}{self.neighbour}"]
        env = {**os.environ, _MEETING: str(meeting)}
        process = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        side = _Side(self, root, meeting, process)
        if not side.wait_for("neighbour-ready", _PATIENCE):
            side.part()
            raise RuntimeError(f"the neighbour {self.neighbour} did not start")
        idle = f"the neighbour {self.neighbour} was skipped, or failed before it used {self.shared}"
        return Hooks(side.before_setup, why_idle=lambda: None if side.had_company else idle)


class _Side:
    """One of the two tests. They take turns by leaving signs, which are files in the folder `meeting`.

    The test under study is the one that holds the `process` of the other.
    """

    def __init__(self, plan: Neighbour, root: Path, meeting: Path, process: subprocess.Popen[bytes] | None = None):
        self._plan, self._meeting, self._process = plan, meeting, process
        self._frames, self._resources = ProjectFrames(root), Resources(root)
        self._name, self._other = ("test", "neighbour") if process else ("neighbour", "test")
        self._stops = (plan.stops_at > 0) == bool(process)
        self._step = 0
        self.had_company = False
        """The neighbour used what the two share, or passed without it."""

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" and report.passed:
            self._sign("took-part")

    def before_setup(self, stack: ExitStack, item: Any) -> None:
        stack.callback(self.part)
        self._sign(f"{self._name}-ready", repr([(m.args, m.kwargs) for m in item.iter_markers("xdist_group")]))
        self.wait_for(f"{self._other}-ready", _PATIENCE)
        # xdist runs the tests of one group in one worker, so those never meet.
        is_one_group = self._stops and self._group("test") == self._group("neighbour") != "[]"
        if self._stops and not is_one_group:
            self._frames.on_lines(stack, bool, lambda path, line: self._advance(1))
        else:
            self._step = -1
        if not self._stops:
            self.wait_for("go", _PATIENCE)
        if not self._process and not item.config.pluginmanager.is_registered(self):
            item.config.pluginmanager.register(self)
        listen(EVENTS, self._watch)

    def part(self) -> None:
        self._step = -1
        self._sign("go")
        self._sign(f"{self._name}-ended")
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_PATIENCE)
            self.had_company |= (self._meeting / "took-part").exists()
            shutil.rmtree(self._meeting, ignore_errors=True)

    def wait_for(self, sign: str, seconds: float) -> bool:
        end = perf_counter() + seconds
        while not (self._meeting / sign).exists() and perf_counter() < end:
            if self._process and self._process.poll() is not None:
                break
            sleep(0.001)
        return (self._meeting / sign).exists()

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if any(name == self._plan.shared for name, _ in self._resources.touched(event, arguments)):
            if not self._process:
                self._sign("took-part")
            self._advance(1)
            self._advance(0)

    def _advance(self, parity: int) -> None:
        """Even steps are before a use, and odd ones at the first line after it."""
        if self._step >= 0 and self._step % 2 == parity:
            self._step += 1
            if self._step - 1 == abs(self._plan.stops_at):
                self._sign("go")
                self.wait_for(f"{self._other}-ended", self._plan.stops_for)

    def _sign(self, sign: str, text: str = "") -> None:
        with suppress(OSError):
            (draft := self._meeting / f"{sign}.{self._name}").write_text(text, "utf-8")
            draft.replace(self._meeting / sign)

    def _group(self, side: str) -> str:
        return (self._meeting / f"{side}-ready").read_text("utf-8")
