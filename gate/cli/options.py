"""The options that several commands share, and the printing of a result."""

from __future__ import annotations

import datetime
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import click
from click.core import ParameterSource

from gate.errors import GateError
from gate.ledger import schema
from gate.ledger.disk import USERS_FLAGS
from gate.ledger.model import utc_today
from gate.secrets import mask, mask_data
from gate.visitor import PYTHON_VARIABLE

F = TypeVar("F", bound=Callable[..., object])
Words = tuple[str, ...]
"""The values of an argument or option that may be repeated."""
PROGRESS = "gate.progress"
"""In click's `meta`, the command's progress bar, if it has one."""
_PASSED_ON = ("--scope", "--share", "--timeout", "--ledger", "--python", "--no-fork")


def date(value: object) -> datetime.date:
    """The type of an option that takes a day."""
    try:
        return schema.date(value)
    except schema.Mistyped as error:
        raise click.BadParameter(f"it {error.problem}; {error.help}") from None


def is_given(option: str) -> bool:
    """Whether the user typed an option of the current command, as opposed to leaving it at its default."""
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE


def format_option(*formats: str) -> Callable[[F], F]:
    """`--format`, with text and JSON besides these."""
    choices = click.Choice(("text", "json", *formats))
    return click.option("--format", "form", type=choices, default="text", help="How to print the result.")


PATH = click.Path(path_type=Path)
today_option = click.option(
    "--today", type=date, default=utc_today, help="The date to go by, as YYYY-MM-DD. By default, today's in UTC."
)
ledger_option = click.option("--ledger", type=PATH, help="The ledger to use. By default, the nearest one.")
ledgers_option = click.option(
    "--ledger",
    "ledgers",
    multiple=True,
    type=PATH,
    help="Use only this ledger, not every one in the repository. May be repeated.",
)
debug_option = click.option(
    "--debug", is_flag=True, help="Log each trial, its conditions and its output to a file, for a bug report."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change to the ledger, and do not make it.")
share_option = click.option(
    "--share",
    multiple=True,
    type=click.Path(exists=True),
    callback=lambda context, option, paths: tuple(Path(os.path.abspath(path)) for path in paths),
    help="Link this path into the trials' copies of the tree, and let every trial write to it. May be repeated.",
)


def pass_flags_on() -> None:
    """From now on, a command that a message suggests has the flags that say where and how the user's tests run."""
    ctx = click.get_current_context()
    known = {"python": os.environ.get(PYTHON_VARIABLE), **ctx.params}  # --python only sets that variable.
    given = {
        param.opts[0]: known[str(param.name)]
        for param in ctx.command.params
        if param.opts[0] in _PASSED_ON and is_given(str(param.name))
    }

    def flags_for(verb: str) -> list[str]:
        group = ctx.find_root().command
        command = group.get_command(ctx, verb) if given and isinstance(group, click.Group) else None
        flags = []
        for param in command.params if command else ():
            value = given.get(flag := param.opts[0], ())
            typed = value if isinstance(value, tuple) else (f"{value:g}" if isinstance(value, float) else value,)
            if param.multiple or len(typed) == 1:
                flags += [flag if each is True else f"{flag}={each}" for each in typed]
        return flags

    token = USERS_FLAGS.set(flags_for)
    ctx.call_on_close(lambda: USERS_FLAGS.reset(token))


def _name_python(ctx: click.Context, param: click.Parameter, typed: str | None) -> None:
    if typed:
        from unittest.mock import patch

        ctx.with_resource(patch.dict(os.environ, {PYTHON_VARIABLE: typed}))


python_option = click.option(
    "--python",
    metavar="PATH",
    expose_value=False,
    callback=_name_python,
    help="The Python that runs pytest, or its environment. By default the active one, or else .venv, or the gate's.",
)


def listed_tests(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """The ledger's tests that start with what was typed, for shell completion."""
    from gate.ledger.disk import find

    try:
        entries = find(Path.cwd()).ledger.entries
    except (GateError, OSError):
        return []
    return [entry.spelled for entry in entries if entry.spelled.startswith(typed) and entry.spelled.isprintable()]


def hide_progress() -> None:
    """Take the progress bar off the terminal, before anything else is printed there."""
    if update := click.get_current_context().meta.get(PROGRESS):
        update("", 0, None)


def show_json(report: Mapping[str, object]) -> None:
    hide_progress()
    click.echo(json.dumps(mask_data({"version": 1, **report}), indent=2, default=str))


def show(text: str) -> None:
    """Print a result. Colour reaches only a terminal, and only if NO_COLOR does not forbid it."""
    hide_progress()
    click.echo(mask(text), color=False if os.environ.get("NO_COLOR") else None)


def show_as(form: str, data: Mapping[str, object], *lines: str) -> None:
    """Print a result in the format that was asked for: `data` as JSON, or else the lines."""
    if form == "json":
        show_json(data)
    else:
        show("\n".join(lines))
