"""What a test depends on, from one watched run of it."""

from __future__ import annotations

import builtins
import functools
import inspect
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from time import perf_counter
from types import FrameType
from typing import Any

from gate.evidence.failure import Place
from gate.lab.conditions.delay import KINDS, Events, Pause
from gate.lab.conditions.frames import ProjectFrames, listen, replace
from gate.lab.runners.pytest.child.channel import TREE
from gate.lab.trial import Seen, Visit

_READS = ("open", "sqlite3.connect", "os.mkdir", "os.remove", "os.rename")
# Functions written in C, by name.
_NATIVE = {
    name: kind
    for kind, names in {
        "clock": "time time_ns now utcnow today localtime gmtime strftime ctime",
        "zone": "mktime fromtimestamp astimezone timestamp",
        "timer": "monotonic monotonic_ns perf_counter perf_counter_ns clock_gettime alarm setitimer settimeout",
        "listing": "listdir scandir",
        "locale": "setlocale localeconv strxfrm strcoll nl_langinfo getencoding",
        "random": "random getrandbits",
    }.items()
    for name in names.split()
}
_FILE_TIMES = {"st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns", "st_atime", "getmtime", "getctime", "getatime"}
_LOCALE_VARIABLES = ("LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LC_CTYPE", "LC_TIME", "LC_NUMERIC")
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LENGTHS = ("timeout", "delay", "seconds")


class Watcher:
    """What a test uses, and at which lines: clocks, folders' listings, threads and so on. Causes look only at those.

    It starts before the project is imported. The visits are those of the test itself.
    """

    def __init__(self) -> None:
        self._frames = ProjectFrames(TREE)
        self._events = Events(self._frames, self._heard)
        self._uses: dict[str, dict[Place, None]] = defaultdict(dict)
        self._waits: dict[Place, tuple[float, bool]] = {}
        self._visits: dict[tuple[str, str, int], int] = defaultdict(int)
        self._firsts: dict[tuple[tuple[str, str, int], int], int] = {}
        self._thread, self._threads = threading.local(), 0
        self._stack, self._in_test, self._is_on = ExitStack(), False, True
        replace(self._stack, builtins, "open", self._opening)
        threading.setprofile(self._profile)
        # Watching makes code some twenty times slower, so it is on only in the test and in the project's own modules.
        replace(self._stack, sys.modules["importlib._bootstrap"], "_find_and_load", _unwatched)
        listen(["exec"], self._executing)
        self._read: set[str] = set()
        self._listed: set[str] = set()
        self._watch_paths()

    def _watch_paths(self) -> None:
        """Note the paths that are read or listed. Asking whether a file exists raises no event, so that is wrapped."""

        def note(path: object, paths: set[str]) -> None:
            if isinstance(path, str | bytes | os.PathLike):
                with suppress(Exception):
                    paths.add(os.path.abspath(os.fsdecode(path)))

        def note_arguments(_: str, arguments: tuple[Any, ...]) -> None:
            for argument in arguments[1]:
                note(argument, self._read)

        def noting(function: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(function)
            def call(path: Any, *arguments: Any, **options: Any) -> Any:
                note(path, self._read)
                return function(path, *arguments, **options)

            return call

        listen(_READS, lambda _, arguments: note(arguments[0], self._read))
        listen(("os.listdir", "os.scandir"), lambda _, arguments: note(arguments[0], self._listed))
        listen(["subprocess.Popen"], note_arguments)
        for owner, name in ((os, "stat"), (os, "lstat"), (os, "access"), (Path, "stat")):
            setattr(owner, name, noting(getattr(owner, name)))

    def _executing(self, _: str, arguments: tuple[Any, ...]) -> None:
        if self._is_on and self._frames.path_of(getattr(arguments[0], "co_filename", "")):
            sys.setprofile(self._profile)

    def begin_test(self) -> None:
        self._in_test, self._thread.number = True, 0
        sys.setprofile(self._profile)
        self._events.listen(self._stack, KINDS, bool)

    def finish(self, seen: Seen, *, connected: bool) -> Seen:
        sys.setprofile(None)
        self._is_on = False
        self._stack.close()
        visits = tuple(
            Visit(Pause(kind, Place(path, line), visit), thread, self._visits[kind, path, line])
            for ((kind, path, line), thread), visit in list(self._firsts.items())
        )
        uses = {kind: tuple(places) for kind, places in list(self._uses.items())}
        uses |= {"random": ()} if "numpy.random" in sys.modules else {}
        uses |= {"socket": ()} if connected else {}
        listed = [os.path.join(os.path.realpath(folder), "") for folder in tuple(self._listed)]
        read = frozenset([*map(os.path.realpath, tuple(self._read)), *listed])
        return seen._replace(uses=uses, waits=dict(self._waits), visits=visits, read=read)

    def _heard(self, kind: str, path: str, line: int) -> float:
        if not hasattr(self._thread, "number"):
            self._thread.number = self._threads = self._threads + 1
        self._visits[key := (kind, path, line)] += 1
        self._firsts.setdefault((key, self._thread.number), self._visits[key])
        return 0

    def _note(self, kind: str, frame: FrameType | None) -> None:
        if not self._frames.is_a_librarys_import(frame) and (place := self._frames.nearest(frame)):
            self._uses[kind][place] = None
            if not self._in_test:
                self._uses[f"{kind} at import"][place] = None

    def _profile(self, frame: FrameType, event: str, called: Any) -> None:
        code = frame.f_code
        if event == "c_call":
            if called.__name__ == "sleep":
                self._thread.slept_at = perf_counter()
            elif kind := _NATIVE.get(called.__name__):
                self._note(kind, frame)
        elif event == "call":
            self._entered(frame)
        elif event == "c_return" and called.__name__ == "sleep" and self._frames.path_of(code.co_filename):
            self._waited(frame, perf_counter() - self._thread.slept_at, is_sleep=True)
        if self._in_test:
            self._events.profile(frame, event, called)
        elif event == "return" and code.co_name == "<module>" and not self._frames.nearest(frame.f_back):
            sys.setprofile(None)

    def _entered(self, frame: FrameType) -> None:
        code = frame.f_code
        if self._frames.path_of(code.co_filename):
            if not _FILE_TIMES.isdisjoint(code.co_names):
                self._note("file times", frame)
            if code.co_flags & _ASYNC:
                self._note("task", frame)
        elif code.co_name == "__getitem__" and code.co_varnames[1:2] == ("key",) and "os" in code.co_filename:
            if isinstance(key := frame.f_locals.get("key"), str) and key in _LOCALE_VARIABLES:
                self._note("locale", frame)
        elif code.co_name == "getpreferredencoding" or _decodes_output(frame):
            self._note("locale", frame)
        elif self._in_test and frame.f_back and self._frames.path_of(frame.f_back.f_code.co_filename):
            for name in set(_LENGTHS).intersection(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]):
                if type(seconds := frame.f_locals.get(name)) in (int, float):
                    self._waited(frame.f_back, seconds, is_sleep=code.co_name == "sleep")

    def _waited(self, frame: FrameType, seconds: Any, *, is_sleep: bool) -> None:
        if self._in_test and (place := self._frames.nearest(frame)):
            self._waits.setdefault(place, (seconds, is_sleep))

    def _opening(self, open: Callable[..., Any]) -> Callable[..., Any]:
        def opening(
            file: Any, mode: str = "r", buffering: int = -1, encoding: Any = None, *rest: Any, **more: Any
        ) -> Any:
            if "b" not in mode and encoding in (None, "locale"):
                self._note("locale", sys._getframe())
            return open(file, mode, buffering, encoding, *rest, **more)

        return opening


def _unwatched(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        profile = sys.getprofile()
        sys.setprofile(None)
        try:
            return function(*arguments, **options)
        finally:
            sys.setprofile(profile)

    return call


def _decodes_output(frame: FrameType) -> bool:
    if frame.f_code.co_name != "_execute_child":
        return False
    process = frame.f_locals["self"]
    return bool(getattr(process, "text_mode", False)) and getattr(process, "encoding", None) in (None, "locale")
