"""Keeps a trial in its copy of the tree: imports are turned to the copy, and writes that escape it are reported."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import Any

from gate.lab.inside.channel import HOME, ORIGIN, TREE, tell

_WRITING = os.O_WRONLY | os.O_RDWR
# The positions of the paths that each event may alter, and of the folder handles that they are relative to.
_PATHS = {
    "open": ((0, None),),
    "sqlite3.connect": ((0, None),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.symlink": ((1, 2),),
    "os.chmod": ((0, 2),),
    "os.truncate": ((0, None),),
    "shutil.rmtree": ((0, None),),
}
_SPAWNS = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn", "os.forkpty"}
_OTHER_CLOCKS = {"sqlite3.connect": "SQLite", "socket.connect": "another program", "ctypes.dlsym": "native code"}
_WATCHED = {*_PATHS, *_SPAWNS, *_OTHER_CLOCKS}

reached: set[str] = set()
"""What the tests have used that has a clock of its own."""
_noted: set[str] = set()


def confine() -> None:
    sys.meta_path.insert(0, _ToTheCopy())
    sys.addaudithook(_watch)


def _copy_of(path: str) -> str | None:
    """Installed packages inside the tree are linked from the copy, and are left where they are."""
    if not path.startswith(f"{ORIGIN}{os.sep}") or path.startswith(str(HOME)):
        return None
    copy = str(TREE) + path[len(str(ORIGIN)) :]
    return copy if os.path.realpath(copy).startswith(str(TREE)) else None


class _ToTheCopy:
    """An editable install may find its modules by a finder of its own, which knows only the original."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] == "gate":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                copy = _copy_of(spec.origin or "")
                return spec_from_file_location(name, copy) if copy else spec
        return None


def _watch(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _WATCHED or (event == "open" and not arguments[2] & _WRITING):
        return
    if event in _SPAWNS:
        reached.add("a subprocess")
    elif event in _OTHER_CLOCKS:
        reached.add(_OTHER_CLOCKS[event])
    for at, handle in _PATHS.get(event, ()):
        given = arguments[at]
        if isinstance(given, str | bytes | os.PathLike) and (handle is None or arguments[handle] in (-1, None)):
            try:
                _note(os.path.abspath(os.fsdecode(given)), only_creates=event == "os.mkdir")
            except (OSError, ValueError):  # The test's own call will say what is wrong.
                return


def _note(path: str, only_creates: bool) -> None:
    if path.startswith(str(HOME.parent)) or path in _noted or "__pycache__" in path:
        return
    if not os.path.lexists(path):
        _noted.add(path)
        tell("write", path, None)
    elif _copy_of(path) and not only_creates:
        _noted.add(path)
        backup = f"{HOME}/kept/{os.getpid()}-{len(_noted)}"
        (shutil.copytree if os.path.isdir(path) else shutil.copy2)(path, backup)
        tell("write", path, backup)
