"""What a rule consists of, and everything that it may ask about a change."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from gate.findings import Finding, Severity
from gate.ledger.guards import PathIndex
from gate.ledger.model import Entry, Listing, Policy, Record, by_folder, why_not_verifying
from gate.ledger.revisions import EntryChange, MergedLedger
from gate.ledger.touches import Touch, Touches
from gate.testdiff.sources import Sources
from gate.testid import file_of, folders_of
from gate.text import time_left
from gate.vcs.change import SUBMODULE, Change

if TYPE_CHECKING:
    from gate.testdiff.losses import Loss
    from gate.testdiff.subjects import Subjects

Checker = Callable[["RuleContext"], Iterable[Finding]]


class RuleContext:
    """One change, with the ledgers that judge it and the tests on either side of it.

    `cache` holds parsed files by their content, and may be shared between changes.
    """

    def __init__(
        self,
        change: Change,
        ledger: MergedLedger,
        today: datetime.date,
        is_ledger: Callable[[str], bool],
        cache: dict[Any, Any],
    ) -> None:
        self.change = change
        self.ledger = ledger
        self.today = today
        self.is_ledger = is_ledger
        self._cache = cache
        self.ranged = change.range.base is not None
        self.sources = Sources(change, cache)
        self.listed = Listing(ledger.entries)
        self._ledgers = by_folder(ledger.policies)
        # Each of these files will be read, and asking git for them one by one takes many round trips.
        change.merged.prefetch(file_of(test) for entry in ledger.entries for test in (entry.test, *entry.substitute))

    def policy(self, record: Record) -> Policy:
        return self.ledger.policies[record.ledger]

    def ledger_above(self, path: str) -> str | None:
        """The ledger that governs a file: the nearest one in a folder above it."""
        return next((self._ledgers[folder][0] for folder in folders_of(path) if folder in self._ledgers), None)

    @cached_property
    def listed_before(self) -> Listing[Entry]:
        return Listing(loan.before for loan in self.ledger.loans if loan.before)

    @cached_property
    def files(self) -> PathIndex:
        """The files that exist before the change or after it."""
        files = {**self.change.target.files, **self.change.merged.files}
        submodules = [path for path, version in files.items() if version.startswith(SUBMODULE)]
        return PathIndex(files, submodules)

    @cached_property
    def touches(self) -> dict[EntryChange[Entry], list[Touch]]:
        """Each loan whose guards the change touches."""
        search = Touches(self.change, self.is_ledger, self._cache)
        found = {loan: search.of(loan.before, loan.after) for loan in self.ledger.loans if self.change.paths}
        return {loan: touched for loan, touched in found.items() if touched and (loan.after or self.not_woken(loan))}

    @cached_property
    def is_repair(self) -> bool:
        """Whether the change edits only ledgers, or releases an entry."""
        paths = self.change.paths
        return bool(paths) and (all(map(self.is_ledger, paths)) or any(not loan.after for loan in self.ledger.loans))

    def not_woken(self, loan: EntryChange[Entry]) -> str | None:
        """Why the test of a removed entry does not run after the change: "is deleted, ...". None if it does."""
        test, folder = loan.latest.test, loan.latest.folder
        if self.sources.lost(test, folder):
            return "is deleted, in whole or in part"
        return why_not_verifying(test, self.sources.after(test, folder), self.listed) or self.why_silent(test, folder)

    def why_silent(self, test: str, folder: str) -> str | None:
        """Why a test verifies nothing after the change, though it has no skip mark: "cannot fail: ..."."""
        from gate.testdiff.losses import why_silent

        return self.why_silenced(test, folder) or why_silent(self.sources, test, folder)

    def why_silenced(self, test: str, folder: str) -> str | None:
        """As `why_silent`, but only if this very change hollows or hides the test."""
        found = self.sources.after(test, folder)
        places = {(found.path, each.names) for each in found.tests}
        for loss in self.losses:
            if loss.kind in ("hollowed", "hidden") and loss.certain and loss.now in places:
                return loss.outcome
        return None

    @cached_property
    def losses(self) -> list[Loss]:
        """The tests whose source the change hollows, hides, removes or weakens."""
        if not any(path in self.change.base.files for path in (*self.sources.test_files, *self.sources.helper_files)):
            return []
        from gate.testdiff.losses import losses

        return losses(self.sources)

    @cached_property
    def subjects(self) -> Subjects:
        from gate.testdiff.subjects import Subjects

        return Subjects(self.sources)

    def level(self, edited: bool) -> Severity:
        """The severity of a record's fault: an error, unless the change is a repair that left that record alone.

        Otherwise two expired entries would each block the change that mends the other.
        """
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
        owner = record.owner if isinstance(record, Entry) else ""
        place = f"{record.ledger}:{record.line}" + (f", {owner}" if owner else "")
        rows = [("test", f"{record.spelled}   ({place})")] if record.spelled else []
        if isinstance(record, Entry):
            cause = ", ".join(filter(None, (record.attribution, time_left(record.days_left(self.today)))))
            rows += [("obligation", record.obligation), ("cause", cause), ("issue", record.issue)]
        test, about = record.spelled or None, tuple((label, text) for label, text in rows if text)
        return Finding(rule, severity, test, path, line, message, help, record.ledger, about, owner, key)


class Rule(NamedTuple):
    """A check on a change, with the three texts that `gate explain` prints and docs/rules.md repeats."""

    id: str
    severity: Severity  # that of its usual finding
    when: str  # Its first sentence stands alone in the list of rules.
    why: str
    remedy: str
    check: Checker


def rule(id: str, severity: Severity, *, when: str, why: str, remedy: str) -> Callable[[Checker], Rule]:
    """A decorator that makes a rule of the function that finds its faults."""
    return partial(Rule, id, severity, when, why, remedy)
