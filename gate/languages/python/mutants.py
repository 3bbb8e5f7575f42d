"""Small wrong versions of a Python file. Each keeps every line's number, so it can replace loaded code."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from importlib.util import decode_source
from itertools import accumulate

from gate.languages.mutants import SWAPS, Edit, Mutator, Piece
from gate.languages.python.syntax import Function, lines_of, parse

_SWAPS = {
    **SWAPS,
    **{old + sign: new + sign for old, new in (("//", "*"), ("%", "//"), ("**", "*")) for sign in ("", "=")},
    "is": "is not",
    "is not": "is",
    "in": "not in",
    "not in": "in",
    "and": "or",
    "or": "and",
}
_OPERATOR = re.compile(rb"#.*|([-+*/%<>=!&|^@]+|[a-z]+(?:[ \t]+[a-z]+)?)")
_FILLED = ast.JoinedStr | ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp
_OF_ANY_TYPE = ast.Call | ast.Name | ast.Attribute | ast.Subscript
_TIDYING = {"strip", "lstrip", "rstrip", "lower", "upper", "title", "casefold", "capitalize", "copy"}
_CHATTER = re.compile(r"(?:.*\.)?(?:print|warn|warning|debug|info|error|exception|log)")
# Evaluated once, when a function is defined, or never.
_INERT = ("annotation", "returns", "decorator_list", "args", "type_params", "pattern")
_CODING = re.compile(r"\A((?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")


def functions_in(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Functions and methods, with their dotted names. An inner function is part of the one around it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from functions_in(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from functions_in(child, prefix)


class PythonMutator(Mutator):
    def source(self, content: bytes) -> bytes:
        """A mutant is saved as UTF-8, whatever its original was."""
        try:
            return _CODING.sub(r"\1utf-8", decode_source(content)).encode()
        except (SyntaxError, ValueError, LookupError):
            return content  # It will not parse either.

    def pieces(self, path: str, source: bytes, executed: Collection[int]) -> Iterator[Piece]:
        tree, text = parse(source)[0], _Text(source)
        unnamed = set(range(1, source.count(b"\n") + 2))  # Generated code may claim lines past the end.
        for name, function in functions_in(tree):
            unnamed.difference_update(lines := lines_of(function))
            words = (getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(function))
            yield Piece(name, "function", text.edits(_in_function(function, executed)), lines, words, lines)
        outside = list(_outside_functions(tree, ""))
        for name, statement in outside:
            if name:  # A lambda goes by the constant that holds it.
                lines = _lines(statement)
                working = lines if any(isinstance(node, ast.Lambda) for node in ast.walk(statement)) else ()
                unnamed.difference_update(working)
                is_special = name.rpartition(".")[2].startswith("__")
                yield Piece(name, "constant", () if is_special else text.edits(_nodes(statement, lines)), working)
        script = ast.Module([statement for _, statement in outside], [])
        yield Piece("*", "script", text.edits(_nodes(script, range(0))), unnamed)


def _in_function(function: Function, executed: Collection[int]) -> Iterator[tuple[ast.AST, range]]:
    """The `_nodes` of a function. If its last known line awaits, the lines after it count as part of that one.

    Under Python 3.11, coverage.py loses the rest of a coroutine once an exception has been thrown into it.
    """
    last = max(line for line in lines_of(function) if line in executed)
    is_lost = any(isinstance(node, ast.Await) and node.lineno == last for node in ast.walk(function))
    for node, lines in _nodes(function, lines_of(function)):
        yield node, range(last, lines.stop) if is_lost and lines.start > last else lines


def _outside_functions(owner: ast.Module | ast.ClassDef, prefix: str) -> Iterator[tuple[str, ast.stmt]]:
    """The statements of a module and its classes, each with the name that it assigns, if any."""
    for statement in owner.body:
        match statement:
            case ast.ClassDef(name):
                yield from _outside_functions(statement, f"{prefix}{name}.")
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                yield prefix + name, statement
            case _ if not any(isinstance(node, Function) for node in ast.walk(statement)):
                yield "", statement


def _lines(statement: ast.stmt) -> range:
    """The lines of a statement, without those of the block under an `if` or a loop."""
    inner = [statement.cases[0].pattern] if isinstance(statement, ast.Match) else getattr(statement, "body", None)
    end = max(inner[0].lineno - 1, statement.lineno) if inner else statement.end_lineno or 0
    return range(statement.lineno, end + 1)


def _nodes(parent: ast.AST, lines: range) -> Iterator[tuple[ast.AST, range]]:
    """The nodes that may be mutated, each with its statement's lines. Assertions and messages are left alone."""
    for field, value in ast.iter_fields(parent):
        if field in _INERT and not isinstance(parent, ast.Call):
            continue
        for node in value if isinstance(value, list) else [value]:
            match node:
                case ast.Assert() | ast.JoinedStr() | ast.Expr(ast.Constant()):
                    continue
                case ast.Raise():
                    yield node, _lines(node)
                case ast.Expr(ast.Call(callee)) if _CHATTER.fullmatch(ast.unparse(callee)):
                    yield node, _lines(node)
                case ast.AST():
                    own = _lines(node) if isinstance(node, ast.stmt) else lines
                    yield node, own
                    yield from _nodes(node, own)


def _joins_text(node: ast.expr) -> bool:
    parts = ast.walk(node) if isinstance(node, ast.BinOp) else ()
    return any(isinstance(part, ast.Constant) and isinstance(part.value, str) for part in parts)


class _Text:
    """A file's source, and the edits that make each of its nodes wrong."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._starts = [0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]

    def _span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        first, last = self._starts[node.lineno - 1], self._starts[(node.end_lineno or 1) - 1]
        return first + node.col_offset, last + (node.end_col_offset or 0)

    def _replaced(self, kind: str, node: ast.expr | ast.stmt, template: bytes) -> Edit:
        start, end = self._span(node)
        return Edit(kind, start, end, template.replace(b"@", self._source[start:end]))

    def _operator(self, left: ast.expr, right: ast.expr) -> Iterator[Edit]:
        # Between two operands there is only the operator, brackets and comments.
        found = [
            each for each in _OPERATOR.finditer(self._source, self._span(left)[1], self._span(right)[0]) if each[1]
        ]
        if len(found) == 1 and (new := _SWAPS.get(" ".join(found[0][1].decode().split()))):
            yield Edit("operator", *found[0].span(), new.encode())

    def edits(self, nodes: Iterable[tuple[ast.AST, range]]) -> Iterator[tuple[Edit, range]]:
        for node, lines in nodes:
            yield from ((self._fitted(edit), lines) for edit in self._edits(node))

    def _fitted(self, edit: Edit) -> Edit:
        """The edit, padded so that no line moves and no two words run together."""
        kind, start, end, text = edit
        if missing := self._source.count(b"\n", start, end) - text.count(b"\n"):
            text = b"(" + text + b"\n" * missing + b")"
        if kind != "operator" or text.isalpha():  # `return[1]` and `1if` need no space, and `return0` does.
            if self._source[start - 1 : start].isalpha():
                text = b" " + text
            if self._source[end : end + 1].isalpha():
                text += b" "
        return edit._replace(text=text)

    def _edits(self, node: ast.AST) -> Iterator[Edit]:
        match node:
            case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
                yield from self._operator(left, right)
            case ast.Compare(left, _, [right, *_]) | ast.BoolOp(_, [left, right, *_]):
                yield from self._operator(left, right)
            case ast.Constant(bool(value)):
                yield self._replaced("constant", node, b"False" if value else b"True")
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e15:
                yield self._replaced("constant", node, repr(number + 1).encode())
            case ast.Constant(str(text)):
                yield Edit("constant", *self._span(node), ascii(f"{text}?").encode())
            case ast.If(test) | ast.IfExp(test) | ast.comprehension(ifs=[test, *_]):
                yield self._replaced("condition", test, b"not (@)")
            case ast.Return(ast.Constant()) | ast.Yield(ast.Constant()) | ast.Lambda(body=ast.Constant()):
                pass
            case ast.Return(ast.expr() as result) | ast.Yield(ast.expr() as result) | ast.Lambda(body=result):
                if not isinstance(result, _FILLED):
                    yield self._replaced("result", result, b"0")
                # An empty value of the same type reaches an assertion that a number would only crash.
                if isinstance(result, _FILLED | _OF_ANY_TYPE) or _joins_text(result):
                    yield self._replaced("result", result, b"type(@)()")
                yield self._replaced("result", result, b"not (@)")
                if isinstance(result, ast.BinOp | ast.Call | ast.Name):
                    yield self._replaced("result", result, b"-(@)")
            case ast.Call(ast.Attribute(owner, name), [], []) if name in _TIDYING:
                start, end = self._span(owner)
                yield Edit("call", *self._span(node), b"(%b)" % self._source[start:end])
            case ast.Raise() | ast.Expr(ast.Call() | ast.Await()) | ast.Assign([ast.Attribute() | ast.Subscript()]):
                yield self._replaced("statement", node, b"None")


MUTATOR = PythonMutator()
