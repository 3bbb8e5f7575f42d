"""The rules against freezing a test behind the gate's back, or under cover of a patch."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from gate.findings import Finding
from gate.ledger.model import Record, folder_of
from gate.ledger.values import relative_id
from gate.rules.case import Case
from gate.rules.marking import Marking, new_marks, only_marks_changed
from gate.rules.sleep import Listing, why_asleep
from gate.rules.terms import Passage
from gate.source.ids import covers
from gate.source.suite import is_test_file
from gate.text import command, some

_PROSE = r"""(?xi) \.(?:md|mdx|markdown|rst|adoc|asciidoc)$
  | (?:^|/) (?:README|CHANGE(?:S|LOG)|NEWS|HISTORY|NOTES|NOTICE|LICEN[CS]E|COPYING|AUTHORS|CONTRIBUT(?:ING|ORS)|TODO)
    (?:\.txt)?$
  | (?:^|/) (?:docs?|news|newsfragments|changelog(?:\.d)?|changes) / .* \.(?:txt|png|jpe?g|gif|svg)$"""


def unlisted_freeze(case: Case) -> Iterator[Finding]:
    records: list[Record] = [*case.terms.entries, *(each.after for each in case.terms.exemptions if each.after)]
    ledgers = sorted(case.terms.policies, key=lambda path: -len(folder_of(path)))
    listed: Listing[Record] | None = None
    for marking in new_marks(case.change, case.sources):
        ledger = next((path for path in ledgers if marking.path.startswith(folder_of(path))), None)
        listed = listed or Listing(records)
        if ledger and not listed.covering(marking.test) and not _listed_otherwise(case, records, marking):
            yield _unlisted(marking, ledger)


def _listed_otherwise(case: Case, records: list[Record], marking: Marking) -> bool:
    """By an id that only the source can match: another runner's, or one with parameters that cannot be told."""
    for record in records:
        if record.test.partition("::")[0].endswith(".py"):
            untold = marking.mark.param is not None and covers(marking.function, record.test)
            if untold and marking.mark in case.sources.after(record.test, record.folder).marks:
                return True
        elif record.test:
            found = case.sources.after(record.test, record.folder)
            # Where the id leads to the file but to no test in it, the file has to do.
            names = [test.names for test in found.tests]
            if found.path == marking.path and (not names or marking.declared.names in names):
                return True
    return False


def _unlisted(marking: Marking, ledger: str) -> Finding:
    mark, test = marking.mark, relative_id(marking.test, folder_of(ledger))
    remedy = (
        f"if it is flaky, take a loan with {command('gate', 'add', marking.test)} in a change of its own;"
        f" if the skip is deliberate, add an [[exempt]] with a reason to {ledger}"
    )
    if marking.new_test:
        message = f"the new test {test} is born flaky ({mark.text})"
    elif mark.freeze:
        message = f"{mark.text} freezes {test}, which has no entry or exemption"
    else:
        message = f"{mark.text} now skips {test} under some conditions"
    blocking = mark.freeze and not marking.new_test
    return Finding(
        "unlisted-freeze", "error" if blocking else "warning", test, marking.path, mark.line, message, remedy, ledger
    )


def mixed_freeze(case: Case) -> Iterator[Finding]:
    terms = case.terms
    passages: list[Passage[Any]] = [*terms.loans, *terms.exemptions]
    added = [each.latest for each in passages if each.after and each.edited and each.after.test]
    added = [record for record in added if terms.forerunners(record.ledger) and _was_awake(case, record)]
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


def _was_awake(case: Case, record: Record) -> bool:
    """Whether the record newly covers a test that ran before the change, under this id or another."""
    exempted = Listing(each.before for each in case.terms.exemptions if each.before)
    if case.listed_before.covering(record.test) or (not hasattr(record, "guards") and exempted.covering(record.test)):
        return False
    before, after = case.sources.before(record.test, record.folder), case.sources.after(record.test, record.folder)
    if len(before.tests) == 1 and len(after.tests) <= 1:
        return not why_asleep(record.test, before, case.listed_before)
    if after.tests and after.path:
        origins = case.sources.origins(after.path, after.tests)
        return any(
            not test.freezes and not case.listed_before.overlapping("::".join((path, *test.names)))
            for path, test in origins.values()
        ) and not any(
            # Another runner's id cannot be compared as text, so its entry stands for its tests.
            loan.before and loan.after is record and not record.test.partition("::")[0].endswith(".py")
            for loan in case.terms.loans
        )
    if any(loan.before and loan.after is record for loan in case.terms.loans):
        return False
    return before.presence != "absent" and not before.freezes


def _holds_only_tests(case: Case, path: str) -> bool:
    """A test file under an unusual name, or one like Rust's whose only edit is a mark."""
    if path.endswith(".py"):
        return any(record.test.startswith(f"{path}::") for record in case.terms.entries) and bool(
            case.sources.merged.tests(path)
        )
    return only_marks_changed(case.change, case.sources, path)
