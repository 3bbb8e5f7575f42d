"""Writes a ledger whole or not at all, one command at a time."""

from __future__ import annotations

import codecs
import difflib
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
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


def refuse_unwritable(ledger_file: LedgerFile) -> None:
    """Raises if the ledger may not be written. A slow command can ask before it starts its work."""
    if ledger_file.file.is_symlink():
        raise linked(ledger_file.ledger.path)
    refuse_read_only(ledger_file.file)


def save(ledger_file: LedgerFile, edit: Edit, *, dry_run: bool) -> list[str]:
    """Apply an edit to the ledger on disk, and return the lines of the diff."""
    if not dry_run:
        refuse_unwritable(ledger_file)
    with nullcontext() if dry_run else _lock(ledger_file.file):
        old, new = edited(ledger_file, edit)
        if not dry_run and new != old:
            write_whole(ledger_file.file, new)
    was, now = (each.decode("utf-8-sig").splitlines() for each in (old, new))
    return list(difflib.unified_diff(was, now, ledger_file.ledger.path, ledger_file.ledger.path, n=0, lineterm=""))


def _lock(file: Path) -> AbstractContextManager[object]:
    """Makes commands that write one ledger take turns.

    The ledger itself cannot be locked, because it is replaced. A lock file stays after use, so it is kept out of the
    user's tree. Each user has their own, because filelock refuses one that someone else left behind.
    """
    from filelock import FileLock  # It is slow to import, and most commands write nothing.

    user = "user" if sys.platform == "win32" else os.getuid()  # Windows gives each user a temporary folder.
    name = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"quarantine-gate-{user}-{name}.lock"))
