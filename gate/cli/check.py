"""`gate check`."""

from __future__ import annotations

import datetime
import json
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import click

from gate.cli.options import (
    debug_option,
    format_option,
    ledgers_option,
    python_option,
    share_option,
    show,
    today_option,
)
from gate.errors import GateError
from gate.findings import Finding, Verdict
from gate.forges.catalog import current_forge, is_ci
from gate.judge import judge, reader_of
from gate.ledger.revisions import LedgerReader
from gate.output.verdict import as_json, as_text
from gate.rules.rule import RuleContext
from gate.secrets import mask
from gate.selection.agents import AGENTS
from gate.vcs.change import Range
from gate.vcs.ranges import local_range
from gate.vcs.repo import Repo


@click.command()
@click.option("--base", metavar="REF", help="The target. By default, the trunk with the nearest merge base.")
@click.option("--head", metavar="REF", help="Judge this commit, not the working tree.")
@click.option("--staged", is_flag=True, help="Judge what is staged.")
@click.option("--pre-push", is_flag=True, help="Judge each branch that git lists on standard input.")
@click.option("--agent", type=click.Choice(list(AGENTS)), help="Answer this coding agent's hook, and exit 0.")
@ledgers_option
@click.option("--warn-only", is_flag=True, help="Report errors, and exit 0.")
@click.option(
    "--wake", is_flag=True, help="Run each quarantined test whose guards are touched, if the policy allows it."
)
@share_option
@python_option
@debug_option
@today_option
@format_option("markdown", "github", "gitlab")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write the JSON to this file.")
@click.argument("remote", nargs=-1, metavar="[REMOTE [URL]]")
def check(
    base: str | None,
    head: str | None,
    staged: bool,
    pre_push: bool,
    agent: str | None,
    ledgers: tuple[Path, ...],
    warn_only: bool,
    wake: bool,
    share: tuple[Path, ...],
    debug: bool,
    today: datetime.date,
    form: str,
    report: Path | None,
    remote: tuple[str, ...],
) -> None:
    """Judge a change against the ledger.

    \b
    Example:
      gate check --base origin/main

    Exits 0 if it passes, 1 if it has errors, and 2 if the gate cannot tell. REMOTE and URL are the arguments that
    git gives a pre-push hook.
    """
    if agent:
        from gate.agents import answer

        others = (base, head, staged, pre_push, ledgers, warn_only, wake, report, remote, form != "text")
        if any(others) or sys.stdin.isatty():
            # Not a usage error: to an agent, exit code 2 means "go back", and it would never get away.
            raise click.ClickException("--agent reads a hook's event on standard input, and takes no other options.")
        if reply := answer(agent, sys.stdin.buffer.read(), today):
            click.echo(json.dumps(reply))
        return
    if len(remote) > 2 * pre_push:
        raise click.UsageError(f"Unexpected argument {remote[-1]!r}. To name the target, use --base.")
    review = partial(_wake, share, debug) if wake else None
    conclude(
        lambda repo, reader, ranges: judge(repo, reader, ranges, today, review),
        Asked(base, head, staged, ledgers, remote if pre_push else None),
        form,
        warn_only,
        report,
    )


class Asked(NamedTuple):
    """The options that say which change to judge. `remote` is None outside a pre-push hook."""

    base: str | None
    head: str | None
    staged: bool
    ledgers: tuple[Path, ...]
    remote: tuple[str, ...] | None = None


def conclude(
    decide: Callable[[Repo, LedgerReader, list[Range]], Verdict],
    asked: Asked,
    form: str,
    warn_only: bool,
    report: Path | None = None,
) -> NoReturn:
    """Finds the ranges that the options or the CI's event name, prints what `decide` says of them, and exits."""
    base, head, staged, ledgers, remote = asked
    if sum((head is not None, staged, remote is not None)) > 1:
        raise click.UsageError("--head, --staged and --pre-push exclude each other.")
    if "" in (base, head):  # An unset variable in a CI script must not pass for "use the default".
        raise click.UsageError("--base and --head must not be empty.")
    forge = None if remote is not None or head or staged else current_forge(os.environ)
    try:
        repo = Repo(Path.cwd())
        reader = reader_of(repo, ledgers)
        if remote is not None:
            ranges = _pushed(repo, reader, base, remote)
        elif forge:
            ranges = forge.ranges(repo, reader, base)
        else:
            ranges = [local_range(repo, reader, base=base, head=head, staged=staged)]
            if is_ci(os.environ) and not staged:
                from gate.forges.forge import require_change

                ranges = [require_change(repo, ranges[0], base)]
        verdict = decide(repo, reader, ranges)
    except GateError as error:
        _render_error(error, form)
        raise
    if forge and forge.is_overridden() and verdict.blocked:
        click.echo("The label quarantine-override lets this change through.", err=True)
        warn_only = True
    if warn_only:
        verdict = Verdict(tuple(replace(judged, blocked=False) for judged in verdict.ranges))
    if report:
        report.write_text(mask(as_json(verdict)) + "\n", "utf-8")
    show(_render(verdict, form))
    sys.exit(verdict.blocked * 1)


def _wake(share: tuple[Path, ...], debug: bool, context: RuleContext, findings: list[Finding]) -> list[Finding]:
    if not context.touches:
        return findings
    from gate.lab.session import Settings
    from gate.lab.workspace.pool import LabFolder
    from gate.loans.wake import wake
    from gate.output.terminal import debug_log, progress, warn

    with progress() as update, debug_log(debug) as log, LabFolder() as lab:
        settings = Settings(budget=900, timeout=120, share=share, progress=update, warn=warn, log=log, lab=lab)
        return wake(settings, context, findings)


def _pushed(repo: Repo, reader: LedgerReader, base: str | None, remote: tuple[str, ...]) -> list[Range]:
    from gate.vcs.ranges import push_ranges

    def lines() -> str:
        if sys.stdin.isatty():
            raise GateError("--pre-push reads the list that git gives a hook", "by hand, run `gate check --head HEAD`")
        return os.fsdecode(sys.stdin.buffer.read())

    return push_ranges(repo, reader, remote=next(iter(remote), None), base=base, stdin=lines, env=os.environ)


def _render_error(error: GateError, form: str) -> None:
    """A page that shows the findings must not show a clean bill when nothing was judged."""
    if form == "github":
        from gate.output.ci import annotation

        show(annotation("error", [*str(error).splitlines(), f"help: {error.help}"], title="the gate could not tell"))
    elif form == "gitlab":
        from gate.output.ci import could_not_tell

        show(could_not_tell(error))


def _render(verdict: Verdict, form: str) -> str:
    if form == "markdown":
        from gate.output.ci import as_markdown

        return as_markdown(verdict)
    if form == "github":
        from gate.output.ci import annotate, write_summary

        write_summary(verdict)
        return "\n".join([*annotate(verdict), as_text(verdict)])
    if form == "gitlab":
        from gate.output.ci import as_code_quality

        click.echo(as_text(verdict), err=True)  # for the job's log, as the report goes to a file
        return as_code_quality(verdict)
    return as_json(verdict) if form == "json" else as_text(verdict)
