"""Progress on standard error: a bar on a terminal, and a line for each stage of long work anywhere else."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import click

from gate.lab.session import Progress
from gate.text import printable

_QUIET_SECONDS = 10


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or find_spec("rich") is None:
        yield _lines()
        return
    from rich import progress as rich
    from rich.console import Console

    def update(stage: str, done: int, total: int | None) -> None:
        if not bar.live.is_started:
            bar.start()
        if not stage:  # A question is about to be asked.
            bar.stop()
        bar.tasks[0].total = total
        bar.update(task, description=printable(stage), completed=done)

    parts = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
    )
    bar = rich.Progress(
        *parts, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )
    task = bar.add_task("", total=None)
    try:
        yield update
    finally:
        bar.stop()


def warn(sentence: str) -> None:
    click.echo(f"note: {printable(sentence)}", err=True)


def _lines() -> Progress:
    last = time.monotonic()

    def update(stage: str, done: int, total: int | None) -> None:
        nonlocal last
        if stage and time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            click.echo(f"working: {printable(stage)}" + (f", {done:,} of {total:,}" if total else ""), err=True)

    return update
