"""Tells a team that adopts the gate how many tests it has frozen already."""

from __future__ import annotations

from collections.abc import Iterator

from gate.errors import GateError
from gate.init.step import Step
from gate.ledger.model import Record
from gate.ledger.revisions import LedgerReader
from gate.report.old_marks import unlisted_freezes
from gate.report.today import ledgers_on_disk
from gate.text import count
from gate.vcs.repo import Repo


def count_freezes(repo: Repo) -> Iterator[Step]:
    try:
        ledgers = ledgers_on_disk(repo, LedgerReader())
    except GateError:  # `gate check` says what is wrong, and the rest of the set-up can go on.
        ledgers = []
    records: list[Record] = [record for ledger in ledgers for record in (*ledger.entries, *ledger.exemptions)]
    if found := sum(1 for _ in unlisted_freezes(repo, records)):
        done = f"Found {count(found, 'freeze')} with no entry. Freezes that are there already block nothing."
        yield Step(f"{done} `gate report` lists them.")
