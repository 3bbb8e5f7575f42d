"""The tests of a Python file, as pytest would collect them, each with its parameters and marks.

A test has the marks of its decorators, its classes and its module, and those of the
fixtures and set-up code that it uses.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial

from gate.languages.marks import judge
from gate.languages.model import Declared, Mark, Names, Outline
from gate.languages.python import marks
from gate.languages.python.scope import (
    Binding,
    Scope,
    attribute_of,
    generates_tests,
    is_empty_base,
    is_handed_on,
    is_hidden,
    is_shown,
    lineage_of,
    members,
    unwrapped,
)
from gate.languages.python.syntax import Function, arguments_of, parse

# Decorators from these leave a test under its own name, and add no others.
_PLAIN = ("pytest.", "unittest.", "mock.", "hypothesis.", "freezegun.", "flaky.", "staticmethod", "classmethod")


def outline(content: bytes) -> Outline:
    # Syntax trees are too large to keep for hundreds of files, so the few that need tokens are parsed again.
    again = cache(partial(_tokens_by_test, content))
    reader = TestReader(content, lambda names: again().get(names, ()))
    reader.outline.doctests = b">>>" in content
    if re.fullmatch(rb"\S+\.py", content):  # It is a link, and this is where it points.
        reader.outline.exact, reader.outline.unparsed = False, None
    return reader.outline


def _tokens_by_test(content: bytes) -> dict[Names, tuple[str, ...]]:
    found = {}
    for names, (function, scope) in TestReader(content).functions.items():
        try:
            found[names] = _test_tokens(function, scope)
        except (RecursionError, OverflowError, ValueError):
            found[names] = tuple(content.decode(errors="replace").split())
    return found


class TestReader:
    """Reads one file. Besides the `outline`, it keeps the syntax tree of each test in `functions`."""

    def __init__(self, content: bytes, tokens_of: Callable[[Names], tuple[str, ...]] = lambda _: ()) -> None:
        self.outline = Outline()
        self.tree = ast.Module([], [])
        self.functions: dict[Names, tuple[Function, Scope]] = {}
        self.tokens_of = tokens_of
        self.mixins: dict[ast.AST, Names] = {}
        self.inherited: set[ast.AST] = set()
        # Most files have no reason to look inside their functions.
        self.may_skip = bool(re.search(rb"[sS]kip|xfail|marker", content))
        try:
            self.tree, self.outline.unparsed = parse(content)
            self.outline.exact = not self.outline.unparsed
            module = Scope(self.tree)
            self.generates = generates_tests(module, content)
            if not is_hidden([module], ()):
                self._group((), [[module]], list(marks.in_body(module)) if self.may_skip else [], bool(self.generates))
        except ValueError as error:  # Python will not spell a number of over 4,300 digits.
            raise OverflowError(f"is past a limit of Python's ({error})") from error
        # A mixin's tests are listed under the classes that inherit them.
        for mixin in (self.mixins[node] for node in self.inherited if node in self.mixins):
            self.outline.open[mixin] = ()
            for test in [each for each in self.outline.tests.values() if each.names[: len(mixin)] == mixin]:
                del self.outline.tests[test.names]

    def _group(self, names: Names, levels: list[list[Scope]], inherited: list[Mark], is_open: bool) -> None:
        """Read a module or a class. `levels` has the module, then each enclosing class with its bases."""
        group = levels[-1]
        shared = list(inherited)
        for value, home, _, conditions in (each for scope in group for each in attribute_of(scope, "pytestmark")):
            shared += marks.in_value(value, home, conditions) if isinstance(value, ast.AST) else ()
        shared += (m for scope in group for m in marks.in_flags(attribute_of(scope, "__unittest_skip__")))
        if is_open or "*" in group[0].bindings:
            self.outline.open[names] = tuple(shared)
        uses = _Fixtures(levels, self.may_skip)
        for name, bindings in members(group).items():
            if not is_hidden(group, (name,)):
                for binding in reversed(bindings):
                    self._member((*names, name), binding, levels, shared, uses)

    def _member(
        self, names: Names, binding: Binding, levels: list[list[Scope]], shared: list[Mark], uses: _Fixtures
    ) -> None:
        node, scope, wrappers = unwrapped(binding)
        if isinstance(node, ast.Delete | ast.Constant):
            return
        looks_like_test = names[-1].lower().startswith("test")
        if not isinstance(node, Function | ast.ClassDef):
            own = [mark for wrapper in wrappers for mark in marks.in_value(wrapper, scope)] if looks_like_test else []
            if not isinstance(node, ast.List | ast.Dict | ast.Tuple | ast.Set):
                self.outline.open[names] = (*shared, *own)
            return
        decorators = [*wrappers, *node.decorator_list]
        called = [scope.called(each) for each in decorators]
        if any(name.endswith(("fixture", "nottest")) or name == "property" for name in called):
            return
        found = [*shared, *marks.conditional_definition(node.lineno, binding.conditions)]
        found += [mark for decorator in decorators for mark in marks.in_value(decorator, scope)]
        generates = any(
            not name.startswith(_PLAIN) and not any(marks.in_value(decorator, scope))
            for name, decorator in zip(called, decorators, strict=True)
        )
        if generates:
            self.outline.stems.add(names)
        if isinstance(node, ast.ClassDef):
            self._class(names, node, scope, levels, found, generates)
        else:
            self._function(names, node, scope, decorators, found, uses)

    def _class(
        self, names: Names, node: ast.ClassDef, scope: Scope, levels: list[list[Scope]], found: list[Mark], more: bool
    ) -> None:
        lineage, foreign = lineage_of(scope.inner(node))
        if any(lineage[0] is level[0] for level in levels) or is_hidden(lineage, ()):
            return
        is_case = any(base.endswith("TestCase") for base in foreign)
        unknown = [base for base in foreign if not is_empty_base(base)]
        if not is_case and not unknown and any(body.own("__init__") for body in lineage):
            return
        for base in lineage[1:]:
            assert isinstance(base.node, ast.ClassDef)
            found += [m for each in base.node.decorator_list for m in marks.in_value(each, base.outer or scope)]
        self.outline.groups[names] = node.lineno
        if not (is_case or names[-1].startswith("Test") or is_shown(lineage, ())):
            self.outline.doubtful.add(names)
            if not unknown:
                self.mixins[node] = names
        else:
            self.inherited.update(base.node for base in lineage[1:])
        is_open = more or bool(unknown) or self.generates or is_handed_on(node, scope)
        self._group(names, [*levels, lineage], found, is_open)

    def _function(
        self,
        names: Names,
        node: Function,
        scope: Scope,
        decorators: list[ast.expr],
        found: list[Mark],
        uses: _Fixtures,
    ) -> None:
        listed = [param for decorator in decorators for param in _params(decorator, scope)]
        from_fixtures, fixture_params = uses.of(node, scope)
        listed += fixture_params
        found += [*from_fixtures, *(mark for _, own in listed for mark in own)]
        found += (mark for decorator in decorators for mark in _emptied(decorator, scope))
        if self.may_skip:
            found += marks.in_body(scope.inner(node))
        is_test = names[-1].startswith("test") or names[-1] == "runTest" or is_shown([scope], names[-1:])
        into = self.outline.tests if is_test else self.outline.helpers
        if names in into:  # Defined in two branches: either may be the one that runs.
            found += into[names].marks
        known = tuple(dict.fromkeys(param for param, _ in listed))
        code = partial(self.tokens_of, names)
        into[names] = Declared(
            names, node.lineno, tuple(dict.fromkeys(found)), known, code, doc=lambda: ast.get_docstring(node) or ""
        )
        self.functions[names] = node, scope


def _test_tokens(function: Function, scope: Scope) -> tuple[str, ...]:
    """A test's code without its name, marks, docstring or layout, to tell whether it was edited."""
    body = scope.inner(function)
    decorators = [node for node in function.decorator_list if not any(marks.in_value(node, scope))]
    found = [token for node in decorators if not _is_label(node, scope) for token in _tokens(node, scope)]
    # `self` comes and goes when a test moves into a class, and `request` with a mark added at run time.
    found += [name for name in arguments_of(function) if name not in ("self", "request")]
    return (*found, *(token for statement in function.body for token in _tokens(statement, body)))


def _is_label(decorator: ast.expr, scope: Scope) -> bool:
    name = scope.called(decorator)
    return name.startswith("pytest.mark.") and not name.endswith((".parametrize", ".usefixtures"))


def _is_only_marks(statement: ast.stmt, scope: Scope) -> bool:
    match statement:
        case ast.Expr(ast.Constant()) | ast.Pass():
            return True
        case ast.If(_, body, orelse):
            return all(_is_only_marks(inner, scope) for inner in (*body, *orelse))
        case ast.Expr() | ast.Raise():
            return any(marks.in_statement(statement, scope, seen=marks.NO_HELPERS))
    return False


def _tokens(node: ast.AST, scope: Scope) -> Iterator[str]:
    if isinstance(node, ast.Call) and _is_param(node, scope):
        # Wrapping a row in `pytest.param` to mark it does not edit the test.
        yield from _tokens(node.args[0] if len(node.args) == 1 else ast.Tuple(node.args, ast.Load()), scope)
    elif isinstance(node, ast.Constant):
        yield ascii(node.value)
    elif isinstance(node, ast.Name):
        yield node.id
    elif not (isinstance(node, ast.expr_context) or (isinstance(node, ast.stmt) and _is_only_marks(node, scope))):
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, ast.AST):
                    yield from _tokens(part, scope)
                elif isinstance(part, str | int):
                    yield str(part)
            if value and isinstance(value, list):
                yield f"/{field}"


def _calls(node: ast.AST | str | None, scope: Scope) -> Iterator[ast.Call]:
    """The call that a decorator is, or those that a `pytestmark` lists."""
    match scope.constant(node) if isinstance(node, ast.expr) else None:
        case ast.List(parts) | ast.Tuple(parts):
            yield from (call for part in parts for call in _calls(part, scope))
        case ast.Call() as call:
            yield call


def _params(node: ast.AST | str | None, scope: Scope) -> Iterator[tuple[str, list[Mark]]]:
    """Each parameter that a `parametrize` mark or a fixture's decorator lists, with its marks."""
    for call in _calls(node, scope):
        name, options = scope.called(call), {keyword.arg: keyword.value for keyword in call.keywords}
        if name.endswith("mark.parametrize"):
            options = dict(zip(("argnames", "argvalues", "indirect", "ids"), call.args, strict=False)) | options
            if "argnames" in options and "argvalues" in options:
                names = scope.constant(options["argnames"])
                single = isinstance(names, ast.Constant) and "," not in str(names.value).strip(", ")
                yield from _listed(options["argvalues"], options.get("ids"), single, scope)
        elif name.endswith("fixture") and "params" in options:
            yield from _listed(options["params"], options.get("ids"), True, scope)


def _strings(node: ast.AST | str | None, scope: Scope, mark: str) -> list[str]:
    """The strings that are passed to a mark of this name."""
    calls = (call for call in _calls(node, scope) if scope.called(call).endswith(f"mark.{mark}"))
    return [str(each.value) for call in calls for each in call.args if isinstance(each, ast.Constant)]


def _emptied(decorator: ast.expr, scope: Scope) -> Iterator[Mark]:
    """pytest skips a test that is given an empty list of parameters. A named list may be filled later."""
    match decorator:
        case ast.Call(_, [_, ast.List([]) | ast.Tuple([]), *_]) if scope.called(decorator).endswith("mark.parametrize"):
            yield judge("skip", decorator.lineno, "an empty list of parameters")


def _is_param(node: ast.AST, scope: Scope) -> bool:
    return isinstance(node, ast.Call) and scope.dotted(node.func) == "pytest.param"


def _listed(values: ast.expr, ids: ast.expr | None, single: bool, scope: Scope) -> Iterator[tuple[str, list[Mark]]]:
    rows = list(_rows(values, scope))
    given = scope.constant(ids) if ids else None
    labels = given.elts if isinstance(given, ast.List | ast.Tuple) and len(given.elts) == len(rows) else None
    found = []
    for index, (row, literal) in enumerate(rows):
        options: dict[str | None, ast.expr] = {}
        if isinstance(row, ast.Call) and _is_param(row, scope):
            parts, options = row.args, {keyword.arg: keyword.value for keyword in row.keywords}
        else:
            parts = row.elts if isinstance(row, ast.Tuple | ast.List) and not single else [row]
        label = options.get("id") or (labels[index] if labels else None)
        spelt = [_id(part, scope) for part in ([label] if label else parts)]
        known = literal and None not in spelt and (label or not given)
        own = list(marks.in_value(options["marks"], scope)) if "marks" in options else []
        found.append(("-".join(map(str, spelt)) if known else None, parts, own))
    # pytest numbers the ids that repeat.
    times = Counter(name for name, _, _ in found)
    for name, parts, own in found:
        param = name if name is not None and times[name] == 1 else f"<{', '.join(map(ast.unparse, parts))}>"
        yield param, [mark._replace(param=param, key=f"{mark.key} [{param}]") for mark in own]


def _rows(node: ast.expr, scope: Scope) -> Iterator[tuple[ast.expr, bool]]:
    """Each row, and whether it stands for exactly one parameter."""
    match node := scope.constant(node):
        case ast.List(parts) | ast.Tuple(parts):
            for part in parts:
                yield from _rows(part.value, scope) if isinstance(part, ast.Starred) else [(scope.constant(part), True)]
        case ast.BinOp(left, ast.Add(), right):
            yield from _rows(left, scope)
            yield from _rows(right, scope)
        case _:
            name = node.func if isinstance(node, ast.Call) else node  # A function of this file may list them.
            bound = [binding.value for binding in scope.lookup(name)] if isinstance(name, ast.Name) else []
            bound.append(node)
            for value in bound:
                if isinstance(value, ast.AST):
                    yield from ((row, False) for row in ast.walk(value) if _is_param(row, scope))  # type: ignore[misc]


def _id(node: ast.expr, scope: Scope) -> str | None:
    match scope.constant(node):
        case ast.Constant(str(text)):
            return text.encode("unicode_escape").decode()
        case ast.Constant(int() | float() | None as value):
            return str(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return str(-value)
    return None


_MODULE_SET_UP = ("setUpModule", "setup_module")
_CLASS_SET_UP = ("setUp", "asyncSetUp", "setUpClass", "setup_class", "setup_method")

Params = list[tuple[str, list[Mark]]]


class _Fixtures:
    """The fixtures that the tests of a module or class can see. `levels` has the module, then the classes in it."""

    def __init__(self, levels: list[list[Scope]], may_skip: bool) -> None:
        self._may_skip = may_skip
        self._named: dict[str, list[tuple[Function, Scope, ast.expr]]] = {}
        self._always: list[str] = []
        self._marks: list[Mark] = []
        self._params: Params = []
        self._read: dict[str, tuple[list[Mark], Params, list[str]]] = {}
        for scope in (scope for level in levels for scope in reversed(level)):
            self._declare(scope)
        if may_skip:
            self._marks += _set_up(levels[0], _MODULE_SET_UP)
            self._marks += _set_up(levels[-1], _CLASS_SET_UP if levels[1:] else ("setup_function",))

    def of(self, test: Function, scope: Scope) -> tuple[list[Mark], Params]:
        """The marks and the parameters that a test gets from its fixtures and from set-up code."""
        found, listed = list(self._marks), list(self._params)
        if not self._named:
            return found, listed
        wanted = [*self._always, *arguments_of(test)]
        wanted += [name for decorator in test.decorator_list for name in _strings(decorator, scope, "usefixtures")]
        # A parameter takes the place of the fixture of its name.
        seen = {
            name.strip()
            for decorator in test.decorator_list
            if not (isinstance(decorator, ast.Call) and any(option.arg == "indirect" for option in decorator.keywords))
            for names in _strings(decorator, scope, "parametrize")
            for name in names.split(",")
        }
        for name in wanted:
            if name in self._named and name not in seen:
                seen.add(name)
                more_marks, more_params, needs = self._fixture(name)
                found += more_marks
                listed += more_params
                wanted += needs
        return found, listed

    def _declare(self, scope: Scope) -> None:
        applied = [(binding.value, binding.scope) for binding in attribute_of(scope, "pytestmark")]
        if isinstance(scope.node, ast.ClassDef) and scope.outer:
            applied += [(decorator, scope.outer) for decorator in scope.node.decorator_list]
        for value, home in applied:
            self._always += _strings(value, home, "usefixtures")
            self._params += _params(value, home)
        for name, bindings in scope.bindings.items():
            if isinstance(node := bindings[-1].value, Function):
                for decorator in node.decorator_list:
                    call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                    if scope.dotted(call.func).endswith("fixture"):
                        options = {keyword.arg: keyword.value for keyword in call.keywords}
                        called = str(given.value) if isinstance(given := options.get("name"), ast.Constant) else name
                        self._named.setdefault(called, []).append((node, scope, decorator))
                        if "autouse" in options and scope.truth(options["autouse"]):
                            self._always.append(called)

    def _fixture(self, name: str) -> tuple[list[Mark], Params, list[str]]:
        if name not in self._read:
            found, listed, needs = self._read[name] = [], [], []
            for node, scope, decorator in reversed(self._named[name]):
                found += marks.in_body(scope.inner(node)) if self._may_skip else ()
                listed += _params(decorator, scope)
                needs += arguments_of(node)
                if name not in arguments_of(node):  # Otherwise it builds on the one that it overrides.
                    break
        return self._read[name]


def _set_up(group: list[Scope], names: tuple[str, ...]) -> Iterator[Mark]:
    for name in names:
        for scope in group:
            nodes = [binding.value for binding in scope.own(name) if isinstance(binding.value, Function)]
            for node in nodes:
                yield from marks.in_body(scope.inner(node))
            calls_base = (isinstance(n, ast.Attribute) and n.attr == name for node in nodes for n in ast.walk(node))
            if nodes and not any(calls_base):
                break
