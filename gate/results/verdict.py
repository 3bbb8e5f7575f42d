"""A run passes if only quarantined tests failed, and their substitutes ran and passed."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gate.ledger.disk import Book
from gate.ledger.effect import applies_on, why_void
from gate.ledger.model import Entry
from gate.ledger.policy import protecting
from gate.ledger.values import relative_id
from gate.results.junit import Case, Outcome
from gate.results.matching import Match, Matcher
from gate.source.ids import split_id

_LISTED = 1000
_GRAVITY = {"passed": 0, "skipped": 1, "failed": 2}


class Failure(NamedTuple):
    test: str
    message: str


class Sleeper(NamedTuple):
    test: str
    outcome: str
    days_left: int | None


@dataclass
class Run:
    """`failures` lists the first thousand of `failed`."""

    tests: int = 0
    asleep: int = 0
    skipped: int = 0
    failed: int = 0
    failures: list[Failure] = field(default_factory=list)
    quarantined: list[Sleeper] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failed and not self.errors

    @property
    def verifying(self) -> int:
        return self.tests - self.asleep - self.skipped


def judge_run(book: Book, cases: Iterable[Case], today: datetime.date, platform: str) -> Run:
    run, ledger = Run(), book.ledger
    run.warnings += [f"{ledger.path}:{fault.line}: {fault.message}; {fault.help}" for fault in ledger.faults]
    entries: dict[str, Entry] = {}
    for entry in ledger.entries:
        if why := why_void(entry, ledger.policy, today):
            run.warnings.append(f"{ledger.path}:{entry.line}: the entry for {entry.spelled} mutes nothing: {why}")
        elif applies_on(entry, platform):
            entries[entry.test] = entry
    tally = _Tally(book, entries, run)
    for case in cases:
        tally.add(case)
    tally.finish()
    for entry in entries.values():
        outcome = tally.outcomes.get(entry.test)
        if outcome:
            run.quarantined.append(Sleeper(entry.spelled, outcome, entry.days_left(today)))
        run.errors += _unverified(entry, tally.outcomes)
    return run


def _unverified(entry: Entry, outcomes: dict[str, Outcome]) -> Iterator[str]:
    for test in entry.substitute:
        # A report with neither test is another suite's, and a test that passed needs no stand-in.
        missing = None if outcomes.get(entry.test, "passed") == "passed" else "is not in the reports"
        how = {"passed": None, "skipped": "was skipped", "failed": "failed", None: missing}[outcomes.get(test)]
        if how:
            yield f"the substitute {relative_id(test, entry.folder)} {how}, so nothing stands in for {entry.spelled}"


class _Tally:
    """Groups cases by id, since a rerun writes a case for each attempt. Only hashes are kept of the ordinary ones."""

    def __init__(self, book: Book, entries: dict[str, Entry], run: Run) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._policy, self._entries, self._run = book.ledger.policy, entries, run
        folder = book.ledger.path[: book.ledger.path.rfind("/") + 1]
        self._matcher = Matcher(
            [*entries, *(test for entry in entries.values() for test in entry.substitute)], book.root, folder
        )
        self._seen: dict[int, int] = {}
        self._asleep: set[int] = set()
        self._titled: dict[str, dict[int, list[Case]]] = defaultdict(lambda: defaultdict(list))

    def add(self, case: Case) -> None:
        key = hash((case.suite.names[-1:], case.classname, case.name))
        matches = self._matcher.matches(case)
        muting = [match for match in matches if self._mutes(match, case)]
        for match in matches:
            outcome = "failed" if case.xfailed and match in muting else case.outcome
            self.outcomes[match.test] = max(outcome, self.outcomes.get(match.test, "passed"), key=_GRAVITY.__getitem__)
        for match in muting:
            self._asleep.add(key)
            if match.by_title:
                self._titled[match.test][key].append(case)
        self._count(key, case, muted=bool(muting) and case.own)

    def _mutes(self, match: Match, case: Case) -> bool:
        entry = self._entries.get(match.test)
        if entry is None:
            return False
        place = split_id(entry.test)[0] or case.classname
        return not any(protecting(self._policy, entry.folder, test) for test in (case.id, f"{place}::{case.name}"))

    def _count(self, key: int, case: Case, muted: bool) -> None:
        before, gravity = self._seen.get(key, 0), 0 if muted else _GRAVITY[case.outcome]
        self._seen[key] = max(before, gravity)
        if gravity == _GRAVITY["failed"] > before:
            self._run.failed += 1
            if self._run.failed <= _LISTED:
                self._run.failures.append(Failure(case.id, case.message))

    def finish(self) -> None:
        for test, groups in self._titled.items():
            twins = any(
                sum(case.suite.report == cases[0].suite.report for case in cases) > 1 for cases in groups.values()
            )
            if twins and self.outcomes[test] == "failed":
                self._run.errors.append(
                    f"several tests have the title of {self._entries[test].spelled}, and the report names no files;"
                    " give the quarantined one a title of its own"
                )
        self._run.tests, self._run.asleep = len(self._seen), len(self._asleep)
        self._run.skipped = sum(gravity == 1 and key not in self._asleep for key, gravity in self._seen.items())
