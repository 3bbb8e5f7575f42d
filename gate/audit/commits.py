"""How many past commits the gate would have stopped."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from gate.audit.calm import Calm, prefetch_tests
from gate.audit.cost import Cost
from gate.audit.standins import StandIns
from gate.errors import GateError
from gate.ledger.model import MAX_BYTES, Entry, folder_of
from gate.ledger.revisions import LedgerReader
from gate.rules.catalog import RULES
from gate.rules.context.merged_ledger import MergedLedger
from gate.rules.context.rule_context import RuleContext
from gate.rules.verdict import findings_of
from gate.vcs.log import Commit
from gate.vcs.repo import Repo
from gate.vcs.tree import TooLarge, Tree, tree_at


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


def what_if(repo: Repo, commits: Sequence[Commit], entries: Sequence[Entry], reader: LedgerReader) -> Audit:
    """Today's guards over past commits. The other rules make no sense against a ledger from their future."""
    cost = Cost(repo, commits, reader.is_ledger)
    cost.watch(entries)
    stops = [Stop(commit, _guarding(touched)) for commit in commits if (touched := cost.touched(commit))]
    return Audit(commits, stops, [(entry.ledger, entry.spelled) for entry in entries])


def audit(repo: Repo, commits: Sequence[Commit], reader: LedgerReader) -> Audit:
    """Each commit as a push to its trunk on its own day. Warn mode and overrides excuse nothing."""
    if not commits:
        return Audit((), (), ())
    walk = _Walk(repo, commits, reader)
    stops = [Stop(commit, sorted(set(reasons), key=str)) for commit in commits if (reasons := walk.judge(commit))]
    return Audit(commits, stops, list(walk.seen), walk.unledgered)


def _guarding(entries: Iterable[Entry]) -> list[Reason]:
    return sorted(Reason("guard-touched", entry.ledger, entry.spelled) for entry in entries)


class _Walk:
    """Most commits change nothing that the ledger's own rules look at, so those rules' last answer stands."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], reader: LedgerReader) -> None:
        self._repo, self._reader = repo, reader
        self._cost = Cost(repo, commits, reader.is_ledger)
        self._ledger_paths = frozenset(filter(reader.is_ledger, self._cost.paths))
        self._files = dict(tree_at(repo, commits[0].parent).files) if commits[0].parent else {}
        self._pending: list[Commit] = []
        self._ledgers = set(reader.among(self._files))
        self._stand_ins = StandIns()
        for path in reader.named:
            if path not in self._ledgers and path not in self._ledger_paths:
                raise GateError(f"there is no ledger {path} in these commits", "check --ledger, or try --what-if")
        self._calm: Calm | None = None
        self._standing: list[Reason] = []
        self._expiries: list[tuple[datetime.date, Entry, bool]] = []
        self._first_expiry = datetime.date.max
        self.seen: dict[tuple[str, str], None] = {}
        self.unledgered = 0
        if self._ledgers or self._ledger_paths:
            prefetch_tests(repo, commits, self._cost.paths)

    def judge(self, commit: Commit) -> list[Reason]:
        edits_ledger = not self._ledger_paths.isdisjoint(commit.rows)
        if not self._ledgers and not (edits_ledger and self._reader.among(commit.rows)):
            self.unledgered += 1
            self._pending.append(commit)
            return []
        if edits_ledger or not self._is_quiet(commit):
            return self._in_full(commit)
        self._pending.append(commit)
        self._stand_ins.pass_over(commit)
        touched = self._cost.touched(commit)
        if not self._standing and commit.date <= self._first_expiry:
            return _guarding(touched) if touched else []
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
        self._calm = self._calm or self._settle(commit)
        return self._calm is not None and self._calm.survives(commit)

    def _tree(self) -> Tree:
        latest = {path: commit for commit in self._pending for path in commit.rows}
        for path, commit in latest.items():
            if version := commit.versions(path)[1]:
                self._files[path] = version
            else:
                self._files.pop(path, None)
        self._pending.clear()
        return Tree(self._repo, dict(self._files))

    def _case(self, commit: Commit, before: Tree, after: Tree, today: datetime.date) -> RuleContext | None:
        """None if a ledger cannot be read. A damaged repository is our failure, not the commit's, and raises."""
        self._cost.trim()
        for tree in (before, after):
            for path in self._ledgers:
                with suppress(TooLarge):
                    tree.read(path, MAX_BYTES)
        try:
            terms = MergedLedger(self._reader.sides(commit.change(before, after), sorted(self._ledgers)))
        except GateError:
            self._stand_ins = StandIns()
            return None
        stand_ins = self._stand_ins.under(terms, commit.rows if commit.parent else ())
        change = commit.change(before.edited(stand_ins), after.edited(stand_ins))
        self.seen |= {(loan.latest.ledger, loan.latest.spelled): None for loan in terms.loans}
        return RuleContext(change, terms, today, self._reader.is_ledger, self._cost.cache)

    def _in_full(self, commit: Commit) -> list[Reason]:
        before = self._tree()
        self._pending.append(commit)
        after = self._tree()
        self._ledgers.update(self._reader.among(commit.rows))
        context = self._case(commit, before, after, commit.date)
        # Without a case the gate would have exited 2, which stops a push too.
        reasons = _errors(context) if context else [Reason("invalid-entry", min(self._ledgers), None)]
        self._ledgers = {path for path in self._ledgers if path in after.files}
        self._calm = None
        return reasons

    def _settle(self, commit: Commit) -> Calm | None:
        """Run the ledger's own rules at a commit's parent, on a day when nothing has expired."""
        tree = self._tree()
        context = self._case(commit._replace(parent=None), tree, tree, datetime.date.min)
        if context is None:
            return None
        entries = context.ledger.entries
        self._standing = _errors(context)
        self._expiries = [(e.expires, e, context.policy(e).expired_blocks == "all") for e in entries if e.expires]
        self._first_expiry = min((expires for expires, _, _ in self._expiries), default=datetime.date.max)
        self._cost.watch(entries)
        return Calm(self._repo, context, self._cost, faulty=bool(self._standing))


def _errors(context: RuleContext) -> list[Reason]:
    # That rule only ever warns, and it reads the bodies of tests to word its warning.
    found = (finding for rule in RULES.values() if rule.severity == "error" for finding in rule.check(context))
    if all(finding.severity != "error" for finding in found):
        return []
    return [Reason(each.rule, each.ledger, each.test) for each in findings_of(context) if each.severity == "error"]
