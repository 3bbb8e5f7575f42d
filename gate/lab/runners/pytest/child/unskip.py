"""Lifts the marks that silence the tests under study, in memory. Deliberate skips, and other decorators, stay."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import unittest
import warnings
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pytest

from gate.languages.catalog import PYTHON
from gate.languages.marks import names_ci, says_flaky
from gate.languages.model import Mark
from gate.testid import covers, file_of, function_of, split_id

_SIGNS = (b"skip", b"xfail", b"expectedfailure", b"retr", b"rerun", b"flak")


class Unskip:
    def __init__(self, root: Path, tests: Sequence[str]) -> None:
        self.lifted = False
        self._tests = tests
        self._root = root
        self._marks = {test: _marks(root, test) for test in tests}
        self._lines = {
            (Path(file_of(test)).name, mark.line)
            for test, marks in self._marks.items()
            for mark in marks
            if mark.silences and mark.text.endswith("()")
        }
        self.lifts_a_call = bool(self._lines) or any(map(_raising_lines, self._marks.values()))
        """Such a skip may stand in a module's own code, which then runs as it is collected."""
        self.marked_elsewhere: list[str] = []
        self._lowered: set[str] = set()
        """The tests from which a skip of unittest's was lifted."""
        self._items: list[pytest.Item] = []
        self._recompiled: set[str] = set()
        self._elsewhere = False
        self._unretried: set[object] = set()
        """The functions from which a retrying wrapper was taken."""
        self._retries_left: dict[pytest.Item, Mark | None] = {}
        self.idle: tuple[str, ...] = ()
        """Why a pass says nothing: a test that ran still has its retry."""
        if self._lines:
            self.lifted = True
            for owner, name in ((pytest, "skip"), (pytest, "xfail"), (unittest.TestCase, "skipTest")):
                setattr(owner, name, self._unless_it_silences(getattr(owner, name)))

    @property
    def unskipped(self) -> bool:
        """Whether a collected test would not run but for us."""
        for item in self._items:
            remaining = {id(mark) for mark in item.iter_markers()}
            lifted = [mark for _, mark in pytest.Item.iter_markers_with_node(item) if id(mark) not in remaining]
            if any(mark.name.startswith("skip") or not mark.kwargs.get("run", True) for mark in lifted):
                return True
        return self.lifts_a_call or bool(self._lowered)

    def _unless_it_silences(self, original: Any) -> Callable[..., None]:
        @functools.wraps(original)
        def call(*arguments: object, **options: object) -> None:
            __tracebackhide__ = True
            caller = sys._getframe(1)
            if self._elsewhere or (Path(caller.f_code.co_filename).name, caller.f_lineno) not in self._lines:
                original(*arguments, **options)
            elif handled := sys.exc_info()[1]:  # The skip is in an `except`, which would now swallow the failure.
                raise handled

        vars(call)["Exception"] = getattr(original, "Exception", None)
        return call

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, None, None]:
        self._elsewhere = "iter_markers_with_node" not in vars(item)  # A shared helper still skips the other tests.
        if retry := self._retries_left.get(item):
            self.idle = (f"the gate could not lift {retry.text}, which may hide a failure",)
        yield

    def _retry_left_on(self, item: pytest.Item, collected: str) -> Mark | None:
        """A retry in the source that is neither a plugin's, which is switched off, nor a wrapper that was taken off."""
        function = getattr(item, "function", None)
        has_marker = any(pytest.Item.iter_markers_with_node(item, "flaky"))
        by_flaky = any(hasattr(each, "_flaky_max_runs") for each in (function, getattr(item, "cls", None)))
        if has_marker or by_flaky or function in self._unretried:
            return None
        own = _marks(self._root, function_of(collected))
        return next((mark for mark in own if mark.effect == "retry" and mark.param is None), None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: Any) -> None:
        """Some decorators replace the function, so they are undone before it is collected."""
        for test, marks in self._marks.items():
            path, names, _ = split_id(test)
            if not path or collector.path != self._root / path or (names and name not in names):
                continue
            raises = _raising_lines(marks)
            if raises and test not in self._recompiled:
                self._recompiled.add(test)
                self.lifted = True
                drop_raises(collector.module, collector.path, raises)
            if not isinstance(obj, type):
                self._unwrap(test, collector.obj, name, collector.module)
                continue
            self._lower_flags(test, obj)
            for member in names[names.index(name) + 1 :] if name in names[:-1] else dir(obj):
                self._unwrap(test, obj, member, collector.module)

    def _lower_flags(self, test: str, subject: Any) -> bool:
        """unittest reads these from a class or a method. True if a skip was lifted."""
        if getattr(subject, "__unittest_expecting_failure__", False) is True:
            subject.__unittest_expecting_failure__, self.lifted = False, True
        skipped = getattr(subject, "__unittest_skip__", False) is True
        if skipped and self._silences(test, str(getattr(subject, "__unittest_skip_why__", ""))):
            subject.__unittest_skip__, self.lifted = False, True
            self._lowered.add(test)
            return True
        return False

    def _unwrap(self, test: str, owner: Any, name: str, module: Any) -> None:
        function = inspect.getattr_static(owner, name, None)
        unskipped = [layer for layer in layers(function) if self._lower_flags(test, layer)]
        retries = [_named(module, mark.text[1:]) for mark in self._marks[test] if mark.effect == "retry"]

        def unwanted(layer: FunctionType) -> bool:
            skips = layer in unskipped and layer.__code__.co_name == "skip_wrapper"
            is_tenacity = bool(retries) and layer.__globals__.get("__name__") == "tenacity"
            is_retry = is_tenacity or any(is_made_by(layer, decorator) for decorator in retries)
            if is_retry:
                self._unretried.update(layers(function))
            self.lifted |= skips or is_retry
            return skips or is_retry

        if (bare := without(function, unwanted)) is not function:
            setattr(owner, name, bare)

    def _silences(self, test: str, reason: str, *, plain: bool = False) -> bool:
        """Whether a skip that holds here silences the test. Only the source tells, and the reason leads there."""
        if says_flaky(reason):
            return True
        skips = [mark for mark in self._marks[test] if mark.key.startswith("skip") and not mark.text.endswith("()")]
        silencing = [mark for mark in skips if mark.silences]
        if self._is_unseen(test, reason, silencing):
            return False
        if len(silencing) == len(skips):
            return bool(silencing) or plain
        source = (self._root / file_of(test)).read_bytes().splitlines()
        # The nearest mark at or above a line that spells the reason is the one that gave it.
        for number, line in enumerate(source, 1):
            above = [mark for mark in skips if 0 <= number - mark.line <= 3]
            if reason and above and reason.encode(errors="replace") in line:
                return max(above, key=lambda mark: mark.line).silences
        return bool(silencing) and (not reason or names_ci(reason))

    def _is_unseen(self, test: str, reason: str, marks: Sequence[Mark]) -> bool:
        """Whether a skip is none of these marks, as one that is imported is not, on a test with a mark of its own.

        Whoever asked for that mark to be lifted has not seen this skip, which may keep the test from doing harm.
        """
        if not any(mark.silences for mark in self._marks[test]):
            return False
        spelt = _spelt_reasons(self._root / file_of(test))
        return not any(reason in spelt.get(mark.line, {reason}) for mark in marks)

    def lift_marks(self, item: pytest.Item, collected: str) -> None:
        """Called before any hook adds marks: a skip that a conftest adds, for want of an option, is deliberate."""
        test = next((test for test in self._tests if covers(test, collected)), None)
        if test is None:
            return
        lifted = set()
        xfails = [mark for mark in self._marks[test] if mark.key.startswith("xfail")]
        for mark in item.iter_markers():
            reason = _reason(mark)
            holds = mark.name == "skipif" and _holds(mark)
            plain = mark.name == "skip" and not reason.startswith("got empty parameter set")
            if mark.name in ("xfail", "flaky") or ((holds or plain) and self._silences(test, reason, plain=plain)):
                lifted.add(id(mark))
        self.lifted |= bool(lifted)
        self._items.append(item)
        is_silenced = any(id(mark) in lifted and mark.name != "flaky" and _holds(mark) for mark in item.iter_markers())
        if not is_silenced and test not in self._lowered and any(map(_is_conditional_decorator, self._marks[test])):
            self.marked_elsewhere.append(collected)
        if any(mark.effect == "retry" for mark in self._marks[test]):
            self._retries_left[item] = self._retry_left_on(item, collected)
        everything = item.iter_markers_with_node

        def remaining(name: str | None = None) -> Iterator[Any]:
            for node, mark in everything(name):
                late_mark = mark.name == "xfail" or (mark.name == "skip" and says_flaky(_reason(mark)))
                stops = not mark.kwargs.get("run", True) and not says_flaky(_reason(mark))
                is_kept = stops and self._is_unseen(test, _reason(mark), xfails)
                if is_kept or (id(mark) not in lifted and not late_mark):
                    yield node, mark

        vars(item)["iter_markers_with_node"] = remaining


def _raising_lines(marks: Sequence[Mark]) -> set[int]:
    return {mark.line for mark in marks if mark.silences and mark.text.startswith("raise ")}


def _holds(mark: pytest.Mark) -> bool:
    return any(mark.args or [mark.kwargs.get("condition", True)])


def _is_conditional_decorator(mark: Mark) -> bool:
    """A skip in a test's body is left out: it may be there for the very failure that has not happened."""
    is_in_the_body = mark.text.endswith("()") or mark.text.startswith("raise ")
    return mark.silences and mark.effect == "sometimes" and mark.param is None and not is_in_the_body


def _reason(mark: pytest.Mark) -> str:
    return str(mark.kwargs.get("reason") or (mark.args[0] if mark.name == "skip" and mark.args else ""))


@functools.cache
def _spelt_reasons(file: Path) -> dict[int, set[object]]:
    """By line, the reason of each skip or xfail that gives it as a plain text."""
    found: dict[int, set[object]] = {}
    for call in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(call, ast.Call) and (name := ast.unparse(call.func)).endswith(("skip", "skipif", "xfail")):
            given = [each.value for each in call.keywords if each.arg == "reason"]
            for reason in given or (call.args if name.endswith("skip") else []):
                if isinstance(reason, ast.Constant):
                    found.setdefault(call.lineno, set()).add(reason.value)
    return found


def _named(module: Any, dotted: str) -> Any:
    """What a name of the source stands for. It is spelt from its package if it was imported."""
    home, _, name = dotted.rpartition(".")
    return getattr(sys.modules.get(home), name, None) or getattr(module, name, None)


@functools.cache
def _marks(root: Path, test: str) -> list[Mark]:
    path, names, _ = split_id(test)
    content = (root / path).read_bytes() if path and PYTHON.owns(path) and (root / path).is_file() else b""
    if not any(sign in content.lower() for sign in _SIGNS):
        return []
    from gate.selection.suite import scan

    tests = [each for each in scan(path or "", content) if each.names[: len(names)] == names]
    return list(dict.fromkeys(mark for each in tests for mark in each.marks))


def layers(function: Any) -> Iterator[FunctionType]:
    """A function's wrappers from the outside in, and then the function."""
    for _ in range(50):
        if not isinstance(function, FunctionType):
            return
        yield function
        function = vars(function).get("__wrapped__")


def without(function: Any, unwanted: Callable[[FunctionType], bool]) -> Any:
    """The function, minus some of its wrappers."""
    found = list(layers(function))
    for layer in found[-2::-1]:
        if not unwanted(layer):
            continue
        at, inner = found.index(layer), vars(layer)["__wrapped__"]
        found.remove(layer)
        if at == 0:  # What was marked on the outside has to stay on the outside.
            vars(inner).update({name: value for name, value in vars(layer).items() if name == "pytestmark"})
            return inner
        vars(found[at - 1])["__wrapped__"] = inner
        for cell in found[at - 1].__closure__ or ():
            with suppress(ValueError):
                if cell.cell_contents is layer:
                    cell.cell_contents = inner
    return function


def is_made_by(layer: FunctionType, decorator: Any) -> bool:
    code = getattr(decorator, "__code__", None)
    return isinstance(code, CodeType) and layer.__code__ in inner_code(code)


def drop_raises(module: ModuleType, file: Path, lines: Collection[int]) -> None:
    """`raise SkipTest` calls nothing that could be replaced, so the functions that hold one get new code."""

    class Dropping(ast.NodeTransformer):
        def visit_Raise(self, node: ast.Raise) -> ast.stmt:
            if node.lineno not in lines:
                return node
            # In an `except`, the failure that the skip stood for is raised again.
            return ast.copy_location(ast.Raise() if node in handling else ast.Pass(), node)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(file.read_bytes())
        handling = {node for each in ast.walk(tree) if isinstance(each, ast.ExceptHandler) for node in ast.walk(each)}
        tree = Dropping().visit(tree)
        codes = inner_code(compile(tree, str(file), "exec", dont_inherit=True))
    versions = {(code.co_name, code.co_firstlineno): code for code in codes}
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    for member in [each for owner in (module, *classes) for each in vars(owner).values()]:
        for function in layers(member.__func__ if isinstance(member, classmethod | staticmethod) else member):
            old = function.__code__
            new = versions.get((old.co_name, old.co_firstlineno))
            holds_one = function.__globals__ is vars(module) and any(line in lines for *_, line in old.co_lines())
            if new and holds_one and new.co_freevars == old.co_freevars:
                function.__code__ = new


def inner_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from inner_code(constant)
