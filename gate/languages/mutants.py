"""Mutants: small wrong versions of a file, which show whether a test would notice a bug."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from typing import Literal, NamedTuple, cast

from gate.languages.catalog import is_component, language_of

_DIFF_LINES = 3
_ARITHMETIC = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "<<": ">>", ">>": "<<", "&": "|", "|": "&", "^": "|"}
_LOGIC = {"==": "!=", "!=": "==", "<": "<=", "<=": "<", ">": ">=", ">=": ">", "&&": "||", "||": "&&"}
# What each operator is replaced with.
SWAPS = _ARITHMETIC | {f"{old}=": f"{new}=" for old, new in _ARITHMETIC.items()} | _LOGIC


class Edit(NamedTuple):
    """Replaces the bytes from `start` to `end` with `text`. It has as many line breaks, so no line moves."""

    kind: str
    start: int
    end: int
    text: bytes


class Mutant(NamedTuple):
    """A file with one small mistake in it, such as `<=` in place of `<`."""

    path: str
    definition: str
    lines: range  # those of the statement that is changed
    at_import: bool  # it is outside any function, so it takes effect only when the file is loaded again
    original: bytes
    edit: Edit

    @property
    def kind(self) -> str:
        return self.edit.kind

    @property
    def line(self) -> int:
        return self.original.count(b"\n", 0, self.edit.start) + 1

    @property
    def source(self) -> str:
        """The changed file. It is made on use: a large file has thousands of mutants, and few are tried."""
        return (self.original[: self.edit.start] + self.edit.text + self.original[self.edit.end :]).decode()

    @property
    def diff(self) -> tuple[str, ...]:
        rows = zip(self.original.decode().split("\n"), self.source.split("\n"), strict=True)
        pairs = [(was.strip(), now.strip()) for was, now in rows if was != now][:_DIFF_LINES]
        return (*(f"- {was}" for was, _ in pairs), *(f"+ {now}" for _, now in pairs if now))


class Piece(NamedTuple):
    """A part of a file, as a language reports it. Its `edits` and `words` are worked out only if it is chosen."""

    name: str  # of its definition, as in guards. It is `*` for code that has no name.
    kind: Literal["function", "constant", "script"]  # A script is what else runs when the file is loaded.
    edits: Iterable[tuple[Edit, range]] = ()  # each with the lines of its statement
    working: Collection[int] = ()  # the lines whose execution shows that a test ran it
    words: Iterable[str] = ()  # the names that a function reads
    shown: range = range(0)  # the lines to quote as the definition's source


class Mutator:
    """Splits a language's files into pieces. This base serves the files that are not parsed."""

    def source(self, content: bytes) -> bytes:
        """The text that the offsets of edits are in."""
        return normalized(content)

    def pieces(self, path: str, source: bytes, executed: Collection[int]) -> Iterable[Piece]:
        """The functions come first, since they decide which constants matter."""
        return [Piece("*", "script", working=executed)]

    def is_named(self, name: str, guards: Collection[str]) -> bool:
        return is_among(name, guards)


def is_among(name: str, names: Collection[str]) -> bool:
    """Whether a definition is one of those named, lies inside one, or holds one."""
    return any(each == "*" or f"{name}.".startswith(f"{each}.") or each.startswith(f"{name}.") for each in names)


def _mutator(path: str) -> Mutator:
    language = language_of(path)
    if language and language.has_mutants:
        return cast(Mutator, import_module(f"gate.languages.{language.module}.mutants").MUTATOR)
    return Mutator()


def can_mutate(path: str) -> bool:
    language = language_of(path)
    return bool(language and language.has_mutants) and not path.endswith((".pyi", ".d.ts"))


def can_trace(path: str) -> bool:
    return can_mutate(path) or is_component(path)


def by_definition(path: str, content: bytes, lines: Collection[int]) -> dict[str, set[int]]:
    """The executed lines that lie in each definition. All are in `*` if some code that ran has no name."""
    mutator, executed = _mutator(path), set(lines)
    found: dict[str, set[int]] = {}
    for piece in mutator.pieces(path, mutator.source(content), executed):
        if inside := executed.intersection(piece.working):
            found.setdefault(piece.name, set()).update(inside)
    return {"*": set().union(*found.values())} if "*" in found else found


def mutants_of(path: str, content: bytes, names: Collection[str], executed: Collection[int]) -> Iterator[Mutant]:
    """The mutants of the executed statements in the named definitions, and of the constants that those read."""

    def ran(lines: Iterable[int]) -> bool:
        return any(line in executed for line in lines)

    mutator = _mutator(path)
    source = mutator.source(content)
    read: set[str] = set()
    seen: set[Edit] = set()  # `const { a, b } = ...` is two definitions with one value.
    for piece in mutator.pieces(path, source, executed):
        is_named = mutator.is_named(piece.name, names)
        if piece.kind == "constant":
            is_wanted = piece.name.rpartition(".")[2] in read or (is_named and not ("*" in names and executed))
        else:
            is_wanted = is_named and (piece.kind == "script" or ran(piece.working))
        if not is_wanted:
            continue
        read.update(piece.words)
        for edit, lines in piece.edits:
            is_new = edit not in seen and edit.text != source[edit.start : edit.end]
            if is_new and (piece.kind == "constant" or ran(lines)):
                seen.add(edit)
                yield Mutant(path, piece.name, lines, piece.kind != "function", source, edit)


def source_of(path: str, content: bytes, names: Collection[str]) -> str:
    """The text of the named definitions. It is the whole file if none is found, as for a JavaScript test's title."""
    mutator, rows = _mutator(path), normalized(content).decode().split("\n")
    pieces = () if "*" in names else mutator.pieces(path, mutator.source(content), ())
    chosen = dict.fromkeys(piece.shown for piece in pieces if piece.shown and mutator.is_named(piece.name, names))
    return "\n\n".join("\n".join(rows[lines.start - 1 : lines.stop - 1]) for lines in chosen) or "\n".join(rows)


def normalized(content: bytes) -> bytes:
    """The text as tree-sitter is given it, so that a node's offsets hold in it."""
    return re.sub(r"\r+\n", "\n", content.decode(errors="replace").lstrip("\ufeff")).encode()
