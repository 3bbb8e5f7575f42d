"""The ledger in the working tree that is nearest to a test. Needs no git."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.ledger.model import MAX_BYTES, NAME, Ledger
from gate.ledger.reading import read_ledger


class Book(NamedTuple):
    """A ledger and its place. `root` is the top of the repository, which its ids and guards are relative to."""

    root: Path
    ledger: Ledger

    @property
    def file(self) -> Path:
        return self.root / self.ledger.path


def top_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def nearest(folder: Path) -> Path | None:
    """A ledger outside the repository is another project's."""
    for above in (folder, *folder.parents):
        if (above / NAME).is_file():
            return above / NAME
        if (above / ".git").exists():
            break
    return None


def relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def load(file: Path) -> Book:
    root = top_of(file.parent) or file.parent
    with file.open("rb") as opened:
        return Book(root, read_ledger(opened.read(MAX_BYTES + 1), relative(file, root)))


def find(folder: Path, named: Path | None = None) -> Book:
    """The ledger that `--ledger` names, or else the nearest."""
    if named:
        file = Path(os.path.abspath(named / NAME if named.is_dir() else named))
        if not file.is_file():
            raise GateError(f"there is no ledger {named}", "check --ledger")
        return load(file)
    if found := nearest(folder):
        return load(found)
    raise GateError(f"there is no {NAME} in {folder} or above it", "run `gate init`, or name one with --ledger")
