"""Finds what a test id names in one revision, and whether it is frozen."""

import posixpath
import re
from typing import Any

from gate.errors import GateError
from gate.source import params, python
from gate.source.ids import split_id
from gate.source.model import Declared, Files, Located, Presence
from gate.source.outline import Names, Outline

_TEST_FILE = r"""(?x) (?:^|/) (?: (?:tests?|__tests__|__snapshots__|__mocks__|spec|testdata|e2e) /
  | (?: test_[^/]*\.py | tests?\.(?:py|rs) | conftest\.py | [^/]*_tests?\.(?:py|go|rs)
      | [^/]*[.-](?:test|spec|cy)\.[cm]?[jt]sx? | [^/]*[a-z\d](?:Tests?|IT)\.(?:java|kt) ) $ )"""
_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


def is_test_file(path: str) -> bool:
    """Whether a path is, by the usual conventions, a test or something that only tests use."""
    return bool(re.search(_TEST_FILE, path))


def scan(path: str, content: bytes) -> tuple[Declared, ...]:
    """The tests in a file. There are none in a language that we do not read."""
    return tuple(_outline(path, content).tests.values())


def _outline(path: str, content: bytes) -> Outline:
    if path.endswith(".py"):
        return python.outline(content)
    return _unread()


def _unread() -> Outline:
    outline = Outline()
    outline.exact = False
    return outline


class Suite:
    """The tests of one revision. Suites that share a `cache` read each content once."""

    def __init__(self, files: Files, cache: dict[Any, Any] | None = None) -> None:
        self._files = files
        self._cache: dict[tuple[str, str], Outline] = {} if cache is None else cache
        self._customised: dict[str, bool] = {}

    def tests(self, path: str) -> tuple[Declared, ...]:
        return tuple(self._outline(path).tests.values()) if path in self._files.files else ()

    def locate(self, test_id: str, folder: str = "") -> Located:
        """A path in `test_id` is relative to the root. A `classname::name` is looked for under `folder`."""
        path, names, param = split_id(test_id)
        if path is None:
            return Located("unsure")
        if path in self._files.files:
            return self._in_python(path, names, param) if path.endswith(".py") else Located("unsure", path)
        return Located("absent")

    def _outline(self, path: str) -> Outline:
        key = (self._files.files[path], posixpath.splitext(path)[1])
        if key not in self._cache:
            try:
                content = self._files.read(path)
            except GateError:
                content = None
            self._cache[key] = _unread() if content is None else _outline(path, content)
        return self._cache[key]

    def _in_python(self, path: str, names: Names, param: str | None) -> Located:
        outline = self._outline(path)
        if tests := outline.under(names):
            doubted = any(names[:length] in outline.doubtful for length in range(1, len(names) + 1))
            sure = outline.exact and not doubted and (param is None or param in tests[0].params)
            return _found("present" if sure else "unsure", path, outline, names, tests, param)
        if names in outline.helpers:
            return (
                _found("unsure", path, outline, names, [outline.helpers[names]], param)
                if self._is_customised(posixpath.dirname(path)) or names in outline.stems
                else Located("absent", path)
            )
        if (stem := outline.stemmed(names)) != names and (tests := outline.under(stem)):
            return _found("unsure", path, outline, stem, tests, None)
        if (marks := outline.unseen(names)) is not None:
            return Located("unsure", path, outline.groups.get(names[:1]), marks)
        return Located("absent", path)

    def _is_customised(self, folder: str) -> bool:
        return False


def _found(
    presence: Presence, path: str, outline: Outline, names: Names, tests: list[Declared], param: str | None
) -> Located:
    marks = tuple(dict.fromkeys(mark for test in tests for mark in params.applying(test, param)))
    return Located(presence, path, outline.groups.get(names, tests[0].line if names else 1), marks, tuple(tests))
