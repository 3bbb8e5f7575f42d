"""The rule `unbacked-extension`."""

from __future__ import annotations

from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.model import EVIDENCE_DAYS
from gate.rules import remedies
from gate.rules.context.rule_context import RuleContext
from gate.text import count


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
