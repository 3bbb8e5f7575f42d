"""Keeps a trial in its copy of the tree: imports are turned to the copy, and writes that escape it are reported."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from time import monotonic_ns
from typing import Any
from urllib.parse import unquote, urlsplit

from gate.lab.inside.channel import HOME, ORIGIN, TREE, tell
from gate.lab.leftovers import copy_entry

_WRITING = os.O_WRONLY | os.O_RDWR
# For each path that an event may alter: its position, that of the folder handle it is relative to, and what is done.
_PATHS = {
    "open": ((0, None, "write"),),
    "sqlite3.connect": ((0, None, "write"),),
    "os.mkdir": ((0, 2, "create"),),
    "os.symlink": ((1, 2, "create"),),
    "os.link": ((1, 3, "create"),),
    "os.chmod": ((0, 2, "alter"),),
    "os.utime": ((0, 3, "alter"),),
    "os.truncate": ((0, None, "alter"),),
    "os.remove": ((0, 1, "remove"),),
    "os.rmdir": ((0, 1, "remove"),),
    "shutil.rmtree": ((0, None, "remove all"),),
    "os.rename": ((0, 2, "remove all"), (1, 3, "replace")),
}
SUBPROCESS, CONNECTION, _NATIVE = "a subprocess", "another program", "native code"
_SPAWNS = ("subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn", "os.forkpty")
_OTHER_CLOCKS = {"sqlite3.connect": "SQLite", "socket.connect": CONNECTION, **dict.fromkeys(_SPAWNS, SUBPROCESS)}
_NATIVE_CLOCKS = ("time", "gettimeofday", "clock_gettime", "timespec_get")
_WATCHED = {*_PATHS, *_OTHER_CLOCKS, "ctypes.dlsym"}
_OURS = f"{HOME.parent}{os.sep}"

reached: set[str] = set()
"""What the tests have used that has a clock of its own."""
_noted: set[str] = set()


def begin_trial() -> None:
    """What collecting wrote stays until the end, so a trial's write to the same file has to be undone by itself."""
    _noted.clear()
    reached.intersection_update({_NATIVE})  # It is looked up once, and called later.


def confine() -> None:
    sys.meta_path.insert(0, _ToTheCopy())
    sys.addaudithook(_watch)


def _copy_of(path: str) -> str | None:
    """Installed packages inside the tree are linked from the copy, and are left where they are."""
    if not f"{path}{os.sep}".startswith(f"{ORIGIN}{os.sep}") or path.startswith(_OURS):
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
    if event in _OTHER_CLOCKS:
        reached.add(_OTHER_CLOCKS[event])
    elif event == "ctypes.dlsym" and arguments[1] in _NATIVE_CLOCKS:
        reached.add(_NATIVE)
    for at, handle, action in _PATHS.get(event, ()):
        given = arguments[at]
        if isinstance(given, str | bytes | os.PathLike) and (handle is None or arguments[handle] in (-1, None)):
            with suppress(Exception):  # The test's own call will say what is wrong, or it has mocked what we use.
                for path in _files_of(event, os.fsdecode(given)):
                    _before(action, os.path.abspath(path), arguments[0])


def _files_of(event: str, given: str) -> list[str]:
    if event != "sqlite3.connect":
        return [given]
    path = unquote(urlsplit(given).path) if given.startswith("file:") else given
    return [path + suffix for suffix in ("", "-wal", "-shm", "-journal")]


def _before(action: str, given: str, source: Any) -> None:
    folder, name = os.path.split(given)
    path = os.path.realpath(given) if action in ("write", "alter") else os.path.join(os.path.realpath(folder), name)
    if path.startswith(_OURS) or "__pycache__" in path or (given.startswith(_OURS) and not _copy_of(path)):
        return
    exists = os.path.lexists(path)
    if action == "create" if exists else action not in ("write", "create", "replace"):
        return  # The call is going to fail.
    _note(path)
    if action == "replace" or (action == "remove all" and _copy_of(path)):
        for inner in _below(os.fsdecode(source)):
            _note(os.path.join(path, inner))


def _below(top: str) -> Iterator[str]:
    for folder, folders, files in () if os.path.islink(top) else os.walk(top):
        yield from (os.path.relpath(os.path.join(folder, name), top) for name in (*folders, *files))


def _note(path: str) -> None:
    if path in _noted:
        return
    stamp, backup = monotonic_ns(), None
    if os.path.lexists(path):
        if not _copy_of(os.path.dirname(path) if os.path.islink(path) else path):
            return
        backup = f"{HOME}/kept/{os.getpid()}-{stamp}-{len(_noted)}"
        copy_entry(path, backup)
    _noted.add(path)
    tell("write", stamp, path, backup)
