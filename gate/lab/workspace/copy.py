"""A copy of the working tree, with a temporary folder of its own, that can be put back as it was."""

from __future__ import annotations

import itertools
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from gate.errors import GateError
from gate.lab.workspace.folders import entries
from gate.lab.workspace.layout import Layout

_STAMPS = itertools.count(1_000_000_000, 2)
_JUNCTION = 0xA0000003


class Workspace:
    def __init__(self, home: Path, root: Path, layout: Layout) -> None:
        self.home = home
        self.tree = home / "tree" / root.name
        # Bytecode is copied once and then left to Python.
        self.pristine = {name: source for name, source in layout.items() if "/__pycache__" not in name}
        self._held: dict[str, tuple[tuple[str, str], object]] = {}
        self._kept = 0
        (home / "kept").mkdir(parents=True)
        self.restore(layout)

    def changes(self) -> list[str]:
        """The paths that differ from the last `restore` or `capture`."""
        now = dict(self._walk())
        changed = [name for name, mark in now.items() if self._held.get(name, (None, None))[1] != mark]
        return changed + [name for name in self._held if name not in now]

    def restore(self, layout: Layout) -> None:
        home = str(self.home)
        for name in self.changes():  # Parents come first, so a link that took a folder's place is never followed.
            self._put(f"{home}/{name}", None if name not in layout or name not in self._held else layout[name])
            self._held.pop(name, None)
        for name in self._held.keys() - layout.keys():
            self._put(f"{home}/{name}", None)
            del self._held[name]
        for name, source in layout.items():
            if name not in self._held or self._held[name][0] != source:
                path = f"{home}/{name}"
                with suppress(FileNotFoundError):  # The user has deleted the original meanwhile.
                    _create(path, *source)
                    if "/__pycache__" not in name:
                        self._held[name] = source, _mark(os.lstat(path))

    def _put(self, path: str, wanted: tuple[str, str] | None) -> None:
        """Clear the way. A file that is wanted stays, to be overwritten: a collected module may hold it open."""
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(path)
            mode = status.st_mode
            # A file with a second name may be the user's, which a test has linked here.
            kind = (
                "folder" if _is_folder(status) else "file" if stat.S_ISREG(mode) and status.st_nlink == 1 else "other"
            )
            if wanted and wanted[0] == kind:
                os.chmod(path, mode | stat.S_IWUSR | stat.S_IRUSR)
            elif kind == "folder":
                remove_tree(path)
            else:
                os.unlink(path)

    def overwrite(self, path: str, text: str) -> None:
        """Replace a file of the copy. One behind a link is the user's own, and is refused."""
        file = self.tree / path
        if not file.parent.resolve().is_relative_to(self.tree):
            raise GateError(f"{path} is behind a link, so it has no copy to change", "leave its folder out of --share")
        file.unlink()
        file.write_text(text, "utf-8")
        os.utime(file, (stamp := next(_STAMPS), stamp))  # A time of its own keeps old bytecode away.

    def rescue(self, new_folder: Callable[[], Path]) -> None:
        """Move out what the last trial wrote, if that is any file, so that no later step deletes it."""
        changed = [name for name in self.changes() if os.path.lexists(self.home / name)]
        changed = [name for name in changed if ".pytest_cache" not in name]
        written = [name for name in changed if not (name in self._held and os.path.isdir(self.home / name))]
        if any(stat.S_ISREG(os.lstat(self.home / name).st_mode) for name in written):
            folder = new_folder()
            for name in written:
                if os.path.lexists(self.home / name):  # Otherwise it went with its folder.
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(self.home / name, folder / name)

    def capture(self) -> Layout:
        """The workspace as it is now, with what collecting the tests has written."""
        for name in self.changes():
            path = f"{self.home}/{name}"
            self._held.pop(name, None)
            if os.path.islink(path):
                source = "link", os.readlink(path)
            elif os.path.isdir(path):
                source = "folder", f"{stat.S_IMODE(os.stat(path).st_mode):o}"
            elif os.path.isfile(path):
                self._kept += 1
                source = "file", shutil.copy2(path, f"{self.home}/kept/{self._kept}")
            else:
                continue
            self._held[name] = source, _mark(os.lstat(path))
        return {name: source for name, (source, _) in sorted(self._held.items())}

    def _walk(self) -> Iterator[tuple[str, object]]:
        home = str(self.home)
        pending = []
        for name in ("tmp", "tree"):
            with suppress(FileNotFoundError):
                yield name, _mark(status := os.lstat(f"{home}/{name}"))
                if _is_folder(status):
                    pending.append(name)
        for folder in pending:
            for item in entries(f"{home}/{folder}"):
                if item.name != "__pycache__":
                    with suppress(FileNotFoundError):
                        status = item.stat(follow_symlinks=False)
                        yield f"{folder}/{item.name}", _mark(status)
                        if _is_folder(status):
                            pending.append(f"{folder}/{item.name}")


def _is_folder(status: os.stat_result) -> bool:
    """A junction on Windows looks like one, and may lead to the user's own files."""
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != _JUNCTION


def _mark(status: os.stat_result) -> object:
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _create(path: str, kind: str, source: str) -> None:
    if kind == "folder":
        os.makedirs(path, exist_ok=True)
        os.chmod(path, int(source, 8))
        return
    if os.path.islink(path) or (kind == "link" and os.path.lexists(path)):
        os.unlink(path)
    if kind == "link":
        os.symlink(source, path)
    else:
        shutil.copy2(source, path)


def remove_tree(path: str | Path) -> None:
    """Tests leave read-only folders behind."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):
        os.chmod(path, 0o700)
        for folder, inner, _ in os.walk(path):
            for name in inner:
                if not os.path.islink(f"{folder}/{name}"):
                    os.chmod(f"{folder}/{name}", 0o700)
        shutil.rmtree(path, ignore_errors=True)
