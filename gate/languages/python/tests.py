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
from gate.languages.python.syntax import Binding, Function, Scope, arguments_of, keywords_of, parse

Levels = list[list[Scope]]  # a module, then each class on the way to a test, with its bases
Params = list[tuple[str, list[Mark]]]  # the id of each parameter, and its marks

_WITHOUT_TESTS = r"object|abc\.ABC|typing\.Generic|(?:unittest|django\.test)\..*"  # bases from elsewhere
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
            self.generates = _generates_tests(module, content)
            if _test_flag([module]) is not False:
                self._group((), [[module]], list(marks.in_body(module)) if self.may_skip else [], self.generates)
        except ValueError as error:  # Python will not spell a number of over 4,300 digits.
            raise OverflowError(f"is past a limit of Python's ({error})") from error
        # A mixin's tests are listed under the classes that inherit them.
        for mixin in (self.mixins[node] for node in self.inherited if node in self.mixins):
            self.outline.open[mixin] = ()
            for test in [each for each in self.outline.tests.values() if each.names[: len(mixin)] == mixin]:
                del self.outline.tests[test.names]

    def _group(self, names: Names, levels: Levels, inherited: list[Mark], is_open: bool) -> None:
        """Read a module or a class."""
        group = levels[-1]
        shared = list(inherited)
        for value, home, _, conditions in (each for scope in group for each in _attribute_of(scope, "pytestmark")):
            shared += marks.in_value(value, home, conditions) if isinstance(value, ast.AST) else ()
        shared += (m for scope in group for m in marks.in_flags(_attribute_of(scope, "__unittest_skip__")))
        if is_open or "*" in group[0].bindings:
            self.outline.open[names] = tuple(shared)
        uses = _Fixtures(levels, self.may_skip)
        for name, bindings in _members(group).items():
            if _test_flag(group, name) is not False:
                for binding in reversed(bindings):
                    self._member((*names, name), binding, levels, shared, uses)

    def _member(self, names: Names, binding: Binding, levels: Levels, shared: list[Mark], uses: _Fixtures) -> None:
        node, scope, wrappers = _unwrapped(binding)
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
        found = list(shared)
        if binding.conditions:
            found += marks.conditional_definition(node.lineno, binding.conditions)
        for name, decorator in zip(called, decorators, strict=True):
            own = list(marks.in_value(decorator, scope))
            found += own
            if not own and not name.startswith(_PLAIN):
                self.outline.stems.add(names)
        if isinstance(node, ast.ClassDef):
            self._class(names, node, scope, levels, found)
            return
        listed = [param for decorator in decorators for param in _params(decorator, scope)]
        from_fixtures, fixture_params = uses.of(node, scope)
        listed += fixture_params
        found += [*from_fixtures, *(mark for _, own in listed for mark in own)]
        found += (mark for decorator in decorators for mark in _emptied(decorator, scope))
        self._function(names, node, scope, found, listed)

    def _class(self, names: Names, node: ast.ClassDef, scope: Scope, levels: Levels, found: list[Mark]) -> None:
        lineage, foreign = lineage_of(scope.inner(node))
        if any(lineage[0] is level[0] for level in levels) or _test_flag(lineage) is False:
            return
        is_case = any(base.endswith("TestCase") for base in foreign)
        unknown = [base for base in foreign if not re.fullmatch(_WITHOUT_TESTS, base)]
        if not is_case and not unknown and any(body.own("__init__") for body in lineage):
            return
        for base in lineage[1:]:
            assert isinstance(base.node, ast.ClassDef)
            found += [m for each in base.node.decorator_list for m in marks.in_value(each, base.outer or scope)]
        self.outline.groups[names] = node.lineno
        if not (is_case or names[-1].startswith("Test") or _test_flag(lineage)):
            self.outline.doubtful.add(names)
            if not unknown:
                self.mixins[node] = names
        else:
            self.inherited.update(base.node for base in lineage[1:])
        is_open = names in self.outline.stems or bool(unknown) or self.generates or _is_handed_on(node, scope)
        self._group(names, [*levels, lineage], found, is_open)

    def _function(self, names: Names, node: Function, scope: Scope, found: list[Mark], listed: Params) -> None:
        if self.may_skip:
            found += marks.in_body(scope.inner(node))
        is_test = names[-1].startswith("test") or names[-1] == "runTest" or _test_flag([scope], names[-1])
        into = self.outline.tests if is_test else self.outline.helpers
        if names in into:  # Defined in two branches: either may be the one that runs.
            found += into[names].marks
        known = tuple(dict.fromkeys(param for param, _ in listed))
        code = partial(self.tokens_of, names)
        into[names] = Declared(
            names, node.lineno, tuple(dict.fromkeys(found)), known, code, doc=lambda: ast.get_docstring(node) or ""
        )
        self.functions[names] = node, scope


def lineage_of(body: Scope) -> tuple[list[Scope], list[str]]:
    """A class and its bases from the same file, nearest first; and the names of its other bases and metaclasses."""
    assert isinstance(body.node, ast.ClassDef) and body.outer
    known, foreign = [body], ["a metaclass" for keyword in body.node.keywords if keyword.arg == "metaclass"]
    for base in body.node.bases:
        base = base.value if isinstance(base, ast.Subscript) else base
        found = body.outer.lookup(base) if isinstance(base, ast.Name) else []
        if len(found) == 1 and isinstance(found[0].value, ast.ClassDef):
            more, others = lineage_of(found[0].scope.inner(found[0].value))
            # A base that two others share comes after both.
            known = [scope for scope in known if scope not in more] + more
            foreign += others
            if found[0].value.decorator_list or _is_handed_on(found[0].value, found[0].scope):
                foreign.append("a decorated base")
        else:
            foreign.append(body.outer.dotted(base))
    return known, list(dict.fromkeys(foreign))


def _attribute_of(scope: Scope, name: str) -> list[Binding]:
    """The bindings of a module's or a class's attribute, counting `TestOrders.name = ...` after the class."""
    later = []
    if scope.outer and isinstance(scope.node, ast.ClassDef):
        later = scope.outer.own(f"{scope.node.name}.{name}")
    return later if later and not later[-1].conditions else later + scope.own(name)


def _members(group: list[Scope]) -> dict[str, list[Binding]]:
    found: dict[str, list[Binding]] = {}
    for scope in reversed(group):
        names = [name for name in scope.bindings if name.isidentifier()]
        if scope.outer and isinstance(scope.node, ast.ClassDef):
            prefix = f"{scope.node.name}."
            names += [name.removeprefix(prefix) for name in scope.outer.bindings if name.startswith(prefix)]
        for name in names:
            bindings = _attribute_of(scope, name)
            uncovers_base = bindings[-1].conditions or isinstance(bindings[-1].value, ast.Delete)
            found[name] = bindings + found.get(name, []) if uncovers_base else bindings
    return found


def _unwrapped(binding: Binding) -> tuple[ast.AST | str | None, Scope, list[ast.expr]]:
    """The definition behind `test_b = test_a` or `test_a = skip(test_a)`, and the decorators applied by hand."""
    node, scope = binding.value, binding.scope
    wrappers: list[ast.expr] = []
    while True:
        match node:
            case ast.Call(decorator, [ast.Name() | ast.Attribute() | ast.Call() as node], []):
                wrappers.append(decorator)
            case ast.Name() if found := scope.lookup(node):
                node, scope = found[0].value, found[0].scope
            case ast.Attribute(ast.Name() as owner, name) if (found := scope.lookup(owner)) and isinstance(
                found[0].value, ast.ClassDef
            ):
                found = found[0].scope.inner(found[0].value).own(name)
                node, scope = (found[0].value, found[0].scope) if found else (None, scope)
            case _:
                # Only a decorator is known to give back what it was given.
                return node if not wrappers or isinstance(node, Function | ast.ClassDef) else None, scope, wrappers


def _test_flag(group: list[Scope], *member: str) -> bool | None:
    """What `__test__` is set to, on the group or on one of its members. It hides or shows a test, whatever its name."""
    for scope in group:
        for value, home, _, conditions in _attribute_of(scope, ".".join((*member, "__test__"))):
            return home.truth(value) if isinstance(value, ast.expr) and not conditions else None
    return None


def _generates_tests(module: Scope, content: bytes) -> bool:
    """Whether importing the module may bind names that do not show in it."""
    for statement, _ in module.statements:
        match statement:
            case ast.Expr(ast.Call(callee, arguments)):
                name = module.dotted(callee)
                if not name.startswith(("pytest.", "unittest.", "logging.")) and (
                    re.search("test|scenario|generate", name.rpartition(".")[2].lower())
                    or any(isinstance(node, ast.Name) and node.id == "__name__" for node in arguments)
                ):
                    return True
    if not re.search(rb"setattr|globals|locals|vars|exec|modules", content):
        return False
    # The body of a test or a fixture runs after collection, so it adds none.
    pending: list[ast.AST] = [module.node]
    while pending:
        match node := pending.pop():
            case ast.Call(ast.Name("setattr" | "globals" | "locals" | "vars" | "exec")):
                return True
            case ast.Subscript(ast.Attribute(attr="modules"), ast.Name("__name__")):
                return True
        if not (isinstance(node, Function) and node.name.startswith(("test", "setUp", "setup", "tearDown"))):
            pending += ast.iter_child_nodes(node)
    return False


def _is_handed_on(node: ast.ClassDef, scope: Scope) -> bool:
    """Whether the class is passed to a function, or has a method called, which may add tests to it."""
    for statement, _ in scope.statements:
        if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            parts = [*call.args, call.func.value] if isinstance(call.func, ast.Attribute) else call.args
            if any(isinstance(part, ast.Name) and part.id == node.name for part in parts):
                return True
    return False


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
        name, options = scope.called(call), keywords_of(call)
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
            parts, options = row.args, keywords_of(row)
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


class _Fixtures:
    """The fixtures that the tests of a module or class can see."""

    def __init__(self, levels: Levels, may_skip: bool) -> None:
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
        applied = [(binding.value, binding.scope) for binding in _attribute_of(scope, "pytestmark")]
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
                        options = keywords_of(call)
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
