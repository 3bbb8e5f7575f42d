"""The rule `mixed-freeze`: a test is switched off in a change of its own, which edits no code."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from gate.findings import Finding
from gate.languages.catalog import PYTHON, RUST
from gate.languages.model import Declared
from gate.ledger.model import Entry, Exemption, Listing, Record
from gate.ledger.revisions import EntryChange
from gate.rules.rule import RuleContext, rule
from gate.selection.suite import Suite, is_test_file
from gate.testdiff.dependencies import only_for_development
from gate.testdiff.sources import Sources
from gate.testid import TestId, is_pytests, parse_id
from gate.text import some
from gate.vcs.change import Tree, readable

_PROSE = r"""(?xi) \.(?:md|mdx|markdown|rst|adoc|asciidoc)$
  | (?:^|/) (?:README|CHANGE(?:S|LOG)|NEWS|HISTORY|NOTES|NOTICE|LICEN[CS]E|COPYING|AUTHORS|CONTRIBUT(?:ING|ORS)|TODO)
    (?:\.txt)?$
  | (?:^|/) (?:docs?|news|newsfragments|changelog(?:\.d)?|changes) / .* \.(?:txt|png|jpe?g|gif|svg)$"""


@rule(
    "mixed-freeze",
    "error",
    when="The change quarantines or exempts a test that ran before, and also edits code. The rule also refuses any new"
    " exemption beside an edit to code that its test calls.",
    why="Otherwise a patch could break a test, call it flaky and point the guards elsewhere.",
    remedy="Split the change, and land the entry first.",
)
def mixed_freeze(context: RuleContext) -> Iterator[Finding]:
    ledger = context.ledger
    edited = [each for each in ledger.changes if each.after and each.edited and each.after.test]
    edited = [each for each in edited if ledger.predecessors[each.latest.ledger]]  # A first ledger is let through.
    if not edited:
        return
    records: list[Record] = [each.before for each in ledger.changes if each.before]
    # An exemption does not stand in for an entry, but an entry does for an exemption.
    for_entry = _listed_before(context, [each for each in records if isinstance(each, Entry)])
    for_exemption = _listed_before(context, records)
    code = cache(lambda: _edited_code(context))
    for each in edited:
        record = each.latest
        was_listed = for_entry if isinstance(record, Entry) else for_exemption
        if (_was_kept(context, record) or _was_verifying(context, each, was_listed)) and code():
            message = f"this change quarantines {record.spelled} and also edits {some(code())}"
        elif isinstance(record, Exemption) and not each.before and (subject := _edited_subject(context, record)):
            message = f"this change exempts {record.spelled} and also edits {subject}, which that test calls"
        else:
            continue
        remedy = "do not quarantine the test in this change, and fix what makes it fail"
        split = "else land the entry first, in a change of its own with only the ledger, tests and prose in it"
        yield context.finding(mixed_freeze.id, "error", record, message, remedy, key="test").or_a_person_may(split)


def _edited_subject(context: RuleContext, exemption: Exemption) -> str | None:
    found = context.sources.after(exemption.test, exemption.folder)
    if not found.path:
        return None
    bodies = context.sources.merged.bodies(found.path).tests
    tests = (bodies[test.names] for test in found.tests if test.names in bodies)
    return next((str(subject) for test in tests for subject in context.subjects.edited(found.path, test)), None)


def _edited_code(context: RuleContext) -> list[str]:
    listed = {parse_id(record.test).file for record in context.ledger.records}
    return [
        path
        for path in context.change.paths
        if not (context.is_ledger(path) or is_test_file(path) or re.search(_PROSE, path))
        and not _holds_only_tests(context, path, listed=path in listed)
        and not only_for_development(context.change, path)
    ]


def _listed_before(context: RuleContext, records: list[Record]) -> Callable[[str], bool]:
    """Tells whether one of the target's records covers a test. Ids that are not pytest's are followed to the source."""
    listing = Listing(records)
    found = (context.sources.before(each.test, each.folder) for each in records if not is_pytests(each.test))
    declared = {str(TestId(each.path or "", test.names)) for each in found for test in each.tests}
    return lambda test: bool(listing.covering(test)) or parse_id(test).function in declared


def _was_kept(context: RuleContext, record: Record) -> bool:
    """Whether an entry now hides the failures of a test whose real break failed the run before the change."""
    if not isinstance(record, Entry) or record.keeps_running:
        return False
    renamed = (loan.before for loan in context.ledger.loans if loan.after is record)
    earlier = context.listed_before.covering(record.test) or next(renamed, None)
    return earlier is not None and earlier.action == "keep"


def _was_verifying(context: RuleContext, change: EntryChange[Any], was_listed: Callable[[str], bool]) -> bool:
    """Whether a record newly covers a test that ran before the change, under this id or another."""
    record, sources = change.latest, context.sources
    if was_listed(record.test):
        return False
    before, after = sources.before(record.test, record.folder), sources.after(record.test, record.folder)
    if not before.tests and not after.tests:
        # The source does not show it, so it ran unless there is a sign that it did not.
        return not change.before and before.presence != "absent" and not before.silencing_marks
    known = {test.names for test in before.tests}
    origins = [(before.path or "", test) for test in before.tests]
    moved = (sources.tracker.origin(after.path or "", test) for test in after.tests if test.names not in known)
    origins += filter(None, moved)
    param = parse_id(record.test).params
    ran = (TestId(path, test.names, param) for path, test in origins if not _is_silenced(test, param))
    return any(not was_listed(str(test)) for test in ran)


def _is_silenced(test: Declared, param: str | None) -> bool:
    """Whether a mark silences this parameter of a test or, if none is given, all of it."""
    return any(mark.silences and (param is not None or mark.param is None) for mark in test.marks_of(param))


def _holds_only_tests(context: RuleContext, path: str, *, listed: bool) -> bool:
    """A test file under an unusual name, or one with tests beside the code whose only edit is a mark."""
    target = context.sources.target  # The change's own settings could call anything a test file.
    if not PYTHON.owns(path):
        return RUST.owns(path) and _only_marks_changed(context.sources, path)
    if target.pytest.names_file(path) and not target.pytest.names_every_file(path):
        return True
    return listed and _only_marks_changed(context.sources, path)


def _only_marks_changed(sources: Sources, path: str) -> bool:
    """Whether a file is as it was, but for the marks on its tests."""

    def unmarked(tree: Tree, suite: Suite) -> list[bytes]:
        marked = {mark.line for test in suite.tests(path) for mark in test.marks}
        lines = enumerate(readable(tree, path).splitlines(), 1)
        return [line for number, line in lines if number not in marked and line not in (b"", b"import pytest")]

    has_marks = any(test.marks for test in sources.merged.tests(path))
    return has_marks and unmarked(sources.change.base, sources.base) == unmarked(sources.change.head, sources.merged)
