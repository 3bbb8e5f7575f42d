"""The code of each test in a Python file, and the code in it that pytest does not collect."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

from gate.languages.checks import Bodies, Body, Idle
from gate.languages.model import Declared, Names, Naming
from gate.languages.python.lowering import Values, checks_of, table_of
from gate.languages.python.syntax import Function, Scope, lines_of
from gate.languages.python.tests import TestReader

_COLLECTED = r"test.*\.py|.*_test\.py"  # unittest takes any name that starts with `test`.


class CodeReader:
    """Reads the code of one file's tests, and of its other functions."""

    def __init__(self, path: str, content: bytes, settings: Naming) -> None:
        self._path, self._settings = path, settings
        self._reader = TestReader(content)
        self._tree = self._reader.tree
        self._lines = [line.decode(errors="replace") for line in content.splitlines()]
        self._values = Values(self._tree)
        outline = self._reader.outline
        self._tests = [*outline.tests.values(), *settings.chosen(path, outline.helpers.values())]
        self._collected = {self._reader.functions[test.names][0] for test in self._tests}

    def bodies(self) -> Bodies:
        tests = {}
        for test in self._tests:
            function, scope = self._reader.functions[test.names]
            checks = partial(checks_of, function, scope, self._values)
            tests[test.names] = Body(test.names, test.line, self._text(function), self._idle(test), test.marks, checks)
        return Bodies(
            tests,
            cache(lambda: [*self._non_tests(self._tree, (), None), *_comments(self._tree, self._lines)]),
            cache(partial(_used, self._tree)),
            self._shared(),
            self._reader.outline.exact,
            lambda: list(self._helpers(Scope(self._tree), ())),
        )

    def _text(self, function: Function) -> str:
        return "\n".join(self._lines[number - 1] for number in lines_of(function))

    def _idle(self, test: Declared) -> Idle | None:
        function, scope = self._reader.functions[test.names]
        tables = filter(None, (table_of(each, scope) for each in function.decorator_list))
        if not test.params and any(self._values.rows(table) == 0 for table in tables):
            return Idle("its list of parameters is empty")
        for length, owner in enumerate(test.names, 1):
            is_mixin = test.names[:length] in self._reader.mixins.values()
            if is_mixin and not self._settings.names_class(self._path, owner):
                return Idle(f"pytest does not collect a class named {owner}", unless_used=(owner,))
        name = self._path.rpartition("/")[2]
        if re.fullmatch(_COLLECTED, name) or self._settings.names_file(self._path):
            return None
        whole = name.removesuffix("py") + "*"
        return Idle(f"pytest does not collect a file named {name}", unless_used=(whole, test.names[0]))

    def _helpers(self, scope: Scope, outer: Names) -> Iterator[Body]:
        for node, _ in scope.statements:
            if isinstance(node, ast.ClassDef):
                yield from self._helpers(scope.inner(node), (*outer, node.name))
            elif isinstance(node, Function) and node not in self._collected:
                checks = partial(checks_of, node, scope, self._values)
                yield Body((*outer, node.name), node.lineno, self._text(node), read=checks)

    def _shared(self) -> dict[str, str]:
        found: dict[str, str] = defaultdict(str)
        pending = list(self._tree.body)
        while pending:
            match node := pending.pop():
                case ast.ClassDef():
                    pending += node.body
                    special = (each for each in node.body if isinstance(each, Function) and each.name.startswith("__"))
                    found[node.name] += "".join(map(self._text, special))  # No caller names them.
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if node not in self._collected:
                    found[name] += self._text(node)
                case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                    found[name] += "\n".join(self._lines[node.lineno - 1 : node.end_lineno])
        return dict(found)

    def _non_tests(self, node: ast.AST, outer: Names, idle: Idle | None) -> Iterator[Body]:
        """The functions that are not tests. `idle` is the reason that whatever is around them gives."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Function):
                names, is_test = (*outer, child.name), child in self._collected
                if not is_test:
                    yield Body(names, child.lineno, self._text(child), idle or _function_idle(child, node))
                factory = () if is_test else (child.name,)  # Whoever calls it may collect what it defines.
                inside = Idle(f"it is nested in the function {child.name}", unless_used=factory)
                yield from self._non_tests(child, names, inside)
            elif isinstance(child, ast.ClassDef):
                methods = {each.name for each in child.body if isinstance(each, Function)}
                own = Idle(f"its class {child.name} has a constructor, so pytest does not collect it")
                has_init = "__init__" in methods or "__new__" in methods
                yield from self._non_tests(child, (*outer, child.name), idle or (own if has_init else None))
            elif isinstance(child, ast.stmt | ast.excepthandler):
                yield from self._non_tests(child, outer, idle)


def _function_idle(function: Function, parent: ast.AST) -> Idle:
    name = function.name
    owners = (parent.name,) if isinstance(parent, ast.ClassDef) else ()
    if not name.startswith("test"):
        # A decorator from elsewhere may make a test of any function.
        is_plain = all(re.match(r"pytest\.mark|mock|patch", ast.unparse(each)) for each in function.decorator_list)
        return Idle(f"pytest does not collect a function named {name}", is_plain, (name,))
    later = (each for each in ast.iter_child_nodes(parent) if isinstance(each, Function) and each.name == name)
    if shadow := next((each for each in later if each.lineno > function.lineno), None):
        return Idle(f"the function of the same name at line {shadow.lineno} replaces it")
    if any("fixture" in ast.unparse(each) for each in function.decorator_list):
        return Idle("it is now a fixture", unless_used=(name,))
    if isinstance(parent, ast.If):
        return Idle("it is defined in a branch that is never taken")
    return Idle("pytest does not collect it, for its name is deleted or rebound, or `__test__` is false", True, owners)


def _comments(tree: ast.Module, lines: list[str]) -> Iterator[Body]:
    """Each run of comment lines, and each string that stands as a statement."""
    idle = Idle("it is commented out")
    text = "\n".join(lines)
    line, at = 1, 0
    for run in re.finditer(r"(?m)^[ \t]*#.*(?:\n\s*#.*)*", text):
        line, at = line + text.count("\n", at, run.start()), run.start()
        yield Body((), line, run[0], idle)
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Constant(str(value))):
                yield Body((), node.lineno, value, idle)


def _used(tree: ast.Module) -> frozenset[str]:
    found: set[str] = set()
    configured = set()  # `TestOrders.__test__ = False` does not use the class.
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, "__test__"):
                configured.add(owner)
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()) if node not in configured:
                found.add(name)
            case ast.arg(name):
                found.add(name)
            case ast.ImportFrom(str(module), [ast.alias("*")]):
                found.add(f"{module.rpartition('.')[2]}.*")
            case ast.alias(name):
                found.add(name)
    return frozenset(found)
