"""Whether a test is awake, before a change and after it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, Generic

from gate.ledger.model import Entry
from gate.rules.terms import R
from gate.source.ids import enclosing, split_id
from gate.source.model import Declared, Located
from gate.source.suite import Suite, may_hold_tests
from gate.vcs.change import Change

_ALIKE = 0.7


class Listing(Generic[R]):
    """Records by the tests that they cover."""

    def __init__(self, records: Iterable[R]) -> None:
        self._exact = {record.test: record for record in records if record.test}
        self._inside = {wider: record for test, record in self._exact.items() for wider in enclosing(test)}

    def covering(self, test: str) -> R | None:
        return next((self._exact[wider] for wider in enclosing(test) if wider in self._exact), None)

    def overlapping(self, test: str) -> R | None:
        """A record that covers the test, or a part of it."""
        return self._inside.get(test) or self.covering(test)


class Sources:
    """The tests of each side of a change. Each version of a file is parsed once, and only when it is asked about."""

    def __init__(self, change: Change, cache: dict[Any, Any]) -> None:
        self._change = change
        self._changed = frozenset(change.paths)
        self.base, self.target, self.merged = (
            Suite(tree, cache) for tree in (change.base, change.target, change.merged)
        )

    def before(self, test: str, folder: str) -> Located:
        return self.target.locate(test, folder)

    def after(self, test: str, folder: str) -> Located:
        found = self.merged.locate(test, folder)
        path = found.path or split_id(test)[0]
        if path in self._changed and self._change.base.files.get(path) != self._change.target.files.get(path):
            # Both sides edited the file. A test that this side left alone will be as the target has it.
            was, theirs = self.base.locate(test, folder), self.before(test, folder)
            if _state(was) == _state(found) and _state(theirs) != _state(found):
                return theirs
        return found

    def origins(self, path: str, tests: Sequence[Declared]) -> dict[tuple[str, ...], tuple[str, Declared]]:
        """Where each of a file's tests was before the change, and what it was like. A new test has no origin."""
        here = {test.names: test for test in self.base.tests(path)} if tests else {}
        found = {}
        for test in tests:
            if test.names in here:
                found[test.names] = path, here[test.names]
            elif self._departed:
                likeness, origin = max(((_likeness(test, was[1]), was) for was in self._departed), key=itemgetter(0))
                if likeness >= _ALIKE:
                    found[test.names] = origin
        return found

    @cached_property
    def _departed(self) -> list[tuple[str, Declared]]:
        """The tests that the change renames, moves or deletes."""
        departed = []
        for path in filter(may_hold_tests, self._change.paths):
            if tests := self.base.tests(path):
                remaining = {test.names for test in self.merged.tests(path)}
                departed += [(path, test) for test in tests if test.names not in remaining]
        return departed

    def lost(self, test: str, folder: str) -> bool:
        """Whether the change takes away the test, or any of the tests, that an id stood for."""
        before, after = self.before(test, folder), self.after(test, folder)
        if after.presence == "absent":
            return True
        param = split_id(test)[2]
        if param is not None and before.presence == "present" and after.presence != "present":
            return all(each.params for each in after.tests)
        return bool({each.names for each in before.tests} - {each.names for each in after.tests})


def _likeness(test: Declared, was: Declared) -> float:
    """Keeping a name is enough. Otherwise most of the code has to be the same."""
    return test.similarity(was) + (test.names[-1] == was.names[-1])


def _state(found: Located) -> object:
    return found.presence, {mark.key for mark in found.marks}, {test.names for test in found.tests}


def why_asleep(test: str, found: Located, entries: Listing[Entry]) -> str | None:
    """The end of a sentence about a test that is not awake."""
    if found.presence == "absent":
        return "does not exist"
    if found.freezes:
        return f"is frozen by {found.freezes[0].text} ({found.path}:{found.freezes[0].line})"
    if entry := entries.overlapping(test):
        return f"is quarantined ({entry.ledger}:{entry.line})"
    return None
