"""A trial's process, seen from inside: its line to the gate, its copy of the tree, and how it begins and ends.

Importing this takes over standard output, so that nothing that a test prints gets into that line.

The process begins as a fork, which must not share some things with the forks before it. It ends quickly, unless
something that outlasts it depends on a proper end.
"""

from __future__ import annotations

import atexit
import gc
import io
import os
import random
import select
import signal
import stat
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from os import access, write
from pathlib import Path
from typing import IO, Any, NoReturn

from gate.lab.runners.pytest.messages import STOP_FILE, Exited, Forked, Message, Phase, encode

HOME = Path(os.environ["GATE_LAB_HOME"])
TREE = Path(os.environ["GATE_LAB_TREE"])
ORIGIN = Path(os.environ["GATE_LAB_ORIGIN"])

_SECONDS_ALONE = 20
_ballast: list[object] = []
_get_numbers, _set_numbers = random.getstate, random.setstate
_STOP = str(HOME / STOP_FILE)
_OUT = os.dup(1)
os.dup2(2, 1)
# The gate interrupts a test as Ctrl-C would. A shell's background job would ignore that, and Windows sends a break.
signal.signal(getattr(signal, "SIGBREAK", signal.SIGINT), signal.default_int_handler)


def tell(message: Message) -> None:
    data = encode(message)
    with suppress(BrokenPipeError):  # The gate was killed, and the test still has to tear down.
        while data:
            data = data[write(_OUT, data) :]


@cache
def wait_for_go(orders: IO[bytes]) -> None:
    """Only the first call waits. If the gate turns out not to need this process, it ends here."""
    if not orders.readline():
        os._exit(0)


def is_told_to_stop() -> bool:
    return access(_STOP, os.F_OK)


def local(text: str) -> str:
    """A message, without the workspace's own place in it."""
    return text.replace(f"{TREE}{os.sep}", "").replace(str(TREE), str(ORIGIN))


def import_from_the_copy() -> None:
    """Turn the imports of an editable install to the copy of the tree."""
    sys.meta_path.insert(0, _ToTheCopy())


def _copy_of(path: str) -> str | None:
    """Installed packages inside the tree are linked from the copy, and are left where they are."""
    if not f"{path}{os.sep}".startswith(f"{ORIGIN}{os.sep}") or path.startswith(f"{HOME.parent}{os.sep}"):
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


class ForkPoint:
    """The process as it is now, to fork from."""

    def __init__(self, orders: IO[bytes]) -> None:
        self._orders = orders
        self._folder = os.getcwd()
        self._offsets = _offsets()

    def fork(self) -> bool:
        """True in the child. In the parent it is False, once the child and its process group are gone."""
        alive, dying = os.pipe()
        numbers = _get_numbers()
        if not (pid := os.fork()):
            os.setpgid(0, 0)
            tell(Forked(os.getpid()))
            _set_numbers(numbers)  # Python reseeds a fork.
            atexit._clear()  # Those so far belong to the parent.
            with suppress(OSError):
                os.chdir(self._folder)  # An earlier trial may have removed it, and this is its replacement.
            shift_addresses()
            for descriptor, offset in self._offsets.items():  # Forks share their place in an open file.
                with suppress(OSError):
                    os.lseek(descriptor, offset, os.SEEK_SET)
            return True
        os.close(dying)
        # The gate writes nothing meanwhile, unless it is gone. The child's own forks may hold the pipe open.
        reaped, ready = 0, []
        while not reaped and not (ready := select.select([alive, self._orders.fileno()], [], [], 0.1)[0]):
            reaped = os.waitpid(pid, os.WNOHANG)[0]
        with suppress(OSError):
            if ready and alive not in ready:
                os.killpg(pid, signal.SIGINT)
                select.select([alive], [], [], _SECONDS_ALONE)
            os.killpg(pid, signal.SIGKILL)
        if not reaped:
            with suppress(ChildProcessError):  # The tests' code may have set SIGCHLD to be ignored.
                os.waitpid(pid, 0)
        os.close(alive)
        tell(Exited())
        return False


def shift_addresses() -> None:
    """A set of objects is ordered by their addresses. Forks must differ in those as new processes do.

    Otherwise the test alone would always agree with itself, and any test that allocates would look like a polluter.
    """
    for size, number in zip(range(0, 480, 16), os.urandom(30), strict=True):
        _ballast.extend(bytes(size + 2) for _ in range(number % 64))
    _ballast.extend(object() for _ in range(os.urandom(1)[0] % 64))


def _offsets() -> dict[int, int]:
    found = {}
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                found[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return found


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def halt_threads() -> None:
    """Go on in a fork, which has all the state and no other thread."""
    numbers = _get_numbers()
    if pid := os.fork():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # It is the fork that tears down.
        os.waitpid(pid, 0)
        os._exit(0)
    _set_numbers(numbers)


def finish_work() -> None:
    """Wait for the threads that the tests left, as Python does at exit. The gate interrupts a long wait."""
    tell(Phase("threads"))
    with suppress(KeyboardInterrupt):
        vars(threading)["_shutdown"]()
    tell(Phase("ending"))


def leave(*, properly: bool) -> NoReturn:
    """Tearing the interpreter down takes longer than most tests, and in a fork it would undo the parent's set-up."""
    if properly:
        finish_work()
    if is_told_to_stop() and (multiprocessing := sys.modules.get("multiprocessing")):
        for child in multiprocessing.active_children():  # Under pytest-forked the test is tearing down in one.
            child.join()
    atexit._run_exitfuncs()
    files: list[Any] = gc.get_objects() if properly else []
    for each in files:
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                each.flush()
    os._exit(0)
