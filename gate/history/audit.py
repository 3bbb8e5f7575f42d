"""How many past commits the gate would have stopped."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gate.errors import GateError
from gate.history.cost import Cost
from gate.history.marks import MarkWatch
from gate.ledger.model import Entry, folder_of
from gate.ledger.revisions import Shelf
from gate.rules.case import Case
from gate.rules.terms import Terms
from gate.rules.verdict import findings_of
from gate.source.ids import split_id
from gate.vcs.change import Change
from gate.vcs.log import Commit
from gate.vcs.repo import Repo
from gate.vcs.tree import Tree, tree_at


class Reason(NamedTuple):
    rule: str
    ledger: str
    test: str | None


class Stop(NamedTuple):
    commit: Commit
    reasons: Sequence[Reason]


class Audit(NamedTuple):
    commits: Sequence[Commit]
    stops: Sequence[Stop]
    entries: Sequence[tuple[str, str]]
    """The ledger and test of every entry that was in force, whether or not it stopped anything."""
    unledgered: int = 0
    """Commits from before there was a ledger."""


def what_if(repo: Repo, commits: Sequence[Commit], entries: Sequence[Entry], shelf: Shelf) -> Audit:
    """Today's guards over past commits. The other rules make no sense against a ledger from their future."""
    cost = Cost(repo, commits, shelf.is_ledger)
    cost.watch(entries)
    stops = [Stop(commit, _guarding(touched)) for commit in commits if (touched := cost.touched(commit))]
    return Audit(commits, stops, [(entry.ledger, entry.spelled) for entry in entries])


def audit(repo: Repo, commits: Sequence[Commit], shelf: Shelf) -> Audit:
    """Each commit as a push to its trunk on its own day. Warn mode and overrides excuse nothing."""
    if not commits:
        return Audit((), (), ())
    walk = _Walk(repo, commits, shelf)
    stops = [Stop(commit, sorted(set(reasons), key=str)) for commit in commits if (reasons := walk.judge(commit))]
    return Audit(commits, stops, list(walk.seen), walk.unledgered)


def _guarding(entries: Iterable[Entry]) -> list[Reason]:
    return sorted(Reason("guard-touched", entry.ledger, entry.spelled) for entry in entries)


class _Walk:
    """Most commits change nothing that the ledger's own rules look at, so those rules' last answer stands."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], shelf: Shelf) -> None:
        self._repo, self._shelf = repo, shelf
        self._cost = Cost(repo, commits, shelf.is_ledger)
        self._marks = MarkWatch(repo, self._cost.paths)
        self._ledger_paths = frozenset(shelf.among(self._cost.paths))
        self._files = dict(tree_at(repo, commits[0].parent).files) if commits[0].parent else {}
        self._pending: list[Commit] = []
        self._ledgers = set(shelf.among(self._files))
        self._outdated = True
        self._standing: list[Reason] = []
        self._expiries: list[tuple[datetime.date, Entry, bool]] = []
        self._watched: set[str] = set()
        self.seen: dict[tuple[str, str], None] = {}
        self.unledgered = 0

    def judge(self, commit: Commit) -> list[Reason]:
        edits_ledger = not self._ledger_paths.isdisjoint(commit.rows)
        if not self._ledgers and not edits_ledger:
            self.unledgered += 1
            self._pending.append(commit)
            return []
        if edits_ledger or not self._is_quiet(commit):
            return self._in_full(commit)
        self._pending.append(commit)
        touched = self._cost.touched(commit)
        reasons = self._standing + [
            Reason("expired", entry.ledger, entry.spelled)
            for expires, entry, blocks_all in self._expiries
            if commit.date > expires and (blocks_all or entry in touched)
        ]
        near = {entry.ledger for entry in touched}
        return _guarding(touched) + [
            reason
            for reason in reasons
            if reason.ledger in near
            or not commit.rows
            or any(p.startswith(folder_of(reason.ledger)) for p in commit.rows)
        ]

    def _is_quiet(self, commit: Commit) -> bool:
        if self._outdated:
            self._refresh(commit)
        if self._outdated or not self._watched.isdisjoint(commit.rows):
            return False
        for path in commit.rows.keys() & self._cost.guarded.keys():
            # The last file or definition behind a guard may go, and a missing one may come.
            if (
                commit.rows[path][-1] == "D"
                or self._standing
                or not all(whole for _, whole in self._cost.guarded[path])
            ):
                return False
        return not self._marks.may_freeze(commit)

    def _tree(self) -> Tree:
        for commit in self._pending:
            for path in commit.rows:
                if version := commit.versions(path)[1]:
                    self._files[path] = version
                else:
                    self._files.pop(path, None)
        self._pending.clear()
        return Tree(self._repo, dict(self._files))

    def _case(self, change: Change, today: datetime.date) -> Case:
        self._cost.trim()
        terms = Terms(self._shelf.sides(change, sorted(self._ledgers)))
        self.seen |= {(entry.ledger, entry.spelled): None for entry in terms.entries}
        return Case(change, terms, today, self._shelf.is_ledger, self._cost.cache)

    def _in_full(self, commit: Commit) -> list[Reason]:
        before = self._tree()
        self._pending.append(commit)
        after = self._tree()
        self._ledgers |= self._ledger_paths.intersection(commit.rows)
        try:
            return _errors(self._case(commit.change(before, after), commit.date))
        except GateError:  # The gate would have exited 2, which stops a push too.
            return [Reason("invalid-entry", min(self._ledgers), None)]
        finally:
            self._ledgers &= after.files.keys()
            self._outdated = True

    def _refresh(self, commit: Commit) -> None:
        tree = self._tree()
        try:
            case = self._case(commit._replace(parent=None).change(tree, tree), datetime.date.min)
        except GateError:
            return
        entries = case.terms.entries
        self._standing, self._outdated = _errors(case), False
        self._expiries = [(e.expires, e, case.policy(e).expired_blocks == "all") for e in entries if e.expires]
        self._cost.watch(entries)
        named = [(test, entry.folder) for entry in entries for test in (entry.test, *entry.substitute)]
        named += [(each.after.test, each.after.folder) for each in case.terms.exemptions if each.after]
        self._watched = {case.sources.after(*each).path or split_id(each[0])[0] or "" for each in named}


def _errors(case: Case) -> list[Reason]:
    return [Reason(each.rule, each.ledger, each.test) for each in findings_of(case) if each.severity == "error"]
