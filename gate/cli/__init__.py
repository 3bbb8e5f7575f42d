"""The `gate` command: it loads a subcommand only when it is used, and turns every error into an exit code."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module

import click

from gate.errors import GateError, MissingParser, Refusal
from gate.text import printable

_GROUPS = {
    "From a flake to its fix": "init add check fix release",
    "For CI": "run results record replay comment",
    "For a closer look, and for upkeep": (
        "report explain matrix diagnose guards suggest prove extend flakes triage audit schema"
    ),
}
COMMANDS = [name for names in _GROUPS.values() for name in names.split()]
# The module of each command that has none of its own name.
_MODULES = {
    **dict.fromkeys(("add", "replay", "extend", "fix", "release"), "loans"),
    **dict.fromkeys(("guards", "suggest", "prove"), "research"),
    **dict.fromkeys(("explain", "schema"), "reference"),
    "audit": "report",
    "diagnose": "matrix",
    "record": "flakes",
    "run": "results",
}
_TAKE_REPORTS = ("results", "record", "flakes", "replay", "extend", "release", "comment")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        members = vars(import_module(f"gate.cli.{_MODULES.get(cmd_name, cmd_name)}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, names in _GROUPS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names.split()))
            with formatter.section(title):
                # A summary that is too long for the terminal wraps, where click would cut it off.
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(sys.maxsize)) for each in commands]
                )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Refusal as error:
            _explain(str(error), error.help, "refused")
            raise click.exceptions.Exit(1) from None
        except GateError as error:
            _explain(str(error), error.help)
        except KeyboardInterrupt:  # click would exit 1, which means a refusal
            raise click.exceptions.Exit(130) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            _explain(str(error), "")
        except ModuleNotFoundError as error:
            if error.name != "tree_sitter":
                raise
            missing = MissingParser("tree-sitter")
            _explain(str(missing), missing.help)
        except RecursionError:
            _explain("a file is nested too deeply for Python's stack", "flatten it, and try again")
        except MemoryError as error:
            error.__traceback__ = error.__context__ = None  # Their frames hold what filled the memory.
            _explain("out of memory", "allow more memory, and try again")
        raise click.exceptions.Exit(2)


def _explain(cause: str, remedy: str, label: str = "error") -> None:
    # The bar keeps a continuation line from starting with `::`, which a CI runner would obey.
    click.echo(f"{label}: " + f"\n{'|':>{len(label) + 1}} ".join(map(printable, cause.splitlines())), err=True)
    if remedy:
        click.echo(f" help: {printable(remedy)}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="quarantine-gate", prog_name="gate")
def cli() -> None:
    """Treat a quarantined test as a loan, and refuse patches that hide behind one.

    Start with `gate init`. Each command's --help has an example.
    """


def main() -> None:
    streams = [stream for stream in (sys.stdout, sys.stderr) if isinstance(stream, io.TextIOWrapper)]
    for stream in streams:
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(200_000)  # A command keeps most of what it makes, so searching for garbage only costs time.
    code = 0
    try:
        # On Windows click expands patterns, quoted or not. `gate run --junit` would get only an earlier run's reports.
        cli(prog_name="gate", windows_expand_args=any(word in _TAKE_REPORTS for word in sys.argv[1:2]))
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        code = end.code
    except OSError as error:  # The help or an error could not be written, as on a full disk.
        code = 2
        with suppress(OSError):
            _explain(str(error), "")
    # Leave as Python would, but without taking each module apart first.
    atexit._run_exitfuncs()
    for stream in streams:
        try:
            stream.flush()
        except OSError:
            code = code or 2
    os._exit(code)
