"""Counts of runs and failures for an entry: from trials here, or from CI's reports."""

from __future__ import annotations

import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gate.errors import Refusal
from gate.lab.bench import Bench, skipped_here
from gate.lab.trial import Trial
from gate.lab.worker import OutOfTime
from gate.ledger.disk import Book
from gate.ledger.effect import applies_on
from gate.ledger.model import Entry
from gate.loans import conditions
from gate.loans.finding import is_pytests
from gate.results.junit import Case, cases_of, reports_in
from gate.results.matching import Matcher

_NEW_HASH_SEEDS = 3


class Count(NamedTuple):
    runs: int = 0
    failures: int = 0
    message: str = ""

    @property
    def verdict(self) -> str:
        return "looks fixed" if not self.failures else "always fails" if self.failures == self.runs else "still flakes"


def require_local(entry: Entry) -> None:
    remedy = "take the counts from CI's reports with --from"
    if not is_pytests(entry.test):
        raise Refusal(f"{entry.spelled} is not a pytest test, so it cannot be run here", remedy)
    if not applies_on(entry, sys.platform):
        raise Refusal(f"{entry.spelled} flakes on {', '.join(entry.platforms)}, so runs here are no evidence", remedy)


def mixture(bench: Bench, entry: Entry, cause: Trial | None, rounds: int) -> Iterator[Trial]:
    """Each round is a trial under the cause, if one is known, and one clear of it under new seeds."""
    chance, clear = random.Random(bench.settings.seed), conditions.reliable(bench, entry)
    for number in range(rounds):
        pins = clear.pins._replace(random_seed=chance.randrange(2**32))
        if entry.attribution == "hash-seed" or 0 < number <= _NEW_HASH_SEEDS:  # Each takes a new process.
            pins = pins._replace(hash_seed=chance.randrange(2**32))
        yield clear._replace(pins=pins)
        if cause:
            yield cause._replace(fresh=cause.fresh and number < _NEW_HASH_SEEDS)


def tally(bench: Bench, entry: Entry, trials: Sequence[Trial], *, until_failure: bool = False) -> Count:
    """A count that the budget cut short is returned as far as it got."""
    count = Count()
    try:
        for _, result in bench.each(trials):
            if result.failed is None and result.runs and not count.runs:
                raise skipped_here(entry.spelled, result.runs[0].message)
            if result.failed is not None:
                message = count.message or (result.failure.message if result.failure else "")
                count = Count(count.runs + 1, count.failures + result.failed, message)
            bench.settings.progress(entry.spelled.rpartition("::")[2], count.runs, len(trials))
            if count.failures and until_failure:
                break
    except OutOfTime:
        if not count.runs:
            raise
    return count


def from_reports(book: Book, entries: Sequence[Entry], paths: Sequence[Path]) -> dict[str, Count]:
    """An entry of several tests ran as often, and failed as often, as the most that any of them did."""
    counts = {entry.test: Count() for entry in entries}
    matcher = Matcher(counts, book.root, book.ledger.path[: book.ledger.path.rfind("/") + 1])
    for report in reports_in(paths):
        attempts: dict[str, dict[object, list[Case]]] = defaultdict(lambda: defaultdict(list))
        for case in cases_of(report):
            for match in matcher.matches(case) if case.outcome != "skipped" or case.xfailed else ():
                attempts[match.test][case.suite, case.id].append(case)
        for test, tests in attempts.items():
            by_suite: dict[object, list[Count]] = defaultdict(list)
            for cases in tests.values():
                by_suite[cases[0].suite].append(_attempts(cases))
            for found in by_suite.values():
                worst, before = max(found, key=lambda each: each.failures), counts[test]
                runs = max(each.runs for each in found)
                counts[test] = Count(
                    before.runs + runs, before.failures + worst.failures, before.message or worst.message
                )
    return counts


def _attempts(cases: list[Case]) -> Count:
    failed = [case.outcome == "failed" or case.xfailed for case in cases]
    if cases[0].suite.names[-1:] == ("pytest",):  # pytest-rerunfailures writes each failed attempt as a pass.
        failed[:-1] = [True] * (len(cases) - 1)
    retried = sum(case.retried for case in cases)
    return Count(
        len(cases) + retried, sum(failed) + retried, next((case.message for case in cases if case.message), "")
    )
