"""Editing a ledger: every other character stays as it was, and the file is written whole or not at all.

tomlkit writes the values. The places come from our own scan, because tomlkit moves comments when it deletes a table.
"""

from __future__ import annotations

import codecs
import datetime
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from difflib import unified_diff
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import tomlkit

from gate.errors import GateError
from gate.files import refuse_read_only, write_whole
from gate.ledger.disk import LedgerFile
from gate.ledger.model import Ledger
from gate.ledger.reading import Statement, decode, linked, read_ledger, statements
from gate.secrets import mask, mask_id

Edit = Callable[[str, Ledger], str]
"""A function from a ledger's text, and what that says, to the new text."""
Fields = Mapping[str, object]
_LITERAL = {"test", "substitute", "guards", "culprits", "commit"}
_PATHS = {"guards", "scope", "failure_at"}
_WIDTH = 100
_TOKEN = re.compile(
    r'''"""(?:[^\\]|\\.)*?"{3,5}|"(?:[^"\\]|\\.)*"''' r"""|'''.*?'{3,5}|'[^']*'|(#[^\n]*)|\S""", re.DOTALL
)


def edited(ledger_file: LedgerFile, edit: Edit) -> tuple[bytes, bytes]:
    """The file before and after an edit. It is read again, as it may have changed since the command began."""
    path = ledger_file.ledger.path
    old = ledger_file.file.read_bytes() if ledger_file.file.exists() else b""
    try:
        new = edit(decode(old, path), read_ledger(old, path)).encode()
    except UnicodeEncodeError:
        raise GateError("a value for the ledger is not valid text", "give it in UTF-8") from None
    if old.startswith(codecs.BOM_UTF8):
        new = codecs.BOM_UTF8 + new
    read_ledger(new, path)  # Nothing is written that could not be read again.
    return old, new


def require_writable(ledger_file: LedgerFile) -> None:
    """Raises GateError if `save` would fail. A slow command asks before it starts."""
    if ledger_file.file.is_symlink():
        raise linked(ledger_file.ledger.path)
    refuse_read_only(ledger_file.file)
    if not os.access(ledger_file.file.parent, os.W_OK):
        raise GateError(f"cannot write {ledger_file.file}: its folder is read-only", "make it writable, and try again")


def save(ledger_file: LedgerFile, edit: Edit, *, dry_run: bool) -> list[str]:
    """Apply an edit to the ledger on disk, and return the lines of the diff."""
    if not dry_run:
        require_writable(ledger_file)
    with nullcontext() if dry_run else _lock(ledger_file.file):
        old, new = edited(ledger_file, edit)
        if not dry_run and new != old:
            write_whole(ledger_file.file, new)
    was, now = (each.decode("utf-8-sig").splitlines() for each in (old, new))
    return list(unified_diff(was, now, ledger_file.ledger.path, ledger_file.ledger.path, n=0, lineterm=""))


def _lock(file: Path) -> AbstractContextManager[object]:
    """Makes commands that write one ledger take turns.

    The ledger itself cannot be locked, because it is replaced. A lock file stays after use, so it is kept out of the
    user's tree. Each user has their own, because filelock refuses one that someone else left behind.
    """
    from filelock import FileLock  # It is slow to import, and most commands write nothing.

    user = "user" if sys.platform == "win32" else os.getuid()  # Windows gives each user a temporary folder.
    name = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"quarantine-gate-{user}-{name}.lock"))


def add_entry(text: str, fields: Fields) -> str:
    """Append an entry. A field that is a mapping becomes a table below it."""
    match next((found for found in statements(text) if found.address == ("quarantine",)), None):
        case None:
            pass
        case found if found.opener:
            text = _doubled(text, found)
        case found if re.fullmatch(r"\[\s*\]", text[found.value : _value_end(text, found)]):
            text = _dropped(text, found)
        case _:
            raise _inline()
    tables = {key: value for key, value in fields.items() if isinstance(value, Mapping)}
    blocks = [_table("[[quarantine]]", {key: value for key, value in fields.items() if key not in tables})]
    blocks += [_table(f"[quarantine.{key}]", each) for key, each in tables.items()]
    return _inserted(text, len(text), "\n".join(blocks))


def remove_entry(text: str, index: int) -> str:
    return _without(text, _own(text, index))


def set_expiry(text: str, index: int, date: datetime.date) -> str:
    found = next((each for each in _own(text, index) if not each.opener and _below(each) == ("expires",)), None)
    if found is None:
        raise GateError("the entry has no `expires`", "add it by hand")
    return text[: found.value] + date.isoformat() + text[_value_end(text, found) :]


def add_replay(text: str, index: int, row: Fields) -> str:
    own = _own(text, index)
    for found in own:
        if _below(found) == ("replay",) and found.opener == "[":
            return add_replay(_doubled(text, found), index, row)
        if _below(found) == ("replay",) and not found.opener:
            if text[found.value] != "[":
                raise _inline()
            # First in the array, where no comma or comment of the user's is in the way.
            return text[: found.value + 1] + _ended(f"{_value('', row)}, ", text) + text[found.value + 1 :]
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
        if old and value is None:
            text = _dropped(text, old)
        elif old:
            text = text[: old.value] + _ended(_value(key, value), text) + text[_value_end(text, old) :]
        elif value is not None:
            end = list(takewhile(lambda each: not each.opener, table[1:])) or table[:1]
            head, tail = text[: end[-1].end], text[end[-1].end :]
            line_end = "" if head.endswith("\n") else "\n"
            text = head + _ended(f"{line_end}{key} = {_value(key, value)}\n", text) + tail
    return text


def _value_end(text: str, found: Statement) -> int:
    """Where a statement's own text ends: before any spaces, comment and line end."""
    return max(token.end() for token in _TOKEN.finditer(text, found.value, found.end) if not token[1])


def _doubled(text: str, header: Statement) -> str:
    """A lone `[table]` becomes the first of an array."""
    return f"{text[: header.start]}[{text[header.start : header.value]}]{text[header.value :]}"


def _dropped(text: str, found: Statement) -> str:
    """The text without one key and its value. A comment after them stays."""
    rest = text[_value_end(text, found) : found.end]
    if rest.strip():
        return text[: found.start] + rest.lstrip() + text[found.end :]
    return text[: text.rfind("\n", 0, found.start) + 1] + text[found.end :]


def _below(found: Statement) -> tuple[str | int, ...]:
    """The address inside its entry."""
    return found.address[2:] if found.address[1:2] and isinstance(found.address[1], int) else found.address[1:]


def _own(text: str, index: int) -> list[Statement]:
    """The headers and keys of one entry."""
    listed = [each for each in statements(text) if each.address[0] == "quarantine"]
    if not listed or not listed[0].opener:
        raise _inline()
    return listed if listed[0].opener == "[" else [each for each in listed if each.address[1] == index]


def _without(text: str, own: list[Statement]) -> str:
    """Remove an entry, with the comments inside it and those right above it, unless they open the file."""
    every = list(statements(text))
    ends = {found.start: previous.end for previous, found in pairwise(every)}
    own_ends = {found.end for found in own}
    is_blank_after = not text[own[-1].end :].partition("\n")[0].strip()
    for found in reversed(own):
        start = text.rfind("\n", 0, found.start) + 1
        floor = ends.get(found.start, 0)
        if floor in own_ends:
            start = floor
        else:
            kept = re.findall(r".*\n", text[floor:start])
            while kept and kept[-1].strip():
                kept.pop()
            if kept or floor:
                # The blank line above goes too, unless it is all that parts a comment from the next entry.
                is_parted = is_blank_after or found is not own[0]
                start = floor + len("".join(kept[:-1] if is_parted else kept))
        text = text[:start] + text[found.end :]
    return text


def _inserted(text: str, at: int, block: str) -> str:
    head = text[:at]
    gap = "" if not head.strip() or re.search(r"\n\r?\n\Z", head[-4:]) else "\n" if head.endswith("\n") else "\n\n"
    return head + _ended(gap + block, text) + text[at:]


def _ended(block: str, like: str) -> str:
    return block.replace("\n", "\r\n") if 2 * like.count("\r\n") > like.count("\n") else block


def _table(header: str, fields: Fields) -> str:
    return f"{header}\n" + "".join(f"{pair}\n" for pair in _pairs(fields))


def _pairs(fields: Fields) -> list[str]:
    return [f"{key} = {_value(key, value)}" for key, value in fields.items() if value is not None]


def _value(key: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        items = [_value(key, item) for item in value]
        line = f"[{', '.join(items)}]"
        return line if len(line) <= _WIDTH else "[\n" + "".join(f"    {item},\n" for item in items) + "]"
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pairs(value)) + " }"
    if isinstance(value, str):
        if key not in _PATHS:
            value = mask_id(value) if key in _LITERAL else mask(value)
        # In single quotes a backslash stays a backslash, as pytest's ids need.
        return tomlkit.string(value, literal=key in _LITERAL and "'" not in value and value.isprintable()).as_string()
    return str(tomlkit.item(value).as_string())


def _inline() -> GateError:
    return GateError(
        "that part of the ledger is written as an inline table, which commands do not edit",
        "write it under a header of its own, such as [[quarantine]]",
    )
