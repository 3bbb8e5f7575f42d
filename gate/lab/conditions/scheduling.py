"""The order in which a runner takes its tests, and how much room they have."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gate.lab.conditions.condition import Condition


@dataclass(frozen=True)
class Shuffle(Condition):
    """The seed of the runner's own shuffle."""

    shuffle: int
    is_outside = True


@dataclass(frozen=True)
class Load(Condition):
    """So many busy processes for each core run beside the tests."""

    load: int
    is_outside = True

    def __post_init__(self) -> None:
        if not 1 <= self.load <= 8:
            raise ValueError(f"a load of {self.load}, which is not from 1 to 8")


@dataclass(frozen=True)
class Processors(Condition):
    """How many threads run Go code at once."""

    gomaxprocs: int
    is_outside = True

    def __post_init__(self) -> None:
        if not 1 <= self.gomaxprocs <= 1024:
            raise ValueError(f"GOMAXPROCS={self.gomaxprocs}")

    @property
    def variables(self) -> Mapping[str, str]:
        return {"GOMAXPROCS": str(self.gomaxprocs)}


@dataclass(frozen=True)
class RaceDetector(Condition):
    """The tests are built with Go's `-race`."""

    race: bool
    is_outside = True


@dataclass(frozen=True)
class Repeats(Condition):
    """A trial is a batch of so many runs in one process, and fails if any of them does."""

    repeats: int
    is_outside = True

    def __post_init__(self) -> None:
        if not 1 <= self.repeats <= 100_000:
            raise ValueError(f"{self.repeats} repeats")
