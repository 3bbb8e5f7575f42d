"""What every rule consists of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gate.findings import Finding, Severity
from gate.rules.context.rule_context import RuleContext


class Rule(NamedTuple):
    """A check on a change, with the three texts that `gate explain` prints and docs/rules.md repeats."""

    id: str
    severity: Severity
    """That of its usual finding."""
    check: Callable[[RuleContext], Iterable[Finding]]
    when: str
    """Its first sentence stands alone in the list of rules."""
    why: str
    remedy: str
