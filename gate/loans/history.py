"""What the history says of a loan: where it began, which change since may have fixed its test, and how CI fared."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gate.evidence.observation import Tally
from gate.flakes.history import Sighting, around_last_failure, history_in, tally_of
from gate.lab.recorded import culprits_of
from gate.lab.workspace.pool import Edits
from gate.languages.catalog import language_of
from gate.languages.checks import Checks
from gate.ledger.guards import PathIndex
from gate.ledger.model import EVIDENCE_DAYS, Entry
from gate.ledger.revisions import LedgerReader
from gate.ledger.touches import Touches
from gate.loans.study import OpenLedger
from gate.muting.control import loan_start
from gate.selection.suite import Suite
from gate.testdiff import compare
from gate.testid import folders_of, parse_id
from gate.vcs.change import WORKTREE, Change, Range, edits_for, read_change
from gate.vcs.repo import Repo

UNCOMMITTED = "the uncommitted edits"


class Beginning(NamedTuple):
    """The commit that added an entry, and the change from there to the working tree.

    For an entry that is not committed it is HEAD, and in a shallow clone the oldest commit.
    """

    entry: Entry
    commit: str
    date: datetime.date | None
    change: Change

    @classmethod
    def of(cls, ledger: OpenLedger, entry: Entry) -> Beginning | None:
        """None where there is no history."""
        if not (repo := ledger.repo):
            return None
        began, date = loan_start(repo, entry)
        return cls(entry, began[:7], date, read_change(repo, Range(began, began, WORKTREE, ""))) if began else None

    @property
    def edits(self) -> Edits:
        """What turns the working tree into that commit's. Empty if only ledgers differ."""
        edits, is_ledger = edits_for(self.change, self.change.base, ()), LedgerReader([self.entry.ledger]).is_ledger
        return {path: version for path, version in edits.items() if not is_ledger(path)}

    def why_emptied(self) -> str | None:
        """How the test has lost its checks, if it has. Its clean runs then show nothing."""
        versions = list(self._checks())
        for old, new in versions:
            harm = compare.hollow(new) if len(versions) == 1 else None
            if old.live and not new.live:
                harm = compare.hollowed(old, new) or compare.weakened(old, new, ())
            if harm and harm.certain:
                return harm.why
        return None

    def why_optional(self) -> str | None:
        """Which check the test now makes only at times, as after `if polluted: return`."""
        return next((harm.why for old, new in self._checks() if (harm := compare.made_conditional(old, new))), None)

    def _checks(self) -> Iterator[tuple[Checks, Checks]]:
        """For each test that the entry covers, its checks then and now."""
        then, now = Suite(self.change.base), Suite(self.change.head)
        found = now.locate(self.entry.test, self.entry.folder)
        if found.path and (bodies := now.bodies(found.path)).exact:
            for names in (test.names for test in found.tests if test.names in bodies.tests):
                old = then.bodies(found.path).tests.get(names)
                yield old.checks if old else Checks(), bodies.tests[names].checks


class CiCounts(NamedTuple):
    """How a test fared in the runs that CI recorded, for where runs here cannot tell."""

    before: Tally
    """Its runs up to its last failure."""
    fix: str
    """The last change that may have fixed it, if the clone shows one."""
    since: Sequence[Sighting]
    """Its runs that have that change."""

    @property
    def after_the_fix(self) -> str:
        """Words for a message, to follow "12 recorded runs"."""
        return f" after {self.fix}" if self.fix else ""

    def recent(self, today: datetime.date) -> Tally:
        """The runs after the fix that are fresh enough to back an extension."""
        return tally_of([each for each in self.since if 0 <= (today - each.origin.at.date()).days <= EVIDENCE_DAYS])


def ci_counts(ledger: OpenLedger, entries: Sequence[Entry]) -> dict[str, CiCounts]:
    """By test, the counts of those entries that cannot be run here, or were never made to fail here."""
    wanted = [entry for entry in entries if ledger.why_not_here(entry) or not entry.matrix.get("failures")]
    if not (wanted and (history := history_in(ledger.root))):
        return {}
    found = history.sightings(wanted)
    return {each.test: _counted(history.repo, each, found[each.test]) for each in wanted if found[each.test]}


def _counted(repo: Repo, entry: Entry, sightings: Sequence[Sighting]) -> CiCounts:
    """An entry's counts. On other people's branches only a flake counts, since those may break the test or mend it."""
    head, before = repo.text("rev-parse", "HEAD"), around_last_failure(sightings)[0]
    if may_hold_a_fix(read_change(repo, Range(head, head, WORKTREE, "")), entry):
        return CiCounts(before, UNCOMMITTED, [])
    ours = set(repo.run("rev-list", "HEAD", "--").split())
    passed = {(each.origin.job, each.tree) for each in sightings if each.retried or not each.failed}
    relevant = [
        each
        for each in sightings
        if each.origin.trunk
        or (each.origin.commit in ours and not each.origin.is_edited)
        or (each.failed and (each.origin.job, each.tree) in passed)
    ]
    fix = _last_fix(repo, entry)
    return CiCounts(before, fix[:7], _having(repo, fix, relevant) if fix else relevant)


def may_hold_a_fix(change: Change, entry: Entry) -> bool:
    """Whether it edits the test's file, a culprit's, their conftests or what the entry guards. A comment is no edit."""
    touches = Touches(change, LedgerReader([entry.ledger]).is_ledger, {}).of(entry, entry)
    paths = {touch.path for touch in touches} | _own_files(entry).intersection(change.paths)
    return any(_code_differs(change, path) for path in paths)


def _own_files(entry: Entry) -> set[str]:
    files = {file for test in (entry.test, *culprits_of(entry)) if (file := parse_id(test).file)}
    return files | {f"{folder}conftest.py" for file in files for folder in folders_of(file)}


def _code_differs(change: Change, path: str) -> bool:
    language, old, new = language_of(path), change.base.read(path), change.head.read(path)
    if language is None or old is None or new is None:
        return True
    return bool(language.parser.module(path, new).change_since(language.parser.module(path, old), "*"))


def _last_fix(repo: Repo, entry: Entry) -> str:
    """The latest commit that may hold a fix, if any. A clone's oldest seems to add every file, so it is left out."""
    near = {*PathIndex(repo.fields("ls-files", "-z")).guarded(entry.guards), *_own_files(entry)}
    if not (paths := sorted(path for path in near if path != entry.ledger and "\n" not in path)):
        return ""
    asked = "\n".join(("HEAD", "--", *paths, "")).encode("utf-8", "surrogateescape")
    for commit in repo.run("rev-list", "--stdin", stdin=asked, env={"GIT_LITERAL_PATHSPECS": "1"}).split():
        parent = repo.ask("rev-parse", "--verify", "--quiet", f"{commit}^")
        if parent and may_hold_a_fix(read_change(repo, Range(parent, parent, commit, "")), entry):
            return commit
    return ""


def _having(repo: Repo, fix: str, sightings: Sequence[Sighting]) -> list[Sighting]:
    """The runs of the fix and its descendants.

    A commit that the clone lacks has the fix if its recorded parent has. If even that is unknown, its passes do not
    count, and its failures do once a run has had the fix.
    """
    named = {commit for each in sightings for commit in (each.origin.commit, each.origin.parent)}
    here = {commit for commit in named if repo.objects.commit(commit)}
    asked = "\n".join((*here, f"^{fix}", "")).encode()
    fixed = {fix, *repo.run("rev-list", "--ancestry-path", "--stdin", stdin=asked).split()}
    found: list[Sighting] = []
    for each in sightings:
        commit, parent = each.origin.commit, each.origin.parent
        if parent in fixed:
            fixed.add(commit)
        if commit in fixed or (each.failed and found and here.isdisjoint((commit, parent))):
            found.append(each)
    return found
