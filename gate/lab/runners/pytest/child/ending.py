"""How a trial's process ends: quickly, unless something that outlasts it depends on a proper end."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

from gate.lab.runners.pytest.child.channel import is_told_to_stop, tell
from gate.lab.runners.pytest.messages import Phase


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
