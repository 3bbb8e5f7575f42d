"""What the gate and a pytest process tell each other, one message a line.

The gate sends `Collect` and `Go`, and then a `Trial` for each fork that it wants. The process answers with a
`Collection`, and for each trial with `Began` and `Phase` as it goes, a `Run` for each test, what was `Seen`, and
`Exited`.
"""

from __future__ import annotations

from pickle import dumps, loads
from typing import Literal, NamedTuple

from gate.lab.conditions.condition import Conditions
from gate.lab.trial import Collection, Run, Seen, Trial

STOP_FILE = "stop"
"""While the workspace holds a file of this name, the process starts no further test."""


class Collect(NamedTuple):
    """With a `trial`, the process runs that one and ends. With `in_fork`, a fork does, and the process stays."""

    paths: tuple[str, ...]
    lift: tuple[str, ...]
    conditions: Conditions
    trial: Trial | None = None
    in_fork: bool = False


class Preload(NamedTuple):
    """Modules to import while the process waits for `Collect`."""

    libraries: tuple[str, ...]


class Go(NamedTuple):
    """A pytest may start while trials run elsewhere. It waits for this before it runs any of the project's code."""


class Forked(NamedTuple):
    pid: int


class Began(NamedTuple):
    test: str
    is_subject: bool


class Phase(NamedTuple):
    """`threads` is the wait for those that the tests left running, and `ending` all else after the last test."""

    name: Literal["call", "teardown", "threads", "ending"]


class Wrote(NamedTuple):
    """A test is about to write outside its copy. `inode` is that of the file which is there now."""

    test: str
    path: str
    inode: int | None


class LeftChanged(NamedTuple):
    """A test has ended, and a path outside its copy is not as the test found it."""

    test: str
    path: str
    exists: bool


class Exited(NamedTuple):
    pass


Order = Preload | Collect | Go | Trial
Message = Order | Collection | Forked | Began | Phase | Run | Seen | Wrote | LeftChanged | Exited
_START = b"\x1e"


def encode(message: Message) -> bytes:
    return _START + dumps(message).hex().encode() + b"\n"


def decode(line: bytes) -> Message | None:
    """None for a line that is not ours, as when `sitecustomize` prints, or that a dying process cut short."""
    try:
        message: Message = loads(bytes.fromhex(line.partition(_START)[2].decode()))
    except Exception:
        return None
    return message
