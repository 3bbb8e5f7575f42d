"""Parses a file with tree-sitter, and reads the nodes of its syntax tree. Nothing here recurses: code nests deeply."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING

from gate.errors import MissingParser

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_STRINGS = frozenset(
    "string template_string string_literal interpreted_string_literal raw_string_literal "
    "multiline_string_literal".split()
)
_BYTES_PER_BYTE = 200  # of a tree, for dense code
_ESCAPE = r"(?s)\\(u\{[0-9a-fA-F]{1,5}\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)"
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


@cache
def _grammar(name: str) -> Language:
    wheel = "typescript" if name == "tsx" else name
    try:
        from tree_sitter import Language

        module = import_module(f"tree_sitter_{wheel}")
        return Language(getattr(module, f"language_{name}" if wheel == "typescript" else "language")())
    except (ImportError, ValueError) as error:
        raise MissingParser(f"the grammar tree-sitter-{wheel} ({error})") from error


@lru_cache(maxsize=2)  # A file's outline and its bodies share one tree.
def parse(grammar: str, content: bytes) -> Node:
    """The root of a file's tree. What does not parse is in ERROR nodes, and the rest is still there."""
    language = _grammar(grammar)
    from tree_sitter import Parser

    source = content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n") + "\n"
    bytes(_BYTES_PER_BYTE * len(content))  # Raises MemoryError, where tree-sitter would crash for want of memory.
    return Parser(language).parse(source.encode("utf-8", "backslashreplace")).root_node


def error_line(root: Node) -> int | None:
    """The first line that does not parse."""
    if not root.has_error:
        return None
    node = root
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    return line(node)


def copy(node: Node) -> Node:
    """The same node, as a new object. A node keeps the children that it is asked for, so asking a copy saves memory."""
    return node.walk().node or node


def line(node: Node) -> int:
    return node.start_point[0] + 1


def end_line(node: Node) -> int:
    return node.end_point[0] + 1


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def is_comment(node: Node) -> bool:
    return node.type.endswith("comment")


def is_string(node: Node) -> bool:
    return node.is_named and node.type in _STRINGS


def parts(node: Node | None, *types: str) -> list[Node]:
    """A node's children without punctuation and comments, or only those of some types."""
    children = copy(node).named_children if node else []
    return [child for child in children if (child.type in types if types else not is_comment(child))]


def walk(root: Node) -> Iterator[Node]:
    """A node and all the named nodes in it, in the order of the file."""
    pending = [copy(root)]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.named_children)


def upwards(node: Node | None) -> Iterator[Node]:
    """A node, its parent, and so on up to the root."""
    while node:
        yield node
        node = node.parent


def string(node: Node) -> str | None:
    """The value of a string literal. What it interpolates stays as it is written."""
    if not is_string(node):
        return None
    inside = text(node)[1:-1]
    return inside if node.type == "raw_string_literal" else re.sub(_ESCAPE, _unescaped, inside)


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:].strip("{}"), 16)) if len(code) > 1 else _ESCAPED.get(code, code)


def tokens(nodes: Iterable[Node], without: Collection[Node] = (), keep: Collection[str] = ()) -> list[str]:
    """Words, strings and signs, without comments or the punctuation and quotes that formatters disagree on."""
    found = []
    pending = [copy(node) for node in nodes][::-1]
    while pending:
        node = pending.pop()
        if node in without or is_comment(node):
            continue
        if is_string(node):
            found.append(f'"{string(node)}"')
        elif node.child_count:
            pending += reversed(node.children)
        elif (word := text(node).strip()) not in ("", ",", ";") or word in keep:
            found.append(word)
    return found


def first_name(node: Node | None) -> str:
    """The first identifier in a node: `rates` in `rates.eu[0]`."""
    names = (each for each in walk(node) if each.type.endswith("identifier") and not each.child_count) if node else None
    return text(next(names, None)) if names else ""


def call(node: Node) -> tuple[str, str, list[Node]]:
    """The receiver, the function's name and the arguments. All are empty if this is no call."""
    if node.type not in ("call_expression", "method_invocation") or not (given := parts(node, *ARGUMENTS)):
        return "", "", []
    arguments = parts(given[0])
    if given[0].type == "value_arguments":  # Kotlin wraps each, with the name that it may have.
        arguments = [value for each in arguments for value in parts(each)[-1:]]
    if node.type == "method_invocation":
        return text(field(node, "object")), text(field(node, "name")), arguments
    callee = unwrapped(parts(node)[0])
    if callee.type in MEMBERS and len(inner := parts(callee)) > 1:
        return text(unwrapped(inner[0])), text(inner[-1]), arguments
    return "", text(callee), arguments


def branches(choice: Node) -> list[Node]:
    """What comes after the condition of an `if`: the branch that it takes, and then any `else`."""
    condition = field(choice, "condition")
    return [each for each in parts(choice) if each.start_byte >= condition.end_byte] if condition else []


ARGUMENTS = ("arguments", "argument_list", "value_arguments")
MEMBERS = frozenset(
    "member_expression selector_expression field_access navigation_expression field_expression "
    "scoped_identifier".split()
)
IFS = ("if_statement", "if_expression")
LOOPS = frozenset(
    "for_statement for_in_statement enhanced_for_statement while_statement for_expression while_expression".split()
)
CATCHES = ("catch_clause", "catch_block")
CASES = frozenset(
    "switch_case switch_default expression_case default_case type_case communication_case when_entry switch_rule "
    "switch_block_statement_group".split()
)
_CHOICES = (*IFS, "ternary_expression")
_SWITCHES = ("switch_statement", "expression_switch_statement", "switch_expression", "when_expression")
_BLOCKS = ("block", "statement_block")


def governing(node: Node, top: Node) -> list[list[str]]:
    """The tokens of each condition between `top` and a node inside it, outermost first."""
    found = []
    in_subtest = False
    while node != top and (parent := node.parent):
        in_subtest = in_subtest or node.type == "func_literal"
        # Go's loop over a table of subtests is no condition: a skip inside takes every row.
        if not (in_subtest and parent.type in LOOPS) and (head := _head(parent, node)):
            found.append(head)
        node = parent
    return found[::-1]


def _head(parent: Node, child: Node) -> list[str]:
    if parent.type in _CHOICES and (condition := field(parent, "condition")):
        if child.start_byte < condition.end_byte:
            return []
        head = tokens(filter(None, (field(parent, "initializer"), unwrapped(condition))))
        return head if child in branches(parent)[:1] else negated(head)
    if parent.type == "binary_expression" and child == field(parent, "right"):
        left = tokens(parts(parent)[:1])
        return {"&&": left, "||": negated(left), "??": negated(left)}.get(text(field(parent, "operator")), [])
    if parent.type in CASES or parent.type in CATCHES:
        label = parent.children[:1] if parent.type.endswith(("default", "default_case")) else parts(parent)[:1]
        return ["case", *tokens(each for each in label if each != child)]
    if parent.type in LOOPS:
        return tokens(each for each in parent.children if each.end_byte <= child.start_byte)
    if parent.type in _SWITCHES:
        subject = parts(parent)[0]
        return tokens([subject]) if subject != child and subject.type not in CASES else []
    return []


def negated(condition: list[str]) -> list[str]:
    return ["!", *condition] if len(condition) == 1 else ["!", "(", *condition, ")"]


def unwrapped(node: Node) -> Node:
    while node.type in ("parenthesized_expression", "await_expression") and parts(node):
        node = parts(node)[0]
    return node


def statement_of(mark: Node) -> Node:
    """The code that is there only for a mark: its statement, and an `if` that holds nothing else."""
    node = mark
    while (parent := node.parent) and _holds_only(parent, node):
        node = parent
    return node


def _holds_only(parent: Node, child: Node) -> bool:
    if parent.type in _CHOICES:
        return child == parts(parent)[-1] and not any(each.type.startswith("else") for each in parent.children)
    if parent.type in _BLOCKS:  # A test's own body stays, even when it is empty.
        return parts(parent) == [child] and parent.parent is not None and parent.parent.type in _CHOICES
    return parts(parent) == [child] and parent.type in ("expression_statement", "statement_list", "object")


def comment_above(node: Node) -> str:
    """The comment that touches a declaration from above, without its markers, tags and directives."""
    lines: list[str] = []
    while (above := node.prev_named_sibling) and above.end_point[0] >= node.start_point[0] - 1:
        if is_comment(above):
            lines[:0] = text(above).splitlines()
        elif above.type != "attribute_item":  # Rust's `#[test]` stands between the two.
            break
        node = above
    kept = (line for line in lines if not re.match(r"\s*(//\w+:\w|[/*]+\s*@)", line))
    return "\n".join(re.sub(r"\*+/\s*$|^\s*[/*]+", "", line) for line in kept)
