"""The rules that hold an entry against the source: its test, its substitute and its guards must be real."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.guards import Guard
from gate.ledger.model import Entry, Record
from gate.ledger.values import relative_id, unlike_a_test
from gate.rules.context.awake import why_asleep
from gate.rules.context.rule_context import RuleContext
from gate.testid import overlaps, split_id
from gate.text import command
from gate.vcs.tree import TooLarge, Tree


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


def _vanished(context: RuleContext, test: str, folder: str) -> bool:
    """A test that might be generated has the benefit of the doubt, but not in the change that deletes its code."""
    after = context.sources.after(test, folder)
    if after.presence != "unsure":
        return False
    return _lost_row(context, test, folder) if after.tests else _deleted(context, test, folder)


def _lost_row(context: RuleContext, test: str, folder: str) -> bool:
    """Whether its parameter is gone from a list in which every other can still be told."""
    param, before = split_id(test)[2], context.sources.before(test, folder)
    if param is None or before.presence != "present":
        return False
    was, now = (set(found.tests[0].params) for found in (before, context.sources.after(test, folder)))
    return param in was - now and bool(now) and not any(each.startswith("<") or param in each for each in now)


def _deleted(context: RuleContext, test: str, folder: str) -> bool:
    before = context.sources.before(test, folder)
    if before.presence != "present" or before.path is None:
        return False
    name, extension = before.tests[0].names[-1], before.path[before.path.rfind(".") :]
    places = context.sources.changed_words(extension).holding(name)
    word = re.escape(name.encode("utf-8", "replace"))
    # It may have moved to a base class, or into a table of cases.
    return not any(_holds(context.change.merged, path, word) for path in places)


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


def _holds(tree: Tree, path: str, word: bytes) -> bool:
    try:
        content = tree.read(path) or b""
    except TooLarge:
        return True
    return any(
        not re.match(rb"\w", content[found.end() : found.end() + 1])
        and not re.match(rb"\w", content[found.start() - 1 : found.start()])
        for found in re.finditer(word, content)
    )
