"""The evidence on one test: every trial's outcome, and whether a difference between two conditions is real."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import groupby, product, repeat
from typing import NamedTuple

from gate.errors import GateError
from gate.evidence import stats
from gate.evidence.failure import Failure, Place
from gate.evidence.observation import Observation
from gate.lab.budget import Budget, OutOfTime
from gate.lab.diagnose.diagnosis import Cell, Explanation
from gate.lab.diagnose.record import Recorded
from gate.lab.runners.runner import CannotRun
from gate.lab.session import Session
from gate.lab.trial import ResourceUse, Result, Run, Seen, Trial

# The chance that we accept of calling a coincidence a cause, each time that we look.
_DOUBT = 0.001
_DOUBT_OF_DEAR_RUNS = 0.005
"""Where each run starts a process there are far fewer looks, so each may take more risk."""
_MOST_ROUNDS = 30
MOST_PLACES = 10
_FIRST_LOOK = 10
_CLOSER_LOOK = 40
_HANGS = 3
_BRIEFEST = 20
"""Where each run starts a process, the searches get at least the time of so many runs."""
_FOR_GOOD = 30
"""So many like outcomes after a change are not luck."""


class Contrast(NamedTuple):
    failing: Trial
    passing: Trial


class ForksMislead(Exception):
    """Forks and new processes steadily disagree on the test, so what the forks showed is void."""


class Experiment:
    """Runs the trials that the searches ask for, and keeps their outcomes. Only its own methods change it.

    `usual` is the trial of the test alone. An outcome is *odd* if it is not the one that `usual` gives: a failure for
    most tests, and a pass for one that `usually_fails`. The test is *steady* while `usual` has had only one outcome.

    `runs` says how hard to look, `scope` holds the other tests, and `recorded` is a failure that CI saved.
    `wanted` is the failure to look for.
    """

    def __init__(
        self,
        session: Session,
        test: str,
        cells: Iterable[str],
        runs: int,
        scope: tuple[str, ...] = (),
        recorded: Recorded | None = None,
        wanted: Failure | None = None,
    ) -> None:
        self.session, self.test, self.runs, self.scope, self.recorded = session, test, runs, scope, recorded
        self.wanted = wanted if wanted and any(wanted) else None
        self.claims: dict[str, Mapping[str, ResourceUse]] = {}
        self.usual = session.alone(test)
        self.usually_fails = False
        self.turned = False
        """The test alone gave one outcome at first, and has given the other ever since."""
        self.cells = {name: Cell() for name in cells}
        self.outcomes: dict[Trial, list[bool]] = defaultdict(list)
        self.failures: dict[Trial, Run] = {}
        self.last = Result()
        self.reached: set[str] = set()
        self.notes: list[str] = []
        self._put_off: list[Callable[[], Explanation | None]] = []
        self._whole_budget = session.budget
        self._observed: Seen | None = None

    def first_look(self, seconds: float) -> None:
        """Learn what the test does alone, and leave the searches so many seconds. Raises GateError if it cannot run."""
        session, shown = self.session, self.session.project.shown(self.test)
        _, result, first = next(session.within(Budget()).repeat([self.usual], "solo", 1))  # Whatever the budget.
        self._count(self.usual, result, "solo")
        hangs = [self.last.failure]

        def always_hangs() -> bool:
            return all(run and run.outcome == "hang" for run in hangs)

        with self.cell("solo", 0.3) as cell:
            while len(hangs) < _HANGS and always_hangs():
                self.run(self.usual, "solo")
                hangs.append(self.last.failure)
            if not always_hangs():
                list(self.repeat_alone(min(session.scaled(_FIRST_LOOK), self.runs) - cell.runs))
        if (hang := hangs[-1]) and always_hangs():
            remedy = "if it is only slow, raise --timeout"
            raise GateError(f"{shown} hangs whenever it runs alone: {hang.message}", remedy)
        self.usually_fails = self.is_steady and first.failed
        least = 0 if session.runner.can.run_cheaply else _BRIEFEST * self.last.seconds
        self.session = session.within(session.budget.at_most(max(seconds, least)))

    def look_closer(self) -> None:
        """Measure how often a test fails alone, once it has given both outcomes. The searches then start again."""
        with suppress(OutOfTime):
            if self.session.runner.forks and self._has_turned(6):  # What forks imported may have grown old.
                self._check_forks(new=self.outcomes[self.usual][0])
        self.usually_fails, scaled = False, self.session.scaled
        with self.cell("solo", 0.3) as cell:
            list(self.repeat_alone(max(min(self.runs, scaled(_CLOSER_LOOK)) - cell.runs, scaled(_FIRST_LOOK))))
            self.turned = self._has_turned(_FOR_GOOD)
        cell.complete = True
        self._put_off.clear()

    def start_from(self, passing: Trial) -> None:
        """Take a trial that passes for the test alone, and forget the orders that were tried while it failed anyway."""
        self.usual, self.usually_fails = passing, False
        self.session = self.session.under(*passing.conditions.at_start)
        if passing.fresh:  # What was pinned at import is not pinned in a fork.
            self.session.stop_forking()
        self.cells["order"] = Cell()

    def later(self, search: Callable[[], Explanation | None]) -> None:
        """Put off a slow search until every other has had its turn."""
        self._put_off.append(search)

    def take_put_off(self) -> Iterator[Callable[[], Explanation | None]]:
        while self._put_off:
            yield self._put_off.pop(0)

    def observed(self, *, again: bool = False) -> Seen:
        """What the test uses, from one watched run."""
        if again or self._observed is None:
            self.session.settings.progress("watching", 0, None)
            self._observed = self.session.run(self.usual._replace(fresh=True, observe=True)).seen
        return self._observed

    def uses(self, kind: str) -> tuple[Place, ...]:
        """Where the test uses something that a cell varies."""
        return self.observed().uses.get(kind, ())[:MOST_PLACES]

    def is_wanted(self, failure: Run | None) -> bool:
        return not (self.wanted and failure) or self.wanted.may_be(failure.identity, self.session.source)

    def first_to_fail(self, trials: Sequence[Trial], cell: str, control: Trial | None = None) -> Trial | None:
        """The first of these trials that fails more often than the `control`, which by default is the test alone."""
        for trial in self.odd_among(trials, cell, len(trials)):
            with self.following_a_lead():
                if self.is_odd(trial, cell) and self.differs(trial, cell, control):
                    return trial
        return None

    def contrast(
        self, trials: Sequence[Trial], cell: str, fair: Callable[[Trial, Trial], bool] = lambda failing, passing: True
    ) -> Contrast | None:
        """Two of these trials, of which one always fails and the other always passes. What they all do is no cause.

        Only a pair that is `fair` is compared.
        """
        seen: dict[bool | None, list[Trial]] = defaultdict(list)
        for trial, failed in self._each(trials, cell, len(trials)):
            seen[failed].append(trial)
            for failing, passing in product(seen[True], seen[False]):
                if fair(failing, passing):
                    odd, other = (passing, failing) if self.usually_fails else (failing, passing)
                    with self.following_a_lead():
                        return Contrast(failing, passing) if self.differs(odd, cell, other, always=True) else None
        return None

    def run(self, trial: Trial, cell: str | None = None) -> bool | None:
        """Whether the test failed. None if it was skipped or never reached."""
        return self._count(trial, self.session.run(trial), cell)

    def is_odd(self, trial: Trial, cell: str | None = None) -> bool:
        return self.run(trial, cell) is (not self.usually_fails)

    def odd_among(self, trials: Iterable[Trial], cell: str, total: int | None = None) -> Iterator[Trial]:
        """Runs the trials for as long as the caller keeps asking, and yields those whose outcome is odd."""
        return (trial for trial, failed in self._each(trials, cell, total) if failed is (not self.usually_fails))

    def _each(self, trials: Iterable[Trial], cell: str, total: int | None) -> Iterator[tuple[Trial, bool | None]]:
        for done, (trial, result) in enumerate(self.session.each(trials), 1):
            self.session.settings.progress(cell, done, total)
            yield trial, self._count(trial, result, cell)

    def _count(self, trial: Trial, result: Result, cell: str | None) -> bool | None:
        self.last = result
        self.claims |= result.seen.claims
        self.reached.update(result.seen.clocks if not trial.before else ())
        failed = result.failed
        if failed is not None:
            self.outcomes[trial].append(failed)
            if trial != self.usual and trial == self.usual._replace(fresh=True) and failed != self.usually_fails:
                self._check_forks(new=failed)
                # Forks share whatever was settled at import, so they agreed with each other and hid this.
                self.session.stop_forking()
                return self._count(self.usual, result, "solo")
            if result.failure:
                self.failures[trial] = result.failure
            if cell:
                seen = Observation(failed, missed=next(iter(result.seen.idle), ""))
                self.cells[cell].tally = self.cells[cell].tally.plus(seen)
        return failed

    def differs(self, odd: Trial, cell: str | None, other: Trial | None = None, *, always: bool = False) -> bool:
        """Whether one trial gives the odd outcome more often than another, beyond chance.

        The two take turns in no fixed rhythm, so that whatever drifts or cycles strikes both. The run that first drew
        our eye to `odd` is not counted. With `always`, a single exception on either side refutes it.
        """
        other = other or self.usual
        wanted, start = not self.usually_fails, len(self.outcomes[odd])
        doubt = _DOUBT if self.session.runner.can.run_cheaply else _DOUBT_OF_DEAR_RUNS
        for rounds in range(1, _MOST_ROUNDS + 1):
            self.session.settings.progress("confirming", rounds, None)
            turns = [(odd, cell), (other, "solo" if other == self.usual else None)]
            odd_goes_first = rounds.bit_count() % 2  # The Thue-Morse sequence, which has no period.
            for trial, name in turns if odd_goes_first else turns[::-1]:
                self.run(trial, name)
            ours, theirs = self.outcomes[odd][start:], self.outcomes[other]
            hits, other_hits = ours.count(wanted), theirs.count(wanted)
            if always and (hits < rounds or other_hits):
                return False
            if rounds >= 3 and stats.by_chance(hits, len(ours), other_hits, len(theirs)) < doubt:
                return True
            if rounds >= 6 and (hits <= other_hits * len(ours) / max(len(theirs), 1) or hits < rounds / 6):
                return False
        return False

    def is_odd_at_times(self, trial: Trial, like: Trial) -> bool:
        """Whether a trial is ever odd. It gets as many tries as a trial `like` it would need, at that one's rate."""
        seen = self.outcomes[like]
        if not self.is_steady:
            return self.differs(trial, None)
        tries = min(stats.runs_to_see(max(seen.count(not self.usually_fails), 1) / max(len(seen), 1)), 8)
        return any(self.is_odd(trial) for _ in range(tries))

    def _has_turned(self, runs: int) -> bool:
        """Whether the test alone gave one outcome, and has given the other ever since, for at least so many runs."""
        seen = self.outcomes[self.usual]
        while len(spells := [len(list(spell)) for _, spell in groupby(seen)]) == 2:
            if spells[1] >= runs:
                return True
            if self.run(self.usual, "solo") is None:
                break
        return False

    def _check_forks(self, *, new: bool) -> None:
        """Raises ForksMislead if, by turns, new processes always give this outcome and forks never do."""
        if not self.session.runner.forks:
            return
        for _ in range(3):
            for fresh in (True, False):
                if (self.session.run(self.usual._replace(fresh=fresh)).failed is new) != fresh:
                    return
        self.session.stop_forking()
        raise ForksMislead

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
    def cell(self, name: str, share: float = 1, *, anew: bool = False) -> Iterator[Cell]:
        """A cell's turn. It ends early once it has spent its share of the time that is left.

        Several searches may share a cell, and it stays cut off if one of them was, unless it is begun `anew`.
        """
        cell = self.cells[name]
        if anew:
            cell.reason, cell.is_cut_off = "", False
        cell.complete = not cell.is_cut_off
        try:
            with self._within(self.session.budget.share(share)):
                yield cell
        except OutOfTime:
            cell.cut_off()
        except CannotRun as error:
            cell.leave_untested(str(error))

    def following_a_lead(self) -> AbstractContextManager[None]:
        """Lifts the cell's share of the budget, since confirming an odd outcome matters more than any later cell."""
        return self._within(self._whole_budget)

    @contextmanager
    def _within(self, budget: Budget) -> Iterator[None]:
        earlier, self.session = self.session.budget, self.session.within(budget)
        try:
            yield
        finally:
            self.session = self.session.within(earlier)
