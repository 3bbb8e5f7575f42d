"""Python: pytest and unittest."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from gate.languages.model import Declared, Located, Mark, Module, Names, Naming, Outline, Presence

if TYPE_CHECKING:
    from gate.languages.checks import Bodies

_CHECKERS = ("black", "flake8", "isort", "mypy", "pycodestyle", "pydocstyle", "pylint", "ruff")


class PythonParser:
    """Each of its parts loads on first use, since most checks need few of them."""

    def outline(self, path: str, content: bytes) -> Outline:
        from gate.languages.python import tests

        return tests.outline(content)

    def bodies(self, path: str, content: bytes, settings: Naming) -> Bodies:
        from gate.languages.python.functions import CodeReader

        return CodeReader(path, content, settings).bodies()

    def module(self, path: str, content: bytes) -> Module:
        from gate.languages.python.definitions import PythonModule

        return PythonModule(content)

    def find(self, path: str, outline: Outline, names: Names, param: str | None, settings: Naming) -> Located:
        if tests := outline.under(names):
            param = tests[0].unmasked(param)
            doubted = all(_is_doubtful(outline, test.names) for test in tests)
            sure = outline.exact and not doubted and (param is None or param in tests[0].params)
            line = outline.groups.get(names, tests[0].line if names else 1)
            return _found("present" if sure else "unsure", path, line, tests, param)
        helpers = [each for each in outline.helpers.values() if each.names[: len(names)] == names]
        # A decorator from elsewhere may make a test of any function.
        decorated = [each for each in helpers if each.names == names and names in outline.stems]
        if tests := settings.chosen(path, helpers) or decorated:
            return _found("unsure", path, tests[0].line, tests, param)
        may_be_doctest = outline.doctests and _names_doctest(path, names)
        if names in outline.helpers and outline.exact and not may_be_doctest:
            return Located("absent", path)
        if (stem := _stemmed(outline, names)) != names and (tests := outline.under(stem)):
            return _found("unsure", path, tests[0].line, tests)
        if (marks := _unseen(outline, names)) is not None or may_be_doctest:
            return Located("unsure", path, outline.groups.get(names[:-1]), marks or ())
        # Plugins add items of their own: `::mypy`, `::flake-8`, or the functions inside a `describe_` function.
        added = len(names) == 1 and (names[0].lower() in _CHECKERS or not re.fullmatch(r"[\w*()]+", names[0]))
        return Located("unsure" if added or (names and names[0].startswith("describe_")) else "absent", path)


def _found(presence: Presence, path: str, line: int, tests: list[Declared], param: str | None = None) -> Located:
    marks = tuple(dict.fromkeys(mark for test in tests for mark in test.marks_of(param)))
    return Located(presence, path, line, marks, tuple(tests))


def _is_doubtful(outline: Outline, names: Names) -> bool:
    return any(names[:length] in outline.doubtful for length in range(1, len(names)))


def _names_doctest(path: str, names: Names) -> bool:
    """Whether these names may be those of a doctest, which pytest calls `package.module.function`."""
    return not names or "." in names[0] or names[0] in path.removesuffix(".py").split("/")


def _stemmed(outline: Outline, names: Names) -> Names:
    """The declared name behind a generated one, such as `test_sum` for `test_sum_0_empty`."""
    found: Names = ()
    for name in names:
        stems = [stem for stem in outline.stems if stem[:-1] == found and name.startswith(stem[-1])]
        exact = (*found, name)
        found = exact if exact in outline.groups or not stems else max(stems)
    return found


def _unseen(outline: Outline, names: Names) -> tuple[Mark, ...] | None:
    """The marks that a test of this name would have, if it can exist without being declared."""
    for length in range(len(names), -1, -1):
        if names[:length] in outline.open:
            return outline.open[names[:length]]
        if names[:length] in outline.groups:
            break
    # A file or a class may have no tests but those that it imports or assigns.
    for member, marks in outline.open.items():
        if member and member[:-1] == names and ("Test" in member[-1] or member[-1].startswith("test")):
            return marks
    return None if outline.exact else ()


PARSER = PythonParser()
