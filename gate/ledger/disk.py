"""The ledger in the working tree: finding the nearest, and writing it whole or not at all. Needs no git."""

from __future__ import annotations

import codecs
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.files import refuse_read_only, write_whole
from gate.ledger.model import MAX_BYTES, NAME, Entry, Ledger
from gate.ledger.reading import read_ledger
from gate.ledger.syntax import decode, linked
from gate.testid import file_of, is_pytests

# Given the text and what it says, the new text.
Edit = Callable[[str, Ledger], str]

_COPIES = frozenset(("node_modules", "site-packages", "build", "dist", "target"))


class LedgerFile(NamedTuple):
    """A ledger and its place. `root` is the top of the repository, which its ids and guards are relative to."""

    root: Path
    ledger: Ledger

    @property
    def file(self) -> Path:
        return self.root / self.ledger.path


def top_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def nearest(folder: Path) -> Path | None:
    """The closest ledger at or above a folder. The search stops at the top of the repository."""
    for above in (folder, *folder.parents):
        if (above / NAME).is_file():
            return above / NAME
        if (above / ".git").exists():
            break
    return None


def relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def load(file: Path) -> LedgerFile:
    root = top_of(file.parent) or file.parent
    with file.open("rb") as opened:
        return LedgerFile(root, read_ledger(opened.read(MAX_BYTES + 1), relative(file, root)))


def near_and_below(folder: Path) -> list[LedgerFile]:
    """The nearest ledger, and those in the folders below. Other repositories and installed packages are left out."""
    below = [folder / path for path in files_below(folder, {NAME}) if path != NAME]
    near = [find(folder)] if nearest(folder) or not below else []
    return [*near, *map(load, below)]


def files_below(folder: Path, named: Container[str] | None = None) -> Iterator[str]:
    """The paths of a project's own files, or of those with certain names, relative to the folder."""
    for at, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_own_folder(at, name))
        yield from (relative(Path(at, name), folder) for name in names if named is None or name in named)


def _is_own_folder(parent: str, name: str) -> bool:
    return not (name.startswith(".") or name in _COPIES or os.path.exists(os.path.join(parent, name, ".git")))


def why_shadowed(ledger_file: LedgerFile, entry: Entry) -> str | None:
    """Why an entry mutes nothing, if its test has a nearer ledger than this one."""
    folder = (ledger_file.root / file_of(entry.test)).parent
    if is_pytests(entry.test) and (near := nearest(folder)) and near != ledger_file.file:
        return f"its test has a nearer ledger, {relative(near, ledger_file.root)}"
    return None


def find(folder: Path, named: Path | None = None) -> LedgerFile:
    """The ledger that `--ledger` names, or else the nearest."""
    if named:
        file = Path(os.path.abspath(named / NAME if named.is_dir() else named))
        if not file.is_file():
            raise GateError(f"there is no ledger {named}", "check --ledger")
        return load(file)
    if found := nearest(folder):
        return load(found)
    raise GateError(f"there is no {NAME} in {folder} or above it", "run `gate init`, or name one with --ledger")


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
    from difflib import unified_diff  # Reading a ledger must stay quick to load.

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
