"""A short matrix for many tests at once, within one budget: the tests that a change adds or edits.

Each step reaches every test before the next begins, the cheap steps first. Seeds and orders are tried on all the tests
in one process, and only a test whose outcome changes there gets a search of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from os.path import commonpath
from pathlib import Path

from gate.errors import GateError
from gate.evidence.failure import Failure
from gate.lab import causes
from gate.lab.budget import BUDGET_RAN_OUT, Budget, OutOfTime
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.record import Recorded
from gate.lab.diagnose.search import diagnose, with_command
from gate.lab.session import Session
from gate.lab.trial import FAILURES, Trial
from gate.testid import covers, file_of, overlaps

_FEW_RUNS, _RUNS, _SEEDS, _SHUFFLES = 3, 20, 8, 3
_LEAST_SECONDS = 2
"""A shorter turn would end before its first cell did."""
_PIECE = 100
"""So many other tests run in one trial. With more, one of them is likely to undo the pollution."""
_NO_CAUSE = ("it failed at times, and no cause was confirmed", "name it to `gate matrix`")
_TIMING = (causes.TIMING, causes.MAP_ORDER, causes.RACE, causes.LOAD)
_SURROUNDINGS = [cause for cause in causes.CAUSES if cause.variants and cause not in _TIMING]
_ORDERS = (causes.ORDER, causes.SHUFFLE)


class Screening:
    """Looks for flakes among `tests`, and for other tests in `scope` that they break. `is_listed` ones are left out."""

    def __init__(
        self, session: Session, tests: Sequence[str], scope: tuple[str, ...], is_listed: Callable[[str], object]
    ) -> None:
        self._session, self._tests, self._scope, self._is_listed = session, list(tests), scope, is_listed
        self.found: dict[str, Diagnosis] = {}
        """By test that failed, which may be an older one."""
        self.untested: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
        """By test and then by reason and remedy, the cells that it did not get."""
        self.ran: set[str] = set()
        self._searched: set[str] = set()
        self._failed: set[str] = set()
        self._tried: set[Trial] = set()

    def run(self) -> None:
        surroundings = ", ".join(cause.cell for cause in _SURROUNDINGS)
        # Each step may spend a share of the time that is left.
        for name, share, step in (
            ("solo", 0.5, partial(self._each_alone, (causes.SELF_POLLUTING,), _FEW_RUNS)),
            ("seed", 0.4, self._under_seeds),
            ("order", 0.5, self._with_the_rest),
            (surroundings, 0.4, partial(self._each_alone, _SURROUNDINGS, _FEW_RUNS)),
            ("timing", 0.6, partial(self._each_alone, _TIMING, _RUNS)),
            ("polluter", 1, self._each_before_the_rest),
        ):
            # A test that has only failed so far may yet pass under another seed, or after another test.
            settled = {test for test, found in self.found.items() if found.explanation.cause is not causes.BROKEN}
            waiting = [test for test in self._tests if test not in settled]
            try:
                if waiting:
                    step(waiting, self._session.budget.share(share))
            except GateError as error:
                for test in waiting:
                    self.untested[test][str(error), error.help].append(name)
        for test in self._tests:  # No failure that was seen goes unsaid.
            if any(covers(test, each) for each in self._failed) and not any(covers(test, each) for each in self.found):
                self.untested[test].setdefault(_NO_CAUSE, [])

    def _each_alone(self, among: Sequence[causes.Cause], runs: int, waiting: list[str], turn: Budget) -> None:
        """Like each step, it takes a test off `waiting` once that has had its turn."""
        while waiting:
            if turn.is_spent:
                raise OutOfTime
            self._search(waiting[0], among, runs, max(turn.left / len(waiting), _LEAST_SECONDS))
            del waiting[0]

    def _search(
        self, test: str, among: Sequence[causes.Cause], runs: int, seconds: float, order: Sequence[str] = ()
    ) -> None:
        session, recorded = self._session, Recorded(test, tuple(order), Failure()) if order else None
        try:
            found = diagnose(
                session, test, scope=self._scope, runs=runs, recorded=recorded, causes=among, seconds=seconds
            )
        except GateError as error:
            if test in self._tests and not isinstance(error, OutOfTime):  # It is skipped, or hangs.
                self._tests.remove(test)
                self.untested[test][str(error), error.help] = []
                return
            raise
        self.ran.add(test)
        why = found.explanation
        if why.cause is causes.BROKEN and test in self._tests:
            self.found[test] = found
        elif why.trial and (test in self._tests or self._has_changed(why.culprits)):
            self.found[test] = with_command(session, found, Path.cwd())
            return
        elif self.found.pop(test, None) or any(cell.failures for cell in found.cells.values()):
            self._failed.add(test)
        for name, cell in found.cells.items():
            if cell.is_cut_off and any(cause.cell == name for cause in among):
                self.untested[test][BUDGET_RAN_OUT, OutOfTime().help].append(name)

    def _has_changed(self, tests: Sequence[str]) -> bool:
        return any(overlaps(test, own) for test in tests for own in self._tests)

    def _under_seeds(self, waiting: list[str], turn: Budget) -> None:
        if not self._session.usual:  # The runner has no seeds.
            return
        together, seen = self._session.alone(*waiting), defaultdict(set)
        for step in range(_SEEDS + 1):
            trial = causes.reseeded(together, step, hashing=True)._replace(fresh=True)
            for run in self._session.within(turn).run(trial).runs:
                seen[run.test].add(run.outcome in FAILURES)
            self._failed.update(each for each, outcomes in seen.items() if True in outcomes)
            mixed = [each for each, outcomes in seen.items() if len(outcomes) > 1]
            for test in [test for test in waiting if any(covers(test, each) for each in mixed)]:
                waiting.remove(test)
                self._follow(test, (causes.HASH_SEED, causes.RANDOM))

    def _with_the_rest(self, waiting: list[str], turn: Budget) -> None:
        """Runs all the tests before the rest and after it. One that has only failed may need another to run first."""
        for test in [test for test in waiting if test in self.found]:
            self._search(test, _ORDERS, _FEW_RUNS, turn.left / (len(waiting) + 1))
            waiting.remove(test)
        for piece in self._rest(waiting) if waiting else ():
            self._after(waiting, piece, turn)
            self._after(piece, waiting, turn)

    def _each_before_the_rest(self, waiting: list[str], turn: Budget) -> None:
        """One new test may clean up after another, or break it. Each meets its neighbours before any goes further."""
        for pieces in zip_longest(*(self._rest([test]) for test in waiting)):
            for test, piece in zip(waiting, pieces, strict=True):
                if piece:
                    self._after([test], piece, turn)

    def _rest(self, tests: Sequence[str]) -> list[list[str]]:
        """The suite without these tests, in pieces. Those in the nearest files come first."""
        suite, files = self._session.collection(self._scope).tests, set(map(file_of, tests))
        nearness = {file: max(len(commonpath([file, own])) for own in files) for file in set(map(file_of, suite))}
        rest = [each for each in suite if not (self._is_listed(each) or any(covers(test, each) for test in tests))]
        rest.sort(key=lambda test: -nearness[file_of(test)])
        return [rest[at : at + _PIECE] for at in range(0, len(rest), _PIECE)]

    def _after(self, first: Sequence[str], then: Sequence[str], turn: Budget) -> None:
        """Runs some tests after others, and searches for the culprit of each that fails only there."""
        session, can_order = self._session, self._session.runner.can.watch
        whole = session.alone(*then)._replace(collect=self._scope, before=tuple(first))
        mixed = session.alone(*then)._replace(among=tuple(first))
        for trial in [whole] if can_order else [mixed, *session.possible(mixed.shuffles(_SHUFFLES, 1))]:
            runs = () if trial in self._tried else session.within(turn).run(trial).runs
            self._tried.add(trial)
            self._failed.update(failed := [run.test for run in runs if run.outcome in FAILURES])
            for test in failed:
                known = [culprit for found in self.found.values() for culprit in found.explanation.culprits]
                suspects = tuple(each for each in first if not any(overlaps(each, other) for other in known))
                if not suspects or test in self._searched or any(covers(each, test) for each in self.found):
                    continue
                if can_order and not session.run(whole._replace(subjects=(test,), before=suspects)).failed:
                    continue
                self._searched.add(test)
                if session.run(session.alone(test)._replace(fresh=can_order)).failed is False:
                    own = next((each for each in self._tests if covers(each, test)), test)
                    self._follow(own, _ORDERS, suspects)

    def _follow(self, test: str, among: Sequence[causes.Cause], order: Sequence[str] = ()) -> None:
        """Searches for the cause of a failure that was just seen."""
        self._search(test, among, _RUNS, self._session.budget.left / 2, order)
        self._failed.add(test)
