"""Small wrong versions of a Python file. Each keeps every line's number, so it can replace loaded code."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from importlib.util import decode_source
from itertools import accumulate
from typing import NamedTuple

from gate.source.spans import is_among, spans
from gate.source.syntax import parse

_SWAPS: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "-"),
    ast.Sub: ("-", "+"),
    ast.Mult: ("*", "+"),
    ast.Div: ("/", "*"),
    ast.FloorDiv: ("//", "*"),
    ast.Mod: ("%", "//"),
    ast.Pow: ("**", "*"),
    ast.LShift: ("<<", ">>"),
    ast.RShift: (">>", "<<"),
    ast.BitAnd: ("&", "|"),
    ast.BitOr: ("|", "&"),
    ast.BitXor: ("^", "|"),
    ast.Eq: ("==", "!="),
    ast.NotEq: ("!=", "=="),
    ast.Lt: ("<", "<="),
    ast.LtE: ("<=", "<"),
    ast.Gt: (">", ">="),
    ast.GtE: (">=", ">"),
    ast.Is: ("is", "is not"),
    ast.IsNot: ("is not", "is"),
    ast.In: ("in", "not in"),
    ast.NotIn: ("not in", "in"),
    ast.And: ("and", "or"),
    ast.Or: ("or", "and"),
}
_CHATTER = re.compile(r"(?:.*\.)?(?:print|warn|warning|debug|info|error|exception|log)")
# Evaluated once, when a function is defined, or never.
_INERT = ("annotation", "returns", "decorator_list", "args", "type_params", "pattern")


class Mutant(NamedTuple):
    """`lines` are those of its statement. A change outside any function needs the module imported again."""

    path: str
    definition: str
    kind: str
    line: int
    lines: range
    source: str
    diff: tuple[str, ...]
    at_import: bool


class _Edit(NamedTuple):
    kind: str
    start: int
    end: int
    text: bytes


def mutants_of(path: str, content: bytes, names: Collection[str], executed: Collection[int]) -> Iterator[Mutant]:
    """Of the executed statements in the named definitions, and of the module's constants that those read."""
    tree, whole = parse(content)
    if not whole:
        return
    text = _Text(decode_source(content).encode())
    read: set[str] = set()
    for span in spans(tree):
        if is_among(span.name, names) and any(line in executed for line in span.lines):
            read |= {node.id for node in ast.walk(span.node) if isinstance(node, ast.Name)}
            for node, lines in _nodes(span.node, span.lines):
                if any(line in executed for line in lines):
                    yield from text.mutants(node, path, span.name, lines, at_import=False)
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name in read or name in names or ("*" in names and not executed and not name.startswith("__")):
                    for node, lines in [(value, _lines(statement)), *_nodes(value, _lines(statement))]:
                        yield from text.mutants(node, path, name, lines, at_import=True)


def _lines(statement: ast.stmt) -> range:
    body = getattr(statement, "body", None)
    end = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or 0
    return range(statement.lineno, end + 1)


def _nodes(parent: ast.AST, lines: range) -> Iterator[tuple[ast.AST, range]]:
    """Messages and assertions are left alone: a test that does not check them is not the weaker for it."""
    for field, value in ast.iter_fields(parent):
        if field in _INERT and not isinstance(parent, ast.Call):
            continue
        for node in value if isinstance(value, list) else [value]:
            match node:
                case ast.Raise() | ast.Assert() | ast.JoinedStr() | ast.Expr(ast.Constant()):
                    continue
                case ast.Expr(ast.Call(callee)) if _CHATTER.fullmatch(ast.unparse(callee)):
                    continue
                case ast.AST():
                    own = _lines(node) if isinstance(node, ast.stmt) else lines
                    yield node, own
                    yield from _nodes(node, own)


class _Text:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._starts = [0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]

    def mutants(self, node: ast.AST, path: str, name: str, lines: range, *, at_import: bool) -> Iterator[Mutant]:
        old = self._source
        for kind, start, end, text in self._edits(node):
            missing = old.count(b"\n", start, end) - text.count(b"\n")
            text = b"(" + text + b"\n" * missing + b")" if missing else text
            new = old[:start] + text + old[end:]
            first, last = old.count(b"\n", 0, start), old.count(b"\n", 0, end)
            was, now = (each.decode().split("\n")[first : last + 1] for each in (old, new))
            pairs = [(a, b) for a, b in zip(was, now, strict=True) if a != b]
            diff = (*(f"- {a.strip()}" for a, _ in pairs[:3]), *(f"+ {b.strip()}" for _, b in pairs[:3] if b.strip()))
            if pairs:
                yield Mutant(path, name, kind, first + 1, lines, new.decode(), diff, at_import)

    def _span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        return self._starts[node.lineno - 1] + node.col_offset, self._starts[(node.end_lineno or 1) - 1] + (
            node.end_col_offset or 0
        )

    def _replaced(self, kind: str, node: ast.expr | ast.stmt, template: bytes) -> _Edit:
        start, end = self._span(node)
        return _Edit(kind, start, end, template.replace(b"@", self._source[start:end]))

    def _operator(self, operator: ast.AST, left: ast.expr, right: ast.expr) -> Iterator[_Edit]:
        if type(operator) in _SWAPS:
            old, new = _SWAPS[type(operator)]
            # Between two operands there is only the operator, brackets and comments.
            pattern = re.compile(b"#.*|(" + re.escape(old.encode()).replace(b"\\ ", b"[ \t]+") + b")")
            found = (
                each for each in pattern.finditer(self._source, self._span(left)[1], self._span(right)[0]) if each[1]
            )
            if at := next(found, None):
                yield _Edit("operator", *at.span(), new.encode())

    def _edits(self, node: ast.AST) -> Iterator[_Edit]:
        match node:
            case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
                yield from self._operator(operator, left, right)
            case ast.Compare(left, [comparison, *_], [right, *_]):
                yield from self._operator(comparison, left, right)
            case ast.BoolOp(connective, [left, right, *_]):
                yield from self._operator(connective, left, right)
            case ast.Constant(bool(value)):
                yield self._replaced("constant", node, b"False" if value else b"True")
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e15:
                yield self._replaced("constant", node, repr(number + 1).encode())
            case ast.Constant(str(text)):
                yield _Edit("constant", *self._span(node), ascii(f"{text}?").encode())
            case ast.If(test) | ast.IfExp(test) | ast.comprehension(ifs=[test, *_]):
                yield self._replaced("condition", test, b"not (@)")
            case ast.Return(ast.expr() as result) | ast.Yield(ast.expr() as result) if not isinstance(
                result, ast.Constant
            ):
                yield self._replaced("result", result, b"0")
                yield self._replaced("result", result, b"not (@)")
                yield from [self._replaced("result", result, b"-(@)")] * isinstance(
                    result, ast.BinOp | ast.Call | ast.Name
                )
            case ast.Expr(ast.Call() | ast.Await()) | ast.Assign([ast.Attribute() | ast.Subscript()]):
                yield self._replaced("statement", node, b"None")
