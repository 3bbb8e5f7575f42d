"""Decides what a copy of the working tree holds: which files are copied, linked to or left out."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gate.errors import GateError
from gate.lab.workspace.copy import Layout, entries, is_folder
from gate.languages.catalog import PYTHON
from gate.text import some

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


def is_link(item: os.DirEntry[str]) -> bool:
    """True for a junction too, which is how npm and pnpm link packages on Windows."""
    return item.is_symlink() or (sys.platform == "win32" and item.is_dir() and not is_folder(os.lstat(item)))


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
