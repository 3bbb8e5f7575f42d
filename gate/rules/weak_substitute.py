"""The rule `weak-substitute`."""

from __future__ import annotations

from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.model import Entry
from gate.ledger.values import relative_id, unlike_a_test
from gate.rules.context.awake import why_asleep
from gate.rules.context.rule_context import RuleContext
from gate.rules.context.vanished import _vanished
from gate.testid import overlaps, split_id
from gate.text import command


def weak_substitute(context: RuleContext) -> Iterator[Finding]:
    for loan in context.terms.loans:
        entry = loan.after
        for test in entry.substitute if entry else ():
            assert entry is not None
            new = loan.edited
            why = unlike_a_test(test) or ("is the quarantined test itself" if _is_own(context, test, entry) else None)
            if not why and (why := why_asleep(test, context.sources.after(test, entry.folder), context.listed)):
                # A change that takes a substitute away is no repair of that entry.
                new = new or not why_asleep(test, context.sources.before(test, entry.folder), context.listed_before)
            if not why and _vanished(context, test, entry.folder):
                why, new = "is no longer in its file", True
            if why:
                message = f"the substitute {relative_id(test, entry.folder)} {why}"
                suggest = command("gate", "suggest", entry.test)
                remedy = f"name a test that runs and checks the same behaviour; {suggest} lists candidates"
                yield context.finding("weak-substitute", context.level(new), entry, message, remedy, key="substitute")


def _is_own(context: RuleContext, test: str, entry: Entry) -> bool:
    """One test has two spellings: by its path, and by its classname."""
    if overlaps(test, entry.test):
        return True
    if (split_id(test)[0] is None) == (split_id(entry.test)[0] is None):
        return False
    one, other = (context.sources.after(each, entry.folder) for each in (test, entry.test))
    params = {split_id(each)[2] for each in (test, entry.test)} - {None}
    return one.path == other.path and len(params) < 2 and any(each in other.tests for each in one.tests)
