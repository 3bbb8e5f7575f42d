"""What happened when: the commits on the first-parent line, and the last edit of a line."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from gate.vcs.change import RAW_DIFF, Change, Range, Tree
from gate.vcs.repo import GitFailed, Repo, is_null

RECENT = 200
_BLAMED = r"(?m)^(\w+) \d+ (\d+).*\nauthor (.*)\n.*\nauthor-time (\d+)\n(?:.*\n){3}committer-time (\d+)"
"""The start of a record of `git blame --line-porcelain`: the commit, the line, the author and two times."""
_EPOCH = datetime.date(1970, 1, 1).toordinal()


class Commit(NamedTuple):
    """A commit, and how it differs from its first parent."""

    id: str
    parent: str | None
    date: datetime.date
    subject: str
    rows: dict[str, str]
    """Each changed path with git's raw line, which ends in A, D, M or T. Most are never taken apart."""

    def versions(self, path: str) -> tuple[str | None, str | None]:
        """The path's "MODE OID" before and after."""
        old_mode, new_mode, old, new, status = self.rows[path].lstrip("\n:").split(" ")
        return None if status == "A" else f"{old_mode} {old}", None if status == "D" else f"{new_mode} {new}"

    def change(self, before: Tree, after: Tree) -> Change:
        if self.parent is None:
            return Change(Range(None, None, self.id, "the first commit has no range"), after, after, after, after, ())
        return Change(
            Range(self.parent, self.parent, self.id, self.id[:7]), before, before, after, after, sorted(self.rows)
        )

    def bare_change(self, repo: Repo) -> Change:
        """The commit as a change whose trees hold only the changed paths, which is quick to make."""
        versions = {path: self.versions(path) for path in self.rows}
        before, after = (
            Tree(repo, {p: found for p, pair in versions.items() if (found := pair[side])}) for side in (0, 1)
        )
        return self.change(before, after)


def first_parents(
    repo: Repo, last: int | None, since: datetime.date | None, paths: Sequence[str] = (), tip: str = "HEAD"
) -> list[Commit]:
    """The latest commits, oldest first. A shallow clone's oldest is left out: its change cannot be known."""
    if not repo.ask("rev-parse", "--verify", "--quiet", tip):
        return []
    limits = [f"--max-count={min(last, 2**31 - 1)}"] if last is not None else []
    limits += [f"--max-age={max(since.toordinal() - _EPOCH, 0) * 86400}"] if since else []
    plainly = "--no-show-signature --no-color --no-follow --no-notes --root --encoding=UTF-8".split()
    line = "--first-parent", "--diff-merges=first-parent"
    arguments = (*line, *plainly, *RAW_DIFF, "--format=%H %ct %P%x09%s", *limits, tip, "--", *paths)
    # Into a pipe, git would otherwise write each commit on its own.
    fields = iter(repo.run("log", *arguments, env={"GIT_FLUSH": "0"}).split("\0")[:-1])
    commits = []
    rows: dict[str, str] = {}
    for field in fields:
        if field[0] in "\n:":
            rows[next(fields)] = field
        else:
            header, _, subject = field.partition("\t")
            commit, seconds, parent, *_ = header.split(" ")
            date = _day(int(seconds or 0))
            commits.append(Commit(commit, parent or None, date, subject, rows := {}))
    if commits and repo.shallow and not commits[-1].parent and repo.objects.parents(commits[-1].id):
        commits.pop()
    return commits[::-1]


def _day(seconds: int) -> datetime.date:
    return datetime.date.fromordinal(min(_EPOCH + seconds // 86400, datetime.date.max.toordinal()))


class Written(NamedTuple):
    """The last edit of a line. It has no date if it is not committed, or if there is a `doubt`."""

    date: datetime.date | None = None
    author: str = ""
    or_earlier: bool = False
    """A shallow clone's history ends at `date`, and the line was there already."""
    doubt: str = ""


class Blame:
    """Tells who last edited some lines, and when."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    @cached_property
    def _committed(self) -> frozenset[str]:
        if not self._repo.ask("rev-parse", "--verify", "--quiet", "HEAD"):
            return frozenset()
        return frozenset(self._repo.fields("ls-files", "-z"))

    @cached_property
    def _cut_off(self) -> set[str]:
        return self._repo.cut_off(["HEAD"])

    def of(self, path: str, lines: Iterable[int]) -> dict[int, Written]:
        """The last edit of each line. Indenting a line, or moving it or its file, does not count as one."""
        found = dict.fromkeys(lines, Written())
        if path not in self._committed:
            return found
        try:
            ranges = (f"-L{line},{line}" for line in found)
            answer = self._repo.run("blame", "--line-porcelain", "--no-textconv", "-w", "-M", *ranges, "--", path)
        except GitFailed as error:
            return dict.fromkeys(found, Written(doubt=str(error).partition("\n")[0]))
        for commit, line, author, *times in re.findall(_BLAMED, answer):
            if not is_null(commit):
                date = _day(min(map(int, times)))
                found[int(line)] = Written(date, or_earlier=True) if commit in self._cut_off else Written(date, author)
        return found
