"""What the matrix concludes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gate.lab.trial import Trial

CELLS = ("solo", "order", "isolate", "clock", "repeat", "seed")

FIRST_MOVES = {
    "order": "Make the culprit put back what it changes, with monkeypatch or a fixture that restores it.",
    "external-state": "Give the culprit a folder of its own (tmp_path), or a transaction that is rolled back.",
    "background-writer": "Make the culprit stop and join its thread before it ends, in a fixture's teardown.",
    "brittle": "Move the set-up that the test borrows from the culprit into a fixture, and use it in both.",
    "self-polluting": "Make the test undo what it does, or start from new state in a fixture.",
    "clock": "Check whether the code is right at that moment. If it is, freeze the time and zone in the test.",
    "hash-seed": "Sort, or compare as sets, wherever the test or the code relies on the order of a set.",
    "random": "Run the failing seed to see whether the code or the test is wrong for that input, then seed the test.",
    "nondeterministic": "Replace sleeps and timing assumptions with waits on events, and seed any other randomness.",
    "broken": "Fix the test or delete it. A quarantine would only hide the failure.",
    "unreproduced": "Run CI with `--quarantine-record FILE`, and give the next failure to `gate matrix --from FILE`.",
}


class Cause(NamedTuple):
    """`trial` makes the test fail, and `culprits` are relative to the project's root."""

    attribution: str
    summary: str
    trial: Trial | None
    culprits: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()


@dataclass
class Cell:
    runs: int = 0
    failures: int = 0
    reason: str = ""
    complete: bool = False

    @property
    def status(self) -> str:
        if not self.complete or not self.runs:
            return "untested"
        return "pass" if not self.failures else "fail" if self.failures == self.runs else "mixed"


@dataclass(frozen=True)
class Diagnosis:
    """`runs` and `failures` are those under the cause's conditions, or all of them if there is no cause."""

    test: str
    cause: Cause
    cells: Mapping[str, Cell]
    runs: int
    failures: int
    failure: str
    detail: str
    notes: tuple[str, ...]
    forked: bool
    """False if the trials took a new process each, as they must where chance is settled at import."""
    reproduce: str | None = None

    @property
    def first_move(self) -> str:
        return FIRST_MOVES[self.cause.attribution]
