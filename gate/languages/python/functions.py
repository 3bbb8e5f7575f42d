"""The code of each test in a Python file, and the code in it that pytest does not collect."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

from gate.languages.checks import Bodies, Body, Idle
from gate.languages.model import Names, Naming
from gate.languages.python import lowering
from gate.languages.python.lowering import Values
from gate.languages.python.scope import Scope
from gate.languages.python.syntax import Function, lines_of
from gate.languages.python.tests import TestReader

_COLLECTED = r"test.*\.py|.*_test\.py"  # unittest takes any name that starts with `test`.


def read(path: str, content: bytes, settings: Naming) -> Bodies:
    reader = TestReader(content)
    outline, tree = reader.outline, reader.tree
    lines = [line.decode(errors="replace") for line in content.splitlines()]
    values = Values(tree)

    uncollected = {names for node, names in reader.mixins.items() if not settings.names_class(path, names[-1])}
    tests = {}
    for test in (*outline.tests.values(), *settings.chosen(path, outline.helpers.values())):
        function, scope = reader.functions[test.names]
        idle = _file_idle(path, test.names, settings)
        if owner := next((test.names[n] for n in range(len(test.names)) if test.names[: n + 1] in uncollected), None):
            idle = Idle(f"pytest does not collect a class named {owner}", unless_used=(owner,))
        tables = filter(None, (lowering.parameters(each, scope) for each in function.decorator_list))
        if not test.params and any(values.rows(table) == 0 for table in tables):
            idle = Idle("its list of parameters is empty")
        text = _text(function, lines)
        checks = partial(lowering.checks_of, function, scope, values)
        tests[test.names] = Body(test.names, test.line, text, idle, test.marks, checks)
    collected = {reader.functions[names][0] for names in tests}

    def helpers(scope: Scope, outer: Names) -> Iterator[Body]:
        for node, _ in scope.statements:
            if isinstance(node, ast.ClassDef):
                yield from helpers(scope.inner(node), (*outer, node.name))
            elif isinstance(node, Function) and node not in collected:
                checks = partial(lowering.checks_of, node, scope, values)
                yield Body((*outer, node.name), node.lineno, _text(node, lines), read=checks)

    return Bodies(
        tests,
        cache(lambda: [*_functions(tree, (), None, collected, lines, content), *_comments(tree, lines)]),
        cache(partial(_used, tree)),
        _shared(tree, collected, lines),
        outline.exact,
        lambda: list(helpers(Scope(tree), ())),
    )


def _shared(tree: ast.Module, collected: set[Function], lines: list[str]) -> dict[str, str]:
    found: dict[str, str] = defaultdict(str)
    pending = list(tree.body)
    while pending:
        match node := pending.pop():
            case ast.ClassDef():
                pending += node.body
                special = (each for each in node.body if isinstance(each, Function) and each.name.startswith("__"))
                found[node.name] += "".join(_text(each, lines) for each in special)  # No caller names them.
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if node not in collected:
                found[name] += _text(node, lines)
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                found[name] += "\n".join(lines[node.lineno - 1 : node.end_lineno])
    return dict(found)


def _text(function: Function, lines: list[str]) -> str:
    return "\n".join(lines[number - 1] for number in lines_of(function))


def _file_idle(path: str, names: Names, settings: Naming) -> Idle | None:
    name = path.rpartition("/")[2]
    if not re.fullmatch(_COLLECTED, name) and not settings.names_file(path):
        return Idle(
            f"pytest does not collect a file named {name}", unless_used=(name.removesuffix("py") + "*", names[0])
        )
    return None


def _functions(
    node: ast.AST, outer: Names, idle: Idle | None, collected: set[Function], lines: list[str], content: bytes
) -> Iterator[Body]:
    """The functions that are not tests. `idle` is the reason that whatever is around them gives."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            names = (*outer, child.name)
            if child not in collected:
                why = idle or _function_idle(child, node, content)
                yield Body(names, child.lineno, _text(child, lines), why)
            factory = () if child in collected else (child.name,)  # Whoever calls it may collect what it defines.
            inside = Idle(f"it is nested in the function {child.name}", unless_used=factory)
            yield from _functions(child, names, inside, collected, lines, content)
        elif isinstance(child, ast.ClassDef):
            has_init = any(isinstance(each, Function) and each.name in ("__init__", "__new__") for each in child.body)
            own = Idle(f"its class {child.name} has a constructor, so pytest does not collect it") if has_init else None
            yield from _functions(child, (*outer, child.name), idle or own, collected, lines, content)
        elif isinstance(child, ast.stmt | ast.excepthandler):
            yield from _functions(child, outer, idle, collected, lines, content)


def _function_idle(function: Function, parent: ast.AST, content: bytes) -> Idle:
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
    if b"__test__" in content:
        return Idle("`__test__` is false", unless_used=owners)
    if isinstance(parent, ast.If):
        return Idle("it is defined in a branch that is never taken")
    return Idle("pytest does not collect it, for its name is deleted, rebound or marked as no test", True, owners)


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
