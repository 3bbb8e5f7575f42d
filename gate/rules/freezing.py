"""The rules against freezing a test behind the gate's back, or under cover of a patch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from gate.findings import Finding
from gate.ledger.model import Entry, Record, by_folder, folder_of, folders_above
from gate.ledger.values import relative_id
from gate.rules.context.awake import Listing
from gate.rules.context.merged_ledger import EntryChange
from gate.rules.context.new_marks import Marking, new_marks, only_marks_changed
from gate.rules.context.rule_context import RuleContext
from gate.source.languages.python.params import applying
from gate.source.model import Declared
from gate.source.suite import is_test_file
from gate.testid import covers, enclosing, is_pytests, split_id
from gate.text import command, some

_PROSE = r"""(?xi) \.(?:md|mdx|markdown|rst|adoc|asciidoc)$
  | (?:^|/) (?:README|CHANGE(?:S|LOG)|NEWS|HISTORY|NOTES|NOTICE|LICEN[CS]E|COPYING|AUTHORS|CONTRIBUT(?:ING|ORS)|TODO)
    (?:\.txt)?$
  | (?:^|/) (?:docs?|news|newsfragments|changelog(?:\.d)?|changes) / .* \.(?:txt|png|jpe?g|gif|svg)$"""


def unlisted_freeze(context: RuleContext) -> Iterator[Finding]:
    markings = list(new_marks(context.change, context.sources))
    if not markings:
        return
    ledgers = by_folder(context.terms.policies)
    listed = Listing(_records(context))
    leads = _leads(context)
    for marking in markings:
        ledger = next((ledgers[folder][0] for folder in folders_above(marking.path) if folder in ledgers), None)
        if ledger and not listed.covering(marking.test):
            keys = (marking.function, marking.path, marking.declared.names[-1])
            if not any(_stands_for(context, record, marking) for key in keys for record in leads.get(key, ())):
                yield _unlisted(marking, ledger)


def _leads(context: RuleContext) -> dict[str, list[Record]]:
    """The records worth trying for a marked test: by its id or, for those that lead to no test, its file or name."""
    leads = defaultdict(list)
    for record in _records(context):
        found = context.sources.after(record.test, record.folder)
        keys = {"::".join((found.path or "", *test.names)) for test in found.tests}
        if is_pytests(record.test):
            path, names, _ = split_id(record.test)
            keys.update(wider for wider in enclosing(record.test) if wider != path)
            if not found.tests:
                keys.update(names[-1:])
        elif not found.tests:
            keys.add(found.path or "")
        for key in keys:
            leads[key].append(record)
    return leads


def _records(context: RuleContext) -> list[Record]:
    return [*context.terms.entries, *(each.after for each in context.terms.exemptions if each.after)]


def _stands_for(context: RuleContext, record: Record, marking: Marking) -> bool:
    """Whether an id that is spelt otherwise names the marked test, as only the source can tell."""
    path, names, _ = split_id(record.test)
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


class _Earlier:
    """The tests that had a record before the change."""

    def __init__(self, context: RuleContext, records: list[Record]) -> None:
        self.listing = Listing(records)
        # The id of another runner's test has to be followed to its source.
        found = (context.sources.before(each.test, each.folder) for each in records if not is_pytests(each.test))
        self.declared = {(each.path, test.names) for each in found for test in each.tests}


def mixed_freeze(context: RuleContext) -> Iterator[Finding]:
    terms = context.terms
    passages: list[EntryChange[Any]] = [*terms.loans, *terms.exemptions]
    edited = [each for each in passages if each.after and each.edited and each.after.test]
    if not edited:
        return
    entries: list[Record] = [loan.before for loan in terms.loans if loan.before]
    exemptions = [each.before for each in terms.exemptions if each.before]
    # An exemption does not stand in for an entry, but an entry does for an exemption.
    for_entry, for_exemption = _Earlier(context, entries), _Earlier(context, [*entries, *exemptions])
    added = [
        each.latest
        for each in edited
        if terms.forerunners[each.latest.ledger]
        and _was_awake(context, each, for_entry if isinstance(each.latest, Entry) else for_exemption)
    ]
    if not added:
        return
    listed = {split_id(record.test)[0] for record in _records(context)}
    code = [
        path
        for path in context.change.paths
        if not (context.is_ledger(path) or is_test_file(path) or re.search(_PROSE, path))
        and not _holds_only_tests(context, path, listed=path in listed)
    ]
    if not code:
        return
    edits = some(code)
    for record in added:
        message = f"this change puts {record.spelled} to sleep and also edits {edits}"
        remedy = "land the freeze in a change of its own, with only the ledger, tests and prose in it"
        yield context.finding("mixed-freeze", "error", record, message, remedy, key="test")


def _was_awake(context: RuleContext, passage: EntryChange[Any], earlier: _Earlier) -> bool:
    """Whether a record newly covers a test that ran before the change, under this id or another."""
    record, sources = passage.latest, context.sources
    if earlier.listing.covering(record.test):
        return False
    before, after = sources.before(record.test, record.folder), sources.after(record.test, record.folder)
    if not before.tests and not after.tests:
        # The source does not show it, so it ran unless there is a sign that it did not.
        return not passage.before and before.presence != "absent" and not before.freezes
    known = {test.names for test in before.tests}
    origins = [(before.path or "", test) for test in before.tests]
    origins += sources.origins(after.path or "", [test for test in after.tests if test.names not in known]).values()
    return any(_ran(earlier, path, test, split_id(record.test)[2]) for path, test in origins)


def _ran(earlier: _Earlier, path: str, test: Declared, param: str | None) -> bool:
    """Whether this parameter of a test, or any if none is given, had no freeze and no record."""
    if any(mark.freeze and (param is not None or mark.param is None) for mark in applying(test, param)):
        return False
    spelt = "::".join((path, *test.names)) + ("" if param is None else f"[{param}]")
    return not earlier.listing.covering(spelt) and (path, test.names) not in earlier.declared


def _holds_only_tests(context: RuleContext, path: str, *, listed: bool) -> bool:
    """A test file under an unusual name, or one with tests beside the code whose only edit is a mark."""
    target = context.sources.target  # The change's own settings could call anything a test file.
    if not path.endswith(".py"):
        return path.endswith(".rs") and only_marks_changed(context.change, context.sources, path)
    if target.settings.names_file(path) and not target.settings.names_every_file(path):
        return True
    return listed and only_marks_changed(context.change, context.sources, path)
