"""Who owns a test, by the repository's CODEOWNERS file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from gate.ledger.guards import Guard, make_guard

_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")


class Owners:
    """The rules of CODEOWNERS, as GitHub and GitLab read them. The last that matches a path counts."""

    def __init__(self, root: Path) -> None:
        file = next((root / place for place in _PLACES if (root / place).is_file()), None)
        self._rules: list[tuple[Guard, list[str]]] = []
        section: list[str] = []
        for line in file.read_text("utf-8-sig", "replace").splitlines() if file else ():
            line = re.sub(r"(?:^|\s)#.*", "", line)
            if heading := re.fullmatch(r"\s*\^?\[[^\]]+\](?:\[\d+\])?(\s.*)?", line):  # GitLab's, with default owners
                section = (heading[1] or "").split()
            elif words := re.findall(r"(?:\\.|\S)+", line):
                self._rules.append((make_guard(re.sub(r"\\(.)", r"\1", words[0]), ""), words[1:] or section))

    def of(self, test_file: str | None, guarded: Iterable[str]) -> str:
        """The test's owners. Where only a catch-all names them, those of the guarded code say more."""
        pattern, owners = self._rule(test_file) if test_file else ("", [])
        if pattern in ("", "*", "**"):
            rules = [rule for rule in map(self._rule, guarded) if rule[0] not in ("", pattern)]
            owners = [owner for _, named in rules for owner in named] if rules else owners
        return " ".join(dict.fromkeys(owners))

    def _rule(self, path: str) -> tuple[str, list[str]]:
        """The pattern that counts for a path, and its owners. Both are empty if none matches."""
        for pattern, owners in reversed(self._rules):
            # Unlike in .gitignore, `docs/*` does not reach into the folders below.
            flat = pattern.text.endswith("/*") and pattern.matches(path.rpartition("/")[0])
            if pattern.matches(path) and not flat and not pattern.negated:
                return pattern.text, owners
        return "", []
