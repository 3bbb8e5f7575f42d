"""Translates a Python test into the steps and terms that every language shares (see `steps.py`)."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import cast

from gate.languages import claims
from gate.languages import steps as code
from gate.languages.checks import NOT_AWAITED, Checks, Claim, Strictness
from gate.languages.claims import Term
from gate.languages.python.syntax import Function, Scope, arguments_of, executed, keywords_of
from gate.languages.python.tests import lineage_of
from gate.languages.steps import Act, Catch, Step, Steps, walk

_OPERATORS: dict[type[ast.AST], str] = {
    ast.And: "and",
    ast.Or: "or",
    ast.Eq: "==",
    ast.Is: "==",
    ast.NotEq: "!=",
    ast.IsNot: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
}
_ARITHMETIC = (ast.Constant, ast.BinOp, ast.operator)


class Values:
    """The names in some code that are given a value exactly once, so that the value can stand for them."""

    def __init__(self, top: ast.AST, outer: Values | None = None) -> None:
        self._top = top
        self._outer = outer
        self._texts: dict[ast.expr, str] = {}
        self._assigned: dict[str, ast.expr] = {}
        self._classes: dict[str, ast.ClassDef] = {}
        self._assignments: Counter[str] = Counter()
        for statement in getattr(top, "body", ()):
            match statement:
                case ast.ClassDef(name):
                    self._classes[name] = statement
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._assigned[name] = value
                    self._assignments[name] += 1

    @cached_property
    def loads(self) -> Counter[str]:
        """How often each name is read."""
        names = (node for node in ast.walk(self._top) if isinstance(node, ast.Name))
        return Counter(node.id for node in names if isinstance(node.ctx, ast.Load))

    @cached_property
    def inspected(self) -> set[ast.Name]:
        """The mentions of a name that cannot call it: `callable(f)`, `f.__name__`, `f is not None`."""
        found = set()
        for node in ast.walk(self._top):
            match node:
                case (
                    ast.Call(ast.Name("callable" | "isinstance" | "hasattr"), [ast.Name() as name, *_])
                    | ast.Attribute(ast.Name() as name, "__name__" | "__qualname__" | "__doc__" | "__code__")
                    | ast.Compare(ast.Name() as name, [ast.Is() | ast.IsNot()])
                    | ast.Assert(ast.Name() as name)
                    | ast.Expr(ast.Name() as name)
                ):
                    found.add(name)
        return found

    def may_call(self, name: str) -> bool:
        return self.loads[name] > sum(each.id == name for each in self.inspected)

    def is_rigged(self, made: ast.expr, method: str) -> bool:
        """Whether `Box(...)` makes a class of this file whose method, such as `__eq__`, only answers `True`."""
        match self._origin(made):
            case ast.Call(ast.Name(name)) if name in self._classes:
                methods = {each.name: each for each in self._classes[name].body if isinstance(each, Function)}
                match methods[method].body if method in methods else []:
                    case [ast.Return(answer), *_] | [ast.Expr(ast.Constant()), ast.Return(answer), *_]:
                        return isinstance(answer, ast.Constant) and answer.value is True
            case ast.Call(ast.Name(name)) as call if self._outer and not self.stores[name]:
                return self._outer.is_rigged(call, method)
        return False

    @cached_property
    def stores(self) -> Counter[str]:
        """How often each name is bound."""
        found: Counter[str] = Counter()
        for node in ast.walk(self._top):
            match node:
                case (
                    ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name) | ast.alias(_, str(name)) | ast.alias(name)
                ):
                    found[name] += 1
                case ast.Nonlocal(names) | ast.Global(names):
                    found.update(names)
        return found

    def _origin(self, node: ast.expr) -> ast.expr:
        """The expression that a local name was assigned."""
        if not isinstance(node, ast.Name) or node.id not in self._assigned:
            return node
        value, stores = self._assigned[node.id], self.stores[node.id]
        is_last = stores == self._assignments[node.id] and node.lineno > (value.end_lineno or 0)
        return value if stores == 1 or (is_last and self._outer) else node

    def _fixed(self, node: ast.expr) -> ast.expr:
        """The literal behind a name. A list counts only if it is read once, for anything else might fill it."""
        if not isinstance(node, ast.Name):
            return node
        if self._outer and not self.stores[node.id]:
            return self._outer._fixed(node)
        value = self._origin(node)
        is_container = isinstance(value, ast.List | ast.Tuple | ast.Dict | ast.Set) and self.loads[node.id] == 1
        return value if isinstance(value, ast.Constant) or is_container else node

    def rows(self, node: ast.expr) -> int | None:
        """How many items a loop or a parameter list has, if that shows."""
        match node := self._fixed(node):
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                return None if any(isinstance(part, ast.Starred) for part in parts) else len(parts)
            case ast.Dict([]) | ast.Constant("") | ast.Call(ast.Name("list" | "tuple" | "set" | "dict"), [], []):
                return 0
            case ast.Call(ast.Name("range"), [ast.Constant(0)]) | ast.Subscript(_, ast.Slice(_, ast.Constant(0), None)):
                return 0
            case ast.Call(ast.Name("enumerate" | "sorted" | "list" | "reversed" | "iter"), [inner]):
                return self.rows(inner)
            case ast.Call(ast.Name("zip"), parts, []) if any(self.rows(part) == 0 for part in parts):
                return 0
            case ast.ListComp(_, [loop]) | ast.GeneratorExp(_, [loop]):
                is_shut = any(claims.truth(self.term(test)) is False for test in loop.ifs)
                return 0 if is_shut or self.rows(loop.iter) == 0 else None
            case ast.Name(name) if self.loads[name] == 1 and (origin := self._origin(node)) is not node:
                return None if isinstance(origin, ast.Name) else self.rows(origin)
            case ast.Call(ast.Attribute(inner, "items" | "keys" | "values"), []):
                return self.rows(inner)
        return None

    def term(self, node: ast.expr) -> Term:
        line, node = node.lineno, self._fixed(node)
        made = partial(Term, spell=partial(ast.unparse, node), line=line, holds=self._truth(node))
        match node:
            case ast.Constant(value):
                return made("literal", value=value, holds=bool(value))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return made("literal", value=-number, holds=bool(number))
            case ast.Name() if (origin := self._origin(node)) is not node:
                return self._variable(node, origin)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return made("list", [self.term(part) for part in parts])
            case ast.UnaryOp(ast.Not(), operand):
                return made("not", [self.term(operand)])
            case ast.BoolOp(kind, parts):
                return made(_OPERATORS[type(kind)], [self.term(part) for part in parts])
            case ast.Compare(left, [relation], [right]):
                return made(_OPERATORS[type(relation)], [self.term(left), self.term(right)])
            case ast.Compare(left, relations, others):
                is_exact = all(isinstance(relation, ast.Eq | ast.Is) for relation in relations)
                return made("chain", [self.term(part) for part in (left, *others)], name="==" if is_exact else "")
            case ast.BinOp() if all(isinstance(part, _ARITHMETIC) for part in ast.walk(node)):
                return made("arithmetic")
            case ast.BinOp(left, ast.Sub(), right):
                return made("-", [self.term(left), self.term(right)])
            case ast.Call(callee, arguments, keywords):
                name = getattr(callee, "attr", None) or getattr(callee, "id", "")
                operands = [self.term(argument) for argument in arguments]
                options = {keyword.arg or "": self.term(keyword.value) for keyword in keywords}
                if name == "approx":
                    options |= dict(zip(("rel", "abs"), operands[1:], strict=False))
                elif "lmost" in name and operands[2:]:
                    options["places"] = operands.pop(2)
                receiver = self.term(callee.value) if isinstance(callee, ast.Attribute) else None
                return made("call", operands, name=name, receiver=receiver, options=options)
        return made("")

    def _variable(self, node: ast.expr, origin: ast.expr) -> Term:
        if isinstance(origin, ast.Name) and self._origin(origin) is not origin:  # `wanted = got` is a second name.
            node, origin = origin, self._origin(origin)
        if origin not in self._texts:
            self._texts[origin] = ast.unparse(origin)
        holds = _is_deferred(origin) or self.is_rigged(origin, "__bool__") or None
        return Term("", (), partial(ast.unparse, node), origin.lineno, holds=holds, origin=self._texts[origin])

    def _truth(self, node: ast.expr) -> bool | None:
        """What only Python makes always true or always false."""
        match node:
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return None if any(isinstance(part, ast.Starred) for part in parts) else bool(parts)
            case ast.Dict([]) | ast.Name("TYPE_CHECKING") | ast.Attribute(_, "TYPE_CHECKING"):
                return False
            case ast.Call() if self.is_rigged(node, "__bool__"):
                return True
            case ast.Compare(left, [ast.Eq()], [right]) if any(self.is_rigged(x, "__eq__") for x in (left, right)):
                return True
            case ast.Compare(_, [ast.In()], [right]) if self.is_rigged(right, "__contains__"):
                return True
            case ast.Lambda() | ast.GeneratorExp() | ast.JoinedStr([ast.Constant(), *_]):
                return True
            case ast.Call(ast.Name("isinstance"), [_, ast.Name("object")]):
                return True
            case ast.Compare(ast.Call(ast.Name("abs")), [ast.GtE()], [ast.Constant(0)]):
                return True
            case ast.Call(ast.Name("all"), [ast.GeneratorExp(_, [loop]) | ast.ListComp(_, [loop])]):
                return True if self.rows(loop.iter) == 0 else None
            case ast.IfExp(test, body, orelse) if (taken := claims.truth(self.term(test))) is not None:
                return claims.truth(self.term(body if taken else orelse))
        return None


_EXPECTING = ("raises", "warns", "deprecated_call", "assertRaises", "assertRaisesRegex", "RaisesGroup")
_NAMING_ERRORS = ("raises", "warns", "assertRaises", "assertRaisesRegex", "assertWarns", "assertWarnsRegex")
_OF_MOCKS = ("assert_called", "assert_awaited", "assert_not_", "assert_any_", "assert_has_")
_ANY_MESSAGE = ("''", "'.*'", "'.'", "'.+'", "None")
_PATCHES = ("patch", "patch.object", "setattr")
_PLAIN_MARK = r"pytest\.mark\.(?!gen_test)"
_MOCKS = ("Mock", "MagicMock", "AsyncMock")


def checks_of(function: Function, scope: Scope, module: Values) -> Checks:
    steps: list[Step] = [Act()] if ">>>" in (ast.get_docstring(function, clean=False) or "") else []
    body = _Lowering(function, scope, module).body()
    inputs = set(arguments_of(function)) - {"self"}
    if _is_plain_generator(function, scope):
        body = [code.Swallow(Catch("is never made, since `yield` makes the test a generator", True, True), body)]
    for decorator in function.decorator_list:
        name = scope.called(decorator)
        if _swallows(decorator, scope):
            body = [code.Swallow(Catch(f"is swallowed by `@{ast.unparse(decorator)}`"), body)]
        elif not name.startswith("pytest.mark.") or name.endswith("usefixtures"):
            inputs.add(ast.unparse(decorator))
        if isinstance(decorator, ast.Call):
            steps += _patched(name, decorator)
        if (table := table_of(decorator, scope)) is not None:
            steps.append(code.Loop(module.rows(table)))
    found = walk(function, [*steps, *body])
    found.inputs = inputs
    return found


def _is_plain_generator(function: Function, scope: Scope) -> bool:
    """Whether a test yields, with no decorator to drive it as Twisted's `inlineCallbacks` does."""
    plain = (re.match(_PLAIN_MARK, scope.called(each)) for each in function.decorator_list)
    return function.name.startswith("test") and all(plain) and _yields(function)


def _yields(function: Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for each in function.body for node in executed(each))


def _decorators(function: Function) -> set[str]:
    return {ast.unparse(each).removeprefix("contextlib.") for each in function.decorator_list}


def _is_deferred(value: ast.expr) -> bool:
    match value:
        case ast.Call(ast.Name("partial") | ast.Attribute(ast.Name("functools"), "partial")):
            return True
    return isinstance(value, ast.Lambda | ast.GeneratorExp)


def table_of(decorator: ast.expr, scope: Scope) -> ast.expr | None:
    """The list of a `parametrize` mark."""
    if isinstance(decorator, ast.Call) and scope.dotted(decorator.func).endswith("parametrize"):
        return decorator.args[1] if decorator.args[1:] else keywords_of(decorator).get("argvalues")
    return None


class _Lowering:
    """Translates one function: a test, or a helper that it calls."""

    def __init__(self, function: Function, scope: Scope, module: Values, *, is_callback: bool = False) -> None:
        self._function = function
        self._in_callback = is_callback  # There a `raise` is a fault that the test injects, and no check.
        self._scope = scope.inner(function)
        self._module = module
        self._values = Values(function, module)

    def body(self) -> Steps:
        return self._block(self._function.body)

    def _block(self, statements: Iterable[ast.stmt]) -> Steps:
        return [step for statement in statements for step in self._statement(statement)]

    def _callback(self, statements: Iterable[ast.stmt]) -> Steps:
        outer, self._in_callback = self._in_callback, True
        steps = self._block(statements)
        self._in_callback = outer
        return steps

    def _statement(self, node: ast.stmt) -> Iterator[Step]:
        match node:
            case ast.Assert(test):
                answer = self._answer(test)
                text = f"assert {answer.text if answer else ast.unparse(test)}"
                yield code.Verify(node.lineno, text, answer or self._values.term(test))
                yield from self._expression(test)
            case ast.Raise(raised):
                text = ast.unparse(node).partition("(")[0]
                if text == "raise AssertionError":
                    yield code.Fail(node.lineno, text)
                elif raised and self._in_callback:
                    yield Act()
                elif not (raised and "Skip" in ast.unparse(raised)):
                    yield code.Verify(node.lineno, text, Claim())
            case ast.Return() | ast.Continue() | ast.Break():
                yield from self._expression(node)
                yield code.Exit(type(node).__name__.lower())
            case ast.If(test, body, orelse):
                yield from self._expression(test)
                yield code.If(self._values.term(test), self._block(body), self._block(orelse))
            case ast.For(_, head, body, orelse) | ast.AsyncFor(_, head, body, orelse) | ast.While(head, body, orelse):
                if isinstance(node, ast.While):
                    rounds = 0 if claims.truth(self._values.term(head)) is False else None
                else:
                    rounds = self._values.rows(head)
                yield code.Loop(rounds, [Act(), *self._expression(head), *self._block(body)])
                yield code.Nested(self._block(orelse))
            case ast.With() | ast.AsyncWith():
                yield from self._with(node)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                if node.decorator_list:
                    yield Act()
                yield code.Closure(self._callback(node.body), bool(node.decorator_list or self._values.may_call(name)))
            case ast.ClassDef():
                yield Act()
                for member in node.body:
                    yield code.Closure(self._callback(member.body if isinstance(member, Function) else [member]))
            case ast.Match(subject, cases):
                yield from self._expression(subject)
                for case in cases:
                    steps = self._block(case.body)
                    guarded = [code.If(self._values.term(case.guard), steps)] if case.guard else steps
                    yield code.Nested(guarded, conditional=True)
            case ast.Import() | ast.ImportFrom():
                yield Act()
            case ast.Expr(ast.Call(callee)) if claims.ends_process(name := self._scope.dotted(callee)):
                yield code.Exit(name)
            case ast.Expr(ast.Call(callee) as call) if self._is_coroutine(callee):
                yield code.Swallow(Catch(NOT_AWAITED, everything=True), list(self._call(call, is_statement=True)))
            case ast.Expr(value) if self._waits(value):
                yield code.Closure(list(self._expression(value)), is_called=False)
            case ast.Expr(ast.Call() as call) | ast.Expr(ast.Await(ast.Call() as call)):
                yield from self._call(call, is_statement=True)
            case ast.stmt(body=body, handlers=handlers, orelse=orelse, finalbody=final):  # type: ignore[misc]
                caught = [code.Handler(_handled(each), self._block(each.body), bool(each.name)) for each in handlers]
                yield code.Try(self._block(body), caught, self._block(orelse), self._block(final))  # `try` and `try*`
            case ast.Assign([ast.Name(name)], value) if self._waits(value) and not self._values.may_call(name):
                yield code.Closure(list(self._expression(value)), is_called=False)
            case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], value) if self._is_mock(value):
                yield code.Mock(name)
                yield from self._expression(node)
            case _:
                yield from self._expression(node)

    def _is_coroutine(self, callee: ast.expr) -> bool:
        values = [each.value for each in self._scope.module.own(callee.id)] if isinstance(callee, ast.Name) else []
        return bool(values) and all(isinstance(f, ast.AsyncFunctionDef) and not f.decorator_list for f in values)

    def _waits(self, value: ast.expr) -> bool:
        """Whether a value holds code that runs only once it is called, entered or iterated."""
        function = self._callee(value)
        return _yields(function) if function else _is_deferred(value)

    def _callee(self, value: ast.expr) -> Function | None:
        """The function of this file that a value calls, unless a decorator may have changed what it does."""
        match value:
            case ast.Call(ast.Name(name)) if name not in self._scope.bindings:
                match [each.value for each in self._scope.module.own(name)]:
                    case [ast.FunctionDef() as function] if _decorators(function) <= {"contextmanager"}:
                        return function
        return None

    def _answer(self, test: ast.expr) -> Term | None:
        """The condition behind `is_due(100, 20)`, if that is a function of this file with just one to return."""
        match self._callee(test):
            case ast.FunctionDef(body=[*_, ast.Return(ast.Compare() | ast.BoolOp() as answer)]) as helper:
                if sum(isinstance(node, ast.Return) for node in ast.walk(helper)) == 1:
                    inner = _Lowering(helper, self._scope.module, self._module)
                    given = inner._given(cast(ast.Call, test), self._values)
                    return code.Arguments().passed_on(given).term(inner._values.term(answer))
        return None

    def _shields(self, manager: ast.expr) -> bool:
        """Whether a `@contextmanager` ends by catching a failure at its `yield`, and doing nothing about it."""
        match self._callee(manager):
            case ast.FunctionDef(body=[*_, ast.Try([ast.Expr(ast.Yield())], [handler], [], [])]):
                return bool(_handled(handler)) and all(isinstance(each, ast.Pass | ast.Return) for each in handler.body)
        return False

    def _is_mock(self, value: ast.expr) -> bool:
        is_made = isinstance(value, ast.Call) and self._scope.dotted(value.func).endswith(_MOCKS)
        return is_made or isinstance(value, ast.Lambda)

    def _with(self, node: ast.With | ast.AsyncWith) -> Iterator[Step]:
        body = self._block(node.body)
        for manager in (item.context_expr for item in node.items):
            name = self._scope.dotted(manager.func).rpartition(".")[2] if isinstance(manager, ast.Call) else ""
            if name in ("suppress", *_EXPECTING):  # It may be there to catch a `SystemExit`.
                body = [step for step in body if not (isinstance(step, code.Exit) and step.word == "sys.exit")]
                if catch := _catch(name, cast(ast.Call, manager).args):
                    body = [code.Swallow(catch if name == "suppress" else catch._replace(errors=False), body)]
            if self._values.is_rigged(manager, "__exit__") or self._shields(manager):
                body = [code.Swallow(Catch(f"is swallowed by `{ast.unparse(manager)}`"), body)]
            if name != "suppress":
                yield Act()
            yield from self._expression(manager)
        yield from body

    def _expression(self, top: ast.AST) -> Iterator[Step]:
        pending = [top]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Call):
                yield from self._call(node)
            elif isinstance(node, ast.Name):
                if isinstance(node.ctx, ast.Load) and node not in self._values.inspected:
                    yield from self._follow(node, [])  # A function that is handed on will be called.
            else:
                if isinstance(node, ast.Attribute | ast.Subscript | ast.BinOp | ast.Await | ast.comprehension):
                    yield Act()
                pending += reversed(list(ast.iter_child_nodes(node)))

    def _call(self, call: ast.Call, *, is_statement: bool = False) -> Iterator[Step]:
        dotted = self._scope.dotted(call.func)
        name, escapes = dotted.rpartition(".")[2], dotted.startswith("pytest.")
        own: list[Step]
        if claims.is_inert(dotted):
            own = []
        elif name == "fail":
            own = [code.Fail(call.lineno, "fail()", escapes)]
        elif name in _EXPECTING or name.startswith("assert") or (is_statement and claims.sounds_like_check(name)):
            own = [code.Verify(call.lineno, ast.unparse(call), self._says(name, call), escapes)]
        else:
            own = [Act(name, ast.unparse(call)) if is_statement else Act()]
        yield from _patched(dotted, call)
        yield from self._follow(call.func, own, call)
        receivers = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        for part in (*receivers, *call.args, *call.keywords, *([] if dotted else [call.func])):
            if not (isinstance(part, ast.Name) and part.id == "self"):
                yield from self._expression(part)

    def _says(self, name: str, call: ast.Call) -> Term | Claim:
        """What `self.assertEqual(a, b)`, `pytest.raises(...)` or `mock.assert_called()` asserts."""
        if name in _NAMING_ERRORS and call.args:
            patterns = [keyword.value for keyword in call.keywords if keyword.arg == "match"]
            patterns += call.args[1:2] if name.endswith("Regex") else []
            has_message = any(ast.unparse(each) not in _ANY_MESSAGE for each in patterns)
            return claims.raises(_kinds(call.args[:1]), has_message=has_message)
        term = self._values.term(call)
        if name.startswith(_OF_MOCKS):
            strictness = claims.strictness_of(name.replace("awaited", "called")) or Strictness.PARTIAL
            return claims.about([term.receiver] if term.receiver else [], strictness)
        if not name.startswith("assert"):
            return claims.about(term.parts[:2], None)
        # unittest's names have no underscore. One that has may be a project's own, and give any meaning to a literal.
        read = claims.of_helper if "_" in name.rstrip("_") else claims.of_matcher
        return read(name, term.parts, term.options)

    def _follow(self, callee: ast.expr, otherwise: Steps, call: ast.Call | None = None) -> Iterator[Step]:
        """The body of the function that a name stands for, if that is in the same file. With no call, a callback."""
        bindings, outer = [], self._scope.outer
        match callee:
            case ast.Name(name):
                bindings = [] if name in self._scope.bindings else self._scope.module.own(name)
            case ast.Attribute(ast.Name("self" | "cls"), name) if outer and isinstance(outer.node, ast.ClassDef):
                bindings = next((own for scope in lineage_of(outer)[0] if (own := scope.own(name))), [])
                if bindings and self._is_overridden(name):  # An empty one then proves nothing.
                    yield Act()
        if bindings and _is_stub(bindings[0].value):
            yield code.Mock(ast.unparse(callee))
        if len(bindings) == 1 and isinstance(helper := bindings[0].value, Function):
            if helper.decorator_list:
                yield Act()
            lowering = _Lowering(helper, bindings[0].scope, self._module, is_callback=call is None)
            yield code.Helper(helper, lowering.body, otherwise, lowering._given(call, self._values) if call else {})
        else:
            yield from otherwise

    def _given(self, call: ast.Call, caller: Values) -> dict[str, Term]:
        """The argument that a call to this function gives each parameter, unless the function assigns it anew."""
        signature, decorators = self._function.args, _decorators(self._function)
        is_spread = any(isinstance(each, ast.Starred) for each in call.args) or not all(k.arg for k in call.keywords)
        if is_spread or decorators - {"staticmethod", "classmethod", "contextmanager"}:
            return {}
        names = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        defaults = [*zip(reversed(names), reversed(signature.defaults), strict=False)]
        found: dict[str, ast.expr] = {name: value for name, value in defaults if isinstance(value, ast.Constant)}
        has_self = isinstance(call.func, ast.Attribute) and "staticmethod" not in decorators
        found |= zip(names[1:] if has_self else names, call.args, strict=False)
        found |= {each.arg: each.value for each in call.keywords if each.arg in arguments_of(self._function)}
        return {name: caller.term(value) for name, value in found.items() if self._values.stores[name] == 1}

    def _is_overridden(self, method: str) -> bool:
        bodies = (node.body for node, _ in self._scope.module.statements if isinstance(node, ast.ClassDef))
        return sum(isinstance(each, Function) and each.name == method for body in bodies for each in body) > 1


def _patched(dotted: str, call: ast.Call) -> list[code.Mock]:
    """What `patch("shop.tax")` or `monkeypatch.setattr(shop, "tax", ...)` replaces."""
    targets = [each.value for each in call.args[:2] if isinstance(each, ast.Constant) and dotted.endswith(_PATCHES)]
    return [code.Mock(str(target).rpartition(".")[2]) for target in targets[:1]]


def _is_stub(value: object) -> bool:
    """Whether this is a mock, or a function that only gives a constant."""
    match value:
        case ast.Lambda(_, ast.Constant()) | ast.FunctionDef(body=[ast.Return(ast.Constant())]):
            return True
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name in _MOCKS
    return False


def _swallows(decorator: ast.expr, scope: Scope) -> bool:
    """Whether a decorator of the same file catches a failed check, and never raises or checks anything itself."""
    bindings = scope.module.own(decorator.id) if isinstance(decorator, ast.Name) else []
    inside = [node for each in bindings if isinstance(each.value, Function) for node in ast.walk(each.value)]
    handlers = [node for node in inside if isinstance(node, ast.ExceptHandler)]
    is_idle = all(isinstance(statement, ast.Pass | ast.Return) for each in handlers for statement in each.body)
    retries = any(isinstance(node, ast.Raise | ast.Assert | ast.For | ast.While) for node in inside)
    return any(map(_handled, handlers)) and is_idle and not retries


def _handled(handler: ast.ExceptHandler) -> Catch | None:
    return _catch("except", [handler.type or ast.Name("BaseException")])


def _catch(by: str, caught: Sequence[ast.expr]) -> Catch | None:
    """What catching these kinds of error stops. None if it lets a failed assertion through."""
    kinds = _kinds(caught)
    errors = "Exception" in kinds or "BaseException" in kinds
    catch = Catch(f"is swallowed by `{by}`", errors, everything="BaseException" in kinds)
    return catch if errors or "AssertionError" in kinds else None


def _kinds(caught: Sequence[ast.expr]) -> list[str]:
    parts = (part for each in caught for part in (each.elts if isinstance(each, ast.Tuple) else [each]))
    return [ast.unparse(part).removeprefix("builtins.") for part in parts]
