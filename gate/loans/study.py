"""What a command works on: an `OpenLedger`, and the `Study` of one test in it.

The ledger and the list of files are read once. `OpenLedger.edit` reads the ledger again, so it loses nobody's edit.
"""

from __future__ import annotations

import datetime
import os
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gate.errors import GateError, Refusal
from gate.lab import recorded
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.project import Project
from gate.lab.runners.catalog import KNOWN, preset_for, project_of, resolve, tabled, typed_file
from gate.lab.session import Session, Settings
from gate.lab.workspace.pool import Edits
from gate.languages.mutants import can_trace
from gate.ledger import disk, schema
from gate.ledger.disk import LedgerFile, ledgers_around
from gate.ledger.model import (
    NAME,
    USUAL_DAYS,
    Entry,
    Ledger,
    Listing,
    applies_on,
    folder_of,
    relative_id,
    utc_today,
    why_not_verifying,
)
from gate.ledger.reading import table_of
from gate.secrets import mask_id, stands_for
from gate.selection.suite import Suite
from gate.testid import file_of, is_pytests, parse_id
from gate.text import count, some
from gate.vcs.repo import Repo


@dataclass(frozen=True)
class Options:
    """The options that the commands about loans share, as the user typed them."""

    settings: Settings = field(default_factory=Settings)
    ledger: Path | None = None
    scope: tuple[str, ...] = ()
    today: datetime.date = field(default_factory=utc_today)
    dry_run: bool = False


class Support(NamedTuple):
    """What the lab can do with a test on this machine."""

    runner: str = ""
    """The same for tests that one session can run."""
    obstacle: GateError | None = None
    """Why it cannot be run."""
    untraced: str | None = None
    """Why it has no coverage, and so no guards of the gate's and no proof."""


class OpenLedger:
    """A ledger as one command sees it: with the command's options, and the files and tests around it."""

    def __init__(self, file: LedgerFile, options: Options) -> None:
        self.file, self.root, self.path, self.policy = file, file.root, file.ledger.path, file.ledger.policy
        self.folder, self.entries = folder_of(self.path), [entry for entry in file.ledger.entries if entry.test]
        self.settings, self.today, self.dry_run = options.settings, options.today, options.dry_run
        self.scope = scope_in(self.root, options.scope)
        self._listed = Listing(file.ledger.entries)

    @cached_property
    def repo(self) -> Repo | None:
        return Repo(self.root) if disk.top_of(self.root) else None

    @cached_property
    def files(self) -> list[str]:
        """What git would commit, or all source files where there is no repository."""
        if self.repo:
            listed = self.repo.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
            return [path for path in dict.fromkeys(listed) if os.path.lexists(self.root / path)]
        return list(filter(can_trace, disk.files_below(self.root)))

    @cached_property
    def suite(self) -> Suite:
        """The tests, as their files on disk declare them."""
        return Suite(_OnDisk(self.root, self.files))

    def id_of(self, typed: str) -> str:
        """An id relative to the root, with any secret masked. Its path may be from here, the ledger or the root."""
        listed = [entry.test for entry in self.entries]
        # An entry that names a Go test by its import path keeps that id.
        test = typed if typed in listed and not parse_id(typed).file else self._from_root(typed)
        return test if test in listed else next((each for each in listed if stands_for(each, test)), mask_id(test))

    def _from_root(self, typed: str) -> str:
        if file := typed_file(typed, Path.cwd(), self.file.file.parent):
            return disk.relative(file, self.root) + typed.strip().removeprefix(file_of(typed.strip()))
        try:
            return schema.test_id(typed.strip(), "" if typed.startswith(self.folder) else self.folder)
        except schema.Mistyped as error:
            raise GateError(f"the test id {error.problem}", "name it as its runner does") from None

    def entries_for(self, typed: str | None) -> list[Entry]:
        """The entry of a test, or all of them."""
        if typed is None:
            return self.entries
        if (entry := self.entry_or_blank(self.id_of(typed))) in self.entries:
            return [entry]
        spelled = [entry.spelled for entry in self.entries]
        known = f"its entries are {some(spelled)}" if spelled else "it has no entries"
        raise GateError(f"{self.path} has no entry for {typed}", known)

    def entry_or_blank(self, test: str) -> Entry:
        """The test's entry, or an empty one if it has none yet."""
        spelled, runner = relative_id(test, self.folder), table_of(self.file.ledger.runners, test)
        blank = Entry(test, self.path, spelled, 0, {}, (), runner=runner)
        return next((entry for entry in self.entries if entry.test == test), blank)

    def study(self, entry: Entry) -> Study:
        """Without --scope, the other tests are those that the entry records. Raises GateError if they are gone."""
        return Study(self, entry, self.scope or recorded.scope_of(entry, self.root), self.settings)

    def edit(self, entry: Entry, edit: Callable[[str, int], str]) -> list[str]:
        """Saves an edit, which is given the ledger's text and the entry's index in it. Returns the diff."""
        from gate.ledger.editing import save  # It is slow to import, and `gate matrix` edits nothing.

        def of_its_entry(text: str, now: Ledger) -> str:
            tests = [each.test for each in now.entries]
            if entry.test not in tests:
                cause = f"the entry for {entry.test} was removed from {self.path} meanwhile"
                raise GateError(cause, "nothing was written")
            return edit(text, tests.index(entry.test))

        return save(self.file, of_its_entry, dry_run=self.dry_run)

    def expiry_after(self, days: int | None) -> datetime.date:
        """The last day of a loan that runs so many days from today. Refuses more than the policy allows."""
        limit = self.policy.max_days
        days = min(USUAL_DAYS, limit) if days is None else days
        if days > limit:
            cause = f"a loan may run for {count(limit, 'day')} at most (`max_days`)"
            raise Refusal(cause, f"give --days {limit} or fewer")
        return datetime.date.fromordinal(min(self.today.toordinal() + days, datetime.date.max.toordinal()))

    def why_not_verifying(self, test: str) -> str | None:
        return why_not_verifying(test, self.suite.locate(test), self._listed)

    def project_of(self, test: str, cwd: Path) -> Project:
        if by_table := tabled(self.file, self.root / file_of(test)):
            return by_table
        found = project_of(self.root / file_of(test), cwd)
        start = found.root / found.folder
        inside = start != self.root and start.is_relative_to(self.root)
        return Project(self.root, disk.relative(start, self.root) + "/" if inside else "")

    def support_for(self, test: str) -> Support:
        table = table_of(self.file.ledger.runners, test)
        if is_pytests(test) and not table:
            return Support("pytest")
        try:
            if not parse_id(test).file and not table:
                remedy = "write it as path::name, and give the ledger a [[runner]] table"
                raise GateError("its id names no file", remedy)
            if not (self.root / file_of(test)).is_file():
                raise GateError(f"there is no file {file_of(test)}", "correct its path")
            project = self.project_of(test, self.root)
            if not (preset := preset_for(project, file_of(test))):
                raise GateError(f"it is not a test of {KNOWN}", "give the ledger a [[runner]] table")
        except GateError as error:
            return Support(obstacle=error, untraced=str(error))
        untraced = None if preset.can.trace else f"{preset.name} gives no coverage"
        return Support(f"{preset.name} in {project.folder or './'}", None, untraced)

    def why_not_here(self, entry: Entry) -> Refusal | None:
        """Why runs on this machine would say nothing of an entry."""
        remedy = "take the counts from CI's reports with --from"
        if not applies_on(entry, sys.platform):
            cause = f"{entry.spelled} flakes on {', '.join(entry.platforms)}, so runs here are no evidence"
            return Refusal(cause, remedy)
        if obstacle := self.support_for(entry.test).obstacle:
            return Refusal(f"{entry.spelled} cannot be run here: {obstacle}", f"{obstacle.help}, or {remedy}")
        return None


class Study(NamedTuple):
    """A test that a command is going to run, and how. `entry` may be one that is still being written."""

    ledger: OpenLedger
    entry: Entry
    scope: tuple[str, ...]
    """Where the other tests are, from the root. Empty for the whole suite."""
    settings: Settings
    edits: Edits | None = None
    """What makes the trials' copies differ from the working tree."""

    @property
    def project(self) -> Project:
        return self.ledger.project_of(self.entry.test, Path.cwd())

    def session(self) -> Session:
        """A lab session in which the test's marks are lifted."""
        return Session(self.project, self.settings, [self.entry.test], self.edits)

    def with_terms(self, **terms: Any) -> Study:
        """The same study, with these fields of the entry replaced."""
        return self._replace(entry=replace(self.entry, **terms))

    def diagnosed(self, found: Diagnosis) -> Study:
        """The same study, as if the entry recorded this cause."""
        table = recorded.matrix_table(found, self.entry.folder, self.ledger.today, self.scope)
        return self.with_terms(attribution=found.attribution, matrix=table)

    def require_coverage(self) -> None:
        """Raises GateError, without running a test, if the runner lacks a package that coverage takes."""
        if preset := preset_for(self.project, file_of(self.entry.test)):
            preset.require_coverage()


def open_ledger(typed: str | None, options: Options, *, may_be_new: bool = False) -> OpenLedger:
    return OpenLedger(ledger_file_for(typed, Path.cwd(), options.ledger, may_be_new=may_be_new), options)


def study_of(typed: str, options: Options) -> Study:
    """The study of a test whose file exists. It needs neither an entry nor a ledger."""
    resolve(typed, Path.cwd())
    ledger = open_ledger(typed, options, may_be_new=True)
    return ledger.study(ledger.entry_or_blank(ledger.id_of(typed)))


def ledger_file_for(typed: str | None, cwd: Path, named: Path | None, *, may_be_new: bool = False) -> LedgerFile:
    """The ledger nearest to the test, or for an id that names no file the one that lists it, or this folder's."""
    file = typed_file(typed, cwd) if typed else None
    folder = file.parent if file else cwd
    if may_be_new and not named and not disk.nearest(folder):
        root = disk.top_of(folder) or (project_of(file, cwd).root if file else cwd)
        return LedgerFile(root, Ledger(NAME))
    if typed and not (file or named or may_be_new):
        listing = [ledger for ledger in ledgers_around(cwd) if _lists(ledger, typed)]
        named = listing[0] if len(listing) == 1 else None
    return disk.find(folder, named)


def _lists(ledger: Path, typed: str) -> bool:
    try:
        return any(typed in (entry.test, entry.spelled) for entry in disk.load(ledger).ledger.entries)
    except GateError:  # Another folder's faulty ledger does not stop this command.
        return False


def scope_in(root: Path, paths: Iterable[str]) -> tuple[str, ...]:
    """The paths of `--scope`, relative to a project's root."""
    scope = tuple(disk.relative(Path(path).resolve(), root) for path in paths)
    if any(f"{path}/".startswith("../") for path in scope):
        raise GateError(f"--scope is outside {root}", "name a folder or a file in the test's project")
    return scope


class _OnDisk:
    """The working tree, as a `Suite` reads it. It needs no git."""

    def __init__(self, root: Path, paths: Collection[str]) -> None:
        self._root = root
        self.files = {path: path for path in paths}

    def read(self, path: str) -> bytes | None:
        return (self._root / path).read_bytes() if (self._root / path).is_file() else None
