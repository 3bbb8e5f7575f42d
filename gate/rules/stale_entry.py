"""The rule `stale-entry`: an entry must name a test and code that exist."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.guards import Guard
from gate.ledger.model import Entry, Record
from gate.rules.context.rule_context import RuleContext
from gate.rules.context.vanished import mentions, vanished
from gate.rules.rule import Rule
from gate.source.languages import language_of


def check(context: RuleContext) -> Iterator[Finding]:
    for loan in context.ledger.loans:
        if loan.after:
            yield from _stale_test(context, loan.after, loan.edited)
            yield from _stale_guards(context, loan.after, loan.edited)
    for change in context.ledger.exemptions:
        if change.after:
            yield from _stale_test(context, change.after, change.edited)


def _stale_test(context: RuleContext, record: Record, edited: bool) -> Iterator[Finding]:
    if not record.test:
        return
    absent = context.sources.after(record.test, record.folder).presence == "absent"
    if absent or vanished(context, record.test, record.folder):
        new = edited or context.sources.before(record.test, record.folder).presence != "absent"
        remedy = "if it was renamed, correct `test`; if it is gone for good, remove it from the ledger"
        message = f"the test {record.spelled} does not exist"
        yield context.finding(RULE.id, context.level(new), record, message, remedy, key="test")


def _stale_guards(context: RuleContext, entry: Entry, edited: bool) -> Iterator[Finding]:
    problems = [problem for guard in entry.guards if not guard.negated and (problem := _misses(context, guard))]
    negated = [guard.negated for guard in entry.guards]
    if not problems and any(negated) and not all(negated) and not context.files.guarded(entry.guards):
        problems.append("the negations take out every file that the guards match")
    for problem in problems:
        remedy = f"correct it or remove it; guards are gitignore patterns, relative to {entry.ledger}"
        yield context.finding(RULE.id, context.level(edited), entry, problem, remedy, key="guards")


def _misses(context: RuleContext, guard: Guard) -> str | None:
    """What is wrong with a guard that guards nothing."""
    matched = False
    for path in context.files.matching(guard):
        if not context.is_ledger(path):
            matched = True
            if _may_define(context, path, guard.definition):
                return None
    return f"the guard '{guard.text}' " + ("names nothing that its file defines" if matched else "matches no file")


def _may_define(context: RuleContext, path: str, definition: str | None) -> bool:
    """Whether a file mentions a guarded definition, before or after the change. No file is parsed for this."""
    if definition is None or definition == "*" or not language_of(path):
        return True
    names = [name for name in re.findall(r"[^.()*`]+", definition) if name not in ("<locals>", "constructor")]
    trees = context.change.merged, context.change.target
    return any(all(mentions(tree, path, name) for name in names) for tree in trees)


RULE = Rule(
    id="stale-entry",
    severity="error",
    check=check,
    when="An entry or exemption names a test, a file or a definition that does not exist.",
    why="A guard that matches nothing lets every patch through, and an entry for a missing test mutes nothing.",
    remedy="Correct the id or the guard in the change that renames its subject. Remove an entry whose test is gone.",
)
