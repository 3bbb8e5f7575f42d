"""A quick look at whether a commit can have frozen a test, so that the audit parses few files."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gate.source.suite import may_hold_tests
from gate.vcs.log import Commit
from gate.vcs.repo import Repo
from gate.vcs.tree import MAX_FILE_BYTES, SUBMODULE

_WORDS = (b"skip", b"xfail", b"expectedfailure", b"flak", b"retr", b"rerun")
_OTHER_WORDS = (
    *_WORDS,
    b"abled",
    b"ignore",
    b"assum",
    b"abort",
    b"fixme",
    b"todo",
    b".only",
    b".fail",
    b"xit",
    b"xtest",
    b"xdescribe",
)
_DEFINITION = re.compile(rb"\n[ \t]*(?:async )?(?:def|class|fn|func|fun|void|it|test)\b.*")


class MarkWatch:
    def __init__(self, repo: Repo, paths: Iterable[str]) -> None:
        self._repo = repo
        self._tests = frozenset(filter(may_hold_tests, paths))
        self._passages: dict[str | None, frozenset[bytes]] = {None: frozenset()}

    def may_freeze(self, commit: Commit) -> bool:
        for path in self._tests.intersection(commit.rows):
            old, new = commit.versions(path)
            if (now := self._around_marks(path, new)) and not now <= self._around_marks(path, old):
                return True
        return False

    def _around_marks(self, path: str, version: str | None) -> frozenset[bytes]:
        """The text from the blank line before each word that marks are spelled with, to the next definition."""
        if version not in self._passages:
            assert version is not None
            mode, oid = version.split()
            text = (b"" if mode == SUBMODULE else self._repo.objects.read(oid, MAX_FILE_BYTES) or b"").lower()
            found = set()
            for word in _WORDS if path.endswith(".py") else _OTHER_WORDS:
                at = text.find(word)
                while at >= 0:
                    following = _DEFINITION.search(text, at)
                    end = following.end() if following else len(text)
                    found.add(text[text.rfind(b"\n\n", 0, at) + 1 : end])
                    at = text.find(word, end)
            self._passages[version] = frozenset(found)
        return self._passages[version]
