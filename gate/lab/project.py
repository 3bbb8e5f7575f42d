"""The project that a test belongs to, and the file that a typed id names."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.junit.go import file_of_test
from gate.languages.catalog import PYTHON
from gate.ledger import disk
from gate.ledger.disk import as_typed, file_by_any_ledger, file_nearby, path_in
from gate.ledger.model import MAX_BYTES, RunnerTable, relative_id
from gate.ledger.reading import table_of
from gate.testid import file_of


class Project(NamedTuple):
    """Where some tests live. `root` is what a trial copies, and ids are relative to it.

    The runner starts in `folder`: `web/` for tests that are run from there, and "" for the root.
    """

    root: Path
    folder: str = ""
    table: RunnerTable | None = None
    """The ledger's `[[runner]]` for these tests, if it has one."""
    words: tuple[str, ...] = ()
    """The runner's command line, in a run that the trials are to repeat."""

    def shown(self, test: str) -> str:
        """An id for a message, which the user can give to another command."""
        return as_typed(test, self.root, self.folder)

    def for_runner(self, test: str) -> str:
        """An id as its runner spells it."""
        return relative_id(test, self.folder)


def typed_file(typed: str, cwd: Path, *more: Path) -> Path | None:
    """The file of a typed id. A Go test may be named by its import path."""
    return file_nearby(typed, cwd, *more) or file_of_test(typed.strip(), cwd) or file_by_any_ledger(typed, cwd)


def resolve(typed: str, cwd: Path) -> tuple[Path, str]:
    """A test's file and the rest of its id."""
    if file := typed_file(typed, cwd):
        return file, typed.strip().removeprefix(file_of(typed.strip()))
    raise GateError(
        f"unknown test {typed}: there is no file {path_in(typed)}",
        "name it by its file, as in path/to/test_file.py::test_name",
    )


def by_table(file: Path, ledger: Path) -> Project | None:
    """`tabled`, for a ledger that is yet to be read. One with no `[[runner]]` is not parsed, so it may have faults."""
    with ledger.open("rb") as opened:
        if b"runner" not in opened.read(MAX_BYTES).replace(b"\0", b"").lower():
            return None
    return tabled(disk.load(ledger), file)


def tabled(ledger_file: disk.LedgerFile, file: Path) -> Project | None:
    """The project of a file that one of the ledger's `[[runner]]` tables holds."""
    root, ledger = ledger_file
    if table := table_of(ledger.runners, disk.relative(file, root)):
        return Project(root, table.folder, table)
    fault = next((each for each in ledger.faults if each.key == "runner"), None)
    if fault and not PYTHON.owns(file.name):  # That table may have been meant for this file.
        raise GateError(f"{ledger.path}:{fault.line}: {fault.message}", fault.help)
    return None
