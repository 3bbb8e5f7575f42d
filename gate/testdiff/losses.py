"""The tests that a change hollows, hides, removes or weakens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from gate.errors import TooLarge
from gate.languages.catalog import JVM, RUST, is_go_test, language_of
from gate.languages.checks import Body
from gate.languages.model import Declared, Names
from gate.testdiff import compare
from gate.testdiff.compare import Harm
from gate.testdiff.deselected import deselected
from gate.testdiff.moves import Move, Placed, Tracker
from gate.testdiff.sources import Sources
from gate.testid import TestId, parse_id
from gate.vcs.tree import mentions

Kind = Literal["hollowed", "hidden", "removed", "weakened"]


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


def losses(sources: Sources) -> list[Loss]:
    """The losses that show in the tests' own source. `left_out` has those that come from settings."""
    tracker = sources.tracker
    found = [loss for move in tracker.moves for loss in _of(move, tracker)]
    reported = {loss.was for loss in found}
    found += (loss for path in sources.helper_files for loss in _of_callers(sources, path) if loss.was not in reported)
    # A subtest is a part of the test around it, which would be reported for the same edit.
    outer = {(path, names[:length]) for path, names in (loss.was for loss in found) for length in range(len(names))}
    return [loss for loss in found if loss.kind != "weakened" or loss.was not in outer]


def left_out(sources: Sources) -> Iterator[Loss]:
    """The tests that the change hides by means of their runner's settings."""
    for path, test, by in deselected(sources):
        if not _is_skipped(test):
            was_in, was = sources.tracker.origin(path, test) or (path, test)
            why = f"`{by.words}` leaves it out"
            yield Loss("hidden", (was_in, was.names), (path, test.names), why, (by.path, by.line), by.certain, by.param)


def _of(move: Move, tracker: Tracker) -> Iterator[Loss]:
    old, new = move.old, move.new
    was = old.path, old.body.names
    if _is_skipped(old.body) or (new and _is_skipped(new.body)):  # The first never ran, and the second is a new mark.
        if (
            new
            and new.body.names
            and move.sure
            and not new.body.idle
            and (result := _harm(old.body, new.body, tracker))[0] == "hollowed"
            and result[1]
        ):
            now, at = (new.path, new.body.names), (new.path, new.body.line)
            yield Loss("hollowed", was, now, result[1].why, at, result[1].certain, skipped=True)
        return
    # Where a file does not parse, a test or a check may only seem to be missing.
    parses = all(tracker.after[path].exact for path in (old.path, (new or old).path) if path in tracker.after)
    ran = not old.body.idle or is_go_test(old.path) or RUST.owns(old.path) or JVM.owns(old.path)
    if new is None and not parses and not tracker.after[old.path].tests:
        yield Loss("hidden", was, was, "the gate cannot parse its file", (old.path, None), certain=False)
    elif new is None:
        if (ran or len(old.body.names) > 1) and not tracker.lives_on(old.body):
            yield Loss("removed", was, was, "", (old.path, None))
    elif (idle := new.body.idle) and _is_newly_idle(old, new):
        if not tracker.is_used(idle) and (old.path == new.path or not _lives_elsewhere(old, new, tracker)):
            yield Loss("hidden", was, was, idle.why, (new.path, new.body.line), idle.certain and parses and move.sure)
    elif new.body.names in tracker.after.get(new.path, tracker.before[old.path]).tests:
        if new.body.checks.unread and (old.body.text != new.body.text or not old.body.checks.unread):
            raise TooLarge(new.path, f"has a test at line {new.body.line} that is nested too deeply for Python's stack")
        kind, harm = _harm(old.body, new.body, tracker)
        if harm and not move.sure and kind == "hollowed":
            yield Loss("removed", was, was, "", (old.path, None))
        elif harm and move.sure:
            now, at = (new.path, new.body.names), (new.path, harm.line or new.body.line)
            yield Loss(kind, was, now, harm.why, at, harm.certain and parses and ran, only_rows=harm.only_rows)


def _is_skipped(test: Body | Declared) -> bool:
    return any(mark.effect == "always" and mark.param is None for mark in test.marks)


def _is_newly_idle(old: Placed, new: Placed) -> bool:
    """Whether a test stops running. That includes one that ran only with some build tag, and now never does."""
    was, now = old.body.idle, new.body.idle
    if was is None or now is None:
        return now is not None
    is_for_good = now.certain and not now.unless_used
    return is_for_good and (not was.certain or bool(was.unless_used))


def _lives_elsewhere(old: Placed, new: Placed, tracker: Tracker) -> bool:
    return bool(old.body.checks.live) and tracker.lives_on(old.body) and new.body.words != old.body.words


def _harm(old: Body, new: Body, tracker: Tracker) -> tuple[Kind, Harm | None]:
    if harm := compare.hollowed(old.checks, new.checks):
        return "hollowed", harm
    # Most tests are as they were, and then the other tests' checks need not be read.
    if compare.weakened(old.checks, new.checks, ()) is None:
        return "weakened", compare.no_longer_awaited(old, new)
    harm = compare.weakened(old.checks, new.checks, tracker.gained)
    return "hollowed" if compare.lost_last_check(old, new, tracker.gained) else "weakened", harm


def _of_callers(sources: Sources, path: str) -> Iterator[Loss]:
    """The tests of other files that relied on a helper in this one, if the change leaves that with no check."""
    before, after = sources.base.bodies(path), sources.merged.bodies(path)
    if before.shared == after.shared or not after.exact:
        return
    earlier = {helper.names: helper for helper in before.helpers()}
    for helper in after.helpers():
        old, name = earlier.get(helper.names), helper.names[-1]
        if not old or helper.checks.live or not old.checks.live:
            continue
        kind, harm = _harm(old, helper, sources.tracker)
        if harm is None:
            continue
        for file, test in _callers(sources, path, name):
            is_all = all(_calls(check.text, name) for check in test.checks.live)
            place, why = (file, test.names), f"it relies on `{name}`, and there {harm.why}"
            at, skipped = (path, harm.line or helper.line), _is_skipped(test)
            if (is_all and kind == "hollowed") or not skipped:
                yield Loss(kind if is_all else "weakened", place, place, why, at, harm.certain, skipped=skipped)


def _callers(sources: Sources, home: str, name: str) -> Iterator[tuple[str, Body]]:
    """The existing tests that call a function of another file. Only files that name the function are parsed."""
    tree, module = sources.change.merged, PurePosixPath(home)
    paths = [path for path in tree.files if path != home and language_of(path) is language_of(home)]
    paths = list(filter(sources.merged.may_hold_tests, paths))
    tree.prefetch(paths)
    for path in (path for path in paths if mentions(tree, path, name)):
        # Go, the JVM and a conftest share names with no import, and a package may hand on those of its files.
        is_near = PurePosixPath(path).is_relative_to(module.parent)
        is_in_reach = is_near or any(mentions(tree, path, word) for word in (module.stem, module.parent.name))
        if is_in_reach and name not in (bodies := sources.merged.bodies(path)).shared:
            for names, test in bodies.tests.items():
                texts = (*(check.text for check in test.checks.live), *(text for _, text in test.checks.calls))
                if not test.idle and any(_calls(text, name) for text in texts):
                    yield from [(path, test)] if names in sources.base.bodies(path).tests else ()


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
