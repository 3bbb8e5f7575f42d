"""The ledger in the working tree that is nearest to a test. Needs no git."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.ledger.model import MAX_BYTES, NAME, Entry, Ledger
from gate.ledger.reading import read_ledger
from gate.testid import file_of, is_pytests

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
    below = []
    for at, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if is_own_folder(at, name))
        if NAME in names and Path(at) != folder:
            below.append(Path(at, NAME))
    near = [find(folder)] if nearest(folder) or not below else []
    return [*near, *map(load, below)]


def is_own_folder(parent: str, name: str) -> bool:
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
