"""The rules that hold an entry against the source: its test, its substitute and its guards must be real."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.guards import Guard
from gate.ledger.model import Entry, Record
from gate.ledger.values import relative_id, unlike_a_test
from gate.rules.case import Case
from gate.rules.sleep import why_asleep
from gate.source.ids import overlaps, split_id
from gate.text import command
from gate.vcs.tree import TooLarge, Tree


def weak_substitute(case: Case) -> Iterator[Finding]:
    for loan in case.terms.loans:
        entry = loan.after
        for test in entry.substitute if entry else ():
            assert entry is not None
            new = loan.edited
            why = unlike_a_test(test) or ("is the quarantined test itself" if _is_own(case, test, entry) else None)
            if not why and (why := why_asleep(test, case.sources.after(test, entry.folder), case.listed)):
                # A change that takes a substitute away is no repair of that entry.
                new = new or not why_asleep(test, case.sources.before(test, entry.folder), case.listed_before)
            if not why and _vanished(case, test, entry.folder):
                why, new = "is no longer in its file", True
            if why:
                message = f"the substitute {relative_id(test, entry.folder)} {why}"
                suggest = command("gate", "suggest", entry.test)
                remedy = f"name a test that runs and checks the same behaviour; {suggest} lists candidates"
                yield case.finding("weak-substitute", case.level(new), entry, message, remedy, key="substitute")


def _is_own(case: Case, test: str, entry: Entry) -> bool:
    """One test has two spellings: by its path, and by its classname."""
    if overlaps(test, entry.test):
        return True
    if (split_id(test)[0] is None) == (split_id(entry.test)[0] is None):
        return False
    one, other = (case.sources.after(each, entry.folder) for each in (test, entry.test))
    params = {split_id(each)[2] for each in (test, entry.test)} - {None}
    return one.path == other.path and len(params) < 2 and any(each in other.tests for each in one.tests)


def _vanished(case: Case, test: str, folder: str) -> bool:
    """A test that might be generated has the benefit of the doubt, but not in the change that deletes its code."""
    after = case.sources.after(test, folder)
    if after.presence != "unsure":
        return False
    return _lost_row(case, test, folder) if after.tests else _deleted(case, test, folder)


def _lost_row(case: Case, test: str, folder: str) -> bool:
    """Whether its parameter is gone from a list in which every other can still be told."""
    param, before = split_id(test)[2], case.sources.before(test, folder)
    if param is None or before.presence != "present":
        return False
    was, now = (set(found.tests[0].params) for found in (before, case.sources.after(test, folder)))
    return param in was - now and bool(now) and not any(each.startswith("<") or param in each for each in now)


def _deleted(case: Case, test: str, folder: str) -> bool:
    before = case.sources.before(test, folder)
    if before.presence != "present" or before.path is None:
        return False
    name, extension = before.tests[0].names[-1], before.path[before.path.rfind(".") :]
    places = case.sources.changed_words(extension).holding(name)
    word = re.escape(name.encode("utf-8", "replace"))
    # It may have moved to a base class, or into a table of cases.
    return not any(_holds(case.change.merged, path, word) for path in places)


def stale_entry(case: Case) -> Iterator[Finding]:
    for loan in case.terms.loans:
        if loan.after:
            yield from _stale_test(case, loan.after, loan.edited)
            yield from _stale_guards(case, loan.after, loan.edited)
    for passage in case.terms.exemptions:
        if passage.after:
            yield from _stale_test(case, passage.after, passage.edited)


def _stale_test(case: Case, record: Record, edited: bool) -> Iterator[Finding]:
    if not record.test:
        return
    absent = case.sources.after(record.test, record.folder).presence == "absent"
    if absent or _vanished(case, record.test, record.folder):
        new = edited or case.sources.before(record.test, record.folder).presence != "absent"
        remedy = "if it was renamed, correct `test`; if it is gone for good, remove it from the ledger"
        message = f"the test {record.spelled} does not exist"
        yield case.finding("stale-entry", case.level(new), record, message, remedy, key="test")


def _stale_guards(case: Case, entry: Entry, edited: bool) -> Iterator[Finding]:
    problems = [problem for guard in entry.guards if not guard.negated and (problem := _misses(case, guard))]
    negated = [guard.negated for guard in entry.guards]
    if not problems and any(negated) and not all(negated) and not case.files.guarded(entry.guards):
        problems.append("the negations take out every file that the guards match")
    for problem in problems:
        remedy = f"correct it or remove it; guards are gitignore patterns, relative to {entry.ledger}"
        yield case.finding("stale-entry", case.level(edited), entry, problem, remedy, key="guards")


def _misses(case: Case, guard: Guard) -> str | None:
    matched = False
    for path in case.files.matching(guard):
        if not case.is_ledger(path):
            matched = True
            if _may_define(case, path, guard.definition):
                return None
    return f"the guard '{guard.text}' " + ("names nothing that its file defines" if matched else "matches no file")


def _may_define(case: Case, path: str, definition: str | None) -> bool:
    """By the text alone, so that no file is parsed for it. A name that is not found there guards its whole file."""
    if definition in (None, "*") or not path.endswith(".py"):
        return True
    assert definition is not None
    words = [re.escape(name.encode()) for name in definition.split(".") if name != "<locals>"]
    trees = case.change.merged, case.change.target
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
