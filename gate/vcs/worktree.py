"""What is not committed yet: the index and the working tree. Nothing here writes to either."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Sequence

from gate.errors import GateError
from gate.text import some
from gate.vcs.objects import object_id
from gate.vcs.repo import Repo
from gate.vcs.tree import RAW_DIFF, SUBMODULE, SYMLINK, Tree, parse_edits, tree_at

_ABSENT = "000000"
_FALSE = ("false", "no", "off", "0", "")


def empty_tree(repo: Repo) -> str:
    return repo.text("hash-object", "-t", "tree", "--stdin")


def staged_paths(repo: Repo, commit: str) -> list[str]:
    """Where the index differs from a commit. An index with conflicts cannot be committed, so it is refused."""
    fields = _index_diff(repo, commit)
    conflicts = [path for info, path in zip(fields[::2], fields[1::2], strict=True) if info.endswith("U")]
    if conflicts:
        raise GateError(f"the index has unmerged paths: {some(conflicts)}", "resolve the conflicts and stage the files")
    return fields[1::2]


def index_tree(repo: Repo, commit: str) -> Tree:
    """The index, read as its differences from any commit."""
    return tree_at(repo, commit).edited(parse_edits(_index_diff(repo, commit)))


def working_tree(repo: Repo, base: str, target: Tree) -> Tree:
    """What `git add --all` would stage. A new file is hashed only if it could equal a file of the base or target."""
    before, index = tree_at(repo, base), index_tree(repo, base)
    modes = _unstaged_modes(repo)
    gone = [path for path, mode in modes.items() if mode == _ABSENT]
    may_be_moved = bool(gone) or not before.files.keys() <= index.files.keys()
    files = [
        path
        for path, mode in modes.items()
        if mode.startswith("100") and (may_be_moved or path in before.files or path in target.files)
    ]
    ids = dict(zip(files, _hash_files(repo, files), strict=True))
    for path, mode in modes.items():
        if mode == SYMLINK and (link := repo.root / path).is_symlink():
            ids[path] = object_id("blob", os.fsencode(os.readlink(link)), sha256=len(base) == 64)
        # A submodule that differs from the index can equal the base or target only if the index does not.
        elif mode == SUBMODULE and len({tree.files.get(path) for tree in (before, target, index)}) > 1:
            ids[path] = _submodule_commit(repo, path)
    edits = {
        path: None if mode == _ABSENT else f"{mode} {ids.get(path) or f'unhashed-{number}'}"
        for number, (path, mode) in enumerate(modes.items())
    }
    return index.edited(edits, on_disk=modes.keys() - gone)


def _index_diff(repo: Repo, commit: str) -> list[str]:
    return repo.fields("diff-index", "--cached", "--ita-invisible-in-index", *RAW_DIFF, commit, "--")


def _unstaged_modes(repo: Repo) -> dict[str, str]:
    """The mode on disk of each path that differs from the index."""
    modes = {}
    # "dirty" reports a submodule that is at another commit, whatever the settings, but not stray files inside one.
    for row in repo.fields("status", "--porcelain=v2", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty"):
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


def _hash_files(repo: Repo, paths: Sequence[str]) -> list[str]:
    """The ids that files would get if staged. Git hashes them, because it applies line-ending rules and filters."""
    if not paths:
        return []
    quoted = (re.sub(rb'["\\\r\n]', lambda match: b"\\%03o" % match[0][0], os.fsencode(path)) for path in paths)
    return repo.run("hash-object", "--stdin-paths", stdin=b"".join(b'"%s"\n' % path for path in quoted)).split()
