"""The rule `protected-test`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gate.findings import Finding
from gate.ledger.model import folder_of
from gate.ledger.policy import protecting
from gate.rules.context.merged_ledger import EntryChange
from gate.rules.context.rule_context import RuleContext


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
