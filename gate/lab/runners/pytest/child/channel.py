"""The line to the gate. Importing this takes over standard output, so that nothing that a test prints gets into it."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from os import access, write
from pathlib import Path

from gate.lab.runners.pytest.messages import STOP_FILE, Message, encode

HOME = Path(os.environ["GATE_LAB_HOME"])
TREE = Path(os.environ["GATE_LAB_TREE"])
ORIGIN = Path(os.environ["GATE_LAB_ORIGIN"])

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


def is_told_to_stop() -> bool:
    return access(_STOP, os.F_OK)


def local(text: str) -> str:
    """A message, without the workspace's own place in it."""
    return text.replace(f"{TREE}{os.sep}", "").replace(str(TREE), str(ORIGIN))
