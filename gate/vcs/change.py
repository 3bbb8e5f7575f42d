"""The files on each side of a change: those of a commit, of the index or of the working tree.

Nothing here writes to any of them.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gate.errors import GateError, TooLarge
from gate.text import some
from gate.vcs.repo import Repo, blob_id

WORKTREE = "worktree"
INDEX = "index"
SUBMODULE = "160000"
SYMLINK = "120000"
MAX_FILE_BYTES = 20 << 20
_ABSENT = "000000"
_FALSE = ("false", "no", "off", "0", "")

# A path's new "MODE OID", or None where it is deleted.
Edits = Mapping[str, "str | None"]

# No setting hides a path from these: `ignore = all` in .gitmodules would hide a bump even from plumbing.
RAW_DIFF = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
# "dirty" reports a submodule that is at another commit, whatever the settings, but not stray files inside one.
STATUS = ("status", "--porcelain=v2", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
_INDEX_DIFF = ("diff-index", "--cached", "--ita-invisible-in-index", *RAW_DIFF)


class Tree:
    """One revision's files, as a map from path to "MODE OID". Paths in `on_disk` are read from the working tree."""

    def __init__(self, repo: Repo, files: Mapping[str, str], on_disk: frozenset[str] = frozenset()) -> None:
        self.repo, self.files, self.on_disk = repo, files, on_disk

    def read(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """A file's content or a link's text. None if the path is missing or a submodule."""
        mode, _, oid = self.files.get(path, SUBMODULE).partition(" ")
        if mode == SUBMODULE:
            return None
        content = self._read_disk(path, limit) if path in self.on_disk else self.repo.objects.read(oid, limit)
        if content is None:
            raise TooLarge(path, f"is larger than {limit / 2**20:g} MiB")
        return content

    def is_submodule(self, path: str) -> bool:
        return self.files.get(path, "").startswith(SUBMODULE)

    def prefetch(self, paths: Iterable[str]) -> None:
        """Make reading many files quicker."""
        versions = (self.files[path].split() for path in paths if path in self.files and path not in self.on_disk)
        self.repo.objects.prefetch(oid for mode, oid in versions if mode != SUBMODULE)

    def edited(self, edits: Edits, on_disk: Iterable[str] = ()) -> Tree:
        """This tree with some paths replaced or deleted. Starts no process."""
        if not edits:
            return self
        files = dict(self.files)
        for path, version in edits.items():
            if version is None:
                files.pop(path, None)
            else:
                files[path] = version
        return Tree(self.repo, files, self.on_disk.difference(edits).union(on_disk))

    def holding(self, files: Mapping[str, tuple[str, bytes] | None]) -> Tree:
        """This tree with some paths deleted, or given a mode and content that are only in memory."""
        hold = self.repo.objects.hold
        return self.edited({path: f"{file[0]} {hold(file[1])}" if file else None for path, file in files.items()})

    def taking(self, paths: Iterable[str], source: Tree) -> Tree:
        """This tree with some paths as another has them."""
        edits = {path: source.files.get(path) for path in paths}
        return self.edited(edits, source.on_disk.intersection(edits))

    def _read_disk(self, path: str, limit: int) -> bytes | None:
        file = self.repo.root / path
        try:
            if file.is_symlink():
                return os.fsencode(os.readlink(file))
            return file.read_bytes() if file.stat().st_size <= limit else None
        except OSError as error:
            raise GateError(f"cannot read {path}: {error.strerror}", "make it readable, then try again") from error


def tree_at(repo: Repo, commit: str) -> Tree:
    """A commit's files. The first commit asked for is listed whole, and later ones as differences from it."""
    if commit not in repo.listings:
        if repo.listings:
            known, files = next(iter(repo.listings.items()))
            repo.listings[commit] = Tree(repo, files).edited(edits_between(repo, known, commit)).files
        else:
            rows = (row.partition("\t") for row in repo.fields("ls-tree", "-r", "-z", "--full-tree", commit))
            repo.listings[commit] = {path: info[:6] + info[info.rindex(" ") :] for info, _, path in rows}
    return Tree(repo, repo.listings[commit])


def edits_between(repo: Repo, old: str, new: str) -> Edits:
    return _edits(repo.fields(*diff_query(old, new))) if old != new else {}


def diff_query(old: str, new: str) -> tuple[str, ...]:
    return ("diff-tree", *RAW_DIFF, old, new, "--")


def _edits(fields: list[str]) -> Edits:
    """The new side of a diff that was made with RAW_DIFF."""
    edits = {}
    for info, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, oid, _ = info.split(" ")
        edits[path] = None if mode == _ABSENT else f"{mode} {oid}"
    return edits


def empty_tree(repo: Repo) -> str:
    return repo.text("hash-object", "-t", "tree", "--stdin")


def staged_paths(repo: Repo, commit: str) -> list[str]:
    """Where the index differs from a commit. An index with conflicts cannot be committed, so it is refused."""
    fields = _index_diff(repo, commit)
    conflicts = [path for info, path in zip(fields[::2], fields[1::2], strict=True) if info.endswith("U")]
    if conflicts:
        raise GateError(f"the index has unmerged paths: {some(conflicts)}", "resolve the conflicts and stage the files")
    return fields[1::2]


def _index_tree(repo: Repo, commit: str) -> Tree:
    """The index, read as its differences from any commit."""
    return tree_at(repo, commit).edited(_edits(_index_diff(repo, commit)))


def working_tree(repo: Repo, base: str, target: Tree) -> Tree:
    """What `git add --all` would stage. A new file is hashed only if it could equal a file of the base or target."""
    before, index = tree_at(repo, base), _index_tree(repo, base)
    modes = _unstaged_modes(repo)
    gone = [path for path, mode in modes.items() if mode == _ABSENT]
    may_be_moved = bool(gone) or not before.files.keys() <= index.files.keys()
    files = [
        path
        for path, mode in modes.items()
        if mode.startswith("100") and (may_be_moved or path in before.files or path in target.files)
    ]
    ids = dict(zip(files, hash_files(repo, files), strict=True))
    for path, mode in modes.items():
        if mode == SYMLINK and (link := repo.root / path).is_symlink():
            ids[path] = blob_id(os.fsencode(os.readlink(link)), sha256=len(base) == 64)
        # A submodule that differs from the index can equal the base or target only if the index does not.
        elif mode == SUBMODULE and len({tree.files.get(path) for tree in (before, target, index)}) > 1:
            ids[path] = _submodule_commit(repo, path)
    edits = {
        path: None if mode == _ABSENT else f"{mode} {ids.get(path) or f'unhashed-{number}'}"
        for number, (path, mode) in enumerate(modes.items())
    }
    return index.edited(edits, on_disk=modes.keys() - gone)


def _index_diff(repo: Repo, commit: str) -> list[str]:
    return repo.fields(*_INDEX_DIFF, commit, "--")


def _unstaged_modes(repo: Repo) -> dict[str, str]:
    """The mode on disk of each path that differs from the index."""
    modes = {}
    for row in repo.fields(*STATUS):
        if row.startswith("1 ") and row[3] != ".":
            words = row.split(" ", 8)
            modes[words[8]] = words[5]
        elif row.startswith("u "):
            words = row.split(" ", 10)
            modes[words[10]] = words[6]
        elif row.startswith("? "):
            modes[row[2:].removesuffix("/")] = _untracked_mode(repo, row[2:])
    return modes


def _untracked_mode(repo: Repo, path: str) -> str:
    try:
        mode = os.lstat(os.path.join(repo.root, path)).st_mode
    except FileNotFoundError:  # an editor's or a build's temporary file
        return _ABSENT
    if stat.S_ISDIR(mode):  # git lists a folder only if it is a repository
        return SUBMODULE
    if stat.S_ISLNK(mode):
        return SYMLINK
    executable = mode & stat.S_IXUSR and repo.config.get("core.filemode", "true").lower() not in _FALSE
    return "100755" if executable else "100644"


def _submodule_commit(repo: Repo, path: str) -> str:
    """The commit that a submodule has checked out, or "" if it has none."""
    git_dir = repo.root / path / ".git"
    if not git_dir.exists():
        return ""
    return repo.run("rev-parse", "--revs-only", "HEAD", env={"GIT_DIR": str(git_dir)}).strip()


def hash_files(repo: Repo, paths: Sequence[str], *, write: bool = False) -> list[str]:
    """The ids that files would get if staged. Git hashes them, because it applies line-ending rules and filters."""
    if not paths:
        return []
    quoted = (re.sub(rb'["\\\r\n]', lambda match: b"\\%03o" % match[0][0], os.fsencode(path)) for path in paths)
    listed = b"".join(b'"%s"\n' % path for path in quoted)
    return repo.run("hash-object", *(["-w"] if write else []), "--stdin-paths", stdin=listed).split()


def readable(tree: Tree, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's content, or nothing if it is missing or too large."""
    try:
        return tree.read(path, limit) or b""
    except TooLarge:
        return b""


def mentions(tree: Tree, path: str, name: str) -> bool:
    """Whether a file has the name as a whole word. One that is too large to read may have it."""
    word = re.escape(name.encode("utf-8", "replace"))
    try:
        # A pattern that starts with the word is searched for many times faster than one that starts with a boundary.
        return bool(re.search(rb"%s(?<!\w%s)(?!\w)" % (word, word), tree.read(path) or b""))
    except TooLarge:
        return True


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

    def first_lines(self, paths: Sequence[str]) -> dict[str, int]:
        """The first changed line in the head, for each of these paths that is text and whose content changed."""
        self.base.prefetch(paths)
        self.head.prefetch(paths)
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


def read_change(repo: Repo, range: Range, meanwhile: Callable[[Tree], object] = lambda target: None) -> Change:
    """The trees of a range. One with no base has the head on every side, and no changed path.

    `meanwhile` is given the target's tree while git is still comparing the others.
    """
    if range.head == WORKTREE:
        repo.expect(*STATUS)  # It looks at every file, which takes as long as reading the other trees.
    if range.head in (WORKTREE, INDEX) and range.base:
        repo.expect(*_INDEX_DIFF, range.base, "--")
    target = tree_at(repo, range.target) if range.target else Tree(repo, {})
    meanwhile(target)
    if range.head == WORKTREE:
        head = working_tree(repo, range.base or empty_tree(repo), target)
    elif range.head == INDEX:
        head = _index_tree(repo, range.base or empty_tree(repo))
    else:
        head = tree_at(repo, range.head)
    if range.base is None or range.target is None:
        return Change(range, head, head, head, head, ())
    base = tree_at(repo, range.base)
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
        if not (here.is_submodule(path) or wanted.is_submodule(path))
    }
