"""A copy of the working tree: which files it holds, links to or leaves out, and how it is put back as it was.

Nothing here follows a link in a copy, since a test may have pointed one at the user's own files.
"""

from __future__ import annotations

import itertools
import json
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gate.errors import GateError
from gate.languages.catalog import PYTHON
from gate.text import some

# Each path below a workspace's home, parents first: ("folder", mode), ("file", where a copy is) or ("link", its text).
Layout = dict[str, tuple[str, str]]

_JUNCTION = 0xA0000003
_STAMPS = itertools.count(1_000_000_000, 2)
MAX_FILES = 200_000
MAX_BYTES = 2 << 30
_MOST_BESIDE = 200
_LEFT_OUT = {".git", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_FOLDER = ("folder", "755")
_LINKED = {".tox", ".nox"}
_SIGNS_OF_TOOLS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_MODULES = "node_modules"
_CACHES = {".cache", ".tmp", ".vite", ".vite-temp", ".vitest"}
_STORES = {".pnpm", ".store", ".bun"}
_DEPENDENCIES = ("dependencies", "peerDependencies", "optionalDependencies")


def entries(folder: str) -> list[os.DirEntry[str]]:
    """What a folder holds, or nothing: a test, or the user, may remove the folder at any moment."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def walk(home: Path) -> Iterator[tuple[str, os.stat_result]]:
    """All that is in a copy's `tmp` and `tree`, parents first, but for bytecode."""
    pending = [item for item in entries(str(home)) if item.name in ("tmp", "tree")]
    start = len(str(home)) + 1
    for item in pending:
        with suppress(FileNotFoundError):
            status = item.stat(follow_symlinks=False)
            yield item.path[start:].replace(os.sep, "/"), status
            if is_folder(status):
                pending += [each for each in entries(item.path) if each.name != "__pycache__"]


def is_folder(status: os.stat_result) -> bool:
    """False for a junction on Windows, which looks like a folder and is a link."""
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != _JUNCTION


def is_link(item: os.DirEntry[str]) -> bool:
    """True for a junction too, which is how npm and pnpm link packages on Windows."""
    return item.is_symlink() or (sys.platform == "win32" and item.is_dir() and not is_folder(os.lstat(item)))


def is_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode)


def create(path: str, kind: str, source: str) -> None:
    """Make one item of a layout in place of whatever is there. The folders above it must be real ones."""
    with suppress(FileNotFoundError):
        status = os.lstat(path)
        # A file is overwritten, since a collected module may hold it open. One with a second name may be the user's.
        if is_folder(status) if kind == "folder" else kind == "file" and is_file(status) and status.st_nlink == 1:
            os.chmod(path, status.st_mode | stat.S_IWUSR | stat.S_IRUSR)
        else:
            remove_tree(path)
    if kind == "folder":
        os.makedirs(path, exist_ok=True)
        os.chmod(path, int(source, 8))
    elif kind == "link":
        _link(source, path)
    else:
        shutil.copy2(source, path)


def _link(source: str, path: str) -> None:
    """On Windows, a link to a folder is a junction, which any account may make. The folder must be there already."""
    if sys.platform == "win32":
        import _winapi

        if os.path.isdir(end := os.path.normpath(os.path.join(os.path.dirname(path), source))):
            _winapi.CreateJunction(end.removeprefix("\\\\?\\"), os.path.normpath(path))
            return
    os.symlink(source, path)


def remove_tree(path: str | Path) -> None:
    """Remove a file, a link or a folder, if it is there. Tests leave read-only folders behind."""
    with suppress(FileNotFoundError):
        if not is_folder(os.lstat(path)):
            os.unlink(path)
            return
        shutil.rmtree(path, ignore_errors=True)
        os.chmod(path, 0o700)
        for item in entries(str(path)):
            with suppress(OSError):
                remove_tree(item.path)
        shutil.rmtree(path, ignore_errors=True)


class Workspace:
    """One copy. `tree` holds the project, and `home` holds that, the tests' temporary folder and the lab's own files.

    A test may swap any folder for a link to the user's own. So only what `walk` has come to is ever touched.
    """

    def __init__(self, home: Path, root: Path, layout: Layout) -> None:
        self.home = home
        self.tree = home / "tree" / root.name
        # Bytecode is copied once and then left to Python.
        self.pristine = {name: source for name, source in layout.items() if "/__pycache__" not in name}
        self._held: dict[str, tuple[tuple[str, str], object]] = {}
        self._captured = itertools.count()
        (home / "captured").mkdir(parents=True)
        self.restore(layout)

    def written(self) -> dict[str, os.stat_result]:
        """What is new or different since the last `restore` or `capture`."""
        return {name: status for name, status in walk(self.home) if not self._holds(name, status)}

    def changes(self) -> list[str]:
        """What is new, different or gone."""
        return [*self.written(), *sorted(self._held.keys() - dict(walk(self.home)).keys())]

    def restore(self, layout: Layout) -> None:
        """Make the copy hold just this layout. Only what differs is written."""
        now = dict(walk(self.home))
        for name, status in now.items():
            if name not in layout:
                remove_tree(f"{self.home}/{name}")
            elif is_folder(status) and not self._holds(name, status):
                os.chmod(f"{self.home}/{name}", 0o700)  # It may be read-only now.
        held, self._held = self._held, {}
        # Parents first, so that each is real before anything is made in it. Links last, after what they lead to.
        for name, source in sorted(layout.items(), key=lambda item: item[1][0] == "link"):
            if name in now and held.get(name) == (source, _mark(now[name])):
                self._held[name] = held[name]
                continue
            create(path := f"{self.home}/{name}", *source)
            if "/__pycache__" not in name:
                self._held[name] = source, _mark(os.lstat(path))

    def overwrite(self, path: str, text: str) -> None:
        """Replace a file of the copy. One behind a link is the user's own, and is refused."""
        file = self.tree / path
        if not file.parent.resolve().is_relative_to(self.tree):
            raise GateError(f"{path} is behind a link, so it has no copy to change", "leave its folder out of --share")
        file.unlink()
        file.write_text(text, "utf-8")
        os.utime(file, (stamp := next(_STAMPS), stamp))  # A time of its own keeps old bytecode away.

    def capture(self) -> Layout:
        """The workspace as it is now, with what collecting the tests has written."""
        found = {}
        for name, status in walk(self.home):
            path = f"{self.home}/{name}"
            if self._holds(name, status):
                source = self._held[name][0]
            elif is_folder(status):
                source = "folder", f"{stat.S_IMODE(status.st_mode):o}"
            elif is_file(status):
                source = "file", shutil.copy2(path, f"{self.home}/captured/{next(self._captured)}")
            elif stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode):  # The second is a junction.
                source = "link", os.readlink(path)
            else:
                continue
            found[name] = source, _mark(status)
        self._held = found
        return {name: source for name, (source, _) in found.items()}

    def _holds(self, name: str, status: os.stat_result) -> bool:
        return name in self._held and self._held[name][1] == _mark(status)


def _mark(status: os.stat_result) -> object:
    if is_folder(status):
        return status.st_mode
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def survey(root: Path, shared: Sequence[Path], home: Path, history: Path) -> Layout:
    """What a copy of the tree holds. Installed packages and tools' caches are linked, not copied.

    `home` is the lab's folder, and `history` the place in it for the copies' git repository.
    """
    layout: Layout = {"tmp": ("folder", "700"), "tree": ("folder", "700"), f"tree/{root.name}": ("folder", "755")}
    links, pending, size = set(map(str, shared)), [(str(root), f"tree/{root.name}")], 0
    beside = [item for item in entries(str(root.parent)) if item.name not in (root.name, *_LEFT_OUT)]
    for item in beside:  # A test may reach them by `../`.
        if (len(beside) <= _MOST_BESIDE or item.path in links) and item.path != str(home):
            layout[f"tree/{item.name}"] = "link", item.path
    if _lend_history(root, history):
        layout[f"tree/{root.name}/.git"] = "folder", "755"
        pending.append((str(history), f"tree/{root.name}/.git"))
    installs: list[tuple[str, str]] = []
    for folder, place in pending:
        for item in entries(folder):
            name = f"{place}/{item.name}"
            if item.name in _LEFT_OUT or item.path == str(home):
                continue
            if item.path not in links and _is_install(item, root):
                layout[name] = "folder", "755"
                installs.append((os.path.realpath(item.path), name))
            elif is_link(item):
                end = Path(os.path.normpath(os.path.join(folder, os.readlink(item.path).removeprefix("\\\\?\\"))))
                layout[name] = "link", os.path.relpath(end, folder) if end.is_relative_to(root) else str(end)
            elif item.path in links or (item.is_dir() and _is_tools(item)):
                layout[name] = "link", item.path
            elif item.is_dir():
                layout[name] = "folder", "755"
                pending.append((item.path, name))
            elif item.is_file() and os.access(item.path, os.R_OK):
                layout[name] = "file", item.path
                size += item.stat().st_size
        if len(layout) > MAX_FILES or size > MAX_BYTES:
            raise GateError(
                f"trials run in a copy of {root}, which is past the limit of {MAX_FILES:,} files or 2 GiB",
                "name the large folders with --share, so that they are linked and not copied",
            )
    return layout | dict(_installed(root, installs))


def _is_install(item: os.DirEntry[str], root: Path) -> bool:
    """Whether it is a `node_modules` folder. A link to another one in the tree stays a link."""
    if item.name != _MODULES or not item.is_dir():
        return False
    return not (is_link(item) and Path(item.path).resolve().is_relative_to(root.resolve()))


def _is_tools(folder: os.DirEntry[str]) -> bool:
    if folder.name == "__pycache__":
        return False
    return folder.name in _LINKED or any(os.path.exists(f"{folder.path}/{sign}") for sign in _SIGNS_OF_TOOLS)


def with_edits(layout: Layout, root: Path, edits: Mapping[str, tuple[str, bytes] | None], store: Path) -> Layout:
    """A layout with some files replaced by a git mode and content, or deleted."""
    layout = dict(layout)
    store.mkdir()
    for number, (path, version) in enumerate(edits.items()):
        name = f"tree/{root.name}/{path}"
        # Stale bytecode would stand in for a source of the same size and second.
        folder, _, stem = PYTHON.stem(name).rpartition("/")
        for cached in [each for each in layout if each.startswith(f"{folder}/__pycache__/{stem}.")]:
            del layout[cached]
        layout.pop(name, None)
        if version:
            layout |= {parent.as_posix(): ("folder", "755") for parent in Path(name).parents[:-3]}
            (file := store / str(number)).write_bytes(version[1])
            file.chmod(0o755 if version[0] == "100755" else 0o644)
            layout[name] = ("link", os.fsdecode(version[1])) if version[0] == "120000" else ("file", str(file))
    # What was in a folder that has become a file or a link goes with it.
    ends = tuple(f"{name}/" for path in edits if layout.get(name := f"tree/{root.name}/{path}", _FOLDER) != _FOLDER)
    return {name: source for name, source in sorted(layout.items()) if not name.startswith(ends)}


def sealed(layout: Layout, shared: Sequence[Path]) -> Layout:
    """The layout without its links to real folders and files. Those that the user shares, and Node's packages, stay."""

    def leads_out(name: str, end: str) -> bool:
        is_wanted = any(Path(end).is_relative_to(path) for path in shared) or f"/{_MODULES}/" in name
        inside = os.path.normpath(os.path.join(os.path.dirname(name), end)).startswith(f"tree{os.sep}")
        return not inside and not is_wanted

    return {name: source for name, source in layout.items() if not (source[0] == "link" and leads_out(name, source[1]))}


def without_links(layout: Layout, root: Path, free: Path, warn: Callable[[str], None]) -> Layout:
    """The same layout, unless this account may not make symbolic links, as is usual on Windows.

    It finds that out by making one at the path `free`. Windows keeps the links to folders, as junctions.
    """
    try:
        free.symlink_to("nowhere")
    except OSError:
        links = [name for name, (kind, _) in layout.items() if kind == "link"]
        if sys.platform == "win32":
            links = [name for name in links if not (root.parent / name.removeprefix("tree/")).is_dir()]
        if inside := [name.split("/", 2)[2] for name in links if name.count("/") > 1]:
            warn(f"This account cannot make symbolic links, so the trials' copies lack {some(inside)}.")
        return {name: source for name, source in layout.items() if name not in links}
    return layout


def _lend_history(root: Path, copy: Path) -> bool:
    """Make a repository that borrows the original's objects, so that a test's git commands stay in it."""
    own = root / ".git"
    if own.is_file():
        own = root / os.fsdecode(own.read_bytes()).partition("gitdir:")[2].strip()
    if not own.is_dir():
        return False
    common = own / os.fsdecode((own / "commondir").read_bytes()).strip() if (own / "commondir").is_file() else own
    (copy / "objects/info").mkdir(parents=True)
    (copy / "objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    for folder, name in ((own, "HEAD"), (own, "index"), (common, "packed-refs"), (common, "shallow")):
        with suppress(FileNotFoundError):
            shutil.copy2(folder / name, copy / name)
    for name in ("refs", "reftable"):
        with suppress(FileNotFoundError, shutil.Error):  # git may be packing them meanwhile.
            shutil.copytree(common / name, copy / name)
    with suppress(FileNotFoundError):
        lines = (common / "config").read_bytes().splitlines(keepends=True)
        (copy / "config").write_bytes(
            b"".join(line for line in lines if not line.strip().startswith((b"worktree", b"bare")))
        )
    return True


def _installed(root: Path, folders: Sequence[tuple[str, str]]) -> Iterator[tuple[str, tuple[str, str]]]:
    """The layout below some `node_modules` folders, each given by its real path and its place in the layout.

    A copy gets a folder of its own, with a link to each installed package.

    One link to the whole folder would not do. In a workspace, `node_modules/@shop/tax` is a link to `packages/tax`, and
    would lead a test out of the copy to the original code. Vite and Babel would also write their caches in the
    original.

    Node looks for a package's imports from where the package really is. So a package that depends on one of the tree's
    own, as a plugin does, is copied and not linked.
    """
    real_root = root.resolve()
    copied = _dependents(real_root, [folder for folder, _ in folders])
    on_the_way = {str(parent) for package in copied for parent in Path(package).parents}
    pending = [(folder, place, False) for folder, place in folders]
    for folder, place, in_package in pending:
        for item in entries(folder):
            name = f"{place}/{item.name}"
            if item.name in _CACHES and not in_package:
                continue
            is_copied = item.path in copied or (in_package and item.name != _MODULES)
            if is_link(item):
                end = Path(os.path.realpath(item.path))
                if end.is_relative_to(real_root):
                    yield name, ("link", os.path.relpath(Path("tree", root.name, end.relative_to(real_root)), place))
                else:
                    yield name, ("link", str(end))
            elif item.is_dir() and (is_copied or item.path in on_the_way or item.name.startswith(("@", ".bin"))):
                yield name, ("folder", "755")
                pending.append((item.path, name, is_copied))
            elif item.is_file() and os.access(item.path, os.R_OK):
                yield name, ("file", item.path)
            else:
                yield name, ("link", item.path)


def _dependents(root: Path, folders: Sequence[str]) -> set[str]:
    """The installed packages that depend on one of the tree's own, directly or through others."""
    installed = [each for folder in folders for each in _packages(folder)]
    names = {name for name, item in installed if is_link(item) and _is_own(item.path, root)}
    if not names:
        return set()
    needs = {(name, item.path): _dependencies(item.path) for name, item in installed if not is_link(item)}
    found: set[str] = set()
    while more := [package for package, needed in needs.items() if not needed.isdisjoint(names)]:
        for name, path in more:
            names.add(name)
            found.add(path)
            del needs[name, path]
    return found


def _packages(folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each package in a `node_modules` folder, at any depth, with the name that imports it."""
    pending = [(folder, "")]
    for modules, scope in pending:
        for item in entries(modules):
            if item.name in _STORES:
                pending += [(os.path.join(each.path, _MODULES), "") for each in entries(item.path)]
            elif item.name.startswith("@"):
                pending.append((item.path, f"{item.name}/"))
            elif not item.name.startswith("."):
                yield scope + item.name, item
                if not is_link(item):
                    pending.append((os.path.join(item.path, _MODULES), ""))


def _is_own(link: str, root: Path) -> bool:
    end = Path(os.path.realpath(link))
    return end.is_relative_to(root) and _MODULES not in end.relative_to(root).parts


def _dependencies(package: str) -> set[str]:
    try:
        manifest = json.loads(Path(package, "package.json").read_bytes())
        return {name for key in _DEPENDENCIES for name in manifest.get(key) or ()}
    except (OSError, ValueError, AttributeError, TypeError):
        return set()
