"""Holds a ledger that is about to be written to the rules of `gate check`, and says whether a test is awake."""

from __future__ import annotations

import datetime
from collections.abc import Collection
from pathlib import Path

from gate.errors import Refusal
from gate.ledger.disk import Book
from gate.ledger.model import Ledger
from gate.ledger.reading import read_ledger
from gate.ledger.revisions import Shelf, Sides
from gate.ledger.saving import Edit, edited
from gate.ledger.syntax import Unreadable
from gate.rules.case import Case
from gate.rules.sleep import Listing, why_asleep
from gate.rules.terms import Terms
from gate.rules.verdict import findings_of
from gate.source.model import Located
from gate.source.suite import Suite
from gate.vcs.change import WORKTREE, Range, read_change
from gate.vcs.repo import Repo


def vet(book: Book, edit: Edit, test: str, today: datetime.date, *, pending: Collection[str] = ()) -> None:
    """Refuses an edit that would leave an error on a test's entry. Faults in `pending` fields are let be."""
    path = book.ledger.path
    old, new = (read_ledger(content, path) for content in edited(book, edit))
    entry = [entry for entry in new.entries if entry.test == test][-1]
    now = read_change(Repo(book.root), Range(None, None, WORKTREE, ""))
    ledgers = {**_others(book, now.head.files), path: old}
    case = Case(now, Terms(Sides(ledgers, ledgers, {**ledgers, path: new}, {})), today, Shelf([path]).is_ledger, {})
    errors = [
        finding
        for finding in findings_of(case)
        if finding.severity == "error" and (finding.ledger, finding.test) == (path, entry.spelled)
        if not any(finding.message.startswith(f"`{key}` is missing") for key in pending)
    ]
    if errors:
        raise Refusal("\n".join(f"{each.rule}: {each.message}" for each in errors), errors[0].help)


def _others(book: Book, files: Collection[str]) -> dict[str, Ledger]:
    """Their `never` patterns and their entries count too. One that cannot be read is `gate check`'s to report."""
    found = {}
    for path in Shelf().among(files):
        try:
            found[path] = read_ledger((book.root / path).read_bytes(), path)
        except Unreadable:
            continue
    return found


class Sleepers:
    """Reads the tests' files on disk."""

    def __init__(self, book: Book, files: Collection[str]) -> None:
        self._suite = Suite(_OnDisk(book.root, files))
        self._listed = Listing(book.ledger.entries)

    def locate(self, test: str, folder: str = "") -> Located:
        return self._suite.locate(test, folder)

    def is_awake(self, test: str) -> bool:
        return not why_asleep(test, self.locate(test), self._listed)


class _OnDisk:
    def __init__(self, root: Path, paths: Collection[str]) -> None:
        self._root = root
        self.files = {path: path for path in paths}

    def read(self, path: str) -> bytes | None:
        return (self._root / path).read_bytes() if (self._root / path).is_file() else None
