"""`gate report`."""

from __future__ import annotations

import datetime
from pathlib import Path

import click

from gate.cli.options import format_option, ledgers_option, show, show_json, today_option
from gate.judge import reader_of
from gate.output.report import as_data, as_markdown, as_text
from gate.output.report_page import as_html
from gate.report import debt
from gate.vcs.repo import Repo


@click.command()
@ledgers_option
@today_option
@format_option("markdown", "html")
def report(ledgers: tuple[Path, ...], today: datetime.date, form: str) -> None:
    """Show what is asleep, and what it has cost.

    Lists each obligation with its test, substitute, owner, cause and guards; then the exemptions, and the freezes
    in the source that have no entry. Exits 0 whatever it finds.
    """
    repo = Repo(Path.cwd())
    state = debt.report(repo, reader_of(repo, ledgers), today)
    if form == "json":
        show_json(as_data(state))
    else:
        show({"text": as_text, "markdown": as_markdown, "html": as_html}[form](state))
