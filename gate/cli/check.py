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
from typing import Any, NamedTuple, NoReturn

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
from gate.vcs.ranges import local_range, push_ranges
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
    agent: str | None, wake: bool, share: tuple[Path, ...], debug: bool, today: datetime.date, **given: Any
) -> None:
    """Judge a change against the ledger.

    \b
    Example:
      gate check --base origin/main

    Exits 0 if it passes, 1 if it has errors, and 2 if the gate cannot tell. REMOTE and URL are the arguments that
    git gives a pre-push hook.
    """
    asked = Asked(**given)
    if agent:
        from gate.agents import answer

        if not asked.is_plain or asked.form != "text" or wake or sys.stdin.isatty():
            # Not a usage error: to an agent, exit code 2 means "go back", and it would never get away.
            raise click.ClickException("--agent reads a hook's event on standard input, and takes no other options.")
        if reply := answer(agent, sys.stdin.buffer.read(), today):
            click.echo(json.dumps(reply))
        return
    if len(asked.remote) > (2 if asked.pre_push else 0):
        raise click.UsageError(f"Unexpected argument {asked.remote[-1]!r}. To name the target, use --base.")
    review = partial(_wake, share, debug) if wake else None
    conclude(asked, lambda repo, reader, ranges: judge(repo, reader, ranges, today, review))


class Asked(NamedTuple):
    """The options that say which change to judge, and what to do with the verdict."""

    form: str
    base: str | None
    head: str | None
    staged: bool
    ledgers: tuple[Path, ...]
    warn_only: bool
    report: Path | None = None
    pre_push: bool = False
    remote: tuple[str, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether none of them was given, apart from --format."""
        return not any(self._replace(form=""))


def conclude(asked: Asked, decide: Callable[[Repo, LedgerReader, list[Range]], Verdict]) -> NoReturn:
    """Finds the ranges that the options or the CI's event name, prints what `decide` says of them, and exits."""
    form, base, head, staged, ledgers, warn_only, report, pre_push, remote = asked
    if sum((head is not None, staged, pre_push)) > 1:
        raise click.UsageError("--head, --staged and --pre-push exclude each other.")
    if "" in (base, head):  # An unset variable in a CI script must not pass for "use the default".
        raise click.UsageError("--base and --head must not be empty.")
    forge = None if pre_push or head or staged else current_forge(os.environ)
    try:
        repo = Repo(Path.cwd())
        reader = reader_of(repo, ledgers)
        if pre_push:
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
    sys.exit(1 if verdict.blocked else 0)


def _wake(share: tuple[Path, ...], debug: bool, context: RuleContext, findings: list[Finding]) -> list[Finding]:
    if not context.touches:
        return findings
    from gate.cli.lab import open_lab
    from gate.loans.wake import wake

    with open_lab(debug, budget=900, timeout=120, share=share) as settings:
        return wake(settings, context, findings)


def _pushed(repo: Repo, reader: LedgerReader, base: str | None, remote: tuple[str, ...]) -> list[Range]:
    def lines() -> str:
        if sys.stdin.isatty():
            raise GateError("--pre-push reads the list that git gives a hook", "by hand, run `gate check --head HEAD`")
        return os.fsdecode(sys.stdin.buffer.read())

    return push_ranges(repo, reader, remote=next(iter(remote), None), base=base, stdin=lines, env=os.environ)


def _render_error(error: GateError, form: str) -> None:
    """A page that shows the findings must not show a clean bill when nothing was judged."""
    from gate.output.ci import annotation, could_not_tell

    if form == "github":
        show(annotation("error", [*str(error).splitlines(), f"help: {error.help}"], title="the gate could not tell"))
    elif form == "gitlab":
        show(could_not_tell(error))


def _render(verdict: Verdict, form: str) -> str:
    if form in ("text", "json"):
        return as_json(verdict) if form == "json" else as_text(verdict)
    from gate.output import ci

    if form == "github":
        ci.write_summary(verdict)
        return "\n".join([*ci.annotate(verdict), as_text(verdict)])
    if form == "gitlab":
        click.echo(as_text(verdict), err=True)  # for the job's log, as the report goes to a file
        return ci.as_code_quality(verdict)
    return ci.as_markdown(verdict)
