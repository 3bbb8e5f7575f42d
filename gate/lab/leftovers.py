"""What a trial leaves outside its sandbox: processes, and files that it reached by an absolute path."""

from __future__ import annotations

import os
import shutil
import signal
from collections.abc import Collection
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
        self._own: dict[str, str | None] = {}
        self.created: dict[str, None] = {}
        self.thorough = False

    def note(self, path: str, backup: str | None) -> None:
        if Path(path).is_relative_to(self._root):
            self._own.setdefault(path, backup)
        else:
            self.created[path] = None

    def undo(self) -> None:
        while self._own:
            path, backup = self._own.popitem()
            if backup is None:
                _remove(path)
            elif os.path.isdir(backup):
                shutil.copytree(backup, path, symlinks=True, dirs_exist_ok=True)
            else:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                shutil.copy2(backup, path)
        while self.thorough and self.created:
            _remove(self.created.popitem()[0])


def _remove(path: str) -> None:
    # A folder goes only if it is empty: someone else may have put a file there.
    with suppress(OSError):
        (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)
