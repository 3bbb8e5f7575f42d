"""The rule `invalid-entry`."""

from __future__ import annotations

from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.model import Fault, Record
from gate.rules.context.rule_context import RuleContext


def invalid_entry(context: RuleContext) -> Iterator[Finding]:
    for path, error in context.terms.sides.passed_over.items():
        message = f"the target's ledger cannot be read, so its terms were not applied: {error}"
        yield Finding("invalid-entry", "warning", None, path, error.line, message, error.help, path)
    for path, fault, new in context.terms.faults:
        yield Finding("invalid-entry", context.level(new), None, path, fault.line, fault.message, fault.help, path)
    for loan in context.terms.loans:
        if loan.after:
            yield from _faults(context, loan.after, loan.after.faults_under(context.policy(loan.after)), loan.edited)
    for passage in context.terms.exemptions:
        if passage.after:
            yield from _faults(context, passage.after, passage.after.faults, passage.edited)


def _faults(context: RuleContext, record: Record, faults: tuple[Fault, ...], edited: bool) -> Iterator[Finding]:
    for fault in faults:
        level = "warning" if fault.warning else context.level(edited)
        yield context.finding("invalid-entry", level, record, fault.message, fault.help, at=(record.ledger, fault.line))
