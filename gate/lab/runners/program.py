"""Runs one program in a copy of the tree, within limits, and leaves none of its processes behind."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gate.errors import GateError
from gate.lab import processes
from gate.lab.budget import Budget, OutOfTime
from gate.lab.runners.environment import environment
from gate.lab.runners.preset import Ended
from gate.lab.runners.runner import Step
from gate.lab.workspace.copy import Workspace
from gate.lab.workspace.pool import Workspaces

_SECONDS_TO_FINISH = 2.0
"""For a run that the budget ends, and again for one that was interrupted."""
_POLL_SECONDS = 0.02
_MOST_OUTPUT = 64 << 20
# It ends by itself if the gate is killed.
_BUSY = (
    "import os, sys, threading\nthreading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()\nwhile 1: 0"
)


class Overran(GateError):
    def __init__(self, step: Step, seconds: float) -> None:
        super().__init__(f"{os.path.basename(step.argv[0])} did not finish in {seconds:.3g} s", "raise --timeout")
        self.seconds = seconds


def run_program(workspaces: Workspaces, workspace: Workspace, step: Step, seconds: float, budget: Budget) -> Ended:
    """One that has to stop early is interrupted as by Ctrl-C, and only then killed."""
    project, home = workspaces.project, workspace.home
    folder, env = workspace.tree / project.folder, environment(project.root, workspace) | dict(step.variables)
    name = step.argv[0]
    program = shutil.which(folder / name if os.path.dirname(name) else name, path=env.get("PATH"))
    with open(home / "stdout", "w+b") as out, open(home / "stderr", "w+b") as err:
        try:
            process = subprocess.Popen(
                [program or name, *step.argv[1:]],
                cwd=folder,
                env=env | {"PWD": str(folder), "NO_COLOR": "1"},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                **processes.OWN_GROUP,
            )
        except (OSError, ValueError) as error:
            raise GateError(f"{name} cannot be started: {error}", "make that command work here first") from None
        due, stopped = Budget.of(seconds), False
        try:
            while not (due.is_spent or stopped or _ends(process, _POLL_SECONDS)):
                stopped = budget.left < -_SECONDS_TO_FINISH or workspaces.interrupts.asked
            if cut_short := process.poll() is None:
                processes.interrupt(process.pid)
                grace = Budget.of(_SECONDS_TO_FINISH)
                while not (grace.is_spent or workspaces.interrupts.insisted or _ends(process, _POLL_SECONDS)):
                    pass
        finally:
            if process.poll() is None:
                processes.kill(process.pid)
            process.wait()
            processes.kill_strays(home)
        if cut_short:
            raise OutOfTime if stopped else Overran(step, seconds)
        texts = []
        for file in (out, err):
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_OUTPUT))
            texts.append(file.read().decode(errors="replace"))
        return Ended(process.returncode, *texts)


def _ends(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


@contextmanager
def busy(per_core: int) -> Iterator[None]:
    """Keeps every core busy meanwhile."""
    argv = [sys.executable, "-I", "-S", "-c", _BUSY]
    spinning = [
        subprocess.Popen(argv, stdin=subprocess.PIPE, **processes.OWN_GROUP)
        for _ in range(per_core * (os.cpu_count() or 1))
    ]
    try:
        yield
    finally:
        for process in spinning:
            with process:
                process.kill()
