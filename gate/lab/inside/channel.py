"""The line to the gate. Importing this takes over standard output, so that nothing that a test prints gets into it."""

from __future__ import annotations

import os
from json import dumps
from os import write
from pathlib import Path

HOME = Path(os.environ["GATE_LAB_HOME"])
TREE = Path(os.environ["GATE_LAB_TREE"])
ORIGIN = Path(os.environ["GATE_LAB_ORIGIN"])

_OUT = os.dup(1)
os.dup2(2, 1)


def tell(*event: object) -> None:
    data = b"\x1e" + dumps(event).encode() + b"\n"
    while data:
        data = data[write(_OUT, data) :]


def local(text: str) -> str:
    """A message, without the sandbox's own place in it."""
    return text.replace(f"{TREE}{os.sep}", "").replace(str(TREE), str(ORIGIN))
