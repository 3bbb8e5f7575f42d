"""Rewrites a test file so that the tests under study run: `it.skip(` becomes `it     (`. Deliberate skips stay."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gate.lab.runners.runner import silencing_marks
from gate.languages.catalog import JAVASCRIPT
from gate.languages.javascript import PARSER, ScriptReader
from gate.languages.trees import nodes
from gate.languages.trees.reader import Block, Sign

if TYPE_CHECKING:
    from tree_sitter import Node


class _Signs(ScriptReader):
    """It notes where each mark is written."""

    def __init__(self, root: Node) -> None:
        super().__init__(root)
        self.signs: list[Sign] = []

    def block(self, node: Node) -> Block | None:
        found = super().block(node)
        if found:  # A test with no body has nothing to run, whatever is lifted.
            self.signs += [sign for sign in found.signs if found.code or sign.kind == "only"]
        return found

    def sign(self, node: Node, around: Block) -> Sign | None:
        found = super().sign(node, around)
        self.signs += [found] if found else []
        return found


def lifted(path: str, content: bytes, tests: Sequence[str]) -> str | None:
    """None if the tests have no mark that silences them. Every line keeps its number."""
    source = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").encode()
    reader = _Signs(PARSER.parse(path, source))
    silencing = {(mark.line, mark.text) for mark in silencing_marks(JAVASCRIPT, path, reader.outline(), tests)}
    signs = [sign for sign in reader.signs if (nodes.line(sign.node), sign.text) in silencing]
    # A mark that is written on none of these tests may be another test's `.only`.
    elsewhere = {line for line, _ in silencing - {(nodes.line(sign.node), sign.text) for sign in signs}}
    focused = [sign for sign in reader.signs if sign.kind == "only"]
    if any(nodes.line(sign.node) in elsewhere for sign in focused):
        signs += focused
    edited = source
    for start, end, text in sorted(filter(None, {_edit(sign) for sign in signs}), reverse=True):
        blank = re.sub(rb"[^\n]", b" ", source[start:end])
        edited = edited[:start] + text + blank.replace(b" ", b"", len(text)) + edited[end:]
    return None if edited == source else edited.decode()


def _edit(sign: Sign) -> tuple[int, int, bytes] | None:
    """The bytes that make a mark, and what takes their place. None for a test that is yet to be written."""
    node, member = sign.node, sign.node.parent
    if member is None or sign.text.endswith("todo"):
        return None
    if node.type == "call_expression":  # ctx.skip(), jest.retryTimes(2)
        return node.start_byte, node.end_byte, b"void 0"
    if member.type == "object":  # { retry: 2 }
        value = nodes.field(node, "value")
        return (value.start_byte, value.end_byte, b"0") if value else (node.end_byte, node.end_byte, b":0")
    if node.type == "identifier":  # xit, fdescribe
        return node.start_byte, node.start_byte + 1, b""
    whole = member.parent if member.parent and nodes.text(node) in ("skipIf", "runIf") else member
    return nodes.parts(member)[0].end_byte, whole.end_byte, b""
