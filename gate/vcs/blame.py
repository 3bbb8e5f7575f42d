"""When some lines of a file in the working tree were written, and by whom."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from gate.vcs.repo import GitFailed, Repo

_EPOCH = datetime.date(1970, 1, 1)


class Written(NamedTuple):
    """The last edit of a line. It has no date if it is not committed, or if there is a `doubt`."""

    date: datetime.date | None = None
    author: str = ""
    or_earlier: bool = False
    """A shallow clone's history ends at `date`, and the line was there already."""
    doubt: str = ""


class Blame:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    @cached_property
    def _committed(self) -> frozenset[str]:
        if not self._repo.ask("rev-parse", "--verify", "--quiet", "HEAD"):
            return frozenset()
        return frozenset(self._repo.fields("ls-files", "-z"))

    @cached_property
    def _cut_at(self) -> frozenset[str]:
        """The commits whose parents a shallow clone lacks."""
        roots = self._repo.text("rev-list", "--max-parents=0", "HEAD", "--").split() if self._repo.shallow else []
        return frozenset(filter(self._repo.objects.parents, roots))

    def of(self, path: str, lines: Iterable[int]) -> dict[int, Written]:
        """Changes of indentation, and moves within the file or with it, are looked through."""
        found = dict.fromkeys(lines, Written())
        if path not in self._committed:
            return found
        try:
            ranges = (f"-L{line},{line}" for line in found)
            answer = self._repo.run("blame", "--line-porcelain", "--no-textconv", "-w", "-M", *ranges, "--", path)
        except GitFailed as error:
            return dict.fromkeys(found, Written(doubt=str(error).partition("\n")[0]))
        header: list[str] = []
        for row in answer.split("\n"):
            if not row.startswith("\t"):  # The line's own text ends its record.
                header.append(row)
                continue
            commit, _, line, *_ = header[0].split()
            if commit.strip("0"):
                found[int(line)] = self._written(commit, dict(each.partition(" ")[::2] for each in header[1:]))
            header = []
        return found

    def _written(self, commit: str, facts: dict[str, str]) -> Written:
        seconds = min(int(facts["author-time"]), int(facts["committer-time"]))
        date = _EPOCH + datetime.timedelta(days=min(seconds // 86400, (datetime.date.max - _EPOCH).days))
        return Written(date, or_earlier=True) if commit in self._cut_at else Written(date, facts["author"])
