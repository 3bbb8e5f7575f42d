"""The rules against freezing a test behind the gate's back, or under cover of a patch."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from gate.findings import Finding
from gate.ledger.model import Entry, Record, folder_of
from gate.ledger.values import relative_id
from gate.rules.case import Case
from gate.rules.marking import Marking, new_marks, only_marks_changed
from gate.rules.sleep import Listing
from gate.rules.terms import Passage
from gate.source.ids import covers, is_pytests, split_id
from gate.source.model import Declared
from gate.source.params import applying
from gate.source.suite import is_test_file
from gate.text import command, some

_PROSE = r"""(?xi) \.(?:md|mdx|markdown|rst|adoc|asciidoc)$
  | (?:^|/) (?:README|CHANGE(?:S|LOG)|NEWS|HISTORY|NOTES|NOTICE|LICEN[CS]E|COPYING|AUTHORS|CONTRIBUT(?:ING|ORS)|TODO)
    (?:\.txt)?$
  | (?:^|/) (?:docs?|news|newsfragments|changelog(?:\.d)?|changes) / .* \.(?:txt|png|jpe?g|gif|svg)$"""


def unlisted_freeze(case: Case) -> Iterator[Finding]:
    records = _records(case)
    ledgers = sorted(case.terms.policies, key=lambda path: -len(folder_of(path)))
    listed: Listing[Record] | None = None
    for marking in new_marks(case.change, case.sources):
        ledger = next((path for path in ledgers if marking.path.startswith(folder_of(path))), None)
        listed = listed or Listing(records)
        if ledger and not listed.covering(marking.test) and not any(_stands_for(case, r, marking) for r in records):
            yield _unlisted(marking, ledger)


def _records(case: Case) -> list[Record]:
    return [*case.terms.entries, *(each.after for each in case.terms.exemptions if each.after)]


def _stands_for(case: Case, record: Record, marking: Marking) -> bool:
    """Whether an id that is spelt otherwise names the marked test, as only the source can tell."""
    path, names, _ = split_id(record.test)
    declared = marking.declared.names
    if not is_pytests(record.test):
        found = case.sources.after(record.test, record.folder)
        # Where the id leads to the file but to no test in it, the file has to do.
        tests = [test.names for test in found.tests]
        return found.path == marking.path and (not tests or declared in tests)
    if path != marking.path and names[-1:] != declared[-1:]:
        return False
    found = case.sources.after(record.test, record.folder)
    if covers(marking.function, record.test):  # A parameter whose id cannot be told.
        return marking.mark.param is not None and marking.mark in found.marks
    if found.tests:  # A name that a decorator generates, such as `test_sum_0` from `test_sum`.
        return path == marking.path and marking.declared in found.tests
    return found.presence == "unsure" and names[-1:] == declared[-1:] and len(declared) > 1  # An inherited test.


def _unlisted(marking: Marking, ledger: str) -> Finding:
    mark, test = marking.mark, relative_id(marking.test, folder_of(ledger))
    remedy = (
        f"if it is flaky, take a loan with {command('gate', 'add', marking.test)} in a change of its own;"
        f" if the skip is deliberate, add an [[exempt]] with a reason to {ledger}"
    )
    if marking.new_test:
        message = f"the new test {test} is born flaky ({mark.text})"
    elif marking.replaces:
        message = f"{test} is now frozen under another condition ({mark.text}), with no entry or exemption"
    elif mark.freeze:
        message = f"{mark.text} freezes {test}, which has no entry or exemption"
    else:
        message = f"{mark.text} now skips {test} under some conditions"
    blocking = mark.freeze and not marking.new_test and not marking.replaces
    return Finding(
        "unlisted-freeze", "error" if blocking else "warning", test, marking.path, mark.line, message, remedy, ledger
    )


def mixed_freeze(case: Case) -> Iterator[Finding]:
    terms = case.terms
    passages: list[Passage[Any]] = [*terms.loans, *terms.exemptions]
    edited = [each for each in passages if each.after and each.edited and each.after.test]
    added = [each.latest for each in edited if terms.forerunners(each.latest.ledger) and _was_awake(case, each)]
    if not added:
        return
    code = [
        path
        for path in case.change.paths
        if not (case.is_ledger(path) or is_test_file(path) or re.search(_PROSE, path))
        and not _holds_only_tests(case, path)
    ]
    for record in added if code else ():
        message = f"this change puts {record.spelled} to sleep and also edits {some(code)}"
        remedy = "land the freeze in a change of its own, with only the ledger, tests and prose in it"
        yield case.finding("mixed-freeze", "error", record, message, remedy, key="test")


def _was_awake(case: Case, passage: Passage[Any]) -> bool:
    """Whether a record newly covers a test that ran before the change, under this id or another."""
    record, sources = passage.latest, case.sources
    earlier: list[Record] = [loan.before for loan in case.terms.loans if loan.before]
    if not isinstance(record, Entry):
        earlier += [each.before for each in case.terms.exemptions if each.before]
    if any(covers(each.test, record.test) for each in earlier):
        return False
    before, after = sources.before(record.test, record.folder), sources.after(record.test, record.folder)
    if not before.tests and not after.tests:
        # The source does not show it, so it ran unless there is a sign that it did not.
        return not passage.before and before.presence != "absent" and not before.freezes
    known = {test.names for test in before.tests}
    origins = [(before.path or "", test) for test in before.tests]
    origins += sources.origins(after.path or "", [test for test in after.tests if test.names not in known]).values()
    return any(_ran(case, earlier, path, test, split_id(record.test)[2]) for path, test in origins)


def _ran(case: Case, earlier: list[Record], path: str, test: Declared, param: str | None) -> bool:
    """Whether this parameter of a test, or any if none is given, had no freeze and no record."""
    if any(mark.freeze and (param is not None or mark.param is None) for mark in applying(test, param)):
        return False
    spelt = "::".join((path, *test.names)) + ("" if param is None else f"[{param}]")
    others = (case.sources.before(each.test, each.folder) for each in earlier if not is_pytests(each.test))
    return not any(covers(each.test, spelt) for each in earlier) and not any(
        found.path == path and test.names in [each.names for each in found.tests] for found in others
    )


def _holds_only_tests(case: Case, path: str) -> bool:
    """A test file under an unusual name, or one with tests beside the code whose only edit is a mark."""
    target = case.sources.target  # The change's own settings could call anything a test file.
    if not path.endswith(".py"):
        return path.endswith(".rs") and only_marks_changed(case.change, case.sources, path)
    if target.settings.names_file(path) and not target.settings.names_every_file(path):
        return True
    listed = any(covers(path, record.test) for record in _records(case))
    return listed and only_marks_changed(case.change, case.sources, path)
