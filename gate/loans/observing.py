"""Observes a quarantined test: in trials here, under its recorded cause and clear of it, or in CI's reports."""

from __future__ import annotations

import datetime
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gate.errors import GateError
from gate.evidence.observation import Observation, Tally
from gate.junit.cases import JUnitCase
from gate.junit.matching import Matcher
from gate.junit.reader import distinct_reports
from gate.junit.reruns import attempts
from gate.lab import recorded
from gate.lab.budget import OutOfTime
from gate.lab.causes import CAUSES, RANDOM, cause_named, reseeded
from gate.lab.conditions.delay import Delay
from gate.lab.conditions.startup import HashSeed, RandomSeed, Shuffle
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.python import python_for
from gate.lab.session import Session
from gate.lab.substitutes.coverage import executed_by
from gate.lab.trial import Run, Trial
from gate.languages.catalog import PYTHON
from gate.ledger.guards import PathIndex
from gate.ledger.model import Entry
from gate.loans.study import OpenLedger, Study
from gate.selection.suite import is_test_file
from gate.testid import file_of, is_pytests, parse_id

# A new process is dear, so of the many rounds under seeds, only the first get one.
_NEW_PROCESSES = 3
_MOST_MISSES = 3
_OF_ANY_LONG_PAUSE = r"(?i)time[d ]*out|connection|broken ?pipe"


def require_the_trees_code(ledger: OpenLedger, entry: Entry, otherwise: str) -> None:
    """Raises GateError if the test may import an installed copy of guarded code, so that its runs say nothing."""
    root = ledger.root
    for path in filter(PYTHON.owns, PathIndex(ledger.files).guarded(entry.guards)):
        if copy := python_for(root, (root / file_of(entry.test)).parent).outdated_copy(root, path):
            raise GateError(
                f"cannot tell: {entry.spelled} may import {copy}, which differs from {path}",
                f"install the project with `pip install -e`; if the test does import this tree's file, {otherwise}",
            )


@contextmanager
def session_for(study: Study) -> Iterator[Session]:
    """A session that can repeat what the entry records. Refuses an entry for which local runs would say nothing."""
    entry = study.entry
    if refusal := study.ledger.why_not_here(entry):
        raise refusal
    if not (study.ledger.root / file_of(entry.test)).is_file():
        raise GateError(f"the file of {entry.spelled} does not exist", "if it has moved, correct the entry")
    with study.session() as session:
        session = session.under(*recorded.conditions_of(entry).at_start)  # So that trials under them can fork.
        if entry.matrix.get("fork") is False:
            session.stop_forking()
        session.require(entry.test)
        if entry.attribution == RANDOM.name and session.runner.can.watch:
            watched = recorded.reliable(session, entry)._replace(fresh=True, observe=True)
            if "random at import" in session.run(watched).seen.uses:
                session.stop_forking()  # In a fork, a new seed would come too late.
        yield session


def cause_here(session: Session, entry: Entry) -> Trial | None:
    """The trial that repeats the recorded failure. None if there is none, or if the fix has removed what it needs.

    Raises GateError where the cause may still be there, but cannot be brought about on this machine.
    """
    trial, plan = recorded.failing(session, entry), recorded.conditions_of(entry).get(Delay)
    if plan is None or (trial and any(seen.counts for seen in _observed(session, entry, [trial] * _MOST_MISSES))):
        return trial
    executed = executed_by(session, recorded.reliable(session, entry))
    for place in (pause.place for pause in plan.pauses if not is_test_file(pause.place.path)):
        if place.path not in executed.loaded and (place.now(session.source) or not executed.lines):
            raise GateError(
                f"{entry.spelled} does not load {place.path} from this tree, so its recorded pause cannot take effect",
                "if it imports an installed copy, install the project with `pip install -e .`;"
                " if it has stopped using that file, take `delay` and `delay_at` out of the entry",
            )
    return None


def is_of_any_long_pause(session: Session, entry: Entry, trial: Trial | None, failure: Run | None) -> bool:
    """Whether a pause only overran a timeout, or broke a connection, and the loan was taken for another failure.

    Any other failure under a pause may be the recorded race, which now shows elsewhere.
    """
    if not (failure and trial and trial.conditions.get(Delay)) or failure.outcome == "assertion":
        return False
    is_another = not recorded.failure_of(entry).may_be(failure.identity, session.source)
    return is_another and bool(re.search(_OF_ANY_LONG_PAUSE, f"{failure.identity.type} {failure.message}"))


def under_cause(session: Session, entry: Entry, cause: Trial, runs: int, *, until_failure: bool = False) -> Tally:
    """The tally of so many runs in which the cause took effect, or of as many as the budget allows."""
    later = cause._replace(fresh=False) if entry.attribution == RANDOM.name else cause
    trials = itertools.chain([cause] * _NEW_PROCESSES, itertools.repeat(later))
    return _tally(session, entry, trials, runs, until_failure)


def clear_of_cause(session: Session, entry: Entry, runs: int, *, until_failure: bool = False) -> Tally:
    """The tally of so many runs that keep clear of the cause, each under a new seed."""
    chance, clear = random.Random(session.settings.seed), recorded.reliable(session, entry)
    hashing = HashSeed in cause_named(entry.attribution).conditions
    trials = (
        reseeded(clear, chance.randrange(1, 2**31), hashing=hashing or number < _NEW_PROCESSES)
        for number in itertools.count()
    )
    return _tally(session, entry, trials, runs, until_failure)


def _tally(session: Session, entry: Entry, trials: Iterator[Trial], runs: int, until_failure: bool) -> Tally:
    tally, misses = Tally(), 0
    with suppress(OutOfTime):
        while tally.runs < runs:
            for seen in _observed(session, entry, itertools.islice(trials, runs - tally.runs), runs):
                tally, misses = tally.plus(seen), misses + (not seen.counts)
                if tally.failures and until_failure:
                    return tally
                if misses >= _MOST_MISSES + tally.runs:
                    raise GateError(
                        f"the cause of {entry.spelled} cannot be brought about: {tally.missed}",
                        "mend that, or raise --timeout for a slow test; if it no longer applies, correct the entry",
                    )
    return tally


def _observed(session: Session, entry: Entry, trials: Iterable[Trial], total: int = 1) -> Iterator[Observation]:
    for trial, result, seen in session.repeat(trials, parse_id(entry.spelled).name, total):
        is_beside_the_point = is_of_any_long_pause(session, entry, trial, result.failure)
        yield Observation(False, missed=f"the pause provokes {seen.message}") if is_beside_the_point else seen


def total_of(found: Diagnosis) -> Tally:
    """Every run of a matrix. A condition can break a test by itself, as a frozen clock does: such a failure counts only
    if it is the cause."""
    natural = {HashSeed, RandomSeed, Shuffle}
    forced = {cause.cell for cause in CAUSES if not set(cause.conditions) <= natural}
    failures = [
        cell.failures for name, cell in found.cells.items() if name not in forced - {found.explanation.cause.cell}
    ]
    return Tally(sum(cell.runs for cell in found.cells.values()), sum(failures), found.message)


def from_reports(
    ledger: OpenLedger, entries: Sequence[Entry], paths: Sequence[Path], since: datetime.date | None = None
) -> dict[str, Tally]:
    """Each entry's runs in some JUnit reports, by its test.

    A pass counts only in a report that shows the test's culprits at work, and that is not older than `since`.
    An entry of several tests ran as often, and failed as often, as the most that any of them did.
    """
    culprits = {
        entry.test: [each for each in recorded.culprits_of(entry) if ledger.suite.locate(each).presence != "absent"]
        for entry in entries
    }
    named = {*culprits, *(each for own in culprits.values() for each in own)}
    matcher = Matcher(named, ledger.root, ledger.folder)
    # By entry, and then by each test that it covers.
    observed: dict[str, dict[tuple[str, ...], list[Observation]]] = defaultdict(lambda: defaultdict(list))
    for report in distinct_reports(paths):
        found: dict[str, dict[tuple[str, ...], list[JUnitCase]]] = defaultdict(lambda: defaultdict(list))
        passed, earlier = set[str](), dict[tuple[str, ...], set[str]]()
        for case in report.cases:
            for match in matcher.matches(case):
                found[match.test][case.id, case.file, case.variant].append(case)
                earlier.setdefault((case.id, case.file, case.variant), set(passed))
                if case.outcome == "passed":
                    passed.add(match.test)
        for entry in entries:
            for test, cases in found[entry.test].items():
                missed = _unlike_the_cause(entry, culprits[entry.test], passed, earlier[test])
                observed[entry.test][test] += [
                    _reported(attempt, missed, since) for attempt in attempts(cases, by_pytest=is_pytests(entry.test))
                ]
    tallies = {}
    for entry in entries:
        each = list(map(Tally.of, observed[entry.test].values()))
        worst = max(each, key=lambda tally: tally.failures, default=Tally())
        tallies[entry.test] = worst._replace(runs=max((tally.runs for tally in each), default=0))
    return tallies


def _reported(attempt: JUnitCase, missed: str, since: datetime.date | None) -> Observation:
    suite = attempt.suite
    if since and suite.timestamp[:1].isdigit() and suite.timestamp[:10] < since.isoformat():
        return Observation(False, missed=f"{suite.report} is older than the loan")
    message = "" if attempt.xfailed else attempt.message
    return Observation(attempt.failed, message, missed and f"{missed} in {suite.report}")


def _unlike_the_cause(entry: Entry, culprits: Sequence[str], passed: Collection[str], earlier: Collection[str]) -> str:
    """Why a run could not have shown the flake. Of the tests that `passed`, its report lists some `earlier`."""
    cause, tests = cause_named(entry.attribution), tuple(each for each in culprits if parse_id(each).names)
    alone = Trial((entry.test,), ())
    if cause.clear(alone, tests).before:  # It is brittle, and fails only without them.
        return next((f"{each} may have set it up" for each in tests if each in passed), "")
    if is_pytests(entry.test) and tests and cause.failing(alone, tests).before:  # pytest reports in the order run.
        return next((f"its culprit {each} did not run and pass before it" for each in tests if each not in earlier), "")
    return next((f"its culprit {each} did not run and pass" for each in tests if each not in passed), "")
