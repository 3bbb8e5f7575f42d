"""Which code decides what a Python definition does, so that a guard on it can tell when it has changed.

For `def fee(days): return days * RATE`, that is the function, anything that rebinds `fee`, and every statement that
gives `RATE` its value. Other functions that it calls need guards of their own.
"""

from __future__ import annotations

import ast
import copy
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gate.languages.model import Inputs, Module, Names, Stream
from gate.languages.python.syntax import Definition, Function, executed, parse

ANY = "*"  # It may bind any name, as `import *` and `globals()` do.
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_DYNAMIC = {"globals", "locals", "vars", "exec", "eval"}
_Owner = ast.Module | Definition


class PythonModule(Module):
    # Its syntax may be newer than the gate's Python.
    NEVER_PARSED = f"the gate runs on Python {platform.python_version()}, which cannot parse it"

    def __init__(self, content: bytes) -> None:
        self._tree, self.unparsed = parse(content)

    @cached_property
    def _dependencies(self) -> _Dependencies:
        return _Dependencies(self._tree)

    def whole(self) -> Stream:
        return _tokens([Part("", self._tree)])

    def reach(self, names: Names, other: PythonModule) -> dict[str, Stream] | None:
        if not names or (found := self._dependencies.of(names)) is None:
            return None
        # A subclass that comes or goes alters nothing for the others, so only those in both versions count.
        ours, theirs = (each._dependencies.overrides(names, found[""]) for each in (self, other))
        found = {label: ours[label] for label in ours if label in theirs} | found
        return {label: _tokens(parts) for label, parts in found.items()}

    def constants(self) -> list[str]:
        return list(dict.fromkeys(_constants(self._tree, "")))

    def inputs(self, names: Names) -> Inputs:
        found = (names and self._dependencies.of(names)) or {"": [Part("", node) for node in self._tree.body]}
        nodes: list[ast.AST] = []
        words = {""}
        for label, parts in found.items():  # Each comes after what reads it.
            if label.rpartition(".")[2] in words:
                nodes += [part.node for part in parts]
                words.update(name.lstrip(".") for part in parts for name in _reads(part.node, annotations=False))
        inner = [each for node in nodes for each in ast.walk(node)]
        imports = [each for each in inner if isinstance(each, ast.Import | ast.ImportFrom)]
        imported = {name for each in imports for name in _bound(each)}
        foreign = {alias.name.rpartition(".")[2] for each in imports for alias in each.names}
        sources = (each.module for each in imports if isinstance(each, ast.ImportFrom))
        modules = foreign | {name.rpartition(".")[2] if name else "." for name in sources}
        foreign |= {each.attr for each in inner if isinstance(each, ast.Attribute) and _root(each) in imported}
        if ANY in imported:
            foreign |= words.difference(self.constants())
        loading = [node for node in nodes if isinstance(node, ast.stmt) and _computes(node)]
        lines = {line for node in loading for line in range(node.lineno, (node.end_lineno or 0) + 1)}
        return Inputs(frozenset(words), frozenset(foreign), frozenset(modules), frozenset(lines))


def _constants(owner: ast.Module | ast.ClassDef, prefix: str) -> Iterator[str]:
    for node, _ in _flattened(owner.body, ()):
        if isinstance(node, ast.ClassDef):
            yield from _constants(node, f"{prefix}{node.name}.")
        elif _computes(node):
            stored = {each.id for each in executed(node) if isinstance(each, ast.Name)}
            yield from (prefix + name for name in _bound(node) if name in stored)


def _computes(statement: ast.stmt) -> bool:
    """Whether a statement may work out a value. A definition, an import and a bare `total: int` do not."""
    is_bare = isinstance(statement, ast.AnnAssign) and not statement.value
    return not is_bare and not isinstance(statement, Definition | ast.Import | ast.ImportFrom | ast.Pass)


def _tokens(parts: Sequence[Part]) -> Stream:
    """A tree as a stream, each piece with its line. No recursion: generated code nests deeply."""
    pending: list[tuple[object, int]] = [
        (item, getattr(part.node, "lineno", 0)) for part in reversed(parts) for item in (part.node, part.role)
    ]
    while pending:
        item, line = pending.pop()
        if isinstance(item, ast.AST):
            line = getattr(item, "lineno", line)
            yield type(item), line
            # `kind` is the `u` of u"text", which a formatter drops.
            values = (value for field, value in ast.iter_fields(item) if field not in ("kind", "type_comment"))
            pending += ((value, line) for value in reversed(list(values)))
        elif isinstance(item, list):
            pending.append(("end", 0))
            pending += ((each, line) for each in reversed(_meaningful(item)))
        else:
            yield (type(item), item), line


def _meaningful(items: list[object]) -> list[object]:
    """Docstrings and `pass` do nothing, and a formatter may turn `del (a, b)` into `del a, b`."""
    kept: list[object] = []
    for item in items:
        match item:
            case ast.Expr(ast.Constant()) | ast.Pass():
                continue
            case ast.Tuple(elts, ast.Del()):
                kept += elts
            case _:
                kept.append(item)
    return kept


class Part(NamedTuple):
    """A piece of code that a definition depends on. `role` says how: as a `statement`, as the test of an `if`..."""

    role: str
    node: ast.AST


class _Statement(NamedTuple):
    node: ast.stmt
    heads: tuple[Part, ...]

    def defines(self, name: str) -> bool:
        return isinstance(self.node, Definition) and self.node.name == name

    def parts(self, name: str) -> list[Part]:
        """An import of several names is cut down to one, so that importing something else touches nothing."""
        node = self.node
        if isinstance(node, ast.Import | ast.ImportFrom):
            node = copy.copy(node)
            node.names = [alias for alias in node.names if name in _bound(alias)]
        return [*self.heads, Part("statement", node)]


class _Dependencies:
    """The code that decides what a definition does: itself, its rebindings, and the constants that it reads."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._bodies: dict[_Owner, dict[str, list[_Statement]]] = {}
        self._heads = dict(_flattened(tree.body, ()))
        self._callable = _by_call(self._heads)
        self._globals: dict[str, list[Part]] = defaultdict(list)
        for function in (node for node in ast.walk(tree) if isinstance(node, Function)):
            if shared := _declared_global(function):
                for statement in function.body:
                    for name in shared.intersection(_bound(statement)):
                        self._globals[name].append(Part("global", statement))

    def of(self, names: Sequence[str]) -> dict[str, list[Part]] | None:
        """The definition under "", then each name that it reads. None if the file does not bind it."""
        own = self._unnamed(names[0])
        owners: list[_Owner] = [self._tree]
        classes: list[ast.ClassDef] = []
        for name, member in zip(names, (*names[1:], None), strict=True):
            statements = [each for owner in owners for each in self._body(owner).get(name, ())]
            if not any(name in _bound(node) for node, _ in statements):
                return None
            owners = [node for node, _ in statements if isinstance(node, Definition) and node.name == name]
            classes += [owner for owner in owners if isinstance(owner, ast.ClassDef)]
            is_function = any(isinstance(owner, Function) for owner in owners)
            for each in statements:
                if member and isinstance(each.node, ast.ClassDef) and each.defines(name):
                    own += [*each.heads, _head(each.node)]
                elif name in _bound(each.node) or (
                    _sets(each.node, member) if member else not (is_function and _only_hands_on(each.node, name))
                ):
                    own += each.parts(name)
            if is_function:
                break  # An inner function depends on the whole of the one around it.
        return {"": own, **self._read_by(own, classes), "__future__": self._futures()}

    def _body(self, owner: _Owner) -> dict[str, list[_Statement]]:
        """The statements of a module or a class, by the names that each binds or may alter."""
        if owner not in self._bodies:
            body = self._bodies[owner] = {}
            statements = list(_flattened(owner.body, ()))
            assigned = {
                name for node, _ in statements if isinstance(node, ast.Assign | ast.AnnAssign) for name in _bound(node)
            }
            for statement in statements:
                node = statement.node
                by_calls = self._altered_by_makers(node) if owner is self._tree else ()
                filled = (name for name in by_calls if name in assigned or name in self._globals)
                for name in dict.fromkeys((*_bound(node), *_altered(node), *filled)):
                    body.setdefault(name, []).append(statement)
        return self._bodies[owner]

    def _unnamed(self, name: str) -> list[Part]:
        """What may rebind a name without naming it at the top level: `import *` after it, `globals()`, `global`."""
        module = self._body(self._tree)
        first = min((node.lineno for node, _ in module.get(name, ())), default=0)
        later = [each for each in module.get(ANY, ()) if each.node.lineno > first]
        return [*(part for each in later for part in each.parts(ANY)), *self._globals.get(name, ())]

    def _futures(self) -> list[Part]:
        imports = [node for node in self._tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
        return [Part("import", alias) for node in imports for alias in node.names if alias.name != "annotations"]

    def _read_by(self, parts: list[Part], classes: list[ast.ClassDef]) -> dict[str, list[Part]]:
        """Types are not known, so an attribute may be that of any class that the code leads to."""
        found: dict[str, list[Part]] = defaultdict(list)
        seen: set[tuple[_Owner, str]] = set()
        mentioned: set[str] = set()
        while parts:
            names = [name for part in parts for name in _reads(part.node)]
            mentioned.update(name.lstrip(".") for name in names)
            wanted: list[tuple[_Owner, str]] = [(self._tree, name) for name in names if not name.startswith(".")]
            wanted += [(owner, name) for owner in classes for name in sorted(mentioned)]
            parts = []
            for owner, name in wanted:
                if (owner, name) not in seen:
                    seen.add((owner, name))
                    if more := list(self._constant(owner, name)):
                        found[f"{owner.name}.{name}" if isinstance(owner, ast.ClassDef) else name] += more
                        parts += more
                        defined = (node for node, _ in self._body(owner).get(name, ()))
                        classes = [*classes, *(node for node in defined if isinstance(node, ast.ClassDef))]
        return found

    def _constant(self, owner: _Owner, name: str) -> Iterator[Part]:
        """What decides the value of a name of the module, or of a class."""
        statements = self._body(owner).get(name, [])
        if isinstance(owner, ast.ClassDef):
            outside = self._body(self._tree).get(owner.name, ())
            statements = [*statements, *(each for each in outside if _sets(each.node, name))]
        else:
            yield from self._unnamed(name)
        is_definition = any(each.defines(name) for each in statements)
        for each in statements:
            node = each.node
            if isinstance(node, ast.ClassDef) and each.defines(name):
                yield from (*each.heads, _head(node), *_fields(node))
            elif each.defines(name):
                yield Part(name, ast.Pass())  # Another function needs a guard of its own, but it must exist.
            elif name in _bound(node) or (not isinstance(node, Definition) and (not is_definition or _sets(node))):
                yield from each.parts(name)
                for function in self._makers(node):
                    yield from (*self._heads.get(function, ()), Part("maker", function))

    def _makers(self, statement: ast.stmt) -> list[Function]:
        """The functions that a statement runs. In `RATES = load_rates()`, `load_rates` is a part of the value."""
        found: dict[Function, None] = {}
        pending = [statement]
        for inner in pending:
            for function in (each for name in _called(inner) for each in self._callable.get(name, ())):
                if function not in found:
                    found[function] = None
                    pending += function.body
        return list(found)

    def _altered_by_makers(self, statement: ast.stmt) -> Iterator[str]:
        """The module's names that those functions may rebind or alter."""
        for function in () if isinstance(statement, Definition) else self._makers(statement):
            own = _bound_in(function)
            yield from sorted(_declared_global(function) & own)
            yield from (name for inner in function.body for name in _altered(inner) if name not in own)

    def overrides(self, names: Sequence[str], own: Sequence[Part]) -> dict[str, list[Part]]:
        """The constants with which this file's subclasses override those that a method, `own`, reads."""
        family = {names[0]}
        read = {name[1:] for part in own for name in _reads(part.node) if name[0] == "."}
        found = {}
        for node in self._heads if names[1:] else ():
            if isinstance(node, ast.ClassDef) and any(family.intersection(_reads(base)) for base in node.bases):
                family.add(node.name)
                for name in sorted(read.intersection(self._body(node))):
                    found[f"{node.name}.{name}"] = list(self._constant(node, name))
        return found


def _called(statement: ast.stmt) -> Iterator[str]:
    for node in executed(statement):
        match node:
            case ast.Call(ast.Name() | ast.Attribute(ast.Name()) as callee):
                yield ast.unparse(callee)


def _by_call(statements: Iterable[ast.stmt]) -> dict[str, list[Function]]:
    """A file's functions, by what a call would name: `load`, `Config` or `Config.load`."""
    found = defaultdict(list)
    for node in statements:
        if isinstance(node, Function):
            found[node.name].append(node)
        elif isinstance(node, ast.ClassDef):
            for method in (each for each in node.body if isinstance(each, Function)):
                found[node.name if method.name in _CONSTRUCTORS else f"{node.name}.{method.name}"].append(method)
    return found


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


def _head(node: ast.ClassDef) -> Part:
    head = copy.copy(node)
    head.body = []
    return Part("class", head)


def _fields(node: ast.ClassDef) -> list[Part]:
    """An enum's members and a dataclass's defaults take effect without being named."""
    words = " ".join(ast.unparse(each) for each in (*node.bases, *node.decorator_list))
    if not any(word in words for word in ("Enum", "Flag", "NamedTuple", "dataclass", "attr", "define", "Model")):
        return []
    return [Part("member", member) for member in node.body if not isinstance(member, Function | ast.Expr | ast.Pass)]


def _bound(statement: ast.AST) -> Iterator[str]:
    comprehended: set[ast.AST] = set()  # A comprehension keeps its variables to itself.
    for node in executed(statement):
        match node:
            case ast.comprehension(target):
                comprehended.update(ast.walk(target))
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchAs(_, str(name)) if node not in comprehended:
                yield name
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.alias(name, asname):
                yield asname or name.partition(".")[0]


def _altered(statement: ast.AST) -> Iterator[str]:
    """The names whose values a statement may change in place."""
    for node in executed(statement):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                yield _root(node)
            case ast.Call(ast.Name(name)) if name in _DYNAMIC:
                yield ANY
            case ast.Expr(ast.Call(callee, arguments)):
                # A call made for its effect may alter its receiver or its arguments.
                yield from map(_root, [callee, *arguments] if isinstance(callee, ast.Attribute) else arguments)
            case ast.Call(ast.Attribute(owner, "pop" | "popitem" | "setdefault")):
                yield _root(owner)
            case ast.Attribute(owner, "register"):  # `@area.register` adds a case to `area`.
                yield _root(owner)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute) and node.attr == "modules":
            return ANY
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _sets(statement: ast.AST, attribute: str | None = None) -> bool:
    """Whether a statement assigns to an attribute of this name, or of any name."""
    for node in executed(statement):
        match node:
            case ast.Attribute(_, name, ast.Store() | ast.Del()) if attribute in (None, name):
                return True
            case ast.Call(ast.Name("setattr" | "delattr"), [_, given, *_]):
                if attribute is None or not isinstance(given, ast.Constant) or given.value == attribute:
                    return True
    return False


def _only_hands_on(statement: ast.stmt, name: str) -> bool:
    """Whether a statement does no more with a name than pass it, as `atexit.register(close)` does."""
    match statement:
        case ast.Expr(ast.Call(callee)):
            return _root(callee) != name and not _sets(statement)
    return False


def _reads(top: ast.AST, *, annotations: bool = True) -> Iterator[str]:
    """The names that code takes from outside itself, and as `.name` the attributes that it reads of anything."""
    pending: list[tuple[ast.AST, frozenset[str]]] = [(top, frozenset())]
    while pending:
        node, hidden = pending.pop()
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)) if name not in hidden:
                yield name
            case ast.Attribute(_, name) | ast.Call(ast.Name("getattr" | "hasattr"), [_, ast.Constant(str(name)), *_]):
                yield f".{name}"
        types = () if annotations else (getattr(node, "annotation", None), getattr(node, "returns", None))
        children = [each for each in ast.iter_child_nodes(node) if each not in types]
        if isinstance(node, Function):
            # Its own names hide the module's in its body, but not in its defaults and decorators.
            inside = hidden.union(_bound_in(node)) - _declared_global(node)
            pending += ((each, inside if isinstance(each, ast.stmt) else hidden) for each in children)
        else:
            pending += ((each, hidden) for each in children)


def _bound_in(function: Function) -> set[str]:
    arguments = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    return arguments.union(*map(_bound, function.body))


def _declared_global(function: Function) -> set[str]:
    nodes = (node for statement in function.body for node in executed(statement))
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
