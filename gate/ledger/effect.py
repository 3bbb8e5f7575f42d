"""Whether an entry mutes its test in a run."""

from __future__ import annotations

import datetime

from gate.ledger.model import Entry, Policy
from gate.ledger.policy import protecting
from gate.ledger.values import unlike_a_test
from gate.testid import overlaps


def applies_on(entry: Entry, platform: str) -> bool:
    return not entry.platforms or platform.startswith(entry.platforms)


def why_void(entry: Entry, policy: Policy, today: datetime.date) -> str | None:
    """Why the entry mutes nothing on any platform."""
    for fault in entry.faults_under(policy):
        if not fault.warning:
            return fault.message
    if entry.expires and today > entry.expires:
        return f"it expired on {entry.expires}"
    if pattern := protecting(policy, entry.folder, entry.test):
        return f"its test matches '{pattern}' under `never`"
    for test in entry.substitute:
        if why := unlike_a_test(test) or (overlaps(test, entry.test) and "is the test itself"):
            return f"its substitute {why}"
    return None
