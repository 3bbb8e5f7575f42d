"""What the rules say between two commits that matter to them, and which commits those are."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from gate.audit.cost import Cost
from gate.audit.marks import is_plain_edit
from gate.rules.context.new_marks import may_have_marks
from gate.rules.context.rule_context import RuleContext
from gate.source.suite import may_hold_tests
from gate.testid import split_id
from gate.vcs.log import Commit
from gate.vcs.repo import Repo
from gate.vcs.tree import MAX_FILE_BYTES, SUBMODULE

_SETTINGS = (".ini", ".toml", ".cfg", "conftest.py")
_usual_test_file = cache(may_hold_tests)


class Calm:
    """`context` has no range, and is at a commit's parent. `faulty` says that the ledger's own rules found errors."""

    def __init__(self, repo: Repo, context: RuleContext, cost: Cost, *, faulty: bool) -> None:
        self._repo, self._cost, self._faulty = repo, cost, faulty
        self._settings = context.sources.merged.settings
        entries = context.ledger.entries
        named = [(test, entry.folder) for entry in entries for test in (entry.test, *entry.substitute)]
        named += [(each.after.test, each.after.folder) for each in context.ledger.exemptions if each.after]
        self._named = {context.sources.after(*each).path or split_id(each[0])[0] for each in named}
        # Other runners' ids are searched for, and a negation hides files that keep a guard from being stale.
        self._any_file_counts = (
            faulty
            or any(not test.partition("::")[0].endswith(".py") for test, _ in named)
            or any(guard.negated for entry in entries for guard in entry.guards)
        )
        self._any_test_counts = faulty or any(policy.never for policy in context.ledger.policies.values())

    def survives(self, commit: Commit) -> bool:
        """Whether the commit surely freezes nothing, and leaves the ledger's own rules with the same answer."""
        tests = []
        for path, row in commit.rows.items():
            if path.endswith(_SETTINGS) or (row[-1] != "M" and self._any_file_counts):
                return False
            # The last file or definition behind a guard may go, and a missing one may come.
            guards = self._cost.guarded.get(path)
            if guards and (row[-1] in "DT" or self._faulty or not all(whole for _, whole in guards)):
                return False
            if path in self._named or _usual_test_file(path) or self._settings.names_file(path):
                tests.append(path)
        # A test that one file gains may be one that another loses.
        return all(self._is_harmless(commit, path, may_add=len(tests) == 1) for path in tests)

    def _is_harmless(self, commit: Commit, path: str, *, may_add: bool) -> bool:
        named = path in self._named
        if named and self._any_test_counts:
            return False
        old, new = commit.versions(path)
        content = self._read(new)
        if old and new and path.endswith(".py") and is_plain_edit(self._read(old), content, may_add=may_add):
            return True
        return not named and not may_have_marks(path, content)

    def _read(self, version: str | None) -> bytes:
        mode, _, oid = (version or SUBMODULE).partition(" ")
        return b"" if mode == SUBMODULE else self._repo.objects.read(oid, MAX_FILE_BYTES) or b""


def prefetch_tests(repo: Repo, commits: Iterable[Commit], paths: Iterable[str]) -> None:
    """Asking git for one file at a time costs more than looking at it."""
    tests = frozenset(filter(_usual_test_file, paths))
    versions = (
        each for commit in commits for path in tests.intersection(commit.rows) for each in commit.versions(path)
    )
    repo.objects.prefetch(version[7:] for version in versions if version and not version.startswith(SUBMODULE))
