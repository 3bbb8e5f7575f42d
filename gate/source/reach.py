"""The code that decides what one Python definition does: itself, its rebindings, and the constants that it reads."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
_DYNAMIC = {"globals", "locals", "vars", "exec", "eval"}
_ANY = "*"


class Part(NamedTuple):
    """`role` tells a statement from the heads of the blocks that it stands in."""

    role: str
    node: ast.AST


class _Statement(NamedTuple):
    node: ast.stmt
    heads: tuple[Part, ...]


class _Body:
    """The statements of a module or a class, by the names that each binds or may alter."""

    def __init__(self, node: ast.Module | Definition) -> None:
        self.binders: dict[str, list[_Statement]] = defaultdict(list)
        for statement in _flattened(node.body, ()):
            for name in dict.fromkeys(_affected(statement.node)):
                self.binders[name].append(statement)

    def defined(self, name: str) -> list[Definition]:
        return [node for node, _ in self.binders.get(name, ()) if isinstance(node, Definition) and node.name == name]


class Reach:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._bodies: dict[ast.AST, _Body] = {}
        self._module = self._body(tree)
        # A function that declares a name global may rebind it.
        for statement in _flattened(tree.body, ()):
            for function in ast.walk(statement.node) if isinstance(statement.node, Definition) else ():
                if isinstance(function, Function):
                    for name in {name for node in function.body if isinstance(node, ast.Global) for name in node.names}:
                        self._module.binders[f"global {name}"] += _stores(function, name)

    def of(self, names: Sequence[str]) -> dict[str, list[Part]] | None:
        """The definition under "", then each name that it reads. None if the file does not bind it."""
        own: list[Part] = []
        owners: list[ast.Module | Definition] = [self._tree]
        classes: list[ast.ClassDef] = []
        for depth, name in enumerate(names):
            rest = names[depth + 1 :]
            statements = [each for owner in owners for each in self._binders(owner, name)]
            if not any(name in _bound(node) for node, _ in statements):
                return None
            owners = [node for owner in owners for node in self._body(owner).defined(name)]
            for node, heads in statements:
                if rest and node in owners and isinstance(node, ast.ClassDef):
                    classes.append(node)
                    own += [*heads, Part("class", _head(node))]
                elif node in owners or name in _bound(node) or _alters(node, name, rest):
                    own += [*heads, Part("statement", _narrowed(node, name))]
            if rest and any(isinstance(owner, Function) for owner in owners):
                break  # An inner function depends on the whole of the one around it.
        own += self._unnamed(names[0])
        return self._with_reads(own, classes or [owner for owner in owners if isinstance(owner, ast.ClassDef)])

    def _body(self, node: ast.Module | Definition) -> _Body:
        if node not in self._bodies:
            self._bodies[node] = _Body(node)
        return self._bodies[node]

    def _binders(self, owner: ast.Module | Definition, name: str) -> list[_Statement]:
        return self._body(owner).binders.get(name, [])

    def _unnamed(self, name: str) -> list[Part]:
        """What may rebind a name without naming it at the top level: `import *` after it, `globals()`, `global`."""
        first = min((node.lineno for node, _ in self._binders(self._tree, name)), default=0)
        found = [each for each in self._module.binders.get(_ANY, ()) if each.node.lineno > first]
        found += self._module.binders.get(f"global {name}", ())
        return [part for node, heads in found for part in (*heads, Part("unnamed", node))]

    def _with_reads(self, own: list[Part], classes: list[ast.ClassDef]) -> dict[str, list[Part]]:
        found = {"": own}
        classes = self._with_bases(classes)
        pending = list(own)
        while pending:
            for label in _reads(pending.pop().node):
                if label not in found:
                    found[label] = self._constant(label, classes)
                    pending += found[label]
        future = [node for node in self._tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
        found["__future__"] = [
            Part("import", node) for node in future if [a.name for a in node.names] != ["annotations"]
        ]
        return {label.lstrip(".") and label: parts for label, parts in found.items() if parts}

    def _with_bases(self, classes: list[ast.ClassDef]) -> list[ast.ClassDef]:
        found = list(classes)
        for each in found:
            names = [node.id for base in each.bases for node in ast.walk(base) if isinstance(node, ast.Name)]
            bases = [node for name in names for node in self._module.defined(name) if isinstance(node, ast.ClassDef)]
            found += [base for base in bases if base not in found]
        return found

    def _constant(self, label: str, classes: list[ast.ClassDef]) -> list[Part]:
        """`label` is `NAME`, `Class.NAME`, or `.NAME` for an attribute of anything."""
        owner, dot, name = label.rpartition(".")
        named = [node for node in self._module.defined(owner) if isinstance(node, ast.ClassDef)]
        scopes = self._with_bases(named) if owner else classes
        statements = [each for scope in scopes for each in self._binders(scope, name)]
        for scope in scopes if dot else ():
            statements += [each for each in self._binders(self._tree, scope.name) if _sets(each.node, name)]
        parts = []
        if not dot:
            statements += self._binders(self._tree, name)
            parts = self._unnamed(name)
        defined = any(isinstance(node, Definition) and node.name == name for node, _ in statements)
        for node, heads in statements:
            if isinstance(node, ast.ClassDef) and node.name == name:
                # An enum's members and a dataclass's defaults are constants too.
                parts += [*heads, Part("class", _head(node))] if dot or _is_data(node) else [Part(name, ast.Pass())]
                parts += [
                    Part("member", member)
                    for member in node.body
                    if _is_data(node) and not isinstance(member, Function)
                ]
            elif isinstance(node, Function) and node.name == name:
                parts.append(Part(name, ast.Pass()))  # Another function needs a guard of its own, but it must exist.
            elif name in _bound(node) or (not isinstance(node, Definition) and (not defined or _sets(node, None))):
                parts += [*heads, Part("statement", _narrowed(node, name))]
        return parts


def _flattened(body: Sequence[ast.stmt], heads: tuple[Part, ...]) -> Iterator[_Statement]:
    for node in body:
        match node:
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, orelse):
                yield from _flattened(orelse, heads)
            case ast.If(test, inner, orelse):
                yield from _flattened(inner, (*heads, Part("if", test)))
                yield from _flattened(orelse, (*heads, Part("else", test)))
            case _:
                yield _Statement(node, heads)


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when a statement does."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Definition):
            pending += node.decorator_list
        elif not isinstance(node, ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _bound(statement: ast.AST) -> Iterator[str]:
    for node in _outside_functions(statement):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchAs(_, str(name)):
                yield name
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.alias(name, asname):
                yield asname or name.partition(".")[0]


def _affected(statement: ast.stmt) -> Iterator[str]:
    yield from _bound(statement)
    for node in _outside_functions(statement):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                yield _ANY if _is_modules(node) else _root(node)
            case ast.Call(ast.Name(name)) if name in _DYNAMIC:
                yield _ANY
            case ast.Expr(ast.Call(callee, arguments)):
                # A call made for its effect may alter its receiver or its arguments.
                yield from [_root(callee)] if isinstance(callee, ast.Attribute) else ()
                yield from (_ANY if _is_modules(each) else _root(each) for each in arguments)
            case ast.FunctionDef(decorator_list=decorators):
                # `@area.register` and `@total.setter` add to the function that they name.
                called = (each.func if isinstance(each, ast.Call) else each for each in decorators)
                yield from (
                    _root(each) for each in called if isinstance(each, ast.Attribute) and each.attr == "register"
                )


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _is_modules(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Attribute) and part.attr == "modules" for part in ast.walk(node))


def _sets(statement: ast.AST, attribute: str | None) -> bool:
    """Whether a statement assigns to an attribute of this name, or of any name."""
    for node in _outside_functions(statement):
        match node:
            case ast.Attribute(_, name, ast.Store() | ast.Del()) if attribute in (None, name):
                return True
            case ast.Call(ast.Name("setattr" | "delattr"), [_, given, *_]):
                if attribute is None or not isinstance(given, ast.Constant) or given.value == attribute:
                    return True
    return False


def _alters(statement: ast.stmt, name: str, rest: Sequence[str]) -> bool:
    return _sets(statement, rest[0]) if rest else isinstance(statement, Function) or not _is_call(statement, name)


def _is_call(statement: ast.stmt, name: str) -> bool:
    """Whether the statement only hands a function on, as in `atexit.register(close)`."""
    match statement:
        case ast.Expr(ast.Call(callee)):
            return _root(callee) != name and not _sets(statement, None) and name.islower()
    return False


def _stores(function: Function, name: str) -> list[_Statement]:
    simple = (node for node in ast.walk(function) if isinstance(node, ast.stmt) and not hasattr(node, "body"))
    inner = (node for node in ast.walk(function) if isinstance(node, Definition) and node is not function)
    return [_Statement(node, ()) for node in (*simple, *inner) if name in _bound(node)]


def _head(node: ast.ClassDef) -> ast.ClassDef:
    head = copy.copy(node)
    head.body = []
    return head


def _is_data(node: ast.ClassDef) -> bool:
    words = " ".join(ast.unparse(each) for each in (*node.bases, *node.decorator_list))
    return any(word in words for word in ("Enum", "Flag", "NamedTuple", "dataclass", "attr", "define", "Model"))


def _narrowed(node: ast.stmt, name: str) -> ast.AST:
    """An import of several names, cut down to one, so that importing something else touches nothing."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return node
    narrowed = copy.copy(node)
    narrowed.names = [alias for alias in node.names if name in _bound(alias)]
    return narrowed


def _reads(top: ast.AST) -> Iterator[str]:
    hidden = _locals(top)
    for node in ast.walk(top):
        match node:
            case ast.Name(name, ast.Load()) if name not in hidden:
                yield name
            case ast.AugAssign(ast.Name(name)) if name not in hidden:
                yield name
            case ast.Attribute(value, attribute):
                yield f".{attribute}"
                if isinstance(value, ast.Name) and value.id not in hidden:
                    yield f"{value.id}.{attribute}"
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(str(attribute)), *_]):
                yield f".{attribute}"


def _locals(node: ast.AST) -> set[str]:
    """A function's own names, which hide those of the module. Its defaults and decorators are read outside it."""
    if not isinstance(node, Function):
        return set()
    own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    comprehended = {n for s in node.body for c in ast.walk(s) if isinstance(c, ast.comprehension) for n in _bound(c)}
    own |= {name for statement in node.body for name in _bound(statement)} - comprehended
    outer = [each for top in (node.args, *node.decorator_list) for each in ast.walk(top)]
    shared = {name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names}
    return own - shared - {each.id for each in outer if isinstance(each, ast.Name)}
