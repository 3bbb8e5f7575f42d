"""The rule `expired`."""

from __future__ import annotations

from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.model import NOTICE_DAYS, USUAL_DAYS
from gate.rules import remedies
from gate.rules.context.rule_context import RuleContext
from gate.text import time_left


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
