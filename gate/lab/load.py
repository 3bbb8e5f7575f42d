"""Busy processes beside a command: `python -m gate.lab.load 2 go test ./...` starts two for each core."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import ExitStack

# It ends with its input, and so even if its parent is killed.
_SPIN = """
import os, sys, threading
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
while True: pass
"""


if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ExitStack() as stack:
        for _ in range(int(sys.argv[1]) * cores):
            argv = [sys.executable, "-I", "-S", "-c", _SPIN]
            process = stack.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        sys.exit(subprocess.call(sys.argv[2:]))
