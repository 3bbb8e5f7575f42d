"""`gate extend`."""

from __future__ import annotations

import datetime
from pathlib import Path

import click

from gate.cli.options import dry_run_option, format_option, ledger_option, listed_tests, show, show_json, today_option
from gate.loans.extend import extend_entry
from gate.loans.lookup import entries_for, ledger_file_for
from gate.output.loans import written
from gate.text import count, printable


@click.command()
@click.argument("test", shell_complete=listed_tests)
@click.option("--days", type=click.IntRange(0), required=True, metavar="N", help="Counted from today.")
@dry_run_option
@ledger_option
@today_option
@format_option()
def extend(test: str, days: int, dry_run: bool, ledger: Path | None, today: datetime.date, form: str) -> None:
    """Move an entry's expiry, on fresh evidence.

    Exits 1, and writes nothing, without a recent `gate replay` of enough runs.
    """
    ledger_file = ledger_file_for(test, Path.cwd(), ledger)
    (entry,) = entries_for(ledger_file, test, Path.cwd())
    expires, row, diff = extend_entry(ledger_file, entry, days, today, dry_run=dry_run)
    if form == "json":
        show_json({"test": entry.spelled, "written": not dry_run, "expires": expires, "evidence": row._asdict()})
        return
    lines = [
        f"The loan on {entry.spelled} {'would hold' if dry_run else 'now holds'} through {expires}.",
        f"On {row.date} it failed {row.failures:,} of {count(row.runs, 'run')}.",
    ]
    show("\n".join([*map(printable, lines), *written(ledger_file.ledger.path, diff, dry_run)]))
