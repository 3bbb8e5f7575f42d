"""Everything that a rule may ask about one change."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from functools import cached_property
from typing import Any

from gate.findings import Finding, Severity
from gate.ledger.matching import PathIndex
from gate.ledger.model import Entry, Policy, Record
from gate.rules.context.awake import Listing, Sources, why_asleep
from gate.rules.context.merged_ledger import EntryChange, MergedLedger
from gate.rules.context.touched_guards import Touch, Touches
from gate.text import time_left
from gate.vcs.change import Change
from gate.vcs.tree import SUBMODULE


class RuleContext:
    """`cache` holds what was parsed, by content, and may be shared between cases."""

    def __init__(
        self,
        change: Change,
        terms: MergedLedger,
        today: datetime.date,
        is_ledger: Callable[[str], bool],
        cache: dict[Any, Any],
    ) -> None:
        self.change = change
        self.terms = terms
        self.today = today
        self.is_ledger = is_ledger
        self.cache = cache
        self.ranged = change.range.base is not None
        self.sources = Sources(change, cache)
        self.listed = Listing(terms.entries)

    def policy(self, record: Record) -> Policy:
        return self.terms.policies[record.ledger]

    @cached_property
    def listed_before(self) -> Listing[Entry]:
        return Listing(loan.before for loan in self.terms.loans if loan.before)

    @cached_property
    def files(self) -> PathIndex:
        """What exists before the change or after it."""
        files = {**self.change.target.files, **self.change.merged.files}
        submodules = [path for path, version in files.items() if version.startswith(SUBMODULE)]
        return PathIndex(files, submodules)

    @cached_property
    def touches(self) -> dict[EntryChange[Entry], list[Touch]]:
        """Each loan whose guards the change touches."""
        search = Touches(self.change, self.is_ledger, self.cache)
        found = {loan: search.of(loan.before, loan.after) for loan in self.terms.loans if self.change.paths}
        return {loan: touched for loan, touched in found.items() if touched and (loan.after or self.not_woken(loan))}

    @cached_property
    def is_repair(self) -> bool:
        paths = self.change.paths
        return bool(paths) and (all(map(self.is_ledger, paths)) or any(not loan.after for loan in self.terms.loans))

    def not_woken(self, loan: EntryChange[Entry]) -> str | None:
        """Why the test of a removed entry is not awake after the change."""
        test, folder = loan.latest.test, loan.latest.folder
        if self.sources.lost(test, folder):
            return "is deleted, in whole or in part"
        return why_asleep(test, self.sources.after(test, folder), self.listed)

    def level(self, edited: bool) -> Severity:
        """Repairs never block each other: what a repair left alone is only a warning."""
        return "warning" if self.is_repair and not edited else "error"

    def finding(
        self,
        rule: str,
        severity: Severity,
        record: Record,
        message: str,
        help: str,
        *,
        key: str = "",
        at: tuple[str, int | None] | None = None,
    ) -> Finding:
        """A finding about a record: on the line of one of its keys, or `at` some other place."""
        path, line = at or (record.ledger, record.line_of(key))
        return Finding(
            rule, severity, record.spelled or None, path, line, message, help, record.ledger, self._about(record)
        )

    def _about(self, record: Record) -> tuple[tuple[str, str], ...]:
        place = f"{record.ledger}:{record.line}"
        rows = [("test", record.spelled and f"{record.spelled}   ({place})")]
        if isinstance(record, Entry):
            owner = f", {record.owner}" if record.owner else ""
            rows = [
                ("test", record.spelled and f"{record.spelled}   ({place}{owner})"),
                ("obligation", record.obligation),
                ("cause", ", ".join(filter(None, (record.attribution, time_left(record.days_left(self.today)))))),
                ("issue", record.issue),
            ]
        return tuple(row for row in rows if row[1])
