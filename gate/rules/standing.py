"""The ledger's own rules, which hold whatever the change is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gate.findings import Finding
from gate.ledger.model import NOTICE_DAYS, USUAL_DAYS, Fault, Record, folder_of
from gate.ledger.policy import protecting
from gate.rules import remedies
from gate.rules.context.merged_ledger import EntryChange
from gate.rules.context.rule_context import RuleContext
from gate.text import time_left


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


def expiry(context: RuleContext) -> Iterator[Finding]:
    for loan in context.terms.loans:
        entry = loan.after
        if entry is None or (left := entry.days_left(context.today)) is None or left > NOTICE_DAYS:
            continue
        policy = context.policy(entry)
        remedy = f"{remedies.release(entry)}, or {remedies.extend(entry, min(policy.max_days, USUAL_DAYS))}"
        if left >= 0:
            message = f"the loan holds through {entry.expires} ({time_left(left)})"
            yield context.finding("expiring", "warning", entry, message, remedy, key="expires")
        else:
            concerned = policy.expired_blocks == "all" or not context.ranged or loan in context.touches or loan.edited
            level = context.level(loan.edited) if concerned else "warning"
            yield context.finding("expired", level, entry, f"the loan ended on {entry.expires}", remedy, key="expires")


def protected_test(context: RuleContext) -> Iterator[Finding]:
    # Each version of a list is applied alone, so that a new `!` lifts nothing.
    versions = dict.fromkeys((*context.terms.policies.items(), *context.terms.proposed.items()))
    policies = [(path, policy) for path, policy in versions if policy.never]
    if not policies:
        return
    # A new exemption would freeze the test just as well as an entry.
    added = [passage for passage in context.terms.exemptions if passage.after and not passage.before]
    passages: list[EntryChange[Any]] = [*context.terms.loans, *added]
    for passage in passages:
        record = passage.after
        if record is None or not record.test:
            continue
        found = context.sources.after(record.test, record.folder)
        inner = ("::".join((found.path or "", *test.names)) for test in found.tests)
        for test in (record.test, *inner):
            hits = [(path, hit) for path, policy in policies if (hit := protecting(policy, folder_of(path), test))]
            if hits:
                message = f"{test} may not be quarantined: it matches '{hits[0][1]}' under `never` in {hits[0][0]}"
                remedy = "fix the test and take it out of the ledger, or change `never` in a change of its own"
                yield context.finding(
                    "protected-test", context.level(passage.edited), record, message, remedy, key="test"
                )
                break
