"""Runs every rule over a case, and settles which of the findings may block it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from gate.findings import Finding
from gate.ledger.model import folder_of
from gate.rules import (
    expired,
    guard_touched,
    invalid_entry,
    ledger_relaxed,
    long_loan,
    mixed_freeze,
    over_budget,
    protected_test,
    stale_entry,
    unbacked_extension,
    unlisted_freeze,
    weak_substitute,
)
from gate.rules.context.rule_context import RuleContext

RULES: Sequence[Callable[[RuleContext], Iterable[Finding]]] = (
    invalid_entry.invalid_entry,
    guard_touched.guard_touched,
    expired.expiry,
    weak_substitute.weak_substitute,
    stale_entry.stale_entry,
    long_loan.long_loan,
    unbacked_extension.unbacked_extension,
    over_budget.over_budget,
    protected_test.protected_test,
    unlisted_freeze.unlisted_freeze,
    mixed_freeze.mixed_freeze,
    ledger_relaxed.ledger_relaxed,
)


def findings_of(context: RuleContext) -> list[Finding]:
    """Errors first."""
    bystanders = _bystanders(context)
    found = [
        replace(finding, severity="warning") if finding.ledger in bystanders else finding
        for rule in RULES
        for finding in rule(context)
    ]
    return sorted(dict.fromkeys(found), key=lambda finding: finding.severity != "error")


def blocks(context: RuleContext, findings: Iterable[Finding]) -> bool:
    policies = context.terms.policies
    return any(finding.severity == "error" and policies[finding.ledger].mode == "block" for finding in findings)


def _bystanders(context: RuleContext) -> set[str]:
    """The ledgers in subfolders that the change keeps away from."""
    paths = context.change.paths
    below = [ledger for ledger in context.terms.policies if folder_of(ledger)]
    if not paths or not below:
        return set()
    touched = {record.ledger for loan in context.touches for record in (loan.before, loan.after) if record}
    folders = {
        path[: at + 1] for path in {folder_of(path) for path in paths} for at, char in enumerate(path) if char == "/"
    }
    return {ledger for ledger in below if ledger not in touched and folder_of(ledger) not in folders}
