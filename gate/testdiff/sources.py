"""The tests on each side of a change, and whether an id still names one afterwards."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gate.languages.catalog import language_of
from gate.languages.marks import Machine, machines_in
from gate.languages.model import Declared, Located
from gate.selection.settings import is_pipeline, may_hold_settings
from gate.selection.suite import Suite
from gate.testid import parse_id
from gate.vcs.change import Change, mentions, readable

if TYPE_CHECKING:
    from gate.testdiff.moves import Tracker

_TEST_SUPPORT = r"(?i)(?<![a-z])test(?:ing|[-_]?(?:utils?|helpers?|support|fixtures|lib))"


class Sources:
    """The tests of each side of a change. Each version of a file is parsed once, and only when it is asked about."""

    def __init__(self, change: Change, cache: dict[Any, Any]) -> None:
        self.change = change
        self._changed = frozenset(change.paths)
        self.base = Suite(change.base, cache)
        self.target = Suite(change.target, cache)
        self.merged = Suite(change.merged, cache)

    def before(self, test: str, folder: str) -> Located:
        return self.target.locate(test, folder)

    def after(self, test: str, folder: str) -> Located:
        found = self.merged.locate(test, folder)
        path = found.path or parse_id(test).file
        change = self.change
        to_merge = path in self._changed and path in change.merged.files and not change.range.merging
        if to_merge and change.base.files.get(path or "") != change.target.files.get(path or ""):
            # Both sides edited the file. A test that this side left alone will be as the target has it.
            was, theirs = self.base.locate(test, folder), self.before(test, folder)
            if _state(was) == _state(found) and _state(theirs) != _state(found):
                return theirs
        return found

    @cached_property
    def test_files(self) -> list[str]:
        """The changed files that may hold tests. Dropping a setting in the same change hides none."""
        sides = (self.merged, self.target) if self.settings_files else (self.merged,)
        return sorted({path for side in sides for path in filter(side.may_hold_tests, self.change.paths)})

    @cached_property
    def helper_files(self) -> list[str]:
        """The edited files whose functions tests may call to do their checking, such as `internal/testutil/tax.go`."""
        named = (path for path in self.change.paths if "est" in path and re.search(_TEST_SUPPORT, path))
        paths = sorted({*self.test_files, *filter(language_of, named)})
        return [path for path in paths if path in self.change.base.files and path in self.change.merged.files]

    @cached_property
    def settings_files(self) -> list[str]:
        """The changed files that may hold a runner's settings."""
        return list(filter(may_hold_settings, self.change.paths))

    @cached_property
    def pytest_files(self) -> list[str]:
        """The changed files, of any name, that have a section for pytest. `pytest -c FILE` may be told to obey one."""
        paths = (path for path in self.change.paths if path.endswith((".ini", ".cfg", ".toml")))
        return [path for path in paths if re.search(rb"\[(?:tool[.:])?pytest\b", readable(self.change.merged, path))]

    @cached_property
    def machines(self) -> list[Machine]:
        """Where CI may run the tests after the change."""
        tree = self.change.merged
        paths = [] if "Jenkinsfile" in tree.files else filter(is_pipeline, tree.files)  # That file is not read.
        return machines_in([readable(tree, path).decode(errors="replace") for path in paths])

    @cached_property
    def tracker(self) -> Tracker:
        from gate.testdiff.moves import Tracker  # Most changes move no test.

        return Tracker(self.change, self.base, self.merged, self.test_files)

    def mentioning(self, name: str, among: Callable[[str], bool]) -> Iterator[str]:
        """The files that have a word after the change, of those whose paths `among` accepts. None is parsed."""
        paths = list(filter(among, self.merged.files))
        self.change.merged.prefetch(paths)
        return (path for path in paths if mentions(self.change.merged, path, name))

    def written(self) -> dict[str, int]:
        """The tests that the change adds or edits, each with its line. To move, rename or reformat one is no edit."""
        found = {}
        for path in self.test_files:
            for test in self.merged.markable(path):
                origin = self.tracker.origin(path, test)
                if origin is None or _substance(origin[1]) != _substance(test):
                    found["::".join((path, *test.names))] = test.line
        return found

    def lost(self, test: str, folder: str) -> bool:
        """Whether the change takes away the test, or any of the tests, that an id stood for."""
        before, after = self.before(test, folder), self.after(test, folder)
        if after.presence == "absent":
            return True
        param = parse_id(test).params
        if param is not None and before.presence == "present" and after.presence != "present":
            return all(each.params for each in after.tests)
        return bool({each.names for each in before.tests} - {each.names for each in after.tests})

    def is_gone(self, test: str, folder: str) -> bool:
        """Whether an id names nothing after the change."""
        after = self.after(test, folder)
        if after.presence != "unsure":
            return after.presence == "absent"
        before = self.before(test, folder)
        return before.presence == "present" and self.tracker.vanished(before, after, parse_id(test).params)


def _substance(test: Declared) -> object:
    return test.tokens(), test.params, {mark.key for mark in test.marks}


def _state(found: Located) -> object:
    return found.presence, {mark.key for mark in found.marks}, {test.names for test in found.tests}
