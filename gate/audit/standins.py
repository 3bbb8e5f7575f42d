"""Parsed versions of test files, which stand in for later ones that the rules could not tell from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from gate.rules.context.merged_ledger import MergedLedger
from gate.vcs.log import Commit


class StandIns:
    """Without these, each edit of a ledger would parse anew every file that it names."""

    def __init__(self) -> None:
        self._versions: dict[str, str | None] = {}
        self._named: dict[str, set[tuple[str, str]]] = {}

    def pass_over(self, commit: Commit) -> None:
        """Take note of a commit that edits the named files only plainly."""
        for path in commit.rows:
            if path in self._named and path not in self._versions:
                self._versions[path] = commit.versions(path)[0]

    def under(self, terms: MergedLedger, changed: Iterable[str]) -> dict[str, str | None]:
        """Those that still hold. A file that is asked anything new has to be read as it is."""
        entries = [entry for loan in terms.loans for entry in (loan.before, loan.after) if entry]
        roles = [("entry", entry.test) for entry in entries]
        roles += [("substitute", test) for entry in entries for test in entry.substitute]
        roles += [("exemption", each.latest.test) for each in terms.exemptions]
        named = defaultdict(set)
        for role, test in roles:
            named[test.partition("::")[0]].add((role, test))
        searched = not all(path.endswith(".py") for path in named)
        if searched or any(policy.never for policy in terms.policies.values()):
            named.clear()
        definitions = [guard for entry in entries for guard in entry.guards if guard.definition]
        self._versions = {
            path: self._versions[path]
            for path in (self._versions.keys() & named.keys()).difference(changed)
            if named[path] <= self._named[path] and not any(guard.matches(path) for guard in definitions)
        }
        self._named = dict(named)
        return self._versions
