"""What a trial leaves outside its sandbox: processes, and files that it reached by an absolute path."""

from __future__ import annotations

import os
import shutil
import signal
import stat
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

MARKER = "GATE_LAB_HOME"


def kill_group(pid: int) -> None:
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(pid, signal.SIGKILL)
        else:
            os.kill(pid, signal.SIGTERM)


def kill_strays(home: Path, spared_groups: Collection[int]) -> None:
    """A daemon leaves its process group, but it keeps our variable. Only Linux shows that."""
    marker = os.fsencode(f"{MARKER}={home}\0")
    for name in os.listdir("/proc") if os.path.isdir("/proc/self") else ():
        with suppress(OSError):
            ours = name.isdecimal() and marker in Path(f"/proc/{name}/environ").read_bytes()
            if ours and os.getpgid(int(name)) not in spared_groups:
                os.kill(int(name), signal.SIGKILL)


class Journal:
    """Writes in the user's tree are always undone. Elsewhere only new files are removed, and only if `thorough`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        # When a path was about to be written, and its backup. Trials may overlap, and only the earliest is the user's.
        self._since_undo: dict[str, tuple[int, str | None]] = {}
        self._ever: dict[str, tuple[int, str | None]] = {}
        self._lasting: set[str] = set()
        self.created: set[str] = set()
        self.thorough = False

    def note(self, stamp: int, path: str, backup: str | None, lasting: bool) -> None:
        """A `lasting` write is made by collecting. Forks may rely on it, so only `close` undoes it."""
        with self._lock:
            if not Path(path).is_relative_to(self._root):
                if not lasting:
                    self.created.add(path)
                return
            if lasting:
                self._lasting.add(path)
            for notes in (self._ever,) if lasting else (self._ever, self._since_undo):
                if path not in notes or stamp < notes[path][0]:
                    notes[path] = stamp, backup

    def undo(self) -> None:
        with self._lock:
            _put_back({path: backup for path, (_, backup) in self._since_undo.items()})
            self._since_undo.clear()
            if self.thorough:
                _put_back(dict.fromkeys(self.created))
                self.created.clear()

    def close(self) -> None:
        self.undo()
        _put_back({path: self._ever[path][1] for path in self._lasting})


def _put_back(backups: Mapping[str, str | None]) -> None:
    for path in sorted(backups, reverse=True):
        backup = backups[path]
        if backup is None or _kind(backup) != _kind(path) or os.path.islink(path) or not os.access(path, os.W_OK):
            with suppress(OSError):  # A folder goes only if it is empty: someone else may have put a file there.
                (os.rmdir if _kind(path) == stat.S_IFDIR else os.unlink)(path)
    for path, backup in sorted(backups.items()):
        if backup:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            copy_entry(backup, path)


def _kind(path: str) -> int:
    return stat.S_IFMT(os.lstat(path).st_mode) if os.path.lexists(path) else 0


def copy_entry(source: str, target: str) -> None:
    """A file, a link as a link, or a folder without what is in it."""
    if _kind(source) == stat.S_IFDIR:
        os.makedirs(target, exist_ok=True)
        shutil.copymode(source, target)
    else:
        shutil.copy2(source, target, follow_symlinks=False)
