"""Writes a ledger whole or not at all, one command at a time."""

from __future__ import annotations

import codecs
import difflib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gate.errors import GateError
from gate.files import refuse_read_only, write_whole
from gate.ledger.disk import LedgerFile
from gate.ledger.model import Ledger
from gate.ledger.reading import read_ledger
from gate.ledger.syntax import decode, linked

# Given the text and what it says, the new text.
Edit = Callable[[str, Ledger], str]


def edited(ledger_file: LedgerFile, edit: Edit) -> tuple[bytes, bytes]:
    """The file as it is now, which may not be as it was when the command began, and as the edit leaves it."""
    path = ledger_file.ledger.path
    old = ledger_file.file.read_bytes() if ledger_file.file.exists() else b""
    try:
        new = edit(decode(old, path), read_ledger(old, path)).encode()
    except UnicodeEncodeError:
        raise GateError("a value for the ledger is not valid text", "give it in UTF-8") from None
    new = codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + new
    read_ledger(new, path)  # Nothing is written that could not be read again.
    return old, new


def refuse_unwritable(ledger_file: LedgerFile) -> None:
    """Raises if the ledger may not be written. A slow command can ask before it starts its work."""
    if ledger_file.file.is_symlink():
        raise linked(ledger_file.ledger.path)
    refuse_read_only(ledger_file.file)


def save(ledger_file: LedgerFile, edit: Edit, *, dry_run: bool) -> list[str]:
    """Returns the lines of the difference."""
    if not dry_run:
        refuse_unwritable(ledger_file)
    with _turn(ledger_file.file.parent):
        old, new = edited(ledger_file, edit)
        if not dry_run and new != old:
            write_whole(ledger_file.file, new)
    was, now = (each.decode("utf-8-sig").splitlines() for each in (old, new))
    return list(difflib.unified_diff(was, now, ledger_file.ledger.path, ledger_file.ledger.path, n=0, lineterm=""))


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """The lock is on the folder: the file is replaced, and a lock file would be left in the user's tree."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
