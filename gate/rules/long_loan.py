"""The rule `long-loan`."""

from __future__ import annotations

from collections.abc import Iterator

from gate.findings import Finding
from gate.rules.context.rule_context import RuleContext
from gate.text import count


def long_loan(context: RuleContext) -> Iterator[Finding]:
    for loan in context.terms.loans:
        entry, was = loan.after, loan.before.expires if loan.before else None
        if entry and entry.expires and (was is None or entry.expires > was):
            days, limit = (entry.expires - context.today).days, context.policy(entry).max_days
            if days > limit:
                message = f"the loan would run for {count(days, 'day')}, and `max_days` is {limit}"
                last = context.today.fromordinal(context.today.toordinal() + limit)
                yield context.finding(
                    "long-loan", "error", entry, message, f"set `expires` to {last} or earlier", key="expires"
                )
