"""A `Mutator` for the languages that tree-sitter reads. A language says what may be edited, and this finds where."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile
from typing import ClassVar, cast

from tree_sitter import Node

from gate.languages.catalog import language_of
from gate.languages.model import names_in
from gate.languages.mutants import SWAPS, Edit, Mutator, Piece, is_among
from gate.languages.trees import nodes
from gate.languages.trees.definitions import Definition, TreeModule
from gate.languages.trees.nodes import field, parts, text

_BLOCKS = ("block", "statement_block", "statement_list")
_INNER_FIELDS = ("body", "consequence")
_TYPE_LIMITS = {1 << bits for bits in (7, 8, 15, 16, 31, 32)}
_PLAIN_NAME = re.compile(r"[\w$#]+")


class TreeMutator(Mutator):
    FUNCTIONS: ClassVar[Collection[str]]
    """The types of node that have a `body` which runs only when it is called."""
    SWAPS: ClassVar[Mapping[str, str]] = SWAPS

    def edits(self, path: str, node: Node) -> Iterator[Edit]:
        """The language's own ways to make this node wrong. Operators and literals are dealt with here."""
        raise NotImplementedError

    def inside(self, node: Node) -> list[Node]:
        """The children that are worth mutating. Types are not, and nor is the wording of errors and logs."""
        raise NotImplementedError

    def is_named(self, name: str, guards: Collection[str]) -> bool:
        """A guard may write a method as `(*Cart).Total`, or leave its class out."""
        wanted = [each if each == "*" else ".".join(names_in(each)) for each in guards]
        return is_among(name, wanted) or any(name.endswith(f".{each}") for each in wanted)

    def pieces(self, path: str, source: bytes, executed: Collection[int]) -> Iterator[Piece]:
        """Only the lines of a function's body are `working`. The others run on loading, whichever test follows."""
        language = language_of(path)
        assert language is not None
        definitions = cast(TreeModule, language.parser.module(path, source)).definitions
        for definition in definitions:
            for body in self._bodies(definition):
                words = (text(node) for node in nodes.walk(body) if node.type.endswith("identifier"))
                edits = self._edits_in(path, body, into_functions=True)
                yield Piece(_name(definition), "function", edits, _working_lines(body), words)
        for definition in (each for each in definitions if not each.members):
            value = field(definition.nodes[-1], "value") or field(definition.nodes[-1], "right")
            is_constant = definition.kind == "value" and definition.names
            edits = self._edits_in(path, value, into_functions=False) if value and is_constant else iter(())
            yield Piece(_name(definition), "constant", edits, shown=definition.lines)

    def function_around(self, node: Node) -> Node | None:
        return next((each for each in nodes.upwards(node.parent) if each.type in self.FUNCTIONS), None)

    def _bodies(self, definition: Definition) -> Iterator[Node]:
        """The bodies of a definition's outermost functions. An object of methods has several, and a number has none."""
        runs_on_loading = definition.kind == "statement" and definition.nodes[-1].type in self.FUNCTIONS  # Go's `init`
        pending = [] if runs_on_loading else list(reversed(definition.nodes))
        while pending:
            node = pending.pop()
            if node.type in self.FUNCTIONS and (body := field(node, "body")):
                yield body
            elif node not in definition.members:
                pending += reversed(node.named_children)

    def _edits_in(self, path: str, top: Node, *, into_functions: bool) -> Iterator[tuple[Edit, range]]:
        pending = [(top, _head_lines(top))]
        while pending:
            node, lines = pending.pop()
            if node.type == "ERROR" or (node.type in self.FUNCTIONS and not into_functions):
                continue
            if node.type.endswith(("_statement", "_declaration")):
                lines = _head_lines(node)
            yield from ((edit, lines) for edit in (*self._common_edits(node), *self.edits(path, node)))
            if not nodes.is_string(node):
                pending += ((child, lines) for child in reversed(self.inside(node)))

    def _common_edits(self, node: Node) -> Iterator[Edit]:
        operator = field(node, "operator")
        if operator and field(node, "right") and operator.type in self.SWAPS:
            if not (operator.type in ("+", "+=") and joins_text(node)):
                yield replaced("operator", operator, self.SWAPS[operator.type])
        elif node.type in ("true", "false"):
            yield replaced("constant", node, "false" if node.type == "true" else "true")
        elif node.type in ("number", "int_literal", "float_literal"):
            if wrong := _wrong_number(text(node)):
                yield replaced("constant", node, wrong)
        elif nodes.is_string(node):
            yield Edit("constant", node.end_byte - 1, node.end_byte - 1, b"?")


def replaced(kind: str, node: Node, template: str) -> Edit:
    """`@` in the template stands for the node's own text. Every line after it keeps its number."""
    old = node.text or b""
    new = template.encode().replace(b"@", old)
    if missing := b"\n" * (old.count(b"\n") - new.count(b"\n")):
        new = new + missing if kind == "statement" else b"(" + missing + new + b")"
    before = node.prev_sibling
    if before and before.end_byte == node.start_byte and before.type.isalpha() and not before.is_named:
        new = b" " + new  # `return[1]` needs no space, and `return0` does.
    return Edit(kind, node.start_byte, node.end_byte, new)


def joins_text(node: Node) -> bool:
    """Whether a string is among the operands of a chain such as `a + b + "c"`."""
    pending = [node]
    while pending:
        each = pending.pop()
        if nodes.is_string(each):
            return True
        if each == node or each.type in ("binary_expression", "expression_list"):
            pending += parts(each)
    return False


def _wrong_number(number: str) -> str | None:
    """The number next to this one. None for a rare form, such as `1e9`, `2i` or `0755`."""
    digits = number.replace("_", "")
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,12}", digits):
        return hex(_beside(int(digits, 16)))
    if whole := re.fullmatch(r"(0|[1-9][0-9]{0,14})(\.[0-9]*|n)?", digits):
        return f"{_beside(int(whole[1]))}{whole[2] or ''}"
    return None


def _beside(number: int) -> int:
    """One more than 255 would not fit in Go's `byte`."""
    return number - 1 if number + 1 in _TYPE_LIMITS else number + 1


def _name(definition: Definition) -> str:
    """A member with a computed name, such as `[Symbol.iterator]`, goes by that of its class."""
    return ".".join(takewhile(_PLAIN_NAME.fullmatch, definition.names)) or "*"


def _working_lines(body: Node) -> range:
    """The lines from a body's first statement to its last. The line that opens it may also run on loading."""
    inner = (parts(body) if body.type in _BLOCKS else None) or [body]
    return range(nodes.line(inner[0]), nodes.end_line(inner[-1]) + 1)


def _head_lines(statement: Node) -> range:
    """The lines of a statement, without those of the block under an `if` or a loop."""
    inner = next(filter(None, (field(statement, name) for name in _INNER_FIELDS)), None)
    return range(nodes.line(statement), (nodes.line(inner) if inner else nodes.end_line(statement)) + 1)
