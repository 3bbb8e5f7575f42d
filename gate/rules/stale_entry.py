"""The rule `stale-entry`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.guards import Guard
from gate.ledger.model import Entry, Record
from gate.rules.context.rule_context import RuleContext
from gate.rules.context.vanished import _holds, _vanished


def stale_entry(context: RuleContext) -> Iterator[Finding]:
    for loan in context.terms.loans:
        if loan.after:
            yield from _stale_test(context, loan.after, loan.edited)
            yield from _stale_guards(context, loan.after, loan.edited)
    for passage in context.terms.exemptions:
        if passage.after:
            yield from _stale_test(context, passage.after, passage.edited)


def _stale_test(context: RuleContext, record: Record, edited: bool) -> Iterator[Finding]:
    if not record.test:
        return
    absent = context.sources.after(record.test, record.folder).presence == "absent"
    if absent or _vanished(context, record.test, record.folder):
        new = edited or context.sources.before(record.test, record.folder).presence != "absent"
        remedy = "if it was renamed, correct `test`; if it is gone for good, remove it from the ledger"
        message = f"the test {record.spelled} does not exist"
        yield context.finding("stale-entry", context.level(new), record, message, remedy, key="test")


def _stale_guards(context: RuleContext, entry: Entry, edited: bool) -> Iterator[Finding]:
    problems = [problem for guard in entry.guards if not guard.negated and (problem := _misses(context, guard))]
    negated = [guard.negated for guard in entry.guards]
    if not problems and any(negated) and not all(negated) and not context.files.guarded(entry.guards):
        problems.append("the negations take out every file that the guards match")
    for problem in problems:
        remedy = f"correct it or remove it; guards are gitignore patterns, relative to {entry.ledger}"
        yield context.finding("stale-entry", context.level(edited), entry, problem, remedy, key="guards")


def _misses(context: RuleContext, guard: Guard) -> str | None:
    matched = False
    for path in context.files.matching(guard):
        if not context.is_ledger(path):
            matched = True
            if _may_define(context, path, guard.definition):
                return None
    return f"the guard '{guard.text}' " + ("names nothing that its file defines" if matched else "matches no file")


def _may_define(context: RuleContext, path: str, definition: str | None) -> bool:
    """By the text alone, so that no file is parsed for it. A name that is not found there guards its whole file."""
    if definition in (None, "*") or not path.endswith(".py"):
        return True
    assert definition is not None
    words = [re.escape(name.encode()) for name in definition.split(".") if name != "<locals>"]
    trees = context.change.merged, context.change.target
    return any(all(_holds(tree, path, word) for word in words) for tree in trees)
