"""Runs every rule over a change, and settles which of the findings may block it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from gate.findings import Finding
from gate.ledger.model import folder_of, folders_above
from gate.rules.catalog import RULES
from gate.rules.context.rule_context import RuleContext


def findings_of(context: RuleContext) -> list[Finding]:
    """What all the rules say about a change, errors first."""
    bystanders = _bystanders(context)
    found = [
        replace(finding, severity="warning") if finding.ledger in bystanders else finding
        for rule in RULES.values()
        for finding in rule.check(context)
    ]
    return sorted(dict.fromkeys(found), key=lambda finding: finding.severity != "error")


def blocks(context: RuleContext, findings: Iterable[Finding]) -> bool:
    policies = context.ledger.policies
    return any(finding.severity == "error" and policies[finding.ledger].mode == "block" for finding in findings)


def _bystanders(context: RuleContext) -> set[str]:
    """The ledgers in subfolders that the change keeps away from."""
    paths = context.change.paths
    below = [ledger for ledger in context.ledger.policies if folder_of(ledger)]
    if not paths or not below:
        return set()
    touched = {record.ledger for loan in context.touches for record in (loan.before, loan.after) if record}
    folders = {above for folder in set(map(folder_of, paths)) for above in folders_above(folder)}
    return {ledger for ledger in below if ledger not in touched and folder_of(ledger) not in folders}
