"""The rule `guard-touched`."""

from __future__ import annotations

from collections.abc import Iterator

from gate.findings import Finding
from gate.rules import remedies
from gate.rules.context.rule_context import RuleContext

# Finding the changed line reads both versions of a file, and nobody follows more links than this.
_LOCATED = 100


def guard_touched(context: RuleContext) -> Iterator[Finding]:
    unplaced = (touch.path for touches in context.touches.values() for touch in touches if touch.line is None)
    lines = context.change.first_lines(list(dict.fromkeys(unplaced))[:_LOCATED])
    for loan, touches in context.touches.items():
        entry = loan.latest
        if loan.after is None:
            state = f"while its entry is removed and its test {context.not_woken(loan)}"
            remedy = (
                "wake the test in this change, and rename it in a later one;"
                " to delete a feature, land the removal of its test and entry first"
            )
        elif loan.before is None:
            state = "in the change that puts its test to sleep"
            remedy = "land the entry in a change of its own, or leave the test awake"
        else:
            state = "while its test is asleep"
            remedy = f"{remedies.release(entry)}, or leave this file out of the change"
            if context.policy(entry).wake:
                remedy += ", or have the sleeping test verify it with `gate check --wake`"
        for touch in touches:
            what = f"{touch.path}::{touch.definition}" if touch.definition else touch.path
            message = f"{what} changed {state}" + (f" ({touch.reason})" if touch.reason else "")
            at = touch.path, touch.line or lines.get(touch.path)
            yield context.finding("guard-touched", "error", entry, message, remedy, at=at)
