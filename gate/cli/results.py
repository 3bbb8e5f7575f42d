"""`gate results`."""

from __future__ import annotations

import datetime
import sys
from pathlib import Path

import click

from gate.cli.options import format_option, ledger_option, show, show_json, today_option
from gate.ledger import disk
from gate.output.results import as_data, as_text
from gate.results.junit import cases_of, reports_in
from gate.results.verdict import judge_run


@click.command()
@click.argument("reports", nargs=-1, required=True, metavar="XML...", type=click.Path(path_type=Path))
@click.option(
    "--platform", default=sys.platform, help="Where the tests ran, as `platforms` spells it. By default, here."
)
@ledger_option
@today_option
@format_option()
def results(reports: tuple[Path, ...], platform: str, ledger: Path | None, today: datetime.date, form: str) -> None:
    """Judge any runner's JUnit reports against the ledger.

    Exits 0 if only quarantined tests failed and their substitutes passed, 1 otherwise, and 2 if a report is missing,
    empty or cut off. A folder stands for the reports in it.
    """
    cases = (case for report in reports_in(reports) for case in cases_of(report))
    run = judge_run(disk.find(Path.cwd(), ledger), cases, today, platform)
    if form == "json":
        show_json(as_data(run))
    else:
        show(as_text(run))
    sys.exit(0 if run.ok else 1)
