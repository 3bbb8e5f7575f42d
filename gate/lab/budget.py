"""Time: what a command may spend in all, and how long one test may take."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from gate.errors import GateError
from gate.lab.trial import Result, Trial

T = TypeVar("T")
BUDGET_RAN_OUT = "the budget ran out"


class OutOfTime(GateError):
    def __init__(self) -> None:
        super().__init__(BUDGET_RAN_OUT, "raise --budget")


class TookTooLong(GateError):
    """A runner overran the limit that --timeout sets."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, "raise --timeout")


@dataclass(frozen=True)
class Budget:
    """Time up to a deadline. `Budget.of(60).share(0.5)` ends in 30 seconds, and `Budget()` never does."""

    deadline: float = math.inf

    @classmethod
    def of(cls, seconds: float) -> Budget:
        return cls(time.monotonic() + seconds)

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def is_spent(self) -> bool:
        return self.left <= 0

    def share(self, part: float) -> Budget:
        return self.at_most(self.left * part)

    def at_most(self, seconds: float) -> Budget:
        return self if self.left <= seconds else Budget.of(seconds)


def by_turns(parts: Iterable[Iterable[T]]) -> list[T]:
    """The first of each part, then the second of each, and so on. As many as there is time for are a fair sample."""
    return [item for row in zip_longest(*parts) for item in row if item is not None]


class Limits(NamedTuple):
    """The seconds after which one step of a trial counts as hung. `subject` is for the test under study."""

    collecting: float
    test: float
    subject: float
    teardown: float
    budget: Budget


class Pace:
    """Sets each trial's limits from how long earlier ones took.

    It takes the user's whole timeout to show that a test hangs. After that, its usual time shows it sooner.
    """

    def __init__(self, timeout: float, whole_budget: float) -> None:
        self._timeout = timeout
        self._other = min(timeout, max(whole_budget / 4, 1))
        self._slowest: dict[tuple[str, ...], float] = {}
        self._lately: dict[tuple[str, ...], float] = {}
        self._has_hung: set[tuple[str, ...]] = set()
        self._observed = 0.0

    def learn(self, trial: Trial, result: Result, seconds: float) -> None:
        if result.failure and result.failure.outcome == "hang":
            self._has_hung.add(trial.subjects)
        if trial.observe:
            self._observed = seconds
        if result.failed is False and not trial.mutant:
            self._lately[trial.subjects] = result.seconds
        if result.failed is False:
            self._slowest[trial.subjects] = max(result.seconds, self._slowest.get(trial.subjects, 0))

    def limits(self, budget: Budget, trial: Trial | None = None) -> Limits:
        subject, other = self._timeout, self._other
        if trial and trial.subjects in self._slowest and not (trial.cover or trial.observe):
            may_hang = trial.mutant or trial.stifle or any(each.may_hang for each in trial.conditions)
            if may_hang or trial.subjects in self._has_hung:
                subject = min(subject, 5 + 20 * self._slowest[trial.subjects])
            if trial.mutant and not trial.fresh:  # Many mutants hang, and one that is wrongly given up costs little.
                subject = min(subject, 2 + 5 * self._lately.get(trial.subjects, subject))
        if trial and trial.within:
            other = min(other, trial.within)
        if trial and trial.stifle:
            other = min(other, 2 + 5 * self._observed)
        return Limits(6 * self._timeout + 30, other, subject, 0 if trial and trial.mutant else self._timeout, budget)
