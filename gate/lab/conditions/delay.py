"""Pauses that make one part of a test late, as a busy machine would. They reorder nothing that Python promises."""

from __future__ import annotations

import _thread
import re
import signal
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from os import kill
from pathlib import Path
from time import sleep  # Bound now, since projects patch it.
from types import FrameType
from typing import Any, NamedTuple

from gate.evidence.failure import Place, Source, source_in
from gate.lab.conditions.condition import Condition, Hooks
from gate.lab.conditions.frames import ProjectFrames, replace
from gate.visitor import our_own

KINDS = ("line", "call", "thread", "process")
_SPELLED = re.compile(rf"(?:({'|'.join(KINDS)})(?: #(\d{{1,9}}))? at )?(.*)", re.DOTALL)
_LONGEST = 60


class Pause(NamedTuple):
    """One place to stop at, written as `app.py:15` or `call #2 at app.py:15`.

    By its `kind`, it falls before a `line`, after a `call` that the line makes, or as a `thread` or `process` that the
    line starts begins. It happens once, the `visit`-th time that any thread gets there.
    """

    kind: str
    place: Place
    visit: int = 1

    def __str__(self) -> str:
        prefix = f"{self.kind} #{self.visit}" if self.visit > 1 else self.kind
        return str(self.place) if prefix == "line" else f"{prefix} at {self.place}"

    @classmethod
    def parse(cls, spelled: str) -> Pause:
        kind, visit, place = _SPELLED.findall(spelled)[0]
        return cls(kind or "line", Place.parse(place), int(visit or 1))


@dataclass(frozen=True)
class Delay(Condition):
    """Pauses for `delay` seconds at each place of `delay_at`."""

    delay: float
    delay_at: tuple[str, ...]

    def __post_init__(self) -> None:
        if not 0 <= self.total <= _LONGEST:
            raise ValueError(f"the pauses must add up to between 0 and {_LONGEST} seconds")

    @property
    def pauses(self) -> list[Pause]:
        return list(map(Pause.parse, self.delay_at))

    @property
    def total(self) -> float:
        return self.delay * len(self.pauses)

    def is_gone(self, source: Source) -> bool:
        return not all(pause.place.now(source) for pause in self.pauses)

    def start(self, root: Path) -> Hooks:
        found = [(pause, pause.place.now(source_in(root))) for pause in self.pauses]
        due = Counter((pause.kind, place.path, place.line, pause.visit) for pause, place in found if place)
        visits = Counter[tuple[str, str, int]]()

        def seconds_at(kind: str, path: str, line: int) -> float:
            visits[kind, path, line] += 1
            return self.delay * due.pop((kind, path, line, visits[kind, path, line]), 0)

        def why_idle() -> str | None:
            return next((f"the pause at {path}:{line} was never reached" for _, path, line, _ in due), None)

        def before_setup(stack: ExitStack, item: Any) -> None:
            kinds = {kind for kind, *_ in due}
            events.listen(stack, kinds, {path for _, path, *_ in due}.__contains__)
            if "call" in kinds:
                stack.callback(sys.setprofile, sys.getprofile())
                stack.callback(threading.setprofile, None)
                threading.setprofile(events.profile)
                sys.setprofile(events.profile)

        events = Events(ProjectFrames(root), seconds_at)
        return Hooks(before_setup, why_idle=why_idle)


class Events:
    """Tells `heard` of each moment at which a test could be paused, and pauses for the seconds that it answers."""

    def __init__(self, frames: ProjectFrames, heard: Callable[[str, str, int], float]) -> None:
        self._frames, self._heard = frames, heard

    def listen(self, stack: ExitStack, kinds: Collection[str], wants: Callable[[str], bool]) -> None:
        if "thread" in kinds:
            replace(stack, threading.Thread, "start", self._starting_thread)
        if "process" in kinds:
            replace(stack, subprocess.Popen, "__init__", self._starting_process)
            if multiprocessing := sys.modules.get("multiprocessing.process"):
                replace(stack, multiprocessing.BaseProcess, "start", self._starting_process)
        if "line" in kinds:
            self._frames.on_lines(stack, wants, lambda path, line: _pause(self._heard("line", path, line)))

    def profile(self, frame: FrameType, event: str, _: object) -> None:
        """For `sys.setprofile`. A call of the project's own code has lines to pause at, and is left out."""
        path_of = self._frames.path_of
        if event == "return" and frame.f_back and not path_of(frame.f_code.co_filename):
            frame = frame.f_back
        elif event != "c_return":
            return
        if path := path_of(frame.f_code.co_filename):
            _pause(self._heard("call", path, frame.f_lineno))

    def _seconds(self, kind: str) -> float:
        place = self._frames.nearest()
        return self._heard(kind, place.path, place.line) if place else 0

    def _starting_thread(self, start: Callable[[Any], None]) -> Callable[[Any], None]:
        def late_start(thread: Any) -> None:
            if seconds := self._seconds("thread"):
                run = thread.run

                def run_late() -> None:
                    sleep(seconds)
                    run()

                thread.run = run_late
            start(thread)

        return late_start

    def _starting_process(self, start: Callable[..., None]) -> Callable[..., None]:
        def resume(pid: int, seconds: float) -> None:
            sleep(seconds)
            _set_stopped(pid, False)

        def late_start(process: Any, *arguments: Any, **options: Any) -> None:
            start(process, *arguments, **options)
            if seconds := self._seconds("process"):
                _set_stopped(process.pid, True)
                _thread.start_new_thread(resume, (process.pid, seconds))  # No test sees it among its threads.

        return late_start


def _set_stopped(pid: int, is_stopped: bool) -> None:
    """psutil is compiled, and may not suit the tests' Python. Only Windows needs it."""
    if sys.platform == "win32":
        with our_own("psutil"):
            import psutil
        with suppress(psutil.Error):
            (psutil.Process.suspend if is_stopped else psutil.Process.resume)(psutil.Process(pid))
    else:
        with suppress(OSError):
            kill(pid, signal.SIGSTOP if is_stopped else signal.SIGCONT)


def _pause(seconds: float) -> None:
    if seconds:
        sleep(seconds)
