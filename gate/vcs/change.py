"""A range, and the change that it holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gate.errors import TooLarge
from gate.vcs.repo import Repo
from gate.vcs.tree import STATUS, SUBMODULE, Tree, empty_tree, index_tree, tree_at, working_tree

WORKTREE = "worktree"
INDEX = "index"


class Range(NamedTuple):
    """The stretch of history that is judged: from `base` to `head`, for merging into `target`."""

    base: str | None  # None: there is no range, and `label` says why
    target: str | None  # the commit whose ledger is in force
    head: str  # a commit, WORKTREE or INDEX
    label: str
    note: str = ""
    merging: tuple[str, ...] = ()  # the other parents of the merge that the index holds


@dataclass(frozen=True)
class Change:
    """The files on each side of a range, and the paths that differ.

    `merged` is what merging would give: the target, with the changed paths as the head has them.
    """

    range: Range
    base: Tree
    target: Tree
    head: Tree
    merged: Tree
    paths: Sequence[str]

    def first_lines(self, paths: Iterable[str]) -> dict[str, int]:
        """The first changed line in the head, for each of these paths that is text and whose content changed."""
        lines = {}
        for path in paths:
            try:
                old, new = self.base.read(path), self.head.read(path)
            except TooLarge:
                continue
            if new and b"\0" not in new and (line := _first_difference(old or b"", new)):
                lines[path] = line
        return lines

    def moved_to(self, path: str) -> str | None:
        """The target's new name for a file that this change edits under its old one."""
        if path in self.base.files and path not in self.target.files:
            return self._target_renames.get(path)
        return None

    @cached_property
    def _target_renames(self) -> dict[str, str]:
        base, target = self.range.base, self.range.target
        if base is None or target is None:
            return {}
        fields = self.base.repo.fields(
            "diff-tree", "-r", "-z", "-M", "-l10000", "--name-status", "--diff-filter=R", base, target, "--"
        )
        return dict(zip(fields[1::3], fields[2::3], strict=True))


def read_change(repo: Repo, range: Range) -> Change:
    if range.base is None or range.target is None:
        head = _head_tree(repo, range.head, None, Tree(repo, {}))
        return Change(range, head, head, head, head, ())
    if range.head == WORKTREE:
        repo.expect(*STATUS)  # It looks at every file, which takes as long as reading the other trees.
    target, base = tree_at(repo, range.target), tree_at(repo, range.base)
    head = _head_tree(repo, range.head, range.base, target)
    # Where the head agrees with the target, merging changes nothing.
    settled = [tree_at(repo, commit) for commit in (range.target, *range.merging) if commit != range.base]
    differing = {path for path, version in head.files.items() if base.files.get(path) != version}
    paths = sorted(differing.union(base.files.keys() - head.files.keys()))
    for tree in settled:
        paths = [path for path in paths if tree.files.get(path) != head.files.get(path)]
    if range.merging:
        # The index is the merge already. A file taken whole from either parent is no part of the change.
        return Change(range, head.taking(paths, base), head.taking(paths, target), head, head, paths)
    merged = head if range.target == range.base else target.taking(paths, head)
    return Change(range, base, target, head, merged, paths)


def _head_tree(repo: Repo, head: str, base: str | None, target: Tree) -> Tree:
    if head == WORKTREE:
        return working_tree(repo, base or empty_tree(repo), target)
    if head == INDEX:
        return index_tree(repo, base or empty_tree(repo))
    return tree_at(repo, head)


def _first_difference(old: bytes, new: bytes) -> int | None:
    # Lines are compared without their ends, which a checkout may have converted.
    before, after = old.splitlines(), new.splitlines()
    for number, (was, now) in enumerate(zip(before, after, strict=False), 1):
        if was != now:
            return number
    return None if len(before) == len(after) else min(len(before) + 1, len(after))


def merged_text(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """The text with both edits applied. None if they overlap or adjoin, which git calls a conflict."""
    from difflib import SequenceMatcher  # Seldom needed. `git merge-file` would take a process for each file.

    lines = base.splitlines()
    edits = {
        (start, end, tuple(side[first:last]))
        for side in (ours.splitlines(), theirs.splitlines())
        for kind, start, end, first, last in SequenceMatcher(None, lines, side).get_opcodes()
        if kind != "equal"
    }
    merged: list[bytes] = []
    done = -1
    for start, end, new in sorted(edits):
        if start <= done:
            return None
        merged += (*lines[max(done, 0) : start], *new)
        done = end
    return b"\n".join([*merged, *lines[max(done, 0) :], b""])


def edits_for(change: Change, wanted: Tree, touched: Sequence[str] = ()) -> dict[str, tuple[str, bytes] | None]:
    """What turns a copy of the working tree into that tree. Ignored files, such as builds, stay."""
    assert change.range.base is not None
    on_disk = change.range.head == WORKTREE
    here = change.head if on_disk else working_tree(change.head.repo, change.range.base, change.target)
    paths = {path for path in {*here.files, *wanted.files} if here.files.get(path) != wanted.files.get(path)}
    if not on_disk:  # git does not report an edit to a file that is marked `assume-unchanged`.
        paths.update(touched)
    return {
        path: (wanted.files[path][:6], wanted.read(path) or b"") if path in wanted.files else None
        for path in sorted(paths)
        if not is_submodule(path, here, wanted)
    }


def is_submodule(path: str, *trees: Tree) -> bool:
    return any(tree.files.get(path, "").startswith(SUBMODULE) for tree in trees)
