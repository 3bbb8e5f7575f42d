"""The rules that an entry is well written, and names a test and code that exist."""

import re
from collections.abc import Iterator

from gate.findings import Finding
from gate.languages.catalog import language_of
from gate.languages.marks import says_flaky
from gate.languages.model import Located
from gate.ledger.guards import Guard
from gate.ledger.model import Entry, Exemption, Record
from gate.ledger.typed import gate_command
from gate.rules import remedies
from gate.rules.rule import RuleContext, rule
from gate.testid import covers, parse_id
from gate.vcs.tree import mentions


@rule(
    "invalid-entry",
    "error",
    when="An entry or exemption has a field that is missing, empty or of the wrong type. The rule also refuses a"
    " second entry for one test, and a new exemption whose reason is flakiness.",
    why="The gate cannot enforce an entry that it cannot read.",
    remedy="Mend the line that the finding names.",
)
def invalid_entry(context: RuleContext) -> Iterator[Finding]:
    for path, error in context.ledger.sides.passed_over.items():
        message = f"the target's ledger cannot be read, so its terms were not applied: {error}"
        yield Finding(invalid_entry.id, "warning", None, path, error.line, message, error.help, path)
    for path, fault, new in context.ledger.faults:
        yield Finding(invalid_entry.id, context.level(new), None, path, fault.line, fault.message, fault.help, path)
    for change in context.ledger.changes:
        if not (record := change.after):
            continue
        for fault in record.faults_under(context.policy(record)) if isinstance(record, Entry) else record.faults:
            level, at = "warning" if fault.warning else context.level(change.edited), (record.ledger, fault.line)
            yield context.finding(invalid_entry.id, level, record, fault.message, fault.help, key=fault.key, at=at)
    for exempted in context.ledger.exemptions:
        if (
            (exemption := exempted.after)
            and exempted.edited
            and _newly_excuses_a_flake(context, exempted.before, exemption)
        ):
            message = f"{exemption.spelled} is exempted for being flaky, which is a loan with no terms and no end"
            remedy = f"remove the exemption and fix the test; {remedies.take_loan(exemption.test)}"
            yield context.finding(invalid_entry.id, "error", exemption, message, remedy, key="reason")


def _newly_excuses_a_flake(context: RuleContext, before: Exemption | None, after: Exemption) -> bool:
    """One that has landed may be reworded, narrowed, or follow its test to a new name."""
    if not after.test or not says_flaky(after.reason, outright=True):
        return False
    if before is None or not says_flaky(before.reason, outright=True):
        return True
    return (
        not covers(before.test, after.test) and context.sources.before(after.test, after.folder).presence == "present"
    )


@rule(
    "stale-entry",
    "error",
    when="An entry or exemption names a test, a file or a definition that does not exist.",
    why="A guard that matches nothing lets every patch through, and an entry for a missing test mutes nothing.",
    remedy="Correct the id or the guard in the change that renames its subject. Remove an entry whose test is gone.",
)
def stale_entry(context: RuleContext) -> Iterator[Finding]:
    for change in context.ledger.changes:
        if change.after and change.after.test:
            yield from _stale_test(context, change.after, change.edited)
        if isinstance(change.after, Entry):
            yield from _stale_guards(context, change.after, change.edited)
            if change.after.action == "keep":
                yield from _stale_keep(context, change.after, change.edited)


def _stale_test(context: RuleContext, record: Record, edited: bool) -> Iterator[Finding]:
    if context.sources.is_gone(record.test, record.folder) and not _answers_for_hidden(context, record):
        absent = context.sources.after(record.test, record.folder).presence == "absent"
        new = edited or context.sources.before(record.test, record.folder).presence != "absent"
        remove = "remove it from the ledger"
        if absent and isinstance(record, Entry):
            remove += f" with {gate_command('release', record.test, '--deleted')}"
        remedy = f"if it was renamed, correct `test`; if it is gone for good, {remove}"
        message = f"the test {record.spelled} does not exist"
        yield context.finding(stale_entry.id, context.level(new), record, message, remedy, key="test")


def _answers_for_hidden(context: RuleContext, record: Record) -> bool:
    """Whether a record's test is only hidden, as when it is commented out. The record is then its excuse."""
    test, asked = parse_id(record.test), (record.test, record.folder)
    path = context.sources.after(*asked).path or test.file or context.sources.before(*asked).path
    if record.keeps_running or not path or not test.names:
        return False
    return context.sources.tracker.lies_hidden(path, test.name)


def _stale_keep(context: RuleContext, entry: Entry, edited: bool) -> Iterator[Finding]:
    """An entry with `action = "keep"` expects a retry mark. It only warns, as a setting may retry the test too."""
    found = context.sources.after(entry.test, entry.folder)
    if mark := next((mark for mark in found.silencing_marks if mark.effect != "retry"), None):
        message = f'`action` is "keep", but {mark.text} ({found.path}:{mark.line}) hides a real break of its test'
        remedy = "remove that mark, or remove `action` so that the entry says that the test is muted"
    elif found.tests and not _retries(found) and (edited or _retries(context.sources.before(entry.test, entry.folder))):
        message = '`action` is "keep", and the test shows no retry mark, so each flake may fail the run'
        remedy = f"give it a retry mark, or remove `action` to mute it; if it is fixed, {remedies.run_release(entry)}"
    else:
        return
    yield context.finding(stale_entry.id, "warning", entry, message, remedy, key="action")


def _retries(found: Located) -> bool:
    return any(mark.effect == "retry" for mark in found.marks)


def _stale_guards(context: RuleContext, entry: Entry, edited: bool) -> Iterator[Finding]:
    problems = [problem for guard in entry.guards if not guard.negated and (problem := _misses(context, guard))]
    negated = [guard.negated for guard in entry.guards]
    if not problems and any(negated) and not all(negated) and not context.files.guarded(entry.guards):
        problems.append("the negations take out every file that the guards match")
    for problem in problems:
        remedy = f"correct it or remove it; guards are gitignore patterns, relative to {entry.ledger}"
        if remedies.can_trace(entry):
            remedy += f", and {gate_command('guards', entry.test)} proposes some"
        yield context.finding(stale_entry.id, context.level(edited), entry, problem, remedy, key="guards")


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
