"""The tests that a change hollows, hides, removes or weakens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from gate.errors import TooLarge
from gate.languages.catalog import JVM, RUST, is_go_test, language_of
from gate.languages.checks import Body, Idle
from gate.languages.model import Declared, Names
from gate.testdiff import compare
from gate.testdiff.deselected import deselected, is_built_by_a_command
from gate.testdiff.moves import Move, Placed, Tracker
from gate.testdiff.sources import Sources
from gate.testid import TestId, parse_id
from gate.vcs.change import mentions

Kind = Literal["hollowed", "hidden", "removed", "weakened"]
_VERBS = {
    "hollowed": "can no longer fail: ",
    "hidden": "no longer runs: ",
    "removed": "is deleted, and no test takes its place",
    "weakened": "checks less: ",
}


class Loss(NamedTuple):
    """One test that verifies less than it did."""

    kind: Kind
    was: tuple[str, Names]  # its file and names before the change
    now: tuple[str, Names]  # and after it; the same again if it no longer has any
    why: str
    at: tuple[str, int | None]  # where the finding points
    certain: bool = True
    param: str | None = None
    only_rows: bool = False  # it loses some of its parameters, and the others check as much as before
    skipped: bool = False  # a mark keeps it from running, so the loss matters only if it is meant to wake

    @property
    def test(self) -> str:
        return str(TestId(*self.now, self.param))

    @property
    def outcome(self) -> str:
        """What became of the test, worded to follow its id."""
        return _VERBS[self.kind] + self.why


def losses(sources: Sources) -> list[Loss]:
    """The losses that show in the tests' own source. `hidden` adds those that come from settings."""
    tracker = sources.tracker
    found = [loss for move in tracker.moves if (loss := _of(move, tracker))]
    reported = {loss.was for loss in found}
    found += (loss for path in sources.helper_files for loss in _of_callers(sources, path) if loss.was not in reported)
    # A subtest is a part of the test around it, which would be reported for the same edit.
    outer = {(path, names[:length]) for path, names in (loss.was for loss in found) for length in range(len(names))}
    return [loss for loss in found if loss.kind != "weakened" or loss.was not in outer]


def hidden(sources: Sources, in_source: list[Loss]) -> list[Loss]:
    """All the tests that the change hides: those among the losses in the source, and those that settings leave out."""
    found = [loss for loss in in_source if loss.kind == "hidden"]
    found = [it._replace(certain=False) if is_built_by_a_command(sources.merged, it.at[0]) else it for it in found]
    reported = {(loss.at[0], loss.was[1]) for loss in found}
    for path, test, by in deselected(sources):
        if not _is_skipped(test) and (path, test.names) not in reported:
            was_in, was = sources.tracker.origin(path, test) or (path, test)
            why, at = f"`{by.words}` leaves it out", (by.path, by.line)
            found.append(Loss("hidden", (was_in, was.names), (path, test.names), why, at, by.certain, by.param))
    return found


def _of(move: Move, tracker: Tracker) -> Loss | None:
    old, new = move.old, move.new
    if _is_skipped(old.body) or (new and _is_skipped(new.body)):  # The first never ran, and the second is a new mark.
        if new and new.body.names and move.sure and not new.body.idle:
            loss = _compared(old, new, tracker)
            if loss and loss.kind == "hollowed":
                return loss._replace(at=(new.path, new.body.line), only_rows=False, skipped=True)
        return None
    removed = Loss("removed", old.place, old.place, "", (old.path, None))
    # Where a file does not parse, a test or a check may only seem to be missing.
    parses = all(tracker.after[path].exact for path in (old.path, (new or old).path) if path in tracker.after)
    ran = not old.body.idle or is_go_test(old.path) or RUST.owns(old.path) or JVM.owns(old.path)
    if new is None and not parses and not tracker.after[old.path].tests:
        return removed._replace(kind="hidden", why="the gate cannot parse its file", certain=False)
    if new is None:
        return removed if (ran or len(old.body.names) > 1) and not tracker.lives_on(old.body) else None
    if (idle := new.body.idle) and _stops_running(old.body.idle, idle):
        if tracker.is_used(idle) or _lives_elsewhere(old, new, tracker):
            return None
        is_certain = idle.certain and parses and move.sure
        return Loss("hidden", old.place, old.place, idle.why, (new.path, new.body.line), is_certain)
    if new.body.names not in tracker.after.get(new.path, tracker.before[old.path]).tests:
        return None
    if new.body.checks.unread and (old.body.text != new.body.text or not old.body.checks.unread):
        raise TooLarge(new.path, f"has a test at line {new.body.line} that is nested too deeply for Python's stack")
    loss = _compared(old, new, tracker)
    if loss and move.sure:
        return loss._replace(certain=loss.certain and parses and ran)
    return removed if loss and loss.kind == "hollowed" else None


def _is_skipped(test: Body | Declared) -> bool:
    return any(mark.effect == "always" and mark.param is None for mark in test.marks)


def _stops_running(was: Idle | None, now: Idle) -> bool:
    """Whether code that is idle now ran before. It may have run only with some build tag, and now never."""
    is_for_good = now.certain and not now.unless_used
    return was is None or (is_for_good and (not was.certain or bool(was.unless_used)))


def _lives_elsewhere(old: Placed, new: Placed, tracker: Tracker) -> bool:
    is_other_code = old.path != new.path and new.body.words != old.body.words
    return is_other_code and bool(old.body.checks.live) and tracker.lives_on(old.body)


def _compared(old: Placed, new: Placed, tracker: Tracker) -> Loss | None:
    """How a test, or a helper of tests, checks less than it did."""
    was, now = old.body, new.body
    kind: Kind
    if harm := compare.hollowed(was.checks, now.checks):
        kind = "hollowed"
    # Most tests are as they were, and then the other tests' checks need not be read.
    elif compare.weakened(was.checks, now.checks, ()) is None:
        kind, harm = "weakened", compare.no_longer_awaited(was, now)
    else:
        kind = "hollowed" if compare.lost_last_check(was, now, tracker.gained) else "weakened"
        harm = compare.weakened(was.checks, now.checks, tracker.gained)
    if harm is None:
        return None
    at = new.path, harm.line or now.line
    return Loss(kind, old.place, new.place, harm.why, at, harm.certain, only_rows=harm.only_rows)


def _of_callers(sources: Sources, path: str) -> Iterator[Loss]:
    """The tests of other files that relied on a helper in this one, if the change leaves that with no check."""
    before, after = sources.base.bodies(path), sources.merged.bodies(path)
    if before.shared == after.shared or not after.exact:
        return
    earlier = {helper.names: helper for helper in before.helpers()}
    for helper in after.helpers():
        old, name = earlier.get(helper.names), helper.names[-1]
        is_emptied = old and old.checks.live and not helper.checks.live
        if old and is_emptied and (loss := _compared(Placed(path, old), Placed(path, helper), sources.tracker)):
            for file, test in _callers(sources, path, name):
                kind = loss.kind if all(_calls(check.text, name) for check in test.checks.live) else "weakened"
                place, why = (file, test.names), f"it relies on `{name}`, and there {loss.why}"
                if kind == "hollowed" or not _is_skipped(test):
                    yield Loss(kind, place, place, why, loss.at, loss.certain, skipped=_is_skipped(test))


def _callers(sources: Sources, home: str, name: str) -> Iterator[tuple[str, Body]]:
    """The existing tests that call a function of another file. Only files that name the function are parsed."""
    tree, module = sources.change.merged, PurePosixPath(home)
    others = {path for path in tree.files if path != home and language_of(path) is language_of(home)}
    for path in sources.mentioning(name, lambda path: path in others and sources.merged.may_hold_tests(path)):
        # Go, the JVM and a conftest share names with no import, and a package may hand on those of its files.
        is_near = PurePosixPath(path).is_relative_to(module.parent)
        is_in_reach = is_near or any(mentions(tree, path, word) for word in (module.stem, module.parent.name))
        if is_in_reach and name not in (bodies := sources.merged.bodies(path)).shared:
            for names, test in bodies.tests.items():
                texts = (*(check.text for check in test.checks.live), *(text for _, text in test.checks.calls))
                if not test.idle and any(_calls(it, name) for it in texts) and names in sources.base.bodies(path).tests:
                    yield path, test


def _calls(code: str, name: str) -> bool:
    return bool(re.match(rf"(?:[\w$]+(?:\.|::))*{re.escape(name)}\(", code))


def why_silent(sources: Sources, test: str, folder: str) -> str | None:
    """Why a test with no mark verifies nothing after a change, whenever it was silenced. Worded to follow its id.

    An id that stands for several tests is silent if none of them verifies anything.
    """
    found = sources.after(test, folder)
    path = found.path or ""
    for each in found.tests:
        for by in sources.merged.exclusions(path, each):
            if by.param in (None, parse_id(test).params) and not by.by_default:
                return f"is left out by `{by.words}` ({by.path}:{by.line})"
    reasons = [_in_source(sources, path, each.names) for each in found.tests]
    return reasons[0] if reasons and all(reasons) else None


def _in_source(sources: Sources, path: str, names: tuple[str, ...]) -> str | None:
    bodies = sources.merged.bodies(path)
    body = bodies.tests.get(names)
    if body is None or not bodies.exact:
        return None
    # A build tag from before the change may be one that CI sets.
    if (idle := body.idle) and idle.certain and not (idle.unless_used or idle.unless_tagged):
        return f"does not run: {idle.why}"
    harm = compare.hollow(body.checks)
    return f"cannot fail: {harm.why}" if harm else None
