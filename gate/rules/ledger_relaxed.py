"""The rule `ledger-relaxed`: a reviewer is told whenever the ledger asks for less."""

import json
import re
import shlex
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.guards import Guard, PathIndex, as_wide
from gate.ledger.model import Entry, loosened, relative_id
from gate.ledger.revisions import EntryChange
from gate.rules.rule import RuleContext, rule
from gate.testid import covers
from gate.text import quoted, some

_REVIEW = "undo it, or point it out in review; it does not block"
_NO_NAME = "\x01"


@rule(
    "ledger-relaxed",
    "warning",
    when="The change makes the ledger ask for less.",
    why="Loosening the ledger can be right, but it is also what a patch would do to get past the gate.",
    remedy="Have the ledger's owner review it.",
)
def ledger_relaxed(context: RuleContext) -> Iterator[Finding]:
    yield from _policies(context)
    yield from _runners(context)
    for loan in context.ledger.loans:
        for key, message in _entry(context, loan):
            yield context.finding(ledger_relaxed.id, "warning", loan.latest, message, _REVIEW, key=key)
    for change in context.ledger.exemptions:
        if (added := change.after) and not change.before:
            text = f"an exemption is added for {added.spelled}" + (f": {added.reason}" if added.reason else "")
            yield context.finding(ledger_relaxed.id, "warning", added, text, _REVIEW)


def _policies(context: RuleContext) -> Iterator[Finding]:
    sides = context.ledger.sides
    carried_on = {loan.before.ledger for loan in context.ledger.loans if loan.before and loan.after}
    for path, proposed in context.ledger.proposed.items():
        if path in sides.base and path not in sides.head:
            if path not in carried_on:
                yield Finding(ledger_relaxed.id, "warning", None, path, None, "the ledger is deleted", _REVIEW, path)
            continue
        in_force = context.ledger.policies[path]
        for key, *values in loosened(in_force, proposed):
            was, now = (json.dumps(value, ensure_ascii=False) for value in values)
            line = sides.head[path].lines.get(key) if path in sides.head else None
            remedy = "restore the stricter value, which judges this change"
            message = f"the policy is loosened: `{key}` goes from {was} to {now}"
            found = Finding(ledger_relaxed.id, "warning", None, path, line, message, remedy, path)
            yield found.or_a_person_may("else land the new one in a change of its own")


def _runners(context: RuleContext) -> Iterator[Finding]:
    """Edits to `[[runner]]` tables, whose commands judge a woken test. Their order counts, as the first fit wins."""
    sides = context.ledger.sides
    for path, ledger in sides.head.items():
        known = [side[path].runners if path in side else () for side in (sides.base, sides.target)]
        if ledger.runners in known:
            continue
        remedy = "review it as you would a script; `--wake` runs the target's version until this has landed"
        changed = [table for table in ledger.runners if all(table not in tables for tables in known)]
        for table in changed:
            message = f"a [[runner]] is added or changed, and will run {quoted(shlex.join(table.command))}"
            yield Finding(ledger_relaxed.id, "warning", None, path, table.line, message, remedy, path)
        if not changed:
            message = "a [[runner]] is removed or moved"
            yield Finding(ledger_relaxed.id, "warning", None, path, None, message, remedy, path)


def _entry(context: RuleContext, loan: EntryChange[Entry]) -> Iterator[tuple[str, str]]:
    """Each way in which an entry is relaxed: the field, and a message."""
    before, after = loan.before, loan.after
    if before is None:
        wider = context.listed_before.covering(after.test) if after and after.action != "keep" else None
        if wider and wider.action == "keep":
            yield "test", f"the test was kept under {wider.spelled}, and a real break no longer fails the run"
        return
    if after is None:
        if why := context.not_woken(loan):
            yield "", f"the entry is removed, and its test {why}"
        return
    if before.has("proof"):
        yield from (("substitute", message) for message in _proof_outdated(context, before, after))
    if not loan.edited:
        return
    if after.test != before.test and covers(after.test, before.test):
        yield "test", f"the id is widened from {before.spelled} to {after.spelled}"
    elif after.test != before.test and not covers(before.test, after.test):
        old = context.sources.after(before.test, before.folder)
        if old.presence == "present":
            yield "test", f"the entry passes from {before.spelled} to another test"
    if after.guards != before.guards and (lost := _unguarded(context, before, after)):
        yield "guards", f"the guards are narrowed: they no longer cover all of {some(lost)}"
    if after.action == "skip" and before.action != "skip":
        yield "action", "the test is now skipped, so it yields no more evidence"
    if after.action == "mute" and before.action == "keep":
        yield "action", "the test is now muted, so a real break no longer fails the run"
    if before.platforms and not (after.platforms and set(after.platforms) <= set(before.platforms)):
        yield "platforms", "the test is now muted on more platforms"


def _proof_outdated(context: RuleContext, before: Entry, after: Entry) -> Iterator[str]:
    for test in before.substitute:
        name = relative_id(test, after.folder)
        if test not in after.substitute:
            yield f"the proven substitute {name} is replaced"
            continue
        now = context.sources.after(test, after.folder)
        path = now.path or ""
        if now.tests and context.change.base.files.get(path) != context.change.head.files.get(path):
            was = context.sources.base.locate(test, after.folder)
            if was.tests and was.body != now.body:
                yield f"the proven substitute {name} is edited, and may no longer be able to fail"


def _unguarded(context: RuleContext, before: Entry, after: Entry) -> list[str]:
    """The files that the old guards cover and the new ones do not. Failing those, the patterns that cover less."""
    was, now = context.files.guarded(before.guards), context.files.guarded(after.guards)
    remaining = [path for path in was if path in context.change.merged.files]
    if lost := sorted(path for path in remaining if not as_wide(now.get(path, ()), was[path])):
        return lost
    # A pattern also covers files that are not written yet, so the new guards are tried on an invented one.
    invented = {guard.text: _invented_path(guard) for path in remaining for guard in was[path] if "*" in guard.whole}
    still_guarded = PathIndex(invented.values()).guarded(after.guards)
    return [pattern for pattern, path in invented.items() if path not in still_guarded]


def _invented_path(guard: Guard) -> str:
    """A path that the guard matches, with a name that no real file has in place of each wildcard."""
    path = re.sub(r"\*+", _NO_NAME, guard.whole)
    return path.replace(f"{_NO_NAME}/", "", 1) if path.startswith(_NO_NAME) else path
