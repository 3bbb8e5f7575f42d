"""The rules on switching a test off: it takes an entry or an exemption, and a change of its own."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from gate.findings import Finding
from gate.languages.catalog import PYTHON, RUST
from gate.languages.model import Declared
from gate.ledger.merging import EntryChange
from gate.ledger.model import Entry, Exemption, Record, folder_of
from gate.ledger.policy import Listing
from gate.ledger.values import relative_id
from gate.rules.remedies import take_loan
from gate.rules.rule import RuleContext, rule
from gate.selection.suite import is_test_file
from gate.testdiff.marks import Marking, new_marks, only_marks_changed
from gate.testid import TestId, covers, enclosing, is_pytests, parse_id
from gate.text import some
from gate.vcs.change import Change
from gate.vcs.tree import readable

_PROSE = r"""(?xi) \.(?:md|mdx|markdown|rst|adoc|asciidoc)$
  | (?:^|/) (?:README|CHANGE(?:S|LOG)|NEWS|HISTORY|NOTES|NOTICE|LICEN[CS]E|COPYING|AUTHORS|CONTRIBUT(?:ING|ORS)|TODO)
    (?:\.txt)?$
  | (?:^|/) (?:docs?|news|newsfragments|changelog(?:\.d)?|changes) / .* \.(?:txt|png|jpe?g|gif|svg)$"""
_PYTHON_MARK = rb"(?m)^[^#\n]*?(?:[.@](?:skip|xfail|flaky|skipTest|expectedFailure)|\bSkipTest)\b"


@rule(
    "unlisted-freeze",
    "error",
    when="The change puts a mark on an existing test that has no entry or exemption. A mark is a skip, an expected"
    " failure or a retry in the source.",
    why="A bare mark is a quarantine with no end, no substitute and no guards.",
    remedy="If the test is flaky, run `gate add TEST`. If the skip is deliberate, add an `[[exempt]]` with the reason.",
)
def unlisted_freeze(context: RuleContext) -> Iterator[Finding]:
    markings = list(new_marks(context.sources))
    yield from _unparsed(context)
    if not markings:
        return
    by_key = _candidates(context)
    listed = Listing(context.ledger.records)
    switched_off = Listing(each for each in context.ledger.records if not each.keeps_running)
    for marking in markings:
        ledger = context.ledger_above(marking.path)
        if not ledger or switched_off.covering(marking.test):
            continue
        keys = (marking.function, marking.path, marking.declared.names[-1])
        records = [each for key in keys for each in by_key.get(key, ()) if _stands_for(context, each, marking)]
        if not records and not listed.covering(marking.test):
            yield _unlisted(marking, ledger)
        elif marking.mark.silences and marking.mark.effect != "retry" and all(each.keeps_running for each in records):
            yield replace(
                _unlisted(marking, ledger),
                message=f'{marking.mark.text} silences {marking.test}, whose entry has `action = "keep"`',
                help="such an entry covers only a retry mark; remove this mark, and to mute the test remove `action`",
            )


def _unparsed(context: RuleContext) -> Iterator[Finding]:
    """A warning, as the file may be a broken sample or use newer syntax. An error if it seems to gain a mark."""
    for path in context.sources.test_files:
        ledger = context.ledger_above(path)
        if ledger and (line := context.sources.merged.unparsed(path)):
            message = f"{path} does not parse at line {line}, so the gate may have missed a mark in it"
            remedy = "correct the syntax; if it is valid, check by eye that this change switches no test off"
            found = Finding(unlisted_freeze.id, "warning", None, path, line, message, remedy, ledger)
            if PYTHON.owns(path) and _seems_to_gain_a_mark(context.change, path):
                message = f"{path} seems to gain a mark, and does not parse at line {line}, so the gate cannot judge it"
                remedy = (
                    "correct the syntax; if it is valid, run the gate on a Python that is no older than the project's"
                )
                found = replace(found, severity="error", message=message, help=remedy)
            yield found


def _seems_to_gain_a_mark(change: Change, path: str) -> bool:
    if path not in change.base.files:
        return False
    old, new = (len(re.findall(_PYTHON_MARK, readable(tree, path))) for tree in (change.base, change.head))
    return new > old


def _candidates(context: RuleContext) -> dict[str, list[Record]]:
    """An index of the records, so that each mark is tried against few. Its keys are tests, or else files and names."""
    candidates = defaultdict(list)
    for record in context.ledger.records:
        found = context.sources.after(record.test, record.folder)
        keys = {str(TestId(found.path or "", test.names)) for test in found.tests}
        if is_pytests(record.test):
            path, names, _ = parse_id(record.test)
            keys.update(wider for wider in enclosing(record.test) if wider != path)
            if not found.tests:
                keys.update(names[-1:])
        elif not found.tests:
            keys.add(found.path or "")
        for key in keys:
            candidates[key].append(record)
    return candidates


def _stands_for(context: RuleContext, record: Record, marking: Marking) -> bool:
    """Whether a record means the marked test under another id, as `shop.TaxTest::rounds` means a method in a file."""
    path, names, _ = parse_id(record.test)
    declared = marking.declared.names
    if not is_pytests(record.test):
        found = context.sources.after(record.test, record.folder)
        # Where the id leads to the file but to no test in it, the file has to do.
        tests = [test.names for test in found.tests]
        return found.path == marking.path and (not tests or declared in tests)
    if path != marking.path and names[-1:] != declared[-1:]:
        return False
    found = context.sources.after(record.test, record.folder)
    if covers(marking.function, record.test):  # A parameter whose id cannot be told.
        return marking.mark.param is not None and marking.mark in found.marks
    if found.tests:  # A name that a decorator generates, such as `test_sum_0` from `test_sum`.
        return path == marking.path and marking.declared in found.tests
    return found.presence == "unsure" and names[-1:] == declared[-1:] and len(declared) > 1  # An inherited test.


def _unlisted(marking: Marking, ledger: str) -> Finding:
    mark, test = marking.mark, relative_id(marking.test, folder_of(ledger))
    kept = ", which keeps the retry mark" * (mark.effect == "retry")
    remedy = f"take the mark off and fix what fails; {take_loan(marking.test)}{kept}"
    if marking.new_test:
        message = f"the new test {test} is born flaky ({mark.text})"
    elif marking.replaces:
        message = f"{test} is now marked under another condition ({mark.text}), with no entry or exemption"
    elif mark.silences:
        message = f"{mark.text} silences {test}, which has no entry or exemption"
    else:
        message = f"{mark.text} now skips {test} under some conditions"
    blocking = mark.silences and not marking.new_test and not marking.replaces
    return Finding(
        unlisted_freeze.id, "error" if blocking else "warning", test, marking.path, mark.line, message, remedy, ledger
    ).or_a_person_may("" if mark.flaky else f"if the skip is deliberate, add an [[exempt]] with a reason to {ledger}")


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
    if not edited:
        return
    records: list[Record] = [each.before for each in ledger.changes if each.before]
    # An exemption does not stand in for an entry, but an entry does for an exemption.
    for_entry = _listed_before(context, [each for each in records if isinstance(each, Entry)])
    for_exemption = _listed_before(context, records)
    added = [
        each.latest
        for each in edited
        if ledger.predecessors[each.latest.ledger]
        and (
            _was_kept(context, each.latest)
            or _was_verifying(context, each, for_entry if isinstance(each.latest, Entry) else for_exemption)
        )
    ]
    code = _edited_code(context) if added else []
    for each in edited:
        record = each.latest
        if code and record in added:
            message = f"this change quarantines {record.spelled} and also edits {some(code)}"
        elif isinstance(record, Exemption) and not each.before and (subject := _edited_subject(context, record)):
            message = f"this change exempts {record.spelled} and also edits {subject}, which that test calls"
        else:
            continue
        remedy = "do not quarantine the test in this change, and fix what makes it fail"
        found = context.finding(mixed_freeze.id, "error", record, message, remedy, key="test")
        yield found.or_a_person_may(
            "else land the entry first, in a change of its own with only the ledger, tests and prose in it"
        )


def _edited_subject(context: RuleContext, exemption: Exemption) -> str | None:
    found = context.sources.after(exemption.test, exemption.folder)
    if not found.path or not context.ledger.predecessors[exemption.ledger]:
        return None
    bodies = context.sources.merged.bodies(found.path).tests
    tests = (bodies[test.names] for test in found.tests if test.names in bodies)
    return next((str(subject) for test in tests for subject in context.subjects.edited(found.path, test)), None)


def _edited_code(context: RuleContext) -> list[str]:
    from gate.testdiff.dependencies import only_for_development  # It loads a YAML parser.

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
    return any(
        not (_is_silenced(test, param) or was_listed(str(TestId(path, test.names, param)))) for path, test in origins
    )


def _is_silenced(test: Declared, param: str | None) -> bool:
    """Whether a mark silences this parameter of a test or, if none is given, all of it."""
    return any(mark.silences and (param is not None or mark.param is None) for mark in test.marks_of(param))


def _holds_only_tests(context: RuleContext, path: str, *, listed: bool) -> bool:
    """A test file under an unusual name, or one with tests beside the code whose only edit is a mark."""
    target = context.sources.target  # The change's own settings could call anything a test file.
    if not PYTHON.owns(path):
        return RUST.owns(path) and only_marks_changed(context.sources, path)
    if target.pytest.names_file(path) and not target.pytest.names_every_file(path):
        return True
    return listed and only_marks_changed(context.sources, path)
