"""A clock that tells the true time, but is coarse, or is about to pass into the next second."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter_ns, sleep
from typing import Any

from gate.lab.conditions.clock import why_no_clock
from gate.lab.conditions.condition import Condition, Hooks
from gate.lab.conditions.frames import ProjectFrames, replace

_SECOND = 10**9
_HEAD_START = 10**7
"""Nanoseconds from the first reading to the end of the second."""


@dataclass(frozen=True)
class CoarseClock(Condition):
    """Two readings within `clock_step` seconds are the same, as on Windows."""

    clock_step: float

    def why_not_here(self) -> str | None:
        return why_no_clock()

    def start(self, root: Path) -> Hooks:
        return _Coarse(ProjectFrames(root), self.clock_step)


@dataclass(frozen=True)
class SecondEnds(Condition):
    """A second ends just after the project has read the clock so many times."""

    second_ends_after: int
    mid_second: bool = False
    """The control: the same short wait, in the middle of a second."""

    def why_not_here(self) -> str | None:
        return why_no_clock()

    def start(self, root: Path) -> Hooks:
        return _Ending(ProjectFrames(root), self)


def _read_through(stack: ExitStack, wrap: Callable[[Callable[[], int]], Callable[[], int]]) -> None:
    """time-machine sends every way of reading the date through one method."""
    import time_machine

    traveller = stack.enter_context(time_machine.travel(time.time(), tick=True))
    vars(traveller)["time_ns"] = wrap(traveller.time_ns)


class _Coarse(Hooks):
    def __init__(self, frames: ProjectFrames, step: float) -> None:
        self._frames, self._step = frames, step * _SECOND

    def before_setup(self, stack: ExitStack, item: Any) -> None:
        _read_through(stack, lambda read: self._coarse(read, lambda: self._frames.nearest()))
        for name in ("monotonic", "monotonic_ns"):  # Event loops and locks keep the true one.
            replace(stack, time, name, lambda read: self._coarse(read, self._is_projects_call))

    def _is_projects_call(self) -> object:
        return self._frames.path_of(sys._getframe(2).f_code.co_filename)

    def _coarse(self, read: Callable[[], Any], applies: Callable[[], object]) -> Callable[[], Any]:
        """A reading is either true or a repeat, so no wait that is longer than a step looks too short."""
        last, read_at = None, 0

        def coarse() -> Any:
            nonlocal last, read_at
            if not applies():
                return read()
            if last is None or perf_counter_ns() - read_at > self._step:
                last, read_at = read(), perf_counter_ns()
            return last

        return coarse


class _Ending(Hooks):
    def __init__(self, frames: ProjectFrames, condition: SecondEnds) -> None:
        self._frames, self._condition = frames, condition
        self._readings = self._shift = self._end = 0

    def before_setup(self, stack: ExitStack, item: Any) -> None:
        _read_through(stack, lambda read: lambda: self._reading(read()))

    def _reading(self, true: int) -> int:
        if not self._frames.nearest():
            return true + self._shift
        self._readings += 1
        if self._readings == 1:
            self._end = true - true % _SECOND + 2 * _SECOND + self._condition.mid_second * _SECOND // 2
            self._shift = self._end - _HEAD_START - true
        now = true + self._shift
        if self._readings == self._condition.second_ends_after and now < self._end:
            sleep((self._end - now) / _SECOND + 0.001)
        return now
