"""The rules on taking a loan and on extending one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.model import EVIDENCE_DAYS
from gate.rules import remedies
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


def unbacked_extension(context: RuleContext) -> Iterator[Finding]:
    for loan in context.terms.loans:
        entry, was = loan.after, loan.before.expires if loan.before else None
        if entry and entry.expires and was and entry.expires > was:
            policy = context.policy(entry)
            if not entry.fresh_replay(policy, context.today):
                message = (
                    f"`expires` moves from {was} to {entry.expires} with no replay of"
                    f" {count(policy.min_replay_runs, 'run')} or more in the last {EVIDENCE_DAYS} days"
                )
                days = max(1, min(policy.max_days, (entry.expires - context.today).days))
                yield context.finding(
                    "unbacked-extension", "error", entry, message, remedies.extend(entry, days), key="expires"
                )


def over_budget(context: RuleContext) -> Iterator[Finding]:
    held = Counter(loan.after.ledger for loan in context.terms.loans if loan.after and loan.before)
    for entry in (loan.after for loan in context.terms.loans if loan.after and not loan.before):
        # Writing it in another ledger is no way round the budget of the one that governs its test.
        ledgers = dict.fromkeys((entry.ledger, context.terms.home(entry)))
        held.update(list(ledgers))
        limits = {path: context.terms.policies[path].max_entries for path in ledgers}
        if full := next((path for path in ledgers if held[path] > limits[path]), None):
            message = f"this would be entry {held[full]} of {full}, and `max_entries` is {limits[full]}"
            remedy = "release another entry first, or raise `max_entries` in a change of its own"
            yield context.finding("over-budget", "error", entry, message, remedy)
