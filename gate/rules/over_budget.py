"""The rule `over-budget`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gate.findings import Finding
from gate.rules.context.rule_context import RuleContext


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
