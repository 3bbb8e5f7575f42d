"""Writes outside a trial's copy of the tree: refuses them where it must, and tells the user of the others.

A trial is confined if it runs code that the user did not ask to run: a mutant, a test whose skip was lifted, or a
patch. Linux's Landlock refuses the writes of a process and of all that it starts. Where there is none, the copy gets no
link to a real folder and a Python test's own writes are refused. Databases and the network are not covered.
"""

from __future__ import annotations

import os
import re
import shlex
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

from gate.errors import GateError
from gate.text import count, some
from gate.visitor import our_own

T = TypeVar("T")

WRITABLE = "GATE_LAB_WRITABLE"
"""The variable that lists what a confined trial may write to."""
CONFINED = "GATE_LAB_CONFINED"
"""The variable that is set where a whole process is to be confined."""

# Terminals, and the folder in which multiprocessing keeps its locks.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")
_FIRST_TO_ALLOW_MOVES = 2
"""Landlock's first version refuses every move from one folder to another, also inside the copy."""
_MOST_WRITERS = 10
_DENIAL = r"(?im)^.*(?:permission denied|EACCES).*$"
_PATH = r"""(?<![\w./])(?:\.\.)?/[^\s'"`:,]+"""


class NeedsToWrite(GateError):
    """A test does not pass where it may write only to its copy. `places` are the real paths, where they are known."""

    def __init__(self, test: str, places: Sequence[str]) -> None:
        flags = " ".join(f"--share {shlex.quote(place)}" for place in places) or "--share PATH"
        what = f"needs to write to {some(places)}" if places else "seems to write outside its copy of the tree"
        super().__init__(
            f"cannot tell: {test} {what}, and a trial of a mutant, a lifted skip or a patch may not",
            f"if nothing there would be missed, add {flags}",
        )


@cache
def has_landlock() -> bool:
    try:
        with our_own("landlock"):
            from landlock import landlock_abi_version

        return bool(landlock_abi_version() >= _FIRST_TO_ALLOW_MOVES)
    except (ImportError, OSError):
        return False


def restrict(writable: Iterable[str]) -> None:
    """From now on this thread, and whatever it starts, can write only to these files and folders."""
    if not has_landlock():
        return
    with our_own("landlock"):
        from landlock import FSAccess, Ruleset

    writes = FSAccess.all() & ~(FSAccess.EXECUTE | FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.IOCTL_DEV)
    rules = Ruleset(writes)
    for path in filter(os.path.exists, (*writable, *_DEVICES)):
        rules.allow(path, rules=writes if os.path.isdir(path) else writes & FSAccess.all_file())
    rules.apply()
    os.close(rules._fd)


def restricted(writable: Iterable[str], start: Callable[[], T]) -> T:
    """Start a process that is confined. A thread of its own does that, since Landlock cannot be undone."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        thread.submit(restrict, writable).result()
        return thread.submit(start).result()


def place_to_share(path: str) -> str:
    """What `--share` has to name so that this path can be made, changed or removed: the nearest folder above it."""
    return str(next(filter(os.path.isdir, Path(path).parents), path))


def refusals_in(output: str, start: Path, lab: Path) -> set[str]:
    """The places that a program which started in `start` was not allowed to write to, as far as it says so."""
    paths = [found[-1] for line in re.findall(_DENIAL, output) if (found := re.findall(_PATH, line))]
    real = [os.path.realpath(start / path) for path in paths]
    return {place_to_share(path) for path in real if not Path(path).is_relative_to(lab)} - {"/"}


class Outside:
    """The record of what tests did outside their copy. The lab undoes none of it, since it cannot know who else wrote.

    Where a method takes a `test`, "" stands for the collection.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._written: dict[str, dict[str, None]] = {}
        self._left_changed: dict[str, dict[str, bool]] = {}
        self._users_files: dict[str, int | None] = {}
        self._kept: Path | None = None
        self._told: set[str] = set()

    def wrote(self, test: str, path: str, inode: int | None) -> None:
        """Note that a test is about to write to a path. `inode` is that of the file which was there before."""
        with self._lock:
            self._written.setdefault(test, {})[path] = None
            self._users_files.setdefault(path, inode)

    def left_changed(self, test: str, path: str, exists: bool) -> None:
        with self._lock:
            self._left_changed.setdefault(path, {})[test] = exists

    def newly_lost(self) -> bool:
        """Whether a file that was there before any trial has gone from its place since the last time of asking."""
        with self._lock:
            lost = [path for path, inode in self._users_files.items() if inode not in (None, inode_of(path))]
            self._users_files |= dict.fromkeys(lost)
            return bool(lost)

    def keep(self, home: Path, files: Iterable[str]) -> None:
        """Move files that a trial left in its copy to a folder that outlasts the lab. One of them may be the user's."""
        if files := [name for name in files if ".pytest_cache" not in name]:
            with self._lock:
                self._kept = self._kept or Path(tempfile.mkdtemp(prefix="gate-kept-"))
            folder = Path(tempfile.mkdtemp(prefix="trial-", dir=self._kept))
            for name in files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                os.rename(home / name, folder / name)

    def changers_of(self, read: Collection[str]) -> dict[str, list[str]]:
        """The tests that left a path changed which another test read, or whose folder it listed. See `Seen.read`."""
        found: dict[str, list[str]] = {}
        for path, tests in self._left_changed.items():
            is_seen = any(Path(each).is_relative_to(path) for each in read)
            if is_seen or os.path.join(os.path.dirname(path), "") in read:
                for test, left_it_there in tests.items():
                    if left_it_there == os.path.lexists(path):  # One that cleans up after the culprit is innocent.
                        found.setdefault(test, []).append(path)
        return found

    def news(self, shown: Callable[[str], str]) -> list[str]:
        """Sentences that tell the user of these writes. None is given twice."""
        notes = [
            f"{shown(test) if test else 'Collecting the tests'} wrote outside its copy of the tree: {some([*paths])}."
            for test, paths in self._written.items()
        ]
        if len(notes) > _MOST_WRITERS:
            notes[_MOST_WRITERS:] = [f"So did {count(len(notes) - _MOST_WRITERS, 'more test')}."]
        if self._kept:
            notes.append(
                "A trial was killed, crashed, or did not put a file of yours back."
                f" Its temporary files are kept in {self._kept}."
            )
        notes = [note for note in notes if note not in self._told]
        self._told.update(notes)
        return notes


def inode_of(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
