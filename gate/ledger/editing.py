"""Edits to a ledger's text that leave every other character as it was.

tomlkit writes the values. The places come from our own scan, because tomlkit moves comments when it deletes a table.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import tomlkit

from gate.errors import GateError
from gate.ledger.syntax import Statement, statements

Fields = Mapping[str, object]
_LITERAL = {"test", "substitute", "guards", "culprits", "commit"}
_WIDTH = 100


def add_entry(text: str, fields: Fields) -> str:
    """A field that is a mapping becomes a table below the entry."""
    for found in statements(text):
        if found.key == ("quarantine",) and found.opener == "[":
            text = f"{text[: found.start]}[{text[found.start : found.value]}]{text[found.value :]}"
        elif found.address == ("quarantine",) and re.match(r"\[\s*\]", text[found.value : found.end]):
            text = (
                text[: found.start] + text[found.start : found.end].rpartition("]")[2].lstrip(" \t") + text[found.end :]
            )
        elif found.address == ("quarantine",):
            raise _inline()
    tables = {key: value for key, value in fields.items() if isinstance(value, Mapping)}
    blocks = [_table("[[quarantine]]", {key: value for key, value in fields.items() if key not in tables})]
    return _inserted(
        text, len(text), "\n".join([*blocks, *(_table(f"[quarantine.{key}]", each) for key, each in tables.items())])
    )


def remove_entry(text: str, index: int) -> str:
    return _without(text, _own(text, index))


def set_expiry(text: str, index: int, date: datetime.date) -> str:
    found = next((each for each in _own(text, index) if not each.opener and _below(each) == ("expires",)), None)
    if found is None:
        raise GateError("the entry has no `expires`", "add it by hand")
    value = text[found.value : found.end].partition("#")[0].rstrip()
    return text[: found.value] + date.isoformat() + text[found.value + len(value) :]


def add_replay(text: str, index: int, row: Fields) -> str:
    own = _own(text, index)
    for found in own:
        if _below(found) == ("replay",) and found.opener == "[":
            doubled = f"{text[: found.start]}[{text[found.start : found.value]}]{text[found.value :]}"
            return add_replay(doubled, index, row)
        if _below(found) == ("replay",) and not found.opener:
            # First in the array, where no comma or comment of the user's is in the way.
            cells = ", ".join(f"{key} = {_value(key, value)}" for key, value in row.items())
            if text[found.value] != "[":
                raise _inline()
            return f"{text[: found.value + 1]}{{ {cells} }}, {text[found.value + 1 :]}"
    return _inserted(text, own[-1].end, _table("[[quarantine.replay]]", row))


def set_table(text: str, index: int, name: str, fields: Fields) -> str:
    """Replace the values that commands write. Comments and other keys in the table stay."""
    for key, value in fields.items():
        table = [each for each in _own(text, index) if _below(each)[:1] == (name,)]
        if not table:
            return _inserted(text, _own(text, index)[-1].end, _table(f"[quarantine.{name}]", fields))
        if not table[0].opener:
            raise _inline()
        old = next((each for each in table if _below(each) == (name, key)), None)
        line = _ended(f"{key} = {_value(key, value)}\n", text) * (value is not None)
        if old:
            comment = re.search(r"[ \t]+#[^\n'\"]*\s*\Z", text[old.value : old.end])
            text = text[: old.start] + (line.rstrip() + comment[0] if comment else line) + text[old.end :]
        elif line:
            head = text[: table[0].end]
            text = head + _ended("\n", text) * (not head.endswith("\n")) + line + text[table[0].end :]
    return text


def _below(found: Statement) -> tuple[str | int, ...]:
    """The address inside its entry."""
    return found.address[2:] if found.address[1:2] and isinstance(found.address[1], int) else found.address[1:]


def _own(text: str, index: int) -> list[Statement]:
    listed = [each for each in statements(text) if each.address[0] == "quarantine"]
    if not listed or not listed[0].opener:
        raise _inline()
    return listed if listed[0].opener == "[" else [each for each in listed if each.address[1] == index]


def _without(text: str, own: list[Statement]) -> str:
    """An entry takes along the comments inside it and those right above it, unless they open the file."""
    every = list(statements(text))
    ends = {found.start: previous.end for previous, found in pairwise(every)}
    own_ends = {found.end for found in own}
    for found in reversed(own):
        start = text.rfind("\n", 0, found.start) + 1
        floor = ends.get(found.start, 0)
        if floor in own_ends:
            start = floor
        else:
            above = text[floor:start].splitlines(keepends=True)
            kept = list(above)
            while kept and kept[-1].strip():
                kept.pop()
            if kept or floor:
                start = floor + len("".join(kept[:-1]))
        text = text[:start] + text[found.end :]
    return text


def _inserted(text: str, at: int, block: str) -> str:
    head = text[:at]
    gap = "" if not head.strip() or re.search(r"\n\r?\n\Z", head[-4:]) else "\n" if head.endswith("\n") else "\n\n"
    return head + _ended(gap + block, text) + text[at:]


def _ended(block: str, like: str) -> str:
    return block.replace("\n", "\r\n") if 2 * like.count("\r\n") > like.count("\n") else block


def _table(header: str, fields: Fields) -> str:
    return (
        header + "\n" + "".join(f"{key} = {_value(key, value)}\n" for key, value in fields.items() if value is not None)
    )


def _value(key: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        items = [_value(key, item) for item in value]
        line = f"[{', '.join(items)}]"
        return line if len(line) <= _WIDTH else "[\n" + "".join(f"    {item},\n" for item in items) + "]"
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{name} = {_value(name, each)}" for name, each in value.items()) + " }"
    if isinstance(value, str):
        # In single quotes a backslash stays a backslash, as pytest's ids need.
        return tomlkit.string(value, literal=key in _LITERAL and "'" not in value and value.isprintable()).as_string()
    return str(tomlkit.item(value).as_string())


def _inline() -> GateError:
    return GateError(
        "that part of the ledger is written as an inline table, which commands do not edit",
        "write it under a header of its own, such as [[quarantine]]",
    )
