"""Lifts the freezes from the tests under study, in memory. Deliberate skips stay."""

from __future__ import annotations

import functools
import sys
import unittest
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from gate.source.freezes import names_ci, says_flaky
from gate.source.ids import covers, split_id
from gate.source.model import Mark

_SIGNS = (b"skip", b"xfail", b"expectedfailure")


class Thaw:
    def __init__(self, root: Path, tests: Sequence[str]) -> None:
        self.lifted = False
        self._tests = tests
        self._root = root
        self._freezes = {test: _freezes(root, test) for test in tests}
        self._lines = {
            (Path(test.partition("::")[0]).name, mark.line)
            for test, marks in self._freezes.items()
            for mark in marks
            if mark.text.endswith("()")
        }
        self._elsewhere = False
        if self._lines:
            self.lifted = True
            for owner, name in ((pytest, "skip"), (pytest, "xfail"), (unittest.TestCase, "skipTest")):
                setattr(owner, name, self._unless_a_freeze(getattr(owner, name)))

    def _unless_a_freeze(self, original: Any) -> Callable[..., None]:
        @functools.wraps(original)
        def call(*arguments: object, **options: object) -> None:
            __tracebackhide__ = True
            caller = sys._getframe(1)
            if self._elsewhere or (Path(caller.f_code.co_filename).name, caller.f_lineno) not in self._lines:
                original(*arguments, **options)

        vars(call)["Exception"] = getattr(original, "Exception", None)
        return call

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        self._elsewhere = "iter_markers_with_node" not in vars(item)  # A shared helper still skips the other tests.
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: Any) -> None:
        """unittest's decorators replace the function, so they are undone before it is collected."""
        for test, freezes in self._freezes.items():
            path, names, _ = split_id(test)
            if path and collector.path == self._root / path and (not names or name in names):
                if isinstance(obj, type):
                    self._unskip(obj, name, freezes)
                    for member in names[names.index(name) + 1 :] if name in names[:-1] else dir(obj):
                        self._unskip(obj, member, freezes, getattr(obj, member, None))
                else:
                    self._unskip(collector.obj, name, freezes, obj)

    def _unskip(self, owner: Any, name: str, freezes: Sequence[Mark], function: Any = ...) -> None:
        subject = owner if function is ... else function
        if not callable(subject):
            return
        if getattr(subject, "__unittest_expecting_failure__", False) is True:
            subject.__unittest_expecting_failure__, self.lifted = False, True
        is_freeze = freezes or says_flaky(str(getattr(subject, "__unittest_skip_why__", "")))
        if getattr(subject, "__unittest_skip__", False) is True and is_freeze:
            self.lifted = True
            if function is ...:
                owner.__unittest_skip__ = False
                return
            inner = function
            while getattr(inner, "__unittest_skip__", False) and hasattr(inner, "__wrapped__"):
                inner = inner.__wrapped__
            if hasattr(function, "pytestmark"):
                inner.pytestmark = function.pytestmark
            setattr(owner, name, inner)

    def lift_marks(self, item: pytest.Item, collected: str) -> None:
        """Called before any hook adds marks: a skip that a conftest adds, for want of an option, is deliberate."""
        test = next((test for test in self._tests if covers(test, collected)), None)
        if test is None:
            return
        marks = list(item.iter_markers())
        holding = [
            mark for mark in marks if mark.name == "skipif" and any(mark.args or [mark.kwargs.get("condition", True)])
        ]
        # The source tells which conditions are freezes, and only the marks tell which hold here.
        conditional = [each for each in self._freezes[test] if each.text.startswith("@") and "skipif" in each.text]
        lifted = {id(mark) for mark in marks if mark.name in ("skip", "xfail", "flaky")}
        for mark in holding:
            reason = str(mark.kwargs.get("reason", ""))
            deliberate = sum(each.name == "skipif" for each in marks) - len(conditional)
            if says_flaky(reason) or (conditional and (deliberate <= 0 or names_ci(reason) or not reason)):
                lifted.add(id(mark))
        self.lifted |= bool(lifted)
        everything = item.iter_markers_with_node

        def remaining(name: str | None = None) -> Iterator[Any]:
            for node, mark in everything(name):
                late_freeze = mark.name == "xfail" or (
                    mark.name == "skip" and says_flaky(str(mark.kwargs.get("reason", mark.args)))
                )
                if id(mark) not in lifted and not late_freeze:
                    yield node, mark

        vars(item)["iter_markers_with_node"] = remaining


def _freezes(root: Path, test: str) -> list[Mark]:
    path, names, _ = split_id(test)
    content = (root / path).read_bytes() if path and path.endswith(".py") and (root / path).is_file() else b""
    if not any(sign in content.lower() for sign in _SIGNS):
        return []
    from gate.source.suite import scan

    tests = [each for each in scan(path or "", content) if each.names[: len(names)] == names]
    return list(dict.fromkeys(mark for each in tests for mark in each.freezes))
