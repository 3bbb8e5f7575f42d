"""The files of a commit, of the index or of the working tree. Nothing here writes to any of them."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence

from gate.errors import GateError, TooLarge
from gate.text import some
from gate.vcs.repo import Repo, object_id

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
        return self.edited({path: it and f"{it[0]} {self.repo.objects.hold(it[1])}" for path, it in files.items()})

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
    return parse_edits(repo.fields(*diff_query(old, new))) if old != new else {}


def diff_query(old: str, new: str) -> tuple[str, ...]:
    return ("diff-tree", *RAW_DIFF, old, new, "--")


def parse_edits(fields: list[str]) -> Edits:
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
    ids = dict(zip(files, hash_files(repo, files), strict=True))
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
        content = tree.read(path) or b""
    except TooLarge:
        return True
    # A pattern that starts with the word is searched for many times faster than one that starts with a boundary.
    return any(
        not re.match(rb"\w", content[found.end() : found.end() + 1])
        and not re.match(rb"\w", content[found.start() - 1 : found.start()])
        for found in re.finditer(word, content)
    )
