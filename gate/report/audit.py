"""Which past commits the gate would have stopped, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gate.errors import GateError, TooLarge
from gate.judge import findings_of, merged_ledger
from gate.ledger.guards import PathIndex
from gate.ledger.model import MAX_BYTES, Entry, RuleLevels
from gate.ledger.revisions import LedgerReader, MergedLedger
from gate.ledger.touches import Touches
from gate.rules.rule import RuleContext
from gate.vcs.change import SUBMODULE, Change, Tree, tree_at
from gate.vcs.log import Commit
from gate.vcs.repo import Repo

_FILES_KEPT = 200


class Reason(NamedTuple):
    """A rule that would have stopped a commit, and the entry that it spoke for."""

    rule: str
    ledger: str
    test: str | None


class Audit(NamedTuple):
    commits: Sequence[Commit]
    stops: Sequence[tuple[Commit, Sequence[Reason]]]
    entries: Sequence[tuple[str, str]]
    """The ledger and test of every entry that was in force, whether or not it stopped anything."""
    unledgered: int = 0
    """Commits from before there was a ledger."""
    warnings: Sequence[str] = ()
    """A rule's id for each commit that it warned of. Only the rules of `[policy.rules]` are counted."""


def what_if(repo: Repo, commits: Sequence[Commit], entries: Sequence[Entry], reader: LedgerReader) -> Audit:
    """Apply today's guards to past commits. The other rules make no sense against a ledger from their future."""
    history = GuardHistory(repo, commits, entries, reader.is_ledger)
    stops = []
    for commit in commits:
        if reasons := sorted(Reason("guard-touched", each.ledger, each.spelled) for each in history.touched(commit)):
            stops.append((commit, reasons))
    return Audit(commits, stops, [(entry.ledger, entry.spelled) for entry in entries])


def audit(repo: Repo, commits: Sequence[Commit], reader: LedgerReader) -> Audit:
    """Run the rules on each commit, as a push to its trunk on its own day. Warn mode and overrides excuse nothing."""
    if not commits:
        return Audit((), (), ())
    tree = tree_at(repo, commits[0].parent) if commits[0].parent else Tree(repo, {})
    for path in reader.named:
        if path not in tree.files and not any(path in commit.rows for commit in commits):
            raise GateError(f"there is no ledger {path} in these commits", "check --ledger, or try --what-if")
    stops = []
    entries: dict[tuple[str, str], None] = {}
    unledgered = 0
    warnings: list[str] = []
    cache: dict[Any, Any] = {}
    ledgers = set(reader.among(tree.files))
    for commit in commits:
        before, tree = tree, tree.edited({path: commit.versions(path)[1] for path in commit.rows})
        ledgers = {path for path in ledgers if path in before.files}.union(reader.among(commit.rows))
        change, paths = commit.change(before, tree), sorted(ledgers)
        if not paths:
            unledgered += 1
        elif ledger := _merged_ledger(reader, change, paths, cache):
            entries |= {(loan.latest.ledger, loan.latest.spelled): None for loan in ledger.loans}
            try:
                findings = findings_of(RuleContext(change, ledger, commit.date, reader.is_ledger, cache))
            except TooLarge:
                stops.append((commit, [Reason("too-large", paths[0], None)]))
                continue
            if reasons := {Reason(each.rule, each.ledger, each.test) for each in findings if each.severity == "error"}:
                stops.append((commit, sorted(reasons, key=str)))
            warned = {each.rule for each in findings if each.severity == "warning"}
            warnings += [rule for rule in RuleLevels().by_id() if rule in warned]
            _trim(cache)
        else:  # The gate would have exited 2, which stops a push too.
            stops.append((commit, [Reason("invalid-entry", paths[0], None)]))
    return Audit(commits, stops, list(entries), unledgered, warnings)


def _merged_ledger(
    reader: LedgerReader, change: Change, paths: Sequence[str], cache: dict[Any, Any]
) -> MergedLedger | None:
    """None if a ledger cannot be read."""
    # A damaged repository is our failure and not the commit's, so git is asked first, where its error is not caught.
    for tree in (change.target, change.head):
        for path in paths:
            with suppress(TooLarge):
                tree.read(path, MAX_BYTES)
    try:
        return merged_ledger(change, reader.sides(change, paths), cache)
    except GateError:
        return None


class GuardHistory:
    """The entries whose guards each commit touches, as the rule `guard-touched` would find them.

    Guards are matched once, against every path that any commit changed, so that most commits need no closer look.
    """

    def __init__(
        self, repo: Repo, commits: Sequence[Commit], entries: Iterable[Entry], is_ledger: Callable[[str], bool]
    ) -> None:
        self._repo = repo
        self._is_ledger = is_ledger
        self._cache: dict[Any, Any] = {}
        rows = {path: row for commit in commits for path, row in commit.rows.items()}
        submodules = [path for path, row in rows.items() if SUBMODULE in row.lstrip("\n:").split(" ", 2)[:2]]
        index = PathIndex(rows, submodules)
        self._entries_by_path: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            for path in index.guarded(entry.guards):
                self._entries_by_path[path].append(entry)

    def touched(self, commit: Commit) -> list[Entry]:
        suspects = {id(entry): entry for path in commit.rows for entry in self._entries_by_path.get(path, ())}
        if not suspects:
            return []
        _trim(self._cache)
        touches = Touches(commit.bare_change(self._repo), self._is_ledger, self._cache)
        return [entry for entry in suspects.values() if touches.of(None, entry)]


def _trim(cache: dict[Any, Any]) -> None:
    """Drop the oldest parsed files. They are large, and seldom needed after the commit that replaces them."""
    for key in list(cache)[:-_FILES_KEPT]:
        del cache[key]
