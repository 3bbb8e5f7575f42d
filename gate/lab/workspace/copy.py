"""A copy of the working tree, and how it is put back as it was.

Nothing here follows a link in a copy, since a test may have pointed one at the user's own files.
"""

from __future__ import annotations

import itertools
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gate.errors import GateError

# Each path below a workspace's home, parents first: ("folder", mode), ("file", where a copy is) or ("link", its text).
Layout = dict[str, tuple[str, str]]

_JUNCTION = 0xA0000003
_STAMPS = itertools.count(1_000_000_000, 2)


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
