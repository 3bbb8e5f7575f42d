"""What tests do beyond their own process: the files that they write, and the programs and ports that they use.

Python's audit events show what Python code does. A subprocess or native code is not seen, except for SQLite.
"""

from __future__ import annotations

import errno
import os
import stat
import sys
import weakref
from contextlib import suppress
from os import lstat
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote, urlsplit

from gate.lab.conditions.frames import ProjectFrames, listen
from gate.lab.conditions.neighbour import EVENTS, Resources
from gate.lab.runners.pytest.child.channel import HOME, TREE, tell
from gate.lab.runners.pytest.messages import LeftChanged, Wrote
from gate.lab.trial import ResourceUse
from gate.lab.workspace import confinement

# For each path that an event may alter: its position, that of the folder handle it is relative to, and what is done.
_PATHS = {
    "open": ((0, None, "write"),),
    "os.mkdir": ((0, 2, "create"),),
    "os.symlink": ((1, 2, "create"),),
    "os.link": ((1, 3, "create"),),
    "os.chmod": ((0, 2, "alter"),),
    "os.chown": ((0, 3, "alter"),),
    "os.utime": ((0, 3, "alter"),),
    "os.truncate": ((0, None, "alter"),),
    "os.remove": ((0, 1, "remove"),),
    "os.rmdir": ((0, 1, "remove"),),
    "shutil.rmtree": ((0, None, "remove"),),
    "os.rename": ((0, 2, "remove"), (1, 3, "replace")),
    "sqlite3.connect": ((0, None, "connect"),),
}
# The lab's folder, and the one for bytecode that PYTHONPYCACHEPREFIX names.
_OURS = tuple(os.path.join(os.path.realpath(folder), "") for folder in (HOME.parent, sys.pycache_prefix) if folder)
_WRITABLE = os.environ[confinement.WRITABLE].split(os.pathsep)
_DEVICES = ("/dev/fd/", "/dev/std", "/proc/", "\\\\.\\")

State = tuple[int, ...] | None
_SPAWNS = ("subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn", "os.forkpty")
_NATIVE_CLOCKS = ("time", "gettimeofday", "clock_gettime", "timespec_get")
_WATCHED = {*_SPAWNS, "sqlite3.connect", "socket.bind", "socket.connect", "ctypes.dlsym"}
_NATIVE = "the C library's clock"
_MOST_CLAIMS = 200


class Writes:
    """Tells the gate which test writes which path outside the copy. In a confined trial, it refuses the write.

    `test` is the one that is running, or "" during the collection.
    """

    def __init__(self) -> None:
        self.test = ""
        self.any = False
        self.only_appends = True
        self._at_first: dict[str, State] = {}
        self._before_test: dict[str, State] = {}
        self._databases: dict[str, State] = {}
        self.refused: set[str] = set()
        self._is_confined = False
        listen(_PATHS, self._watch)
        if os.environ[confinement.CONFINED]:
            self.confine()

    def confine(self) -> None:
        """Refuse such writes from now on. Call it before the project's code has moved a file that it must put back."""
        if not self._is_confined:
            confinement.restrict(_WRITABLE)
            self._is_confined = True

    @property
    def may_be_inherited(self) -> bool:
        """Whether a fork could do harm through what is open now. Confinement only refuses to open a file."""
        return not self.only_appends or not all(map(_is_shared, self._databases))

    def begin_trial(self) -> None:
        self.end_test()
        self._at_first.clear()
        self.any = False

    def end_test(self) -> None:
        # SQLite writes in native code, so only the file shows whether a connection was used for more than reading.
        for path, before in list(self._databases.items()):
            self._databases[path] = _state(path)
            if self._databases[path] != before:
                self._note(path, before)
        for path, before in list(self._before_test.items()):
            if (after := _state(path)) != before:
                tell(LeftChanged(self.test, path, after is not None))
        self._before_test.clear()

    def has_displaced(self) -> bool:
        """Whether something that was there before the trial is gone from its place."""
        return any(before and before[0] != (_state(path) or (None,))[0] for path, before in self._at_first.items())

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        for at, handle, action in _PATHS[event]:
            given, path = arguments[at], None
            with suppress(Exception):  # The test's own call will say what is wrong, or it has mocked what we use.
                if action == "connect":
                    self._connect(os.fsdecode(given))
                elif handle and isinstance(given, int):  # As in `os.fchmod`, which takes a file that is open to read.
                    path = _altered(action, _opened_as(given))
                elif handle and arguments[handle] not in (-1, None):
                    path = self._through(arguments[handle], action, os.fsdecode(given))
                else:
                    path = _altered(action, os.fsdecode(given))
            if path and self._refuses(path):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
            if path:
                self._note(path, _state(path))
                self.only_appends &= event == "open" and bool(arguments[2] & os.O_APPEND)

    def _through(self, handle: int, action: str, name: str) -> str | None:
        """`_altered` for a call with a `dir_fd`. `rmtree` makes one for each file, and its folder stands for them."""
        path = os.path.join(_opened_as(handle), name)
        is_noted = not self._is_confined and any(str(each) in self._before_test for each in PurePath(path).parents)
        return None if is_noted else _altered(action, path)

    def _refuses(self, path: str) -> bool:
        if is_refused := self._is_confined and not _is_shared(path):
            self.refused.add(confinement.place_to_share(path))
        return is_refused

    def _connect(self, given: str) -> None:
        """Reading is allowed. Landlock refuses SQLite's writes, and SQLite's error does not say where."""
        name = unquote(urlsplit(given).path) if given.startswith("file:") else given
        if name and "mode=ro" not in given and (path := _outside(name, follow=True)):
            self._refuses(path)
            for each in (path, f"{path}-wal"):
                self._databases.setdefault(each, _state(each))

    def _note(self, path: str, before: State) -> None:
        self.any = True
        self._at_first.setdefault(path, before)
        if path not in self._before_test:
            self._before_test[path] = before
            tell(Wrote(self.test, path, before[0] if before else None))


def _altered(action: str, given: str) -> str | None:
    """The real path outside the copy that this action will change, if it changes one."""
    path = _outside(given, follow=action in ("write", "alter"))
    if path is None:
        return None
    before = _state(path)
    will_fail = action == "create" if before else action in ("alter", "remove")
    is_device = before and action == "write" and not (stat.S_ISREG(before[1]) or stat.S_ISDIR(before[1]))
    return None if will_fail or is_device else path


def _opened_as(descriptor: int) -> str:
    """The path of an open file or folder. Only Linux tells: elsewhere this raises OSError."""
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _is_shared(path: str) -> bool:
    return any(map(PurePath(path).is_relative_to, _WRITABLE))


def _outside(given: str, *, follow: bool) -> str | None:
    """The real path, unless it is the lab's own, a device, or bytecode."""
    folder, name = os.path.split(absolute := os.path.abspath(given))
    path = os.path.realpath(absolute) if follow else os.path.join(os.path.realpath(folder), name)
    return None if absolute.startswith(_DEVICES) or path.startswith(_OURS) or "__pycache__" in path else path


def _state(path: str) -> State:
    try:
        found = lstat(path)
    except OSError:
        return None
    content = () if stat.S_ISDIR(found.st_mode) else (found.st_size, found.st_mtime_ns)
    return found.st_ino, found.st_mode, *content


class Programs:
    """The other programs that tests use. Each has a clock of its own, which the lab cannot set.

    `clocks` names each, such as "the program `date`" or "SQLite".
    """

    def __init__(self) -> None:
        self.clocks: set[str] = set()
        self.spawned = self.connected = False
        self._frames = ProjectFrames(TREE)
        self._listening: weakref.WeakSet[Any] = weakref.WeakSet()
        listen(_WATCHED, self._watch)

    def begin_trial(self) -> None:
        self.clocks &= {_NATIVE}  # It is looked up once, and called later.
        self.spawned = False

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        with suppress(Exception):  # The test's own call will say what is wrong, or it has mocked what we use.
            if event in _SPAWNS:
                self.spawned = True
                if not self._frames.is_a_librarys_import(sys._getframe()):
                    self.clocks.add(_program(event, arguments))
            elif event == "socket.bind":
                self._listening.add(arguments[0])
            elif event == "socket.connect":
                self.connected = True
                if not self._is_own(address := arguments[1]):
                    place = f"{address[0]}:{address[1]}" if isinstance(address, tuple) else os.fsdecode(address)
                    self.clocks.add(f"a connection to {place}")
            elif event == "sqlite3.connect":
                self.clocks.add("SQLite")
            elif arguments[1] in _NATIVE_CLOCKS:
                self.clocks.add(_NATIVE)

    def _is_own(self, address: Any) -> bool:
        """A server in a thread of the test is no other program."""
        names = [each.getsockname() for each in list(self._listening) if each.fileno() >= 0]
        if isinstance(address, tuple):
            return any(isinstance(name, tuple) and name[1] == address[1] for name in names)
        return address in names


def _program(event: str, arguments: tuple[Any, ...]) -> str:
    """Only its name, since its arguments may hold a secret."""
    if event in ("os.fork", "os.forkpty"):
        return "a forked process"
    program = os.fsdecode(arguments[1] if event == "os.spawn" else arguments[0] or arguments[1])
    return "a shell" if event == "os.system" else f"the program `{os.path.basename(program)}`"


class Claims:
    """Which ports and paths each test uses, to tell which two could get in each other's way. `test` is running."""

    def __init__(self) -> None:
        self.test = ""
        self.by_test: dict[str, dict[str, ResourceUse]] = {}
        self._frames, self._resources = ProjectFrames(TREE), Resources(TREE)
        listen(EVENTS, self._watch)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.test:
            return
        with suppress(Exception):  # The test's own call will say what is wrong, or it has mocked what we use.
            for name, alters in self._resources.touched(event, arguments):
                if (place := self._frames.nearest()) and len(self.by_test.get(self.test, ())) < _MOST_CLAIMS:
                    claims = self.by_test.setdefault(self.test, {})
                    earlier = claims.get(name, ResourceUse(False, 0, place))
                    claims[name] = ResourceUse(earlier.alters or alters, earlier.uses + 1, earlier.place)
