"""The evidence on one test: every trial's outcome, and whether a difference between two conditions is real."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby, repeat

from gate import stats
from gate.lab.diagnose.diagnosis import CELLS, Cell
from gate.lab.runners.pytest.process import OutOfTime
from gate.lab.session import Session
from gate.lab.trial import Result, Run, Trial

# The chance that we accept of calling a coincidence a cause, each time that we look.
_DOUBT = 0.001
_MOST_ROUNDS = 30


class Experiment:
    """`usual` is the test alone. An outcome is *odd* if it is not the one that `usual` gives."""

    def __init__(self, session: Session, test: str, runs: int) -> None:
        self.session = session
        self.test = test
        self.runs = runs
        self.usual = session.alone(test)
        self.usually_fails = False
        self.cells = {name: Cell() for name in CELLS}
        self.outcomes: dict[Trial, list[bool]] = defaultdict(list)
        self.failures: dict[Trial, Run] = {}
        self.last = Result()
        self.reached: set[str] = set()
        self.notes: list[str] = []
        self._deadline = session.deadline

    def run(self, trial: Trial, cell: str | None = None) -> bool | None:
        """Whether the test failed. None if it was skipped or never reached."""
        return self.count(trial, self.session.run(trial), cell)

    def is_odd(self, trial: Trial, cell: str | None = None) -> bool:
        return self.run(trial, cell) is (not self.usually_fails)

    def odd_among(self, trials: Iterable[Trial], cell: str, total: int | None = None) -> Iterator[Trial]:
        for done, (trial, result) in enumerate(self.session.each(trials), 1):
            self.session.settings.progress(cell, done, total)
            if self.count(trial, result, cell) is (not self.usually_fails):
                yield trial

    def count(self, trial: Trial, result: Result, cell: str | None) -> bool | None:
        self.last = result
        self.reached.update(result.seen.clocks if not trial.before else ())
        failed = result.failed
        if failed is not None:
            self.outcomes[trial].append(failed)
            if trial != self.usual and trial == self.usual._replace(fresh=True) and failed != self.usually_fails:
                # Forks share whatever was settled at import, so they agreed with each other and hid this.
                self.session.stop_forking()
                return self.count(self.usual, result, "solo")
            if result.failure:
                self.failures[trial] = result.failure
            if cell:
                self.cells[cell].runs += 1
                self.cells[cell].failures += failed
        return failed

    def differs(self, odd: Trial, cell: str | None, other: Trial | None = None, *, always: bool = False) -> bool:
        """Whether one trial gives the odd outcome more often than another, beyond chance.

        The two take turns in no fixed rhythm, so that whatever drifts or cycles strikes both. The run that first drew
        our eye to `odd` is not counted. With `always`, a single exception on either side refutes it.
        """
        other = other or self.usual
        wanted, start = not self.usually_fails, len(self.outcomes[odd])
        for rounds in range(1, _MOST_ROUNDS + 1):
            self.session.settings.progress("confirming", rounds, None)
            turns = [(odd, cell), (other, "solo" if other == self.usual else None)]
            for trial, name in turns if rounds.bit_count() % 2 else turns[::-1]:
                self.run(trial, name)
            ours, theirs = self.outcomes[odd][start:], self.outcomes[other]
            hits, other_hits = ours.count(wanted), theirs.count(wanted)
            if always and (hits < rounds or other_hits):
                return False
            if rounds >= 3 and stats.by_chance(hits, len(ours), other_hits, len(theirs)) < _DOUBT:
                return True
            if rounds >= 6 and (hits <= other_hits * len(ours) / max(len(theirs), 1) or hits < rounds / 6):
                return False
        return False

    def is_odd_at_times(self, trial: Trial, like: Trial) -> bool:
        """As many tries as it takes to see the odd outcome at the rate of a like trial, and not by chance."""
        seen = self.outcomes[like]
        if not self.is_steady:
            return self.differs(trial, None)
        tries = min(stats.runs_to_see(max(seen.count(not self.usually_fails), 1) / max(len(seen), 1)), 8)
        return any(self.is_odd(trial) for _ in range(tries))

    def has_turned(self, runs: int) -> bool:
        """Whether the test alone gave one outcome, and has given the other ever since, for at least so many runs."""
        seen = self.outcomes[self.usual]
        while len(spells := [len(list(spell)) for _, spell in groupby(seen)]) == 2:
            if spells[1] >= runs:
                return True
            if self.run(self.usual, "solo") is None:
                break
        return False

    def undo_ageing(self) -> bool:
        """The test alone has turned. If only forks have, what they imported has grown old, as a timestamp does."""
        seen = self.outcomes[self.usual]
        if not self.session.settings.fork or not self.has_turned(6):
            return False
        for _ in range(3):
            new, forked = (self.session.run(self.usual._replace(fresh=fresh)).failed for fresh in (True, False))
            if new is not seen[0] or forked is seen[0]:
                return False
        self.session.stop_forking()
        return self._start_again(seen)

    def _start_again(self, seen: list[bool]) -> bool:
        """Whatever turned the test may have spoilt any other trial too."""
        self.usually_fails = seen[0]
        self.outcomes = defaultdict(list, {self.usual: [seen[0]] * seen.count(seen[0])})
        self.cells = {name: Cell() for name in CELLS}
        self.cells["solo"] = Cell(seen.count(seen[0]), sum(self.outcomes[self.usual]), complete=True)
        return True

    def repeat_alone(self, runs: int) -> Iterator[Trial]:
        return self.odd_among(repeat(self.usual, max(runs, 0)), "solo", runs)

    @property
    def is_steady(self) -> bool:
        return len(set(self.outcomes[self.usual])) == 1

    @property
    def odd_rate(self) -> float:
        """How often the test alone is odd by itself."""
        seen = self.outcomes[self.usual]
        return seen.count(not self.usually_fails) / max(len(seen), 1)

    @contextmanager
    def cell(self, name: str, share: float = 1) -> Iterator[Cell]:
        """A cell's turn. It ends early once it has spent its share of the time that is left."""
        cell, deadline = self.cells[name], self.session.deadline
        if deadline < math.inf:
            self.session.deadline = deadline - (deadline - time.monotonic()) * (1 - share)
        cell.complete = True
        try:
            yield cell
        except OutOfTime:
            cell.complete, cell.reason = False, "the budget ran out"
        finally:
            self.session.deadline = deadline

    @contextmanager
    def following_a_lead(self) -> Iterator[None]:
        """A lead is worth more than any cell that is still to come, so it may use all the time."""
        share, self.session.deadline = self.session.deadline, self._deadline
        try:
            yield
        finally:
            self.session.deadline = share
