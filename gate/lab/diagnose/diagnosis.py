"""What the matrix concludes: its rows, the explanation that a search gives, and the whole diagnosis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gate.evidence.failure import Failure, Place
from gate.evidence.observation import Tally
from gate.lab.budget import BUDGET_RAN_OUT
from gate.lab.causes import UNCONFIRMED, Cause
from gate.lab.trial import Change, Run, Trial


@dataclass
class Cell:
    """One row of the matrix: a way to run the test, and how those runs went.

    `reason` is for the reader. It says why the cell is untested or does not apply, or what it left out.
    """

    tally: Tally = field(default_factory=Tally)
    reason: str = ""
    complete: bool = False
    applies: bool = True
    is_cut_off: bool = False
    """The budget ran out before the cell was complete."""

    @property
    def runs(self) -> int:
        return self.tally.runs

    @property
    def failures(self) -> int:
        return self.tally.failures

    @property
    def status(self) -> str:
        if not self.applies:
            return "n/a"
        if not self.complete or not self.runs:
            return "untested"
        return "pass" if not self.failures else "fail" if self.failures == self.runs else "mixed"

    def pass_over(self, reason: str) -> None:
        """The test uses nothing that this cell varies, so there is nothing to run."""
        self.tally, self.applies, self.complete, self.reason = Tally(), False, True, reason

    def leave_untested(self, reason: str = "") -> None:
        self.applies, self.complete, self.reason = True, False, reason

    def cut_off(self) -> None:
        self.leave_untested(BUDGET_RAN_OUT)
        self.is_cut_off = True


class Explanation(NamedTuple):
    """A search's answer. `trial` makes the test fail, and `culprits` are relative to the project's root."""

    cause: Cause
    summary: str
    trial: Trial | None
    culprits: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    passing: Trial | None = None
    """A trial that differs only in its conditions, and passes."""
    places: tuple[Place, ...] = ()
    """The lines that matter, the best first."""
    margin: float | None = None
    """The seconds of the shortest pause that fails."""
    first_move: str = ""
    """A remedy that fits this test better than the cause's own."""
    outlasts_a_sleep: bool = False
    """The margin is about as long as a sleep, and not as a timeout."""
    state: tuple[Change, ...] = ()
    """What the culprits change, and was shown to matter by putting it back. `changes` says it in words."""

    def through(self, state: tuple[Change, ...]) -> Explanation:
        return self._replace(state=state, changes=tuple(map(str, state)))


@dataclass(frozen=True)
class Diagnosis:
    """All that the matrix found out about a test.

    `runs` and `failures` are those under the cause's conditions, or those of the test alone if there is no cause.
    """

    test: str
    explanation: Explanation
    cells: Mapping[str, Cell]
    runs: int
    failures: int
    failure: Run | None
    identity: Failure
    """The failure that a release has to be rid of: the one that CI saw, or else the one that was provoked."""
    notes: tuple[str, ...]
    forked: bool
    """False if the trials took a new process each, as they must where chance is settled at import."""
    confirmed: bool
    """The gate made the test fail under this cause, and nothing that it tried since speaks against that."""
    reproduce: str | None = None

    @property
    def suspicion(self) -> str | None:
        """The name of a cause that the trials point to, and that could not be confirmed."""
        return None if self.confirmed or self.explanation.trial is None else self.explanation.cause.name

    @property
    def cause(self) -> Cause:
        """The cause that may be stated as a fact, as a ledger does."""
        return UNCONFIRMED if self.suspicion else self.explanation.cause

    @property
    def attribution(self) -> str:
        return self.cause.name

    @property
    def summary(self) -> str:
        doubt = f"`{self.suspicion}` is only a suspicion. " if self.suspicion else ""
        return doubt + self.explanation.summary

    @property
    def first_move(self) -> str:
        return self.explanation.first_move or self.cause.first_move

    @property
    def message(self) -> str:
        return self.failure.message if self.failure else ""
