"""What the commands that run tests share."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gate.cli import options as shared
from gate.cli.options import PROGRESS, is_given, pass_flags_on
from gate.defaults import MAX_DELAY, TIMEOUT
from gate.output.terminal import debug_log, progress, warn

if TYPE_CHECKING:
    from gate.lab.session import Settings

Command = Callable[..., None]
A_MINUTE = 60


def seconds(value: object) -> float:
    """The type of an option that takes a length of time."""
    written = str(value).strip()
    with suppress(ValueError):
        length = float(written.removesuffix("s").removesuffix("m")) * (60 if written.endswith("m") else 1)
        if 0 < length < 1e9 and not written.endswith("ms"):
            return length
    raise click.BadParameter(f"{written!r} is not a time, such as 90, 90s or 5m")


@contextmanager
def open_lab(debug: bool, **given: Any) -> Iterator[Settings]:
    """Settings with these fields, and with a progress bar, a folder for the copies and, under --debug, a log."""
    from gate.lab.session import Settings
    from gate.lab.workspace.pool import LabFolder

    with progress() as update, debug_log(debug) as log, LabFolder() as lab:
        click.get_current_context().meta[PROGRESS] = update
        yield Settings(**given, progress=update, warn=warn, log=log, lab=lab)


def lab_options(
    *, budget: float = 300, new_seed: bool = False, patience: float = math.inf, lazily: bool = False
) -> Callable[[Command], Command]:
    """Add the options that govern trials to a command, which gets them all as one argument, `settings`.

    The arguments are defaults. With `new_seed`, each run draws its own seed. `patience` is the seconds that the command
    aims to take when the user gives no budget. With `lazily`, `settings` is a function that gives them, and the lab is
    imported only when that is called.
    """
    seed = (lambda: int.from_bytes(os.urandom(3), "big")) if new_seed else 1
    options = [
        click.option("--budget", type=seconds, default=budget, show_default=True, help="Stop after about this long."),
        click.option("--timeout", type=seconds, default=TIMEOUT, show_default=True, help="The limit for one test."),
        click.option(
            "--seed", type=click.IntRange(0), default=seed, metavar="N", help="Decides every shuffle and seed."
        ),
        click.option(
            "--jobs",
            type=click.IntRange(1, 64),
            default=1,
            metavar="N",
            help="Trials at once. Not for tests that share a port or a database.",
        ),
        click.option("--no-fork", is_flag=True, help="Start a new pytest for each trial. The default on macOS."),
        click.option("--fork", is_flag=True, help="Fork pytest on macOS too: faster, but a trial may crash."),
        click.option(
            "--max-delay",
            type=seconds,
            default=MAX_DELAY,
            show_default=True,
            help="The most that the pauses of one run add up to.",
        ),
        shared.debug_option,
        shared.share_option,
        shared.python_option,
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(no_fork: bool, fork: bool, debug: bool, **rest: Any) -> None:
            own = {name: rest.pop(name) for name in ("budget", "timeout", "seed", "jobs", "share", "max_delay")}
            if not 0.001 <= own["max_delay"] <= min(own["timeout"] / 2, 60):
                if own["max_delay"] != MAX_DELAY:
                    raise click.UsageError("--max-delay must be between 0.001 and 60, and at most half of --timeout.")
                own["max_delay"] = own["timeout"] / 2
            own["patience"] = own["budget"] if is_given("budget") else min(own["budget"], patience)
            if fork or no_fork:
                own["fork"] = not no_fork
            pass_flags_on()
            with ExitStack() as stack:

                def settings() -> Settings:
                    return stack.enter_context(open_lab(debug, **own))

                command(settings=settings if lazily else settings(), **rest)

        return _with(options, run)

    return decorate


def loan_options(*, writes: bool = False, **defaults: Any) -> Callable[[Command], Command]:
    """Add --scope, --ledger and `lab_options` to a command, which gets them all as one argument, `options`.

    One that `writes` the ledger also takes --dry-run and --today.
    """
    from gate.loans.study import Options

    own = [shared.dry_run_option, shared.ledger_option, shared.today_option] if writes else [shared.ledger_option]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            gathered = {field.name: given.pop(field.name) for field in fields(Options) if field.name in given}
            command(options=Options(**gathered), **given)

        return _with([scope_option, *own, lab_options(**defaults)], run)

    return decorate


def _with(decorators: Sequence[Callable[[Command], Command]], command: Command) -> Command:
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def runs_option(default: int | None, help: str) -> Callable[[Command], Command]:
    counts = click.IntRange(1, 1_000_000)
    return click.option("--runs", type=counts, default=default, show_default=True, metavar="N", help=help)


def record_option(help: str) -> Callable[[Command], Command]:
    return click.option("--from", "record", type=click.Path(exists=True, dir_okay=False, path_type=Path), help=help)


all_option = click.option(
    "--all", "everything", is_flag=True, help="Guard all that the test executes, even what many other tests do."
)
scope_option = click.option(
    "--scope",
    multiple=True,
    type=click.Path(exists=True),
    help="The folder or file of the other tests. By default, an entry's own, or else the whole suite. May be repeated.",
)
