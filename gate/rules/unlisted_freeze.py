"""The rule `unlisted-freeze`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.model import Record, by_folder, folder_of, folders_above
from gate.ledger.values import relative_id
from gate.rules.context.awake import Listing
from gate.rules.context.new_marks import Marking, new_marks
from gate.rules.context.rule_context import RuleContext
from gate.testid import covers, enclosing, is_pytests, split_id
from gate.text import command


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
