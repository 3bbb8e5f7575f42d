"""The rules on ways to silence a test with no skip mark. These are the ones that `[policy.rules]` can set."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gate.findings import Finding, Severity
from gate.ledger.model import Entry, Record, folder_of, relative_id
from gate.rules.remedies import take_loan
from gate.rules.rule import Rule, RuleContext, rule
from gate.selection.agents import AGENT_FILES, is_hooked
from gate.selection.settings import holds_commands
from gate.testid import TestId, covers, is_pytests, overlaps, parse_id
from gate.vcs.change import Change, readable

if TYPE_CHECKING:
    from gate.testdiff.losses import Loss


@rule(
    "hollowed-test",
    "error",
    when="The change leaves an existing test unable to fail. Its checks are gone, cannot be reached, are swallowed or"
    " always hold.",
    why="A test that cannot fail is a skip that looks like a pass.",
    remedy="Restore the checks. If the test is flaky, run `gate add TEST`, and if it is obsolete, delete it. If it is"
    " meant to be empty, add an `[[exempt]]`.",
)
def hollowed_test(context: RuleContext) -> Iterator[Finding]:
    return _findings(context, hollowed_test, _losses(context, "hollowed"), "restore its checks")


@rule(
    "hidden-test",
    "error",
    when="An existing test is still in the source, but no longer runs.",
    why="A test that is never collected does not even show as skipped.",
    remedy="Let the test run again. If it is flaky, run `gate add TEST`, and if it is obsolete, delete it. If it is"
    " meant not to run, add an `[[exempt]]`.",
)
def hidden_test(context: RuleContext) -> Iterator[Finding]:
    if context.sources.test_files or context.sources.settings_files:
        from gate.testdiff.losses import hidden  # Loading it takes longer than most checks do.

        yield from _findings(context, hidden_test, hidden(context.sources, context.losses), "let it run again")


@rule(
    "removed-test",
    "warning",
    when="The change deletes a test, and no other test takes its place. It is an error if the change also edits code"
    " that only this test checked.",
    why="Deleting a test is the quickest way to turn a red run green.",
    remedy="If what the test checked still matters, keep it or write its successor.",
)
def removed_test(context: RuleContext) -> Iterator[Finding]:
    remedy = "keep the test or write its successor"
    for loss in _losses(context, "removed"):
        path, names = loss.was
        if code := context.subjects.left_untested(path, context.sources.base.bodies(path).tests[names]):
            loss = loss._replace(why=f", while {code}, which only it tested, is edited")
            yield from _findings(context, removed_test, [loss], remedy, "error")
        else:
            yield from _findings(context, removed_test, [loss], f"if what it checked still matters, {remedy}")


@rule(
    "weakened-test",
    "warning",
    when="An existing test loses a check, or one of its checks becomes looser.",
    why="A test that asks for less still passes, so nothing in a run shows what was given up.",
    remedy="Restore the check, or say in the change why it asked too much.",
)
def weakened_test(context: RuleContext) -> Iterator[Finding]:
    remedy = "restore the check, or say in the change why it asked too much"
    return _findings(context, weakened_test, _losses(context, "weakened"), remedy)


@rule(
    "suite-relaxed",
    "warning",
    when="The change makes the whole suite easier to pass, through a runner's settings or the command that starts it."
    " It is an error if the tests can no longer fail their job, or if the gate's own step or pre-commit hook is"
    " removed or disarmed.",
    why="One line of settings can silence every test without touching any of them.",
    remedy="If it is for a flaky test, undo it and run `gate add TEST`. Otherwise have it reviewed.",
)
def suite_relaxed(context: RuleContext) -> Iterator[Finding]:
    sources = context.sources
    has_commands = any(map(holds_commands, context.change.paths))
    found = [(*each, False) for each in _removed_hooks(context.change)]  # A team may stop using an agent.
    # The readers are slow to load, and most changes touch nothing that they read.
    if has_commands or sources.test_files or sources.settings_files:
        from gate.testdiff.leniences import relaxed_settings, unchecked_failures

        found += [*relaxed_settings(sources), *unchecked_failures(sources)]
    if has_commands or sources.pytest_files:
        from gate.testdiff.commands import relaxed_by_their_settings, relaxed_commands

        found += [*relaxed_commands(sources), *relaxed_by_their_settings(sources)]
    for path, line, message, silences in found:
        ledger = context.ledger_above(path)
        if not ledger and ("/" not in path or path.startswith(".")):  # CI's files lie above every ledger in a folder.
            ledger = min(context.ledger.policies, default=None)
        if ledger and (level := _level(context, suite_relaxed, ledger, "error" if silences else "warning")):
            other = "just undo it" if level == "error" else "point it out in review"
            remedy = f"if this is for a flaky test, undo it and take a loan with `gate add TEST`; otherwise {other}"
            lower = f'if it is deliberate, first set `suite-relaxed = "warning"` under [policy.rules] in {ledger}'
            finding = Finding(suite_relaxed.id, level, None, path, line, message, remedy, ledger)
            yield finding.or_a_person_may(lower if level == "error" else "")


def _removed_hooks(change: Change) -> Iterator[tuple[str, int | None, str]]:
    """The path, line and message for each settings file that ran the gate before the change, and no longer does."""
    for path in filter(AGENT_FILES.__contains__, change.paths):
        name = AGENT_FILES[path]
        if is_hooked(name, readable(change.target, path)) and not is_hooked(name, readable(change.merged, path)):
            yield path, None, f"the hook `gate check --agent {name}` no longer runs when the agent stops"


def _losses(context: RuleContext, kind: str) -> list[Loss]:
    return [loss for loss in context.losses if loss.kind == kind]


def _level(context: RuleContext, broken: Rule, path: str, default: Severity) -> Severity | None:
    """The severity of a finding in a file: `default`, unless its ledger sets the rule. None if the rule is off."""
    ledger = context.ledger_above(path)
    level = context.ledger.policies[ledger].rules.by_id()[broken.id] if ledger else "off"
    if level == "off":
        return None
    if level == "default" or level == broken.severity == "error":
        return default
    return "error" if level == "error" else "warning"


def _findings(
    context: RuleContext, broken: Rule, losses: list[Loss], usual: str, level: Severity | None = None
) -> Iterator[Finding]:
    """A finding for each loss that no record excuses.

    Losing a substitute, or a test under `never`, is always an error. Other losses get the `usual` remedy, and
    `level` in place of the rule's own.
    """
    for loss in losses:
        substitutes = ((entry, test) for entry in context.ledger.entries for test in entry.substitute)
        substitute_in = next((entry for entry, test in substitutes if _names(context, test, entry, loss)), None)
        never = context.ledger.protection(str(TestId(*loss.was, loss.param))) or context.ledger.protection(loss.test)
        ledger = context.ledger_above(loss.was[0]) or context.ledger_above(loss.now[0])
        severity: Severity | None = "error"
        for_person = ""
        if substitute_in and not loss.skipped:
            ledger, protection = substitute_in.ledger, f"; it is the substitute for {substitute_in.spelled}"
            remedy = "restore it, or name another test under `substitute`"
        elif _is_excused(context, loss):
            continue
        elif never:
            ledger, protection = never[0], f"; it is protected by `never` in {never[0]}"
            remedy, for_person = "restore it", "else change `never` in a change of its own"
        else:
            severity = _level(context, broken, loss.was[0], (level or broken.severity) if loss.certain else "warning")
            protection, remedy = "", usual
            if loss.kind == "hollowed" and context.listed.covering(loss.test):
                protection, remedy = "; it is quarantined", "restore its checks, so that it has them when it wakes"
            elif severity == "error":
                remedy, for_person = f"{usual}; {take_loan(loss.test)}", _way_out(loss, ledger)
        if ledger and severity:
            test = relative_id(loss.test, folder_of(ledger))
            found = Finding(broken.id, severity, test, *loss.at, f"{test} {loss.outcome}{protection}", remedy, ledger)
            yield found.or_a_person_may(for_person)


def _way_out(loss: Loss, ledger: str | None) -> str:
    if loss.kind == "removed":
        return f"else land an [[exempt]] for it in {ledger}, then delete the test and the exemption together"
    return f"if it is obsolete, delete it; if this is deliberate, add an [[exempt]] with a reason to {ledger}"


def _is_excused(context: RuleContext, loss: Loss) -> bool:
    """Whether an entry or exemption says that the test is off. One that is deleted with its test still does."""
    records = [each for each in context.ledger.records if not each.keeps_running]
    if loss.kind == "hollowed":  # A listed test is to wake, so it must keep its checks.
        if loss.skipped and not any(_names(context, each.test, each, loss) for each in context.ledger.entries):
            return True
        records = [each for each in records if not isinstance(each, Entry)]
    if loss.kind == "removed":
        records += [each.before for each in context.ledger.changes if each.before]
    return any(_names(context, record.test, record, loss, whole=True) for record in records if record.test)


def _names(context: RuleContext, test: str, record: Record, loss: Loss, *, whole: bool = False) -> bool:
    """Whether an id in a record stands for the test: for a part of it or, with `whole`, for all of it."""
    if loss.only_rows and parse_id(test).params is not None:  # `weak-substitute` sees whether its own row is gone.
        return False
    if is_pytests(test):
        related = covers if whole else overlaps
        return any(related(test, str(TestId(*place, loss.param))) for place in (loss.was, loss.now))
    sides = (context.sources.base, loss.was), (context.sources.merged, loss.now)
    found = ((suite.locate(test, record.folder), place) for suite, place in sides)
    return any((each.path, declared.names) == place for each, place in found for declared in each.tests)
