"""When Python collects garbage."""

from __future__ import annotations

import gc
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.lab.conditions.condition import Condition, Hooks
from gate.lab.conditions.frames import ProjectFrames
from gate.lab.place import Place

_VISITS = 2
"""So that a loop does not make the test late."""


@dataclass(frozen=True)
class Garbage(Condition):
    """Collects garbage before every line of the project (`early`), or only when asked (`never`)."""

    gc: str

    def __post_init__(self) -> None:
        if self.gc not in ("early", "never"):
            raise ValueError("`gc` is 'early' or 'never'")

    def start(self, root: Path) -> Hooks:
        return _Early(ProjectFrames(root)) if self.gc == "early" else _Never()


class _Never(Hooks):
    def before_setup(self, stack: ExitStack, item: Any) -> None:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)


class _Early(Hooks):
    def __init__(self, frames: ProjectFrames) -> None:
        self._frames, self.places = frames, []
        self._visits: Counter[Place] = Counter()

    def before_setup(self, stack: ExitStack, item: Any) -> None:
        gc.collect()
        gc.freeze()  # Only what the test makes is searched, which takes microseconds.
        stack.callback(gc.unfreeze)
        self._frames.on_lines(stack, bool, self._collect)

    def _collect(self, path: str, line: int) -> None:
        self._visits[place := Place(path, line)] += 1
        if self._visits[place] <= _VISITS and gc.isenabled() and gc.collect():
            self.places.append(place)
