"""From what the user typed to a ledger, an id and an entry."""

from __future__ import annotations

from pathlib import Path

from gate.errors import GateError
from gate.lab.project import Project, file_of, project_of
from gate.ledger import disk, values
from gate.ledger.disk import Book
from gate.ledger.model import NAME, Entry, Ledger, folder_of
from gate.text import some


def book_for(typed: str | None, cwd: Path, named: Path | None, *, may_be_new: bool = False) -> Book:
    """The ledger nearest to the test, or to this folder for a test that names no file."""
    file = file_of(typed, cwd) if typed else None
    folder = file.parent if file else cwd
    if may_be_new and not named and not disk.nearest(folder):
        root = disk.top_of(folder) or (project_of(file, cwd).root if file else cwd)
        return Book(root, Ledger(NAME))
    return disk.find(folder, named)


def id_in(book: Book, typed: str, cwd: Path) -> str:
    """An id relative to the root. Its path may be from here, from the ledger or from the root."""
    folder = folder_of(book.ledger.path)
    if file := file_of(typed, cwd, book.file.parent):
        return disk.relative(file, book.root) + "".join(typed.strip().partition("::")[1:])
    try:
        return values.test_id(typed.strip(), "" if typed.startswith(folder) else folder)
    except values.Mistyped as error:
        raise GateError(f"the test id {error.problem}", "name it as its runner does") from None


def entries_for(book: Book, typed: str | None, cwd: Path) -> list[Entry]:
    """The entry of a test, or all of them."""
    listed = [entry for entry in book.ledger.entries if entry.test]
    if typed is None:
        return listed
    test = id_in(book, typed, cwd)
    if found := [entry for entry in listed if entry.test == test]:
        return found[:1]
    known = f"its entries are {some([entry.spelled for entry in listed])}" if listed else "it has no entries"
    raise GateError(f"{book.ledger.path} has no entry for {typed}", known)


def entry_or_blank(book: Book, test: str) -> Entry:
    """For a test that may not have been added yet."""
    blank = Entry(test, book.ledger.path, values.relative_id(test, folder_of(book.ledger.path)), 0, {}, ())
    return next((entry for entry in book.ledger.entries if entry.test == test), blank)


def index_of(ledger: Ledger, test: str) -> int:
    for index, entry in enumerate(ledger.entries):
        if entry.test == test:
            return index
    raise GateError(f"the entry for {test} was removed from {ledger.path} meanwhile", "nothing was written")


def project_for(book: Book, test: str, cwd: Path) -> Project:
    found = project_of(book.root / test.partition("::")[0], cwd)
    start = found.root / found.folder
    inside = start != book.root and start.is_relative_to(book.root)
    return Project(book.root, disk.relative(start, book.root) + "/" if inside else "")
