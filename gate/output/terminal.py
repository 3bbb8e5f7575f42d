"""Text for a terminal: columns, labelled lines, warnings and progress, and the log that `--debug` writes."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from gate.secrets import mask
from gate.text import printable

if TYPE_CHECKING:
    from gate.lab.session import Progress

_QUIET_SECONDS = 10


def columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    # The bar keeps a row from starting with `::`, which a CI runner would obey.
    body = [f"|{line}" if line.lstrip().startswith("::") else line for line in lines[1:]]
    return [click.style(lines[0], bold=True), *body]


def labelled(facts: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each fact that has a value."""
    return [f"   {click.style(f'{label:<11}', dim=True)} {printable(value)}" for label, value in facts if value]


def warning_lines(warnings: Sequence[str]) -> list[str]:
    return [f"{click.style('warning:', fg='yellow', bold=True)} {printable(each)}" for each in warnings]


@contextmanager
def progress() -> Iterator[Progress]:
    """On standard error: a bar on a terminal, and a line for each stage of long work anywhere else."""
    if not sys.stderr.isatty():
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


@contextmanager
def debug_log(wanted: bool) -> Iterator[Callable[[str], None] | None]:
    """A new file in the temporary folder, so that it never replaces one of the user's."""
    if not wanted:
        yield None
        return
    import platform
    import tempfile
    from importlib.metadata import version

    lock = threading.Lock()
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", errors="backslashreplace", prefix="gate-debug-", suffix=".log", delete=False
    ) as file:

        def log(text: str) -> None:
            with lock:
                print(mask(text), end="\n\n", file=file, flush=True)

        versions = f"gate {version('quarantine-gate')}, Python {platform.python_version()}, {platform.platform()}"
        log(f"{versions}\narguments: {sys.argv[1:]}")
        try:
            yield log
        except Exception as error:
            log(f"ended with {error!r}")
            raise
        finally:
            warn(f"The log is in {file.name}. It holds what your tests printed: read it before you share it.")
