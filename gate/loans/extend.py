"""Moves an expiry, on fresh evidence."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from gate.errors import Refusal
from gate.ledger.disk import LedgerFile
from gate.ledger.editing import set_expiry
from gate.ledger.model import EVIDENCE_DAYS, Entry, Ledger, Replay
from gate.ledger.saving import save
from gate.loans.evidence import why_not_here
from gate.loans.lookup import index_of
from gate.text import command, count


class Extension(NamedTuple):
    expires: datetime.date
    evidence: Replay
    diff: Sequence[str]


def ending(ledger: Ledger, today: datetime.date, days: int) -> datetime.date:
    if days > ledger.policy.max_days:
        limit = ledger.policy.max_days
        raise Refusal(f"a loan may run for {count(limit, 'day')} at most (`max_days`)", f"give --days {limit} or fewer")
    return datetime.date.fromordinal(min(today.toordinal() + days, datetime.date.max.toordinal()))


def extend_entry(ledger_file: LedgerFile, entry: Entry, days: int, today: datetime.date, *, dry_run: bool) -> Extension:
    policy, expires = ledger_file.ledger.policy, ending(ledger_file.ledger, today, days)
    evidence = entry.fresh_replay(policy, today)
    if evidence is None and entry.looks_broken(today):
        raise Refusal(
            f"{entry.spelled} failed every run of its last replay, so it is broken and not flaky",
            f"fix the test or the code, and run {command('gate', 'release', entry.test)}",
        )
    if evidence is None:
        runs = count(policy.min_replay_runs, "run")
        reports = ", with --from and CI's reports," if why_not_here(entry) else ""
        raise Refusal(
            f"{entry.spelled} has no replay of {runs} or more in the last {EVIDENCE_DAYS} days",
            f"run {command('gate', 'replay', entry.test)}{reports} first",
        )
    diff = save(
        ledger_file, lambda text, ledger: set_expiry(text, index_of(ledger, entry.test), expires), dry_run=dry_run
    )
    return Extension(expires, evidence, diff)
