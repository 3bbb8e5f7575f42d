"""The commands that weigh what the ledgers cost: `gate report` and `gate audit`."""

from __future__ import annotations

import datetime
from pathlib import Path

import click

from gate.cli.options import date, format_option, ledgers_option, show, show_as, show_json, today_option
from gate.judge import reader_of
from gate.text import printable
from gate.vcs.log import RECENT, first_parents
from gate.vcs.repo import Repo


@click.command()
@ledgers_option
@today_option
@format_option("markdown", "html")
def report(ledgers: tuple[Path, ...], today: datetime.date, form: str) -> None:
    """Show what is quarantined, and what it has cost.

    \b
    Example:
      gate report --format markdown

    Lists each obligation with its test, substitute, owner, cause and guards; then the exemptions, and the marks
    in the source that have no entry. Exits 0 whatever it finds.
    """
    from gate.output.document import written
    from gate.output.report import as_data, as_html, sections
    from gate.report import debt

    repo = Repo(Path.cwd())
    state = debt.report(repo, reader_of(repo, ledgers), today)
    if form == "json":
        show_json(as_data(state))
    else:
        show(as_html(state) if form == "html" else written(sections(state), form))


@click.command()
@click.option(
    "--last", type=click.IntRange(1), metavar="N", help=f"The last N commits. {RECENT} unless --since is given."
)
@click.option("--since", type=date, help="The commits from this day on, in UTC.")
@click.option("--what-if", is_flag=True, help="Apply the guards in the working tree's ledger, not those of the day.")
@ledgers_option
@format_option()
def audit(last: int | None, since: datetime.date | None, what_if: bool, ledgers: tuple[Path, ...], form: str) -> None:
    """Count the past commits that the gate would have stopped.

    \b
    Example:
      gate audit --last 100

    Follows first parents from HEAD, and judges each commit by the ledger of its day. Exits 0 whatever it counts.
    """
    from gate.ledger.revisions import ledgers_on_disk
    from gate.output.audit import as_data, as_text
    from gate.report import audit as history

    repo = Repo(Path.cwd())
    commits, reader = first_parents(repo, last or (None if since else RECENT), since), reader_of(repo, ledgers)
    if what_if:
        today = ledgers_on_disk(repo, reader)
        entries = [entry for ledger in today for entry in ledger.entries]
        faults = [(ledger.path, fault) for ledger in today for fault in ledger.faults]
        faults += [(entry.ledger, fault) for entry in entries for fault in entry.faults if fault.key == "guards"]
        for path, fault in faults:
            click.echo(printable(f"warning: {path}:{fault.line}: {fault.message}; {fault.help}"), err=True)
        result = history.what_if(repo, commits, entries, reader)
    else:
        result = history.audit(repo, commits, reader)
    is_cut_short = form == "text" and repo.shallow and len(commits) != (last or RECENT)
    show_as(form, as_data(result), as_text(result, what_if=what_if, shallow=is_cut_short))
