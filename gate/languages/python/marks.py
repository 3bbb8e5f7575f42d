"""The marks in Python source: in decorators and other values, and in the calls that a body makes."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from gate.languages.marks import given_reason, judge, names_ci, names_retry, reason_in, words
from gate.languages.model import Mark
from gate.languages.python.syntax import Binding, Function, Premise, Scope, keywords_of

Conditions = tuple[Premise, ...]

# By the last part of the name: the kind, and what the condition must come to (None if it takes none).
_DECORATORS: dict[str, tuple[str, bool | None]] = {
    "skip": ("skip", None),
    "skipif": ("skip", True),
    "skipIf": ("skip", True),
    "skipUnless": ("skip", False),
    "xfail": ("xfail", True),
    "expectedFailure": ("xfail", None),
}
_CALLS = {"pytest.skip": "skip", "pytest.xfail": "xfail", "pytest.importorskip": "skip"}
_RAISED = ("SkipTest", "Skipped", "skip.Exception", "xfail.Exception")
_DEPTH = 4  # How many calls deep a helper is followed.
NO_HELPERS = (ast.Pass(),) * _DEPTH


def in_value(node: ast.AST, scope: Scope, when: Conditions = (), seen: tuple[ast.AST, ...] = ()) -> Iterator[Mark]:
    """The marks that a decorator, a `pytestmark` or a `marks=` applies."""
    match node:
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            for part in parts:
                yield from in_value(part, scope, when, seen)
        case ast.BinOp(left, _, right):
            yield from in_value(ast.List([left, right], ast.Load()), scope, when, seen)
        case ast.Starred(value):
            yield from in_value(value, scope, when, seen)
        case ast.IfExp(test, body, orelse):
            yield from in_value(body, scope, (*when, Premise(test, True, scope)), seen)
            yield from in_value(orelse, scope, (*when, Premise(test, False, scope)), seen)
        case ast.Call(ast.Call() as decorator):
            yield from in_value(decorator, scope, when, seen)
        case ast.Call(callee):
            yield from _applied(callee, node, scope, when, seen)
        case ast.Name() | ast.Attribute():
            yield from _applied(node, None, scope, when, seen)


def in_body(scope: Scope, when: Conditions = (), seen: tuple[ast.AST, ...] = ()) -> Iterator[Mark]:
    """The marks that running a body applies, those of the same file's functions that it calls included."""
    if scope.node not in seen and len(seen) < _DEPTH:
        for statement, conditions in scope.statements:
            yield from in_statement(statement, scope, (*when, *conditions), (*seen, scope.node))


def in_statement(node: ast.AST, scope: Scope, when: Conditions = (), seen: tuple[ast.AST, ...] = ()) -> Iterator[Mark]:
    match node:
        case ast.Expr(value) | ast.Assign(_, value) | ast.Return(ast.expr() as value) | ast.Await(value):
            yield from in_statement(value, scope, when, seen)
        case ast.BoolOp(operator, [*tests, last]):
            more = [Premise(test, isinstance(operator, ast.And), scope) for test in tests]
            yield from in_statement(last, scope, (*when, *more), seen)
        case ast.IfExp(test, body, orelse):
            yield from in_statement(body, scope, (*when, Premise(test, True, scope)), seen)
            yield from in_statement(orelse, scope, (*when, Premise(test, False, scope)), seen)
        case ast.Raise(ast.expr() as raised):
            name = scope.called(raised)
            if name.endswith(_RAISED):
                kind = "xfail" if "xfail" in name else "skip"
                marks = _mark(kind, node.lineno, f"raise {name}", when, _strings(raised, scope))
                yield from _explained(marks, raised, scope, stops=True)
            else:
                yield from in_statement(raised, scope, when, seen)
        case ast.Call():
            yield from _called(node, scope, when, seen)


def in_flags(bindings: list[Binding]) -> Iterator[Mark]:
    """The skips that `__unittest_skip__ = True` makes. Setting it is all that `unittest.skip` does to a class."""
    for value, scope, _, when in bindings:
        if isinstance(value, ast.expr):
            yield from _mark("skip", value.lineno, "__unittest_skip__", (*when, Premise(value, True, scope)), "")


def conditional_definition(line: int, when: Conditions) -> Iterator[Mark]:
    """A test that is defined only in CI, or only outside it, is as good as skipped there."""
    unmet = tuple(condition._replace(holds=not condition.holds) for condition in when)
    return (mark for mark in _mark("skip", line, "a definition under `if`", unmet, "") if mark.silences)


def _called(call: ast.Call, scope: Scope, when: Conditions, seen: tuple[ast.AST, ...]) -> Iterator[Mark]:
    name = scope.dotted(call.func)
    if name in ("skip", "xfail") and any(each.value == "pytest.*" for each in scope.module.bindings.get("*", ())):
        name = f"pytest.{name}"
    if name in _CALLS or name.endswith((".skipTest", ".skip_test")):
        if name == "pytest.importorskip":
            when = (*when, Premise(f"no {' '.join(_strings(arg, scope) for arg in call.args[:1])}", True, scope))
        reason = "" if name == "pytest.importorskip" else _strings(call, scope)
        marks = _mark(_CALLS.get(name, "skip"), call.lineno, f"{name.lstrip('.')}()", when, reason)
        yield from _explained(marks, call, scope, stops=True)
    elif name.endswith((".add_marker", ".applymarker")):
        for value in [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "marker")]:
            if isinstance(value, ast.Constant) and value.value in ("skip", "xfail"):
                yield from _mark(str(value.value), call.lineno, f"add_marker({value.value!r})", when, "")
            yield from in_value(value, scope, when)
    else:
        for helper in _functions(call.func, scope):
            yield from in_body(helper, when, seen)


def _functions(callee: ast.expr, scope: Scope) -> list[Scope]:
    """The bodies of the same file that a call by this name runs."""
    found = []
    match callee:
        case ast.Name():
            found = scope.lookup(callee)
        case ast.Attribute(ast.Name("self" | "cls"), method) if scope.outer:
            found = scope.outer.own(method)
    return [binding.scope.inner(binding.value) for binding in found if isinstance(binding.value, Function)]


def _applied(
    callee: ast.expr, call: ast.Call | None, scope: Scope, when: Conditions, seen: tuple[ast.AST, ...]
) -> Iterator[Mark]:
    name = scope.dotted(callee).removesuffix(".with_args")
    last = name.rpartition(".")[2]
    bindings = scope.lookup(callee) if isinstance(callee, ast.Name) else []
    reason = _strings(call, scope) if call and (last in _DECORATORS or bindings) else ""
    local = [
        mark
        for value, home, _, conditions in bindings
        if isinstance(value, ast.expr | Function) and not (call and isinstance(value, ast.Name | ast.Attribute))
        for mark in _aliased(value, home, (*when, *conditions), seen, reason)
    ]
    text = f"@{name}"
    if local:
        yield from local
    elif any(isinstance(binding.value, ast.List | ast.Tuple | ast.BinOp | ast.Constant) for binding in bindings):
        return
    elif last in _DECORATORS:
        kind, holds = _DECORATORS[last]
        if call and holds is not None:
            when = (*when, *_condition(call, scope, holds, any_of=last.islower()))
        marks = _mark(kind, callee.lineno, text, when, reason)
        yield from _explained(marks, call, scope, conditions=0 if holds is None else 1)
    elif re.search(r"\b(?:skip|skipif|xfail|expected failure)\b", spelt := words(last)):
        # Defined elsewhere, like `skip_on_windows`: its name and arguments are all there is to go by.
        if not re.search(r"\b(?:no|not|never|dont) (?:skip|xfail)", spelt):
            given = call.args if call else []
            tests = [test for test in given if not isinstance(test, ast.JoinedStr) and scope.truth(test) is None]
            when = (*when, Premise(last, True, scope), *(Premise(test, True, scope) for test in tests))
            kind = "skip" if "skip" in spelt else "xfail"
            reason = f"{reason_in(last)} {_strings(call, scope) if call else ''}"
            yield from _explained(_mark(kind, callee.lineno, text, when, reason), call, scope)
    # A bare `@pytest.mark.retry` only labels the tests of some retrying code.
    elif names_retry(last) and (call or "flak" in last or not name.startswith("pytest.mark.")):
        options = keywords_of(call) if call else {}
        if all(scope.truth(options[option]) is not False for option in ("reruns", "condition") if option in options):
            yield from _explained(_mark("retry", callee.lineno, text, when, ""), call, scope)


def _aliased(
    value: ast.expr | Function, scope: Scope, when: Conditions, seen: tuple[ast.AST, ...], reason: str
) -> Iterator[Mark]:
    """The marks behind a name of the same file: a stored mark, or a decorator that returns one or skips."""
    if isinstance(value, ast.expr):
        yield from in_value(value, scope, when, seen)
    elif value not in seen and len(seen) < _DEPTH:
        body = scope.inner(value)
        marks = list(in_body(body, when, seen))
        for statement, conditions in body.statements:
            if isinstance(statement, ast.Return) and statement.value:
                marks += in_value(statement.value, body, (*when, *conditions), (*seen, value))
        yield from (given_reason(mark, reason) for mark in marks)


def _condition(call: ast.Call, scope: Scope, holds: bool, any_of: bool) -> Conditions:
    """The condition of a mark. pytest takes any number, and evaluates strings. unittest takes one, then the reason."""
    tests = [keyword.value for keyword in call.keywords if keyword.arg == "condition"]
    tests = tests or [_evaluated(test, scope) if any_of else test for test in call.args[: None if any_of else 1]]
    # `xfail(test_x)` is the mark applied to a function.
    tests = [test for test in tests if not _functions(test, scope)]
    if not tests:
        return ()
    return (Premise(tests[0] if len(tests) == 1 else ast.BoolOp(ast.Or(), tests), holds, scope),)


def _evaluated(test: ast.expr, scope: Scope) -> ast.expr:
    match scope.constant(test):
        case ast.Constant(str(source)):
            with suppress(SyntaxError, ValueError):
                parsed = ast.parse(source.strip(), mode="eval").body
                for node in ast.walk(parsed):
                    ast.copy_location(node, test)
                return parsed
    return test


def _mark(kind: str, line: int, text: str, when: Sequence[Premise], reason: str) -> Iterator[Mark]:
    spellings, in_ci = [], False
    for test, holds, scope in when:
        truth = None if isinstance(test, str) else scope.truth(test)
        if truth is None:
            spellings.append(("" if holds else "not ") + (test if isinstance(test, str) else _spelling(test, scope)))
            in_ci = in_ci or (names_ci(test) if isinstance(test, str) else _reads_ci(test, scope))
        elif truth != holds:
            return
    condition = " and ".join(spelling.removeprefix("not not ") for spelling in dict.fromkeys(spellings))
    yield judge(kind, line, text, condition, in_ci=in_ci, reason=reason)


def _explained(
    marks: Iterable[Mark], call: ast.expr | None, scope: Scope, *, conditions: int = 0, stops: bool = False
) -> Iterator[Mark]:
    """The marks, with the reason that their call states. Its first few arguments may be `conditions`, even as texts."""
    options, given = (keywords_of(call), call.args[conditions:]) if isinstance(call, ast.Call) else ({}, [])
    named = [options[name] for name in ("reason", "msg") if name in options]
    reason = next(filter(None, (_text(each, scope) for each in (*named, *given))), "")
    stops = stops or ("run" in options and not scope.truth(options["run"]))
    return (mark._replace(reason=reason, stops=mark.stops or stops) for mark in marks)


def _text(node: ast.expr, scope: Scope) -> str:
    match scope.constant(node):
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(_text(part, scope) or "…" for part in parts)
    return ""


def _spelling(node: ast.AST, scope: Scope) -> str:
    """A condition, in a form that layout and import aliases do not change."""
    match node:
        case ast.Name() | ast.Attribute() if (name := scope.dotted(node))[0] != ".":
            return name
        case ast.Attribute(value, attribute):
            return f"{_spelling(value, scope)}.{attribute}"
        case ast.Constant(value):
            return ascii(value)
        case ast.UnaryOp(ast.Not(), operand):
            return f"not {_spelling(operand, scope)}"
    return f"{type(node).__name__}({', '.join(_spelling(part, scope) for part in ast.iter_child_nodes(node))})"


def _reached(start: ast.AST, scope: Scope, into_functions: bool) -> Iterator[tuple[ast.AST, Scope]]:
    """The nodes of an expression, and of the values of the names in it."""
    pending, seen = [(start, scope)], {start}
    while pending:
        top, scope = pending.pop()
        for node in ast.walk(top):
            yield node, scope
            for value, home, _, conditions in scope.lookup(node) if isinstance(node, ast.Name) else ():
                followed = [value, *(condition.test for condition in conditions if into_functions)]
                for part in followed:
                    if part not in seen and isinstance(part, ast.expr | Function if into_functions else ast.expr):
                        seen.add(part)
                        pending.append((part, home))


def _reads_ci(test: ast.expr, start: Scope) -> bool:
    for node, scope in _reached(test, start, into_functions=True):
        match node:
            case ast.Constant(str(name)) if re.fullmatch(r"[A-Z_\d]+|--[a-z-]+", name) and names_ci(name):
                return True
            case ast.Attribute(attr=name) if names_ci(name):
                return True
            # A local `ci` may be a confidence interval, so there its value decides.
            case ast.Name(name) if name != "ci" or scope.constant(node) is node:
                if names_ci(name) or names_ci(scope.dotted(node).rpartition(".")[2]):
                    return True
    return False


def _strings(node: ast.expr, scope: Scope) -> str:
    """The text that a call gives as its reason."""
    parts = [node]
    if isinstance(node, ast.Call):
        named = [keyword.value for keyword in node.keywords if keyword.arg in ("reason", "msg")]
        parts = named or [*node.args[-1:], *(keyword.value for keyword in node.keywords if keyword.arg is None)]
    found = (found for part in parts for found, _ in _reached(part, scope, into_functions=False))
    names = [reason_in(scope.dotted(part).rpartition(".")[2]) for part in parts]
    return " ".join([*names, *(c.value for c in found if isinstance(c, ast.Constant) and isinstance(c.value, str))])
