"""`gate guards`."""

from __future__ import annotations

from pathlib import Path

import click

from gate.cli.lab import lab_options
from gate.cli.options import format_option, ledger_option, show, show_json
from gate.lab.bench import Bench, Settings
from gate.lab.executed import definitions_in, executed_by, nothing_executed
from gate.lab.project import resolve
from gate.ledger.model import folder_of
from gate.ledger.values import relative_id
from gate.loans import conditions, guarding
from gate.loans.finding import book_for, entry_or_blank, id_in, project_for
from gate.output.loans import price_text
from gate.text import printable


@click.command()
@click.argument("test")
@click.option("--files", is_flag=True, help="Propose whole files, not definitions.")
@ledger_option
@lab_options()
@format_option()
def guards(test: str, files: bool, ledger: Path | None, settings: Settings, form: str) -> None:
    """Propose guards from what a test executes.

    Follows threads, asyncio and Python subprocesses. Leaves out tests, other people's code, and code that is only
    imported.
    """
    cwd = Path.cwd()
    resolve(test, cwd)
    book = book_for(test, cwd, ledger, may_be_new=True)
    entry = entry_or_blank(book, id_in(book, test, cwd))
    shown = relative_id(entry.test, folder_of(book.ledger.path))
    with Bench(project_for(book, entry.test, cwd), settings, [entry.test]) as bench:
        found = executed_by(bench, conditions.reliable(bench, entry))
        patterns = guarding.patterns(book, definitions_in(bench, found.lines), whole_files=files)
    if not patterns:
        raise nothing_executed(shown, found)
    settings.progress("pricing", 0, None)
    price = guarding.price(book, guarding.parsed(book, patterns))
    settings.progress("", 0, None)
    notes = [f"The test failed, so it may have stopped early: {found.failure.message}"] if found.failure else []
    if form == "json":
        show_json({"test": shown, "guards": patterns, "cost": price and price._asdict(), "notes": notes})
    else:
        listed = [f"  {printable(pattern)}" for pattern in patterns]
        show("\n".join([f"{printable(shown)} executes:", *listed, *price_text(price), *map(printable, notes)]))
