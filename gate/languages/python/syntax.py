"""Reads Python without running it: a file's syntax tree, and what the names in it stand for.

After `from pytest import mark as m`, a `Scope` knows that `m.skip` is `pytest.mark.skip`. Files are parsed by the
interpreter that runs the gate.
"""

import ast
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
_END = (sys.maxsize, 0)


def parse(content: bytes) -> tuple[ast.Module, int | None]:
    """The syntax tree and None, or else an empty tree and the first line that does not parse."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(content), None
    except (SyntaxError, ValueError) as error:
        return ast.Module([], []), getattr(error, "lineno", None) or 1


def lines_of(function: Function) -> range:
    """The numbers of a function's lines, from its first decorator."""
    return range(min(node.lineno for node in (function, *function.decorator_list)), (function.end_lineno or 0) + 1)


def arguments_of(function: Function) -> list[str]:
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def keywords_of(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when a statement does, in its own scope."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Definition):
            pending += node.decorator_list
        elif not isinstance(node, ast.Lambda):
            pending += ast.iter_child_nodes(node)


class Premise(NamedTuple):
    """A statement runs only if `test` comes out as `holds`. A loop or a handler has words in place of a test."""

    test: ast.expr | str
    holds: bool
    scope: "Scope"


class Binding(NamedTuple):
    """One place where a name is given a value."""

    # A definition, an assigned value, a `del` statement, an import's dotted name, or None for anything else.
    value: ast.AST | str | None
    scope: "Scope"
    position: tuple[int, int]
    conditions: tuple[Premise, ...]


class Scope:
    """The bindings of one body, and the statements in it that can run, each with its conditions."""

    def __init__(self, node: ast.Module | ast.ClassDef | Function, parent: "Scope | None" = None) -> None:
        self.node = node
        self.outer = parent
        # The names of a class are not visible from the bodies inside it.
        self.parent: Scope | None = parent.parent if parent and isinstance(parent.node, ast.ClassDef) else parent
        self.module: Scope = parent.module if parent else self
        self.bindings: dict[str, list[Binding]] = {}
        self.statements: list[tuple[ast.stmt, tuple[Premise, ...]]] = []
        self.inner_scopes: dict[ast.AST, Scope] = {}
        # Constants that name each other twice over take exponential time to follow.
        self.lookups_left = 20_000 + 200 * (node.body[-1].end_lineno or 0 if node.body else 0)
        if isinstance(node, Function):
            self.bindings = {name: [Binding(None, self, (0, 0), ())] for name in arguments_of(node)}
        self._walk(node.body, ())

    def inner(self, node: ast.ClassDef | Function) -> "Scope":
        if node not in self.inner_scopes:
            self.inner_scopes[node] = Scope(node, self)
        return self.inner_scopes[node]

    def own(self, name: str, before: tuple[int, int] = _END) -> list[Binding]:
        """The bindings that may be in force, latest first: the last certain one and the conditional ones after it."""
        found = []
        for binding in reversed(self.bindings.get(name, ())):
            if binding.position <= before:
                found.append(binding)
                if not binding.conditions:
                    break
        return found

    def lookup(self, name: ast.Name) -> list[Binding]:
        self.module.lookups_left -= 1
        if self.module.lookups_left < 0:
            raise OverflowError("has constants that take over 200 steps a line to follow")
        scope: Scope | None = self
        position = (name.lineno, name.col_offset)
        while scope:
            if found := scope.own(name.id, position):
                return found
            if isinstance(scope.node, Function):
                position = _END  # It runs after the code around it.
            scope = scope.parent
        return []

    def dotted(self, node: ast.AST) -> str:
        """A name with its imports and aliases undone, such as `pytest.mark.skip`. Empty if `node` is no name."""
        if isinstance(node, ast.Attribute):
            return f"{self.dotted(node.value)}.{node.attr}"
        if not isinstance(node, ast.Name):
            return ""
        for value, scope, _, _ in self.lookup(node):
            if isinstance(value, str):
                return value
            if isinstance(value, ast.Name | ast.Attribute):
                return scope.dotted(value)
        return node.id

    def called(self, node: ast.expr) -> str:
        """The dotted name of a decorator or an exception, whether or not it is given arguments."""
        return self.dotted(node.func if isinstance(node, ast.Call) else node)

    def constant(self, node: ast.expr) -> ast.expr:
        """The value behind a name that is bound for certain, or else `node` itself."""
        if isinstance(node, ast.Name) and len(found := self.lookup(node)) == 1:
            value, scope, _, conditions = found[0]
            if isinstance(value, ast.expr) and not conditions and f"global {node.id}" not in self.module.bindings:
                return scope.constant(value)
        return node

    def truth(self, node: ast.expr) -> bool | None:
        """Whether a condition always holds, never holds, or (None) depends on something."""
        match self.constant(node):
            case ast.Constant(value):
                return bool(value)
            case ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
                return False
            case ast.UnaryOp(ast.Not(), operand):
                return None if (inner := self.truth(operand)) is None else not inner
            case ast.BoolOp(operator, values):
                decisive = isinstance(operator, ast.Or)
                truths = [self.truth(value) for value in values]
                return decisive if decisive in truths else None if None in truths else not decisive
            case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
                return False
            case ast.Compare(ast.Constant(left), [ast.Eq() | ast.NotEq() as operator], [ast.Constant(right)]):
                return (left == right) == isinstance(operator, ast.Eq)
        return None

    def _walk(self, body: Sequence[ast.stmt], conditions: tuple[Premise, ...]) -> list[Premise]:
        """Returns what must hold for the code after `body` to run, given the early returns in it."""
        onward: list[Premise] = []
        for statement in body:
            here = (*conditions, *onward)
            self.statements.append((statement, here))
            if isinstance(statement, ast.Expr):
                self._grow(statement, here)
            elif not isinstance(statement, ast.Assert):
                for name, value in _bound(statement):
                    self._add(name, value, statement, here)
                for block, condition in self._blocks(statement):
                    returns = self._walk(block, (*here, condition) if condition else here)
                    if condition and (returns or any(isinstance(last, ast.Return) for last in block[-1:])):
                        returns = [condition._replace(holds=not condition.holds)]
                    onward += returns
        return onward

    def _blocks(self, statement: ast.stmt) -> Iterator[tuple[Sequence[ast.stmt], Premise | None]]:
        match statement:
            case ast.If(test, body, orelse):
                truth = self.truth(test)
                for block, holds in ((body, True), (orelse, False)):
                    if truth in (None, holds):
                        yield block, Premise(test, holds, self) if truth is None else None
            case ast.With(items, body) | ast.AsyncWith(items, body):
                called = [item.context_expr.func for item in items if isinstance(item.context_expr, ast.Call)]
                # A skip that the test expects to be raised skips nothing.
                if not any(self.dotted(name).lower().endswith("raises") for name in called):
                    is_subtest = any(getattr(name, "attr", "") in ("subTest", "test") for name in called)
                    yield body, Premise("subtest", True, self) if is_subtest else None
            case ast.For() | ast.AsyncFor() | ast.While():
                yield [*statement.body, *statement.orelse], Premise("loop", True, self)
            case ast.Match(subject, cases):
                yield from ((case.body, Premise(subject, True, self)) for case in cases)
            case ast.stmt(body=body, handlers=handlers, orelse=orelse, finalbody=final):  # type: ignore[misc]
                # `try` and `try*`. Any statement after the first may be cut short.
                yield body[:1], None
                yield [*body[1:], *orelse], Premise("error", False, self) if handlers else None
                yield from ((handler.body, Premise("error", True, self)) for handler in handlers)
                yield final, None

    def _grow(self, statement: ast.Expr, conditions: tuple[Premise, ...]) -> None:
        """Read `marks.append(skip)` as `marks = marks + [skip]`."""
        match statement.value:
            case ast.Call(ast.Attribute(ast.Name() as name, "append" | "insert" | "extend" as method), [*_, added]):
                more = added if method == "extend" else ast.List([added], ast.Load())
                self._add(name.id, ast.BinOp(name, ast.Add(), more), statement, conditions)

    def _add(self, name: str, value: ast.AST | str | None, at: ast.stmt, conditions: tuple[Premise, ...]) -> None:
        position = (at.end_lineno or 0, at.end_col_offset or 0)
        self.bindings.setdefault(name, []).append(Binding(value, self, position, conditions))


def _bound(statement: ast.stmt) -> Iterator[tuple[str, ast.AST | str | None]]:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name, statement
            # A function may change a constant that looks fixed.
            for inner in statement.body[:3]:
                if isinstance(inner, ast.Global):
                    yield from ((f"global {changed}", None) for changed in inner.names)
        case ast.Assign(targets, value):
            for target in targets:
                yield from _targets(target, value)
        case ast.AnnAssign(target, _, ast.expr() as value):
            yield from _targets(target, value)
        case ast.AugAssign(target, operator, value):
            yield from _targets(target, ast.BinOp(target, operator, value))
        case ast.Import(names):
            for alias in names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        case ast.ImportFrom(module, names):
            yield from ((alias.asname or alias.name, f"{module or ''}.{alias.name}") for alias in names)
        case ast.Delete(targets):
            for target in targets:
                yield from _targets(target, statement)
        case ast.For(target):
            yield from _targets(target, None)
        case ast.With(items):
            for item in items:
                yield from _targets(item.optional_vars, None)


def _targets(target: ast.expr | None, value: ast.AST | None) -> Iterator[tuple[str, ast.AST | None]]:
    match target:
        case ast.Name(name):
            yield name, value
        case ast.Attribute(owner, attribute):
            yield from ((f"{name}.{attribute}", value) for name, _ in _targets(owner, None))
        case ast.Tuple(parts) | ast.List(parts):
            for part in parts:
                yield from _targets(part, value if isinstance(value, ast.Delete) else None)
