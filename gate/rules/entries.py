"""The rules that hold each entry to its word: it is well written, what it names exists, and its safeguards hold."""

from collections.abc import Iterator

from gate.findings import Finding
from gate.languages.catalog import PYTHON, language_of
from gate.languages.marks import says_flaky
from gate.languages.model import Located, names_in
from gate.ledger.disk import gate_command
from gate.ledger.guards import Guard
from gate.ledger.model import Entry, Exemption, Record, relative_id, unlike_a_test, why_not_verifying
from gate.rules import remedies
from gate.rules.rule import RuleContext, rule
from gate.testid import covers, overlaps, parse_id
from gate.vcs.change import mentions

# Finding the changed line means reading both versions of a file, so the findings past this many files have no line.
_MAX_FILES_WITH_LINES = 100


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
        exemption = exempted.after
        if exemption and exempted.edited and _newly_excuses_a_flake(context, exempted.before, exemption):
            message = f"{exemption.spelled} is exempted for being flaky, which is a loan with no terms and no end"
            remedy = f"remove the exemption and fix the test; {remedies.take_loan(exemption.test)}"
            yield context.finding(invalid_entry.id, "error", exemption, message, remedy, key="reason")


def _newly_excuses_a_flake(context: RuleContext, before: Exemption | None, after: Exemption) -> bool:
    """One that has landed may be reworded, narrowed, or follow its test to a new name."""
    if not after.test or not says_flaky(after.reason, outright=True):
        return False
    if before is None or not says_flaky(before.reason, outright=True):
        return True
    is_another_test = not covers(before.test, after.test)
    return is_another_test and context.sources.before(after.test, after.folder).presence == "present"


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
    names = [name for name in names_in(definition) if name != "constructor"]
    trees = context.change.merged, context.change.target
    return any(all(mentions(tree, path, name) for name in names) for tree in trees)


@rule(
    "guard-touched",
    "error",
    when="The change edits code that an entry guards.",
    why="The test that would catch a mistake in this code is quarantined, so a green suite says nothing about the"
    " change.",
    remedy="Fix the test and run `gate release TEST` in the same change, or undo the edit. If the policy has `wake ="
    " true`, `gate check --wake` lets the quarantined test verify the change.",
)
def guard_touched(context: RuleContext) -> Iterator[Finding]:
    unplaced = (touch.path for touches in context.touches.values() for touch in touches if touch.line is None)
    lines = context.change.first_lines(list(dict.fromkeys(unplaced))[:_MAX_FILES_WITH_LINES])
    for loan, touches in context.touches.items():
        entry = loan.latest
        if loan.after is None:
            state = f"while its entry is removed and its test {context.not_woken(loan)}"
            remedy = "wake the test in this change, and rename it in a later one"
            for_person = "to delete a feature, land the removal of its test and entry first"
        elif loan.before is None:
            state = "in the change that quarantines its test"
            remedy, for_person = "do not quarantine the test, or land the entry in a change of its own", ""
        else:
            state = "while its test is quarantined"
            remedy, for_person = remedies.past_guard(entry, context.policy(entry))
        for touch in touches:
            what = f"{touch.path}::{touch.definition}" if touch.definition else touch.path
            message = f"{what} changed {state}" + (f" ({touch.reason})" if touch.reason else "")
            at = touch.path, touch.line or lines.get(touch.path)
            yield context.finding(guard_touched.id, "error", entry, message, remedy, at=at).or_a_person_may(for_person)


@rule(
    "weak-substitute",
    "error",
    when="A substitute cannot stand in for the quarantined test. It has to be another test that exists, runs and can"
    " fail, with no entry or mark of its own.",
    why="While a test is quarantined, its substitute is all that checks the obligation.",
    remedy="Name a stable test of the same behaviour. `gate suggest TEST` lists candidates.",
)
def weak_substitute(context: RuleContext) -> Iterator[Finding]:
    for loan in context.ledger.loans:
        if not (entry := loan.after):
            continue
        for test in entry.substitute:
            why, caused = _weakness(context, test, entry, edited=loan.edited)
            if why:
                message = f"the substitute {relative_id(test, entry.folder)} {why}"
                remedy = "name a test that runs and checks the same behaviour, or commit it if it is new"
                if caused and not loan.edited:
                    remedy = f"if it was renamed, correct `substitute`; else leave it running, or {remedy}"
                if remedies.can_trace(entry):
                    remedy += f"; {gate_command('suggest', entry.test)} lists candidates"
                level = context.level(loan.edited or caused)
                yield context.finding(weak_substitute.id, level, entry, message, remedy, key="substitute")
            elif loan.edited and _is_unseen(context, test, entry):
                message = f"the gate cannot tell whether the substitute {relative_id(test, entry.folder)} exists"
                remedy = "its file makes tests that the source does not show; check the name against a run's report"
                yield context.finding(weak_substitute.id, "warning", entry, message, remedy, key="substitute")


def _is_unseen(context: RuleContext, test: str, entry: Entry) -> bool:
    """Whether a file that we can read shows no such test. Python's are let be: they are often inherited."""
    found = context.sources.after(test, entry.folder)
    path = found.path or ""
    return not found.tests and language_of(path) is not None and not PYTHON.owns(path)


def _weakness(context: RuleContext, test: str, entry: Entry, *, edited: bool) -> tuple[str | None, bool]:
    """Why a test cannot stand in, if it cannot, and whether this change is what put it out of action."""
    if why := unlike_a_test(test):
        return why, False
    if _is_own_test(context, test, entry):
        return "is the quarantined test itself", False
    found = context.sources.after(test, entry.folder)
    if why := why_not_verifying(test, found, context.listed):
        return why, not why_not_verifying(test, context.sources.before(test, entry.folder), context.listed_before)
    if found.unparsed and not found.tests:
        was_found = bool(context.sources.before(test, entry.folder).tests)
        return f"is not to be found in {found.path}, which does not parse at line {found.unparsed}", was_found
    if context.sources.is_gone(test, entry.folder):
        return "is no longer in its file", True
    if edited:
        return context.why_silent(test, entry.folder), True
    # Reading every substitute's checks on every run would be slow, so only what the change does to them is looked at.
    return context.why_silenced(test, entry.folder) if context.losses else None, True


def _is_own_test(context: RuleContext, test: str, entry: Entry) -> bool:
    """Whether a substitute is the entry's test, even where one id gives its file and the other its classname."""
    if overlaps(test, entry.test):
        return True
    substitute, own = parse_id(test), parse_id(entry.test)
    if (substitute.file is None) == (own.file is None):
        return False
    if None not in (substitute.params, own.params) and substitute.params != own.params:
        return False
    one, other = (context.sources.after(each, entry.folder) for each in (test, entry.test))
    return one.path == other.path and any(each in other.tests for each in one.tests)
