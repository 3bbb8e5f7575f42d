"""Python: pytest and unittest."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from gate.languages.model import Declared, Located, Module, Names, Naming, Outline, Presence

if TYPE_CHECKING:
    from gate.languages.checks import Bodies


_CHECKERS = ("black", "flake8", "isort", "mypy", "pycodestyle", "pydocstyle", "pylint", "ruff")


def outline(path: str, content: bytes) -> Outline:
    from gate.languages.python import tests  # Each part loads on first use, since most checks need few of them.

    return tests.outline(content)


def bodies(path: str, content: bytes, settings: Naming) -> Bodies:
    from gate.languages.python.functions import read

    return read(path, content, settings)


def module(path: str, content: bytes) -> Module:
    from gate.languages.python import definitions

    return definitions.PythonModule(content)


def find(path: str, outline: Outline, names: Names, param: str | None, settings: Naming) -> Located:
    if tests := outline.under(names):
        param = tests[0].unmasked(param)
        doubted = all(outline.is_doubtful(test.names) for test in tests)
        sure = outline.exact and not doubted and (param is None or param in tests[0].params)
        line = outline.groups.get(names, tests[0].line if names else 1)
        return _found("present" if sure else "unsure", path, line, tests, param)
    helpers = [each for each in outline.helpers.values() if each.names[: len(names)] == names]
    # A decorator from elsewhere may make a test of any function.
    if tests := settings.chosen(path, helpers) or [each for each in helpers if each.names == names in outline.stems]:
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


def _found(presence: Presence, path: str, line: int, tests: list[Declared], param: str | None = None) -> Located:
    marks = tuple(dict.fromkeys(mark for test in tests for mark in test.marks_of(param)))
    return Located(presence, path, line, marks, tuple(tests))
