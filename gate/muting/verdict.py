"""Judges a run: it passes if only quarantined tests failed, their substitutes passed, and its exit code is explained.

A hook knows nothing of the ledger, so it runs this file to ask which of its failures are muted. `$GATE_RUN/ask.json`
holds that command. It reads a JSON list of `{"file": ABSOLUTE_PATH, "name": NAME}`, and prints a list of booleans.
"""

from __future__ import annotations

import datetime
import json
import os
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gate.junit.cases import JUnitCase
from gate.junit.go import file_of_test
from gate.junit.matching import Match, Matcher, named_like, spellings
from gate.ledger.disk import LedgerFile, as_typed, load, relative
from gate.ledger.model import Entry, folder_of, protecting, relative_id
from gate.muting.hooks import HookedCase, Line
from gate.muting.terms import NEVER_RAN, Recheck, in_force, no_stand_in, not_seen
from gate.testid import file_of, parse_id
from gate.text import some

_LISTED = 1000
_BUCKETS = 256
_STATES = ("passed", "skipped", "quarantined", "failed")
"""How a test ended. One that is reported more than once takes the last of these."""
_OUTCOMES = ("failed", "xfailed", "skipped", "passed on a rerun", "passed")
"""What became of one of the ledger's ids. One that covers several cases takes the first of these."""
_NO_STAND_IN = {"failed": "failed", "xfailed": "was xfailed", "skipped": "was skipped"}
_NEXTEST = 100
"""Its docs keep this code for failed tests. But by default it stops at the first, and its report does not say so."""
_INSTEAD = {
    "nextest": "put --no-fail-fast in the command, so that every test runs",
    "surefire": "give Maven -Dmaven.test.failure.ignore=true",
    "mocha": "give Mocha --pass-on-failing-test-suite",
    "pytest": "install quarantine-gate beside pytest",
}
_SIGNALLED = 128
"""A shell adds this to the number of the signal that ended a command."""
_SIGNALS = 64


class Invocation(NamedTuple):
    """The command that ran the tests: how it ended, and how much of the suite it was given.

    Most runners exit 1 for a failed test, and also for a crash, a file that does not load or a missed threshold.
    A muted failure would hide those. So it excuses only a code that is known to mean "tests failed, and nothing else".
    """

    code: int = 0
    """The exit code, or a signal's number below zero."""
    tests_failed: Collection[int] = ()
    """The codes that have that meaning, by the user's word."""
    is_vouched_for: bool = False
    """The user gave the code to `gate results`, and so says that the runner's usual code has that meaning."""
    command: Sequence[str] = ()
    is_shard: bool = False
    partial: Collection[str] = ()
    """The runners that were given only some of their tests."""
    by_folder: Collection[str] = ()
    """The runners that were given only some folders, each of them whole."""

    @property
    def signal(self) -> int | None:
        if _SIGNALLED < self.code <= _SIGNALLED + _SIGNALS and self.code not in self.tests_failed:
            return self.code - _SIGNALLED
        return -self.code if self.code < 0 else None

    def why_failed(self, failures: Counter[str]) -> str | None:
        """`failures` counts by runner the failed cases, muted or not, that the runner itself counted as failed."""
        if self.code == 0:
            return None
        if self.signal:
            return f"the runner was ended by signal {self.signal}, so the run did not finish"
        if not failures:
            return f"the runner exited {self.code}, and no muted failure explains that; see its output"
        for runner, failed in failures.items():
            usual = {"mocha": failed, "nextest": _NEXTEST}.get(runner, 1)
            is_known = self.is_vouched_for or (runner == "nextest" and "--no-fail-fast" in " ".join(self.command))
            if (is_known and self.code == usual) or self.code in self.tests_failed:
                return None
        instead = next((_INSTEAD[runner] for runner in failures if runner in _INSTEAD), None)
        return (
            f"the runner exited {self.code}, which may mean more than that tests failed, so no entry excuses it;"
            f" {instead or 'set the runner to exit 0 when tests fail'},"
            f" or if that code means nothing else, pass --tests-failed-code {self.code}"
        )

    def may_leave_out(self, substitute: str, test: str, runner: str) -> bool:
        """Whether the user's choice of tests explains why a runner ran a test, and not its substitute."""
        is_elsewhere = Path(file_of(substitute)).parent != Path(file_of(test)).parent
        return self.is_shard or runner in self.partial or (runner in self.by_folder and is_elsewhere)


class MutedFailure(NamedTuple):
    """`test` is the one that failed, by its path from the root. The entry may be wider, such as its whole file."""

    ledger: LedgerFile
    entry: Entry
    test: str
    line: Line = Line()
    """How it was run, as far as that is known."""

    def rechecked(self, status: str, why: str) -> Recheck:
        return Recheck(as_typed(self.test, self.ledger.root, self.entry.folder), status, why)


class FailedTest(NamedTuple):
    test: str
    """As a report spells it."""
    message: str
    shown: str
    """By its path from the current folder, where a hook told us its file."""


class QuarantinedTest(NamedTuple):
    test: str
    outcome: str
    days_left: int | None


@dataclass
class RunVerdict:
    """The verdict on one run. `counts` has its tests by how they ended, and `failures` lists the first thousand."""

    counts: Counter[str]
    failures: list[FailedTest]
    muted: list[MutedFailure]
    """The failures to recheck. The pytest plugin has seen to its own."""
    quarantined: list[QuarantinedTest] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rechecks: Sequence[Recheck] = ()
    history: Mapping[str, str] = field(default_factory=dict)
    """For each failure, if runs are recorded: what they say of its test."""

    @property
    def ok(self) -> bool:
        return not self.failures and not self.errors and all(each.status != "regression" for each in self.rechecks)

    @property
    def verifying(self) -> int:
        return self.counts["passed"] + self.counts["failed"]


def judge_run(
    ledgers: Sequence[LedgerFile], cases: Iterable[JUnitCase], today: datetime.date, platform: str, run: Invocation
) -> RunVerdict:
    watches = [_Watch(ledger, today, platform, alone=len(ledgers) == 1) for ledger in ledgers]
    census, failures, muted = _Census(), dict[Hashable, FailedTest](), dict[Hashable, MutedFailure]()
    failed_cases, any_ran = Counter[str](), False
    for case in cases:
        state: str = "failed" if case.dropped else case.outcome
        any_ran |= case.ran
        if state == "failed" and not isinstance(case, HookedCase):
            failed_cases[case.suite.runner] += 1
        if loan := _loan_for(case, watches, failed=state == "failed"):
            state = "quarantined"
            if case.outcome == "failed" and not case.inherited and len(muted) < _LISTED:
                failure = _muted_failure(case, *loan)
                muted.setdefault((failure.test, *failure.line.words), failure)
        elif case.inherited and state == "failed":
            continue  # Its subtests are judged in its place.
        test = census.add(case, state)
        if state == "failed" and len(failures) < _LISTED:
            shown = case.id_from(Path.cwd()) if isinstance(case, HookedCase) else case.id
            failures.setdefault(test, FailedTest(case.id, case.message, shown))

    verdict = RunVerdict(census.counts(), list(failures.values()), list(muted.values()))
    if not (any_ran or run.partial or run.is_shard):
        verdict.errors.append("every test was skipped, or none was found, so the run verified nothing")
    if (run.signal or not failures) and (why := run.why_failed(failed_cases)):
        verdict.errors.append(why)
    for watch in watches:
        watch.add_findings(verdict, run)
    return verdict


class _Census:
    """Counts distinct tests in eight bytes a case. A rerun writes a case for each attempt, so there may be millions."""

    def __init__(self) -> None:
        self._buckets = [array("q") for _ in range(_BUCKETS)]
        self._namesakes = Counter[int]()

    def add(self, case: JUnitCase, state: str) -> int:
        """Gives a number that only the cases of the same test share."""
        test = hash((case.classname, case.title, case.file, case.variant if isinstance(case, HookedCase) else ""))
        if case.has_only_a_title:
            self._namesakes[in_report := hash((test, case.suite.report))] += 1
            test = hash((test, self._namesakes[in_report]))
        key = test >> 2
        self._buckets[key % _BUCKETS].append(key << 2 | _STATES.index(state))
        return test

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for bucket in self._buckets:
            counts.update({item >> 2: _STATES[item & 3] for item in sorted(bucket)}.values())
        return counts


@dataclass
class _Seen:
    """What the reports say of one of the ledger's ids."""

    outcome: str = "passed"
    places: set[Hashable] = field(default_factory=set)
    """Where cases were found by title alone. Two places mean two tests."""
    failed_by_title: bool = False
    runner: str = ""

    def add(self, case: JUnitCase, match: Match) -> None:
        outcome = "xfailed" if case.xfailed else case.outcome
        self.outcome = min(self.outcome, outcome, "passed on a rerun" if case.retried else outcome, key=_OUTCOMES.index)
        self.runner = case.suite.runner
        if (match.by_title or case.frames) and len(self.places) < 2:
            self.places.add(match.place_of(case))
        self.failed_by_title |= match.by_title and case.outcome == "failed"


class _Watch:
    """One ledger's entries in force, and what the reports say of their tests and substitutes."""

    def __init__(self, file: LedgerFile, today: datetime.date, platform: str, *, alone: bool) -> None:
        self.file, self._today, self._folder = file, today, folder_of(file.ledger.path)
        # Among several ledgers, an id that names no file applies only to the reports in its ledger's folder.
        home = file.file.parent.resolve()
        self._holds = cache(lambda report: alone or report.resolve().is_relative_to(home))
        entries, self._warnings = in_force(file, today, platform, alone=alone)
        self._entries = {entry.test: entry for entry in entries}
        substitutes = [test for entry in entries for test in entry.substitute]
        self._matcher = Matcher([*self._entries, *substitutes], file.root, self._folder)
        self._seen = defaultdict[str, _Seen](_Seen)

    def entry_for(self, case: JUnitCase) -> Entry | None:
        """The narrowest entry that covers the case, as in the pytest plugin."""
        covering = []
        for match in self._true_matches(case) if isinstance(case, HookedCase) else self._matcher.matches(case):
            if self._holds(case.suite.report) or (parse_id(match.test).file and not match.by_title):
                self._seen[match.test].add(case, match)
                if match.test in self._entries and case.own and not self._is_protected(case, match.test):
                    covering.append(match.test)
        return self._entries[max(covering, key=len)] if covering else None

    def _true_matches(self, case: HookedCase) -> Iterator[Match]:
        """The test's file is known, so an id that names another is no match. In Go, a name holds for a package."""
        found = {match.test: match for each in (case, *case.aliases) for match in self._matcher.matches(each)}
        own = case.suite.report
        for test, match in found.items():
            if not os.path.isfile(named := self.file.root / file_of(test)):
                yield match
            elif named.resolve() == own or (case.by_go and named.resolve().parent == own.parent):
                yield Match(test)

    def _is_protected(self, case: JUnitCase, listed: str) -> bool:
        """Whether `never` names this case, in either style of id. An entry for its file or class then leaves it out."""
        policy = self.file.ledger.policy
        return bool(policy.never) and any(protecting(policy, self._folder, test) for test in spellings(case, listed))

    def add_findings(self, verdict: RunVerdict, run: Invocation) -> None:
        """Add what became of each entry, once every case has been seen."""
        verdict.warnings += self._warnings
        for given, files in self._matcher.doubts.items():
            verdict.warnings.append(
                f"the reports' {given} could be {some(files)}, so no entry applies to it;"
                " write each report below the folder that its tests ran in"
            )
        for entry in self._entries.values():
            if own := self._seen.get(entry.test):
                outcome = own.outcome.removeprefix("x")  # The pytest plugin turns a muted failure into an xfail.
                verdict.quarantined.append(QuarantinedTest(entry.spelled, outcome, entry.days_left(self._today)))
                if len(own.places) > 1 and own.failed_by_title:
                    verdict.errors.append(
                        f"several tests have the title of {entry.spelled}, and the reports name no files, so it mutes"
                        " nothing; give it a title of its own, or judge each run's reports separately"
                    )
            elif alike := named_like(entry.test, (failure.test for failure in verdict.failures)):
                verdict.warnings.append(f"no case is {entry.spelled}, though these have a name like it: {some(alike)}")
            for test in entry.substitute:
                shown = relative_id(test, entry.folder)
                if test in self._seen:
                    if how := _NO_STAND_IN.get(self._seen[test].outcome):
                        verdict.errors.append(no_stand_in(shown, how, entry.spelled))
                # A run with neither test is another suite's, and a test that passed needs no stand-in.
                elif own and own.outcome != "passed":
                    is_invented = parse_id(test).file and not os.path.isfile(self.file.root / file_of(test))
                    if run.may_leave_out(test, entry.test, own.runner) and not is_invented:
                        verdict.warnings.append(not_seen(shown, entry.spelled))
                    else:
                        verdict.errors.append(no_stand_in(shown, NEVER_RAN, entry.spelled))


def _loan_for(case: JUnitCase, watches: Sequence[_Watch], *, failed: bool) -> tuple[LedgerFile, Entry] | None:
    """The entry that quarantines a case, with its ledger. One that only keeps a retry mark excuses no failure."""
    loans = [(watch.file, entry) for watch in watches if (entry := watch.entry_for(case))]
    if not loans or (failed and any(entry.action == "keep" for _, entry in loans)):
        return None
    return loans[-1]


def _muted_failure(case: JUnitCase, ledger: LedgerFile, entry: Entry) -> MutedFailure:
    """A report does not give a test's id, so its entry's stands in, unless that is a whole file."""
    if isinstance(case, HookedCase):
        return MutedFailure(ledger, entry, case.id_from(ledger.root), case.line)
    test = entry.test if parse_id(entry.test).names else f"{entry.test}::{case.title}"
    if case.by_go and (file := file_of_test(case.id, ledger.root)):
        test = f"{relative(file, ledger.root)}::{case.name}"
    return MutedFailure(ledger, entry, test, Line(seconds=case.seconds))


def asking(ledgers: Sequence[LedgerFile], today: datetime.date) -> list[str]:
    """The command that answers a hook. Under `python -m`, a module of the user's project could hide one of ours."""
    return [sys.executable, __file__, today.isoformat(), *(str(ledger.file) for ledger in ledgers)]


def _answer(today: str, *files: str) -> list[bool]:
    day = datetime.date.fromisoformat(today)
    watches = [_Watch(load(Path(file)), day, sys.platform, alone=len(files) == 1) for file in files]
    lines = (Line(**each, attempts=["failed"], muted=True) for each in json.load(sys.stdin.buffer))
    return [bool(_loan_for(line.case(), watches, failed=True)) for line in lines]


if __name__ == "__main__":
    print(json.dumps(_answer(*sys.argv[1:])))
