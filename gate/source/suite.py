"""Finds what a test id names in one revision, and whether it is frozen."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from gate.errors import GateError
from gate.source import search
from gate.source.languages.python import params
from gate.source.languages.python import tests as python
from gate.source.languages.python.settings import Settings
from gate.source.model import Declared, Files, Located, Presence
from gate.source.outline import Names, Outline
from gate.testid import split_id

_TEST_FILE = r"""(?x) (?:^|/) (?: (?:tests?|__tests__|__snapshots__|__mocks__|testdata|e2e) /
  | spec / (?! .* (?<!_spec) \.py $ ) | ^ spec /
  | (?: test_[^/]*\.py | tests?\.(?:py|rs) | conftest\.py | [^/]*_tests?\.(?:py|go|rs)
      | [^/]*[.-](?:test|spec|cy)\.[cm]?[jt]sx? | [^/]*[a-z\d](?:Tests?|IT)\.(?:java|kt) ) $ )"""
_SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_OTHER_SOURCES = (*_SCRIPTS, ".java", ".kt", ".go")
_DOCUMENTS = (".md", ".rst", ".txt")
_CHECKERS = ("black", "flake8", "isort", "mypy", "pycodestyle", "pydocstyle", "pylint", "ruff")


def is_test_file(path: str) -> bool:
    """Whether a path is, by the usual conventions, a test or something that only tests use."""
    return bool(re.search(_TEST_FILE, path))


def may_hold_tests(path: str) -> bool:
    """Whether a runner with the usual settings, in a language that we read, might find tests in this file."""
    if path.endswith(".py"):
        return ("test" in path or "spec" in path or "e2e" in path) and is_test_file(path)
    # Rust keeps its tests beside the code.
    return path.endswith(".rs") or (path.endswith(_OTHER_SOURCES) and is_test_file(path))


def scan(path: str, content: bytes) -> tuple[Declared, ...]:
    """The tests in a file. There are none in a language that we do not read."""
    return tuple(_outline(path, content).tests.values())


def _outline(path: str, content: bytes) -> Outline:
    if path.endswith(".py"):
        return python.outline(content)
    from gate.source import others  # Most projects never need it.

    return others.outline(path, content)


class Suite:
    """The tests of one revision. Suites that share a `cache` read each content once."""

    def __init__(self, files: Files, cache: dict[Any, Any] | None = None) -> None:
        self._files = files
        self._cache: dict[tuple[str, str], Outline] = {} if cache is None else cache
        self._located: dict[tuple[str, str], Located] = {}
        self.settings = Settings(files.files, self._read)

    def may_hold_tests(self, path: str) -> bool:
        """By the usual conventions, or by a `python_files` setting. The file itself is not read."""
        return may_hold_tests(path) or (path.endswith(".py") and self.settings.names_file(path))

    def tests(self, path: str) -> tuple[Declared, ...]:
        if path not in self._files.files:
            return ()
        outline = self._outline(path)
        return (*outline.tests.values(), *self._chosen(path, outline.helpers.values()))

    def markable(self, path: str) -> tuple[Declared, ...]:
        """The tests, and each class that shows none but may inherit some: it stands for them."""
        if path not in self._files.files:
            return ()
        outline, tests = self._outline(path), self.tests(path)
        filled = {test.names[:length] for test in tests for length in range(len(test.names))}
        heirs = [names for names in outline.groups if names in outline.open and names not in filled]
        return (*tests, *(Declared(names, outline.groups[names], outline.open[names]) for names in heirs))

    def locate(self, test_id: str, folder: str = "") -> Located:
        """A path in `test_id` is relative to the root. A `classname::name` is looked for under `folder`."""
        if (test_id, folder) not in self._located:
            self._located[test_id, folder] = self._locate(test_id, folder)
        return self._located[test_id, folder]

    def _locate(self, test_id: str, folder: str) -> Located:
        path, names, param = split_id(test_id)
        folder = folder.rstrip("/")
        if re.match(r"[\w/.-]*/test_\w+::(\w+::)*test_", test_id):  # It is a pytest id without its `.py`.
            return Located("absent")
        if path is None:
            return self._in_class(names, param, folder)
        if path in self._files.files:
            return self._in_file(path, names, param)
        if any(parent in self._files.files for parent in _parents(path)):
            return Located("unsure")  # It is in a submodule, or behind a link.
        if path.endswith(".py"):
            return Located("absent")
        # Other runners give paths from their own root, and a Go package may be called `nats.go`.
        short = path.removeprefix(f"{folder}/")
        if paths := self._paths.ending(short, folder):
            return _merged([self._in_file(each, names, param) for each in paths])
        if path.endswith(".go") and not path.endswith("_test.go"):
            return self._in_class((short, *names), param, folder)
        return Located("absent")

    @cached_property
    def _paths(self) -> search.Paths:
        return search.Paths(self._files.files)

    def _read(self, path: str) -> bytes | None:
        try:
            return self._files.read(path) if path in self._files.files else None
        except GateError:
            return None

    def _outline(self, path: str) -> Outline:
        key = (self._files.files[path], posixpath.splitext(path)[1])
        if key not in self._cache:
            content = self._read(path)
            self._cache[key] = Outline(exact=False) if content is None else _outline(path, content)
        return self._cache[key]

    def _in_class(self, names: Names, param: str | None, folder: str) -> Located:
        nearest = Located("unsure")
        for paths, inner in self._paths.of_class(names, folder):
            found = _merged([self._in_file(path, inner, param) for path in paths])
            if found.tests or found.marks:
                return found
            nearest = nearest if nearest.path or len(paths) != 1 or paths[0].endswith(".rs") else found
        return nearest if nearest.path or not names[1:] else self._by_title(names, param, folder)

    @cached_property
    def _scripts(self) -> search.Words:
        paths = (path for path in self._files.files if path.endswith(_SCRIPTS) and is_test_file(path))
        return search.Words((path, self._read(path) or b"") for path in paths)

    def _by_title(self, names: Names, param: str | None, folder: str) -> Located:
        """The classnames of Jest, Mocha and node:test name no file, so the title has to lead to it."""
        paths = [path for path in self._scripts.holding(names[-1]) if path.startswith(folder and f"{folder}/")]
        for wanted in (names, names[1:]):
            if found := [each for path in paths if (each := self._in_file(path, wanted, param)).tests]:
                return _merged(found)
        return Located("unsure")

    def _in_file(self, path: str, names: Names, param: str | None) -> Located:
        outline = self._outline(path)
        if path.endswith(".py"):
            return self._in_python(path, outline, names, param)
        if not names:
            if path.endswith(_DOCUMENTS) and not re.search(rb">>>|```", self._read(path) or b">>>"):
                return Located("absent", path)  # It holds no example that a runner could try.
            tests = list(outline.tests.values())
            return _found("present" if tests else "unsure", path, 1, tests)
        matches, sure = search.matching(path, outline, names, param)
        matched = {test.names: test for each in matches for test in outline.tests_under(each)}
        tests = sorted(matched.values(), key=lambda test: test.line)
        if tests:
            return _found("present" if sure else "unsure", path, outline.groups.get(matches[0], tests[0].line), tests)
        return Located("unsure", path, None, outline.unseen(names) or ())

    def _in_python(self, path: str, outline: Outline, names: Names, param: str | None) -> Located:
        if tests := outline.under(names):
            doubted = all(outline.is_doubtful(test.names) for test in tests)
            sure = outline.exact and not doubted and (param is None or param in tests[0].params)
            line = outline.groups.get(names, tests[0].line if names else 1)
            return _found("present" if sure else "unsure", path, line, tests, param)
        helpers = outline.helpers_under(names)
        # A decorator from elsewhere may make a test of any function.
        if tests := self._chosen(path, helpers) or [each for each in helpers if each.names == names in outline.stems]:
            return _found("unsure", path, tests[0].line, tests, param)
        if names in outline.helpers and outline.exact and not outline.has_doctest(path, names):
            return Located("absent", path)
        if (stem := outline.stemmed(names)) != names and (tests := outline.under(stem)):
            return _found("unsure", path, tests[0].line, tests)
        if (marks := outline.unseen(names)) is not None or outline.has_doctest(path, names):
            return Located("unsure", path, outline.groups.get(names[:-1]), marks or ())
        # Plugins add items of their own: `::mypy`, `::flake-8`, or the functions inside a `describe_` function.
        added = len(names) == 1 and (names[0].lower() in _CHECKERS or not re.fullmatch(r"[\w*()]+", names[0]))
        return Located("unsure" if added or (names and names[0].startswith("describe_")) else "absent", path)

    def _chosen(self, path: str, functions: Iterable[Declared]) -> list[Declared]:
        """The functions that a `python_functions` setting makes tests of, though their names do not say so."""
        return [function for function in functions if self.settings.names_function(path, function.names[-1])]


def _parents(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path


def _found(presence: Presence, path: str, line: int, tests: list[Declared], param: str | None = None) -> Located:
    marks = tuple(dict.fromkeys(mark for test in tests for mark in params.applying(test, param)))
    return Located(presence, path, line, marks, tuple(tests))


def _merged(found: list[Located]) -> Located:
    """What several files say of one id. If more than one has the test, a freeze in any of them counts."""
    likely = [each for each in found if each.tests] or found[: len(found) == 1]
    if len(likely) == 1 and likely[0].presence != "absent":
        return likely[0]
    first = max(likely, key=lambda each: len(each.freezes), default=Located("unsure"))
    marks = tuple(mark for each in likely for mark in each.marks)
    return Located("unsure", first.path, first.line, marks, tuple(test for each in likely for test in each.tests))
