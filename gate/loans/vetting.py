"""Holds a ledger that is about to be written to the rules of `gate check`, and says whether a test is awake."""

from __future__ import annotations

import datetime
from collections.abc import Collection
from pathlib import Path

from gate.errors import GateError, Refusal
from gate.findings import Finding
from gate.ledger.disk import Book, top_of
from gate.ledger.model import Ledger
from gate.ledger.reading import read_ledger
from gate.ledger.revisions import Shelf, Sides
from gate.ledger.saving import Edit, edited
from gate.rules.case import Case
from gate.rules.sleep import Listing, why_asleep
from gate.rules.terms import Terms
from gate.rules.verdict import findings_of
from gate.source.model import Located
from gate.source.suite import Suite
from gate.vcs.change import WORKTREE, Range, read_change
from gate.vcs.repo import Repo


def vet(book: Book, edit: Edit, today: datetime.date, *, pending: Collection[str] = ()) -> None:
    """Refuses an edit that would bring a new error, on any entry. The `pending` fields may still be missing."""
    if not top_of(book.root):
        raise GateError(f"{book.root} is not in a git repository, where a ledger is judged", "run `git init` first")
    path = book.ledger.path
    old, new = (read_ledger(content, path) for content in edited(book, edit))
    now = read_change(Repo(book.root), Range(None, None, WORKTREE, ""))
    ledgers = {**_others(book, now.head.files), path: old}

    def errors(after: Ledger) -> dict[object, Finding]:
        terms = Terms(Sides(ledgers, ledgers, {**ledgers, path: after}, {}))
        found = findings_of(Case(now, terms, today, Shelf([path]).is_ledger, {}))
        return {(each.rule, each.ledger, each.test, each.message): each for each in found if each.severity == "error"}

    known, missing = errors(old), tuple(f"`{key}` is missing" for key in pending)
    if added := [
        each for key, each in errors(new).items() if key not in known and not each.message.startswith(missing)
    ]:
        listed = {(path, entry.spelled) for entry in new.entries[len(old.entries) :]}
        raise Refusal(
            "\n".join(
                f"{each.rule}: {each.message}" + f" (for {each.test})" * ((each.ledger, each.test) not in listed)
                for each in added
            ),
            added[0].help,
        )


def _others(book: Book, files: Collection[str]) -> dict[str, Ledger]:
    """Their `never` patterns and their entries count too. One that cannot be read is `gate check`'s to report."""
    found = {}
    for path in Shelf().among(files):
        try:
            found[path] = read_ledger((book.root / path).read_bytes(), path)
        except GateError:
            continue
    return found


class Sleepers:
    """Reads the tests' files on disk."""

    def __init__(self, book: Book, files: Collection[str]) -> None:
        self._suite = Suite(_OnDisk(book.root, files))
        self._listed = Listing(book.ledger.entries)

    def locate(self, test: str, folder: str = "") -> Located:
        return self._suite.locate(test, folder)

    def why_asleep(self, test: str) -> str | None:
        return why_asleep(test, self.locate(test), self._listed)

    def is_awake(self, test: str) -> bool:
        return not self.why_asleep(test)


class _OnDisk:
    def __init__(self, root: Path, paths: Collection[str]) -> None:
        self._root = root
        self.files = {path: path for path in paths}

    def read(self, path: str) -> bytes | None:
        return (self._root / path).read_bytes() if (self._root / path).is_file() else None
